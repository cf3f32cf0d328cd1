"""How many errors the linters and type checkers in a check's output have found."""

from __future__ import annotations

from importlib import import_module

from iloop.readers import printed
from iloop.readers.quantity import NoReading

# Each of these tools' readers is imported only for output that holds one of its marks.
_LINTERS = {
    "mypy": (": error: ", '"severity"', " source file"),
    "ruff": ("Found ", '"filename"'),
    "tsc": ("error TS",),
    "eslint": (" problem", '"errorCount"'),
}


def errors(stdout: str, stderr: str) -> int | None:
    """None if none of them reports, or one did not finish, as at a syntax error."""
    output = printed.clean(f"{stdout}\n{stderr}")
    names = [name for name, marks in _LINTERS.items() if any(mark in output for mark in marks)]
    if not names:
        return None
    shown = printed.split(output)
    try:
        reports = [import_module(f"{__package__}.tools.{name}").read(shown) for name in names]
    except NoReading:
        return None
    figures = [each for report in reports if report for each in report.figures]
    counts = [figure.value for figure in figures if figure.name == "errors"]
    return int(sum(counts)) if counts else None
