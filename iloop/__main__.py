"""The entry point. Hooks are routed first, because they must not pay for importing click."""

import gc
import os
import sys


def main() -> None:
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
        from iloop.cli import entry

        entry.run(arguments)


if __name__ == "__main__":
    # The launcher runs this file by its path, so that no module of the project can shadow ours.
    package = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != package]
    if os.path.dirname(package) not in sys.path:
        sys.path.insert(0, os.path.dirname(package))
    main()
