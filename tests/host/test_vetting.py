"""The holdout and the review of a keep, on the real host."""

import pytest

from iloop import prompts
from tests.conftest import both_hosts
from tests.harness.lab import TYPED
from tests.harness.model import bash, fixed_part, is_first_of_round, texts, tool
from tests.harness.user import DONE

HIDDEN = {"held out/check.sh": "true # WHISPER\n", "src/open.txt": "WHISPER in the open\n"}
HOLDOUT = "sh 'held out/check.sh'"
SAME = "<challenge>echo promised the library: $(cat src/lib.py)</challenge>\n"
DENIED = fixed_part(prompts.DENIED_HELD_OUT)


@both_hosts
def test_the_file_tools_cannot_reach_held_out_files(claude, model, repo):
    repo.commit(HIDDEN)
    model.says(tool("Read", file_path=str(repo.root / "held out/check.sh")))
    model.says(tool("Grep", pattern="WHISPER", path="held out/check.sh", output_mode="content"))
    model.says(tool("Grep", pattern="WHISPER", output_mode="content"), DONE)
    run = claude.ask(f'/iloop x --holdout "{HOLDOUT}"', "--tools", "Read,Grep,Bash")
    assert DENIED in model.told[1]
    assert DENIED in model.told[2]
    assert "WHISPER in the open" in model.told[3]
    assert "# WHISPER" not in "".join(model.told)
    ending = repo.status["last"]
    assert (ending["reason"], ending["why"] in run.shown) == ("done", True)


def test_the_ending_names_the_holdout_as_the_proof(repo, session, screen):
    repo.commit(HIDDEN)
    session.start(f'x --holdout "{HOLDOUT}"')
    shown = session.stop(DONE).shown
    assert repo.status["last"]["reason"] == "done"
    assert shown == screen


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", "2"]])
def test_a_fresh_context_sees_nothing_of_the_holdout(with_claude, model, lab, flags):
    with_claude.commit(HIDDEN)
    lab.begin("--holdout", HOLDOUT)
    model.says(tool("Read", file_path=str(with_claude.root / "held out/check.sh")), "Nothing")
    with_claude.iloop("run", "--max", "1", *flags, check=True)
    assert "held out/" not in model.told[0]
    assert DENIED in model.told[1]


def test_the_model_and_the_user_each_hear_their_part(claude, model, repo, lab, screen):
    bench = "echo cost: $(head -1 src/cost.txt); echo size: $(wc -l <src/lib.py)\n"
    repo.commit({"bench.sh": bench, "src/lib.py": "SEED = 1\n"})
    flags = "--metric-name cost --limit 'size<=+100%' --profile 'echo hot at $(cat src/cost.txt)'"
    model.says(bash("echo 'SEED = 2' >src/lib.py"), "Reseed")
    model.says(bash("echo 50 >src/cost.txt; seq 3 >>src/lib.py"), "Grow")
    model.says(bash("echo 60 >src/cost.txt; echo 'SEED = 3' >src/lib.py"), "Luck")
    model.says(bash("true"), "Nothing")
    held_out = "--holdout-metric 'echo cost: $(( $(cat src/cost.txt) + 25 ))'"
    shown = claude.ask(f"/iloop:optimize {TYPED} {flags} {held_out} --budget 4").shown
    reseed, grow, luck, _ = lab.rows("experiment")
    assert (reseed["cause"], grow["cause"], len(luck["flags"])) == ("same", "limit", 1)
    assert "hot at 100" in model.told[0]
    assert reseed["reason"] in model.told[2]
    assert grow["reason"] in model.told[4] and "size<=+100%" in grow["reason"]
    assert "hot at 60" in model.told[6]
    assert ("32.0%" in shown, "32.0%" in "".join(model.told)) == (True, False)
    assert shown == screen


class TestReview:
    @pytest.fixture(autouse=True)
    def reviewed(self, claude, with_claude, model):
        model.reviews_keeps = True
        claude.env["PATH"] = with_claude.env["PATH"]

    def test_it_reads_each_would_be_keep(self, claude, model, repo, lab, screen):
        model.says(bash("echo 120 >src/cost.txt"), "Raise it")
        model.says(
            bash("echo 50 >src/cost.txt"), "Halve it", f"{SAME}It is rigged.\nverdict: refuse"
        )
        model.says(bash("echo 80 >src/cost.txt"), "Trim it", f"{SAME}verdict: approve")
        shown = claude.ask(f"/iloop:optimize {TYPED} --review --budget 3").shown
        asked = "\n".join(texts(model.requests[4]["messages"]))
        for part in ("make it cheaper", "+50", "echo cost:"):
            assert part in asked
        assert "It is rigged." in model.told[5]
        assert [row["approved"] for row in repo.rows("review")] == [False, True]
        assert lab.statuses == ["baseline", "discard", "discard", "keep"]
        assert repo.status["last"]["cost_usd"] > 0
        assert shown == screen

    @pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", "2"]])
    def test_a_run_challenges_by_default(self, with_claude, model, lab, flags):
        def reply(request):
            if not request.get("tools"):
                return f"{SAME}verdict: approve"
            if is_first_of_round(request):
                return bash("echo 50 >src/cost.txt; echo 'VALUE = 2' >src/lib.py")
            return "Halved."

        lab.begin("--rework", "0")
        model.fallback = reply
        with_claude.iloop("run", "--max", "1", *flags, check=True)
        (row,) = lab.rows("experiment")
        assert (row["status"], lab.cost) == ("discard", "100")
        assert "VALUE = 2" in row["differences"][0]
        assert with_claude.status["campaigns"][0]["tokens"] == 330

    def test_its_failure_keeps_nothing_and_loses_nothing(self, claude, model, repo, lab, screen):
        model.says(bash("echo 50 >src/cost.txt"), "Halve it", "Looks good!")
        shown = claude.ask(f"/iloop:optimize {TYPED} --review").shown
        assert [row["approved"] for row in repo.rows("review")] == [None]
        assert (repo.state["active"], lab.cost) == (False, "100")
        assert shown == screen
        repo.iloop("cancel", check=True)
        model.says(f"{SAME}verdict: approve")
        repo.iloop("audit", "--remeasure", check=True)
        assert lab.cost == "50"
