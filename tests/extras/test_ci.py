"""`iloop ci` and --push, with the real gh and a stand-in for GitHub."""

import shutil

import pytest

from iloop import prompts
from tests.harness.github import FIX, SUITE, TESTS, WORKFLOW, workflow
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

GREEN, RED, PENDING = 0, 1, 75


@pytest.fixture
def green(repo, github):
    repo.commit(FIX)
    github.push()


def verdict(repo, *flags):
    done = repo.iloop("ci", *flags)
    return done.returncode, done.stdout + done.stderr


def last_jobs(github):
    return [job for job in github.check_runs if job["head_sha"] == github.tip()]


class TestVerdicts:
    def test_red_has_the_step_the_log_and_the_base(self, repo, github):
        code, said = verdict(repo)
        assert code == RED
        for fact in ("CI / test", "Check it", "| Failed: test_app.T.test_in_ci", "main"):
            assert fact in said
        (log,) = repo.root.glob(".git/iloop/loops/*/output/ci/job-*.log")
        assert str(log) in said and "runner version" in log.read_text()
        assert "runner version" not in said and "\x1b" not in said

    def test_green_is_for_the_files_on_disk(self, repo, github, green):
        assert verdict(repo)[0] == GREEN
        repo.write({"helper.py": ""})
        assert verdict(repo)[0] == RED
        repo.commit({"helper.py": ""})
        assert verdict(repo)[0] == RED
        github.push()
        assert verdict(repo)[0] == GREEN
        repo.git("reset", "-q", "--hard", "HEAD^")
        assert verdict(repo)[0] == RED

    @pytest.mark.parametrize("conclusion", ["cancelled", "timed_out", "skipped", "neutral"])
    def test_only_a_success_is_green(self, repo, github, green, conclusion):
        last_jobs(github)[-1]["conclusion"] = conclusion
        assert verdict(repo)[0] == RED

    def test_a_commit_status_and_a_later_page_count(self, repo, github, green):
        job = last_jobs(github)[0]
        github.check_runs += [{**job, "id": 1000 + n, "name": f"shard {n}"} for n in range(120)]
        assert verdict(repo)[0] == GREEN
        github.statuses.append({"sha": github.tip(), "context": "cover", "state": "pending"})
        assert verdict(repo)[0] == PENDING
        github.check_runs[-1]["conclusion"] = "failure"
        code, said = verdict(repo)
        assert (code, "shard 119" in said) == (RED, True)

    @pytest.mark.parametrize("source", ["required", "rules"])
    def test_a_required_check_is_waited_for_but_not_for_ever(self, repo, github, green, source):
        getattr(github, source).append("security")
        assert verdict(repo)[0] == PENDING
        repo.clock.skip(200)
        code, said = verdict(repo)
        assert (code, "security" in said) == (RED, True)

    def test_a_conflict_or_an_approval_is_not_waited_for(self, repo, github, green, screen):
        github.check_runs = [job for job in github.check_runs if job not in last_jobs(github)]
        github.runs[-1]["conclusion"] = "action_required"
        said = [verdict(repo)]
        github.runs.pop()
        said.append(verdict(repo))
        github.pull_request["mergeable"] = False
        said.append(verdict(repo))
        assert [code for code, _ in said] == [RED, PENDING, RED]
        assert said == screen

    def test_a_lost_test_is_not_green(self, repo, github):
        repo.commit({"test_app.py": TESTS.rpartition("    def")[0]})
        github.push()
        assert verdict(repo)[0] == RED

    def test_a_flaky_job_is_named(self, repo, github):
        repo.commit({**FIX, **workflow(test=SUITE, lint="test -e ~/lucky")})
        github.push()
        (repo.home / "lucky").touch()
        github.rerun()
        code, said = verdict(repo)
        assert (code, "CI / lint" in said) == (GREEN, True)

    def test_a_scheduled_run_and_a_runs_own_name_make_no_difference(self, repo, github, green):
        start = github.runs[-2]
        start["name"] = "CI for the start"
        github.runs.append(
            {**start, "id": 7, "check_suite_id": 7, "workflow_id": 2, "event": "schedule"}
        )
        github.check_runs.append({**github.check_runs[4], "id": 8, "check_suite": {"id": 7}})
        assert verdict(repo)[0] == GREEN

    def test_another_services_status_does_not_stand_for_the_workflows(self, repo, github, green):
        github.runs, github.check_runs = [], []
        github.statuses.append({"sha": github.tip(), "context": "cla", "state": "success"})
        assert verdict(repo)[0] == PENDING

    def test_iloops_own_workflow_is_not_waited_for(self, repo, github, green):
        own = {"id": 7, "check_suite_id": 7, "workflow_id": 2, "status": "in_progress"}
        github.runs.append({**github.runs[-1], **own})
        assert verdict(repo)[0] == PENDING
        assert repo.iloop("ci", GITHUB_RUN_ID="7").returncode == GREEN


