"""--holdout in a task loop. Nothing of its text or its output may leave this module."""

from __future__ import annotations

from iloop.loop.checks import Checks, record
from iloop.loop.rows import StartRow
from iloop.loop.state import Loop
from iloop.readers.runners import losses
from iloop.record import phase
from iloop.record.locks import TreeLock


def passes(lock: TreeLock, loop: Loop, checks: Checks) -> bool:
    options = loop.options
    phase.announce(lock, f"{loop.position}: running the holdout")
    result = checks.permit.run(
        lock, options.holdout, options.timeout, cancelled=checks.cancelled, see_through_pipes=True
    )
    tests = record(result).tests
    if not result.passed or (tests and losses.why_empty(result.command, tests)):
        return False
    known = next((row.holdout_tests for row in checks.rows if isinstance(row, StartRow)), None)
    return not losses.in_a_pass(result.command, known, tests, allow_fewer=options.allow_fewer_tests)
