"""A long history for a real campaign, written in bulk: judging 10,000 edits would take an hour."""

import random
import time
from dataclasses import replace

from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, SideBySide, StateRow
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import Cause
from iloop.record.project import Project
from iloop.stats.figures import chained, percent
from iloop.stats.samples import Comparison, Outcome
from iloop.system import clock, stored

VERBS = ["Cache", "Inline", "Batch", "Precompute", "Hoist", "Vectorise", "Reuse", "Stream"]
NOUNS = ["the token table", "row decoding", "the header lookup", "buffers", "the sort key"]
PLACES = ["in the hot loop", "across calls", "at import time", "per chunk", "on the fast path"]
TRACEBACK = 'Traceback (most recent call last):\n  File "src/lib.py", line 7\nKeyError: 0'


def grow(place, name, experiments, parts=(), seed=0, gain=3.0, noise=0.02, crashes=0.08):
    """Add experiments to a campaign that has a baseline, and return the campaign.

    `place` is a Lab or a Workspace; `parts` are names; the keeps improve the metric about
    `gain`-fold in all. The rows name no new snapshots, so they can be shown but not restored.
    """
    campaign = Campaign(Project.around(getattr(place, "space", place).root), name)
    growth = _Growth(campaign, parts, random.Random(seed), noise)
    keeps = growth.plan(experiments, gain)
    started = time.time() - 60 * experiments
    campaign.paths.patches.mkdir(exist_ok=True)
    for first in range(0, experiments, 500):
        rows = []
        for index in range(first, min(first + 500, experiments)):
            row = stored.load(Experiment, growth.row(keeps.get(index), crashes))
            row.at = clock.stamp(started + 60 * index)
            rows.append(row)
        campaign.journal.append(*rows)
    return campaign


def paired(place, status, incumbent, candidate, interval=None, cause="unproven", **more):
    """Add one experiment on a noisy metric to "lab", whose runs measured these figures."""
    campaign = Campaign(Project.around(getattr(place, "space", place).root), "lab")
    best = campaign.require_state().best_value
    growth = _Growth(campaign, (), random.Random(0), noise=0.02)
    campaign.paths.patches.mkdir(exist_ok=True)
    row = stored.load(Experiment, growth.row(1 if status == "keep" else None, crashes=0))
    row.comparison = _comparison(row.state, incumbent, candidate, interval, **more)
    row.value = _follow_on(row.comparison, best)
    row.reason = f"{incumbent:.4g} → {candidate:.4g}"
    if status == "keep":
        row.state.best_value = row.value
    else:
        row.cause = Cause(cause)
    campaign.journal.append(row)
    return campaign


def side_by_side(campaign, reference, best, interval=None, **more):
    """Add a side-by-side check, and the state that takes its figure as the best."""
    state = campaign.require_state()
    comparison = _comparison(state, reference, best, interval, **more)
    state.best_value = _follow_on(comparison, state.reference_value)
    row = SideBySide(state.reference_version, state.best_version, comparison)
    campaign.journal.append(row, StateRow(state))


def _follow_on(comparison, on_record):
    """Scale the figures to the one on record, as iloop does before it stores them."""
    measured = comparison.candidate
    comparison.candidate = chained(on_record, comparison.incumbent, measured)
    if min(on_record, comparison.incumbent, measured) > 0:
        factor = comparison.candidate / measured
        comparison.parts = {name: value * factor for name, value in comparison.parts.items()}
    comparison.incumbent = on_record
    return comparison.candidate


def _comparison(state, incumbent, candidate, interval, parts=None, together=False):
    lead = candidate - incumbent if state.maximize else incumbent - candidate
    return Comparison(
        outcome=Outcome.BETTER if lead > 0 else Outcome.UNPROVEN,
        candidate=candidate,
        incumbent=incumbent,
        gain=percent(lead, incumbent),
        interval=interval,
        candidate_samples=[candidate] * 6,
        incumbent_samples=[incumbent] * 6,
        parts=parts or {},
        better_parts=[],
        together=together,
    )


