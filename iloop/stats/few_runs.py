"""Judge a deterministic or expensive metric in as few runs as will do.

A candidate that looks good is run on both sides of the incumbent, so drift in either direction
favours the incumbent in one of the two.
"""

from __future__ import annotations

import math

from iloop.readers.reading import Reading
from iloop.stats.noise import DETERMINISTIC, agree, percent, ties
from iloop.stats.samples import KEEPS, PART_GAIN, TOLERANCE, Finding, Trial, values

DEVIATIONS = 2.0
STALE_AGE = 3  # Unless the reference is renewed, a machine that has slowed hides every gain.


def judge(trial: Trial) -> Finding:
    profile, thorough = trial.profile, trial.rule.thorough
    fields = dict(zip(trial.rule.tie_breakers, profile.ties))
    remembered = [Reading(profile.value, parts=profile.parts, fields=fields)]
    stale = profile.kind != DETERMINISTIC and profile.age >= STALE_AGE
    trial.run(True)
    finding = _weigh(trial, remembered)
    if finding.outcome not in KEEPS and not thorough and not stale:
        return finding
    trial.run(False)
    moved = _moved(trial, remembered[0])
    if moved:
        remembered = []
    finding = _weigh(trial, remembered + trial.incumbents)
    in_doubt = moved and profile.kind == DETERMINISTIC
    if finding.outcome not in KEEPS and not thorough and not in_doubt:
        return finding
    trial.run(True)
    if thorough:
        for candidate in (False, True, False, True):
            trial.run(candidate)
    elif moved:
        trial.run(False)
    return _weigh(trial, remembered + trial.incumbents)


def _moved(trial: Trial, remembered: Reading) -> bool:
    fresh, names = trial.incumbents[0], trial.rule.tie_breakers
    if trial.profile.kind == DETERMINISTIC:
        return not agree([remembered, fresh]) or ties(fresh, names) != trial.profile.ties
    return abs(fresh.value - remembered.value) > _noise(trial, None)


def _noise(trial: Trial, part: str | None) -> float:
    profile = trial.profile
    if part is None:
        return DEVIATIONS * profile.deviation
    return DEVIATIONS * profile.part_deviations.get(part, 0.0)


def _clears(trial: Trial, part: str | None, candidate: float, reference: float) -> bool:
    """Ratios count too, or one outlier in the baseline would hide even a tenfold gain."""
    lead, noise = trial.lead(candidate, reference), _noise(trial, part)
    if trial.rule.thorough:
        noise /= 2  # Four runs must each beat three or four, which is evidence in itself.
    if 0 < candidate < reference and lead > 0:
        lead = reference * math.log(reference / candidate)
    return lead > noise


def _weigh(trial: Trial, references: list[Reading]) -> Finding:
    """Every run of the candidate must clear every reference."""
    best, worst = (max, min) if trial.rule.maximize else (min, max)
    names = [None, *trial.profile.parts]
    ends = {n: (worst(values(trial.candidates, n)), best(values(references, n))) for n in names}
    clear = {n for n in names if _clears(trial, n, *ends[n])}
    kindest = {n: (best(values(trial.candidates, n)), worst(values(references, n))) for n in names}
    worse = [n for n in names if trial.lead(*kindest[n]) < -_noise(trial, n)]
    gain, runs = trial.gain(*ends[None]), _runs(trial)
    gains = {n: percent(trial.lead(*ends[n]) - _noise(trial, n), ends[n][1]) for n in names}
    parts = tuple(n for n in trial.profile.parts if gains[n] > PART_GAIN + 1e-9)
    if None in clear and trial.suffices(gain):
        return Finding("better", runs, parts)
    if parts:
        evidence = f"{parts[0]} is {trial.gain(*ends[parts[0]]):.1f}% better"
        if worse:
            return Finding("worse", f"{evidence}, but {worse[-1] or 'the total'} is worse", parts)
        return Finding("part_better", f"{evidence} and no part is worse; {runs}", parts)
    if None in worse:
        return Finding("worse", runs)
    if trial.profile.kind != DETERMINISTIC:
        if trial.rule.accept_no_worse and gains[None] > -TOLERANCE:
            return Finding("no_worse", f"a loss of {TOLERANCE:g}% is ruled out; {runs}")
        if None not in clear:
            return Finding("unproven", f"unproven: within the noise; {runs}")
    elif not gain and (broken := _break_tie(trial, references[-1])):
        return broken._replace(evidence=f"{broken.evidence}; {runs}")
    if trial.rule.accept_no_worse:
        return Finding("no_worse", runs)
    return Finding("same", f"under the minimum gain of {trial.min_gain:g}%" if gain else runs)


def _break_tie(trial: Trial, reference: Reading) -> Finding | None:
    names = trial.rule.tie_breakers
    best = max if trial.rule.maximize else min
    runs = sorted(ties(run, names) for run in trial.candidates)
    weakest = runs[0] if best is max else runs[-1]
    for name, new, old in zip(names, weakest, ties(reference, names)):
        if lead := trial.lead(new, old):
            return Finding("better" if lead > 0 else "worse", f"{name} {old:g} → {new:g}")
    return None


def _runs(trial: Trial) -> str:
    count = len(trial.candidates)
    if not trial.incumbents:
        return "1 run"
    return f"{count} run{'s' * (count > 1)}, with the incumbent measured again"
