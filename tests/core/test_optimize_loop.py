import json

import pytest

from iloop import prompts
from iloop.optimize.campaign import runfile
from iloop.system.errors import IloopError
from tests.harness.lab import FLAGS, TYPED

JOURNAL = ".git/iloop/campaigns/lab/journal.jsonl"
STRATEGY = ".iloop/lab/STRATEGY.md"
RUN_FILE = """\
# saved by hand
mode: code
editable_files:
  - src/lib.py
gate_cmd: sh tests/check.sh
metric_cmd: python3 <skill_dir>/tools/metrics.py src/lib.py
sandbox_root: ./sandbox
budget: 2
"""


def play(repo, session, costs):
    for cost in costs:
        repo.write({"src/cost.txt": f"{cost}\n"})
        answer = session.stop(f"<experiment>cost {cost}</experiment>")
    return answer


@pytest.mark.parametrize(
    ("options", "costs", "reason"),
    [
        ("--once", [90], "budget"),
        ("--patience 2", [110, 90, 120, "nan"], "patience"),
        ("--target 80", [90, 80], "done"),
        ("--patience 0", ["nan", "inf", "", "x", "y"], "crashes"),
        ("--until 'grep -q 80 src/cost.*'", [90, 80], "done"),
    ],
    ids=["budget", "patience", "target", "crashes", "until"],
)
def test_endings(repo, lab, session, screen, options, costs, reason):
    session.command("optimize", f"{TYPED} {options}")
    assert play(repo, session, costs).shown == screen
    assert [row["passed"] for row in lab.rows("check")] == [True]
    last = repo.status["last"]
    assert (last["reason"], last["iteration"]) == (reason, len(costs))
    assert lab.cost == str(
        min(cost for cost in costs if isinstance(cost, int)) if reason != "crashes" else 100
    )


def test_a_campaign_goes_on_with_a_fresh_budget_and_patience(repo, lab, session, screen):
    session.command("optimize", f"{TYPED} --patience 2")
    play(repo, session, [90, 110, 120])
    resumed = session.command("resume", "lab")
    assert resumed.shown == screen
    assert "cost 120" in resumed.told
    assert play(repo, session, [130]).told == screen
    assert [repo.state[key] for key in ("active", "iteration", "max_iterations")] == [True, 2, 8]
    assert lab.statuses.count("baseline") == 1


def test_rework_uses_no_budget(repo, lab, session):
    session.command("optimize", f"{TYPED} --once")
    assert prompts.LEFT_TO_FIX in play(repo, session, ["50\nBROKEN"]).told
    assert (repo.state["active"], repo.state["iteration"]) == (True, 1)
    play(repo, session, [50])
    assert (lab.last["n"], lab.last["status"]) == (1, "keep")


def test_an_abort_leaves_the_best_version(repo, lab, session):
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "half done"})
    assert "iloop restore 1" in session.stop("<loop-abort>stuck</loop-abort>").shown
    assert lab.cost == "100"


def test_after_a_cancel_status_names_the_unjudged_edit(repo, lab, session, screen):
    session.command("optimize", TYPED)
    refused = repo.iloop("step")
    assert (refused.returncode, lab.statuses) == (1, ["baseline"])
    assert refused.stderr == screen
    repo.write({"src/cost.txt": "70"})
    repo.clock.skip_sleeps()
    repo.state_file.unlink()
    assert "src/cost.txt" in repo.status["unjudged"]
    assert repo.iloop("status").stdout == screen
    repo.iloop("restore", "best", check=True)
    assert not repo.status["unjudged"]


def test_a_last_check_that_fails_is_said(repo, lab, session, screen):
    session.command("optimize", f"{TYPED.replace('sh tests/check.sh', 'test ! -e ../down')} --once")
    repo.write({"../down": ""})
    assert play(repo, session, [110]).shown == screen
    assert [row["passed"] for row in lab.rows("check")] == [False]


def test_edited_bindings_run_nothing(repo, lab, session, screen):
    session.command("optimize", TYPED)
    repo.edit_state("metric_cmd: sh bench.sh", "metric_cmd: touch ran")
    shown = play(repo, session, [90]).shown
    assert (repo.state["active"], "touch ran" in shown) == (False, True)
    assert shown == screen
    assert not repo.exists("ran")


def test_an_edited_record_runs_nothing(repo, begun, screen):
    setup = ".git/iloop/campaigns/lab/setup.json"
    repo.write({setup: repo.read(setup).replace("sh bench.sh", "touch ran"), "src/cost.txt": "1"})
    refused = repo.iloop("step")
    assert (refused.returncode, "touch ran" in refused.stderr) == (1, True)
    assert refused.stderr == screen
    assert not repo.exists("ran")


def test_the_terminal_alone_starts_no_loop(repo, lab):
    repo.iloop("optimize", "x", *FLAGS, check=True)
    assert not repo.state_file.exists()


