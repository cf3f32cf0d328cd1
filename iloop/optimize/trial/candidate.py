"""The version that an experiment proposes, wherever its commands run."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

from iloop.evaluate.commands import CommandFailed, Commands
from iloop.evaluate.evaluator import Evaluator, Pairing
from iloop.optimize import evaluation
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.campaign.verdict import Verdict
from iloop.optimize.edit import Edit, sources
from iloop.stats.samples import Comparison
from iloop.system.process.result import CommandResult


class Candidate(ABC):
    is_elsewhere = False
    """Whether it runs on another machine than the one that measured the baseline."""

    def __init__(
        self,
        campaign: Campaign,
        commands: Commands,
        state: CampaignState,
        incumbent: str,
        version: str,
    ) -> None:
        self.commands = commands
        self.state = state
        self.pairing = state.pairing
        """How it is to be compared, and after that how it last was."""
        self.incumbent = incumbent
        self.version = version
        self.changed = campaign.tracker.changed(incumbent, version)
        self.campaign = campaign
        self._snapshots = campaign.snapshots
        self._edits: dict[str, Edit] = {}
        self.patch_id = self._identify_patch()

    def announce(self, doing: str) -> None:
        self.commands.announce(doing)

    @abstractmethod
    def build_and_gate(self) -> CommandFailed | None:
        """Returns the failure of either. What they make of its files becomes part of it."""

    @abstractmethod
    def evaluator(self, pairing: Pairing) -> Evaluator:
        """For the comparison with the best version."""

    @abstractmethod
    def beside_baseline(self) -> AbstractContextManager[Evaluator]:
        """For running scripts on this version and on the baseline."""

    def run_on_build(self, name: str, command: str) -> CommandResult:
        """Run another of the campaign's commands where this version is built."""
        return self.commands.run_on_build(self.version, name, command)

    @abstractmethod
    def add_needed_files(self, result: Verdict, comparison: Comparison) -> None:
        """Make new files outside --edit part of a keep, if it does not work without them."""

    def edit(self) -> Edit:
        edit = Edit(self._snapshots, self.incumbent, self.version, self.changed)
        return self._edits.setdefault(self.version, edit)

    def patch(self) -> bytes:
        return self.edit().patch

    def texts(self, paths: list[str]) -> dict[str, str]:
        """Of the version that it has to beat."""
        private = self._snapshots.private(self._snapshots.entries(self.incumbent, paths).items())
        found = sources(self._snapshots, self.incumbent, sorted({*paths} - {*private}))
        return {path: content for path, content in found.items() if content and "\0" not in content}

    @property
    def protected(self) -> list[str]:
        return list(filter(self.campaign.scope.is_protected, self.changed))

    def lines_saved(self) -> int:
        if self.campaign.bindings.mode:  # A ready-made metric is all that counts there.
            return 0
        if any(map(self.campaign.scope.is_test, self.changed)):
            return 0  # Fewer tests are no simplification.
        return self.edit().lines_saved

    def _build_and_gate(
        self, evaluator: Evaluator, version: str, state: CampaignState
    ) -> CommandFailed | None:
        allow_fewer = self.campaign.bindings.allow_fewer_tests
        try:
            evaluator.prepare(version)
            evaluation.gate(evaluator, version, state, allow_fewer=allow_fewer)
        except CommandFailed as failure:
            return failure
        return None

    def _identify_patch(self) -> str:
        """The same for the same change under the same baseline and options."""
        changes = self._snapshots.changes(self.incumbent, self.version, self.changed)
        entries = [(path, old, new) for path, (old, new) in changes.items()]
        setting = [self.state.reference_version, self.campaign.bindings.terms]
        return hashlib.sha256(ascii([setting, entries]).encode()).hexdigest()[:20]
