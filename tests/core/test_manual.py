"""The manual keeps up with the product."""

import re

import click
import pytest

from iloop.loop.state import statefile
from iloop.optimize.campaign import runfile
from tests.harness.commands import COMMANDS
from tests.harness.environment import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
REFERENCE = (CHECKOUT / "docs/reference.md").read_text("utf-8")


def test_every_command_and_flag_is_in_the_reference():
    names = [f"iloop {name}" for name in COMMANDS]
    names += [
        f"/iloop:{path.stem}"
        for path in (CHECKOUT / "commands").glob("*.md")
        if path.stem != "iloop"
    ]
    for command in COMMANDS.values():
        names += [
            max(each.opts, key=len) for each in command.params if isinstance(each, click.Option)
        ]
    assert [name for name in names if name not in REFERENCE] == []


def test_help_lists_every_command_once_and_the_everyday_ones_first(folder):
    shown = folder.iloop("--help", check=True).stdout
    listed = re.findall(r"(?m)^  ([a-z][a-z-]*)  ", shown)
    assert (listed[0], sorted(listed)) == ("status", sorted(COMMANDS))
    assert "..." not in shown.partition("\n")[2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]


def test_the_sample_files_load(folder):
    state, run_file = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)
    assert statefile.parse(state).options.verify == ["pytest -q"]
    folder.write({runfile.FILE: run_file})
    assert runfile.load(folder.root)["editable_files"] == ["src/**"]
