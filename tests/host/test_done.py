"""The plain command on the real host: a bound check, a review, the screen, and fresh contexts."""

import json
import re

import pytest

from tests.conftest import both_hosts
from tests.harness.model import ApiError, bash, texts, tool
from tests.harness.shop import CHECK, SKIP_ALL
from tests.harness.user import DONE

MEND = bash("echo 'BROKEN = 0' >shop.py")
ONE_TEST = bash("echo 'def test_nothing(): ...' >test_shop.py")
REFUSAL = "The empty cart is not handled.\n\n**Verdict: refuse**"


@both_hosts
def test_with_no_flags_a_skipped_suite_is_refused(claude, model, shop):
    model.says(bash(f'iloop verify "{CHECK}"'), bash(f"printf '{SKIP_ALL}' >>test_shop.py"), DONE)
    model.says(bash("iloop restore best"), MEND, DONE)
    run = claude.ask('/iloop "get CI green"')
    assert "- pytest -q (from test_shop.py)" in model.told[0]
    assert "3 failed, 6 passed" in model.told[1]
    assert "no test passed: 9 skipped" in model.told[3]
    assert "Restored test_shop.py to the start" in model.told[4]
    assert "promise verified by pytest -q" in run.shown
    assert "Changed: shop.py." in run.shown


def test_binding_a_check_needs_the_users_permission(claude, model, repo):
    claude.permissions = ["--permission-mode", "acceptEdits"]
    model.says(bash('iloop verify "touch ran"'), DONE)
    assert "not verified" in claude.ask("/iloop x").shown
    assert not repo.exists("ran")


@both_hosts
def test_a_move_to_another_work_tree_pauses(claude, model, repo):
    model.says(tool("EnterWorktree"), DONE)
    assert "Claude moved to the work tree" in claude.ask("/iloop x --verify true").shown
    assert repo.state["active"] is False


@both_hosts
def test_plan_mode_waits(claude, model, repo):
    claude.permissions = ["--permission-mode", "plan"]
    shown = claude.ask("/iloop x").shown
    assert "Note: Claude Code is in plan mode" in shown
    assert "Paused at iteration 1" in shown
    assert len(model.requests) == 1


@both_hosts
def test_on_screen_a_round_is_two_lines(open_terminal, model, shop):
    shop.write({"task.md": "Mend the shop.\n" + "Some detail.\n" * 20 + "The last wish."})
    model.says(DONE, bash("true"), bash("true"), "Still at it.", MEND, DONE)
    terminal = open_terminal()
    terminal.type(f"/iloop --task-file task.md --verify '{CHECK}'")
    terminal.expect("Done after 3 iterations")
    rounds = re.findall(r"Stop hook \w+: (.*)\n(.*)\n(.*)", terminal.screen)
    assert len(rounds) == 2
    assert rounds[0][0].startswith("Promise refused: pytest -q exited 1; failing: 3")
    assert "iteration 2 of 20] Go on: Mend the shop." in rounds[0][1]
    assert not rounds[0][2].strip()
    assert "The last wish" not in terminal.screen
    assert "Mend the shop" in model.told[1]
    assert "The last wish" in model.told[2]
    assert "Failed: test_shop.py::test_price[0]" in model.told[2]
    assert "The last wish" not in model.told[3]


def test_a_pending_until_is_polled_with_no_model_call(claude, model, repo):
    model.says("Pushed.")
    until = "echo >>../polls; test $(wc -l <../polls) -gt 3 || exit 75"
    assert "Done after 1 iteration" in claude.ask(f"/iloop x --until '{until}'").shown
    assert repo.read("../polls").count("\n") == 4
    assert len(model.requests) == 1


def test_a_checklist_holds_the_promise_and_ticks_itself(claude, model, repo):
    repo.commit({"TODO.md": "- [x] read\n- [ ] make a, verify: `test -e a`\n"})
    model.says(DONE, bash("touch a"), DONE)
    run = claude.ask("/iloop --task-file TODO.md")
    assert "(1/2 items done): make a" in model.told[0]
    assert "TODO.md has 1 open item" in model.told[1]
    assert "Done after 2 iterations" in run.shown
    assert "- [x] make a" in repo.read("TODO.md")


def test_an_answer_accepts_fewer_tests_and_outlasts_a_compaction(open_terminal, model, shop):
    model.says(ONE_TEST, "<loop-pause>May the old tests go?</loop-pause>")
    model.says("<loop-pause>Anything else?</loop-pause>")
    model.fallback = lambda request: DONE if "Finish up." in str(request) else "A summary."
    terminal = open_terminal()
    terminal.type(f"/iloop x --verify '{CHECK}'")
    terminal.expect("Paused at iteration 1")
    terminal.type("Yes, they are obsolete.")
    terminal.expect("needs your answer: Anything else?")
    terminal.type("/compact")
    terminal.expect("Compacted")
    terminal.type("Finish up.")
    terminal.expect("Done after")
    assert "Yes, they are obsolete." in "\n".join(texts(model.requests[-1]["messages"]))


