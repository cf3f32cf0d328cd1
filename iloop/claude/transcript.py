"""Reading a conversation's transcript from where the last iteration left off."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from iloop.loop.state import Seat
from iloop.system import processes

_LONGEST_ROW = 2_000_000
_LOOK_BACK = 1_000_000
_SIGNS = (b'"assistant"', b'"queue-operation"', b"[Request interrupted by user")


def take_seat(path: str, prompt_id: str) -> Seat:
    """A seat in this conversation, with all that it holds so far counted as read."""
    return Seat(
        pid=int(os.environ.get("CLAUDE_PID") or 0),
        machine=processes.machine(),
        prompt_id=prompt_id,
        transcript=path,
        offset=_size(path),
        subagents=[f"{_size(file)} {file.name}" for file in _subagent_files(path)],
    )


def tokens(usage: dict[str, Any]) -> int:
    """Cache reads are left out: they repeat the whole conversation on every request."""
    kinds = ("input_tokens", "cache_creation_input_tokens", "output_tokens")
    return sum(int(usage.get(kind) or 0) for kind in kinds)


class Transcript:
    """What has happened since a seat's last reading. The file may lag, be absent or be corrupt."""

    def __init__(self, seat: Seat, marker: str, path: str = "") -> None:
        self._seat, self._path = seat, path or seat.transcript
        size = _size(self._path)
        known = self._path == seat.transcript and seat.offset <= size
        self._offset = seat.offset if known else max(size - _LOOK_BACK, 0)
        self._marker, self._begun = f"[{marker} ".encode(), False
        self._usage: dict[str, int] = {}
        self._texts: list[str] = []
        self.used_tools: bool | None = None
        self.interrupted = False
        self.api_error = ""
        self.queued: list[str] = []
        self.read()

    def read(self) -> None:
        for line in _lines(self._path, self._offset):
            self._offset += len(line)
            # Only what follows this iteration's prompt is its reply, however late rows arrive.
            self._begun = self._begun or self._marker in line
            if any(sign in line for sign in _SIGNS):
                with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    self._take(json.loads(line))

    def reply(self, last_message: str) -> list[str]:
        if self._texts and self._texts[-1].strip() == last_message.strip():
            return self._texts
        return [*self._texts, last_message]

    def settle(self) -> tuple[Seat, int]:
        """The seat with all of this counted as read, and the tokens that it took."""
        read_up_to = {
            name: size for size, _, name in (e.partition(" ") for e in self._seat.subagents)
        }
        usage, subagents = dict(self._usage), []
        for file in _subagent_files(self._path):
            offset = int(read_up_to.get(file.name, 0))
            for line in _lines(file, offset):
                offset += len(line)
                if b'"usage"' in line:
                    with suppress(ValueError, LookupError, TypeError, AttributeError):
                        message = json.loads(line)["message"]
                        usage[message["id"]] = tokens(message["usage"])
            subagents.append(f"{offset} {file.name}")
        usage.pop(self._seat.last_message, None)
        seat = replace(self._seat, transcript=self._path, offset=self._offset, subagents=subagents)
        seat.last_message = next(reversed(self._usage), seat.last_message)
        return seat, sum(usage.values())

    def _take(self, row: dict[str, Any]) -> None:
        if row["type"] == "queue-operation":
            self._follow_queue(row["operation"], str(row.get("content") or ""))
        if row["type"] not in ("user", "assistant") or row.get("isSidechain"):
            return
        message = row["message"]
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        texts = [str(block["text"]) for block in blocks if block["type"] == "text"]
        if row["type"] == "user":
            is_esc = any(each.startswith("[Request interrupted by user") for each in texts)
            self.interrupted |= is_esc and self._begun
            return
        self.api_error = " ".join(texts) if row.get("isApiErrorMessage") else ""
        if self._begun:
            self._texts += texts
            self.used_tools = self.used_tools or any(b["type"] == "tool_use" for b in blocks)
        self._usage[message["id"]] = tokens(message["usage"])  # Each row repeats its message's.

    def _follow_queue(self, operation: str, content: str) -> None:
        if operation == "enqueue":
            self.queued.append(content)
        elif operation == "popAll":
            self.queued.clear()
        elif content in self.queued:
            self.queued.remove(content)
        elif not content:
            del self.queued[:1]


def _lines(path: str | Path, offset: int) -> Iterator[bytes]:
    """Whole lines; one too long to hold comes in pieces, which parse as nothing."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        while (line := file.readline(_LONGEST_ROW)).endswith(b"\n") or len(line) == _LONGEST_ROW:
            yield line


def _size(path: str | Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _subagent_files(path: str) -> list[Path]:
    folder = Path(path.removesuffix(".jsonl"), "subagents")
    return sorted(folder.glob("*.jsonl")) if path and folder.is_dir() else []
