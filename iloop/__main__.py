"""The entry point. Hooks are routed first, because they must not pay for importing click."""

import gc
import io
import os
import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("iloop: native Windows is not supported. Run Claude Code and iloop inside WSL.")
    from iloop import __version__
    from iloop.system import clock

    arguments = sys.argv[1:]
    # Collecting garbage during the imports is a tenth of the start-up.
    if arguments[:1] not in (["run"], ["watch"]):  # These last for hours.
        gc.set_threshold(200_000)
    if arguments == ["--version"]:
        print(f"iloop {__version__}")
    elif len(arguments) == 2 and arguments[0] == "hook":
        launched = clock.now()
        from iloop.claude import hooks

        os._exit(hooks.handle(arguments[1], launched))  # Tearing the modules down would take time.
    else:
        _run_in_terminal(arguments)


def _run_in_terminal(arguments: list[str]) -> None:
    """Any error of a terminal command ends here."""
    from iloop.system import dependencies, failures, text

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


if __name__ == "__main__":
    # The launcher runs this file by its path, so that no module of the project can shadow ours.
    package = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != package]
    if os.path.dirname(package) not in sys.path:
        sys.path.insert(0, os.path.dirname(package))
    main()
