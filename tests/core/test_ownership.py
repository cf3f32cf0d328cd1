"""A campaign owns only its own, and a work tree has one loop."""

import shutil

import pytest

from iloop import prompts
from tests.harness.lab import FLAGS, TYPED, Lab
from tests.harness.terminal import wait_for
from tests.harness.user import DONE, Session, Workspace

SIZE = ["--name", "size", "--edit", "src/**", "--metric", "sh size.sh"]


def package(repo, name):
    space = Workspace(repo.root / name, repo.home)
    lab = Lab(space)
    repo.git("add", ".")
    repo.git("commit", "-qm", name)
    return lab


@pytest.fixture
def two_campaigns(repo, lab):
    repo.commit({"src/size.txt": "50\n", "size.sh": "cat src/size.txt\n"})
    lab.begin()
    repo.iloop("optimize", "smaller", *SIZE, check=True)
    lab.costs(90)


@pytest.mark.parametrize(("size", "left"), [("60", "50"), ("40", "40")])
def test_one_campaign_neither_undoes_nor_takes_anothers_keep(repo, lab, two_campaigns, size, left):
    repo.write({"src/size.txt": f"{size}\n"})
    repo.iloop("step", "size")
    assert (lab.cost, repo.read("src/size.txt")) == ("90", f"{left}\n")
    assert "cost.txt" not in repo.iloop("show", "1", "size").stdout
    assert lab.costs(95)["status"] == "discard"
    assert (lab.cost, repo.read("src/size.txt")) == ("90", f"{left}\n")
    repo.iloop("land", "lab", check=True)
    assert repo.git("diff", "--name-only", "HEAD~", "HEAD") == "src/cost.txt"


@pytest.mark.parametrize("which", ["best", "baseline"])
def test_restoring_one_campaign_leaves_anothers_keep(repo, lab, two_campaigns, which):
    repo.iloop("restore", which, "size", check=True)
    assert lab.cost == "90"


def test_sibling_packages(repo, screen):
    one = package(repo, "one")
    two = package(repo, "two")
    one.begin()
    for refused in (two.begin(check=False), two.space.iloop("clean", "--yes")):
        assert refused.returncode == 1
        assert refused.stderr == screen
    two.begin("--name", "other")
    two.space.write({"src/cost.txt": "80\n"})
    two.space.iloop("step", check=True)
    assert one.costs(90)["status"] == "keep"
    one.space.iloop("clean", "--yes", check=True)
    repo.iloop("land", "other", check=True)
    one.space.iloop("restore", "baseline", "other", check=True)
    assert (one.cost, two.cost) == ("90", "100")


@pytest.mark.parametrize("where", [".", ".."])
def test_git_init_after_the_start(folder, where):
    space = Workspace(folder.root / "inner", folder.home)
    lab = Lab(space)
    lab.begin()
    space.git("init", "-q", where)
    space.git("add", "-A")
    space.git("commit", "-qm", "first")
    assert not [name for name in space.git("ls-files").split() if "iloop" in name]
    lab.begin()
    assert lab.costs(90)["status"] == "keep"
    space.git("clean", "-fdxq")
    space.iloop("land", "lab", check=True)
    assert space.git("show", "HEAD:./src/cost.txt") == "90"
    assert "baseline" in space.iloop("log", "lab").stdout.splitlines()[1]


def test_a_task_loop_goes_on_when_the_model_makes_a_repository(folder):
    folder.write({"keep.txt": "a"})
    session = Session(folder)
    session.start("x --protect keep.txt")
    folder.git("init", "-q")
    folder.write({"keep.txt": "b"})
    assert "keep.txt" in session.stop().shown
    assert folder.read("keep.txt") == "a"
    session.stop(DONE)
    last = folder.status["last"]
    assert (last["reason"], last["iteration"]) == ("done", 2)


def test_keeps_made_in_a_worktree_that_is_gone_are_brought_along(repo, lab, screen):
    repo.git("worktree", "add", "-q", "--detach", "../away")
    away = Workspace(repo.root.parent / "away", repo.home)
    away.iloop("optimize", "make it cheaper", *FLAGS, check=True)
    away.write({"src/cost.txt": "80\n"})
    away.iloop("step", check=True)
    shutil.rmtree(away.root)
    assert lab.begin().stdout == screen
    assert lab.costs(90)["status"] == "discard"
    assert lab.cost == "80"


def test_a_work_tree_has_one_loop_from_whichever_folder(repo, session, screen):
    inner = package(repo, "one").space
    owner = Session(inner)
    owner.start("first --protect notes.txt")
    assert session.start("second").shown == screen
    assert repo.status["loop"]["task"] == "first"
    assert session.edit("one/notes.txt").denied == prompts.DENIED_TO_OTHERS.format(path="notes.txt")
    assert not session.edit("one/bench.sh").denied
    assert not session.stop().told
    repo.iloop("pause", check=True)
    assert not session.edit("one/notes.txt").denied
    assert session.command("resume").told
    assert inner.state["iteration"] == 1
    assert session.stop().told
    assert inner.state["iteration"] == 2
    assert repo.iloop("cancel", check=True).stdout == screen
    assert not inner.state_file.exists()
    owner.start("third")
    assert session.start("fourth --replace").shown == screen
    assert [row["reason"] for row in inner.rows("end")] == ["cancelled", "replaced"]
    assert inner.status["loop"]["task"] == "fourth"


def test_another_conversation_may_edit_all_but_protected_files(repo, lab, session):
    session.command("optimize", TYPED)
    other = Session(repo)
    assert "iloop pause" in other.edit("tests/check.sh").denied
    assert not other.edit("notes.txt").denied


@pytest.mark.parametrize("hook", ["prompt", "session-start"])
@pytest.mark.parametrize("asked_from", [".", "one"])
def test_hooks_recover_in_a_subfolder_of_a_linked_worktree(repo, hook, asked_from):
    package(repo, "one")
    repo.git("worktree", "add", "-q", "--detach", "../linked")
    space = Workspace(repo.root.parent / "linked/one", repo.home)
    held = (
        "grep -q 100 src/cost.* && while test -e hold; do touch held; sleep .1; done; sh bench.sh"
    )
    space.iloop("optimize", "x", *FLAGS, "--metric", held, "--pairing", "in-place", check=True)
    space.write({"src/cost.txt": "90", "hold": ""})
    step = space.spawn("step")
    wait_for(lambda: space.exists("held"))
    step.kill()
    step.communicate()
    (space.root / "hold").unlink()
    assert not Session(repo).send(hook).shown
    session = Session(Workspace(space.root.parent / asked_from, repo.home))
    assert "lab" in session.send(hook).shown
    assert space.read("src/cost.txt") == "90"
