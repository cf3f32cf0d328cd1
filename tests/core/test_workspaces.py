"""Versions are measured in copies of the project, where that is shown to be valid."""

import json

import pytest

from iloop.evaluate import inventory
from iloop.record.project import Project
from tests.harness.lab import Lab, picture
from tests.harness.terminal import wait_for
from tests.harness.user import Workspace

IN_COPIES = "in-turn"
IN_PLACE = "in-place"
# Holds the incumbent's run for as long as the file `hold` exists.
HELD = "grep -q 100 src/c* && while test -e ~/hold; do touch ~/held; sleep .1; done; sh bench.sh"
BUILD = "echo >>~/builds; mkdir -p out; cp src/c* out/cost"
NOISY = "echo >>~/runs; echo $(( $(head -1 out/cost) * 1000 + $(wc -l <~/runs) % 7 ))"


def tally(repo, name):
    """How many lines a command has added to that file since the last call."""
    file = repo.home / name
    count = len(file.read_text())
    file.write_text("")
    return count


def pairing_with(lab, *flags):
    lab.begin(*flags)
    return lab.standing["pairing"]


def method_with(lab, *flags):
    """What the user is told of how versions are measured, with any warnings."""
    said = lab.begin(*flags).stdout
    method = lab.rows("baseline")[0]["method"]
    assert method in said
    return method


def begin_with_build(repo, lab, *flags):
    repo.commit({".gitignore": "out/\n"})
    lab.begin("--build", BUILD, "--metric", NOISY, *flags)


def disturbed(repo, cost_file, slowed_if):
    """A noisy metric that is six times as high whenever a shell condition holds."""
    script = f"""\
set -e
echo >>~/runs
test -z "$ILOOP_WORKSPACE" || echo >>~/in-copies
copies=$(cat ~/in-copies 2>/dev/null | wc -l)
cost=$(grep -x '[0-9]*' {cost_file})
if {slowed_if}; then cost=$((6 * cost)); echo >>~/slowed; fi
echo $((1000 * cost + $(wc -l <~/runs) % 7))
"""
    repo.commit({"disturbed.sh": script})
    return "sh disturbed.sh"


def held_step(repo, lab, candidate):
    assert pairing_with(lab, "--metric", HELD) == IN_COPIES
    repo.write({**candidate, "../home/hold": ""})
    step = repo.spawn("step", "--json")
    wait_for((repo.home / "held").exists)
    return step


def release(repo, step):
    (repo.home / "hold").unlink()
    return json.loads(step.communicate()[0].splitlines()[-1])


class TestBuilds:
    def test_a_keep_takes_one_and_a_discard_two(self, repo, lab):
        begin_with_build(repo, lab)
        assert lab.standing["pairing"] == IN_COPIES
        tally(repo, "builds")
        for cost, status, builds in ((60, "keep", 1), (95, "discard", 2), (30, "keep", 1)):
            assert (lab.costs(cost)["status"], tally(repo, "builds")) == (status, builds)

    @pytest.mark.parametrize("pairing", ["auto", "in-place"])
    def test_the_users_build_matches_the_files_after_any_verdict(self, repo, lab, pairing):
        begin_with_build(repo, lab, "--pairing", pairing)
        for cost in (120, 60, "30\nBROKEN", "150\nBROKEN", "no number"):
            lab.costs(cost)
            assert repo.read("out/cost") == repo.read("src/cost.txt")
        repo.iloop("check", check=True)
        assert repo.read("out/cost") == "60\n"

    def test_in_place_each_build_serves_several_runs(self, repo, lab):
        slow = f"echo '[busy 0.07]' >&2; {BUILD}"
        begin_with_build(repo, lab, "--pairing", "in-place", "--build", slow)
        tally(repo, "builds")
        tally(repo, "runs")
        assert lab.costs(90)["status"] == "keep"
        assert tally(repo, "runs") >= 3 * tally(repo, "builds")

    @pytest.mark.parametrize("pairing", ["auto", "in-place"])
    def test_a_slow_first_build_does_not_make_the_metric_expensive(self, repo, lab, pairing):
        build = f"test -e out || echo '[busy 100]' >&2; {BUILD}"
        begin_with_build(repo, lab, "--build", build, "--pairing", pairing)
        assert lab.standing["profile"]["kind"] == "noisy"

    def test_no_experiment_is_built_from_scratch(self, repo, lab):
        begin_with_build(repo, lab, "--build", f"test -e out || echo >>~/full; {BUILD}")
        tally(repo, "full")
        assert [lab.costs(cost)["status"] for cost in (60, 95, 30)] == ["keep", "discard", "keep"]
        assert tally(repo, "full") == 0


