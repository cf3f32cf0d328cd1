import csv
import json
import re

import click
import pytest

from iloop.optimize import summary
from tests.harness.commands import COMMANDS
from tests.harness.history import paired, side_by_side
from tests.harness.lab import TYPED
from tests.harness.user import DONE


@pytest.fixture
def summed_up(repo, monkeypatch):
    """A campaign's summary. It writes a launcher, which must not land in the real home folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(repo.home / ".local/state"))
    monkeypatch.setenv("PATH", repo.env["PATH"])
    return summary.describe


def test_status_in_every_format(repo, begun, session, screen):
    for cost in (80, 90, "nan"):
        begun.costs(cost)
    begun.begin("--name", "api/size")
    table = repo.iloop("status", "lab").stdout
    assert re.search(r"lab +cost +3 +1 +1 +1 +80 +-20\.0%", table)
    assert table == screen
    rows = list(csv.DictReader(repo.iloop("status", "--format", "csv").stdout.splitlines()))
    assert [(row["name"], row["change_percent"]) for row in rows] == [
        ("api/size", "0"),
        ("lab", "-20"),
    ]
    assert "| lab | cost | 3 |" in repo.iloop("status", "--format", "markdown").stdout
    assert session.command("status", "--format csv --domain api").shown.count("\n") == 1
    in_domain = json.loads(repo.iloop("status", "--domain", "api", "--format", "json").stdout)
    assert [each["name"] for each in in_domain["campaigns"]] == ["api/size"]
    refused = repo.iloop("status", "lob")
    assert (refused.returncode, "api/size" in refused.stderr) == (1, True)
    assert refused.stderr == screen


def test_text_stays_text_in_the_terminal(repo, begun):
    begun.step({"src/lib.py": "\x1b[2Jwiped"}, message="\x1b]0;title\x07\x1b[31mred")
    shown = repo.iloop("log").stdout + repo.iloop("show", "1").stdout
    assert ("+wiped" in shown, "\x1b" in shown, "title" in shown) == (True, False, False)


def test_the_log_of_a_task_loop(repo, session, screen):
    repo.clock.stop()  # The times set the width of a column.
    session.record("user", session.start("x --verify 'test -e ok'").told)
    session.record("assistant", DONE)
    repo.commit({"a.txt": ""})
    session.stop(DONE)
    repo.write({"ok": ""})
    session.stop(DONE)
    rounds = [(row["checks"][0]["exit_code"], row["files"]) for row in repo.rows("iteration")]
    assert rounds == [(1, ["a.txt"]), (0, ["ok"])]
    log = repo.iloop("log").stdout
    assert re.search(r"\b10 +test -e ok.*a\.txt", log)
    assert log == screen


def test_the_status_line(repo, lab, session, screen):
    def line():
        feed = json.dumps({"workspace": {"project_dir": str(repo.root)}})
        return repo.iloop("statusline", cwd=repo.home, feed=feed, check=True).stdout

    assert line() == ""
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "50"})
    session.stop()
    shown = line()
    assert "2/8" in shown and "-50.0%" in shown
    assert shown == screen
    session.command("cancel")
    assert line() == ""


def test_progress_is_plain_lines_when_piped(repo, lab, screen):
    repo.clock.stop()  # A long stage is named again after a while.
    progress = lab.begin().stderr
    assert progress.count("\n") > 1 and "\x1b" not in progress
    assert progress == screen


def test_check_measures_side_by_side_and_fails_loudly(repo, lab, screen):
    lab.begin("--gate", "test ! -e ../down")
    lab.costs(50)
    assert repo.iloop("check", check=True).stdout == screen
    assert [(row["incumbent"], row["candidate"]) for row in lab.rows("headline")] == [(100, 50)]
    repo.write({"../down": ""})
    assert repo.iloop("check").returncode == 4
    assert repo.status["campaigns"][0]["failed_check"]
    assert repo.iloop("status").stdout == screen


def test_every_view_gives_one_baseline_and_one_best(repo, begun, screen, summed_up):
    paired(begun, "keep", 200, 100)
    campaign = paired(begun, "discard", 20, 22)
    side_by_side(campaign, 300, 180, [35, 45])
    (status,) = repo.status["campaigns"]
    assert (status["baseline"], status["best"], status["change_percent"]) == (100, 60, -40)
    said = summed_up(campaign)
    assert re.search(r"100\D+60\D+40\.0%.*35\.0%", said)
    assert re.search(r"(?s)100 → 60.*100 → 50\b", said)
    assert said == screen
    assert re.search(r"from 100 to 60\b", repo.iloop("report", "--format", "markdown").stdout)
    logged = repo.iloop("log", "lab").stdout.splitlines()[1:]
    assert [line.split()[2] for line in logged] == ["100", "50", "55"]


def test_a_new_reference_starts_a_new_chain(repo, begun, screen, summed_up):
    begun.costs(50)
    repo.commit({"src/cost.txt": "80\n"})
    begun.begin()
    assert repo.iloop("check", check=True).stdout == screen
    campaign = paired(begun, "keep", 200, 150)
    assert re.search(r"(?s)100 → 50\b.*80 → 60\b", summed_up(campaign))


def test_pairs_that_shared_a_core_are_not_listed_as_identical_runs(repo, begun, screen):
    campaign = paired(begun, "keep", 100, 80, together=True)
    campaign.paths.patch(1).write_text("")
    shown = repo.iloop("show", "1").stdout
    assert ("80 80" in shown, "100 100" in shown) == (True, False)
    assert shown == screen


def test_clean_says_what_goes_and_the_campaign_can_go_on(repo, lab, session, screen):
    session.command("optimize", TYPED)
    refused = repo.iloop("clean", "--yes")
    assert refused.returncode == 1
    assert refused.stderr == screen
    session.command("cancel")
    lab.costs(90)
    snapshots = ".git/iloop/campaigns/lab/snapshots"
    assert snapshots in repo.iloop("clean").stdout
    assert repo.exists(snapshots)
    assert repo.iloop("clean", "lab", "--yes", check=True).stdout == screen
    assert not repo.exists(snapshots)
    assert "+90" in repo.iloop("show", "1").stdout
    assert repo.status["campaigns"][0]["best"] == 90
    lab.begin()
    assert lab.costs(80)["n"] == 2
    refused = repo.iloop("restore", "1")
    assert (refused.returncode, "iloop clean" in refused.stderr) == (1, True)
    assert refused.stderr == screen


def commands(group=COMMANDS, path=()):
    for name, command in group.items():
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from commands(command.commands, (*path, name))


@pytest.mark.parametrize(
    ("path", "command"), [pytest.param(*each, id=" ".join(each[0])) for each in commands()]
)
def test_every_help_has_an_example(path, command):
    example = f"iloop {' '.join(path)}"
    assert example in command.epilog
    assert example in command.get_help(click.Context(command))


def test_completion_covers_campaign_names(repo, begun):
    script = """eval "$(iloop completion bash)"
        COMP_WORDS=(iloop log l) COMP_CWORD=2; _iloop_completion iloop; echo $COMPREPLY"""
    path = f"{repo.plugin}/bin:{repo.env['PATH']}"
    assert repo.run("bash", "-c", script, PATH=path).stdout == "lab\n"


def test_a_gain_counts_only_while_it_is_on_disk(repo, begun):
    begun.costs(50)
    repo.write({"notes.txt": "mine"})
    begun.begin()
    assert repo.status["campaigns"][0]["change_percent"] == -50
    begun.costs(25)
    repo.iloop("restore", "baseline", check=True)
    begun.begin()
    assert repo.status["campaigns"][0]["change_percent"] == 0


def test_a_baseline_that_no_longer_runs_is_no_fault_of_the_best(repo, lab, screen):
    lab.begin("--metric", "test -e ~/aged && grep -q 100 src/cost.* && exit 1; sh bench.sh")
    lab.costs(50)
    repo.write({"../home/aged": ""})
    assert repo.iloop("check", check=True).stdout == screen
    assert not lab.rows("headline")
    assert lab.cost == "50"


def test_a_diff_after_a_clean_says_where_the_patches_are(repo, begun):
    begun.costs(90)
    repo.iloop("clean", "lab", "--yes", check=True)
    repo.iloop("optimize", "--name", "lab", check=True)
    refused = repo.iloop("diff")
    assert (refused.returncode, "iloop show N lab" in refused.stderr) == (1, True)


def test_the_summary_shows_a_baseline_that_has_undone_a_keep(repo, begun, screen):
    begun.costs(50)
    repo.git("checkout", "src")
    repo.iloop("optimize", "--name", "lab", check=True)
    assert repo.iloop("check", check=True).stdout == screen
