"""`report.html`: one file that needs no network.

The entries travel as JSON, and `page.js` shows them as text nodes, a screenful at a time.
"""

from __future__ import annotations

import base64
import hashlib
import html
import json
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import NamedTuple

from iloop.optimize.state import Status
from iloop.report.history import Findings, History
from iloop.system import clock, text
from iloop.system.stored import Json

LONGEST_DIFF = 100_000
# Bytes of diffs and output, newest first. Keeps have their own room, so discards cannot take it.
ROOM_FOR_KEEPS = 8_000_000
ROOM_FOR_OTHERS = 20_000_000
_LANDING = (
    '<dt>Land it</dt><dd><code id="landing">{command}</code> '
    '<button id="copy" type="button">Copy</button></dd>'
)


class Charts(NamedTuple):
    light: bytes = b""
    dark: bytes = b""
    file: Path | None = None
    why_missing: str = ""


def render(history: History, found: Findings, charts: Charts | None) -> bytes:
    script = _asset("page.js")
    style = _asset("page.css")
    words = {
        "name": history.name,
        "noun": history.noun,
        "heading": f"{history.noun.title()}s",
        "goal": text.clip(history.goal, 2000),
        "written": clock.stamp().replace("T", " ").replace("Z", " UTC"),
        "tone": "proven" if found.is_proven else "unproven",
        "figures": found.figures,
        "metric": found.metric,
        "gain": found.gain,
        "evidence": found.evidence,
        "counts": found.counts,
        "cost": found.cost or "no tokens recorded",
    }
    markup = {
        "alarm": found.alarm and f'<p class="alarm" role="alert">{escape(found.alarm)}</p>',
        "caveats": "".join(f'<p class="caveat">{escape(each)}</p>' for each in found.caveats),
        "landing": found.landing and _LANDING.format(command=escape(found.landing)),
        "commands": "".join(
            f"<dt>{role.title()}</dt><dd><code>{escape(command)}</code></dd>"
            for role, command in found.commands.items()
        ),
        "chart": f'<section class="card" id="chart">{_chart(charts)}</section>' if charts else "",
        "policy": f"script-src '{_digest(script)}'; style-src '{_digest(style)}'",
        "script": script,
        "style": style,
    }
    values = {**{key: escape(value) for key, value in words.items()}, **markup}
    head, tail = (
        Template(half).substitute(values).encode() for half in _asset("page.html").split("$rows")
    )
    return b"".join([head, b",\n".join(_rows(history)), tail])


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def escape(words: str) -> str:
    return html.escape(text.plain(words))


def _chart(charts: Charts) -> str:
    if not charts.light:
        return f'<p class="caveat">There is no chart: {escape(charts.why_missing)}</p>'
    light, dark = (
        f"data:image/png;base64,{base64.b64encode(image).decode()}"
        for image in (charts.light, charts.dark)
    )
    return (
        f'<picture><source media="(prefers-color-scheme: dark)" srcset="{dark}">'
        f'<img alt="Each experiment against the best so far" src="{light}"></picture>'
    )


def _rows(history: History) -> Iterator[bytes]:
    room = {True: ROOM_FOR_KEEPS, False: ROOM_FOR_OTHERS}
    for entry in reversed(list(history.entries())):
        is_keep = entry.status == Status.KEEP
        row: Json = {
            "n": entry.number,
            "status": entry.status,
            "description": text.plain(entry.description),
            "reason": text.plain(entry.reason),
            "value": entry.value,
            "gain": entry.gain,
            "facts": {label: text.plain(fact) for label, fact in entry.facts.items() if fact},
            "cut": bool(entry.patch),
        }
        if room[is_keep] > 0:
            diff = entry.patch(LONGEST_DIFF + 1) if entry.patch else b""
            row["diff"] = text.plain(diff[:LONGEST_DIFF].decode(errors="replace"))
            row["output"] = text.plain(entry.output)
            row["cut"] = len(diff) > LONGEST_DIFF

        # No "<" is left to close the script element, or to open a comment in it.
        encoded = json.dumps(row, separators=(",", ":")).replace("<", "\\u003c").encode()
        room[is_keep] -= len(encoded)
        yield encoded
