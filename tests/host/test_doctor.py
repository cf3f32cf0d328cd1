import json
import re

import pytest

from tests.harness.claude import PINNED
from tests.harness.environment import core_python
from tests.harness.model import bash
from tests.harness.terminal import wait_for


def test_a_sound_installation(with_claude):
    assert PINNED in with_claude.iloop("doctor", check=True).stdout


def test_each_fault_comes_with_its_remedy(repo, screen):
    state = "---\nactive: true\n---\ntask"
    repo.write(
        {".claude/settings.json": '{"disableAllHooks": true}', ".claude/iloop.local.md": state}
    )
    repo.write({".git/index.lock": ""})
    done = repo.iloop("doctor")
    assert done.returncode == 1
    for fact in ("claude update", "disableAllHooks", "/iloop:resume", ".git/index.lock"):
        assert fact in done.stdout
    report = done.stdout.replace(core_python(), "<python>")
    assert re.sub(r"\d+(\.\d+)+", "<version>", report) == screen


@pytest.mark.exhaustive
def test_the_status_line_in_the_real_terminal(open_terminal, model, repo, screen):
    line = {"type": "command", "command": f"sh {repo.plugin}/bin/iloop statusline"}
    repo.write({".claude/settings.json": json.dumps({"statusLine": line})})
    model.says("One.", bash("sleep 600"))
    terminal = open_terminal()
    terminal.type("/iloop x")
    wait_for(lambda: len(model.requests) == 2)
    printed = repo.iloop("statusline", check=True).stdout.strip()
    assert re.findall(r"\d+", printed) == ["2", "20"]
    assert printed == screen
    terminal.expect(printed)
