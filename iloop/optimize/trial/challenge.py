"""Running reviewers' scripts on the baseline and on another version, to see what differs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import field
from itertools import takewhile

from iloop import prompts
from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Evaluator
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Challenge
from iloop.system import text
from iloop.system.process.result import CommandResult
from iloop.system.quick import dataclass

_SCRIPT = re.compile(r"(?s)<challenge>\s*(?:```\w*\n)?(.*?)(?:```\s*)?</challenge>")
_OBSERVATION = re.compile(r"(?m)^(promised|incidental) (.+)$")
_BRACKET_OR_COLON = re.compile(r"[()\[\]{}]|:(?= |$)")
_LONGEST_SCRIPT = 50_000
# A difference counts if each version prints the same in this many runs.
_RUNS = 4
# What the scripts of earlier rounds may take on one version, in seconds and in number.
_BUDGET = 30
_MOST_SCRIPTS = 30
_FINAL_CHECK_FACTOR = 10
_MOST_SHOWN = 5

# The results by kind and label. A label may come more than once.
Observations = dict[tuple[str, str], list[str]]


@dataclass
class Differences:
    promised: list[str] = field(default_factory=list)
    incidental: list[str] = field(default_factory=list)
    culprit: str = ""
    """The first script in which a promised line differs."""
    last_words: str = ""
    """What it said, if it failed on the other version."""
    broken: str = ""
    """Why a script does not run on the baseline."""
    seconds: float = 0.0

    def as_failure(self) -> CommandFailed:
        why = f"it behaves differently from the baseline ({text.one_line(self.promised[0], 240)})"
        failure = CommandFailed(Stage.GATE, why)
        failure.output = text.lines(
            *self.promised[:_MOST_SHOWN],
            self.last_words,
            prompts.CHALLENGED.format(script=text.clip(self.culprit, 1500)),
        )
        return failure


def script_in(reply: str) -> tuple[str, str]:
    """A reply's last script, and the reply without any."""
    scripts = _SCRIPT.findall(reply)
    return "".join(scripts[-1:]).strip()[:_LONGEST_SCRIPT], _SCRIPT.sub("", reply)


def earlier_scripts(campaign: Campaign, *, is_final: bool = False) -> list[str]:
    """Those that have stopped a change come first, and then the newest."""
    factor = _FINAL_CHECK_FACTOR if is_final else 1
    rows = campaign.journal.newest_first(Challenge, mentioning=f'"{Challenge.TYPE}"')
    chosen: dict[str, float] = {}
    for row in sorted(rows, key=lambda row: not row.has_stopped_a_change):
        has_room = sum(chosen.values()) + row.seconds <= factor * _BUDGET
        if (has_room or not chosen) and len(chosen) < factor * _MOST_SCRIPTS:
            chosen.setdefault(row.script, row.seconds)
    return list(chosen)


def compare(evaluator: Evaluator, baseline: str, version: str, scripts: list[str]) -> Differences:
    """All runs of one version come together, since a change of version may cost a build."""
    found = Differences()
    before = {}
    for script in scripts:
        result = evaluator.run_script(baseline, script)
        found.seconds = round(result.seconds, 3)
        if why := _why_broken(result):
            found.broken = why
        else:
            before[script] = [_observations(result)]

    after, failures = {}, {}
    for script in before:
        result = evaluator.run_script(version, script)
        if _observations(result) != before[script][0]:
            again = [evaluator.run_script(version, script) for _ in range(_RUNS - 1)]
            after[script] = [_observations(each) for each in (result, *again)]
            failures[script] = "" if result.passed else _why_broken(result)

    for script in after:
        again = [evaluator.run_script(baseline, script) for _ in range(_RUNS - 1)]
        before[script] += map(_observations, again)
        for kind, line in _steady_differences(before[script], after[script]):
            (found.promised if kind == "promised" else found.incidental).append(line)
        if found.promised and not found.culprit:
            found.culprit, found.last_words = script, failures[script]
    return found


def _why_broken(result: CommandResult) -> str:
    if not result.passed:
        return text.lines(f"{result.summary}.", text.plain(result.stderr[-800:]).strip())
    if result.is_cut:
        return "The script printed over a megabyte."
    return "" if _observations(result) else "The script printed no observation."


def _observations(result: CommandResult) -> Observations:
    found: Observations = {}
    for kind, rest in _OBSERVATION.findall(result.stdout.replace("\r\n", "\n")):
        if end := _end_of_label(rest):
            found.setdefault((kind, rest[:end]), []).append(rest[end + 2 :])
    return found


def _end_of_label(line: str) -> int:
    """The first colon outside brackets, since an input may be `f({'a': 1})`; else the first."""
    depth = first = 0
    for mark in _BRACKET_OR_COLON.finditer(line):
        if mark[0] != ":":
            depth += 1 if mark[0] in "([{" else -1
        elif depth:
            first = first or mark.start()
        else:
            return mark.start()
    return first


def _steady_differences(
    before: list[Observations], after: list[Observations]
) -> Iterable[tuple[str, str]]:
    for key in {**before[0], **after[0]}:
        old, new = before[0].get(key), after[0].get(key)
        expected = [old] * len(before) + [new] * len(after)
        if old != new and [each.get(key) for each in (*before, *after)] == expected:
            was, now = (" | ".join(each or ["(no line)"]) for each in (old, new))
            # Long results are shown from just before the place at which they part.
            same = takewhile(lambda pair: pair[0] == pair[1], zip(was, now))
            start = max(len(list(same)) - 60, 0)
            was, now = (("…" if start else "") + text.clip(it[start:], 160) for it in (was, now))
            yield key[0], text.plain(f"{text.clip(key[1], 160)}: was {was}, is {now}")
