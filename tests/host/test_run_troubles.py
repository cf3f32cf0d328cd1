"""`iloop run` keeps going, on the real host."""

import json
import shlex
import time

import pytest

from tests.conftest import both_hosts
from tests.harness.model import ApiError, bash, news, tool, usage_limit, write
from tests.harness.terminal import Terminal, wait_for
from tests.harness.user import DONE, is_running

ANY_COMMAND = ["--", "--allowedTools", "Bash"]
SERVER = "echo $$ >../server.pid; exec python -m http.server --bind 127.0.0.1 0"


def hang(_):
    time.sleep(30)
    return "late"


@both_hosts
def test_a_denial_does_not_stop_a_run_that_is_finished(with_claude, model):
    model.says(bash("pytest -q | tail"), DONE)
    done = with_claude.iloop("run", "--task", "x", "--verify", "true", check=True)
    assert "promise verified by true" in done.stdout


def test_the_next_round_is_told_of_a_denial_and_no_budget_is_spent(with_claude, model, lab):
    lab.begin()
    model.says(bash("pytest -q | tail"), "Denied.", bash("echo 50 >src/cost.txt"), "Halved.")
    with_claude.iloop("run", "--max", "1", check=True)
    assert "The last round was denied Bash(pytest -q | tail)" in model.told[2]
    assert lab.statuses == ["baseline", "keep"]
    assert with_claude.status["campaigns"][0]["tokens"] == 440


def test_denials_with_progress_never_stop_the_run(with_claude, model):
    for number in range(4):
        model.says(bash("make"), write(with_claude.root / f"f{number}", ""), "On.")
    with_claude.iloop("run", "--task", "x", "--until", "test -e f3", check=True)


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
    flags = stopped.stdout.rpartition("To allow that, add: ")[2]
    model.says([*calls, bash("python -V | tail -2")], DONE)
    again = with_claude.run("bash", "-c", f"sh {with_claude.plugin}/bin/iloop run --task x {flags}")
    assert "Loop resumed" in again.stdout
    assert "was denied Bash(python -V | tail -2).\n" in again.stdout


def test_no_flag_is_offered_for_what_the_users_rules_forbid(with_claude, model):
    model.says(bash("python -V"), DONE)
    done = with_claude.iloop("run", "--task", "x", "--", "--disallowedTools", "Bash(python *)")
    assert "Your own permission rules forbid Bash(python -V)" in done.stdout
    assert "--allow" not in done.stdout


def test_no_flag_is_offered_for_a_file_that_the_host_guards(with_claude, model):
    model.says(write(with_claude.root / ".vscode/settings.json", "{}"), DONE)
    done = with_claude.iloop("run", "--task", "x")
    assert "Claude Code always asks before Write(" in done.stdout
    assert "--add-dir" not in done.stdout


def test_a_hint_outlasts_a_round_that_is_broken_off(with_claude, model):
    def hint(_):
        with_claude.iloop("hint", "use the cache", check=True)
        return "One."

    model.says(hint, ApiError(529, "overloaded_error"), bash("ls"), "Two.", DONE)
    with_claude.iloop("run", "--task", "x", check=True)
    assert ["use the cache" in told for told in model.told] == [False, True, True, False, False]


def test_resuming_a_run_changes_only_the_limits_that_are_typed(with_claude, model):
    model.fallback = "<loop-pause>Which?</loop-pause>"
    with_claude.iloop("run", "--task", "x", "--max", "50", "--max-budget-usd", "5")
    with_claude.iloop("run", "--task", "x", "--max", "60")
    assert (with_claude.state["max_iterations"], with_claude.state["max_budget_usd"]) == (60, 5)


def test_an_mcp_server_is_not_taken_for_the_models_own(with_claude, model):
    listen = "import socket, sys; s = socket.create_server(('127.0.0.1', 0)); sys.stdin.read()"
    servers = {"mcpServers": {"mine": {"command": "python", "args": ["-c", listen]}}}
    model.says(bash("sleep 9; touch built", run_in_background=True), "Building.", "Built.")
    flags = ["--until", "test -e built", "--max", "1", *ANY_COMMAND, "--mcp-config"]
    with_claude.iloop("run", "--task", "x", *flags, json.dumps(servers), check=True)


@pytest.mark.parametrize("trouble", [hang, ApiError(529, "overloaded_error")])
def test_after_trouble_the_checks_still_run(with_claude, model, trouble):
    model.says(write(with_claude.root / "ok", ""), trouble)
    flags = ["--until", "test -e ok", "--round-timeout", "15s"]
    assert "test -e ok passed" in with_claude.iloop("run", "--task", "x", *flags).stdout
    assert len(model.requests) == 2


def test_after_a_timeout_the_signals_are_read_and_the_edit_is_judged(with_claude, model, lab):
    lab.begin()
    model.says(
        bash("echo 50 >src/cost.txt"), hang, ["<loop-abort>no</loop-abort>", bash("ls")], hang
    )
    done = with_claude.iloop("run", "--round-timeout", "15s")
    assert (done.returncode, lab.statuses) == (4, ["baseline", "keep"])
    assert "timed out or crashed" in model.told[2]


