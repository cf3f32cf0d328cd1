"""What format 1 wrote must open in every later version. Never regenerate these files."""

import json
import tarfile
from pathlib import Path

import pytest

from iloop import prompts
from iloop.loop.state import statefile
from iloop.loop.state.history import LOOP_ROWS
from iloop.loop.state.loop import Phase
from iloop.optimize.campaign import rows as campaign_rows
from iloop.record.journal import Row
from iloop.system.stored import dump, load
from tests.harness.user import DONE, Session, Workspace

STORED = Path(__file__).parents[1] / "data/format1"


@pytest.fixture
def stored(repo, lab):
    repo.run("tar", "-xzf", STORED / "record.tar.gz", "-C", ".git", check=True)
    repo.write(
        {"src/cost.txt": "80\n", ".claude/iloop.local.md": (STORED / "state.md").read_bytes()}
    )
    return repo


def lost(written, read, where=""):
    """The places in stored JSON whose values did not survive being read."""
    if isinstance(written, dict) and isinstance(read, dict):
        inner = (lost(value, read.get(key), f"{where}.{key}") for key, value in written.items())
    elif isinstance(written, list) and isinstance(read, list) and len(written) == len(read):
        inner = (lost(*pair, f"{where}[]") for pair in zip(written, read))
    else:
        return set() if written == read or not (written or read) else {where}
    return set().union(*inner)


@pytest.mark.parametrize("archive", sorted(file.name for file in STORED.glob("*.tar.gz")))
def test_every_stored_row_is_read_whole(archive):
    classes = [each for each in vars(campaign_rows).values() if isinstance(each, type)]
    of_campaigns = [each for each in classes if issubclass(each, Row) and hasattr(each, "TYPE")]
    with tarfile.open(STORED / archive) as tar:
        names = [name for name in tar.getnames() if name.endswith("/journal.jsonl")]
        journals = {name: tar.extractfile(name).read() for name in names}
    assert journals
    for name, journal in journals.items():
        kinds = of_campaigns if "/campaigns/" in name else LOOP_ROWS
        by_type = {kind.TYPE: kind for kind in kinds if "TYPE" in vars(kind)}
        for row in map(json.loads, journal.splitlines()):
            read = json.loads(json.dumps(dump(load(by_type[row["type"]], row))))
            assert lost(row, read) == {".format", ".type", ".at"}, (name, row["type"])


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


def test_the_loop_goes_on(stored, lab, session):
    assert "test -e finished" in session.send("session-start").shown
    assert session.command("resume").told
    assert (stored.state["iteration"], stored.state["max_iterations"]) == (5, 8)
    stored.write({"src/cost.txt": "70\n"})
    session.stop()
    assert (lab.last["n"], lab.last["status"]) == (5, "keep")


def test_an_old_campaign_takes_a_new_baseline_beneath_the_edit_and_says_so(repo, begun, screen):
    (repo.root / ".git/iloop/campaigns/lab/footprint.json").unlink()
    repo.write({"src/cost.txt": "70\n"})
    assert repo.iloop("step", check=True).stdout == screen
    assert [row["value"] for row in begun.rows("baseline", "experiment")] == [100, 100, 70]


@pytest.mark.parametrize(
    ("stored_keys", "phase"),
    [
        ("active: true\nseat: {waiting: true, woken: true}", Phase.WAITING),
        ("active: false\nprogress: {resumes_on: reply, guarded: true}", Phase.QUESTION),
        ("active: false\nprogress: {resumes_on: retry, guarded: true}", Phase.RETRYING),
        ("active: false\nprogress: {guarded: true, paused_at: 1}", Phase.BLOCKED),
        ("active: false\nprogress: {paused_by_user: true}", Phase.PAUSED),
        ("active: false", Phase.INTERRUPTED),
    ],
)
def test_the_phase_is_read_from_the_keys_that_held_it(stored_keys, phase):
    loop = statefile.parse(f"---\n{stored_keys}\nformat: 1\n---\ntask\n")
    assert (loop.phase, loop.unknown) == (phase, {"progress": {}, "seat": {}})


