"""Task files with checklists, and what a fresh context is told."""

import re

import pytest

from iloop import prompts
from iloop.loop.task import checklist
from tests.harness.user import DONE

LIST = """\
# Plan
- [x] read the code
- [ ] write the parser
- [ ] make a, verify: `test -e a`
"""
MAKE_A = "make a, verify: `test -e a`"


@pytest.fixture
def listed(repo, session):
    repo.commit({"TODO.md": LIST})
    return session.start("Go step by step. --task-file TODO.md")


def endings(space):
    return [row["reason"] for row in space.rows("end")]


def on_one_line(text, *facts):
    return any(all(fact in line for fact in facts) for line in text.splitlines())


def edit_list(repo, old, new):
    assert old in repo.read("TODO.md")
    repo.write({"TODO.md": repo.read("TODO.md").replace(old, new)})


def test_a_checklist_from_start_to_end(repo, session, listed, screen):
    assert "test -e a" in listed.shown
    assert on_one_line(listed.told, "1/3", "write the parser")
    assert session.stop(DONE).told == screen
    edit_list(repo, "[ ] write the parser", "[x] write the parser (see parse.py)")
    assert on_one_line(session.stop().told, "2/3", "make a")
    assert "2/3" in repo.iloop("status").stdout
    repo.write({"a": ""})
    session.stop()
    assert "- [x] make a" in repo.read("TODO.md")
    (repo.root / "a").unlink()
    assert prompts.REOPENED.format(items="make a,") in session.stop(DONE).told
    assert "- [ ] make a" in repo.read("TODO.md")
    repo.write({"a": ""})
    assert session.stop(DONE).shown == screen
    assert [(row["reason"], row["iteration"]) for row in repo.rows("end")] == [("done", 5)]


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        pytest.param("- [ ] make a", "- [x] make a", [], id="ticked"),
        pytest.param(f"- [ ] {MAKE_A}\n", "", [MAKE_A], id="removed"),
        pytest.param(f"[ ] {MAKE_A}", "[x] make a,", [MAKE_A], id="command removed"),
        pytest.param("`test -e a`", "`touch ran`", [MAKE_A], id="command changed"),
        pytest.param("- [ ] make a", "- [-] make a", [], id="struck out"),
        pytest.param("- [ ] make a", "```\n- [ ] make a", [MAKE_A], id="fenced"),
    ],
)
def test_an_item_cannot_be_talked_away(repo, session, listed, old, new, lost, screen):
    edit_list(repo, "[ ] write", "[x] write")
    edit_list(repo, old, new)
    told = session.stop(DONE).told
    (row,) = repo.rows("iteration")
    assert row.get("vanished_items", []) == lost
    assert row["status"] == screen
    assert row["status"].lower() in told.lower()
    assert not repo.exists("ran")


def test_nor_can_the_file(repo, session, listed, screen):
    (repo.root / "TODO.md").unlink()
    repo.clock.skip(2)  # Or the removal might yet be an editor's save.
    assert "write the parser" in session.stop(DONE).told
    assert repo.state["status"] == screen


def test_the_user_can_let_an_item_go(repo, session, listed, screen):
    repo.write({"TODO.md": "- [x] read the code\n"})
    shown = session.stop("<loop-pause>drop?</loop-pause>").shown
    assert "write the parser" in shown
    assert shown == screen
    session.send("prompt", prompt="yes")
    session.stop(DONE)
    assert endings(repo) == ["done"]


@pytest.mark.parametrize("by_user", [False, True])
def test_a_resume_lets_go_only_what_the_user_removed(repo, session, listed, by_user):
    if by_user:
        session.command("pause")
    repo.write({"TODO.md": "- [x] ~~read the code~~\n"})
    session.command("pause")
    session.command("resume")
    session.stop(DONE)
    assert endings(repo) == (["done"] if by_user else [])


def test_until_waits_for_the_list_too(repo, session, screen):
    repo.write({"TODO.md": "- [ ] one\n"})
    session.start("--task-file TODO.md --until true")
    assert session.stop().told
    assert repo.state["status"] == screen


