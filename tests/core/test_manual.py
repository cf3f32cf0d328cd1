"""The manual keeps up with the product."""

import re

import pytest
import yaml

from iloop.loop.state import statefile
from iloop.optimize.campaign import runfile
from scripts import reference
from tests.harness.commands import COMMANDS
from tests.harness.environment import CHECKOUT

PAGES = sorted(
    page for pattern in ("*.md", "docs/*.md", "examples/*/*.md") for page in CHECKOUT.glob(pattern)
)
REFERENCE = (CHECKOUT / "docs/reference.md").read_text("utf-8")


def test_the_generated_part_of_the_reference_is_current():
    assert reference.renewed(REFERENCE) == REFERENCE, "run scripts/test --renew"


def test_every_promised_name_is_in_the_reference():
    promised = yaml.safe_load((CHECKOUT / "tests/data/promises.yaml").read_text("utf-8"))
    names = {f"iloop {name}" for name in promised["commands"]}
    names |= set(re.findall(r"--[a-z-]+", " ".join(promised["commands"].values())))
    for kind in ("state keys", "reasons", "statuses", "causes"):
        names |= set(promised[kind].split())
    assert [name for name in names if not re.search(rf"{name}(?![\w-])", REFERENCE)] == []


def test_help_lists_every_command_once_and_the_everyday_ones_first(folder):
    shown = folder.iloop("--help", check=True).stdout
    listed = re.findall(r"(?m)^  ([a-z][a-z-]*)  ", shown)
    assert (listed[0], sorted(listed)) == ("status", sorted(COMMANDS))
    assert "..." not in shown.partition("\n")[2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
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


def test_the_readme_lists_every_page():
    readme = (CHECKOUT / "README.md").read_text("utf-8")
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", readme)
    assert sorted(listed) == sorted(page.name for page in CHECKOUT.glob("docs/*.md"))


def test_the_sample_files_load(folder):
    state, run_file = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)
    assert statefile.parse(state).options.verify == ["pytest -q"]
    folder.write({runfile.FILE: run_file})
    assert runfile.load(folder.root)["editable_files"] == ["src/**"]
