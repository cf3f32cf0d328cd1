"""Pairs that run at once on one core: the rule on scripted runs, and the sharing on real ones."""

import os
import random
import sys

import pytest

from benchmarks.noise import InTurn
from iloop.readers.reading import Reading
from iloop.stats import together
from iloop.stats.comparison import compare
from iloop.stats.samples import Criteria, Side
from iloop.system.process import cores, shell
from tests.harness.scripted_runs import noisy

SPREAD = 1.3
# Each of these waits for the other, so they end only if they run at once.
SHORT = "until test -e begun; do sleep .01; done; touch ended"
LONG = """\
import os, time
open("begun", "w").close()
while not os.path.exists("ended"):
    time.sleep(0.01)
# Load can only slow it down, but a stall of whoever shares the core out could spoil one try.
for _ in range(3):
    began, used = time.perf_counter(), time.process_time()
    while time.process_time() < used + 0.1:
        pass
    slowdown = (time.perf_counter() - began) / 0.1
    if slowdown > 1.6:
        break
print(slowdown)
"""
# The cost file has the milliseconds of work and of waiting. Each copy of the project counts its
# own runs for its noise, so two runs at once do not race.
TIMED_BENCH = """\
read busy idle <src/cost.txt
echo >>runs
echo "[busy $((busy))e-3]" >&2
echo "[idle $((idle))e-3]" >&2
echo time_ms: $((busy + idle)).0$(( $(wc -l <runs) % 7 ))
"""


def run(value, seconds, cpu_seconds):
    return Reading(value, seconds=seconds, cpu_seconds=cpu_seconds)


class Core(InTurn):
    """The incumbent takes 100 ms alone. Beside another run, everything takes twice as long."""

    is_together = True

    def __init__(self, work=1.0, *, seed=0, waits=0.0, threads=1, harm=1.0):
        self._rng = random.Random(seed)
        self._work = work
        self._waits = waits
        self._threads = threads
        self._harm = harm
        self.runs = 0

    def measure(self, side):
        self.runs += 1
        if side is Side.INCUMBENT:
            return run(100, 1, 1)
        return run(100 * self._work, self._work / self._threads + self._waits, self._work)

    def measure_pair(self, first):
        self.runs += 2
        work = self._work * self._rng.gauss(1, SPREAD / 100)
        candidate = run(200 * work, 2 * work + self._waits, work)
        return candidate, run(200 * self._harm, 2 * self._harm, self._harm)


def judge(core, **criteria):
    profile = noisy(deviation=8, seconds=1, cores=1, spread_together=SPREAD)
    return compare(profile, Criteria(on_record=100, **criteria), core, random.Random(0))


def keeps_and_runs(work, trials, **criteria):
    each = [Core(work, seed=seed) for seed in range(trials)]
    keeps = sum(judge(core, **criteria)[0].keeps for core in each)
    return keeps / trials, sum(core.runs for core in each) / trials


def test_a_gain_of_three_percent_is_kept_in_under_twenty_runs():
    kept, runs = keeps_and_runs(0.97, 200)
    assert kept > 0.95
    assert runs < 20


def test_a_no_op_is_given_up_in_under_ten_runs():
    kept, runs = keeps_and_runs(1, 1000)
    assert kept <= 0.005
    assert runs < 10


def test_a_remeasure_finds_a_smaller_gain():
    assert keeps_and_runs(0.985, 100, thorough=True)[0] > keeps_and_runs(0.985, 100)[0]


def test_a_first_run_that_compiles_on_every_core_is_not_taken_for_threads():
    class Compiles(Core):
        def measure(self, side):
            self._threads = 1 if self.runs else 4
            return super().measure(side)

    assert judge(Compiles(0.9))[0].keeps


def test_no_figure_is_that_of_half_a_core():
    comparison, profile = judge(Core(0.9))
    figures = [comparison.candidate, profile.value, *comparison.candidate_samples]
    assert figures == pytest.approx([90] * len(figures), rel=0.05)
    assert profile.seconds == pytest.approx(0.9, rel=0.05)


