"""`iloop measure`: ready-made metrics. Each is imported only when it runs."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import click

from iloop.cli.main import example
from iloop.system import failures, secrets, settings, text
from iloop.system.errors import IloopError, Problem

_repeat_option = click.option(
    "--repeat", type=click.IntRange(1), default=5, metavar="N", help="Timed runs (default 5)."
)


def _parse_duration(value: str) -> float:
    try:
        return float(settings.DURATION.parse(value))
    except ValueError as error:
        raise click.BadParameter(f"it {error}.") from None


class _Measurers(click.Group):
    def invoke(self, ctx: click.Context) -> None:
        """Print one line of JSON whatever happens, or else a profile."""
        try:
            result = super().invoke(ctx)
            click.echo(result if isinstance(result, str) else json.dumps(result))
        except click.exceptions.Exit:
            raise
        except Exception as error:
            if isinstance(error, click.UsageError):
                message = f"{error.format_message()} See --help."
            else:
                message = failures.explain(error)
            click.echo(json.dumps({"error": secrets.masked(text.plain(message))}))
            ctx.exit(1)


@click.group(cls=_Measurers, epilog=example("iloop measure complexity src"))
def measure() -> None:
    """Ready-made metrics.

    Each prints one line of JSON with the metric first, or {"error": ...} with exit code 1.
    Only profile prints a table.
    """


def _of_a_command(*examples: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Declare a measurer whose arguments are a command, which may have options of its own."""
    return measure.command(
        context_settings={"allow_interspersed_args": False},
        params=[click.Argument(["words"], metavar="-- COMMAND...", nargs=-1, required=True)],
        epilog=example(*examples),
    )


@measure.command(epilog=example("iloop measure complexity src tools/report.py"))
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def complexity(paths: tuple[str, ...]) -> Mapping[str, Any]:
    """Count branches, nesting and lines of source code."""
    from iloop.measure import complexity

    return complexity.measure(paths)


@measure.command(
    epilog=example("iloop measure sql --db shop.db --query query.sql --setup indexes.sql")
)
@click.option("--db", required=True, metavar="FILE|URL", help="SQLite file or postgresql:// URL.")
@click.option("--query", required=True, metavar="FILE", help="The one query to time.")
@click.option("--setup", metavar="FILE", help="A script to run first, untimed.")
@_repeat_option
@click.option(
    "--timeout",
    type=_parse_duration,
    default="60s",
    metavar="TIME",
    help="Limit for each statement and run; 0 is none (default 60s).",
)
def sql(db: str, query: str, setup: str | None, repeat: int, timeout: float) -> Mapping[str, Any]:
    """Time a query and hash its rows, leaving the database as it is."""
    from iloop.measure import sql

    return sql.measure(db, query, setup, repeat, timeout)


@_of_a_command("iloop measure time --repeat 9 -- python parse.py big.json")
@_repeat_option
def time(repeat: int, words: tuple[str, ...]) -> Mapping[str, Any]:
    """Time a command. A single argument is a shell line."""
    from iloop.measure import command

    return command.time(words, repeat)


@_of_a_command("iloop measure memory -- python parse.py big.json")
def memory(words: tuple[str, ...]) -> Mapping[str, Any]:
    """Find a command's peak memory. A single argument is a shell line."""
    from iloop.measure import command

    return command.memory(words)


@_of_a_command("iloop measure instructions -- ./parse big.json")
@click.option(
    "--counter",
    type=click.Choice(["perf", "cachegrind"]),
    help="What counts them (default perf where it can, else cachegrind).",
)
def instructions(counter: str | None, words: tuple[str, ...]) -> Mapping[str, Any]:
    """Count the instructions that a command executes. A single argument is a shell line."""
    from iloop.measure import instructions

    return instructions.measure(words, counter)


@_of_a_command("iloop measure profile -- python bench.py", "iloop measure profile -- npm test")
def profile(words: tuple[str, ...]) -> str:
    """List the Python or Node functions that take the most time, for --profile."""
    from iloop.measure import command

    return command.profile(words)


@measure.command(epilog=example("iloop measure size --gzip dist"))
@click.option("--gzip", is_flag=True, help="Compress each file first.")
@click.argument("names", metavar="PATH...", nargs=-1, required=True)
def size(gzip: bool, names: tuple[str, ...]) -> Mapping[str, Any]:
    """Add up the bytes in files and folders."""
    from iloop.measure import paths

    return paths.total_size(names, gzip=gzip)


@measure.command("pass-rate", epilog=example("iloop measure pass-rate junit.xml"))
@click.option(
    "--total",
    type=click.IntRange(1),
    metavar="N",
    envvar="ILOOP_TEST_TOTAL",
    help="How many tests there are; any that the reports lack count as not passed.",
)
@click.argument("reports", metavar="JUNIT.xml...", nargs=-1, required=True)
def pass_rate(total: int | None, reports: tuple[str, ...]) -> Mapping[str, Any]:
    """Find the share of tests that passed. A skipped test has not."""
    from iloop.measure import junit

    return junit.measure(reports, total)


@measure.command("judge", epilog=example("iloop measure judge --rubric rubric.md README.md"))
@click.option(
    "--rubric", "rubric_file", required=True, metavar="FILE", help="What makes the text good."
)
@click.option("--model", metavar="MODEL", help="The judge's model.")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
def score_with_rubric(
    rubric_file: str, model: str | None, paths: tuple[str, ...]
) -> Mapping[str, Any]:
    """Have headless Claude score prose or prompts from 0 to 100. Use with --maximize."""
    from iloop.agents import headless
    from iloop.measure import rubric

    def ask(prompt: str) -> str:
        opinion = headless.opinion(prompt, model=model or "")
        if opinion.failure:
            raise IloopError(Problem.REPORTED, why=opinion.failure)
        return opinion.reply

    return rubric.measure(rubric_file, paths, ask)
