"""A loop in a conversation that nobody watches, on the real host."""

import json
import re
import time

import pytest

from iloop import prompts
from iloop.claude.turns import ESC
from iloop.system import clock
from tests.conftest import both_hosts
from tests.harness.claude import PINNED
from tests.harness.lab import FLAGS
from tests.harness.model import ApiError, bash, tool, usage_limit, write
from tests.harness.terminal import ending, wait_for
from tests.harness.user import DONE, Session

UNTIL_GO = "until test -e go; do sleep 0.1; done"
NOTIFY = "--notify 'cat >>../events'"


def events(repo, count):
    file = repo.root / "../events"
    wait_for(lambda: file.exists() and file.read_text().count("\n") >= count)
    return [json.loads(line) for line in file.read_text().splitlines()]


def desktop(terminal, repo):
    """Returns a function that waits for a notice that names the project and a fact."""
    sent = repo.home / "sent"
    terminal.record(sent)

    def expect(fact):
        fact = fact.replace(";", ",")  # A semicolon would end the sequence's field.
        wanted = f"\x1b]9;[^\a]*{repo.root.name}[^\a]*{re.escape(fact)}".encode()
        wait_for(lambda: sent.exists() and re.search(wanted, sent.read_bytes()))

    return expect


def first_pause(repo):
    return wait_for(lambda: repo.rows("pause"))[0]["why"]


@pytest.mark.exhaustive  # The host waits by the real clock.
def test_the_hosts_own_prompt_after_a_usage_limit_resumes_the_loop(
    offline, claude, open_terminal, model, repo
):
    claude.subscribe()
    claude.env["ILOOP_RETRY_SECONDS"] = "1000"
    repo.commit({"tests/a": "mine"})
    resets = []

    def limit(_):
        resets.append(int(time.time()) + 30)
        return usage_limit(resets[0])

    model.says(limit, bash("echo cheat >tests/a"), DONE, DONE)
    terminal = open_terminal()
    notice = desktop(terminal, repo)
    terminal.type(f"/iloop x --protect tests/ {NOTIFY}")
    notice("rate_limit")
    assert events(repo, 1)[0]["resumes_at"] == clock.stamp(resets[0] + 1000)
    wait_for(lambda: len(model.requests) > 1, seconds=300)
    assert terminal.expect_ending(repo) == ("done", 2)
    assert "usage limit has reset" in model.told[1]
    assert repo.read("tests/a") == "mine"


@pytest.mark.exhaustive
@both_hosts
def test_what_the_model_does_while_iloop_waits_is_not_the_users(claude, open_terminal, model, repo):
    claude.env["ILOOP_RETRY_SECONDS"] = "1000"
    repo.commit({"tests/a": "a", "tests/b": "b"})
    model.says(ApiError(529, "overloaded_error"))
    model.says(write(repo.root / "tests/c", ""), bash("echo cheat >tests/a"), "Did it.")
    terminal = open_terminal()
    terminal.type("/iloop x --protect tests/")
    first_pause(repo)
    terminal.expect_idle()
    repo.write({"tests/b": "mine"})
    terminal.type("how is it going?")
    terminal.expect("Did it.")
    terminal.expect_idle()
    assert re.search("says: .*tests/a", terminal.screen)
    assert prompts.DENIED_IN_PAUSE.format(path="tests/c") in model.told[2]
    model.says(bash(UNTIL_GO), DONE)
    terminal.type("/iloop:resume")
    wait_for(lambda: repo.state["active"])
    assert repo.state["progress"]["accepted"] == ["tests/b"]
    repo.write({"go": ""})
    assert terminal.expect_ending(repo) == ("done", 1)
    assert (repo.read("tests/a"), repo.read("tests/b")) == ("a", "mine")


