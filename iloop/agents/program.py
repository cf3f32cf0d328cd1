"""Starting an agent's program for one request."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable

from iloop.agents.agent import Request
from iloop.system import launcher, shell
from iloop.system.result import CommandResult


def _path_with_iloop(request: Request) -> str:
    """A value for PATH, since prompts offer commands such as `iloop verify`."""
    path = request.variables.get("PATH") or os.environ.get("PATH", "")
    return os.pathsep.join([str(launcher.stable().parent), path])


def run(
    command: str | list[str],
    request: Request,
    prompt: str,
    env: dict[str, str],
    is_over: Callable[[int], bool] = lambda _: False,
) -> CommandResult:
    """Run it with the prompt on stdin."""
    # A file, not a pipe or an argument: it has an end, no size limit, and stays out of `ps`.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        return shell.run(
            command,
            request.folder,
            request.timeout,
            log=request.log,
            cancelled=request.cancelled,
            env={**env, **request.variables, "PATH": _path_with_iloop(request)},
            stdin=stdin,
            death_marker=request.death_marker,
            is_over=is_over,
        )
