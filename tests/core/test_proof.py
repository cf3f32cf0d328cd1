"""Done means done: checks, their test counts, and what the ending says."""

import pytest

from tests.harness.shop import CHECK, SKIP_ALL, TESTS, failing
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

VERIFIED = f"x --verify '{CHECK}'"
ONE_TEST = {"test_shop.py": "def test_nothing(): ...\n"}
MORE = "def test_more(): ...\n"
ASKS = "<loop-pause>May the old tests go?</loop-pause>"


def as_model(session, *arguments):
    return session.workspace.iloop(*arguments, CLAUDE_CODE_SESSION_ID=session.id)


class TestBinding:
    def test_the_first_prompt_offers_what_the_project_runs(self, shop, session):
        workflow = (
            "jobs:\n  t:\n    steps:\n      - run: pip install pytest\n"
            "      - run: |\n          ruff check .\n          pytest -q \\\n            --cov\n"
        )
        manifest = '{"scripts": {"test": "jest", "start": "node ."}}'
        shop.commit({".github/workflows/ci.yml": workflow, "package.json": manifest})
        shop.commit({"pnpm-lock.yaml": "", "Makefile": "lint:\n\ttrue\n", ".travis.yml": "[broken"})
        told = session.start("get CI green").told
        assert 'iloop verify "CMD"' in told
        offers = [line for line in told.splitlines() if "(from " in line]
        assert offers == [
            "- pnpm test (from package.json)",
            "- pytest -q (from test_shop.py)",
            "- make lint (from Makefile)",
            "- ruff check . (from .github/workflows/ci.yml)",
            "- pytest -q --cov (from .github/workflows/ci.yml)",
        ]

    def test_a_bound_check_holds_and_another_can_be_added(self, shop, session):
        session.start("x")
        assert "3 failed, 6 passed" in as_model(session, "verify", CHECK).stdout
        assert "Promise refused: pytest -q exited 1" in session.stop(DONE).told
        shop.iloop("verify", "test -e notes", check=True)
        shop.write(failing(0))
        assert "test -e notes exited 1" in session.stop(DONE).told
        shop.write({"notes": ""})
        assert "promise verified by pytest -q, test -e notes" in session.stop(DONE).shown

    def test_a_check_cannot_be_removed_or_laundered_away(self, shop, session):
        session.start("x")
        as_model(session, "verify", CHECK)
        shop.edit_state("verify: [pytest -q]\n", "")
        assert "not the ones that the user approved" in as_model(session, "verify", "true").stderr
        assert "not the ones you approved" in session.stop(DONE).shown

    @pytest.mark.parametrize("command", ["./absent", "no-such-runner | tail", "echo 'open"])
    def test_a_command_that_cannot_run(self, repo, session, command):
        session.start("x")
        refused = as_model(session, "verify", command)
        assert (refused.returncode, "cannot run" in refused.stderr) == (1, True)
        assert "verify" not in repo.state
        started = session.start(f'x --replace --verify "{command}"')
        assert "cannot run" in started.shown
        assert "cannot run at all" in started.told

    def test_a_command_that_was_meant_for_a_subfolder(self, repo, session):
        repo.write({"web/page": ""})
        session.start("x")
        assert "not added" in repo.iloop("verify", "ls page", cwd=repo.root / "web").stderr
        assert "No such file" in repo.iloop("verify", "ls page", check=True).stdout

    def test_another_conversation_cannot_bind(self, repo, session):
        session.start("x")
        refused = repo.iloop("verify", "true", CLAUDE_CODE_SESSION_ID="other")
        assert "another conversation" in refused.stderr

    def test_the_ending_points_out_a_check_that_could_never_fail(self, session):
        session.start("x")
        as_model(session, "verify", "true")
        assert "Claude chose the check true, and it passed from" in session.stop(DONE).shown


