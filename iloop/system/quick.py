"""`dataclass`, at half the cost to a hook's start-up.

The standard one compiles an `__eq__` and a `__repr__` for each class, and an experiment imports
nearly a hundred classes. Here they all share one of each.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:

    def dataclass(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Otherwise one is made from its signature.
        cls.__eq__, cls.__repr__ = _is_equal, _describe
        return dataclasses.dataclass(cls, eq=False, repr=False)


def _is_equal(one: Any, other: Any) -> bool:
    return type(one) is type(other) and _values(one) == _values(other)


def _describe(record: Any) -> str:
    return f"{type(record).__name__}({_values(record)})"


def _values(record: Any) -> dict[str, Any]:
    return {it.name: getattr(record, it.name) for it in dataclasses.fields(record) if it.compare}
