"""A campaign: its setup, its journal, and the questions that the journal answers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from iloop.optimize.bindings import Bindings, checked_name
from iloop.optimize.rows import (
    LEDGER_ROWS,
    STATE_ROWS,
    Charge,
    Experiment,
    FinalCheck,
    Imported,
    LedgerRow,
    Reference,
    SideBySide,
)
from iloop.optimize.state import CampaignState, Counts, Status
from iloop.record import layout
from iloop.record.approvals import Approval, NotApproved, Permit
from iloop.record.journal import Journal
from iloop.record.locks import Lock
from iloop.record.project import Project
from iloop.record.snapshots import Snapshots
from iloop.system import files, stored, text
from iloop.system.errors import IloopError


@dataclass
class Setup:
    """What a campaign remembers besides its journal."""

    goal: str = stored.key("goal")
    bindings: Bindings = stored.key("bindings", of=Bindings)
    notes: str = stored.key("notes", "")
    """Instructions that came with an imported campaign."""
    project_key: str = stored.key("root", "")
    """The project in which the latest reference was taken."""
    named: list[str] = stored.key("named", factory=list)
    """Files that the commands mention."""
    generated: list[str] = stored.key("generated", factory=list)
    """Files that the commands make, which are no part of any experiment."""
    rewritten: list[str] = stored.key("rewritten", factory=list)
    """Editable files that the commands write to, as a formatter does."""
    format: int = stored.key("format", 1)
    unknown: stored.Json = stored.unknown_keys()

    def with_bindings(self, bindings: Bindings) -> Setup:
        return replace(self, bindings=replace(bindings, unknown=self.bindings.unknown))


class CampaignLock(Lock):
    """Held while a campaign's state changes. Work trees share it, so a tree lock is not enough."""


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
        return [cls(project, name) for name in project.paths.campaign_names()]

    @classmethod
    def find(cls, project: Project, name: str | None) -> Campaign:
        """The named campaign, or else the one that was last worked on."""
        known = cls.all(project)
        if not known:
            raise IloopError(
                "There is no campaign here. /iloop:optimize or `iloop optimize` starts one."
            )
        if not name:
            return max(known, key=lambda each: each.worked_at)
        matches = [each for each in known if each.name == name]
        matches = matches or [each for each in known if each.name.endswith(f"/{name}")]
        if len(matches) != 1:
            names = text.some((each.name for each in matches or known), 20)
            raise IloopError(f"Which campaign is {text.one_line(name)!r}? There are: {names}.")
        return matches[0]

    @property
    def exists(self) -> bool:
        return self.paths.setup.exists()

    @property
    def worked_at(self) -> float:
        written = (self.paths.journal, self.paths.setup)
        return max(path.stat().st_mtime for path in written if path.exists())

    @cached_property
    def setup(self) -> Setup:
        return files.load(Setup, self.paths.setup)

    @property
    def bindings(self) -> Bindings:
        return self.setup.bindings

    def save_setup(self, lock: CampaignLock) -> None:
        assert lock.project is self.project
        files.save(self.paths.setup, self.setup)

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.project, self.paths.snapshots)

    @contextmanager
    def lock(self) -> Iterator[CampaignLock]:
        busy = f"Another work tree is judging {self.name}. Wait for it."
        with CampaignLock(self.project).held(self.paths.lock, wait=5, busy=busy) as lock:
            yield lock

    def require_permit(self) -> Permit:
        terms = self.bindings.terms
        if permit := self.approval.permit(terms):
            return permit
        raise NotApproved(
            f"You have not approved these commands of {self.name} here, so nothing was run:\n"
            f"{self.approval.show(terms)}\nTo approve them: /iloop:resume {self.name}, or from "
            f"a terminal: iloop optimize --name {self.name}"
        )

    def state(self) -> CampaignState | None:
        """None until a baseline is taken."""
        if row := self.journal.last(*STATE_ROWS):
            return row.state
        return None

    def require_state(self) -> CampaignState:
        if state := self.state():
            return state
        raise IloopError(
            f"{self.name} has no baseline yet. Take one: iloop optimize --name {self.name}"
        )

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
        raise IloopError(f"{self.name} has no experiment {number}; they run from 0 to {last}.")

    def recent(self, limit: int) -> list[LedgerRow]:
        """The last experiments, imported ones included, oldest first."""
        rows = self.journal.newest_first(*LEDGER_ROWS)
        tried = (row for row in rows if row.status is not Status.BASELINE)
        return list(islice(tried, limit))[::-1]

    def keeps(self) -> Iterator[Experiment]:
        """Newest first."""
        rows = self.journal.newest_first(Experiment, mentioning=Status.KEEP)
        return (row for row in rows if row.status is Status.KEEP)

    def failed_check(self) -> str | None:
        """Why the best version failed its final check, if no experiment has run since."""
        row = self.journal.last(FinalCheck, Experiment, Reference)
        if isinstance(row, FinalCheck) and not row.passed:
            return row.reason
        return None

    def side_by_side(self, state: CampaignState) -> SideBySide | None:
        """Today's best beside the reference, if that has been measured."""
        row = next(self.journal.newest_first(SideBySide, mentioning=SideBySide.TYPE), None)
        if not row or row.reference_version != state.reference_version:
            return None
        if row.best_version != state.best_version:
            return None
        return row
