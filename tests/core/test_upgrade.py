"""What each release left behind goes on, with no new approval.

The archives hold projects that were made by running that release, each with its home folder.
Only paths and the machine's id were replaced. Never regenerate them.
"""

import json
import re
import shutil
import zlib
from pathlib import Path

import pytest

from tests.harness.github import FIX, GitHub
from tests.harness.lab import Lab
from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.user import DONE, Session, Workspace

STORED = Path(__file__).parents[1] / "data/format1"
MADE_IN = Path("/stored")


def approvals_of(space, root):
    return space.home / f".local/state/iloop/approvals/{zlib.crc32(bytes(root)):08x}"


@pytest.fixture
def unpack(tmp_path):
    def project(archive, name):
        space = Workspace(tmp_path / "project", tmp_path / "home")
        space.run(
            "tar", "-xzf", STORED / archive, "--strip-components=1", name, cwd=tmp_path, check=True
        )
        # An approval is for one folder, so it has to move with the project.
        approvals = approvals_of(space, MADE_IN / "project").rename(approvals_of(space, space.root))
        for file in approvals.iterdir():
            file.write_text(file.read_text().replace(str(MADE_IN), str(tmp_path)))
        return space

    return project


def conversation_of(space):
    """The one in which the loop was started."""
    session = Session(space)
    session.id = "stored-session"
    return session


def ending(space):
    last = space.status["last"]
    return last["reason"], last["proof"]


def subjects(space, count):
    return space.git("log", f"-{count}", "--format=%s").splitlines()


class TestEarlierReleases:
    @pytest.fixture(params=["0.1.0", "0.2.0-approved"])
    def old(self, request, unpack):
        return lambda name: unpack(f"{request.param}.tar.gz", name)

    def test_a_campaign_takes_a_step_and_lands_with_its_old_keeps(self, old):
        space = old("campaign")
        lab = Lab(space)
        assert "+95" in space.iloop("show", "2", check=True).stdout
        for cost in (85, 70):
            lab.costs(cost, message=f"try {cost}")
        assert " ".join(lab.statuses) == "baseline keep discard keep baseline discard keep"
        space.iloop("land", check=True)
        assert subjects(space, 3) == ["try 70", "try 80", "try 90"]
        assert space.git("status", "--short") == ""

    def test_a_campaign_lands_at_once(self, old):
        space = old("campaign")
        space.iloop("land", check=True)
        assert subjects(space, 2) == ["try 80", "try 90"]
        assert space.git("status", "--short") == ""

    @pytest.mark.parametrize("name", ["task", "live"])
    def test_a_task_goes_on_under_its_check_and_protection(self, old, name, screen):
        space = old(name)
        session = conversation_of(space)
        if name == "task":
            assert session.command("resume").told
        assert (space.state["iteration"], space.state["max_iterations"]) == (2, 9)
        assert session.edit("spec.txt").denied
        space.write({"spec.txt": "bent\n"})
        assert "spec.txt" in session.stop(DONE).told
        assert space.read("spec.txt") == "fixed\n"
        space.write({"finished": ""})
        # A live loop's time runs on from a reading of another machine's clock.
        assert re.sub(r" and [^:]+:", ":", session.stop(DONE).shown, count=1) == screen
        assert space.status["last"]["reason"] == "done"
        (check,) = space.rows("iteration")[-1]["checks"]
        assert (check["command"], check["exit_code"]) == ("test -e finished", 0)

    def test_an_approval_covers_only_what_it_did(self, old):
        space = old("task")
        space.edit_state("test -e finished", "touch ran")
        asked = conversation_of(space).command("resume")
        assert "touch ran" in asked.shown
        assert not (asked.told or space.exists("ran"))

    def test_the_answer_to_its_question_resumes_a_task(self, old):
        space = old("question")
        assert "finish it" in conversation_of(space).send("prompt", prompt="The old one.").told
        assert space.state["active"]

    def test_a_paused_campaign_loop_goes_on_and_lands(self, old):
        space = old("loop")
        lab, session = Lab(space), conversation_of(space)
        assert session.command("resume").told
        space.write({"src/cost.txt": "80\n"})
        session.stop("<experiment>try 80</experiment>")
        assert (lab.last["n"], lab.last["status"]) == (3, "keep")
        session.command("cancel")
        agent = ScriptedAgent(space, "echo 70 >src/cost.txt")
        space.iloop("run", "lab", "--max", "1", *agent.flags, check=True)
        assert lab.statuses == ["baseline", "keep", "discard", "baseline", "keep", "keep"]
        space.iloop("land", check=True)
        assert subjects(space, 3) == ["idea-01", "try 80", "try 90"]
        assert space.git("status", "--short") == ""