def test_a_lost_connection_is_waited_out(with_claude, model):
    run = with_claude.spawn("run", "--task", "x", ANTHROPIC_BASE_URL="http://127.0.0.1:9")
    lines = iter(run.stdout)
    for _ in range(4):
        assert "It resumes by itself" in next(line for line in lines if "Paused" in line)
    with_claude.iloop("cancel", check=True)
    run.communicate()


@both_hosts
@pytest.mark.parametrize(
    ("command", "flags"),
    [(SERVER, []), ("echo $$ >../server.pid; tail -f README.md", ["--max-wait", "2s"])],
)
def test_a_round_is_over_though_a_server_runs_on(with_claude, model, command, flags):
    model.says(bash(command, run_in_background=True), "Serving.", DONE)
    done = with_claude.iloop("run", "--task", "x", "--round-timeout", "0", *flags, *ANY_COMMAND)
    assert "Done after 2 iterations" in done.stdout
    assert not is_running(with_claude.root / "../server.pid")


@pytest.mark.parametrize(
    ("work", "flags"),
    [
        ("sleep 9", []),
        ("timeout 7 sh -c 'while :; do :; done'", ["--max-wait", "3s"]),
    ],
)
def test_finite_work_is_waited_for_beside_a_server(with_claude, model, work, flags):
    both = [bash(each, run_in_background=True) for each in (SERVER, f"{work}; touch built")]
    model.says(both, "Building.", "Built.")
    check = ["--until", "test -e built", "--max", "1"]
    done = with_claude.iloop("run", "--task", "x", *check, *flags, *ANY_COMMAND, check=True)
    assert "Stopped what the round left running: echo $$" in done.stdout
    assert "task-notification" in model.told[2]


def test_a_subagent_is_waited_for(with_claude, model):
    def reply(request):
        if "[iloop " not in str(request["messages"]):
            time.sleep(6)
            return "Found it."
        return DONE if "<task-notification>" in news(request) else "Waiting."

    model.says(tool("Agent", description="look", prompt="look", run_in_background=True))
    model.fallback = reply
    with_claude.iloop("run", "--task", "x", "--max", "1", "--max-wait", "1s", check=True)


def test_a_killed_run_leaves_no_server(with_claude, model):
    model.says(bash(SERVER, run_in_background=True), hang)
    run = with_claude.spawn("run", "--task", "x", *ANY_COMMAND)
    pid_file = with_claude.root / "../server.pid"
    wait_for(lambda: pid_file.exists() and len(model.requests) == 2)
    run.kill()
    run.communicate()
    wait_for(lambda: not is_running(pid_file))


@both_hosts
def test_a_usage_limit_is_waited_out_until_its_reset(offline, claude, model, repo):
    claude.subscribe()
    claude.put_on_path(repo)
    times = []

    def limited(_):
        times.append(int(time.time()) + 12)
        return usage_limit(times[0])

    model.says(limited, lambda _: times.append(time.time()) or DONE)
    done = repo.iloop("run", "--task", "x", check=True, TZ="UTC")
    assert time.strftime("resets at %a %d %b %H:%M UTC", time.gmtime(times[0])) in done.stdout
    assert (len(model.requests), times[1] >= times[0]) == (2, True)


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
    assert "is protected" in model.told[1]
    assert "sey" in model.told[2]
    assert repo.exists("../theirs")
    assert "hooks off" not in done.stdout


@pytest.mark.parametrize("flags", [["--bare"], ["--settings", '{"disableAllHooks": true}']])
def test_a_guard_that_cannot_run_is_reported(with_claude, model, flags):
    model.says("One.", DONE)
    done = with_claude.iloop("run", "--task", "x", "--", *flags)
    assert done.stdout.count("turned Claude Code's hooks off") == 1


def test_the_model_gets_the_log_of_a_silent_gate(with_claude, model, lab):
    with_claude.commit({".gitignore": "*.log\n"})
    lab.begin("--gate", "(! grep -r BROKEN src) >gate.log 2>&1")
    model.says(bash("echo 50 >src/cost.txt; echo BROKEN >src/lib.py"), "Broke it.")
    with_claude.iloop("run", "--max", "1")
    assert "The end of gate.log:\nsrc/lib.py:BROKEN" in model.told[2]


def test_the_ending_reaches_the_desktop_though_the_output_is_redirected(with_claude, model):
    repo = with_claude
    model.says(DONE)
    iloop = shlex.quote(f"{repo.plugin}/bin/iloop")
    line = f"read go; sh {iloop} run --task x >../log 2>&1"
    terminal = Terminal(["sh", "-c", line], repo.root, repo.env)
    sent = repo.home / "sent"
    try:
        terminal.record(sent)
        terminal.press("Enter")
        wait_for(lambda: sent.exists() and b"\x1b]9;iloop: project: Done" in sent.read_bytes())
    finally:
        terminal.close()