@pytest.mark.exhaustive  # The host waits by the real clock.
@both_hosts
def test_a_cron_job_answers_no_question(open_terminal, model, repo):
    job = tool("CronCreate", cron="* * * * *", prompt="yes, check the build", recurring=False)
    model.says(tool("ToolSearch", query="select:CronCreate"), job)
    model.says("<loop-pause>May I drop the table?</loop-pause>", "The build is fine.", DONE)
    terminal = open_terminal()
    notice = desktop(terminal, repo)
    terminal.type(f"/iloop x {NOTIFY}")
    terminal.expect(first_pause(repo))
    notice("May I drop the table?")
    terminal.expect("The build is fine.", seconds=300)
    terminal.expect_idle()
    assert repo.state["active"] is False
    assert prompts.NOT_AN_ANSWER in model.told[3]
    terminal.type("no")
    assert ending(repo) == ("done", 1)
    notice(repo.rows("end")[0]["why"])
    assert [each["reason"] for each in events(repo, 2)] == ["question", "done"]


@both_hosts
def test_esc_is_told_even_if_status_ran_first(open_terminal, model, repo, host_version):
    repo.commit({"tests/a": "a"})
    model.says(bash(f"echo cheat >tests/a; touch busy; {UNTIL_GO}"), "Paris.")
    terminal = open_terminal()
    terminal.type("/iloop x --protect tests/")
    wait_for(lambda: repo.exists("busy"))
    terminal.press("Escape")
    if host_version == PINNED:
        terminal.expect(ESC.why)
        assert (repo.state["active"], repo.read("tests/a")) == (False, "a")
    wait_for(lambda: not repo.status["loop"]["active"])
    terminal.expect_idle()
    terminal.type("capital of France?")
    terminal.expect("Paris.")
    assert ESC.why in terminal.screen.partition("capital of France?")[2]
    assert prompts.PAUSED in model.told[1]


@both_hosts
def test_only_bound_commands_and_the_notes_need_no_permission(claude, model, repo):
    check = "python -c 'print(6 * 7)' | tee /dev/null"
    claude.permissions = []

    def notes(_):
        return write(repo.root / f".iloop/notes-{repo.state['progress']['id']}.md", "found")

    others = [bash(f"{check}; touch x"), bash("iloop cancel"), write(repo.root / ".iloop/x", "")]
    model.says(bash(check), notes, others, DONE)
    run = claude.ask(f'/iloop x --verify "{check}"', "--permission-mode", "default")
    assert "42" in model.told[1]
    denied = [each["tool_input"] for each in run.events[-1]["permission_denials"]]
    assert denied == [each["input"] for each in others]


@both_hosts
def test_a_wait_for_permission_shows_calls_and_takes_no_time(
    claude, open_terminal, model, repo, host_version
):
    claude.permissions = ["--permission-mode", "acceptEdits"]
    model.says(bash(f"sh -c 'touch busy; {UNTIL_GO}'"), "One.", DONE)
    terminal = open_terminal()
    notice = desktop(terminal, repo)
    terminal.type(f"/iloop x --max-time 1h {NOTIFY}")
    terminal.expect("/permissions")
    wait_for(lambda: "sh -c 'touch busy" in repo.state["status"])
    before = repo.status["loop"]["seconds"]
    notice("sh -c 'touch busy")
    assert events(repo, 1)[0]["event"] == "permission"
    assert repo.status["loop"]["seconds"] == before
    waited_until = time.time()
    terminal.press("Enter")
    wait_for(lambda: repo.exists("busy"))
    if host_version == PINNED:
        wait_for(lambda: "sh -c" not in repo.status["loop"]["status"])
    time.sleep(2)  # The host times the call by the real clock.
    repo.write({"go": ""})
    assert terminal.expect_ending(repo) == ("done", 2)
    assert 2 <= repo.status["last"]["seconds"] - before <= time.time() - waited_until + 0.5


