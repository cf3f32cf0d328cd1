"""The end of a run: checking the best version once more, and summing up."""

from __future__ import annotations

import random
from functools import partial

from iloop.evaluate import commands as bench
from iloop.evaluate.commands import Bench, Duel, Failure, Unjudged
from iloop.optimize import audit, recovery
from iloop.optimize.campaign import Campaign
from iloop.optimize.examination import run_side
from iloop.optimize.experiment import comparison_fields
from iloop.optimize.state import Standing
from iloop.optimize.tree import Tree
from iloop.readers.reading import NoReading
from iloop.record.journal import Row
from iloop.stats.comparison import side_by_side
from iloop.stats.figures import figure, share
from iloop.system import launcher, text

_KEEPS_SHOWN = 8


def check(campaign: Campaign) -> str:
    """Gate the best version and measure it beside the baseline. The caller holds the tree lock."""
    tree, standing = Tree(campaign), campaign.measured()
    before = tree.reference()
    now = tree.watch.advance(before)
    if tree.changed(before.snapshot, now.snapshot) or tree.interference(before, now):
        return "The files on disk are not the best version alone, so it was not checked again."
    runner = Bench(tree, "final check", lambda: False)
    with campaign.lock():
        try:
            runner.build()
            runner.gate(standing.expected)
            if not latest_comparison(campaign, standing):
                _compare_with_baseline(runner, standing)
        except (Unjudged, NoReading) as why:
            return f"The best version passed its gate, but was not measured again: {why}."
        except Failure as failure:
            campaign.journal.append("check", passed=False, reason=str(failure))
            return f"WARNING: on a last check of the best version, {failure}. Do not trust it yet."
        finally:
            before.survey = tree.watch.advance(now).survey
            before.save(campaign.reference_file)
        campaign.journal.append("check", passed=True, reason="")
    gated = " and passed the gate once more" if campaign.bindings.gate_cmd else ""
    return f"The best version is on disk{gated}."


def latest_comparison(campaign: Campaign, standing: Standing) -> Row | None:
    """Baseline against today's best, side by side, if that has been measured."""
    row = next(campaign.journal.newest_first('"type":"headline"'), None)
    return (
        row
        if row and (row["before"], row["after"]) == (standing.origin, standing.snapshot)
        else None
    )


def _compare_with_baseline(runner: Bench, standing: Standing) -> None:
    tree, campaign = runner.tree, runner.tree.campaign
    paths = tree.changed(standing.origin, standing.snapshot)
    if not paths:
        return
    duel = Duel(runner, standing, standing.origin, standing.snapshot)
    with recovery.swapping(
        campaign, recovery.Note(campaign.name, standing.snapshot, standing.origin, paths)
    ):
        result = side_by_side(
            standing.profile, bench.rule(tree, standing), partial(run_side, duel), random.Random()
        )
        duel.show(True)
    runner.build()
    if duel.wrong_answer:
        raise Failure("gate", duel.wrong_answer)
    fields = comparison_fields(result)
    campaign.journal.append("headline", before=standing.origin, after=standing.snapshot, **fields)


def headline(campaign: Campaign, standing: Standing) -> str:
    row = latest_comparison(campaign, standing)
    if not row:
        return standing.headline
    old, new = row["incumbent"], row["candidate"]
    parts = [share(row["gain"])]
    if row["interval"]:
        parts[0] += " (95%: {:.1f}% to {:.1f}%)".format(*row["interval"])
    if min(old, new) > 0:
        parts.append(f"{new / old if standing.maximize else old / new:.2f}×")
    start = f"the reference after #{standing.reference_at}" if standing.reference_at else "baseline"
    return (
        f"{standing.metric} {figure(old)} → {figure(new)}, {start} against best "
        f"side by side: {', '.join(parts)}"
    )


def summary(campaign: Campaign) -> str:
    standing = campaign.measured()
    tally = standing.tally
    keeps = [
        row
        for row in campaign.recent(_KEEPS_SHOWN, '"status":"keep"')
        if row["type"] == "experiment"
    ]
    lines = [
        f"{campaign.name}: {headline(campaign, standing)}.",
        f"{tally.counts}.",
    ]
    if keeps:
        figures = [keeps[0]["comparison"]["incumbent"], *(row["value"] for row in keeps)]
        earlier = "… → " if tally.kept > len(keeps) else ""
        lines.append(f"Trajectory: {earlier}{' → '.join(map(figure, figures))}")
    for row in keeps:
        missing = (
            f" (not on {campaign.branch}: {row['uncommitted']})" if "uncommitted" in row else ""
        )
        lines.append(f"  #{row['n']} {row['description']}{missing}")
        if doubt := audit.doubt(campaign, row):
            lines.append(f"     Read its patch first (iloop show {row['n']}): {doubt}.")
    if any("commit" in row for row in keeps):
        lines.append(f"Land it: {landing_command(campaign)}")
    return text.lines(*lines)


def landing_command(campaign: Campaign) -> str:
    return f"{launcher.for_terminal()} land {campaign.name}"


def missing_from_branch(campaign: Campaign) -> str:
    rows = campaign.journal.newest_first('"uncommitted":')
    numbers = text.some(f"#{row['n']}" for row in list(rows)[::-1] if "uncommitted" in row)
    return (
        f"Kept on disk but not on {campaign.branch}: {numbers}. `iloop show N` says why."
        if numbers
        else ""
    )
