"""Gains, their intervals, and how both are worded."""

import random
import re

import pytest

from iloop.stats import figures
from iloop.stats.comparison import side_by_side
from iloop.stats.samples import Criteria
from tests.harness.scripted_runs import Script, deterministic, expensive, judge, noisy


def headline(profile, best, baseline=(100,)):
    return side_by_side(profile, Criteria(), Script(best, baseline), random.Random(0))


def numbers_in(text):
    return re.findall(r"\d[\d,.]*", text)


class TestTheInterval:
    # The critical values of Wilcoxon's signed-rank test, two-sided at 5%.
    @pytest.mark.parametrize(("pairs", "critical"), [(6, 0), (8, 3), (10, 8), (20, 52), (30, 137)])
    def test_it_cuts_as_many_averages_from_each_end_as_wilcoxons_table_says(self, pairs, critical):
        differences = [2.0**index for index in range(pairs)]
        averages = [(a + b) / 2 for a in differences for b in differences if a <= b]
        low, high = figures.of_differences(differences)
        assert sum(average < low for average in averages) == critical
        assert sum(average > high for average in averages) == critical

    def test_it_is_of_ratios_so_that_slow_pairs_weigh_no_more(self):
        result = headline(noisy(), [0.09, 900], [0.1, 1000])
        assert result.interval == pytest.approx([10, 10])

    @pytest.mark.parametrize(
        ("best", "baseline", "bounds"),
        [([-60, -70], [-50], [20, 40]), ([0, 10], [50], [80, 100])],
    )
    def test_it_is_of_differences_if_a_figure_is_not_positive(self, best, baseline, bounds):
        assert headline(noisy(), best, baseline).interval == pytest.approx(bounds)

    @pytest.mark.parametrize("middle", [20, 90])
    def test_it_always_holds_the_gain_that_is_shown_beside_it(self, middle):
        baseline = [10] * 4 + [100] + [1000] * 4
        candidate = [5] * 4 + [middle] + [500] * 4
        result = judge(noisy(deviation=100), candidate, baseline)
        assert result.gain == pytest.approx(100 - middle)
        assert result.interval[0] <= result.gain <= result.interval[1]

    def test_figures_that_are_worlds_apart_give_a_finite_one(self):
        result = headline(noisy(), [1e300], [1e-300])
        assert result.outcome == "worse"
        assert -1e15 < result.interval[0] <= result.interval[1] < 0


class TestTheFinalFigure:
    @pytest.mark.parametrize(
        ("profile", "best", "outcome"),
        [
            (deterministic(), [99.9], "better"),
            (deterministic(), [100], "same"),
            (deterministic(), [100.1], "worse"),
            (expensive(deviation=5), [89.9], "better"),
            (expensive(deviation=5), [90], "unproven"),
            (expensive(deviation=5), [110], "unproven"),
            (expensive(deviation=5), [110.1], "worse"),
            (noisy(deviation=5), [99, 98], "better"),
            (noisy(), [80, 105], "unproven"),
            (noisy(deviation=5), [101, 102], "worse"),
        ],
    )
    def test_it_claims_a_difference_only_beyond_the_noise(self, profile, best, outcome):
        assert headline(profile, best).outcome == outcome

    def test_a_noisy_metric_gets_eight_pairs_however_clear_the_gain(self):
        result = headline(noisy(), [1])
        assert len(result.candidate_samples) == len(result.incumbent_samples) == 8


class TestWording:
    @pytest.mark.parametrize(
        ("difference", "whole", "share"), [(5, 50, 10), (5, -50, 10), (-5, 0, -100), (0, 0, 0)]
    )
    def test_a_percentage_has_the_sign_of_the_difference(self, difference, whole, share):
        assert figures.percent(difference, whole) == share

    @pytest.mark.parametrize(
        ("value", "shown"),
        [(-1234567, "-1234567"), (-9999.7, "-9999.7"), (1234.56, "1235"), (2e20, "2e+20")],
    )
    def test_only_a_huge_figure_gets_an_exponent(self, value, shown):
        assert figures.figure(value) == shown

    @pytest.mark.parametrize(
        ("old", "new", "shown"),
        [
            (31.23456, 20.12345, ["31.23", "20.12"]),
            (1.23456789, 1.23456789, ["1.235", "1.235"]),
            (1.2345111, 1.2346111, ["1.2345", "1.2346"]),
            (1.0000000001, 1.0000000002, ["1.0000000001", "1.0000000002"]),
        ],
    )
    def test_a_change_gets_just_the_digits_that_show_it(self, old, new, shown):
        assert numbers_in(figures.describe_change(old, new)) == shown

    @pytest.mark.parametrize(
        ("gain", "shown"),
        [(0.004, "0.004"), (-0.06, "0.06"), (0.5, "0.5"), (-1234.56, "1,234.6")],
    )
    def test_a_gain_is_never_rounded_to_nothing(self, gain, shown):
        assert numbers_in(figures.describe_gain(gain)) == [shown]

    def test_a_gain_a_loss_and_no_change_are_told_apart(self, screen):
        said = {gain: figures.describe_gain(gain) for gain in (-0.5, 0, 0.5)}
        assert len(set(said.values())) == 3
        assert said == screen

    @pytest.mark.parametrize(
        ("old", "new", "maximize", "shown"),
        [
            (1, 0.25, False, "4.00×"),
            (2, 5, True, "2.50×"),
            (5, 0, False, ""),
            (-2, 5, True, ""),
        ],
    )
    def test_a_factor_is_given_only_between_positive_figures(self, old, new, maximize, shown):
        assert figures.describe_factor(old, new, maximize) == shown

    def test_the_better_direction_is_named(self, screen):
        said = {
            "maximize": figures.better_direction(True),
            "minimize": figures.better_direction(False),
        }
        assert said["maximize"] != said["minimize"]
        assert said == screen
