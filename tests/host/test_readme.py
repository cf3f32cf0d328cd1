"""The README's commands, run as written, by a user who has nothing else."""

import re

import pytest

from tests.harness.environment import CHECKOUT
from tests.harness.install import index_settings
from tests.harness.model import bash, tool, write
from tests.harness.terminal import ending
from tests.harness.user import DONE

README = (CHECKOUT / "README.md").read_text("utf-8")
BLOCKS = re.findall(r"```\w*\n(.*?)\n```", README, re.DOTALL)
PROJECT = {
    ".gitignore": "__pycache__/\n",
    "src/parse.py": "STEPS = 0\n",
    "test_parse.py": "from src import parse\n\ndef test_it():\n    assert parse.STEPS\n",
    "bench.py": "from src import parse\nprint(parse.STEPS)\n",
}


@pytest.mark.exhaustive
def test_the_readme(claude, model, release, with_claude):
    task, install, scripts, optimize, campaign = BLOCKS
    repo, source = with_claude, with_claude.root / "src/parse.py"
    repo.commit(PROJECT)
    for env in (claude.env, repo.env):
        env.update(index_settings(), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        del env["ILOOP_PYTHON"]
    claude.flags = []
    repo.run("sh", "-ec", install, cwd=release, check=True)

    monitor, cancel = re.findall(r"`((?:head|rm) [^`]*)`", README)
    model.says(bash('iloop verify "pytest -q"'))
    model.says(
        bash(monitor), DONE, bash("echo 'STEPS = 100' >src/parse.py; git commit -qam fix"), DONE
    )
    claude.ask(task)
    assert ending(repo) == ("done", 2)
    assert "pytest -q" in repo.rows("end")[0]["why"]
    assert "iteration: 1" in model.told[2]

    def then_cancel(_):
        repo.run("sh", "-c", cancel, check=True)
        return "More to come."

    model.says(bash("echo 'STEPS = 50' >src/parse.py"), "Half the steps", then_cancel)
    assert "Half the steps" in claude.ask(optimize).shown
    assert [row["status"] for row in repo.rows("experiment", campaign="parser")] == ["keep"]

    model.says(tool("Read", file_path=str(source)), write(source, "STEPS = 10\n"), "A fifth")
    model.says("<loop-abort>nothing is left</loop-abort>")
    tools = repo.home / "tools"
    repo.run("uv", "venv", "-q", tools, check=True)
    repo.run("uv", "pip", "install", "-q", "-p", tools, ".", cwd=release, check=True)
    (repo.home / "bin/iloop").symlink_to(tools / "bin/iloop")
    done = [repo.run("sh", "-c", line) for line in campaign.splitlines()]
    assert [each.returncode for each in done] == [4, 0, 0, 0], [each.stderr for each in done]
    assert "-90.0%" in done[1].stdout
    assert repo.exists(".iloop/parser/progress.png")
    assert repo.git("log", "-2", "--format=%s") == "A fifth\nHalf the steps"
    assert repo.git("status", "--porcelain") == ""

    # One of these is running this test, and test_the_demo runs the other.
    assert all((release / line.split()[0]).stat().st_mode & 0o100 for line in scripts.splitlines())
