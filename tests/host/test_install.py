import json
import shutil
import subprocess
import sys

import pytest

from iloop import __version__
from tests.harness.environment import CHECKOUT
from tests.harness.install import index_settings
from tests.harness.terminal import ending
from tests.harness.user import DONE


def test_the_plugin_validates(claude, release):
    for target in (".", ".claude-plugin/plugin.json"):
        for profile in ([], ["--profile", "directory"]):
            assert "passed" in claude.manage("plugin", "validate", str(release / target), *profile)


def test_the_manifest_has_the_packages_version():
    assert json.loads((CHECKOUT / "plugin.json").read_text())["version"] == __version__


def test_a_marketplace_install_is_all_it_takes(claude, model, release, repo):
    del claude.env["ILOOP_PYTHON"]
    claude.env.update(index_settings())
    claude.flags = []
    claude.manage("plugin", "marketplace", "add", str(release))
    claude.manage("plugin", "install", "iloop@iloop")
    model.says("working", DONE)
    claude.ask('/iloop "get CI green"')
    assert ending(repo) == ("done", 2)
    assert list(repo.home.glob(".cache/iloop/core-*/yaml"))


@pytest.mark.parametrize("source", ["git", pytest.param("wheel", marks=pytest.mark.exhaustive)])
def test_a_pip_install_gives_the_command_and_a_plugin(
    claude, model, release, repo, tmp_path, source
):
    package = f"git+file://{release}"
    if source == "wheel":  # By way of the source archive, which must hold the plugin too.
        subprocess.run(["uv", "build", "-q", "-p", sys.executable, release], check=True)
        (package,) = release.glob("dist/*.whl")
    venv = tmp_path / "my venv"
    subprocess.run(["uv", "venv", "-q", "-p", sys.executable, venv], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "-p", venv, package], check=True)
    shutil.rmtree(release)
    del claude.env["ILOOP_PYTHON"], repo.env["ILOOP_PYTHON"]
    assert __version__ in repo.run(venv / "bin/python", "-m", "iloop", "--version").stdout
    plugin = repo.run(venv / "bin/iloop", "plugin-dir", check=True).stdout.strip()
    claude.flags = ["--plugin-dir", plugin]
    model.says("working", DONE)
    claude.ask("/iloop x")
    assert ending(repo) == ("done", 2)
    assert not (repo.home / ".cache/iloop").exists()
