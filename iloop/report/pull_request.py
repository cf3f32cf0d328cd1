"""A campaign as the description of a pull request."""

from __future__ import annotations

from iloop.optimize.campaign import Campaign
from iloop.report import findings, tables
from iloop.report.findings import Findings
from iloop.stats.figures import describe_gain
from iloop.system import text

MOST_KEEPS = 50  # GitHub refuses a description of over 65,536 characters.


def describe(campaign: Campaign) -> str:
    found = findings.gather(campaign)
    blocks = [f"## {_words(campaign.setup.goal or campaign.name, 200)}"]
    if found.alarm:
        blocks.append(f"> [!CAUTION]\n> {_words(found.alarm)}")
    result = f"**{_words(found.result)}**"
    if found.metric:
        result += f" · {_words(found.metric)}"
    blocks += [result, _words(found.evidence)]
    blocks += [f"> [!NOTE]\n> {_words(caveat)}" for caveat in found.caveats]
    if found.keeps:
        blocks += _changes(found)
    blocks += ["### Method", f"{found.counts}. Cost: {_words(found.cost)}."]
    if found.commands:
        blocks.append(_commands(found))
    if any(keep.commit for keep in found.keeps):
        blocks.append(f"The commits are on `{campaign.branch}`.")
    return "\n\n".join(blocks)


def _changes(found: Findings) -> list[str]:
    largest = sorted(found.keeps, key=lambda keep: -keep.gain)[:MOST_KEEPS]
    rows = []
    for keep in sorted(largest, key=lambda keep: keep.number):
        files = text.some(keep.files, 2)
        rows.append([keep.number, keep.description, keep.value, describe_gain(keep.gain), files])
    header = ["Experiment", "Change", "Result", "Gain", "Files"]
    blocks = ["### Changes", tables.markdown(header, rows)]
    if found.is_chained:
        blocks.append(
            "Each result is the best before it, moved by the keep's gain. "
            "A side-by-side check replaces that estimate with one from fresh runs."
        )
    if left_out := len(found.keeps) - len(rows):
        blocks.append(f"Not listed: {text.counted(left_out, 'smaller keep')}.")
    return blocks


def _commands(found: Findings) -> str:
    listed = "\n".join(
        f"{role}: {text.clip(text.plain(line), 1000)}" for role, line in found.commands.items()
    )
    fence = "```"
    while fence in listed:
        fence += "`"
    return f"{fence}text\n{listed}\n{fence}"


def _words(words: str, limit: int = 1000) -> str:
    return tables.escape(text.one_line(words, limit))
