"""No copy of the project harms the user's files, misleads a verdict, or fills the disk."""

import os
import sys
from contextlib import contextmanager
from itertools import islice

import pytest

from iloop.evaluate import inventory
from iloop.record.project import Project
from iloop.tree import aside
from tests.harness.lab import FLAGS, Lab
from tests.harness.terminal import wait_for
from tests.harness.user import Workspace

TRAINS = "cp src/cost* model.bin && head -1 model.bin"
COMPILES = "grep -x '[0-9]*' src/cor* >core.tmp && mv core.tmp core.so"
ADDS_UP = "echo $(( $(head -1 src/cost*) + $(cat core.so) ))"
PROPOSES = "cat >/dev/null; echo 90 >src/cost.txt; echo cheaper"
MEGABYTE = 2**20


def with_compiled_core(repo):
    repo.commit({".gitignore": "core.*\n", "src/core": "100\n"})


def with_editable_install(repo):
    repo.commit({".gitignore": ".venv/\n__pycache__/\n", "src/app.py": "COST = 100\n"})
    repo.run(sys.executable, "-m", "venv", "--without-pip", ".venv", check=True)
    install = 'for site in .venv/lib/*/site-packages; do echo "$PWD/src" >"$site/app.pth"; done'
    repo.commit({"dev.sh": install})
    repo.run("sh", "dev.sh", check=True)


def copies_of(repo, name):
    return list((repo.home / ".cache").rglob(name))


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


class TestTheUsersFiles:
    def test_commands_see_only_what_the_user_or_the_model_wrote(self, repo, lab):
        spy = "cat src/cost* >>~/seen"
        lab.begin("--gate", spy, "--metric", f"{spy}; sh bench.sh")
        lab.costs(90)
        assert set(repo.read("../home/seen").split()) == {"100", "90"}

    @pytest.mark.parametrize("place", ["data", "node_modules", ".venv"])
    def test_a_discarded_version_deletes_nothing_of_theirs(self, repo, lab, place):
        repo.commit({".gitignore": f"{place}/\n"})
        repo.write({f"{place}/lib/rows": "mine"})
        lab.begin("--metric", f"! grep -q 120 src/cost* || rm -f {place}/lib/*; sh bench.sh")
        assert lab.costs(120)["value"] == 120
        assert repo.read(f"{place}/lib/rows") == "mine"

    def test_a_worktree_imports_its_own_version_of_an_editable_install(self, repo, lab):
        with_editable_install(repo)
        lab.begin("--metric", ".venv/bin/python -Bc 'import app; print(app.COST)'")
        agent = "cat >/dev/null; echo COST = 90 >src/app.py; echo cheaper"
        repo.iloop("run", "lab", "--worktree", "--max", "1", "--agent", agent)
        assert (lab.last["status"], lab.standing["best"]) == ("keep", 90)
        assert repo.read("src/app.py") == "COST = 100\n"

    def test_a_gate_that_installs_leaves_the_environment_using_their_tree(self, repo, lab):
        with_editable_install(repo)
        metric = ".venv/bin/python -Bc 'import app; print(app.COST)'"
        lab.begin("--gate", "sh dev.sh", "--metric", metric)
        assert lab.step({"src/app.py": "COST = 90\n"})["status"] == "keep"
        repo.write({"src/app.py": "COST = 777\n"})
        assert repo.run("sh", "-c", metric).stdout == "777\n"

    def test_a_worktree_has_its_own_packages_and_their_data(self, repo, lab):
        install = "rm -rf node_modules/*; mkdir -p node_modules/dep; pwd >node_modules/dep/home"
        repo.commit({".gitignore": "node_modules/\ndata/\n", "ci.sh": install})
        repo.write({"data/extra": "5\n"})
        metric = "extra=$(cat data/extra) && echo $(( $(head -1 src/cost*) + extra ))"
        lab.begin("--gate", "sh ci.sh", "--metric", metric)
        repo.iloop("run", "lab", "--worktree", "--max", "1", "--agent", PROPOSES)
        assert (lab.last["status"], lab.standing["best"]) == ("keep", 95)
        assert repo.read("node_modules/dep/home") == f"{repo.root}\n"


