"""A campaign's history."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from iloop.loop import driving
from iloop.optimize import guidance, other_figures, rollback, swap
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import LEDGER_ROWS, Attempt, Experiment, Imported, LedgerRow, Reference
from iloop.report import findings
from iloop.report.findings import describe_spending
from iloop.report.history import HELD_OUT, Entry, Findings, Restoration, Table
from iloop.stats.figures import describe_gain, describe_interval, figure
from iloop.stats.samples import Comparison
from iloop.system import clock, text
from iloop.system.errors import IloopError


class CampaignHistory:
    noun = "experiment"

    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self.project = campaign.project
        self.name = campaign.name
        self.goal = campaign.setup.goal
        self.journal = campaign.journal
        self.page = campaign.paths.page

    def table(self) -> Table:
        state = self.campaign.state()
        rows: list[list[object]] = [
            [row.number, row.status, row.value, row.description, text.one_line(row.reason, 110)]
            for row in self.campaign.ledger_rows()
        ]
        return Table(
            ["#", "status", state.metric if state else "metric", "description", "reason"], rows
        )

    def closing(self) -> str:
        return ""

    def entries(self, number: int | None = None) -> Iterator[Entry]:
        rows = self.journal.oldest_first(*LEDGER_ROWS, Attempt)
        if number is not None:
            attempts = [row for row in self.journal.oldest_first(Attempt) if row.number == number]
            rows = iter([*attempts, self.campaign.numbered(number)])
        return map(self._entry, rows)

    def _entry(self, row: LedgerRow) -> Entry:
        heading = guidance.verdict_line(row)
        entry = Entry(row.number, row.status, heading, row.description, row.reason, _facts(row))
        if row.value is not None:
            entry = entry._replace(value=figure(row.value))
        if not isinstance(row, Experiment):
            return entry
        return entry._replace(
            gain=describe_gain(row.gain) if row.comparison else "",
            output=row.output,
            patch=partial(self._patch, row.number, row.attempt),
        )

    def _patch(self, number: int, attempt: int, most_bytes: int) -> bytes:
        with (
            suppress(FileNotFoundError),
            self.campaign.paths.patch(number, attempt).open("rb") as file,
        ):
            return file.read(most_bytes)
        return b""

    def findings(self) -> Findings:
        return findings.gather(self.campaign)

    def diff(self, since: str | None) -> tuple[bytes, str]:
        """From the baseline to the best version, in the files that keeps changed."""
        if since:
            raise IloopError("--since is for a task loop.", "`iloop show N` prints one patch.")
        campaign = self.campaign
        baseline = campaign.baseline().version
        best = campaign.require_state().best_version
        kept = {path for row in campaign.keeps() for path in row.files}
        paths = [path for path in campaign.snapshots.changed(baseline, best) if path in kept]
        return campaign.snapshots.patch(baseline, best, paths), ""

    @contextmanager
    def restoring(self, which: str) -> Iterator[Restoration]:
        campaign = self.campaign
        notes: list[str] = []
        with driving.by_hand(campaign, notes.append):
            write = partial(swap.write_all_or_none, campaign)
            label = f"#{which.lstrip('#')}" if which[-1:].isdecimal() else f"the {which}"
            yield Restoration(
                label, campaign.snapshots, rollback.wanted(campaign, which), notes, write
            )


def _facts(row: LedgerRow) -> dict[str, str]:
    if isinstance(row, Reference):
        runs = _listed(row.state.profile.samples)
        return {"runs": runs, "other figures": other_figures.describe(row.figures), "when": row.at}
    if not isinstance(row, Experiment):
        return {"parts": _parts(row.parts)} if isinstance(row, Imported) else {}

    return {
        **(_measurements(row.comparison) if row.comparison else {}),
        "other figures": other_figures.describe(row.figures),
        "flagged": "; ".join(row.flags),
        HELD_OUT: describe_gain(row.held_out.gain) if row.held_out else "",
        "files": text.some(row.files, 20),
        "commit": row.commit or row.why_uncommitted,
        "judged on": row.node,
        "cost": ", ".join([clock.span(row.seconds), *describe_spending(row.tokens, row.cost_usd)]),
        "when": row.at,
    }


def _measurements(comparison: Comparison) -> dict[str, str]:
    before = _listed(comparison.incumbent_samples)
    if comparison.together and comparison.incumbent_samples:  # They are all alike.
        alone = figure(comparison.incumbent_samples[0])
        before = f"{alone} alone; each pair shared one core, and is scaled to that"
    return {
        "with the change": _listed(comparison.candidate_samples),
        "without it": before,
        "95% interval": describe_interval(comparison.interval) if comparison.interval else "",
        "parts": _parts(comparison.parts),
    }


def _listed(values: list[float]) -> str:
    return " ".join(map(figure, values))


def _parts(parts: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure(value)}" for name, value in parts.items())
