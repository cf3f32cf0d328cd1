"""From what was observed of an experiment to its verdict, and to the campaign's next state."""

import re
from copy import deepcopy
from dataclasses import replace

import pytest

from iloop.evaluate.commands import CommandFailed, Stage
from iloop.optimize.campaign import answers, verdict
from iloop.optimize.campaign.state import CampaignState, Counts, Status
from iloop.readers.reading import Reading
from iloop.stats.samples import Comparison, Outcome
from iloop.system.process.result import CommandResult
from tests.harness.scripted_runs import deterministic

GAINS = [Outcome.BETTER, Outcome.PART_BETTER]
MISSES = [Outcome.SAME, Outcome.WORSE, Outcome.UNPROVEN]
QUERY = {
    "median_ms": 5,
    "hash": "rows",
    "columns": ["id"],
    "ordered": True,
    "ordered_hash": "rows in order",
    "setup_effects": "",
    "reads_tables": True,
}


def failure(stage, exit_code=1):
    """An exit code of None is a timeout."""
    result = CommandResult("make", exit_code, 1, f"{stage} output", "", "", None)
    return CommandFailed(stage, f"the {stage} failed", result)


def comparison(outcome):
    return Comparison(outcome, 90, 100, 10, None, [90], [100], {}, [], reason="100 → 90")


def measured(outcome):
    return verdict.measured(comparison(outcome), deterministic(90), lines_saved=4)


def failed_build(fixes_used=0):
    return verdict.command_failed(failure(Stage.BUILD), None, fixes_used, verdict.BUILD_FIXES)


def failed_gate(outcome=Outcome.BETTER, fixes_used=0, fixes_allowed=2):
    return verdict.gate_failed(failure(Stage.GATE), comparison(outcome), fixes_used, fixes_allowed)


def numbers_in(text):
    return re.findall(r"\d+", text)


def campaign(**fields):
    fresh = CampaignState(Counts(), "cost", "", False, deterministic(), 100, 100, "old", "old")
    return replace(fresh, **fields)


def after(*verdicts):
    state = campaign()
    for each in verdicts:
        state = verdict.state_after(state, each, "new")
    return state


KEEP = measured(Outcome.BETTER)
DISCARD = measured(Outcome.WORSE)
CRASH = verdict.command_failed(failure(Stage.METRIC), None, 0, 0)
WITHDRAWN = verdict.withdrawn("the model stopped the loop")


class TestWithoutMeasuring:
    @pytest.mark.parametrize(
        ("changed", "protected", "repeats", "cause", "named"),
        [
            (["a.py"], ["bench.sh"], 4, "protected", "bench.sh"),
            ([], ["bench.sh"], None, "protected", "bench.sh"),
            ([], [], 4, "empty", ""),
            (["a.py"], [], 4, "repeat", "4"),
        ],
    )
    def test_the_first_reason_that_applies_discards(
        self, changed, protected, repeats, cause, named
    ):
        result = verdict.without_measuring(changed, protected, repeats)
        assert result.status is Status.DISCARD
        assert result.cause == cause
        assert named in result.reason

    def test_a_new_change_to_editable_files_has_to_be_measured(self):
        assert verdict.without_measuring(["a.py"], [], None) is None

    def test_a_withdrawn_experiment_is_discarded_unjudged(self):
        assert WITHDRAWN.status is Status.DISCARD
        assert WITHDRAWN.cause == "unjudged"


class TestAFailedCommand:
    def test_a_build_gets_three_tries_to_mend_it_and_then_crashes(self):
        results = [failed_build(fixes_used) for fixes_used in range(4)]
        assert [each.status for each in results] == ["rework", "rework", "rework", "crash"]
        assert {each.cause for each in results} == {"build"}
        assert {each.output for each in results} == {"build output"}
        assert numbers_in(results[1].reason) == ["2", "3"]

    def test_a_build_crashes_at_once_if_nobody_can_mend_it(self):
        assert verdict.command_failed(failure(Stage.BUILD), None, 0, 0).status is Status.CRASH

    @pytest.mark.parametrize("stage", Stage)
    def test_any_timeout_is_a_crash(self, stage):
        result = verdict.command_failed(failure(stage, exit_code=None), None, 0, 3)
        assert result.status is Status.CRASH
        assert result.cause == "timeout"

    def test_a_failed_metric_is_a_crash(self):
        result = verdict.command_failed(failure(Stage.METRIC), None, 0, 3)
        assert result.status is Status.CRASH
        assert result.cause == "metric"
        assert result.reason == "the metric failed"

    def test_a_crash_tells_of_a_red_gate_too(self):
        result = verdict.command_failed(failure(Stage.METRIC), failure(Stage.GATE), 0, 3)
        assert result.status is Status.CRASH
        assert "the metric failed" in result.reason and "the gate failed" in result.reason


