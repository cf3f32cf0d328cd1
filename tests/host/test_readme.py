"""The commands of the README and the guides, run as written, by a user who has nothing else."""

import re

import pytest

from tests import guides
from tests.harness.environment import CHECKOUT
from tests.harness.install import index_settings
from tests.harness.model import bash
from tests.harness.user import DONE

README = (CHECKOUT / "README.md").read_text("utf-8")


def quoted(page):
    """The stretches of screen that a page shows, without the commands that were typed."""
    blocks = "\n".join(re.findall(r"(?s)```(?:text|console)\n(.*?)```", page))
    return re.split(r"…|\n\n|(?m:^(?:\$ |/iloop).*)", blocks)


def missing(stretches, text):
    def plain(words):
        return re.sub(r"\s", "", re.sub(r"\d+m \d+s|\d+s", "", words))

    return [each for each in stretches if plain(each) not in plain(text)]


def guide(name):
    return (CHECKOUT / f"docs/{name}.md").read_text("utf-8")


def test_the_readme_quotes_the_guides():
    lines = [line for stretch in quoted(README) for line in stretch.splitlines()]
    assert missing(lines, guide("guide-task") + guide("guide-speed-up")) == []


def test_the_task_guide(tmp_path):
    space, shown = guides.play("guide-task", tmp_path)
    assert missing(quoted(guide("guide-task")), "\n".join(shown.values())) == []
    assert space.git("status", "--porcelain") == ""


@pytest.mark.exhaustive
def test_the_speed_up_guide(tmp_path):
    space, shown = guides.play("guide-speed-up", tmp_path)
    assert "was {'café': 1}, is {'caf': 1}" in space.iloop("show", "2").stdout
    assert space.git("log", "--reverse", "--format=%s").splitlines()[1:3] == [
        "Count in one pass",
        "Split ASCII text with a regular expression",
    ]
    assert "better" in shown["iloop compare main --metric 'python3 bench.py'"]
    assert space.git("status", "--porcelain") == ""


@pytest.mark.exhaustive
def test_the_install(claude, model, release, with_claude):
    install, scripts = re.findall(r"(?s)```sh\n(.*?)\n```", README)
    plugin, _, command = install.partition("\npipx install ")
    repo = with_claude
    for env in (claude.env, repo.env):
        env.update(index_settings())
        del env["ILOOP_PYTHON"]
    claude.flags = []
    repo.run("sh", "-ec", plugin, cwd=release, check=True)

    monitor, cancel = re.findall(r"`((?:head|rm) [^`]*)`", README)

    def then_cancel(_):
        repo.run("sh", "-c", cancel, check=True)
        return "More to come."

    model.says(bash(monitor), DONE, then_cancel)
    claude.ask("/iloop make the tests pass --verify false")
    assert "iteration: 1" in model.told[1]
    assert (len(model.told), repo.state_file.exists()) == (3, False)

    tools = repo.home / "tools"  # As pipx does it.
    repo.run("uv", "venv", "-q", tools, check=True)
    repo.run("uv", "pip", "install", "-q", "-p", tools, command.split()[0], cwd=release, check=True)
    repo.run(tools / "bin/iloop", "doctor", check=True)

    # One of these is running this test, and test_the_demo runs the other.
    assert all((release / line.split()[0]).stat().st_mode & 0o100 for line in scripts.splitlines())
