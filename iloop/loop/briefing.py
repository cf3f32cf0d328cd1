"""Putting together the prompt for an iteration."""

from __future__ import annotations

from collections.abc import Sequence

from iloop import prompts
from iloop.loop.signals import Signals
from iloop.loop.state.history import LoopRow
from iloop.loop.state.loop import HostLimits, Loop
from iloop.loop.work import work_of
from iloop.record.layout import STATE_FILE
from iloop.record.project import Project
from iloop.system import text

# The characters that each part may take. The task gets what the host leaves after them.
_FEEDBACK = 3200
_HINTS = 1200
_INSTRUCTIONS = 4200
_TERMS = 600
_VERDICT = 300
_TASK_IN_A_LINE = 80


def prompt(
    project: Project,
    loop: Loop,
    host: HostLimits,
    *,
    full: bool,
    feedback: str = "",
    correction: str = "",
    unjournaled: Sequence[LoopRow] = (),
) -> str:
    """The task is cut first, so that it never crowds out a verdict or a signal.

    `full` is for a model that has not seen the earlier prompts.
    """
    if loop.options.task_file:
        from iloop.loop.task import checklist

        checklist.refresh(project, loop)
    work = work_of(project, loop, unjournaled)
    parts = [_header(loop), text.clip(feedback, _FEEDBACK), hints(loop)]
    parts.append(text.clip(work.instructions(full=full, advise=not correction), _INSTRUCTIONS))
    if full:
        parts.append(text.clip(_terms(loop), _TERMS))
    parts += [correction, _signals(loop, full)]
    room = host.prompt_characters - text.width(text.lines(*parts))
    notes = work.notes() if full else ""
    room_for_task = room - min(text.width(notes), room // 2)
    task = prompts.TASK.format(task=loop.task)
    if text.width(task) > room_for_task:
        pointer = prompts.TASK_CLIPPED.format(path=STATE_FILE)
        task = text.clip(task, room_for_task - len(pointer)) + pointer
    return text.lines(*parts, task, text.clip(notes, room - text.width(task)))


def hints(loop: Loop) -> str:
    if not loop.progress.hints:
        return ""
    return prompts.HINT.format(hint=text.clip(text.lines(*loop.progress.hints), _HINTS))


def headline(loop: Loop, feedback: str = "", correction: str = "") -> str:
    """What the model must know even if it calls no tool, and so never sees the whole prompt."""
    verdict = text.one_line(feedback.partition("\n")[0], _VERDICT) or prompts.NO_VERDICT
    if verdict.endswith("…") and ". " in verdict:
        verdict = verdict[: verdict.rindex(". ") + 1]
    go_on = prompts.GO_ON.format(task=text.one_line(loop.task, _TASK_IN_A_LINE))
    return text.lines(f"{verdict} {correction}".strip(), hints(loop), f"{_header(loop)} {go_on}")


def correction(loop: Loop, signals: Signals) -> str:
    """What to say of a signal that did not count."""
    has_promise = bool(loop.options.promise)
    if signals.wrong_promise:
        return prompts.WRONG_PROMISE if has_promise else prompts.NO_PROMISE
    if not signals.mentioned or (signals.mentioned == "promise" and not has_promise):
        return ""
    return prompts.MENTIONED.format(tag=signals.mentioned)


def _header(loop: Loop) -> str:
    cap = loop.options.max_iterations
    return prompts.HEADER.format(marker=loop.marker, cap=f" of {cap}" if cap else " (no limit)")


def _terms(loop: Loop) -> str:
    options = loop.options
    lines = []
    if options.verify:
        lines.append(prompts.CHECKS.format(commands="; ".join(options.verify)))
    if options.until:
        lines.append(prompts.UNTIL.format(command=options.until))
    if options.holdout and not loop.bindings:
        lines.append(prompts.HELD_OUT_PROMISE)
    if options.protect:
        lines.append(prompts.PROTECTED.format(patterns=", ".join(options.protect)))
    return text.lines(*lines)


def _signals(loop: Loop, full: bool) -> str:
    promise = loop.options.promise
    line = prompts.SIGNAL_PROMISE if full else prompts.SIGNAL_PROMISE_BRIEF
    signals = prompts.SIGNALS if full else prompts.SIGNALS_BRIEF
    return signals.format(promise=line.format(promise=promise) if promise else "")
