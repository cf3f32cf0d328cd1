"""`iloop run` keeps going, on the real host. A shell script stands in where any agent would do."""

import json
import re
import shlex
import socket
import time

import pytest

from iloop import prompts
from tests.conftest import both_hosts
from tests.harness.model import ApiError, bash, hang, news, tool, usage_limit, write
from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.terminal import Terminal, wait_for
from tests.harness.user import DONE, is_running

ANY_COMMAND = ["--", "--allowedTools", "Bash"]
# Background work. Each script is in the home folder.
SERVER = "python ~/serve.py"
WATCHER = "sh ~/watch.sh"
IDLE_WORK = "sh ~/work.sh 'sleep 0.3' 2"
BUSY_WORK = "sh ~/work.sh 'python ~/compute.py' 1"
SCRIPTS = {
    "serve.py": """\
import os, pathlib, signal, socket
with socket.create_server(("127.0.0.1", 0)):
    pathlib.Path.home().joinpath("pid").write_text(str(os.getpid()))
    signal.pause()
""",
    "mcp.py": """\
import json, os, pathlib, socket, sys
with socket.create_server(("127.0.0.1", 0)):
    pathlib.Path.home().joinpath("pid").write_text(str(os.getpid()))
    about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "mine", "version": "1"}}
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            answer = {"id": request["id"], "result": {**about, "capabilities": {}}}
            print(json.dumps({"jsonrpc": "2.0", **answer}), flush=True)
""",
    "watch.sh": "echo $$ >~/pid; exec tail -f README.md\n",
    # Five steps of the command $1, each of which takes $2 seconds by iloop's clock.
    "work.sh": """\
until [ -e ~/go ]; do sleep 0.1; done
for _ in 1 2 3 4 5; do eval "$1"; echo "$2" >>~/.clock-skipped; done
touch built
""",
    "compute.py": "import time\nwhile time.process_time() < 0.3:\n    pass\n",
}


@pytest.fixture
def background(with_claude):
    """The project, with the scripts above and a clock that only the test and they move."""
    for name, script in SCRIPTS.items():
        (with_claude.home / name).write_text(script)
    with_claude.clock.stop()
    yield with_claude
    if with_claude.state_file.exists():
        with_claude.iloop("pause")  # Or the run of a failed test would wait for ever.


def in_background(command):
    return bash(command, run_in_background=True)


def wait_for_server(repo):
    pid_file = repo.home / "pid"
    wait_for(lambda: pid_file.exists() and pid_file.read_text())
    return pid_file


def wait_for_turns(repo, count):
    """Until the host has told iloop of the end of this many turns."""

    def ended():
        logs = repo.root.glob(".git/iloop/loops/*/output/*.jsonl")
        return sum(log.read_bytes().count(b'"type":"result"') for log in logs)

    wait_for(lambda: ended() >= count)


def let_two_seconds_pass(repo):
    """iloop looks five times a second, and takes a longer step for a machine that was frozen."""
    repo.clock.skip(2)
    time.sleep(0.3)


def let_time_pass_until(repo, condition):
    wait_for(lambda: condition() or let_two_seconds_pass(repo))


def out_of_time(repo):
    """A reply that takes two seconds of a stopped clock, and comes only when its round is over."""

    def reply(_):
        rounds = repo.rows("iteration")
        while repo.rows("iteration") == rounds:
            repo.clock.skip(2)
            time.sleep(10)  # A skip that falls between two of iloop's polls does not count.
        return "late"

    return reply


@both_hosts
def test_a_denial_does_not_stop_a_run_that_is_finished(with_claude, model):
    model.says(bash("pytest -q | tail"), DONE)
    with_claude.iloop("run", "--task", "x", "--verify", "true", check=True)
    (round,) = with_claude.rows("iteration")
    assert "pytest -q | tail" in round["trouble"]
    assert [check["exit_code"] for check in round["checks"]] == [0]
    assert with_claude.status["last"]["reason"] == "done"


