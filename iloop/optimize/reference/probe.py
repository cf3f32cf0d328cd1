"""Choosing a campaign's pairing, by trying the reference in two workspaces."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import field
from itertools import islice

from iloop.concerns import Concern
from iloop.evaluate import executor, inventory, workspace
from iloop.evaluate.commands import FIXED_SEED, CommandFailed
from iloop.evaluate.evaluator import Interference, Job, Pairing
from iloop.evaluate.user_tree import UserTree
from iloop.evaluate.workspace import Workspace
from iloop.optimize.campaign import named
from iloop.optimize.campaign.bindings import AUTOMATIC, Bindings
from iloop.optimize.campaign.campaign import Campaign
from iloop.readers.reading import Pair, Reading
from iloop.record.project import Project
from iloop.stats import noise, together
from iloop.stats.figures import figure
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.stats.together import Unsuitable
from iloop.system import files, text
from iloop.system.errors import IloopError, Problem
from iloop.system.quick import dataclass

# A baseline takes this many runs of the metric, and more only to settle a doubt.
USUAL_RUNS = 20
_FEWEST_PAIRS = 4
_MOST_PAIRS = 6
# Each experiment looks through the copies. From this size on, that is most of iloop's own time.
_MANY_FILES = 10_000


@dataclass
class Choice:
    pairing: Pairing
    why: str = ""
    """Why no better pairing would do."""
    spread_together: float = 0.0
    disk: int = 0
    warnings: list[Concern] = field(default_factory=list)

    def describe(self) -> str:
        size = f"{max(self.disk / files.MEGABYTE, 0.1):,.1f} MB; `iloop clean` frees it"
        how = {
            Pairing.TOGETHER: f"together on one core, in two copies of the project ({size})",
            Pairing.IN_TURN: f"in turn, in two copies of the project ({size})",
            Pairing.IN_PLACE: "in place, by swapping your files",
        }
        line = f"Versions are measured {how[self.pairing]}"
        if self.why:
            line += f", since {text.one_line(self.why, 400)}"
        return text.lines(text.sentence(line), *(each.about() for each in self.warnings))


def choose(campaign: Campaign, job: Job, profile: NoiseProfile, doubt: str) -> Choice:
    """`doubt` is why the copies cannot be shown to be valid, though they may be."""
    wanted = campaign.bindings.pairing
    if wanted == Pairing.IN_PLACE:
        choice = Choice(Pairing.IN_PLACE)
    elif wanted == AUTOMATIC and doubt:
        choice = Choice(Pairing.IN_PLACE, doubt)
    else:
        choice = _try_copies(campaign, job, profile)
    if choice.pairing is Pairing.IN_PLACE:
        shutil.rmtree(job.workspaces, ignore_errors=True)
    choice.disk = files.size_of_folder(job.workspaces)
    needs_no_pairs = choice.pairing is Pairing.IN_TURN and profile.kind is not MetricKind.NOISY
    if wanted not in (AUTOMATIC, choice.pairing) and not needs_no_pairs:
        raise IloopError(Problem.BAD_PAIRING, wanted=wanted, why=choice.why, valid=choice.pairing)
    return choice


def _try_copies(campaign: Campaign, job: Job, profile: NoiseProfile) -> Choice:
    footprint = job.commands.footprint
    if why := named.against_workspaces(campaign.bindings, campaign.project, footprint):
        return Choice(Pairing.IN_PLACE, why)
    if footprint.bulky:
        return Choice(Pairing.IN_PLACE, f"{text.some(footprint.bulky, 3)} is too large to copy")
    gains_from_copies = profile.kind is not MetricKind.DETERMINISTIC or job.commands.builds
    if campaign.bindings.pairing == AUTOMATIC and not gains_from_copies:
        beyond = islice(inventory.walk(job.project.top), _MANY_FILES, None)
        if any(beyond):
            return Choice(Pairing.IN_PLACE, f"that is quicker with over {_MANY_FILES:,} files")
    try:
        return _Probe(campaign, job, profile).run()
    except (Unsuitable, Interference) as why:
        return Choice(Pairing.IN_PLACE, str(why))
    except CommandFailed as failure:
        return Choice(Pairing.IN_PLACE, f"in a copy of the project, {failure.in_its_own_words}")


def require_fit_to_share_a_core(
    options: Bindings, project: Project, *profiles: NoiseProfile
) -> None:
    if why := named.against_together(options, project):
        raise Unsuitable(why)
    share = executor.current.available_share()
    if why := max(together.why_not_one_core(profile, share) for profile in profiles):
        raise Unsuitable(why)


class _Probe:
    def __init__(self, campaign: Campaign, job: Job, profile: NoiseProfile) -> None:
        self._campaign = campaign
        self._job = job
        self._profile = profile
        job.commands.announce("copying the project")
        workspace.forget_all(job.workspaces)
        self._one, self._other = workspace.pair(job, UserTree(job, has_copies=True))

    def run(self) -> Choice:
        solo = self._require_like_the_users(self._one)
        self._other.copy_the_tree()
        if self._profile.kind is not MetricKind.NOISY:
            return Choice(Pairing.IN_TURN)
        self._other.warm_up(self._job.version, FIXED_SEED)
        if self._campaign.bindings.pairing == Pairing.IN_TURN:
            self._fair_pairs(self._in_turn)
            return Choice(Pairing.IN_TURN)
        runs_before = self._job.commands.runs
        try:
            return Choice(Pairing.TOGETHER, spread_together=self._spread_together(solo))
        except Unsuitable as refusal:
            if self._job.commands.runs - runs_before < 2 * _FEWEST_PAIRS:
                self._fair_pairs(self._in_turn)
            return Choice(Pairing.IN_TURN, str(refusal))

    def _require_like_the_users(self, copy: Workspace) -> Reading:
        job = self._job

        def both() -> Pair:
            try:
                in_tree = job.commands.measure(job.version, FIXED_SEED)
            except CommandFailed as failure:
                raise Unsuitable(f"on one more run in your own tree, {failure.why}") from None
            return copy.run(FIXED_SEED), in_tree

        solo = copy.run(FIXED_SEED)
        usual = Reading(self._profile.value, parts=self._profile.parts)
        if pair := noise.disagreement(self._profile, (solo, usual), both):
            there, here = (figure(run.value) for run in pair)
            raise Unsuitable(f"a copy of the project measures {there}, and yours {here}")
        return solo

    def _spread_together(self, solo: Reading) -> float:
        campaign = self._campaign
        is_automatic = campaign.bindings.pairing == AUTOMATIC
        so_far = []
        if is_automatic:
            require_fit_to_share_a_core(campaign.bindings, campaign.project, self._profile)
            so_far.append(self._together(self._one, self._other))
            together.require_time_or_rate(solo, so_far[0][0])
        spread = together.spread(self._fair_pairs(self._together, *so_far))
        if is_automatic and not together.is_steadier(self._profile, spread):
            spread = together.spread(self._fair_pairs(self._together))  # One stall spoils a few.
            if not together.is_steadier(self._profile, spread):
                raise Unsuitable("runs at once were no steadier")
        return spread

    def _in_turn(self, first: Workspace, second: Workspace) -> Pair:
        return first.run(FIXED_SEED), second.run(FIXED_SEED)

    def _together(self, first: Workspace, second: Workspace) -> Pair:
        pair = workspace.run_together(self._job, FIXED_SEED, first, second)
        if any(run.value <= 0 or run.correct is False for run in pair):
            raise Unsuitable("two runs at once gave a wrong answer, or no figure above zero")
        return pair

    def _fair_pairs(self, run: Callable[[Workspace, Workspace], Pair], *so_far: Pair) -> list[Pair]:
        """Pairs of the two workspaces. One is ahead only if a second batch shows it as well."""
        affordable = (USUAL_RUNS - self._job.commands.runs) // 2 + len(so_far)
        count = min(max(affordable, _FEWEST_PAIRS), _MOST_PAIRS)

        def batch(*taken: Pair) -> list[Pair]:
            pairs = list(taken)
            while len(pairs) < count:
                if len(pairs) % 2:
                    pairs.append(run(self._other, self._one)[::-1])
                else:
                    pairs.append(run(self._one, self._other))
            return pairs

        pairs = batch(*so_far)
        if lead := noise.lead(pairs):
            pairs = batch()
            if lead * noise.lead(pairs) > 0:
                raise Interference(Problem.COPIES_DISAGREE, gap=abs(lead))
        return pairs