class TestARedGate:
    @pytest.mark.parametrize("outcome", GAINS)
    def test_a_gain_gets_its_tries_to_mend_it_and_is_then_discarded(self, outcome):
        results = [failed_gate(outcome, fixes_used) for fixes_used in range(3)]
        assert [each.status for each in results] == ["rework", "rework", "discard"]
        assert {each.cause for each in results} == {"gate"}
        assert {each.output for each in results} == {"gate output"}
        assert all("the gate failed" in each.reason for each in results)
        assert numbers_in(results[0].reason) == ["100", "90", "1", "2"]

    def test_a_gain_is_discarded_at_once_if_no_rework_is_allowed(self):
        assert failed_gate(fixes_allowed=0).status is Status.DISCARD

    @pytest.mark.parametrize("outcome", [*MISSES, Outcome.NO_WORSE])
    def test_anything_else_is_discarded_and_smaller_code_is_too(self, outcome):
        result = failed_gate(outcome)
        assert result.status is Status.DISCARD
        assert result.cause == "gate"
        assert result.reason == "the gate failed"

    def test_the_figures_of_broken_code_never_become_the_best(self):
        state = after(failed_gate(fixes_allowed=0))
        assert state.best_value == 100
        assert state.best_version == "old"
        assert state.profile.value == 100


class TestAMeasuredExperiment:
    @pytest.mark.parametrize("outcome", GAINS)
    def test_a_gain_is_kept(self, outcome):
        result = measured(outcome)
        assert result.status is Status.KEEP
        assert result.cause == outcome.value
        assert result.reason == "100 → 90"

    def test_smaller_code_that_is_no_worse_is_kept_and_says_how_much_smaller(self):
        result = measured(Outcome.NO_WORSE)
        assert result.status is Status.KEEP
        assert sorted(numbers_in(result.reason)) == ["100", "4", "90"]

    @pytest.mark.parametrize("outcome", MISSES)
    def test_anything_else_is_discarded_and_too_little_evidence_is_too(self, outcome):
        result = measured(outcome)
        assert result.status is Status.DISCARD
        assert result.cause == outcome.value


def test_each_verdict_says_why(screen):
    verdicts = {
        "protected": verdict.without_measuring(["a.py"], ["bench.sh"], None),
        "empty": verdict.without_measuring([], [], None),
        "repeat": verdict.without_measuring(["a.py"], [], 4),
        "build to mend": failed_build(fixes_used=1),
        "crash with a red gate": verdict.command_failed(
            failure(Stage.METRIC), failure(Stage.GATE), 0, 3
        ),
        "gain to mend": failed_gate(),
        "gain never mended": failed_gate(fixes_used=2),
        "smaller code": measured(Outcome.NO_WORSE),
    }
    assert {case: each.reason for case, each in verdicts.items()} == screen


class TestTheNextState:
    def test_only_a_discard_or_a_crash_undoes_the_edit(self):
        assert {status for status in Status if status.undoes_the_edit} == {"discard", "crash"}

    def test_a_keep_becomes_the_best_and_leaves_the_reference(self):
        state = after(KEEP)
        assert state.best_value == 90
        assert state.best_version == "new"
        assert state.profile.value == 90
        assert state.reference_value == 100
        assert state.reference_version == "old"

    @pytest.mark.parametrize("miss", [DISCARD, CRASH, WITHDRAWN, failed_build(), failed_gate()])
    def test_nothing_else_changes_the_best(self, miss):
        state = after(miss)
        assert state.best_value == 100
        assert state.best_version == "old"

    def test_a_measured_discard_renews_the_profile_and_a_crash_leaves_it(self):
        assert after(DISCARD, CRASH).profile == DISCARD.profile

    @pytest.mark.parametrize("each", [KEEP, DISCARD, CRASH, WITHDRAWN, failed_build()])
    def test_the_earlier_state_is_left_as_it_was(self, each):
        before = campaign(counts=Counts(misses_in_a_row=2), gate_fixes=1)
        copy = deepcopy(before)
        verdict.state_after(before, each, "new")
        assert before == copy

    def test_each_verdict_is_counted_once(self, screen):
        counts = after(KEEP, DISCARD, CRASH, DISCARD, CRASH, DISCARD).counts
        assert (counts.experiments, counts.kept, counts.discarded, counts.crashed) == (6, 1, 3, 2)
        assert counts.describe() == screen
        assert counts.tokens == counts.cost_usd == 0

    def test_tries_to_mend_use_no_budget_and_builds_and_gates_have_their_own(self):
        state = after(failed_build(), failed_gate(), failed_build())
        assert state.counts == Counts()
        assert state.build_fixes == 2
        assert state.gate_fixes == 1
        assert state.fixes == 3

    @pytest.mark.parametrize("last", [KEEP, DISCARD, CRASH, WITHDRAWN])
    def test_the_next_experiment_gets_all_its_tries(self, last):
        assert after(failed_build(), failed_gate(), last).fixes == 0

    def test_discards_and_crashes_try_the_patience_until_a_keep(self):
        assert after(DISCARD, CRASH, DISCARD).counts.misses_in_a_row == 3
        assert after(DISCARD, CRASH, KEEP).counts.misses_in_a_row == 0

    def test_a_withdrawn_experiment_neither_tries_the_patience_nor_renews_it(self):
        assert after(DISCARD, WITHDRAWN).counts.misses_in_a_row == 1

    def test_five_crashes_in_a_row_are_too_many(self):
        assert not after(*[CRASH] * 4).counts.keeps_crashing()
        assert after(*[CRASH] * 5).counts.keeps_crashing()

    @pytest.mark.parametrize("between", [KEEP, DISCARD])
    def test_an_experiment_that_runs_breaks_a_row_of_crashes(self, between):
        assert not after(*[CRASH] * 4, between, *[CRASH] * 4).counts.keeps_crashing()

    def test_crashes_of_an_earlier_run_do_not_end_this_one(self):
        counts = after(*[CRASH] * 9).counts
        assert not counts.keeps_crashing(among_last=4)
        assert counts.keeps_crashing(among_last=5)


