"""The rule for a noisy metric, on scripted runs. The incumbent reads 100 unless a test says not."""

import random
from collections import Counter

import pytest

from iloop.readers.reading import Reading
from iloop.stats.comparison import compare
from iloop.stats.samples import Criteria
from tests.harness.scripted_runs import OutOfRuns, Script, judge, noisy, with_parts

WON = 90
LOST = 101
LEVEL = [WON, WON, LOST]  # These three pairs leave the score where it was.
TWO_PARTS = {"a": 100, "b": 100}


def time_for(pairs, **fields):
    return noisy(seconds=1, allowed_seconds=2 * pairs, **fields)


def chance_that_a_no_op_is_kept():
    """Exact, if each pair is an even bet. Runs with as many wins and pairs are followed as one."""
    kept = 0
    chances = {(): 1}
    while chances:
        examples = {}
        undecided = Counter()
        for earlier, chance in chances.items():
            for runs in ((*earlier, WON), (*earlier, LOST)):
                script = Script(runs, [100], most_runs=2 * len(runs))
                try:
                    comparison, _ = compare(noisy(), Criteria(), script, random.Random(0))
                    kept += comparison.keeps * chance / 2
                except OutOfRuns:
                    undecided[examples.setdefault(runs.count(WON), runs)] += chance / 2
        chances = undecided
    return kept


class TestTheScore:
    def test_a_no_op_passes_as_rarely_as_the_docs_work_out(self):
        assert 100 * chance_that_a_no_op_is_kept() == pytest.approx(1.29, abs=0.01)

    def test_nine_wins_are_a_keep(self, screen):
        result = judge(noisy(), [WON])
        assert (result.outcome, result.pairs) == ("better", 9)
        assert result.reason == screen

    @pytest.mark.parametrize("not_won", [100, LOST])
    def test_a_pair_that_is_not_won_takes_two_wins_to_make_up(self, not_won):
        result = judge(noisy(), [not_won] + [WON] * 29)
        assert (result.outcome, result.pairs) == ("better", 12)
        assert "11" in result.reason and "12" in result.reason

    def test_two_losses_at_the_start_are_too_little_to_call_it_worse(self, screen):
        result = judge(noisy(), [LOST])
        assert (result.outcome, result.pairs) == ("unproven", 2)
        assert result.reason == screen
        assert result.interval[0] < 0 < result.interval[1]

    def test_a_candidate_can_come_back_from_one_point_above_the_floor(self):
        assert judge(noisy(), [WON, LOST, LOST] + [WON] * 27).keeps

    def test_six_points_are_enough_at_the_thirtieth_pair(self):
        result = judge(noisy(), LEVEL * 8 + [WON] * 6)
        assert result.keeps
        assert result.pairs == 30

    def test_runs_stop_once_passing_is_out_of_reach(self):
        result = judge(noisy(), LEVEL)
        assert result.outcome == "unproven"
        assert result.pairs == 27

    def test_a_pair_is_won_by_over_a_quarter_of_the_minimum_gain(self):
        assert judge(noisy(), [97.9, 80, 80], min_gain=8).keeps
        assert not judge(noisy(), [98, 80, 80], min_gain=8).keeps

    def test_the_medians_must_differ_by_one_percent_unless_the_user_says_otherwise(self):
        assert judge(noisy(), [99]).keeps
        assert judge(noisy(), [99.1]).outcome == "same"
        assert judge(noisy(), [99.1], min_gain=0).keeps

    def test_a_passed_score_whose_median_falls_short_is_called_the_same(self, screen):
        result = judge(noisy(), [99.5, 99.5, 80])
        assert (result.outcome, result.pairs) == ("same", 30)
        assert result.reason == screen

    def test_the_mean_may_be_level_but_no_worse(self, screen):
        assert judge(noisy(), [140, WON, WON, WON, WON]).keeps
        refused = judge(noisy(), [141, WON, WON, WON, WON])
        assert refused.outcome == "unproven"
        assert refused.reason == screen

    def test_a_failed_score_whose_interval_rules_out_the_minimum_gain_is_called_the_same(self):
        assert judge(noisy(), [99.5] * 4 + [100.1] * 4).outcome == "same"

    def test_a_loss_that_the_interval_shows_is_called_worse(self):
        result = judge(noisy(), [99.5, 99.5] + [102] * 28, thorough=True)
        assert result.outcome == "worse"
        assert result.interval[1] < 0

    @pytest.mark.parametrize(
        ("deviation", "candidate", "outcome"),
        [
            (1, [103.1], "worse"),
            (1, [103], "unproven"),
            (1, [150, 103], "unproven"),
            (0.1, [102.1], "worse"),
            (0.1, [102], "unproven"),
        ],
    )
    def test_two_losses_are_called_worse_only_if_both_are_large(
        self, deviation, candidate, outcome
    ):
        assert judge(noisy(deviation=deviation), candidate).outcome == outcome

    def test_pairs_stop_when_the_time_allowed_is_used(self):
        result = judge(time_for(15), LEVEL)
        assert result.outcome == "unproven"
        assert result.pairs == 15

    def test_a_shortage_of_time_does_not_lower_the_bar(self):
        assert not judge(time_for(17), LEVEL * 3 + [WON] * 8).keeps

    def test_a_fair_coin_orders_the_pairs(self):
        rng = random.Random(0)
        first_runs = ""
        for _ in range(100):
            script = Script([LOST], [100])
            compare(noisy(), Criteria(), script, rng)
            first_runs += script.order[::2]
        assert 0.4 < first_runs.count("c") / len(first_runs) < 0.6


