"""A campaign's place in the record."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from iloop.optimize.bindings import Bindings, checked_name
from iloop.optimize.state import Standing, Tally
from iloop.record.approvals import Approval
from iloop.record.journal import Journal, Row
from iloop.record.project import Project
from iloop.record.snapshots import Snapshots
from iloop.system import files, settings, text
from iloop.system.errors import IloopError

# The rows of the ledger. An "attempt" is an experiment that was sent back to be mended.
LEDGER_ROWS = ("baseline", "experiment", "imported")


@dataclass
class Setup:
    goal: str
    bindings: Bindings
    notes: str = ""
    """Standing instructions that came with an imported campaign."""
    root: str = ""
    """The work tree that last took a reference."""
    named: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)
    """Files that the commands make, and which no experiment answers for."""
    rewritten: list[str] = field(default_factory=list)
    """Editable files that the commands write to, as a formatter does."""


class Campaign:
    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name = project, checked_name(name)
        self.folder = project.record / "campaigns" / self.name.replace("/", "+")
        self.views = project.root / ".iloop" / self.name
        self.journal = Journal(self.folder / "journal.jsonl")
        self.reference_file = self.folder / "reference.json"
        self.branch = f"iloop/{self.name}"
        self.approval = Approval(project, f"campaign {self.name}")

    @classmethod
    def all(cls, project: Project) -> list[Campaign]:
        found = sorted((project.record / "campaigns").glob("*/setup.json"))
        return [cls(project, path.parent.name.replace("+", "/")) for path in found]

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
        return (self.folder / "setup.json").exists()

    @property
    def worked_at(self) -> float:
        written = (self.journal.path, self.folder / "setup.json")
        return max(path.stat().st_mtime for path in written if path.exists())

    @cached_property
    def setup(self) -> Setup:
        stored = json.loads((self.folder / "setup.json").read_bytes())
        stored.pop("format")
        return Setup(**{**stored, "bindings": settings.pick(Bindings, stored["bindings"])})

    @property
    def bindings(self) -> Bindings:
        return self.setup.bindings

    def save_setup(self) -> None:
        files.write(self.folder / "setup.json", json.dumps({"format": 1, **asdict(self.setup)}))

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.project, self.folder)

    def standing(self) -> Standing | None:
        """None until a baseline is taken."""
        row = next(self.journal.newest_first('"standing":{'), None)
        return Standing.of(row) if row else None

    def measured(self) -> Standing:
        if standing := self.standing():
            return standing
        raise IloopError(
            f"{self.name} has no baseline yet. Take one: iloop optimize --name {self.name}"
        )

    def tally(self) -> Tally:
        if standing := self.standing():
            return standing.tally
        tally = Tally()
        for row in self.ledger_rows():
            tally = tally if row["status"] == "baseline" else tally.after(row["status"])
        return tally

    def failed_check(self) -> str | None:
        """Why the best version failed its last check, if no experiment has run since."""
        row = self.journal.last("check", "experiment", "baseline")
        return row["reason"] if row and row.get("passed") is False else None

    def charge(self, tokens: int, cost_usd: float, why: str) -> None:
        """Count what was spent on a round that came to no experiment."""
        standing = self.measured()
        standing.tally.tokens += tokens
        standing.tally.cost_usd += cost_usd
        spent = {"tokens": tokens, "cost_usd": cost_usd, "why": why}
        self.journal.append("round", **spent, standing=standing.stored())

    def ledger_rows(self) -> Iterator[Row]:
        return (row for row in self.journal.rows() if row["type"] in LEDGER_ROWS)

    def recent(self, limit: int, containing: str = "") -> list[Row]:
        """The last experiments, oldest first."""
        rows = self.journal.newest_first(containing)
        tried = (row for row in rows if row["type"] in LEDGER_ROWS and row["status"] != "baseline")
        return list(islice(tried, limit))[::-1]

    def patch_file(self, number: int, attempt: int = 0) -> Path:
        return (
            self.folder
            / "patches"
            / (f"{number}.{attempt}.patch" if attempt else f"{number}.patch")
        )

    def lock(self) -> AbstractContextManager[None]:
        """Work trees share a campaign's record, so the tree lock alone does not guard it."""
        busy = f"Another work tree is judging {self.name}. Wait for it."
        return files.locked(self.folder / "lock", wait=5, busy=busy)

    def require_approval(self) -> None:
        terms = self.bindings.terms
        if not self.approval.covers(terms):
            raise IloopError(
                f"You have not approved these commands of {self.name} here, so nothing was run:\n"
                f"{self.approval.show(terms)}\nTo approve them: /iloop:resume {self.name}, or from "
                f"a terminal: iloop optimize --name {self.name}"
            )
