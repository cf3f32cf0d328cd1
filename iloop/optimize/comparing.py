"""`iloop compare`: two revisions measured side by side, with no campaign."""

from __future__ import annotations

import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from iloop.concerns import Concern
from iloop.evaluate import executor, inventory, leftovers, machine
from iloop.evaluate.checkout import NEW, OLD, Checkout, Checkouts
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands
from iloop.evaluate.footprint import Footprint
from iloop.evaluate.inventory import Reads
from iloop.optimize.campaign import named
from iloop.optimize.campaign.bindings import AUTOMATIC, Bindings
from iloop.optimize.evaluation import VersionSampler
from iloop.optimize.reference import probe
from iloop.readers import direction, quantity
from iloop.readers.reading import CLOCK, Reading, Wanted
from iloop.record import copies, layout, locks
from iloop.record.approvals import UNSANDBOXED_KEY, Context, Permit
from iloop.record.project import Project
from iloop.stats import comparison, noise, together
from iloop.stats.figures import percent
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.stats.samples import Comparison, Criteria, Samples, Side
from iloop.stats.together import Unsuitable
from iloop.system import clock, files, text
from iloop.system.errors import IloopError, Problem
from iloop.system.git import Git

_SUBMODULE = "160000"
_MOST_BYTES = 2000 * files.MEGABYTE
_MOST_FILES = inventory.MOST_FILES // 2
# Before the pairs, each version runs alone this often, if that takes a small share of the time.
_SOLO_PAIRS = 3
_SHARE_FOR_SOLO_RUNS = 0.1
# The versions trade folders after at least this many pairs, and rarely enough to cost this share.
_FEWEST_PAIRS_IN_A_FOLDER = 4
_SHARE_FOR_TRADING = 0.2
# Each look at the figures needs this many times the pairs of the last one.
_BETWEEN_LOOKS = 1.2
_FEWEST_PAIRS = 12
_MOST_PAIRS = 600
# In percent. Runs alone could not show a smaller gain, and so cannot confirm it.
_GAIN_TO_CONFIRM = 5


class Version(NamedTuple):
    name: str
    commit: str = ""
    """Empty for the files on disk."""

    def __str__(self) -> str:
        if not self.commit or self.commit.startswith(self.name):
            return self.name
        return f"{self.name} ({self.commit[:10]})"


@dataclass
class Request:
    old: Version
    new: Version
    options: Bindings
    is_timed: bool
    """Whether the figure is how long the command takes, and not one that it prints."""
    max_time: float
    threshold: float | None

    def version(self, which: str) -> Version:
        return self.new if which == NEW else self.old


@dataclass
class Result:
    comparison: Comparison
    first: Reading
    maximize: bool
    is_exact: bool
    seconds: float
    measured_on: str
    notes: list[str] = field(default_factory=list)


def versions(project: Project, old: str | None, new: str | None) -> tuple[Version, Version]:
    git = Git(project.top)
    if not (project.git_dir and git.resolve("HEAD")):
        raise IloopError(Problem.NEEDS_GIT, what="iloop compare")

    def resolved(name: str) -> Version:
        if name.startswith("-") or not (commit := git.resolve(f"{name}^{{commit}}")):
            raise IloopError(Problem.NO_REVISION_TO_COMPARE, name=[name])
        return Version(name, commit)

    both = resolved(old or "HEAD"), resolved(new) if new else Version("the files on disk")
    changes = git.records("diff-tree", "-r", "-z", both[0].commit, both[1].commit or "HEAD")
    for modes, path in zip(changes[::2], changes[1::2]):
        if _SUBMODULE in modes.lstrip(":").split()[:2]:
            raise IloopError(Problem.SUBMODULE_DIFFERS, path=path)
    return both


