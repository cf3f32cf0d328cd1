"""Which files the model may change, which it may not, and which are not iloop's business."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from iloop.concerns import Concern
from iloop.record.project import Project
from iloop.system import text
from iloop.tree import globs, survey
from iloop.tree.globs import Globs
from iloop.tree.objects import LINK, Files


class Scope:
    """A task's scope. It protects some files, and leaves all the others to the model."""

    minds_other_files = False

    def __init__(self, protect: list[str], any_case: bool) -> None:
        self.protect = Globs(protect, any_case)

    def is_editable(self, path: str) -> bool:
        """Whether a change to the file is an experiment."""
        return False

    def is_protected(self, path: str) -> bool:
        return path in self.protect

    def is_ignored(self, path: str) -> bool:
        return False

    def includes(self, path: str) -> bool:
        """Whether the file is in the snapshots."""
        return self.is_protected(path)

    def names(self, entry: str) -> bool:
        """Whether a file or folder counts even if git ignores it."""
        return self.protect.names(entry)


class Rules(NamedTuple):
    """The first three are globs, and the rest are paths."""

    edit: list[str]
    protect: list[str]
    ignore: list[str]
    adopted: list[str]
    named: list[str]
    """Those that the commands name. A folder ends with a slash."""
    unwatched: list[str]


class CampaignScope(Scope):
    """Tests, their configuration and the files that the commands name are protected by default."""

    minds_other_files = True

    def __init__(self, rules: Rules, any_case: bool) -> None:
        super().__init__(rules.protect, any_case)
        self.edit = Globs(rules.edit, any_case)
        self._adopted = set(rules.adopted)
        self._ignore = Globs(rules.ignore, any_case)
        self._unwatched = set(rules.unwatched)
        self._named = [path for path in rules.named if not path.endswith("/")]
        self._named_files = Globs(map(globs.literal, self._named), any_case)
        self._named_folders = tuple(path for path in rules.named if path.endswith("/"))
        # `latest.java` is no test, whatever the disk makes of case.
        self._tests = globs.built_in(*globs.TESTS, *globs.BENCHMARKS)
        self._benchmarks = globs.built_in(*globs.BENCHMARKS)
        self._runner_configuration = globs.built_in(
            *globs.RUNNER_CONFIGURATION, ignore_case=any_case
        )
        self._exact = {self.edit.fold(_as_path(each)) for each in self.edit.patterns}
        self._editable_tests = Globs(filter(self._asks_for_tests, self.edit.patterns), any_case)
        self._may_match = globs.quick_filter(
            [self.edit, self.protect, self._named_files, self._tests, self._runner_configuration]
        )

    def _asks_for_tests(self, pattern: str) -> bool:
        """True of `tests/**` and `*_test.go`, but not of `**` or `src/`."""
        examples = [re.sub(r"\*+", filler, pattern).strip("/") for filler in ("x", "")]
        examples = [globs.without_upwards(each) for each in examples if each]
        if pattern.startswith("!"):
            return False
        return any(each in self._tests or f"{each}/x" in self._tests for each in examples)

    @property
    def edits_tests(self) -> bool:
        return bool(self._editable_tests.patterns)

    def is_test(self, path: str) -> bool:
        return globs.without_upwards(path) in self._tests

    def may_gain_tests(self, path: str) -> bool:
        """Whether it is protected only for being a test."""
        is_judge = path in self._named_files or path in self.protect or path in self._benchmarks
        is_test = self.is_test(path) and not self.is_runner_configuration(path)
        return is_test and not is_judge and self.is_protected(path)

    def is_runner_configuration(self, path: str) -> bool:
        """Above the project, only what its runner would read: in a parent or a named folder."""
        name = globs.without_upwards(path)
        if name != path and "/" in name and not self._is_ours(path):
            return False
        return name in self._runner_configuration

    def _is_ours(self, path: str) -> bool:
        """Other projects' tests are not protected: undoing a change to them would be meddling."""
        is_above = path.startswith("../")
        return not is_above or path.startswith(self._named_folders) or path in self.edit

    def is_ignored(self, path: str) -> bool:
        return path in self._unwatched or path in self._ignore

    def is_protected(self, path: str) -> bool:
        if path in self.protect:
            return not self.is_ignored(path)
        if not self._is_protected_by_default(path):
            return False
        return not (self._is_exact(path) or self.is_ignored(path))

    def _is_protected_by_default(self, path: str) -> bool:
        if path in self._named_files or self.is_runner_configuration(path):
            return True
        return self.is_test(path) and self._is_ours(path) and path not in self._editable_tests

    def _is_exact(self, path: str) -> bool:
        """Whether --edit gives this very file, and not only a folder of it."""
        return self.edit.fold(path) in self._exact

    def _is_in_edit(self, path: str) -> bool:
        return (path in self.edit or path in self._adopted) and not self.is_ignored(path)

    def is_editable(self, path: str) -> bool:
        return self._is_in_edit(path) and not self.is_protected(path)

    def includes(self, path: str) -> bool:
        if not (self._may_match(path) or path in self._adopted):
            return False
        return self._is_in_edit(path) or self.is_protected(path)

    def withheld(self) -> list[str]:
        """Files that --edit matches, but that are protected because a command names them."""
        unlisted = (path for path in self._named if path not in self.protect)
        return [path for path in unlisted if path in self.edit and self.is_protected(path)]

    def names(self, entry: str) -> bool:
        if entry.endswith("/"):
            return self.edit.names(entry) or self.protect.names(entry)
        return bool(self._may_match(entry)) and (
            self._is_exact(entry)
            or self.protect.names(entry)
            or self.is_runner_configuration(entry)
        )


def _as_path(pattern: str) -> str:
    return os.path.normpath(re.sub(r"\\(.)", r"\1", pattern).lstrip("/"))


class LinkTargets(NamedTuple):
    inside: list[str]
    """The files of the work tree that the links lead to."""
    outside: list[str]
    """The links that lead out of the work tree."""


def follow_links(project: Project, files: Files) -> LinkTargets:
    targets = LinkTargets([], [])
    for path, entry in files.items():
        if entry.mode != LINK or not (project.root / path).exists():
            continue
        target = real_path(project, path)
        if target is None:
            targets.outside.append(path)
        elif (project.root / target).is_file():
            targets.inside.append(target)
        elif not project.root.is_relative_to(os.path.normpath(project.root / target)):
            targets.inside.extend(survey.walk(project.root, f"{target}/"))
    return targets


def real_path(project: Project, path: str) -> str | None:
    """Where a path leads when links are followed; None if that is outside the work tree."""
    return project.relative(Path(os.path.realpath(project.root / path)))


def describe_unwatched(paths: list[str]) -> str:
    if not paths:
        return ""
    return Concern.OUTSIDE_TREE.about(files=text.some(paths, 8))
