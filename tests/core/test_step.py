import subprocess
import sys
import time

import pytest

from tests.harness.environment import CHECKOUT
from tests.harness.terminal import wait_for
from tests.harness.user import DONE, Session, is_running


@pytest.mark.parametrize(
    ("reply", "opening"),
    [
        (f"{DONE}\n<loop-pause>a key</loop-pause>\n<loop-abort>no way</loop-abort>", "Aborted"),
        (f"<loop-pause>a key</loop-pause>\n{DONE}", "Paused"),
    ],
)
def test_signals_rank(session, reply, opening):
    session.start("x")
    assert session.stop(reply).shown.startswith(f"iloop: {opening}")


def test_no_promise_finishes_an_open_ended_loop(session):
    assert "<promise>" not in session.start("x --no-promise --max-iterations 0").told
    assert "has no promise" in session.stop(DONE).told


def test_refeeds_stay_short_as_advice_sharpens(session):
    session.start("TASK --max-iterations 11")
    prompts = [session.stop().told for _ in range(10)]
    assert "change your approach" in prompts[2]
    assert "root cause" in prompts[6]
    assert "Last rounds" in prompts[8]
    assert max(len(prompt) - len("TASK") for prompt in prompts) <= 600


def test_the_fullest_refeed_stays_short(repo, session):
    names = [f"tests/a/rather/long/path/test_number_{number}.py" for number in range(9)]
    repo.commit(dict.fromkeys(names, "old"))
    session.start("TASK --protect tests/")
    repo.write(dict.fromkeys(names, "new"))
    told = session.stop(f"not `<loop-abort>x</loop-abort>` but\n{DONE}").told
    assert "Promise refused" in told
    assert len(told) - len("TASK") <= 600


def test_a_long_task_and_long_output_leave_room_for_verdict_and_signals(repo, session):
    repo.write({"task.md": "😀 word " * 20_000})
    session.start("--task-file task.md --verify 'echo FAILED early; seq 99999; false'")
    told = session.stop(DONE).told
    assert len(told.encode("utf-16-le")) // 2 < 10_000
    for part in ("Promise refused", "FAILED early", "99999", DONE, "Read all of it in .claude/"):
        assert part in told


def test_a_signal_that_reaches_the_transcript_late_never_counts_again(session):
    session.record("user", session.start("x --verify 'test -e ok'").told)
    refusal = session.stop(DONE).told
    session.record("assistant", DONE)
    session.record("user", refusal)
    session.workspace.write({"ok": ""})
    assert "iteration 3" in session.stop().told


@pytest.mark.parametrize(
    ("options", "reason"), [("--max-time 1ms", "max_time"), ("--max-tokens 10", "max_tokens")]
)
def test_limits_end_the_loop(repo, session, options, reason):
    session.record("user", session.start(f"x {options}").told)
    session.record("assistant", "working")
    assert "NOT finished" in session.stop("working").shown
    assert (repo.status["last"]["reason"], repo.status["last"]["tokens"]) == (reason, 10)


def test_the_same_reply_is_no_stall_while_files_change(repo, session):
    session.start("x")
    for number in range(4):
        repo.write({"README.md": str(number)})
        assert session.stop("same").told
    assert session.stop("same").told
    assert "same reply and the same files" in session.stop("same").shown


def test_a_hint_arrives_once(repo, session):
    session.start("x")
    repo.iloop("hint", "try $(the) cache", check=True)
    assert "Hint from the user: try $(the) cache" in session.stop().told
    assert "Hint" not in session.stop().told


def test_a_check_that_hangs_is_ended_with_all_that_it_started(repo, session):
    repo.write(
        {
            "check.sh": "cat; test -e go || exit 1\nsleep 99 & echo $! >child\n"
            "python -c 'import os,time; os.setsid(); time.sleep(99)' & echo $! >daemon; wait"
        }
    )
    session.start("x --verify 'sh check.sh' --timeout 2s")
    repo.write({"go": ""})
    assert "sh check.sh timed out after 2s" in session.stop(DONE).told
    assert not is_running(repo.root / "child")
    assert not is_running(repo.root / "daemon")


