"""The benchmark harnesses of Go, Rust, C++, Java and JavaScript."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from iloop.readers.printed import Place, Printed
from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Tool, failed_benchmark, number

# ---- `go test -bench`

# BenchmarkFold-8, and then the result or whatever the benchmark prints.
_GO_NAME = r"(?P<name>Benchmark(?![a-z])\S*)(?: *\t|$| +(?=\d+ +\S+ \S+/op))"
#    10000    2164 ns/op    369.62 MB/s    896 B/op
_GO_RESULT = r"\s*\d+(?P<metrics>(?:\s+(?:-?\d[\d.]*|NaN|[+-]Inf) [^\s\d]\S*)+)$"
# The same at the end of a line that the benchmark began and did not end.
_GO_LATE_RESULT = r".*?\d(?P<metrics>\t *[\d.]+ ns/op(?:\t *\S+ \S+)*)$"
# pkg: shop/cart
_GO_PACKAGE = r"pkg: (?P<name>\S+)$"
# The `-8` that tells on how many processors the benchmark ran.
_GO_PROCESSORS = r"-\d+$"
# --- FAIL: BenchmarkFold
_GO_FAILURE = r"(?:Benchmark\S*\s)?\s*--- FAIL: Benchmark"
# FAIL    shop/cart [build failed]
_GO_FAILED_PACKAGE = r"FAIL\t\S"
# ok      shop    1.250s
_GO_TRAILER = r"PASS$|ok +\t|\? +\t"


def _read_go(printed: Printed) -> list[Figure]:
    if failure := printed.first(_GO_FAILURE):
        raise failed_benchmark("go test", failure)
    figures = list(_read_go_results(printed))
    if len({tuple(re.findall(_GO_PROCESSORS, figure.benchmark)) for figure in figures}) > 1:
        return figures
    # Drop the `-8` that all names end in, so that they are the same on another machine.
    return [each._replace(benchmark=re.sub(_GO_PROCESSORS, "", each.benchmark)) for each in figures]


def _read_go_results(printed: Printed) -> Iterator[Figure]:
    package = ""
    benchmark = ""
    for index, line in enumerate(printed.lines):
        rest = line
        if heading := re.match(_GO_PACKAGE, line):
            package = heading["name"]
        elif start := re.match(_GO_NAME, line):
            benchmark = start["name"]
            rest = line[start.end() :]
        # After a line of the benchmark's own, only Go's tabs tell the result from more of them.
        if not benchmark or (rest == line and "\t" not in line):
            continue
        if result := re.match(_GO_RESULT, rest) or re.match(_GO_LATE_RESULT, rest):
            place = printed.place(index)
            words = result["metrics"].split()
            for value, unit in zip(words[::2], words[1::2]):
                is_rate = unit.endswith(("/s", "/sec"))
                yield Figure(unit, number(value), unit, place, benchmark, is_rate, package)
            benchmark = ""


# ---- Criterion.rs

# fold                    time:   [5.1000 ms 5.2000 ms 5.3000 ms]
#                         thrpt:  [1.4 GiB/s 1.5 GiB/s 1.6 GiB/s]
# The lines under `change:` look alike, but their percentages have no unit after a space.
_CRITERION_ESTIMATE = (
    r"(?P<benchmark>.*?)(?P<name>time|thrpt): +"
    r"\[ *\S+ +[^\s\d]+ +(?P<value>[\d.]+|NaN|inf) +(?P<unit>[^\s\d]+) +\S+ +[^\s\d]+\]$"
)
# Found 4 outliers among 100 measurements (4.00%)
_CRITERION_TRAILER = (
    r" +(?:change|time|thrpt): +\[| +(?:No change in|Change within|Performance has) "
    r"|Found \d+ outliers among | +\d+ \([\d.]+%\) (?:low|high) |(?:slope|mean|median) +\["
)
# error: bench failed, to rerun pass `--bench fold`
_CRITERION_FAILURE = r"thread '.*panicked at |error: bench failed"
# test result: ok. 0 passed; 0 failed; 0 ignored; 1 measured; 3 filtered out
_CARGO_SUMMARY = r"test result: "
# Melem/s, a unit of throughput whose prefix changes with the figure.
_ELEMENTS = {"elem/s": 1, "Kelem/s": 1e3, "Melem/s": 1e6, "Gelem/s": 1e9}


def _read_criterion(printed: Printed) -> Iterator[Figure]:
    benchmark = ""
    for place, estimate in printed.matches(_CRITERION_ESTIMATE):
        name, value, unit = estimate["name"], number(estimate["value"]), estimate["unit"]
        if name == "time":
            benchmark = estimate["benchmark"].strip()
            if not benchmark and place.line:  # A long name has the line above to itself.
                benchmark = printed.lines[place.line - 1].strip()
        if unit in _ELEMENTS:
            value, unit = round(value * _ELEMENTS[unit], 4), "elem/s"
        yield Figure(name, value, unit, place, benchmark, higher_is_better=name == "thrpt")


# ---- Rust's built-in `#[bench]`, and the harnesses that copy its format

# test fold ... bench:     202,262.14 ns/iter (+/- 238,911.30) = 3955 MB/s
_LIBTEST_RESULT = (
    r"test (?P<name>\S(?:.*?\S)?) +\.\.\. bench: +(?P<time>\S+) (?P<unit>\S+/iter)"
    r"(?: \(\+/- [\d,.]+\))?(?: = (?P<rate>\d+) MB/s)?"
)
# test fold ... FAILED
_LIBTEST_FAILURE = r"test .* \.\.\. FAILED|test result: FAILED|error: bench failed"


def _read_libtest(printed: Printed) -> Iterator[Figure]:
    for place, result in printed.matches(_LIBTEST_RESULT):
        name, unit = result["name"], result["unit"]
        yield Figure(unit, number(result["time"]), unit, place, name)
        if result["rate"]:
            yield Figure("MB/s", number(result["rate"]), "MB/s", place, name, higher_is_better=True)


# ---- Google Benchmark, with --benchmark_format=json or as a table

# Benchmark           Time             CPU   Iterations UserCounters...
_GOOGLE_HEADER = r"Benchmark +Time +CPU +Iterations"
# Fold/100         166 ns         37.6 ns       336643 items_per_second=19.4M/s
_GOOGLE_ROW = (
    r"(?P<name>\S(?:.*?\S)?) +(?P<real_time>[\d.e+-]+|-?nan|inf) (?P<unit>[num]?s)"
    r" +(?P<cpu_time>[\d.e+-]+|-?nan|inf) (?P=unit) +\d+(?: |$)"
)
# Fold_RMS     1 %     1 %
_GOOGLE_DERIVED_ROW = r"\S.*_(?:BigO|RMS|cv) +[\d.]+ "
# Fold     ERROR OCCURRED: 'no input'
_GOOGLE_FAILURE = r"\S.* (?:ERROR OCCURRED|SKIPPED): '"

_GOOGLE_TIMES = ("real_time", "cpu_time")


class _GoogleRow(NamedTuple):
    benchmark: str
    aggregate: str
    """Such as `median`. Empty for a single run."""
    figures: list[Figure]


def _read_google(printed: Printed) -> Iterator[Figure]:
    """Each benchmark's median if it has one, or else its single runs, or else its mean."""
    rows = list(_read_google_json(printed)) or list(_read_google_table(printed))
    names = {row.benchmark for row in rows}
    kinds: dict[str, dict[str, list[Figure]]] = {}
    for benchmark, aggregate, figures in rows:
        # `Fold_mean` is the mean of `Fold` only beside `Fold_stddev`. So is the user's `Fold_max`.
        stem, _, suffix = benchmark.rpartition("_")
        is_repeated = {f"{stem}_mean", f"{stem}_stddev"} <= names
        if not aggregate and (is_repeated or suffix in ("BigO", "RMS")):
            benchmark, aggregate = stem, suffix
        kinds.setdefault(benchmark, {}).setdefault(aggregate, []).extend(figures)
    for benchmark, kind in kinds.items():
        for figure in kind.get("median") or kind.get("") or kind.get("mean", []):
            yield figure._replace(benchmark=benchmark)


