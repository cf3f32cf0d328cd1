"""What a metric command may print, and what it must never be taken to mean."""

import json

import pytest

from iloop.readers import metric
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Unclear, Wanted
from tests.harness.recorded import parse, printed

AGR = """Running 2 benchmarks...
  parse: 0.5s
---
total_time:      3.5
bench_parse:     1.25
bench_render_all:2.25
correctness:     PASS
"""
COMPLEXITY = {"complexity": 18, "max_nesting": 3, "loc": 64, "per_file": [{"loc": 64}]}
EPOCH = "Epoch 2 | train loss: 0.30 val loss: 0.45"
KARPATHY = (
    "step 9 | loss: 2.1 | dt: 30ms\r---\nval_bpb:          0.9979\npeak_vram_mb:     45060.2\n"
)


def refusal(output, **how):
    with pytest.raises(NoReading) as raised:
        parse(output, **how)
    return str(raised.value)


@pytest.mark.parametrize(
    ("output", "value", "name", "unit"),
    [
        ("42\n", 42, "metric", ""),
        ("\ufeff  42.5 ms\r\n", 42.5, "metric", "ms"),
        ("0", 0, "metric", ""),
        ("-3", -3, "metric", ""),
        ("loss: −.5", -0.5, "loss", ""),
        ("1e-3", 0.001, "metric", ""),
        ("1.5E+3ms", 1500, "metric", "ms"),
        ("1,234.5", 1234.5, "metric", ""),
        ("1,234,567", 1234567, "metric", ""),
        ("1.234,5", 1234.5, "metric", ""),
        ("1\u202f234,5 ms", 1234.5, "metric", "ms"),
        ("time: 12,5 s", 12.5, "time", "s"),
        ("0,123", 0.123, "metric", ""),
        ("size: 1,234 bytes", 1234, "size", "bytes"),
        ("Running 5 rounds\n3 warnings\n42\nDone in 3 s", 42, "metric", ""),
        ("\x1b[1;32mtime:\x1b[0m \x1b[33m31.2\x1b[0m ms ± 0.4", 31.2, "time", "ms"),
        ("Total time: 1.2 s.", 1.2, "Total time", "s"),
        ("time (ms): 12", 12, "time", "ms"),
        ("time: 1m30.5s", 90.5, "time", "s"),
        ("time: 2 min 5 s", 125, "time", "s"),
        ("time: 1 s 200 ms", 1.2, "time", "s"),
        ("coverage=87.5%", 87.5, "coverage", "%"),
        ("speed: 1200 ops/s", 1200, "speed", "ops/s"),
        ("score: 1\nscore: 2", 2, "score", ""),
        ("at: 2026-12-25\nnow: 12:30:01\npython: 3.9.18\nrev: 12ab3f\nms: 7", 7, "ms", ""),
        ("see http://localhost:8000\nbench.py:12: UserWarning: old\nms: 7", 7, "ms", ""),
        ("rounds: 5\nMETRIC µs=9\nMETRIC µs=8\nµs: 1", 8, "µs", ""),
        ("Done in 3.1 s", 3.1, "metric", "s"),
        ("  1234 dist/app2.js\n", 1234, "metric", ""),
        ('starting\n{\n  "ms": 3,\n  "ok": true\n}\nbye', 3, "ms", ""),
        ('result: {"ms": "3.5"}', 3.5, "ms", ""),
        ("{'ms': 3}", 3, "ms", ""),
        ("rounds: 5\n" + json.dumps(COMPLEXITY), 18, "complexity", ""),
        ('{"median_ms": 1.5, "min_ms": 1, "rows": 2, "hash": "cd0c"}', 1.5, "median_ms", ""),
        ('{"score": 7, "error": null}', 7, "score", ""),
        (AGR, 3.5, "total_time", ""),
        ("took 1 minute 50 seconds", 110, "took", "s"),
        ("time: 2 ms 500 us", 0.0025, "time", "s"),
        ("Running 5 rounds\nSorted 500 rows in 3.1 s", 3.1, "metric", "s"),
        ("score: 0.9\nDone in 3 s", 0.9, "score", ""),
        ("[INFO] errors: 3\nDone in 3 s", 3, "errors", ""),
        ("Epoch 2 | loss: 0.3", 0.3, "loss", ""),
        ("rounds: 5", 5, "rounds", ""),
        ('[\n  {"ms": 3}\n]', 3, "ms", ""),
        ('{"ms": 3, "samples": [2, 3, 4]}', 3, "ms", ""),
        ("[3] warming up\nms: 7", 7, "ms", ""),
    ],
)
def test_the_only_number_that_output_can_mean(output, value, name, unit):
    reading = parse(output)
    assert (reading.value, reading.name, reading.unit) == (value, name, unit)
    settled = Wanted().settled(reading.reader, reading.name, reading.unit)
    assert metric.read(printed(output), settled) == reading


