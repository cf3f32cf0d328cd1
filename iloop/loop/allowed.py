"""What a loop's model may run without asking, and which files are kept from it."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from iloop import prompts
from iloop.loop.state.loop import Loop
from iloop.loop.work import work_of
from iloop.record import layout
from iloop.record.project import Project
from iloop.tree import survey

# What a task loop's model may run to see its own work and go back on it. N is an iteration.
WAYS_BACK = ("iloop diff", "iloop log", "iloop show N", "iloop restore N", "iloop restore best")

_READ_ONLY = re.compile(r"iloop (?:(?:status|log|diff|show|ci)(?: [\w./-]+)*|(?:\w+ )?--help)")
# The start of a command, up to a runner whose plain arguments only choose among its tests.
_RUNNER = re.compile(
    r"(?:cd [\w./-]+ && )?(?:[\w./=:-]+ )*?(?:[\w./-]*/)?(?:pytest|unittest|jest|vitest(?: run)?"
    r"|mocha|rspec|ctest|(?:go|cargo|bun|npm|pnpm|yarn) test|cargo nextest run|node --test"
    r"|(?P<goals>(?:mvn|mvnw|gradle|gradlew)(?: -\w+)* test))(?= |$)"
)
_CHOOSING_FLAGS = ("-k", "-t", "-g", "-R", "-run", "--grep", "--tests", "--test", "--filter")
_HARMLESS_FLAG = re.compile(r"--|-[qvxs]+|--tb=\w+|-(?:Dtest|run|-test-name-pattern)=.+")
_PLAIN = re.compile(r"""(?:[\w ./:=,-]|'[^'\n]*'|"[^"\n$`\\!]*")*""")


def is_read_only(command: str) -> bool:
    return bool(_READ_ONLY.fullmatch(command))


def is_binding(command: str) -> bool:
    """Whether it is one call of iloop that sets commands, with nothing for a shell to run."""
    words = re.sub(r"\\\n|\*", " ", command)
    return bool(re.match(r"iloop (?:verify|optimize) ", words) and _PLAIN.fullmatch(words))


def is_way_back(loop: Loop, command: str) -> bool:
    return not loop.bindings and re.sub(r" (?:\d+|baseline)$", " N", command) in WAYS_BACK


def is_part_of_a_suite(loop: Loop, command: str) -> bool:
    """Whether it is a bound suite's runner, with arguments that only choose some tests."""
    for bound in loop.commands:
        runner = _RUNNER.match(bound)
        if not (runner and command.startswith(f"{runner[0]} ")):
            continue
        rest = command[runner.end() :]
        words = shlex.split(rest) if _PLAIN.fullmatch(rest) else []
        # A bound flag that takes a value, such as --junitxml, must not be given another.
        own_flags = {word for word in bound.split() if re.fullmatch(r"-.+=.*", word)}
        if words and all(
            word in own_flags
            or _only_chooses(word, takes_name=before in _CHOOSING_FLAGS or not runner["goals"])
            for before, word in zip(["", *words], words)
        ):
            return True
    return False


def _only_chooses(word: str, *, takes_name: bool) -> bool:
    if word.startswith("-"):
        return word in _CHOOSING_FLAGS or bool(_HARMLESS_FLAG.fullmatch(word))
    return takes_name and not word.startswith(("/", "@")) and ".." not in word.split("/")


def denial(project: Project, loop: Loop, seen_as: Project, file: Path) -> str | None:
    """Why the loop's model may not edit a file. It may work in a copy of the project."""
    if why := denial_to_read(project, loop, seen_as, file):
        return why
    path = seen_as.relative(Path(os.path.realpath(file)))
    return work_of(project, loop).denial(path) if path else None


def denial_in_pause(project: Project, loop: Loop, file: Path) -> str | None:
    """Why the model may not edit a file during a pause of iloop's own making."""
    path = project.relative(Path(os.path.realpath(file)))
    if not path or is_own_notes(project, loop, file):
        return denial_to_read(project, loop, project, file)
    if loop.bindings or _protects(project, loop, path):
        return prompts.DENIED_IN_PAUSE.format(path=path)
    return None


def denial_to_read(project: Project, loop: Loop, seen_as: Project, file: Path) -> str | None:
    real = Path(os.path.realpath(file))
    if any(real.is_relative_to(each) for each in held_out(project, loop, seen_as)):
        return prompts.DENIED_HELD_OUT.format(path=seen_as.relative(real) or real)
    return None


def denial_to_others(project: Project, loop: Loop, file: Path) -> str | None:
    """Why another conversation may not edit a file."""
    real = Path(os.path.realpath(file))
    path = project.relative(real)
    if not path or survey.is_in_foreign_folder(project, real):
        return None
    if _protects(project, loop, path):
        return prompts.DENIED_TO_OTHERS.format(path=path)
    return None


def is_own_notes(project: Project, loop: Loop, file: Path) -> bool:
    """False if the notes have been replaced by a link to some other file."""
    return Path(os.path.realpath(file)) == work_of(project, loop).own_notes()


def held_out(project: Project, loop: Loop, seen_as: Project) -> list[Path]:
    """The files and folders that the model may not read, with their copies."""
    if not loop.has_holdout:
        return []
    work = work_of(project, loop)
    paths = [Path(os.path.normpath(project.root / path)) for path in work.held_out_files()]
    inside = [path for path in paths if path.is_relative_to(project.top)]
    tops = {tree.top for tree in (seen_as, *project.in_every_work_tree())}
    paths += [top / path.relative_to(project.top) for top in tops for path in inside]
    paths += work.held_out_records()
    return sorted({path.resolve() for path in (*paths, layout.held_out())})


def _protects(project: Project, loop: Loop, path: str) -> bool:
    tracker = work_of(project, loop).tracker()
    return bool(tracker and tracker.scope.is_protected(path))
