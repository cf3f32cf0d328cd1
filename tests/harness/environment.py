"""The environment that a test's processes get, and the Python that iloop runs on there."""

import atexit
import os
import shlex
import shutil
import sys
import tempfile
import venv
import zlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from iloop.system import dependencies
from tests.harness import scripted_machine

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "iloop-dev"
# Which other system `scripts/test` has set up, if any: "newest" or "macos".
SLICE = os.environ.get("ILOOP_TEST_SLICE", "")
HAS_PROC = os.path.exists("/proc/self")
_AS_MACOS = Path(__file__).with_name("as_macos.py")

# The tests turn this on. Benchmarks share the harness, and need the real machine.
is_scripted = False
# The real Python behind each wrapper that `python_for_iloop` has made.
wrapped = {}


def bare_environment(home):
    """Nothing of the machine's own."""
    return {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), "/usr/bin", "/bin"]),
        "ILOOP_PYTHON": python_for_iloop(core_python()),
        **({"BASH_COMPAT": "32"} if SLICE == "macos" else {}),
    }


@cache
def core_python():
    """A Python with iloop's libraries and no extras, as most users have.

    With matplotlib there, drawing the chart would take most of the time of most tests.
    """
    from filelock import FileLock  # Not at the top, since that Python imports this module too.

    libraries = [*dependencies.GROUPS["core"][0], "pip"]
    changes = [_AS_MACOS.read_text()] if SLICE == "macos" else []
    folder = TOOLS / f"core-{zlib.crc32(repr([sys.prefix, libraries, *changes]).encode()):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "install.lock"):
        if not (folder / "ready").exists():
            venv.create(folder, symlinks=True)
            (packages,) = folder.glob("lib/*/site-packages")
            for name in libraries:
                (packages / name).symlink_to(Path(find_spec(name).origin).parent)
            if changes:  # So that it holds for an iloop that iloop starts, too.
                (packages / "as_macos.pth").write_text("import as_macos\n")
                shutil.copy(_AS_MACOS, packages)
            (folder / "ready").touch()
    return str(folder / "bin/python")


@cache
def python_for_iloop(python):
    """A value for ILOOP_PYTHON: in tests, one that puts iloop on the scripted machine."""
    if not is_scripted:
        return python
    wrapper = Path(tempfile.mkdtemp(prefix="iloop-python-"), "python")
    atexit.register(shutil.rmtree, wrapper.parent)
    command = shlex.join([python, "-E", "-X", "utf8", scripted_machine.__file__])
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)
    wrapped[str(wrapper)] = python
    return str(wrapper)
