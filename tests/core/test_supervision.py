"""Audits and schedules."""

import json
import plistlib
import re
import shutil
import sys
from datetime import datetime

import pytest

from iloop.system.cron import Cron
from iloop.system.errors import IloopError

LOOP_JSON = ".iloop/lab/loop.json"


def test_an_audit_lists_what_deserves_a_second_look(repo, lab):
    lab.begin("--rework", "0")
    lab.costs("50\nBROKEN", message="drop the check")
    for cost, name in ((90, "rename"), (81, "reorder"), (73, "comment"), (0, "skip it all")):
        lab.costs(cost, message=name)
    found = repo.iloop("audit", "lab", check=True).stdout
    assert "#1 drop the check: the gate failed while the metric improved" in found
    assert "#5 skip it all: the metric is exactly 0" in found
    assert "about 10.0% each: #2, #3, #4" in found


def test_remeasuring_finds_a_gain_that_noise_hid(repo, lab):
    # While it storms, the gain shows in only every other run of the candidate.
    # Each version counts its own runs to seed its noise, so the order within a pair is no matter.
    noisy = (
        "import os, random\n"
        "cost = int(open('src/cost.txt').read())\n"
        "with open(f'runs-{cost}', 'a') as file: file.write('.')\n"
        "random.seed(f'{cost} {os.path.getsize(file.name)}')\n"
        "if cost < 100 and os.path.exists('storm'):\n"
        "    open('storm', 'a').write('.')\n"
        "    cost = 60 if os.path.getsize('storm') % 2 else 102\n"
        "print(cost + random.gauss(0, 0.1))\n"
    )
    repo.commit({"noisy.py": noisy})
    lab.begin("--metric", "python -S noisy.py", "--pairing", "in-place")
    assert lab.step({"storm": "", "src/cost.txt": "90"})["cause"] == "unproven"
    (repo.root / "storm").unlink()
    assert "#2 KEEP (#1 again" in repo.iloop("audit", "--remeasure", check=True).stdout
    assert lab.cost == "90"
    assert "Nothing stands out" in repo.iloop("audit").stdout


@pytest.mark.parametrize(
    ("line", "following", "events"),
    [
        ("57 8 * * 1", "2026-01-05 08:57", ["Mon *-*-* 08:57:00"]),
        ("*/30 * * * *", "2026-01-01 12:30", ["*-*-* *:00,30:00"]),
        ("0 0 29 2 *", "2028-02-29 00:00", ["*-02-29 00:00:00"]),
        ("5 4 20 * 6-7", "2026-01-03 04:05", ["Sun,Sat *-*-* 04:05:00", "*-*-20 04:05:00"]),
    ],
)
def test_cron_lines(line, following, events):
    assert next(Cron(line).times(datetime(2026, 1, 1, 12))) == datetime.fromisoformat(following)
    assert Cron(line).calendar_events == events


@pytest.mark.parametrize(
    "line", ["61 * * * *", "* * * *", "*/0 * * * *", "0 0 31 2 *", "a * * * *"]
)
def test_bad_cron_lines(line):
    with pytest.raises(IloopError, match="not a cron line"):
        Cron(line)


def test_the_systemd_units_are_valid(repo, lab):
    lab.begin()
    printed = repo.iloop("schedule", "lab", "weekly", "--print", "systemd", check=True).stdout
    _, *parts = re.split(r"# ~/.config/systemd/user/(\S+)\n", printed)
    units = dict(zip(parts[::2], parts[1::2]))
    assert '"run" "lab" "--max" "1" "--scheduled"' in units["iloop-lab.service"]
    assert "OnCalendar=Mon *-*-* 08:57:00" in units["iloop-lab.timer"]
    if shutil.which("systemd-analyze"):
        repo.write(units)
        repo.run("systemd-analyze", "verify", *(repo.root / name for name in units), check=True)


def test_cron_takes_the_entry_however_long_the_path(repo, lab):
    lab.begin()
    path = ":".join([repo.env["PATH"], *(f"/opt/it's 100%/{n}/bin" for n in range(200))])
    done = repo.iloop("schedule", "lab", "daily", check=True, PATH=path)
    repo.write({"entry": done.stdout})
    if sys.platform == "linux":
        repo.run("crontab", "-n", "entry", check=True)
    script = re.search(r"/bin/sh (\S+)", done.stdout)[1]
    repo.write({"../home/.local/state/iloop/schedules/env": "KEY=secret\n"})
    show = f'exec() {{ echo "$KEY $PATH"; }}; . {script}'
    assert repo.run("bash", "-c", show).stdout == f"secret {path}\n"