@pytest.mark.parametrize(
    ("output", "name", "value"),
    [
        (KARPATHY, "VAL_BPB", 0.9979),
        (KARPATHY, "^val_bpb:", 0.9979),
        ("loss: 0.3, acc: 0.9", "acc", 0.9),
        ("a: 3 ms b: 4 ms", "b", 4),
        ("METRIC a=1 b=2", "b", 2),
        ("[INFO] final score: 3\nbest_score: 9", "score", 3),
        ("score: 1\n[INFO] Score: 2", "score", 2),
        ('{"stats": {"mean": 2, "max": 3}}', "stats.mean", 2),
        ("real\t0m1.250s\nuser\t0m1.000s", "real", 1.25),
        ("1\n2\n3", "metric", 3),
        (EPOCH, "val loss", 0.45),
        (EPOCH, "train loss", 0.3),
        ("a: 3 ms wall time: 4 ms", "wall time", 4),
        ('{"runs": [{"mean": 2}, {"mean": 5}]}', "runs.1.mean", 5),
        ('{"runs": [{"mean": 2}, {"mean": 5}]}', ".runs[0].mean", 2),
        ('[{"mean": 2},\n {"mean": 5}]', "0.mean", 2),
        ("[[1, 2], [3, 4]]", "1.0", 3),
    ],
)
def test_a_name_picks_one(output, name, value):
    assert parse(output, name).value == value


# An output, the name that is asked for, and what the refusal has to name.
UNTRUSTED = {
    "nothing": ("", None, []),
    "a line number": ("Error on line 12", None, []),
    "an error code": ("Error 12", None, []),
    "nan": ("nan", None, []),
    "infinity": ("time: -inf", None, []),
    "an overflow": ("time: 1e999", None, []),
    "NaN in JSON": ('{"score": NaN}', None, []),
    "null in JSON": ('{"score": null, "rows": 3}', None, []),
    "true in JSON": ('{"score": true}', None, []),
    "a blank after a figure": ("time: 3\ntime:", "time", []),
    "a figure on the next line": ("time:\n3", "time", []),
    "N/A": ("time: N/A", "time", []),
    "a stopwatch reading": ("time: 1:23.4", "time", []),
    "a blank METRIC": ("METRIC time=\nrounds: 3", None, []),
    "a comma": ("1,234", None, []),
    "a comma in a time": ("time: 1,234 ms", None, []),
    "an infinite part": (AGR.replace("1.25", "inf"), None, ["bench_parse"]),
    "a blank part": (AGR.replace("1.25", ""), None, ["bench_parse"]),
    "a blank total": (AGR.replace("3.5", ""), None, ["total_time"]),
    "an error": ('{"error": "no such table: t"}', None, ["no such table"]),
    "an error beside a figure": ('{"score": 1, "error": "half done"}', "score", ["half done"]),
    "two names": (KARPATHY, None, ["val_bpb", "peak_vram_mb", "--metric-name"]),
    "two METRICs": ("METRIC ab=1\nMETRIC cd=2", None, ["ab", "cd", "--metric-name"]),
    "two bare figures": ("1\n2", None, ["--metric-name"]),
    "another name": ("laps: 1", "speed", ["laps", "speed"]),
    "nan beside a longer name": ("best score: 9\nscore: nan", "score", []),
    "no name": ("Done in 3 s", "time", ["time"]),
    "a name that fits two": (EPOCH, "loss", ["train loss", "val loss"]),
    "minutes and a bare number": ("time: 1 min 50", None, []),
    "hours, minutes and a bare number": ("time: 1h 5m 30", None, []),
    "two sizes": ("size: 1 GB 200 MB", None, []),
    "a power of ten": ("ops: 1.5 × 10^3", None, []),
    "two times": ("time: 5 ms 6 ms", None, []),
}


@pytest.mark.parametrize("case", UNTRUSTED)
def test_what_cannot_be_trusted_is_refused(case):
    output, name, facts = UNTRUSTED[case]
    said = refusal(output, name=name)
    assert all(fact in said for fact in facts)


def test_each_refusal_gives_its_cause(screen):
    said = {case: refusal(output, name=name) for case, (output, name, _) in UNTRUSTED.items()}
    assert said == screen


def test_parts_and_fields():
    assert parse(AGR).parts == {"parse": 1.25, "render_all": 2.25}
    assert parse(json.dumps(COMPLEXITY, indent=2)).fields == COMPLEXITY
    assert parse("ms: 3\nhash: cd0c").fields == {"ms": 3, "hash": "cd0c"}


@pytest.mark.parametrize(
    ("line", "correct"),
    [
        ("", None),
        ("correctness: PASS", True),
        ("Correctness: ✗ fail (2 differ)", False),
        ("correctness: FAIL\ncorrectness: PASS", False),
        ("correctness: ERROR", False),
        ("correctness:", False),
        ("METRIC correctness=0", False),
        ('{"correctness": false}', False),
    ],
)
def test_correctness(line, correct):
    assert parse(f"ms: 3\n{line}").correct is correct


