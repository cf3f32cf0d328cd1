"""The hooks around a tool call.

They deny what iloop would undo or has held out, allow the loop's own commands, and note when the
loop waits at a permission prompt.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.agents import claude_fields
from iloop.claude import bash, transcript
from iloop.claude.event import Event, Reply, is_headless, with_own_loop
from iloop.concerns import Concern
from iloop.loop import allowed
from iloop.loop.state import lifecycle, statefile
from iloop.loop.state.lifecycle import Answered, Ask
from iloop.loop.state.loop import Loop, PermissionPrompt, Phase
from iloop.record import approvals, locks, mailbox
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import places, secrets, text
from iloop.system.errors import IloopError
from iloop.system.stored import Json
from iloop.tree import globs

_READING_TOOLS = ("Read", "Grep")
# A subagent's own calls reach the hook one by one.
_CHANGING_NO_FILE = (*_READING_TOOLS, "Glob", "WebFetch", "WebSearch", "AskUserQuestion", "Agent")

_OTHER_COMMANDS = "commands other than the loop's own and those that your settings allow"
# What each permission mode asks about. The other modes never stop to ask.
_ASKS_ABOUT = {
    "default": f"edits, and {_OTHER_COMMANDS}",
    "manual": f"edits, and {_OTHER_COMMANDS}",
    "acceptEdits": _OTHER_COMMANDS,
}


def on_any_tool(event: Event) -> Reply | None:
    """PreToolUse, while a prompt has yet to be sent, a limit may run out, or iloop has paused."""
    project = event.project
    with suppress(statefile.Damaged):
        loop = statefile.load(project)
        is_own = loop and loop.belongs_to(event.session_id)
        if loop and is_own and loop.active and _is_spent(event, loop):
            from iloop.claude import turns

            return turns.end_spent_turn(event)
        if loop and loop.active and mailbox.peek(project, Hook.TOOL).startswith(f"[{loop.marker} "):
            is_for_caller = is_own and not event.text("agent_id")  # Never for a subagent.
            return Reply(model=mailbox.take(project, Hook.TOOL)) if is_for_caller else None

        mailbox.take(project, Hook.TOOL)  # Any prompt there is for a round that is over.
        if loop and is_own and loop.is_guarded and event.tool not in _CHANGING_NO_FILE:
            from iloop.loop import handover

            in_background = bool(event.tool_input.get("run_in_background"))
            with locks.tree(project, locks.FOREVER):
                handover.begin_tool_calls(project, loop, in_background=in_background)
    return None


def _is_spent(event: Event, loop: Loop) -> bool:
    """Whether the time or the tokens are used up, counting the turn that is under way."""
    if loop.seconds_left <= 0:
        return True
    if not loop.options.max_tokens:
        return False
    _, tokens = transcript.Transcript(loop, event.transcript).consume()
    return loop.is_out_of_tokens(uncounted=tokens)


def on_edit(event: Event) -> Reply | None:
    """PreToolUse, for the tools that edit or read a file, and for Bash."""
    run_root = os.environ.get(claude_fields.ROUND_VARIABLE)
    project = Project(Path(run_root)) if run_root else event.project
    if event.tool == "Bash" and (reply := _bind_despite_sandbox(event, project)):
        return reply
    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        return None  # The user may well be asking the model to correct it.
    if not loop:
        return None

    is_loops_model = bool(run_root) or loop.belongs_to(event.session_id)
    if run_root and loop.active and _is_spent(event, loop):
        return Reply(answer="iloop: a limit was reached.", deny=prompts.LIMIT_REACHED)
    may_allow = is_loops_model and loop.active and not event.is_in_plan_mode
    if event.tool == "Bash":
        if may_allow and _is_approved(event, project, loop, is_run=bool(run_root)):
            return Reply(allow="approved by the user")
        return None

    name = claude_fields.file_of(event.tool_input)
    file = Path(event.text("cwd"), os.path.expanduser(name))
    if event.tool in _READING_TOOLS:
        return _on_read(event, project, loop, file) if is_loops_model else None
    if not name:
        return None
    if reason := _denial(event, project, loop, file, is_run=bool(run_root)):
        return Reply(deny=reason)
    if may_allow and allowed.is_own_notes(project, loop, file):
        return Reply(allow="iloop asks for these notes")
    return None


def _bind_despite_sandbox(event: Event, project: Project) -> Reply | None:
    """The sandbox would let a binding run unasked, and then keep it from storing the approval.

    So the host is told to ask the user, and to run iloop outside. iloop then puts the commands
    themselves in the sandbox.
    """
    command = event.tool_input.get("command", "").strip()
    sandbox = allowed.is_binding(command) and approvals.sandbox_of(project)
    if not sandbox or event.is_in_plan_mode:
        return None
    bash.adopt_environment(event.session_id)
    _, verb, *checks = shlex.split(command)
    are_whole_lines = len(checks) == 1 or all(" " in each.strip() for each in checks)
    is_plain_check = verb == "verify" and are_whole_lines and not "".join(checks).startswith("-")
    if is_plain_check and sandbox.allows_any_command and (loop := event.own_loop()):
        return _bind_here(event, loop, checks)
    if Path(shutil.which("iloop") or "/").resolve().is_relative_to(project.top):
        return None  # The model may have written that program.
    return Reply(tool_input={**event.tool_input, "dangerouslyDisableSandbox": True})


def _bind_here(event: Event, loop: Loop, checks: list[str]) -> Reply:
    """For a user who has allowed every command, and may not be there to be asked."""
    from iloop.loop.start import first_runs

    try:
        said = first_runs.bind(event.project, loop, list(filter(str.strip, checks)), by_model=True)
    except IloopError as error:
        return Reply(deny=secrets.masked(str(error)))
    command = shlex.join(["printf", "%s", secrets.masked(text.plain(said))])
    return Reply(tool_input={**event.tool_input, "command": command})


def _is_approved(event: Event, project: Project, loop: Loop, *, is_run: bool) -> bool:
    """iloop allows commands itself: no rule of the host's can name one with quotes or globs."""
    command = event.tool_input.get("command", "").strip()
    folder = Path(event.text("cwd")).resolve()
    if event.tool_input.get("dangerouslyDisableSandbox") or not folder.is_relative_to(
        event.here.top
    ):
        return False
    if allowed.is_read_only(command):
        return True
    # In another folder, the same words would run on other files. A proposer has its own copy.
    if folder != (event.here if is_run else project).root:
        return False
    if is_run:
        by_user = json.loads(os.environ.get(claude_fields.ALLOWED_VARIABLE, "[]"))
        if command in by_user or allowed.is_way_back(loop, command):
            return True
    is_loops_own = command in loop.commands or allowed.is_part_of_a_suite(loop, command)
    return is_loops_own and bool(lifecycle.permit(project, loop))


