"""Who sent a prompt. The host passes a cron job's on as if somebody had typed it."""

from __future__ import annotations

import re
import time

from iloop import prompts
from iloop.claude.event import Event
from iloop.claude.transcript import Transcript
from iloop.loop.state import Loop
from iloop.system import places

_USAGE_RESET = ("Your claude.ai usage limit has reset", "Your claude.ai usage is available again")
# What the host puts around the words of a background task, a channel or another agent.
_WRAPPER = re.compile(r"<(?:task-notification|channel|[\w-]+-message)\b")
# The host shortens the prompts that it lists.
_CHARACTERS_COMPARED = 200
_SECONDS_FOR_TRANSCRIPT = 0.4


class Prompt:
    def __init__(self, event: Event) -> None:
        self._event = event
        self.text = event.text("prompt").lstrip()
        self.is_tick = self.text.startswith("[iloop tick ")
        self.is_command = self.text.startswith("/")
        self.is_usage_reset = self.text.startswith(_USAGE_RESET)
        self.is_from_host = self.is_usage_reset or bool(_WRAPPER.match(self.text))
        self.is_wake = self.text.startswith("<task-notification>") and prompts.WAKE in self.text

    def is_from_a_person(self, loop: Loop) -> bool:
        if self.is_from_host or _key(self.text) in loop.driver.turn.jobs:
            return False
        if source := self._event.text("source"):  # Only some builds send it.
            return source in ("user", "sdk")
        # A job that was saved on disk, or made since the last Stop, shows only in the transcript.
        time.sleep(_SECONDS_FOR_TRANSCRIPT)
        fired = Transcript(loop, self._event.transcript).fired
        return _key(self.text) not in map(_key, fired)


def jobs(stop: Event) -> list[str]:
    """Keys for the prompts of the conversation's cron jobs."""
    return [_key(str(job.get("prompt"))) for job in stop.fields.get("session_crons") or []]


def _key(prompt: str) -> str:
    return places.key(ascii(prompt.strip()[:_CHARACTERS_COMPARED]))
