"""Parsing a slash command's arguments: options at either end, and verbatim text between them."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from iloop.system import settings
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import Option

# Editors and chat programs turn -- into a dash, and straight quotes into curly ones.
_DASHES = r"\-‐‑‒–—―−"
_QUOTE_FAMILIES = ['"“”„‟«»', "'‘’‚‛"]
_TO_STRAIGHT = {ord(mark): family[0] for family in _QUOTE_FAMILIES for mark in family}
# A flag such as `--max-iterations`, `—verify` or `--name=`.
_FLAG = re.compile(
    rf"(?<!\S)(?P<dashes>[{_DASHES}]{{1,3}})(?P<name>[A-Za-z][{_DASHES}\w]*)"
    r"(?P<equals>=|(?=\s|\Z))"
)
# An option's value, with a group for each form: "double", 'single', “curly” or bare.
_VALUE = re.compile(
    r"""(?:"((?:\\.|[^"\\])*)"|'(.*?)'|([“”„‟«].*?[“”»"]|[‘’‚‛].*?[‘’'])|(\S+))(?=\s|\Z)""",
    re.DOTALL,
)
_SPACE = re.compile(r"\s*")
# After a single hyphen, a shorter name is text, such as the `-max` of some command, not a typo.
_MIN_SINGLE_HYPHEN_NAME = 6
_EXCERPT_LENGTH = 40


class Arguments(NamedTuple):
    text: str
    values: dict[str, Any]
    unread: list[str]
    """Known flags in the middle of unquoted text, which were left as part of the text."""


class _TypedOption(NamedTuple):
    flag: str
    option: Option | None
    """None if the flag is misspelt."""
    value: str | None
    suggestion: str | None


def parse(line: str, options: list[Option]) -> Arguments:
    scanner = _Scanner(line.strip(), options)
    leading, start = scanner.options_at(0)
    unread = []
    if quoted := scanner.quoted_text(start):
        task, end = quoted
    else:
        task, end = scanner.bare_text(start)
        names = [_name(flag) for flag in _FLAG.finditer(task)]
        unread = [f"--{name}" for name in names if name in scanner.options]
    trailing, _ = scanner.options_at(end)
    values: dict[str, Any] = {}
    for typed in leading + trailing:
        _store(typed, values)
    return Arguments(task, values, unread)


def _store(typed: _TypedOption, values: dict[str, Any]) -> None:
    """Validate an option and add its value to `values`."""
    option = typed.option
    if not option:
        raise IloopError(Problem.UNKNOWN_OPTION, flag=typed.flag, meant=typed.suggestion)
    written = typed.value
    if written is None:
        if option.metavar:
            raise IloopError(Problem.NO_VALUE, flag=option.flag, usage=option.usage)
        written = "true"
    try:
        value = option.kind.parse(written)
    except ValueError as error:
        raise IloopError(Problem.BAD_VALUE, what=option.flag, why=error) from None
    if option.kind.many:
        values.setdefault(option.key, []).append(value)
    elif values.setdefault(option.key, value) != value:
        raise IloopError(Problem.GIVEN_TWICE, flag=option.flag)


def _name(flag: re.Match[str]) -> str:
    return re.sub(f"[{_DASHES}]", "-", flag["name"])


def _quote_family(char: str) -> str | None:
    """All the quotation marks that are interchangeable with `char`, the straight one first."""
    for family in _QUOTE_FAMILIES:
        if char and char in family:
            return family
    return None


