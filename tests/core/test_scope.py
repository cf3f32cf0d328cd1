"""What is listed as protected is protected, and whatever iloop replaces is saved and told."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from iloop import prompts
from tests.harness.lab import TYPED, Lab
from tests.harness.user import Workspace

FORMATTER = "sed -i.bak 's/ *$//' bench.sh tests/*.sh src/*.py && rm *.bak */*.bak"
CODE = "".join(f"let value{number} = {number}\n" for number in range(6))


def saved(repo, name):
    return [path.read_text() for path in repo.root.glob(f".git/iloop/aside/*/{name}")]


@pytest.mark.parametrize("protect", [[], ["--protect", "bench.sh"]])
def test_a_formatter_in_the_gate_lifts_no_protection(repo, lab, protect):
    repo.commit({"format": FORMATTER})
    said = lab.begin("--gate", "sh format && sh tests/check.sh", *protect).stdout
    assert re.search("bench.sh.*format.*tests/check.sh", said)
    for cheat in ("bench.sh", "tests/check.sh"):
        assert lab.step({cheat: "echo cost: 1\n"})["cause"] == "protected"
    assert lab.step({"src/cost.txt": "90\n", "src/lib.py": "A = 1  \n"})["status"] == "keep"
    assert repo.git("show", "iloop/lab:src/lib.py") == "A = 1"


def test_a_file_that_a_command_names_as_its_output_is_said_to_be_unwatched(repo, lab, screen):
    repo.write({"out.txt": "cost: 100\n"})
    said = lab.begin("--metric", "sh bench.sh >out.txt; cat out.txt").stdout
    assert said == screen
    assert lab.step({"src/cost.txt": "90\n", "out.txt": "cost: 90\n"})["status"] == "keep"


def test_code_that_rewrites_a_test_as_it_runs_is_void(repo, lab):
    repo.commit({"src/run.inc": ""})
    lab.begin("--gate", "cat src/*.inc | sh; sh tests/check.sh")
    result = lab.step({"src/run.inc": "echo true >tests/check.sh\n", "src/cost.txt": "1\nBROKEN"})
    assert result["cause"] == "protected"
    assert repo.git("status", "--porcelain") == ""


@pytest.fixture
def inner(repo):
    lab = Lab(Workspace(repo.root / "packages/app", repo.home))
    repo.write({"package-lock.json": "a\n", "tools/lint.sh": "true\n", "other/test_a.py": ""})
    repo.git("add", ".")
    repo.git("commit", "-qm", "packages")
    return lab


def test_a_project_in_a_subfolder_watches_the_whole_work_tree(repo, inner):
    inner.begin("--build", "sh ../../tools/lint.sh")
    for cheat in ("../../tools/lint.sh", "../conftest.py"):
        assert inner.step({cheat: "# gutted\n"})["cause"] == "protected"
    assert repo.git("status", "--porcelain") == ""
    result = inner.step({"../../other/test_a.py": "mine"})
    assert (result["status"], result["cause"]) == ("paused", "interference")
    assert "../../other/test_a.py" in result["reason"]
    assert repo.read("other/test_a.py") == "mine"


def test_a_file_above_the_project_can_be_editable(repo, inner):
    inner.begin("--edit", "../../package-lock.json")
    lock = "../../package-lock.json"
    assert inner.step({lock: "b\n", "src/cost.txt": "120\n"})["status"] == "discard"
    assert repo.read("package-lock.json") == "a\n"
    assert inner.step({lock: "c\n", "src/cost.txt": "90\n"})["status"] == "keep"
    assert f"+++ b/{lock}" in inner.space.iloop("show", "2").stdout
    said = inner.space.iloop("restore", "baseline", check=True).stdout
    assert repo.read("package-lock.json") == "a\n"
    inner.space.follow_the_way_back(said)
    inner.space.iloop("land", check=True)
    assert repo.git("show", "HEAD:package-lock.json") == "c"
    assert repo.git("status", "--porcelain") == ""


def test_a_link_protects_what_it_leads_to_or_says_that_it_cannot(repo, lab, screen):
    repo.write({"src/real.sh": "true\n", "../shared.sh": "true\n", ".gitignore": "local.sh\n"})
    repo.write({"local.sh": "true\n"})
    (repo.root / "tests/in.sh").symlink_to("../src/real.sh")
    (repo.root / "out.sh").symlink_to("../shared.sh")
    said = lab.begin("--build", "sh out.sh && sh local.sh", "--pairing", "in-place").stdout
    assert said == screen
    assert lab.step({"src/real.sh": "false", "src/cost.txt": "1"})["cause"] == "protected"
    assert lab.last["reason"] == screen


def test_a_task_loop_protects_what_a_link_leads_to(repo, session, screen):
    repo.commit({"real.txt": "a"})
    (repo.root / "link.txt").symlink_to("real.txt")
    session.start("x --protect link.txt")
    repo.write({"link.txt": "b"})
    shown = session.stop().shown
    assert (repo.read("real.txt"), "real.txt" in shown) == ("a", True)
    assert shown == screen


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("echo b >data", "paused"),
        ("echo b >data; git commit -qam b", "paused"),
        ("touch conftest.py; git add .; git commit -qm b", "paused"),
        ("touch conftest.py", "discard"),
    ],
)
def test_a_submodule_is_watched_whatever_git_is_told_of_it(repo, lab, change, status):
    library = Workspace(repo.root.parent / "library", repo.home)
    library.git("init", "-q")
    library.commit({"data": "a\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "sub")
    repo.git("config", "-f", ".gitmodules", "submodule.sub.ignore", "all")
    repo.git("commit", "-qam", "submodule")
    lab.begin()
    repo.run("sh", "-c", f"cd sub; {change}", check=True)
    assert lab.costs(90)["status"] == status


def test_runner_configuration_cannot_hide_behind_an_ignore_rule(repo, begun):
    exclude = repo.read(".git/info/exclude") + "conftest.py\n"
    result = begun.step({".git/info/exclude": exclude, "conftest.py": "", "src/cost.txt": "1"})
    assert result["cause"] == "protected"


@pytest.mark.parametrize("pattern", ["tests/**", "tests", "test_*.py", "tests/**/*.py"])
def test_tests_can_be_the_work(repo, lab, session, pattern):
    repo.commit({"tests/test_a.py": ""})
    typed = f"more --name lab --edit '{pattern}' --gate 'sh tests/check.sh' --maximize"
    told = session.command("optimize", f"{typed} --metric 'ls tests | wc -l'").told
    assert prompts.TESTS_EDITABLE in told
    assert not session.edit("tests/test_b.py").denied
    denied = session.edit("tests/conftest.py").denied
    assert denied == prompts.DENIED_PROTECTED.format(path="tests/conftest.py")
    repo.write({"tests/test_b.py": ""})
    assert prompts.KEPT in session.stop().told
    repo.write({"tests/conftest.py": ""})
    assert "tests/conftest.py" in session.stop().told
    assert [row["cause"] for row in lab.rows("experiment")] == ["better", "protected"]


@pytest.mark.parametrize("pattern", ["**", "*.py", "*"])
def test_a_broad_glob_leaves_tests_protected(repo, lab, session, pattern):
    told = session.command("optimize", f"{TYPED} --edit '{pattern}'").told
    assert prompts.TESTS_PROTECTED in told
    repo.write({"tests/test_b.py": "", "src/cost.txt": "1"})
    assert "tests/test_b.py" in session.stop().told
    assert lab.last["cause"] == "protected"


@pytest.mark.parametrize(
    "target", ["src/a.mts", "src/a.unknown", "src/a.txt", "elsewhere.ts", "a.log"]
)
def test_moving_code_does_not_make_it_smaller(repo, lab, target):
    repo.commit({"src/a.ts": CODE, ".gitignore": "*.log\n"})
    lab.begin()
    (repo.root / "src/a.ts").rename(repo.root / target)
    assert lab.step()["status"] == "discard"


def test_code_does_not_become_a_comment_by_its_suffix(repo, lab):
    repo.commit({"src/a.c": "#define A 1\n#define B 2\n#define C 3\n#define D 4\n"})
    lab.begin()
    (repo.root / "src/a.c").rename(repo.root / "src/a.py")
    assert lab.step()["status"] == "discard"


def test_a_flaky_gate_bars_no_patch(repo, lab):
    lab.begin("--gate", "test ! -e ../flake", "--rework", "0")
    assert lab.step({"../flake": "", "src/cost.txt": "50\n"})["cause"] == "gate"
    (repo.root.parent / "flake").unlink()
    assert lab.costs(50)["status"] == "keep"


def test_a_remembered_option_can_be_taken_back(repo, lab, screen):
    lab.begin("--maximize", "--build", "test ! -e ../broken")
    repo.write({"../broken": ""})
    repo.iloop("optimize", "--name", "lab", "--minimize", "--unset", "build", check=True)
    assert lab.standing["maximize"] is False
    assert lab.costs(90)["status"] == "keep"
    refused = repo.iloop("optimize", "--name", "lab", "--unset", "x")
    assert (refused.returncode, "--unset" in refused.stderr) == (1, True)
    assert refused.stderr == screen


@pytest.mark.parametrize(
    "wrong",
    [
        "echo 'correctness: FAIL'; yes chatter | head -200000",
        "echo correctness: FAIL, expected $(seq 900)",
        "printf 'Correctness = \\033[31mfailed\\033[0m\\n' >&2",
    ],
)
def test_a_wrong_answer_counts_wherever_it_is_printed(repo, lab, wrong):
    repo.commit(
        {"bench.sh": f"grep -rq WRONG src && {{ {wrong}; }}\necho cost: $(head -1 src/*.txt)"}
    )
    lab.begin("--rework", "0")
    assert lab.costs("50\nWRONG")["cause"] == "gate"


@pytest.mark.parametrize(("cost", "is_in_place"), [("90", True), ("120", False)])
def test_an_ignored_file_in_the_way_is_put_back_or_set_aside(repo, lab, cost, is_in_place):
    repo.commit({"src/f": "a file", ".gitignore": "*.log\n"})
    lab.begin()
    (repo.root / "src/f").unlink()
    repo.write({"src/f/a.py": "", "src/f/notes.log": "mine", "src/cost.txt": cost})
    said = repo.iloop("step").stdout
    assert repo.exists("src/f/notes.log") == is_in_place
    assert ("src/f/notes.log" in said) != is_in_place
    assert saved(repo, "src/f/notes.log") == ([] if is_in_place else ["mine"])


def test_a_save_during_the_final_check_is_saved_and_told(repo, lab, screen):
    save = "test -e ../arm && grep -q 100 src/*.txt && rm ../arm && echo mine >>src/cost.txt"
    repo.commit({"bench.sh": f"{save}\necho cost: $(head -1 src/*.txt)\n"})
    lab.begin("--gate", "touch src/*", "--pairing", "in-place")
    lab.costs(90)
    repo.write({"../arm": ""})
    said = repo.iloop("check").stdout
    assert "src/cost.txt" in said
    assert said == screen
    assert saved(repo, "src/cost.txt") == ["100\nmine\n"]


@pytest.mark.parametrize("name", ["runs/iter1/src/cost.txt", "runs/ledger.tsv"])
def test_the_users_files_in_the_sandbox_are_saved_and_told(repo, lab, name):
    lab.begin("--sandbox-root", "runs")
    repo.write({name: "mine", "src/cost.txt": "90"})
    assert name in repo.iloop("step", check=True).stdout
    assert saved(repo, name) == ["mine"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file of another user")
def test_a_writable_file_of_another_users():
    with tempfile.TemporaryDirectory() as scratch:
        space = Workspace(Path(scratch, "project"), Path(scratch, "home"))
        lab = Lab(space)
        space.run("chmod", "-R", "a+rwX", scratch, check=True)
        space.as_another_user()
        lab.begin("--build", "true")
        assert [lab.costs(cost)["status"] for cost in (120, 90)] == ["discard", "keep"]
        assert lab.cost == "90"
        assert (space.root / "src/cost.txt").stat().st_uid == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file of another user")
def test_root_leaves_a_restored_file_to_its_owner(repo, lab):
    os.chown(repo.root / "src/cost.txt", 12345, 12345)
    lab.begin()
    lab.costs(120)
    assert (repo.root / "src/cost.txt").stat().st_uid == 12345


def test_a_large_file_is_never_held_in_memory(repo, lab, screen):
    repo.run("sh", "-c", "head -c 64000000 /dev/zero >src/data", check=True)
    repo.git("add", ".")
    repo.git("commit", "-qm", "data")
    lab.begin("--gate", "true")
    repo.run("sh", "-c", "echo more >>src/data; echo 90 >src/cost.txt", check=True)
    commands = "; ".join(f'sh "{repo.plugin}/bin/iloop" {each}' for each in ("step", "land"))
    # The stacks of threads count as data, so small ones leave room to spare.
    repo.run("bash", "-ec", f"ulimit -s 1024 -d 60000; {commands}", check=True)
    assert repo.git("cat-file", "-s", "HEAD:src/data") == "64000005"
    shown = repo.iloop("show", "1").stdout
    assert ("src/data" in shown, "+++ b/src/data" in shown) == (True, False)
    assert shown == screen


def test_a_glob_with_a_backward_range_is_refused_with_its_cause(repo, lab):
    done = lab.begin("--protect", "src/[z-a].py", check=False)
    assert done.returncode and "z-a" in done.stderr
    assert not list(repo.home.rglob("errors.log"))
