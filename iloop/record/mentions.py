"""Guessing, from a shell line, which files it uses."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

_SEPARATORS = re.compile(r"""::|[\s=;&|<>()'",]+""")
_IMPLIED = {"make": ["Makefile", "GNUmakefile"], "just": ["justfile"]}
SYSTEM_FOLDERS = ("/bin/", "/dev/", "/etc/", "/proc/", "/sys/", "/usr/")


def guesses(command: str) -> Iterator[str]:
    """Paths from the folder in which it starts. Most will not exist."""
    for word in _words(command):
        yield word
        yield f"{word.replace('.', '/')}.py"
        yield from _IMPLIED.get(word, [])


def _words(command: str) -> Iterator[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    # Both readings: a name may hold a space, and a quoted line may hold names.
    pieces = _SEPARATORS.split(command)
    folders = ["", *(f"{name}/" for before, name in zip(pieces, pieces[1:]) if before == "cd")]
    return (folder + word for folder in folders for word in {*words, *pieces} if word)