class TestVerdicts:
    @pytest.mark.parametrize("builder", ["--gate", "--build", "--metric"])
    def test_whichever_command_builds_each_version_has_its_own(self, repo, lab, builder):
        with_compiled_core(repo)
        commands = {"--metric": ADDS_UP}
        commands[builder] = f"{COMPILES}; {commands.get(builder, '')}"
        lab.begin(*(word for pair in commands.items() for word in pair))
        worse = lab.step({"src/core": "900\n", "src/cost.txt": "90\n"})
        assert (worse["status"], worse["value"]) == ("discard", 990)
        better = lab.step({"src/core": "20\n"})
        assert (better["status"], better["value"]) == ("keep", 120)

    def test_an_output_folder_outside_the_project_is_not_shared(self, repo, lab):
        build = "mkdir -p ~/out; cp src/cost* ~/out/cost"
        lab.begin("--build", build, "--metric", "cat ~/out/cost")
        assert lab.standing["pairing"] == "in-place"
        assert [lab.costs(cost)["status"] for cost in (90, 95)] == ["keep", "discard"]

    @pytest.mark.parametrize("pairing", ["auto", "in-place"])
    def test_an_old_binary_does_not_stand_in_for_broken_source(self, repo, lab, pairing):
        with_compiled_core(repo)
        lab.begin("--build", f"{COMPILES} || true", "--metric", ADDS_UP, "--pairing", pairing)
        result = lab.step({"src/core": "syntax error\n", "src/cost.txt": "90\n"})
        assert result["status"] != "keep"
        assert "core.so" in result["reason"]

    def test_a_metric_with_its_own_python_path_imports_each_version(self, repo, lab):
        with_editable_install(repo)
        repo.commit({"b.py": "import app; print(app.COST + int(open('src/cost.txt').read()))"})
        lab.begin("--metric", "PYTHONPATH=. .venv/bin/python -B b.py")
        result = lab.step({"src/app.py": "COST = 150\n", "src/cost.txt": "90\n"})
        assert (result["status"], result["value"]) == ("discard", 240)

    def test_replaced_data_arrives_in_a_folder_that_the_metric_logs_to(self, repo, lab):
        repo.commit({".gitignore": "data/\n"})
        repo.write({"data/rows": "1\n"})
        metric = "echo ran >>data/log; echo $(( $(head -1 src/cost*) * $(cat data/rows) ))"
        lab.begin("--metric", metric)
        repo.write({"data/rows": "50\n"})
        result = lab.costs(90)
        assert (result["status"], result["value"]) == ("keep", 4500)


class TestTheLastWord:
    def test_what_the_metric_writes_is_the_best_versions(self, repo, lab):
        repo.commit({".gitignore": "model.bin\n"})
        lab.begin("--metric", TRAINS)
        for cost in (90, 95):
            lab.costs(cost)
            assert repo.read("model.bin") == "90\n"
        repo.iloop("check", check=True)
        assert repo.read("model.bin") == "90\n"

    def test_the_holdout_tests_the_candidates_model(self, repo, lab):
        repo.commit({".gitignore": "model.bin\n"})
        lab.begin("--metric", TRAINS, "--holdout", "! grep -q OVERFIT model.bin")
        lab.costs("90\nOVERFIT")
        assert lab.last["cause"] == "holdout"
        assert repo.read("model.bin") == "100\n"

    def test_a_gain_that_only_a_copy_shows_is_not_kept(self, repo, lab, screen):
        flatters = 'test -n "$ILOOP_WORKSPACE" && grep -q 120 src/cost.txt && echo cost: 50'
        repo.commit({"flatters.sh": f"{flatters} || sh bench.sh"})
        lab.begin("--metric", "sh flatters.sh")
        result = lab.costs(120)
        assert (result["status"], result["value"]) == ("discard", 120)
        assert result["reason"] == screen

    def test_an_incumbent_whose_figure_moves_far_is_measured_again(self, repo, lab, screen):
        spoilt = 'test -n "$ILOOP_WORKSPACE" -a -e ~/spoilt && grep -q 100 src/cost.txt'
        repo.commit({"spoilt.sh": f"{spoilt} && echo cost: 900 || sh bench.sh"})
        lab.begin("--metric", "sh spoilt.sh")
        repo.write({"../home/spoilt": ""})
        result = lab.costs(120)
        assert (result["status"], result["value"]) == ("discard", 120)
        assert result["reason"] == screen


