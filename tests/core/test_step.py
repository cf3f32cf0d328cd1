import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from iloop import prompts
from tests.harness.environment import CHECKOUT, HAS_PROC
from tests.harness.terminal import wait_for
from tests.harness.user import DONE, Session, is_running

# Once its children are there, it runs the clock down.
HANGS = """\
cat
test -e go || exit 1
sleep 99 & echo $! >child
python -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(99)' >daemon &
until test -s daemon; do sleep 0.05; done
while sleep 0.05; do echo 0.2 >>~/.clock-skipped; done
"""


def endings(space):
    return [row["reason"] for row in space.rows("end")]


@pytest.mark.parametrize(
    ("reply", "ends"),
    [
        (f"{DONE}\n<loop-pause>a key</loop-pause>\n<loop-abort>no way</loop-abort>", ["aborted"]),
        (f"<loop-pause>a key</loop-pause>\n{DONE}", []),
    ],
    ids=["abort", "pause"],
)
def test_signals_rank(repo, session, reply, ends, screen):
    session.start("x")
    answer = session.stop(reply)
    assert (answer.told, endings(repo)) == ("", ends)
    assert answer.shown == screen


def test_no_promise_finishes_an_open_ended_loop(session, screen):
    assert "<promise>" not in session.start("x --no-promise --max-iterations 0").told
    told = session.stop(DONE).told
    assert prompts.NO_PROMISE in told
    assert told == screen


def test_refeeds_stay_short_as_advice_sharpens(session):
    session.start("TASK --max-iterations 11")
    refeeds = [session.stop().told for _ in range(10)]
    assert prompts.CHANGE_APPROACH in refeeds[2]
    assert prompts.ROOT_CAUSE in refeeds[6]
    assert prompts.LAST_ROUNDS in refeeds[8]
    assert max(len(told) - len("TASK") for told in refeeds) <= 600


def test_the_fullest_refeed_stays_short(repo, session, screen):
    names = [f"tests/a/rather/long/path/test_number_{number}.py" for number in range(9)]
    repo.commit(dict.fromkeys(names, "old"))
    session.start("TASK --protect tests/")
    repo.write(dict.fromkeys(names, "new"))
    told = session.stop(f"not `<loop-abort>x</loop-abort>` but\n{DONE}").told
    assert told == screen
    assert len(told) - len("TASK") <= 600


def test_a_long_task_and_long_output_leave_room_for_verdict_and_signals(repo, session):
    repo.write({"task.md": "😀 word " * 20_000})
    session.start("--task-file task.md --verify 'echo FAILED early; seq 99999; false'")
    told = session.stop(DONE).told
    assert len(told.encode("utf-16-le")) // 2 < 10_000
    assert repo.state["status"].lower() in told.lower()
    pointer = prompts.TASK_CLIPPED.format(path=".claude/iloop.local.md")
    for part in ("\nFAILED early", "\n99999", DONE, pointer):
        assert part in told


def test_a_signal_that_reaches_the_transcript_late_never_counts_again(session):
    session.record("user", session.start("x --verify 'test -e ok'").told)
    refusal = session.stop(DONE).told
    session.record("assistant", DONE)
    session.record("user", refusal)
    session.workspace.write({"ok": ""})
    assert session.stop().told
    assert session.workspace.state["iteration"] == 3


@pytest.mark.parametrize(
    ("options", "reason"), [("--max-time 1h", "max_time"), ("--max-tokens 10", "max_tokens")]
)
def test_limits_end_the_loop(repo, session, options, reason, screen):
    repo.clock.stop()
    session.record("user", session.start(f"x {options}").told)
    session.record("assistant", "working")
    repo.clock.skip(7200)
    assert session.stop("working").shown == screen
    last = repo.status["last"]
    assert (last["reason"], last["tokens"], last["unfinished"]) == (reason, 10, True)


def test_the_same_reply_is_no_stall_while_files_change(repo, session, screen):
    session.start("x")
    for number in range(4):
        repo.write({"README.md": str(number)})
        assert session.stop("same").told
    assert session.stop("same").told
    assert session.stop("same").shown == screen
    assert repo.state["active"] is False


def test_a_hint_arrives_once(repo, session):
    session.start("x")
    repo.iloop("hint", "try $(the) cache", check=True)
    assert prompts.HINT.format(hint="try $(the) cache") in session.stop().told
    assert "try $(the) cache" not in session.stop().told


def test_a_check_that_hangs_is_ended_with_all_that_it_started(repo, session, screen):
    repo.clock.stop()
    repo.write({"check.sh": HANGS})
    session.start("x --verify 'sh check.sh' --timeout 1s")
    repo.write({"go": ""})
    told = session.stop(DONE).told
    (row,) = repo.rows("iteration")
    assert row["checks"][0]["exit_code"] is None
    assert row["status"] == screen
    assert row["status"].lower() in told.lower()
    if not HAS_PROC:  # iloop cannot find a process that has left the group.
        os.kill(int(repo.read("daemon")), signal.SIGKILL)
    wait_for(lambda: not (is_running(repo.root / "child") or is_running(repo.root / "daemon")))