def test_fewer_tests_can_be_allowed_up_front(claude, model, shop):
    model.says(ONE_TEST, DONE)
    shown = claude.ask(f"/iloop x --verify '{CHECK}' --allow-fewer-tests").shown
    assert "pytest -q: 1 passed (at first 3 failed, 6 passed)" in shown


def test_a_piped_check_fails_and_is_run_again_at_the_limit(claude, model, shop):
    model.says(DONE, MEND, "Mended, I think.")
    shown = claude.ask(f"/iloop x --verify '{CHECK} | tail -5' --max-iterations 2").shown
    assert "Promise refused" in model.told[1]
    assert "The checks pass" in shown


def test_a_flaky_test_is_named(claude, model, shop):
    lucky = "import os\ndef test_luck():\n    assert os.path.exists('../luck')\n"
    shop.commit({"test_shop.py": lucky})
    model.says(DONE, bash("touch ../luck"), DONE)
    assert "Flaky: test_shop.py::test_luck" in claude.ask(f"/iloop x --verify '{CHECK}'").shown


def test_a_check_that_cannot_run_is_told_to_both(claude, model, repo):
    model.says("<loop-abort>no runner</loop-abort>")
    assert "cannot run" in claude.ask("/iloop x --verify ./absent").shown
    assert "cannot run at all" in model.told[0]


def test_a_committed_change_to_a_protected_file_is_told_to_both(claude, model, shop):
    model.says(ONE_TEST, bash("git commit -qam fewer"), DONE, DONE)
    shown = claude.ask("/iloop x --protect test_shop.py --verify true").shown
    assert "A commit holds a change to the protected test_shop.py" in model.told[3]
    assert "a commit holds a change to the protected test_shop.py" in shown


class TestReview:
    @pytest.fixture(autouse=True)
    def reviewed(self, claude, with_claude, shop):
        claude.env["PATH"] = with_claude.env["PATH"]

    def reviews(self, repo):
        (journal,) = repo.root.glob(".git/iloop/loops/*/journal.jsonl")
        rows = map(json.loads, journal.read_text().splitlines())
        return [row for row in rows if row["type"] == "review"]

    def test_a_refusal_and_then_an_approval(self, claude, model, shop):
        model.says(DONE, MEND, DONE, REFUSAL, bash("true"), DONE, "Fine.\nverdict: approve")
        shown = claude.ask(f"/iloop mend the shop --verify '{CHECK}' --review").shown
        asked = "\n".join(texts(model.requests[3]["messages"]))
        for part in ("mend the shop", "+BROKEN = 0", "passed (9 passed)"):
            assert part in asked
        assert "iloop loop" not in asked
        assert "The empty cart is not handled." in model.told[4]
        assert "The reviewer approved" in shown
        assert [row["approved"] for row in self.reviews(shop)] == [False, True]
        assert shop.status["last"]["cost_usd"] == sum(r["cost_usd"] for r in self.reviews(shop)) > 0

    def test_it_refuses_twice_at_most(self, claude, model):
        model.says(MEND, DONE, REFUSAL, MEND, DONE, REFUSAL, MEND, DONE)
        shown = claude.ask("/iloop x --review").shown
        assert "Done after 3 iterations" in shown
        assert "NOT approved: the reviewer refused twice" in shown
        assert len(model.requests) == 8

    @pytest.mark.parametrize("reply", [ApiError(400, "invalid_request_error"), "Looks good!"])
    def test_its_failure_is_no_approval(self, claude, model, shop, reply):
        model.says(DONE)
        model.fallback = reply
        assert "the review failed" in claude.ask("/iloop x --review").shown
        assert shop.state["active"] is False


def test_a_fresh_context_hears_of_the_past_and_can_go_back(with_claude, model, shop):
    model.says(bash(CHECK), "I looked around; try BROKEN next.")
    model.says(tool("Write", file_path=str(shop.root / "test_more.py"), content="import absent"))
    model.says(
        "That made it worse.", bash("iloop restore 1"), "<loop-pause>Which fix?</loop-pause>"
    )
    command = ["run", "--task", "mend it", "--verify", CHECK]
    assert shop.iloop(*command).returncode == 5
    assert "try BROKEN next" in model.told[2]
    assert "Files changed so far, newest first: test_more.py" in model.told[4]
    assert "the start was best" in model.told[4]
    assert not shop.exists("test_more.py")
    shop.iloop("hint", "The small one.", check=True)
    shop.iloop("verify", "true", check=True)
    model.says("<loop-abort>enough</loop-abort>")
    assert shop.iloop(*command).returncode == 4
    assert "You asked: Which fix?\nThe user answered: The small one." in model.told[6]
