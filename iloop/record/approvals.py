"""Which commands and protections the user approved, and running those commands."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iloop.record import held_out, layout
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.system import files, text
from iloop.system.errors import IloopError
from iloop.system.result import CommandResult

if TYPE_CHECKING:
    from iloop.system.cores import SharedCore

# The settings that hold only with the user's approval, by their stored keys.
Terms = dict[str, Any]
NOTIFY_KEY = "notify_cmd"


class NotApproved(IloopError):
    pass


class Permit:
    """Proof that the user approved some terms, and the only way to run a command of theirs.

    It comes from a stored approval, or from the command that the user has just typed or allowed.
    """

    def __init__(self, terms: Terms) -> None:
        self._terms = terms

    def require(self, terms: Terms) -> None:
        for key, value in terms.items():
            if self._terms.get(key) != value:
                raise NotApproved(f"{key} is not as you approved it, so nothing was run.")

    def run(
        self,
        lock: TreeLock,
        command: str | list[str],
        timeout: float,
        *,
        log: Path | None = None,
        cancelled: Callable[[], bool] = lambda: False,
        look_for: re.Pattern[bytes] | None = None,
        variables: dict[str, str] | None = None,
        see_through_pipes: bool = False,
        folder: Path | None = None,
        core: SharedCore | None = None,
        exact_memory: bool = False,
    ) -> CommandResult:
        """Run an approved shell line. A list stands for `iloop measure` with those arguments."""
        from iloop.system import processes, shell

        if isinstance(command, list):
            command = shlex.join(["iloop", "measure", *command])
        elif all(command != item for _, item in _items(self._terms)):
            shown = text.visible(command)
            raise NotApproved(f"You have not approved this command, so it was not run: {shown}")
        elif held_out.is_token(command):
            log = held_out.log(command)
            command = held_out.reveal(command)
        return shell.run(
            command,
            folder or lock.project.root,
            timeout,
            log=log,
            cancelled=cancelled,
            look_for=look_for,
            see_through_pipes=see_through_pipes,
            core=core,
            exact_memory=exact_memory,
            env={**processes.user_environment(), **(variables or {})},
        )

    def notify(self, project: Project, event: bytes) -> None:
        """Start the --notify command, if there is one, and do not wait for it."""
        if command := self._terms.get(NOTIFY_KEY):
            from iloop.system import detached

            detached.start(command, project.root, event, project.paths.notify_log)


class Approval:
    """The stored approval of one subject: the live loop, or a campaign."""

    def __init__(self, project: Project, subject: str) -> None:
        self._owner = [str(project.root), subject]
        self._approved = layout.approval(project.root, subject)
        self._shown = layout.terms_shown(project.root, subject)

    def permit(self, terms: Terms) -> Permit | None:
        """None unless the terms agree exactly: dropping a check is a change too."""
        if self._read(self._approved) != terms:
            return None
        return Permit(terms)

    def last_permit(self) -> Permit:
        """For the terms that were approved, whatever the state file has come to say."""
        return Permit(self._read(self._approved))

    def grant(self, terms: Terms) -> None:
        self._write(self._approved, terms)

    def withdraw(self) -> None:
        self._approved.unlink(missing_ok=True)
        self._shown.unlink(missing_ok=True)

    def show(self, terms: Terms) -> str:
        """The terms in words. Only terms that the user has seen can be approved by resuming."""
        self._write(self._shown, terms)
        dropped = [key for key in self._read(self._approved) if key not in terms]
        return text.lines(describe(terms), *(f"  {key}: (removed)" for key in dropped))

    def was_shown(self, terms: Terms) -> bool:
        return self._shown.exists() and self._read(self._shown) == terms

    def _write(self, path: Path, terms: Terms) -> None:
        files.write(path, json.dumps({"for": self._owner, "terms": terms}))

    def _read(self, path: Path) -> Terms:
        try:
            stored = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        if stored["for"] != self._owner:  # Two paths can have the same short key.
            return {}
        return dict(stored["terms"])


def describe(terms: Terms) -> str:
    return "\n".join(f"  {key}: {text.visible(str(item))}" for key, item in _items(terms))


def _items(terms: Terms) -> list[tuple[str, Any]]:
    """Each key with its value, or with each of its values."""
    items = []
    for key, value in terms.items():
        if isinstance(value, list):
            items += [(key, item) for item in value]
        else:
            items.append((key, value))
    return items
