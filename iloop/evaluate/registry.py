"""The evaluators, by the pairing that each does."""

from __future__ import annotations

from collections.abc import Callable

from iloop.evaluate.evaluator import Evaluator, Job, Pairing
from iloop.evaluate.in_place import InPlaceEvaluator
from iloop.evaluate.in_workspaces import InTurnEvaluator, TogetherEvaluator

EVALUATORS: dict[Pairing, Callable[[Job], Evaluator]] = {
    Pairing.TOGETHER: TogetherEvaluator,
    Pairing.IN_TURN: InTurnEvaluator,
    Pairing.IN_PLACE: InPlaceEvaluator,
}
