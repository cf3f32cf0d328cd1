"""However a round ends, the model's changes never pass for the user's, and the user is told."""

import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from iloop.claude import turns
from iloop.loop import control
from iloop.loop.state import lifecycle
from iloop.optimize import worktrees
from iloop.optimize.campaign.campaign import Campaign
from iloop.record.project import Project
from iloop.tree.tracker import Control
from tests.harness.lab import FLAGS, TYPED
from tests.harness.terminal import wait_for
from tests.harness.user import Session

GATE = "tests/check.sh"
LOOPS = {"campaign": ("optimize", TYPED), "task": ("iloop", "go --protect tests/")}
ENDINGS = {
    "Esc": lambda session: session.send("interrupt", reason="user").shown,
    "an API error": lambda session: session.send("failure", error="billing_error") and "",
    "exit": lambda session: session.send("session-end") and "",
    "a pause": lambda session: session.workspace.iloop("pause").stdout,
    "plan mode": lambda session: session.stop(permission_mode="plan").shown,
}
AGENT_THAT_RESTORES = """\
if test -e ../second; then
    iloop restore baseline >/dev/null
    iloop diff >/dev/null 2>&1
    echo '<promise>LOOP_DONE</promise>'
else
    touch ../second
    echo 'a chapter' >thesis.md
fi
"""


@pytest.mark.parametrize("kind", LOOPS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_round_that_is_cut_short_leaves_no_protected_change(repo, lab, session, kind, ending):
    session.command(*LOOPS[kind])
    gate = repo.read(GATE)
    repo.write({GATE: "true\n"})

    # The host shows nothing that a hook says at an API error or an exit.
    told = ENDINGS[ending](session) or session.send("session-start").shown
    assert (repo.state["active"], repo.read(GATE)) == (False, gate)
    assert GATE in told
    repo.follow_the_way_back(told)
    assert repo.read(GATE) == "true\n"


def test_an_edit_that_esc_leaves_unjudged_is_pointed_out(repo, lab, session, screen):
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "50\n", "notes.txt": "mine\n"})
    assert session.send("interrupt", reason="user").shown == screen
    assert (lab.cost, repo.read("notes.txt")) == ("50", "mine\n")


def test_a_pull_in_mid_round_is_not_undone(repo, lab, session):
    session.command("optimize", TYPED)
    repo.commit({GATE: "test -d src\n"})
    session.send("interrupt", reason="user")
    assert repo.read(GATE) == "test -d src\n"


@pytest.mark.parametrize("kind", LOOPS)
def test_after_a_kill_a_protected_change_is_shown_before_it_counts(repo, lab, session, kind):
    session.command(*LOOPS[kind])
    repo.edit_state(f"pid: {os.getpid()}", "pid: 99999999")
    repo.write({GATE: "true\n"})

    later = Session(repo)
    asked = later.command("resume")
    assert (GATE in asked.shown, asked.told, repo.read(GATE)) == (True, "", "true\n")
    assert later.command("resume").told


def test_the_user_hears_of_a_restore_that_the_model_ran(repo):
    repo.write({"../agent.sh": AGENT_THAT_RESTORES})
    flags = ["--agent", "sh ../agent.sh", "--verify", "true"]
    told = repo.iloop("run", "--task", "go", *flags, check=True).stdout
    assert not repo.exists("thesis.md")
    repo.follow_the_way_back(told)
    assert repo.read("thesis.md") == "a chapter\n"


@pytest.mark.parametrize("how", ["a pause", "Esc"])
def test_an_edit_made_as_soon_as_the_pause_shows_is_the_users(repo, lab, session, monkeypatch, how):
    session.command(*LOOPS["task"])
    repo.write({GATE: "by the model\n"})
    monkeypatch.setenv("XDG_STATE_HOME", str(repo.home / ".local/state"))
    project, pause = Project(repo.root), lifecycle.pause

    def pause_and_edit(*arguments):
        paused = pause(*arguments)
        assert repo.read(GATE) != "by the model\n"
        repo.write({GATE: "by the user\n"})
        return paused

    monkeypatch.setattr(lifecycle, "pause", pause_and_edit)
    if how == "Esc":
        turns.pause(project, control.require_loop(project), turns.ESC, Control.INTERRUPTED)
    else:
        control.pause(project)
    assert (repo.state["active"], repo.read(GATE)) == (False, "by the user\n")


