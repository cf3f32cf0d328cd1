"""Tests and checklist items that a loop has lost, and the user's answer on them."""

from __future__ import annotations

import re

from iloop.loop.checks import Checks
from iloop.loop.state.history import ResumeRow
from iloop.loop.task.past import Past
from iloop.readers.runners import source
from iloop.readers.runners.source import SourceCounts
from iloop.system import text
from iloop.tree import globs
from iloop.tree.objects import FileEntry
from iloop.tree.versions import Difference

_YES = re.compile(r"(?i)\W*(?:yes|yeah|yep|ok(?:ay)?|sure|fine|go ahead|no problem)\b")
_MAY_BE_NO = re.compile(r"(?i)\b(?:no|not|nope|nah|never|dont|stop|keep|back|restore)\b|n['’]t\b")


def in_source(checks: Checks) -> str:
    """What the test files have lost, if some suite has no true count from before the work.

    That is so if it was slow, stopped early or did not load, or was bound after changes.
    """
    past = Past(checks.rows)
    suites = {run.command for run in checks.runs if run.tests}
    accepted = [row.version for row in past.rows if isinstance(row, ResumeRow) and row.accepts]
    reference = [past.baseline, *accepted][-1]
    if not (suites - past.counted_at_start and reference and checks.version):
        return ""
    difference = Difference(checks.context.project, reference, checks.version)

    def count(entry: FileEntry | None) -> SourceCounts:
        return source.count((entry and difference.store.content(entry.blob)) or b"")

    lost_tests = 0
    new_skips = 0
    suspects = []
    for path, change in difference.changes.items():
        if globs.may_affect_tests(path):
            old = count(change.old)
            new = count(change.new)
            lost_tests += old.tests - new.tests
            new_skips += new.skips - old.skips
            if new.tests < old.tests or new.skips > old.skips:
                suspects.append(path)
    if lost_tests > 0:
        return (
            f"the test files have lost {text.counted(lost_tests, 'test')} ({text.some(suspects)})"
        )
    if new_skips > 0:
        return (
            f"the test files have gained {text.counted(new_skips, 'skip')} ({text.some(suspects)})"
        )
    return ""


def take_answer(past: Past, row: ResumeRow, vanished: list[str], removed: list[str]) -> str:
    """Accept what the model's pause put to the user, and the items that they removed themselves."""
    asked = past.unanswered
    lines = []
    by_model = past.iterations[-1].vanished_items if past.iterations else []
    row.dropped_items = [item for item in removed if item not in by_model]
    if row.dropped_items:
        lines.append(f"You have dropped from the checklist: {text.some(row.dropped_items)}.")
    if not (asked and asked.losses):
        return text.lines(*lines)
    listed = "; ".join(asked.losses)
    if _MAY_BE_NO.search(row.answer) and not _YES.match(row.answer):
        return text.lines(*lines, f"Not accepted, since your answer may mean no: {listed}.")
    row.accepts = True
    row.dropped_items += [item for item in vanished if item in asked.vanished_items]
    return text.lines(*lines, f"Accepted: {listed}.")
