"""What format 1 wrote must open in every later version. Never regenerate these files."""

import json
from pathlib import Path

import pytest

from iloop.loop import statefile
from tests.harness.user import DONE, Session, Workspace

STORED = Path(__file__).parents[1] / "data/format1"


@pytest.fixture
def stored(repo, lab):
    repo.run("tar", "-xzf", STORED / "record.tar.gz", "-C", ".git", check=True)
    repo.write(
        {"src/cost.txt": "80\n", ".claude/iloop.local.md": (STORED / "state.md").read_bytes()}
    )
    return repo


def test_the_record_opens_whole(stored, lab):
    loop, (campaign,) = stored.status["loop"], stored.status["campaigns"]
    assert (loop["active"], loop["iteration"], loop["task"]) == (False, 5, "make it cheaper")
    facts = [campaign[key] for key in ("runs", "kept", "discarded", "crashed", "baseline", "best")]
    assert facts == [4, 2, 1, 1, 100, 80]
    assert "shorter path" in stored.iloop("log", "lab", check=True).stdout
    assert lab.statuses == ["baseline", "keep", "discard", "crash", "keep"]
    assert "+BROKEN" in stored.iloop("show", "4", check=True).stdout
    assert "skip only half" in stored.iloop("report", "--format", "markdown", check=True).stdout
    for which, cost in (("2", "95"), ("baseline", "100"), ("best", "80")):
        stored.iloop("restore", which, check=True)
        assert lab.cost == cost


def test_the_loop_goes_on(stored, session):
    assert "until: test -e finished" in session.send("session-start").shown
    assert "iteration 5 of 8" in session.command("resume").told
    stored.write({"src/cost.txt": "70\n"})
    assert "#5 KEEP" in session.stop().shown


def test_a_campaign_is_measured_in_place_until_it_takes_a_new_reference(repo, lab):
    workspaces = repo.home / ".cache/iloop/workspaces"
    lab.begin()
    repo.run("rm", "-r", workspaces, check=True)
    # The first release stored no pairing.
    journal = ".git/iloop/campaigns/lab/journal.jsonl"
    row = json.loads(repo.read(journal))
    del row["standing"]["pairing"]
    repo.write({journal: json.dumps(row) + "\n"})
    assert lab.costs(70)["status"] == "keep"
    assert not workspaces.exists()
    repo.write({"src/lib.py": "mine"})
    assert "in two copies of the project" in lab.begin().stdout
    assert workspaces.exists()


def test_unknown_fields_and_rows_are_kept(stored, session):
    campaign = stored.root / ".git/iloop/campaigns/lab"
    setup = json.loads((campaign / "setup.json").read_text())
    setup["new"] = setup["bindings"]["new"] = 1
    (campaign / "setup.json").write_text(json.dumps(setup))
    rows = [json.loads(line) for line in (campaign / "journal.jsonl").read_text().splitlines()]
    for row in rows:
        row["new"] = row.get("comparison", {})["new"] = 2
        if state := row.get("standing"):
            state["new"] = state["tally"]["new"] = state["profile"]["new"] = 3
    rows.append({"format": 1, "type": "new", "standing": {"of": "another shape"}})
    journal = "".join(f"{json.dumps(row)}\n" for row in rows)  # With spaces, unlike iloop's own.
    (campaign / "journal.jsonl").write_text(journal)
    stored.edit_state("progress: {", "progress: {new: '4', ")

    session.send("session-start")
    session.command("resume")
    stored.write({"src/cost.txt": "70\n"})
    assert "#5 KEEP" in session.stop().shown

    setup = json.loads((campaign / "setup.json").read_text())
    assert (setup["new"], setup["bindings"]["new"]) == (1, 1)
    written = (campaign / "journal.jsonl").read_text()
    assert written.startswith(journal)
    state = json.loads(written.splitlines()[-1])["standing"]
    assert (state["new"], state["tally"]["new"]) == (3, 3)
    assert stored.state["progress"]["new"] == "4"


def test_a_damaged_row_is_named(stored):
    with (stored.root / ".git/iloop/campaigns/lab/journal.jsonl").open("a") as journal:
        journal.write('{"format": 1, "type": "experiment", "at": "noon"}\n')
    assert "a damaged experiment row, written at noon" in stored.iloop("log").stderr


@pytest.mark.parametrize(("why", "by_user"), [("you asked for it", True), ("API error", False)])
def test_a_pause_by_the_user_is_known_from_its_status(why, by_user):
    content = f"---\nactive: false\nstatus: 'paused: {why}.'\nformat: 1\n---\ntask\n"
    assert statefile.parse(content).progress.paused_by_user == by_user


@pytest.fixture
def of_0_2(tmp_path):
    """Three projects as release 0.2.0 left them, on a machine that has approved nothing."""

    def project(name):
        space = Workspace(tmp_path / name, tmp_path / "home")
        space.run("tar", "-xzf", STORED / "0.2.0.tar.gz", "-C", tmp_path, check=True)
        (space.home / ".local/state/iloop").mkdir(parents=True)
        (tmp_path / "held-out").rename(space.home / ".local/state/iloop/held-out")
        return space

    return project


def resumed(session):
    assert "Resuming approves these" in session.command("resume").shown
    return session.command("resume").told


def test_a_campaign_with_limits_holdouts_overruled_verdicts_and_a_node_goes_on(of_0_2):
    space = of_0_2("campaign")
    (campaign,) = space.status["campaigns"]
    assert [campaign[key] for key in ("runs", "kept", "best")] == [6, 4, 180]
    assert "it failed on held-out data" in space.iloop("show", "2").stdout
    assert "judged on: node-1" in space.iloop("show", "6").stdout
    plan = space.iloop("land", "--dry-run", check=True).stdout
    assert ("add a cache" in plan, "less of the other" in plan) == (True, False)
    assert "flagged" not in plan

    session = Session(space)
    told = resumed(session)
    assert "size<=+10%" in told
    assert "The user has taken out #3" in told
    for cost, verdict in (("1", "it failed on held-out data"), ("70", "#8 KEEP")):
        space.write({"src/cost.txt": f"{cost}\n"})
        assert verdict in session.stop().shown


def test_a_task_with_a_checklist_a_hint_and_a_question_goes_on(of_0_2):
    space = of_0_2("task")
    assert space.status["loop"]["terms"]["notify_cmd"] == "cat >/dev/null"
    assert "+1" in space.iloop("show", "1", check=True).stdout
    session = Session(space)
    told = resumed(session)
    assert "Hint from the user: and the name" in told
    assert "1/2" in told
    space.write({"two": "", "TODO.md": space.read("TODO.md").replace("[ ]", "[x]")})
    assert "Done" in session.stop(DONE).shown


def test_a_task_that_a_limit_ended_goes_on(of_0_2):
    space = of_0_2("ended")
    assert space.status["last"]["reason"] == "max_iterations"
    session = Session(space)
    assert "iteration 2 of 2" in resumed(session)
    space.iloop("restore", "baseline", check=True)
    assert not space.exists("half")
