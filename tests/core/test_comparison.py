"""When a change counts as really better."""

import itertools
import json
import random
from statistics import median

import pytest

from benchmarks import noise
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading
from iloop.stats import noise as profiles
from iloop.stats.comparison import compare, side_by_side
from iloop.stats.figures import describe_change, figure
from iloop.stats.noise import MetricKind, NoiseProfile, detectable_gain
from iloop.stats.samples import Criteria, Side
from iloop.system import stored

TIES = ("max_nesting", "loc")


def source(*values, seconds=0.0):
    """Yields the values in turn, for ever."""
    readings = [v if isinstance(v, Reading) else Reading(v, seconds=seconds) for v in values]
    return itertools.cycle(readings).__next__


def wavering(value, deviation=1.0, seconds=0.0):
    rng = random.Random(value)
    return lambda: Reading(rng.gauss(value, deviation), seconds=seconds)


class Sources(noise.InTurn):
    def __init__(self, incumbent, candidate):
        self.sources = {Side.INCUMBENT: incumbent, Side.CANDIDATE: candidate}

    def measure(self, side):
        return self.sources[side]()


def calibrate(measure, *arguments):
    return profiles.calibrate(measure(), measure, *arguments)


def judged(incumbent, candidate, profile=None, **criteria):
    """The comparison, with the next profile as an attribute."""
    profile = profile or calibrate(incumbent, 600, criteria.get("tie_breakers", ()))
    sampler = Sources(incumbent, candidate)
    result, profile = compare(profile, Criteria(**criteria), sampler, random.Random(1))
    written = json.dumps([stored.dump(result), stored.dump(profile)], allow_nan=False)
    assert stored.load(NoiseProfile, json.loads(written)[1]) == profile
    result.profile = profile
    return result


def runs(result):
    return len(result.candidate_samples) + len(result.incumbent_samples)


def tells_of_a_move(result, profile):
    """Whether the reason sets the incumbent's stored figure beside its fresh one."""
    return describe_change(profile.value, median(result.incumbent_samples)) in result.reason


def in_parts(small, large, deviation=0.0):
    rng = random.Random(small + large)

    def measure():
        parts = {"small": rng.gauss(small, deviation / 500), "large": rng.gauss(large, deviation)}
        return Reading(sum(parts.values()), parts=parts)

    return measure


def test_a_share_of_the_benchmark_meets_every_target():
    # 300 trials cannot resolve 0.2%, so each limit gets room for chance.
    for what, measured, lowest, highest in noise.targets(300):
        assert lowest - 3 <= measured <= highest + 1, what
    assert noise.simulate("one run beats the stored best", noise.real, 1, 300).kept > 40


def test_calibration_tells_the_three_kinds_apart():
    steady, noisy = calibrate(source(5), 600), calibrate(wavering(100, seconds=1), 600)
    slow = calibrate(wavering(100, seconds=300), 600)
    assert (steady.kind, noisy.kind, slow.kind) == ("deterministic", "noisy", "expensive")
    assert len(slow.samples) == 3
    assert calibrate(wavering(100, seconds=300), 0).kind == "noisy"
    assert detectable_gain(steady) == 0 < detectable_gain(noisy) < detectable_gain(slow)


def test_a_deterministic_loss_takes_two_runs_and_a_win_must_repeat():
    loss, win = judged(source(100), source(101)), judged(source(100), source(99))
    assert (loss.outcome, runs(loss), loss.profile.value) == ("worse", 2, 100)
    assert (win.outcome, runs(win), win.profile.value) == ("better", 3, 99)
    assert (win.incumbent, win.candidate, win.gain) == (100, 99, 1)


def test_a_lucky_80_does_not_hide_a_true_90():
    lucky = judged(source(100), source(80, *[100] * 99))
    assert not lucky.keeps
    assert lucky.profile.kind == "noisy"
    assert judged(source(100), source(90), lucky.profile).keeps


@pytest.mark.parametrize(
    ("candidate", "outcome"),
    [
        ((15, 3, 45), "better"),
        ((18, 2, 70), "better"),
        ((18, 3, 61), "better"),
        ((18, 3, 64), "same"),
        ((18, 4, 10), "worse"),
        ((19, 1, 20), "worse"),
    ],
)
def test_ties_are_broken_in_order(candidate, outcome):
    def complexity(value, *others):
        return source(Reading(value, fields=dict(zip(TIES, others))))

    result = judged(complexity(18, 3, 64), complexity(*candidate), tie_breakers=TIES)
    assert result.outcome == outcome
    assert result.profile.ties == list(candidate[1:] if result.keeps else (3, 64))


