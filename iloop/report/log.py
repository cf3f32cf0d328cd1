"""A campaign's history, row by row, and one experiment in full."""

from __future__ import annotations

from iloop.optimize import chaining, guidance, other_figures
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import LEDGER_ROWS, Attempt, Experiment, LedgerRow, Reference
from iloop.record.journal import Journal
from iloop.report import tables
from iloop.stats.figures import figure
from iloop.system import text


def of_campaign(campaign: Campaign) -> str:
    state = campaign.state()
    metric = state.metric if state else "metric"
    rows = [
        [row.number, row.status, row.value, row.description, text.one_line(row.reason, 110)]
        for row in chaining.chained_rows(campaign.journal, *LEDGER_ROWS)
    ]
    header = ["#", "status", metric, "description", "reason"]
    return text.lines(tables.aligned(header, rows), torn_lines(campaign.journal))


def experiment(campaign: Campaign, number: int) -> str:
    final = campaign.numbered(number)
    attempts = [row for row in campaign.journal.oldest_first(Attempt) if row.number == number]
    return "\n\n".join(_in_full(campaign, row) for row in [*attempts, final])


def patch_of_best(campaign: Campaign) -> bytes:
    """From the baseline to the best version, in the files that keeps changed."""
    baseline = campaign.baseline().version
    best = campaign.require_state().best_version
    kept = {path for row in campaign.keeps() for path in row.files}
    paths = [path for path in campaign.snapshots.changed(baseline, best) if path in kept]
    return campaign.snapshots.patch(baseline, best, paths)


def samples(row: LedgerRow) -> dict[str, str]:
    """The figures of a row's runs, by the version that they are of."""
    runs = {}
    if isinstance(row, Reference):
        runs["baseline"] = _listed(row.state.profile.samples)
    elif isinstance(row, Experiment) and row.comparison:
        incumbents = row.comparison.incumbent_samples
        runs["candidate"] = _listed(row.comparison.candidate_samples)
        runs["incumbent"] = _listed(incumbents)
        if row.comparison.together and incumbents:  # They are all alike.
            runs["incumbent"] = (
                f"{figure(incumbents[0])} alone; each pair shared one core, and is scaled to that"
            )
    return {side: figures for side, figures in runs.items() if figures}


def other(row: LedgerRow) -> str:
    """The figures that a row has besides the metric."""
    if isinstance(row, (Reference, Experiment)):
        return other_figures.describe(row.figures)
    return ""


def _listed(values: list[float]) -> str:
    return " ".join(map(figure, values))


def _in_full(campaign: Campaign, row: LedgerRow) -> str:
    lines = [guidance.verdict_line(row)]
    lines += [f"{side}: {figures}" for side, figures in samples(row).items()]
    if figures := other(row):
        lines.append(f"other figures: {figures}")
    if isinstance(row, Experiment):
        if row.commit:
            lines.append(f"commit: {row.commit}")
        if row.node:
            lines.append(f"judged on: {row.node}")
        lines.append(row.output)
        patch = campaign.paths.patch(row.number, row.attempt)
        if patch.exists():
            lines.append(patch.read_bytes().decode(errors="replace").rstrip("\n"))
    return text.lines(*lines)


def torn_lines(journal: Journal) -> str:
    lines = text.some(map(str, journal.torn_lines()))
    if not lines:
        return ""
    return f"Skipped line {lines} of {journal.path}: it was cut off by a crash."
