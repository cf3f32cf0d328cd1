"""The figures that a metric prints besides its own, and --limit on them. Nothing here does I/O."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

from iloop.readers import quantity
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.reading import GENERAL, REGEX, Pair, Reading, key
from iloop.stats.figures import chained, equal, with_unit
from iloop.stats.together import names_time_or_rate
from iloop.system import stored, text
from iloop.system.quick import dataclass
from iloop.system.settings import Kind

_LIMIT = re.compile(r"([^<>=≤≥]+)(<=|>=|<|>|≤|≥)([^<>=≤≥]+)")
_RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_SPELLINGS = {"≤": "<=", "≥": ">="}
# What iloop measures of each run itself, and the units.
_OWN = {"seconds": "s", "peak_mb": "MB"}
# The most that a share can be, in each unit.
_WHOLE = {"": 1.0, "%": 100.0}

# For each name, its `value` and its `unit`.
Figures = dict[str, dict[str, Any]]
_MOST_FIGURES = 50
_STATISTIC = re.compile(
    r"(?<![a-z])(?:min|max|mean|median|avg|average|p50|best|std(?:dev)?)(?![a-z])"
)


class Limit(NamedTuple):
    written: str
    name: str
    relation: str
    amount: Quantity
    is_relative: bool


@dataclass
class LimitedFigure:
    name: str = stored.key("name")
    unit: str = stored.key("unit")
    is_own: bool = stored.key("own")
    """Whether iloop measures it. Then nothing that is printed can stand in for it."""
    baseline: float = stored.key("baseline")
    best: float = stored.key("best")

    def of(self, run: Reading) -> float:
        if self.is_own:
            return run.seconds if self.name == "seconds" else run.peak_mb
        if self.name not in run.figures:
            raise NoReading(f"the metric printed no {self.name}, which has a limit.")
        printed = run.figures[self.name]
        return quantity.convert(printed.value, printed.unit, self.unit)

    def shown(self, value: float) -> str:
        return with_unit(value, self.unit)


def parse(written: str) -> Limit:
    match = _LIMIT.fullmatch(written.strip())
    if not match:
        raise ValueError
    name, relation, bound = (part.strip() for part in match.groups())
    amount = quantity.read(bound)
    if not (name and amount and quantity.alone(bound)) or amount.flaw:
        raise ValueError
    is_relative = bound[0] in "+-−" and amount.unit == "%"
    relation = _SPELLINGS.get(relation, relation)
    return Limit(f"{name}{relation}{bound}", key(name), relation, amount, is_relative)


LIMITS = Kind(
    "a bound in quotes, such as 'peak_mb<=+10%' or 'accuracy>=0.91'",
    lambda written: parse(written).written,
    many=True,
)


def names(limits: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(parse(each).name for each in limits))


def at_reference(
    limits: Sequence[str], runs: Sequence[Reading], earlier: Sequence[LimitedFigure]
) -> list[LimitedFigure]:
    """An earlier baseline still holds, unless the user's own files are beyond its limit."""
    before = {(each.name, each.unit): each.baseline for each in earlier}
    figures = {name: _find(name, runs[0]) for name in names(limits)}
    relative = [each for each in limits if parse(each).is_relative]
    for name, found in figures.items():
        found.best = median(map(found.of, runs))
        found.baseline = before.get((name, found.unit), found.best)
        if breach(relative, [found]):
            found.baseline = found.best
    for limit in map(parse, limits):
        _require_fitting_unit(limit, figures[limit.name])
    return list(figures.values())


def _find(name: str, run: Reading) -> LimitedFigure:
    if name in run.figures:
        return LimitedFigure(name, run.figures[name].unit, False, 0.0, 0.0)
    if name in _OWN:
        return LimitedFigure(name, _OWN[name], True, 0.0, 0.0)
    known = text.some(dict.fromkeys([*_OWN, *run.figures]), 20)
    raise NoReading(f"the metric printed no {name}, which --limit names. There are: {known}.")


def _require_fitting_unit(limit: Limit, bounded: LimitedFigure) -> None:
    try:
        _bound(limit, bounded)
    except NoReading:
        problem = f"--limit {limit.written} is in {limit.amount.unit}, but {bounded.name} is "
        problem += f"{bounded.shown(bounded.best)}."
        if limit.amount.unit == "%":
            problem += " For a share of the baseline, give a sign, as in +10%."
        raise NoReading(problem) from None


def vary(figures: Sequence[LimitedFigure], pairs: Sequence[Pair]) -> bool:
    return not all(_is_steady(each, pairs) for each in figures)