def test_the_file_is_read_again_and_a_new_command_needs_approval(repo, session, listed):
    repo.write({"TODO.md": LIST + "- [x] later wish verify: `touch ran`\n"})
    told = session.stop().told
    assert prompts.TASK.format(task="Go step by step.\n\n# Plan") in told
    assert told.count("# Plan") == 1
    assert "- [ ] later wish" in told
    assert prompts.UNAPPROVED_ITEM.format(commands="touch ran") in told
    assert not repo.exists("ran")
    repo.iloop("verify", "touch ran", check=True)
    session.stop()
    assert "touch ran" in {run["command"] for run in repo.rows("iteration")[-1]["checks"]}
    repo.write({"TODO.md": LIST})
    assert prompts.VANISHED.format(items="later wish verify: `touch ran`") in session.stop().told


def test_an_edit_of_the_state_file_outlasts_a_change_of_the_task_file(repo, session, listed):
    repo.edit_state("# Plan", "# Plan, and mind the cache")
    edit_list(repo, "read the code", "read the code again")
    told = session.stop().told
    assert "mind the cache" in told
    assert "read the code again" in told


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_tick_changes_one_character(repo, session, encoding, line_end):
    content = f"* [ ] première 😀 verify: `test -e a`{line_end}* [ ] next{line_end}"
    repo.write({"TODO.md": content.encode(encoding)})
    session.start("--task-file TODO.md --protect TODO.md")
    repo.write({"a": ""})
    session.stop()
    answer = session.stop()
    assert answer.told and not answer.shown  # An undoing would have been shown.
    assert (repo.root / "TODO.md").read_bytes() == content.replace(" ]", "x]", 1).encode(encoding)


def test_a_list_longer_than_the_cap_is_warned_of(repo, session, screen):
    repo.write({"TODO.md": "".join(f"{n}. [ ] step {n}\n" for n in range(1, 22))})
    shown = session.start("--task-file TODO.md").shown
    assert on_one_line(shown, "TODO.md", "21")
    assert shown == screen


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


def test_boxes_and_commands_as_people_write_them():
    content = (
        "## [ ] Export\n\nVerify: `make a`\n\n### Step 2 [x]\n## Notes\nverify: `no`\n"
        "- [~] half done\n  - **Files**: `b`\n  - [✓] a part\n  - **Verify**: `make b`\n"
        "- [] no space\n- [1] a footnote\n"
    )
    assert [item[:3] for item in checklist.parse(content)] == [
        ("Export", "make a", False),
        ("Step 2", "", True),
        ("half done", "make b", False),
        ("a part", "", True),
        ("no space", "", False),
    ]


@pytest.mark.parametrize("commands", [["true"], ["test -e a", "test -e a"]])
def test_a_command_that_shows_no_items_own_work_ticks_none(repo, session, commands):
    repo.write({"TODO.md": "".join(f"- [ ] {n} verify: `{it}`\n" for n, it in enumerate(commands))})
    session.start("--task-file TODO.md")
    repo.write({"a": ""})
    session.stop(DONE)
    assert ("[x]" in repo.read("TODO.md"), endings(repo)) == (False, [])


def test_stories_in_json(repo, session):
    stories = '{"userStories": [{"id": "S-1", "title": "Export", "passes": false}]}'
    repo.write({"prd.json": stories, "broken.json": stories[:-1]})
    assert "broken.json" in session.start("--task-file broken.json").shown
    assert "S-1 Export" in session.start("--task-file prd.json").told
    session.stop(DONE)
    assert not endings(repo)
    repo.write({"prd.json": stories.replace("false", "true")})
    session.stop(DONE)
    assert endings(repo) == ["done"]


@pytest.mark.parametrize("mark", " x")
def test_a_plan_may_be_moved_and_tidied(repo, session, listed, mark):
    (repo.root / "TODO.md").unlink()
    repo.clock.skip(2)  # Or the removal might yet be an editor's save.
    repo.write({"done/plan.md": f"- [{mark}] write the parser\n- [ ] {MAKE_A}\n", "a": ""})
    session.stop(DONE)
    assert endings(repo) == (["done"] if mark == "x" else [])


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


def test_an_empty_task_file_is_named(repo, session, screen):
    repo.write({"plan.md": "\n  \n"})
    refused = session.start("--task-file plan.md")
    assert (refused.told, "plan.md" in refused.shown) == ("", True)
    assert refused.shown == screen
