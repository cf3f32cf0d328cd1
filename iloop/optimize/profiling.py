"""Where the best version spends its time, for the prompt."""

from __future__ import annotations

import re

from iloop.evaluate.commands import Commands
from iloop.optimize import builds
from iloop.optimize.campaign import Campaign
from iloop.readers.reading import Reading
from iloop.system import files, text
from iloop.system.concerns import Concern

_MOST_LINES = 12
_LONGEST_LINE = 110
_LONGEST = 800
# The heading of cProfile's, perf's, pprof's or node's table, before which the program has printed.
_HEADING = re.compile(r"(?m)^.{0,40}\b(?:ncalls|Overhead|flat%|ticks +total)")


def renew(campaign: Campaign, commands: Commands, reading: Reading | None) -> str:
    """Profile the best version, which is on disk and built. Returns any warning."""
    if not campaign.bindings.profile:
        return take(campaign, commands, reading)
    best = campaign.require_checkpoint()
    warning = take(campaign, commands, reading)
    builds.undo_writes(campaign, best, "profiling")
    return warning


def take(campaign: Campaign, commands: Commands, reading: Reading | None) -> str:
    """The same, for a caller that sees to the files that the profiler writes."""
    campaign.paths.profile.unlink(missing_ok=True)
    command = campaign.bindings.profile
    if not command:
        plan = reading.fields.get("plan") if reading else None
        if isinstance(plan, list):
            _save(campaign, text.lines("The query plan:", *map(str, plan)))
        return ""
    result = commands.run_other("profile", command)
    if not result.passed:
        return Concern.NO_PROFILE.about(why=result.summary, log=result.log)
    _save(campaign, text.plain(result.stdout.strip() or result.stderr))
    return ""


def top_lines(campaign: Campaign) -> str:
    if not campaign.paths.profile.exists():
        return ""
    return campaign.paths.profile.read_text("utf-8")


def _save(campaign: Campaign, output: str) -> None:
    if heading := _HEADING.search(output):
        output = output[heading.start() :]
    output = output.replace(f"{campaign.project.root}/", "")
    lines = [line for line in output.splitlines() if line.strip()][:_MOST_LINES]
    lines = [re.sub(r"(?<=\S) {2,}", " ", line.rstrip())[:_LONGEST_LINE] for line in lines]
    files.write(campaign.paths.profile, text.clip(text.lines(*lines), _LONGEST), durable=False)