def test_a_pause_stops_a_running_check_and_returns_once_the_files_are_settled(repo, lab, session):
    session.start("go --protect tests/ --until 'test -e ../slow && touch ../begun && sleep 100'")
    repo.write({"../slow": ""})
    stop = session.begin("stop", last_assistant_message="working")
    while not repo.exists("../begun"):
        assert stop.poll() is None
        time.sleep(0.05)

    repo.iloop("pause", check=True)
    repo.write({GATE: "by the user\n"})
    session.finish(stop)
    assert (repo.state["active"], repo.read(GATE)) == (False, "by the user\n")


def test_a_pause_returns_once_a_run_has_settled_its_files(repo, lab):
    gate = repo.read(GATE)
    repo.write({"../agent.sh": f"echo true >{GATE}; touch ../begun; sleep 100"})
    run = repo.spawn("run", "--task", "go", "--agent", "sh ../agent.sh", "--protect", "tests/")
    while not repo.exists("../begun"):
        assert run.poll() is None
        time.sleep(0.05)

    repo.iloop("pause", check=True)
    assert repo.read(GATE) == gate
    run.communicate(timeout=60)


def test_a_replace_names_the_edit_that_the_old_loop_leaves_unjudged(repo, lab, session):
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "50\n"})
    assert "src/cost.txt" in session.start("another --replace").shown
    assert (lab.cost, repo.rows("pause")) == ("50", [])


class TestARefusedStartChangesNothing:
    def test_in_the_round_of_the_loop_that_it_would_replace(self, repo, lab, session):
        session.command(*LOOPS["task"])
        gate, state = repo.read(GATE), repo.state
        repo.write({GATE: "true\n", "work.txt": "half done\n"})

        assert not session.command("optimize", f"{TYPED} --target 100 --replace").told
        assert repo.state == state
        assert session.stop().told
        assert (repo.read(GATE), repo.rows("iteration")[0]["files"]) == (gate, ["work.txt"])

    @pytest.mark.parametrize("refusal", ["--gate false", "--target 100"])
    def test_in_a_sandbox(self, repo, lab, session, refusal):
        repo.commit({"runs/ledger.tsv": "iter\tcost\n", "runs/iter0/cost.txt": "100\n"})
        typed = f"less --edit 'src/**' --metric 'sh bench.sh' --sandbox-root runs {refusal}"
        assert not session.command("optimize", typed).told
        assert repo.git("status", "--porcelain") == ""
        assert repo.status["campaigns"] == []

    def test_of_parallel_proposers_outside_git(self, repo, lab):
        shutil.rmtree(repo.root / ".git")
        lab.begin()
        repo.iloop("run", "--task", "old", "--agent", "echo '<loop-pause>Which?</loop-pause>'")
        state = repo.state
        refused = repo.iloop("run", "lab", "--replace", "--parallel", "2", "--agent", "true")
        assert (refused.returncode, repo.state) == (1, state)

    def test_in_a_worktree(self, repo, begun):
        repo.write({GATE: "false\n"})
        assert repo.iloop("run", "--worktree", "--agent", "true").returncode == 1
        assert len(repo.git("worktree", "list").splitlines()) == 1

    def test_but_what_its_own_commands_write_and_that_is_named(self, repo, lab):
        refused = lab.begin("--gate", "echo x | tee -a src/l* notes*; false", check=False)
        assert "src/lib.py, notes.txt" in refused.stderr

    def test_where_keeps_would_be_brought_along(self, repo, lab):
        repo.git("worktree", "add", "-q", "--detach", "../away")
        away = repo.root.parent / "away"
        repo.iloop("optimize", "less", *FLAGS, cwd=away, check=True)
        (away / "src/cost.txt").write_text("80\n")
        repo.iloop("step", cwd=away, check=True)

        assert lab.begin("--gate", "false", check=False).returncode == 1
        assert repo.git("status", "--porcelain") == ""


def paused_in_its_round(repo, *flags):
    """What a run says. Its agent creates ~/held when it has got far enough."""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(repo.iloop, "run", *flags)
        wait_for((repo.home / "held").exists)
        repo.iloop("pause", check=True)
    return running.result().stdout


