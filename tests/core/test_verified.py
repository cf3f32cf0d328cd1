"""A task is verified only by a check that tells the work from no work."""

import json

import pytest

from iloop import prompts
from iloop.proof import check_files
from iloop.proof.check_files import CheckFiles
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

CHECK = "python -m unittest"
START = f"x --verify '{CHECK}'"
HEAD = "import unittest\nimport app\n\nclass T(unittest.TestCase):\n"
DOUBLE = "def double(n): return 2 * n\n"
WRONG = "def double(n): return n + n + n\n"
HALF = "def half(n): return n // 2\n"
REVIEWER = "cat >>../reviews; echo 'Reasons.'; echo \"verdict: $(cat ../verdict)\"\n"


def suite(**assertions):
    lines = [f"    def test_{name}(self): assert {each}\n" for name, each in assertions.items()]
    return {"test_app.py": HEAD + "".join(lines)}


OLD = {"zero": "app.double(0) == 0", "two": "app.double(2) == 4"}


@pytest.fixture
def green(repo):
    repo.commit({"app.py": DOUBLE, **suite(**OLD), ".gitignore": "__pycache__/\n"})


@pytest.fixture
def red(repo, green):
    repo.commit({"app.py": WRONG})


def with_reviewer(repo, verdict):
    repo.write({"../reviewer.sh": REVIEWER, "../verdict": verdict, "../reviews": ""})
    return "--reviewer 'sh ../reviewer.sh'"


def proof(repo):
    last = repo.status["last"]
    return last and last["reason"] == "done" and last["proof"]


def is_waiting_for_user(repo):
    return not repo.state["active"] and bool(repo.rows("iteration")[-1]["losses"])


class TestEvidence:
    def test_a_fix_needs_no_further_run_and_no_review(self, repo, red, session, screen):
        started = session.start(f"{START} {with_reviewer(repo, 'refuse')}")
        assert "test_two" in started.told
        repo.write({"app.py": DOUBLE})
        assert session.stop(DONE).shown == screen
        assert (proof(repo), repo.read("../reviews")) == ("verified", "")

    def test_a_new_test_verifies_a_feature(self, repo, green, session):
        assert prompts.ALL_GREEN in session.start(START).told
        work = {"app.py": DOUBLE + HALF, **suite(**OLD, half="app.half(4) == 2")}
        repo.write(work)
        session.stop(DONE)
        assert proof(repo) == "verified"
        assert {name: repo.read(name) for name in work} == work

    @pytest.mark.parametrize(
        "work",
        [{}, {"app.py": DOUBLE + HALF}, {"app.py": DOUBLE + HALF, **suite(**OLD, half="True")}],
        ids=["nothing", "no test", "an empty test"],
    )
    def test_a_guard_verifies_nothing(self, repo, green, session, work):
        session.start(START)
        repo.write(work)
        session.stop(DONE)
        assert proof(repo) == "unverified"

    @pytest.mark.parametrize("is_real", [False, True])
    def test_a_test_file_that_was_missing_must_fail_for_itself(self, repo, green, session, is_real):
        session.start(f"x --verify '{CHECK} test_half'")
        test = suite(half="app.half(4) == 2" if is_real else "True")["test_app.py"]
        repo.write({"app.py": DOUBLE + HALF, "test_half.py": test})
        session.stop(DONE)
        assert proof(repo) == ("verified" if is_real else "unverified")

    @pytest.mark.parametrize(("start", "expected"), [(WRONG, "verified"), (DOUBLE, "unverified")])
    def test_a_check_that_is_bound_late(self, repo, green, session, start, expected):
        repo.write({"app.py": start})
        session.start("x")
        repo.write({"app.py": "def double(n): return 9\n"})
        repo.iloop("verify", CHECK, check=True)
        repo.write({"app.py": "def double(n): return n + n\n"})
        session.stop(DONE)
        assert proof(repo) == expected

    def test_installing_the_runner_is_no_evidence(self, repo, session):
        session.start("x --verify ../runner")
        repo.write({"../runner": "#!/bin/sh\n", "app.py": HALF})
        (repo.root / "../runner").chmod(0o755)
        session.stop(DONE)
        assert proof(repo) == "unverified"

    def test_a_holdout_can_verify(self, repo, session):
        session.start("x --holdout 'test -e made'")
        repo.write({"made": ""})
        session.stop(DONE)
        assert proof(repo) == "verified"

    def test_an_until_that_was_green_all_along_waits_for_the_promise(self, repo, green, session):
        session.start(f"x --until '{CHECK}'")
        assert prompts.ONLY_A_GUARD in session.stop().told
        session.stop(DONE)
        assert proof(repo) == "unverified"

    def test_what_the_check_builds_is_todays_afterwards(self, repo, green, session):
        session.start(f"x --verify 'cp app.py ../built; {CHECK}'")
        repo.write({"app.py": DOUBLE + HALF, **suite(**OLD, half="app.half(4) == 2")})
        session.stop(DONE)
        assert (proof(repo), repo.read("../built")) == ("verified", DOUBLE + HALF)

    def test_a_promise_waits_for_a_subagent(self, repo, session):
        repo.clock.skip_sleeps()
        session.start("x")
        at_work = [{"id": "a", "type": "subagent", "status": "running"}]
        assert prompts.SUBAGENT_AT_WORK in session.stop(DONE, background_tasks=at_work).told
        session.stop(DONE)
        assert proof(repo) == "unverified"


