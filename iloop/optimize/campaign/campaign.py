"""A campaign: its setup, its journal, and the questions that the journal answers."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from typing import Any

from iloop.evaluate.footprint import Footprint
from iloop.optimize.campaign.bindings import Bindings, checked_name
from iloop.optimize.campaign.rows import (
    LEDGER_ROWS,
    STATE_ROWS,
    Charge,
    Cleaned,
    Dropped,
    Experiment,
    FinalCheck,
    Imported,
    LedgerRow,
    Reference,
    SideBySide,
)
from iloop.optimize.campaign.state import CampaignState, Counts, Status
from iloop.record import layout, locks
from iloop.record.approvals import Approval, Context, Permit
from iloop.record.journal import Journal
from iloop.record.project import Project
from iloop.system import files, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.process.result import never
from iloop.system.quick import dataclass
from iloop.tree import globs
from iloop.tree.objects import Change, Entries, FileEntry
from iloop.tree.scope import CampaignScope, Rules
from iloop.tree.snapshots import Snapshots
from iloop.tree.tracker import Checkpoint, Tracker


@dataclass
class Setup:
    """What a campaign remembers besides its journal."""

    goal: str = stored.key("goal")
    bindings: Bindings = stored.key("bindings", of=Bindings)
    notes: str = stored.key("notes", "")
    """Instructions that came with an imported campaign."""
    project_key: str = stored.key("root", "")
    """The project in which the latest baseline was measured."""
    named: list[str] = stored.key("named", factory=list)
    """Files that the commands mention."""
    generated: list[str] = stored.key("generated", factory=list)
    """Files that the commands make, which are no part of any experiment."""
    rewritten: list[str] = stored.key("rewritten", factory=list)
    """Editable files that the commands write to, as a formatter does."""
    derived: list[str] = stored.key("derived", factory=list)
    """Those rewritten files that come out the same on every run, and so belong to a keep."""
    outputs: list[str] = stored.key("outputs", factory=list, omit_if_empty=True)
    """Untracked and ignored files and folders that the commands write to."""
    adopted: list[str] = stored.key("adopted", factory=list)
    """New files outside --edit that a keep needed, and that have been editable since."""
    held_out: list[str] = stored.key("held_out", factory=list, omit_if_empty=True)
    """Globs for the files that the held-out commands name."""
    held_out_paths: list[str] = stored.key("held_out_paths", factory=list, omit_if_empty=True)
    """Those that the model may not read, wherever they are and however large."""
    prefix: str | None = stored.key("prefix", None)
    """The project's folder in its work tree, if that is known."""
    format: int = stored.key("format", 1)
    unknown: stored.Json = stored.unknown_keys()