def test_unknown_fields_and_rows_are_kept(stored, lab, session):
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
    session.stop()
    assert (lab.last["n"], lab.last["status"]) == (5, "keep")

    setup = json.loads((campaign / "setup.json").read_text())
    assert (setup["new"], setup["bindings"]["new"]) == (1, 1)
    written = (campaign / "journal.jsonl").read_text()
    assert written.startswith(journal)
    state = json.loads(written.splitlines()[-1])["standing"]
    assert (state["new"], state["tally"]["new"]) == (3, 3)
    assert stored.state["progress"]["new"] == "4"


def test_a_damaged_row_is_named(stored, screen):
    with (stored.root / ".git/iloop/campaigns/lab/journal.jsonl").open("a") as journal:
        journal.write('{"format": 1, "type": "experiment", "at": "noon"}\n')
    refused = stored.iloop("log")
    assert (refused.returncode, "noon" in refused.stderr) == (1, True)
    assert refused.stderr == screen


@pytest.mark.parametrize(("why", "by_user"), [("you asked for it", True), ("API error", False)])
def test_a_pause_by_the_user_is_known_from_its_status(why, by_user):
    content = f"---\nactive: false\nstatus: 'paused: {why}.'\nformat: 1\n---\ntask\n"
    assert (statefile.parse(content).phase is Phase.PAUSED) == by_user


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
    """The first resume only shows the commands, and the second approves them."""
    asked = session.command("resume")
    assert asked.shown and not asked.told
    return session.command("resume").told


def test_a_campaign_with_limits_holdouts_overruled_verdicts_and_a_node_goes_on(of_0_2, screen):
    space = of_0_2("campaign")
    (campaign,) = space.status["campaigns"]
    assert [campaign[key] for key in ("runs", "kept", "best")] == [6, 4, 180]

    def experiments():
        return space.rows("experiment", campaign=campaign["name"])

    second = experiments()[1]
    assert second["cause"] == "holdout"
    assert second["reason"] in space.iloop("show", "2").stdout
    assert "node-1" in space.iloop("show", "6").stdout
    plan = space.iloop("land", "--dry-run", check=True).stdout
    assert ("add a cache" in plan, "less of the other" in plan) == (True, False)
    assert "iloop keep" not in plan  # The user has cleared the flag already.
    assert plan == screen

    session = Session(space)
    told = resumed(session)
    assert "size<=+10%" in told
    assert prompts.DROPPED.format(numbers="#3") in told
    for cost in (1, 70):
        space.write({"src/cost.txt": f"{cost}\n"})
        session.stop()
    verdicts = [(row["n"], row["status"], row["cause"]) for row in experiments()[-2:]]
    assert verdicts == [(7, "discard", "holdout"), (8, "keep", "better")]


def test_a_task_with_a_checklist_a_hint_and_a_question_goes_on(of_0_2):
    space = of_0_2("task")
    assert space.status["loop"]["terms"]["notify_cmd"] == "cat >/dev/null"
    assert "+1" in space.iloop("show", "1", check=True).stdout
    session = Session(space)
    told = resumed(session)
    assert prompts.HINT.format(hint="and the name") in told
    assert "1/2" in told
    space.write({"two": "", "TODO.md": space.read("TODO.md").replace("[ ]", "[x]")})
    session.stop(DONE)
    assert space.status["last"]["reason"] == "done"


def test_a_task_that_a_limit_ended_goes_on(of_0_2):
    space = of_0_2("ended")
    assert space.status["last"]["reason"] == "max_iterations"
    session = Session(space)
    assert resumed(session)
    assert (space.state["iteration"], space.state["max_iterations"]) == (2, 2)
    space.iloop("restore", "baseline", check=True)
    assert not space.exists("half")