def _read_google_json(printed: Printed) -> Iterator[_GoogleRow]:
    for document in printed.documents:
        results = document.at("benchmarks").objects_with("name")
        if not any(result.has(*_GOOGLE_TIMES) for result in results):
            continue
        for result in results:
            row = result.value
            if row.get("error_occurred") or row.get("skipped"):
                message = row.get("error_message") or row.get("skip_message")
                raise failed_benchmark("Google Benchmark", f"{row['name']}: {message}")
            unit = str(row.get("time_unit", "ns"))
            times = {name: result.at(name) for name in _GOOGLE_TIMES}
            figures = [Figure(name, time.number, unit, time.place) for name, time in times.items()]
            if "run_name" in row:
                yield _GoogleRow(str(row["run_name"]), str(row.get("aggregate_name", "")), figures)
            else:
                yield _GoogleRow(str(row["name"]), "", figures)


def _read_google_table(printed: Printed) -> Iterator[_GoogleRow]:
    if not printed.first(_GOOGLE_HEADER):
        return
    if failure := printed.first(_GOOGLE_FAILURE):
        raise failed_benchmark("Google Benchmark", failure)
    end = printed.last_line_of((_GOOGLE_ROW, _GOOGLE_DERIVED_ROW), 0)
    for place, row in printed.matches(_GOOGLE_ROW):
        place = place._replace(block_end=end)
        figures = [Figure(name, number(row[name]), row["unit"], place) for name in _GOOGLE_TIMES]
        yield _GoogleRow(row["name"], "", figures)


