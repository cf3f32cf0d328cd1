"""Declaring a setting once, for slash commands, terminal flags and files alike."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar, cast

from iloop.system import clock, stored

if TYPE_CHECKING:
    from iloop.system.yamlfile import Document

T = TypeVar("T")
# Settings by their stored keys, as a command line or a file gives them.
Values = dict[str, Any]

# 1,234.5 or 1_234.5 or .5
_NUMBER = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_UNITS = r"ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?"
_LONGEST_DURATION = 100
_MULTIPLIERS = {"k": 1000, "m": 1_000_000}


class Kind:
    """How one type of value is read from text, and written back."""

    def __init__(
        self,
        expected: str,
        parse: Callable[[str], Any],
        *,
        show: Callable[[Any], Any] = lambda value: value,
        many: bool = False,
    ) -> None:
        self.expected = expected
        self.show = show
        self.many = many
        self._parse = parse

    def parse(self, text: Any) -> Any:
        try:
            if isinstance(text, str):
                return self._parse(text)
        except (ValueError, KeyError, OverflowError):
            pass
        raise ValueError(f"takes {self.expected}, not {str(text)[:60]!r}")


def _number(text: str) -> float:
    cleaned = text.strip().replace("−", "-")
    if not re.fullmatch(rf"[-+]?(?:{_NUMBER})(?:[eE][-+]?\d+)?", cleaned):
        raise ValueError
    value = float(cleaned.replace(",", ""))
    if not math.isfinite(value):
        raise ValueError
    return value


def _not_negative(value: float) -> float:
    if value < 0:
        raise ValueError
    return value


def _count(text: str) -> int:
    text = text.strip().lower()
    multiplier = 1
    if text[-1:] in _MULTIPLIERS:
        multiplier = _MULTIPLIERS[text[-1]]
        text = text[:-1]
    value = round(_not_negative(_number(text)) * multiplier, 6)
    if value != int(value):
        raise ValueError
    return int(value)


def _duration(text: str) -> float:
    text = "".join(text.lower().split())
    parts = re.findall(rf"(\d+(?:\.\d+)?)({_UNITS})", text[:_LONGEST_DURATION])
    if parts and "".join(amount + unit for amount, unit in parts) == text:
        return sum(float(n) * (_SECONDS.get(unit) or _SECONDS[unit[0]]) for n, unit in parts)
    return _not_negative(_number(text))


def _filled(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError
    return text.strip().replace("\u00a0", " ")  # Text pasted from a web page or a chat.


def choice(*names: str) -> Kind:
    return Kind(" or ".join(names), lambda text: names[names.index(text.strip().lower())])


def member_of(enum: type[Enum]) -> Kind:
    expected = " or ".join(member.value for member in enum if member.value)
    return Kind(expected, enum, show=lambda member: member.value)


_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

SWITCH = Kind("true or false", lambda text: _TRUTH[text.strip().lower()])
COUNT = Kind("a whole number, 0 or more", _count)
NUMBER = Kind("a number such as 1234.5", _number)
AMOUNT = Kind("a number, 0 or more", lambda text: _not_negative(_number(text)))
PERCENT = Kind("a percentage such as 2.5", lambda text: _not_negative(_number(text.rstrip("% "))))
DURATION = Kind("a time such as 90s, 10m or 2h", _duration, show=clock.span)
TEXT = Kind("some text", _filled)
TEXTS = Kind("some text", _filled, many=True)
WORDS = Kind("some text", lambda text: " ".join(_filled(text).split()))


class Option:
    """A setting's key, and its flag if it has one.

    `usage` is the flag and the name of its value, such as `--timeout TIME`.
    """

    def __init__(self, key: str, kind: Kind, usage: str, about: str, default: Any = None) -> None:
        self.key = key
        self.kind = kind
        self.usage = usage
        self.about = about
        self.default = default
        self.flag, _, self.metavar = usage.partition(" ")

    @property
    def help(self) -> str:
        if self.default:
            return f"{self.about} (default {self.kind.show(self.default)})"
        return self.about


def setting(key: str, kind: Kind, default: Any = None, usage: str = "", about: str = "") -> Any:
    """A dataclass field that files set by its key, and flags too when it has a `usage`."""
    option = Option(key, kind, usage, about, default)
    if kind.many:
        return stored.key(key, factory=list, option=option)
    return stored.key(key, default, option=option)


def _by_attribute(settings: Any) -> dict[str, Option]:
    declaring = [each for each in fields(settings) if "option" in each.metadata]
    return {each.name: each.metadata["option"] for each in declaring}


def keys(*settings: Any) -> list[str]:
    return [option.key for each in settings for option in _by_attribute(each).values()]


def options(settings: Any) -> list[Option]:
    """The settings that have a flag."""
    return [option for option in _by_attribute(settings).values() if option.usage]


def pick(settings: type[T], given: Values) -> T:
    """Build settings from whichever of the given values are theirs."""
    return settings(**_arguments(settings, given))


def updated(settings: T, given: Values) -> T:
    """A copy with whichever of the given values are theirs."""
    return cast(T, replace(cast(Any, settings), **_arguments(settings, given)))


def _arguments(settings: Any, given: Values) -> Values:
    declared = _by_attribute(settings).items()
    return {attribute: given[option.key] for attribute, option in declared if option.key in given}


def read(settings: Any, document: Document) -> Values:
    """The values that a file gives for these settings. A key left blank is not given."""
    values = {}
    for option in _by_attribute(settings).values():
        written = document.values.get(option.key)
        if written is None or written == "":
            continue
        try:
            values[option.key] = _parse(option.kind, written)
        except ValueError as error:
            document.refuse(option.key, f"{option.key} {error}")
    return values


def _parse(kind: Kind, written: Any) -> Any:
    if not kind.many:
        return kind.parse(written)
    if not isinstance(written, list):
        return [kind.parse(written)]
    return [kind.parse(item) for item in written if item is not None]


def chosen(settings: Any) -> Values:
    """The settings that differ from their defaults, as a file holds them."""
    values = {}
    for attribute, option in _by_attribute(settings).items():
        value = getattr(settings, attribute)
        if value not in (option.default, []):
            values[option.key] = option.kind.show(value)
    return values


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is probably a misspelling of."""
    import difflib

    names = list(known)
    close = [each for each in names if len(name) >= 7 and each.endswith(name)]
    close += difflib.get_close_matches(name, names, n=1, cutoff=0.82)
    close += [each for each in names if len(name) >= 3 and each.startswith(name)]
    return next(iter(close), None)


def refuse_misspelt_keys(
    document: Document, known: list[str], never_meant: tuple[str, ...] = ()
) -> None:
    """A misspelt key would silently leave its default in force."""
    for key in document.values:
        if key in known:
            continue
        if meant := nearest(key, (each for each in known if each not in never_meant)):
            document.refuse(key, f"{key} is not a setting; did you mean {meant}?")
