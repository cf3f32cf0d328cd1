"""Mapping dataclasses to the JSON that iloop stores.

Each field names its stored key, so renaming a field never changes the format.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, field, fields, is_dataclass
from enum import Enum
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")
Json = dict[str, Any]

_UNKNOWN = "unknown"


class StrEnum(str, Enum):
    """An enum that is stored and printed as its value. Python has its own from 3.11 on."""

    def __str__(self) -> str:
        return str(self.value)


class _Key(NamedTuple):
    name: str | None
    """None for a dataclass whose fields are stored among those of its owner."""
    read: Callable[[Any], Any] | None
    omit_if_empty: bool


class ListOf:
    """For `key(of=...)`: a list of dataclasses."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __call__(self, items: list[Json]) -> list[Any]:
        return [_load(self._cls, item) for item in items]


class Malformed(ValueError):
    """Stored JSON lacks a field, or has a value that the field cannot hold."""


def key(
    name: str | None,
    default: Any = MISSING,
    *,
    factory: Any = MISSING,
    of: Any = None,
    omit_if_empty: bool = False,
    **metadata: Any,
) -> Any:
    """A stored field. `of` is the enum or dataclass that its value is read into."""
    metadata["key"] = _Key(name, partial(_load, of) if is_dataclass(of) else of, omit_if_empty)
    return field(default=default, default_factory=factory, metadata=metadata)


def unknown_keys() -> Any:
    """The field, named `unknown`, that carries keys of other versions from `load` to `dump`."""
    return field(default_factory=dict, compare=False, repr=False)


def dump(record: Any) -> Json:
    result: Json = {}
    for attribute, stored_key in _keys(record.__class__).items():
        value = getattr(record, attribute)
        if stored_key.omit_if_empty and not value:
            continue
        if is_dataclass(value):
            value = dump(value)
        elif isinstance(stored_key.read, ListOf):
            value = [dump(item) for item in value]
        if stored_key.name is None:
            result.update(value)
        else:
            result[stored_key.name] = value
    result.update(getattr(record, _UNKNOWN, {}))
    return result


def load(cls: type[T], stored: Json) -> T:
    try:
        return cast(T, _load(cls, stored))
    except (TypeError, AttributeError):
        raise Malformed("a field is missing, or of the wrong kind") from None
    except ValueError as error:
        raise Malformed(error) from None


def _load(cls: Any, stored: Json) -> Any:
    remaining = stored.copy()
    values = {}
    for attribute, (name, read, _) in _keys(cls).items():
        if name is None:
            value = stored
        elif name in remaining:
            value = remaining.pop(name)
        else:
            continue
        values[attribute] = read(value) if read and value is not None else value
    if _UNKNOWN in cls.__annotations__:
        values[_UNKNOWN] = remaining
    return cls(**values)


@cache
def _keys(cls: Any) -> dict[str, _Key]:
    """Worked out once for each class, because a report loads tens of thousands of rows."""
    return {each.name: each.metadata["key"] for each in fields(cls) if "key" in each.metadata}