def run(project: Project, request: Request) -> Result:
    options = request.options
    if why := named.against_building_in_copies(options, project):
        raise IloopError(Problem.CANNOT_COPY, why=why)
    with _scratch_project() as scratch:
        commands = Commands(
            context=Context(scratch, Permit({**options.terms, UNSANDBOXED_KEY: True})),
            build_line=options.build,
            gate_line="",
            checksum_line="",
            metric_for=lambda _: options.metric,
            wanted=Wanted(options.metric_name, options.metric_regex),
            test_total=0,
            timeout=options.timeout,
            label="compare",
            log_folder=scratch.root / "logs",
        )
        if request.is_timed:
            commands.wanted = Wanted(reader=CLOCK)
        comparing = _Comparing(project, request, commands)
        try:
            return comparing.run()
        except CommandFailed as failure:
            version, why = request.version(failure.version), text.sentence(failure.why)
            details = text.lines(failure.output, *comparing.notes)
            raise IloopError(Problem.VERSION_FAILS, details, version=version, why=why) from None


@contextmanager
def _scratch_project() -> Iterator[Project]:
    """It holds the copies, the logs and the lock, so a live loop is not disturbed."""
    layout.workspaces().mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="compare-", dir=layout.workspaces())).resolve()
    try:
        copies.claim(folder, owner=folder)
        Git(folder).raw("init", "-q")
        scratch = Project(folder)
        with locks.holding(folder / layout.LOCK, wait=0), locks.tree(scratch):
            yield scratch
    finally:
        files.delete_folder(folder)


def _require_correct(runs: list[Reading]) -> None:
    if any(run.correct is False for run in runs):
        raise IloopError(Problem.WRONG_ANSWER)