def test_a_hint_typed_mid_iteration_reaches_the_very_next(open_terminal, model, repo):
    model.says(bash(UNTIL_GO), "One.", DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")
    wait_for(lambda: model.requests)
    terminal.type_mid_turn("/iloop:hint try the cache", repo)
    repo.write({"go": ""})
    assert terminal.expect_ending(repo) == ("done", 2)
    assert prompts.HINT.format(hint="try the cache") in model.told[2]


@pytest.mark.exhaustive
@both_hosts
def test_a_task_that_reached_a_limit_goes_on_and_its_end_is_told_once(claude, model, repo):
    model.says("One.", "Two.", bash("touch ok"), DONE)
    run = claude.ask("/iloop mend the roof --verify 'ls ok' --max-iterations 2")
    assert "/iloop:resume" in run.shown
    claude.ask("/iloop:resume --max-iterations 5")
    assert re.search(r"\[iloop .*\b3\b.*\b5\b", model.told[2])
    assert ending(repo) == ("done", 3)
    heard = ["mend the roof" in json.dumps(claude.ask("hello").events) for _ in range(2)]
    assert heard == [True, False]
    assert repo.rows("end")[-1]["why"] in model.told[-2]


def test_the_printed_paths_work_from_the_shell_that_ran_claude_w(claude, model, repo):
    def cancel(_):
        state_file = next(repo.root.glob(".claude/worktrees/*/.claude/iloop.local.md"))
        paths.append(state_file)
        return "<loop-pause>x</loop-pause>"

    paths = []
    model.says(cancel)
    shown = claude.ask("/iloop x", "-w", "side").shown
    monitor, remove = (re.search(rf"\b{name} .*\.md", shown)[0] for name in ("head", "rm"))
    assert "active: false" in repo.run("sh", "-c", monitor, check=True).stdout
    repo.run("sh", "-c", remove, check=True)
    assert not paths[0].exists()


@pytest.mark.exhaustive
def test_the_wizard_takes_two_approvals_and_shows_the_baseline(claude, open_terminal, model, lab):
    repo = lab.space
    (repo.root / "bench.sh").rename(repo.home / "bench.sh")
    start = "iloop optimize cheaper --once --save " + " ".join(f"'{each}'" for each in FLAGS)
    model.says(write(repo.root / "bench.sh", (repo.home / "bench.sh").read_text()), bash(start))
    strategy = repo.root / ".iloop/lab/STRATEGY.md"
    model.says(tool("Read", file_path=str(strategy)), write(strategy, "## Key Insights\nnone\n"))
    model.says(bash("sh tests/check.sh"), "No change.")
    claude.permissions = ["--permission-mode", "manual"]
    terminal = open_terminal()
    terminal.type("/iloop:optimize cheaper")
    for question in ("Do you want to create bench.sh", "Do you want to proceed"):
        terminal.expect(question)
        time.sleep(0.5)  # A dialog takes no keys at first.
        terminal.press("Enter")
    assert terminal.expect_ending(repo) == ("budget", 1)
    start_notice = re.search(r"(?s)PostToolUse\S* says: (.*)No change\.", terminal.screen)[1]
    assert "head -8 .claude/iloop.local.md" in start_notice
    assert re.search(r"\bcost\b.*\b100\b", start_notice)
    assert "metric_cmd: sh bench.sh" in repo.read("loop.run.yaml")


def test_the_words_of_a_wait_for_permission(repo, session, screen):
    start = {"command_name": "iloop:iloop", "command_args": f"x {NOTIFY}"}
    assert session.send("command", **start, permission_mode="acceptEdits").shown == screen
    session.send("permission", tool_name="Bash", tool_input={"command": "make"})
    assert session.send("unanswered").fields["terminalSequence"].strip("\x1b\a") == screen
    assert events(repo, 1)[0]["event"] == "permission"


def test_the_words_of_a_pause_and_of_what_other_conversations_hear(repo, session, screen):
    repo.commit({"tests/a": "a", "tests/b": "b"})
    session.start("mend it --protect tests/")
    assert session.stop("<loop-pause>May I drop the table?</loop-pause>").shown == screen
    assert Session(repo).send("session-start").shown == screen
    repo.write({"tests/b": "mine"})
    session.send("tool", tool_name="Bash")
    repo.write({"tests/a": "cheat"})
    assert session.send("batch").shown == screen
    session.command("resume")
    assert session.stop(DONE).shown == screen
    assert Session(repo).send("session-start").shown == screen
    assert not Session(repo).send("session-start").shown
