"""How often each rule keeps a change whose true effect is known. Seeded, so reruns agree."""

import itertools
import random
import sys
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from iloop.readers.reading import Reading
from iloop.stats.comparison import compare
from iloop.stats.noise import calibrate
from iloop.stats.samples import Criteria, Side

TRIALS = 10_000
LINES = (Path(__file__).parent / "data/timings-ms.txt").read_text().splitlines()
TIMINGS = [float(line) for line in LINES if not line.startswith("#")]
IDLE_RUNS = 50  # The machine goes on changing while the model writes its change.


def gaussian(rng, deviation=0.05):
    while True:
        yield rng.gauss(1, deviation)


def quiet(rng):
    return gaussian(rng, 0.01)


def outliers(rng):
    for value in gaussian(rng):
        yield value * (rng.uniform(1.5, 3) if rng.random() < 0.05 else 1)


def drift(rng):
    level, slope = 1.0, rng.uniform(-0.005, 0.005)
    for value in gaussian(rng):
        level *= 1 + slope + rng.gauss(0, 0.01)
        yield value * level


def phases(rng):
    """A shared machine is steady for some seconds, and then changes its speed."""
    level = 1.0
    for value in gaussian(rng, 0.02):
        if rng.random() < 0.01:
            level = rng.uniform(1, 1.5)
        yield value * level


def real(rng):
    for index in itertools.count(rng.randrange(len(TIMINGS))):
        yield TIMINGS[index % len(TIMINGS)]


NOISES = (gaussian, outliers, drift, real)


class InTurn:
    """A sampler whose pairs are one run after the other."""

    is_together = False
    swap_seconds = 0

    def measure_pair(self, first):
        order = [first, *(side for side in Side if side is not first)]
        readings = {side: self.measure(side) for side in order}
        return readings[Side.CANDIDATE], readings[Side.INCUMBENT]


class Machine(InTurn):
    """Runs a benchmark whose parts the candidate scales by `factors`; one factor is no parts."""

    def __init__(self, noise, factors, rng):
        self.streams = [noise(rng) for _ in factors]
        self.factors, self.rng, self.runs = factors, rng, 0

    def measure(self, side=Side.INCUMBENT):
        candidate = side is Side.CANDIDATE
        self.runs += 1
        parts = {
            str(index): next(stream) * (factor if candidate else 1)
            for index, (stream, factor) in enumerate(zip(self.streams, self.factors))
        }
        return Reading(sum(parts.values()), parts=parts if len(parts) > 1 else {}, seconds=1)

    def idle(self):
        for stream in self.streams:
            next(itertools.islice(stream, IDLE_RUNS, None))
        self.runs = 0


class SlowBuild(Machine):
    """Each change of version takes a build, during which the machine goes on changing."""

    swap_seconds = IDLE_RUNS
    built = Side.CANDIDATE

    def measure(self, side=Side.INCUMBENT):
        if side is not self.built:
            runs = self.runs
            self.idle()
            self.built, self.runs = side, runs
        return super().measure(side)


def product(allowed_seconds=0, **settings):
    def keeps(machine):
        profile = calibrate(machine.measure(), machine.measure, allowed_seconds)
        machine.idle()
        comparison, _ = compare(profile, Criteria(**settings), machine, machine.rng)
        return comparison.keeps

    return keeps


def one_run(machine):
    stored = machine.measure().value
    machine.idle()
    return machine.measure(Side.CANDIDATE).value < stored


def median_of_five(machine):
    stored = median(machine.measure().value for _ in range(5))
    machine.idle()
    return median(machine.measure(Side.CANDIDATE).value for _ in range(5)) < 0.97 * stored


RULES = {
    "one run beats the stored best": (one_run, 1),
    "median of 5 beats it by 3%": (median_of_five, 1),
    "iloop": (product(), 1),
    "iloop, 4 parts": (product(), 4),
    "iloop, thorough": (product(thorough=True), 1),
    "iloop, slow build": (product(), 1),
    "iloop, expensive": (product(allowed_seconds=5), 1),
    "iloop, expensive and thorough": (product(allowed_seconds=5, thorough=True), 1),
    "iloop, smaller code": (product(accept_no_worse=True), 1),
    "iloop, smaller code, expensive": (product(allowed_seconds=5, accept_no_worse=True), 1),
}


class Result(NamedTuple):
    kept: float  # Percent.
    runs: float


@cache
def simulate(rule, noise, factor, trials):
    """`factor` scales every part, or is a tuple with one factor for each."""
    keeps, parts = RULES[rule]
    rng = random.Random(f"{rule} {noise.__name__} {factor}")
    kept = runs = 0
    for _ in range(trials):
        factors = factor if isinstance(factor, tuple) else (factor,) * parts
        machine = (SlowBuild if "slow build" in rule else Machine)(noise, factors, rng)
        kept += keeps(machine)
        runs += machine.runs
    return Result(100 * kept / trials, runs / trials)


def targets(trials):
    """Each target as (what, measured, lowest allowed, highest allowed)."""
    for noise in NOISES:
        name = noise.__name__
        for rule, most in (("iloop", 1.5), ("iloop, 4 parts", 2)):
            idle, slower = simulate(rule, noise, 1, trials), simulate(rule, noise, 1.03, trials)
            yield f"{rule}, {name}: % of no-ops kept", idle.kept, 0, most
            yield f"{rule}, {name}: % of 3% slowdowns kept", slower.kept, 0, 0.2
            yield f"{rule}, {name}: runs for a no-op", idle.runs, 0, 17
    for noise, least in ((gaussian, 95), (real, 75)):
        kept = simulate("iloop", noise, 0.9, trials).kept
        yield f"iloop, {noise.__name__}: % of 10% gains kept", kept, least, 100


def main(trials=TRIALS):
    factors = {"No-op": 1, "3% slower": 1.03, "10% faster": 0.9, "25% faster": 0.75}
    print(f"| Rule | {' | '.join(factors)} |\n|---|---|---|---|---|")
    for rule in RULES:
        results = [simulate(rule, real, factor, trials) for factor in factors.values()]
        cells = [f"{result.kept:.1f}% ({result.runs:.0f})" for result in results]
        print(f"| {rule} | {' | '.join(cells)} |", flush=True)
    missed = [target for target in targets(trials) if not target[2] <= target[1] <= target[3]]
    for what, measured, lowest, highest in missed:
        print(f"MISSED {what}: {measured:.2f}, not within {lowest} to {highest}")
    print(f"Targets missed: {len(missed)}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
