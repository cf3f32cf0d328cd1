"""Markdown for a pull request, which its reader can follow without knowing iloop."""

from __future__ import annotations

from iloop.optimize import results, summary, suspicion
from iloop.optimize.campaign import limits
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, Reference
from iloop.report.campaign_history import CampaignHistory
from iloop.report.history import Findings, History
from iloop.stats import tables
from iloop.stats.figures import describe_gain
from iloop.stats.samples import Outcome
from iloop.system import secrets, text

_MOST_KEEPS = 50  # GitHub refuses a description of over 65,536 characters.


def description(history: History) -> str:
    found = history.findings()
    blocks = [f"## {words(history.goal or history.name, 200)}"]
    if found.alarm:
        blocks.append(f"> [!CAUTION]\n> {words(found.alarm)}")
    if isinstance(history, CampaignHistory) and (keeps := history.campaign.held_keeps()):
        blocks += _of_campaign(history.campaign, keeps)
    else:
        blocks += _of_findings(found)
    return "\n\n".join(filter(None, blocks))


def _of_findings(found: Findings) -> list[str]:
    blocks = [f"**{words(found.result)}**", words(found.evidence), *map(note, found.caveats)]
    if found.changes and found.changes.rows:
        blocks += ["### Changes", _table(*found.changes)]
    commands = (f"{role}: {text.clip(line, 1000)}" for role, line in found.commands.items())
    cost = found.cost and f" Cost: {words(found.cost)}."
    return [*blocks, "### Method", f"{found.counts}.{cost}", code_block(text.lines(*commands))]


def _of_campaign(campaign: Campaign, keeps: list[Experiment]) -> list[str]:
    state = campaign.require_state()
    flags = suspicion.flags_of(campaign, keeps)
    doubts = [
        f'Read "{it.description}" closely: {flags[it.number]}.'
        for it in keeps
        if it.number in flags
    ]
    checks = [*results.behaviour(campaign, keeps), *doubts[:_MOST_KEEPS]]
    if bounds := limits.describe(campaign.bindings.limits, state.limited):
        checks.append(f"It stays within {bounds}.")
    baseline = campaign.journal.last(Reference)
    base = baseline.commit[:12] if baseline and baseline.commit else "main"
    return [
        *_figures(campaign, keeps),
        "### What changed",
        *_changes(keeps),
        "### Is the behaviour the same?",
        text.lines(*(f"- {words(check)}" for check in checks)),
        "### To reproduce",
        words(results.measured_on(campaign)),
        code_block(results.command_to_reproduce(campaign, state, base), "sh"),
    ]


def _figures(campaign: Campaign, keeps: list[Experiment]) -> list[str]:
    state = campaign.require_state()
    recent = [keep for keep in keeps if keep.number > state.reference_at]
    blocks = []
    if measured := campaign.side_by_side(state):
        comparison = measured.comparison
        table = results.rows(comparison, state.label, state.unit, maximize=state.maximize)
        blocks += [
            f"**{words(results.headline(state, comparison))}**",
            tables.markdown(*results.with_header(table, 95)),
            results.describe_runs(comparison, is_exact=state.profile.is_deterministic),
            words(summary.held_out_gain(campaign, state)),
        ]
        if comparison.outcome is Outcome.UNPROVEN:
            blocks.append(note("The difference is within the noise."))
    elif recent:
        old, new = map(state.with_unit, (state.reference_value, state.best_value))
        blocks.append(f"**{words(f'{state.label} goes from {old} to {new}.')}**")
        worse = [it for keep in recent if keep.comparison for it in keep.comparison.changes]
        blocks += [note(f"Worse: {change}.") for change in worse if change.is_worse]
        blocks.append(
            note(
                "Each change was measured, but not yet all of them together. For that, with each "
                f"benchmark's figures: iloop check {campaign.name}"
            )
        )
    if earlier := len(keeps) - len(recent):
        count = text.counted(earlier, "change")
        blocks.append(note(f"The figures leave out the first {count}, made on an earlier base."))
    return blocks


def _changes(keeps: list[Experiment]) -> list[str]:
    largest = sorted(keeps, key=lambda keep: -keep.gain)[:_MOST_KEEPS]
    rows = [
        (keep.description, text.some(keep.files, 3), keep.value, describe_gain(keep.gain))
        for keep in sorted(largest, key=lambda keep: keep.number)
    ]
    blocks = [_table(["Change", "Files", "Figure after it", "Its own gain"], rows)]
    if left_out := len(keeps) - len(rows):
        blocks.append(f"That leaves out {text.counted(left_out, 'smaller change')}.")
    return blocks


def _table(header: list[str], rows: tables.Rows) -> str:
    masked = [[secrets.masked(tables.cell(value)) for value in row] for row in rows]
    return tables.markdown(header, masked)


def note(caveat: str) -> str:
    return f"> [!NOTE]\n> {words(caveat)}"


def code_block(code: str, language: str = "text") -> str:
    return code and text.fenced(secrets.masked(text.plain(code)), language)


def words(sentence: str, limit: int = 1000) -> str:
    return tables.escape(text.one_line(secrets.masked(sentence), limit))