@pytest.mark.parametrize(
    ("nature", "lasts"),
    [({"work": 0.7, "waits": 0.4}, True), ({"threads": 2}, True), ({"harm": 1.3}, False)],
    ids=["it waits", "it uses threads", "it harms the other"],
)
def test_a_candidate_that_is_no_fair_neighbour_is_not_judged_together(screen, nature, lasts):
    with pytest.raises(together.Unsuitable) as raised:
        judge(Core(**nature))
    assert raised.value.is_its_nature == lasts
    assert str(raised.value) == screen


@pytest.mark.parametrize(
    ("name", "unit", "shared", "expected"),
    [
        ("metric", "ms", 101, True),
        ("requests_per_s", "", 99, True),
        ("score", "", 50, True),
        ("loss", "", 104, False),
        ("peak_mb", "", 101, False),
    ],
)
def test_which_figures_are_times_or_rates(name, unit, shared, expected):
    solo = Reading(100, name=name, unit=unit)
    assert together.is_time_or_rate(solo, Reading(shared)) == expected


WAYS = [cores.TakingTurns]
if hasattr(os, "sched_setaffinity"):
    WAYS.append(cores.PinnedCore)


@pytest.mark.parametrize("way", WAYS)
def test_two_commands_overlap_and_the_longer_never_has_the_core_to_itself(tmp_path, way):
    core = way()
    short, long = core.run_both(
        lambda: shell.Command(SHORT, tmp_path, 60, core=core).run(),
        lambda: shell.Command([sys.executable, "-Sc", LONG], tmp_path, 60, core=core).run(),
    )
    assert (short.exit_code, long.exit_code) == (0, 0)
    assert float(long.stdout) > 1.6


def takes(busy, idle=0):
    return {"src/cost.txt": f"{busy} {idle}\n"}


def begin(lab, files):
    """Returns what the user is told of how versions are measured."""
    lab.space.commit({"bench.sh": TIMED_BENCH, ".gitignore": "runs\n", **files})
    said = lab.begin().stdout
    method = lab.rows("baseline")[0]["method"]
    assert method in said
    return method


def test_a_busy_program_gets_some_share_of_a_core():
    assert 0 < cores.available_share() < 1.1


def test_a_figure_that_is_no_time_is_measured_in_turn(lab, screen):
    method = begin(lab, {**takes(100), "bench.sh": TIMED_BENCH.replace("time_ms", "loss")})
    assert lab.standing["pairing"] == "in-turn"
    assert method == screen


def test_runs_that_are_no_steadier_at_once_are_made_in_turn(lab, screen):
    # After its first run there, the figure of one copy jumps 10% up and down.
    unsteady = "set -e; cost=$(grep -x '[0-9]*' src/cost.txt)\n"
    unsteady += "echo >>runs; n=$(wc -l <runs); case $PWD in */a/*) ;; *) n=0 ;; esac\n"
    unsteady += "echo time_ms: $((10 * cost + $(wc -l <runs) % 3 + (n > 8) * (n%2 * 200 - 100)))\n"
    method = begin(lab, {"bench.sh": unsteady})
    assert lab.standing["pairing"] == "in-turn"
    assert method == screen


def test_a_metric_that_waits_is_measured_in_turn(lab, screen):
    method = begin(lab, takes(10, idle=200))
    assert lab.standing["pairing"] == "in-turn"
    assert method == screen


@pytest.mark.parametrize("shared", ["localhost", "/tmp/", "cuda"])
def test_a_metric_that_may_share_something_is_never_run_twice_at_once(lab, screen, shared):
    method = begin(lab, {**takes(100), "bench.sh": f"USES={shared}\n{TIMED_BENCH}"})
    assert lab.standing["pairing"] == "in-turn"
    assert shared in method
    assert method == screen


def test_a_real_candidate_that_starts_to_wait_is_judged_in_turn(lab, screen):
    method = begin(lab, takes(100))
    assert lab.standing["pairing"] == "together"
    assert method == screen
    assert lab.step(takes(1, idle=1000))["status"] == "discard"
    assert lab.standing["pairing"] == "together"
    row = lab.step(takes(20, idle=30))
    assert (row["status"], row["comparison"].get("together")) == ("keep", None)
    assert lab.standing["pairing"] == "in-turn"