class TestRelease03:
    @pytest.fixture
    def old(self, unpack):
        return lambda name: unpack("0.3.0.tar.gz", name)

    def test_a_campaign_keeps_its_challenges_footprint_and_holdout(self, old):
        space = old("challenged")
        lab, session = Lab(space), conversation_of(space)
        assert "VALUE: was 1, is 2" in space.iloop("show", "2", check=True).stdout
        assert "cost: was 100, is 80" in space.iloop("land", "--dry-run", check=True).stdout
        assert space.status["loop"]["terms"]["unsandboxed"]
        assert session.command("resume").told
        secret = {"file_path": str(space.root / "secret/check.sh")}
        assert session.send("read", tool_name="Read", tool_input=secret).denied

        space.write({"../home/review": "verdict: approve\n"})  # No new script, only stored ones.
        verdicts = []
        for cost, value in ((70, 2), (1, 1), (70, 1)):
            space.write({"src/cost.txt": f"{cost}\n", "src/lib.py": f"VALUE = {value}\n"})
            session.stop(f"<experiment>try {cost}</experiment>")
            verdicts.append(lab.last["cause"])
        assert verdicts == ["gate", "holdout", "better"]
        assert len(lab.rows("baseline")) == 1
        session.command("cancel")
        space.iloop("land", check=True)
        assert subjects(space, 3) == ["try 70", "try 80", "try 90"]

    def test_a_sum_of_benchmarks_keeps_its_parts(self, old):
        space = old("parts")
        lab = Lab(space)
        shown = space.iloop("show", "1", check=True).stdout
        assert "BenchmarkRead" in shown and "allocs/op" in shown
        row = lab.costs(30)
        assert (row["status"], row["baseline"], row["best"]) == ("keep", 150, 80)
        assert lab.statuses == ["baseline", "keep", "keep"]

    def test_a_killed_experiment_gets_its_new_test_back(self, old):
        space = old("killed-campaign")
        assert not space.exists("tests/test_new.py")
        row = Lab(space).step()
        assert (row["status"], row["value"]) == ("keep", 90)
        assert space.read("tests/test_new.py") == "def test_new(): pass\n"

    def test_a_task_killed_on_the_starts_files_gets_its_work_back(self, old):
        space = old("killed-task")
        assert "half" not in space.read("app.py")
        space.iloop("status", check=True)
        assert "half" in space.read("app.py")
        conversation_of(space).stop(DONE)
        assert ending(space) == ("done", "verified")

    def test_a_task_keeps_its_waiver_review_and_bound_environment(self, old):
        """test_redis still fails, and the check that the model bound needs STAGE=demo."""
        space = old("waived")
        session = conversation_of(space)
        assert "Mind the name" in space.iloop("report", "--format", "markdown", check=True).stdout
        assert session.command("resume").told
        space.write({"../home/review": "verdict: approve\n"})
        session.stop(DONE)
        assert ending(space) == ("done", "verified")
        suite, bound = space.rows("iteration")[-1]["checks"][:2]
        assert (suite["waived"], bound["exit_code"]) == (True, 0)
        assert [row["approved"] for row in space.rows("review")] == [False, True]

    def test_the_loss_that_a_pause_offered_can_be_accepted(self, old):
        space = old("weakened")
        session = conversation_of(space)
        assert session.send("prompt", prompt="yes").told
        assert len(space.rows("accept")) == 1
        session.stop(DONE)
        assert space.status["last"]["reason"] == "done"

    def test_a_check_that_was_bound_late_has_its_failing_test_waived(self, old):
        space = old("late")
        session = conversation_of(space)
        assert session.send("prompt", prompt="yes").told
        assert space.rows("accept")[0]["waived"] == ["test_app.T.test_redis"]
        session.stop(DONE)
        assert ending(space) == ("done", "verified")

    def test_a_loop_that_waits_for_permission_keeps_its_mail_and_large_files(self, old):
        space = old("asking")
        session = conversation_of(space)
        assert space.state["progress"]["phase"] == "asking"
        assert "iteration 2 of 20" in session.send("tool", tool_name="Bash").told
        assert not session.send("tool", tool_name="Bash").told
        space.write({"weights": b"2" * 9 * 2**20, "finished": ""})
        session.stop(DONE)
        assert space.status["last"]["reason"] == "done"
        (ledger,) = space.root.glob(".git/iloop/loops/*/versions/large-files.json")
        assert len(json.loads(ledger.read_text())["packs"]) == 3
        for version, content in (("1", "1"), ("baseline", "0")):
            space.iloop("restore", version, check=True)
            assert set(space.read("weights")) == {content}

    def test_an_ended_task_keeps_its_name_proof_and_versions(self, old):
        space = old("ended")
        assert ending(space) == ("done", "verified")
        assert "finished" in space.iloop("diff", "finish-it", check=True).stdout
        space.iloop("restore", "baseline", "finish-it", check=True)
        assert not space.exists("finished")

    def test_a_task_keeps_its_results_from_ci(self, old):
        space = old("ci")
        assert space.status["loop"]["terms"]["push"]
        assert "CI / test" in space.iloop("show", "1", check=True).stdout
        assert "CI / test" in space.iloop("accept", check=True).stdout

    @pytest.mark.skipif(not shutil.which("gh"), reason="this needs gh")
    def test_a_task_that_pushes_goes_on_until_ci_is_green(self, old, offline):
        space = old("ci")
        space.git("remote", "remove", "origin")  # The stand-in adds it and the branch again.
        space.git("branch", "-m", "work")
        github = GitHub(space)
        try:
            for commit, branch in (("main", "main"), ("HEAD~", "fix"), ("HEAD", "fix")):
                space.git("push", "-q", "origin", f"{commit}:refs/heads/{branch}")
            space.commit(FIX)
            space.iloop("hint", "Any locale.", check=True)
            agent = f"cat >/dev/null; echo '{DONE}'"
            flags = ["--verify", "iloop ci", "--push", "--no-review", "--agent", agent]
            space.iloop("run", "--task", "get CI green", *flags, check=True)
            assert github.tip() == space.git("rev-parse", "HEAD")
        finally:
            github.close()
        assert ending(space) == ("done", "verified")
        assert len(space.rows("start")) == 1
