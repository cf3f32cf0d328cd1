"""`report.html`: one file that needs no network.

The experiments travel as JSON, and `page.js` shows them as text nodes, a screenful at a time.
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

from iloop.optimize import chaining, summary
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import LEDGER_ROWS, Attempt, Experiment, Imported, LedgerRow
from iloop.optimize.state import Status
from iloop.report import log
from iloop.report.findings import Findings, describe_spending
from iloop.stats.figures import describe_gain, describe_interval, figure
from iloop.system import clock, text
from iloop.system.stored import Json

LONGEST_DIFF = 100_000
# Bytes of diffs and output, newest first. Keeps have their own room, so discards cannot take it.
ROOM_FOR_KEEPS = 8_000_000
ROOM_FOR_OTHERS = 20_000_000


class Charts(NamedTuple):
    light: bytes = b""
    dark: bytes = b""
    why_missing: str = ""


class _Details(NamedTuple):
    """What the page shows of an experiment while it has room."""

    number: int
    attempt: int
    output: str


def render(campaign: Campaign, found: Findings, charts: Charts) -> bytes:
    script = asset("page.js")
    style = asset("page.css")
    words = {
        "name": campaign.name,
        "goal": text.clip(campaign.setup.goal, 2000),
        "written": clock.stamp().replace("T", " ").replace("Z", " UTC"),
        "tone": "proven" if found.is_proven else "unproven",
        "figures": found.figures,
        "metric": found.metric,
        "gain": found.gain,
        "evidence": found.evidence,
        "counts": found.counts,
        "cost": found.cost,
    }
    markup = {
        "alarm": found.alarm and f'<p class="alarm" role="alert">{escape(found.alarm)}</p>',
        "caveats": "".join(f'<p class="caveat">{escape(each)}</p>' for each in found.caveats),
        "landing": _landing(campaign, found),
        "commands": "".join(
            f"<dt>{role.title()}</dt><dd><code>{escape(command)}</code></dd>"
            for role, command in found.commands.items()
        ),
        "chart": _chart(charts),
        "policy": f"script-src '{digest(script)}'; style-src '{digest(style)}'",
        "script": script,
        "style": style,
    }
    values = {**{key: escape(value) for key, value in words.items()}, **markup}
    head, tail = (
        Template(half).substitute(values).encode() for half in asset("page.html").split("$rows")
    )
    return b"".join([head, b",\n".join(_rows(campaign)), tail])


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def escape(words: str) -> str:
    return html.escape(text.plain(words))


def _landing(campaign: Campaign, found: Findings) -> str:
    if not found.keeps:
        return "Nothing yet."
    if not found.can_land:
        return "No commit to land. The keeps were made on disk."
    command = escape(summary.landing_command(campaign))
    return f'<code id="landing">{command}</code> <button id="copy" type="button">Copy</button>'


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


def _rows(campaign: Campaign) -> Iterator[bytes]:
    # Figures are chained from the oldest row, but room is given out from the newest.
    entries: list[tuple[Json, _Details | None]] = []
    for row in chaining.chained_rows(campaign.journal, *LEDGER_ROWS, Attempt):
        details = None
        if isinstance(row, Experiment):
            details = _Details(row.number, row.attempt, row.output)
        entries.append((_entry(row), details))
    room = {True: ROOM_FOR_KEEPS, False: ROOM_FOR_OTHERS}
    while entries:
        entry, details = entries.pop()
        is_keep = entry["status"] is Status.KEEP
        if details and room[is_keep] > 0:
            entry.update(_diff_and_output(campaign, details))
        else:
            entry["cut"] = details is not None
        # No "<" is left to close the script element, or to open a comment in it.
        encoded = json.dumps(entry, separators=(",", ":")).replace("<", "\\u003c").encode()
        room[is_keep] -= len(encoded)
        yield encoded


def _entry(row: LedgerRow) -> Json:
    facts = {**log.samples(row), "other figures": log.other(row)}
    value = ""
    gain = ""
    if row.value is not None:
        value = figure(row.value)
    if isinstance(row, Experiment):
        facts.update(_facts(row))
        if row.comparison:
            gain = describe_gain(row.comparison.gain)
    if isinstance(row, Imported):
        facts["parts"] = _parts(row.parts)
    else:
        facts["when"] = row.at
    return {
        "n": row.number,
        "status": row.status,
        "description": text.plain(row.description),
        "reason": text.plain(row.reason),
        "value": value,
        "gain": gain,
        "facts": {label: text.plain(fact) for label, fact in facts.items() if fact},
    }


def _facts(row: Experiment) -> dict[str, str]:
    facts = {"flagged": "; ".join(row.flags)}
    if row.held_out:
        facts["held out"] = describe_gain(row.held_out.gain)
    if row.comparison:
        if row.comparison.interval:
            facts["95% interval"] = describe_interval(row.comparison.interval)
        facts["parts"] = _parts(row.comparison.parts)
    facts["files"] = text.some(row.files, 20)
    facts["commit"] = row.commit[:12] or row.why_uncommitted
    facts["cost"] = ", ".join(
        [clock.span(row.seconds), *describe_spending(row.tokens, row.cost_usd)]
    )
    return facts


def _parts(parts: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure(value)}" for name, value in parts.items())


def _diff_and_output(campaign: Campaign, details: _Details) -> Json:
    patch = campaign.paths.patch(details.number, details.attempt)
    diff = b""
    if patch.exists():
        with patch.open("rb") as file:
            diff = file.read(LONGEST_DIFF + 1)
    return {
        "diff": text.plain(diff[:LONGEST_DIFF].decode(errors="replace")),
        "output": text.plain(details.output),
        "cut": len(diff) > LONGEST_DIFF,
    }
