"""What only the user can accept: lost tests, weakened checks, and waivers of tests and items."""

from __future__ import annotations

import re

from iloop.loop.checks import Checks
from iloop.loop.state import history
from iloop.loop.state.history import AcceptRow, IterationRow, Offer, ResumeRow
from iloop.loop.state.loop import Loop
from iloop.loop.task.items import Items
from iloop.loop.task.past import Past
from iloop.loop.task.proving import Prover
from iloop.loop.work import Assessment
from iloop.record import locks
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError

_YES = re.compile(r"(?i)\s*yes[.!]?\s*")
_ABOUT_CHECKS = re.compile(r"(?i)test|spec|skip|suite|check|fail")
_MOST_LISTED = 20
# An item counts as named by a question that has this share of its words.
_SHARE_OF_WORDS = 0.6


def at_models_pause(
    checks: Checks, prover: Prover, items: Items | None, question: str, assessment: Assessment
) -> None:
    """Work out what the user could accept, and show it to them."""
    evidence = checks.evidence
    # A slow suite must not hold up a question about something else.
    was_refused = any(run.objection for run in evidence.last_run.values())
    is_about_checks = was_refused or bool(_ABOUT_CHECKS.search(question))
    checks.run_counting_ones(slow_ones_too=is_about_checks)
    if is_about_checks:
        checks.run_all()
    for run in checks.runs:
        if run.failures and is_about_checks:
            prover.start_run(run.command)
    weakened = prover.doubts(checks.runs).weakened
    prover.finish()

    refused = [run for run in checks.runs if run.objection and not run.errors]
    losses = [f"{text.one_line(run.command, 80)}: {run.objection}" for run in refused] + weakened
    if assessment.vanished_items:
        losses.append(f"gone from the checklist: {text.some(assessment.vanished_items, 20)}")
    tests, still_open = evidence.waivable_tests, items.open if items else []
    named = [name for name in tests if _is_named(_last_part(name), question)]
    named += [label for label in still_open if _has_most_words(question, label)]
    unnamed = [] if named or losses else [*tests, *still_open]
    covers = bool(weakened) or any(run.ci for run in refused)
    if losses or named or unnamed:
        put_to_user(assessment, losses, Offer(named, unnamed, covers_check_files=covers))


def _last_part(test: str) -> str:
    """`test_login` of `tests/test_db.py::test_login[admin]`, or of `test_db.Users.test_login`."""
    return re.split(r"::| > | › |(?<=\w)\.(?=\w+$)", re.sub(r"\[.*| \(.*\)$", "", test))[-1]


def _is_named(name: str, question: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", question))


def _has_most_words(question: str, label: str) -> bool:
    words = set(re.findall(r"\w{3,}", label.partition(" verify: ")[0].casefold()))
    shared = words.intersection(re.findall(r"\w{3,}", question.casefold()))
    return bool(words) and len(shared) >= _SHARE_OF_WORDS * len(words)


def put_to_user(assessment: Assessment, losses: list[str], offer: Offer) -> None:
    assessment.losses, assessment.offer = losses, offer
    if offer.unnamed:
        opening = "If these need not be done, `iloop accept` or /iloop:accept waives them:"
    else:
        opening = 'To accept this, answer just "yes", or use /iloop:accept or `iloop accept`:'
    listed = _describe(losses, offer.waives or offer.unnamed)
    assessment.notice = text.lines(opening, *(f"  {each}" for each in listed), assessment.notice)


def _describe(losses: list[str], waived: list[str]) -> list[str]:
    return [*losses, f"going without {text.some(waived, _MOST_LISTED)}"] if waived else losses


def accept(project: Project, loop: Loop, names: list[str]) -> str:
    """`iloop accept`: what the last pause has put to the user, or else the named things."""
    if loop.bindings:
        raise IloopError("This loop is a campaign's.", "`iloop keep N` overrules a verdict.")
    with locks.state(project):
        past = Past(history.rows_of(project, loop.progress.id))
        waivable = list(past.evidence.waivable_tests)
        waivable += Items(project, loop, past.rows).open if loop.options.task_file else []
        if names:
            row = _row(loop, [], [each for name in names for each in _matching(name, waivable)])
        elif (asked := past.unanswered) and (asked.losses or asked.offer):
            row = _accepting(loop, asked, unnamed_too=True)
        else:
            raise IloopError("Nothing waits to be accepted.", _how_to_waive(waivable))
        history.journal(project).append(row)
    return row.answer


def _matching(name: str, waivable: list[str]) -> list[str]:
    found = [each for each in waivable if name in (each, _last_part(each))]
    found = found or [each for each in waivable if _is_named(name, each)]
    if not (name.strip() and found):
        why = f"{text.one_line(name)} is no open item, and no test that has failed from the start."
        raise IloopError(why, _how_to_waive(waivable))
    return found


def _how_to_waive(waivable: list[str]) -> str:
    if not waivable:
        return ""
    return f"`iloop accept NAME` waives any of these: {text.some(waivable, _MOST_LISTED)}"


def _accepting(loop: Loop, asked: IterationRow, *, unnamed_too: bool) -> AcceptRow:
    offer = asked.offer or Offer(covers_check_files=True)
    row = _row(loop, asked.losses, offer.waives + (offer.unnamed if unnamed_too else []))
    row.accepts = True
    row.version = asked.version if offer.covers_check_files else ""
    row.dropped_items = asked.vanished_items
    return row


def _row(loop: Loop, losses: list[str], waived: list[str]) -> AcceptRow:
    row = AcceptRow(loop.progress.id, loop.iteration, text.one_line(loop.task), None, loop.terms)
    row.waived = waived
    row.answer = f"Accepted: {'; '.join(_describe(losses, waived))}."
    return row


def take_answer(project: Project, loop: Loop, row: ResumeRow, removed: list[str]) -> str:
    """At a resume. `removed` are the items that have left the checklist during the pause."""
    past = Past(history.rows_of(project, loop.progress.id))
    asked = past.unanswered
    lines = []
    by_model = past.iterations[-1].vanished_items if past.iterations else []
    row.dropped_items = [item for item in removed if item not in by_model]
    if row.dropped_items:
        lines.append(f"You have dropped from the checklist: {text.some(row.dropped_items)}.")

    listed = _describe(asked.losses, asked.offer.waives if asked.offer else []) if asked else []
    if asked and listed and _YES.fullmatch(row.answer):
        accepted = _accepting(loop, asked, unnamed_too=False)
        history.journal(project).append(accepted)
        lines.append(accepted.answer)
    elif listed:
        lines.append(f"Not accepted: {'; '.join(listed)}.")
    return text.lines(*lines)
