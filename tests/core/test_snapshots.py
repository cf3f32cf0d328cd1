"""Snapshots, and the list of tracked files that they start from."""

import shutil

import pytest

from iloop.record import locks
from iloop.record.project import Project
from iloop.tree import survey
from iloop.tree.snapshots import Snapshots


@pytest.mark.parametrize("root", ["", "sub"])
def test_a_snapshot_is_the_same_however_it_was_made(repo, root):
    repo.write({"sub/a": "a", "sub/deep/b": "b", "sub.txt": "c"})
    (repo.root / "sub/a").chmod(0o600)
    project = Project(repo.root / root)
    paths = [project.from_root(path) for path in ("sub/a", "sub/deep/b", "sub.txt", "missing")]
    with locks.tree(project):
        store = Snapshots(project, repo.home / "store")
        whole = store.take(paths)
        assert store.take(paths) == whole == store.compose(store.save_files(paths))
        assert store.files(whole) == Snapshots(project, repo.home / "store").files(whole)

        assert store.changed(whole, store.take(paths[1:])) == paths[:1]
        assert store.take(paths) == whole

        shutil.rmtree(repo.home / "store")
        assert store.take(paths) in Snapshots(project, repo.home / "store")


def test_tracked_files_include_those_of_nested_repositories(repo):
    repo.commit({"own\tfile": ""})
    repo.write({"untracked\tfile": ""})
    for nested in ("submodule", "clone"):
        repo.git("init", "-q", nested)
        repo.write({f"{nested}/file": ""})
        repo.git("-C", nested, "add", "file")
        repo.git("-C", nested, "commit", "-qm", "work")
    repo.git("add", "submodule")
    expected = {*repo.git("ls-files", "-z").split("\0")[:-1], "submodule/file", "clone/file"}
    assert set(survey.tracked(Project(repo.root))) == expected - {"submodule"}
