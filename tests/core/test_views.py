import csv
import json

import click
import pytest

from iloop.optimize import summary
from tests.harness.commands import COMMANDS
from tests.harness.history import paired, side_by_side
from tests.harness.lab import TYPED
from tests.harness.user import DONE


def test_status_in_every_format(repo, lab, session):
    lab.begin()
    for cost in (80, 90, "nan"):
        lab.costs(cost)
    lab.begin("--name", "api/size")
    assert repo.iloop("status", "lab").stdout.splitlines()[1].split() == [
        "lab",
        "cost",
        "3",
        "1",
        "1",
        "1",
        "80",
        "-20.0%",
        "-",
    ]
    rows = list(csv.DictReader(repo.iloop("status", "--format", "csv").stdout.splitlines()))
    assert [(row["name"], row["change_percent"]) for row in rows] == [
        ("api/size", "0"),
        ("lab", "-20"),
    ]
    assert "| lab | cost | 3 |" in repo.iloop("status", "--format", "markdown").stdout
    assert session.command("status", "--format csv --domain api").shown.count("\n") == 1
    in_domain = json.loads(repo.iloop("status", "--domain", "api", "--format", "json").stdout)
    assert [each["name"] for each in in_domain["campaigns"]] == ["api/size"]
    assert "There are: api/size, lab" in repo.iloop("status", "lob").stderr


def test_text_stays_text_in_the_terminal(repo, lab):
    lab.begin()
    lab.step({"src/lib.py": "\x1b[2Jwiped"}, message="\x1b]0;title\x07\x1b[31mred")
    shown = repo.iloop("log").stdout + repo.iloop("show", "1").stdout
    assert ("+wiped" in shown, "\x1b" in shown, "title" in shown) == (True, False, False)


def test_the_log_of_a_task_loop(repo, session):
    session.record("user", session.start("x --verify 'test -e ok'").told)
    session.record("assistant", DONE)
    repo.commit({"a.txt": ""})
    session.stop(DONE)
    repo.write({"ok": ""})
    session.stop(DONE)
    _, _, first, second, ending = repo.iloop("log").stdout.splitlines()
    assert first.split()[2:] == ["10", "test", "-e", "ok:", "failed", "a.txt"]
    assert second.split()[-2:] == ["passed", "ok"]
    assert ending.startswith("Done after 2 iterations")


def test_the_status_line(repo, lab, session):
    def line():
        feed = json.dumps({"workspace": {"project_dir": str(repo.root)}})
        return repo.iloop("statusline", cwd=repo.home, feed=feed, check=True).stdout

    assert line() == ""
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "50"})
    session.stop()
    assert line() == "iloop 2/8 · cost best 50, baseline 100 (-50.0%); #1 keep"
    session.command("cancel")
    assert line() == ""


def test_progress_is_plain_lines_when_piped(lab):
    assert "\nbaseline: gate\nbaseline: measuring, run 1\n" in lab.begin().stderr


def test_check_measures_side_by_side_and_fails_loudly(repo, lab):
    lab.begin("--gate", "test ! -e ../down")
    lab.costs(50)
    assert "100 → 50, baseline against best side by side" in repo.iloop("check", check=True).stdout
    repo.write({"../down": ""})
    assert repo.iloop("check").returncode == 4
    assert "WARNING: at the last check of lab" in repo.iloop("status").stdout


def test_every_view_gives_one_baseline_and_one_best(repo, lab):
    lab.begin()
    paired(lab, "keep", 200, 100)
    campaign = paired(lab, "discard", 20, 22)
    side_by_side(campaign, 300, 180, [35, 45])
    (status,) = repo.status["campaigns"]
    assert (status["baseline"], status["best"], status["change_percent"]) == (100, 60, -40)
    said = summary.describe(campaign)
    assert "100 → 60, baseline against best side by side: 40.0% better (95%: 35.0%" in said
    assert "Trajectory: 100 → 50 → 60 (side by side)\n" in said
    assert "**100 → 60 " in repo.iloop("report", "--format", "markdown").stdout
    logged = repo.iloop("log", "lab").stdout.splitlines()[1:]
    assert [line.split()[2] for line in logged] == ["100", "50", "55"]


def test_a_new_reference_starts_a_new_chain(repo, lab):
    lab.begin()
    lab.costs(50)
    repo.commit({"src/cost.txt": "80\n"})
    lab.begin()
    campaign = paired(lab, "keep", 200, 150)
    assert "Trajectory: 100 → 50 → 80 (new reference) → 60\n" in summary.describe(campaign)


def test_pairs_that_shared_a_core_are_not_listed_as_identical_runs(repo, lab):
    lab.begin()
    paired(lab, "keep", 100, 80, together=True)
    assert "incumbent: 100 alone; each pair shared one core" in repo.iloop("show", "1").stdout


def test_clean_says_what_goes_and_the_campaign_can_go_on(repo, lab, session):
    session.command("optimize", TYPED)
    assert "not finished" in repo.iloop("clean", "--yes").stderr
    session.command("cancel")
    lab.costs(90)
    snapshots = ".git/iloop/campaigns/lab/snapshots"
    assert "snapshots" in repo.iloop("clean").stdout
    assert repo.exists(snapshots)
    assert "Freed" in repo.iloop("clean", "lab", "--yes", check=True).stdout
    assert not repo.exists(snapshots)
    assert "+90" in repo.iloop("show", "1").stdout
    assert repo.status["campaigns"][0]["best"] == 90
    lab.begin()
    assert lab.costs(80)["n"] == 2
    assert "`iloop clean` removed" in repo.iloop("restore", "1").stderr


def commands(group=COMMANDS, path=()):
    for name, command in group.items():
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from commands(command.commands, (*path, name))


@pytest.mark.parametrize(
    ("path", "command"), [pytest.param(*each, id=" ".join(each[0])) for each in commands()]
)
def test_every_help_has_an_example(path, command):
    example = command.get_help(click.Context(command)).partition("Example:")[2]
    assert f"iloop {' '.join(path)}" in example


def test_completion_covers_campaign_names(repo, lab):
    lab.begin()
    script = """eval "$(iloop completion bash)"
        COMP_WORDS=(iloop log l) COMP_CWORD=2; _iloop_completion iloop; echo $COMPREPLY"""
    path = f"{repo.plugin}/bin:{repo.env['PATH']}"
    assert repo.run("bash", "-c", script, PATH=path).stdout == "lab\n"


def test_a_gain_counts_only_while_it_is_on_disk(repo, lab):
    lab.begin()
    lab.costs(50)
    repo.write({"notes.txt": "mine"})
    lab.begin()
    assert repo.status["campaigns"][0]["change_percent"] == -50
    lab.costs(25)
    repo.iloop("restore", "baseline", check=True)
    lab.begin()
    assert repo.status["campaigns"][0]["change_percent"] == 0


def test_a_baseline_that_no_longer_runs_is_no_fault_of_the_best(repo, lab):
    lab.begin("--metric", "test -e ~/aged && grep -q 100 src/cost.* && exit 1; sh bench.sh")
    lab.costs(50)
    repo.write({"../home/aged": ""})
    assert "was not measured again" in repo.iloop("check", check=True).stdout
    assert lab.cost == "50"
