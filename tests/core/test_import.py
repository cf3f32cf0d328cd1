import json
import re
import shutil
from pathlib import Path

import pytest

from iloop.importers import formats
from iloop.importers.source import Direction
from iloop.optimize.campaign.campaign import Campaign
from iloop.record.project import Project
from iloop.system.errors import IloopError
from tests.harness.user import Session

SAMPLES = Path(__file__).parents[1] / "data/imports"
EXPERIMENT = ".autoresearch/engineering/api-speed"
CONFIG, RESULTS = f"{EXPERIMENT}/config.cfg", f"{EXPERIMENT}/results.tsv"
LOG = ".auto/log.jsonl"
HISTORY = [
    (0, "baseline", 20.5, "baseline"),
    (1, "keep", 12.25, "cache the parser, once"),
    (2, "crash", None, "thread pool"),
    (3, "discard", 14.0, '"lazy" café index'),
]


def move_in(space, tool):
    paths = [path for path in (SAMPLES / tool).rglob("*") if path.is_file()]
    theirs = {str(path.relative_to(SAMPLES / tool)): path.read_bytes() for path in paths}
    space.write(theirs)
    return theirs


def edit(space, name, old, new):
    assert old in space.read(name)
    space.write({name: space.read(name).replace(old, new)})


def campaign_of(space):
    return Campaign.find(Project(space.root), None)


def history(space):
    rows = campaign_of(space).ledger_rows()
    return [(row.number, row.status, row.value, row.description) for row in rows]


def read(space):
    return formats.read(str(space.root), space.root)


@pytest.mark.parametrize(
    ("tool", "arguments", "name", "subject"),
    [
        ("agent", [EXPERIMENT], "engineering/api-speed", "cost.txt"),
        ("agr", [".", "--edit", "cost.txt"], "project", "cost.txt"),
        ("karpathy", ["."], "project", "train.py"),
        ("pi", [".", "--edit", "cost.txt"], "faster-tests", "cost.txt"),
    ],
)
def test_a_campaign_goes_on_from_its_history(repo, tool, arguments, name, subject):
    repo.commit(move_in(repo, tool))
    told = repo.iloop("import", *arguments, check=True).stdout
    assert f"iloop optimize --name {name}" in told
    assert history(repo) == HISTORY
    assert repo.git("status", "--porcelain") == ""
    assert campaign_of(repo).state() is None
    assert "No new dependencies." in campaign_of(repo).setup.notes

    repo.iloop("optimize", "--name", name, check=True)
    edit(repo, subject, "100", "90")  # Far worse than their best, but better than the files were.
    verdict = json.loads(repo.iloop("step", "-m", "trim", "--json", check=True).stdout)
    assert (verdict["n"], verdict["status"]) == (4, "keep")
    assert verdict["baseline"] - verdict["best"] == 10
    log = repo.iloop("log", check=True).stdout
    assert log.index("thread pool") < log.index("trim")
    assert "b2c3d4e" in repo.iloop("show", "1", check=True).stdout
    assert re.match(r"#4\b.*trim", repo.iloop("show", "4", check=True).stdout)
    assert repo.git("status", "--porcelain") == f" M {subject}"


@pytest.mark.parametrize("tool", ["agr", "pi"])
def test_their_check_still_guards_even_if_git_ignores_it(repo, tool):
    move_in(repo, tool)
    repo.commit({".gitignore": ".auto/\nbaseline_checksums.json\n"})
    repo.iloop("import", ".", "--edit", "cost.txt", "--name", "n", check=True)
    repo.iloop("optimize", "--name", "n", check=True)
    repo.write({"cost.txt": "1\nbroken\n"})
    assert repo.iloop("step").returncode in (3, 5)
    assert campaign_of(repo).counts().kept == 1


