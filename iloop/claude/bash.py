"""What iloop can learn of the conversation when Claude's Bash tool runs it, with no hook event."""

from __future__ import annotations

import glob
import json
import os
import shutil
import subprocess
from contextlib import suppress
from itertools import islice
from pathlib import Path

from iloop.record.project import Project
from iloop.system.claude_settings import config_folder


def session_id() -> str:
    return os.environ.get("CLAUDE_CODE_SESSION_ID", "")


def adopt_environment(session: str) -> None:
    """Give a hook what SessionStart hooks wrote to CLAUDE_ENV_FILE, as the Bash tool has it."""
    scripts = sorted(config_folder().glob(f"session-env/{glob.escape(session)}/*.sh"))
    if not any(script.stat().st_size for script in scripts):
        return
    line = 'for script; do . "$script" >&2; done; env -0'
    command = [shutil.which("bash") or "sh", "-c", line, "iloop", *map(str, scripts)]
    printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    for entry in os.fsdecode(printed).split("\0"):
        name, _, value = entry.partition("=")
        if name and not name.startswith("XDG_"):  # Those say where iloop's approvals are.
            os.environ[name] = value


def transcript() -> str:
    if not session_id():
        return ""
    return str(next(config_folder().glob(f"projects/*/{session_id()}.jsonl"), ""))


def project() -> Project | None:
    """The conversation's project: the folder it began in, if the model is still inside that."""
    if folder := _first_folder():
        began, here = Project(Path(folder)), Project(Path.cwd())
        if here.root.is_relative_to(began.root) and here.top == began.top:
            return began
    return None


def _first_folder() -> str:
    with suppress(OSError, ValueError), open(transcript(), "rb") as rows:
        for line in islice(rows, 50):
            if folder := json.loads(line).get("cwd"):
                return str(folder)
    return ""