class TestTheUsersFiles:
    def test_a_kill_finds_them_untouched(self, repo, lab):
        step = held_step(repo, lab, {"src/cost.txt": "90", "src/new.py": "new"})
        step.kill()
        step.communicate()
        assert (lab.cost, repo.read("src/new.py")) == ("90", "new")
        (repo.home / "hold").unlink()
        assert lab.step()["status"] == "keep"

    @pytest.mark.parametrize(("cost", "status", "after"), [(90, "keep", 90), (120, "discard", 100)])
    def test_a_save_disturbs_neither_the_verdict_nor_itself(
        self, repo, lab, screen, cost, status, after
    ):
        step = held_step(repo, lab, {"src/cost.txt": f"{cost}\n"})
        repo.write({"src/lib.py": "mine"})
        result = release(repo, step)
        assert (result["status"], lab.cost) == (status, str(after))
        assert "src/lib.py" in result["notice"]
        assert result["notice"] == screen
        assert lab.costs(150)["status"] == "discard"
        assert repo.read("src/lib.py") == "mine"

    def test_a_save_to_a_file_of_a_discarded_edit_outlives_the_edit(self, repo, lab):
        repo.commit({"src/cost.txt": "100\na\nb\nc\n"})
        step = held_step(repo, lab, {"src/cost.txt": "120\na\nb\nc\n"})
        repo.write({"src/cost.txt": "120\na\nb\nc\nmine\n"})
        assert release(repo, step)["status"] == "discard"
        assert lab.cost == "100\na\nb\nc\nmine"

    def test_what_the_metric_writes_for_a_discard_stays_in_the_copies(self, repo, lab):
        repo.commit({".gitignore": "*.log\n"})
        lab.begin("--metric", "sh bench.sh >run.log; cat run.log")
        before = picture(repo.root)
        assert lab.costs(120)["value"] == 120
        assert picture(repo.root) == before


class TestWhatACopyHolds:
    @pytest.mark.parametrize("name", ["data/ignored.txt", "untracked.txt"])
    def test_files_that_git_does_not_have(self, repo, lab, name):
        repo.commit({".gitignore": "data/\n"})
        repo.write({name: "5\n"})
        metric = "echo $(( $(head -1 src/c*) + $(cat [du]*/*.txt u*.txt 2>/dev/null) ))"
        assert pairing_with(lab, "--metric", metric) == IN_COPIES
        assert lab.costs(90)["value"] == 95
        repo.write({name: "7\n"})
        assert lab.costs(80)["value"] == 87

    def test_added_and_deleted_files(self, repo, lab):
        assert pairing_with(lab, "--metric", "cat src/* | wc -c") == IN_COPIES
        assert lab.step({"src/more.txt": "12345"})["value"] == 19
        (repo.root / "src/lib.py").unlink()
        assert lab.step()["value"] == 4

    def test_the_work_tree_above_the_project(self, repo):
        repo.commit({"common.txt": "5\n"})
        inner = Workspace(repo.root / "package", repo.home)
        lab = Lab(inner)
        metric = "echo $(( $(head -1 src/c*) + $(cat ../common.txt) ))"
        assert pairing_with(lab, "--metric", metric) == IN_COPIES
        assert lab.costs(90)["value"] == 95

    def test_a_variable_that_leads_into_the_project_leads_into_the_copy(self, repo, lab):
        repo.env["SOURCES"] = str(repo.root / "src")
        assert pairing_with(lab, "--metric", 'head -1 "$SOURCES/cost.txt"') == IN_COPIES
        assert lab.costs(90)["status"] == "keep"

    def test_deleting_the_copies_loses_nothing(self, repo, lab):
        lab.begin()
        lab.costs(90)
        repo.run("rm", "-r", repo.home / ".cache/iloop/workspaces", check=True)
        assert [lab.costs(cost)["status"] for cost in (95, 80)] == ["discard", "keep"]

    def test_the_repository_as_git_describes_it(self, repo, lab):
        repo.git("tag", "v7")
        metric = "echo $(( $(head -1 src/c*) + $(git describe --tags | tr -d v) ))"
        assert pairing_with(lab, "--metric", metric) == IN_COPIES
        assert lab.costs(90)["value"] == 97

    def test_clean_frees_them(self, repo, lab, screen):
        repo.commit({".gitignore": "data/\n"})
        repo.write({"data/rows": "mine"})
        assert "iloop clean" in method_with(lab)
        assert list(repo.home.glob(".cache/iloop/workspaces/*/*/*"))
        assert repo.iloop("clean", "--yes", check=True).stdout == screen
        assert not list(repo.home.glob(".cache/iloop/workspaces/*/*/*"))
        assert repo.read("data/rows") == "mine"


