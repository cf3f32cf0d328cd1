"""--review: a second opinion, from a model that has not seen the conversation."""

from __future__ import annotations

import os

from iloop import prompts
from iloop.loop.checks import Checks
from iloop.loop.rows import CheckRun, ReviewRow
from iloop.loop.state import Loop
from iloop.loop.task.past import Past
from iloop.loop.work import Assessment, Pause
from iloop.readers.opinion import Reviewer
from iloop.record import phase
from iloop.record.difference import Difference
from iloop.record.locks import TreeLock
from iloop.system import text

MOST_REFUSALS = 2
_LONGEST_TASK = 50_000
_LONGEST_DIFF = 200_000


def review(
    lock: TreeLock,
    loop: Loop,
    reviewer: Reviewer,
    checks: Checks,
    assessment: Assessment,
) -> None:
    past = Past(checks.rows)
    if len(past.refusals) >= MOST_REFUSALS:
        return
    phase.announce(lock, f"{loop.position}: a fresh Claude is reviewing the work")
    opinion = reviewer(_prompt(lock, loop, past, checks), checks.cancelled)
    row = ReviewRow(
        loop.progress.id, loop.iteration, *opinion.verdict(), opinion.tokens, opinion.cost_usd
    )
    assessment.review = row
    if row.is_approved is None:
        assessment.pause = Pause(
            f"the review failed, so the work is not accepted yet: {text.one_line(row.reasons)}"
        )
    elif not row.is_approved:
        assessment.objection = f"the reviewer refused it: {text.one_line(row.reasons, 160)}"
        assessment.is_vetoed = True
        assessment.feedback = text.lines(
            assessment.feedback, prompts.REVIEWED.format(reasons=row.reasons)
        )


def _prompt(lock: TreeLock, loop: Loop, past: Past, checks: Checks) -> str:
    difference = Difference(lock, past.baseline, checks.version)
    patch = difference.patch()
    diff = patch[:_LONGEST_DIFF].decode(errors="replace") or "No file has changed."
    if len(patch) > _LONGEST_DIFF:
        diff += prompts.DIFF_CLIPPED.format(files=text.some(difference.changes, 200))
    results = [_result(run, checks.evidence.first_run[run.command]) for run in checks.runs]
    return prompts.REVIEW.format(
        fence=f"material-{os.urandom(4).hex()}",
        task=text.lines(text.clip(loop.task, _LONGEST_TASK), *past.answers),
        results=text.lines(*results) or "There is no check.",
        diff=diff,
    )


def _result(run: CheckRun, first: CheckRun) -> str:
    return f"{run.command}: {run.outcome} (at first: {first.outcome})"