class TestProgress:
    def test_no_keep_shows_no_percentage(self, screen):
        said = campaign().describe()
        assert "%" not in said
        assert said == screen

    def test_keeps_are_measured_from_the_baseline(self, screen):
        said = after(KEEP).describe()
        assert "-10.0%" in said
        assert said == screen

    def test_keeps_on_both_sides_of_a_new_reference_multiply(self, screen):
        state = campaign(reference_at=3, earlier_ratio=0.5, reference_value=200, best_value=160)
        assert "-60.0%" in state.describe()
        assert state.describe() == screen

    def test_a_fall_below_a_negative_baseline_is_a_fall(self):
        assert "-20.0%" in campaign(reference_value=-10, best_value=-12).describe()

    def test_a_reference_of_zero_adds_nothing_to_the_earlier_keeps(self):
        assert campaign(reference_value=0, best_value=-5, earlier_ratio=0.5).ratio == 0.5


def why_wrong(baseline, **changes):
    expected = answers.of_query(Reading(5, fields=baseline))
    return answers.why_wrong(Reading(1, fields={**baseline, **changes}), expected)


class TestAnswers:
    @pytest.mark.parametrize("expected", [{}, {answers.CORRECTNESS: True}])
    def test_a_printed_failure_is_wrong_and_a_printed_pass_is_not(self, expected):
        assert "correctness: FAIL" in answers.why_wrong(Reading(1, correct=False), expected)
        assert not answers.why_wrong(Reading(1, correct=True), expected)

    def test_silence_is_wrong_only_if_the_baseline_printed_its_correctness(self, screen):
        assert not answers.why_wrong(Reading(1), {})
        why = answers.why_wrong(Reading(1), {answers.CORRECTNESS: True})
        assert "correctness:" in why
        assert why == screen

    def test_a_query_may_change_its_time(self):
        assert not why_wrong(QUERY, median_ms=1)

    def test_a_query_may_change_nothing_else(self, screen):
        said = {
            "rows": why_wrong(QUERY, hash="fewer", ordered_hash="fewer in order"),
            "columns": why_wrong(QUERY, columns=["key"]),
            "ordered": why_wrong(QUERY, ordered=False),
            "order": why_wrong(QUERY, ordered_hash="rows reversed"),
            "setup": why_wrong(QUERY, setup_effects="a delete"),
            "tables": why_wrong(QUERY, reads_tables=False),
        }
        assert all(said.values())
        assert len(set(said.values())) == len(said)
        assert said == screen

    def test_a_metric_that_stops_printing_the_answers_is_wrong(self):
        expected = answers.of_query(Reading(5, fields=QUERY))
        assert answers.why_wrong(Reading(1, fields={"median_ms": 1}), expected)

    def test_an_unordered_query_may_come_in_any_order(self):
        assert not why_wrong({**QUERY, "ordered": False}, ordered=True, ordered_hash="sorted")

    def test_a_query_that_read_no_table_may_start_to(self):
        assert not why_wrong({**QUERY, "reads_tables": False}, reads_tables=True)

    def test_only_what_the_baseline_printed_is_asked_for(self):
        assert not why_wrong({"hash": "rows", "median_ms": 5}, columns=["id"])

    @pytest.mark.parametrize("fields", [{"hash": "a commit"}, {"median_ms": 5, "columns": 80}])
    def test_a_metric_that_is_no_querys_may_print_the_same_names(self, fields):
        assert answers.of_query(Reading(5, fields=fields)) == {}