def test_prompts_escalate(repo, lab, session):
    session.command("optimize", f"{TYPED} --budget 0 --patience 0")

    def prompt_for(number):
        """All the earlier experiments were misses. Only the last of them is really made."""
        standing = lab.standing
        standing["tally"].update(
            dict.fromkeys(("runs", "discarded", "misses_in_a_row"), number - 2)
        )
        row = {"format": 1, "type": "standing", "at": "2026-01-01T00:00:00Z", "standing": standing}
        repo.write({JOURNAL: f"{repo.read(JOURNAL)}{json.dumps(row)}\n"})
        return play(repo, session, [100 + number]).told

    told = {number: prompt_for(number) for number in (5, 6, 7, 11, 12, 16, 21, 31)}

    def given(advice):
        return [number for number, prompt in told.items() if advice in prompt]

    assert [given(stage) for _, stage in prompts.STAGES] == [[5], [6, 7, 11, 12], [16, 21], [31]]
    assert given(prompts.STUCK) == [7, 11, 12, 16, 21, 31]
    assert given(prompts.REVISE.format(strategy=STRATEGY)) == [11, 21, 31]


def test_the_strategy_keeps_what_others_wrote(repo, begun):
    above, _, last_section = repo.read(STRATEGY).rpartition("\n## ")
    edited = f"{above}- caching\n\n## {last_section}"
    begun.step({STRATEGY: edited.replace("\n", "\r\n"), "src/cost.txt": "90"}, message="first idea")
    repo.git("clean", "-fdxq")
    begun.costs(80)
    assert "- caching" in repo.read(STRATEGY)
    assert repo.read(STRATEGY).count("first idea") == 1


def test_a_run_file_of_optimize_loop(repo, lab, session, screen):
    tangled = "def f(a):\n    if a:\n        return True\n    return False\n"
    repo.commit({"src/lib.py": tangled, "loop.run.yaml": RUN_FILE})
    repo.write({"sandbox/ledger.tsv": "theirs"})
    shown = session.command("optimize").shown
    assert "--edit src/lib.py --gate 'sh tests/check.sh'" in shown
    assert shown == screen
    repo.write({"src/lib.py": "def f(a):\n    return bool(a)\n"})
    assert session.stop("<experiment>use bool</experiment>").told
    assert (repo.state["iteration"], repo.state["max_iterations"]) == (2, 2)
    assert repo.read("sandbox/ledger.tsv") == (
        "iter\tcomplexity\tmax_nesting\tloc\tstatus\tdescription\n"
        "0\t2\t2\t4\tbaseline\tbaseline\n1\t1\t1\t2\tkeep\tuse bool\n"
    )
    assert repo.read("sandbox/iter1/src/lib.py") == tangled
    assert [path.read_text() for path in repo.root.glob("sandbox/before-*/*")] == ["theirs"]
    assert repo.git("status", "--porcelain") == " M src/lib.py"


@pytest.mark.parametrize(
    "saved",
    [
        RUN_FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        RUN_FILE.replace("  - ", "\t- ").replace("mode: code", "Mode:   CODE  # why").encode(),
        f"---\n{RUN_FILE}\n\nindexes_file:\n".replace("\n  - src/lib.py", " src/lib.py").encode(),
    ],
)
def test_a_run_file_as_people_save_it(folder, saved):
    folder.write({"loop.run.yaml": RUN_FILE})
    clean = runfile.load(folder.root)
    folder.write({"loop.run.yaml": saved})
    assert runfile.load(folder.root) == clean


@pytest.mark.parametrize(
    ("line", "key"), [("min_gain: 1,5", "min_gain"), ("gate: pytest", "gate_cmd")]
)
def test_a_run_file_is_never_misread(folder, screen, line, key):
    folder.write({"loop.run.yaml": RUN_FILE + line})
    with pytest.raises(IloopError, match=rf"\b9\b.*{key}") as refusal:
        runfile.load(folder.root)
    assert str(refusal.value) == screen


def test_another_goal_or_metric_inherits_no_direction(repo, lab):
    flags = ["--edit", "src/", "--metric"]
    repo.iloop("optimize", "更快", *flags, "sh bench.sh", "--maximize", check=True)
    for goal in ("更小", "更快"):
        repo.iloop("optimize", goal, *flags, "cat src/cost.*", check=True)
    directions = {each["goal"]: each["maximize"] for each in repo.status["campaigns"]}
    assert directions == {"更小": False, "更快": False}
    assert len(list(repo.root.glob(".iloop/*"))) == 2


def test_a_target_must_be_verified_and_then_no_longer_holds_a_campaign_back(repo, lab, session):
    session.command("optimize", f"{TYPED} --target 90 --verify 'test -e ok'")
    assert "test -e ok" in play(repo, session, [90]).told
    assert [run["exit_code"] for run in repo.rows("iteration")[0]["checks"]] == [1]
    repo.write({"ok": ""})
    play(repo, session, [95])
    assert [(row["reason"], row["iteration"]) for row in repo.rows("end")] == [("done", 2)]
    assert session.command("resume", "lab").told


def test_a_failed_replace_keeps_the_old_loop(repo, lab, session, screen):
    session.start("my long task")
    refused = session.command("optimize", f"{TYPED} --edit scr/ --replace")
    assert (refused.told, "scr/" in refused.shown) == ("", True)
    assert refused.shown == screen
    assert (repo.state["active"], repo.rows("pause", "end")) == (True, [])
    assert "my long task" in session.stop().told


def test_save_writes_the_options_only_if_the_baseline_is_taken(repo, lab, screen):
    assert lab.begin("--save", "--gate", "false", check=False).returncode == 1
    assert not repo.exists("loop.run.yaml")
    said = lab.begin("--save", "--holdout", "test secret").stdout
    assert "--holdout" in said
    assert said == screen
    assert "gate_cmd: sh tests/check.sh" in repo.read("loop.run.yaml")
    assert "secret" not in repo.read("loop.run.yaml")