# ---- JMH, the Java Microbenchmark Harness: the file that `-rf json` writes, or its final table

# Fold.run    1000  avgt    5  64.000 ± 1.500  us/op
# One iteration has no count and no error, and a console without Unicode shows `?` for ± and ≈.
_JMH_ROW = (
    r"(?:\[\w+\] )?(?P<name>\S+)(?P<parameters>(?: +\S+)*?) +(?P<mode>thrpt|avgt|sample|ss)"
    r"(?: +\d+)? +(?P<score>-?\d+[.,]\d+|NaN|[≈?\ufffd] \S+)(?: +\S{1,2} +[\d.,]+)? +(?P<unit>\S+)$"
)
# What stands in place of an iteration's result when the benchmark throws, or its JVM dies.
_JMH_FAILURE = r"(?:.*Iteration +\d+: )?<(?:failure|forked VM failed with exit code \d+)>$"
# # JMH version: 1.37
_JMH_PREAMBLE = r"# (?:JMH|Benchmark mode:) "


def _read_jmh(printed: Printed) -> list[Figure]:
    results = list(_read_jmh_json(printed)) or list(_read_jmh_table(printed))
    # JMH goes on after a failure, leaves the benchmark out of the table, and exits with 0.
    if (results or printed.first(_JMH_PREAMBLE)) and (failure := printed.first(_JMH_FAILURE)):
        raise failed_benchmark("JMH", failure)
    if len({mode for mode, _ in results}) == 1:
        return [figure for _, figure in results]
    # Times and throughputs cannot be added up, so with several modes each names its figures.
    return [figure._replace(name=f"{mode} {figure.name}") for mode, figure in results]


def _read_jmh_json(printed: Printed) -> Iterator[tuple[str, Figure]]:
    """Each figure with its mode, such as `thrpt`."""
    for document in printed.documents:
        for run in document.objects_with("benchmark", "mode", "primaryMetric"):
            words = [run.at("benchmark"), *run.at("params").members()]
            benchmark = " ".join(str(word.value) for word in words)
            secondary = {each.path[-1]: each for each in run.at("secondaryMetrics").members()}
            for label, result in {"": run.at("primaryMetric"), **secondary}.items():
                score, unit = result.at("score"), str(result.at("scoreUnit").value)
                figure = _jmh_figure(label, score.number, unit, score.place, benchmark)
                yield str(run.value["mode"]), figure


