"""Claude Code's settings, wherever they are given."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iloop.system import files
from iloop.system.stored import Json

_MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
# A flag inside a rule, as in `Bash(pytest -q)`, does not end the list of rules.
_UP_TO_NEXT_FLAG = r"((?:\([^)]*\)|[^(])*?)(?= -|$)"

# The flags that `iloop run` passes on to claude.
flags: list[str] = []


class Source(NamedTuple):
    path: Path
    values: Json
    base: Path
    """Where its relative paths start."""
    unreadable: str = ""
    """Its text, if that is not valid JSON."""

    @property
    def is_managed(self) -> bool:
        return any(self.path.is_relative_to(folder) for folder in _MANAGED)


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def read(*folders: Path) -> list[Source]:
    """For a conversation in the last of these folders. Each source overrides those before it."""
    sources = [*_from_file(config_folder() / "settings.json")]
    for folder in dict.fromkeys(folders):
        for name in ("settings.json", "settings.local.json"):
            sources += _from_file(folder / ".claude" / name, base=folder)
    sources += _from_flags(folders[-1])
    for folder in _MANAGED:
        for path in [folder / "managed-settings.json", *sorted(folder.glob("*.d/*.json"))]:
            sources += _from_file(path)
    return sources


def _from_file(path: Path, base: Path | None = None) -> Iterator[Source]:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        yield _parse(path, files.read_text(path).strip() or "{}", base or path.parent)


def _from_flags(folder: Path) -> Iterator[Source]:
    """Those of the conversation around this process, or of a run's rounds."""
    line = " ".join(flags) or _command_line(os.environ.get("CLAUDE_PID", ""))
    for given in re.split(r"(?<!\S)--settings[= ]", line)[1:][-1:]:
        if given.startswith("{"):
            yield _parse(Path("--settings"), given, folder)
        else:
            path = re.sub(r"(?s)(?<=\.json) .*| -.*", "", given)
            yield from _from_file(folder / os.path.expanduser(path))
    for kind, flag in (("allow", "allowed"), ("deny", "disallowed")):
        for given in re.findall(rf"(?<!\S)--{flag}(?:Tools|-tools)[= ]{_UP_TO_NEXT_FLAG}", line):
            rules = re.findall(r"\w+(?:\(.*?\))?", given)
            yield Source(Path(f"--{flag}Tools"), {"permissions": {kind: rules}}, folder)


def _command_line(pid: str) -> str:
    """Its words with spaces between them; empty if there is no such process."""
    if not pid.isdigit():
        return ""
    with suppress(OSError):
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).replace("\0", " ").strip()
    with suppress(OSError):  # A sandbox on macOS cannot run ps.
        listed = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True)
        return os.fsdecode(listed.stdout).strip()
    return ""


def _parse(path: Path, content: str, base: Path) -> Source:
    try:
        return Source(path, dict(json.JSONDecoder().raw_decode(content)[0]), base)
    except (ValueError, TypeError):
        return Source(path, {}, base, unreadable=content)
