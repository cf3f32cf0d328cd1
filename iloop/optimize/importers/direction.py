"""Whether higher or lower is better: as their files say, or as their runs show."""

from __future__ import annotations

import re
from collections import Counter

from iloop.optimize.importers import source
from iloop.optimize.importers.source import Direction, Run
from iloop.optimize.state import Status

# Words in the name of a figure that nobody wants more of.
_COST = (
    r"loss|bpb|bpc|ppl|perplexity|r?mse|mae|[wc]er|err|errors?|failures|warnings|cost"
    r"|time|runtime|latency|duration|seconds|[mμun]s|cycles|size|bytes|[kmg]b|memory|allocations"
)
# Words that turn a cost into something else, as in `bytes_per_second` or `time_saved`.
_NOT_A_COST = r"per|saved|reduction|gain|speedup|score|throughput"
# A run may be discarded for many reasons, so it says less than a keep.
_VOTES = {Status.KEEP: 2, Status.DISCARD: 1}


def stated(written: str) -> Direction | None:
    """The direction in a setting such as `lower`, `higher_is_better` or `maximize`."""
    word = source.key(re.split(r"[(#]", written)[0])
    if re.fullmatch(r"higher((is)?better)?|max(imi[sz]e)?", word):
        return Direction.HIGHER
    if re.fullmatch(r"lower((is)?better)?|min(imi[sz]e)?", word):
        return Direction.LOWER
    return None


def infer(metric: str, runs: list[Run]) -> tuple[Direction, str] | None:
    """The direction and the grounds for it. None if there are none, or they disagree."""
    shown = _shown_by(runs)
    is_cost = _has_word(metric, _COST) and not _has_word(metric, _NOT_A_COST)
    if is_cost and shown is Direction.HIGHER:
        return None
    if shown:
        return shown, "their keeps and discards"
    if is_cost:
        return Direction.LOWER, "the metric's name"
    return None


def _has_word(name: str, words: str) -> bool:
    name = name.replace("/", " per ").replace("µ", "μ")
    return any(re.fullmatch(words, word) for word in re.split(r"[\W_]+", name.lower()))


def _shown_by(runs: list[Run]) -> Direction | None:
    """The direction that a clear majority of the verdicts followed."""
    votes: Counter[Direction] = Counter()
    best = None
    for run in runs:
        if best is not None and (vote := _vote(run, best)):
            votes[vote] += _VOTES[run.status]
        if run.status in (Status.BASELINE, Status.KEEP):
            best = run.value
    for direction, count in votes.items():
        against = sum(votes.values()) - count
        if count >= _VOTES[Status.KEEP] and count > 2 * against:
            return direction
    return None


def _vote(run: Run, best: float) -> Direction | None:
    if run.status not in _VOTES or run.remark or run.value is None or run.value == best:
        return None
    kept = run.status is Status.KEEP
    if not kept and run.value == 0:  # Often a placeholder for a run that gave no figure.
        return None
    rose = run.value > best
    if rose == kept:
        return Direction.HIGHER
    return Direction.LOWER
