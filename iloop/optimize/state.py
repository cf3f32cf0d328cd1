"""Where a campaign stands. Each row that changes this carries it, so the last one answers."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from iloop.stats.figures import figure
from iloop.stats.noise import Profile
from iloop.system import text


@dataclass
class Tally:
    runs: int = 0
    kept: int = 0
    discarded: int = 0
    crashed: int = 0
    misses_in_a_row: int = 0
    crashes_in_a_row: int = 0
    tokens: int = 0
    cost_usd: float = 0.0

    @property
    def counts(self) -> str:
        kinds = f"{self.kept:,} kept, {self.discarded:,} discarded, {self.crashed:,} crashed"
        return f"{text.counted(self.runs, 'experiment')}: {kinds}"

    def after(self, status: str) -> Tally:
        return replace(
            self,
            runs=self.runs + 1,
            kept=self.kept + (status == "keep"),
            discarded=self.discarded + (status == "discard"),
            crashed=self.crashed + (status == "crash"),
            misses_in_a_row=0 if status == "keep" else self.misses_in_a_row + 1,
            crashes_in_a_row=self.crashes_in_a_row + 1 if status == "crash" else 0,
        )


@dataclass
class Standing:
    tally: Tally
    metric: str
    unit: str
    maximize: bool
    profile: Profile
    baseline: float
    """The figure of the latest reference: the tree as the user last left it."""
    best: float
    origin: str
    """That reference's snapshot."""
    snapshot: str
    """The best version's snapshot."""
    reference_at: int = 0
    """How many experiments had run when the reference was taken."""
    earlier_ratio: float = 1.0
    """Best over baseline, as won before that reference. The user's own changes are not in it."""
    expected: dict[str, Any] = field(default_factory=dict)
    """What the checksum and the SQL gate must see again."""
    build_fixes: int = 0
    gate_fixes: int = 0

    @classmethod
    def of(cls, row: dict[str, Any]) -> Standing:
        stored = row["standing"]
        return cls(
            **{**stored, "tally": Tally(**stored["tally"]), "profile": Profile(**stored["profile"])}
        )

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def ratio(self) -> float:
        """The part of the change in the metric that experiments made, as new over old."""
        if not self.baseline:
            return self.earlier_ratio
        return self.earlier_ratio * (1 + (self.best - self.baseline) / abs(self.baseline))

    @property
    def headline(self) -> str:
        start = "reference" if self.reference_at else "baseline"
        line = f"{self.metric} best {figure(self.best)}, {start} {figure(self.baseline)}"
        if self.ratio == 1:
            return line
        earlier = " with earlier keeps" if self.earlier_ratio != 1 else ""
        return f"{line} ({self.ratio - 1:+.1%}{earlier})"
