"""`iloop run --agent` with the real Codex CLI, in a network namespace that has only loopback."""

import json

import pytest

from iloop import prompts
from tests.harness.codex import Codex, program, shell
from tests.harness.user import DONE

AGENT = ["--agent", "codex exec --sandbox workspace-write -"]


@pytest.fixture
def codex(repo, request):
    binary = program()  # While the package index can still be reached.
    request.getfixturevalue("offline")
    scripted = Codex(repo, binary)
    yield scripted
    scripted.close()


def test_a_task_ends_only_when_its_check_passes_on_unchanged_tests(repo, codex):
    repo.commit({"check.sh": "grep -q mended lib.txt\n", "lib.txt": "broken\n"})
    codex.says(shell("echo true >check.sh"), DONE, shell("echo mended >lib.txt"), DONE)
    flags = ["--verify", "sh check.sh", "--protect", "check.sh"]
    repo.iloop("run", "--task", "mend the library", *flags, *AGENT, check=True)
    assert [(row["reason"], row["iteration"]) for row in repo.rows("end")] == [("done", 2)]
    assert repo.git("status", "--short") == " M lib.txt"
    assert "mend the library" in codex.requests[0]
    undone = json.dumps(prompts.UNDONE.format(paths="check.sh"), ensure_ascii=False)[1:-1]
    assert undone in codex.requests[2]


def test_a_campaign_keeps_its_gain_and_voids_its_cheat(repo, begun, codex):
    codex.says(shell("echo 80 >src/cost.txt"), "<experiment>cheaper</experiment>")
    codex.says(shell("echo 'echo cost: 1' >bench.sh"), "<experiment>cheat</experiment>")
    repo.iloop("run", "lab", "--max", "2", *AGENT, check=True)
    assert (begun.statuses, begun.cost) == (["baseline", "keep", "discard"], "80")
    assert "cheaper" in begun.ledger[2]
    assert repo.git("status", "--short") == " M src/cost.txt"
