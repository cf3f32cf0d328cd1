"""Task loops on the real host."""

import json
import shutil

import pytest

from tests.conftest import both_hosts
from tests.harness.claude import PINNED
from tests.harness.environment import CHECKOUT
from tests.harness.model import bash, texts, write
from tests.harness.terminal import wait_for
from tests.harness.user import DONE, Session


@both_hosts
def test_the_main_job(claude, model, repo):
    model.says(bash("mkdir sub && cd sub"), "Not yet.", bash("git status --short"), DONE)
    run = claude.ask('/iloop "get CI green"')
    for part in (
        "max iterations: 20, promise: LOOP_DONE",
        "Cancel: rm .claude/iloop.local.md",
        "Monitor: head -8 .claude/iloop.local.md",
        "Done after 2 iterations and ",
        "the promise was not verified",
    ):
        assert part in run.shown
    first, _, refeed, git_status = model.told
    assert "5. Look for related faults." in first
    assert refeed.count("get CI green") == 1
    assert "5. Look" not in refeed
    assert "hook error" not in json.dumps(run.events).lower()
    assert ".claude" not in git_status
    assert not repo.state_file.exists()
    assert repo.status["last"]["tokens"] == 440


@both_hosts
def test_a_task_is_only_text(claude, model, repo):
    task = (
        "it's `touch a` $(touch b) !`touch c`\n```!\ntouch d\n```\n---\nmax_iterations: 0\n$1 end"
    )
    run = claude.ask(f"/iloop:iloop {task} --max-iterations=2")
    assert f"Task:\n{task}" in model.told[0]
    assert f"Task:\n{task}" in model.told[1]
    assert "Stopped after 2 iterations" in run.shown
    assert "NOT finished" in run.shown
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("x --max-iteration 3", "did you mean --max-iterations"),
        ("x --max-iterations -1", "not '-1'"),
        ("x --max-iterations abc", "not 'abc'"),
        ("", "There is no task"),
        ("--task-file nowhere.md", "there is no file"),
    ],
)
def test_a_bad_start_calls_no_model(claude, model, repo, arguments, cause):
    assert cause in claude.ask(f"/iloop {arguments}").shown
    assert model.requests == []
    assert not repo.state_file.exists()


def test_when_start_up_times_out_the_model_is_told(claude, model, repo, tmp_path):
    plugin = shutil.copytree(CHECKOUT, tmp_path / "plugin", ignore=shutil.ignore_patterns(".git"))
    hooks = plugin / "hooks/hooks.json"
    hooks.write_text(hooks.read_text().replace("604800", "2"))
    claude.flags = ["--plugin-dir", str(plugin)]
    claude.ask("/iloop x --until 'sleep 20'")
    assert "no loop started" in model.told[0]
    assert "[iloop " not in model.told[0]
    assert not repo.state_file.exists()


def test_plain_words_start_nothing_and_the_model_knows_what_to_suggest(claude, model, repo):
    claude.ask("keep iterating until done")
    assert 'suggest that they type /iloop "TASK"' in model.told[0]
    assert "iloop:iloop" not in model.told[0]
    assert len(model.requests) == 1


@both_hosts
def test_a_signal_counts_in_any_block_of_the_iteration(claude, model):
    model.says(
        bash("true"), "one", ["<loop-abort>no database</loop-abort>", bash("true")], "Sorry."
    )
    assert "Aborted after 2 iterations" in claude.ask("/iloop x").shown


def test_a_mention_is_no_signal(claude, model):
    model.says(f"Tests fail, so I won't output `{DONE}` yet", DONE)
    assert "Done after 2" in claude.ask("/iloop x").shown
    assert "only mentioned" in model.told[1]


@pytest.mark.parametrize("harm", ["rm $T", "echo '{broken' >$T", "head -c 99 /dev/urandom >>$T"])
def test_a_promise_counts_whatever_became_of_the_transcript(claude, model, harm):
    model.says(bash(f"T=$(ls ~/.claude/projects/*/*.jsonl); {harm}"), DONE)
    assert "Done after 1 iteration" in claude.ask("/iloop x").shown


def test_an_earlier_signal_never_counts_again(claude, model, repo):
    model.says(DONE)
    first = claude.ask("/iloop one")
    model.says(bash("true"), "a", DONE, bash("touch ok"), "b")
    run = claude.ask("/iloop two --verify 'test -e ok' --max-iterations 3", "-r", first.session)
    assert "Stopped after 3 iterations" in run.shown


@both_hosts
def test_the_next_message_resumes_a_loop_that_asked_for_something(claude, model, repo):
    model.says("<loop-pause>the staging password</loop-pause>", "unrelated", DONE)
    first = claude.ask("/iloop deploy")
    assert repo.state["active"] is False
    assert "needs the staging password" in repo.state["status"]
    other = claude.ask("hello")
    assert "/iloop:resume takes it up" in json.dumps(other.events)
    assert repo.state["active"] is False
    assert "Done" in claude.ask("it is hunter2", "--resume", first.session).shown
    assert "hunter2" in model.told[2]
    assert "Task:\ndeploy" in model.told[2]


