"""Which commands and protections the user approved, and running those commands.

All that a model may see has a token in place of each held-out command. The token holds the
command's digest, so approving it approves that very command.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from iloop.record import layout, locks
from iloop.record.project import Project
from iloop.system import files, secrets, text
from iloop.system.errors import IloopError, Problem
from iloop.system.process import detached, processes
from iloop.system.process.result import CommandResult, never
from iloop.system.settings import Values

if TYPE_CHECKING:
    from iloop.system.process.sandbox import Sandbox

# The settings that hold only with the user's approval, by their stored keys.
Terms = dict[str, Any]
NOTIFY_KEY = "notify_cmd"
UNSANDBOXED_KEY = "unsandboxed"
# The keys whose flags are not named after them.
_FLAGS = {
    "editable_files": "--edit",
    "indexes_file": "--indexes",
    "item_checks": "an item's check:",
    "limits": "--limit",
    "query_file": "--query",
    "review_promise": "--review",
}

HELD_OUT_KEYS = ("holdout_cmd", "holdout_metric_cmd")
_TOKEN_PREFIX = "held-out-"
# Variables that belong to one process or one session.
_NOT_INHERITED = re.compile(r"CLAUDE|ILOOP_|SSH_|(?:_|PWD|OLDPWD|SHLVL|TMPDIR)$")


class Permit:
    """Proof that the user approved some terms.

    It comes from a stored approval, or from the command that the user has just typed or allowed.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def require(self, terms: Terms) -> None:
        if any(self.terms.get(key) != value for key, value in terms.items()):
            raise IloopError(Problem.NOT_APPROVED)

    def require_command(self, command: str) -> None:
        if all(command != item for _, item in _items(self.terms)):
            raise IloopError(Problem.COMMAND_NOT_APPROVED, command=text.visible(command))

    def notify(self, project: Project, event: str) -> None:
        """Start the --notify command, if there is one, and do not wait for it."""
        if command := self.terms.get(NOTIFY_KEY):
            detached.start(command, project.root, event, project.paths.notify_log)


class Context(NamedTuple):
    """What the holder of the tree lock works with, and the only way to run a user's command."""

    project: Project
    permit: Permit
    cancelled: Callable[[], bool] = never

    def also_allowing(self, *commands: str) -> Context:
        return self._replace(permit=Permit({**self.permit.terms, "also": list(commands)}))

    def sandbox(self) -> Sandbox | None:
        """The one that commands run in, unless the user has approved --unsandboxed."""
        return None if self.permit.terms.get(UNSANDBOXED_KEY) else sandbox_of(self.project)

    def run(
        self, command: str | list[str], timeout: float, folder: Path | None = None, **options: Any
    ) -> CommandResult:
        """Run an approved shell line. A list stands for `iloop measure` with those arguments."""
        from iloop.system.process import shell

        locks.require_tree(self.project)
        if isinstance(command, list):
            command = shlex.join(["iloop", "measure", *command])
        else:
            self.permit.require_command(command)

        if is_token(command):
            options["log"] = held_out_log(command)
            command = reveal(command)
        folder = folder or self.project.root
        if "sandbox" not in options:
            options["sandbox"] = self.sandbox()
        return shell.Command(command, folder, timeout, cancelled=self.cancelled, **options).run()


def sandbox_of(project: Project) -> Sandbox | None:
    """By the settings of the user's own tree, even for a copy of it."""
    from iloop.system.process import sandbox

    top = project.original_top or project.top
    began_in = Path(os.environ.get("CLAUDE_PROJECT_DIR") or top / project.prefix)
    return sandbox.find(top, began_in)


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
        """A permit for the approved terms, whatever the state file has come to say."""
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
        return text.lines(describe(terms), *(f"  {flag(key)} is removed" for key in dropped))

    def was_shown(self, terms: Terms) -> bool:
        return self._shown.exists() and self._read(self._shown) == terms

    def note_environment(self, loop_id: str, commands: list[str]) -> None:
        """Save this process's variables for these checks, except those named like secrets."""
        ours = processes.user_environment().items()
        kept = {
            name: it
            for name, it in ours
            if not _NOT_INHERITED.match(name) and not secrets.is_name(name)
        }
        noted = {**self._environments(loop_id), **dict.fromkeys(commands, kept)}
        self._write(self._approved.with_suffix(".env"), {loop_id: noted})

    def environment(self, loop_id: str, command: str) -> dict[str, str]:
        return {**processes.user_environment(), **self._environments(loop_id).get(command, {})}

    def _environments(self, loop_id: str) -> dict[str, dict[str, str]]:
        return dict(self._read(self._approved.with_suffix(".env")).get(loop_id, {}))

    def _write(self, path: Path, terms: Terms) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o700)  # Commands and variables may hold passwords.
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
    """The terms as the options that would set them, one on each line."""
    lines = [f"  {flag(key)} {_shown(item)}".rstrip() for key, item in _items(terms)]
    return "\n".join(lines)


def flag(key: str) -> str:
    return _FLAGS.get(key) or "--" + key.removesuffix("_cmd").replace("_", "-")


def _shown(value: object) -> str:
    return "" if value is True else text.visible(str(value))


def _items(terms: Terms) -> list[tuple[str, Any]]:
    """Each key with its value, or with each of its values."""
    items = []
    for key, value in terms.items():
        if isinstance(value, list):
            items += [(key, item) for item in value]
        else:
            items.append((key, value))
    return items


def sealed(values: Values) -> Values:
    """The settings, with each held-out command put away."""
    values = dict(values)
    for key in values.keys() & HELD_OUT_KEYS:
        token = _token(values[key])
        files.write(layout.held_out() / token, values[key])
        values[key] = token
    return values


def is_token(command: str) -> bool:
    return command.startswith(_TOKEN_PREFIX) and command.removeprefix(_TOKEN_PREFIX).isalnum()


def reveal(token: str) -> str:
    file = layout.held_out() / token
    if is_token(token) and file.is_file():
        command = file.read_bytes().decode()
        if _token(command) == token:
            return command
    raise IloopError(Problem.UNKNOWN_HOLDOUT)


def held_out_log(token: str) -> Path:
    """The output of its last run."""
    return layout.held_out() / f"{token}.log"


def _token(command: str) -> str:
    import hashlib

    return _TOKEN_PREFIX + hashlib.sha256(command.encode(errors="replace")).hexdigest()[:20]


def why_notify_failed(project: Project) -> str:
    """Empty if the last --notify command has succeeded, or is still running."""
    return detached.why_failed(project.paths.notify_log)
