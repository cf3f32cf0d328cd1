"""The figures of real tools, from what they printed. scripts/record-tools makes the recordings."""

import csv

import pytest

from iloop.readers import metric
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Unclear, Wanted
from tests.harness.recorded import RECORDED, cases, parse, printed, recorded

with (RECORDED.parent / "tool-figures.tsv").open(encoding="utf-8") as table:
    RIGHT = {row["case"]: row for row in csv.DictReader(table, delimiter="\t")}
READABLE = [case for case, row in RIGHT.items() if row["figure"] != "refused"]


def first(case, name=""):
    return metric.read(recorded(case), Wanted(name))


def later(baseline, output):
    """The reading that an experiment would take."""
    return metric.read(output, Wanted().settled(baseline.reader, baseline.name, baseline.unit))


def test_every_recording_of_every_tool_has_a_right_result():
    names = [tool.name for tool in metric.tools() if tool.name != "jmh"]
    assert set(RIGHT) == {f"{name}/{case}" for name in names for case in cases(name)}


@pytest.mark.parametrize("case", READABLE)
def test_a_tool_is_read_with_no_flag(case):
    right = RIGHT[case]
    reading = first(case)
    assert f"{reading.reader}.{reading.name}" == right["figure"]
    assert reading.value == pytest.approx(float(right["value"]))
    assert reading.unit == right["unit"]
    assert bool(reading.higher_is_better) == (right["better"] == "higher")
    assert len(reading.parts) == int(right["parts"])
    assert reading.explains_failure == (right["may exit non-zero"] == "yes")
    assert later(reading, recorded(case)).value == reading.value


def test_a_tool_that_did_not_finish_gives_no_reading(screen):
    said = {}
    for case in sorted(RIGHT.keys() - READABLE):
        with pytest.raises(NoReading) as refusal:
            first(case)
        said[case] = str(refusal.value)
    assert said == screen


@pytest.mark.parametrize("case", READABLE)
def test_line_ends_and_chatter_before_a_tool_change_nothing(case):
    output = recorded(case)
    if output.stdout.strip():
        chatter = "Compiling shop v0.3.1\nusing 4 threads, seed 17\n"
        output = output._replace(stdout=(chatter + output.stdout).replace("\n", "\r\n"))
    assert later(first(case), output).value == first(case).value


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("hyperfine/milli", "hyperfine/seconds"),
        ("pytest-benchmark/small", "pytest-benchmark/large"),
        ("pytest-benchmark/small", "pytest-benchmark/json"),
        ("google-benchmark/small", "google-benchmark/large"),
        ("criterion/small", "criterion/large"),
        ("pyperf/small", "pyperf/large"),
        ("timeit/small", "timeit/large"),
    ],
)
def test_a_slowdown_that_changes_the_unit_is_a_slowdown(small, large):
    baseline = first(small)
    assert first(large).unit != baseline.unit
    assert first(large).value < baseline.value
    assert later(baseline, recorded(large)).value > 10 * baseline.value


@pytest.mark.parametrize(
    ("case", "name", "value", "unit"),
    [
        ("go-bench/large", "B/op", 8003584, "B/op"),
        ("go-bench/sizes", "BenchmarkSizes/size-10", 268.9, "ns/op"),
        ("hyperfine/milli", "user", 0.8, "ms"),
        ("pytest-benchmark/small", "min", 37.696, "us"),
        ("pytest-benchmark/groups", "test_small.min", 21.722, "us"),
        ("istanbul/nyc", "branches", 50, "%"),
        ("eslint/several", "warnings", 1, ""),
        ("time/gnu", "memory", 1672, "KB"),
    ],
)
def test_a_name_picks_another_of_a_tools_figures(case, name, value, unit):
    reading = first(case, name)
    assert (reading.value, reading.unit) == (value, unit)


def test_a_script_may_go_on_to_print_a_figure_of_its_own():
    tool = recorded("hyperfine/milli").stdout
    assert parse(tool + "METRIC score=7\n").value == 7
    with pytest.raises(Unclear) as refusal:
        parse(tool + "score: 7\n")
    assert {"hyperfine.mean", "score"} <= {choice.argument for choice in refusal.value.choices}


@pytest.mark.parametrize("case", ["time/bash", "time/zsh-pipeline", "time/gnu"])
def test_time_is_read_when_both_streams_are_one(case):
    both = recorded(case).stdout + recorded(case).stderr
    assert parse(both).value == first(case).value
    with pytest.raises(Unclear):
        parse("score: 7\n" + both)


def test_a_scripts_last_words_do_not_hide_its_figure_behind_ruffs():
    assert parse(recorded("ruff/full").stdout + "score: 7\nAll checks passed!\n").value == 7


def test_another_number_never_stands_in_for_a_tool_that_printed_nothing(screen):
    baseline = first("coverage/report")
    with pytest.raises(NoReading, match="coverage") as refusal:
        later(baseline, printed("cover: 99\n"))
    assert str(refusal.value) == screen


def test_a_linter_whose_failure_a_pipe_hides_has_not_found_nothing():
    output = printed("Segmentation fault\n", command="tsc | tail")
    with pytest.raises(NoReading):
        later(first("tsc/several"), output)