class Campaign:
    def __init__(self, project: Project, name: str) -> None:
        self.project = project
        self.name = checked_name(name)
        self.paths = layout.CampaignPaths(project.root, project.paths, project.key, self.name)
        self.journal = Journal(self.paths.journal)
        self.branch = f"iloop/{self.name}"
        self.approval = Approval(project, f"campaign {self.name}")

    @classmethod
    def all(cls, project: Project) -> list[Campaign]:
        """Every campaign of the repository, each in its own folder of this work tree."""
        return [cls(project, name).at_home() for name in project.paths.campaign_names()]

    def at_home(self) -> Campaign:
        """The campaign as its own project sees it, if that is another folder of the work tree."""
        prefix = self.setup.prefix if self.exists else None
        if prefix in (None, self.project.prefix) or not self.project.git_dir:
            return self
        home = Project(self.project.top / str(prefix))
        if not home.root.is_dir() or home.top != self.project.top:  # It has been moved.
            return self
        return Campaign(home, self.name)

    @classmethod
    def find(cls, project: Project, name: str | None) -> Campaign:
        """The named campaign, or else the one of this project that was last worked on."""
        known = cls.all(project)
        if not known:
            raise IloopError(Problem.NO_CAMPAIGN)
        if not name:
            return max(_nearest(project, known), key=lambda each: each.recency)
        matches = [each for each in known if each.name == name]
        matches = matches or [each for each in known if each.name.endswith(f"/{name}")]
        if len(matches) != 1:
            names = text.some((each.name for each in matches or known), 20)
            raise IloopError(Problem.WHICH_CAMPAIGN, name=text.one_line(name), known=names)
        return matches[0]

    @property
    def prefix_here(self) -> str | None:
        """None outside git: a later `git init` may put the top of the work tree anywhere above."""
        return self.project.prefix if self.project.git_dir else None

    @property
    def exists(self) -> bool:
        return self.paths.setup.exists()

    @property
    def is_measured_here(self) -> bool:
        """Whether this work tree is the one that holds the best version."""
        return self.setup.project_key == self.project.key

    @property
    def last_row_at(self) -> str:
        row = self.journal.last(*STATE_ROWS, Imported)
        return row.at if row else ""

    @property
    def recency(self) -> tuple[bool, str]:
        """It is greatest for what was last worked on in the project."""
        return self.project.last_worked_on() == self.name, self.last_row_at

    @cached_property
    def setup(self) -> Setup:
        return files.load(Setup, self.paths.setup)

    @property
    def bindings(self) -> Bindings:
        return self.setup.bindings

    @property
    def sandbox_patterns(self) -> list[str]:
        """iloop's own files under --sandbox-root, if that is inside the project."""
        folder = os.path.normpath(self.bindings.sandbox_root)
        if not self.bindings.sandbox_root or os.path.isabs(folder) or folder.startswith(".."):
            return []
        base = "" if folder == "." else globs.literal(folder)
        return [f"{base}/{name}" for name in ("ledger.tsv", "iter[0-9]*/", "before-iloop-*/")]

    def amend(self, **changes: Any) -> None:
        """Change the setup, and with it the scope. `save_setup` makes that last."""
        self.set_up(replace(self.setup, **changes))

    def bind(self, bindings: Bindings) -> None:
        self.amend(bindings=replace(bindings, unknown=self.bindings.unknown))

    def set_up(self, setup: Setup) -> None:
        self.setup = setup
        for derived in ("scope", "tracker"):
            vars(self).pop(derived, None)

    def save_setup(self) -> None:
        files.save(self.paths.setup, self.setup)

    @cached_property
    def scope(self) -> CampaignScope:
        setup, bindings = self.setup, self.bindings
        rules = Rules(
            edit=[*bindings.edit, *map(globs.literal, bindings.sql_files)],
            protect=[*bindings.protect, *setup.held_out],
            ignore=[*bindings.ignore, *self.sandbox_patterns],
            adopted=setup.adopted,
            named=setup.named,
            unwatched=[*setup.generated, os.path.normpath(bindings.db)],
        )
        return CampaignScope(rules, self.project.ignores_case)

    @cached_property
    def tracker(self) -> Tracker:
        checkpoint = self.paths.checkpoint if self.is_measured_here else None
        return Tracker(self.snapshots, self.scope, checkpoint)

    def best_checkpoint(self) -> Checkpoint | None:
        """None unless the journal agrees: else an experiment would get credit for others' work."""
        checkpoint = self.tracker.checkpoint()
        state = self.state()
        if checkpoint and state and checkpoint.snapshot == state.best_version:
            return checkpoint
        return None

    def require_checkpoint(self) -> Checkpoint:
        if checkpoint := self.best_checkpoint():
            return checkpoint
        for other in self.project.in_every_work_tree()[1:]:
            if other.key == self.setup.project_key:
                raise IloopError(Problem.MEASURED_ELSEWHERE, name=self.name, folder=other.root)
        if self.state() and not self.paths.snapshots.exists():
            raise IloopError(Problem.CLEANED_CAMPAIGN, name=self.name)
        raise IloopError(Problem.NO_BASELINE, name=self.name)

    def unjudged(self) -> list[str]:
        """The editable files that differ from the best version."""
        return list(filter(self.scope.is_editable, self.tracker.unsettled()))

    def new_tests(self, changes: dict[str, Change]) -> list[str]:
        """The protected test files that have only been added, or added to."""

        def lines(entry: FileEntry | None) -> list[bytes]:
            return ((entry and self.snapshots.content(entry.blob)) or b"").splitlines()

        found = []
        for path, (old, new) in changes.items():
            if new and self.scope.may_gain_tests(path):
                later = iter(lines(new))
                if lines(new) and all(line in later for line in lines(old)):
                    found.append(path)
        return found

    def footprint(self) -> Footprint:
        if not self.paths.footprint.exists():
            return Footprint()
        return files.load(Footprint, self.paths.footprint)

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.project, self.paths.snapshots, self.paths.archive)

    def available(self, version: str) -> str | None:
        """The version, or after `iloop clean` an extract of the files that keeps changed."""
        if version in self.snapshots:
            return version
        for row in self.journal.newest_first(Cleaned, mentioning=version):
            if version in row.archived:
                return row.archived[version]
        return None

    def available_best(self) -> str | None:
        self.snapshots.open()
        return self.available(self.require_state().best_version)

    def lock(self) -> AbstractContextManager[None]:
        """Held while the campaign's state changes. Work trees share it, unlike the tree lock."""
        return locks.holding(self.paths.lock, 5, Problem.CAMPAIGN_BUSY)

    def require_permit(self) -> Permit:
        terms = self.bindings.terms
        if permit := self.approval.permit(terms):
            return permit
        raise IloopError(
            Problem.CAMPAIGN_NOT_APPROVED, name=self.name, terms=self.approval.show(terms)
        )

    def context(self, cancelled: Callable[[], bool] = never) -> Context:
        return Context(self.project, self.require_permit(), cancelled)

    def state(self) -> CampaignState | None:
        """None until a baseline is taken."""
        row = self.journal.last(*STATE_ROWS)
        return row.state if row else None

    def require_state(self) -> CampaignState:
        if state := self.state():
            return state
        raise IloopError(Problem.NO_BASELINE, name=self.name)

    def counts(self) -> Counts:
        if state := self.state():
            return state.counts
        counts = Counts()
        for row in self.journal.oldest_first(Imported):
            if row.status is not Status.BASELINE:
                counts = counts.after(row.status)
        return counts

    def charge(self, tokens: int, cost_usd: float, why: str) -> None:
        with self.lock():
            state = self.require_state()
            state.counts.tokens += tokens
            state.counts.cost_usd += cost_usd
            self.journal.append(Charge(state, tokens, cost_usd, why))

    def baseline(self) -> Reference:
        return next(self.journal.oldest_first(Reference))

    def ledger_rows(self) -> Iterator[LedgerRow]:
        return self.journal.oldest_first(*LEDGER_ROWS)

    def numbered(self, number: int) -> LedgerRow:
        for row in self.ledger_rows():
            if row.number == number:
                return row
        last = self.counts().experiments
        raise IloopError(Problem.NO_EXPERIMENT, name=self.name, number=number, last=last)

    def recent(self, limit: int) -> list[LedgerRow]:
        """The last experiments, imported ones included, oldest first."""
        rows = self.journal.newest_first(*LEDGER_ROWS)
        tried = (row for row in rows if row.status is not Status.BASELINE)
        return list(islice(tried, limit))[::-1]

    def keeps(self) -> Iterator[Experiment]:
        """Newest first."""
        rows = self.journal.newest_first(Experiment, mentioning=Status.KEEP)
        return (row for row in rows if row.status is Status.KEEP)

    def held_keeps(self) -> list[Experiment]:
        """Oldest first, without those that the user has taken out."""
        dropped = self.dropped()
        return [keep for keep in self.keeps() if keep.number not in dropped][::-1]

    def needed_blobs(self) -> set[str]:
        """Those of the user's own versions, of the best one, and of what the keeps changed."""
        store = self.snapshots
        state = self.require_state()
        whole = {row.version for row in self.journal.oldest_first(Reference)}
        whole |= {state.reference_version, state.best_version}
        found = {blob for version in whole for blob in store.blobs(version)}
        keeps = list(self.keeps())
        changed = sorted({path for row in keeps for path in row.files})
        for row in keeps:
            for version in {row.incumbent, row.version, row.state.best_version}:
                found |= store.blobs(version, changed)
        return found

    def dropped(self) -> dict[int, Dropped]:
        """The keeps that the user has taken out, by their numbers."""
        rows = self.journal.newest_first(Dropped, mentioning=Dropped.TYPE)
        return {row.number: row for row in rows}

    def failed_check(self) -> str | None:
        """Why the best version failed its final check, if no experiment has run since."""
        row = self.journal.last(FinalCheck, Experiment, Reference)
        if isinstance(row, FinalCheck) and not row.passed:
            return row.reason
        return None

    def side_by_side(
        self, state: CampaignState, kind: type[SideBySide] = SideBySide
    ) -> SideBySide | None:
        """Today's best beside the baseline, if that has been measured."""
        row = next(self.journal.newest_first(kind, mentioning=kind.TYPE), None)
        versions = (state.reference_version, state.best_version)
        return row if row and (row.reference_version, row.best_version) == versions else None

    def neighbours(self) -> list[Campaign]:
        """The other campaigns that are measured in this work tree."""
        others = [each for each in Campaign.all(self.project) if each.name != self.name]
        return [each for each in others if each.is_measured_here]

    def kept_by_neighbours(self) -> dict[str, Campaign]:
        """Who has kept a change to each file since the baseline. No experiment may undo those."""
        found = {}
        for other in sorted(self.neighbours(), key=lambda each: each.last_row_at):
            paths = {path for keep in self._unseen_keeps(other) for path in keep.files}
            if paths and other.available_best():
                for path in paths:
                    found[self.project.from_root(other.project.from_top(path))] = other
        return found

    def _unseen_keeps(self, other: Campaign) -> Iterable[Experiment]:
        last = self.journal.last(*STATE_ROWS)
        if not last:
            return []
        seen = last.state.others_at_reference.get(other.name)
        if seen is None:  # It was started since.
            return takewhile(lambda keep: keep.at >= last.at, other.keeps())
        if seen == other.counts().experiments:
            return []
        return takewhile(lambda keep: keep.number > seen, other.keeps())

    def with_files_of(self, owners: dict[str, Campaign], version: str) -> str:
        """The version, with each of these files as the best of its campaign has it."""
        entries: Entries = {}
        for path, other in owners.items():
            best = other.available_best() or ""
            their_path = other.project.from_root(self.project.from_top(path))
            entry = entries[path] = other.snapshots.files(best).get(their_path)
            if entry:
                self.snapshots.copy_from(other.snapshots, entry)
        return self.snapshots.compose(entries, base=version)


def _nearest(project: Project, known: list[Campaign]) -> list[Campaign]:
    """The campaigns of the project around this folder, or of the only project inside it."""
    around = [each for each in known if project.root.is_relative_to(each.project.root)]
    if around:
        deepest = max(len(each.project.prefix) for each in around)
        around = [each for each in around if len(each.project.prefix) == deepest]
        # Campaigns that record no folder can still be told apart by where they were measured.
        here = [each for each in around if each.setup.prefix is not None or each.is_measured_here]
        return here or around
    inside = [each for each in known if each.project.root.is_relative_to(project.root)]
    if len({each.project.root for each in inside}) == 1:
        return inside
    names = text.some((each.name for each in known), 20)
    raise IloopError(Problem.NO_CAMPAIGN_IN_FOLDER, known=names)
