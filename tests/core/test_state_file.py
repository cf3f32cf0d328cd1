import re

import pytest

from iloop import prompts
from iloop.loop.state import statefile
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
    ids=["Notepad", "UTF-16", "carriage returns", "stray spaces", "comments and capitals"],
)
def test_an_older_file_as_people_save_it_can_be_resumed(repo, session, saved):
    repo.write({".claude/iloop.local.md": saved})
    told = session.command("resume").told
    assert (repo.state["iteration"], repo.state["max_iterations"]) == (4, 0)
    assert told.endswith(prompts.TASK.format(task="Fix the build"))
    session.stop("<promise>ALL DONE</promise>")
    assert [(row["reason"], row["iteration"]) for row in repo.rows("end")] == [("done", 4)]


@pytest.mark.parametrize("promise", ["007", "no", "1e3"])
def test_a_bare_promise_stays_text(promise):
    assert statefile.parse(OLDER.replace('"ALL DONE"', promise)).options.promise == promise


# What is replaced, by what, and the line that is then to blame.
DAMAGE = {
    "a word for a number": ("iteration: 4", "iteration: four", 3),
    "a missing space": ("iteration: 4", "iteration:4", 3),
    "an open quote": ('"ALL DONE"', '"ALL DONE', 6),
    "a misspelt key": ("max_iterations: 0", "max_iteration: 5", 5),
    "a repeated key": ("session_id:", "iteration: 5", 4),
    "a tag": ("session_id:", "until: ! grep -r TODO", 4),
    "an anchor": ("session_id:", "a: &a [x, x]\nb: [*a, *a]", 5),
    "endless nesting": ("session_id:", "a: " + "[" * 500, 4),
    "a later format": ("session_id:", "format: 2", None),
    "an empty task": ("Fix the build", "", 8),
    "open settings": ("---\n\n", "", 1),
}


def test_damage_is_named(screen):
    messages = {}
    for name, (old, new, line) in DAMAGE.items():
        with pytest.raises(IloopError) as refusal:
            statefile.parse(OLDER.replace(old, new))
        message = str(refusal.value)
        assert not line or str(line) in re.findall(r"\d+", message), name
        if problem := getattr(refusal.value.__context__, "problem", None):
            message = message.replace(problem, "<YAML's error>")
        messages[name] = message
    assert "max_iterations" in messages["a misspelt key"]
    assert messages == screen


def test_a_huge_file_is_refused_and_kept(repo, session, screen):
    repo.clock.skip_sleeps()
    session.start("x")
    repo.edit_state("\nx\n", "\n" + "x" * 1_000_000)
    answer = session.stop()
    assert answer.shown == screen
    assert not answer.told
    shown = session.command("cancel").shown
    (kept,) = repo.root.glob(".claude/*.damaged-*")
    assert kept.name in shown
    assert shown == screen


def test_keys_of_the_users_own_are_kept(repo, session):
    session.start("x")
    repo.edit_state("format: 1", "format: 1\nticket: ABC")
    session.stop()
    assert repo.state["ticket"] == "ABC"


def test_a_loop_works_outside_git(folder):
    session = Session(folder)
    session.start("x")
    assert session.stop().told
    assert (folder.state["iteration"], folder.state["max_iterations"]) == (2, 20)
    session.stop(DONE)
    assert folder.status["last"]["reason"] == "done"
