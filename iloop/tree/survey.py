"""How a work tree differs from its HEAD. A survey reads the user's repository and never writes."""

from __future__ import annotations

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from iloop.record.layout import LOCAL_FOLDER, STATE_FILE, VIEWS_FOLDER
from iloop.record.project import Project
from iloop.system import files, git, places, stored
from iloop.system.git import Git
from iloop.system.quick import dataclass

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
# Where Claude Code puts the work trees of other conversations and of subagents.
_CLAUDES_WORK_TREES = ".claude/worktrees"
_FOREIGN_ENDINGS = tuple(f"/{name}" for name in (VIEWS_FOLDER, LOCAL_FOLDER, _CLAUDES_WORK_TREES))
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}
_STATUS_OPTIONS = (
    "--porcelain=v2",
    "-z",
    "--branch",
    "--no-ahead-behind",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
    "--ignore-submodules=none",
)
_SUBMODULE = "160000"
_READ_UP_TO = 8 * files.MEGABYTE


@dataclass
class Survey:
    head: str = stored.key("head", "")
    # These two map a path to a signature that changes when the file does.
    modified: dict[str, str] = stored.key("modified", factory=dict)
    untracked: dict[str, str] = stored.key("untracked", factory=dict)
    ignored: list[str] = stored.key("ignored", factory=list)
    """Files, and folders with a trailing slash."""
    nested_heads: dict[str, str] = stored.key("nested_heads", factory=dict, omit_if_empty=True)
    """The HEADs of nested repositories, except submodules that are just as recorded."""
    is_partial: bool = stored.key("partial", False, omit_if_empty=True)
    """Whether there may be more files than were looked at."""

    @property
    def dirty(self) -> dict[str, str]:
        return {**self.untracked, **self.modified}


def take(project: Project, limit: int | None = None, earlier: Survey | None = None) -> Survey:
    """Covers the whole work tree, with paths that start at the project's root.

    Outside git every file is untracked; `limit` then bounds how many are looked at. In git, the
    untracked files of an `earlier` survey are not looked at again, and keep their signatures.
    """
    survey = Survey()
    if project.git_dir:
        survey.head = _add_status(survey, project, "", earlier or Survey())
    is_ignored = project.prefix and any(map(_holds_project, survey.ignored))
    if is_ignored or not project.git_dir:
        found = islice(walk(project.root), limit)
        untracked = {path: by_time(project.root / path) for path in found}
        return Survey(untracked=untracked, is_partial=len(untracked) == limit)
    return survey


def _holds_project(entry: str) -> bool:
    return not entry.strip("./") and entry.endswith("/")


def _add_status(survey: Survey, project: Project, repository: str, earlier: Survey) -> str:
    """Add the status of the repository at this path from the top. Returns its HEAD."""
    folder = f"{project.top}/{repository}"
    records = Git(Path(folder)).records("status", *_STATUS_OPTIONS)
    # There may be very many of these two kinds, so they take the shortest way.
    untracked = _own(folder, [record[2:] for record in records if record[0] == "?"])
    ignored = _own(folder, [record[2:] for record in records if record[0] == "!"])
    survey.ignored += _from_root(project, repository, ignored)
    nested = []
    for name, path in zip(untracked, _from_root(project, repository, untracked)):
        if path in earlier.untracked:
            survey.untracked[path] = earlier.untracked[path]
        elif is_tool_cache(path):
            continue
        elif name[-1] == "/":
            nested.append(name)
        else:
            survey.untracked[path] = by_time(folder + name)
    head = ""
    for record in (each for each in records if each[0] not in "?!"):
        if record.startswith("# branch.oid "):
            head = record.split()[2].replace("(initial)", "")
        if record[0] not in _FIELDS_BEFORE_PATH:
            continue
        name = record.split(" ", _FIELDS_BEFORE_PATH[record[0]])[-1]
        path = project.from_root(repository + name)
        if is_tool_cache(path):
            continue
        if is_repository(Path(folder + name)):
            nested.append(f"{name}/")
        else:
            survey.modified[path] = by_content(Path(folder + name))
    for name in nested:
        if is_repository(Path(folder + name)):
            survey.nested_heads[repository + name] = _add_status(
                survey, project, repository + name, earlier
            )
    return head


def _from_root(project: Project, repository: str, names: list[str]) -> list[str]:
    if repository == project.prefix == "":
        return names
    return [project.from_root(repository + name) for name in names]


def tracked(project: Project, repository: str = "") -> Iterator[str]:
    """The files of the work tree, and of the repositories nested in it."""
    folder = f"{project.top}/{repository}"
    nested = []
    for record in Git(Path(folder)).records("ls-files", "-zto", "--stage", "--exclude-standard"):
        path = record.partition("\t")[2]
        if record.startswith("?"):
            if record.endswith("/"):
                nested += _own(folder, [record[2:]])
        elif record.startswith(_SUBMODULE, 2):
            nested.append(f"{path}/")
        else:
            yield project.from_root(repository + path)
    for path in nested:
        if is_repository(project.top / repository / path):
            yield from tracked(project, repository + path)


