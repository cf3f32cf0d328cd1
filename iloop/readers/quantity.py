"""One number as a program prints it: separators, exponent and unit."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from iloop.system.errors import IloopError


class NoReading(IloopError):
    """The metric's output holds no number that can be trusted."""


class Quantity(NamedTuple):
    value: float
    unit: str = ""
    flaw: str = ""  # Why a number that is plainly there cannot be used.


_SECONDS = {
    "ps": 1e-12,
    "ns nsec nanosecond": 1e-9,
    "us µs μs usec microsecond": 1e-6,
    "ms msec millisecond": 1e-3,
    "s sec second": 1,
    "min minute": 60,
    "h hr hour": 3600,
}
# A KB may be 1000 bytes or 1024. Only 1024 keeps the order for both: 1023 KB is less than 1.0 MB.
_BYTES = {"b byte": 1, "kb kib": 2**10, "mb mib": 2**20, "gb gib": 2**30, "tb tib": 2**40}
_SCALES = {
    name: (base, size)
    for base, table in (("ms", _SECONDS), ("B", _BYTES))
    for names, size in table.items()
    for name in names.split()
}

_NUMBER = re.compile(
    r"(?P<sign>[-+−]?)[$€£]?"
    r"(?P<digits>(?:\d+(?:(?:[.,_'’\u00a0\u202f\u2009]| (?=\d{3}(?!\d)))\d+)*|\.\d+))"
    r"(?:\.(?![\w.]))?(?P<exponent>[eE][-+]?\d+)?"
    r"(?:(?P<gap>\s*)(?P<unit>(?:%|/\d+|/?[^\W\d_]+)(?:[/.][^\W\d_]+)*)(?![^\W\d]|\s*[:=]))?"
)
_NOT_FINITE = re.compile(r"[-+−]?(?:nan|inf(?:inity)?|∞)(?!\w)", re.IGNORECASE)
_TERM = re.compile(r"(\d+(?:[.,]\d+)?) ?(hr?|min|ms|m|sec|s)(?![^\W\d]) ?")
_DURATION = re.compile(f"(?:{_TERM.pattern}){{2,}}")
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}"


def read(text: str) -> Quantity | None:
    """The quantity that `text` starts with; None for words, dates, versions and hashes."""
    if _NOT_FINITE.match(text):
        return Quantity(math.nan, flaw="is not a finite number")
    duration = _DURATION.match(text)
    if duration:
        terms = _TERM.findall(duration[0])
        sizes = {unit: _scale("min" if unit == "m" else unit)[1] for _, unit in terms}
        return Quantity(sum(float(n.replace(",", ".")) * sizes[unit] for n, unit in terms), "s")
    match = _NUMBER.match(text)
    if not match or (not match["gap"] and re.match(r"\w|[-:]\d", text[match.end() :])):
        return None
    unit = match["unit"] or ""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", match["digits"]) and _scale(unit) != ("B", 1):
        flaw = "may hold a decimal comma or a thousands separator. Print it without the comma"
        return Quantity(math.nan, unit, flaw)
    digits = _plain(match["digits"])
    if digits is None:
        return None
    value = float(match["sign"].replace("−", "-") + digits + (match["exponent"] or ""))
    return Quantity(value, unit, "" if math.isfinite(value) else "is not a finite number")


def alone(text: str) -> bool:
    """Whether `text` is a quantity with no other words, bar a remark such as `± 2` or `(n=5)`."""
    text = re.split(r"\s*(?:±|\+/-|\()", text)[0]
    match = _NUMBER.fullmatch(text)
    if match:
        unit = match["unit"]
        return not unit or not match["gap"] or unit == "%" or "/" in unit or bool(base_unit(unit))
    return bool(text and (_NOT_FINITE.fullmatch(text) or _DURATION.fullmatch(text)))


def base_unit(unit: str) -> str:
    """The unit that all times, or all sizes, can be put in; blank for any other unit."""
    return _scale(unit)[0]


def convert(value: float, unit: str, wanted: str) -> float:
    if unit == wanted:
        return value
    (top, _, per), (wanted_top, _, wanted_per) = unit.partition("/"), wanted.partition("/")
    above, below = _ratio(top, wanted_top), _ratio(per, wanted_per)
    if above is None or below is None:
        raise NoReading(
            f"the metric's unit changed from {wanted or 'none'} to {unit or 'none'}. "
            "Make it print the same unit on every run."
        )
    return float(f"{value * above / below:.15g}")  # Or rounding error would pass for a gain.


def _ratio(unit: str, wanted: str) -> float | None:
    (base, size), (wanted_base, wanted_size) = _scale(unit), _scale(wanted)
    if base and base == wanted_base:
        return size / wanted_size
    singulars = {re.sub(r"(?<=\w{3})s$", "", name) for name in (unit, wanted)}
    return 1.0 if len(singulars) == 1 else None


def _scale(unit: str) -> tuple[str, float]:
    if re.fullmatch("[KMGT]i?b", unit):  # Bits, perhaps.
        return "", 1
    name = unit.lower()
    return _SCALES.get(name) or _SCALES.get(name.removesuffix("s") if name[3:] else "", ("", 1))


def _plain(digits: str) -> str | None:
    """Digits with any convention of separators, as `float` reads them."""
    digits = re.sub(r"[_'’\s]", "", digits)
    if re.fullmatch(r"\d*\.?\d+", digits):
        return digits
    if re.fullmatch(_GROUPED.format(",") + r"(\.\d+)?", digits):
        return digits.replace(",", "")
    if re.fullmatch(r"(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+|[1-9]\d{0,2}(\.\d{3})+", digits):
        return digits.replace(".", "").replace(",", ".")
    return None
