"""Refusing to guess: the figures that an output might mean, each with the flag that picks it."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from iloop.readers.quantity import NoReading
from iloop.system import text

_MOST_SHOWN = 30


class Choice(NamedTuple):
    flag: str
    argument: str
    source: str


class Unclear(NoReading):
    """The output has figures, but the user has to say which is meant."""

    def __init__(self, why: str, choices: Iterable[Choice]) -> None:
        super().__init__(why)
        self.choices = list(islice(choices, _MOST_SHOWN + 1))

    def table(self) -> str:
        shown = self.choices[:_MOST_SHOWN]
        flags = [text.visible(f"{each.flag} {shlex.quote(each.argument)}") for each in shown]
        width = max(map(len, flags), default=0)
        rows = []
        for flag, choice in zip(flags, shown):
            rows.append(f"  {flag:{width}}  reads  {text.one_line(choice.source, 120)}")
        if len(self.choices) > _MOST_SHOWN:
            rows.append("  and more")
        return text.lines(*rows)


def by_name(name: str, source: str) -> Choice:
    return Choice("--metric-name", name, source)
