"""pi-autoresearch: `.auto/`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

from iloop.optimize.importers import history, source
from iloop.optimize.importers.source import Run, Source
from iloop.optimize.state import Status
from iloop.system.settings import choice

FOLDER = ".auto"
_SCRIPTS = {"metric_cmd": f"{FOLDER}/measure.sh", "gate_cmd": f"{FOLDER}/checks.sh"}
_DIRECTION = choice("lower", "higher")


def is_in(root: Path) -> bool:
    return any((root / FOLDER / name).is_file() for name in ("measure.sh", "log.jsonl"))


def read(root: Path) -> Source:
    config, runs = _read_log(root / FOLDER / "log.jsonl")
    notes = source.prose(root / FOLDER / "prompt.md")
    title = config.get("name", "")
    bindings: dict[str, Any] = {}
    for key, script in _SCRIPTS.items():
        if (root / script).is_file():
            bindings[key] = f"bash {script}"
    bindings["metric_name"] = config.get("metricname")
    bindings["maximize"] = config.get("bestdirection") == "higher"
    name = source.slug(title.lower() or root.name)
    goal = source.goal_in(notes) or title
    return Source("pi-autoresearch", root, name, bindings, runs, goal, notes)


def _read_log(path: Path) -> tuple[dict[str, str], list[Run]]:
    """The final configuration and the runs. Later config lines override earlier ones.

    A run that measured another metric than the final one keeps its figure only as a remark.
    """
    config: dict[str, str] = {}
    measured: list[tuple[str, Run]] = []
    for number, line in source.lines(path):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        with history.reading(path, number):
            entry = _parse_entry(line)
            kind = source.key(_text(entry, "type"))
            if kind == "config":
                config.update(_parse_config(entry))
            elif kind in ("", "run") or ("status" in entry and kind != "hook"):
                measured.append((_metric_label(config), _parse_run(entry)))
    for metric, run in measured:
        if metric not in ("", _metric_label(config)) and run.value is not None:
            run.remark = f"{metric} was {run.value:g}"
            run.value = None
    return config, [run for _, run in measured]


def _metric_label(config: dict[str, str]) -> str:
    name = config.get("metricname", "")
    if unit := config.get("metricunit"):
        return f"{name} ({unit})"
    return name


def _parse_entry(line: str) -> dict[str, Any]:
    try:
        entry = json.loads(line.strip().rstrip(","), strict=False)
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict):
        raise ValueError("this is not one whole JSON object. Mend the line, or remove it")
    return {source.key(name): value for name, value in entry.items()}


def _text(entry: dict[str, Any], key: str) -> str:
    value = entry.get(key)
    if value is None:
        return ""
    return str(value).strip()


def _parse_config(entry: dict[str, Any]) -> dict[str, str]:
    config = {key: _text(entry, key) for key in entry if _text(entry, key)}
    if "bestdirection" in config:
        try:
            config["bestdirection"] = _DIRECTION.parse(config["bestdirection"])
        except ValueError as error:
            raise ValueError(f"bestDirection {error}") from None
    return config


def _parse_run(entry: dict[str, Any]) -> Run:
    status = _text(entry, "status")
    run = Run(history.status(status), None, _text(entry, "description"), _text(entry, "commit"))
    if run.status is Status.CRASH:
        return run
    if found := history.figure(_text(entry, "metric"), "metric"):
        run.value = found.value
    metrics = entry.get("metrics")
    if isinstance(metrics, dict):
        run.parts = _finite_numbers(metrics)
    if source.key(status) == "checksfailed":
        run.remark = "checks failed"
    return run


def _finite_numbers(metrics: dict[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, written in metrics.items():
        try:
            value = float(written)
        except (TypeError, ValueError, OverflowError):
            continue
        if math.isfinite(value):
            numbers[name] = value
    return numbers
