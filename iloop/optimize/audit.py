"""A second look at a campaign's verdicts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from iloop.optimize import baseline, experiment, verdict
from iloop.optimize import code_size as smallness
from iloop.optimize.campaign import Campaign
from iloop.optimize.experiment import Proposal
from iloop.record import merge, restore, snapshots
from iloop.record.journal import Row
from iloop.system import text
from iloop.system.errors import IloopError

_TOO_GOOD = 10  # Times better, in one step.
_ALIKE = 0.1  # Two gains count as the same within this share of each other.
_REMEASURED_AT_ONCE = 5


@dataclass
class Findings:
    hidden: list[tuple[Row, str]]
    too_good: list[tuple[Row, str]]
    alike: list[list[Row]]


def examine(campaign: Campaign) -> Findings:
    rows = [row for row in campaign.ledger_rows() if "comparison" in row]
    again = {row["remeasures"] for row in rows}
    fresh = [row for row in rows if row["n"] not in again and row["remeasures"] is None]
    hidden = [
        (row, why) for row in fresh if row["status"] == "discard" and (why := _may_hide_gain(row))
    ]
    keeps = [row for row in rows if row["status"] == "keep"]
    too_good = [(row, why) for row in keeps if (why := doubt(campaign, row))]
    return Findings(
        sorted(hidden, key=lambda found: -_gain(found[0])), too_good, list(_alike(fresh))
    )


def doubt(campaign: Campaign, keep: Row) -> str:
    """Why a kept experiment's patch should be read before it lands, if it should."""
    counts_code = campaign.measured().metric == "complexity"
    return _too_good(keep) or (_no_simpler(campaign, keep) if counts_code else "")


def remeasure(campaign: Campaign) -> Iterator[Row | str]:
    """Try the promising discards on today's best, with more evidence. The caller holds the lock."""
    project = campaign.project
    yield baseline.prepare(campaign, campaign.setup.goal, campaign.bindings)
    # More evidence would not make a gate pass.
    promising = [row for row, _ in examine(campaign).hidden if row["cause"] != "gate"]
    promising = [row for row in promising if row["after"] in campaign.snapshots]
    if not promising:
        yield "No discard is worth measuring again."
    for row in promising[:_REMEASURED_AT_ONCE]:
        changes = campaign.snapshots.changes(row["before"], row["after"], row["files"])
        try:
            merged = merge.merge_all(changes, lambda path: snapshots.read(project, path))
        except merge.Conflict as path:
            yield f"#{row['n']} no longer applies to {path}."
            continue
        restore.write(project, merged)  # The files that it replaces are the best version's.
        name = f"#{row['n']} again: {row['description']}"
        result = experiment.judge(
            campaign, Proposal(name, "audit", can_mend=False, remeasures=row["n"])
        )
        yield result
        if result["status"] == "paused":
            return


def _gain(row: Row) -> float:
    return float(row["comparison"]["gain"])


def _may_hide_gain(row: Row) -> str:
    compared = row["comparison"]
    if row["cause"] == "gate":
        improved = verdict.gained_but_broke(row)
        return "the gate failed while the metric improved" if improved else ""
    if compared["better_parts"]:
        return f"part {text.some(compared['better_parts'])} was better"
    # Two disturbed runs are enough to make a real gain look like a loss.
    return "unproven" if row["cause"] == "unproven" else ""


def _no_simpler(campaign: Campaign, row: Row) -> str:
    try:
        old, new = (
            smallness.words(campaign.snapshots, row[side], row["files"])
            for side in ("before", "after")
        )
    except IloopError:  # The snapshots were cleaned away.
        return ""
    if old and old == new:
        return "only comments, docstrings or layout changed"
    hiding = [word for word in ("exec", "eval") if new.count(word) > old.count(word)]
    return f"it adds {hiding[0]}, which hides code from the count" if hiding else ""


def _too_good(row: Row) -> str:
    old, new = abs(row["comparison"]["incumbent"]), abs(row["comparison"]["candidate"])
    if not new:
        return "the metric is exactly 0"
    factor = max(old, new) / min(old, new) if old else 0
    return f"{factor:.0f} times better in one step" if factor >= _TOO_GOOD else ""


def _alike(rows: list[Row]) -> Iterator[list[Row]]:
    """Runs of experiments with one gain, which points at the measuring, not at the changes."""
    group: list[Row] = []
    gains = [row for row in rows if _gain(row) >= 2 and row["status"] != "crash"]
    for row in [*gains, None]:
        if row and group and abs(_gain(row) - _gain(group[0])) <= _ALIKE * _gain(group[0]):
            group.append(row)
            continue
        if len({each["description"] for each in group}) >= 3:
            yield group
        group = [row] if row else []
