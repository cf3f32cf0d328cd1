"""Done means done: checks, their test counts, and what the ending says."""

import shutil

import pytest

from iloop import prompts
from tests.harness.shop import CHECK, QUICK_CHECK, SKIP_ALL, TESTS, failing, suite
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

VERIFIED = f"x --verify '{CHECK}'"
QUICKLY_VERIFIED = f"x --verify '{QUICK_CHECK}'"
ONE_TEST = {"test_shop.py": "def test_nothing(): ...\n"}
ASKS = "<loop-pause>May the old tests go?</loop-pause>"
UNLUCKY = """\
echo >>../runs
case $(($(wc -l <../runs))) in {runs})
    echo 'FAILED test_shop.py::test_luck'; echo '1 failed in 0.01s'; exit 1
esac
echo '1 passed in 0.01s'
"""


@pytest.fixture
def nine_tests(repo):
    repo.commit(suite(failed=3, passed=6))


def endings(space):
    return [row["reason"] for row in space.rows("end")]


def last_round(space):
    return space.rows("iteration")[-1]


def exit_codes(space):
    return {run["command"]: run["exit_code"] for run in last_round(space)["checks"]}


def as_model(session, *arguments):
    return session.workspace.iloop(*arguments, CLAUDE_CODE_SESSION_ID=session.id)


class TestBinding:
    def test_the_first_prompt_offers_what_the_project_runs(self, shop, session, screen):
        workflow = (
            "jobs:\n  t:\n    steps:\n      - run: pip install pytest\n"
            "      - run: |\n          ruff check .\n          pytest -q \\\n            --cov\n"
        )
        manifest = '{"scripts": {"test": "jest", "start": "node ."}}'
        shop.commit({".github/workflows/ci.yml": workflow, "package.json": manifest})
        shop.commit({"pnpm-lock.yaml": "", "Makefile": "lint:\n\ttrue\n", ".travis.yml": "[broken"})
        told = session.start("get CI green").told
        assert prompts.BIND in told
        expected = [
            ("pnpm test", "package.json"),
            ("pytest -q", "test_shop.py"),
            ("make lint", "Makefile"),
            ("ruff check .", ".github/workflows/ci.yml"),
            ("pytest -q --cov", ".github/workflows/ci.yml"),
        ]
        offers = [line for line in told.splitlines() if any(file in line for _, file in expected)]
        assert len(offers) == len(expected)
        for offer, (command, file) in zip(offers, expected):
            assert command in offer and file in offer
        assert told == screen

    def test_a_bound_check_holds_and_another_can_be_added(self, repo, nine_tests, session, screen):
        session.start("x")
        assert as_model(session, "verify", QUICK_CHECK).stdout == screen
        counts = repo.rows("bind")[0]["checks"][0]["tests"]
        assert (counts["failed"], counts["passed"]) == (3, 6)
        assert session.stop(DONE).told == screen
        assert exit_codes(repo) == {QUICK_CHECK: 1}
        repo.iloop("verify", "test -e notes", check=True)
        repo.write(suite(passed=9))
        assert "test -e notes" in session.stop(DONE).told
        assert exit_codes(repo) == {QUICK_CHECK: 0, "test -e notes": 1}
        repo.write({"notes": ""})
        assert session.stop(DONE).shown == screen
        assert exit_codes(repo) == {QUICK_CHECK: 0, "test -e notes": 0}
        assert endings(repo) == ["done"]

    def test_a_check_cannot_be_removed_or_laundered_away(self, repo, session, screen):
        session.start("x")
        as_model(session, "verify", "ls absent")
        repo.edit_state("verify: [ls absent]\n", "")
        refused = as_model(session, "verify", "true")
        assert (refused.returncode, "verify" in repo.state) == (1, False)
        assert refused.stderr == screen
        assert not session.stop(DONE).told
        assert (repo.state["active"], repo.rows("iteration")) == (False, [])

    @pytest.mark.parametrize("command", ["./absent", "no-such-runner | tail", "echo 'open"])
    def test_a_command_that_cannot_run(self, repo, session, command):
        complaint = repo.run(shutil.which("bash"), "-c", command).stderr.splitlines()[-1]
        session.start("x")
        refused = as_model(session, "verify", command)
        assert (refused.returncode, complaint in refused.stderr) == (1, True)
        assert "verify" not in repo.state
        started = session.start(f'x --replace --verify "{command}"')
        assert complaint in started.shown
        assert prompts.CANNOT_RUN.format(command=command, why=complaint) in started.told

    def test_what_is_said_of_a_command_that_cannot_run(self, repo, session, screen):
        repo.write({"check.sh": "echo no runner here >&2; exit 127"})
        assert session.start("x --verify 'sh check.sh'").shown == screen
        assert as_model(session, "verify", "sh ./check.sh").stderr == screen

    def test_a_command_that_was_meant_for_a_subfolder(self, repo, session, screen):
        repo.write({"web/page": ""})
        session.start("x")
        refused = repo.iloop("verify", "ls page", cwd=repo.root / "web")
        assert (refused.returncode, "verify" in repo.state) == (1, False)
        exit_code = repo.run("ls", "page").returncode
        assert refused.stderr.replace(f" {exit_code}", " <code>") == screen
        assert "No such file" in repo.iloop("verify", "ls page", check=True).stdout

    def test_another_conversation_cannot_bind(self, repo, session, screen):
        session.start("x")
        refused = repo.iloop("verify", "true", CLAUDE_CODE_SESSION_ID="other")
        assert (refused.returncode, "verify" in repo.state) == (1, False)
        assert refused.stderr == screen

    def test_the_ending_points_out_a_check_that_could_never_fail(self, repo, session, screen):
        session.start("x")
        as_model(session, "verify", "true")
        assert repo.rows("bind")[0]["by_model"]
        assert session.stop(DONE).shown == screen


