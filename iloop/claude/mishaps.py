"""Turns that Esc or an API error cuts short."""

from __future__ import annotations

import time

from iloop import prompts
from iloop.claude import turns
from iloop.claude.event import Event, Reply, is_headless
from iloop.claude.transcript import Transcript
from iloop.loop import control
from iloop.loop.lifecycle import Pause
from iloop.loop.state import Phase
from iloop.record import locks
from iloop.record.locks import FOREVER
from iloop.run import backoff
from iloop.system import text
from iloop.tree.fates import Control

_PASSING_ERRORS = ("rate_limit", "overloaded", "server_error")
_SECONDS_FOR_TRANSCRIPT = 0.3


def on_interrupt(event: Event) -> Reply:
    loop = event.own_loop()
    if not loop:
        return Reply()
    if not loop.active:
        return Reply.telling(user=turns.end_paused_turn(event, loop))

    cause = turns.ESC
    if event.text("reason") == "permission_denied":
        cause = Pause("you refused a permission", Phase.INTERRUPTED)
    if event.text("source") not in ("", "user"):
        cause = Pause("something other than you interrupted Claude's turn")
    paused = turns.pause(event.project, loop, cause, Control.INTERRUPTED)
    return Reply.telling(user=text.lines(paused, control.take_notices(event.project)))


def on_api_error(event: Event) -> Reply:
    project = event.project
    loop = event.own_loop()
    if not loop:
        return Reply()
    if not loop.active:
        return Reply.telling(user=turns.end_paused_turn(event, loop))
    kind = event.text("error")
    cause = Pause(f"API error ({kind}): {text.one_line(event.text('last_assistant_message'), 120)}")
    with locks.tree(project, FOREVER):  # `wake_after_error` waits for this.
        if kind in _PASSING_ERRORS and not is_headless():
            time.sleep(_SECONDS_FOR_TRANSCRIPT)
            resets_at = Transcript(loop, event.transcript).resets_at
            cause = backoff.pause(cause.why, loop.progress.retries, resets_at)
        # The host shows nothing of this reply, so notices wait for the next hook.
        return Reply.telling(user=turns.pause(project, loop, cause, Control.BROKEN_OFF))


def wake_after_error(event: Event) -> Reply:
    """A background hook: start the next turn when it is time to try again."""
    loop = turns.after_other_hook(event)
    is_waiting = loop and loop.phase is Phase.RETRYING
    if loop and is_waiting and backoff.sleep(event.project, loop):
        return Reply(wake=prompts.WAKE)
    return Reply()
