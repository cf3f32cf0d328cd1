"""What a proposer is told about a campaign."""

from __future__ import annotations

from iloop import prompts
from iloop.optimize import strategy
from iloop.optimize.campaign import Campaign
from iloop.optimize.scope import Scope
from iloop.optimize.state import Tally
from iloop.optimize.verdict import gained_but_broke
from iloop.record.journal import Row
from iloop.system import text

_REVISE_EVERY = 10
_STUCK_AFTER = 5
_IDEAS_BY_METRIC = {"complexity": "code", "size_bytes": "size"}


def verdict_line(row: Row) -> str:
    if row["status"] == "paused":
        return f"Paused: {row['reason']}."
    line = (
        f"#{row['n']} {row['status'].upper()} ({row['description']}): {row['reason'].rstrip('.')}."
    )
    return line + (
        f" It is not on the branch: {row['uncommitted']}." if "uncommitted" in row else ""
    )


def feedback(row: Row) -> str:
    consequence = prompts.CONSEQUENCES[row["status"]] if row.get("files") else ""
    return text.lines(f"{verdict_line(row)} {consequence}".strip(), _lesson(row), row.get("output"))


def _lesson(row: Row) -> str:
    """Keeps a proposer from filing a good idea under dead ends."""
    if row["status"] != "discard":
        return ""
    if row["cause"] == "unproven":
        return prompts.NOT_REFUTED
    return prompts.WORTH_MENDING if gained_but_broke(row) else ""


def in_a_loop(campaign: Campaign, *, full: bool) -> str:
    standing = campaign.measured()
    if standing.build_fixes or standing.gate_fixes:
        opening = prompts.MEND
    else:
        opening = prompts.OPTIMIZE_PROTOCOL if full else prompts.OPTIMIZE_BRIEF
    return _compose(campaign, text.lines(opening, prompts.EXPERIMENT_TAG), full)


def by_hand(campaign: Campaign, *, brief: bool = False) -> str:
    opening = prompts.BY_HAND if brief else text.lines(prompts.BY_HAND, prompts.GROUND_RULES)
    notes = (
        ""
        if brief or not campaign.setup.notes
        else prompts.NOTES.format(notes=campaign.setup.notes)
    )
    finish = prompts.FINISH_BY_HAND.format(name=campaign.name)
    return text.lines(_compose(campaign, opening, not brief), notes, "" if brief else finish)


def _compose(campaign: Campaign, opening: str, full: bool) -> str:
    standing, bindings = campaign.measured(), campaign.bindings
    path = f".iloop/{campaign.name}/STRATEGY.md"
    commands = [f"{role}: {command}" for role, command in bindings.commands.items()]
    better = "higher" if bindings.maximize else "lower"
    kind = bindings.mode or _IDEAS_BY_METRIC.get(standing.metric, "")
    tried = [strategy.tried_line(row, 70) for row in campaign.recent(12 if full else 5)]
    return text.lines(
        opening.format(strategy=path, name=campaign.name),
        prompts.STANDING.format(headline=standing.headline, better=better),
        _editable(campaign),
        text.clip(text.lines(*commands), 600) if full else "",
        _advice(standing.tally, path),
        prompts.IDEAS[kind],
        text.lines(prompts.TRIED, *reversed(tried)) if tried else "",
    )


def _editable(campaign: Campaign) -> str:
    bindings, setup = campaign.bindings, campaign.setup
    patterns = filter(None, [*bindings.editable_files, bindings.query_file, bindings.indexes_file])
    line = text.clip(prompts.EDITABLE.format(patterns=", ".join(patterns)), 300)
    scope = Scope(bindings, setup.named, setup.generated)
    withheld = [*scope.withheld(), *bindings.protect]
    return line + (prompts.WITHHELD.format(paths=text.some(withheld)) if withheld else "")


def _advice(tally: Tally, path: str) -> str:
    stage = next(words for first, words in reversed(prompts.STAGES) if tally.runs + 1 >= first)
    return text.lines(
        stage,
        prompts.STUCK if tally.misses_in_a_row > _STUCK_AFTER else "",
        prompts.REVISE.format(strategy=path)
        if tally.runs and not tally.runs % _REVISE_EVERY
        else "",
    )
