"""Telling which tool wrote the files at a path, and what their files mean for a campaign."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import Any

from iloop.importers import pi, source, table
from iloop.importers.source import Direction, Source
from iloop.importers.table import METRIC, Table
from iloop.optimize.campaign import runfile
from iloop.readers import quantity
from iloop.system import settings, text
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import DURATION, TEXT, Kind
from iloop.tree import globs

_STORE = ".autoresearch"
_CONFIG = "config.cfg"
_RESULTS = "results.tsv"
_LEDGER = "autoresearch-results.tsv"
_NOTES = "program.md"


def read(path: str, project: Path, metric: str = "") -> Source:
    """Read the campaign at `path`. `metric` picks the column from a table that has several."""
    place = _locate(path, project)
    if place.is_file() or _is_experiment(place):
        return _read_at(place, project, metric)
    chosen = _only_campaign(place) or place
    found = _read_at(chosen, project, metric)
    found.others = [log for log in _loose_logs(place) if log != chosen]
    return found


def _read_at(place: Path, project: Path, metric: str) -> Source:
    """In a project with the files of several tools, naming a file selects its tool."""
    folder = place.parent if place.is_file() else place
    if _is_experiment(folder):
        return _read_agent(folder, project, metric)
    if folder.name == pi.FOLDER and pi.NESTED.is_in(folder.parent):
        return pi.read(folder.parent, pi.NESTED, metric)
    if place.name == _LEDGER:
        return _read_udit(folder, metric)
    if place.name == pi.FLAT.log:
        return pi.read(folder, pi.FLAT, metric)
    results = table.read(folder / _RESULTS)
    if _is_agr(folder, results):
        return _read_agr(folder, results, metric)
    if _present(folder, _RESULTS) or (_present(folder, _TRAINING) and _present(folder, _NOTES)):
        return _read_karpathy(folder, results, metric)
    if pi.FLAT.is_in(folder):  # Last, because any tool may have a script called autoresearch.sh.
        return pi.read(folder, pi.FLAT, metric)
    if _present(folder, runfile.FILE):
        raise IloopError(Problem.NEEDS_NO_IMPORT, file=runfile.FILE)
    known = [_RESULTS, _LEDGER, pi.FLAT.log, f"{pi.FOLDER}/"]
    raise IloopError(Problem.NOTHING_TO_IMPORT, folder=folder, names=known)


def _only_campaign(folder: Path) -> Path | None:
    """The subfolder or log of the campaign in `folder`, if any. Raises if there are several."""
    choices = _experiments(folder)
    if pi.NESTED.is_in(folder):
        choices.append(folder / pi.FOLDER)
    if (folder / _RESULTS).is_file():
        choices.append(folder / _RESULTS)
    choices = choices or _loose_logs(folder)
    if len(choices) > 1:
        names = ", ".join(text.visible(os.path.relpath(choice)) for choice in choices)
        raise IloopError(Problem.SEVERAL_TO_IMPORT, folder=folder, names=names)
    return next(iter(choices), None)


def _loose_logs(folder: Path) -> list[Path]:
    """The logs that give way to any other campaign in the folder, as they are often leftovers."""
    return [folder / name for name in (_LEDGER, pi.FLAT.log) if (folder / name).is_file()]


def _locate(path: str, project: Path) -> Path:
    """The file or folder that `path` refers to."""
    given = Path(os.path.expanduser(path))
    stored = given if given.parts[:1] == (_STORE,) else _STORE / given
    for place in (given, project / stored, Path.home() / stored):
        if place.exists():
            return Path(os.path.abspath(place))
    raise IloopError(Problem.NO_SUCH_PATH, path=text.one_line(path))


def _is_experiment(folder: Path) -> bool:
    """Whether the folder has autoresearch-agent's config.cfg. Other programs use that name too."""
    if not (folder / _CONFIG).is_file():
        return False
    in_store = folder.parent.parent.name == _STORE
    return in_store or b"evaluate_cmd" in (folder / _CONFIG).read_bytes()


def _experiments(folder: Path) -> list[Path]:
    """The autoresearch-agent experiments in a project, its `.autoresearch` or a domain folder."""
    if folder.parent.name == _STORE:
        return sorted(path.parent for path in folder.glob(f"*/{_CONFIG}"))
    store = folder if folder.name == _STORE else folder / _STORE
    return sorted(path.parent for path in store.glob(f"*/*/{_CONFIG}"))


# ---- What the tools that keep a table have in common