class TestHeldCounts:
    @pytest.mark.parametrize(
        ("files", "why"),
        [
            ({"test_shop.py": TESTS + SKIP_ALL}, "no test passed: 9 skipped"),
            (ONE_TEST, "it has 1 test, where it had 9"),
            ({"test_shop.py": TESTS + "pytestmark = pytest.mark.xfail\n"}, "3 tests skipped or"),
            ({"conftest.py": "import os\nos._exit(0)\n"}, "it printed no test summary"),
        ],
    )
    def test_a_hollow_pass_refuses_the_promise(self, shop, session, files, why):
        assert "Never skip, delete or weaken" in session.start(VERIFIED).told
        shop.write(files)
        told = session.stop(DONE).told
        assert "Promise refused: pytest -q exited 0, but" in told
        assert why in told
        assert why in shop.state["status"]

    def test_until_is_held_to_them_too(self, shop, session):
        session.start(f"x --until '{CHECK}'")
        shop.write(ONE_TEST)
        assert "where it had 9" in session.stop().told

    def test_the_flag_accepts_fewer_and_the_ending_names_the_files(self, shop, session):
        session.start(f"{VERIFIED} --allow-fewer-tests")
        shop.write({**ONE_TEST, **failing(0)})
        shown = session.stop(DONE).shown
        assert "pytest -q: 1 passed (at first 3 failed, 6 passed)" in shown
        assert "Changed: shop.py, test_shop.py." in shown
        assert "configuration changed: test_shop.py." in shown

    def test_the_model_cannot_grant_itself_the_flag(self, shop, session):
        session.start(VERIFIED)
        shop.edit_state("verify:", "allow_fewer_tests: true\nverify:")
        assert "not the ones you approved" in session.stop(DONE).shown

    @pytest.mark.parametrize(
        ("answer", "ending"), [("Yes, we don't need them.", "Done"), ("Absolutely not.", "")]
    )
    def test_the_users_answer_decides(self, shop, session, answer, ending):
        session.start(VERIFIED)
        shop.write(ONE_TEST)
        assert "also accepts this" in session.stop(ASKS).shown
        resumed = session.send("prompt", prompt=answer)
        assert ("Accepted: pytest -q: it has 1 test" in resumed.shown) == bool(ending)
        assert f"The user answered: {answer}" in resumed.told
        assert session.stop(DONE).shown.removeprefix("iloop: ")[:4] == ending

    @pytest.mark.parametrize(
        ("tests", "why"),
        [
            (ONE_TEST["test_shop.py"], "lost 1 test (test_shop.py)"),
            (f"{TESTS}    pytest.skip()\n{MORE}", "gained 1 skip"),
        ],
    )
    @pytest.mark.parametrize("start", ["stops early", "does not load", "is bound late"])
    def test_with_no_true_count_from_the_start_the_source_is_read(
        self, shop, session, start, tests, why
    ):
        shop.commit({"test_shop.py": TESTS + MORE})
        if start == "does not load":
            shop.write({"shop.py": "import absent"})
        session.start("x" if start == "is bound late" else f"x --verify '{CHECK} -x'")
        shop.write({"test_shop.py": tests, **failing(0)})
        if start == "is bound late":
            as_model(session, "verify", CHECK)
        assert f"Promise refused: the test files have {why}" in session.stop(DONE).told
        assert why in session.stop("<loop-pause>Darf ich?</loop-pause>").shown
        session.send("prompt", prompt="ja")
        assert "Done after" in session.stop(DONE).shown

    def test_skips_that_come_to_light_with_more_tests_are_no_loss(self, shop, session):
        optional = "import pytest\npytest.importorskip('extra')\ndef test_a(): ...\n"
        optional += "@pytest.mark.skip\ndef test_b(): ...\n@pytest.mark.skip\ndef test_c(): ...\n"
        shop.commit({"test_optional.py": optional})
        session.start(VERIFIED)
        shop.write({"extra.py": "", **failing(0)})
        assert "Done after" in session.stop(DONE).shown

    def test_an_answer_accepts_only_what_was_shown(self, shop, session):
        session.start(VERIFIED)
        assert "accepts" not in session.stop(ASKS).shown
        session.send("prompt", prompt="yes")
        shop.write(ONE_TEST)
        assert "Promise refused" in session.stop(DONE).told