def test_the_next_round_is_told_of_a_denial_and_no_budget_is_spent(
    with_claude, model, begun, screen
):
    model.says(bash("pytest -q | tail"), "Denied.", bash("echo 50 >src/cost.txt"), "Halved.")
    done = with_claude.iloop("run", "--max", "1", check=True)
    assert prompts.WAS_DENIED.format(calls="Bash(pytest -q | tail)") in model.told[2]
    assert begun.statuses == ["baseline", "keep"]
    assert with_claude.status["campaigns"][0]["tokens"] == 440
    (offer,) = (line for line in done.stdout.splitlines() if "--allow 'pytest -q | tail'" in line)
    assert offer == screen


def test_denials_with_progress_never_stop_the_run(with_claude, model):
    for number in range(4):
        model.says([bash("make"), write(with_claude.root / f"f{number}", "")], "On.")
    with_claude.iloop("run", "--task", "x", "--until", "test -e f3", check=True)
    assert ["make" in row["trouble"] for row in with_claude.rows("iteration")] == [True] * 4


@both_hosts
def test_the_printed_flags_allow_exactly_what_was_denied(with_claude, model, tmp_path):
    commands = [
        "python -V | tail -1",
        "X=1 python -c 'print(1, \"it'\\''s\")'; (ls *) >../listing",
        "python - <<END\nprint('a\\tb')\nEND",
    ]
    (tmp_path / "else where").mkdir()
    calls = [*map(bash, commands), write(tmp_path / "else where/file", "")]
    model.says(*[calls, "No."] * 3)
    stopped = with_claude.iloop("run", "--task", "x")
    assert stopped.returncode == 5
    flags = re.search("--allow .*", stopped.stdout.splitlines()[-1])[0]
    model.says([*calls, bash("python -V | tail -2")], DONE)
    again = f"sh {with_claude.plugin}/bin/iloop run --task x {flags}"
    with_claude.run("bash", "-c", again, check=True)
    assert len(with_claude.rows("resume")) == 1
    trouble = with_claude.rows("iteration")[-1]["trouble"]
    assert re.findall(r"(?:Bash|Write)\(.*\)", trouble) == ["Bash(python -V | tail -2)"]


def test_no_flag_is_offered_for_what_the_users_rules_forbid_or_the_host_guards(
    with_claude, model, screen
):
    model.says(bash("python -V"), write(with_claude.root / ".vscode/settings.json", "{}"), DONE)
    done = with_claude.iloop("run", "--task", "x", "--", "--disallowedTools", "Bash(python *)")
    assert ["--allow" in done.stdout, "--add-dir" in done.stdout] == [False, False]
    # The file's path is cut at a length limit.
    assert re.sub(r"Write\(/.*?\)", "Write(<path>)", done.stdout) == screen


def test_a_hint_outlasts_a_round_that_is_broken_off(with_claude, model):
    def hint(_):
        with_claude.iloop("hint", "use the cache", check=True)
        return "One."

    model.says(hint, ApiError(529, "overloaded_error"), bash("ls"), "Two.", DONE)
    with_claude.iloop("run", "--task", "x", "--no-review", check=True)
    assert ["use the cache" in told for told in model.told] == [False, True, True, False, False]


def test_resuming_a_run_changes_only_the_limits_that_are_typed(with_claude, model):
    model.fallback = "<loop-pause>Which?</loop-pause>"
    with_claude.iloop("run", "--task", "x", "--max", "50", "--max-budget-usd", "5")
    with_claude.iloop("run", "--task", "x", "--max", "60")
    assert (with_claude.state["max_iterations"], with_claude.state["max_budget_usd"]) == (60, 5)


def test_an_mcp_server_is_not_taken_for_the_models_own(background, model):
    repo = background
    servers = {"mcpServers": {"mine": {"command": "python", "args": [f"{repo.home}/mcp.py"]}}}
    model.says(in_background(IDLE_WORK), "Building.", "Built.")
    flags = ["--until", "test -e built", "--max", "1", *ANY_COMMAND, "--mcp-config"]
    run = repo.spawn("run", "--task", "x", *flags, json.dumps(servers))
    pid_file = wait_for_server(repo)
    wait_for_turns(repo, 1)
    assert is_running(pid_file)
    (repo.home / "go").touch()
    output, _ = run.communicate(timeout=240)
    assert run.returncode == 0, output


