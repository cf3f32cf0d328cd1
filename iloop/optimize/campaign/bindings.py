"""A campaign's options: what it may change, how it checks, and what it measures."""

from __future__ import annotations

import re

from iloop import prompts
from iloop.optimize.campaign.limits import LIMITS
from iloop.record.approvals import UNSANDBOXED_KEY, Terms
from iloop.system import settings, stored
from iloop.system.errors import IloopError, Problem
from iloop.system.quick import dataclass
from iloop.system.settings import (
    COUNT,
    DURATION,
    NUMBER,
    PERCENT,
    SWITCH,
    TEXT,
    TEXTS,
    Kind,
    choice,
    setting,
)

# Half of `domain/name`. It has to be valid in the name of a git branch.
_NAME_PART = r"[A-Za-z0-9](?:[\w-]|\.(?=\w)(?!lock\b)){0,59}"
_NEED_NO_APPROVAL = ("campaign", "patience", "target", "min_gain", "rework", "timeout")
AUTOMATIC = "auto"
COMMAND_KEYS = (
    "build_cmd",
    "gate_cmd",
    "checksum_cmd",
    "metric_cmd",
    "profile_cmd",
    "holdout_cmd",
    "holdout_metric_cmd",
    "reviewer_cmd",
)
# What each ready-made metric adds to a row of the ledger. Any campaign may use such a metric.
LEDGER_COLUMNS = {"complexity": ("max_nesting", "loc"), "median_ms": ("rows", "hash_ok")}
_IDEAS_BY_MODE = {"code": prompts.IDEAS_FOR_COMPLEXITY, "sql": prompts.IDEAS_FOR_SQL}
_IDEAS_BY_METRIC = {
    "complexity": prompts.IDEAS_FOR_COMPLEXITY,
    "size_bytes": prompts.IDEAS_FOR_SIZE,
}


def _name(text: str) -> str:
    if not re.fullmatch(rf"{_NAME_PART}(?:/{_NAME_PART})?", text.strip()):
        raise ValueError
    return text.strip()


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError):
        raise ValueError from None
    return text


REGEX = Kind(r"a Python regular expression such as 'took (\S+)'", _regex)
NAME = Kind("a name or domain/name of letters, digits, - and _", _name)


