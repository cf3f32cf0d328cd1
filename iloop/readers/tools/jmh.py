"""JMH, the Java Microbenchmark Harness: its final table, or the file that `-rf json` writes."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# Fold.run    1000  avgt    5  64.000 ± 1.500  us/op
# One iteration has no count and no error, and a console without Unicode shows `?` for ± and ≈.
_ROW = re.compile(
    r"(?:\[\w+\] )?(?P<name>\S+)(?P<parameters>(?: +\S+)*?) +(?P<mode>thrpt|avgt|sample|ss)"
    r"(?: +\d+)? +(?P<score>-?\d+[.,]\d+|NaN|[≈?\ufffd] \S+)(?: +\S{1,2} +[\d.,]+)? +(?P<unit>\S+)$"
)
# What stands in place of an iteration's result when the benchmark throws, or its JVM dies.
_FAILURE = re.compile(r"(?:.*Iteration +\d+: )?<(?:failure|forked VM failed with exit code \d+)>$")
# # JMH version: 1.37
_PREAMBLE = re.compile(r"# (?:JMH|Benchmark mode:) ")


class _Result(NamedTuple):
    mode: str
    figure: Figure
    """A primary result is called `score`, and a secondary one by its label, such as `p0.99`."""


def read(printed: Printed) -> Report | None:
    results = []
    last_line = 0
    for document in printed.documents:
        runs = common.objects_with(document.value, "benchmark", "mode", "primaryMetric")
        for index, run in enumerate(runs):
            results += _json_results(index, run)
            last_line = document.line
    if not results:
        for index, row in common.matches(_ROW, printed.lines):
            results.append(_table_result(row))
            last_line = index
    if not results and not common.first_line(_PREAMBLE, printed.lines):
        return None
    # JMH goes on after a failure, leaves the benchmark out of the table, and exits with 0.
    failure = common.first_line(_FAILURE, printed.lines)
    if failure:
        raise common.failed_benchmark("JMH", failure)
    return common.report("JMH", _figures(results), last_line)


def _table_result(row: re.Match[str]) -> _Result:
    method, _, label = row["name"].partition(":")
    source = " ".join(row.string.split())
    score = common.local_number(row["score"])
    if " " in row["score"]:  # `≈ 10⁻⁵`, for a figure too small for three decimals.
        if not label:
            raise NoReading(
                f"JMH printed only the order of magnitude ({source}). "
                "Choose another time unit with -tu."
            )
        score = 0.0
    parameters = [word for word in row["parameters"].split() if word != "N/A"]
    benchmark = " ".join([method, *parameters])
    return _Result(row["mode"], _figure(label, score, row["unit"], source, benchmark))


def _json_results(index: int, run: dict[str, Any]) -> list[_Result]:
    words = [run["benchmark"]]
    if isinstance(run.get("params"), dict):
        words += run["params"].values()
    benchmark = " ".join(map(str, words))
    paths = {"": ["primaryMetric"]}
    if isinstance(run.get("secondaryMetrics"), dict):
        paths.update({label: ["secondaryMetrics", label] for label in run["secondaryMetrics"]})
    results = []
    for label, path in paths.items():
        score = common.number_field(run, *path, "score")
        unit = str(common.field(run, *path, "scoreUnit"))
        source = ".".join([str(index), *path, "score"])
        results.append(_Result(str(run["mode"]), _figure(label, score, unit, source, benchmark)))
    return results


def _figure(label: str, score: float, unit: str, source: str, benchmark: str) -> Figure:
    # Before 1.37, labels were `·gc.count` and `run·p0.99`.
    name = label.rpartition("·")[2] or "score"
    return Figure(name, score, unit, source, benchmark, unit.startswith("ops/"))


def _figures(results: list[_Result]) -> list[Figure]:
    """Times and throughputs cannot be added up, so with several modes each names its figures."""
    if len({result.mode for result in results}) == 1:
        return [result.figure for result in results]
    return [figure._replace(name=f"{mode} {figure.name}") for mode, figure in results]


TOOL = Tool("jmh", read)
