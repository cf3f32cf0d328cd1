"""The terminal's one error handler."""

from __future__ import annotations

import io
import sys

from iloop.system import dependencies, failures, text


def run(arguments: list[str]) -> None:
    failures.treat_as_interrupt()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # An arrow must not be fatal in a Latin-1 locale.
            stream.reconfigure(errors="replace")
    try:
        if arguments == ["statusline"]:  # Asked for many times a second: no click, no installing.
            from iloop.report import statusline

            print(statusline.line(), end="")
            return
        dependencies.require("core")
        from iloop.cli.main import iloop

        iloop(arguments, prog_name="iloop")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        sys.exit(f"iloop: {text.plain(failures.explain(error))}")
