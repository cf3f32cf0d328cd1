"""What a round leads to: an end, a pause or another round."""

from unittest.mock import ANY

import pytest

from iloop.loop.decision import Assessment, decide, limit
from iloop.loop.signals import Signals
from iloop.loop.state.history import EndReason
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import HostLimits, Loop, LoopOptions, Phase, Progress
from iloop.optimize.campaign.bindings import Bindings

NO_SIGNAL = Signals()
PROMISE = Signals(promised=True)
ANY_HOST = HostLimits(prompt_characters=10_000, idle_rounds=0)
HOST_THAT_DROPS_IDLE_ROUNDS = HostLimits(prompt_characters=10_000, idle_rounds=8)
TARGET_REACHED = End(EndReason.DONE, "the target was reached")
OUT_OF_PATIENCE = End(EndReason.PATIENCE, "patience ran out")
FOREIGN_EDIT = Pause("a file of yours changed")


def loop_with(iteration=1, progress=None, bindings=None, **options):
    return Loop(
        iteration=iteration,
        options=LoopOptions(**options),
        progress=progress or Progress(),
        bindings=bindings,
    )


def decided(loop=None, signals=NO_SIGNAL, checks_passed=None, host=ANY_HOST, **assessment):
    return decide(loop or loop_with(), signals, Assessment(**assessment), checks_passed, host)


def test_an_ordinary_round_leads_to_another():
    assert decided() is None


class TestSignals:
    def test_an_abort_wins_over_everything(self):
        signals = Signals(abort="no disk", pause="a key", promised=True)
        result = decided(loop_with(iteration=20), signals, checks_passed=True, pause=FOREIGN_EDIT)
        assert result.reason is EndReason.ABORTED
        assert "no disk" in result.why

    def test_an_empty_abort_still_ends_the_loop(self):
        assert decided(signals=Signals(abort="")).reason is EndReason.ABORTED

    def test_a_pause_wins_over_a_promise_and_a_limit_and_ends_with_a_reply(self):
        signals = Signals(pause="a key", promised=True)
        result = decided(loop_with(iteration=20), signals, checks_passed=True)
        assert result == Pause(ANY, Phase.QUESTION)
        assert "a key" in result.why

    def test_an_empty_pause_still_pauses(self):
        assert decided(signals=Signals(pause="")) == Pause(ANY, Phase.QUESTION)

    def test_a_question_is_quoted_as_one(self):
        pause = decided(signals=Signals(pause="May I drop the table?"))
        assert pause == Pause(ANY, Phase.QUESTION)
        assert "May I drop the table?" in pause.why

    @pytest.mark.parametrize("signals", [PROMISE, Signals(pause="a key")])
    def test_the_works_own_pause_wins_over_the_models_promise_or_pause(self, signals):
        assert decided(signals=signals, checks_passed=True, pause=FOREIGN_EDIT) == FOREIGN_EDIT

    @pytest.mark.parametrize("signals", [Signals(wrong_promise=True), Signals(mentioned="promise")])
    def test_a_wrong_or_mentioned_promise_does_nothing(self, signals):
        assert decided(signals=signals) is None


class TestProof:
    def test_a_promise_whose_checks_pass_finishes(self):
        result = decided(loop_with(verify=["pytest", "mypy"]), PROMISE, checks_passed=True)
        assert result == End(EndReason.DONE, ANY)
        assert "pytest" in result.why and "mypy" in result.why

    def test_a_promise_whose_check_fails_is_refused(self):
        assert decided(loop_with(verify=["pytest"]), PROMISE, checks_passed=False) is None

    def test_a_promise_with_no_check_finishes_and_is_called_unverified(self, screen):
        result = decided(signals=PROMISE)
        assert result.reason is EndReason.DONE
        assert result.why == screen

    @pytest.mark.parametrize("checks_passed", [None, True])
    def test_an_objection_refuses_a_promise(self, checks_passed):
        objection = "a protected file changed"
        assert decided(signals=PROMISE, checks_passed=checks_passed, objection=objection) is None

    def test_a_passing_verify_finishes_nothing_without_a_promise(self):
        assert decided(loop_with(verify=["pytest"]), checks_passed=True) is None

    def test_a_passing_until_finishes_without_a_promise(self):
        result = decided(loop_with(until="make ci"), checks_passed=True)
        assert result == End(EndReason.DONE, ANY)
        assert "make ci" in result.why

    @pytest.mark.parametrize("checks_passed", [None, False])
    def test_a_promise_cannot_stand_in_for_until(self, checks_passed):
        assert decided(loop_with(until="make ci"), PROMISE, checks_passed) is None

    def test_success_in_the_last_iteration_is_success(self):
        result = decided(loop_with(iteration=20), PROMISE, end=OUT_OF_PATIENCE)
        assert result.reason is EndReason.DONE

    def test_a_refused_promise_in_the_last_iteration_meets_the_limit(self):
        result = decided(loop_with(iteration=20, verify=["pytest"]), PROMISE, checks_passed=False)
        assert result.reason is EndReason.MAX_ITERATIONS


class TestTheWorksOwnEnd:
    @pytest.mark.parametrize("checks_passed", [None, True])
    def test_a_reached_target_wins_over_a_limit(self, checks_passed):
        result = decided(loop_with(iteration=20), checks_passed=checks_passed, end=TARGET_REACHED)
        assert result == TARGET_REACHED

    def test_a_failed_check_disproves_a_reached_target(self):
        assert decided(checks_passed=False, end=TARGET_REACHED) is None

    def test_a_failed_check_does_not_renew_patience(self):
        assert decided(checks_passed=False, end=OUT_OF_PATIENCE) == OUT_OF_PATIENCE