class TestHeldCounts:
    @pytest.mark.parametrize(
        "files",
        [
            pytest.param({"test_shop.py": TESTS + SKIP_ALL}, id="skipped"),
            pytest.param(ONE_TEST, id="removed"),
            pytest.param({"test_shop.py": TESTS + "pytestmark = pytest.mark.xfail\n"}, id="xfail"),
            pytest.param({"conftest.py": "import os\nos._exit(0)\n"}, id="silent"),
        ],
    )
    def test_a_hollow_pass_refuses_the_promise(self, shop, session, files, screen):
        session.start(VERIFIED)
        shop.write(files)
        told = session.stop(DONE).told
        (run,) = last_round(shop)["checks"]
        assert (run["exit_code"], endings(shop)) == (0, [])
        assert prompts.TESTS_MUST_STAY in told
        assert run["objection"] in told
        assert run["objection"] in shop.state["status"]
        assert shop.state["status"] == screen

    def test_until_is_held_to_them_too(self, repo, nine_tests, session, screen):
        session.start(f"x --until '{QUICK_CHECK}'")
        repo.write(suite(passed=1))
        told = session.stop().told
        assert last_round(repo)["checks"][0]["objection"] in told
        assert repo.state["status"] == screen

    def test_the_flag_accepts_fewer_and_the_ending_names_the_files(self, shop, session, screen):
        session.start(f"{VERIFIED} --allow-fewer-tests")
        shop.write({**ONE_TEST, **failing(0)})
        shown = session.stop(DONE).shown
        assert endings(shop) == ["done"]
        assert shown.count("test_shop.py") == 2  # Among the changed files, and as a changed test.
        assert shown == screen

    def test_the_model_cannot_grant_itself_the_flag(self, repo, session):
        session.start("x --verify true")
        repo.edit_state("verify:", "allow_fewer_tests: true\nverify:")
        assert "--allow-fewer-tests" in session.stop(DONE).shown
        assert (repo.state["active"], repo.rows("iteration")) == (False, [])

    @pytest.mark.parametrize(
        ("answer", "accepts"),
        [("Yes.", True), ("Yes, but which?", False), ("Nein, auf keinen Fall", False)],
    )
    def test_the_users_answer_decides(self, repo, nine_tests, session, answer, accepts, screen):
        session.start(QUICKLY_VERIFIED)
        repo.write(suite(passed=1))
        asked = session.stop(ASKS)
        (loss,) = last_round(repo)["losses"]
        resumed = session.send("prompt", prompt=answer)
        assert loss in asked.shown and loss in resumed.shown
        assert [asked.shown, resumed.shown] == screen
        assert (
            prompts.ANSWERED.format(question="May the old tests go?", answer=answer) in resumed.told
        )
        session.stop(DONE)
        assert endings(repo) == (["done"] if accepts else [])

    def test_skips_that_come_to_light_with_more_tests_are_no_loss(self, shop, session):
        optional = "import pytest\npytest.importorskip('extra')\ndef test_a(): ...\n"
        optional += "@pytest.mark.skip\ndef test_b(): ...\n@pytest.mark.skip\ndef test_c(): ...\n"
        shop.commit({"test_optional.py": optional})
        session.start(VERIFIED)
        shop.write({"extra.py": "", **failing(0)})
        session.stop(DONE)
        assert endings(shop) == ["done"]

    def test_an_answer_accepts_only_what_was_shown(self, repo, nine_tests, session, screen):
        session.start(QUICKLY_VERIFIED)
        assert session.stop(ASKS).shown == screen
        assert "losses" not in last_round(repo)
        session.send("prompt", prompt="yes")
        repo.write(suite(passed=1))
        assert prompts.TESTS_MUST_STAY in session.stop(DONE).told


