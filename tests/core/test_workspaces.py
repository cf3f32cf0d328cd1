"""Versions are built and measured in copies of the project, where that is shown to be valid."""

import json

import pytest

from tests.harness.lab import FLAGS, Lab, picture
from tests.harness.terminal import wait_for
from tests.harness.user import Workspace

IN_COPIES = "in two copies of the project"
IN_PLACE = "in place, by swapping your files, since "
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


def begin_with_build(repo, lab, *flags):
    repo.commit({".gitignore": "out/\n"})
    return lab.begin("--build", BUILD, "--metric", NOISY, *flags).stdout


def disturbed(repo, cost_file, slowed_if):
    """A noisy metric that is six times as high whenever a shell condition holds."""
    script = f"""\
set -e
echo >>~/runs
touch ~/in-copies
test -e .git || echo >>~/in-copies
copies=$(wc -l <~/in-copies)
cost=$(grep -x '[0-9]*' {cost_file})
if {slowed_if}; then cost=$((6 * cost)); touch ~/slowed; fi
echo $((1000 * cost + $(wc -l <~/runs) % 7))
"""
    repo.commit({"disturbed.sh": script})
    return "sh disturbed.sh"


def held_step(repo, lab, candidate):
    assert IN_COPIES in lab.begin("--metric", HELD).stdout
    repo.write({**candidate, "../home/hold": ""})
    step = repo.spawn("step", "--json")
    wait_for((repo.home / "held").exists)
    return step


def release(repo, step):
    (repo.home / "hold").unlink()
    return json.loads(step.communicate()[0].splitlines()[-1])


class TestBuilds:
    def test_a_keep_takes_two_and_a_discard_three(self, repo, lab):
        assert IN_COPIES in begin_with_build(repo, lab)
        tally(repo, "builds")
        for cost, status, builds in ((90, "keep", 2), (95, "discard", 3), (80, "keep", 2)):
            assert (lab.costs(cost)["status"], tally(repo, "builds")) == (status, builds)

    @pytest.mark.parametrize("pairing", ["auto", "in-place"])
    def test_the_users_build_matches_the_files_after_any_verdict(self, repo, lab, pairing):
        begin_with_build(repo, lab, "--pairing", pairing)
        for cost in (120, 90, "50\nBROKEN", "150\nBROKEN", "no number"):
            lab.costs(cost)
            assert repo.read("out/cost") == repo.read("src/cost.txt")
        repo.iloop("check", check=True)
        assert repo.read("out/cost") == "90\n"

    def test_in_place_each_build_serves_several_runs(self, repo, lab):
        begin_with_build(repo, lab, "--pairing", "in-place", "--build", f"sleep .5; {BUILD}")
        tally(repo, "builds")
        tally(repo, "runs")
        assert lab.costs(90)["status"] == "keep"
        assert tally(repo, "runs") >= 3 * tally(repo, "builds")

    @pytest.mark.parametrize("pairing", ["auto", "in-place"])
    def test_a_slow_first_build_does_not_make_the_metric_expensive(self, repo, lab, pairing):
        build = f"test -e out || sleep 3; {BUILD}"
        said = begin_with_build(
            repo, lab, "--build", build, "--timeout", "20s", "--pairing", pairing
        )
        assert "; noisy (" in said

    def test_a_copy_keeps_its_build_for_the_next_version(self, repo, lab):
        begin_with_build(repo, lab, "--build", f"test -e out || echo >>~/full; {BUILD}")
        tally(repo, "full")
        assert [lab.costs(cost)["status"] for cost in (90, 95, 80)] == ["keep", "discard", "keep"]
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
    def test_a_save_disturbs_neither_the_verdict_nor_itself(self, repo, lab, cost, status, after):
        step = held_step(repo, lab, {"src/cost.txt": f"{cost}\n"})
        repo.write({"src/lib.py": "mine"})
        result = release(repo, step)
        assert (result["status"], lab.cost) == (status, str(after))
        assert "src/lib.py changed, and counts as your work" in result["notice"]
        assert lab.costs(150)["status"] == "discard"
        assert repo.read("src/lib.py") == "mine"

    def test_a_save_to_a_file_of_a_discarded_edit_outlives_the_edit(self, repo, lab):
        repo.commit({"src/cost.txt": "100\na\nb\nc\n"})
        step = held_step(repo, lab, {"src/cost.txt": "120\na\nb\nc\n"})
        repo.write({"src/cost.txt": "120\na\nb\nc\nmine\n"})
        assert release(repo, step)["status"] == "discard"
        assert lab.cost == "100\na\nb\nc\nmine"

    def test_what_the_metric_writes_stays_in_the_copies(self, repo, lab):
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
        assert IN_COPIES in lab.begin("--metric", metric).stdout
        assert lab.costs(90)["value"] == 95
        repo.write({name: "7\n"})
        assert lab.costs(80)["value"] == 87

    def test_added_and_deleted_files(self, repo, lab):
        assert IN_COPIES in lab.begin("--metric", "cat src/* | wc -c").stdout
        assert lab.step({"src/more.txt": "12345"})["value"] == 19
        (repo.root / "src/lib.py").unlink()
        assert lab.step()["value"] == 4

    def test_the_work_tree_above_the_project(self, repo):
        repo.commit({"common.txt": "5\n"})
        inner = Workspace(repo.root / "package", repo.home)
        lab = Lab(inner)
        metric = "echo $(( $(head -1 src/c*) + $(cat ../common.txt) ))"
        assert IN_COPIES in lab.begin("--metric", metric).stdout
        assert lab.costs(90)["value"] == 95

    def test_a_variable_that_leads_into_the_project_leads_into_the_copy(self, repo, lab):
        repo.env["SOURCES"] = str(repo.root / "src")
        assert IN_COPIES in lab.begin("--metric", 'head -1 "$SOURCES/cost.txt"').stdout
        assert lab.costs(90)["status"] == "keep"

    def test_deleting_the_copies_loses_nothing(self, repo, lab):
        lab.begin()
        lab.costs(90)
        repo.run("rm", "-r", repo.home / ".cache/iloop/workspaces", check=True)
        assert [lab.costs(cost)["status"] for cost in (95, 80)] == ["discard", "keep"]

    def test_clean_frees_them_and_spares_what_they_link_to(self, repo, lab):
        repo.commit({".gitignore": "data/\n"})
        repo.write({"data/rows": "mine"})
        assert "MB; `iloop clean` frees it" in lab.begin().stdout
        assert "its workspaces" in repo.iloop("clean", "--yes", check=True).stdout
        assert not list(repo.home.glob(".cache/iloop/workspaces/*/*/*"))
        assert repo.read("data/rows") == "mine"


