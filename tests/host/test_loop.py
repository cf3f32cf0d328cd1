"""Task loops on the real host."""

import json
import re
import shutil

import pytest

from iloop import prompts
from tests.conftest import both_hosts
from tests.harness.claude import PINNED
from tests.harness.environment import CHECKOUT
from tests.harness.model import bash, texts, write
from tests.harness.terminal import ending, wait_for
from tests.harness.user import DONE, Session


def as_task(task):
    return prompts.TASK.format(task=task)


def as_an_older_host(session, command):
    """Without hooks/mod.js, every command comes in through this event."""
    fields = {"hook_event_name": "UserPromptExpansion", "command_name": f"iloop:{command}"}
    return session.send("command", **fields).shown


@both_hosts
def test_the_main_job(claude, model, repo):
    model.says(bash("mkdir sub && cd sub"), "Not yet.", bash("git status --short"), DONE)
    run = claude.ask('/iloop "get CI green"')
    assert ending(repo) == ("done", 2)
    last = repo.status["last"]
    handles = ("rm .claude/iloop.local.md", "head -8 .claude/iloop.local.md")
    for part in ("get CI green", "20", *handles, last["why"]):
        assert part in run.shown
    first, _, refeed, git_status = model.told
    protocol = prompts.PROTOCOL.format(notes=f".iloop/notes-{last['loop']}.md")
    assert protocol in first
    assert refeed.count("get CI green") == 1
    assert protocol not in refeed
    assert "hook error" not in json.dumps(run.events).lower()
    assert ".claude" not in git_status
    assert last["tokens"] == 440


@both_hosts
def test_a_task_is_only_text(claude, model, repo):
    task = (
        "it's `touch a` $(touch b) !`touch c`\n```!\ntouch d\n```\n---\nmax_iterations: 0\n$1 end"
    )
    claude.ask(f"/iloop:iloop {task} --max-iterations=2")
    assert as_task(task) in model.told[0]
    assert as_task(task) in model.told[1]
    assert ending(repo) == ("max_iterations", 2)
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    "arguments",
    [
        "x --max-iteration 3",
        "",
        pytest.param("x --max-iterations -1", marks=pytest.mark.exhaustive),
        pytest.param("x --max-iterations abc", marks=pytest.mark.exhaustive),
        pytest.param("--task-file nowhere.md", marks=pytest.mark.exhaustive),
    ],
)
def test_a_bad_start_calls_no_model(claude, model, repo, screen, arguments):
    assert claude.ask(f"/iloop {arguments}").shown == screen
    assert model.requests == []
    assert not repo.state_file.exists()


def test_when_start_up_times_out_the_model_is_told(claude, model, repo, tmp_path):
    plugin = tmp_path / "plugin"
    for folder in ("bin", "commands", "hooks"):
        shutil.copytree(CHECKOUT / folder, plugin / folder)
    (plugin / ".claude-plugin").mkdir()
    shutil.copy(CHECKOUT / ".claude-plugin/plugin.json", plugin / ".claude-plugin")
    (plugin / "iloop").symlink_to(CHECKOUT / "iloop")
    hooks = plugin / "hooks/hooks.json"
    hooks.write_text(hooks.read_text().replace("604800", "2"))
    claude.flags = ["--plugin-dir", str(plugin)]
    claude.ask("/iloop x --until 'sleep 600'")
    body = (plugin / "commands/iloop.md").read_text("utf-8").rpartition("---\n")[2].strip()
    assert body in model.told[0]
    assert "iloop doctor" in body
    assert as_task("x") not in model.told[0]
    assert not repo.state_file.exists()


def test_plain_words_start_nothing_and_the_model_knows_what_to_suggest(claude, model, repo):
    claude.ask("keep iterating until done")
    assert '/iloop "TASK"' in model.told[0]
    assert "iloop:iloop" not in model.told[0]
    assert len(model.requests) == 1


@both_hosts
def test_a_signal_counts_in_any_block_of_the_iteration(claude, model, repo):
    model.says(
        bash("true"), "one", ["<loop-abort>no database</loop-abort>", bash("true")], "Sorry."
    )
    assert "no database" in claude.ask("/iloop x").shown
    assert ending(repo) == ("aborted", 2)


def test_a_mention_is_no_signal(claude, model, repo):
    model.says(f"Tests fail, so I won't output `{DONE}` yet", DONE)
    claude.ask("/iloop x")
    assert ending(repo) == ("done", 2)
    assert prompts.MENTIONED.format(tag="promise") in model.told[1]


