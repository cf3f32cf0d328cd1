"""The evaluators, by name."""

from __future__ import annotations

from collections.abc import Callable

from iloop.evaluate.evaluator import Evaluator, Job
from iloop.evaluate.in_place import InPlaceEvaluator

EVALUATORS: dict[str, Callable[[Job], Evaluator]] = {
    "in-place": InPlaceEvaluator,
}
DEFAULT = "in-place"
