"""YAML settings files. Scalars stay text, so that `007` and `no` mean what was typed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

from iloop.system.errors import IloopError, Problem
from iloop.system.text import sentence

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_MAX_DEPTH = 8
_NO_WRAPPING = 10**9
_NULLS = ("", "~", "null", "Null", "NULL")
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)


class Document:
    """The top-level keys of a file, in lower case, with the line number of each."""

    def __init__(self, text: str, source: str, first_line: int = 1) -> None:
        self.source = source
        self._first_line = first_line
        self.values: dict[str, Any] = {}
        self._lines: dict[str, int] = {}
        # For each quoted scalar: the line where it ends, and the line where it starts.
        self._quote_starts: dict[int, int] = {}
        text = text.replace("\u00a0", " ")
        text = _INDENT.sub(lambda indent: indent[0].expandtabs(2), text)
        try:
            self._read(yaml.parse(text, Loader=_LOADER))
        except yaml.MarkedYAMLError as error:
            line = _error_line(error)
            problem = f"not valid YAML ({error.problem}); text with : or # in it needs quotes"
            self._refuse_at(self._quote_starts.get(line, line), problem)
        except yaml.reader.ReaderError as error:
            self._refuse_at(text.count("\n", 0, error.position), "it holds a control character")

    def section(self, key: str) -> Document:
        """The mapping under a key. Errors in it are reported at that key's line."""
        values = self.values.get(key) or {}
        if not isinstance(values, dict):
            self.refuse(key, f"{key} must hold `key: value` pairs")
        section = Document("", self.source, self._first_line + self._lines.get(key, 0))
        section.values = values
        return section

    def refuse(self, key: str, problem: str) -> NoReturn:
        self._refuse_at(self._lines.get(key, 0), problem)

    def _refuse_at(self, line: int, problem: str) -> NoReturn:
        line += self._first_line
        raise IloopError(
            Problem.AT_LINE, file=self.source, line=line, why=sentence(problem)
        ) from None

    def _read(self, events: Iterator[Any]) -> None:
        for event in events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            if isinstance(event, yaml.ScalarEvent) and not event.value:
                continue
            if not isinstance(event, yaml.MappingStartEvent):
                self._refuse_at(_line(event), "expected `key: value`")
            for key in _children(events):
                name = str(self._value(key, events, 1)).strip().lower().replace("-", "_")
                if name in self.values:
                    self._refuse_at(_line(key), f"{name} is set twice")
                self._lines[name] = _line(key)
                self.values[name] = self._value(next(events), events, 1)

    def _value(self, event: Any, events: Iterator[Any], depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            self._refuse_at(_line(event), "aliases are not read; quote text with a *")
        if depth > _MAX_DEPTH:
            self._refuse_at(_line(event), "it nests too deeply")
        if isinstance(event, yaml.ScalarEvent):
            if event.tag or event.anchor:  # `! grep x` would silently lose its "not".
                self._refuse_at(_line(event), "text that starts with ! or & needs quotes")
            if event.style in ("'", '"') and event.end_mark:
                self._quote_starts[event.end_mark.line] = _line(event)
            if not event.style and event.value in _NULLS:
                return None
            return event.value
        items = [self._value(child, events, depth + 1) for child in _children(events)]
        if isinstance(event, yaml.SequenceStartEvent):
            return items
        return {str(key): value for key, value in zip(items[::2], items[1::2])}


def _error_line(error: yaml.MarkedYAMLError) -> int:
    mark = error.problem_mark
    if error.context and "block" not in error.context:
        # The parser notices an open quote or a missing colon only lines later.
        mark = error.context_mark
    if not mark:
        return 0
    return mark.line


def _line(event: Any) -> int:
    return int(event.start_mark.line)


def _children(events: Iterator[Any]) -> Iterator[Any]:
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            return
        yield event


def dump(values: dict[str, Any]) -> str:
    """One line for each key, unless its value is a text of several lines."""
    return "".join(_dump_entry(key, value) for key, value in values.items())


def _dump_entry(key: str, value: Any) -> str:
    is_collection = isinstance(value, (list, dict))
    text: str = yaml.dump(
        {key: value},
        Dumper=_DUMPER,
        default_flow_style=is_collection,
        allow_unicode=True,
        sort_keys=False,
        width=_NO_WRAPPING,
    )
    if is_collection:
        return text.strip()[1:-1] + "\n"  # Flow style wraps the entry in braces: `{key: [a, b]}`.
    return text