def test_another_conversation_can_take_a_paused_loop(claude, model):
    model.says("<loop-pause>a key</loop-pause>", "more", DONE)
    claude.ask("/iloop deploy")
    assert "Done after 2 iterations" in claude.ask("/iloop:resume").shown


def test_edits_hold_from_the_next_iteration(claude, model, repo):
    def edit(_):
        repo.edit_state("max_iterations: 20", "max_iterations: 2")
        repo.edit_state("old task", "new task")
        return "a"

    model.says(edit)
    assert "Stopped after 2" in claude.ask("/iloop old task").shown
    assert "Task:\nnew task" in model.told[1]


def test_rm_cancels(claude, model, repo):
    model.says("a", lambda _: repo.state_file.unlink() or "b")
    assert "Cancelled after 2 iterations" in claude.ask("/iloop x").shown
    assert len(model.requests) == 2


def test_a_damaged_file_is_kept_and_the_turn_ends(claude, model, repo):
    model.says(lambda _: repo.edit_state("iteration: 1", "iteration: [") or "a")
    run = claude.ask("/iloop x")
    assert "iloop.local.md, line 3" in run.shown
    assert (run.exit_code, len(model.requests)) == (0, 1)
    assert "iteration: [" in repo.state_file.read_text()


@pytest.mark.parametrize("blank_owner", [False, True])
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


def test_a_second_loop_needs_replace(claude, model, repo):
    owner = Session(repo)
    owner.start("theirs")
    assert f"another conversation (claude --resume {owner.id})" in claude.ask("/iloop mine").shown
    assert "already running in this conversation" in owner.start("again").shown
    model.says(DONE)
    assert "Replaced after" in claude.ask("/iloop mine --replace").shown


@both_hosts
def test_code_answers_the_other_commands(claude, model, repo, host_version):
    Session(repo).start("theirs")
    expected = {
        "status": "Running: theirs",
        "hint look at $(this) 'one'": "gets your hint",
        "pause": "Paused",
        "cancel": "Cancelled",
        "help": "--verify",
    }
    for name, answer in expected.items():
        shown = claude.ask(f"/iloop:{name}").shown
        assert answer in shown
        if host_version == PINNED:
            assert "Operation stopped" not in shown
        else:
            assert "Operation stopped by hook: iloop answered this itself" in shown
    assert model.requests == []


@both_hosts
def test_a_promise_must_be_proved(claude, model, repo):
    model.says(DONE, bash("touch ok"), DONE)
    run = claude.ask("/iloop x --verify true --verify 'ls ok'")
    assert "true already passes, before any work" in run.shown
    assert "Promise refused: ls ok exited" in model.told[1]
    log = model.told[1].partition("Whole output: ")[2].splitlines()[0]
    assert "ok" in repo.read(log)
    assert "promise verified by true, ls ok" in run.shown


def test_until_ends_the_loop_by_itself(claude, model):
    model.says(DONE, bash("touch ok"), "no promise")
    assert "test -e ok passed" in claude.ask("/iloop x --until 'test -e ok'").shown
    assert "Promise refused" in model.told[1]


def test_without_a_check_one_is_suggested(claude, model, repo):
    repo.write({"Cargo.toml": ""})
    model.says(DONE)
    assert "Claude will propose one" in claude.ask("/iloop x").shown
    assert "- cargo test" in model.told[0]


@both_hosts
def test_protected_files_stay_as_they_were(claude, model, repo):
    repo.commit({"tests/check.sh": "exit 1\n"})
    model.says(write(repo.root / "tests/new.sh", ""), bash("echo >tests/check.sh"), DONE)
    run = claude.ask("/iloop x --protect tests/ --verify 'sh tests/check.sh' --max-iterations 2")
    assert "tests/new.sh is protected" in model.told[1]
    assert "Promise refused: protected files were changed" in model.told[3]
    assert "Stopped" in run.shown
    assert repo.git("status", "--porcelain") == ""


def test_cancel_wins_over_a_running_check(claude, model, repo):
    model.says(bash("touch go"), DONE)
    process = claude.begin("/iloop x --verify 'test -e go && touch checking && sleep 5'")
    wait_for(lambda: repo.exists("checking"))
    repo.state_file.unlink()
    assert "Cancelled after 1 iteration" in claude.finish(process).shown
    assert not repo.state_file.exists()


@pytest.mark.parametrize(("option", "rounds"), [("", 3), ("--max-stalls 0", 8)])
def test_idle_replies_pause_before_the_hosts_own_cap(claude, model, repo, option, rounds):
    assert (
        f"stalled: {rounds} rounds without using a tool" in claude.ask(f"/iloop x {option}").shown
    )
    assert (len(model.requests), repo.state["active"]) == (rounds, False)


def test_varied_reading_is_no_stall(claude, model):
    for number in range(5):
        model.says(bash("cat README.md"), f"finding {number}")
    model.says(DONE)
    assert "Done after 6" in claude.ask("/iloop x").shown