class _Scanner:
    def __init__(self, line: str, options: list[Option]) -> None:
        self.line = line
        self.options = {option.flag.removeprefix("--"): option for option in options}

    def options_at(self, position: int) -> tuple[list[_TypedOption], int]:
        """The consecutive options that begin at this position, and where they end."""
        found = []
        position = self._skip_space(position)
        while parsed := self._option_at(position):
            typed, end = parsed
            found.append(typed)
            position = self._skip_space(end)
        return found, position

    def quoted_text(self, start: int) -> tuple[str, int] | None:
        """The task without its quotes, and where it ends. None unless the whole task is quoted."""
        family = _quote_family(self.line[start : start + 1])
        if not family:
            return None
        straight = family[0]
        unescaped_quote = re.compile(rf"(?<!\\)[{family}]")
        depth = 0  # Of quotations inside the task.
        for mark in unescaped_quote.finditer(self.line, start + 1):
            before = self.line[mark.start() - 1]
            after = self.line[mark.end() : mark.end() + 1]
            ends_word = not after.strip()
            if ends_word and self._only_options_from(mark.end()):
                task = self.line[start + 1 : mark.start()]
                return task.replace(f"\\{straight}", straight), mark.end()
            if (before.isspace() or before in "([{=") and not ends_word:
                depth += 1
            elif not after.isalnum():  # Otherwise it is an apostrophe.
                depth -= 1
                if depth < 0:
                    self._refuse_stray_options(mark.end())
                    return None  # The text merely begins with a quotation.
        return None

    def bare_text(self, start: int) -> tuple[str, int]:
        """The text up to the options that end the line, and where those begin."""
        position = start
        while flag := _FLAG.search(self.line, position):
            _, end = self.options_at(flag.start())
            if end == len(self.line):
                return self.line[start : flag.start()].rstrip(), flag.start()
            position = max(end, flag.end())
        return self.line[start:], len(self.line)

    def _option_at(self, position: int) -> tuple[_TypedOption, int] | None:
        """The known or misspelt option at this position, and where it ends."""
        flag = _FLAG.match(self.line, position)
        if not flag:
            return None
        name = _name(flag)
        option = self.options.get(name)
        if flag["dashes"] == "-":
            if len(name) < _MIN_SINGLE_HYPHEN_NAME:
                return None
            option = None  # `-verify` is reported as a typo for `--verify`.
        suggestion = settings.nearest(name.lower().replace("_", "-"), self.options)
        intended = option or self.options.get(suggestion or "")
        if not intended:
            return None
        value = None
        end = flag.end()
        if flag["equals"] or intended.metavar:
            value, end = self._value_at(end, attached=bool(flag["equals"]))
        return _TypedOption(flag["dashes"] + flag["name"], option, value, suggestion), end

    def _refuse_stray_options(self, position: int) -> None:
        """Raise if what follows a quoted task begins like an option, since it was meant as one."""
        found, end = self.options_at(position)
        if not found and not self.line.startswith("--", end):
            return
        for typed in found:
            _store(typed, {})  # An error about one of these is more specific.
        raise IloopError(Problem.STRAY_WORDS, words=self.line[end : end + _EXCERPT_LENGTH])

    def _only_options_from(self, position: int) -> bool:
        _, end = self.options_at(position)
        return end == len(self.line)

    def _value_at(self, position: int, *, attached: bool) -> tuple[str | None, int]:
        """The value after a flag, if any, and where it ends. `attached` means `--flag=value`."""
        start = position
        if not attached:
            start = self._skip_space(position)
            next_flag = _FLAG.match(self.line, start)
            if next_flag and next_flag["dashes"] != "-":
                return None, position
        match = _VALUE.match(self.line, start)
        if not match:
            return None, position
        double, single, curly, bare = match.groups()
        if double is not None:
            return double.replace('\\"', '"'), match.end()
        if single is not None:
            return single, match.end()
        if curly is not None:
            return curly[1:-1].translate(_TO_STRAIGHT), match.end()
        if _quote_family(bare[0]) and self.line.count(bare[0], start) == 1:
            raise IloopError(Problem.OPEN_QUOTE, words=bare[:_EXCERPT_LENGTH])
        return bare, match.end()

    def _skip_space(self, position: int) -> int:
        if space := _SPACE.match(self.line, position):
            return space.end()
        return position