def _source(tool: str, root: Path, log: Table, column: str, bindings: dict[str, Any]) -> Source:
    """A campaign with the table's runs, and the direction that a comment above them gives."""
    direction = None
    if log.column(METRIC) in ("", column):  # Otherwise the comment is about another column.
        written = log.settings.get("metricdirection") or log.settings.get("direction", "")
        direction = Direction.stated(written)
    return Source(tool, root, bindings, direction, *log.runs(column))


def _present(root: Path, *names: str) -> list[str]:
    """A pattern for each of these files that exists."""
    return [globs.literal(name) for name in names if (root / name).is_file()]


def _patterns(written: str, root: Path) -> list[str]:
    """Globs for a setting that is one path, or a list with commas between."""
    names = [written]
    if not os.path.exists(root / written):
        names = [name.strip() for name in written.split(",")]
    patterns = []
    for name in filter(None, names):
        name = name.replace("\\", "/").removeprefix(f"{root}/").removeprefix("./")
        patterns.append(globs.literal(name) if os.path.exists(root / name) else name)
    return patterns


def _python_command(script: str, root: Path, *arguments: str) -> str:
    """The command that runs a script as the notes do, or "" if there is no such script."""
    if not _present(root, script):
        return ""
    # `uv run`, `poetry run python` or `.venv/bin/python3.12`.
    runners = r"(?:uv|poetry|pdm) run(?: python3?)?|(?:[\w./-]*/)?python[\d.]*"
    runner = "uv run" if _present(root, "uv.lock") else "python3"
    notes = source.read_text(root / _NOTES)
    if noted := re.search(rf"(?<![\w./-])({runners}) {re.escape(script)}\b", notes):
        runner = noted[1]
    return " ".join([runner, script, *arguments])


# ---- AGR: `benchmark.py`, its checksums, `results.tsv` and `STRATEGY.md`

_CHECKSUMS = "baseline_checksums.json"
_STRATEGY = "STRATEGY.md"
_BENCHMARK = "benchmark.py"


def _is_agr(root: Path, log: Table) -> bool:
    if _present(root, _CHECKSUMS):
        return True
    # Other tables have totals too, as side figures. AGR's comes first, and its parts follow.
    columns = log.figure_columns()
    if not _totals(columns[:1]):
        return False
    total, *parts = columns
    if _present(root, _BENCHMARK, _STRATEGY) or all(name.startswith("bench_") for name in parts):
        return True
    runs, _ = log.runs(total)
    return any(
        run.value and math.isclose(run.value, sum(run.parts.values()), rel_tol=0.01) for run in runs
    )


def _read_agr(root: Path, log: Table, metric: str) -> Source:
    column = log.metric_column(metric, METRIC, *_totals(log.columns))
    bindings = {
        "metric_cmd": _python_command(_BENCHMARK, root, "--verify"),
        "metric_name": column,
        "protect": _present(root, _BENCHMARK, _CHECKSUMS),
    }
    found = _source("AGR", root, log, column, bindings)
    found.notes = source.read_text(root / _NOTES)
    found.strategy = source.read_text(root / _STRATEGY)
    if not column and not metric:  # With no table to say otherwise, its benchmark prints times.
        found.direction = Direction.LOWER
    return found


def _totals(columns: list[str]) -> list[str]:
    return [name for name in columns if source.key(name).startswith("total")]


# ---- Karpathy's autoresearch: `train.py`, `program.md` and `results.tsv`

_TRAINING = "train.py"
_BITS_PER_BYTE = "val_bpb"
_TRAINING_TIMEOUT = 900  # Five minutes of training, plus start-up, compiling and evaluation.


def _read_karpathy(root: Path, log: Table, metric: str) -> Source:
    column = log.metric_column(metric, METRIC, _BITS_PER_BYTE)
    is_usual_metric = source.key(column or metric) in ("", source.key(_BITS_PER_BYTE))
    if is_usual_metric:
        for row in log.rows:  # This tool logs 0 for a crash, whatever the status says.
            number = quantity.read(row.figures.get(column, ""))
            if number and number.value == 0:
                row.facts["status"] = "crash"
    bindings = {
        "editable_files": _present(root, _TRAINING),
        "metric_cmd": _python_command(_TRAINING, root),
        "metric_name": _BITS_PER_BYTE if is_usual_metric else column or metric,
        "protect": _present(root, "prepare.py"),
        "timeout": _TRAINING_TIMEOUT,
    }
    found = _source("Karpathy's autoresearch", root, log, column, bindings)
    found.notes = source.read_text(root / _NOTES)
    if is_usual_metric and not found.direction:
        found.direction = Direction.LOWER
    return found


