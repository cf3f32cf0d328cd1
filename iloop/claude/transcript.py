"""Reading a conversation's transcript since the last iteration, and who sent a prompt."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.agents.claude_fields import resets_at, tokens, whole_lines
from iloop.claude.event import Event
from iloop.loop.state.loop import Driver, Loop, TranscriptCursor, Turn
from iloop.system import clock, places
from iloop.system.process import processes
from iloop.system.stored import Json

# Bytes to read from the end of a transcript that the cursor does not fit.
_LOOK_BACK = 1_000_000
_ESC = "[Request interrupted by user"
# Only the rows that hold one of these are worth parsing.
_SIGNS = (b'"assistant"', b'"queue-operation"', b'"scheduled_task_fire"', _ESC.encode())
_UNREADABLE_ROW = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

_USAGE_RESET = ("Your claude.ai usage limit has reset", "Your claude.ai usage is available again")
# What the host puts around the words of a background task, a channel or another agent.
_FROM_TEAMMATE = "Another Claude session sent a message"
_WRAPPER = re.compile(r"<(?:task-notification|channel|[\w-]+-message)\b")
# The host shortens the prompts that it lists.
_CHARACTERS_COMPARED = 200
_SECONDS_FOR_TRANSCRIPT = 0.4


def new_driver(path: str, prompt_id: str) -> Driver:
    """This conversation as a loop's driver, with its transcript so far counted as read."""
    subagents = [f"{size(file)} {file.name}" for file in _subagent_files(path)]
    return Driver(
        pid=int(os.environ.get("CLAUDE_PID") or 0),
        machine=processes.machine(),
        cursor=TranscriptCursor(path, size(path), subagents=subagents),
        turn=Turn(prompt_id),
    )


class Transcript:
    """What has happened since a loop's cursor. The file may lag, be absent or be corrupt."""

    def __init__(self, loop: Loop, path: str = "") -> None:
        self._cursor = loop.driver.cursor
        self._path = path or self._cursor.path
        self._offset = self._cursor.offset
        end = size(self._path)
        if self._path != self._cursor.path or self._offset > end:
            self._offset = max(end - _LOOK_BACK, 0)
        self._marker = f"[{loop.marker} ".encode()
        self._is_past_marker = False
        self._tokens_by_message: dict[str, int] = {}
        self._texts: list[str] = []
        self.used_tools: bool | None = None
        self.interrupted = False
        self.api_error = ""
        self.resets_at = 0.0
        """When the usage limit that ended the last turn resets, if the host says so."""
        self.queued: list[str] = []
        """An entry is empty if the host has left its words out, as it does once a mod is loaded."""
        self.fired: list[str] = []
        """The prompts that cron jobs have sent."""
        self._last_queued = ""
        self.read()

    def read(self) -> None:
        for line in whole_lines(self._path, self._offset):
            self._offset += len(line)
            # Only what follows this iteration's prompt is its reply, however late rows arrive.
            self._is_past_marker = self._is_past_marker or self._marker in line
            if any(sign in line for sign in _SIGNS):
                with suppress(*_UNREADABLE_ROW):
                    self._take(json.loads(line))

    def reply(self, last_message: str) -> list[str]:
        if self._texts and last_message.strip() in ("", self._texts[-1].strip()):
            return self._texts
        return [*self._texts, last_message]

    def consume(self) -> tuple[TranscriptCursor, int]:
        """A cursor past all that has been read, and the tokens that were used meanwhile."""
        used = dict(self._tokens_by_message)
        subagents = self._read_subagents(used)
        counted_before = self._cursor.last_message_id
        used.pop(counted_before, None)
        last_message_id = next(reversed(self._tokens_by_message), counted_before)
        cursor = TranscriptCursor(self._path, self._offset, last_message_id, subagents)
        return cursor, sum(used.values())

    def _read_subagents(self, tokens_by_message: dict[str, int]) -> list[str]:
        """Add the subagents' tokens, and return how far each transcript has been read."""
        offsets = {}
        for entry in self._cursor.subagents:
            length, _, name = entry.partition(" ")
            offsets[name] = int(length)
        subagents = []
        for file in _subagent_files(self._path):
            offset = offsets.get(file.name, 0)
            for line in whole_lines(file, offset):
                offset += len(line)
                if b'"usage"' in line:
                    with suppress(*_UNREADABLE_ROW):
                        message = json.loads(line)["message"]
                        tokens_by_message[message["id"]] = tokens(message["usage"])
            subagents.append(f"{offset} {file.name}")
        return subagents

    def _take(self, row: Json) -> None:
        if row["type"] == "queue-operation":
            self._follow_queue(row["operation"], str(row.get("content") or ""))
        if row.get("subtype") == "scheduled_task_fire":
            self.fired.append(str(row.get("prompt") or self._last_queued))
        if row["type"] not in ("user", "assistant") or row.get("isSidechain"):
            return
        message = row["message"]
        blocks = message["content"]
        if isinstance(blocks, str):
            blocks = [{"type": "text", "text": blocks}]
        texts = [str(block["text"]) for block in blocks if block["type"] == "text"]
        if row["type"] == "user":
            if self._is_past_marker and any(each.startswith(_ESC) for each in texts):
                self.interrupted = True
            return
        self.api_error = " ".join(texts) if row.get("isApiErrorMessage") else ""
        self.resets_at = resets_at(row.get("quotaLimits") or {})
        if self._is_past_marker:
            self._texts += texts
            self.used_tools = self.used_tools or any(b["type"] == "tool_use" for b in blocks)
        # A message has a row for each block, and each repeats its usage.
        self._tokens_by_message[message["id"]] = tokens(message["usage"])

    def _follow_queue(self, operation: str, content: str) -> None:
        if operation == "enqueue":
            self.queued.append(content)
            self._last_queued = content
        elif operation == "popAll":
            self.queued.clear()
        elif content in self.queued:
            self.queued.remove(content)
        elif not content:
            del self.queued[:1]