@pytest.mark.parametrize(
    ("output", "unit", "value"),
    [
        ("1.2 s", "ms", 1200),
        ("950ms", "seconds", 0.95),
        ("1m5s", "s", 65),
        ("1.0 MB", "KB", 1024),
        ("2 MB/s", "KB/s", 2048),
        ("left: 1 error", "errors", 1),
    ],
)
def test_a_unit_that_changes_is_converted(output, unit, value):
    assert parse(output).in_unit(unit).value == value


def test_a_unit_that_cannot_be_converted_is_refused(screen):
    changes = [
        ("1.2 s", "KB"),
        ("1.2", "ms"),
        ("1.2 s", ""),
        ("1.2M", "K"),
        ("2m", "ms"),
        ("8 Mb", "MB"),
    ]
    said = {}
    for figure, unit in changes:
        reading = parse(f"cost: {figure}")
        with pytest.raises(NoReading) as raised:
            reading.in_unit(unit)
        said[f"{figure} in {unit or 'no unit'}"] = str(raised.value)
    assert said == screen


def test_parts_change_unit_too():
    output = "total_t: 2 s\nbench_a: 1.2 s\nbench_b: 800 ms"
    assert parse(output).in_unit("ms").parts == {"a": 1200, "b": 800}
    assert parse(output.replace("2 s", "2", 1)).parts == {"a": 1200, "b": 800}


@pytest.mark.parametrize(
    ("stdout", "stderr", "figures"),
    [
        ("accuracy 0.93\nDone in 3 s", "", {0.93, 3}),
        ("Covered 80% of 10 files\n4 passed in 0.31s", "", {80, 0.31}),
        ("fold   1234   56\nDone in 3 s", "", {1234, 56, 3}),
        ("Checked 10 files in 3ms. Found 2 errors.", "", {3, 2}),
        ("n=1000\nDone in 3.2 s", "", {1000, 3.2}),
        ("result for n=1000: took 3.2 s", "", {1000, 3.2}),
        ("folded 500 rows, batch=8", "elapsed: 0.75 s", {8, 0.75}),
        ("warming up", "elapsed: 0.75 s", {0.75}),
        ("parse took 2 s\nrender took 5 s", "", {2, 5}),
        ("  4 (4.00%) high mild\nfold takes 5.2 ms", "", {4, 5.2}),
        ('[{"mean": 2}, {"mean": 5}]', "", {2, 5}),
        (EPOCH, "", {2, 0.3, 0.45}),
    ],
)
def test_unclear_output_is_refused_with_a_flag_that_works_for_each_figure(stdout, stderr, figures):
    with pytest.raises(Unclear) as raised:
        parse(stdout, stderr=stderr)
    offered = set()
    for flag, argument, source in raised.value.choices:
        option = flag.removeprefix("--metric-")
        offered.add(parse(stdout, stderr=stderr, **{option: argument}).value)
        assert " ".join(source.split()) in raised.value.table()
    assert offered == figures


@pytest.mark.parametrize(
    ("output", "regex", "value", "unit"),
    [
        ("rated at 7.50/10", r"at ([\d.]+)/", 7.5, ""),
        ("took 3 ms\n\x1b[1mtook\x1b[0m 1.2 s\r\n", r"^took ([\d.]+)", 1.2, "s"),
        ("took 1 minute 50 seconds", r"took (\d+)", 110, "s"),
        ("fold,12,34", r"fold,(\d+),", 12, ""),
        ("fold,12,34", r"fold,\d+,(\d+)", 34, ""),
        ("Results\n  17 widgets", r"Results\n(.*)", 17, "widgets"),
        ("only 42 here", r"\d+", 42, ""),
    ],
)
def test_a_regex_marks_the_figure_and_its_unit_comes_along(output, regex, value, unit):
    reading = parse(output, regex=regex)
    assert (reading.value, reading.unit) == (value, unit)


NO_WHOLE_NUMBER = {
    "only the decimals": ("took 1.5 ms", r"(\d+) ms"),
    "without the decimals": ("took 1.5 ms", r"took (\d+)"),
    "without the sign": ("loss -3", r"(\d+)"),
    "without the minutes": ("took 1 minute 50 seconds", r"(\d+) seconds"),
    "a word": ("took ages", r"took (\S+)"),
    "nan": ("took nan", r"took (\S+)"),
    "an empty group": ("took", r"took( \d+)?"),
    "no match": ("nothing", r"took (\S+)"),
}


def test_a_regex_that_finds_no_whole_number_is_refused(screen):
    said = {case: refusal(output, regex=regex) for case, (output, regex) in NO_WHOLE_NUMBER.items()}
    assert said == screen


def test_a_figure_without_a_name_is_never_swapped_for_one_with(screen):
    wanted = Wanted().settled("general", "metric", "s")
    assert metric.read(printed("took: 1 s\nDone in 3 s"), wanted).value == 3
    with pytest.raises(NoReading) as raised:
        metric.read(printed("took: 1 s"), wanted)
    assert str(raised.value) == screen