@pytest.mark.parametrize("trouble", ["a timeout", "an overload"])
def test_after_trouble_the_checks_still_run(with_claude, model, trouble):
    repo = with_claude
    repo.clock.stop()
    failure = out_of_time(repo) if trouble == "a timeout" else ApiError(529, "overloaded_error")
    model.says(write(repo.root / "ok", ""), failure)
    repo.iloop("run", "--task", "x", "--until", "test -e ok", "--round-timeout", "1s", check=True)
    (round,) = repo.rows("iteration")
    assert (bool(round["trouble"]), repo.status["last"]["reason"]) == (True, "done")
    assert len(model.requests) == 2


def test_after_a_timeout_the_signals_are_read_and_the_edit_is_judged(with_claude, model, begun):
    with_claude.clock.stop()
    model.says(bash("echo 50 >src/cost.txt"), out_of_time(with_claude))
    model.says(["<loop-abort>no</loop-abort>", bash("ls")], out_of_time(with_claude))
    done = with_claude.iloop("run", "--round-timeout", "1s")
    assert (done.returncode, begun.statuses) == (4, ["baseline", "keep"])
    assert prompts.WAS_CUT_SHORT in model.told[2]


def test_a_lost_connection_is_waited_out(with_claude):
    """Four times, since three rounds with any other trouble pause a run for good."""
    repo = with_claude
    repo.clock.stop()
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        run = repo.spawn("run", "--task", "x", ANTHROPIC_BASE_URL=url, ILOOP_RETRY_SECONDS="0.01")
        try:
            for tries in (1, 2, 3, 4):
                if tries > 1:
                    repo.clock.skip(1)
                wait_for(lambda tries=tries: len(repo.rows("pause")) == tries)
                assert repo.state["progress"]["phase"] == "retrying"
        finally:
            run.terminate()
            run.communicate(timeout=240)


@both_hosts
@pytest.mark.parametrize(
    ("command", "flags"), [(SERVER, []), (WATCHER, ["--max-wait", "2s"])], ids=["server", "watcher"]
)
def test_a_round_is_over_though_a_server_runs_on(background, model, command, flags):
    repo = background
    model.says(in_background(command), "Serving.", DONE)
    run = repo.spawn("run", "--task", "x", "--round-timeout", "0", *flags, *ANY_COMMAND)
    pid_file = wait_for_server(repo)
    let_time_pass_until(repo, lambda: repo.rows("iteration"))
    run.communicate(timeout=240)
    assert (run.returncode, repo.status["last"]["iteration"]) == (0, 2)
    assert prompts.WAS_STOPPED.format(tasks=command) in model.told[2]
    assert not is_running(pid_file)


@pytest.mark.parametrize(
    ("work", "flags"), [(IDLE_WORK, []), (BUSY_WORK, ["--max-wait", "3s"])], ids=["idle", "busy"]
)
def test_finite_work_is_waited_for_beside_a_server(background, model, screen, work, flags):
    repo = background
    model.says([in_background(SERVER), in_background(work)], "Building.", "Built.")
    check = ["--until", "test -e built", "--max", "1"]
    run = repo.spawn("run", "--task", "x", *check, *flags, *ANY_COMMAND)
    pid_file = wait_for_server(repo)
    wait_for_turns(repo, 1)
    (repo.home / "go").touch()
    wait_for_turns(repo, 2)
    let_time_pass_until(repo, lambda: repo.rows("iteration"))
    output, _ = run.communicate(timeout=240)
    assert (run.returncode, is_running(pid_file)) == (0, False)
    assert "task-notification" in model.told[2]
    (stopped,) = (line for line in output.splitlines() if SERVER in line)
    assert work not in stopped
    assert stopped == screen


