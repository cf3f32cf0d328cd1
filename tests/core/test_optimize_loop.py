import pytest

from iloop.optimize import runfile
from iloop.system.errors import IloopError
from tests.harness.lab import FLAGS, TYPED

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
        answer = session.stop(f"cost {cost}")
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
)
def test_endings(repo, lab, session, options, costs, reason):
    session.command("optimize", f"{TYPED} {options}")
    assert "passed the gate once more" in play(repo, session, costs).shown
    assert (repo.status["last"]["reason"], repo.status["last"]["iteration"]) == (reason, len(costs))
    assert lab.cost == str(
        min(cost for cost in costs if isinstance(cost, int)) if reason != "crashes" else 100
    )


def test_a_campaign_goes_on_with_a_fresh_budget_and_patience(repo, lab, session):
    session.command("optimize", f"{TYPED} --patience 2")
    play(repo, session, [90, 110, 120])
    resumed = session.command("resume", "lab")
    assert "3 experiments: 1 kept" in resumed.shown
    assert "#3 discard" in resumed.told
    assert "iteration 2 of 8" in play(repo, session, [130]).told
    assert lab.statuses.count("baseline") == 1


def test_rework_uses_no_budget(repo, lab, session):
    session.command("optimize", f"{TYPED} --once")
    assert "iteration 1 of 1" in play(repo, session, ["50\nBROKEN"]).told
    assert "#1 KEEP" in play(repo, session, [50]).shown


def test_an_abort_leaves_the_best_version(repo, lab, session):
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "half done"})
    assert "iloop restore 1" in session.stop("<loop-abort>stuck</loop-abort>").shown
    assert lab.cost == "100"


def test_after_a_cancel_status_names_the_unjudged_edit(repo, lab, session):
    session.command("optimize", TYPED)
    assert "loop is running" in repo.iloop("step").stderr
    repo.write({"src/cost.txt": "70"})
    repo.state_file.unlink()
    assert "An unjudged edit is on disk: src/cost.txt" in repo.iloop("status").stdout
    repo.iloop("restore", "best", check=True)
    assert "unjudged" not in repo.iloop("status").stdout


def test_a_last_check_that_fails_is_said(repo, lab, session):
    session.command("optimize", f"{TYPED.replace('sh tests/check.sh', 'test ! -e ../down')} --once")
    repo.write({"../down": ""})
    assert "WARNING: on a last check" in play(repo, session, [110]).shown


def test_edited_bindings_run_nothing(repo, lab, session):
    session.command("optimize", TYPED)
    repo.edit_state("metric_cmd: sh bench.sh", "metric_cmd: touch ran")
    assert "metric_cmd: touch ran" in play(repo, session, [90]).shown
    assert not repo.exists("ran")


def test_an_edited_record_runs_nothing(repo, lab):
    lab.begin()
    setup = ".git/iloop/campaigns/lab/setup.json"
    repo.write({setup: repo.read(setup).replace("sh bench.sh", "touch ran"), "src/cost.txt": "1"})
    assert "not approved" in repo.iloop("step").stderr
    assert not repo.exists("ran")


def test_the_terminal_alone_starts_no_loop(repo, lab):
    repo.iloop("optimize", "x", *FLAGS, check=True)
    assert not repo.state_file.exists()


def test_prompts_escalate(repo, lab, session):
    session.command("optimize", f"{TYPED} --budget 0 --patience 0")
    told = ["", "", *(play(repo, session, [101 + n]).told for n in range(30))]
    assert "easy wins" in told[5]
    assert "one parameter" in told[6]
    assert ["opposite of what failed" in told[n] for n in (6, 7)] == [False, True]
    assert [n for n, prompt in enumerate(told) if "First revise" in prompt] == [11, 21, 31]
    assert "structural" in told[16]
    assert "radical" in told[31]


def test_the_strategy_keeps_what_others_wrote(repo, lab):
    lab.begin()
    name = ".iloop/lab/STRATEGY.md"
    edited = repo.read(name).replace(
        "## Exhausted Approaches\n", "## Exhausted Approaches\n- caching\n"
    )
    lab.step({name: edited.replace("\n", "\r\n"), "src/cost.txt": "90"})
    repo.git("clean", "-fdxq")
    lab.costs(80)
    assert "- caching" in repo.read(name)
    assert repo.read(name).count("#1 keep") == 1


def test_a_run_file_of_optimize_loop(repo, lab, session):
    tangled = "def f(a):\n    if a:\n        return True\n    return False\n"
    repo.commit({"src/lib.py": tangled, "loop.run.yaml": RUN_FILE})
    repo.write({"sandbox/ledger.tsv": "theirs"})
    shown = session.command("optimize").shown
    assert "Loaded loop.run.yaml: --edit src/lib.py --gate 'sh tests/check.sh'" in shown
    repo.write({"src/lib.py": "def f(a):\n    return bool(a)\n"})
    assert "iteration 2 of 2" in session.stop("<experiment>use bool</experiment>").told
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
    ("line", "cause"), [("min_gain: 1,5", "line 9: min_gain"), ("gate: pytest", "mean gate_cmd")]
)
def test_a_run_file_is_never_misread(folder, line, cause):
    folder.write({"loop.run.yaml": RUN_FILE + line})
    with pytest.raises(IloopError, match=cause):
        runfile.load(folder.root)


def test_another_goal_or_metric_inherits_no_direction(repo, lab):
    flags = ["--edit", "src/", "--metric"]
    repo.iloop("optimize", "更快", *flags, "sh bench.sh", "--maximize", check=True)
    for goal in ("更小", "更快"):
        assert "lower is better" in repo.iloop("optimize", goal, *flags, "cat src/cost.*").stdout
    assert len(list(repo.root.glob(".iloop/*"))) == 2


def test_a_target_must_be_verified_and_then_no_longer_holds_a_campaign_back(repo, lab, session):
    session.command("optimize", f"{TYPED} --target 90 --verify 'test -e ok'")
    assert "test -e ok exited 1" in play(repo, session, [90]).told
    repo.write({"ok": ""})
    assert "target was reached" in play(repo, session, [95]).shown
    assert session.command("resume", "lab").told


def test_a_failed_replace_keeps_the_old_loop(repo, lab, session):
    session.start("my long task")
    assert "matches no file" in session.command("optimize", f"{TYPED} --edit scr/ --replace").shown
    assert session.command("resume").told.endswith("my long task")


def test_save_writes_the_options_only_if_the_baseline_is_taken(repo, lab):
    assert lab.begin("--save", "--gate", "false", check=False).returncode == 1
    assert not repo.exists("loop.run.yaml")
    assert "does not hold holdout_cmd" in lab.begin("--save", "--holdout", "test secret").stdout
    assert "gate_cmd: sh tests/check.sh" in repo.read("loop.run.yaml")
    assert "secret" not in repo.read("loop.run.yaml")
