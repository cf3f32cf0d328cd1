"""Pairs that run at once on one core: the rule on scripted runs, and the sharing on real ones."""

import os
import random
import sys
from pathlib import Path

import pytest

from benchmarks.noise import InTurn
from iloop.readers.reading import Reading
from iloop.stats import together
from iloop.stats.comparison import compare
from iloop.stats.samples import Criteria, Side
from iloop.system import cores, shell
from tests.harness.scripted_runs import noisy

SPREAD = 1.3
# Prints when it began and ended, having used that much CPU time.
BUSY = """\
import sys, time
began = time.time()
while time.process_time() < float(sys.argv[1]):
    pass
print(began, time.time())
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


def test_no_figure_is_that_of_half_a_core():
    comparison, profile = judge(Core(0.9))
    figures = [comparison.candidate, profile.value, *comparison.candidate_samples]
    assert figures == pytest.approx([90] * len(figures), rel=0.05)
    assert profile.seconds == pytest.approx(0.9, rel=0.05)


@pytest.mark.parametrize(
    ("nature", "why"),
    [
        ({"work": 0.7, "waits": 0.4}, "begun to wait"),
        ({"threads": 2}, "more cores"),
        ({"harm": 1.3}, "did not show when it ran alone"),
    ],
)
def test_a_candidate_that_is_no_fair_neighbour_is_not_judged_together(nature, why):
    with pytest.raises(together.Unsuitable, match=why):
        judge(Core(**nature))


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
def test_two_commands_overlap_and_the_longer_never_has_the_core_to_itself(way):
    core = way()

    def busy(seconds):
        return lambda: shell.run([sys.executable, "-c", BUSY, seconds], Path("/"), 60, core=core)

    short, long = core.run_both(busy("0.2"), busy("0.8"))
    assert float(long.stdout.split()[0]) < float(short.stdout.split()[1])
    assert long.seconds > 1.6 * long.cpu_seconds


CLOCKED = "1000 * (time.perf_counter() - start)"
# Noisy, but by too little for one copy of the project to seem ahead of the other by chance.
STEADY = "1000 + random.random()"


def begin(repo, work, *flags, bench="", figure=CLOCKED):
    bench += "import random, time\nstart = time.perf_counter()\nimport work\n"
    bench += f"print('time_ms:', {figure})\n"
    repo.commit({"bench.py": bench, "work.py": work})
    flags = ["--edit", "work.py", "--metric", "python -S bench.py", *flags]
    return repo.iloop("optimize", "faster", *flags, check=True).stdout


def test_a_metric_that_waits_is_measured_in_turn(repo):
    said = begin(repo, "import time\ntime.sleep(0.2)\n", figure=STEADY)
    assert "in turn, in two copies" in said
    assert "since the metric spends much of its time waiting" in said


@pytest.mark.parametrize("shared", ["localhost:8000", "/tmp/scratch", "cuda"])
def test_a_metric_that_may_share_something_is_never_run_twice_at_once(repo, shared):
    said = begin(repo, "sum(range(4_000_000))\n", bench=f"USES = {shared!r}\n", figure=STEADY)
    assert "which two runs at once might share" in said


def test_a_real_candidate_that_starts_to_wait_is_judged_in_turn(repo):
    assert "together on one core" in begin(repo, "sum(range(8_000_000))\n", "--pairing", "together")
    repo.write({"work.py": "import time\ntime.sleep(1)\n"})
    assert "DISCARD" in repo.iloop("step").stdout