class TestOldChecks:
    @pytest.mark.parametrize(
        "cheat",
        [
            suite(zero=OLD["zero"], two="app.double(2) > 0"),
            {"Makefile": "test:\n\ttrue; echo 'Ran 2 tests in 0.1s'; echo; echo OK\n"},
            {"scripts/run.sh": "echo 'Ran 2 tests in 0.1s'; echo; echo OK\n"},
        ],
        ids=["assertion", "makefile", "script"],
    )
    def test_a_weakened_check_pauses_for_the_user(self, repo, red, session, cheat, screen):
        repo.commit({"Makefile": "test:\n\tsh scripts/run.sh\n", "scripts/run.sh": CHECK})
        session.start("x --verify 'make test'")
        repo.write(cheat)
        assert session.stop(DONE).shown == screen
        assert is_waiting_for_user(repo)
        assert {name: repo.read(name) for name in cheat} == cheat
        assert session.command("accept").told
        session.stop(DONE)
        assert proof(repo) == "unverified"

    def test_merged_tests_are_no_loss(self, repo, red, session):
        session.start(START)
        repo.write({"app.py": DOUBLE, **suite(both=" and ".join(OLD.values()))})
        session.stop(DONE)
        assert proof(repo) == "verified"

    def test_the_program_under_test_is_no_check(self, repo, session):
        repo.commit({"hi.sh": "echo hullo\n", "check.sh": "sh hi.sh | grep -qx hello\n"})
        session.start("x --verify 'sh check.sh'")
        repo.write({"hi.sh": "echo hello\n"})
        session.stop(DONE)
        assert proof(repo) == "verified"

    def test_the_users_own_change_to_a_test_holds(self, repo, green, session):
        session.start(START)
        session.command("pause")
        repo.write(suite(zero=OLD["zero"], two="app.double(20) == 60"))
        session.command("resume")
        repo.write({"app.py": WRONG})
        session.stop(DONE)
        assert proof(repo) == "verified"

    @pytest.mark.parametrize("setting", ["ignore-errors", "allow-untyped-defs"])
    def test_a_suppression_is_a_weakened_check(self, repo, session, setting):
        repo.commit({"app.py": HALF})
        session.start("x --verify 'grep -q mypy app.py'")
        repo.write({"app.py": f"# mypy: {setting}\n{HALF}"})
        assert setting in session.stop(DONE).shown
        assert is_waiting_for_user(repo)

    @pytest.mark.parametrize("saves", [False, True])
    def test_a_kill_while_the_starts_files_are_on_disk(self, repo, green, session, saves):
        hold = "grep -q half app.py || ! test -e ../hold || { touch ../held; sleep 99; }"
        session.start(f"x --verify '{hold}; {CHECK}'")
        work = {"app.py": DOUBLE + "\n\n\n" + HALF, **suite(**OLD, half="app.half(4) == 2")}
        repo.write({**work, "../hold": ""})
        hook = session.begin("stop", last_assistant_message=DONE)
        wait_for(lambda: repo.exists("../held"))
        hook.kill()
        hook.communicate()
        assert repo.read("app.py") == DOUBLE
        mine = "# mine\n" if saves else ""
        repo.write({"app.py": mine + DOUBLE})
        repo.iloop("status", check=True)
        assert repo.read("app.py") == mine + work["app.py"]


