"""A campaign's state. Every journal row that changes it carries it, so the last one answers."""

from __future__ import annotations

from dataclasses import replace

from iloop.evaluate.evaluator import Pairing
from iloop.optimize.campaign.answers import Expected
from iloop.optimize.campaign.limits import LimitedFigure
from iloop.readers.reading import GENERAL, describe_sum
from iloop.readers.runners.counts import TestCounts
from iloop.stats.figures import figure, with_unit
from iloop.stats.noise import NoiseProfile
from iloop.system import stored, text
from iloop.system.quick import dataclass

CRASH_LIMIT = 5
_LIMITED_FIGURES = stored.ListOf(LimitedFigure)


class Status(stored.StrEnum):
    BASELINE = "baseline"
    KEEP = "keep"
    DISCARD = "discard"
    CRASH = "crash"
    REWORK = "rework"
    """The edit stays on disk to be fixed."""

    @property
    def undoes_the_edit(self) -> bool:
        return self in (Status.DISCARD, Status.CRASH)


@dataclass
class Counts:
    experiments: int = stored.key("runs", 0)
    kept: int = stored.key("kept", 0)
    discarded: int = stored.key("discarded", 0)
    crashed: int = stored.key("crashed", 0)
    misses_in_a_row: int = stored.key("misses_in_a_row", 0)
    crashes_in_a_row: int = stored.key("crashes_in_a_row", 0)
    tokens: int = stored.key("tokens", 0)
    cost_usd: float = stored.key("cost_usd", 0.0)
    unknown: stored.Json = stored.unknown_keys()

    def after(self, status: Status) -> Counts:
        counts = replace(self, experiments=self.experiments + 1, crashes_in_a_row=0)
        counts.misses_in_a_row += 1
        if status is Status.KEEP:
            counts.kept += 1
            counts.misses_in_a_row = 0
        elif status is Status.DISCARD:
            counts.discarded += 1
        elif status is Status.CRASH:
            counts.crashed += 1
            counts.crashes_in_a_row = self.crashes_in_a_row + 1
        return counts

    def keeps_crashing(self, among_last: int = CRASH_LIMIT) -> bool:
        """`among_last` is how many experiments a run or schedule has made: only those count."""
        return min(self.crashes_in_a_row, among_last) >= CRASH_LIMIT

    def describe(self) -> str:
        return f"{text.counted(self.experiments, 'experiment')}: {self.describe_verdicts()}"

    def describe_verdicts(self) -> str:
        return f"{self.kept:,} kept, {self.discarded:,} discarded, {self.crashed:,} crashed"


@dataclass
class CampaignState:
    counts: Counts = stored.key("tally", of=Counts)
    metric: str = stored.key("metric")
    unit: str = stored.key("unit")
    maximize: bool = stored.key("maximize")
    profile: NoiseProfile = stored.key("profile", of=NoiseProfile)
    reference_value: float = stored.key("baseline")
    best_value: float = stored.key("best")
    reference_version: str = stored.key("origin")
    best_version: str = stored.key("snapshot")
    reference_at: int = stored.key("reference_at", 0)
    """How many experiments had run when the baseline was measured."""
    earlier_ratio: float = stored.key("earlier_ratio", 1.0)
    """What `ratio` was when the baseline was measured."""
    expected: Expected = stored.key("expected", factory=dict)
    # How often the edit on disk has been sent back to be fixed.
    build_fixes: int = stored.key("build_fixes", 0)
    gate_fixes: int = stored.key("gate_fixes", 0)
    others_at_reference: dict[str, int] = stored.key("others", factory=dict, omit_if_empty=True)
    """How many experiments each other campaign had made when the baseline was measured."""
    new_files: list[str] = stored.key("new_files", factory=list, omit_if_empty=True)
    """Untracked files outside --edit that came with experiments since the last keep."""
    reader: str = stored.key("reader", GENERAL)
    """What read the baseline, and so reads every run."""
    is_sum: bool = stored.key("sum", False, omit_if_empty=True)
    test_total: int = stored.key("test_total", 0, omit_if_empty=True)
    """How many tests the baseline had, if the metric is a pass rate."""
    pairing: Pairing = stored.key("pairing", Pairing.IN_PLACE, of=Pairing)
    build_seconds: float = stored.key("build_seconds", 0.0, omit_if_empty=True)
    """How long the last experiment's build took."""
    # The baseline's counts, to which every candidate is held.
    gate_tests: TestCounts | None = stored.key(
        "gate_tests", None, of=TestCounts, omit_if_empty=True
    )
    holdout_tests: TestCounts | None = stored.key(
        "holdout_tests", None, of=TestCounts, omit_if_empty=True
    )
    leftovers: list[str] = stored.key("leftovers", factory=list, omit_if_empty=True)
    """Files that experiments have left in the user's tree, and that no later run may see."""
    limited: list[LimitedFigure] = stored.key(
        "limited", factory=list, of=_LIMITED_FIGURES, omit_if_empty=True
    )
    unknown: stored.Json = stored.unknown_keys()

    def has_reached(self, target: float | None) -> bool:
        if target is None:
            return False
        if self.maximize:
            return self.best_value >= target
        return self.best_value <= target

    def with_unit(self, value: float) -> str:
        return with_unit(value, self.unit)

    @property
    def label(self) -> str:
        """What to call the figure. It says so if it is a sum."""
        return describe_sum(self.metric, self.unit, len(self.profile.parts) if self.is_sum else 0)

    @property
    def fixes(self) -> int:
        return self.build_fixes + self.gate_fixes

    @property
    def ratio(self) -> float:
        """The metric's new value over its old, counting the keeps and not the user's changes."""
        if not self.reference_value:
            return self.earlier_ratio
        change = (self.best_value - self.reference_value) / abs(self.reference_value)
        return self.earlier_ratio * (1 + change)

    def describe(self) -> str:
        """Such as `time 120 → 90 ms (-25.0%)`, from the baseline to the best version."""
        line = self.with_unit(self.best_value)
        if self.best_value != self.reference_value:
            line = f"{figure(self.reference_value)} → {line}"
        change = f"{self.ratio - 1:+.1%}" if self.ratio != 1 else "the baseline"
        if self.earlier_ratio != 1:
            change += ", counting the keeps before this baseline"
        return f"{self.label} {line} ({change})"