class TestARemeasure:
    def test_it_passes_at_fourteen_points(self):
        result = judge(noisy(), [WON], thorough=True)
        assert result.keeps
        assert result.pairs == 14

    def test_it_fails_at_ten_points_down(self):
        assert judge(noisy(), [LOST], thorough=True).pairs == 5

    def test_it_takes_up_to_sixty_pairs(self):
        result = judge(noisy(), LEVEL * 16 + [WON] * 12, thorough=True)
        assert result.keeps
        assert result.pairs == 60

    def test_its_landslide_takes_six_pairs(self):
        assert judge(noisy(), [10], thorough=True).pairs == 6


class TestALandslide:
    @pytest.mark.parametrize(("candidate", "maximize"), [(75, False), (125, True)])
    def test_a_quarter_better_is_kept_after_three_pairs(self, candidate, maximize):
        result = judge(noisy(), [candidate], maximize=maximize)
        assert result.outcome == "better"
        assert result.pairs == 3

    def test_the_candidates_worst_run_counts(self):
        assert judge(noisy(), [74, 75.1, 74]).pairs == 9
        assert judge(noisy(), [126, 124.9, 126], maximize=True).pairs == 9

    def test_the_incumbents_best_run_counts(self):
        assert judge(noisy(), [75], [100, 99, 100]).pairs == 9
        assert judge(noisy(), [125], [100, 101, 100], maximize=True).pairs == 9

    def test_the_stored_figure_counts(self):
        assert judge(noisy(99), [75], [100]).pairs == 9

    def test_the_lead_must_be_over_three_times_the_known_noise(self):
        assert judge(noisy(deviation=9.9), [70]).pairs == 3
        assert judge(noisy(deviation=10), [70]).pairs == 9

    def test_the_lead_must_be_over_three_times_the_candidates_own_spread(self):
        assert judge(noisy(), [70, 60.1]).pairs == 3
        assert judge(noisy(), [70, 60]).pairs == 9

    def test_the_minimum_gain_still_holds(self):
        assert not judge(noisy(), [60], min_gain=50).keeps

    def test_it_is_kept_even_when_there_is_time_for_one_pair_only(self):
        assert judge(time_for(1), [10]).keeps


