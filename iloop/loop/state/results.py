"""What a step tells its driver to do. Each `message` is for the user."""

from __future__ import annotations

from typing import NamedTuple, Union

from iloop.loop.state.history import EndReason


class Continue(NamedTuple):
    prompt: str
    message: str = ""
    headline: str = ""
    """The prompt in two lines, for a host that shows prompts to the user."""


class Wait(NamedTuple):
    message: str = ""


class Paused(NamedTuple):
    message: str


class Ended(NamedTuple):
    reason: EndReason
    message: str


StepResult = Union[Continue, Wait, Paused, Ended]
