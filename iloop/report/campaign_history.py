"""A campaign's history, what it came to, and how far to believe that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from iloop.loop import driving
from iloop.optimize import guidance, summary, suspicion, swap
from iloop.optimize.campaign import limits
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import (
    LEDGER_ROWS,
    Attempt,
    Experiment,
    FinalCheck,
    Imported,
    LedgerRow,
    Reference,
)
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.optimize.landing import keeps
from iloop.report.history import HELD_OUT, Entry, Findings, Restoration, Table
from iloop.stats.figures import (
    better_direction,
    describe_factor,
    describe_gain,
    describe_interval,
    figure,
)
from iloop.stats.samples import Comparison, Outcome
from iloop.system import clock, text
from iloop.system.errors import IloopError, Problem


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
        header = ["#", "status", state.metric if state else "metric", "description", "reason"]
        rows = [
            (row.number, row.status, row.value, row.description, text.one_line(row.reason, 110))
            for row in self.campaign.ledger_rows()
        ]
        return Table(header, rows)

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
        path = self.campaign.paths.patch(number, attempt)
        with suppress(FileNotFoundError), path.open("rb") as file:
            return file.read(most_bytes)
        return b""

    def findings(self) -> Findings:
        campaign = self.campaign
        keeps = campaign.held_keeps()
        seconds = 0.0
        check = None
        is_check_current = False
        for row in self.journal.oldest_first(Reference, Experiment, Attempt, FinalCheck):
            if isinstance(row, FinalCheck):
                check = row
            elif isinstance(row, Experiment):
                seconds += row.seconds
                if row.status is not Status.KEEP:
                    continue  # The best version is the same as before.
            is_check_current = row is check

        found = _method(campaign, seconds)
        if state := campaign.state():
            _add_result(found, campaign, state, keeps)
            found.caveats += _caveats(campaign, state)
            found.caveats += suspicion.describe_flags(campaign, keeps)
            found.landing = summary.landing_command(campaign, keeps)
            if bounds := limits.describe(campaign.bindings.limits, state.limited):
                found.commands["limits"] = bounds
        else:
            found.evidence = f"To take one: iloop optimize --name {self.name}"
        if check and not check.passed:
            which = "the best version" if is_check_current else "an earlier best version"
            why = text.sentence(text.one_line(check.reason, 600))
            found.is_proven = False
            found.alarm = (
                f"The last check of {which} failed: {why} "
                f"Do not trust this result until `iloop check {self.name}` passes."
            )
        elif is_check_current and campaign.bindings.gate:
            found.evidence += " The best version passed the gate once more."
        return found

    def diff(self, since: str | None) -> tuple[bytes, str]:
        """From the baseline to the best version, in the files that keeps changed."""
        if since:
            raise IloopError(Problem.SINCE_OF_CAMPAIGN)
        campaign = self.campaign
        baseline = campaign.baseline().version
        best = campaign.require_state().best_version
        if baseline not in campaign.snapshots:
            raise IloopError(Problem.CLEANED_HISTORY, name=self.name)
        kept = {path for row in campaign.keeps() for path in row.files}
        paths = [path for path in campaign.snapshots.changed(baseline, best) if path in kept]
        return campaign.snapshots.patch(baseline, best, paths), ""

    @contextmanager
    def restoring(self, which: str) -> Iterator[Restoration]:
        campaign = self.campaign
        notes: list[str] = []
        with driving.by_hand(campaign, notes.append):
            entries = keeps.files_to_restore(campaign, which)
            unsettled = campaign.tracker.unsettled()
            if left := [
                it for it in unsettled if it not in entries and campaign.scope.is_protected(it)
            ]:
                notes.append(f"Only your own changes to the protected {text.some(left)} stay.")
            label = f"#{which.lstrip('#')}" if which[-1:].isdecimal() else f"the {which} version"
            write = partial(swap.write_all_or_none, campaign)
            yield Restoration(label, campaign.snapshots, entries, notes, write)


def _facts(row: LedgerRow) -> dict[str, str]:
    if isinstance(row, Reference):
        runs = _listed(row.state.profile.samples)
        return {"runs": runs, "other figures": limits.describe_figures(row.figures), "when": row.at}
    if not isinstance(row, Experiment):
        return {"parts": _parts(row.parts)} if isinstance(row, Imported) else {}

    return {
        **(_measurements(row.comparison) if row.comparison else {}),
        "other figures": limits.describe_figures(row.figures),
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
        "parts": ", ".join(map(str, comparison.changes)) or _parts(comparison.parts),
    }


def _listed(values: list[float]) -> str:
    return " ".join(map(figure, values))


def _parts(parts: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure(value)}" for name, value in parts.items())


def describe_spending(tokens: int, cost_usd: float) -> list[str]:
    spent = []
    if tokens:
        spent.append(text.counted(tokens, "token"))
    if cost_usd:
        spent.append(f"${cost_usd:,.2f}")
    return spent


def _method(campaign: Campaign, seconds: float) -> Findings:
    counts = campaign.counts()
    found = Findings(counts=counts.describe())
    spent = describe_spending(counts.tokens, counts.cost_usd)[::-1] or ["no tokens recorded"]
    found.cost = ", ".join([*spent, f"{clock.span(seconds)} of checking and measuring"])
    found.commands = campaign.bindings.commands
    return found


def _add_result(
    found: Findings, campaign: Campaign, state: CampaignState, keeps: list[Experiment]
) -> None:
    start = f"baseline after #{state.reference_at}" if state.reference_at else "baseline"
    found.metric = f"{state.label}, {better_direction(state.maximize)} is better"
    found.figures = f"{figure(state.reference_value)} → {figure(state.best_value)}"
    if row := campaign.side_by_side(state):
        _add_side_by_side(found, state, row.comparison, start)
        found.evidence = f"{found.evidence} {summary.held_out_gain(campaign, state)}".strip()
    elif any(keep.number > state.reference_at for keep in keeps):
        found.caveats.append(
            f"Today's best has not been measured side by side with the {start}. "
            f"To do that: iloop check {campaign.name}"
        )
    else:
        found.figures = figure(state.best_value)
        found.evidence = f"Nothing has been kept since the {start}."
    if state.unit:
        found.figures += f" {state.unit}"


def _add_side_by_side(
    found: Findings, state: CampaignState, comparison: Comparison, start: str
) -> None:
    found.gain = describe_gain(comparison.gain)
    if factor := describe_factor(state.reference_value, state.best_value, state.maximize):
        found.gain += f", {factor}"
    found.is_proven = comparison.outcome is Outcome.BETTER
    found.evidence = f"The {start} against the best, measured side by side"
    pairs = len(comparison.candidate_samples)
    if comparison.interval:
        interval = describe_interval(comparison.interval)
        found.evidence += f" in {pairs} pairs. 95% interval of the gain: {interval}."
    elif state.profile.is_deterministic:
        found.evidence += ". The metric is deterministic, so it needs no interval."
    else:
        found.evidence += f" in {text.counted(pairs, 'run')} of each, which gives no interval."
    if comparison.outcome is Outcome.UNPROVEN:
        found.caveats.append("Side by side, the difference is within the noise.")
    elif comparison.outcome is Outcome.WORSE:
        found.caveats.append(f"Side by side, the best version is worse than the {start}.")


def _caveats(campaign: Campaign, state: CampaignState) -> list[str]:
    caveats = [summary.missing_from_branch(campaign)]
    if dropped := sorted(campaign.dropped()):
        caveats.append(f"Taken out again: {text.some((f'#{n}' for n in dropped), 20)}.")
    if state.earlier_ratio != 1:
        caveats.append(
            f"Keeps before #{state.reference_at + 1} are not in these figures. With them, "
            f"experiments have moved the metric by {state.ratio - 1:+.1%}."
        )
    if not (campaign.bindings.gate or state.expected):
        caveats.append("There is no gate, so a change that breaks the code could have been kept.")
    return [caveat for caveat in caveats if caveat]
