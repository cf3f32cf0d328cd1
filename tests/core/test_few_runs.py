"""The rule for a deterministic or expensive metric, on scripted runs. The stored figure is 100."""

import pytest

from iloop.readers.reading import Reading
from tests.harness.scripted_runs import deterministic, expensive, judge, with_parts

TWO_PARTS = {"a": 100, "b": 100}


def tied(*nestings):
    return [Reading(100, fields={"nesting": nesting}) for nesting in nestings]


def judge_tie(candidate, incumbent, **criteria):
    """The stored nesting is 3."""
    profile = deterministic(ties=[3])
    return judge(profile, candidate, incumbent, tie_breakers=("nesting",), **criteria)


class TestADeterministicMetric:
    def test_a_win_is_run_before_and_after_the_incumbent(self, screen):
        result = judge(deterministic(), [99.999])
        assert result.outcome == "better"
        assert result.order == "cic"
        assert result.reason == screen

    def test_no_change_takes_one_run(self, screen):
        result = judge(deterministic(), [100])
        assert (result.outcome, result.order) == ("same", "c")
        assert result.reason == screen

    def test_the_rounding_of_a_sum_is_no_gain(self):
        assert judge(deterministic(0.1 + 0.2), [0.3]).outcome == "same"

    def test_one_in_a_trillion_is_a_gain(self):
        assert judge(deterministic(10**12), [10**12 - 1]).outcome == "better"

    def test_a_gain_of_exactly_the_minimum_is_not_lost_to_rounding(self):
        assert judge(deterministic(1), [0.9], min_gain=10).keeps
        assert not judge(deterministic(1), [0.9001], min_gain=10).keeps

    def test_its_stored_figure_needs_no_renewal(self):
        assert judge(deterministic(age=50), [100]).order == "c"

    def test_a_loss_is_confirmed_by_running_the_incumbent(self):
        result = judge(deterministic(), [101])
        assert (result.outcome, result.order) == ("worse", "ci")

    def test_a_seeming_loss_is_a_gain_if_the_incumbent_has_become_worse_still(self):
        assert judge(deterministic(), [110], [120]).outcome == "better"

    def test_a_loss_in_one_slow_run_is_unproven(self):
        result = judge(deterministic(seconds=300), [101])
        assert (result.outcome, result.order) == ("unproven", "c")

    @pytest.mark.parametrize(("incumbent", "outcome"), [(120, "better"), (80, "worse")])
    def test_an_incumbent_that_has_moved_is_run_twice(self, incumbent, outcome):
        result = judge(deterministic(), [90], [incumbent])
        assert result.outcome == outcome
        assert result.order == "cici"
        assert result.next_profile.is_deterministic

    @pytest.mark.parametrize(("candidate", "incumbent"), [([90, 91], [100]), ([90], [101, 99])])
    def test_runs_that_disagree_start_the_comparison_again(self, candidate, incumbent, screen):
        result = judge(deterministic(), candidate, incumbent)
        assert result.keeps
        assert result.next_profile.kind == "noisy"
        assert len(result.candidate_samples) == len(result.incumbent_samples) == 9
        assert result.reason == screen

    def test_slow_runs_that_disagree_make_it_expensive_and_a_small_lead_unproven(self):
        profile = deterministic(seconds=300, allowed_seconds=600)
        result = judge(profile, [99, 98])
        assert result.outcome == "unproven"
        assert result.next_profile.kind == "expensive"

    def test_smaller_code_is_kept_if_the_figure_is_level_or_slightly_better(self):
        assert judge(deterministic(), [100], accept_no_worse=True).outcome == "no_worse"
        assert judge(deterministic(), [99], min_gain=5, accept_no_worse=True).outcome == "no_worse"
        assert judge(deterministic(), [100.001], accept_no_worse=True).outcome == "worse"


class TestATie:
    def test_the_reason_names_what_broke_it(self, screen):
        reason = judge_tie(tied(2), tied(3)).reason
        assert "nesting" in reason
        assert reason == screen

    def test_tie_breakers_run_the_same_way_as_the_metric(self):
        assert judge_tie(tied(4), tied(3), maximize=True).outcome == "better"
        assert judge_tie(tied(2), tied(3), maximize=True).outcome == "worse"

    def test_both_runs_of_the_candidate_must_win_it(self):
        assert not judge_tie(tied(2, 3), tied(3)).keeps
        assert not judge_tie(tied(4, 3), tied(3), maximize=True).keeps

    def test_it_is_broken_against_the_incumbent_as_it_is_now(self):
        result = judge_tie(tied(2), tied(1))
        assert result.outcome == "worse"
        assert result.order == "cici"

    def test_a_gain_under_the_minimum_is_no_tie(self):
        candidate = [Reading(99, fields={"nesting": 2})]
        assert judge_tie(candidate, tied(3), min_gain=5).outcome == "same"

    def test_smaller_code_does_not_excuse_losing_it(self):
        assert judge_tie(tied(4), tied(3), accept_no_worse=True).outcome == "worse"


