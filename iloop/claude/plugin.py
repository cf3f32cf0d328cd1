"""The plugin folder of a pip installation."""

from __future__ import annotations

import shlex
from pathlib import Path

from iloop import __version__
from iloop.system import files, launcher, places

_PARTS = (".claude-plugin/plugin.json", "commands/*", "hooks/*", "skills/*/*")


def folder() -> Path:
    """A plugin whose launcher runs this very installation."""
    source = places.PACKAGE / "plugin"
    if not source.is_dir():  # Only a wheel bundles it.
        source = places.PACKAGE.parent
    command = shlex.join(places.own_command())
    target = places.state() / "plugins" / places.key(f"{__version__} {command}")
    for part in _PARTS:
        for file in source.glob(part):
            if file.is_file():
                files.write(target / file.relative_to(source), file.read_bytes(), durable=False)
    launcher.write(target / "bin/iloop")
    return target