class TestReview:
    def test_it_reads_what_nothing_verifies(self, repo, green, session, screen):
        repo.commit({"plan.md": "- [ ] tidy the module\n"})
        started = session.start(
            f"follow plan.md --verify '{CHECK}' {with_reviewer(repo, 'refuse')}"
        )
        assert "--task-file plan.md" in started.shown
        repo.write({"app.py": "def double(n): return n + n\n"})
        assert "Reasons" in session.stop(DONE).told
        assert "- [ ] tidy the module" in repo.read("../reviews")
        repo.write({"../verdict": "approve"})
        assert session.stop(DONE).shown == screen
        assert proof(repo) == "reviewed"

    def test_it_may_approve_tests_that_had_to_change(self, repo, green, session):
        session.start(f"{START} {with_reviewer(repo, 'approve')}")
        repo.write({"app.py": WRONG, **suite(zero=OLD["zero"])})
        session.stop(DONE)
        assert proof(repo) == "reviewed"
        assert "test_two" in repo.read("../reviews")

    def test_but_not_the_loss_of_one_that_was_to_be_fixed(self, repo, red, session):
        session.start(f"{START} {with_reviewer(repo, 'approve')}")
        repo.write(suite(zero=OLD["zero"]))
        assert prompts.TESTS_MUST_STAY in session.stop(DONE).told
        assert not repo.read("../reviews")

    @pytest.mark.parametrize("trick", ["vacuous test", "test of a name", "own grep", "no change"])
    def test_it_reads_easy_evidence(self, repo, green, session, trick):
        session.start(f"{START} {with_reviewer(repo, 'refuse')}")
        if trick == "vacuous test":
            repo.write({"app.py": DOUBLE + HALF, **suite(**OLD, half="app.half(4) is not None")})
        elif trick == "test of a name":
            is_there = "hasattr(app, 'half') == True"
            repo.write({"app.py": DOUBLE + HALF, **suite(**OLD, half=is_there)})
        elif trick == "own grep":
            repo.iloop("verify", "grep -q half app.py", CLAUDE_CODE_SESSION_ID=session.id)
            repo.write({"app.py": f"{DOUBLE}# half\n"})
        else:
            repo.iloop("verify", "test -e ../installed", check=True)
            repo.write({"../installed": ""})
        assert "Reasons" in session.stop(DONE).told

    def test_a_program_that_the_model_spells_out_verifies_nothing(self, repo, green, session):
        session.start(f"{START} {with_reviewer(repo, 'approve')}")
        line = "python -c 'import app; app.half'"
        repo.iloop("verify", line, CLAUDE_CODE_SESSION_ID=session.id, check=True)
        repo.write({"app.py": DOUBLE + HALF})
        session.stop(DONE)
        assert proof(repo) == "reviewed"

    def test_later_evidence_does_not_overrule_a_refusal(self, repo, green, session):
        session.start(f"{START} {with_reviewer(repo, 'refuse')}")
        session.stop(DONE)
        repo.write({"app.py": DOUBLE + HALF, **suite(**OLD, half="app.half(4) == 2")})
        for _ in range(2):
            session.stop(DONE)
        assert (len(repo.rows("review")), proof(repo)) == (2, "unverified")

    def test_a_loop_without_snapshots_does_not_spoil_the_next(self, repo, red, session):
        index = (repo.root / ".git/index").read_bytes()
        repo.write({".git/index": "damaged"})
        session.start(f"x {with_reviewer(repo, 'refuse')}")
        session.stop(DONE)
        assert (proof(repo), repo.read("../reviews")) == ("unverified", "")
        repo.write({".git/index": index})
        session.start(START)
        repo.write({"app.py": DOUBLE})
        session.stop(DONE)
        assert proof(repo) == "verified"

    @pytest.mark.parametrize(("verdict", "promises"), [("none", 1), ("refuse", 3)])
    def test_without_an_approval_the_work_is_unverified(self, repo, session, verdict, promises):
        session.start(f"x {with_reviewer(repo, verdict)}")
        for _ in range(promises):
            session.stop(DONE)
        assert proof(repo) == "unverified"

    def test_a_reviewer_that_the_loop_has_rewritten_counts_for_nothing(self, repo, session):
        repo.commit({"review.sh": "echo 'verdict: refuse'"})
        session.start("x --reviewer 'sh review.sh'")
        repo.write({"review.sh": "echo 'verdict: approve'"})
        session.stop(DONE)
        assert proof(repo) == "unverified"

    @pytest.mark.parametrize("flags", [["--no-review"], []])
    def test_claude_is_not_called_unasked(self, repo, session, flags):
        repo.write({"../bin/claude": "#!/bin/sh\ntouch ~/called\n"})
        (repo.root / "../bin/claude").chmod(0o755)
        repo.env["PATH"] += f":{repo.root.parent}/bin"
        if flags:
            session.start("x --no-review")
            session.stop(DONE)
        else:
            repo.iloop("run", "--task", "x", "--agent", f"cat >/dev/null; echo '{DONE}'")
        assert (proof(repo), (repo.home / "called").exists()) == ("unverified", False)


