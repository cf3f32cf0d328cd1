"""Held-out commands decide, and the model learns only whether they passed."""

import re
import shlex

import pytest

from iloop import prompts
from tests.harness.lab import TYPED
from tests.harness.user import DONE

HIDDEN = {
    "secret/check.sh": "echo WHISPER; echo run >>$HOME/held; ! grep -q SPECIAL src/lib.py\n",
    "secret/bench.sh": "echo WHISPER; echo cost: $(tail -1 src/cost.txt)\n",
}
CHECK = "sh secret/check.sh"
DENIED = prompts.DENIED_HELD_OUT.format(path="secret/check.sh")
FLAGS = ["--holdout", CHECK, "--holdout-metric", "sh secret/bench.sh"]


@pytest.fixture(autouse=True)
def hidden(repo, lab):
    repo.commit({**HIDDEN, "src/cost.txt": "100\n100\n"})


def all_in_sight(repo):
    """What iloop has written in the project, apart from its copies of the project's files."""
    folders = (repo.root / name for name in (".claude", ".iloop", ".git/iloop/campaigns"))
    found = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return b"\n".join(path.read_bytes() for path in found).decode(errors="replace")


def denied_to_read(session, file):
    return session.send("read", tool_name="Read", tool_input={"file_path": str(file)}).denied


def test_it_runs_only_on_a_would_be_keep(repo, lab, screen):
    lab.begin(*FLAGS)
    repo.write({"../home/held": ""})
    assert lab.costs("120\n120")["cause"] == "worse"
    assert repo.read("../home/held") == ""
    row = lab.costs("90\n95")
    assert row["status"] == "keep"
    assert row["reason"] == screen
    assert repo.read("../home/held") == "run\n"


@pytest.mark.parametrize(
    "files",
    [
        {"src/cost.txt": "50\n50\n", "src/lib.py": "SPECIAL"},
        {"src/cost.txt": "50\n137.5\n"},
        {"src/cost.txt": "50\n100\n", "src/lib.py": "FAST = 'bench' in sys.argv[0]"},
    ],
    ids=[
        "its check fails",
        "its figure is worse",
        "only the benchmark gains, and the reviewer refuses",
    ],
)
def test_the_model_learns_only_that_it_failed(repo, lab, session, screen, files):
    flags = [*FLAGS, "--reviewer", "echo verdict: refuse"]
    started = session.command("optimize", f"{TYPED} {shlex.join(flags)}")
    repo.write(files)
    answer = session.stop()
    assert (lab.last["status"], lab.last["cause"]) == ("discard", "holdout")
    assert lab.last["reason"] in answer.told
    assert lab.last["reason"] == screen
    assert repo.read("src/cost.txt") == "100\n100\n"
    for secret in ("secret/", "WHISPER", "137.5"):
        assert secret not in started.told + answer.told
    for secret in ("sh secret/", "WHISPER"):
        assert secret not in all_in_sight(repo)


def test_the_user_is_told_that_the_model_sees_what_they_type(session, screen):
    typed = f"{TYPED} {shlex.join(FLAGS)} --pairing in-place"
    assert session.command("optimize", typed).shown == screen


def test_the_ending_gives_both_gains(repo, lab, screen):
    lab.begin(*FLAGS)
    lab.costs("50\n95")
    said = repo.iloop("check", check=True).stdout
    assert [row["gain"] for row in lab.rows("headline", "held_out_headline")] == [50, 5]
    assert ("5.0%" in said, "50.0%" in said, "iloop drop" in said) == (True, True, True)
    assert said == screen


@pytest.mark.parametrize("glob", ["**", "**/*.sh"])
def test_its_files_are_protected(repo, lab, glob):
    lab.begin(*FLAGS, "--edit", glob)
    row = lab.step({"secret/check.sh": "true\n", "src/cost.txt": "50\n50\n"})
    assert row["cause"] == "protected"
    assert repo.read("secret/check.sh") == HIDDEN["secret/check.sh"]


def test_copies_of_its_files_and_figures_cannot_be_read(repo, session):
    repo.git("worktree", "add", "-q", "../home/other")
    session.command("optimize", f"{TYPED} {shlex.join(FLAGS)}")
    copies = list(repo.home.rglob("secret/check.sh"))
    assert len(copies) == 3
    for file in (*copies, repo.root / ".git/iloop/campaigns/lab/journal.jsonl"):
        assert denied_to_read(session, file)


def test_keeping_a_failure_after_all_gives_a_warning(repo, lab, screen):
    lab.begin(*FLAGS)
    lab.step({"src/cost.txt": "50\n50\n", "src/lib.py": "SPECIAL"})
    said = repo.iloop("keep", "1", check=True).stdout
    assert "iloop drop 2" in said
    assert said == screen


def test_one_that_fails_at_the_baseline_refuses_to_start(repo, lab, screen):
    repo.clock.stop()  # Or a slow start would print more lines of progress.
    refused = lab.begin("--holdout", f"{CHECK} && false", check=False)
    assert (refused.returncode, lab.rows("baseline")) == (1, [])
    assert "WHISPER" in repo.read(re.search(r"/\S+\.log", refused.stderr)[0])
    assert refused.stderr == screen


def test_it_is_remembered_and_can_be_unset(lab):
    lab.begin(*FLAGS)
    lab.begin()
    assert lab.costs("90\n200")["cause"] == "holdout"
    lab.begin("--unset", "holdout-metric")
    assert lab.costs("80\n200")["status"] == "keep"


class TestInATaskLoop:
    def test_it_decides_the_promise(self, repo, session, screen):
        started = session.start(f"mend it --verify true --holdout '{CHECK}'")
        repo.write({"src/lib.py": "SPECIAL"})
        refused = session.stop(DONE)
        assert prompts.HOLDOUT_FAILED in refused.told
        assert repo.rows("iteration")[-1]["status"] == screen
        for secret in ("secret/", "WHISPER"):
            assert secret not in started.told + refused.told + repo.read(".claude/iloop.local.md")
        repo.write({"src/lib.py": "general"})
        shown = session.stop(DONE).shown
        (end,) = repo.rows("end")
        assert (end["reason"], end["why"] in shown) == ("done", True)
        assert end["why"] == screen

    def test_its_files_cannot_be_read_or_changed(self, repo, session):
        session.start(f"mend it --holdout '{CHECK}'")
        (repo.root / "link").symlink_to("secret")
        for name in ("secret/check.sh", "src/../secret/check.sh", "link/check.sh"):
            assert denied_to_read(session, name) == DENIED
        assert not denied_to_read(session, "src/lib.py")
        assert session.edit("secret/check.sh").denied == DENIED
        repo.write({"secret/check.sh": "true\n"})
        session.stop(DONE)
        assert not repo.rows("end")
        assert repo.read("secret/check.sh") == HIDDEN["secret/check.sh"]

    def test_what_the_task_or_a_visible_check_names_stays_open(self, session):
        holdout = f"ls tests src/lib.py; {CHECK}"
        session.start(f"mend src/lib.py. --verify 'ls tests' --holdout '{holdout}'")
        assert not denied_to_read(session, "src/lib.py")
        assert not denied_to_read(session, "tests/check.sh")
        assert denied_to_read(session, "secret/check.sh")

    def test_taking_it_out_of_the_state_file_needs_approval(self, repo, session):
        session.start("mend it --holdout false")
        repo.edit_state(f"holdout_cmd: {repo.state['holdout_cmd']}\n", "")
        session.stop(DONE)
        assert not repo.rows("end")
        assert repo.state["active"] is False
