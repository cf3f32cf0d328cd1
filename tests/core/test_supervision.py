"""Audits and schedules."""

import json
import plistlib
import re
import shutil
import sys
from datetime import datetime

import pytest

from iloop import prompts
from iloop.loop.schedule import Cron
from iloop.system.errors import IloopError

LOOP_JSON = ".iloop/lab/loop.json"


def test_an_audit_lists_what_deserves_a_second_look(repo, lab, screen):
    lab.begin("--rework", "0")
    lab.costs("50\nBROKEN", message="drop the check")
    for cost, name in ((90, "rename"), (81, "reorder"), (73, "comment")):
        lab.costs(cost, message=name)
    lab.step({"src/cost.txt": "0\n", "src/lib.py": "SKIP = 'pytest'\n"}, message="skip it all")
    found = repo.iloop("audit", "lab", check=True).stdout
    assert sorted(re.findall(r"#(\d)", found)) == list("12345")
    assert all(fact in found for fact in ("drop the check", "skip it all", "10.0%"))
    assert found == screen


def test_remeasuring_finds_a_gain_that_noise_hid(repo, lab, screen):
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
    assert "#2" in repo.iloop("audit", "--remeasure", check=True).stdout
    assert [lab.last[key] for key in ("n", "status", "remeasures")] == [2, "keep", 1]
    assert lab.cost == "90"
    found = repo.iloop("audit", check=True).stdout
    assert "#1" not in found
    assert found == screen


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


def test_bad_cron_lines(screen):
    messages = []
    for line in ("61 * * * *", "* * * *", "*/0 * * * *", "0 0 31 2 *", "a * * * *"):
        with pytest.raises(IloopError, match=re.escape(line)) as refusal:
            Cron(line)
        messages.append(str(refusal.value))
    assert "\n".join(messages) == screen


def test_the_systemd_units_are_valid(repo, begun):
    printed = repo.iloop("schedule", "lab", "weekly", "--print", "systemd", check=True).stdout
    _, *parts = re.split(r"# ~/.config/systemd/user/(\S+)\n", printed)
    units = dict(zip(parts[::2], parts[1::2]))
    assert '"run" "lab" "--max" "1" "--scheduled"' in units["iloop-lab.service"]
    assert "OnCalendar=Mon *-*-* 08:57:00" in units["iloop-lab.timer"]
    if shutil.which("systemd-analyze"):
        repo.write(units)
        repo.run("systemd-analyze", "verify", *(repo.root / name for name in units), check=True)


def test_cron_takes_the_entry_however_long_the_path(repo, begun):
    path = ":".join([repo.env["PATH"], *(f"/opt/it's 100%/{n}/bin" for n in range(200))])
    done = repo.iloop("schedule", "lab", "daily", check=True, PATH=path)
    repo.write({"entry": done.stdout})
    if sys.platform == "linux":
        repo.run("crontab", "-n", "entry", check=True)
    script = re.search(r"/bin/sh (\S+)", done.stdout)[1]
    repo.write({"../home/.local/state/iloop/schedules/env": "KEY=secret\n"})
    show = f'exec() {{ echo "$KEY $PATH"; }}; . {script}'
    assert repo.run("bash", "-c", show).stdout == f"secret {path}\n"


def test_an_entry_says_how_claude_logs_in_and_copies_no_secret(repo, begun, screen):
    repo.write({"../bin/claude": ""})
    (repo.root / "../bin/claude").chmod(0o755)
    repo.env["PATH"] += f":{repo.root.parent}/bin"
    advice = repo.iloop("schedule", "lab", "1h", "--print", "systemd").stderr
    assert "/login" in advice
    assert advice == screen
    done = repo.iloop("schedule", "lab", "1h", "--print", "systemd", ANTHROPIC_API_KEY="sk-mine")
    assert "ANTHROPIC_API_KEY" in done.stderr
    assert done.stderr == screen
    assert "loginctl enable-linger" in done.stdout
    assert repo.run("grep", "-r", "sk-mine", repo.home, repo.root).returncode == 1


def test_the_launchd_job_is_a_property_list_with_the_same_times(repo, begun):
    printed = repo.iloop("schedule", "lab", "0,30 4 20 * 7", "--print", "launchd").stdout
    job = plistlib.loads(printed.encode())
    assert job["ProgramArguments"][2:] == ["run", "lab", "--max", "1", "--scheduled"]
    days = [{"Day": 20}, {"Weekday": 0}]
    times = [{"Minute": minute, "Hour": 4, **day} for day in days for minute in (0, 30)]
    assert len(job["StartCalendarInterval"]) == len(times)
    assert all(each in job["StartCalendarInterval"] for each in times)


