"""What stands around a figure: its direction, its parts, and what a reader of the result gets."""

import json
import shlex

import pytest

from iloop.readers import direction, metric
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading, Wanted
from iloop.stats import together
from iloop.system.errors import IloopError
from tests.core.test_compare import GO, cost
from tests.harness.environment import CHECKOUT
from tests.harness.recorded import printed


def read(output):
    return metric.read(printed(output), Wanted())


@pytest.mark.parametrize(
    ("goal", "name", "unit", "asks"),
    [
        ("increase accuracy", "metric", "", True),
        ("improve the F1", "result", "", True),
        ("tune it", "val_acc", "", True),
        ("tune it", "metric", "req/s", True),
        ("tune it", "tokens_per_sec", "", True),
        ("increase the speed", "time", "ms", False),
        ("speed up coverage", "coverage_time", "s", False),
        ("lower the loss", "loss", "", False),
        ("fewer allocations", "ns/op", "ns/op", False),
    ],
)
def test_a_doubtful_direction_is_asked_for(goal, name, unit, asks):
    reading = Reading(1, name, unit=unit)
    assert not direction.is_higher_better(reading, goal, maximize=False, minimize=True)
    if asks:
        with pytest.raises(IloopError, match="--maximize"):
            direction.is_higher_better(reading, goal, maximize=False, minimize=False)
    else:
        assert not direction.is_higher_better(reading, goal, maximize=False, minimize=False)


@pytest.mark.parametrize(
    "output",
    [
        "METRIC read_ms=0",
        "elapsed: -0.2 s",
        "bench_a: 0 ms\nbench_b: 3 ms\ntotal: 3 ms",
        json.dumps({"results": [{"command": "x", "mean": 0.1, "exit_codes": [0, None]}]}),
        "Benchmark 1: x\n  Time (abs ≡):  4.2 ms\n  Warning: Ignoring non-zero exit code.",
    ],
)
def test_a_run_that_failed_has_no_figure(output):
    with pytest.raises(NoReading):
        read(output)


@pytest.mark.parametrize(
    "recording",
    [
        "ctest/skipped",
        "go-test/json-passing",
        "go-test/plain-none",
        "mocha/passing",
        "node-test/tap-passing",
        "pytest/skipped",
        "vitest-bench/five-for-an-agent",
    ],
)
def test_what_a_test_runner_says_of_its_own_run_is_no_figure(recording):
    output = (CHECKOUT / f"tests/data/tools/{recording}.stdout").read_text()
    with pytest.raises(NoReading, match="iloop measure time"):
        read(output)
    assert read(f"{output}\nMETRIC parse_ms=7\n").value == 7


@pytest.mark.parametrize(
    "output",
    [
        "bench_parse: 3 ms\nbench_print: 0.005 s",
        "[parse] time: 3 ms\n[print] time: 5 ms",
        "== parse ==\ntime: 3 ms\n\n== print ==\ntime: 5 ms",
        '{"name": "parse", "ms": 3}\n{"name": "print", "ms": 5}',
        "test parse ... bench: 3 cycles/iter (+/- 1)\ntest print ... bench: 5 cycles/iter (+/- 1)",
    ],
)
def test_several_benchmarks_are_parts_of_a_sum(output):
    found = read(output)
    assert (found.value, found.parts, found.is_sum) == (8, {"parse": 3, "print": 5}, True)
    again = Wanted().settled(found.reader, found.name, found.unit)
    assert metric.read(printed(output), again).value == 8


@pytest.mark.parametrize(
    "output",
    [
        "[epoch 1] loss: 9\n[epoch 2] loss: 5",
        "[12:00:01] loss: 9\n[12:00:02] loss: 5",
        "loss: 9\nloss: 5",
    ],
)
def test_of_a_log_the_last_line_counts(output):
    found = metric.read(printed(output), Wanted("loss"))
    assert (found.value, found.parts) == (5, {})


def test_a_metric_is_not_told_that_an_agent_runs_it(repo, lab):
    repo.env["AI_AGENT"] = "claude-code"
    lab.begin("--metric", 'test -z "$AI_AGENT" && sh bench.sh', "--gate", 'test -n "$AI_AGENT"')
    assert lab.costs(90)["status"] == "keep"


def test_a_bare_cpu_time_is_run_together():
    solo = Reading(0.2, seconds=0.25, cpu_seconds=0.25)
    assert together.is_time_or_rate(solo, Reading(0.21, seconds=0.5, cpu_seconds=0.25))


def test_a_timed_command_takes_its_turns_with_iloop_measure(repo):
    line = "test $(ps -o pgid= -p $$) = $(ps -o pgid= -p $PPID)"
    assert repo.iloop("measure", "time", "--", line, ILOOP_PROCESS="tag").returncode == 0


def test_a_rounded_time_is_remarked_on(repo, lab):
    assert "25%" in lab.begin("--metric", "sh bench.sh >/dev/null; echo time: 0.04 s").stdout


def test_other_figures_move_with_the_pairs_and_do_not_repeat_the_metric(repo, lab):
    bench = """\
echo >>~/runs; load=$(cat ~/load); ms=$(( $(head -1 src/cost.txt) * load + $(wc -l <~/runs) % 3 ))
echo "time: $ms ms"; echo "min_ms: $ms"; echo "p99_ms: $((2 * ms))"
"""
    repo.write({"../home/load": "100"})
    repo.commit({"bench.sh": bench})
    lab.begin("--metric-name", "time", "--pairing", "in-place")
    repo.write({"../home/load": "130"})
    row = lab.costs(90)
    assert list(row["figures"]) == ["p99_ms"]
    assert row["figures"]["p99_ms"]["value"] == pytest.approx(18_000, rel=0.01)


def test_the_final_check_counts_each_parts_gain_once(repo, lab):
    bench = """\
echo >>~/runs; noise=$(( $(wc -l <~/runs) % 3 ))
echo "bench_a: $(( $(head -1 src/cost.txt) * 100 + noise )) us"; echo "bench_b: 1000$noise us"
"""
    repo.commit({"bench.sh": bench})
    lab.begin("--pairing", "together")
    lab.costs(10)
    repo.iloop("check", check=True)
    changes = lab.rows("headline")[0]["changes"]
    found = [each[side] for each in changes for side in ("old", "new")]
    assert found == pytest.approx([10_000, 1000, 10_000, 10_000], rel=0.01)


def test_a_result_stands_alone(repo, lab, screen):
    repo.commit({"bench.sh": GO, **cost("9000 50")})
    assert "sum of 2" in lab.begin().stdout
    repo.write(cost("8000 200"))
    assert repo.iloop("step", "-m", "Build a table first", check=True).stdout == screen
    repo.iloop("check", check=True)
    repo.iloop("land", check=True)
    baseline = lab.rows("baseline")[0]
    for written in (
        repo.iloop("report", "--format", "markdown").stdout,
        repo.git("log", "-1", "--format=%B"),
    ):
        (line,) = [line for line in written.splitlines() if "iloop compare" in line]
        again = repo.iloop(*shlex.split(line)[1:], "--json", check=True).stdout
        assert json.loads(again)["new"] == pytest.approx(8200)
        assert baseline["head"][:12] in written
        # The machine's name decides where that paragraph's lines break.
        assert written.partition("Measured on")[0] == screen
