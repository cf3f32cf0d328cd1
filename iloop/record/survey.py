"""How a work tree differs from its HEAD. A survey reads the user's repository and never writes."""

from __future__ import annotations

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from iloop.record.layout import LOCAL_FOLDER, STATE_FILE, VIEWS_FOLDER
from iloop.record.project import Project
from iloop.system import files, stored
from iloop.system.git import Git

# What tools leave behind. It is never anybody's work, whether or not git ignores it.
_CACHE_FOLDERS = {
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".venv",
    "node_modules",
    ".git",
    VIEWS_FOLDER,
}
_CACHE_ENDINGS = (".pyc", ".swp", ".swo", "~", ".DS_Store", files.TEMPORARY)
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}
_READ_UP_TO = 8 * files.MEGABYTE


@dataclass
class Survey:
    head: str = stored.key("head", "")
    # These two map a path to a signature that changes when the file does.
    modified: dict[str, str] = stored.key("modified", factory=dict)
    untracked: dict[str, str] = stored.key("untracked", factory=dict)
    ignored: list[str] = stored.key("ignored", factory=list)
    """Files, and folders with a trailing slash."""

    @property
    def dirty(self) -> dict[str, str]:
        return {**self.untracked, **self.modified}


def take(project: Project, limit: int | None = None) -> Survey:
    """Outside git every file is untracked; `limit` then bounds how many are looked at."""
    survey = Survey()
    if project.git_dir:
        _add_status(survey, project.root, project.prefix, "")
    if not project.git_dir or "" in survey.ignored:
        found = islice(walk(project.root), limit)
        return Survey(untracked={path: by_time(project.root / path) for path in found})
    return survey


def _add_status(survey: Survey, folder: Path, strip: str, prepend: str) -> None:
    options = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uall"]
    for record in Git(folder).records("status", *options, "--ignored=matching", "."):
        kind = record[0]
        if record.startswith("# branch.oid ") and not prepend:
            survey.head = record.split()[2].replace("(initial)", "")
        if kind not in _FIELDS_BEFORE_PATH:
            continue
        inner = record.split(" ", _FIELDS_BEFORE_PATH[kind])[-1][len(strip) :]
        path = prepend + inner
        if kind == "!":
            survey.ignored.append(path)
        elif is_tool_cache(path):
            continue
        elif (kind != "?" or inner.endswith("/")) and _is_repository(folder / inner):
            _add_status(survey, folder / inner, "", path.rstrip("/") + "/")
        elif kind == "?":
            survey.untracked[path] = by_time(folder / inner)
        else:
            survey.modified[path] = by_content(folder / inner)


def tracked(folder: Path) -> Iterator[str]:
    """The files of a repository and of those nested in it."""
    git = Git(folder)
    untracked = git.records("ls-files", "-zo", "--exclude-standard")
    nested = [path for path in untracked if path.endswith("/")]
    for record in git.records("ls-files", "-z", "--stage"):
        path = record.partition("\t")[2]
        if record.startswith("160000"):
            nested.append(f"{path}/")
        else:
            yield path
    for path in nested:
        if _is_repository(folder / path):
            yield from (path + inner for inner in tracked(folder / path))


def committed_between(project: Project, before: Survey, after: Survey) -> list[str]:
    """The files that differ between two HEADs."""
    if before.head == after.head:
        return []
    git = Git(project.root)
    # An old HEAD may have been rewritten and collected since; then every file counts.
    nothing = git.text("hash-object", "-t", "tree", "--stdin")
    old = git.maybe("rev-parse", "-q", "--verify", f"{before.head}^{{tree}}") or nothing
    new = git.maybe("rev-parse", "-q", "--verify", f"{after.head}^{{tree}}") or nothing
    return git.records("diff-tree", "-r", "-z", "--name-only", "--relative", old, new)


def changed_since(project: Project, before: Survey, path: str) -> bool:
    """Whether a dirty file has changed on disk since a survey. Staging it is no change."""
    if path in before.modified:
        return before.modified[path] != by_content(project.root / path)
    return before.untracked.get(path) != by_time(project.root / path)


def walk(root: Path, folder: str = "") -> Iterator[str]:
    with suppress(OSError), os.scandir(root / folder) as entries:
        for entry in sorted(entries, key=lambda each: each.name):
            path = folder + entry.name
            if is_tool_cache(path):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from walk(root, f"{path}/")
            else:
                yield path


def is_tool_cache(path: str) -> bool:
    if STATE_FILE in path or f"{LOCAL_FOLDER}/" in f"{path}/":
        return True
    return path.endswith(_CACHE_ENDINGS) or not _CACHE_FOLDERS.isdisjoint(path.split("/"))


def _is_repository(path: Path) -> bool:
    return not path.is_symlink() and os.path.exists(path / ".git")


def by_time(path: Path) -> str:
    try:
        status = path.lstat()
    except OSError:
        return "gone"
    return f"{status.st_size}@{status.st_mtime_ns}"


def by_content(path: Path) -> str:
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _READ_UP_TO:
            return f"{status.st_size}:{status.st_mode:o}:{zlib.crc32(path.read_bytes())}"
    return by_time(path)
