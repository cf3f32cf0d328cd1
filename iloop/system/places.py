"""iloop's own folders, outside any project."""

from __future__ import annotations

import os
import sys
import zlib
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "iloop"


def state() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "iloop"


def key(value: str | Path) -> str:
    """A short folder name that stands for a path or a text."""
    return f"{zlib.crc32(os.fsencode(value)):08x}"


def own_command() -> list[str]:
    """The arguments that run this same installation of iloop."""
    isolation = ["-E"]
    if sys.flags.no_site:
        isolation = ["-I", "-S"]
    return [sys.executable, *isolation, "-X", "utf8", str(PACKAGE / "__main__.py")]
