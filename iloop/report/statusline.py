"""One short line for Claude Code's status line. It is asked for often, so it imports little."""

from __future__ import annotations

import json
import select
import sys
from contextlib import suppress
from pathlib import Path

from iloop.record import activity
from iloop.record.project import Project
from iloop.system import dependencies, text


def line() -> str:
    project = _project().with_latest_loop()
    if not (project.paths.state_file.exists() and dependencies.present("core")):
        doing = str(activity.current(project))  # A loop's baseline comes before its state file.
        return doing and text.one_line(f"iloop · {doing}", 80)
    from iloop.loop.state import statefile

    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        return "iloop: the state file is damaged"
    if not (loop and loop.is_underway) or loop.driver.is_dead:
        return ""
    position = str(loop.iteration)
    if loop.options.max_iterations:
        position += f"/{loop.options.max_iterations}"
    return text.one_line(f"iloop {position} · {str(activity.current(project)) or loop.status}", 80)


def _project() -> Project:
    """Claude Code names the project on stdin. Run by hand, there may be nothing to read."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if not sys.stdin.isatty() and select.select([sys.stdin], [], [], 0.3)[0]:
            return Project(Path(json.load(sys.stdin)["workspace"]["project_dir"]))
    return Project.around(Path.cwd())
