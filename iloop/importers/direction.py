"""Whether higher or lower is better: as their files say, or as their runs show."""

from __future__ import annotations

import math
import re
from collections import Counter

from iloop.importers import source
from iloop.importers.source import Direction, Run
from iloop.optimize.campaign.state import Status

# Words in the name of a figure that nobody wants more of.
_COST = (
    r"loss|bpb|bpc|ppl|perplexity|r?mse|mae|[wc]er|err|errors?|failures|warnings|cost"
    r"|time|runtime|latency|duration|seconds|[mμun]s|cycles|size|bytes|[kmg]b|memory|allocations"
)
# Words that turn a cost into something else, as in `bytes_per_second` or `time_saved`.
_NOT_A_COST = r"per|saved|reduction|gain|speedup|score|throughput"
# A run may be discarded for many reasons, and kept for simpler code if it is about as good.
# Either says less than a keep that clearly moved the figure.
_WEAK_VOTE = 1
_STRONG_VOTE = 2
_ABOUT_AS_GOOD = 0.01
# How notes ask for more or less of a metric, before its name and after it.
_WORDS = {
    Direction.HIGHER: ("highest|maximi[sz]e", "higher"),
    Direction.LOWER: ("lowest|minimi[sz]e", "lower"),
}


def stated(written: str) -> Direction | None:
    """The direction in a setting such as `lower`, `higher_is_better` or `maximize`."""
    word = source.key(re.split(r"[(#]", written)[0])
    if re.fullmatch(r"higher((is)?better)?|max(imi[sz]e)?", word):
        return Direction.HIGHER
    if re.fullmatch(r"lower((is)?better)?|min(imi[sz]e)?", word):
        return Direction.LOWER
    return None


def infer(metric: str, runs: list[Run], notes: str) -> tuple[Direction, str] | None:
    """The direction and the grounds for it. None if there are none, or they disagree."""
    shown = _shown_by(runs)
    if noted := _noted(metric, notes):
        if len(noted) > 1 or shown not in (None, *noted):
            return None
        return noted[0], "their notes"
    is_cost = _has_word(metric, _COST) and not _has_word(metric, _NOT_A_COST)
    if is_cost and shown is Direction.HIGHER:
        return None
    if shown:
        return shown, "their keeps and discards"
    if is_cost:
        return Direction.LOWER, "the metric's name"
    return None


def _noted(metric: str, notes: str) -> list[Direction]:
    """The directions in phrases such as `the highest score` or `score (ms, lower is better)`."""
    if not metric:
        return []
    notes = re.sub(r"[*`]", "", notes)
    name = rf"(?<![\w-]){re.escape(metric)}(?![\w-])"
    noted = []
    for direction, (before, after) in _WORDS.items():
        # The phrase has to end with the name: `minimize score variance` is about something else.
        wanted = rf"\b(?:{before}) (?:the )?{name}(?! \w)"
        explained = rf"{name} *[(:,—–-] *(?:[^\s,()]+, )?{after} is better"
        if re.search(f"{wanted}|{explained}", notes, re.IGNORECASE):
            noted.append(direction)
    return noted


def _has_word(name: str, words: str) -> bool:
    name = name.replace("/", " per ").replace("µ", "μ")
    return any(re.fullmatch(words, word) for word in re.split(r"[\W_]+", name.lower()))


def _shown_by(runs: list[Run]) -> Direction | None:
    """The direction that a clear majority of the verdicts followed."""
    votes: Counter[Direction] = Counter()
    best = None
    for run in runs:
        if best is not None and (vote := _vote(run, best)):
            votes[vote] += _weight(run, best)
        if run.status in (Status.BASELINE, Status.KEEP):
            best = run.value
    for direction, count in votes.items():
        against = sum(votes.values()) - count
        if count >= _STRONG_VOTE and count > 2 * against:
            return direction
    return None


def _weight(run: Run, best: float) -> int:
    if run.status is Status.DISCARD or math.isclose(run.value or 0, best, rel_tol=_ABOUT_AS_GOOD):
        return _WEAK_VOTE
    return _STRONG_VOTE


def _vote(run: Run, best: float) -> Direction | None:
    if run.status not in (Status.KEEP, Status.DISCARD) or run.remark:
        return None
    if run.value is None or run.value == best:
        return None
    kept = run.status is Status.KEEP
    if not kept and run.value == 0:  # Often a placeholder for a run that gave no figure.
        return None
    rose = run.value > best
    if rose == kept:
        return Direction.HIGHER
    return Direction.LOWER
