"""Judge a noisy metric by a tally of paired runs. docs/noise.md gives the reasoning."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass

from iloop.stats.interval import interval
from iloop.stats.samples import PART_GAIN, TOLERANCE, Finding, Trial, values

WIN, LOSS = 1, -2
MARGIN = 0.25  # The share of the minimum gain by which each pair must be won.
ODDS_PER_POINT = (1 + math.sqrt(5)) / 2  # Each point on the bar divides a no-op's chance by this.
LANDSLIDE_GAIN, LANDSLIDE_SPREADS = 25.0, 3.0
LAST_PAIR_REBATE = 3  # Few no-ops last until the final pair, so it can afford a lower bar.
LOOK_EVERY = 10  # Pairs between looks at "no worse": each look is a chance to be fooled.


@dataclass(frozen=True)
class Effort:
    bar: int
    floor: int
    most_pairs: int
    landslide_pairs: int


USUAL = Effort(bar=9, floor=-4, most_pairs=30, landslide_pairs=3)
THOROUGH = Effort(bar=14, floor=-10, most_pairs=60, landslide_pairs=6)


@dataclass
class Score:
    margin: float  # The percent by which a pair must be won.
    bar: int
    floor: int
    pairs_left: int
    rebate: int = 0
    score: int = 0

    @property
    def passed(self) -> bool:
        return self.score >= self.bar - (0 if self.pairs_left else self.rebate)

    @property
    def failed(self) -> bool:
        out_of_reach = self.score + WIN * self.pairs_left < self.bar - self.rebate
        return self.score <= self.floor or out_of_reach

    def add(self, gain: float) -> None:
        if not self.failed:
            self.score += WIN if gain > self.margin else LOSS
            self.pairs_left -= 1


def judge(trial: Trial, rng: random.Random) -> Finding:
    effort = THOROUGH if trial.rule.thorough else USUAL
    tallies = _tallies(trial, effort)
    most = max(effort.landslide_pairs, min(effort.most_pairs, trial.profile.affordable_pairs))
    while True:
        trial.run_pair(rng)
        last = len(trial.candidates) >= most
        for part, tally in tallies.items():
            tally.add(trial.gain(*trial.pairs(part)[-1]))
            if part and tally.score < 0 and trial.typical_gain(part) < -PART_GAIN:
                tally.score = tally.floor  # A part this far behind isn't worth more runs.
        finding = _finding(trial, tallies, effort, last)
        if finding:
            return finding


def wins(trial: Trial, part: str | None = None) -> str:
    pairs = trial.pairs(part)
    return f"won {sum(trial.lead(*pair) > 0 for pair in pairs)} of {len(pairs)} pairs"


def _tallies(trial: Trial, effort: Effort) -> dict[str | None, Score]:
    total = Score(
        trial.min_gain * MARGIN, effort.bar, effort.floor, effort.most_pairs, LAST_PAIR_REBATE
    )
    tallies: dict[str | None, Score] = {None: total}
    parts = trial.profile.parts
    for part in parts:
        # Every part is one more chance of a fluke, so the bar rises with their number.
        bar = effort.bar + math.ceil(math.log(len(parts), ODDS_PER_POINT)) + 1
        tallies[part] = Score(PART_GAIN, bar, effort.floor + 1, effort.most_pairs)
    return tallies


def _finding(
    trial: Trial, tallies: dict[str | None, Score], effort: Effort, last: bool
) -> Finding | None:
    """What the pairs so far show, or None if another is needed."""
    total, count = tallies[None], len(trial.candidates)
    landslide = count == effort.landslide_pairs and _landslide(trial)
    parts = tuple(
        part
        for part in trial.profile.parts
        if (landslide and _landslide(trial, part)) or (tallies[part].passed and _pays(trial, part))
    )
    if landslide or (total.passed and _pays(trial) and trial.suffices(trial.typical_gain())):
        return Finding("better", wins(trial), parts or _leading_parts(trial))
    if parts and not total.passed:
        worse = [name for name in tallies if _shown_worse(trial, name) or _sags(trial, name)]
        evidence = f"{parts[0]} is {trial.typical_gain(parts[0]):.1f}% better"
        if worse:
            loser = worse[-1] or "the total"
            return Finding("worse", f"{evidence}, but {loser} is worse", parts)
        # A total that is about to pass deserves its own name.
        if total.failed or last or count >= 2 * effort.bar:
            return Finding(
                "part_better", f"{evidence}, {wins(trial, parts[0])}, and no part is worse", parts
            )
    if not last and not all(tally.failed for tally in tallies.values()):
        return None
    if trial.rule.accept_no_worse and not _hopeless(trial):
        if count % LOOK_EVERY and not last:
            return None
        bounds = interval(trial)
        if bounds and bounds[0] > -TOLERANCE and bounds[1] >= 0 and _pays(trial, None, TOLERANCE):
            return Finding("no_worse", f"{count} pairs rule out a loss of {TOLERANCE:g}%")
        if not last and trial.typical_gain() > -TOLERANCE and not _shown_worse(trial):
            return None
    return _discard(trial, total, parts)


def _discard(trial: Trial, total: Score, parts: tuple[str, ...]) -> Finding:
    bounds = interval(trial)
    if _shown_worse(trial) or _hopeless(trial):
        return Finding("worse", wins(trial), parts)
    if total.passed and not _pays(trial):
        return Finding("unproven", f"{wins(trial)}, but bad runs make its mean worse", parts)
    if total.passed or (bounds and bounds[1] < trial.min_gain):
        return Finding(
            "same", f"{wins(trial)}; under the minimum gain of {trial.min_gain:g}%", parts
        )
    return Finding("unproven", f"unproven: {wins(trial)}", parts)


def _leading_parts(trial: Trial) -> tuple[str, ...]:
    """Parts that look over 5% better, though the total was decided before their tallies were."""
    bounds = {part: interval(trial, part) for part in trial.profile.parts}
    return tuple(part for part, ends in bounds.items() if ends and ends[0] > PART_GAIN)


def _pays(trial: Trial, part: str | None = None, slack: float = 0.0) -> bool:
    """The tally judges the typical run; this refuses a change whose rare runs are dreadful."""
    candidates, incumbents = values(trial.candidates, part), values(trial.incumbents, part)
    return trial.gain(sum(candidates), sum(incumbents)) >= -slack


def _shown_worse(trial: Trial, part: str | None = None) -> bool:
    bounds = interval(trial, part)
    return bool(bounds and bounds[1] < 0 and trial.typical_gain(part) < -trial.min_gain / 2)


def _sags(trial: Trial, part: str | None) -> bool:
    """Short of proof, but too like a real loss to trade for a gain elsewhere."""
    lost = [trial.lead(*pair) < 0 for pair in trial.pairs(part)]
    return trial.typical_gain(part) < -PART_GAIN and sum(lost) >= 2 / 3 * len(lost)


def _hopeless(trial: Trial) -> bool:
    """Every pair was lost, by far more than noise explains."""
    noise = 3 * trial.profile.deviation
    pairs = trial.pairs()
    return all(trial.lead(*pair) < -noise and trial.gain(*pair) < -TOLERANCE for pair in pairs)


def _landslide(trial: Trial, part: str | None = None) -> bool:
    """The candidate's worst run is far ahead of the incumbent's best, now and as remembered."""
    remembered = trial.profile.value if part is None else trial.profile.parts[part]
    candidates, incumbents = values(trial.candidates, part), values(trial.incumbents, part)
    best, worst = (max, min) if trial.rule.maximize else (min, max)
    ends = worst(candidates), best(*incumbents, remembered)
    deviation = (
        trial.profile.deviation if part is None else trial.profile.part_deviations.get(part, 0)
    )
    spread = max(max(candidates) - min(candidates), deviation)
    far = trial.gain(*ends) >= max(LANDSLIDE_GAIN, trial.min_gain)
    return far and trial.lead(*ends) > LANDSLIDE_SPREADS * spread