class TestAnExpensiveMetric:
    @pytest.mark.parametrize(
        ("candidate", "outcome", "order"),
        [
            (110.1, "better", "cic"),
            (110, "unproven", "c"),
            (90, "unproven", "c"),
            (50, "unproven", "c"),
        ],
    )
    def test_a_difference_must_be_over_twice_the_deviation(self, candidate, outcome, order):
        result = judge(expensive(deviation=5), [candidate], maximize=True)
        assert result.outcome == outcome
        assert result.order == order

    def test_a_loss_beside_a_fresh_run_of_the_incumbent_is_worse(self):
        assert judge(expensive(age=3), [110]).outcome == "worse"

    def test_a_fall_must_be_about_twice_the_deviation_too(self):
        assert judge(expensive(deviation=5), [90]).keeps
        assert not judge(expensive(deviation=5), [91]).keeps

    def test_an_outlier_in_the_baseline_does_not_hide_a_tenfold_gain(self):
        assert judge(expensive(deviation=60), [10]).keeps

    def test_a_small_figure_is_judged_like_a_large_one(self):
        assert judge(expensive(0.1, 0.06), [0.01]).keeps

    def test_the_second_run_must_win_too(self):
        result = judge(expensive(), [80, 99])
        assert result.outcome == "unproven"
        assert result.order == "cic"

    def test_one_bad_run_of_two_is_no_proof_of_a_loss(self):
        assert judge(expensive(), [80, 120]).outcome == "unproven"

    def test_one_good_run_of_the_incumbent_is_no_proof_of_a_loss(self):
        assert judge(expensive(), [90], [110, 80]).outcome == "unproven"

    def test_the_fresh_figure_must_be_beaten_too(self):
        result = judge(expensive(), [97.5], [98.5])
        assert result.outcome == "unproven"
        assert result.order == "ci"

    def test_the_stored_figure_must_be_beaten_too(self):
        assert not judge(expensive(), [97, 99], [102]).keeps

    @pytest.mark.parametrize(
        ("incumbent", "order"), [(104, "cic"), (104.1, "cici"), (95.9, "cici")]
    )
    def test_an_incumbent_that_has_moved_by_over_two_deviations_is_run_twice(
        self, incumbent, order
    ):
        result = judge(expensive(deviation=2), [80], [incumbent])
        assert result.keeps
        assert result.order == order

    def test_an_incumbent_that_has_caught_up_ends_the_comparison(self):
        assert judge(expensive(), [80], [80]).order == "ci"

    def test_the_reference_is_renewed_after_three_experiments_without_one(self):
        profile = expensive()
        orders = []
        for _ in range(8):
            result = judge(profile, [110])
            orders.append(result.order)
            profile = result.next_profile
        assert orders == ["c", "c", "c", "ci"] * 2

    def test_a_renewed_reference_shows_a_gain_on_a_machine_that_has_slowed(self):
        assert judge(expensive(age=3), [130], [150]).keeps

    def test_a_clear_gain_under_the_minimum_is_called_the_same(self, screen):
        result = judge(expensive(deviation=0.1), [99.5])
        assert result.outcome == "same"
        assert result.reason == screen

    @pytest.mark.parametrize(("candidate", "outcome"), [(105.1, "better"), (105, "unproven")])
    def test_a_remeasure_alternates_seven_runs_and_asks_for_one_deviation(self, candidate, outcome):
        result = judge(expensive(deviation=5), [candidate], maximize=True, thorough=True)
        assert result.outcome == outcome
        assert result.order == "cicicic"

    def test_a_remeasure_goes_on_after_a_bad_start(self):
        assert judge(expensive(), [150], thorough=True).order == "cicicic"

    @pytest.mark.parametrize(("candidate", "outcome"), [(99.9, "no_worse"), (100, "unproven")])
    def test_smaller_code_must_rule_out_a_loss_of_two_percent(self, candidate, outcome):
        assert judge(expensive(), [candidate], accept_no_worse=True).outcome == outcome


class TestOnePart:
    def test_it_must_be_over_five_percent_better(self):
        profile = deterministic(parts={"a": 1, "b": 1})
        assert judge(profile, with_parts(a=[0.949], b=[1])).outcome == "part_better"
        assert judge(profile, with_parts(a=[0.95], b=[1])).outcome == "same"

    def test_the_five_percent_come_on_top_of_that_parts_own_noise(self):
        profile = expensive(deviation=20, parts=TWO_PARTS, part_deviations={"a": 2, "b": 20})
        assert judge(profile, with_parts(a=[90.9], b=[100])).outcome == "part_better"
        assert judge(profile, with_parts(a=[91], b=[100])).outcome == "unproven"

    def test_the_reason_names_the_part(self, screen):
        result = judge(deterministic(parts=TWO_PARTS), with_parts(a=[100], b=[80]))
        assert result.better_parts == ["b"]
        assert result.reason == screen

    @pytest.mark.parametrize(("total", "other"), [(100, 101), (101, 100)], ids=["part", "total"])
    def test_nothing_else_may_be_worse(self, total, other, screen):
        result = judge(deterministic(parts=TWO_PARTS), with_parts([total], a=[80], b=[other]))
        assert (result.outcome, result.better_parts) == ("worse", ["a"])
        assert result.reason == screen

    def test_a_loss_within_the_other_parts_noise_does_not_stop_the_keep(self):
        profile = expensive(parts=TWO_PARTS, part_deviations={"a": 1, "b": 5})
        assert judge(profile, with_parts(a=[80], b=[110])).keeps
        assert not judge(profile, with_parts(a=[80], b=[110.1])).keeps

    def test_it_is_kept_when_the_total_gains_under_the_minimum(self):
        runs = with_parts([99.5], a=[80], b=[100])
        assert judge(deterministic(parts=TWO_PARTS), runs, min_gain=1).outcome == "part_better"

    def test_a_better_total_is_kept_whatever_its_parts_do(self):
        result = judge(deterministic(parts=TWO_PARTS), with_parts([90], a=[50], b=[130]))
        assert result.outcome == "better"
        assert result.better_parts == ["a"]