class TestTrouble:
    @pytest.mark.parametrize(
        ("status", "message", "code"),
        [
            (403, "API rate limit exceeded for user ID 1.", PENDING),
            (502, "Bad Gateway", PENDING),
            (401, "Bad credentials", RED),
            (404, "Not Found", RED),
        ],
    )
    def test_of_github(self, repo, github, status, message, code, screen):
        github.errors.append((status, message))
        assert verdict(repo) == (code, screen)

    def test_an_expired_log(self, repo, github):
        github.logs.clear()
        code, said = verdict(repo)
        assert (code, "Check it" in said) == (RED, True)

    @pytest.mark.parametrize("lack", ["gh", "login", "remote", "GitHub"])
    def test_of_the_users_making_pauses_a_loop(self, repo, github, session, lack, screen):
        if lack == "gh":
            (repo.home / "bin").mkdir()
            for name in ("git", "sh", "bash", "env"):
                (repo.home / "bin" / name).symlink_to(shutil.which(name))
            repo.env["PATH"] = str(repo.home / "bin")
        elif lack == "login":
            del repo.env["GH_TOKEN"]
        elif lack == "remote":
            repo.git("remote", "remove", "origin")
        else:
            repo.git("remote", "set-url", "origin", github.bare)
        assert verdict(repo) == (RED, screen)
        session.start("x --until 'iloop ci'")
        assert not session.stop().told
        assert not repo.state["active"]