def _is_steady(bounded: LimitedFigure, pairs: Sequence[Pair]) -> bool:
    return all(equal(bounded.of(incumbent), bounded.best) for _, incumbent in pairs)


def of_candidate(figures: Sequence[LimitedFigure], pairs: Sequence[Pair]) -> list[LimitedFigure]:
    """A figure that varies is chained from the best's, so that neither load nor seed counts."""
    found = []
    for each in figures:
        values = [chained(each.best, each.of(old), each.of(new)) for new, old in pairs]
        if _is_steady(each, pairs):
            values = [each.of(new) for new, _ in pairs]
        best = median(values)
        whole = _WHOLE.get(each.unit)
        if whole and all(each.of(run) <= whole for pair in pairs for run in pair):
            best = min(best, whole)  # Chaining must not make an accuracy of 1.003.
        found.append(replace(each, best=best))
    return found


def _with_figures(
    limits: Sequence[str], figures: Sequence[LimitedFigure]
) -> list[tuple[Limit, LimitedFigure]]:
    return [(it, each) for it in map(parse, limits) for each in figures if each.name == it.name]


def breach(limits: Sequence[str], figures: Sequence[LimitedFigure]) -> str:
    """The first limit that the best of these figures breaks, in words."""
    for limit, bounded in _with_figures(limits, figures):
        bound = _bound(limit, bounded)
        value = bound if equal(bounded.best, bound) else bounded.best
        if not _RELATIONS[limit.relation](value, bound):
            return f"{limit.name} is {bounded.shown(value)}, against {_describe(limit, bounded)}"
    return ""


def describe(limits: Sequence[str], figures: Sequence[LimitedFigure]) -> str:
    return "; ".join(
        f"{_describe(limit, bounded)}, now {bounded.shown(bounded.best)}"
        for limit, bounded in _with_figures(limits, figures)
    )


def _describe(limit: Limit, bounded: LimitedFigure) -> str:
    if limit.is_relative:
        return f"the limit {limit.written} ({bounded.shown(_bound(limit, bounded))})"
    return f"the limit {limit.written}"


def _bound(limit: Limit, bounded: LimitedFigure) -> float:
    amount = limit.amount
    if limit.is_relative:
        return bounded.baseline + abs(bounded.baseline) * amount.value / 100
    return quantity.convert(amount.value, amount.unit or bounded.unit, bounded.unit)


def other_figures(runs: Sequence[Reading], limited: Sequence[LimitedFigure] = ()) -> Figures:
    """The medians of these runs. Those with a limit come first, as the limit saw them."""
    found = {each.name: {"value": each.best, "unit": each.unit} for each in limited}
    for name, printed in runs[-1].figures.items() if runs else ():
        if name in found or len(found) >= _MOST_FIGURES or _repeats_the_metric(name, runs[-1]):
            continue
        alike = [run.figures[name] for run in runs if name in run.figures]
        values = [each.value for each in alike if each.unit == printed.unit]
        found[name] = {"value": median(values), "unit": printed.unit}
    return found


def _repeats_the_metric(name: str, run: Reading) -> bool:
    """As a part does, or the same time given as its minimum, its mean or a rate."""
    if name == key(run.name) or name.removeprefix("bench_") in map(key, run.parts):
        return True
    printed = run.figures[name]
    if not names_time_or_rate(run.name, run.unit):
        return False
    is_speed = names_time_or_rate(name, printed.unit)
    is_tools = run.reader not in (GENERAL, REGEX)
    is_restated = is_tools or _STATISTIC.search(name) or quantity.is_rate(name, printed.unit)
    return is_speed and bool(is_restated)


def chained_figures(found: Figures, best: Figures, pairs: Sequence[Pair]) -> Figures:
    """Like the metric, each figure that varies is the best's, moved by what the pairs show."""
    moved = {}
    for name in found.keys() & best.keys():
        known = LimitedFigure(name, best[name]["unit"], False, 0.0, best[name]["value"])
        with suppress(NoReading):
            for each in of_candidate([known] if pairs else [], pairs):
                moved[name] = {"value": each.best, "unit": each.unit}
    return {**found, **moved}


def describe_figures(figures: Figures) -> str:
    return ", ".join(f"{name} {with_unit(it['value'], it['unit'])}" for name, it in figures.items())


def figures_line(figures: Figures, length: int) -> str:
    return text.one_line(f"Other figures: {describe_figures(figures)}", length) if figures else ""
