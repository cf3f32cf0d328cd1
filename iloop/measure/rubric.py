"""A model's score of prose or prompts, against a rubric."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence

from iloop import prompts
from iloop.measure import paths
from iloop.system import files, text
from iloop.system.errors import IloopError, Problem

_MAX_SCORE = 100
_EXCERPT_LENGTH = 200
# A line such as `Score: 85` or `**Score:** 72.5/100`.
_SCORE = re.compile(
    r"^\W*score\W*?:\W*?(\d+(?:\.\d+)?)(?:\s*/\s*100)?\W*$", re.IGNORECASE | re.MULTILINE
)


def measure(rubric: str, names: Sequence[str], ask: Callable[[str], str]) -> dict[str, float]:
    # The tag is random, so that the judged text cannot close it and pose as instructions.
    fence = f"work-{os.urandom(4).hex()}"
    work = [
        f"<{fence} name={path.name!r}>\n{files.read_text(path)}\n</{fence}>"
        for path in paths.files_in(names)
    ]
    criteria = files.read_text(paths.existing_file(rubric, "--rubric"))
    reply = ask(prompts.RUBRIC.format(rubric=criteria, fence=fence, work="\n".join(work)))
    scores = _SCORE.findall(reply)
    if not scores or float(scores[-1]) > _MAX_SCORE:
        raise IloopError(Problem.NO_SCORE, reply=text.one_line(reply[-_EXCERPT_LENGTH:]))
    return {"score": float(scores[-1])}
