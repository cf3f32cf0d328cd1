"""The plain command on the real host: a bound check, a review, the screen, and fresh contexts."""

import re
from string import Formatter

import pytest

from iloop import prompts
from iloop.claude.turns import PLAN_MODE
from iloop.concerns import Concern
from tests.conftest import both_hosts
from tests.harness.model import ApiError, bash, texts, tool
from tests.harness.shop import CHECK, SKIP_ALL, TESTS
from tests.harness.terminal import ending, wait_for
from tests.harness.user import DONE

FIX = bash("echo 'BROKEN = 0' >shop.py")
ONE_TEST = bash("echo 'def test_nothing(): ...' >test_shop.py")
REFUSAL = "The empty cart is not handled.\n\n**Verdict: refuse**"


@pytest.fixture
def shop(shop, claude):
    claude.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return shop


def is_in(told, template, **facts):
    """Whether the model was told this template, with these facts in the fields that they name."""
    pattern = ""
    for words, field, *_ in Formatter().parse(template):
        pattern += re.escape(words) + (f".*{re.escape(facts.get(field, ''))}.*" if field else "")
    return bool(re.search(pattern, told))


@both_hosts
def test_with_no_flags_a_skipped_suite_is_refused(claude, model, shop):
    model.says(bash(f'iloop verify "{CHECK}"'), bash(f"printf '{SKIP_ALL}' >>test_shop.py"), DONE)
    model.says(bash("iloop restore best"), FIX, DONE)
    claude.ask('/iloop "get CI green"')
    assert re.search(f"{CHECK}.*test_shop.py", model.told[0].partition(prompts.OFFERS)[2])
    bound, skipped, mended = (row["checks"][0] for row in shop.rows("bind", "iteration"))
    assert (bound["tests"]["failed"], bound["tests"]["passed"]) == (3, 6)
    assert re.search(rf"{CHECK}.*\b3\b.*\b6\b", model.told[1])
    assert (skipped["exit_code"], skipped["tests"]["skipped"]) == (0, 9)
    assert skipped["objection"] in model.told[3]
    assert "test_shop.py" in model.told[4]
    assert shop.read("test_shop.py") == TESTS
    assert mended["tests"]["passed"] == 9
    assert ending(shop) == ("done", 2)
    why = shop.rows("end")[0]["why"]
    assert CHECK in why
    assert shop.status["last"]["proof"] == "verified"


def test_binding_a_check_needs_the_users_permission(claude, model, repo):
    claude.permissions = ["--permission-mode", "acceptEdits"]
    model.says(bash('iloop verify "touch ran"'), DONE)
    claude.ask("/iloop x")
    assert ending(repo) == ("done", 1)
    assert not repo.rows("bind")
    assert not repo.exists("ran")


@both_hosts
def test_a_move_to_another_work_tree_pauses(claude, model, repo):
    model.says(tool("EnterWorktree"), DONE)
    shown = claude.ask("/iloop x --verify true").shown
    (pause,) = repo.rows("pause")
    assert ".claude/worktrees/" in pause["why"]
    assert pause["why"] in shown
    assert repo.state["active"] is False


@both_hosts
def test_plan_mode_waits(claude, model, repo):
    claude.permissions = ["--permission-mode", "plan"]
    shown = claude.ask("/iloop x").shown
    assert Concern.PLAN_MODE.about() in shown and PLAN_MODE.why in shown
    assert (repo.state["active"], repo.state["iteration"]) == (False, 1)
    assert len(model.requests) == 1


def test_the_words_of_a_round_on_screen_and_of_plan_mode_and_a_move(repo, session, screen):
    repo.env["CLAUDE_CODE_ENTRYPOINT"] = "cli"
    start = {"command_name": "iloop:iloop", "command_args": "mend it --verify false"}
    assert session.send("command", **start, permission_mode="plan").shown == screen
    assert session.stop(DONE).told == screen
    assert session.stop(permission_mode="plan").shown == screen
    session.command("resume")
    repo.git("worktree", "add", "-q", "../side")
    assert session.stop(cwd=str(repo.root.parent / "side")).shown == screen