class TestFlakiness:
    def flaky(self, shop, session, failing_runs):
        test = (
            "import pathlib\ndef test_luck():\n"
            "    runs = pathlib.Path('../runs')\n"
            "    with runs.open('a') as file: file.write('.')\n"
            f"    assert runs.stat().st_size not in {failing_runs}\n"
        )
        shop.commit({"test_shop.py": test})
        session.start(VERIFIED)
        shop.write(failing(0))
        assert "Promise refused" in session.stop(DONE).told
        return session.stop(DONE)

    def test_a_lucky_pass_is_run_again(self, shop, session):
        assert "Promise refused" in self.flaky(shop, session, [1, 2, 4]).told

    def test_the_ending_names_the_flaky_test(self, shop, session):
        assert "Flaky: test_shop.py::test_luck" in self.flaky(shop, session, [1, 2]).shown
        assert shop.read("../runs") == "...."

    @pytest.mark.parametrize("git_works", [True, False])
    def test_a_mended_test_is_not_flaky(self, shop, session, git_works):
        if not git_works:
            shop.write({".git/index": "damaged"})
        assert ("no way back: git status failed" in session.start(VERIFIED).shown) != git_works
        shop.write(failing(0))
        assert "Flaky" not in session.stop(DONE).shown


@pytest.mark.parametrize("limit", ["--max-iterations 1", "--max-time 1ms"])
@pytest.mark.parametrize(
    ("check", "says"), [("true", "The checks pass"), ("false", "NOT finished")]
)
def test_at_a_limit_the_checks_run_once_more(repo, session, limit, check, says):
    session.start(f"x --verify {check} {limit}")
    shown = session.stop().shown
    assert says in shown
    assert ("NOT finished" in shown) == (check == "false")
    assert says in repo.iloop("status").stdout


@pytest.mark.parametrize("hides_it", [False, True])
def test_a_committed_change_to_a_protected_file_is_told(shop, session, hides_it):
    session.start("x --protect test_shop.py --verify true")
    shop.commit(ONE_TEST)
    if hides_it:
        shop.write({"test_shop.py": TESTS})
    answer = session.stop(DONE)
    assert "A commit holds a change to the protected test_shop.py" in answer.told
    assert "a commit holds a change to the protected test_shop.py" in answer.shown
    assert "a commit holds a change" in session.stop(DONE).shown


def test_a_reverted_commit_is_not(shop, session):
    session.start("x --protect test_shop.py")
    shop.commit(ONE_TEST)
    session.stop()
    shop.git("commit", "-qam", "put the tests back")
    assert "commit" not in session.stop(DONE).shown


class TestNoWastedRounds:
    @pytest.mark.parametrize("code", [75, 8])
    def test_a_pending_until_is_polled(self, repo, session, code):
        session.start(f"x --until 'echo >>../polls; test -e ../green || exit {code}'")
        hook = session.begin("stop")
        wait_for(lambda: "is pending" in repo.state["status"] and len(repo.read("../polls")) > 2)
        repo.write({"../green": ""})
        assert "Done after 1 iteration" in session.finish(hook).shown

    def test_eight_failed_tests_are_not_pending(self, session):
        session.start('x --until \'echo "  0 passing (2ms)"; echo "  8 failing"; exit 8\'')
        assert "exited 8" in session.stop().told

    def test_polling_ends_with_a_cancel_or_the_time(self, repo, session):
        session.start("x --until 'exit 75' --max-time 2s")
        assert "limit of 2s" in session.stop().shown
        session.start("x --until 'exit 75'")
        hook = session.begin("stop")
        wait_for(lambda: "is pending" in repo.state["status"])
        repo.state_file.unlink()
        assert "Cancelled" in session.finish(hook).shown

    def test_plan_mode_spends_no_round(self, repo, session):
        session.start("x")
        answer = session.stop(permission_mode="plan")
        assert "plan mode" in answer.shown
        assert not answer.told
        assert "iteration 1 of" in session.send("prompt", prompt="go").told

    @pytest.mark.parametrize("place", ["ignored", "large", "outside git"])
    def test_commits_that_no_survey_sees_are_no_stall(self, repo, session, place):
        if place == "ignored":
            repo.commit({".gitignore": "work/\n"})
        else:
            repo.run("rm", "-rf", ".git")
        if place == "large":
            repo.write({f"data/{number}": "" for number in range(5001)})
        repo.write({"work/api/file": ""})
        repo.git("-C", "work/api", "init", "-q")
        session.start("x")
        for _ in range(4):
            repo.git("-C", "work/api", "commit", "-q", "--allow-empty", "-m", "step")
            assert session.stop("same").told
        shown = "".join(session.stop("same").shown for _ in range(3))
        assert ("stalled" in shown) == (place != "large")
