"""The `iloop` command."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from iloop import __version__

# The commands of each module. Only the one that runs is imported, which halves the start-up.
_MODULES = {
    "campaigns": ["optimize", "step", "check", "keep", "drop", "restore", "land", "audit"],
    "compare": ["compare"],
    "importing": ["import"],
    "loops": ["pause", "cancel", "hint", "verify", "accept", "ci"],
    "measure": ["measure"],
    "unattended": ["run", "schedule"],
    "upkeep": ["plugin-dir", "doctor", "clean", "completion"],
    "views": ["status", "watch", "statusline", "log", "show", "diff", "report"],
}
_MODULE_OF = {command: module for module in _MODULES for command in _MODULES[module]}
_HELP_SECTIONS = {
    "Follow and steer a loop": ["status", "watch", "pause", "cancel", "hint"],
    "Set a task's checks": ["verify", "accept", "ci"],
    "See and take the result": ["log", "show", "diff", "report", "restore", "land"],
    "Run from the terminal": ["run", "compare", "optimize", "step", "check", "schedule", "measure"],
    "Review a campaign's verdicts": ["audit", "keep", "drop"],
    "Set up and tidy up": ["doctor", "clean", "import", "completion", "statusline", "plugin-dir"],
}
_LONGEST_SUMMARY = 120


def example(*lines: str) -> str:
    # click rewraps a paragraph unless it begins with a backspace.
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        module = import_module(f"iloop.cli.{_MODULE_OF[cmd_name]}")
        commands = [each for each in vars(module).values() if isinstance(each, click.Command)]
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_OF))
        for title, names in _HELP_SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [
                (name.ljust(width), command.get_short_help_str(_LONGEST_SUMMARY))
                for name, command in commands.items()
                if command
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # click would exit 1, which here means an error.


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=example("iloop status"),
)
@click.version_option(__version__, message="iloop %(version)s")
def iloop() -> None:
    """Loops for Claude Code: the model proposes, the program decides.

    Start one inside Claude Code with /iloop "TASK".
    """