def test_their_misses_do_not_use_up_a_loops_patience(repo, session):
    move_in(repo, "karpathy")
    repo.write({"results.tsv": repo.read("results.tsv") + "e\t0\t0\tcrash\tout of memory\n" * 6})
    repo.iloop("import", ".", check=True)
    assert "No new dependencies." in session.command("resume", "project").told
    edit(repo, "train.py", "100", "110")
    session.stop("<experiment>wider</experiment>")
    assert history(repo)[-1][:2] == (10, "discard")
    assert repo.state["active"]


def test_their_strategy_joins_one_that_is_there(folder):
    move_in(folder, "agr")
    folder.write({".iloop/project/STRATEGY.md": "Mine.\n"})
    folder.iloop("import", ".", "--edit", "cost.txt", check=True)
    written = folder.read(".iloop/project/STRATEGY.md")
    assert "Mine." in written and "Intern the tokens" in written
    assert re.search(r"#2\b.*thread pool", written)


def test_what_is_missing_is_asked_for_and_nothing_is_made(folder, screen):
    move_in(folder, "pi")
    (folder.root / ".auto/measure.sh").unlink()
    refused = folder.iloop("import", ".")
    assert refused.returncode == 1
    assert "--edit " in refused.stderr and "--metric " in refused.stderr
    assert refused.stderr == screen
    assert not Campaign.all(Project(folder.root))


def test_flags_override_and_nothing_runs(folder):
    move_in(folder, "karpathy")
    flags = ["--metric", "touch ran", "--timeout", "1h", "--protect", "program.md", "--goal", "win"]
    assert "touch ran" in folder.iloop("import", ".", *flags, check=True).stdout
    setup = campaign_of(folder).setup
    assert (setup.goal, setup.bindings.timeout) == ("win", 3600)
    assert setup.bindings.protect == ["/prepare.py", "program.md"]
    assert not folder.exists("ran")


def test_a_name_is_taken_once_but_a_killed_import_takes_none(folder):
    move_in(folder, "karpathy")
    folder.iloop("import", ".", check=True)
    assert "--name" in folder.iloop("import", ".").stderr
    campaign_of(folder).paths.setup.unlink()
    folder.iloop("import", ".", check=True)
    assert history(folder) == HISTORY


def test_only_the_user_approves_what_the_model_imports(folder, screen):
    move_in(folder, "karpathy")
    folder.iloop("import", ".", check=True, CLAUDE_CODE_SESSION_ID="s")
    refused = folder.iloop("optimize", "--name", "project", CLAUDE_CODE_SESSION_ID="s")
    assert (refused.returncode, campaign_of(folder).state()) == (1, None)
    assert refused.stderr == screen
    assert Session(folder).command("resume", "project").told


@pytest.mark.parametrize("path", ["engineering/api-speed", EXPERIMENT, f"~/{EXPERIMENT}"])
def test_an_experiment_in_the_home_folder_joins_this_project(folder, path):
    move_in(folder, "agent")
    shutil.move(folder.root / ".autoresearch", folder.home / ".autoresearch")
    folder.iloop("import", path, check=True)
    assert history(folder) == HISTORY
    assert campaign_of(folder).bindings.timeout == 300


def test_a_project_elsewhere_gets_the_campaign(folder):
    move_in(folder, "karpathy")
    assert f"cd {folder.root}" in folder.iloop("import", folder.root, cwd=folder.home).stdout
    assert history(folder) == HISTORY


def test_thousands_of_rows_and_a_crash_before_the_baseline(folder):
    move_in(folder, "agent")
    rows = "commit\tmetric\tstatus\tdescription\na\tN/A\tcrash\ttypo\nb\t0\tkeep\tfirst\n"
    folder.write({RESULTS: rows + f"c\t-1\tdiscard\t{'long ' * 50}\n" * 5000})
    folder.iloop("import", ".", check=True)
    rows = history(folder)
    assert rows[:2] == [(0, "baseline", 0, "first"), (1, "crash", None, "typo")]
    assert rows[-1][:3] == (5001, "discard", -1)


