"""The log of a GitHub Actions job."""

from __future__ import annotations

import re

_TIME = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?")
# A step opens with its command and environment, folded away.
_STEP = re.compile(r"(?m)^##\[group\]Run ")
_END_OF_OPENING = "##[endgroup]\n"
_ERROR = "##[error]"
_CLEANING_UP = re.compile(r"(?m)^(?:Post job cleanup\.|Cleaning up orphan processes)$")
_MARK = re.compile(r"(?m)^##\[\w+\]")


def printed(log: str) -> str:
    """What the job's steps printed."""
    return "\n".join(map(_output, _steps(log)))


def failing_step(log: str) -> str:
    """The command and the output of the first step that failed, or else of the last step."""
    steps = _steps(log)
    failed = [step for step in steps if f"{_ERROR}Process completed" in step]
    step = next(iter(failed + [step for step in steps if _ERROR in step]), steps[-1])
    command = step.partition("\n")[0]
    return f"$ {command}\n{_output(step)}"


def _steps(log: str) -> list[str]:
    return _STEP.split(_CLEANING_UP.split(_TIME.sub("", log))[0])


def _output(step: str) -> str:
    return _MARK.sub("", step.split(_END_OF_OPENING, 1)[-1])