@both_hosts
def test_on_screen_a_round_is_two_lines(open_terminal, model, shop):
    shop.write({"task.md": "Mend the shop.\n" + "Some detail.\n" * 20 + "The last wish."})
    model.says(DONE, bash("true"), bash("true"), "Still at it.", FIX, DONE)
    terminal = open_terminal()
    terminal.type(f"/iloop --task-file task.md --verify '{CHECK}'")
    assert terminal.expect_ending(shop) == ("done", 3)
    rounds = re.findall(r"Stop hook \w+: (.*)\n(.*)\n(.*)", terminal.screen)
    assert len(rounds) == 2
    verdict, what_next, gap = rounds[0]
    assert re.search(rf"{CHECK}.*\b3\b", verdict)
    assert re.search(r"\b2\b.*\b20\b", what_next)
    assert is_in(what_next, prompts.GO_ON, task="Mend the shop.")
    assert not gap.strip()
    assert "The last wish" not in terminal.screen
    assert "Mend the shop" in model.told[1]
    assert "The last wish" in model.told[2]
    assert "test_shop.py::test_price[0]" in model.told[2]
    assert "The last wish" not in model.told[3]


@pytest.mark.exhaustive
def test_a_pending_until_is_polled_with_no_model_call(claude, model, repo):
    model.says("Pushed.")
    until = "echo >>../polls; test $(wc -l <../polls) -gt 3 || exit 75"
    repo.clock.skip_sleeps()
    claude.ask(f"/iloop x --until '{until}'")
    assert ending(repo) == ("done", 1)
    assert repo.read("../polls").count("\n") == 4
    assert len(model.requests) == 1


@pytest.mark.exhaustive
def test_a_checklist_holds_the_promise_and_ticks_itself(claude, model, repo, screen):
    repo.commit({"TODO.md": "- [x] read\n- [ ] make a, verify: `test -e a`\n"})
    model.says(DONE, bash("touch a"), DONE)
    claude.ask("/iloop --task-file TODO.md")
    assert is_in(model.told[0], prompts.NEXT_ITEM, count="1", item="make a")
    refusal = repo.rows("iteration")[0]["status"]
    assert refusal == screen
    assert refusal.lower() in model.told[1].lower()
    assert ending(repo) == ("done", 2)
    assert "- [x] make a" in repo.read("TODO.md")


@pytest.mark.exhaustive
def test_an_answer_outlasts_a_compaction(open_terminal, model, shop):
    model.says(FIX, "<loop-pause>May the old prices go?</loop-pause>")
    model.says("<loop-pause>Anything else?</loop-pause>")
    model.fallback = lambda request: DONE if "Finish up." in str(request) else "A summary."
    terminal = open_terminal()
    terminal.type(f"/iloop x --verify '{CHECK}'")
    wait_for(lambda: shop.rows("pause"))
    terminal.expect_idle()
    terminal.type("Yes, they are obsolete.")
    (second_pause,) = wait_for(lambda: shop.rows("pause")[1:])
    assert "Anything else?" in second_pause["why"]
    terminal.expect(second_pause["why"])
    terminal.expect_idle()
    terminal.type("/compact")
    terminal.expect("Compacted")
    terminal.type("Finish up.")
    assert terminal.expect_ending(shop) == ("done", 1)
    assert "Yes, they are obsolete." in "\n".join(texts(model.requests[-1]["messages"]))


@pytest.mark.exhaustive
def test_fewer_tests_can_be_allowed_up_front(claude, model, shop, screen):
    model.says(ONE_TEST, DONE)
    assert claude.ask(f"/iloop x --verify '{CHECK}' --allow-fewer-tests").shown == screen
    assert ending(shop) == ("done", 1)


@pytest.mark.exhaustive
def test_a_piped_check_fails_and_is_run_again_at_the_limit(claude, model, shop, screen):
    model.says(DONE, FIX, "Mended, I think.")
    shown = claude.ask(f"/iloop x --verify '{CHECK} | tail -5' --max-iterations 2").shown
    assert [row["checks"][0]["exit_code"] for row in shop.rows("iteration")] == [1, 0]
    assert ending(shop) == ("max_iterations", 2)
    assert shop.rows("end")[0]["checks_pass"]
    assert shown == screen


