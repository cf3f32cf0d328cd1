"""`iloop report` for a task loop: a page with every patch, or a pull-request description."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from string import Template

from iloop.loop import changes
from iloop.loop.task import summary
from iloop.loop.task.past import Past
from iloop.record import locks
from iloop.record.difference import Difference
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.report import page, tables, task
from iloop.system import files, text
from iloop.system.errors import IloopError

_MOST_ROWS = 100
_ROOM_FOR_PATCHES = 8_000_000
_LINE_STYLES = {"+": "added", "-": "removed", "@": "hunk", "d": "file"}


def report(project: Project, format: str) -> str:
    past = task.past_of(project)
    with locks.tree_as_guest(project) as lock:
        findings = _findings(lock, past)
        if format == "markdown":
            return _markdown(past, findings)
        path = project.paths.task_page(past.rows[0].loop_id)
        files.write(path, _page(lock, past, findings), durable=False)
    return text.lines(task.title(past), *findings, f"Page: {path}")


def _findings(lock: TreeLock, past: Past) -> list[str]:
    lines = [task.ending(past) or "The loop has not ended."]
    lines += [past.trend.describe(), *summary.of_checks(past)]
    last = changes.last_version(lock.project) or "".join(past.versions[-1:])
    with suppress(IloopError):
        lines += summary.of_files(Difference(lock, past.baseline, last))
    return [line for line in lines if line]


def _markdown(past: Past, findings: list[str]) -> str:
    blocks = [f"## {tables.escape(task.title(past))}", *map(tables.escape, findings)]
    rows = task.table(past)
    if rows:
        blocks += ["### Iterations", tables.markdown(task.HEADER, rows[-_MOST_ROWS:])]
    if len(rows) > _MOST_ROWS:
        blocks.append(f"Not listed: the first {len(rows) - _MOST_ROWS:,}.")
    return "\n\n".join(blocks)


def _page(lock: TreeLock, past: Past, findings: list[str]) -> str:
    style = page.asset("page.css")
    return Template(page.asset("task.html")).substitute(
        policy=f"style-src '{page.digest(style)}'",
        style=style,
        task=page.escape(task.title(past)),
        findings="".join(f"<p>{page.escape(line)}</p>" for line in findings),
        iterations="".join(_iterations(lock, past)),
    )


def _iterations(lock: TreeLock, past: Past) -> Iterator[str]:
    room = _ROOM_FOR_PATCHES
    for number in sorted({row.iteration for row in past.iterations}, reverse=True):
        row = past.rounds(number)[-1]
        patch = f"`iloop show {number}` prints its patch."
        if room > 0:
            patch = _patch(lock, past, number)
            room -= len(patch)
        tone, word = "discard", "unchecked"
        if row.checks:
            has_passed = all(run.passed for run in row.checks)
            tone, word = ("keep", "passed") if has_passed else ("crash", "failed")
        lines = "".join(map(_patch_line, patch.splitlines()))
        yield (
            f'<details class="{tone}"><summary><span class="n">{number}</span>'
            f'<span class="status">{word}</span>'
            f'<span class="description">{page.escape(text.some(row.files) or "no change")}</span>'
            f'<span class="reason">{page.escape(row.status or task.checks(row))}</span></summary>'
            f'<div class="detail"><p class="goal">{page.escape(row.closing_words)}</p>'
            f"<pre>{lines}</pre></div></details>"
        )


def _patch(lock: TreeLock, past: Past, number: int) -> str:
    try:
        patch = Difference(lock, past.version_before(number), past.version_after(number)).patch()
    except IloopError as error:
        return str(error)
    return text.clip(patch.decode(errors="replace"), page.LONGEST_DIFF) or "No file changed."


def _patch_line(line: str) -> str:
    return f'<span class="{_LINE_STYLES.get(line[:1], "")}">{page.escape(line) or " "}</span>'
