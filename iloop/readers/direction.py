"""Which way a figure gets better. Words may raise the question, but only the user answers it."""

from __future__ import annotations

import re

from iloop.readers import quantity
from iloop.readers.reading import Reading
from iloop.system.errors import IloopError, Problem

_GOOD = (
    r"acc(?:uracy)?|(?:roc.?)?auc|f1|precision|recall|bleu|rouge|r2|[m]?iou|ndcg|reward|speed.?up"
    r"|coverage|(?:pass|win|hit|success).?rate"
)
_GOOD_NAME = re.compile(rf"(?i)(?<![a-z])(?:{_GOOD})(?![a-z])")
_RAISES = re.compile(
    r"(?i)\b(?:increas(?:e|ing)|rais(?:e|ing)|maximi[sz](?:e|ing)|boost(?:ing)?|higher)\b"
    rf"|\b(?:improve|better|more) (?:the |its )?(?:\w+ )?(?:{_GOOD}|throughput|score)\b"
)
_SPEED = re.compile(r"(?i)speed|performance|throughput|fast")


def is_higher_better(first: Reading, goal: str, *, maximize: bool, minimize: bool) -> bool:
    """Lower is, unless the user or the tool says otherwise. In doubt, this raises."""
    if maximize or minimize:
        return maximize
    if first.higher_is_better is not None:
        return first.higher_is_better
    is_time = quantity.is_time(first.name, first.unit)
    if quantity.is_rate(first.name, first.unit):
        sign = f"{first.unit or first.name} is a rate"
    elif _GOOD_NAME.search(first.name) and not is_time:
        sign = f"the figure is called {first.name}"
    elif (words := _RAISES.search(goal)) and not (is_time and _SPEED.search(goal)):
        sign = f'the goal says "{words[0]}"'
    else:
        return False
    raise IloopError(Problem.UNCLEAR_DIRECTION, sign=sign)