def test_a_project_with_no_runs_yet(folder, screen):
    move_in(folder, "karpathy")
    folder.write({"results.tsv": "\n"})
    assert folder.iloop("import", ".", check=True).stdout == screen
    folder.iloop("optimize", "--name", "project", check=True)
    (campaign,) = folder.status["campaigns"]
    assert [campaign[key] for key in ("runs", "metric", "baseline")] == [0, "val_bpb", 100]


def test_several_campaigns_are_listed(folder):
    move_in(folder, "agent")
    move_in(folder, "pi")
    with pytest.raises(IloopError, match=r"api-speed.*\.auto"):
        read(folder)


@pytest.mark.parametrize(
    ("tool", "name", "old", "new"),
    [
        ("agent", RESULTS, "\n", "\r\n\r\n# note\r\n"),
        ("agent", RESULTS, "commit\tmetric\tstatus", "\ufeffMy runs\n\nCommit\tMetric\t Status "),
        ("agent", RESULTS, "\t", ";"),
        ("agent", RESULTS, "\t", ","),
        ("agent", RESULTS, "\t", "   "),
        ("agent", RESULTS, "12.25\tkeep", "12,25\tKEPT"),
        ("agent", RESULTS, '"lazy" café index', '"""lazy"" café index"'),
        ("agent", RESULTS, "c3d4e5f", "commit\tmetric\tstatus\tdescription\nc3d4e5f"),
        ("agent", CONFIG, "metric_direction: lower", '  Metric-Direction :"Lower"  # faster'),
        ("agent", CONFIG, "target: cost.txt", "target: .\\cost.txt"),
        ("agent", CONFIG, " ", "\u00a0"),
        ("agent", RESULTS, "index\n", "index\n```\n"),
        ("agr", "results.tsv", "15.5", "１５．５"),
        ("karpathy", "results.tsv", "0.0\tcrash", "0.0\tkeep"),
        ("pi", LOG, "12.25", '"12.25"'),
        ("pi", LOG, "\n", "\r\n\r\n"),
        ("pi", LOG, "1772357580000}", "1772357580000, }"),
        ("agent", RESULTS, "\tkeep\t", "\t\x1b[32mkeep\x1b[0m\t"),
        ("agent", RESULTS, "12.25", "12.25\0"),
        ("agr", "program.md", "Goal:", "\x1b[1mGoal:\x1b[0m"),
    ],
)
def test_files_as_people_save_them(folder, tool, name, old, new):
    move_in(folder, tool)
    clean = read(folder)
    edit(folder, name, old, new)
    assert read(folder) == clean


def test_a_stray_quote_swallows_no_row(folder):
    move_in(folder, "agent")
    edit(folder, RESULTS, "\tbaseline", '\t"baseline')
    edit(folder, RESULTS, "thread pool", 'pool 2"')
    assert len(read(folder).runs) == 4


def test_figures_of_an_earlier_metric_are_only_remarks(folder):
    move_in(folder, "pi")
    config = '{"type": "config", "metricName": "score", "bestDirection": "higher"}\n'
    edit(folder, LOG, '{"run": 4', config + '{"run": 4')
    found = read(folder)
    assert (found.bindings["metric_name"], found.direction) == ("score", Direction.HIGHER)
    assert [run.value for run in found.runs] == [None, None, None, 14]
    assert "20.5" in found.runs[0].remark


def test_what_cannot_be_read_is_named(folder, screen):
    messages = []
    for name, old, new, facts in [
        (RESULTS, "commit\tmetric\tstatus\tdescription\n", "", r"results.tsv\D+1\b"),
        (CONFIG, "lower", "down", r"config.cfg\D+4\b.*lower.*higher"),
        (CONFIG, "_direction", "_directon", r"config.cfg\D+4\b.*metric_direction"),
        (CONFIG, "evaluate_cmd:", "evaluate_cmd =", r"config.cfg\D+2\b"),
        (CONFIG, "created", "target", r"config.cfg\D+7\b.*target"),
    ]:
        move_in(folder, "agent")
        edit(folder, name, old, new)
        with pytest.raises(IloopError, match=facts) as refusal:
            read(folder)
        messages.append(str(refusal.value))
    assert "\n".join(messages) == screen
