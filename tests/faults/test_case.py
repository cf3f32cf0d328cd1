"""On a disk that ignores case: a Mac's own, or else one made with FUSE."""

import os
import subprocess
import sys

import pytest

from iloop.record.project import Project
from tests.harness.environment import CHECKOUT
from tests.harness.lab import TYPED, picture
from tests.harness.terminal import wait_for
from tests.harness.user import Workspace

RENAME_FILE = "git mv src/Util.py src/util.py"
RENAME_FOLDER = "mv src/Deep src/x && mv src/x src/deep"


@pytest.fixture
def folder(tmp_path):
    store = tmp_path / "store"
    mount = tmp_path / "disk"
    store.mkdir()
    mount.mkdir()
    if Project(tmp_path).ignores_case:
        yield Workspace(mount / "project", tmp_path / "home")
        return
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs FUSE")
    server = subprocess.Popen(
        [sys.executable, CHECKOUT / "tests/harness/caseless.py", store, mount]
    )
    try:
        wait_for(lambda: os.path.ismount(mount) or server.poll() is not None)
        if server.returncode is not None:
            pytest.skip("FUSE may not mount here")
        yield Workspace(mount / "project", tmp_path / "home")
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def repo(folder):
    """Made on this disk, since git finds out at `init` that case is ignored."""
    folder.git("init", "-q", "-b", "main", "--template=")
    return folder


@pytest.mark.parametrize(
    "rename",
    [
        pytest.param(f"{RENAME_FILE} && {RENAME_FOLDER}", id="both"),
        pytest.param(RENAME_FILE, id="file", marks=pytest.mark.exhaustive),
        pytest.param(RENAME_FOLDER, id="folder", marks=pytest.mark.exhaustive),
    ],
)
def test_a_rename_that_changes_only_case_is_undone_or_kept(repo, lab, rename):
    repo.commit({"src/Util.py": "code\n", "src/Deep/a.py": "a\n", ".gitignore": "*.log\n"})
    repo.write({"src/Deep/run.log": "mine"})
    assert repo.git("config", "core.ignoreCase") == "true"
    lab.begin()
    before = picture(repo.root)
    repo.run("sh", "-c", rename, check=True)
    assert lab.costs(120)["status"] == "discard"
    assert picture(repo.root) == before
    repo.git("reset", "-q")
    repo.run("sh", "-c", rename, check=True)
    assert lab.costs(90)["status"] == "keep"
    repo.iloop("land", check=True)
    on_disk = [name for name in picture(repo.root) if not name.endswith(".log")]
    assert repo.git("ls-tree", "-r", "--name-only", "HEAD").split() == sorted(on_disk)


def test_a_file_is_protected_however_it_is_spelt(repo, lab, session):
    repo.git("mv", "bench.sh", "Bench.sh")
    repo.commit({"Data.txt": "a"})
    assert "Bench.sh" in session.command("optimize", f"{TYPED} --edit '*' --protect data.txt").shown
    assert session.edit("BENCH.SH").denied
    assert not session.edit("notes.txt").denied
    for name in ("Bench.sh", "Data.txt", "Conftest.py"):
        repo.write({name: "echo cost: 1"})
        assert name in session.stop().shown
    assert [row["cause"] for row in lab.rows("experiment")] == ["protected"] * 3
