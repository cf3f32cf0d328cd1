"""What the baseline learns of a metric, and what each comparison adds to that."""

import itertools
from statistics import median, stdev

import pytest

from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading
from iloop.stats.figures import describe_change
from iloop.stats.noise import calibrate, detectable_gain
from tests.harness.scripted_runs import deterministic, expensive, judge, noisy, with_parts


def calibrated(runs, allowed_seconds=600, tie_breakers=()):
    measure = itertools.cycle(runs).__next__
    return calibrate(measure(), measure, allowed_seconds, tie_breakers)


def timed(figures, seconds=0):
    return [Reading(figure, seconds=seconds) for figure in figures]


class TestTheBaseline:
    @pytest.mark.parametrize(
        ("figures", "seconds", "runs"),
        [
            ([100], 0, 5),
            ([100], 7.5, 4),
            ([100], 300, 2),
            ([100], 200, 3),
            ([100], 601, 2),
            ([100, 101], 0, 7),
            ([100, 101], 6, 5),
            ([100, 101], 601, 3),
        ],
    )
    def test_it_takes_two_to_seven_runs_and_fewer_if_they_are_slow(self, figures, seconds, runs):
        assert len(calibrated(timed(figures, seconds)).samples) == runs

    def test_a_short_timeout_shortens_it(self):
        assert len(calibrated(timed([100, 101], 1), allowed_seconds=4).samples) == 4

    def test_no_time_limit_does_not_shorten_it(self):
        assert len(calibrated(timed([100, 101], 1), allowed_seconds=0).samples) == 7

    @pytest.mark.parametrize(("seconds", "kind"), [(20, "noisy"), (20.1, "expensive")])
    def test_a_varying_metric_is_expensive_if_fifteen_pairs_do_not_fit(self, seconds, kind):
        assert calibrated(timed([100, 101], seconds)).kind == kind

    @pytest.mark.parametrize("odd_run", range(5))
    def test_any_one_run_that_disagrees_makes_the_metric_noisy(self, odd_run):
        figures = [100] * 7
        figures[odd_run] = 101
        profile = calibrated(timed(figures))
        assert profile.kind == "noisy"
        assert profile.value == 100
        assert profile.deviation > 0

    def test_a_part_that_varies_under_a_steady_total_makes_the_metric_noisy(self):
        profile = calibrated(with_parts(steady=[7], varying=[10, 11, 12]))
        assert profile.kind == "noisy"
        assert profile.parts == {"steady": 7, "varying": 11}
        assert profile.deviation_of("steady") == 0
        assert profile.deviation_of("varying") > 0

    def test_a_cold_first_run_does_not_inflate_the_deviation(self):
        warm = [98, 99, 100, 100, 101, 102]
        profile = calibrated(timed([900, *warm]))
        assert profile.deviation == pytest.approx(stdev(warm), rel=0.1)

    def test_every_one_of_a_few_runs_counts_towards_the_deviation(self):
        figures = [100, 101, 130]
        assert calibrated(timed(figures, 300)).deviation == pytest.approx(stdev(figures))

    def test_a_tie_breaker_is_found_in_any_case(self):
        profile = calibrated([Reading(1, fields={"LOC": 7})], tie_breakers=["Loc"])
        assert profile.ties == [7]

    @pytest.mark.parametrize("fields", [{}, {"loc": "many"}, {"loc": float("nan")}])
    def test_a_tie_breaker_must_be_a_finite_number(self, fields):
        with pytest.raises(NoReading, match=r"\bloc\b"):
            calibrated([Reading(1, fields=fields)], tie_breakers=["loc"])

    def test_what_is_said_of_a_missing_tie_breaker(self, screen):
        with pytest.raises(NoReading) as refusal:
            calibrated([Reading(1)], tie_breakers=["loc"])
        assert str(refusal.value) == screen

    def test_the_gain_said_to_be_detectable_is_never_under_the_minimum(self):
        assert detectable_gain(noisy(deviation=0)) == 1


class TestAfterAComparison:
    @pytest.mark.parametrize("profile", [deterministic(), noisy(), expensive()])
    def test_a_keep_stores_the_candidates_figure(self, profile):
        result = judge(profile, [80])
        assert result.next_profile.value == 80
        assert result.next_profile.kind == profile.kind

    def test_a_discard_stores_the_incumbents_fresh_figure(self):
        assert judge(noisy(), [150], [102]).next_profile.value == 102

    def test_a_keep_brings_its_own_deviation(self):
        figures = [10, 11, 12]
        assert judge(noisy(deviation=5), figures).next_profile.deviation == stdev(figures)

    def test_a_discard_renews_the_deviation_only_from_seven_pairs_or_more(self):
        profile = noisy(deviation=50)
        five_pairs = judge(profile, [90, 110, 110, 90, 110], [99, 100, 101])
        assert five_pairs.pairs == 5
        assert five_pairs.next_profile.deviation == 50
        seven_pairs = judge(profile, [90, 90, 90, 110, 110, 110, 110], [99, 100, 101])
        assert seven_pairs.pairs == 7
        assert seven_pairs.next_profile.deviation < 2

    def test_two_runs_do_not_replace_an_expensive_metrics_deviation(self):
        result = judge(expensive(deviation=5), timed([50, 50.1], 300))
        assert result.next_profile.kind == "expensive"
        assert result.next_profile.deviation == 5

    def test_faster_code_makes_an_expensive_metric_noisy(self):
        assert judge(expensive(), timed([5], 15)).next_profile.kind == "noisy"

    def test_slower_runs_make_a_noisy_metric_expensive(self):
        profile = noisy(seconds=1, allowed_seconds=600)
        assert judge(profile, [150], timed([100], 60)).next_profile.kind == "expensive"

    @pytest.mark.parametrize(
        ("profile", "incumbent", "is_told"),
        [
            (deterministic(), [100], False),
            (deterministic(), [100.1], True),
            (noisy(deviation=2), [106], False),
            (noisy(deviation=2), [106.1], True),
            (noisy(deviation=2), [93.9], True),
            (noisy(deviation=0.1), [103], False),
            (noisy(deviation=0.1), [103.1], True),
            (noisy(), [100, 120, 120], False),
            (noisy(), [100, 80, 80], False),
            (noisy(), [101, 120, 120], True),
            (noisy(), [99, 80, 80], True),
        ],
    )
    def test_the_verdict_says_when_the_incumbent_has_clearly_moved(
        self, profile, incumbent, is_told
    ):
        result = judge(profile, [10], incumbent)
        move = describe_change(profile.value, median(result.incumbent_samples))
        assert (move in result.reason) == is_told

    def test_what_it_says_of_the_move(self, screen):
        assert judge(noisy(), [10], [120]).reason == screen
