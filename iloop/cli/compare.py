"""`iloop compare`: is my branch faster?"""

from __future__ import annotations

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from iloop.cli import common
from iloop.cli.main import example
from iloop.optimize import comparing, results
from iloop.optimize.campaign.bindings import AUTOMATIC, Bindings
from iloop.optimize.comparing import Request, Result
from iloop.readers.reading import describe_sum
from iloop.record.project import Project
from iloop.report import pull_request
from iloop.stats import tables
from iloop.stats.figures import describe_gain
from iloop.stats.samples import Change, Outcome
from iloop.system import settings, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import DURATION, PERCENT, SWITCH, Option, choice

_EXIT_WORSE = 3
_LEVEL = 99
_OF_A_CAMPAIGN = ("metric_cmd", "metric_name", "metric_regex", "maximize", "minimize", "build_cmd")
OPTIONS = [
    *(option for option in settings.options(Bindings) if option.key in _OF_A_CAMPAIGN),
    Option("max_time", DURATION, "--max-time TIME", "For measuring, after the first builds", 60),
    Option("fail_if_worse", PERCENT, "--fail-if-worse PCT", "Exit 3 if a benchmark loses more"),
    Option(
        "pairing",
        choice(AUTOMATIC, "together", "in-turn"),
        "--pairing WAY",
        "auto, together or in-turn",
    ),
    Option("timeout", DURATION, "--timeout TIME", "For one build or run", 600),
    Option(
        "format",
        choice("text", "markdown"),
        "--format text|markdown",
        "markdown suits a pull request",
    ),
    Option("json", SWITCH, "--json", "Print the result as JSON"),
]


@click.command(
    cls=common.PassesWordsOn,
    epilog=example(
        "iloop compare --metric 'python bench.py'", "iloop compare main --build make -- ./prog"
    ),
)
@click.argument("old", required=False)
@click.argument("new", required=False)
@common.declared(OPTIONS)
@click.pass_context
def compare(ctx: click.Context, /, old: str | None, new: str | None, **options: Any) -> None:
    """Measure two git revisions side by side.

    They default to HEAD and the files on disk. Give --metric, or a command to time after --.
    """
    given = common.given(options)
    words = ctx.meta[common.PASSED_ON]
    if bool(words) == ("metric_cmd" in given):
        raise IloopError(Problem.NOTHING_TO_MEASURE)
    if given.get("maximize") and given.get("minimize"):
        raise IloopError(Problem.CONTRADICTION, one="--minimize", other="--maximize")
    if given.get("maximize") and words:
        raise IloopError(Problem.MAXIMIZED_TIME)
    if words:
        given["metric_cmd"] = words[0] if len(words) == 1 else shlex.join(words)
    project = Project(Path.cwd())
    request = Request(
        *comparing.versions(project, old, new),
        settings.pick(Bindings, given),
        is_timed=bool(words),
        max_time=given.get("max_time", 60),
        threshold=given.get("fail_if_worse"),
    )
    common.show_progress()
    result = comparing.run(project, request)

    losses = _losses(result, request.threshold)
    if given.get("json"):
        common.say(json.dumps(_as_json(request, result)))
    else:
        common.say(_describe(request, result, is_markdown=given.get("format") == "markdown"))
    if losses:
        names = text.some(change.name for change in losses)
        common.say(f"Worse by more than {request.threshold:g}%: {names}", err=True)
        sys.exit(_EXIT_WORSE)


def _label(result: Result) -> str:
    first = result.first
    return describe_sum(first.name, first.unit, len(first.parts) if first.is_sum else 0)


def _changes(result: Result) -> list[Change]:
    return results.changes(result.comparison, _label(result), result.first.unit)


def _losses(result: Result, threshold: float | None) -> list[Change]:
    if threshold is None:
        return []
    return [change for change in _changes(result) if change.is_worse and -change.gain > threshold]


def _bound(result: Result) -> float | None:
    comparison = result.comparison
    if comparison.outcome is not Outcome.SAME or not comparison.interval:
        return None
    return max(map(abs, comparison.interval))


def _as_json(request: Request, result: Result) -> stored.Json:
    comparison = result.comparison
    return {
        "outcome": comparison.outcome,
        "bound": _bound(result),
        "metric": result.first.name,
        "unit": result.first.unit,
        "maximize": result.maximize,
        "old": comparison.incumbent,
        "new": comparison.candidate,
        "gain": comparison.gain,
        "interval": comparison.interval,
        "benchmarks": [stored.dump(change) for change in comparison.changes],
        "allocations": [stored.dump(change) for change in comparison.allocations],
        "old_commit": request.old.commit,
        "new_commit": request.new.commit or None,
        "pairs": len(comparison.candidate_samples),
        "together": comparison.together,
        "seconds": round(result.seconds, 1),
        "measured_on": result.measured_on,
        "notes": result.notes,
    }


def _describe(request: Request, result: Result, *, is_markdown: bool) -> str:
    comparison = result.comparison
    rows = results.rows(comparison, _label(result), result.first.unit, maximize=result.maximize)
    table = results.with_header(rows, _LEVEL)
    runs = results.describe_runs(comparison, is_exact=result.is_exact)
    method = f"Old is {request.old}, and new is {request.new}. {runs}"
    if not is_markdown:
        return "\n\n".join(
            [_conclusion(result), tables.aligned(*table), text.lines(method, *result.notes)]
        )
    words = pull_request.words
    blocks = [f"**{words(_conclusion(result))}**", tables.markdown(*table)]
    blocks += [words(f"{method} Measured on {result.measured_on}."), *map(words, result.notes)]
    commands = [request.options.build, request.options.metric]
    return "\n\n".join([*blocks, pull_request.code_block(text.lines(*commands), "sh")])


def _conclusion(result: Result) -> str:
    comparison = result.comparison
    bound = _bound(result)
    said = f"The new version is {describe_gain(comparison.gain)}."
    if bound is not None:
        said = f"The versions are the same to within {bound:.2g}%." if bound else "No change."
    elif comparison.outcome is Outcome.UNPROVEN:
        said = "Neither a difference nor its absence was shown. A longer --max-time may settle it."
    return f"{said} {results.describe_losses(comparison)}".strip()
