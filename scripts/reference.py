"""Writes the commands in docs/reference.md from the code, for `scripts/test --renew`."""

from pathlib import Path

import click
import yaml

from iloop.cli import main
from iloop.loop.start import request

CHECKOUT = Path(__file__).resolve().parents[1]
PAGE = CHECKOUT / "docs/reference.md"
START = "<!-- From here, scripts/test --renew writes the page from the code. -->\n"
END = "<!-- The generated part ends here. -->\n"

LOOP = request.TASK_OPTIONS
CAMPAIGN = [each for each in request.OPTIMIZE_OPTIONS if each not in LOOP]
SHARED = {"loop options": LOOP, "campaign options": CAMPAIGN}
# These flags act once, and no file holds them under their key.
UNSTORED = {"no_promise", "replace", "unset", "once"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def slash_commands():
    for path in sorted((CHECKOUT / "commands").glob("*.md"), key=lambda p: (p.stem != "iloop", p)):
        about = yaml.safe_load(path.read_text("utf-8").split("---\n")[1])
        name = "/iloop" if path.stem == "iloop" else f"/iloop:{path.stem}"
        usage = f"{name} {about.get('argument-hint', '')}".strip()
        yield [f"`{usage}`", about["description"]]


def shared_options(options):
    for each in options:
        key = "" if each.key in UNSTORED else f"`{each.key}`"
        yield [f"`{each.usage}`", key, each.help + "; repeatable" * each.kind.many]


def flag(option, context):
    usage, _ = option.get_help_record(context)
    return f"- `{usage}`: {option.help.rstrip('.')}{'; repeatable' * option.multiple}."


def terminal_command(name, command):
    context = click.Context(command)
    arguments = command.collect_usage_pieces(context)[1:]
    text = f"**`{' '.join([name, *arguments])}`** {' '.join(command.help.split())}"
    own = [each for each in command.params if isinstance(each, click.Option)]
    for title, options in SHARED.items():
        described = {(each.flag, each.help) for each in options}
        rest = [each for each in own if (each.opts[0], each.help) not in described]
        if len(own) - len(rest) > len(options) / 2:
            taken = {each.opts[0] for each in own}
            lacking = ", ".join(f"`{each.flag}`" for each in options if each.flag not in taken)
            text += f" It takes the [{title}](#{title.replace(' ', '-')})"
            text += f" except {lacking}." if lacking else "."
            own = rest
    yield text
    if own:
        yield "\n".join(flag(each, context) for each in own)
    for word, inner in getattr(command, "commands", {}).items():
        yield from terminal_command(f"{name} {word}", inner)


def sections():
    yield "## Slash commands"
    yield table(["Command", "Does"], slash_commands())
    for title, options in SHARED.items():
        yield f"## {title.capitalize()}"
        yield table(["Flag", "Key", "Meaning"], shared_options(options))
    yield "## Terminal commands"
    for title, names in main._HELP_SECTIONS.items():
        yield f"### {title}"
        for name in names:
            yield from terminal_command(f"iloop {name}", main.iloop.get_command(None, name))


def renewed(page):
    before, after = page[: page.index(START)], page[page.index(END) :]
    return before + START + "".join(f"\n{each}\n" for each in sections()) + "\n" + after


if __name__ == "__main__":
    PAGE.write_text(renewed(PAGE.read_text("utf-8")), "utf-8")
