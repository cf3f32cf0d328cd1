"""Google Benchmark, as a table or with --benchmark_format=json."""

from __future__ import annotations

import re
from typing import NamedTuple

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# Benchmark           Time             CPU   Iterations UserCounters...
_HEADER = re.compile(r"Benchmark +Time +CPU +Iterations")
# Fold/100         166 ns         37.6 ns       336643 items_per_second=19.4M/s
_ROW = re.compile(
    r"(?P<name>\S(?:.*?\S)?) +(?P<real>[\d.e+-]+|-?nan|inf) (?P<unit>[num]?s)"
    r" +(?P<cpu>[\d.e+-]+|-?nan|inf) (?P=unit) +\d+(?: |$)"
)
# Fold_RMS     1 %     1 %
_DERIVED_ROW = re.compile(r"\S.*_(?:BigO|RMS|cv) +[\d.]+ ")
# Fold     ERROR OCCURRED: 'no input'
_FAILURE = re.compile(r"\S.* (?:ERROR OCCURRED|SKIPPED): '")


class _Row(NamedTuple):
    benchmark: str
    aggregate: str
    """Such as `median`. Empty for a single run."""
    figures: list[Figure]


def read(printed: Printed) -> Report | None:
    return _read_json(printed) or _read_table(printed.lines)


def _read_json(printed: Printed) -> Report | None:
    rows = []
    last_line = 0
    for document in printed.documents:
        results = common.objects_with(common.field(document.value, "benchmarks"), "name")
        if not any("real_time" in result and "cpu_time" in result for result in results):
            continue
        for index, result in enumerate(results):
            name = str(result["name"])
            if result.get("error_occurred") or result.get("skipped"):
                message = result.get("error_message") or result.get("skip_message")
                raise common.failed_benchmark("Google Benchmark", f"{name}: {message}")
            unit = str(result.get("time_unit", "ns"))
            figures = [
                Figure(key, common.number_field(result, key), unit, f"benchmarks.{index}.{key}")
                for key in ("real_time", "cpu_time")
            ]
            if "run_name" in result:
                aggregate = str(result.get("aggregate_name", ""))
                rows.append(_Row(str(result["run_name"]), aggregate, figures))
            else:
                rows.append(_Row(name, "", figures))
        last_line = document.line
    return common.report("Google Benchmark", _typical(rows), last_line)


def _read_table(lines: list[str]) -> Report | None:
    if not common.first_line(_HEADER, lines):
        return None
    failure = common.first_line(_FAILURE, lines)
    if failure:
        raise common.failed_benchmark("Google Benchmark", " ".join(failure.split()))
    rows = []
    last_line = 0
    for index, row in common.matches(_ROW, lines):
        source = " ".join(row.string.split())
        real = Figure("real_time", common.number(row["real"]), row["unit"], source)
        cpu = Figure("cpu_time", common.number(row["cpu"]), row["unit"], source)
        rows.append(_Row(row["name"], "", [real, cpu]))
        last_line = index
    last_line = common.end_of_trailer(lines, last_line, _DERIVED_ROW)
    return common.report("Google Benchmark", _typical(rows), last_line)


def _typical(rows: list[_Row]) -> list[Figure]:
    """Each benchmark's median if it has one, or else its single runs, or else its mean."""
    kinds: dict[str, dict[str, list[Figure]]] = {}
    for benchmark, aggregate, figures in _with_aggregates_named(rows):
        named = [figure._replace(benchmark=benchmark) for figure in figures]
        kinds.setdefault(benchmark, {}).setdefault(aggregate, []).extend(named)
    typical = []
    for kind in kinds.values():
        typical += kind.get("median") or kind.get("") or kind.get("mean", [])
    return typical


def _with_aggregates_named(rows: list[_Row]) -> list[_Row]:
    """Tell `Fold_mean`, the mean of `Fold`, from a benchmark that is called `Fold_mean`."""
    names = {row.benchmark for row in rows}
    named = []
    for row in rows:
        stem, _, suffix = row.benchmark.rpartition("_")
        repeated = {f"{stem}_mean", f"{stem}_stddev"} <= names
        # Beside the usual aggregates there may be the user's own, such as `Fold_max`.
        if not row.aggregate and (repeated or suffix in ("BigO", "RMS")):
            row = _Row(stem, suffix, row.figures)
        named.append(row)
    return named


TOOL = Tool("google-benchmark", read)