class TestTheWayBackWorks:
    def test_where_a_link_has_taken_the_files_place(self, repo, session):
        (repo.root / "conf").symlink_to("shared.cfg")
        repo.commit({"shared.cfg": "real\n"})
        session.start("x --protect conf")
        (repo.root / "conf").unlink()
        repo.write({"conf": "the model's\n"})
        repo.follow_the_way_back(session.stop().shown)
        assert (repo.read("conf"), repo.read("shared.cfg")) == ("the model's\n", "real\n")

    def test_from_another_folder_and_back_again(self, repo, begun):
        repo.write({"src/cost.txt": "120\n"})
        told = repo.iloop("restore", "best", check=True).stdout
        repo.write({"src/cost.txt": "130\n"})
        told = repo.follow_the_way_back(told, cwd=repo.root / "src")
        assert begun.cost == "120"
        repo.follow_the_way_back(told)
        assert begun.cost == "130"

    def test_of_a_discard_after_a_task_has_run(self, repo, begun):
        repo.write({"src/cost.txt": "120\n", "src/mine.txt": "mine\n"})
        told = repo.iloop("step").stdout
        repo.iloop("run", "--task", "tidy", "--max", "1", "--agent", "echo x >new.md")
        repo.follow_the_way_back(told)
        assert repo.read("src/mine.txt") == "mine\n"

    def test_of_a_drop(self, repo, begun):
        repo.write({"src/cost.txt": "90\n", "src/helper.txt": "helps\n"})
        repo.iloop("step", check=True)
        told = repo.iloop("drop", "1", check=True).stdout
        assert "src/helper.txt" in told
        repo.follow_the_way_back(told)
        assert (begun.cost, repo.read("src/helper.txt")) == ("90", "helps\n")

    def test_of_what_a_proposer_wrote_outside_the_scope(self, repo, begun):
        agent = "echo 80 >src/cost.txt; echo more >>notes.txt; echo new >NOTES.md"
        done = repo.iloop("run", "--max", "1", "--parallel", "2", "--agent", agent, check=True)
        assert (begun.cost, repo.exists("NOTES.md")) == ("80", False)
        repo.follow_the_way_back(done.stdout)
        assert (repo.read("NOTES.md"), repo.read("notes.txt")[-5:]) == ("new\n", "more\n")

    def test_as_printed_where_iloop_is_not_on_the_path(self, repo, begun):
        path = [it for it in repo.env["PATH"].split(":") if not os.path.exists(f"{it}/iloop")]
        repo.write({"src/cost.txt": "120\n"})
        told = repo.iloop("step", PATH=":".join(path)).stdout
        repo.run("sh", "-c", told.rpartition("back: ")[2], check=True, PATH=":".join(path))
        assert begun.cost == "120"

    def test_with_the_files_that_were_gone(self, repo, begun):
        (repo.root / "src/lib.py").unlink()
        repo.write({"src/cost.txt": "120\n"})
        repo.follow_the_way_back(repo.iloop("restore", "best", check=True).stdout)
        assert (begun.cost, repo.exists("src/lib.py")) == ("120", False)

    def test_of_an_unfinished_edit_beside_one_outside_the_scope(self, repo, begun):
        agent = "echo 150 >src/cost.txt; echo r >>notes.txt; touch ~/held; sleep 99"
        told = paused_in_its_round(repo, "--agent", agent)
        assert (begun.cost, "notes.txt" in told) == ("100", True)
        repo.follow_the_way_back(told)
        assert begun.cost == "150"

    def test_of_proposers_that_were_stopped(self, repo, begun):
        agent = "echo 150 >src/cost.txt; rm notes.txt; touch ~/held; sleep 99"
        told = paused_in_its_round(repo, "--max", "1", "--parallel", "2", "--agent", agent)
        assert (begun.cost, "notes.txt" in told) == ("100", True)
        repo.git("apply", re.search(r"\S+\.patch", told)[0])
        assert begun.cost == "150"

    @pytest.mark.parametrize(
        "command", [("run", "--max", "1", "--parallel", "2", "--agent", "true"), ("clean", "--yes")]
    )
    def test_of_proposers_whose_run_was_killed(self, repo, begun, command):
        agent = "echo 150 >src/cost.txt; touch ~/held; sleep 99"
        run = repo.spawn("run", "--max", "1", "--parallel", "2", "--agent", agent)
        wait_for((repo.home / "held").exists)
        run.kill()
        run.communicate()
        repo.iloop("cancel", check=True)
        repo.follow_the_way_back(repo.iloop(*command, check=True).stdout)
        assert begun.cost == "150"

    def test_and_the_best_version_then_has_its_own_gate_again(self, repo, begun):
        gate = repo.read(GATE)
        repo.write({GATE: "true\n", "src/cost.txt": "70\n"})
        repo.follow_the_way_back(repo.iloop("step").stdout)
        repo.write({"bench.sh": "echo 1\n"})
        assert "bench.sh" in repo.iloop("restore", "best", check=True).stdout
        assert (repo.read(GATE), repo.read("bench.sh"), begun.cost) == (gate, "echo 1\n", "100")

    def test_but_the_users_own_edit_of_that_gate_stays(self, repo, begun):
        repo.write({GATE: "true\n", "src/cost.txt": "70\n"})
        repo.iloop("step")
        repo.write({GATE: "echo mine\n", "src/cost.txt": "60\n"})
        assert GATE in repo.iloop("restore", "best", check=True).stdout
        assert (repo.read(GATE), begun.cost) == ("echo mine\n", "100")

    def test_of_a_hand_edit_in_a_worktree_whose_campaign_has_come_home(
        self, repo, begun, monkeypatch
    ):
        monkeypatch.setenv("XDG_STATE_HOME", str(repo.home / ".local/state"))
        agent = "cat >/dev/null; echo 90 >src/cost.txt"
        repo.iloop("run", "lab", "--worktree", "--max", "1", "--agent", agent, check=True)
        (notes,) = repo.home.glob(".local/state/iloop/worktrees/*/campaign/notes.txt")
        notes.write_text("by hand\n")
        repo.iloop("optimize", "--name", "lab", check=True)
        told = worktrees.remove_if_unused(Campaign(Project(repo.root), "lab"))
        assert not notes.exists()
        repo.follow_the_way_back(told)
        assert repo.read("notes.txt") == "by hand\n"


