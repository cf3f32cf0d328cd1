"""Entries for a scheduler that outlasts any conversation."""

from __future__ import annotations

import os
import plistlib
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from iloop.concerns import Concern
from iloop.loop.schedule import Cron
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import layout
from iloop.system import files, launcher, places, text
from iloop.system.errors import IloopError, Problem

# A scheduler's environment is bare, and these decide which programs and approvals are found.
_CARRIED = (
    "PATH",
    "ILOOP_PYTHON",
    "ILOOP_NOTIFY",
    "XDG_CACHE_HOME",
    "XDG_STATE_HOME",
    "CLAUDE_CONFIG_DIR",
)
# These hold secrets, or go with them, so iloop copies none of them.
_LOGIN = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
)
_LONGEST_CRON_LINE = 998


class Entry(NamedTuple):
    text: str
    advice: str
    """How to install it, and what else it needs."""


def crontab(campaign: Campaign, cron: Cron) -> Entry:
    root = campaign.project.root
    log = os.path.relpath(campaign.paths.schedule_log, root)
    command = shlex.join(_command(campaign))
    line = f"cd {shlex.quote(str(root))} && {command} >>{shlex.quote(log)} 2>&1"
    line = f"{cron.line} " + line.replace("%", r"\%")
    if len(os.fsencode(line)) > _LONGEST_CRON_LINE or "\n" in line:
        raise IloopError(Problem.CRON_TOO_LONG, most=_LONGEST_CRON_LINE)
    advice = ["To install it, add that line with `crontab -e`.", _about_environment()]
    if sys.platform == "darwin":
        advice.append("On a Mac, cron cannot open the keychain, where Claude Code keeps its login.")
    return Entry(line, text.lines(*advice))


def systemd(campaign: Campaign, cron: Cron) -> Entry:
    def word(value: str) -> str:
        escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("$", "$$")
        return f'"{escaped}"'

    unit = _job_name(campaign)
    events = "\n".join(f"OnCalendar={event}" for event in cron.calendar_events)
    units = f"""\
# ~/.config/systemd/user/{unit}.service
[Unit]
Description=One iloop experiment of {campaign.name}

[Service]
Type=oneshot
WorkingDirectory={campaign.project.root}
ExecStart={" ".join(map(word, _command(campaign)))}

# ~/.config/systemd/user/{unit}.timer
[Timer]
{events}
Persistent=true

[Install]
WantedBy=timers.target

# Then: systemctl --user enable --now {unit}.timer
# The timer stops when you log out, unless you turn on lingering: loginctl enable-linger"""
    return Entry(units.replace("%", "%%"), _about_environment())


def launchd(campaign: Campaign, cron: Cron) -> Entry:
    label = f"local.{_job_name(campaign)}"
    job = {
        "Label": label,
        "ProgramArguments": _command(campaign),
        "WorkingDirectory": str(campaign.project.root),
        "StartCalendarInterval": cron.calendar_intervals,
        "StandardOutPath": str(campaign.paths.schedule_log),
        "StandardErrorPath": str(campaign.paths.schedule_log),
    }
    path = f"~/Library/LaunchAgents/{label}.plist"
    advice = (
        f"To install it, save that as {path}, then: launchctl bootstrap gui/$(id -u) {path}\n"
        "It runs while you are logged in."
    )
    return Entry(
        plistlib.dumps(job).decode().rstrip("\n"), text.lines(advice, _about_environment())
    )


FORMS: dict[str, Callable[[Campaign, Cron], Entry]] = {
    "cron": crontab,
    "systemd": systemd,
    "launchd": launchd,
}


def _job_name(campaign: Campaign) -> str:
    return f"iloop-{campaign.name.replace('/', '-')}"


def _command(campaign: Campaign) -> list[str]:
    return ["/bin/sh", str(_script()), "run", campaign.name, "--max", "1", "--scheduled"]


def _script() -> Path:
    """Write a script that runs iloop in today's environment, which may not fit in an entry."""
    carried = [name for name in _CARRIED if os.environ.get(name)]
    settings = shlex.quote(str(_settings_file()))
    lines = [
        *(f"export {name}={shlex.quote(os.environ[name])}" for name in carried),
        f"[ ! -e {settings} ] || {{ set -a; . {settings}; set +a; }}",
        f'exec {shlex.quote(str(launcher.stable()))} "$@"',
    ]
    content = os.fsencode("\n".join(lines) + "\n")
    # Named by its content, so that printing an entry never changes one that is installed.
    path = layout.schedules() / f"{places.key(os.fsdecode(content))}.sh"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write(path, content)
    return path


def _settings_file() -> Path:
    return layout.schedules() / "env"


def _about_environment() -> str:
    about_notify = (
        "The job gets a copy of ILOOP_NOTIFY. Put the variables that this command needs in "
        f"{_settings_file()}."
    )
    return text.lines(_about_login(), os.environ.get("ILOOP_NOTIFY") and about_notify)


def _about_login() -> str:
    if not shutil.which("claude"):
        return Concern.NO_CLAUDE_FOR_JOB.about()
    file = _settings_file()
    if in_use := [name for name in _LOGIN if os.environ.get(name)]:
        return (
            f"Here claude logs in with {', '.join(in_use)}, which the job will not have, since "
            f"iloop does not copy a login. Put NAME=value lines for that in {file}, which the "
            "job reads."
        )
    return (
        "claude will log in with what /login has saved. If that is out of reach or expires, run "
        f"`claude setup-token`, and put CLAUDE_CODE_OAUTH_TOKEN=THE_TOKEN in {file}."
    )
