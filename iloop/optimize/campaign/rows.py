"""The rows of a campaign's journal."""

from __future__ import annotations

from typing import Any

from iloop.optimize.campaign.limits import Figures
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.optimize.campaign.verdict import Cause, Scrutiny
from iloop.proof.review import Review
from iloop.record.journal import Row
from iloop.stats.samples import Comparison
from iloop.system import stored
from iloop.system.quick import dataclass


@dataclass
class StateRow(Row):
    """A change of state and nothing else, or the base of the rows that bring one."""

    TYPE = "standing"
    state: CampaignState = stored.key("standing", of=CampaignState)


@dataclass
class LedgerRow(Row):
    """The base of the rows that the ledger and the log list."""

    number: int = stored.key("n")
    status: Status = stored.key("status", of=Status)
    description: str = stored.key("description")
    reason: str = stored.key("reason")
    value: float | None = stored.key("value")


@dataclass
class VersionRow(StateRow, LedgerRow):
    """The base of the rows that iloop made itself, and so has the files of."""

    version: str = stored.key("after")
    columns: dict[str, Any] = stored.key("columns")
    """What a mode adds to the ledger."""


@dataclass
class Reference(VersionRow):
    """A baseline: the user's own files were measured."""

    TYPE = "baseline"
    source: str = stored.key("source", "", omit_if_empty=True)
    """Where the figure was read, and why higher or lower is better."""
    method: str = stored.key("method", "", omit_if_empty=True)
    """How versions are measured and why, with the probe's warnings."""
    measured_on: str = stored.key("measured_on", "", omit_if_empty=True)
    """The machine, and the versions of the tools."""
    commit: str = stored.key("head", "", omit_if_empty=True)
    figures: Figures = stored.key("figures", factory=dict, omit_if_empty=True)


@dataclass
class Experiment(VersionRow):
    TYPE = "experiment"
    cause: Cause = stored.key("cause", of=Cause)
    output: str = stored.key("output")
    incumbent: str = stored.key("before")
    files: list[str] = stored.key("files")
    patch_id: str = stored.key("patch_id")
    attempt: int = stored.key("attempt")
    driver: str = stored.key("driver")
    remeasures: int | None = stored.key("remeasures")
    """The number of the discard that this experiment tries again."""
    tokens: int = stored.key("tokens")
    cost_usd: float = stored.key("cost_usd")
    seconds: float = stored.key("seconds")
    id: str = stored.key("token")
    comparison: Comparison | None = stored.key(
        "comparison", None, of=Comparison, omit_if_empty=True
    )
    commit: str = stored.key("commit", "", omit_if_empty=True)
    why_uncommitted: str = stored.key("uncommitted", "", omit_if_empty=True)
    replayed: list[str] = stored.key("replayed", factory=list, omit_if_empty=True)
    """The commits of earlier keeps that were made again beneath this one's."""
    missing: list[str] = stored.key("missing", factory=list, omit_if_empty=True)
    """Files that a keep may rely on, and that no commit of it holds."""
    figures: Figures = stored.key("figures", factory=dict, omit_if_empty=True)
    flags: list[str] = stored.key("flags", factory=list, omit_if_empty=True)
    """Why a keep's patch should be read before it lands."""
    differences: list[str] = stored.key("differences", factory=list, omit_if_empty=True)
    """From the baseline, as a reviewer's script saw them. A keep's are only incidental."""
    scrutiny: Scrutiny = stored.key("scrutiny", Scrutiny.NONE, of=Scrutiny)
    held_out: Comparison | None = stored.key("held_out", None, of=Comparison, omit_if_empty=True)
    """By --holdout-metric. The model must not see it."""
    overrules: int | None = stored.key("overrules", None, omit_if_empty=True)
    """The number of the experiment that the user had kept after all."""
    node: str = stored.key("node", "", omit_if_empty=True)
    """Of a cluster, if it was judged on one."""
    # The rest is not stored. It is for the loop that asked for the verdict.
    review: Review | None = None
    notice: str = ""
    obstacle: str = ""
    """Why no check can be trusted, and no experiment judged, until the user has had a look."""

    @property
    def gain(self) -> float:
        if not self.comparison:
            return 0.0
        return self.comparison.gain

    @property
    def improved_but_failed_gate(self) -> bool:
        return self.cause is Cause.GATE and bool(self.comparison and self.comparison.improved)


class Attempt(Experiment):
    """An experiment that was sent back to be fixed. It uses no budget, and has no ledger line."""

    TYPE = "attempt"


@dataclass
class Challenge(Row):
    """A reviewer's script that runs on the baseline."""

    TYPE = "challenge"

    script: str = stored.key("script")
    seconds: float = stored.key("seconds")
    has_stopped_a_change: bool = stored.key("stopped")


@dataclass
class Imported(LedgerRow):
    """An experiment of another tool's. It has no state, so it is never compared with."""

    TYPE = "imported"
    parts: dict[str, float] = stored.key("parts")
    source_commit: str = stored.key("source_commit")


@dataclass
class Charge(StateRow):
    """What was spent on a round that led to no experiment."""

    TYPE = "round"
    tokens: int = stored.key("tokens")
    cost_usd: float = stored.key("cost_usd")
    why: str = stored.key("why")


@dataclass
class FinalCheck(Row):
    TYPE = "check"
    passed: bool = stored.key("passed")
    reason: str = stored.key("reason")


@dataclass
class SideBySide(Row):
    """The best version measured beside the baseline."""

    TYPE = "headline"
    reference_version: str = stored.key("before")
    best_version: str = stored.key("after")
    comparison: Comparison = stored.key(None, of=Comparison)


class HeldOutSideBySide(SideBySide):
    """The same, by --holdout-metric."""

    TYPE = "held_out_headline"


@dataclass
class Accepted(Row):
    """The user has cleared a keep's flag."""

    TYPE = "flag_cleared"
    number: int = stored.key("n")


@dataclass
class Dropped(Row):
    """The user has taken a keep out."""

    TYPE = "keep_dropped"
    number: int = stored.key("n")
    commits: list[str] = stored.key("commits")
    """Those of the other keeps, made again without it."""


@dataclass
class Cleaned(Row):
    """The snapshots of all earlier rows were deleted."""

    TYPE = "cleaned"
    archived: dict[str, str] = stored.key("archived", factory=dict)
    """For each version that landing needs, the id of what was kept of it."""


STATE_ROWS: tuple[type[StateRow], ...] = (StateRow, Reference, Experiment, Attempt, Charge)
LEDGER_ROWS: tuple[type[LedgerRow], ...] = (Reference, Experiment, Imported)
