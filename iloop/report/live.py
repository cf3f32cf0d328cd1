"""The live terminal view."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from itertools import islice

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from iloop.loop.state import history, statefile
from iloop.loop.state.history import IterationRow
from iloop.optimize import summary
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import Status
from iloop.record import activity, locks
from iloop.record.project import Project
from iloop.report import status, task_history
from iloop.stats import tables
from iloop.system import clock, text
from iloop.system.errors import IloopError

_COLOURS: dict[str, str] = {
    Status.KEEP: "bold green",
    Status.DISCARD: "yellow",
    Status.CRASH: "red",
}
_BARS = "▁▂▃▄▅▆▇█"
_RECENT = 8


def watch(look: Callable[[], tuple[Project, Campaign | None]]) -> None:
    """Until Ctrl-C. Piped, it prints each new line once, and returns when no loop runs."""
    console = Console()
    if console.is_terminal:
        with Live(console=console, auto_refresh=False) as live:
            while True:
                live.update(_frame(*look(), console.width), refresh=True)
                time.sleep(0.5)
    shown: list[str] = []
    while True:
        project, campaign = look()
        loop = statefile.load(project)
        is_running = bool(loop and loop.is_underway) or locks.is_held(project.paths.tree_lock)
        lines = ["  ".join(cells) for cells in _recent(project, campaign)]
        if is_running:
            lines.append(_doing(project))
            lines += map(str, activity.current(project).proposers)
        else:
            lines.append(status.describe_loop(project))
        for line in lines:
            if line not in shown:
                print(line, flush=True)
        if not is_running:
            return
        shown = lines
        time.sleep(0.5)


def sparkline(values: list[float | None]) -> list[str]:
    known = [value for value in values if value is not None]
    low = min(known, default=0)
    high = max(known, default=0)
    step = (high - low) / (len(_BARS) - 1) or 1
    return ["×" if value is None else _BARS[round((value - low) / step)] for value in values]


def _frame(project: Project, campaign: Campaign | None, width: int) -> RenderableType:
    # Only Text goes in: rich would read markup in a bare string.
    try:
        parts: list[RenderableType] = [Text(status.describe_loop(project, terms=False))]
        parts.append(Text(f"\nNow: {_doing(project)}", style="bold cyan"))
    except IloopError as error:
        parts = [Text(text.plain(str(error)), style="red")]
    if campaign and (state := campaign.state()):
        rows = campaign.recent(max(width - 6, 10))
        bars = zip(sparkline([row.value for row in rows]), rows)
        parts.append(Text(text.plain(f"\n{summary.headline(campaign, state)}"), style="bold"))
        parts.append(Text.assemble(*((bar, _COLOURS[row.status]) for bar, row in bars)))
    table = Table.grid(padding=(0, 2), expand=True)
    for column in range(4):
        table.add_column(no_wrap=True, overflow="ellipsis", ratio=1 if column == 3 else None)
    for cells in _recent(project, campaign):
        table.add_row(*(Text(cell, style=_COLOURS.get(cell, "")) for cell in cells))
    title = Text(f"iloop: {campaign.name}" if campaign else "iloop")
    return Panel(
        Group(*parts, Text(), table), title=title, subtitle="Ctrl-C leaves; the loop goes on"
    )


def _doing(project: Project) -> str:
    loop = statefile.load(project)
    if doing := str(activity.current(project)):
        return doing
    if loop and loop.active:
        return f"{loop.position}: Claude is working"
    return "idle"


def _recent(project: Project, campaign: Campaign | None) -> Iterator[list[str]]:
    if campaign:
        for row in campaign.recent(_RECENT):
            words = text.one_line(f"{row.description}: {row.reason}")
            yield [f"#{row.number}", row.status, tables.cell(row.value), words]
        return
    iterations = (row for row in history.latest_loop(project) if isinstance(row, IterationRow))
    for each in reversed(list(islice(iterations, _RECENT))):
        outcome = task_history.checks(each) or text.some(each.files, 3)
        yield [f"#{each.iteration}", clock.span(each.seconds), f"{each.tokens:,} tokens", outcome]
