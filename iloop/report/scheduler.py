"""Entries for a scheduler that outlasts any conversation."""

from __future__ import annotations

import os
import shlex

from iloop.optimize.campaign import Campaign
from iloop.system import launcher
from iloop.system.cron import Cron

# A scheduler's environment is bare, and these decide which programs and approvals are found.
_CARRIED = ("PATH", "ILOOP_PYTHON", "XDG_CACHE_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR")


def crontab(campaign: Campaign, cron: Cron) -> str:
    root = shlex.quote(str(campaign.project.root))
    log = shlex.quote(str(campaign.paths.schedule_log))
    line = f"cd {root} && {shlex.join(_command(campaign))} >>{log} 2>&1"
    return f"{cron.line} " + line.replace("%", r"\%")


def systemd(campaign: Campaign, cron: Cron) -> str:
    def word(value: str) -> str:
        escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("$", "$$")
        return f'"{escaped}"'

    unit = f"iloop-{campaign.name.replace('/', '-')}"
    events = "\n".join(f"OnCalendar={event}" for event in cron.calendar_events)
    return f"""\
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

# Then: systemctl --user enable --now {unit}.timer""".replace("%", "%%")


def _command(campaign: Campaign) -> list[str]:
    variables = [f"{name}={os.environ[name]}" for name in _CARRIED if os.environ.get(name)]
    return [
        "/usr/bin/env",
        *variables,
        str(launcher.stable()),
        "run",
        campaign.name,
        "--max",
        "1",
        "--scheduled",
    ]