class TestLimits:
    def test_the_last_iteration_ends_the_loop(self):
        assert decided(loop_with(iteration=4, max_iterations=5)) is None
        result = decided(loop_with(iteration=5, max_iterations=5))
        assert result == End(EndReason.MAX_ITERATIONS, ANY)
        assert "5" in result.why

    @pytest.mark.parametrize("iteration", [1, 7])
    def test_a_limit_of_one_holds_even_if_it_was_set_late(self, iteration):
        result = decided(loop_with(iteration, max_iterations=1))
        assert result.reason is EndReason.MAX_ITERATIONS

    def test_a_campaigns_iterations_are_its_budget(self):
        result = decided(loop_with(iteration=8, max_iterations=8, bindings=Bindings()))
        assert result == End(EndReason.BUDGET, ANY)
        assert "8" in result.why

    def test_a_try_to_mend_uses_no_budget(self):
        loop = loop_with(iteration=8, max_iterations=8, bindings=Bindings())
        assert decided(loop, counts=False) is None

    @pytest.mark.parametrize("counts", [True, False])
    @pytest.mark.parametrize(
        ("option", "spent", "allowed", "shown"),
        [
            ("max_time", "seconds", 1, "1"),
            ("max_tokens", "tokens", 5000, "5,000"),
            ("max_budget_usd", "cost_usd", 0.5, "$0.5"),
        ],
    )
    def test_time_tokens_and_money_end_any_round_that_reaches_them(
        self, option, spent, allowed, shown, counts
    ):
        def after_spending(amount):
            loop = loop_with(progress=Progress(**{spent: amount}), **{option: allowed})
            return decided(loop, counts=counts)

        assert after_spending(0.99 * allowed) is None
        assert after_spending(allowed).reason == option
        assert shown in after_spending(2 * allowed).why

    def test_zero_is_no_limit(self):
        progress = Progress(seconds=1e9, tokens=10**9, cost_usd=1e9)
        assert limit(loop_with(10**9, progress, max_iterations=0), counts=True) is None

    def test_a_limit_ends_a_loop_that_would_otherwise_pause_as_stalled(self):
        result = decided(loop_with(iteration=20, progress=Progress(idle_rounds=3)))
        assert result.reason is EndReason.MAX_ITERATIONS


class TestStalls:
    def test_three_rounds_without_a_tool_pause(self):
        assert decided(loop_with(progress=Progress(idle_rounds=2))) is None
        result = decided(loop_with(progress=Progress(idle_rounds=3)))
        assert result == Pause(ANY, counts=True)
        assert "3" in result.why

    def test_three_rounds_that_are_the_same_pause(self):
        assert decided(loop_with(progress=Progress(same_rounds=2))) is None
        result = decided(loop_with(progress=Progress(same_rounds=3)))
        assert result == Pause(ANY, counts=True)
        assert "3" in result.why

    def test_a_limit_of_one_pauses_at_the_first_idle_round(self):
        assert decided(loop_with(progress=Progress(idle_rounds=1), max_stalls=1))

    def test_a_limit_of_one_needs_two_rounds_to_call_them_the_same(self):
        assert decided(loop_with(progress=Progress(same_rounds=1), max_stalls=1)) is None
        assert decided(loop_with(progress=Progress(same_rounds=2), max_stalls=1))

    def test_zero_is_no_limit(self):
        progress = Progress(idle_rounds=99, same_rounds=99)
        assert decided(loop_with(progress=progress, max_stalls=0)) is None

    @pytest.mark.parametrize("max_stalls", [0, 50])
    def test_the_hosts_limit_on_idle_rounds_holds_whatever_the_user_chose(self, max_stalls):
        def after(idle_rounds):
            loop = loop_with(progress=Progress(idle_rounds=idle_rounds), max_stalls=max_stalls)
            return decided(loop, host=HOST_THAT_DROPS_IDLE_ROUNDS)

        assert after(7) is None
        assert after(8) == Pause(ANY, counts=True)
        assert "8" in after(8).why

    @pytest.mark.parametrize("counts", [True, False])
    @pytest.mark.parametrize("progress", [Progress(idle_rounds=3), Progress(same_rounds=3)])
    def test_a_stalled_round_uses_an_iteration_if_it_would_have_anyway(self, progress, counts):
        assert decided(loop_with(progress=progress), counts=counts).counts == counts


def test_each_end_and_pause_says_why(screen):
    def after_spending(**options):
        return decided(
            loop_with(progress=Progress(seconds=7200, tokens=9000, cost_usd=1), **options)
        )

    results = {
        "abort": decided(signals=Signals(abort="no disk")),
        "empty abort": decided(signals=Signals(abort="")),
        "pause": decided(signals=Signals(pause="a key")),
        "empty pause": decided(signals=Signals(pause="")),
        "question": decided(signals=Signals(pause="May I drop the table?")),
        "verified promise": decided(loop_with(verify=["pytest", "mypy"]), PROMISE, True),
        "until": decided(loop_with(until="make ci"), checks_passed=True),
        "iterations": decided(loop_with(iteration=5, max_iterations=5)),
        "budget": decided(loop_with(iteration=8, max_iterations=8, bindings=Bindings())),
        "time": after_spending(max_time=3600),
        "tokens": after_spending(max_tokens=5000),
        "money": after_spending(max_budget_usd=0.5),
        "idle rounds": decided(loop_with(progress=Progress(idle_rounds=3))),
        "same rounds": decided(loop_with(progress=Progress(same_rounds=3))),
    }
    assert {case: result.why for case, result in results.items()} == screen