class TestOnePart:
    @pytest.mark.parametrize(("count", "pairs"), [(2, 12), (4, 13), (16, 16)])
    def test_the_bar_rises_with_the_number_of_parts(self, count, pairs):
        parts = {f"p{index}": 100 for index in range(count)}
        result = judge(noisy(parts=parts), [Reading(100, parts={**parts, "p1": 80})])
        assert result.outcome == "part_better"
        assert result.better_parts == ["p1"]
        assert result.parts == {**parts, "p1": 80}
        assert result.pairs == pairs

    def test_the_reason_names_the_part(self, screen):
        assert judge(noisy(parts=TWO_PARTS), with_parts(a=[100], b=[80])).reason == screen

    def test_a_win_is_over_five_percent(self):
        assert judge(noisy(parts=TWO_PARTS), with_parts(a=[94.9], b=[100])).keeps
        assert not judge(noisy(parts=TWO_PARTS), with_parts(a=[95], b=[100])).keeps

    def test_a_part_gets_no_lower_bar_at_the_last_pair(self):
        runs = with_parts(a=LEVEL * 6 + [WON] * 12, b=[100], c=[100], d=[100])
        assert not judge(noisy(parts=dict.fromkeys("abcd", 100)), runs).keeps

    def test_a_part_can_come_back_from_a_small_loss(self):
        runs = with_parts(a=[105] + [WON] * 29, b=[100])
        assert judge(noisy(parts=TWO_PARTS), runs).keeps

    def test_a_part_can_come_back_from_a_large_loss_that_leaves_its_score_level(self):
        incumbent = with_parts(a=[100, 200] + [100] * 28, b=[100])
        runs = with_parts(a=[90, 180, 150] + [WON] * 27, b=[100])
        assert judge(noisy(parts=TWO_PARTS), runs, incumbent).keeps

    def test_a_part_that_starts_far_behind_gets_no_more_runs(self):
        runs = with_parts(a=[106] + [WON] * 29, b=[100])
        assert judge(noisy(parts=TWO_PARTS), runs).pairs == 2

    def test_a_part_fails_a_point_sooner_than_the_total(self):
        runs = with_parts(a=[WON, LOST, LOST] + [WON] * 27, b=[100])
        assert judge(noisy(parts=TWO_PARTS), runs).pairs == 3

    def test_a_part_whose_bad_runs_make_its_mean_worse_is_no_gain(self):
        runs = with_parts(a=[WON] * 5 + [900] + [WON] * 24, b=[100])
        assert not judge(noisy(parts=TWO_PARTS), runs).keeps

    def test_a_part_that_its_interval_shows_to_be_worse_stops_the_keep(self, screen):
        result = judge(noisy(parts=TWO_PARTS), with_parts(a=[80], b=[100.6]))
        assert result.outcome == "worse"
        assert result.better_parts == ["a"]
        assert result.reason == screen

    def test_a_total_that_its_interval_shows_to_be_worse_stops_the_keep(self, screen):
        result = judge(noisy(parts=TWO_PARTS), with_parts([101], a=[80], b=[100]))
        assert result.outcome == "worse"
        assert result.reason == screen

    def test_a_small_loss_that_its_interval_does_not_show_does_not_stop_the_keep(self):
        assert judge(noisy(parts=TWO_PARTS), with_parts(a=[80], b=[101, 101, 99])).keeps

    def test_a_loss_of_half_the_minimum_gain_does_not_stop_the_keep(self):
        assert judge(noisy(parts=TWO_PARTS), with_parts(a=[80], b=[100.5])).keeps

    @pytest.mark.parametrize(
        ("other", "outcome"),
        [
            ([105.1, 105.1, 70], "worse"),
            ([105, 105, 70], "part_better"),
            ([110] * 7 + [70] * 5, "part_better"),
            ([110] * 7 + [100] + [70] * 4, "part_better"),
        ],
    )
    def test_five_percent_behind_with_two_thirds_of_the_pairs_lost_is_worse(self, other, outcome):
        result = judge(noisy(parts=TWO_PARTS), with_parts(a=[80], b=other))
        assert result.pairs == 12
        assert result.outcome == outcome

    def test_a_total_that_is_about_to_pass_is_waited_for(self):
        runs = with_parts(LEVEL * 2 + [WON] * 24, a=[80], b=[100])
        result = judge(noisy(parts=TWO_PARTS), runs)
        assert result.outcome == "better"
        assert result.better_parts == ["a"]

    @pytest.mark.parametrize(("affordable", "pairs"), [(30, 18), (15, 15)])
    def test_a_total_that_stays_level_is_not_waited_for_to_the_end(self, affordable, pairs):
        result = judge(time_for(affordable, parts=TWO_PARTS), with_parts(LEVEL, a=[80], b=[100]))
        assert result.outcome == "part_better"
        assert result.pairs == pairs

    def test_a_part_does_not_excuse_a_total_whose_mean_is_worse(self):
        runs = with_parts([900] + [WON] * 29, a=[80], b=[100])
        assert not judge(noisy(parts=TWO_PARTS), runs).keeps

    def test_a_better_total_names_the_parts_that_are_clearly_better(self):
        parts = {"clear": 100, "small": 100, "unsure": 100}
        runs = with_parts([WON], clear=[80], small=[96], unsure=[70, 100])
        assert judge(noisy(parts=parts), runs).better_parts == ["clear"]

    def test_a_landslide_names_the_parts_that_made_it(self):
        runs = with_parts([50], a=[WON], b=[100])
        assert judge(noisy(parts={"a": 100, "b": 1000}), runs).better_parts == ["b"]

    def test_a_landslide_in_the_total_needs_none_in_a_part(self):
        result = judge(noisy(parts=TWO_PARTS), with_parts([50], a=[WON], b=[WON]))
        assert result.outcome == "better"
        assert result.better_parts == []

    def test_a_landslide_in_one_part_alone_is_no_shortcut(self):
        assert judge(noisy(parts=TWO_PARTS), with_parts(a=[10], b=[100])).pairs == 12

    def test_a_part_is_kept_when_the_total_gains_under_the_minimum(self):
        runs = with_parts([99.5], a=[80], b=[100])
        assert judge(noisy(parts=TWO_PARTS), runs).outcome == "part_better"


