"""One number as a program prints it: separators, exponent and unit."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from iloop.system.errors import IloopError, Problem


class NoReading(IloopError):
    """The metric's output holds no number that can be trusted. Its reader says why."""

    def __init__(self, why: str) -> None:
        super().__init__(Problem.REPORTED, why=why)


class Quantity(NamedTuple):
    value: float
    unit: str = ""
    flaw: str = ""  # Why the number cannot be used, if it cannot.


_SECONDS = {
    "ps": 1e-12,
    "ns nsec nanosecond": 1e-9,
    "us µs μs usec microsecond": 1e-6,
    "ms msec millisecond": 1e-3,
    "s sec second": 1,
    "min minute": 60,
    "h hr hrs hour": 3600,
    "day": 86400,
}
# A KB may be 1000 bytes or 1024. Only 1024 keeps the order for both: 1023 KB is less than 1.0 MB.
_BYTES = {"b byte": 1, "kb kib": 2**10, "mb mib": 2**20, "gb gib": 2**30, "tb tib": 2**40}
_SCALES = {
    name: (base, size)
    for base, table in (("ms", _SECONDS), ("B", _BYTES))
    for names, size in table.items()
    for name in names.split()
}

# A number and its unit: `-1,234.5e3 ms`, `$12`, `98%`, `3 MB/s`.
_NUMBER = re.compile(
    r"(?P<sign>[-+−]?)[$€£]?"
    r"(?P<digits>(?:\d+(?:(?:[.,_'’\u00a0\u202f\u2009]| (?=\d{3}(?!\d)))\d+)*|\.\d+))"
    r"(?:\.(?![\w.]))?(?P<exponent>[eE][-+]?\d+)?"
    r"(?:(?P<gap>\s*)(?P<unit>(?:%|/\d+|/?[^\W\d_]+)(?:[/.][^\W\d_]+)*)(?![^\W\d]|\s*[:=]))?"
)
_NOT_FINITE = re.compile(r"[-+−]?(?:nan|inf(?:inity)?|∞)(?!\w)", re.IGNORECASE)
# One term of a duration such as `1h 2m 3.5s` or `1 minute and 50 seconds`.
_TERM = re.compile(
    r"(\d+(?:[.,]\d+)?) ?"
    r"(days?|d|hours?|hrs?|h|minutes?|mins?|(?:milli|micro|nano)seconds?|[mnuµμ]s(?:ecs?)?|m"
    r"|seconds?|secs?|s)"
    r"(?![^\W\d])(?:,? and |,? )?",
    re.IGNORECASE,
)
DURATION = re.compile(f"(?:{_TERM.pattern}){{2,}}", re.IGNORECASE)
# How a quantity goes on that was not all read: the `50` of `1 min 50`, or `x 10^3`.
_MORE_OF_A_DURATION = re.compile(r"(?:,? and |,? )?\d+(?:\.\d+)?(?![^,;.)])")
_POWER = re.compile(r"\s*(?:[x×*·]\s*10)?(?:\^|\*\*|[⁻²³⁴⁵⁶⁷⁸⁹])[-+]?\d*(?<![*^])")
_ONLY_A_PIECE = "is written in pieces. Make it print one number with one unit"
# `1,234`, which is 1234 in English and 1.234 in German.
_AMBIGUOUS_COMMA = r"[1-9]\d{0,2},\d{3}"
# `1,234,567.8`, or the Indian `12,34,567`.
_COMMA_GROUPED = r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(\.\d+)?"
# `1,5`, `1.234,5` or `1.234.567`.
_EUROPEAN = r"(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+|[1-9]\d{0,2}(\.\d{3})+"
_TIME_NAME = re.compile(
    r"(?i)(?:time|latency|duration|elapsed)(?![a-z])"
    r"|(?<![a-z])(?:[mnuµ]?s|[mnu]?secs?|seconds|millis|wall|real)(?![a-z])"
)
_RATE = re.compile(
    r"(?i)throughput|bandwidth|(?:per[_ ]|/)(?:[mnu]?s|sec|second|min|minute)(?![a-z])"
    r"|(?<![a-z])(?:ops|[fqrt]ps|hz|[kmg]?flops)(?![a-z])"
)
_LONGEST_TEXT = 200
_NO_SCALE = ("", 1)
_LONGEST_ABBREVIATION = 3  # Only longer names are read as plurals: `secs`, but not `kbs`.


def read(text: str) -> Quantity | None:
    """The quantity that `text` starts with; None for words, dates, versions and hashes."""
    if _NOT_FINITE.match(text):
        return Quantity(math.nan, flaw="is not a finite number")
    duration = DURATION.match(text)
    if duration:
        return _duration(duration)
    match = _NUMBER.match(text)
    if not match:
        return None
    # The digits only begin something else, such as `3fa9c1`, `2024-05-01` or `12:30`.
    if not match["gap"] and re.match(r"\w|[-:]\d", text[match.end() :]):
        return None
    unit = match["unit"] or ""
    if re.fullmatch(_AMBIGUOUS_COMMA, match["digits"]) and _scale(unit) != ("B", 1):
        flaw = "may hold a decimal comma or a thousands separator. Print it without the comma"
        return Quantity(math.nan, unit, flaw)
    digits = _plain(match["digits"])
    if digits is None:
        return None
    value = float(match["sign"].replace("−", "-") + digits + (match["exponent"] or ""))
    if not math.isfinite(value):
        return Quantity(value, unit, "is not a finite number")
    if _goes_on(match):
        return Quantity(math.nan, unit, _ONLY_A_PIECE)
    return Quantity(value, unit)