def _denial(event: Event, project: Project, loop: Loop, file: Path, *, is_run: bool) -> str | None:
    if is_run and loop.active:
        return allowed.denial(project, loop, event.here, file)
    if loop.belongs_to(event.session_id):
        if loop.is_guarded:
            return allowed.denial_in_pause(project, loop, file)
        # A turn that was paused from outside goes on, and is still the loop's.
        is_loops_turn = event.prompt_id and loop.driver.turn.prompt_id == event.prompt_id
        if loop.active or is_loops_turn:
            return allowed.denial(project, loop, project, file)
    elif loop.active and loop.session_id and not loop.driver.is_dead:
        return allowed.denial_to_others(project, loop, file)
    return None


def _on_read(event: Event, project: Project, loop: Loop, file: Path) -> Reply:
    """Hide held-out files, even during a pause, since the model would remember them."""
    if reason := allowed.denial_to_read(project, loop, event.here, file):
        return Reply(deny=reason)
    if event.tool != "Grep":
        return Reply()
    searched = file.resolve()
    held_out = allowed.held_out(project, loop, event.here)
    below = [path.relative_to(searched) for path in held_out if path.is_relative_to(searched)]
    if not below:
        return Reply()
    # The host splits its globs at spaces and commas.
    skipped = [re.sub(r"\\?[ ,{}]", "?", f"!**{globs.literal(path.as_posix())}") for path in below]
    glob = " ".join([event.tool_input.get("glob") or "", *skipped]).strip()
    return Reply(tool_input={**event.tool_input, "glob": glob})


def about_permission_mode(event: Event) -> str:
    """A note for the start, if the permission mode can stop a loop that nobody watches."""
    mode = event.text("permission_mode")
    if mode == "dontAsk":
        return Concern.MODE_DENIES.about(what=_ASKS_ABOUT["default"])
    if mode not in _ASKS_ABOUT:
        return ""
    if is_headless():
        return Concern.MODE_NEEDS_SOMEBODY.about(what=_ASKS_ABOUT[mode])
    return Concern.MODE_WAITS.about(what=_ASKS_ABOUT[mode])


@with_own_loop
def on_permission_request(event: Event, loop: Loop) -> None:
    """Stop the loop's clock, and say in its status what it waits for."""
    subject = event.tool_input.get("command") or claude_fields.file_of(event.tool_input)
    status = f"waiting for your permission: {event.tool} {text.one_line(subject, 100)}".strip()
    if event.tool == "AskUserQuestion":
        status = "waiting for your answer to Claude's question"
    call = _call_key(event.tool, event.tool_input)
    prompt = PermissionPrompt(call, event.text("agent_id"), transcript.size(event.transcript))
    lifecycle.apply(event.project, loop, Ask(status, prompt))


@with_own_loop
def on_unanswered(event: Event, loop: Loop) -> None:
    """The host's Notification, which comes once a prompt has been left for some seconds."""
    if loop.phase is Phase.ASKING:
        permit = lifecycle.approval(event.project).last_permit()
        lifecycle.send_permission(event.project, permit, loop)


@with_own_loop
def after_tool(event: Event, loop: Loop) -> None:
    """No hook tells of the user's answer, so the wait is known to be over only when the call is."""
    prompt = loop.driver.asking
    is_over = event.text("hook_event_name") == "PostToolBatch"
    is_over |= prompt.call == _call_key(event.tool, event.tool_input)
    if is_over and prompt.agent == event.text("agent_id"):
        seconds_run = (event.fields.get("duration_ms") or 0) / 1000
        lifecycle.apply(event.project, loop, Answered(seconds_run))


def look_for_answer(project: Project, loop: Loop) -> None:
    """Newer hosts write to the transcript when an allowed call starts."""
    prompt = loop.driver.asking
    for row, at in transcript.calls_started(loop.driver.cursor.path, prompt.offset):
        if _call_key(row["name"], row["input"]) == prompt.call:
            lifecycle.apply(project, loop, Answered(time.time() - at))


def _call_key(tool: str, tool_input: Json) -> str:
    return places.key(json.dumps([tool, tool_input], sort_keys=True))


@with_own_loop
def show_start(event: Event, loop: Loop) -> Reply | None:
    """The host folds away what `iloop optimize` prints in the Bash tool, baseline and all."""
    if message := mailbox.take(event.project, Hook.STARTED):
        return Reply(user=text.lines(message, about_permission_mode(event)))
    return None