def _read_jmh_table(printed: Printed) -> Iterator[tuple[str, Figure]]:
    for place, row in printed.matches(_JMH_ROW):
        method, _, label = row["name"].partition(":")
        score = common.local_number(row["score"])
        if " " in row["score"]:  # `≈ 10⁻⁵`, for a figure too small for three decimals.
            if not label:
                raise NoReading(
                    f"JMH printed only the order of magnitude ({place.source}). "
                    "Choose another time unit with -tu."
                )
            score = 0.0
        parameters = [word for word in row["parameters"].split() if word != "N/A"]
        benchmark = " ".join([method, *parameters])
        yield row["mode"], _jmh_figure(label, score, row["unit"], place, benchmark)


def _jmh_figure(label: str, score: float, unit: str, place: Place, benchmark: str) -> Figure:
    """A primary result is called `score`, and a secondary one by its label, such as `p0.99`."""
    # Before 1.37, labels were `·gc.count` and `run·p0.99`.
    name = label.rpartition("·")[2] or "score"
    return Figure(name, score, unit, place, benchmark, higher_is_better=unit.startswith("ops/"))


# ---- `vitest bench`

#  ✓ fold.bench.js > fold 852ms
_VITEST_SUITE = r" *\S (?P<name>.+?)(?: \(\d+\))?(?: \d+ms)?$"
#      name         hz     min     max    mean     p75     p99    p995    p999      rme  samples
_VITEST_HEADER = r" +name +hz +min +max +mean +p75 "
#    · small  6,629.0  128.37  184.14  150.85  184.14  184.14  184.14  184.14  ±48.44%        3
# Vitest 5 prints no dot. The rows of --compare's saved run end in `(baseline)`.
_VITEST_ROW = (
    r" +(?:· )?(?P<name>\S(?:.*?\S)?)(?P<cells>(?: +(?:[\d,.]+|NaN|∞)){8})"
    r" +±\S+% +(?P<samples>\d+)\b(?! +\(baseline\))"
)
#     9239.57x faster than large
_VITEST_TRAILER = r" *BENCH +Summary| +[\d.]+x faster than |  \S.* - \S+\.bench(?:mark)?\."
# A benchmark that throws leaves only this trace, and Vitest exits with 0.
_VITEST_NO_RESULT = r" +NaNx faster than "
#  FAIL  fold.bench.js [ fold.bench.js ]
_VITEST_FAILURE = r" FAIL  "


def _read_vitest(printed: Printed) -> Iterator[Figure]:
    if no_result := printed.first(_VITEST_NO_RESULT):
        raise failed_benchmark("Vitest", no_result)
    suite = ""
    seen: Counter[str] = Counter()
    for index, line in enumerate(printed.lines):
        if re.match(_VITEST_HEADER, line):
            seen.clear()
            if index and (heading := re.match(_VITEST_SUITE, printed.lines[index - 1])):
                suite = heading["name"]
        elif row := re.match(_VITEST_ROW, line):
            place = printed.place(index)
            if row["samples"] == "0":
                raise failed_benchmark("Vitest", place.source)
            benchmark = common.numbered(row["name"], seen)
            hz, fastest, slowest, mean, p75, p99, _, _ = map(number, row["cells"].split())
            yield Figure("hz", hz, "ops/s", place, benchmark, higher_is_better=True, group=suite)
            times = {"mean": mean, "min": fastest, "max": slowest, "p75": p75, "p99": p99}
            for name, value in times.items():
                yield Figure(name, value, "ms", place, benchmark, group=suite)


TOOLS = [
    Tool("go-bench", _read_go, "go test", trailer=(_GO_TRAILER,), failure=_GO_FAILED_PACKAGE),
    Tool(
        "criterion",
        _read_criterion,
        trailer=(_CRITERION_TRAILER, _CARGO_SUMMARY),
        failure=_CRITERION_FAILURE,
    ),
    Tool(
        "libtest", _read_libtest, "cargo bench", trailer=(_CARGO_SUMMARY,), failure=_LIBTEST_FAILURE
    ),
    Tool("google-benchmark", _read_google, "Google Benchmark"),
    Tool("jmh", _read_jmh, "JMH"),
    Tool(
        "vitest-bench",
        _read_vitest,
        "Vitest",
        trailer=(_VITEST_TRAILER, common.JEST_OR_VITEST_SUMMARY),
        failure=_VITEST_FAILURE,
    ),
]