class TestTheProbe:
    @pytest.mark.parametrize(
        "metric",
        [
            "head -1 {root}/src/c*",
            "head -1 ~/link/c*",
            "echo $(( $(head -1 src/c*) + ${{#PWD}} ))",
            "false && docker run image; sh bench.sh",
            "false && pip install .; sh bench.sh",
        ],
        ids=["absolute path", "link", "folder's name", "docker", "install"],
    )
    def test_commands_that_would_not_work_in_a_copy_run_in_place(self, repo, lab, metric):
        (repo.home / "link").symlink_to(repo.root / "src")
        assert pairing_with(lab, "--metric", metric.format(root=repo.root)) == IN_PLACE
        assert [lab.costs(cost)["status"] for cost in (90, 95)] == ["keep", "discard"]

    def test_the_user_is_told_why_copies_are_not_used(self, lab, screen):
        method = method_with(lab, "--metric", "false && docker run image; sh bench.sh")
        assert "docker" in method
        assert method == screen

    def test_copies_that_measure_apart_are_not_used(self, repo, lab):
        lead = "3 * $(pwd | grep -c /a/project)"
        metric = (
            f"echo >>~/runs; echo $(( $(head -1 src/c*) + {lead} )).$(( $(wc -l <~/runs) % 7 ))"
        )
        assert pairing_with(lab, "--metric", metric) == IN_PLACE

    @pytest.mark.parametrize(
        "slowed_if",
        [
            "test $copies = 1",
            "test $copies = 1 -o $copies = 2",
            "test $copies != 0",
        ],
        ids=["one stall", "two stalls", "lasting load"],
    )
    def test_a_busy_machine_does_not_rule_copies_out(self, repo, lab, slowed_if):
        metric = disturbed(repo, "src/cost.txt", slowed_if)
        assert pairing_with(lab, "--metric", metric, "--pairing", "in-turn") == IN_COPIES
        assert (repo.home / "slowed").exists()

    def test_copies_that_are_always_slower_are_not_used(self, repo, lab):
        metric = disturbed(repo, "src/cost.txt", 'test -n "$ILOOP_WORKSPACE"')
        assert pairing_with(lab, "--metric", metric) == IN_PLACE

    def test_a_pairing_that_was_asked_for_and_is_not_valid_is_refused(self, repo, lab, screen):
        repo.clock.stop()  # Or a slow start would print more lines of progress.
        metric = f"head -1 {repo.root}/src/cost.txt"
        refused = lab.begin("--metric", metric, "--pairing", "in-turn", check=False)
        assert refused.returncode == 1
        assert "--pairing in-place" in refused.stderr
        assert refused.stderr == screen

    def test_a_metric_that_ignores_the_editable_files_is_warned_of(self, lab, screen):
        method = method_with(lab, "--metric", "echo 5")
        assert len(method.splitlines()) == 2
        assert method == screen

    @pytest.mark.parametrize(
        "metric",
        ["git show HEAD:src/cost.txt", "git clone -q . ~/c$$ && cat ~/c$$/src/cost.txt"],
        ids=["HEAD", "a clone"],
    )
    def test_a_metric_that_measures_a_commit_is_warned_of(self, lab, metric):
        assert "--build" in method_with(lab, "--metric", metric)

    def test_a_metric_that_fails_in_a_copy_is_quoted(self, lab):
        metric = 'test -z "$ILOOP_WORKSPACE" || { echo no licence here >&2; exit 3; }; sh bench.sh'
        repo = lab.space
        repo.commit({"licensed.sh": metric})
        assert "no licence here" in method_with(lab, "--metric", "sh licensed.sh")
        assert lab.standing["pairing"] == IN_PLACE

    def test_it_takes_at_most_twenty_runs(self, repo, lab):
        begin_with_build(repo, lab)
        assert lab.standing["pairing"] == IN_COPIES
        assert tally(repo, "runs") <= 20

    def test_a_slow_one_shows_how_far_it_is(self, repo, lab, screen):
        repo.clock.stop()
        progress = lab.begin("--metric", "echo '[busy 5]' >&2; sh bench.sh").stderr
        assert "20" in progress
        assert progress == screen

    def test_a_metric_that_reads_a_build_which_nothing_renews_is_warned_of(self, repo, lab):
        repo.commit({".gitignore": "out\n"})
        repo.write({"out": "100\n"})
        assert "--build" in method_with(lab, "--metric", "cat out")

    @pytest.mark.parametrize(("gate", "warnings"), [("true", 1), ("python src/l*", 0)])
    def test_a_gate_that_ignores_the_editable_files_is_warned_of(self, lab, screen, gate, warnings):
        _, *said = method_with(lab, "--gate", gate).splitlines()
        assert len(said) == warnings
        assert said == screen

    def test_a_candidate_that_works_only_in_the_users_tree_is_measured_there(self, lab, screen):
        picky = 'test -z "$ILOOP_WORKSPACE" || ! grep PICKY src/lib.py >&2 && sh bench.sh'
        lab.space.commit({"picky.sh": picky})
        assert pairing_with(lab, "--metric", "sh picky.sh") == IN_COPIES
        result = lab.step({"src/lib.py": "PICKY", "src/cost.txt": "90\n"})
        assert result["status"] == "keep"
        assert "PICKY" in result["reason"]
        assert result["reason"] == screen


def test_the_files_that_a_gate_may_have_built_are_the_projects_own(repo):
    since = inventory.now(repo.home / "clock")
    inventory.now(repo.home / "clock")
    ours = [".claude/iloop.local.md", ".claude/iloop/hooks", ".iloop/lab/ledger.tsv"]
    others = [".claude/worktrees/other/out", "data[1]/large", ".git/notes"]
    repo.write(dict.fromkeys(["build/a b", *ours, *others], ""))
    assert inventory.modified_since(Project(repo.root), since, ["data[1]"]) == ["build/a b"]
