import pytest

from iloop.loop import statefile
from iloop.system.errors import IloopError
from tests.harness.user import DONE, Session

OLDER = """---
active: true
iteration: 4
session_id:
max_iterations: 0
completion_promise: "ALL DONE"
started_at: "2026-01-02T03:04:05Z"
---

Fix the build
"""


def test_head_8_tells_the_story(repo, session):
    session.start("x --verify 'false\nfalse'")
    session.stop(DONE)
    head = [line.partition(":")[0] for line in repo.state_file.read_text().splitlines()[:8]]
    expected = "--- active iteration max_iterations status completion_promise session_id started_at"
    assert head == expected.split()


@pytest.mark.parametrize(
    "saved",
    [
        OLDER.replace("\n", "\r\n").encode("utf-8-sig"),
        OLDER.encode("utf-16"),
        OLDER.replace("\n", "\r").encode(),
        ("\n" + OLDER.replace("---\n", "--- \n")).encode(),
        OLDER.replace("active: true", "# note\n\nActive:\tYes  # on").encode(),
    ],
)
def test_an_older_file_as_people_save_it_can_be_resumed(repo, session, saved):
    repo.write({".claude/iloop.local.md": saved})
    told = session.command("resume").told
    assert "iteration 4 (no limit)" in told
    assert told.endswith("Task:\nFix the build")
    assert "Done after 4 iterations" in session.stop("<promise>ALL DONE</promise>").shown


@pytest.mark.parametrize("promise", ["007", "no", "1e3"])
def test_a_bare_promise_stays_text(promise):
    assert statefile.parse(OLDER.replace('"ALL DONE"', promise)).options.promise == promise


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("iteration: 4", "iteration: four", "line 3: iteration takes a whole number"),
        ("iteration: 4", "iteration:4", "line 3"),
        ('"ALL DONE"', '"ALL DONE', "line 6"),
        ("max_iterations: 0", "max_iteration: 5", "line 5.*did you mean max_iterations"),
        ("session_id:", "iteration: 5", "line 4: iteration is set twice"),
        ("session_id:", "until: ! grep -r TODO", "line 4.*needs quotes"),
        ("session_id:", "a: &a [x, x]\nb: [*a, *a]", "line 5: aliases"),
        ("session_id:", "a: " + "[" * 400_000, "nests too deeply"),
        ("session_id:", "format: 2", "newer iloop"),
        ("Fix the build", "", "no task"),
        ("---\n\n", "", "no second `---`"),
    ],
    ids=lambda value: value[:20],
)
def test_damage_is_named(old, new, cause):
    with pytest.raises(IloopError, match=cause):
        statefile.parse(OLDER.replace(old, new))


def test_a_huge_file_is_refused_and_kept(repo, session):
    session.start("x")
    repo.edit_state("\nx\n", "\n" + "x" * 1_000_000)
    answer = session.stop()
    assert "over 1 MB" in answer.shown
    assert not answer.told
    assert "kept as" in session.command("cancel").shown
    assert len(list(repo.root.glob(".claude/*.damaged-*"))) == 1


def test_keys_of_the_users_own_are_kept(repo, session):
    session.start("x")
    repo.edit_state("format: 1", "format: 1\nticket: ABC")
    session.stop()
    assert repo.state["ticket"] == "ABC"


def test_a_loop_works_outside_git(folder):
    session = Session(folder)
    session.start("x")
    assert "iteration 2 of 20" in session.stop().told
    session.stop(DONE)
    assert folder.status["last"]["reason"] == "done"