@pytest.mark.parametrize("place", [".claude/worktrees/feature", "feature", "src/feature"])
def test_another_work_tree_is_neither_undone_nor_copied_nor_listed(repo, begun, place):
    repo.git("worktree", "add", "-q", place, "-b", "feature")
    theirs = {f"{place}/tests/check.sh": "# theirs\n", f"{place}/tests/test_new.py": "pass\n"}
    repo.write(theirs)
    result = begun.costs(90)
    assert result["status"] == "keep"
    assert "feature" not in str(result)
    assert {path: repo.read(path) for path in theirs} == theirs
    assert not copies_of(repo, "test_new.py")


class TestDisk:
    @pytest.mark.parametrize("fate", ["mv other moved", "rm -rf other"])
    def test_clean_frees_the_copies_of_a_project_that_is_gone(self, repo, lab, fate):
        other = Workspace(repo.root.with_name("other"), repo.home)
        other.write({"secret.txt": "made up"})
        Lab(other).begin()
        assert copies_of(repo, "secret.txt")
        repo.run("sh", "-c", f"cd .. && {fate}", check=True)
        repo.iloop("clean", "--yes", check=True)
        assert not copies_of(repo, "secret.txt")

    def test_clean_frees_those_of_a_start_only_once_it_is_killed(self, repo, lab):
        waits = 'while test -n "$ILOOP_WORKSPACE" -a -e ~/hold; do touch ~/held; sleep .1; done'
        repo.commit({"waits.sh": f"{waits}; sh bench.sh"})
        repo.write({"../home/hold": ""})
        start = repo.spawn("optimize", "less", *FLAGS, "--metric", "sh waits.sh")
        wait_for((repo.home / "held").exists)
        other = Workspace(repo.root.with_name("other"), repo.home)
        other.write({"a": ""})
        other.iloop("clean", "--yes", check=True)
        assert copies_of(repo, "waits.sh")
        start.kill()
        (repo.home / "hold").unlink()
        start.communicate()
        wait_for(lambda: repo.iloop("clean", "--yes") and not copies_of(repo, "waits.sh"))

    def test_a_project_that_comes_back_after_a_clean_gets_a_whole_worktree(self, repo, begun):
        flags = ["run", "lab", "--worktree", "--max", "1", "--agent"]
        repo.iloop(*flags, PROPOSES, check=True)
        away = repo.root.rename(repo.root.with_name("away"))
        other = Workspace(repo.root.with_name("other"), repo.home)
        other.iloop("clean", "--yes", check=True)
        assert not list(repo.home.rglob("bench.sh"))
        away.rename(repo.root)
        repo.iloop(*flags, PROPOSES.replace("90", "80"), check=True)
        assert (begun.last["status"], begun.standing["best"]) == ("keep", 80)

    def test_only_routine_copies_of_a_large_file_are_thinned_out(self, repo):
        project = Project(repo.root)
        for number, routine in enumerate([True, False, *[True] * 6]):
            repo.write({"weights": bytes([number]) * 9 * MEGABYTE})
            aside.save(project, ["weights"], routine=routine)
        left = {copy.read_bytes()[0] for copy in repo.root.glob(".git/iloop/aside/*/weights")}
        assert left == {0, 1, 4, 5, 6, 7}

    def test_a_large_input_is_copied_like_any_other(self, repo, lab):
        repo.commit({".gitignore": "data/\n"})
        repo.write({"data/rows": bytes(30 * MEGABYTE)})
        lab.begin()
        copies = list(repo.home.glob(".cache/iloop/workspaces/*/*/project/data/rows"))
        assert len(copies) == 2
        assert not any(copy.samefile(repo.root / "data/rows") for copy in copies)

    def test_an_input_too_large_to_copy_is_never_linked_into_a_workspace(self, repo, lab):
        repo.commit({".gitignore": "data/\n"})
        repo.write({"data/rows": b""})
        os.truncate(repo.root / "data/rows", 1100 * MEGABYTE)
        lab.begin()
        assert lab.costs(90)["status"] == "keep"
        copies = list(repo.home.glob(".cache/iloop/workspaces/*/*/project/data/rows"))
        assert not any(copy.samefile(repo.root / "data/rows") for copy in copies)
        assert copies or lab.standing["pairing"] == "in-place"  # Some disks can clone it.

    def test_a_loop_of_links_is_copied_as_it_is(self, repo, lab):
        (repo.root / "loop").symlink_to("loop")
        lab.begin()
        assert (lab.costs(90)["status"], lab.standing["pairing"]) == ("keep", "in-turn")

    def test_the_cache_may_lie_inside_the_project(self, repo, lab):
        repo.env["XDG_CACHE_HOME"] = str(repo.root / "cache")
        lab.begin()
        assert [lab.costs(cost)["status"] for cost in (90, 95, 80)] == ["keep", "discard", "keep"]
        assert lab.standing["pairing"] == "in-turn"
        assert len(list((repo.root / "cache").rglob("bench.sh"))) == 2

    def test_a_large_file_that_every_round_of_a_task_rewrites(self, repo, session):
        original = os.urandom(9 * MEGABYTE)
        repo.write({"weights": original})
        session.start("train it")
        for number in range(8):
            repo.write({"weights": os.urandom(9 * MEGABYTE)})
            assert session.stop(f"Trained for {number} more epochs.").told
        assert size_of(repo.root / ".git/iloop") < 7 * 9 * MEGABYTE
        session.command("cancel")
        latest = (repo.root / "weights").read_bytes()
        assert "weights" in repo.iloop("restore", "1").stdout
        assert (repo.root / "weights").read_bytes() == latest
        repo.iloop("restore", "baseline", check=True)
        assert (repo.root / "weights").read_bytes() == original

    def test_a_large_file_that_every_experiment_rewrites(self, repo, lab):
        repo.write({"src/weights": os.urandom(9 * MEGABYTE)})
        original = (repo.root / "src/weights").read_bytes()
        lab.begin()
        for _ in range(8):
            files = {"src/weights": os.urandom(9 * MEGABYTE), "src/cost.txt": "120\n"}
            assert lab.step(files)["status"] == "discard"
        assert (repo.root / "src/weights").read_bytes() == original
        assert size_of(repo.root / ".git/iloop") < 7 * 9 * MEGABYTE


def test_a_sample_of_a_data_set_does_not_list_all_of_it(tmp_path, monkeypatch):
    for number in range(50):
        (tmp_path / str(number)).touch()
    listed = []
    scandir = os.scandir

    @contextmanager
    def counting(folder):
        with scandir(folder) as entries:
            yield (listed.append(entry) or entry for entry in entries)

    monkeypatch.setattr(os, "scandir", counting)
    assert len(list(islice(inventory.walk(tmp_path), 3))) == len(listed) == 3


def test_modified_files_are_found_at_every_depth(folder):
    new = ["-a", "b/c", "b/d/e", "b/d/f/g", "h/[i]/j"]
    folder.write(dict.fromkeys([*new, "b/d/old", "data/x/y", "b/d/data/z", "h/k/.git/l"], ""))
    os.utime(folder.root / "b/d/old", (1, 1))
    (folder.root / "b/link").symlink_to("d")
    found = inventory.modified_since(Project(folder.root), 10**10, ["data", "b/d/data"])
    assert found == sorted([*new, "b/link"])
