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

from iloop.optimize import final_check as finale
from iloop.optimize.campaign import LEDGER_ROWS, Campaign
from iloop.record.journal import Row
from iloop.report import log
from iloop.report.findings import Findings
from iloop.stats.figures import figure, share
from iloop.system import clock, text

LONGEST_DIFF = 100_000
# Bytes of diffs and output, newest first. Keeps have their own room, so discards cannot take it.
ROOM_FOR_KEEPS, ROOM_FOR_OTHERS = 8_000_000, 20_000_000


class Charts(NamedTuple):
    light: bytes = b""
    dark: bytes = b""
    why_missing: str = ""


def render(campaign: Campaign, found: Findings, charts: Charts) -> bytes:
    script, style = _asset("page.js"), _asset("page.css")
    words = {
        "name": campaign.name,
        "goal": text.clip(campaign.setup.goal, 2000),
        "written": clock.stamp().replace("T", " ").replace("Z", " UTC"),
        "tone": "proven" if found.is_proven else "unproven",
        **{
            key: getattr(found, key)
            for key in ("figures", "metric", "gain", "evidence", "counts", "cost")
        },
    }
    markup = {
        "alarm": found.alarm and f'<p class="alarm" role="alert">{_text(found.alarm)}</p>',
        "caveats": "".join(f'<p class="caveat">{_text(each)}</p>' for each in found.caveats),
        "landing": _landing(campaign, found),
        "commands": "".join(
            f"<dt>{role.title()}</dt><dd><code>{_text(command)}</code></dd>"
            for role, command in found.commands.items()
        ),
        "chart": _chart(charts),
        "policy": f"script-src '{_digest(script)}'; style-src '{_digest(style)}'",
        "script": script,
        "style": style,
    }
    values = {**{key: _text(value) for key, value in words.items()}, **markup}
    head, tail = (
        Template(half).substitute(values).encode() for half in _asset("page.html").split("$rows")
    )
    return b"".join([head, b",\n".join(_rows(campaign)), tail])


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _text(words: str) -> str:
    return html.escape(text.plain(words))


def _landing(campaign: Campaign, found: Findings) -> str:
    if not found.can_land:
        return "No commit to land. The keeps were made on disk." if found.keeps else "Nothing yet."
    command = _text(finale.landing_command(campaign))
    return f'<code id="landing">{command}</code> <button id="copy" type="button">Copy</button>'


def _chart(charts: Charts) -> str:
    if not charts.light:
        return f'<p class="caveat">There is no chart: {_text(charts.why_missing)}</p>'
    light, dark = (
        f"data:image/png;base64,{base64.b64encode(image).decode()}"
        for image in (charts.light, charts.dark)
    )
    return (
        f'<picture><source media="(prefers-color-scheme: dark)" srcset="{dark}">'
        f'<img alt="The metric at every experiment, and the best so far" src="{light}"></picture>'
    )


def _rows(campaign: Campaign) -> Iterator[bytes]:
    room = {True: ROOM_FOR_KEEPS, False: ROOM_FOR_OTHERS}
    for row in campaign.journal.newest_first():
        if row["type"] not in (*LEDGER_ROWS, "attempt"):
            continue
        is_keep, entry = row["status"] == "keep", _entry(row)
        if room[is_keep] > 0:
            entry.update(_bulk(campaign, row))
        else:
            entry["cut"] = "before" in row
        # No "<" is left to close the script element, or to open a comment in it.
        encoded = json.dumps(entry, separators=(",", ":")).replace("<", "\\u003c").encode()
        room[is_keep] -= len(encoded)
        yield encoded


def _entry(row: Row) -> Row:
    compared = row.get("comparison", {})
    bounds = compared.get("interval")
    facts = {
        **{side: " ".join(map(figure, values)) for side, values in log.samples(row).items()},
        "95% interval": bounds and "{:,.1f}% to {:,.1f}%".format(*bounds),
        "parts": ", ".join(
            f"{name} {figure(value)}" for name, value in (compared or row).get("parts", {}).items()
        ),
        "files": text.some(row.get("files", []), 20),
        "commit": row.get("commit", "")[:12] or row.get("uncommitted"),
        "cost": _cost(row),
        "when": row["type"] != "imported" and row["at"],
    }
    return {
        "n": row["n"],
        "status": row["status"],
        "description": text.plain(row["description"]),
        "reason": text.plain(row["reason"]),
        "value": "" if row["value"] is None else figure(row["value"]),
        "gain": share(compared["gain"]) if compared else "",
        "facts": {label: text.plain(fact) for label, fact in facts.items() if fact},
    }


def _cost(row: Row) -> str:
    spent = [
        row.get("seconds") and clock.span(row["seconds"]),
        row.get("tokens") and text.counted(row["tokens"], "token"),
        row.get("cost_usd") and f"${row['cost_usd']:,.2f}",
    ]
    return ", ".join(filter(None, spent))


def _bulk(campaign: Campaign, row: Row) -> Row:
    patch, diff = campaign.patch_file(row["n"], row.get("attempt", 0)), b""
    if "before" in row and patch.exists():
        with patch.open("rb") as file:
            diff = file.read(LONGEST_DIFF + 1)
    return {
        "diff": text.plain(diff[:LONGEST_DIFF].decode(errors="replace")),
        "output": text.plain(row.get("output", "")),
        "cut": len(diff) > LONGEST_DIFF,
    }
