"""The text of /iloop:help."""

from __future__ import annotations

from iloop.loop.start import request
from iloop.record.layout import STATE_FILE
from iloop.record.project import Project
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import Option

NEVER_USED = str(IloopError(Problem.NEVER_RAN))


def slash_help(project: Project) -> str:
    state_file = project.for_shell(STATE_FILE)
    task_flags = [option.flag for option in request.TASK_OPTIONS]
    return f"""\
iloop keeps Claude working until a task is done.

/iloop TASK [options]      for example: /iloop "get CI green"
{_table(request.TASK_OPTIONS)}

/iloop:optimize GOAL [options]   each iteration is an experiment, kept only if really better
{_table([each for each in request.OPTIMIZE_OPTIONS if each.flag not in task_flags])}

/iloop:schedule NAME 10m|1h|daily|weekly|monthly, /iloop:schedule stop NAME
/iloop:audit [NAME]        have Claude review the verdicts and adjust the strategy
/iloop:status              the loop, or how the last one ended
/iloop:report [NAME]       write a page on the campaign or the task
/iloop:land [NAME] [--squash] [--dry-run]   commit the keeps on your branch
/iloop:hint TEXT           tell the next iteration something
/iloop:accept [NAME]       accept what a pause lists, or waive a test or an item
/iloop:verify CMD [--replace OLD], /iloop:verify --drop OLD
/iloop:resume [NAME] [limits]   go on after a pause or a limit, or with a campaign
/iloop:pause, /iloop:cancel

In a terminal: iloop diff, iloop show N, iloop restore N|best|baseline, iloop verify CMD
Cancel: rm {state_file}
Monitor: head -8 {state_file}"""


def _table(options: list[Option]) -> str:
    return "\n".join(f"  {option.usage:<27}{option.help}" for option in options)
