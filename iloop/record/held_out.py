"""Held-out commands. All that a model may see has a token in place of each.

A token holds the command's digest, so approving the token approves that very command.
"""

from __future__ import annotations

from pathlib import Path

from iloop.record import layout
from iloop.system import files
from iloop.system.errors import IloopError
from iloop.system.settings import Values

KEYS = ("holdout_cmd", "holdout_metric_cmd")
_PREFIX = "held-out-"


def sealed(values: Values) -> Values:
    """The settings, with each held-out command put away."""
    values = dict(values)
    for key in values.keys() & KEYS:
        token = _token(values[key])
        files.write(layout.held_out() / token, values[key])
        values[key] = token
    return values


def is_token(command: str) -> bool:
    return command.startswith(_PREFIX) and command.removeprefix(_PREFIX).isalnum()


def reveal(token: str) -> str:
    file = layout.held_out() / token
    if is_token(token) and file.is_file():
        command = file.read_bytes().decode()
        if _token(command) == token:
            return command
    raise IloopError(
        "A held-out command is not known on this machine.",
        "Start again with --holdout or --holdout-metric: they cannot be set in the state file.",
    )


def log(token: str) -> Path:
    """The output of its last run."""
    return layout.held_out() / f"{token}.log"


def _token(command: str) -> str:
    import hashlib

    return _PREFIX + hashlib.sha256(command.encode(errors="replace")).hexdigest()[:20]
