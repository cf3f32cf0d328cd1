"""What each `--mode` means."""

from __future__ import annotations

from dataclasses import dataclass

from iloop import prompts
from iloop.optimize.campaign.bindings import Bindings
from iloop.system.errors import IloopError

# What each ready-made metric adds to a row of the ledger. Any campaign may use such a metric.
LEDGER_COLUMNS = {"complexity": ("max_nesting", "loc"), "median_ms": ("rows", "hash_ok")}
_IDEAS_BY_MODE = {"code": prompts.IDEAS_FOR_COMPLEXITY, "sql": prompts.IDEAS_FOR_SQL}
_IDEAS_BY_METRIC = {
    "complexity": prompts.IDEAS_FOR_COMPLEXITY,
    "size_bytes": prompts.IDEAS_FOR_SIZE,
}


@dataclass
class Mode:
    bindings: Bindings
    required: dict[str, object]
    """The flags without which no experiment can be judged, and their values."""
    default_goal: str
    min_gain: float | None = None
    gate_fixes: int = 0
    """How often a gain that fails the gate is sent back to be fixed."""
    tie_breakers: tuple[str, ...] = ()

    @property
    def missing_flags(self) -> list[str]:
        return [flag for flag, value in self.required.items() if not value]

    def measure_arguments(self, editable: list[str]) -> list[str]:
        """The arguments of `iloop measure`, for a campaign that has no `--metric`."""
        bindings = self.bindings
        if bindings.mode == "code":
            return ["complexity", "--", *editable]
        if not bindings.mode:
            raise IloopError(
                "A campaign needs --metric or --mode.", "Give one to `iloop optimize`."
            )
        arguments = ["sql", "--db", bindings.db, "--query", bindings.query_file]
        if bindings.indexes_file:
            arguments += ["--setup", bindings.indexes_file]
        return [*arguments, "--timeout", str(bindings.timeout)]


def of(bindings: Bindings) -> Mode:
    """The mode's defaults, and over them what the user has chosen."""
    required: dict[str, object] = {"--edit": bindings.edit}
    if bindings.mode == "code":
        mode = Mode(bindings, required, "reduce complexity", tie_breakers=("max_nesting", "loc"))
    elif bindings.mode == "sql":
        required = {"--db": bindings.db, "--query": bindings.query_file}
        mode = Mode(bindings, required, "speed up the query", min_gain=3.0)
    else:
        required["--metric"] = bindings.metric
        mode = Mode(bindings, required, "improve the metric", gate_fixes=2)
    if bindings.min_gain is not None:
        mode.min_gain = bindings.min_gain
    if bindings.rework is not None:
        mode.gate_fixes = bindings.rework
    return mode


def infer(bindings: Bindings) -> None:
    """Set the mode that the flags imply, and refuse flags that belong to another."""
    if bindings.query_file and not bindings.mode:
        bindings.mode = "sql"
    if bindings.mode != "sql" and (bindings.db or bindings.indexes_file):
        raise IloopError("--db, --query and --indexes belong to sql mode.", "Add --mode sql.")


def ideas(bindings: Bindings, metric: str) -> str:
    """What to suggest to the model."""
    return _IDEAS_BY_MODE.get(bindings.mode) or _IDEAS_BY_METRIC.get(metric, prompts.IDEAS)