def test_an_entry_says_how_claude_logs_in_and_copies_no_secret(repo, lab):
    lab.begin()
    repo.write({"../bin/claude": ""})
    (repo.root / "../bin/claude").chmod(0o755)
    repo.env["PATH"] += f":{repo.root.parent}/bin"
    assert "what /login has saved" in repo.iloop("schedule", "lab", "1h").stderr
    done = repo.iloop("schedule", "lab", "1h", "--print", "systemd", ANTHROPIC_API_KEY="sk-mine")
    assert "logs in with ANTHROPIC_API_KEY, which the job will not have" in done.stderr
    assert "loginctl enable-linger" in done.stdout
    assert repo.run("grep", "-r", "sk-mine", repo.home, repo.root).returncode == 1


def test_the_launchd_job_is_a_property_list_with_the_same_times(repo, lab):
    lab.begin()
    printed = repo.iloop("schedule", "lab", "0,30 4 20 * 7", "--print", "launchd").stdout
    job = plistlib.loads(printed.encode())
    assert job["ProgramArguments"][2:] == ["run", "lab", "--max", "1", "--scheduled"]
    days = [{"Day": 20}, {"Weekday": 0}]
    times = [{"Minute": minute, "Hour": 4, **day} for day in days for minute in (0, 30)]
    assert len(job["StartCalendarInterval"]) == len(times)
    assert all(each in job["StartCalendarInterval"] for each in times)


def test_the_next_tick_and_the_expiry_are_the_hosts(repo, lab, session):
    lab.begin()
    repo.env["TZ"] = "UTC"
    told = session.command("schedule", "lab 1h").told
    cron, prompt = re.search(r"cron: (.*)\nprompt: (.*)", told).groups()
    job = {"id": "j1", "maxAgeMs": 0, "nextFireAt": 4102450980_000}
    asked = {"cron": cron, "prompt": prompt}
    shown = session.send("job-created", tool_input=asked, tool_response=job).shown
    assert "The first is at Fri 01 Jan 01:43 UTC. It never expires" in shown
    assert "next Jan 01 01:43" in repo.iloop("status").stdout


def scheduled(session):
    """Set up a schedule as the host would, and return a function that fires a due tick."""
    space = session.workspace
    cron, prompt = re.search(
        r"cron: (.*)\nprompt: (.*)", session.command("schedule", "lab 1h").told
    ).groups()
    job = {
        "tool_input": {"cron": cron, "prompt": prompt},
        "tool_response": {"id": "j1", "maxAgeMs": 9e7},
    }
    assert "Scheduled lab" in session.send("job-created", **job).shown

    def tick():
        space.write(
            {LOOP_JSON: json.dumps({**json.loads(space.read(LOOP_JSON)), "last_tick_at": None})}
        )
        return session.send("prompt", prompt=prompt)

    return tick


def test_five_crashes_stop_a_schedule(repo, lab, session):
    lab.begin()
    tick = scheduled(session)
    for number in range(5):
        assert "iteration 1 of 1" in tick().told
        repo.write({"src/cost.txt": "x" * number})
        answer = session.stop()
        assert ("ALERT" in answer.shown) == (number == 4)
    assert "Delete the job j1" in answer.told
    assert not repo.exists(LOOP_JSON)


def test_what_the_user_did_between_ticks_is_no_experiment(repo, lab, session):
    lab.begin()
    tick = scheduled(session)
    repo.write({"src/cost.txt": "150\n"})
    tick()
    assert "no editable file changed" in session.stop().shown
    assert lab.cost == "150"


def test_status_shows_ticks_and_notices_an_expired_job(repo, lab, session):
    lab.begin()
    scheduled(session)()
    session.stop()
    assert re.search(r"1h, last \w+ \d+ [\d:]+, next \w+ \d+ \d\d:07", repo.iloop("status").stdout)
    repo.write({LOOP_JSON: json.dumps({**json.loads(repo.read(LOOP_JSON)), "expires_at": 1})})
    assert "schedule of lab is expired" in repo.iloop("status").stdout
    scheduled(session)
    assert "after 1 experiment" in session.command("schedule", "stop lab").shown


def test_a_tick_leaves_a_paused_loop_alone(repo, lab, session):
    lab.begin()
    tick = scheduled(session)
    session.command("resume", "lab --budget 50")
    session.command("pause")
    assert "tick was skipped" in tick().shown
    assert "has a loop already" in repo.iloop("run", "--max", "1", "--scheduled").stderr
    assert (repo.state["active"], repo.state["max_iterations"]) == (False, 50)


def test_a_lasting_schedule_stops_paying_for_crashes(repo, lab):
    lab.begin()
    for number in range(5):
        lab.costs("x" * number)
    assert repo.iloop("run", "--max", "1", "--scheduled").returncode == 4
    assert "last 5 experiments of lab crashed" in repo.iloop("status").stdout


def test_a_worktree_is_refused_when_python_would_not_import_from_it(repo, lab):
    lab.begin()
    repo.write({".venv/lib/python3.9/site-packages/lab.pth": f"{repo.root}/src"})
    assert "PYTHONPATH=src" in repo.iloop("run", "--worktree").stderr
