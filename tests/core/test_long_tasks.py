"""Task files with checklists, and what a fresh context is told."""

import re

import pytest

from iloop.loop.task import checklist
from tests.harness.user import DONE

LIST = """\
# Plan
- [x] read the code
- [ ] write the parser
- [ ] make a, verify: `test -e a`
"""


@pytest.fixture
def listed(repo, session):
    repo.commit({"TODO.md": LIST})
    return session.start("Go step by step. --task-file TODO.md")


def edit_list(repo, old, new):
    assert old in repo.read("TODO.md")
    repo.write({"TODO.md": repo.read("TODO.md").replace(old, new)})


def test_a_checklist_from_start_to_end(repo, session, listed):
    assert "item_checks: test -e a" in listed.shown
    assert "(1/3 items done): write the parser" in listed.told
    assert "Promise refused: TODO.md has 2 open items" in session.stop(DONE).told
    edit_list(repo, "[ ] write the parser", "[x] write the parser (see parse.py)")
    assert "(2/3 items done): make a" in session.stop().told
    assert "2/3" in repo.iloop("status").stdout
    repo.write({"a": ""})
    session.stop()
    assert "- [x] make a" in repo.read("TODO.md")
    (repo.root / "a").unlink()
    assert "Opened again" in session.stop(DONE).told
    assert "- [ ] make a" in repo.read("TODO.md")
    repo.write({"a": ""})
    assert "Done after 5" in session.stop(DONE).shown


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("- [ ] make a", "- [x] make a", "has 1 open item"),
        ("- [ ] make a, verify: `test -e a`\n", "", "has lost make a"),
        ("[ ] make a, verify: `test -e a`", "[x] make a,", "has lost make a"),
        ("`test -e a`", "`touch ran`", "has lost make a"),
        ("- [ ] make a", "- [-] make a", "has lost make a"),
        ("- [ ] make a", "```\n- [ ] make a", "has lost make a"),
    ],
)
def test_an_item_cannot_be_talked_away(repo, session, listed, old, new, why):
    edit_list(repo, "[ ] write", "[x] write")
    edit_list(repo, old, new)
    assert f"Promise refused: TODO.md {why}" in session.stop(DONE).told
    assert not repo.exists("ran")


def test_nor_can_the_file(repo, session, listed):
    (repo.root / "TODO.md").unlink()
    told = session.stop(DONE).told
    assert "the checklist cannot be read" in told
    assert "write the parser" in told


def test_the_user_can_let_an_item_go(repo, session, listed):
    repo.write({"TODO.md": "- [x] read the code\n"})
    assert "gone from the checklist: write" in session.stop("<loop-pause>drop?</loop-pause>").shown
    session.send("prompt", prompt="fine")
    assert "Done after" in session.stop(DONE).shown


@pytest.mark.parametrize("by_user", [False, True])
def test_a_resume_lets_go_only_what_the_user_removed(repo, session, listed, by_user):
    if by_user:
        session.command("pause")
    repo.write({"TODO.md": "- [x] ~~read the code~~\n"})
    session.command("pause")
    session.command("resume")
    assert ("Done after" in session.stop(DONE).shown) == by_user


def test_until_waits_for_the_list_too(repo, session):
    repo.write({"TODO.md": "- [ ] one\n"})
    session.start("--task-file TODO.md --until true")
    assert "Not done: TODO.md has 1 open item" in session.stop().told


def test_the_file_is_read_again_and_a_new_command_needs_approval(repo, session, listed):
    repo.write({"TODO.md": LIST + "- [x] later wish verify: `touch ran`\n"})
    told = session.stop().told
    assert "Task:\nGo step by step.\n\n# Plan" in told
    assert told.count("# Plan") == 1
    assert "- [ ] later wish" in told
    assert "has not approved: touch ran" in told
    assert not repo.exists("ran")
    repo.iloop("verify", "touch ran", check=True)
    session.stop()
    assert "- [x] later wish" in repo.read("TODO.md")
    repo.write({"TODO.md": LIST})
    assert "Put these items back" in session.stop().told


def test_an_edit_of_the_state_file_outlasts_a_change_of_the_task_file(repo, session, listed):
    repo.edit_state("# Plan", "# Plan, and mind the cache")
    edit_list(repo, "read the code", "read the code again")
    told = session.stop().told
    assert "mind the cache" in told
    assert "read the code again" in told


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_tick_changes_one_character(repo, session, encoding, line_end):
    content = f"* [ ] première 😀 verify: `true`{line_end}* [ ] next{line_end}"
    repo.write({"TODO.md": content.encode(encoding)})
    session.start("--task-file TODO.md --protect TODO.md")
    session.stop()
    assert "undid" not in session.stop().told
    assert (repo.root / "TODO.md").read_bytes() == content.replace(" ]", "x]", 1).encode(encoding)


def test_a_list_longer_than_the_cap_is_warned_of(repo, session):
    repo.write({"TODO.md": "".join(f"{n}. [ ] step {n}\n" for n in range(1, 22))})
    assert "21 open items, but the loop ends after 20" in session.start("--task-file TODO.md").shown


def test_the_forms_of_an_item():
    content = (
        "1) [X] done\n    + [ ] nested **verify:** ``echo `pwd` ``.\n> - [ ] quoted\n"
        "- [ ] wrapped\n  over lines, verify: `make`\n- [link](to)\n- plain\n  verify: `no`\n"
        "<!--\n- [ ] hidden\n-->\n- [x] last verify: `true` (done)\n"
        "~~~md\n- [ ] a sample\n~~~\n"
    )
    assert [item[:3] for item in checklist.parse(content)] == [
        ("done", "", True),
        ("nested", "echo `pwd`", False),
        ("quoted", "", False),
        ("wrapped", "make", False),
        ("last", "true", True),
    ]
    items = checklist.parse(content)
    assert checklist.compare([item.label for item in items], items) == ([], [])


def test_a_longer_name_is_another_item():
    assert checklist.compare(["step 1"], checklist.parse("- [x] step 10")) == (
        ["step 1"],
        ["step 10"],
    )


def test_a_compacted_context_gets_the_past_even_beside_a_long_task(repo, session):
    repo.write({"task.md": "word " * 20_000})
    notes = re.search(r"\.iloop/notes-\w+\.md", session.start("--task-file task.md").told)[0]
    session.stop("<loop-pause>Which port?</loop-pause>")
    session.send("prompt", prompt="Take 8080.")
    repo.write({"server.py": "", notes: "The cache is a dead end."})
    session.stop("The server starts; routing is next.")
    told = session.send("session-start", source="compact").told
    for part in ("Which port?", "Take 8080.", "routing is next", "server.py", "a dead end"):
        assert part in told
    assert len(told) < 10_000
