"""The commands that a loop's model may run without asking, besides the bound ones."""

from __future__ import annotations

import re
import shlex

from iloop.loop.state.loop import Loop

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