def committed_between(project: Project, before: Survey, after: Survey) -> list[str]:
    """The files that differ between two surveys' HEADs, those of nested repositories included."""
    paths = []
    if before.head != after.head:
        paths += _differing(project, "", before.head, after.head)
    moved = {path.rstrip("/") + "/" for path in paths if is_repository(project.top / path)}
    paths = [path for path in paths if f"{path}/" not in moved]
    for nested in sorted({*moved, *before.nested_heads, *after.nested_heads}):
        old = nested_head(project, before, nested)
        new = nested_head(project, after, nested)
        if old and new and old != new and is_repository(project.top / nested):
            paths += _differing(project, nested, old, new)
    return [project.from_root(path) for path in paths]


def nested_head(project: Project, survey: Survey, nested: str) -> str | None:
    if nested in survey.nested_heads:
        return survey.nested_heads[nested]
    return Git(project.top).resolve(f"{survey.head}:{nested.rstrip('/')}")


def _differing(project: Project, repository: str, before: str, after: str) -> list[str]:
    repo = Git(project.top / repository)
    # An old HEAD may have been rewritten and collected since. The empty tree then stands for it.
    trees = [
        repo.resolve(f"{commit}^{{tree}}") or repo.text("hash-object", "-t", "tree", "--stdin")
        for commit in (before, after)
    ]
    names = repo.records("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", *trees)
    return [repository + name for name in names]


def changed_since(project: Project, before: Survey, path: str) -> bool:
    """Whether a dirty file has changed on disk since a survey. Staging it is no change."""
    if path in before.modified:
        return before.modified[path] != by_content(project.root / path)
    return before.untracked.get(path) != by_time(project.root / path)


def walk(root: Path, folder: str = "") -> Iterator[str]:
    for entry in sorted(own_entries(root / folder), key=lambda each: each.name):
        path = folder + entry.name
        if is_tool_cache(path):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from walk(root, f"{path}/")
        else:
            yield path


def own_entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    """What a folder holds, apart from iloop's own files and other work trees."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if not (is_foreign(entry.path) if is_folder else STATE_FILE in entry.path):
                yield entry


def is_foreign(folder: str) -> bool:
    """Whether a folder in the work tree is another work tree, or iloop's own."""
    if folder.endswith(_FOREIGN_ENDINGS) or (folder.endswith("/iloop") and folder in _our_places()):
        return True
    if not os.path.isfile(f"{folder}/.git"):
        return False
    found = git.locate(Path(folder))
    return bool(found and found.top == Path(folder) and found.own_git_dir != found.git_dir)


def is_in_foreign_folder(project: Project, file: Path) -> bool:
    folders = takewhile(lambda folder: folder != project.top, file.parents)
    return any(is_foreign(str(folder)) for folder in folders)


def _our_places() -> list[str]:
    return [os.path.realpath(place) for place in (places.cache(), places.state())]


def _own(folder: str, names: list[str]) -> list[str]:
    """Those of the names from git that are the project's. `folder` ends in a slash."""
    inside = (f"{place}/" for place in _our_places() if place.startswith(folder))
    foreign = tuple(place.removeprefix(folder) for place in inside)
    return [
        name
        for name in names
        if not (name.startswith(foreign) or f"{_CLAUDES_WORK_TREES}/" in name)
        and not (name[-1] == "/" and is_foreign(folder + name[:-1]))
    ]


def is_tool_cache(path: str) -> bool:
    if STATE_FILE in path or f"{LOCAL_FOLDER}/" in f"{path}/":
        return True
    return path.endswith(_CACHE_ENDINGS) or not _CACHE_FOLDERS.isdisjoint(path.split("/"))


def is_repository(path: Path) -> bool:
    """A linked work tree does not count, since it is no part of the project around it."""
    return not path.is_symlink() and os.path.exists(path / ".git") and not is_foreign(str(path))


def is_under(path: str, entries: set[str]) -> bool:
    """Whether a path is one of a survey's ignored entries, or lies in one."""
    return not entries.isdisjoint(entries_above(path))


def entries_above(path: str) -> list[str]:
    """The path and each of its folders, as a survey writes them."""
    return [path, *(f"{folder}/" for folder in Path(path).parents)]


def by_time(path: str | Path) -> str:
    """A signature of a file's size and modification time."""
    try:
        status = os.lstat(path)
    except OSError:
        return "gone"
    return f"{status.st_size}@{status.st_mtime_ns}"


def by_content(path: Path) -> str:
    """A signature that stays the same if a small file is only touched."""
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _READ_UP_TO:
            return f"{status.st_size}:{status.st_mode:o}:{zlib.crc32(path.read_bytes())}"
    return by_time(path)
