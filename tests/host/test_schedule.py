"""Schedules and audits on the real host."""

import json
import re

from tests.conftest import both_hosts
from tests.harness.model import bash, texts, tool
from tests.harness.terminal import wait_for

LOOP_JSON = ".iloop/lab/loop.json"


def create_job(request):
    cron, prompt = re.findall(r"cron: (.*)\nprompt: (.*)", "\n".join(texts(request["messages"])))[
        -1
    ]
    return tool("CronCreate", cron=cron, prompt=prompt, recurring=True)


CREATE = [tool("ToolSearch", query="select:CronCreate,CronDelete"), create_job, "Scheduled."]


def test_a_real_tick_runs_one_experiment(open_terminal, model, repo, lab):
    lab.begin()
    model.says(*CREATE, bash("echo 50 >src/cost.txt"), "Halve it")
    terminal = open_terminal()
    terminal.type("/iloop:schedule lab * * * * *")
    terminal.expect("It expires in 30 days")
    job = json.loads(repo.read(LOOP_JSON))
    assert (job["experiment"], job["interval"], bool(job["started"])) == ("lab", "* * * * *", True)
    assert 0 < job["fires_at"] - job["created_at"] < 120
    terminal.expect("#1 KEEP (Halve it)", seconds=150)
    assert json.loads(repo.read(LOOP_JSON))["fires_at"] > job["fires_at"] + 30
    model.says(tool("CronDelete", id=job["cron_id"]), "Deleted.")
    terminal.type("/iloop:schedule stop lab")
    terminal.expect("after 1 experiment")
    terminal.expect("Deleted.")
    assert f"Delete the job {job['cron_id']}" in model.told[-2]
    assert not repo.exists(LOOP_JSON)


@both_hosts
def test_ticks_that_should_do_nothing_call_no_model(open_terminal, claude, model, repo, lab):
    lab.begin()
    model.says(*CREATE, bash("echo 50 >src/cost.txt"), "Halve it")
    open_terminal().type("/iloop:schedule lab monthly")
    wait_for(lambda: len(model.requests) == 3)
    assert "cron: 57 8 1 * *" in model.told[0]
    tick = f"[iloop tick lab {json.loads(repo.read(LOOP_JSON))['token']}]"
    assert "schedule already" in claude.ask("/iloop:schedule lab 1h").shown
    shown = [claude.ask(tick).shown for _ in range(3)]
    assert ["too soon" in each for each in shown] == [False, True, True]
    assert "lost: its conversation is closed" in repo.iloop("status").stdout
    claude.ask("/iloop:schedule stop lab")
    assert "was stopped" in claude.ask(tick).shown
    assert (len(model.requests), lab.statuses) == (5, ["baseline", "keep"])


def test_what_is_missing_is_asked_for(claude, model, lab):
    lab.begin()
    assert "Which campaign: lab?" in claude.ask("/iloop:schedule").shown
    assert "How often: 10m, 1h" in claude.ask("/iloop:schedule lab").shown
    assert model.requests == []


def test_the_model_reads_the_audit(claude, model, lab):
    lab.begin()
    lab.costs(1)
    claude.ask("/iloop:audit lab")
    assert "100 times better in one step" in model.told[0]
    assert "revise .iloop/lab/STRATEGY.md" in model.told[0]