def _duration(match: re.Match[str]) -> Quantity:
    terms = _TERM.findall(match[0])
    sizes = [_seconds("1", unit) for _, unit in terms]
    # Terms that do not get smaller are several figures, as in `5 ms 6 ms`.
    if sizes != sorted(set(sizes), reverse=True):
        return Quantity(math.nan, "s", "holds several times. Make it print one")
    if sizes[-1] > 1 and _MORE_OF_A_DURATION.match(match.string, match.end()):
        return Quantity(math.nan, "s", _ONLY_A_PIECE)
    return Quantity(sum(_seconds(amount, unit) for amount, unit in terms), "s")


def _goes_on(match: re.Match[str]) -> bool:
    if _POWER.match(match.string, match.end("digits")):
        return True
    base, size = _scale(match["unit"] or "")
    rest = match.string[match.end() :]
    if base == "ms":
        return size > 1 and bool(_MORE_OF_A_DURATION.match(rest))
    following = _NUMBER.match(rest.removeprefix(" "))
    if not (base and following):
        return False
    next_base, next_size = _scale(following["unit"] or "")
    return next_base == base and next_size < size


def _seconds(amount: str, unit: str) -> float:
    _, size = _scale({"m": "min", "d": "day"}.get(unit.lower(), unit))
    return float(amount.replace(",", ".")) * size


def alone(text: str) -> bool:
    """Whether `text` is only a quantity, apart from a remark such as `± 2` or `(n=5)`."""
    if len(text) > _LONGEST_TEXT:
        return False
    text = re.split(r"±|\+/-|\((?=.*\)\W*$)", text)[0].rstrip()
    match = _NUMBER.fullmatch(text)
    if match:
        unit = match["unit"]
        if not unit or not match["gap"]:
            return True
        # After a space, an unknown word is not taken for a unit.
        return is_unit(unit)
    return bool(_NOT_FINITE.fullmatch(text) or DURATION.fullmatch(text))


def is_unit(word: str) -> bool:
    return word == "%" or "/" in word or bool(base_unit(word))


def base_unit(unit: str) -> str:
    """`ms` for a unit of time, `B` for a unit of size, and an empty string for any other."""
    return _scale(unit)[0]


def is_time(name: str, unit: str) -> bool:
    """By its unit, such as `ms` or `ns/op`. Without one, by its name."""
    if unit:
        return base_unit(unit.partition("/")[0]) == "ms"
    return bool(_TIME_NAME.search(name)) and not is_rate(name, unit)


def is_rate(name: str, unit: str) -> bool:
    return bool(_RATE.search(unit or name))


def convert(value: float, unit: str, wanted: str) -> float:
    if unit == wanted:
        return value
    top, _, per = unit.partition("/")
    wanted_top, _, wanted_per = wanted.partition("/")
    above = _ratio(top, wanted_top)
    below = _ratio(per, wanted_per)
    if above is None or below is None:
        raise NoReading(
            f"the metric's unit changed from {wanted or 'none'} to {unit or 'none'}. "
            "Make it print the same unit on every run."
        )
    # Round, so that floating-point error in the conversion does not look like a gain.
    return float(f"{value * above / below:.15g}")


def _ratio(unit: str, wanted: str) -> float | None:
    base, size = _scale(unit)
    wanted_base, wanted_size = _scale(wanted)
    if base and base == wanted_base:
        return size / wanted_size
    # `token` and `tokens` are the same unit.
    singulars = {re.sub(r"(?<=\w{3})s$", "", name) for name in (unit, wanted)}
    if len(singulars) == 1:
        return 1.0
    return None


def _scale(unit: str) -> tuple[str, float]:
    """The unit's base unit, and its size in seconds or bytes."""
    if re.fullmatch("[KMGT]i?b", unit):  # `Mb` may mean megabits.
        return _NO_SCALE
    name = unit.lower()
    if name not in _SCALES and len(name) > _LONGEST_ABBREVIATION:
        name = name.removesuffix("s")
    return _SCALES.get(name, _NO_SCALE)


def _plain(digits: str) -> str | None:
    """Rewrite digits with any style of separators for `float`. None if no style fits."""
    digits = re.sub(r"[_'’\s]", "", digits)
    if re.fullmatch(r"\d*\.?\d+", digits):
        return digits
    if re.fullmatch(_COMMA_GROUPED, digits):
        return digits.replace(",", "")
    if re.fullmatch(_EUROPEAN, digits):
        return digits.replace(".", "").replace(",", ".")
    return None