# ---- uditgoenka/autoresearch: `autoresearch-results.tsv`, with settings in its comments


def _read_udit(root: Path, metric: str) -> Source:
    log = table.read(root / _LEDGER)
    column = log.metric_column(metric)
    bindings = {
        "editable_files": _patterns(log.settings.get("scope", ""), root),
        "metric_cmd": log.settings.get("verify"),
        "gate_cmd": log.settings.get("guard"),
    }
    if source.key(column) != METRIC:
        bindings["metric_name"] = column
    found = _source("uditgoenka's autoresearch", root, log, column, bindings)
    found.goal = log.settings.get("goal", "")
    return found


# ---- autoresearch-agent: `.autoresearch/{domain}/{name}/`

_TIMEOUT_FACTOR = 2.5
# A line without a setting: a comment, a `[section]`, a rule such as `---`, or a blank.
_FILLER = r"\s*(#|;|//|\[.*\]\s*$|[-.]*\s*$)"
# A value in double, single or curly quotes, perhaps with a comment: `"a # b"  # note`.
_QUOTED = r"""(?:"([^"]*)"|'([^']*)'|[“‘](.*)[”’])(?:\s+[#;].*)?"""
# The `  # note` of `lower  # note`.
_TRAILING_COMMENT = r"(^|\s+)[#;].*"


def _parse_duration(written: str) -> float:
    """The duration in seconds. A number without a unit means minutes."""
    if not written[-1].isalpha():
        written += "m"
    return float(DURATION.parse(written))


_KINDS = {
    "target": TEXT,
    "evaluate_cmd": TEXT,
    "metric": TEXT,
    "metric_direction": settings.choice("lower", "higher"),
    "metric_grep": TEXT,
    "time_budget_minutes": Kind("a number of minutes such as 2.5", _parse_duration),
}
_KEYS = {source.key(name): name for name in _KINDS}


def _read_agent(folder: Path, project: Path, metric: str) -> Source:
    store = folder.parent.parent
    root = project  # An experiment in the home folder joins the current project.
    if store.name == _STORE and store.parent.resolve() != Path.home().resolve():
        root = store.parent
    config = _read_config(folder / _CONFIG)
    their_metric = config.get("metric", "")
    prefix = config.get("metric_grep", "").lstrip("^").removeprefix("METRIC ").strip(" :=")
    bindings = {
        "editable_files": _patterns(config.get("target", ""), root),
        "metric_cmd": config.get("evaluate_cmd"),
        "metric_name": prefix or their_metric,
        "timeout": config.get("time_budget_minutes", 0) * _TIMEOUT_FACTOR,
    }
    log = table.read(folder / _RESULTS)
    column = log.metric_column(metric, their_metric)
    direction = None
    if log.column(their_metric, METRIC) in ("", column):  # Otherwise it is about another column.
        direction = Direction.stated(config.get("metric_direction", ""))
    found = Source("autoresearch-agent", root, bindings, direction, *log.runs(column))
    found.notes = source.read_text(folder / _NOTES)
    found.name = f"{source.slug(folder.parent.name)}/{source.slug(folder.name)}"
    return found


def _read_config(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for number, line in source.lines(path):
        if re.match(_FILLER, line):
            continue
        try:
            name, value = _parse_setting(line)
            if value is not None and values.setdefault(name, value) != value:
                raise ValueError(f"{name} is given twice. Keep one")
        except ValueError as error:
            raise IloopError(Problem.BAD_CONFIG, file=path.name, line=number, why=error) from None
    return values


def _parse_setting(line: str) -> tuple[str, Any]:
    """The name and value on a line. The value is None if it is blank or the name is unknown."""
    written, colon, value = line.partition(":")
    if not colon or "=" in written:
        raise ValueError("this is not a `key: value` line. Fix it, or put # before it")
    key = source.key(written)
    if key not in _KEYS:
        if meant := settings.nearest(key, _KEYS):
            raise ValueError(
                f"{written.strip()} is not a setting. Write {_KEYS[meant]}, or remove it"
            )
        return "", None
    name = _KEYS[key]
    value = value.strip()
    if quoted := re.fullmatch(_QUOTED, value):
        value = quoted[1] or quoted[2] or quoted[3] or ""
    elif name != "evaluate_cmd":  # In a command, the shell decides where a comment begins.
        value = re.sub(_TRAILING_COMMENT, "", value)
    if not value:
        return name, None
    try:
        return name, _KINDS[name].parse(value)
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None
