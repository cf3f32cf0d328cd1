"""What iloop can learn of the conversation when Claude's Bash tool runs it, with no hook event."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from iloop.record.project import Project


def session_id() -> str:
    return os.environ.get("CLAUDE_CODE_SESSION_ID", "")


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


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
