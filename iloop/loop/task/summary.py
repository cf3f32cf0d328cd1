"""A task loop's past in words, for its ending, its report and for a model that starts afresh."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.loop.task.past import Past
from iloop.system import files, text
from iloop.system.errors import IloopError
from iloop.tree import globs
from iloop.tree.versions import Difference

_MOST_FILES = 8

_MOST_ANSWERS = 5
_MOST_REMEMBERED_FILES = 15


def of_checks(past: Past) -> list[str]:
    evidence = past.evidence
    lines = []
    for command, run in evidence.last_run.items():
        first = evidence.first_run[command]
        if (run.summary or first.summary) and run is not first:
            line = f"{run.name}: {run.summary or run.outcome}"
            lines.append(f"{line} (at first {first.summary})." if first.summary else f"{line}.")
    if evidence.waived:
        lines.append(f"You have waived: {text.some(sorted(evidence.waived), 10)}.")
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
        if not globs.is_test_or_configuration(path):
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
        return [f"NOT approved. The reviewer refused twice ({cost}): {reasons}"]
    return [f"The reviewer refused ({cost}): {reasons}"]


def recall(past: Past, notes_file: Path) -> str:
    """The most needed comes first, since the prompt may have no room for the end."""
    lines = past.answers[-_MOST_ANSWERS:]
    if past.iterations:
        last = past.iterations[-1]
        if last.status:
            lines.append(prompts.LAST_VERDICT.format(status=last.status))
        if last.closing_words:
            lines.append(prompts.CLOSING_WORDS.format(words=last.closing_words))
    newest_first = [path for row in reversed(past.iterations) for path in row.files]
    if newest_first:
        names = text.some(dict.fromkeys(newest_first), _MOST_REMEMBERED_FILES)
        lines.append(prompts.FILES_CHANGED.format(files=names))
    with suppress(OSError, IloopError):
        if notes := text.plain(files.read_text(notes_file)).strip():
            lines.append(prompts.OWN_NOTES.format(notes=notes))
    return text.lines(*lines)