def test_a_check_dies_with_a_killed_hook(repo, session):
    session.start("x --until 'test -e go && echo $$ >pid && sleep 99'")
    repo.write({"go": ""})
    hook = session.begin("stop")
    wait_for(lambda: repo.exists("pid") and repo.read("pid"))
    hook.kill()
    hook.communicate()
    wait_for(lambda: not is_running(repo.root / "pid"))
    assert repo.status["loop"]["iteration"] == 1


KILLED_AT_THE_START = """
import os, pathlib, subprocess
from iloop.system.process import processes

start = subprocess.Popen
def start_then_die(arguments, **options):
    process = start(arguments, **options)
    if arguments[0] == "sleep":
        pathlib.Path("pid").write_text(str(process.pid))
        os.kill(os.getpid(), 9)
    return process

subprocess.Popen = start_then_die
with processes.supervised(["sleep", "99"], pathlib.Path(), dict(os.environ)):
    pass
"""


@pytest.mark.skipif(not HAS_PROC, reason="the command is found through /proc")
def test_a_command_dies_with_a_kill_at_the_moment_it_starts(repo):
    env = {**repo.env, "PYTHONPATH": str(CHECKOUT)}
    subprocess.run([sys.executable, "-c", KILLED_AT_THE_START], cwd=repo.root, env=env)
    wait_for(lambda: not is_running(repo.root / "pid"))


def has_read_its_event(hook):
    _, offset, *_ = Path(f"/proc/{hook.pid}/fdinfo/0").read_text().split()
    return int(offset) > 0


@pytest.mark.skipif(not HAS_PROC, reason="the hooks are watched through /proc")
def test_hooks_that_fire_at_once_count_one_iteration(repo, session):
    session.start("x --until 'test -e go && { until test -e end; do sleep .1; done; false; }'")
    repo.write({"go": ""})
    hooks = [session.begin("stop", last_assistant_message="a") for _ in range(4)]
    wait_for(lambda: all(map(has_read_its_event, hooks)))
    repo.write({"end": ""})
    assert sum(bool(session.finish(hook).told) for hook in hooks) == 1
    assert repo.state["iteration"] == 2


def test_an_error_of_ours_ends_the_turn_in_one_line_and_is_logged(repo, session, screen):
    session.start("x")
    answer = session.stop(background_tasks=[7])
    log = (repo.home / ".local/state/iloop/errors.log").read_text()
    assert "Traceback" in log
    assert answer.shown.replace(log.strip().splitlines()[-1], "<Python's error>") == screen
    assert "\n" not in answer.shown
    assert not answer.told
    assert repo.state["active"] is False


def test_the_terminal_pauses_and_cancels_from_a_subfolder(repo, session, screen):
    session.start("x")
    repo.write({"sub/file": ""})
    assert repo.iloop("pause", cwd=repo.root / "sub").stdout == screen
    assert repo.state["active"] is False
    assert prompts.PAUSED in session.send("prompt", prompt="hello").told
    assert not session.stop().told
    assert repo.iloop("cancel").stdout == screen
    assert endings(repo) == ["cancelled"]
    refused = repo.iloop("cancel")
    assert (refused.returncode, refused.stderr) == (1, screen)


def test_a_running_loop_cannot_be_taken_from_its_conversation(repo, session):
    session.start("x")
    assert session.id in Session(repo).command("resume").shown
    assert repo.state["session_id"] == session.id


def test_background_work_does_not_outlast_the_limits(repo, session):
    repo.clock.stop()
    repo.clock.skip_sleeps()
    session.start("x --max-time 5s")
    repo.clock.skip(1)
    session.stop(background_tasks=[{"id": "a"}])
    assert [(row["reason"], round(row["seconds"])) for row in repo.rows("end")] == [("max_time", 5)]


def test_endless_new_background_work_still_spends_rounds(repo, session):
    session.start("x --max-iterations 1")
    session.transcript.write_text(
        '{"type":"queue-operation","operation":"enqueue","content":"n"}\n'
    )
    for number in range(21):
        assert endings(repo) == []
        session.stop(background_tasks=[{"id": str(number)}])
    assert endings(repo) == ["max_iterations"]


def test_git_clean_is_reported_as_a_cancel(repo, session, screen):
    session.start("x")
    repo.git("clean", "-fdxq")
    repo.clock.skip(2)  # Or the removal might yet be an editor's save.
    assert session.stop().shown == screen
    assert endings(repo) == ["cancelled"]


def test_a_mended_file_does_not_pass_for_a_running_loop(repo, session, screen):
    session.start("x")
    repo.edit_state("iteration: 1", "iteration: [")
    session.stop()
    repo.edit_state("iteration: [", "iteration: 1")
    loop = repo.status["loop"]
    assert (loop["active"], loop["status"]) == (False, screen)
    session.command("resume")
    assert repo.status["loop"]["active"]


def test_the_tokens_of_an_interrupted_iteration_count(repo, session):
    session.record("user", session.start("x").told)
    session.record("assistant", "half")
    session.send("session-end")
    assert repo.status["loop"]["tokens"] == 10


def test_passing_lines_do_not_crowd_out_the_failure(session):
    tap = "yes ok 1 throws an Error | head -99; echo not ok 2 parses; seq 9999; false"
    session.start(f"x --verify '{tap}'")
    assert "\nnot ok 2 parses" in session.stop(DONE).told