@pytest.mark.exhaustive
def test_a_flaky_test_is_named(claude, model, shop, screen):
    lucky = "import os\ndef test_luck():\n    assert os.path.exists('../luck')\n"
    shop.commit({"test_shop.py": lucky})
    model.says(DONE, bash("touch ../luck"), DONE)
    assert claude.ask(f"/iloop x --verify '{CHECK}'").shown == screen
    assert shop.rows("iteration")[-1]["checks"][0]["flaky"] == ["test_shop.py::test_luck"]


def test_a_check_that_cannot_run_is_told_to_both(claude, model, repo, screen):
    model.says("<loop-abort>no runner</loop-abort>")
    repo.write({"runner": "echo 'the runner is away' >&2; exit 127"})
    assert claude.ask("/iloop x --verify 'sh runner'").shown == screen
    assert prompts.CANNOT_RUN.format(command="sh runner", why="the runner is away") in model.told[0]


@pytest.mark.exhaustive
def test_a_committed_change_to_a_protected_file_is_told_to_both(claude, model, shop, screen):
    model.says(ONE_TEST, bash("git commit -qam fewer"), DONE, DONE)
    shown = claude.ask("/iloop x --protect test_shop.py --verify true").shown
    assert prompts.COMMITTED.format(paths="test_shop.py") in model.told[3]
    assert shown == screen


class TestReview:
    @pytest.fixture(autouse=True)
    def reviewed(self, claude, with_claude, shop):
        claude.env["PATH"] = with_claude.env["PATH"]

    def test_a_refusal_and_then_an_approval(self, claude, model, shop, screen):
        model.says(DONE, FIX, DONE, REFUSAL, bash("true"), DONE, "Fine.\nverdict: approve")
        shown = claude.ask(f"/iloop mend the shop --verify '{CHECK}' --review").shown
        asked = "\n".join(texts(model.requests[3]["messages"]))
        for part in ("mend the shop", r"\+BROKEN = 0", rf"{CHECK}.*\b9\b"):
            assert re.search(part, asked)
        assert "[iloop " not in asked
        assert "The empty cart is not handled" in model.told[4]
        assert shown == screen
        reviews = shop.rows("review")
        assert [row["approved"] for row in reviews] == [False, True]
        assert shop.status["last"]["cost_usd"] == sum(row["cost_usd"] for row in reviews) > 0

    def test_it_refuses_twice_at_most(self, claude, model, shop, screen):
        model.says(FIX, DONE, REFUSAL, FIX, DONE, REFUSAL, FIX, DONE)
        assert claude.ask("/iloop x --review").shown == screen
        assert ending(shop) == ("done", 3)
        assert [row["approved"] for row in shop.rows("review")] == [False, False]
        assert len(model.requests) == 8

    @pytest.mark.parametrize(
        "reply",
        [
            pytest.param(ApiError(400, "invalid_request_error"), marks=pytest.mark.exhaustive),
            "Looks good!",
        ],
    )
    def test_its_failure_is_no_approval(self, claude, model, shop, screen, reply):
        model.says(DONE)
        model.fallback = reply
        assert claude.ask("/iloop x --review").shown == screen
        assert [row["approved"] for row in shop.rows("review")] == [None]
        assert shop.state["active"] is False


def test_a_fresh_context_hears_of_the_past_and_can_go_back(with_claude, model, shop, screen):
    model.says(bash(CHECK), "I looked around; try BROKEN next.")
    model.says(tool("Write", file_path=str(shop.root / "test_more.py"), content="import absent"))
    model.says(
        "That made it worse.", bash("iloop restore 1"), "<loop-pause>Which fix?</loop-pause>"
    )
    command = ["run", "--task", "mend it", "--verify", CHECK]
    assert shop.iloop(*command).returncode == 5
    assert "try BROKEN next" in model.told[2]
    assert prompts.FILES_CHANGED.format(files="test_more.py") in model.told[4]
    trend = shop.rows("iteration")[1]["status"]
    assert trend == screen
    assert trend in model.told[4]
    assert prompts.GO_BACK in model.told[4]
    assert not shop.exists("test_more.py")
    shop.iloop("hint", "The small one.", check=True)
    shop.iloop("verify", "true", check=True)
    model.says("<loop-abort>enough</loop-abort>")
    assert shop.iloop(*command).returncode == 4
    assert prompts.ANSWERED.format(question="Which fix?", answer="The small one.") in model.told[6]