@pytest.mark.parametrize(("deviation", "seconds"), [(0, 0), (0.1, 0), (0.1, 300)])
class TestEveryKind:
    @pytest.mark.parametrize(("old", "new"), [(0, -5), (5, 0), (-10, -20), (100, 90)])
    def test_direction_with_zero_and_negative_figures(self, deviation, seconds, old, new):
        sides = wavering(old, deviation, seconds), wavering(new, deviation, seconds)
        lower, higher = judged(*sides), judged(*sides, maximize=True)
        assert lower.outcome == "better"
        assert higher.outcome == ("unproven" if seconds else "worse")
        assert lower.gain > 0 > higher.gain

    def test_a_machine_that_sped_up_is_no_gain(self, deviation, seconds):
        profile = calibrate(wavering(100, deviation, seconds), 600)
        now = wavering(70, deviation, seconds)
        result = judged(now, now, profile)
        assert not result.keeps
        assert tells_of_a_move(result, profile)
        assert result.profile.value == pytest.approx(70, abs=1)

    @pytest.mark.parametrize("step", [-2, 2])
    def test_steady_drift_is_no_gain(self, deviation, seconds, step):
        profile = calibrate(wavering(100, deviation, seconds), 600)
        now = source(*range(90, 90 + 200 * step, step), seconds=seconds)
        assert not judged(now, now, profile).keeps

    def test_a_gain_under_the_minimum_is_not_kept(self, deviation, seconds):
        sides = wavering(100, deviation, seconds), wavering(96, deviation, seconds)
        assert judged(*sides, min_gain=3).keeps
        too_small = judged(*sides, min_gain=5)
        assert too_small.outcome == "same"
        assert " 5%" in too_small.reason

    def test_smaller_code_needs_only_to_be_no_worse(self, deviation, seconds):
        old, slower = wavering(100, deviation, seconds), wavering(103, deviation, seconds)
        assert judged(old, old, accept_no_worse=True).outcome == "no_worse"
        assert not judged(old, slower, accept_no_worse=True).keeps
        assert not judged(old, old).keeps

    def test_a_remeasure_gathers_more(self, deviation, seconds):
        sides = wavering(100, deviation, seconds), wavering(90, deviation, seconds)
        thorough = judged(*sides, thorough=True)
        assert thorough.keeps
        assert runs(thorough) >= 1.5 * runs(judged(*sides))

    def test_the_headline(self, deviation, seconds):
        baseline, best = wavering(100, deviation, seconds), wavering(50, deviation, seconds)
        profile = calibrate(best, 600)
        result = side_by_side(profile, Criteria(), Sources(baseline, best), random.Random(1))
        assert result.gain == pytest.approx(50, abs=1)
        assert not tells_of_a_move(result, profile)
        if profile.kind == "noisy":
            assert 49 < result.interval[0] < result.gain < result.interval[1] < 51
        else:
            assert (runs(result), result.interval) == (2, None)


def test_the_headline_interval_covers_the_truth():
    rng, profile = random.Random(0), NoiseProfile(MetricKind.NOISY, 1)
    machines = (noise.Machine(noise.outliers, (0.8,), rng) for _ in range(300))
    intervals = [side_by_side(profile, Criteria(), m, rng).interval for m in machines]
    assert sum(low <= 20 <= high for low, high in intervals) >= 0.93 * 300


def test_an_expensive_reference_is_renewed_when_the_machine_slows():
    profile = calibrate(wavering(100, seconds=300), 600)
    old, new = wavering(150, seconds=300), wavering(130, seconds=300)
    for _ in range(3):
        profile = judged(old, old, profile).profile
    assert judged(old, new, profile).keeps


def test_a_tenfold_gain_takes_six_runs():
    result = judged(wavering(100, 5), wavering(10, 0.5))
    assert (result.outcome, runs(result)) == ("better", 6)


def test_pairs_stay_within_the_time_allowed():
    old = wavering(100, 20, seconds=20)
    assert runs(judged(old, old, accept_no_worse=True, thorough=True)) * 20 <= 600


def test_a_typical_gain_with_dreadful_runs_is_not_kept():
    result = judged(wavering(100), source(90, 90, 900, 90, 90, 90, 90, 90))
    assert result.outcome == "unproven"
    assert result.gain == pytest.approx(10, abs=1)


def test_a_part_shows_a_gain_that_the_total_hides():
    result = judged(in_parts(1, 1000, 5), in_parts(0.8, 1000, 5))
    assert (result.outcome, result.better_parts) == ("part_better", ["small"])
    assert not judged(in_parts(1, 1000, 5), in_parts(0.97, 1000, 5)).keeps


@pytest.mark.parametrize("deviation", [0, 5])
def test_a_part_is_not_bought_with_another(deviation):
    result = judged(in_parts(1, 1000, deviation), in_parts(0.8, 1030, deviation))
    assert (result.outcome, result.better_parts) == ("worse", ["small"])


def test_a_missing_part_is_no_reading():
    partial = Reading(1, parts={"small": 1})
    with pytest.raises(NoReading, match="bench_large"):
        judged(in_parts(1, 1000), source(partial))
    with pytest.raises(NoReading, match="bench_large"):
        calibrate(source(partial, in_parts(1, 1000)()), 0)


def test_figures_are_short_but_tell_a_change_apart():
    shown = [figure(value) for value in (31.2345, 18.0, 1234567, 0.00012345678, -0.0, 9999.7)]
    assert shown == ["31.23", "18", "1234567", "0.0001235", "0", "9999.7"]
    reason = judged(source(0.99791), source(0.99789)).reason
    assert "0.99791" in reason and "0.99789" in reason
