"""A campaign as the description of a pull request."""

from __future__ import annotations

import re

from iloop.optimize.campaign import Campaign
from iloop.report import findings, tables
from iloop.report.findings import Findings
from iloop.stats.figures import share
from iloop.system import text

MOST_KEEPS = 50  # GitHub refuses a description of over 65,536 characters.


def describe(campaign: Campaign) -> str:
    found = findings.gather(campaign)
    gain = f" ({found.gain})" if found.gain else ""
    metric = f" · {_words(found.metric)}" if found.metric else ""
    blocks = [
        f"## {_words(campaign.setup.goal or campaign.name, 200)}",
        found.alarm and f"> [!CAUTION]\n> {_words(found.alarm)}",
        f"**{_words(found.figures + gain)}**{metric}",
        _words(found.evidence),
        *(f"> [!NOTE]\n> {_words(caveat)}" for caveat in found.caveats),
        *_changes(found),
        "### Method",
        f"{found.counts}. Cost: {_words(found.cost)}.",
        _commands(found),
        found.can_land and f"The commits are on `{campaign.branch}`.",
    ]
    return "\n\n".join(block for block in blocks if isinstance(block, str) and block)


def _changes(found: Findings) -> list[str]:
    if not found.keeps:
        return []
    largest = sorted(found.keeps, key=lambda row: -row["comparison"]["gain"])[:MOST_KEEPS]
    rows = [
        [
            row["n"],
            row["description"],
            row["value"],
            share(row["comparison"]["gain"]),
            text.some(row["files"], 2),
        ]
        for row in sorted(largest, key=lambda row: row["n"])
    ]
    left_out = len(found.keeps) - len(rows)
    return [
        "### Changes",
        tables.markdown(["Experiment", "Change", "Result", "Gain", "Files"], rows),
        f"Not listed: {text.counted(left_out, 'smaller keep')}." if left_out else "",
    ]


def _commands(found: Findings) -> str:
    listed = "\n".join(
        f"{role}: {text.clip(text.plain(line), 1000)}" for role, line in found.commands.items()
    )
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", listed))])
    return listed and f"{fence}text\n{listed}\n{fence}"


def _words(words: str, limit: int = 1000) -> str:
    return tables.escape(text.one_line(words, limit))
