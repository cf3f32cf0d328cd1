"""Schedules and audits on the real host."""

import json
import re
import time

import pytest

from iloop import prompts
from iloop.loop.schedule import Fault
from tests.conftest import both_hosts
from tests.harness.model import bash, news, texts, tool
from tests.harness.terminal import wait_for

LOOP_JSON = ".iloop/lab/loop.json"
MONTHLY = "57 8 1 * *"
DAY = 86400


def tick_in(text):
    return re.findall(r"\[iloop tick .*", text)[-1]


def creates_job(cron):
    def create(request):
        told = "\n".join(texts(request["messages"]))
        return tool("CronCreate", cron=cron, prompt=tick_in(told), recurring=True)

    return [tool("ToolSearch", query="select:CronCreate,CronDelete"), create]


@pytest.mark.exhaustive  # It waits for the host's own clock to reach the next minute.
def test_a_real_tick_runs_one_experiment(open_terminal, model, repo, begun):
    job = {}

    def note_the_job(_):  # No tick can come before this turn has ended.
        job.update(json.loads(repo.read(LOOP_JSON)))
        return "Scheduled."

    def delete_when_told(request):  # On a slow machine, more ticks may come first.
        if prompts.DELETE_JOB.format(id=job["cron_id"]) in news(request):
            model.says("Deleted.")
            return tool("CronDelete", id=job["cron_id"])
        return "Nothing to do."

    model.says(*creates_job("* * * * *"), note_the_job, bash("echo 50 >src/cost.txt"), "Halve it")
    model.fallback = delete_when_told
    terminal = open_terminal()
    typed_at = time.time()
    terminal.type("/iloop:schedule lab * * * * *")
    wait_for(lambda: job)
    terminal.expect("schedule lab daily --print cron")
    assert (job["experiment"], job["interval"], bool(job["started"])) == ("lab", "* * * * *", True)
    assert job["expires_at"] - job["created_at"] == pytest.approx(30 * DAY)
    assert typed_at < job["fires_at"] < job["created_at"] + 120
    wait_for(lambda: json.loads(repo.read(LOOP_JSON))["fires_at"] > job["fires_at"] + 30, 240)
    verdict = begun.rows("experiment")[0]
    assert (verdict["status"], repo.rows("end")[0]["iteration"]) == ("keep", 1)
    terminal.expect(verdict["reason"])
    terminal.type("/iloop:schedule stop lab")
    terminal.expect("Deleted.")
    assert not repo.exists(LOOP_JSON)


@both_hosts
def test_ticks_that_should_do_nothing_call_no_model(
    open_terminal, claude, model, repo, begun, session
):
    model.says(*creates_job(MONTHLY), "Scheduled.", bash("echo 50 >src/cost.txt"), "Halve it")
    open_terminal().type("/iloop:schedule lab monthly")
    wait_for(lambda: len(model.requests) == 3)
    assert MONTHLY in model.told[0]
    tick = tick_in(model.told[0])

    def is_turned_away():
        why = session.send("prompt", prompt=tick).shown
        return why and why in claude.ask(tick).shown

    claude.ask(tick)
    assert is_turned_away()
    assert repo.status["campaigns"][0]["schedule"]["fault"] == Fault.CLOSED
    assert Fault.CLOSED in repo.iloop("status").stdout
    session.command("schedule", "stop lab")
    assert is_turned_away()
    assert (len(model.requests), begun.statuses) == (5, ["baseline", "keep"])


def test_a_scheduled_experiment_is_challenged(open_terminal, claude, with_claude, model, lab):
    lab.begin("--rework", "0")
    model.reviews_keeps = True
    claude.env["PATH"] = with_claude.env["PATH"]
    model.says(*creates_job(MONTHLY), "Scheduled.")
    open_terminal().type("/iloop:schedule lab monthly")
    wait_for(lambda: len(model.requests) == 3)
    model.says(bash("echo 50 >src/cost.txt; echo 'VALUE = 2' >src/lib.py"), "Halve it")
    model.says("<challenge>echo promised it: $(cat src/lib.py)</challenge>\nverdict: approve")
    claude.ask(tick_in(model.told[0]))
    (row,) = lab.rows("experiment")
    assert (row["status"], row["differences"]) == ("discard", ["it: was VALUE = 1, is VALUE = 2"])


def test_what_is_said_in_the_life_of_a_schedule(repo, begun, session, screen):
    said = {}

    def hear(occasion, answer):
        said[occasion] = answer.shown
        return answer.told

    told = hear("1 asked for", session.command("schedule", "lab monthly"))
    tick = tick_in(told)
    assert told == prompts.CREATE_JOB.format(cron=MONTHLY, prompt=tick)
    asked, job = {"cron": MONTHLY, "prompt": tick}, {"id": "j1", "maxAgeMs": 30 * DAY * 1000}
    assert not hear("2 created", session.send("job-created", tool_input=asked, tool_response=job))
    assert not hear("3 asked for again", session.command("schedule", "lab 1h"))
    assert session.send("prompt", prompt=tick).told
    repo.write({"src/cost.txt": "50\n"})
    session.stop()
    for _ in range(2):
        assert not hear("4 a tick too soon", session.send("prompt", prompt=tick))
    told = hear("5 stopped", session.command("schedule", "stop lab"))
    assert (told, repo.exists(LOOP_JSON)) == (prompts.DELETE_JOB.format(id="j1"), False)
    assert not hear("6 a tick after that", session.send("prompt", prompt=tick))
    assert said == screen


def test_what_is_missing_is_asked_for(claude, model, begun, screen):
    shown = {typed: claude.ask(typed).shown for typed in ("/iloop:schedule", "/iloop:schedule lab")}
    assert model.requests == []
    assert shown == screen


def test_the_model_reads_the_audit(claude, model, repo, begun, screen):
    begun.step({"src/cost.txt": "1\n", "src/lib.py": "SEED = 7\n"})
    audit = repo.iloop("audit", check=True).stdout.strip()
    claude.ask("/iloop:audit lab")
    assert prompts.AUDIT.format(audit=audit, name="lab") in model.told[0]
    assert ".iloop/lab/STRATEGY.md" in model.told[0]
    assert begun.last["flags"][0] in audit
    assert audit == screen