def test_a_check_dies_with_a_killed_hook(repo, session):
    session.start("x --until 'test -e go && echo $$ >pid && sleep 99'")
    repo.write({"go": ""})
    hook = session.begin("stop")
    wait_for(lambda: repo.exists("pid") and repo.read("pid"))
    hook.kill()
    hook.communicate()
    wait_for(lambda: not is_running(repo.root / "pid"))
    assert "iteration 1 of" in repo.iloop("status").stdout


KILLED_AT_THE_START = """
import os, pathlib, subprocess
from iloop.system import processes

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


@pytest.mark.skipif(sys.platform != "linux", reason="the command is found through /proc")
def test_a_command_dies_with_a_kill_at_the_moment_it_starts(repo):
    env = {**repo.env, "PYTHONPATH": str(CHECKOUT)}
    subprocess.run([sys.executable, "-c", KILLED_AT_THE_START], cwd=repo.root, env=env)
    wait_for(lambda: not is_running(repo.root / "pid"), 10)


def test_hooks_that_fire_at_once_count_one_iteration(repo, session):
    session.start("x --until 'test -e go && { until test -e end; do sleep .1; done; false; }'")
    repo.write({"go": ""})
    hooks = [session.begin("stop", last_assistant_message="a") for _ in range(20)]
    time.sleep(5)
    repo.write({"end": ""})
    assert sum(bool(session.finish(hook).told) for hook in hooks) == 1
    assert repo.state["iteration"] == 2


def test_an_error_of_ours_ends_the_turn_in_one_line_and_is_logged(repo, session):
    session.start("x")
    answer = session.stop(background_tasks=[7])
    assert "internal error" in answer.shown
    assert "\n" not in answer.shown
    assert not answer.told
    assert "Traceback" in (repo.home / ".local/state/iloop/errors.log").read_text()
    assert repo.state["active"] is False


def test_the_terminal_pauses_and_cancels_from_a_subfolder(repo, session):
    session.start("x")
    repo.write({"sub/file": ""})
    assert "Paused at iteration 1" in repo.iloop("pause", cwd=repo.root / "sub").stdout
    assert "The loop is paused" in session.send("prompt", prompt="hello").told
    assert not session.stop().told
    assert "Cancelled after 1 iteration" in repo.iloop("cancel").stdout
    refused = repo.iloop("cancel")
    assert (refused.returncode, "no loop" in refused.stderr) == (1, True)


def test_a_running_loop_cannot_be_taken_from_its_conversation(repo, session):
    session.start("x")
    assert session.id in Session(repo).command("resume").shown
    assert repo.state["session_id"] == session.id


def test_background_work_does_not_outlast_the_limits(session):
    session.start("x --max-time 1s")
    assert "limit of 1s" in session.stop(background_tasks=[{"id": "a"}]).shown


def test_endless_new_background_work_still_spends_rounds(session):
    session.start("x --max-iterations 1")
    session.transcript.write_text(
        '{"type":"queue-operation","operation":"enqueue","content":"n"}\n'
    )
    shown = [session.stop(background_tasks=[{"id": str(n)}]).shown for n in range(21)]
    assert ["Stopped" in each for each in shown] == [False] * 20 + [True]


def test_git_clean_is_reported_as_a_cancel(repo, session):
    session.start("x")
    repo.git("clean", "-fdxq")
    assert "Cancelled after 1 iteration" in session.stop().shown


def test_a_mended_file_does_not_pass_for_a_running_loop(repo, session):
    session.start("x")
    repo.edit_state("iteration: 1", "iteration: [")
    session.stop()
    repo.edit_state("iteration: [", "iteration: 1")
    assert "was damaged. To resume it, type /iloop:resume" in repo.status["loop"]["status"]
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