def calls_started(path: str, offset: int) -> Iterator[tuple[Json, float]]:
    """The row of each tool call that has begun to run, and its time of day."""
    for line in whole_lines(path, offset):
        if line.startswith(b'{"type":"call-started"'):
            with suppress(*_UNREADABLE_ROW):
                row = json.loads(line)
                yield row, clock.epoch(row["timestamp"])


def size(path: str | Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def has_agent_at_work(path: str) -> bool:
    """Whether the last message of any subagent or teammate is not one that ends its turn."""
    for file in _subagent_files(path):
        is_idle = False
        for line in whole_lines(file, max(size(file) - _LOOK_BACK, 0)):
            with suppress(*_UNREADABLE_ROW):
                message = json.loads(line)["message"]
                is_answer = message["role"] == "assistant"
                is_idle = is_answer and message["content"][-1]["type"] == "text"
        if not is_idle:
            return True
    return False


def _subagent_files(path: str) -> list[Path]:
    folder = Path(path.removesuffix(".jsonl"), "subagents")
    return sorted(folder.glob("*.jsonl")) if path and folder.is_dir() else []


class Prompt:
    def __init__(self, event: Event) -> None:
        self._event = event
        self.text = event.text("prompt").lstrip()
        self.is_tick = self.text.startswith("[iloop tick ")
        self.is_command = self.text.startswith("/")
        self.is_usage_reset = self.text.startswith(_USAGE_RESET)
        is_relayed = self.text.startswith(_FROM_TEAMMATE) or bool(_WRAPPER.match(self.text))
        self.is_from_host = self.is_usage_reset or is_relayed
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


def cron_jobs(stop: Event) -> list[str]:
    """Keys for the prompts of the conversation's cron jobs."""
    return [_key(str(job.get("prompt"))) for job in stop.fields.get("session_crons") or []]


def _key(prompt: str) -> str:
    return places.key(ascii(prompt.strip()[:_CHARACTERS_COMPARED]))
