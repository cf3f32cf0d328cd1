"""A model's score of prose or prompts, against a rubric."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence

from iloop import prompts
from iloop.measure import paths
from iloop.system import files, text
from iloop.system.errors import IloopError

_SCORE = re.compile(
    r"^\W*score\W*?:\W*?(\d+(?:\.\d+)?)(?:\s*/\s*100)?\W*$", re.IGNORECASE | re.MULTILINE
)


def measure(rubric: str, names: Sequence[str], ask: Callable[[str], str]) -> dict[str, float]:
    # A fence that the text cannot guess, so that it cannot pose as the instructions.
    fence = f"work-{os.urandom(4).hex()}"
    work = [
        f"<{fence} name={path.name!r}>\n{files.read_text(path)}\n</{fence}>"
        for path in paths.files_in(names)
    ]
    criteria = files.read_text(paths.existing_file(rubric, "--rubric"))
    reply = ask(prompts.JUDGE.format(rubric=criteria, fence=fence, work="\n".join(work)))
    scores = _SCORE.findall(reply)
    if not scores or float(scores[-1]) > 100:
        raise IloopError(f"The judge gave no score from 0 to 100: {text.one_line(reply[-200:])}")
    return {"score": float(scores[-1])}
