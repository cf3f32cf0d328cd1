"""Comparisons whose every run is written out by the test."""

import itertools
import random
from dataclasses import asdict, dataclass

from benchmarks.noise import InTurn
from iloop.readers.reading import Reading
from iloop.stats.comparison import compare
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.stats.samples import Comparison, Criteria, Side


class OutOfRuns(Exception):
    pass


class Script(InTurn):
    """Each side gives its figures or readings in turn, and then starts again."""

    def __init__(self, candidate, incumbent, most_runs=200):
        self._runs = {
            Side.CANDIDATE: itertools.cycle(candidate),
            Side.INCUMBENT: itertools.cycle(incumbent),
        }
        self._most_runs = most_runs
        self.order = ""
        """A letter for each run so far: `c` for the candidate and `i` for the incumbent."""

    def measure(self, side):
        if len(self.order) == self._most_runs:
            raise OutOfRuns
        self.order += side.value[0]
        run = next(self._runs[side])
        if isinstance(run, Reading):
            return run
        return Reading(run)


@dataclass
class Judged(Comparison):
    next_profile: NoiseProfile = None
    order: str = ""

    @property
    def pairs(self):
        return len(self.order) // 2


def judge(profile, candidate, incumbent=None, **criteria):
    """Unless it is given, the incumbent repeats the figures of its profile."""
    script = Script(candidate, incumbent or [Reading(profile.value, parts=profile.parts)])
    comparison, next_profile = compare(profile, Criteria(**criteria), script, random.Random(0))
    return Judged(**asdict(comparison), next_profile=next_profile, order=script.order)


def deterministic(value=100, **fields):
    return NoiseProfile(MetricKind.DETERMINISTIC, value, **fields)


def noisy(value=100, deviation=1, **fields):
    return NoiseProfile(MetricKind.NOISY, value, deviation, **fields)


def expensive(value=100, deviation=1, **fields):
    return NoiseProfile(MetricKind.EXPENSIVE, value, deviation, 300, allowed_seconds=600, **fields)


def with_parts(total=(100,), **parts):
    """Thirty runs, in which the total and each part cycle through their own figures."""
    runs = []
    for index in range(30):
        figures = {name: cycle[index % len(cycle)] for name, cycle in parts.items()}
        runs.append(Reading(total[index % len(total)], parts=figures))
    return runs
