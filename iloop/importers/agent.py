"""autoresearch-agent: `.autoresearch/{domain}/{name}/`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from iloop.importers import direction, history, source, table
from iloop.importers.source import Source
from iloop.system import settings
from iloop.system.errors import IloopError
from iloop.system.settings import DURATION, TEXT, Kind

FOLDER = ".autoresearch"
CONFIG = "config.cfg"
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


def read(folder: Path, project: Path, metric: str) -> Source:
    root = _root(folder, project)
    config = _read_config(folder / CONFIG)
    notes = source.prose(folder / "program.md")
    prefix = config.get("metric_grep", "").lstrip("^").removeprefix("METRIC ").strip(" :=")
    bindings = {
        "editable_files": source.patterns(config.get("target", ""), root),
        "metric_cmd": config.get("evaluate_cmd"),
        "metric_name": prefix or config.get("metric"),
        "timeout": config.get("time_budget_minutes", 0) * _TIMEOUT_FACTOR,
    }
    found = table.read(folder / history.RESULTS)
    their_metric = config.get("metric", "")
    column = history.metric_column(found, metric, their_metric)
    stated = direction.stated(config.get("metric_direction", ""))
    if found.column(their_metric, history.METRIC) not in ("", column):
        stated = None  # The user has chosen another column than the one that it is about.
    past = history.read(found, column)
    return Source(
        tool="autoresearch-agent",
        root=root,
        name=f"{source.slug(folder.parent.name)}/{source.slug(folder.name)}",
        bindings=bindings,
        direction=stated,
        runs=past.runs,
        flaws=past.flaws,
        goal=source.goal_in(notes),
        notes=notes,
    )


def _root(folder: Path, project: Path) -> Path:
    """The project that holds the experiment. One in the home folder belongs to `project`."""
    store = folder.parent.parent
    if store.name == FOLDER and store.parent.resolve() != Path.home().resolve():
        return store.parent
    return project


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
            raise IloopError(f"{path.name}, line {number}: {error}.") from None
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