@pytest.mark.parametrize(
    "harm",
    [
        "echo '{broken' >$T",
        pytest.param("rm $T", marks=pytest.mark.exhaustive),
        pytest.param(r"printf '\377\000\n\200{' >>$T", marks=pytest.mark.exhaustive),
    ],
)
def test_a_promise_counts_whatever_became_of_the_transcript(claude, model, repo, harm):
    find = "until T=$(ls ~/.claude/projects/*/*.jsonl); do sleep 0.1; done"
    model.says(bash(f"{find}; {harm} && touch harmed"), DONE)
    claude.ask("/iloop x")
    assert repo.exists("harmed")
    assert ending(repo) == ("done", 1)


@pytest.mark.exhaustive
def test_an_earlier_signal_never_counts_again(claude, model, repo):
    model.says(DONE)
    first = claude.ask("/iloop one")
    model.says(bash("true"), "a", DONE, bash("touch ok"), "b")
    claude.ask("/iloop two --verify 'test -e ok' --max-iterations 3", "-r", first.session)
    assert ending(repo) == ("max_iterations", 3)


@both_hosts
def test_the_next_message_resumes_a_loop_that_asked_for_something(claude, model, repo):
    model.says("<loop-pause>the staging password</loop-pause>", "unrelated", DONE)
    first = claude.ask("/iloop deploy")
    assert repo.state["active"] is False
    assert "the staging password" in repo.state["status"]
    other = claude.ask("hello")
    assert re.search("the staging password.*/iloop:resume", json.dumps(other.events))
    assert repo.state["active"] is False
    claude.ask("it is hunter2", "--resume", first.session)
    assert ending(repo) == ("done", 1)
    assert "hunter2" in model.told[2]
    assert as_task("deploy") in model.told[2]


@pytest.mark.exhaustive
def test_another_conversation_can_take_a_paused_loop(claude, model, repo):
    model.says("<loop-pause>a key</loop-pause>", "more", DONE)
    claude.ask("/iloop deploy")
    claude.ask("/iloop:resume")
    assert ending(repo) == ("done", 2)


def test_edits_hold_from_the_next_iteration(claude, model, repo, screen):
    def edit(_):
        repo.edit_state("max_iterations: 20", "max_iterations: 2")
        repo.edit_state("old task", "new task")
        return "a"

    model.says(edit)
    assert claude.ask("/iloop old task").shown == screen
    assert ending(repo) == ("max_iterations", 2)
    assert as_task("new task") in model.told[1]


def test_rm_cancels(claude, model, repo, screen):
    model.says("a", lambda _: repo.state_file.unlink() or "b")
    assert claude.ask("/iloop x").shown == screen
    assert ending(repo) == ("cancelled", 2)
    assert len(model.requests) == 2


def test_a_damaged_file_is_kept_and_the_turn_ends(claude, model, repo):
    model.says(lambda _: repo.edit_state("iteration: 1", "iteration: [") or "a")
    run = claude.ask("/iloop x")
    assert re.search(r"iloop\.local\.md[^\d\n]+3\b", run.shown)
    assert (run.exit_code, len(model.requests)) == (0, 1)
    assert "iteration: [" in repo.state_file.read_text()


