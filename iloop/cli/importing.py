"""Moving in from another loop tool."""

from __future__ import annotations

import shlex
from typing import Any

import click

from iloop.claude import bash
from iloop.cli.common import declared, given, project, say
from iloop.cli.main import example
from iloop.concerns import Concern
from iloop.importers import adoption, formats
from iloop.importers.source import Flaw
from iloop.loop.state.loop import LoopOptions
from iloop.optimize.campaign.bindings import Bindings
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import approvals
from iloop.report import views
from iloop.system import settings, text
from iloop.system.settings import TEXT, Option

_MAX_NOTES = 5
_OPTIONS = [
    *settings.options(Bindings),
    *(option for option in settings.options(LoopOptions) if option.key in ("protect", "timeout")),
    Option("goal", TEXT, "--goal TEXT", "What the campaign is for"),
]

_NEXT_STEPS = """\
Their figures are history. Each of these takes a baseline of the files as they stand:
  iloop optimize --name {name}  (then iloop step, by hand)
  iloop run {name}  (a fresh context for each experiment)
  /iloop:resume {name}  (in Claude Code)"""


@click.command(
    "import",
    epilog=example("iloop import .autoresearch/engineering/api", "iloop import . --edit 'src/**'"),
)
@click.argument("path")
@declared(_OPTIONS)
def import_campaign(path: str, **options: Any) -> None:
    """Make a campaign from another loop tool's files.

    PATH is an .autoresearch/DOMAIN/NAME folder, or a project or log of AGR, pi-autoresearch, or
    Karpathy's or uditgoenka's autoresearch. Nothing is run, and none of their files is changed.
    Flags override what they say.
    """
    here = project()
    flags = given(options)
    found = formats.read(path, here.root, flags.get("metric_name", ""))
    campaign, inference = adoption.adopt(found, flags)
    views.refresh(campaign)
    say(f"Imported {campaign.name} from {found.tool}: {_history(campaign)}.")
    say(f"Goal: {text.one_line(campaign.setup.goal)}")
    say(approvals.describe(campaign.bindings.terms))
    say(inference)
    say(_notes(found.flaws))
    for log in found.others:
        say(Concern.NOT_IMPORTED.about(file=log.name))
    if bash.session_id():
        say(f"The user has yet to approve these commands: /iloop:resume {campaign.name}")
    else:
        campaign.approval.grant(campaign.bindings.terms)
    if campaign.project.root != here.root:
        say(f"The campaign is in another folder: cd {shlex.quote(str(campaign.project.root))}")
    say(_NEXT_STEPS.format(name=campaign.name))


def _history(campaign: Campaign) -> str:
    counts = campaign.counts()
    experiments = text.counted(counts.experiments, "experiment")
    if not counts.experiments:
        return experiments
    return f"{experiments} ({counts.describe_verdicts()})"


def _notes(flaws: list[Flaw]) -> str:
    """A note for each of the first few problems, with the lines that have it."""
    lines_with: dict[tuple[str, str], list[str]] = {}
    for flaw in sorted(flaws):
        lines_with.setdefault((flaw.file, flaw.problem), []).append(str(flaw.line))
    notes = []
    for (file, problem), lines in lines_with.items():
        where = f"lines {text.some(lines)}" if len(lines) > 1 else f"line {lines[0]}"
        notes.append(Concern.ODD_LINES.about(file=file, where=where, problem=problem))
    if rest := list(lines_with.values())[_MAX_NOTES:]:
        others = sorted({line for lines in rest for line in lines}, key=int)
        notes[_MAX_NOTES:] = [Concern.OTHER_ODD_LINES.about(lines=others)]
    return text.lines(*notes)