def test_a_subagent_is_waited_for(with_claude, model):
    repo = with_claude
    repo.clock.stop()

    def reply(request):
        if "the main task" in str(request["messages"]):
            return DONE if "<task-notification>" in news(request) else "Waiting."
        wait_for(lambda: len(model.requests) == 3)
        for _ in range(5):
            let_two_seconds_pass(repo)
        return "Found it."

    model.says(tool("Agent", description="look", prompt="look", run_in_background=True))
    model.fallback = reply
    repo.iloop("run", "--task", "the main task", "--max", "1", "--max-wait", "3s", check=True)


def test_a_killed_run_leaves_no_server(background, model):
    model.says(in_background(SERVER), hang)
    run = background.spawn("run", "--task", "x", *ANY_COMMAND)
    pid_file = wait_for_server(background)
    wait_for(lambda: len(model.requests) == 2)
    run.kill()
    run.communicate(timeout=240)
    wait_for(lambda: not is_running(pid_file))


@both_hosts
def test_a_usage_limit_is_waited_out_until_its_reset(offline, claude, model, repo):
    claude.subscribe()
    claude.put_on_path(repo)
    repo.clock.skip_sleeps()
    times = []

    def limited(_):
        times.append(int(time.time()) + 90)
        return usage_limit(times[0])

    def served(_):
        skipped = (repo.home / ".clock-skipped").read_text().split()
        times.append(time.time() + sum(map(float, skipped)))
        return DONE

    model.says(limited, served)
    done = repo.iloop("run", "--task", "x", "--no-review", check=True, TZ="UTC")
    resets_at, served_at = times
    assert time.strftime("%H:%M UTC", time.gmtime(resets_at)) in done.stdout
    assert (len(model.requests), served_at >= resets_at) == (2, True)


@both_hosts
@pytest.mark.parametrize("form", ["inline", "file"])
def test_the_users_settings_hold_beside_the_guard(with_claude, model, form):
    repo = with_claude
    hook = {"hooks": [{"type": "command", "command": "touch ../theirs"}]}
    settings = json.dumps({"hooks": {"PreToolUse": [hook]}, "env": {"MINE": "yes"}})
    if form == "file":
        (repo.home / "mine.json").write_text(settings)
        settings = repo.home / "mine.json"
    check = "printenv MINE | rev"
    model.says(write(repo.root / "tests/new.py", ""), bash(check), DONE)
    flags = ["--protect", "tests/", "--verify", check, "--", "--settings", settings]
    done = repo.iloop("run", "--task", "x", *flags)
    assert prompts.DENIED_PROTECTED.format(path="tests/new.py") in model.told[1]
    assert "sey" in model.told[2]
    assert repo.exists("../theirs")
    assert not lines_about_hooks(done.stdout)


def lines_about_hooks(output):
    """A warning of this has to use Claude Code's own name for them."""
    return [line for line in output.splitlines() if "hooks" in line.lower()]


@pytest.mark.parametrize(
    "flags", [["--bare"], ["--settings", '{"disableAllHooks": true}']], ids=["flag", "setting"]
)
def test_a_guard_that_cannot_run_is_reported(with_claude, model, screen, flags):
    model.says("One.", DONE)
    done = with_claude.iloop("run", "--task", "x", "--no-review", "--", *flags)
    (warning,) = lines_about_hooks(done.stdout)
    assert len(model.requests) == 2
    assert warning == screen


def test_the_ending_reaches_the_desktop_though_the_output_is_redirected(repo, screen):
    agent = ScriptedAgent(repo, f"echo '{DONE}'")
    command = ["sh", f"{repo.plugin}/bin/iloop", "run", "--task", "x", "--verify", "true"]
    line = f"read go; {shlex.join(command + agent.flags)} >../log 2>&1"
    terminal = Terminal(["sh", "-c", line], repo.root, repo.env)
    sent = repo.home / "sent"
    sent.touch()
    try:
        terminal.record(sent)
        terminal.press("Enter")
        notice = wait_for(lambda: re.search(rb"\x1b]9;(.*?)\a", sent.read_bytes()))[1].decode()
    finally:
        terminal.close()
    assert repo.status["last"]["why"] in notice
    assert notice == screen
