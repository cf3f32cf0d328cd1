"""Installing and starting, with none of the test environment's libraries in reach."""

import os
import re
import shutil
import sys

import pytest

from iloop import __version__
from tests.harness.environment import CHECKOUT
from tests.harness.install import index_settings
from tests.harness.user import DONE, Session, Workspace

TOOLS = "sh git cat mkdir dirname readlink sleep bash env uname"


@pytest.fixture
def fresh(tmp_path):
    """An awkward path, a plugin out of a zip, and a PATH with no jq, perl or working python3."""
    space = Workspace(tmp_path / "it's a $(prøject) [1]", tmp_path / "my home")
    space.plugin = tmp_path / "plug in's $HOME"
    for part in ("bin", "hooks", "iloop"):
        shutil.copytree(CHECKOUT / part, space.plugin / part, copy_function=shutil.copyfile)
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in TOOLS.split():
        (tools / name).symlink_to(shutil.which(name))
    (tools / "python").symlink_to(os.path.realpath(sys.executable))
    (tools / "python3").write_text("#!/bin/sh\nexit 49\n")
    (tools / "python3").chmod(0o755)
    space.env = {**index_settings(), "HOME": str(space.home), "PATH": str(tools)}
    space.tools = tools
    return space


def installed(space):
    return [path.name for path in (space.home / ".cache/iloop").glob("*") if path.is_dir()]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_two_first_uses_at_once_both_work(fresh, installer):
    if installer == "uv":
        (fresh.tools / "uv").symlink_to(shutil.which("uv"))
    session = Session(fresh)
    other = fresh.spawn("status")
    assert session.start("x").told
    assert other.communicate() and other.returncode == 0
    session.stop(DONE)
    assert [row["reason"] for row in fresh.rows("end")] == ["done"]
    assert len(installed(fresh)) == 1


def test_looking_around_installs_nothing(fresh, screen):
    session = Session(fresh)
    for hook in ("session-start", "prompt", "edit", "stop", "wake", "failure", "session-end"):
        assert session.send(hook).fields == {}
    assert not (fresh.home / ".cache").exists()
    assert "--max-iterations" in session.command("help").shown
    assert session.command("status").shown == screen
    assert fresh.iloop("--version").stdout == f"iloop {__version__}\n"
    assert installed(fresh) == []


def test_offline_is_said_plainly(fresh, screen):
    fresh.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(fresh.root), PIP_CONFIG_FILE=os.devnull)
    answer = Session(fresh).start("x")
    assert not (answer.told or fresh.state_file.exists())
    shown = re.sub(r"ERROR: [^)]*", "<pip's error>", answer.shown)
    assert re.sub(r"==[\d.]*\d", "==<version>", shown) == screen
    assert installed(fresh) == []


def test_no_python_is_said_plainly(fresh, screen):
    (fresh.tools / "python").unlink()
    shown = Session(fresh).start("x").shown
    assert "3.9" in shown
    assert shown == screen


def test_iloop_and_the_projects_environment_leave_each_other_alone(repo, session):
    repo.may_preload = False
    repo.write({f"{name}.py": "raise SystemExit(7)" for name in ("yaml", "json", "iloop/__init__")})
    repo.env.update(PYTHONPATH=str(repo.root), PYTHONHOME="/nowhere", LANG="C", VIRTUAL_ENV="/v")
    session.start("naïve ✓ --verify 'env >seen'")
    assert session.stop().told.endswith("naïve ✓")
    seen = dict(line.split("=", 1) for line in repo.read("seen").splitlines())
    assert {name: seen[name] for name in repo.env} == repo.env
    assert "LC_CTYPE" not in seen