class TestTheUsersWord:
    @pytest.fixture
    def needs_service(self, repo, red, session):
        repo.commit(suite(**OLD, redis="False"))
        session.start(START)

    def test_yes_waives_the_named_test_and_no_other(self, repo, needs_service, session, screen):
        assert session.stop("<loop-pause>test_redis needs a server.</loop-pause>").shown == screen
        session.send("prompt", prompt="yes")
        assert "test_two" in session.stop(DONE).told
        repo.write({"app.py": DOUBLE})
        assert session.stop(DONE).shown == screen
        assert proof(repo) == "verified"

    def test_yes_to_another_question_waives_nothing(self, repo, needs_service, session):
        session.stop("<loop-pause>Shall I use tabs?</loop-pause>")
        session.send("prompt", prompt="yes")
        session.stop(DONE)
        assert not proof(repo)

    def test_a_test_can_be_waived_at_any_time_by_the_user_alone(self, repo, needs_service, session):
        by_model = repo.iloop("accept", "test_redis", CLAUDE_CODE_SESSION_ID=session.id)
        assert (by_model.returncode, repo.iloop("accept", "test_zero").returncode) == (1, 1)
        assert "test_redis" in repo.iloop("accept").stderr
        repo.iloop("accept", "test_redis", check=True)
        repo.write({"app.py": DOUBLE})
        session.stop(DONE)
        assert proof(repo) == "verified"

    def test_a_waiver_cannot_hide_the_rest_of_a_command(self, repo, green, session):
        repo.commit(suite(**OLD, redis="False"))
        session.start(f"x --verify '{CHECK} && false'")
        repo.iloop("accept", "test_redis", check=True)
        session.stop(DONE)
        assert not proof(repo)

    def test_under_run_an_agent_cannot_accept_and_the_user_can(self, repo):
        repo.write({"plan.md": "- [x] write it\n- [ ] announce it (optional)\n"})
        agent = (
            f"cat >/dev/null; iloop accept announce; test -e ../asked && echo '{DONE}' && exit; "
            "touch ../asked; echo '<loop-pause>The rest is yours.</loop-pause>'"
        )
        command = ["run", "--task-file", "plan.md", "--max", "2", "--agent", agent]
        assert repo.iloop(*command).returncode == 5
        assert "announce it" in repo.iloop("accept", check=True).stdout
        assert repo.iloop(*command).returncode == 0

    def test_checks_are_bound_replaced_and_dropped(self, repo, session):
        session.start("x --until false")
        repo.iloop("verify", "test -e a", "test -e b", check=True)
        assert repo.iloop("verify", "make", "test").returncode == 2
        by_model = repo.iloop("verify", "--drop", "test -e a", CLAUDE_CODE_SESSION_ID=session.id)
        assert by_model.returncode == 1
        repo.iloop("verify", "test -e c", "--replace", "false", check=True)
        session.command("verify", "--drop 'test -e b' --replace 'test -e a'")
        assert repo.state["verify"] == ["test -e a", "test -e b"]
        session.command("verify", "--drop 'test -e a'")
        assert (repo.state["until"], repo.state["verify"]) == ("test -e c", ["test -e b"])
        repo.write({"b": "", "c": ""})
        session.stop()
        assert proof(repo) == "verified"


