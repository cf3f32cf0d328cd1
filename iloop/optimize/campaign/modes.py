"""What each `--mode` means."""

from __future__ import annotations

from iloop import prompts
from iloop.optimize.campaign.bindings import Bindings
from iloop.system.errors import IloopError


class Mode:
    """With no `--mode`, the user names the files and the metric command."""

    metric = ""
    """The name of the figure that the mode's ready-made metric prints."""
    default_goal = "improve the metric"
    default_min_gain: float | None = None
    default_rework = 2
    keeps_smaller_code = True
    tie_breakers: tuple[str, ...] = ()
    ledger_columns: tuple[str, ...] = ()
    ideas = ""

    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings

    @property
    def min_gain(self) -> float | None:
        if self.bindings.min_gain is None:
            return self.default_min_gain
        return self.bindings.min_gain

    @property
    def gate_fixes(self) -> int:
        """How often a gain that fails the gate is sent back to be fixed."""
        if self.bindings.rework is None:
            return self.default_rework
        return self.bindings.rework

    @property
    def missing_flags(self) -> list[str]:
        """The flags without which no experiment can be judged."""
        return [flag for flag, value in self._required().items() if not value]

    def _required(self) -> dict[str, object]:
        return {"--edit": self.bindings.edit, "--metric": self.bindings.metric}

    def measure_arguments(self, editable: list[str]) -> list[str]:
        """The arguments of `iloop measure`, for a campaign that has no `--metric`."""
        raise IloopError("A campaign needs --metric or --mode.", "Give one to `iloop optimize`.")


class CodeMode(Mode):
    metric = "complexity"
    default_goal = "reduce complexity"
    default_rework = 0
    keeps_smaller_code = False
    tie_breakers = ("max_nesting", "loc")
    ledger_columns = ("max_nesting", "loc")
    ideas = prompts.IDEAS_FOR_COMPLEXITY

    def _required(self) -> dict[str, object]:
        return {"--edit": self.bindings.edit}

    def measure_arguments(self, editable: list[str]) -> list[str]:
        return ["complexity", "--", *editable]


class SqlMode(Mode):
    metric = "median_ms"
    default_goal = "speed up the query"
    default_min_gain = 3.0
    default_rework = 0
    keeps_smaller_code = False
    ledger_columns = ("rows", "hash_ok")
    ideas = prompts.IDEAS_FOR_SQL

    def _required(self) -> dict[str, object]:
        return {"--db": self.bindings.db, "--query": self.bindings.query_file}

    def measure_arguments(self, editable: list[str]) -> list[str]:
        bindings = self.bindings
        arguments = ["sql", "--db", bindings.db, "--query", bindings.query_file]
        if bindings.indexes_file:
            arguments += ["--setup", bindings.indexes_file]
        return [*arguments, "--timeout", str(bindings.timeout)]


_MODES = {"": Mode, "code": CodeMode, "sql": SqlMode}


def of(bindings: Bindings) -> Mode:
    return _MODES[bindings.mode](bindings)


def printing(metric: str) -> type[Mode]:
    """The mode whose ready-made metric prints this figure. Any campaign may use that metric."""
    for mode in _MODES.values():
        if mode.metric == metric:
            return mode
    return Mode


def infer(bindings: Bindings) -> None:
    """Set the mode that the flags imply, and refuse flags that belong to another."""
    if bindings.query_file and not bindings.mode:
        bindings.mode = "sql"
    if bindings.mode != "sql" and (bindings.db or bindings.indexes_file):
        raise IloopError("--db, --query and --indexes belong to sql mode.", "Add --mode sql.")


def ideas(bindings: Bindings, metric: str) -> str:
    """What to suggest to the model."""
    if bindings.mode:
        return of(bindings).ideas
    by_metric = {CodeMode.metric: CodeMode.ideas, "size_bytes": prompts.IDEAS_FOR_SIZE}
    return by_metric.get(metric, prompts.IDEAS)