class _Growth:
    def __init__(self, campaign, parts, rng, noise):
        self.campaign, self.rng, self.noise = campaign, rng, noise
        self.state = campaign.require_state()
        best, profile = self.state.best_value, self.state.profile
        self.state.profile = replace(
            profile,
            kind="noisy" if noise else "deterministic",
            deviation=abs(best) * noise,
            parts=profile.parts or {part: best / len(parts) for part in parts},
        )

    def plan(self, experiments, gain):
        """Which experiments are keeps, and by what factor: most come early, as in life."""
        count = round(experiments**0.5)
        places = {int(experiments * self.rng.random() ** 2) for _ in range(count)}
        weights = {place: self.rng.uniform(0.2, 1) ** 2 for place in sorted(places)}
        whole = gain if self.state.maximize == (self.state.best_value > 0) else 1 / gain
        return {place: whole ** (w / sum(weights.values())) for place, w in weights.items()}

    def row(self, kept_factor, crashes):
        rng, state = self.rng, self.state
        number = state.counts.experiments + 1
        if kept_factor:
            verdict = self._measured("keep", kept_factor)
        elif rng.random() < crashes:
            verdict = {"status": "crash", "cause": "metric", "reason": "the metric exited 1"}
            verdict.update(value=None, output=TRACEBACK)
        else:
            worse = 1 + rng.expovariate(12)
            rising = state.maximize == (state.best_value > 0)
            verdict = self._measured("discard", 1 / worse if rising else worse)
        tokens = rng.randrange(8_000, 60_000)
        state.counts = state.counts.after(Status(verdict["status"]))
        state.counts.tokens += tokens
        state.counts.cost_usd += tokens * 4e-6
        self.campaign.paths.patch(number).write_text(self._patch(number))
        return {
            "n": number,
            "output": "",
            **verdict,
            "description": " ".join(map(rng.choice, (VERBS, NOUNS, PLACES))),
            "columns": {},
            "before": state.best_version,
            "after": state.best_version,
            "files": ["src/lib.py"],
            "patch_id": f"{rng.getrandbits(80):020x}",
            "attempt": 0,
            "driver": "run",
            "remeasures": None,
            "tokens": tokens,
            "cost_usd": tokens * 4e-6,
            "seconds": round(rng.uniform(4, 40), 3),
            "token": f"{rng.getrandbits(64):016x}",
            "standing": stored.dump(state),
        }

    def _measured(self, status, factor):
        state, profile = self.state, self.state.profile
        old, new = self._samples(state.best_value), self._samples(state.best_value * factor)
        incumbent, value = state.best_value, state.best_value * factor
        gain = 100 * (value - incumbent) / abs(incumbent or 1) * (1 if state.maximize else -1)
        parts = self._parts(value)
        if status == "keep":
            state.best_value = value
            state.profile = replace(
                profile, value=value, samples=new, parts=parts, deviation=abs(value) * self.noise
            )
        outcome = "better" if status == "keep" else "worse" if gain < -3 else "unproven"
        share = f"{abs(gain):.1f}% {'better' if gain > 0 else 'worse'}"
        return {
            "status": status,
            "cause": outcome,
            "reason": f"{incumbent:.4g} → {value:.4g} ({share}; {len(new)} runs of each)",
            "value": value,
            "comparison": {
                "outcome": outcome,
                "candidate": value,
                "incumbent": incumbent,
                "gain": gain,
                "interval": [gain - 2, gain + 2] if self.noise else None,
                "candidate_samples": new,
                "incumbent_samples": old,
                "parts": parts,
                "better_parts": [],
            },
        }

    def _samples(self, centre):
        return [self.rng.gauss(1, self.noise) * centre for _ in range(9 if self.noise else 1)]

    def _parts(self, total):
        parts = self.state.profile.parts
        shares = {name: (old or 1) * self.rng.uniform(0.9, 1.1) for name, old in parts.items()}
        return {name: total * share / sum(shares.values()) for name, share in shares.items()}

    def _patch(self, number):
        size = self.rng.randrange(2, 20)
        head = "diff --git a/src/lib.py b/src/lib.py\n--- a/src/lib.py\n+++ b/src/lib.py\n"
        old = "".join(f"-    total += decode(rows[{i}], table)\n" for i in range(size))
        new = "".join(f"+    total += cached_{number}[rows[{i}]]\n" for i in range(size))
        return f"{head}@@ -1,{size + 1} +1,{size + 1} @@\n def work(rows):\n{old}{new}"
