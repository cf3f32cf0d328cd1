"""What a task loop came to, for its ending and its report."""

from __future__ import annotations

from iloop.loop.task.past import Past
from iloop.record import testfiles
from iloop.record.difference import Difference
from iloop.system import text
from iloop.system.concerns import Concern

_MOST_FILES = 8


def of_checks(past: Past) -> list[str]:
    evidence = past.evidence
    lines = []
    for command, run in evidence.last_run.items():
        first = evidence.first_run[command]
        if run.tests and run is not first:
            line = f"{text.one_line(command, 80)}: {run.tests.summary}"
            if first.tests:
                line += f" (at first {first.tests.summary})"
            lines.append(f"{line}.")
    for row in past.bound:
        for run in row.checks:
            if row.by_model and run.passed:
                name = text.one_line(run.command, 80)
                lines.append(Concern.MODELS_OWN_CHECK.about(command=name))
    if evidence.flaky:
        names = text.some(evidence.flaky)
        lines.append(f"Flaky: {names} failed and passed on the same files, ignored ones aside.")
    return lines + _of_reviews(past)


def of_files(difference: Difference) -> list[str]:
    changed = [*difference.changes, *difference.unknown]
    if not changed:
        return ["No file changed."]
    lines = [f"Changed: {text.some(changed, _MOST_FILES)}."]
    changed_tests: list[str] = []
    for path, change in difference.changes.items():
        if not testfiles.is_test_or_configuration(path):
            continue
        if not change.new:
            changed_tests.insert(0, f"{path} (deleted)")
        elif not change.old:
            changed_tests.append(f"{path} (new)")
        else:
            changed_tests.insert(0, path)
    if changed_tests:
        names = text.some(changed_tests, _MOST_FILES)
        lines.append(f"Test files or their configuration changed: {names}.")
    return lines


def _of_reviews(past: Past) -> list[str]:
    if not past.reviews:
        return []
    last = past.reviews[-1]
    cost = f"${sum(row.cost_usd for row in past.reviews):.2f}"
    reasons = text.one_line(last.reasons, 300)
    if last.is_approved:
        return [f"The reviewer approved. Reviews cost {cost}."]
    if last.is_approved is None:
        return [f"Not reviewed: {reasons}."]
    if past.has_used_up_refusals:
        return [f"NOT approved: the reviewer refused twice, and may no more ({cost}): {reasons}"]
    return [f"The reviewer refused ({cost}): {reasons}"]
