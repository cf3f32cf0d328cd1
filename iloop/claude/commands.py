"""What each slash command does. A handler gets the event and the line of arguments."""

from __future__ import annotations

import shutil
from collections.abc import Callable

from iloop import prompts
from iloop.claude import scheduling, session, tool_calls, transcript
from iloop.claude.event import LIMITS, Event, Reply
from iloop.concerns import Concern
from iloop.loop import control, driving
from iloop.loop.start import arguments, first_runs, plan, request, starting
from iloop.loop.start.arguments import Arguments
from iloop.loop.state import statefile
from iloop.loop.state.loop import Loop, Phase
from iloop.loop.task import consent
from iloop.loop.work import work_of
from iloop.optimize import overruling, summary
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.landing import land
from iloop.record import approvals, mailbox
from iloop.record.approvals import HELD_OUT_KEYS
from iloop.record.layout import STATE_FILE
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.report import publishing, status, views
from iloop.system import text
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import TEXT, Option


def start(event: Event, project: Project, loop: Loop, typed: Arguments, preface: str = "") -> Reply:
    loop.session_id = event.session_id
    loop.driver = transcript.new_driver(event.transcript, event.prompt_id)
    started = starting.start(project, loop, LIMITS, replace=typed.values.get("replace", False))
    if loop.campaign:
        views.refresh(Campaign(project, loop.campaign))

    lines = [preface, started.message, tool_calls.about_permission_mode(event)]
    if event.is_in_plan_mode:
        lines.append(Concern.PLAN_MODE.about())
    if loop.needs_claude_to_review and not shutil.which("claude"):
        lines.append(Concern.NO_REVIEWER.about())
    if held_out := work_of(project, loop).held_out_files():
        where = "to --edit" if loop.bindings else "in the task"
        lines.append(
            f"Held out, so Claude can neither read nor change it: {text.some(held_out)}. If one "
            f"of them is the code to work on, start again and give its exact path {where}."
        )
    if not typed.values.keys().isdisjoint(HELD_OUT_KEYS):
        lines.append(Concern.HOLDOUT_SEEN.about())
    if typed.unread:
        lines.append(Concern.OPTION_IN_TASK.about(flags=typed.unread))
    return Reply(user=text.lines(*lines), model=started.prompt)


def _optimize(event: Event, line: str) -> Reply:
    typed = arguments.parse(line, request.OPTIMIZE_OPTIONS)
    planned = plan.make(event.here, typed.text, typed.values)
    if not planned.missing_flags:
        return start(event, planned.campaign.project, planned.loop, typed, planned.loaded)
    event.here.hide_from_git()
    if not typed.values.get("replace"):
        starting.require_no_loop(event.project, event.session_id)
    if approvals.sandbox_of(event.here):
        mailbox.put(event.here, Hook.EDIT, "a campaign is being set up")
    missing = planned.missing_flags
    given = text.clip(f"{typed.text} {plan.as_flags(typed.values)}".strip(), 4000) or "nothing"
    told = prompts.WIZARD.format(missing=missing, given=given)
    return Reply(user=f"No {missing} yet, so Claude will help to set it up.", model=told)


def _resume(event: Event, line: str) -> Reply:
    typed = arguments.parse(line, request.OPTIMIZE_OPTIONS)
    project = event.project
    if typed.text:
        campaign = Campaign.find(event.here, typed.text)
        live = statefile.load(project)
        if not (live and live.campaign == campaign.name):
            planned = plan.make(campaign.project, "", {**typed.values, "campaign": campaign.name})
            history = summary.describe(campaign) if campaign.state() else ""
            preface = text.lines(history, planned.loaded)
            return start(event, planned.campaign.project, planned.loop, typed, preface)
    options = dict(typed.values)
    if "budget" in options:
        options["max_iterations"] = options.pop("budget")
    if fixed := {key: options[key] for key in options if key not in starting.ADJUSTABLE}:
        state_file = project.for_shell(STATE_FILE)
        raise IloopError(Problem.FIXED_OPTIONS, flags=plan.as_flags(fixed), file=state_file)
    raised = starting.revive(project, options)
    return session.resume(event, approve=True, options=options).with_notice(raised)


def _audit(event: Event, line: str) -> Reply:
    campaign = Campaign.find(event.here, line.strip())
    found = overruling.audit(campaign)
    return Reply(user=found, model=prompts.AUDIT.format(audit=found, name=campaign.name))


def _report(event: Event, line: str) -> Reply:
    typed = arguments.parse(line, publishing.OPTIONS)
    return Reply(answer=publishing.report(event.here, typed.text, **typed.values))


def _land(event: Event, line: str) -> Reply:
    typed = arguments.parse(line, land.OPTIONS)
    campaign = Campaign.find(event.here, typed.text)
    lines: list[str] = []
    with driving.by_hand(campaign, lines.append):
        lines.append(land.land(campaign, **typed.values))
    return Reply(answer=text.lines(*lines))


def _status(event: Event, line: str) -> Reply:
    typed = arguments.parse(line, status.OPTIONS)
    return Reply(answer=status.show(event.here, typed.text, **typed.values))


def _pause(event: Event, line: str) -> Reply:
    return Reply(answer=control.pause(driving.project_with_loop(event.project)))


def _hint(event: Event, line: str) -> Reply:
    project = driving.project_with_loop(event.project)
    return Reply(answer=control.hint(project, line.strip()))


def _accept(event: Event, line: str) -> Reply:
    project = driving.project_with_loop(event.project)
    loop = control.require_loop(project)
    name = arguments.parse(line, []).text
    accepted = consent.accept(project, loop, [name] if name else [])
    if loop.phase is Phase.QUESTION and loop.belongs_to(event.session_id):
        return session.resume(event, approve=False).with_notice(accepted)
    return Reply(answer=accepted)


def _verify(event: Event, line: str) -> Reply:
    options = [Option(key, TEXT, f"--{key} OLD", "") for key in ("replace", "drop")]
    typed = arguments.parse(line, options)
    if bool(typed.text) == ("drop" in typed.values) or len(typed.values) > 1:
        raise IloopError(Problem.VERIFY_USAGE)
    project = driving.project_with_loop(event.project)
    commands = [typed.text] if typed.text else []
    old = typed.values.get("drop") or typed.values.get("replace", "")
    loop = control.require_loop(project)
    said = first_runs.bind(project, loop, commands, by_model=False, replacing=old)
    return Reply(answer=said)


def _cancel(event: Event, line: str) -> Reply:
    return Reply(answer=control.cancel(driving.project_with_loop(event.project)))


HANDLERS: dict[str, Callable[[Event, str], Reply]] = {
    "optimize": _optimize,
    "schedule": scheduling.on_command,
    "audit": _audit,
    "report": _report,
    "land": _land,
    "resume": _resume,
    "status": _status,
    "pause": _pause,
    "hint": _hint,
    "accept": _accept,
    "verify": _verify,
    "cancel": _cancel,
}