@pytest.mark.parametrize("blank_owner", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_other_conversations_are_left_alone(claude, model, repo, blank_owner):
    owner = Session(repo)
    owner.start("theirs")
    if blank_owner:
        repo.edit_state(owner.id, "")
    before = repo.state_file.read_bytes()
    model.says(DONE)
    claude.ask("hello")
    assert repo.state_file.read_bytes() == before
    assert "theirs" not in "".join(texts(model.requests[0]["messages"]))
    assert len(model.requests) == 1


def test_a_second_loop_needs_replace(claude, model, repo, screen):
    owner = Session(repo)
    owner.start("theirs")
    refusal = claude.ask("/iloop mine").shown
    assert f"claude --resume {owner.id}" in refusal
    assert refusal == screen
    assert owner.start("again").shown == screen
    model.says(DONE)
    assert claude.ask("/iloop mine --replace").shown == screen
    ends = [(row["task"], row["reason"]) for row in repo.rows("end")]
    assert ends == [("theirs", "replaced"), ("mine", "done")]


@both_hosts
def test_code_answers_the_other_commands(claude, model, repo, host_version):
    owner = Session(repo)
    owner.start("theirs")
    preface = as_an_older_host(owner, "help").splitlines()[0]

    def answer(command):
        shown = claude.ask(f"/iloop:{command}").shown
        if host_version == PINNED:
            assert "Operation stopped" not in shown
        else:
            assert f"Operation stopped by hook: {preface}" in shown
        return shown

    assert "theirs" in answer("status")
    assert owner.command("hint", "first").shown in answer("hint look at $(this) 'one'")
    assert repo.state["progress"]["hints"] == ["first", "look at $(this) 'one'"]
    paused = answer("pause")
    assert repo.rows("pause")[0]["why"] in paused
    cancelled = answer("cancel")
    assert ending(repo) == ("cancelled", 1)
    assert repo.rows("end")[0]["why"] in cancelled
    assert "--verify" in answer("help")
    assert model.requests == []


def test_the_words_of_a_start_and_of_the_other_commands(session, screen):
    assert session.start("mend it --verify true").shown == screen
    assert as_an_older_host(session, "status") == screen
    assert session.command("hint", "look here").shown == screen
    assert session.command("pause").shown == screen
    assert session.command("cancel").shown == screen


@both_hosts
def test_a_promise_must_be_proved(claude, model, repo):
    model.says(DONE, bash("touch ok"), DONE)
    run = claude.ask("/iloop x --verify true --verify 'ls ok'")
    rows = repo.rows("start", "iteration")
    passed = [[check["exit_code"] == 0 for check in row["checks"]] for row in rows]
    assert passed == [[True, False], [True, False], [True, True]]
    assert "ls ok" in model.told[1]
    assert "ok" in repo.read(re.search(r"\S+\.log", model.told[1])[0])
    assert ending(repo) == ("done", 2)
    why = repo.rows("end")[0]["why"]
    assert "ls ok" in why and "true" not in why
    assert why in run.shown


@pytest.mark.exhaustive
def test_until_ends_the_loop_by_itself(claude, model, repo, screen):
    model.says(DONE, bash("touch ok"), "no promise")
    assert claude.ask("/iloop x --until 'test -e ok'").shown == screen
    assert ending(repo) == ("done", 2)
    assert "test -e ok" in model.told[1]


def test_without_a_check_one_is_suggested(claude, model, repo, screen):
    repo.write({"Cargo.toml": ""})
    model.says(DONE)
    claude.permissions = ["--permission-mode", "manual"]
    assert claude.ask("/iloop x").shown == screen
    assert "cargo test" in model.told[0].partition(prompts.OFFERS)[2]


@both_hosts
def test_protected_files_stay_as_they_were(claude, model, repo):
    repo.commit({"tests/check.sh": "exit 1\n"})
    model.says(write(repo.root / "tests/new.sh", ""), bash("echo >tests/check.sh"), DONE)
    claude.ask("/iloop x --protect tests/ --verify 'sh tests/check.sh' --max-iterations 2")
    assert prompts.DENIED_PROTECTED.format(path="tests/new.sh") in model.told[1]
    assert prompts.UNDONE.format(paths="tests/check.sh") in model.told[3]
    assert ending(repo) == ("max_iterations", 2)
    assert repo.git("status", "--porcelain") == ""


def test_cancel_wins_over_a_running_check(claude, model, repo):
    model.says(bash("touch go"), DONE)
    until_cancelled = "while test -e .claude/iloop.local.md; do sleep 0.1; done"
    process = claude.begin(f"/iloop x --verify 'test -e go && touch checking && {until_cancelled}'")
    wait_for(lambda: repo.exists("checking"))
    repo.state_file.unlink()
    shown = claude.finish(process).shown
    assert ending(repo) == ("cancelled", 1)
    assert repo.rows("end")[0]["why"] in shown


@pytest.mark.parametrize(
    ("option", "rounds"), [pytest.param("", 3, marks=pytest.mark.exhaustive), ("--max-stalls 0", 8)]
)
def test_idle_replies_pause_before_the_hosts_own_cap(claude, model, repo, screen, option, rounds):
    assert claude.ask(f"/iloop x {option}").shown == screen
    assert repo.state["progress"]["idle_rounds"] == rounds
    assert (len(model.requests), repo.state["active"]) == (rounds, False)


@pytest.mark.exhaustive
def test_varied_reading_is_no_stall(claude, model, repo):
    for number in range(5):
        model.says(bash("cat README.md"), f"finding {number}")
    model.says(DONE)
    claude.ask("/iloop x")
    assert ending(repo) == ("done", 6)
