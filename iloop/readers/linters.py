"""How many errors the linters and type checkers in a check's output have found."""

from __future__ import annotations

from iloop.readers import printed

# Every Stop hook comes here, so the readers are imported only for output with one of these marks.
_MARKS = {
    "mypy": (": error: ", '"severity"', " source file"),
    "ruff": ("Found ", '"filename"'),
    "tsc": ("error TS",),
    "eslint": (" problem", '"errorCount"'),
}


def errors(stdout: str, stderr: str) -> int | None:
    """None if none of them reports, or one did not finish, as at a syntax error."""
    output = printed.clean(f"{stdout}\n{stderr}")
    names = [name for name, marks in _MARKS.items() if any(mark in output for mark in marks)]
    if not names:
        return None
    from iloop.readers.tools.linters import count_errors

    return count_errors(printed.split(output), names)