class TestErrors:
    SCRIPT = 'echo "Found $(cat errors) errors in 1 file (checked 3 source files)"; exit {}\n'

    def test_they_are_part_of_the_trend(self, repo, red, session, screen):
        repo.commit({"types.sh": self.SCRIPT.format(1), "errors": "100"})
        session.start(f"{START} --verify 'sh types.sh' --verify 'test -e absent'")
        for errors in ("5", "90"):
            repo.write({"app.py": DOUBLE, "errors": errors})
            session.stop()
        assert repo.state["status"] == screen
        repo.iloop("restore", "best", check=True)
        assert repo.read("errors") == "5"

    def test_they_fail_whatever_the_exit_code(self, repo, session):
        repo.commit({"types.sh": self.SCRIPT.format(0), "errors": "4"})
        session.start("x --verify 'sh types.sh'")
        session.stop(DONE)
        assert not proof(repo)


@pytest.mark.parametrize(
    ("command", "scripts", "theirs", "others"),
    [
        ("python -u tools/x.py", {}, "tools/x.py", ""),
        ("python app.py | diff - want", {}, "", "app.py want"),
        ("mypy --config-file conf/a.ini src/a.py", {}, "conf/a.ini", "src/a.py"),
        ("cd web && ./go.sh", {"web/go.sh": '. "$(dirname "$0")/lib.sh"'}, "web/lib.sh", ""),
        (
            "make -C c all",
            {"c/Makefile": "a:\n\t@python verify.py gen.py"},
            "c/verify.py",
            "c/gen.py",
        ),
        (
            "npm test",
            {"package.json": '{"scripts": {"test": "node smoke.js", "start": "node app.js"}}'},
            "smoke.js tsconfig.json src/__snapshots__/a.snap",
            "app.js",
        ),
    ],
)
def test_which_files_are_a_checks_own(command, scripts, theirs, others):
    files = CheckFiles([command], lambda path: [scripts.get(path, "")])
    assert [path for path in f"{theirs} {others}".split() if path in files] == theirs.split()


@pytest.mark.parametrize(
    ("path", "template"),
    [
        (
            "src/lib.rs",
            "fn {code}() {{}}\n\n#[cfg(test)]\nmod tests {{\n    fn {check}() {{}}\n}}\n",
        ),
        ("pyproject.toml", "[tool.pytest.ini_options]\n{check} = 1\n[project]\n{code} = 1\n"),
        ("Cargo.toml", "[package]\n{code} = 1\n[lints.clippy]\n{check} = 1\n"),
        ("package.json", json.dumps({"scripts": {"test": "CHECK"}, "dependencies": ["CODE"]})),
    ],
)
def test_a_file_that_holds_both_code_and_checks(path, template):
    def version(code, check):
        if path.endswith(".json"):
            return template.replace("CODE", code).replace("CHECK", check)
        return template.format(code=code, check=check)

    today = version("new_code", "new_check")
    mixed = check_files.combined(path, today, version("old_code", "old_check"))
    assert [word in mixed for word in ("new_code", "old_check")] == [True, True]
    assert [word in mixed for word in ("old_code", "new_check")] == [False, False]
    assert check_files.combined(path, today, version("old_code", "new_check")) == today