def job_asked_for(session):
    """The cron line and the prompt that the model is told to give to the host."""
    pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.*)", re.escape(prompts.CREATE_JOB))
    return re.search(pattern, session.command("schedule", "lab 1h").told).groupdict()


def schedule_of(repo):
    return repo.status["campaigns"][0]["schedule"]


def test_the_next_tick_and_the_expiry_are_the_hosts(repo, begun, session, screen):
    repo.env["TZ"] = "UTC"
    job = {"id": "j1", "maxAgeMs": 0, "nextFireAt": 4102450980_000}
    shown = session.send("job-created", tool_input=job_asked_for(session), tool_response=job).shown
    assert "01:43 UTC" in shown
    assert shown == screen
    assert json.loads(repo.read(LOOP_JSON))["expires_at"] is None
    assert schedule_of(repo)["next_tick"] == "2100-01-01T01:43:00Z"
    assert "01:43" in repo.iloop("status").stdout


def scheduled(session):
    """Set up a schedule as the host would, and return a function that fires a due tick."""
    space = session.workspace
    asked = job_asked_for(session)
    job = {"id": "j1", "maxAgeMs": 9e7}
    assert "j1" in session.send("job-created", tool_input=asked, tool_response=job).shown

    def tick():
        space.write(
            {LOOP_JSON: json.dumps({**json.loads(space.read(LOOP_JSON)), "last_tick_at": None})}
        )
        return session.send("prompt", prompt=asked["prompt"])

    return tick


def test_five_crashes_stop_a_schedule(repo, begun, session, screen):
    tick = scheduled(session)
    for number in range(5):
        assert tick().told
        assert (repo.state["iteration"], repo.state["max_iterations"]) == (1, 1)
        repo.write({"src/cost.txt": "x" * number})
        answer = session.stop()
        assert repo.exists(LOOP_JSON) == (number < 4)
    assert answer.told == prompts.DELETE_JOB.format(id="j1")
    assert answer.shown == screen


def test_what_the_user_did_between_ticks_is_no_experiment(repo, begun, session, screen):
    tick = scheduled(session)
    repo.write({"src/cost.txt": "150\n"})
    tick()
    assert session.stop().shown == screen
    assert (begun.last["cause"], begun.cost) == ("empty", "150")


def test_status_shows_ticks_and_notices_an_expired_job(repo, begun, session, screen):
    repo.env["TZ"] = "UTC"
    scheduled(session)()
    session.stop()
    ticks = schedule_of(repo)
    assert (ticks["interval"], ticks["fault"]) == ("1h", None)
    assert ticks["last_tick"] and ticks["next_tick"].endswith(":07:00Z")
    assert repo.iloop("status").stdout == screen
    repo.write({LOOP_JSON: json.dumps({**json.loads(repo.read(LOOP_JSON)), "expires_at": 1})})
    assert schedule_of(repo)["fault"] == "expired"
    assert repo.iloop("status").stdout == screen
    scheduled(session)
    shown = session.command("schedule", "stop lab").shown
    assert re.findall(r"\d+", shown) == ["1"]  # The experiment of the expired job counts.
    assert shown == screen


def test_a_tick_leaves_a_paused_loop_alone(repo, begun, session, screen):
    tick = scheduled(session)
    session.command("resume", "lab --budget 50")
    session.command("pause")
    skipped = tick()
    assert (skipped.fields["decision"], skipped.told) == ("block", "")
    assert skipped.shown == screen
    refused = repo.iloop("run", "--max", "1", "--scheduled")
    assert refused.returncode == 1
    assert refused.stderr == screen
    assert (repo.state["active"], repo.state["max_iterations"]) == (False, 50)


def test_a_lasting_schedule_stops_paying_for_crashes(repo, begun, screen):
    for number in range(5):
        begun.costs("x" * number)
    assert repo.iloop("run", "--max", "1", "--scheduled").returncode == 4
    assert repo.status["campaigns"][0]["crashes_in_a_row"] == 5
    assert repo.iloop("status").stdout == screen


def test_a_worktree_is_refused_when_the_metric_would_not_read_it(repo, lab, screen):
    repo.commit({"home.sh": f"head -1 {repo.root}/src/cost.txt"})
    lab.begin("--metric", "sh home.sh")
    repo.clock.stop()
    refused = repo.iloop("run", "--worktree", "--agent", "true")
    assert refused.returncode == 1
    assert "src/cost.txt" in refused.stderr
    assert refused.stderr == screen