@dataclass
class Bindings:
    campaign: str = setting("campaign", NAME, "", "--name NAME", "The campaign, or domain/name")
    edit: list[str] = setting("editable_files", TEXTS, None, "--edit GLOB", "Files that may change")
    gate: str = setting("gate_cmd", TEXT, "", "--gate CMD", "Must pass for a change to be kept")
    metric: str = setting("metric_cmd", TEXT, "", "--metric CMD", "Prints the number to improve")
    metric_name: str = setting(
        "metric_name", TEXT, "", "--metric-name NAME", "Which number, or its JSON path"
    )
    metric_regex: str = setting(
        "metric_regex", REGEX, "", "--metric-regex RE", "Its first group is the number"
    )
    maximize: bool = setting("maximize", SWITCH, False, "--maximize", "Higher is better")
    minimize: bool = setting("minimize", SWITCH, False, "--minimize", "Lower is better")
    build: str = setting("build_cmd", TEXT, "", "--build CMD", "Run before the gate and the metric")
    checksum: str = setting(
        "checksum_cmd", TEXT, "", "--checksum CMD", "Its output must stay the same"
    )
    limits: list[str] = setting(
        "limits", LIMITS, None, "--limit BOUND", "On another figure: 'peak_mb<=+10%'"
    )
    holdout_metric: str = setting(
        "holdout_metric_cmd", TEXT, "", "--holdout-metric CMD", "The figure on other data"
    )
    profile: str = setting("profile_cmd", TEXT, "", "--profile CMD", "Shows where the time goes")
    ignore: list[str] = setting(
        "ignore", TEXTS, None, "--ignore GLOB", "Files that others may change"
    )
    patience: int = setting(
        "patience", COUNT, 3, "--patience N", "End after this many misses in a row"
    )
    target: float | None = setting(
        "target", NUMBER, None, "--target VALUE", "End on reaching this figure"
    )
    min_gain: float | None = setting(
        "min_gain", PERCENT, None, "--min-gain PCT", "The least gain to keep"
    )
    rework: int | None = setting(
        "rework", COUNT, None, "--rework N", "Tries to fix a gain's gate (2)"
    )
    pairing: str = setting(
        "pairing",
        choice(AUTOMATIC, "together", "in-turn", "in-place"),
        AUTOMATIC,
        "--pairing WAY",
        "auto, together, in-turn or in-place",
    )
    mode: str = setting("mode", choice("code", "sql"), "", "--mode code|sql", "A ready-made metric")
    db: str = setting("db", TEXT, "", "--db DB", "sql mode: a SQLite file or PostgreSQL URL")
    query_file: str = setting("query_file", TEXT, "", "--query FILE", "sql mode: the query")
    indexes_file: str = setting(
        "indexes_file", TEXT, "", "--indexes FILE", "sql mode: the index script"
    )
    sandbox_root: str = setting(
        "sandbox_root", TEXT, "", "--sandbox-root DIR", "Ledger and copies go here"
    )
    # A loop's options declare these flags. A campaign keeps them for when no loop drives it.
    protect: list[str] = setting("protect", TEXTS)
    timeout: float = setting("timeout", DURATION, 600)
    holdout: str = setting("holdout_cmd", TEXT, "")
    review: bool = setting("review_promise", SWITCH, False)
    no_review: bool = setting("no_review", SWITCH, False)
    reviewer: str = setting("reviewer_cmd", TEXT, "")
    allow_fewer_tests: bool = setting("allow_fewer_tests", SWITCH, False)
    unsandboxed: bool = setting(UNSANDBOXED_KEY, SWITCH, False)
    unknown: stored.Json = stored.unknown_keys()

    @property
    def terms(self) -> Terms:
        chosen = settings.chosen(self)
        return {key: value for key, value in chosen.items() if key not in _NEED_NO_APPROVAL}

    @property
    def commands(self) -> dict[str, str]:
        """The commands that judge a change and that the model may know, by their role."""
        roles = {
            "build": self.build,
            "gate": self.gate,
            "checksum": self.checksum,
            "metric": self.metric,
        }
        return {role: command for role, command in roles.items() if command}

    @property
    def held_out(self) -> list[str]:
        """The tokens of the held-out commands."""
        return [token for token in (self.holdout, self.holdout_metric) if token]

    @property
    def sql_files(self) -> list[str]:
        return [path for path in (self.query_file, self.indexes_file) if path]

    def measures_like(self, other: Bindings) -> bool:
        """Whether figures taken under the two can be compared."""
        names = ("mode", "metric", "metric_name", "metric_regex", "maximize", "minimize", "db")
        return all(getattr(self, name) == getattr(other, name) for name in names)


def checked_name(name: str) -> str:
    try:
        return str(NAME.parse(name))
    except ValueError as error:
        raise IloopError(Problem.BAD_VALUE, what="A campaign's name", why=error) from None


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
            raise IloopError(Problem.MISSING_OPTIONS, flags="--metric or --mode")
        arguments = ["sql", "--db", bindings.db, "--query", bindings.query_file]
        if bindings.indexes_file:
            arguments += ["--setup", bindings.indexes_file]
        return [*arguments, "--timeout", str(bindings.timeout)]


def mode_of(bindings: Bindings) -> Mode:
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


def infer_mode(bindings: Bindings) -> None:
    """Set the mode that the flags imply, and refuse flags that belong to another."""
    if bindings.query_file and not bindings.mode:
        bindings.mode = "sql"
    if bindings.mode != "sql" and (bindings.db or bindings.indexes_file):
        raise IloopError(Problem.ONLY_IN_SQL_MODE)


def ideas(bindings: Bindings, metric: str) -> str:
    """What to suggest to the model."""
    return _IDEAS_BY_MODE.get(bindings.mode) or _IDEAS_BY_METRIC.get(metric, prompts.IDEAS)