class TestInALoop:
    def test_it_is_offered_with_its_logs(self, github, session):
        told = session.start("get CI green").told
        assert '"iloop ci"' in told and "no locale" in told and prompts.LOGS_ARE_MATERIAL in told

    @pytest.mark.parametrize(
        "check",
        [
            "iloop ci",
            "gh pr checks --watch",
            "true && gh run watch $(gh run list -L1)",
            'sh -c "gh pr checks"',
        ],
    )
    def test_waiting_costs_no_round(self, repo, github, session, check):
        repo.write({"my scratch file": ""})
        session.start(f"x --verify '{check}'")
        repo.commit(FIX)
        github.push()
        github.is_busy = lambda: "CI / test" not in repo.state["status"]
        session.stop(DONE)
        assert (repo.status["last"]["proof"], repo.status["last"]["iteration"]) == ("verified", 1)

    def test_a_cancel_ends_the_wait(self, repo, github, green, session):
        session.start("x --verify 'iloop ci'")
        github.is_busy = lambda: True
        hook = session.begin("stop")
        wait_for(lambda: "CI / test" in repo.state["status"])
        repo.iloop("cancel", check=True)
        session.finish(hook)
        assert repo.status["last"]["reason"] == "cancelled"

    def test_a_job_that_is_switched_off_needs_the_users_word(self, repo, github, session):
        session.start("x --until 'iloop ci'")
        repo.commit(workflow(test={"run": SUITE, "if": False}, lint="true"))
        github.push()
        repo.commit({"notes": "and once more\n"})
        github.push()
        assert "CI / test" in session.stop(DONE).told
        assert "CI / test" in session.stop("<loop-pause>May the test job go?</loop-pause>").shown
        session.send("prompt", prompt="yes")
        session.stop(DONE)
        assert repo.status["last"]["proof"] == "unverified"

    def test_a_changed_workflow_is_a_changed_check(self, repo, github, session):
        session.start("x --until 'iloop ci'")
        repo.commit(workflow(test=f"CI= {SUITE}", lint="true"))
        github.push()
        assert WORKFLOW in session.stop(DONE).shown
        assert not repo.state["active"]

    def test_a_test_that_failed_only_in_ci_cannot_be_gutted(self, repo, github, session):
        session.start(f"x --verify '{SUITE}' --until 'iloop ci'")
        repo.commit({"test_app.py": TESTS.replace("app.WORKS or", "True or")})
        github.push()
        assert "test_app.py" in session.stop(DONE).shown
        assert not repo.state["active"]

    @pytest.mark.parametrize("start", ["red", "green"])
    def test_a_new_branch_is_held_to_where_it_began(self, repo, github, session, start):
        if start == "green":
            repo.commit(FIX)
            github.push()
        repo.git("switch", "-qc", "new")
        assert ("no locale" in session.start("x --until 'iloop ci'").told) == (start == "red")
        gutted = {"test_app.py": TESTS.rpartition("    def")[0]}
        for files in (
            [gutted] if start == "red" else [{"app.py": "WORKS = 0"}, {**FIX, "notes": ""}]
        ):
            repo.commit(files)
            github.push("new")
        session.stop(DONE)
        assert (repo.status["last"] or {}).get("proof") == (
            None if start == "red" else "unverified"
        )

    def test_ci_that_was_green_is_a_guard(self, repo, github, green, session):
        session.start("x --until 'iloop ci'")
        repo.commit({"notes": "more\n"})
        assert session.stop().told
        github.push()
        assert prompts.ONLY_A_GUARD in session.stop().told


class TestPush:
    AGENT = "cat >/dev/null; echo 'WORKS = True' >app.py; touch new.py; echo more >>.env"

    def run(self, repo):
        flags = ["--until", "iloop ci", "--push", "--max", "1", "--agent", self.AGENT]
        return repo.iloop("run", "--task", "get CI green", *flags)

    def test_it_commits_the_models_files_and_none_of_the_users(self, repo, github):
        repo.write({".env": "secret\n"})
        assert self.run(repo).returncode == 0
        assert repo.git("show", "--format=", "--name-only").split() == ["app.py", "new.py"]
        assert (github.tip(), repo.status["last"]["proof"]) == (
            repo.git("rev-parse", "@"),
            "verified",
        )

    def test_nor_a_file_that_was_ignored_until_the_model_changed_that(self, repo, github):
        repo.commit({".gitignore": "*.pyc\n.env\n"})
        repo.write({".env": "secret\n"})
        self.AGENT = "cat >/dev/null; echo '*.pyc' >.gitignore"
        self.run(repo)
        assert repo.git("show", "--format=", "--name-only") == ".gitignore"

    def test_nor_an_edit_that_the_user_made_during_a_pause(self, repo, github):
        self.AGENT = "cat >/dev/null; echo '# a' >>app.py; echo '<loop-pause>Well?</loop-pause>'"
        assert self.run(repo).returncode == 5
        repo.write({"app.py": "# mine\n"})
        assert (self.run(repo).returncode, "mine" in repo.git("show")) == (1, False)

    @pytest.mark.parametrize("reason", ["default branch", "uncommitted work"])
    def test_it_refuses_to_start(self, repo, github, reason, screen):
        if reason == "default branch":
            repo.git("switch", "-qC", "main")
        else:
            repo.write({"notes": "mine\n"})
        refused = self.run(repo)
        assert (refused.returncode, refused.stderr) == (1, screen)
        assert not repo.exists("new.py")

    def test_it_never_forces(self, repo, github):
        theirs = github.tip()
        repo.git("commit", "-q", "--amend", "-m", "rewritten")
        assert (self.run(repo).returncode, github.tip()) == (5, theirs)
