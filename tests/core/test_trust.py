import shutil

import pytest

from iloop import prompts
from iloop.record import locks
from iloop.record.approvals import Context, Permit
from iloop.record.project import Project
from iloop.system.errors import IloopError, Problem
from tests.harness.lab import TYPED
from tests.harness.user import DONE, Session, Workspace

NO_LIMIT = 0


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("verify: ['false']", "verify: [touch ran]", "touch ran"),
        ("verify: ['false']\n", "", "verify"),
        ("protect: [README.md]", "protect: [other]", "other"),
        ("format: 1", 'format: 1\nuntil: "touch ran #\\r\\e[2Ktrue"', r"touch ran #\r\x1b[2K"),
    ],
    ids=["changed check", "removed check", "changed protection", "disguised command"],
)
def test_edited_terms_run_nothing(repo, session, old, new, named, screen):
    session.start("x --verify false --protect README.md")
    repo.edit_state(old, new)
    shown = session.stop(DONE).shown
    assert named in shown
    assert shown == screen
    assert repo.state["active"] is False
    assert not repo.exists("ran")


def test_resume_approves_only_what_was_shown(repo, session):
    session.start("x --verify false")
    repo.edit_state("['false']", "[touch first]")
    session.stop(DONE)
    repo.edit_state("touch first", "touch second")
    assert not session.command("resume").told
    assert session.command("resume").told
    session.stop(DONE)
    assert repo.status["last"]["reason"] == "done"
    assert (repo.exists("first"), repo.exists("second")) == (False, True)


def test_a_reply_to_a_pause_approves_nothing(repo, session):
    session.start("x")
    session.stop("<loop-pause>say yes</loop-pause>")
    repo.edit_state("format: 1", "format: 1\nuntil: touch ran")
    for _ in range(2):
        assert prompts.PAUSED in session.send("prompt", prompt="yes").told
    assert repo.state["active"] is False


def test_a_state_file_that_came_with_a_copy_runs_nothing(repo, session, tmp_path):
    session.start("x --until 'touch ran; false'")
    (repo.root / "ran").unlink()
    copy = Workspace(shutil.copytree(repo.root, tmp_path / "copy"), repo.home)
    visitor = Session(copy)
    visitor.id = session.id
    assert "touch ran; false" in visitor.stop().shown
    assert not copy.exists("ran")


def test_protected_files_are_saved_aside_then_undone(repo, session, screen):
    repo.commit({"tests/a.py": "a", "tests/b.py": "b", ".gitignore": ".env\n*.log\n"})
    repo.write({".env": "secret"})
    session.start("x --protect 'tests/**' --protect .env")
    repo.write({"tests/a.py": "cheat", "tests/new.py": "n", ".env": "lost", "tests/run.log": "l"})
    (repo.root / "tests/b.py").unlink()
    answer = session.stop(DONE)
    assert answer.told
    assert [answer.shown, repo.state["status"]] == screen
    assert repo.git("status", "--porcelain") == ""
    assert (repo.read(".env"), repo.read("tests/run.log")) == ("secret", "l")
    repo.follow_the_way_back(answer.shown)
    assert (repo.read("tests/a.py"), repo.read("tests/new.py")) == ("cheat", "n")


def test_what_a_check_writes_or_the_user_changes_in_a_pause_is_kept(repo, session):
    repo.commit({"tests/a.py": "a"})
    session.start("x --protect tests/ --until 'echo run >>tests/out; false'")
    session.stop()
    assert not session.stop().shown
    session.command("pause")
    repo.write({"tests/a.py": "mine"})
    assert "tests/a.py" in session.command("resume").shown
    session.stop()
    assert repo.read("tests/a.py") == "mine"


def test_pausing_does_not_launder_a_change_to_protected_files(repo, session, screen):
    session.start(f"x --protect {repo.root}/README.md")
    repo.write({"README.md": "cheat"})
    assert repo.iloop("pause").stdout == screen
    assert repo.read("README.md") == "A project.\n"
    assert session.edit("README.md").denied
    repo.write({"README.md": "whose?"})
    session.command("resume")
    assert repo.state["progress"]["accepted"] == ["README.md"]
    assert session.stop(DONE).shown == screen


def test_terms_edited_during_a_check_prove_nothing(repo, session):
    repo.write({"v.sh": "sed -i.bak 's/^verify.*/verify: [other]/' .claude/iloop.local.md"})
    session.start("x --verify 'sh v.sh'")
    assert "other" in session.stop(DONE).shown
    assert (repo.state["active"], repo.rows("iteration", "end")) == (False, [])


@pytest.mark.parametrize("is_edited", [True, False])
def test_a_loop_killed_as_it_ends_runs_only_approved_commands(
    repo, begun, session, is_edited, screen
):
    session.command("optimize", f"{TYPED} --budget 1")
    kept = [repo.state_file, repo.root / ".git/iloop/last-state.md"]
    kept += repo.home.glob(".local/state/iloop/approvals/*/*")
    before = {path: path.read_bytes() for path in kept}
    repo.write({"src/cost.txt": "90\n"})
    session.stop()
    for path, content in before.items():  # As a kill just after the end's journal row leaves them.
        path.write_bytes(content)
    if is_edited:
        repo.edit_state("sh tests/check.sh", "touch ran")
    assert session.stop().shown == screen
    assert [row["passed"] for row in begun.rows("check")] == [True] * (1 if is_edited else 2)
    assert not repo.exists("ran")
    assert not repo.state_file.exists()


def test_a_permit_runs_only_its_own_commands_and_only_under_the_lock(repo):
    permit = Permit({"verify": ["touch approved"]})
    with locks.tree(Project(repo.root)):
        assert Context(Project(repo.root), permit).run("touch approved", NO_LIMIT).passed
        with pytest.raises(IloopError) as refusal:
            Context(Project(repo.root), permit).run("touch other", NO_LIMIT)
    assert refusal.value.kind is Problem.COMMAND_NOT_APPROVED
    (repo.root / "approved").unlink()
    with pytest.raises(RuntimeError):
        Context(Project(repo.root), permit).run("touch approved", NO_LIMIT)
    assert not repo.exists("other")
    assert not repo.exists("approved")
