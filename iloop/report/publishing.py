"""`iloop report`: a pull-request description, or `report.html`, which needs no network.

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

from iloop.concerns import Concern
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import Status
from iloop.record.project import Project
from iloop.report import histories, pull_request, series, views
from iloop.report.campaign_history import CampaignHistory
from iloop.report.history import Findings, History
from iloop.system import clock, dependencies, files, secrets, settings, text
from iloop.system.errors import IloopError
from iloop.system.stored import Json

OPTIONS = [
    settings.Option(
        "format",
        settings.choice("html", "markdown"),
        "--format html|markdown",
        "markdown prints a pull-request description",
        "html",
    )
]

LONGEST_DIFF = 100_000
# Bytes of diffs and output, newest first. Keeps have their own room, so discards cannot take it.
ROOM_FOR_KEEPS = 8_000_000
ROOM_FOR_OTHERS = 20_000_000
_LANDING = (
    '<dt>Land it</dt><dd><code id="landing">{command}</code> '
    '<button id="copy" type="button">Copy</button></dd>'
)


def report(here: Project, name: str | None, format: str = "html") -> str:
    """Reads the record, and runs none of the user's commands."""
    history = histories.find(here, name)
    if format == "markdown":
        return pull_request.description(history)

    found = history.findings()
    chart = about_chart = ""
    if isinstance(history, CampaignHistory):
        chart, about_chart = _chart(history.campaign)
    files.write(history.page, render_page(history, found, chart), durable=False)
    return text.lines(
        found.alarm and Concern.OBSTACLE.about(why=found.alarm),
        f"{history.name}: {text.sentence(found.result)} {found.evidence}".strip(),
        *found.caveats,
        f"Page:  {history.page}",
        about_chart,
    )


def _chart(campaign: Campaign) -> tuple[str, str]:
    """The chart's section of the page, and a line that says where its file is or why not."""
    views.refresh(campaign, chart=False)
    try:
        content, line = _picture(campaign), f"Chart: {campaign.paths.chart}"
    except Exception as error:  # The page is worth having without it.
        why = f"drawing it failed with {text.one_line(repr(error), 300)}"
        line = f"There is no chart: {error if isinstance(error, IloopError) else why}"
        content = _caveat(line)
    return f'<section class="card" id="chart">{content}</section>', line


def _picture(campaign: Campaign) -> str:
    dependencies.require("chart")
    history = series.of(campaign)
    light = views.draw(campaign, history)
    from iloop.report import chart

    dark = chart.png(campaign.name, history, chart.DARK)
    return (
        f'<picture><source media="(prefers-color-scheme: dark)" srcset="{_data_url(dark)}">'
        f'<img alt="Each experiment against the best so far" src="{_data_url(light)}"></picture>'
    )


def _data_url(image: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"


def render_page(history: History, found: Findings, chart: str) -> bytes:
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
        "caveats": "".join(map(_caveat, found.caveats)),
        "landing": found.landing and _LANDING.format(command=escape(found.landing)),
        "commands": "".join(
            f"<dt>{role.title()}</dt><dd><code>{escape(command)}</code></dd>"
            for role, command in found.commands.items()
        ),
        "chart": chart,
        "policy": f"script-src '{_digest(script)}'; style-src '{_digest(style)}'",
        "script": script,
        "style": style,
    }
    values = {**{key: escape(value) for key, value in words.items()}, **markup}
    head, tail = (
        Template(half).substitute(values).encode() for half in _asset("page.html").split("$rows")
    )
    return b"".join([head, b",\n".join(_rows(history)), tail])


def _caveat(words: str) -> str:
    return f'<p class="caveat">{escape(words)}</p>'


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def escape(words: str) -> str:
    return html.escape(_shown(words))


def _shown(words: str) -> str:
    return secrets.masked(text.plain(words))


def _rows(history: History) -> Iterator[bytes]:
    room = {True: ROOM_FOR_KEEPS, False: ROOM_FOR_OTHERS}
    for entry in reversed(list(history.entries())):
        is_keep = entry.status == Status.KEEP
        row: Json = {
            "n": entry.number,
            "status": entry.status,
            "description": _shown(entry.description),
            "reason": _shown(entry.reason),
            "value": entry.value,
            "gain": entry.gain,
            "facts": {label: _shown(fact) for label, fact in entry.facts.items() if fact},
            "cut": bool(entry.patch),
        }
        if room[is_keep] > 0:
            diff = entry.patch(LONGEST_DIFF + 1) if entry.patch else b""
            row["diff"] = _shown(diff[:LONGEST_DIFF].decode(errors="replace"))
            row["output"] = _shown(entry.output)
            row["cut"] = len(diff) > LONGEST_DIFF

        # No "<" is left to close the script element, or to open a comment in it.
        encoded = json.dumps(row, separators=(",", ":")).replace("<", "\\u003c").encode()
        room[is_keep] -= len(encoded)
        yield encoded
