"""`STRATEGY.md`: a campaign's memory. iloop keeps its own marked lines, and touches no others."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from iloop.optimize.campaign import Campaign
from iloop.record import merge
from iloop.record.journal import Row
from iloop.record.merge import Version
from iloop.stats.figures import figure
from iloop.system import files, text
from iloop.system.errors import IloopError

SECTIONS = (
    "Current State",
    "Bottleneck Analysis",
    "Variance Profile",
    "Ideas to Try",
    "Ideas Already Tried",
    "Exhausted Approaches",
    "Key Insights",
)
_OPEN, _CLOSE = "<!-- iloop keeps this part -->", "<!-- end -->"
_OURS = re.compile(rf"{_OPEN}\n(?:(?!{_OPEN}|\n#).)*?{_CLOSE}\n?", re.DOTALL)
_TRIED_SHOWN = 30


def path(campaign: Campaign) -> Path:
    return campaign.views / "STRATEGY.md"


def read(campaign: Campaign) -> str:
    """This work tree's file, merged with what other work trees have added to the record's copy."""
    here, shared, base = (
        files.read_text(each).replace("\r\n", "\n") if each.exists() else None
        for each in _copies(campaign)
    )
    if here is None or shared is None:
        blank = f"# Strategy: {campaign.name}\n" + "".join(f"\n## {title}\n" for title in SECTIONS)
        return here or shared or blank
    old, new, onto = (
        Version(0, _OURS.sub("", each).encode()) for each in (base or shared, here, shared)
    )
    merged = merge.merge(path(campaign).name, old, new, onto, union=True)
    return merged.content.decode() if merged else here


def write(campaign: Campaign, content: str) -> None:
    for target in _copies(campaign):
        if not (target.exists() and target.read_bytes() == content.encode(errors="replace")):
            files.write(target, content, durable=False)


def _copies(campaign: Campaign) -> list[Path]:
    """The one that people edit, the record's, and this work tree's as iloop last wrote it."""
    base = campaign.folder / f"STRATEGY.{campaign.project.key}.md"
    return [path(campaign), campaign.folder / "STRATEGY.md", base]


def update(campaign: Campaign) -> None:
    with suppress(
        IloopError, merge.Conflict
    ):  # A file that iloop cannot read is one that it must not rewrite.
        content = _OURS.sub("", read(campaign))
        for title, lines in _facts(campaign).items():
            content = _insert(content, title, f"{_OPEN}\n{text.lines(*lines)}\n{_CLOSE}\n")
        write(campaign, content)


def notes(campaign: Campaign) -> str:
    """What the model and the user wrote, without iloop's part or the empty headings."""
    try:
        content = _OURS.sub("", read(campaign))
    except IloopError as error:
        return str(error)
    sections = re.split(r"(?m)^(?=##? )", content)
    return "\n".join(part.strip() for part in sections if part.strip().partition("\n")[2].strip())


def ideas(campaign: Campaign) -> list[str]:
    content = notes(campaign)
    if not (heading := _heading("Ideas to Try").search(content)):
        return []
    section = re.split(r"(?m)^##? ", content[heading.end() :])[0]
    return re.findall(r"(?m)^(?:[-*+]|\d+[.)])\s+(?!\[[xX]\]|~~)(?:\[ \]\s*)?(\S.*)", section)


def add_idea(campaign: Campaign, idea: str) -> None:
    write(
        campaign,
        _insert(_OURS.sub("", read(campaign)), "Ideas to Try", f"- {text.one_line(idea, 300)}\n"),
    )
    update(campaign)


def tried_line(row: Row, reason_length: int) -> str:
    reason = f" ({text.one_line(row['reason'], reason_length)})" if row["reason"] else ""
    return f"#{row['n']} {row['status']}: {text.one_line(row['description'], 100)}{reason}"


def _facts(campaign: Campaign) -> dict[str, list[str]]:
    tried = [f"- {tried_line(row, 120)}" for row in campaign.recent(_TRIED_SHOWN)]
    facts = {
        "Ideas Already Tried": [line.replace("<!--", "<! --") for line in tried] or ["Nothing yet."]
    }
    if standing := campaign.standing():
        tally, profile = standing.tally, standing.profile
        facts["Current State"] = [
            f"- Goal: {text.one_line(campaign.setup.goal)}",
            f"- {standing.headline}",
            f"- {tally.counts}",
        ]
        facts["Variance Profile"] = [
            f"- The metric is {profile.kind}: {figure(profile.value)} ± "
            f"{figure(profile.deviation)}",
            *(
                f"- Part {name}: {figure(value)}"
                for name, value in list(profile.parts.items())[:20]
            ),
        ]
    return facts


def _heading(title: str) -> re.Pattern[str]:
    return re.compile(rf"^#+[ \t]*(?:\d+\.[ \t]*)?{title}\b.*\n?", re.MULTILINE | re.IGNORECASE)


def _insert(content: str, title: str, block: str) -> str:
    content = content if content.endswith("\n") else f"{content}\n"
    if heading := _heading(title).search(content):
        return content[: heading.end()] + block + content[heading.end() :]
    return f"{content}\n## {title}\n{block}"
