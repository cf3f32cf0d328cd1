"""A history, row by row, and one experiment in full."""

from __future__ import annotations

from iloop.loop import history
from iloop.loop.rows import EndRow, IterationRow, StartRow
from iloop.optimize import guidance
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import Attempt, Experiment, LedgerRow, Reference
from iloop.record.journal import Journal
from iloop.record.project import Project
from iloop.report import tables
from iloop.stats.figures import figure
from iloop.system import clock, text


def of_campaign(campaign: Campaign) -> str:
    state = campaign.state()
    metric = state.metric if state else "metric"
    rows = [
        [row.number, row.status, row.value, row.description, text.one_line(row.reason, 110)]
        for row in campaign.ledger_rows()
    ]
    header = ["#", "status", metric, "description", "reason"]
    return text.lines(tables.aligned(header, rows), _torn(campaign.journal))


def latest_is_task_loop(project: Project) -> bool:
    loops = history.journal(project)
    start = loops.last(StartRow)
    if not start or start.campaign:
        return False
    written = loops.path.stat().st_mtime
    return all(each.worked_at < written for each in Campaign.all(project))


def of_loop(project: Project) -> str:
    """The live task loop, or else the last one."""
    task = ""
    ending = ""
    cells = []
    for row in reversed(list(history.latest_loop(project))):
        if isinstance(row, StartRow):
            task = task or text.one_line(row.task)
        elif isinstance(row, IterationRow):
            files = text.some(row.files, 4)
            cells.append([row.iteration, clock.span(row.seconds), row.tokens, checks(row), files])
        ending = history.describe_end(row) if isinstance(row, EndRow) else ""
    table = tables.aligned(["#", "time", "tokens", "checks", "files changed"], cells)
    return text.lines(task, table, ending, _torn(history.journal(project)))


def experiment(campaign: Campaign, number: int) -> str:
    final = campaign.numbered(number)
    attempts = [row for row in campaign.journal.oldest_first(Attempt) if row.number == number]
    return "\n\n".join(_in_full(campaign, row) for row in [*attempts, final])


def samples(row: LedgerRow) -> dict[str, str]:
    """The figures of a row's runs, by the version that they are of."""
    runs = {}
    if isinstance(row, Reference):
        runs["baseline"] = row.state.profile.samples
    elif isinstance(row, Experiment) and row.comparison:
        runs["candidate"] = row.comparison.candidate_samples
        runs["incumbent"] = row.comparison.incumbent_samples
    return {side: " ".join(map(figure, values)) for side, values in runs.items() if values}


def _in_full(campaign: Campaign, row: LedgerRow) -> str:
    lines = [guidance.verdict_line(row)]
    lines += [f"{side}: {figures}" for side, figures in samples(row).items()]
    if isinstance(row, Experiment):
        if row.commit:
            lines.append(f"commit: {row.commit}")
        lines.append(row.output)
        patch = campaign.paths.patch(row.number, row.attempt)
        if patch.exists():
            lines.append(patch.read_bytes().decode(errors="replace").rstrip("\n"))
    return text.lines(*lines)


def checks(row: IterationRow) -> str:
    words = {0: "passed", None: "timed out"}
    return "; ".join(
        f"{text.one_line(check['command'], 40)}: {words.get(check['exit_code'], 'failed')}"
        for check in row.checks
    )


def _torn(journal: Journal) -> str:
    lines = text.some(map(str, journal.torn_lines()))
    if not lines:
        return ""
    return f"Skipped line {lines} of {journal.path}: it was cut off by a crash."
