"""A script that runs iloop from outside Claude Code and still works after a plugin update."""

from __future__ import annotations

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from iloop.system import files, places

_RUN_NEWEST_VERSION = """\
current={current}
# An update installs the plugin beside the old version, and removes that one later.
for version in {versions}/*/; do
    [ -e "$version/bin/iloop" ] && [ ! -e "$version/.orphaned_at" ] || continue
    [ -n "${{newest-}}" ] && [ "$newest" -nt "$version" ] || newest=$version
done
exec sh "${{newest:-$current}}/bin/iloop" "$@"
"""


def script() -> str:
    """A shell script that runs this installation, or the version that replaces it."""
    root = places.PACKAGE.parent
    if not (root / "bin/iloop").exists():
        command = shlex.join(places.own_command())
        body = f'export ILOOP_LC_CTYPE="${{LC_CTYPE-}}"\nexec {command} "$@"\n'
    elif root.parts[-5:-3] == ("plugins", "cache"):  # plugins/cache/MARKETPLACE/PLUGIN/VERSION
        versions = shlex.quote(str(root.parent))
        body = _RUN_NEWEST_VERSION.format(current=shlex.quote(str(root)), versions=versions)
    else:
        body = f'exec sh {shlex.quote(str(root / "bin/iloop"))} "$@"\n'
    return f"#!/bin/sh\n{body}"


def write(path: Path) -> Path:
    with suppress(OSError):
        if path.read_text("utf-8") == script() and os.access(path, os.X_OK):
            return path
    files.write(path, script())
    path.chmod(0o755)
    return path


def stable() -> Path:
    """Write the launcher to its fixed place in the state folder, and return that path."""
    return write(places.state() / "bin/iloop")


def for_terminal() -> str:
    """What to type in the user's own shell, whose PATH lacks the plugin's bin folder."""
    found = shutil.which("iloop")
    if not found or _is_only_on_claudes_path(Path(found)):
        with suppress(OSError):  # In a sandbox, the state folder is read-only.
            return shlex.quote(str(stable()))
    return "iloop"


def _is_only_on_claudes_path(program: Path) -> bool:
    is_in_plugin = program.parent.with_name(".claude-plugin").exists()
    return is_in_plugin and "CLAUDECODE" in os.environ