class _Comparing:
    def __init__(self, project: Project, request: Request, commands: Commands) -> None:
        self._project = project
        self._request = request
        self._commands = commands
        self.notes: list[str] = []
        self._ignored = inventory.ignored(project)
        self._tree = self._files_to_copy()
        self._solo: dict[str, list[Reading]] = {}
        self._seconds_to_trade = 0.0
        self._deadline = 0.0
        self._pair_seconds = 0.0

    def _prepare(self, lacking: CommandFailed | None = None) -> None:
        """`lacking` is how a version has failed, perhaps for want of a file that is newer."""
        self._commands.announce("copying the project")
        copied = {which: self._check_out(which) for which in (OLD, NEW)}
        if lacking:
            if not (missing := copied[lacking.version].take_missing_files()):
                raise lacking
            version = self._request.version(lacking.version)
            self.notes.append(Concern.LENT.about(version=version, files=missing))
        self._checkouts = Checkouts(self._commands, copied[OLD], copied[NEW])
        began = clock.now()
        self._solo = {which: [self._prepare_and_watch(which)] for which in (OLD, NEW)}
        self._seconds_to_trade = clock.now() - began

    def _sampler(self, *, is_together: bool) -> VersionSampler:
        self._checkouts.is_together = is_together
        return VersionSampler(self._checkouts, NEW, OLD, expected={})

    def _files_to_copy(self) -> inventory.Inventory:
        """Without the ignored files and folders that are too large."""
        top = self._project.top

        def is_too_large(entry: str) -> bool:
            listed = list(islice(inventory.walk(top, start=entry), _MOST_FILES + 1))
            size = inventory.stamp(top / entry).size + sum(stamp.size for _, stamp in listed)
            return len(listed) > _MOST_FILES or size > _MOST_BYTES

        if left_out := sorted(filter(is_too_large, self._ignored)):
            self.notes.append(Concern.NOT_COPIED.about(files=left_out))
        return inventory.take(top, left_out)

    def _check_out(self, which: str) -> Checkout:
        project = self._project
        folder = self._commands.context.project.root / which
        if folder.exists():
            files.delete_folder(folder)
        checkout = Checkout(project, folder, self._tree, self._ignored)
        if commit := self._request.version(which).commit:
            listed = Git(project.top).records("ls-files", "-zo", "--exclude-standard")
            paths = (path.rstrip("/") for path in listed)
            checkout.switch_to(
                commit, (it for it in paths if not inventory.is_under(it, self._ignored))
            )
        return checkout

    def _prepare_and_watch(self, which: str) -> Reading:
        """The figure counts only if it comes from this version's own files."""
        project, options, checkouts = self._project, self._request.options, self._checkouts
        differing = checkouts.differing
        top = checkouts[which].top
        places = Footprint(places=list(map(str, named.places_outside(options, project))))
        since = inventory.now(self._commands.marker)
        binaries = [] if options.build else self._binaries(top)
        here, at_home = Reads(top, [*differing, *binaries]), Reads(project.top, differing)

        self._commands.build_copy(which, checkouts[which].place)
        if shared := sorted(places.written_outside(since)):
            raise IloopError(Problem.SHARED_BUILD, files=shared)
        reading = checkouts.measure(which, FIXED_SEED)

        if leaked := at_home.seen():
            at_home = Reads(project.top, leaked)  # Once more, since the user may have opened them.
            checkouts.prepare(which)
        if leaked := at_home.seen():
            raise IloopError(Problem.READS_THE_ORIGINAL, files=sorted(leaked), folder=project.top)
        read = here.seen()
        used = read.intersection(binaries)
        old = [path for path in used if inventory.stamp(top / path).modified_at < since]
        if old and differing and read.isdisjoint(differing):
            raise IloopError(Problem.NOT_BUILT, files=old)
        return reading

    def _binaries(self, top: Path) -> list[str]:
        """The ignored files that look built."""
        folders = [it for it in self._ignored if not inventory.is_environment(top / it)]
        inside = [path for it in folders for path, _ in inventory.walk(top, start=it)]
        return [
            path
            for path in (*folders, *inside)
            if inventory.stamp(top / path).mode & stat.S_IXUSR or leftovers.is_build(path, set())
            if not inventory.is_cache(path)
        ]

    def run(self) -> Result:
        try:
            self._prepare()
        except CommandFailed as failure:
            self._prepare(lacking=failure)

        request, options = self._request, self._request.options
        began = clock.now()
        self._deadline = began + request.max_time
        first = self._solo[OLD][0]
        maximize = direction.is_higher_better(
            first, "", maximize=options.maximize, minimize=options.minimize
        )
        criteria = Criteria(maximize, looks_often=True)
        profile = self._run_alone()
        samples = Samples(profile, criteria, self._sampler(is_together=False))
        samples.candidates, samples.incumbents = self._solo[NEW][1:], self._solo[OLD][1:]
        if not profile.is_deterministic:
            try:
                samples = self._run_together(
                    Samples(profile, criteria, self._sampler(is_together=True))
                )
            except Unsuitable as why:
                self._checkouts.is_together = False
                if options.pairing == AUTOMATIC:
                    self.notes.append(Concern.IN_TURN.about(why=why))
                self._run_pairs(samples)

        _require_correct([*samples.candidates, *samples.incumbents])
        runs = [run.value for run in (*self._solo[NEW], *self._solo[OLD])]
        step = 0.0 if profile.is_deterministic else percent(noise.rounding(runs), profile.value)
        if step > noise.NOISY_MIN_GAIN:
            self.notes.append(Concern.ROUNDED.about(step=f"{step:.2g}"))
        return Result(
            comparison.without_least_gain(samples, step),
            first,
            maximize,
            profile.is_deterministic,
            clock.now() - began,
            machine.describe(self._project.root, named.shell_texts(options, self._project)),
            self.notes + self._about_the_files(),
        )

    def _run_alone(self) -> NoiseProfile:
        """Returns the old version's profile."""
        until = clock.now() + _SHARE_FOR_SOLO_RUNS * self._request.max_time
        sampler = self._sampler(is_together=False)
        for first in (list(Side) * _SOLO_PAIRS)[:_SOLO_PAIRS]:
            began = clock.now()
            for which, run in zip((NEW, OLD), sampler.measure_pair(first)):
                self._solo[which].append(run)
            self._pair_seconds = clock.now() - began
            if clock.now() > until:
                break
        new, old = self._solo[NEW], self._solo[OLD]
        _require_correct([*new, *old])
        if lone := sorted(old[0].parts.keys() ^ new[0].parts.keys()):
            raise IloopError(Problem.BENCHMARKS_DIFFER, names=lone)
        # A time that comes out the same is only rounded.
        is_time = quantity.is_time(old[0].name, old[0].unit)
        is_exact = noise.agree(old) and noise.agree(new) and not is_time
        kind = MetricKind.DETERMINISTIC if is_exact else MetricKind.NOISY
        profile = NoiseProfile(kind, 0, parts=old[0].parts).with_figures(old[1:], ())
        return replace(profile.with_deviation(old[1:]), cores=median(run.cores for run in old[1:]))

    def _run_together(self, samples: Samples) -> Samples:
        options = self._request.options
        if options.pairing == AUTOMATIC:
            new = replace(samples.profile, cores=median(run.cores for run in self._solo[NEW][1:]))
            probe.require_fit_to_share_a_core(options, self._project, samples.profile, new)
        elif options.pairing != "together":
            raise Unsuitable("it was asked for")
        self._add_pairs(samples, 1)
        together.require_time_or_rate(self._solo[OLD][-1], samples.shared_runs[0][1])
        self._run_pairs(samples)
        if (
            samples.median_gain() > _GAIN_TO_CONFIRM
            and clock.now() + 2 * self._pair_seconds < self._deadline
        ):
            together.require_solo_agreement(samples, samples.median_gain())
        return samples

    def _run_pairs(self, samples: Samples) -> None:
        """In rounds, which favour neither folder, until the figures are settled or time is up."""
        next_look: float = _FEWEST_PAIRS
        has_traded = False
        while len(samples.candidates) < _MOST_PAIRS and (count := self._pairs_in_a_folder()):
            self._add_pairs(samples, count)
            began = clock.now()
            self._checkouts.trade_folders()
            self._seconds_to_trade = clock.now() - began
            self._add_pairs(samples, count)
            has_traded = True
            if len(samples.candidates) >= next_look:
                if comparison.is_settled(samples, self._request.threshold):
                    return
                next_look = _BETWEEN_LOOKS * len(samples.candidates)

        # Slow builds or runs leave no time for trading.
        while not has_traded and clock.now() + self._pair_seconds < self._deadline:
            self._add_pairs(samples, max(int((_BETWEEN_LOOKS - 1) * len(samples.candidates)), 1))
            is_settled = comparison.is_settled(samples, self._request.threshold)
            if is_settled or len(samples.candidates) >= _MOST_PAIRS:
                return

    def _pairs_in_a_folder(self) -> int:
        """For the next round. 0 if there is no time for one."""
        trading = self._seconds_to_trade
        wanted = max(
            _FEWEST_PAIRS_IN_A_FOLDER, trading / _SHARE_FOR_TRADING / self._pair_seconds / 2
        )
        affordable = (self._deadline - clock.now() - trading) / self._pair_seconds / 2
        if affordable < _FEWEST_PAIRS_IN_A_FOLDER:
            return 0
        return int(min(wanted, affordable, _MOST_PAIRS / 10))

    def _add_pairs(self, samples: Samples, count: int) -> None:
        began = clock.now()
        for done in range(1, count + 1):
            samples.run_pair(executor.current.rng)
            together.require_equal_shares(samples.shared_runs)
            self._pair_seconds = (clock.now() - began) / done
            if clock.now() > self._deadline:
                return

    def _about_the_files(self) -> list[str]:
        differing = self._checkouts.differing
        if not differing:
            return [Concern.SAME_FILES.about()]
        if self._request.is_timed:
            return []
        scripts = named.find([self._request.options.metric], self._project).inside
        changed = [path for path in scripts if self._project.from_top(path) in differing]
        return [Concern.OWN_BENCHMARK.about(files=changed)] if changed else []
