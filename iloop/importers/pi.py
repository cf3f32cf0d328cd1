"""pi-autoresearch: `.auto/`, or the older `autoresearch.*` files in the project's root."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from iloop.importers import source
from iloop.importers.source import Direction, Flaw, Run, Source
from iloop.importers.table import METRIC, Row, Table, only_metric

FOLDER = ".auto"


@dataclass(frozen=True)
class Layout:
    log: str
    measure: str
    checks: str
    prompt: str

    def is_in(self, root: Path) -> bool:
        return (root / self.log).is_file() or (root / self.measure).is_file()


NESTED = Layout(".auto/log.jsonl", ".auto/measure.sh", ".auto/checks.sh", ".auto/prompt.md")
FLAT = Layout("autoresearch.jsonl", "autoresearch.sh", "autoresearch.checks.sh", "autoresearch.md")


@dataclass
class Segment:
    """A config line and the runs that follow it, which have a baseline of their own."""

    table: Table
    title: str = ""
    metric: str = ""
    unit: str = ""
    direction: Direction | None = None

    @property
    def label(self) -> str:
        if self.unit:
            return f"{self.metric} ({self.unit})"
        return self.metric


def read(root: Path, layout: Layout, metric: str) -> Source:
    segments, flaws = _read_log(root / layout.log)
    current = _current(segments, metric)
    bindings = {"metric_name": current.metric or metric or _printed_name(root / layout.measure)}
    for key, script in (("metric_cmd", layout.measure), ("gate_cmd", layout.checks)):
        if (root / script).is_file():
            bindings[key] = f"bash {script}"
    found = Source("pi-autoresearch", root, bindings, current.direction, [], flaws)
    found.notes = source.read_text(root / layout.prompt)
    found.name = current.title and source.slug(current.title.lower())
    found.goal = current.title
    for segment in segments:
        runs, flaws = _runs(segment, current)
        found.runs += runs
        found.flaws += flaws
    return found


def _current(segments: list[Segment], metric: str) -> Segment:
    """The configuration that the campaign goes on with: the last, unless `metric` picks another."""
    for segment in reversed(segments):
        if metric and source.key(segment.metric) == source.key(metric):
            return segment
    last = segments[-1]
    if last.metric and not last.table.column(metric):
        return last
    column = last.table.metric_column(metric)
    if column in ("", METRIC):
        return last
    # What a config line says of its own metric does not hold for another figure.
    return Segment(last.table, last.title, metric=column)


def _runs(segment: Segment, current: Segment) -> tuple[list[Run], list[Flaw]]:
    """Runs that measured something else than `current` keep their figure only as a remark."""
    if segment.metric != current.metric and (column := segment.table.column(current.metric)):
        return segment.table.runs(column)
    runs, flaws = segment.table.runs(METRIC)
    for run in runs:
        if run.value is not None and segment.label not in ("", current.label):
            run.remark = f"{segment.label} was {run.value:g}"
            run.value = None
    return runs, flaws


def _printed_name(script: Path) -> str:
    """The name in the script's `METRIC name=value` line, for a log that names none."""
    names = re.findall(r"METRIC +([\w.]+)=", source.read_text(script))
    return only_metric(script.name, list(dict.fromkeys(names)))


def _read_log(path: Path) -> tuple[list[Segment], list[Flaw]]:
    segments = [Segment(Table(path.name))]  # For the runs before any config line.
    flaws = []
    for number, line in _records(path):
        entry = _parse_entry(line)
        if entry is None:
            flaws.append(Flaw(path.name, number, "not one whole JSON object; left out"))
            if re.search(r'"type"\s*:\s*"config"', line):  # The runs below may measure anything.
                segments.append(Segment(Table(path.name), segments[-1].title))
            continue
        values = {source.key(name): _text(value) for name, value in entry.items()}
        kind = source.key(values.get("type", ""))
        row = Row.of(number, _cells(entry))
        has_status = "status" in row.facts
        if kind == "config" or ("metricname" in values and not has_status):
            segments.append(_next_segment(segments[-1], values))
        elif kind in ("", "run") or (has_status and kind != "hook"):
            _add_run(segments[-1], row, entry.get("metrics"))
    return segments, flaws


def _records(path: Path) -> Iterator[tuple[int, str]]:
    """Each entry's first line number and text, even if a formatter has indented the log."""
    lines = [
        (number, line)
        for number, line in source.lines(path)
        if not re.match(r"\s*(#|//|[\[\]]?\s*$)", line)
    ]
    index = 0
    while index < len(lines):
        number, line = lines[index]
        end = index + 1
        if line.strip() == "{":
            margin = line.rstrip().removesuffix("{")
            while end < len(lines) and lines[end][1].startswith((f"{margin} ", f"{margin}\t")):
                end += 1
            if end < len(lines) and lines[end][1].strip(" \t,") == "}":
                end += 1
        yield number, "\n".join(line for _, line in lines[index:end])
        index = end


def _parse_entry(line: str) -> dict[str, Any] | None:
    # People leave a comma after an entry's last value, and an array has one after each entry.
    line = re.sub(r",(?=\s*}$)", "", line.strip().rstrip(","))
    try:
        entry = json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None


def _cells(entry: dict[str, Any]) -> dict[str, str]:
    """The entry as a table's row. Models that log by hand have two habits of their own."""
    cells = {name: _text(value) for name, value in entry.items()}
    for name in ("keep", "kept"):
        if isinstance(entry.get(name), bool):  # `"keep": true` in place of a status.
            cells.setdefault("status", "keep" if entry[name] else "discard")
    if "value" in cells and cells.get(METRIC, "")[:1].isalpha():  # `"metric": "bleu", "value": 2`.
        name = cells.pop(METRIC)
        cells[name] = cells.pop("value")
    return cells


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _next_segment(previous: Segment, config: dict[str, str]) -> Segment:
    """What a config line leaves out carries over only while the metric stays the same."""
    segment = replace(previous, table=Table(previous.table.file))
    metric = config.get("metricname")
    if metric and metric != previous.metric:
        segment = Segment(segment.table, previous.title, metric)
    segment.title = config.get("name") or segment.title
    segment.unit = config.get("metricunit") or segment.unit
    if written := config.get("bestdirection") or config.get("direction"):
        segment.direction = Direction.stated(written)
    return segment


def _add_run(segment: Segment, row: Row, metrics: object) -> None:
    """Add a run whose figures are `metric` and its `metrics`, or in a log by hand, any key."""
    figures = dict(row.figures)
    for name, written in row.figures.items():
        if source.key(name) == METRIC:
            figures = {METRIC: written}
    if isinstance(metrics, dict):
        figures = {**{name: _text(value) for name, value in metrics.items()}, **figures}
    if segment.metric in figures:
        figures.setdefault(METRIC, figures.pop(segment.metric))
    segment.table.add(replace(row, figures=figures))