class TestTheProbe:
    @pytest.mark.parametrize(
        ("metric", "why"),
        [
            ("head -1 {root}/src/c*", "the metric has the project's absolute path"),
            ("head -1 ~/link/c*", "the metric took no notice of garbage"),
            (
                "git rev-parse HEAD >/dev/null && sh bench.sh",
                "in a copy of the project, the metric",
            ),
            ("echo $(( $(head -1 src/c*) + ${{#PWD}} ))", "a copy of the project measures"),
            ("false && docker run image; sh bench.sh", "the metric uses docker"),
            ("false && pip install .; sh bench.sh", "the metric installs something"),
        ],
    )
    def test_commands_that_would_not_work_in_a_copy_run_in_place(self, repo, lab, metric, why):
        (repo.home / "link").symlink_to(repo.root / "src")
        assert IN_PLACE + why in lab.begin("--metric", metric.format(root=repo.root)).stdout
        assert [lab.costs(cost)["status"] for cost in (90, 95)] == ["keep", "discard"]

    def test_copies_that_measure_apart_are_not_used(self, repo, lab):
        lead = "3 * $(pwd | grep -c /a/project)"
        metric = (
            f"echo >>~/runs; echo $(( $(head -1 src/c*) + {lead} )).$(( $(wc -l <~/runs) % 7 ))"
        )
        assert f"{IN_PLACE}two copies of the same files" in lab.begin("--metric", metric).stdout

    @pytest.mark.parametrize(
        "slowed_if",
        [
            "test $copies = 1",
            "test $copies = 1 -o $copies = 2",
            "test $copies != 0",
            "find ~/.cache -name cost.txt -exec grep -vx 100 {} + | grep -q .",
        ],
        ids=["one stall", "two stalls", "lasting load", "load while garbage is tried"],
    )
    def test_a_busy_machine_does_not_rule_copies_out(self, repo, lab, slowed_if):
        metric = disturbed(repo, "src/cost.txt", slowed_if)
        assert IN_COPIES in lab.begin("--metric", metric, "--pairing", "in-turn").stdout
        assert (repo.home / "slowed").exists()

    @pytest.mark.parametrize("lasts", ["! test -e ~/slowed", "true"], ids=["stall", "load"])
    def test_a_busy_machine_does_not_pass_for_noticing_garbage(self, repo, lab, lasts):
        (repo.home / "link").symlink_to(repo.root / "src")
        spoilt = "! grep -qx 100 src/cost.txt && touch ~/spoilt; test -e ~/spoilt"
        metric = disturbed(repo, "~/link/cost.txt", f"{spoilt} && {lasts}")
        assert IN_PLACE + "the metric took no notice" in lab.begin("--metric", metric).stdout
        assert (repo.home / "slowed").exists()

    def test_copies_that_are_always_slower_are_not_used(self, repo, lab):
        metric = disturbed(repo, "src/cost.txt", "! test -e .git")
        assert IN_PLACE + "a copy of the project measures" in lab.begin("--metric", metric).stdout

    def test_a_pairing_that_was_asked_for_and_is_not_valid_is_refused(self, repo, lab):
        metric = f"head -1 {repo.root}/src/cost.txt"
        refused = lab.begin("--metric", metric, "--pairing", "in-turn", check=False)
        assert refused.returncode == 1
        assert "absolute path. Mend that, or give --pairing in-place" in refused.stderr

    def test_a_metric_that_ignores_the_editable_files_is_warned_of(self, lab):
        assert "Warning: the metric may not depend" in lab.begin("--metric", "echo 5").stdout

    def test_a_metric_that_reads_a_build_which_nothing_renews_is_warned_of(self, repo, lab):
        repo.commit({".gitignore": "out\n"})
        repo.write({"out": "100\n"})
        assert "give --build" in lab.begin("--metric", "cat out").stdout

    @pytest.mark.parametrize(("gate", "warns"), [("true", True), ("python src/l*", False)])
    def test_a_gate_that_ignores_the_editable_files_is_warned_of(self, repo, lab, gate, warns):
        said = repo.iloop("optimize", "x", *FLAGS, "--gate", gate, check=True).stdout
        assert ("Warning: the gate passed in a copy" in said) == warns

    def test_a_candidate_that_works_only_in_the_users_tree_is_measured_there(self, repo, lab):
        lab.begin("--build", "! grep -q GIT src/l* || git rev-parse HEAD")
        result = lab.step({"src/lib.py": "GIT", "src/cost.txt": "90\n"})
        assert result["status"] == "keep"
        assert "measured in place, since in a workspace, the build failed" in result["reason"]