class TestSmallerCode:
    def test_level_runs_are_kept_at_the_tenth_pair(self, screen):
        result = judge(noisy(), [100], accept_no_worse=True)
        assert (result.outcome, result.pairs) == ("no_worse", 10)
        assert result.reason == screen

    def test_a_real_gain_is_still_called_better(self):
        assert judge(noisy(), [WON], accept_no_worse=True).outcome == "better"

    def test_the_interval_must_rule_out_a_loss_of_two_percent(self):
        assert judge(noisy(), [101.9, 101.9, 99, 99, 99], accept_no_worse=True).keeps
        assert not judge(noisy(), [104.5, 99.9], accept_no_worse=True).keeps

    @pytest.mark.parametrize(("candidate", "pairs"), [(100.4, 30), (101, 10)])
    def test_the_interval_must_not_show_a_smaller_loss(self, candidate, pairs):
        result = judge(noisy(), [candidate], accept_no_worse=True)
        assert not result.keeps
        assert result.pairs == pairs

    def test_the_mean_may_be_worse_by_two_percent_at_most(self):
        assert judge(noisy(), [100] * 9 + [119], accept_no_worse=True).keeps
        assert not judge(noisy(), [100] * 9 + [121], accept_no_worse=True).keeps

    def test_a_doubt_at_the_tenth_pair_is_looked_at_again_at_the_twentieth(self):
        result = judge(noisy(), [100, 105, 105] + [100] * 27, accept_no_worse=True)
        assert result.outcome == "no_worse"
        assert result.pairs == 20

    def test_a_median_that_is_over_two_percent_behind_gets_no_second_look(self):
        result = judge(noisy(), [103, 103, 90], accept_no_worse=True)
        assert result.outcome == "unproven"
        assert result.pairs == 10

    def test_a_large_loss_is_given_up_at_once(self):
        result = judge(noisy(), [150], accept_no_worse=True)
        assert result.outcome == "worse"
        assert result.pairs == 2

    def test_the_last_pair_that_time_allows_is_a_look_too(self):
        result = judge(time_for(17), [100, 105, 105] + [100] * 27, accept_no_worse=True)
        assert result.outcome == "no_worse"
        assert result.pairs == 17

    def test_too_few_pairs_for_an_interval_show_nothing(self):
        assert not judge(time_for(5), [100], accept_no_worse=True).keeps
        assert judge(time_for(6), [100], accept_no_worse=True).keeps