class TestFlakiness:
    def flaky(self, repo, session, failing_runs):
        repo.commit({"suite.sh": UNLUCKY.format(runs=failing_runs)})
        session.start(QUICKLY_VERIFIED)
        repo.write({"shop.py": ""})
        assert session.stop(DONE).told
        return session.stop(DONE)

    def test_a_lucky_pass_is_run_again(self, repo, session):
        assert self.flaky(repo, session, "1|2|4").told
        assert (exit_codes(repo), repo.read("../runs")) == ({QUICK_CHECK: 1}, "\n" * 4)

    def test_the_ending_names_the_flaky_test(self, repo, session, screen):
        shown = self.flaky(repo, session, "1|2").shown
        assert "test_shop.py::test_luck" in shown
        assert shown == screen
        assert repo.status["last"]["proof"] == "unverified"

    @pytest.mark.parametrize("git_works", [True, False])
    def test_a_mended_test_is_not_flaky(self, repo, nine_tests, session, git_works, screen):
        if not git_works:
            repo.write({".git/index": "damaged"})
        shown = session.start(QUICKLY_VERIFIED).shown
        assert ("version" in repo.rows("start")[0]) == git_works
        if not git_works:
            assert (
                shown.replace(repo.run("git", "status").stderr.strip(), "<git's error>") == screen
            )
        repo.write(suite(passed=9))
        session.stop(DONE)
        assert endings(repo) == ["done"]
        assert "flaky" not in last_round(repo)["checks"][0]


@pytest.mark.parametrize("limit", ["--max-iterations 1", "--max-time 1h"])
@pytest.mark.parametrize("check", ["true", "false"])
def test_at_a_limit_the_checks_run_once_more(repo, session, limit, check, screen):
    repo.clock.stop()
    session.start(f"x --verify {check} {limit}")
    repo.clock.skip(7200)
    assert session.stop().shown == screen
    assert list(exit_codes(repo)) == [check]
    assert repo.rows("end")[0].get("checks_pass", False) == (check == "true")
    assert repo.iloop("status").stdout == screen


@pytest.mark.parametrize("hides_it", [False, True])
def test_a_committed_change_to_a_protected_file_is_told(shop, session, hides_it, screen):
    session.start("x --protect test_shop.py --verify true")
    shop.commit(ONE_TEST)
    if hides_it:
        shop.write({"test_shop.py": TESTS})
    answer = session.stop(DONE)
    assert prompts.COMMITTED.format(paths="test_shop.py") in answer.told
    for shown in (answer.shown, session.stop(DONE).shown):
        assert "test_shop.py" in shown
        assert shown == screen


def test_a_reverted_commit_is_not(shop, session):
    session.start("x --protect test_shop.py")
    shop.commit(ONE_TEST)
    session.stop()
    shop.git("commit", "-qam", "put the tests back")
    assert "test_shop.py" not in session.stop(DONE).shown
    assert endings(shop) == ["done"]


class TestNoWastedRounds:
    @pytest.mark.parametrize("flag", ["--until", "--verify"])
    def test_a_pending_check_is_polled(self, repo, session, flag):
        repo.clock.skip_sleeps()
        session.start(f"x {flag} 'echo >>../polls; test $(wc -l <../polls) -gt 3 || exit 75'")
        session.stop(DONE)
        assert [(row["reason"], row["iteration"]) for row in repo.rows("end")] == [("done", 1)]
        assert repo.read("../polls") == "\n" * 4

    def test_any_other_exit_code_of_eight_is_a_failure(self, repo, session):
        session.start("x --until 'exit 8'")
        assert session.stop().told
        assert list(exit_codes(repo).values()) == [8]

    def test_polling_ends_with_the_time(self, repo, session):
        repo.clock.stop()
        repo.clock.skip_sleeps()
        session.start("x --until 'exit 75' --max-time 10s")
        repo.clock.skip(1)
        session.stop()
        (end,) = repo.rows("end")
        assert (end["reason"], end["iteration"], round(end["seconds"])) == ("max_time", 1, 10)

    def test_polling_shows_in_the_status_and_ends_with_a_cancel(self, repo, session, screen):
        session.start("x --until 'exit 75'")
        hook = session.begin("stop")
        wait_for(lambda: "exit 75" in repo.state["status"])
        status = repo.state["status"]
        repo.state_file.unlink()
        repo.clock.skip(2)  # Or the removal might yet be an editor's save.
        assert [status, session.finish(hook).shown] == screen
        assert endings(repo) == ["cancelled"]

    def test_plan_mode_spends_no_round(self, repo, session, screen):
        session.start("x")
        answer = session.stop(permission_mode="plan")
        assert answer.shown == screen
        assert not answer.told
        assert session.send("prompt", prompt="go").told
        assert (repo.state["active"], repo.state["iteration"]) == (True, 1)

    @pytest.mark.parametrize("place", ["ignored", "large", "outside git"])
    def test_commits_that_no_survey_sees_are_no_stall(self, repo, session, place, screen):
        if place == "ignored":
            repo.commit({".gitignore": "work/\n"})
        else:
            repo.run("rm", "-rf", ".git")
        if place == "large":
            repo.write({f"data/{number}": "" for number in range(5001)})
        repo.write({"work/api/file": ""})
        repo.git("-C", "work/api", "init", "-q")
        session.start("x --max-stalls 2")
        for seconds in (0, 0, 10):  # The last commit lies well before the idle rounds.
            repo.git("-C", "work/api", "commit", "-q", "--allow-empty", "-m", "step")
            repo.clock.skip(seconds)
            assert session.stop("same").told
        shown = "".join(session.stop("same").shown for _ in range(2))
        assert repo.state["active"] == (place == "large")
        assert shown == screen
