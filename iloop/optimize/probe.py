"""Choosing a campaign's pairing, by trying the reference in two workspaces.

Garbage in the editable files of one must upset the commands there, and not those in the other.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from iloop.evaluate import executor, workspace
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands
from iloop.evaluate.evaluator import Pairing
from iloop.evaluate.workspace import Original, Workspace
from iloop.optimize import hazards
from iloop.optimize.bindings import AUTOMATIC
from iloop.optimize.tree import CampaignTree
from iloop.readers.reading import Reading
from iloop.record import phase
from iloop.record.locks import TreeLock
from iloop.stats import folders, together
from iloop.stats.figures import figure
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.system import cores, files, text
from iloop.system.errors import IloopError

# A command that hangs on garbage has noticed it. It gets this many times its usual time, or more.
_PATIENCE = 5
_LEAST_SECONDS = 10

Pairs = list[tuple[Reading, Reading]]


@dataclass
class Choice:
    pairing: Pairing
    why: str = ""
    """Why no better pairing would do."""
    spread_together: float = 0.0
    disk: int = 0
    warnings: list[str] = field(default_factory=list)

    def describe(self) -> str:
        size = f"{max(self.disk / files.MEGABYTE, 0.1):,.1f} MB; `iloop clean` frees it"
        how = {
            Pairing.TOGETHER: f"together on one core, in two copies of the project ({size})",
            Pairing.IN_TURN: f"in turn, in two copies of the project ({size})",
            Pairing.IN_PLACE: "in place, by swapping your files",
        }
        line = f"Versions are measured {how[self.pairing]}"
        if self.why:
            line += f", since {text.one_line(self.why, 300)}"
        return text.lines(text.sentence(line), *(f"Warning: {each}." for each in self.warnings))


class _Refused(Exception):
    """A pairing will not do. The message says why."""


def choose(
    lock: TreeLock,
    tree: CampaignTree,
    commands: Commands,
    original: Original,
    profile: NoiseProfile,
) -> Choice:
    campaign = tree.campaign
    wanted = campaign.bindings.pairing
    folder = campaign.paths.workspaces
    shutil.rmtree(folder, ignore_errors=True)
    if wanted == Pairing.IN_PLACE:
        return Choice(Pairing.IN_PLACE)
    probe = _Probe(lock, tree, commands, original, profile)
    try:
        choice = probe.run()
        choice.disk = files.size_of_folder(folder)
    except (_Refused, OSError) as error:
        shutil.rmtree(folder, ignore_errors=True)
        choice = Choice(Pairing.IN_PLACE, str(error))
    choice.warnings = probe.warnings
    needs_no_pairs = choice.pairing is Pairing.IN_TURN and profile.kind is not MetricKind.NOISY
    if wanted not in (AUTOMATIC, choice.pairing) and not needs_no_pairs:
        raise IloopError(
            f"--pairing {wanted} would not be valid here, since {choice.why}. Mend that, or give "
            f"--pairing {choice.pairing}."
        )
    return choice


class _Probe:
    def __init__(
        self,
        lock: TreeLock,
        tree: CampaignTree,
        commands: Commands,
        original: Original,
        profile: NoiseProfile,
    ) -> None:
        self._lock = lock
        self._project = tree.campaign.project
        self._bindings = tree.campaign.bindings
        self._commands = replace(commands, label="probe")
        self._original = original
        self._version = original.version
        self._profile = profile
        self._editable = tree.editable(original.version)
        self._one, self._other = workspace.pair(tree.campaign.paths.workspaces, original)
        self.warnings: list[str] = []

    def run(self) -> Choice:
        if why := hazards.against_workspaces(self._bindings, self._project):
            raise _Refused(why)
        phase.announce(self._lock, "baseline: trying two copies of the project")
        try:
            for each in (self._one, self._other):
                self._set_up(each)
            choice = self._compare_the_two()
            with self._other.spoilt(self._editable):
                self._require_like_the_users(self._one)
                self._require_that_garbage_is_noticed()
        except CommandFailed as failure:
            raise _Refused(f"in a copy of the project, {failure.why}") from None
        return choice

    def _set_up(self, copy: Workspace) -> None:
        copy.hold(self._version, rebuild=self._editable)
        self._commands.build(self._lock, self._version, copy.site)
        copy.note_build()

    def _measure(self, copy: Workspace) -> Reading:
        return self._commands.measure(self._lock, self._version, FIXED_SEED, copy.site)

    def _measure_users(self) -> Reading:
        try:
            return self._commands.measure(self._lock, self._version, FIXED_SEED)
        except CommandFailed as failure:
            raise _Refused(f"on one more run in your own tree, {failure.why}") from None

    def _require_like_the_users(self, copy: Workspace) -> Reading:
        measure = partial(self._measure, copy)
        reading = measure()
        if folders.stands_apart(self._profile, reading, measure, self._measure_users):
            raise _Refused(
                f"a copy of the project measures {figure(reading.value)}, "
                f"and yours {figure(self._profile.value)}"
            )
        return reading

    def _compare_the_two(self) -> Choice:
        if self._profile.kind is MetricKind.EXPENSIVE:
            return Choice(Pairing.IN_TURN)
        solo = self._require_like_the_users(self._other)
        if self._profile.is_deterministic:
            return Choice(Pairing.IN_TURN)
        self._measure(self._one)  # Both now have warm caches.
        why = ""
        if self._bindings.pairing != Pairing.IN_TURN:
            try:
                return Choice(Pairing.TOGETHER, spread_together=self._spread_together(solo))
            except _Refused as refusal:
                why = str(refusal)
        self._fair_pairs(self._in_turn)
        return Choice(Pairing.IN_TURN, why)

    def _spread_together(self, solo: Reading) -> float:
        is_automatic = self._bindings.pairing == AUTOMATIC
        if not cores.can_be_shared():
            raise _Refused("this system cannot have two runs share a core")
        if is_automatic:
            why = hazards.against_together(self._bindings, self._project)
            if not why:
                why = together.why_not_one_core(self._profile, executor.current.available_share())
            if why:
                raise _Refused(why)
            if not together.is_time_or_rate(solo, self._together(self._one, self._other)[0]):
                raise _Refused("the metric is neither a time nor a rate")
        spread = together.spread(self._fair_pairs(self._together))
        if is_automatic and not together.is_steadier(self._profile, spread):
            raise _Refused("runs at once were no steadier")
        return spread

    def _in_turn(self, first: Workspace, second: Workspace) -> tuple[Reading, Reading]:
        return self._measure(first), self._measure(second)

    def _together(self, first: Workspace, second: Workspace) -> tuple[Reading, Reading]:
        runs = [(self._version, each.site) for each in (first, second)]
        try:
            pair = self._commands.measure_together(self._lock, FIXED_SEED, *runs)
        except CommandFailed as failure:
            raise _Refused(f"with two runs at once, {failure.why}") from None
        if any(run.value <= 0 or run.correct is False for run in pair):
            raise _Refused("two runs at once gave a wrong answer, or no figure above zero")
        return pair

    def _fair_pairs(self, run: Callable[[Workspace, Workspace], tuple[Reading, Reading]]) -> Pairs:
        """Pairs of the two workspaces. One is ahead only if a second batch shows it as well."""

        def batch() -> Pairs:
            pairs = []
            for _ in range(folders.pairs_to_try(self._profile) // 2):
                pairs.append(run(self._one, self._other))
                pairs.append(run(self._other, self._one)[::-1])
            return pairs

        pairs = batch()
        if lead := folders.lead(pairs):
            pairs = batch()
            if lead * folders.lead(pairs) > 0:
                raise _Refused(f"two copies of the same files measure {abs(lead):.1f}% apart")
        return pairs

    def _require_that_garbage_is_noticed(self) -> None:
        """By the metric when there is no build to use, and by the build or the metric otherwise."""
        copy = self._other
        commands = self._commands
        usual = max(self._profile.seconds, commands.build_seconds)
        commands.timeout = max(_LEAST_SECONDS, _PATIENCE * usual)
        with copy.without_outputs():
            self._try_gate_on_garbage()
            is_noticed = self._is_upset(build=False)
        if is_noticed and (self._original.outputs or commands.build_line):
            is_noticed = self._is_upset(build=True)
        if not is_noticed:
            self.warnings.append(
                "the metric may not depend on the editable files at all. If it reads what is "
                "built from them, give --build; if not, check --edit"
            )
            raise _Refused(
                "the metric took no notice of garbage in a copy's editable files: it may be "
                "reading yours, through an install or a path"
            )

    def _is_upset(self, *, build: bool) -> bool:
        measure = partial(self._measure, self._other)
        try:
            if build:
                self._commands.build(self._lock, self._version, self._other.site)
            reading = measure()
        except CommandFailed:
            return True
        if reading.correct is False:
            return True
        measure_unspoilt = partial(self._measure, self._one)
        return folders.stands_apart(self._profile, reading, measure, measure_unspoilt)

    def _try_gate_on_garbage(self) -> None:
        bindings = self._bindings
        if not bindings.gate or hazards.against_gate_in_workspace(bindings, self._project):
            return
        with suppress(CommandFailed):
            self._commands.gate(self._lock, self._version, self._other.site)
            self.warnings.append(
                "the gate passed in a copy whose editable files were all garbage, so it may not "
                "depend on them at all"
            )
