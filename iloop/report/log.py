"""A history, row by row, and one experiment in full."""

from __future__ import annotations

from iloop.loop import history
from iloop.optimize import guidance, rollback
from iloop.optimize.campaign import Campaign
from iloop.record.journal import Journal, Row
from iloop.record.project import Project
from iloop.report import tables
from iloop.stats.figures import figure
from iloop.system import clock, text


def of_campaign(campaign: Campaign) -> str:
    standing = campaign.standing()
    rows = [
        [
            row["n"],
            row["status"],
            row["value"],
            row["description"],
            text.one_line(row["reason"], 110),
        ]
        for row in campaign.ledger_rows()
    ]
    header = ["#", "status", standing.metric if standing else "metric", "description", "reason"]
    return text.lines(tables.aligned(header, rows), _torn(campaign.journal))


def latest_is_task_loop(project: Project) -> bool:
    loops = history.journal(project)
    start = loops.last("start")
    if not start or start["campaign"]:
        return False
    written = loops.path.stat().st_mtime
    return all(each.worked_at < written for each in Campaign.all(project))


def of_loop(project: Project) -> str:
    """The live task loop, or else the last one."""
    events = list(history.latest_loop(project))[::-1]
    rows = [
        [
            row["iteration"],
            clock.span(row["seconds"]),
            row["tokens"],
            checks(row),
            text.some(row["files"], 4),
        ]
        for row in events
        if row["type"] == "iteration"
    ]
    return text.lines(
        text.one_line(events[0].get("task", "")),
        tables.aligned(["#", "time", "tokens", "checks", "files changed"], rows),
        history.describe_end(events[-1]) if events[-1]["type"] == "end" else "",
        _torn(history.journal(project)),
    )


def experiment(campaign: Campaign, number: int) -> str:
    final = rollback.experiment_row(campaign, number)
    attempts = [
        row for row in campaign.journal.rows() if row["type"] == "attempt" and row["n"] == number
    ]
    return "\n\n".join(_in_full(campaign, row) for row in [*attempts, final])


def patch(campaign: Campaign, row: Row) -> str:
    file = campaign.patch_file(row["n"], row.get("attempt", 0))
    return file.read_bytes().decode(errors="replace") if "before" in row and file.exists() else ""


def samples(row: Row) -> dict[str, list[float]]:
    if row["type"] == "baseline":
        return {"baseline": row["standing"]["profile"]["samples"]}
    compared = row.get("comparison")
    return (
        {side: compared[f"{side}_samples"] for side in ("candidate", "incumbent")}
        if compared
        else {}
    )


def _in_full(campaign: Campaign, row: Row) -> str:
    return text.lines(
        guidance.verdict_line(row),
        *(
            f"{side}: {' '.join(map(figure, values))}"
            for side, values in samples(row).items()
            if values
        ),
        f"commit: {row['commit']}" if "commit" in row else "",
        row.get("output"),
        patch(campaign, row).rstrip("\n"),
    )


def checks(row: Row) -> str:
    words = {0: "passed", None: "timed out"}
    return "; ".join(
        f"{text.one_line(check['command'], 40)}: {words.get(check['exit_code'], 'failed')}"
        for check in row["checks"]
    )


def _torn(journal: Journal) -> str:
    lines = text.some(map(str, journal.torn_lines()))
    return f"Skipped line {lines} of {journal.path}: it was cut off by a crash." if lines else ""