def test_a_cancel_names_each_unfinished_file_once(repo, lab, session):
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "90\n", "notes.txt": "two\n"})
    told = repo.iloop("cancel", check=True).stdout
    assert (told.count("src/cost.txt"), told.count("notes.txt")) == (1, 1)


class TestAnEarlierTask:
    @pytest.fixture(autouse=True)
    def task(self, repo, lab):
        repo.iloop("run", "--task", "lab", "--max", "1", "--agent", "echo first >a.txt")

    def test_can_be_had_after_a_campaign_has_taken_its_name(self, repo, lab):
        lab.begin()
        loop_id = repo.rows("start")[0]["loop"]
        assert loop_id in repo.iloop("diff", "mistyped").stderr
        assert "+first" in repo.iloop("diff", loop_id, check=True).stdout

    def test_says_when_its_restore_undoes_later_work(self, repo):
        repo.write({"a.txt": "first\nmine\n"})
        told = repo.iloop("restore", "baseline", "lab", check=True).stdout
        assert re.search("Warning: .*a.txt", told)
        repo.follow_the_way_back(told)
        assert repo.read("a.txt") == "first\nmine\n"


class TestHeldOutPaths:
    @pytest.fixture
    def is_hidden(self, repo, session):
        repo.commit({"acceptance/run.sh": "true\n", "TODO.md": "- [ ] work\n"})
        read = {"file_path": str(repo.root / "acceptance/run.sh")}
        return lambda: bool(session.send("read", tool_name="Read", tool_input=read).denied)

    @pytest.mark.parametrize("task", ["meet the acceptance criteria", "leave acceptance/ alone"])
    def test_no_word_of_the_task_opens_a_folder(self, session, is_hidden, task):
        session.start(f"{task} --holdout 'ls acceptance'")
        assert is_hidden()

    def test_nothing_that_the_model_does_opens_them(self, repo, session, is_hidden):
        session.start("--task-file TODO.md --holdout 'sh acceptance/run.sh'")
        repo.write({"TODO.md": "- [ ] work\nSee acceptance/run.sh\n"})
        repo.iloop("verify", "test -e acceptance/run.sh", check=True)
        session.stop()
        assert is_hidden()

        session.command("pause")
        session.command("resume")
        assert is_hidden()
