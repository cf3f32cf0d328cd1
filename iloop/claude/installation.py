"""Checking an installation and a project, and the plugin folder of a pip installation."""

from __future__ import annotations

import json
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from iloop import __version__
from iloop.claude import liveness
from iloop.loop.state import history, statefile
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import approvals, locks
from iloop.record.project import Project
from iloop.system import claude_settings, dependencies, failures, files, launcher, places
from iloop.system.errors import IloopError
from iloop.system.process import sandbox, shell

_OLDEST = {"git": (2, 32), "claude": (2, 1, 233)}
_DISABLING = {"disableAllHooks": True, "allowManagedHooksOnly": True, "iloop@iloop": False}

_PARTS = (".claude-plugin/plugin.json", "commands/*", "hooks/*", "skills/*/*")


class Diagnosis(NamedTuple):
    subject: str
    fact: str
    remedy: str = ""
    """Empty when all is well."""


def examine(project: Project) -> Iterator[Diagnosis]:
    yield Diagnosis("Python", f"{platform.python_version()} at {sys.executable}")
    extras = [group for group in dependencies.GROUPS if not dependencies.present(group)]
    installed = "installed"
    if extras:
        installed += f"; fetched when first needed: {', '.join(extras)}"
    yield Diagnosis("dependencies", installed)
    yield _version("git", "Install a newer git; optimizing and --protect need it.")
    yield _version("claude", "Install Claude Code, or run `claude update`.")
    try:
        yield from list(_hooks(project)) or [Diagnosis("hooks", "no setting disables them")]
        yield _sandbox(project)
    except IloopError as error:
        yield Diagnosis("settings", "unreadable", str(error))
    try:
        yield from _state(project)
    except Exception as error:
        yield Diagnosis("state", "unreadable", failures.explain(error))


def _version(program: str, remedy: str) -> Diagnosis:
    if not shutil.which(program):
        return Diagnosis(program, "not on PATH", remedy)
    found = re.search(
        r"\d+(?:\.\d+)+", shell.Command([program, "--version"], Path.cwd(), 30).run().stdout
    )
    if not found:
        return Diagnosis(program, "printed no version", remedy)
    if tuple(map(int, found[0].split("."))) < _OLDEST[program]:
        return Diagnosis(
            program, f"{found[0]} is older than {'.'.join(map(str, _OLDEST[program]))}", remedy
        )
    return Diagnosis(program, found[0])


def _hooks(project: Project) -> Iterator[Diagnosis]:
    """Settings that keep the hooks from running."""
    settings: dict[str, tuple[Any, Path]] = {}
    for path, values, _, unreadable in claude_settings.read(project.top, project.root):
        if unreadable:
            yield Diagnosis("hooks", f"{path} is not valid JSON", "Fix that file.")
        values = {**values, **values.get("enabledPlugins", {})}
        settings.update({key: (value, path) for key, value in values.items()})

    for key, harmful in _DISABLING.items():
        if key in settings and settings[key][0] is harmful:
            fact = f"{key} is {json.dumps(harmful)} in {settings[key][1]}"
            yield Diagnosis("hooks", fact, "No loop can run like that. Remove the setting.")


def _sandbox(project: Project) -> Diagnosis:
    if sandbox.is_inside():
        return Diagnosis("sandbox", "iloop itself runs in it here, and so does all that it starts")
    found = approvals.sandbox_of(project)
    if not found:
        return Diagnosis("sandbox", "off in Claude Code's settings, so commands have your rights")
    try:
        shell.Command(["true"], project.root, 60, sandbox=found).run()
    except IloopError as error:
        return Diagnosis("sandbox", "on, but no command can run in it", str(error))
    return Diagnosis("sandbox", "on; checks, gates, metrics and challenges run under its limits")


def _state(project: Project) -> Iterator[Diagnosis]:
    if recovered := liveness.reconcile(project):
        yield Diagnosis("files", recovered)
    loop = statefile.load(project.with_latest_loop())
    if not loop:
        yield Diagnosis("state", "no loop here")
    elif loop.active and (loop.driver.is_dead or not loop.session_id):
        yield Diagnosis(
            "state",
            "a loop is marked active, but nothing is running it",
            "/iloop:resume goes on with it; `iloop cancel` ends it.",
        )
    else:
        yield Diagnosis("state", f"a loop is {loop.condition} at {loop.position}")
    if locks.is_held(project.paths.tree_lock):
        yield Diagnosis("locks", "held by a running iloop")
    else:
        yield Diagnosis("locks", "none held")
    if project.git_dir and (lock := project.git_dir / "index.lock").exists():
        yield Diagnosis(
            "locks", f"{lock} exists", "If no git is running, delete it; it blocks `iloop land`."
        )
    for journal in (history.journal(project), *(each.journal for each in Campaign.all(project))):
        if torn := journal.torn_lines():
            yield Diagnosis(
                "journal", f"{journal.path}: line {torn[0]} was cut off by a crash, and is skipped"
            )


def plugin_folder() -> Path:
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
