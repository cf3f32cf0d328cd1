"""`STRATEGY.md`: a campaign's memory. iloop rewrites its own marked blocks, and no other line."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import LedgerRow
from iloop.stats.figures import figure
from iloop.system import files, text
from iloop.system.errors import IloopError
from iloop.tree import merge
from iloop.tree.merge import Strategy

SECTIONS = (
    "Current State",
    "Bottleneck Analysis",
    "Variance Profile",
    "Ideas to Try",
    "Ideas Already Tried",
    "Exhausted Approaches",
    "Key Insights",
)
_OPEN = "<!-- iloop keeps this part -->"
_CLOSE = "<!-- end -->"
_OURS = re.compile(rf"{_OPEN}\n(?:(?!{_OPEN}|\n#).)*?{_CLOSE}\n?", re.DOTALL)
_TRIED_SHOWN = 30
_PARTS_SHOWN = 20


def relative_path(campaign: Campaign) -> str:
    return campaign.paths.strategy.relative_to(campaign.project.root).as_posix()


def read(campaign: Campaign) -> str:
    """This work tree's file, merged with what other work trees have added to the shared copy."""
    here = _read_copy(campaign.paths.strategy)
    shared = _read_copy(campaign.paths.shared_strategy)
    if here is None or shared is None:
        blank = f"# Strategy: {campaign.name}\n" + "".join(f"\n## {title}\n" for title in SECTIONS)
        return here or shared or blank
    base = _read_copy(campaign.paths.strategy_base) or shared
    old, new, onto = (_OURS.sub("", each).encode() for each in (base, here, shared))
    return merge.merge_text(relative_path(campaign), old, new, onto, Strategy.UNION).decode()


def _read_copy(path: Path) -> str | None:
    if not path.exists():
        return None
    return files.read_text(path).replace("\r\n", "\n")


def write(campaign: Campaign, content: str) -> None:
    paths = campaign.paths
    for copy in (paths.strategy, paths.shared_strategy, paths.strategy_base):
        if not (copy.exists() and copy.read_bytes() == content.encode(errors="replace")):
            files.write(copy, content, durable=False)


def update(campaign: Campaign) -> None:
    # A file that iloop cannot read is one that it must not rewrite.
    with suppress(IloopError, merge.Conflict):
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
    """The items under Ideas to Try that are neither ticked nor struck out."""
    content = notes(campaign)
    heading = _heading("Ideas to Try").search(content)
    if not heading:
        return []
    section = re.split(r"(?m)^##? ", content[heading.end() :])[0]
    return re.findall(r"(?m)^(?:[-*+]|\d+[.)])\s+(?!\[[xX]\]|~~)(?:\[ \]\s*)?(\S.*)", section)


def add_idea(campaign: Campaign, idea: str) -> None:
    content = _OURS.sub("", read(campaign))
    write(campaign, _insert(content, "Ideas to Try", f"- {text.one_line(idea, 600)}\n"))
    update(campaign)


def tried_line(row: LedgerRow, reason_length: int) -> str:
    line = f"#{row.number} {row.status}: {text.one_line(row.description, 100)}"
    if row.reason:
        line += f" ({text.one_line(row.reason, reason_length)})"
    return line


def _facts(campaign: Campaign) -> dict[str, list[str]]:
    tried = [f"- {tried_line(row, 120)}" for row in campaign.recent(_TRIED_SHOWN)]
    tried = [line.replace("<!--", "<! --") for line in tried]  # It could pass for a marker.
    facts = {"Ideas Already Tried": tried or ["Nothing yet."]}
    if state := campaign.state():
        profile = state.profile
        facts["Current State"] = [
            f"- Goal: {text.one_line(campaign.setup.goal)}",
            f"- {state.describe()}",
            f"- {state.counts.describe()}",
        ]
        parts = [f"- Benchmark {name}: {figure(value)}" for name, value in profile.parts.items()]
        facts["Variance Profile"] = [
            f"- The metric is {profile.kind}: {figure(state.best_value)} ± "
            f"{figure(profile.deviation)}",
            *parts[:_PARTS_SHOWN],
        ]
    return facts


def _heading(title: str) -> re.Pattern[str]:
    return re.compile(rf"^#+[ \t]*(?:\d+\.[ \t]*)?{title}\b.*\n?", re.MULTILINE | re.IGNORECASE)


def _insert(content: str, title: str, block: str) -> str:
    if not content.endswith("\n"):
        content += "\n"
    if heading := _heading(title).search(content):
        return content[: heading.end()] + block + content[heading.end() :]
    return f"{content}\n## {title}\n{block}"
