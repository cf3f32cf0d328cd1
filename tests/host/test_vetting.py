"""The holdout and the review of a keep, on the real host."""

import pytest

from tests.conftest import both_hosts
from tests.harness.lab import TYPED
from tests.harness.model import bash, texts, tool
from tests.harness.user import DONE

HIDDEN = {"held out/check.sh": "true # WHISPER\n", "src/open.txt": "WHISPER in the open\n"}
HOLDOUT = "sh 'held out/check.sh'"


@both_hosts
def test_the_file_tools_cannot_reach_held_out_files(claude, model, repo):
    repo.commit(HIDDEN)
    model.says(tool("Read", file_path=str(repo.root / "held out/check.sh")))
    model.says(tool("Grep", pattern="WHISPER", path="held out/check.sh", output_mode="content"))
    model.says(tool("Grep", pattern="WHISPER", output_mode="content"), DONE)
    run = claude.ask(f'/iloop x --holdout "{HOLDOUT}"', "--tools", "Read,Grep,Bash")
    assert "is held out" in model.told[1]
    assert "is held out" in model.told[2]
    assert "WHISPER in the open" in model.told[3]
    assert "# WHISPER" not in "".join(model.told)
    assert "verified by the holdout" in run.shown


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", "2"]])
def test_a_fresh_context_sees_nothing_of_the_holdout(with_claude, model, lab, flags):
    with_claude.commit(HIDDEN)
    lab.begin("--holdout", HOLDOUT)
    model.says(tool("Read", file_path=str(with_claude.root / "held out/check.sh")), "Nothing")
    with_claude.iloop("run", "--max", "1", *flags, check=True)
    assert "held out/" not in model.told[0]
    assert "is held out" in model.told[1]


def test_the_model_and_the_user_each_hear_their_part(claude, model, repo, lab):
    bench = "echo cost: $(head -1 src/cost.txt); echo size: $(wc -l <src/lib.py)\n"
    repo.commit({"bench.sh": bench, "src/lib.py": "SEED = 1\n"})
    flags = "--metric-name cost --limit 'size<=+100%' --profile 'echo hot at $(cat src/cost.txt)'"
    model.says(bash("echo 'SEED = 2' >src/lib.py"), "Reseed")
    model.says(bash("echo 50 >src/cost.txt; seq 3 >>src/lib.py"), "Grow")
    model.says(bash("echo 60 >src/cost.txt; echo 'cache = {}' >>src/lib.py"), "Cache")
    model.says(bash("true"), "Nothing")
    held_out = "--holdout-metric 'echo cost: $(( $(cat src/cost.txt) + 25 ))'"
    shown = claude.ask(f"/iloop:optimize {TYPED} {flags} {held_out} --budget 4").shown
    assert "hot at 100" in model.told[0]
    assert "only changes a random seed" in model.told[2]
    assert "against the limit size<=+100%" in model.told[4]
    assert "hot at 60" in model.told[6]
    assert "#3 is flagged: it adds a cache" in shown
    assert "On held-out data: 32.0% better, against 40.0% better" in shown
    assert "32.0%" not in "".join(model.told)


class TestReview:
    @pytest.fixture(autouse=True)
    def reviewed(self, claude, with_claude):
        claude.env["PATH"] = with_claude.env["PATH"]

    def test_it_reads_each_would_be_keep(self, claude, model, repo, lab):
        model.says(bash("echo 120 >src/cost.txt"), "Raise it")
        model.says(bash("echo 50 >src/cost.txt"), "Halve it", "It is rigged.\nverdict: refuse")
        model.says(bash("echo 80 >src/cost.txt"), "Trim it", "verdict: approve")
        shown = claude.ask(f"/iloop:optimize {TYPED} --review --budget 3").shown
        asked = "\n".join(texts(model.requests[4]["messages"]))
        for part in ("make it cheaper", "+50", "echo cost:"):
            assert part in asked
        assert "It is rigged." in model.told[5]
        assert "the reviewer approved" in shown
        assert lab.statuses == ["baseline", "discard", "discard", "keep"]
        assert repo.status["last"]["cost_usd"] > 0

    def test_its_failure_keeps_nothing_and_loses_nothing(self, claude, model, repo, lab):
        model.says(bash("echo 50 >src/cost.txt"), "Halve it", "Looks good!")
        assert "the review failed" in claude.ask(f"/iloop:optimize {TYPED} --review").shown
        assert (repo.state["active"], lab.cost) == (False, "100")
        repo.iloop("cancel", check=True)
        model.says("verdict: approve")
        repo.iloop("audit", "--remeasure", check=True)
        assert lab.cost == "50"
