"""What a model with a fresh or compacted context is told of the earlier rounds."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.loop.task.past import Past
from iloop.system import files, text
from iloop.system.errors import IloopError

_MOST_ANSWERS = 5
_MOST_FILES = 15


def recall(past: Past, notes_file: Path) -> str:
    """The most needed comes first, since the prompt may have no room for the end."""
    lines = past.answers[-_MOST_ANSWERS:]
    if past.iterations:
        last = past.iterations[-1]
        if last.status:
            lines.append(prompts.LAST_VERDICT.format(status=last.status))
        if last.closing_words:
            lines.append(prompts.CLOSING_WORDS.format(words=last.closing_words))
    newest_first = [path for row in reversed(past.iterations) for path in row.files]
    if newest_first:
        names = text.some(dict.fromkeys(newest_first), _MOST_FILES)
        lines.append(prompts.FILES_CHANGED.format(files=names))
    with suppress(OSError, IloopError):
        if notes := text.plain(files.read_text(notes_file)).strip():
            lines.append(prompts.OWN_NOTES.format(notes=notes))
    return text.lines(*lines)
