"""A measured change in words and tables, for somebody who has never heard of iloop."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Sequence

from iloop.optimize.campaign.answers import CHECKSUM
from iloop.optimize.campaign.bindings import mode_of
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, Reference
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.campaign.verdict import Scrutiny
from iloop.stats import tables
from iloop.stats.figures import describe_gain, with_unit
from iloop.stats.samples import Change, Comparison, Outcome
from iloop.system import secrets, text

_MOST_ROWS = 100
_MOST_DIFFERENCES = 10


def with_header(table: list[list[str]], level: int) -> tuple[list[str], list[list[str]]]:
    """Exact figures need no column of intervals."""
    header = ["Benchmark", "Old", "New", "Change", f"{level}% interval"]
    if any(row[-1] for row in table):
        return header, table
    return header[:-1], [row[:-1] for row in table]


def changes(comparison: Comparison, label: str, unit: str) -> list[Change]:
    """Each benchmark's, and then the whole figure's."""
    is_worse = comparison.outcome is Outcome.WORSE
    figures = (comparison.incumbent, comparison.candidate, comparison.gain)
    return [*comparison.changes, Change(label, unit, *figures, comparison.interval, is_worse)]


def rows(comparison: Comparison, label: str, unit: str, *, maximize: bool) -> list[list[str]]:
    """A change is that of the figure, so a time that falls has a minus sign."""
    *parts, whole = changes(comparison, label, unit)
    telling = sorted(parts, key=lambda each: (not each.is_worse, -abs(each.gain)))[:_MOST_ROWS]
    measured = [*(each for each in parts if each in telling), whole]
    table = [_row(each, 1 if maximize else -1) for each in measured]
    return table + [_row(each, -1) for each in comparison.allocations[:_MOST_ROWS]]


def _row(change: Change, sign: int) -> list[str]:
    ends = [_signed(end) for end in sorted(sign * end for end in change.interval or [])]
    interval = " to ".join(ends) if len(set(ends)) > 1 else ""
    name = f"{change.name} (worse)" if change.is_worse else change.name
    old, new = (with_unit(value, change.unit) for value in (change.old, change.new))
    return [name, old, new, _signed(sign * change.gain), interval]


def _signed(share: float) -> str:
    return f"{share + 0.0:+,.{2 if abs(share) < 10 else 1}f}%"


def headline(state: CampaignState, comparison: Comparison) -> str:
    old, new = map(state.with_unit, (comparison.incumbent, comparison.candidate))
    said = f"{state.label} goes from {old} to {new}: {describe_gain(comparison.gain)}."
    return f"{said} {describe_losses(comparison)}".strip()


def describe_losses(comparison: Comparison) -> str:
    worse = [change.name for change in comparison.changes if change.is_worse]
    return f"It is worse in {text.some(worse)}." if worse else ""


def describe_runs(comparison: Comparison, *, is_exact: bool) -> str:
    if is_exact:
        return "The figure is the same on every run, so it needs no interval."
    pairs = len(comparison.candidate_samples)
    if comparison.together:
        return f"From {pairs} pairs of runs. Both of a pair shared one core, and so its noise."
    return f"From {text.counted(pairs, 'run')} of the new version, in turn with the old."


def behaviour(campaign: Campaign, keeps: Sequence[Experiment]) -> list[str]:
    """What shows that the results are the same, what differs, and what nobody has checked."""
    options, state = campaign.bindings, keeps[-1].state
    said = ["No tests were run."]
    if options.gate:
        counts = f" ({state.gate_tests.summary})" if state.gate_tests else ""
        said = [f"The tests pass{counts}: {options.gate}"]
    if CHECKSUM in state.expected:
        said.append(f"This prints the same as before: {options.checksum}")
    if state.expected.keys() - {CHECKSUM}:
        said.append("The benchmark checks its own answers, and they are right.")

    def about(some: Sequence[Experiment]) -> str:
        if len(some) == len(keeps):
            return "this change" if len(keeps) == 1 else "these changes"
        return text.some((f'"{keep.description}"' for keep in some), 10)

    sentences = {
        Scrutiny.CHALLENGED: "A second model read {}, and tried inputs aimed at the diff. "
        "Old and new code agree on all that it took to be documented or usual.",
        Scrutiny.READ: "A second model read {}, but tried no inputs of its own.",
        Scrutiny.NONE: "Nobody reviewed {}, so only these checks stand behind it.",
    }
    for scrutiny, sentence in sentences.items():
        if some := [keep for keep in keeps if keep.scrutiny is scrutiny]:
            said.append(sentence.format(about(some)))
    differences = dict.fromkeys(line for keep in keeps for line in keep.differences)
    said += [f"This differs: {line}" for line in list(differences)[:_MOST_DIFFERENCES]]
    return [text.one_line(secrets.masked(sentence), 600) for sentence in said]


def measured_on(campaign: Campaign) -> str:
    baseline = campaign.journal.last(Reference)
    if not (baseline and baseline.measured_on):
        return ""
    base = f", on top of {baseline.commit[:12]}" if baseline.commit else ""
    return f"Measured on {baseline.measured_on}{base}."


def command_to_reproduce(campaign: Campaign, state: CampaignState, *revisions: str) -> str:
    options = campaign.bindings
    metric = options.metric
    if not metric:
        editable = campaign.tracker.editable(state.best_version)
        metric = shlex.join(["iloop", "measure", *mode_of(options).measure_arguments(editable)])
    given = {
        "--build": options.build,
        "--metric": metric,
        "--metric-name": options.metric_name,
        "--metric-regex": options.metric_regex,
    }
    words = [
        word for flag, value in given.items() if value for word in (flag, secrets.masked(value))
    ]
    if state.maximize or options.minimize:
        words.append("--maximize" if state.maximize else "--minimize")
    line = " ".join(map(text.quoted_for_shell, ["iloop", "compare", *revisions, *words]))
    folder = campaign.project.prefix
    return f"cd {text.quoted_for_shell(folder)} && {line}" if folder else line


def commit_body(campaign: Campaign, keeps: Sequence[Experiment]) -> str:
    """For a commit of these keeps, which is read without the others."""
    state, comparison = keeps[-1].state, keeps[-1].comparison
    paragraphs = []
    if len(keeps) > 1:
        listed = (f"- {keep.description} ({describe_gain(keep.gain)})" for keep in keeps)
        paragraphs.append(text.lines(*listed))
        measured = campaign.side_by_side(state)
        is_whole = keeps[0].incumbent == state.reference_version
        comparison = measured.comparison if measured and is_whole else None
    if comparison:
        table = rows(comparison, state.label, state.unit, maximize=state.maximize)
        runs = describe_runs(comparison, is_exact=state.profile.is_deterministic)
        paragraphs.append(_wrapped(f"{headline(state, comparison)} {runs}"))
        paragraphs.append(textwrap.indent(tables.aligned(*with_header(table, 95)), "    "))
    doubts = [f"Worth a close look: {flag}." for keep in keeps for flag in keep.flags]
    paragraphs.append(text.lines(*map(_wrapped, [*behaviour(campaign, keeps), *doubts])))
    paragraphs.append(
        text.lines(_wrapped(measured_on(campaign)), "To reproduce it on this commit:")
    )
    paragraphs.append(f"    {command_to_reproduce(campaign, state, 'HEAD~', 'HEAD')}")
    return "\n\n".join(paragraphs)


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, 72, break_long_words=False, break_on_hyphens=False)
