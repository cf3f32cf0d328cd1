"""The terminal commands, by name."""

from iloop.cli.main import iloop

COMMANDS = {name: iloop.get_command(None, name) for name in iloop.list_commands(None)}
