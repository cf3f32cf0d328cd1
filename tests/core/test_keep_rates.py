"""How often changes of a known size are kept under seeded noise, as in docs/measuring.md.

A few hundred trials cannot resolve those figures, so each limit leaves room for chance.
"""

import random

import pytest

from benchmarks.noise import NOISES, SlowBuild, gaussian, phases, product, quiet, real, simulate
from iloop.stats.noise import detectable_gain
from tests.harness.scripted_runs import expensive, noisy


@pytest.mark.parametrize("noise", NOISES)
def test_an_expensive_no_op_is_rarely_kept_and_takes_about_one_run(noise):
    result = simulate("iloop, expensive", noise, 1, 600)
    assert result.kept < 2
    assert result.runs < 1.6


def test_an_expensive_metric_finds_about_a_quarter_of_ten_percent_gains():
    assert 18 < simulate("iloop, expensive", gaussian, 0.9, 400).kept < 35


def test_an_expensive_metric_finds_nearly_all_gains_of_a_quarter():
    assert simulate("iloop, expensive", gaussian, 0.75, 400).kept > 94


def test_an_expensive_remeasure_keeps_gains_and_not_no_ops():
    assert simulate("iloop, expensive and thorough", gaussian, 1, 400).kept < 1.5
    assert simulate("iloop, expensive and thorough", gaussian, 0.75, 200).kept > 96


def test_a_noisy_remeasure_keeps_gains_and_not_no_ops():
    assert simulate("iloop, thorough", gaussian, 1, 200).kept <= 1
    assert simulate("iloop, thorough", gaussian, 0.9, 100).kept >= 98


@pytest.mark.parametrize(
    ("rule", "profile"),
    [("iloop", noisy(deviation=5)), ("iloop, expensive", expensive(deviation=5))],
)
def test_the_gain_said_to_be_detectable_is_kept_nine_times_in_ten(rule, profile):
    gain = detectable_gain(profile) / 100
    assert simulate(rule, gaussian, 1 - gain, 150).kept >= 90
    assert simulate(rule, gaussian, 1 - gain / 2, 150).kept < 85


def test_a_gain_in_one_part_of_four_is_kept():
    assert simulate("iloop, 4 parts", gaussian, (0.8, 1, 1, 1), 100).kept > 87


def test_a_gain_in_one_part_is_rarely_bought_with_an_equal_loss_in_another():
    assert simulate("iloop, 4 parts", real, (0.8, 1.2, 1, 1), 200).kept < 10


def test_smaller_code_is_kept_if_a_quiet_metric_stays_level():
    assert simulate("iloop, smaller code", quiet, 1, 150).kept > 91


@pytest.mark.parametrize("rule", ["iloop, smaller code", "iloop, smaller code, expensive"])
def test_smaller_code_is_rarely_kept_if_it_is_three_percent_slower(rule):
    assert simulate(rule, gaussian, 1.03, 300).kept < 3.5


@pytest.mark.parametrize("noise", [phases, real])
def test_a_machine_that_changes_speed_during_slow_builds_rarely_makes_a_keep(noise):
    assert simulate("iloop, slow build", noise, 1, 600).kept < 1.5
    assert simulate("iloop, slow build", noise, 0.9, 100).kept > 60


def test_a_gain_is_kept_though_only_a_few_builds_fit_in_the_time():
    rng = random.Random(0)
    seconds_for_a_pair = SlowBuild.swap_seconds + 18
    keeps = product(allowed_seconds=6 * seconds_for_a_pair)
    assert keeps(SlowBuild(quiet, (0.9,), rng))
