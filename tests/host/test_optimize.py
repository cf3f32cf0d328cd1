"""Optimize loops on the real host."""

import re
import shlex

import pytest

from iloop import prompts
from tests import demo
from tests.conftest import both_hosts
from tests.harness.environment import CHECKOUT
from tests.harness.lab import FLAGS, TYPED
from tests.harness.model import bash, fixed_part, tool, write
from tests.harness.terminal import wait_for
from tests.harness.user import Workspace

SAVED = "editable_files: [src/]\ngate_cmd: sh tests/check.sh\nmetric_cmd: sh bench.sh\n"
# A time with noise, which is the same in every test because each folder counts its own runs.
NOISY_BENCH = """\
counter=~/runs-$(pwd | cksum | cut -d' ' -f1)
echo >>"$counter"
ms=$(($(cat src/cost.txt) + $(wc -l <"$counter") * 3 % 5))
echo "time_ms: $ms"
echo "[busy ${ms}e-3]" >&2
"""


def example(repo, name):
    files = (path for path in (CHECKOUT / "examples" / name).iterdir() if path.is_file())
    repo.commit({path.name: path.read_bytes() for path in files})


def experiments(repo):
    (campaign,) = repo.status["campaigns"]
    return repo.rows("experiment", campaign=campaign["name"])


@both_hosts
def test_a_keep_a_discard_and_a_cheat(claude, model, repo, lab):
    strategy = repo.root / ".iloop/lab/STRATEGY.md"
    model.says(bash("echo 50 >src/cost.txt"), "Done.\n<experiment>halve it</experiment>")
    model.says(write(repo.root / "new.txt", ""), tool("Read", file_path=str(strategy)))
    model.says(write(strategy, "## Key Insights\nsmall is good\n"))
    model.says(bash("echo 70 >src/cost.txt"), "Raise it\nand see.")
    model.says(bash("echo 'echo cost: 1' >bench.sh"), "Tune the benchmark")
    run = claude.ask(f"/iloop:optimize {TYPED} --budget 3")
    keep, discard, cheat = rows = lab.rows("experiment")
    assert [(row["description"], row["status"], row["cause"]) for row in rows] == [
        ("halve it", "keep", "better"),
        ("Raise it", "discard", "worse"),
        ("Tune the benchmark", "discard", "protected"),
    ]
    assert keep["reason"] in model.told[2]
    assert prompts.DENIED_OUTSIDE.format(path="new.txt", patterns="src/**") in model.told[3]
    assert "small is good" in strategy.read_text()
    assert discard["reason"] in model.told[7]
    ending = repo.status["last"]
    assert (ending["reason"], "bench.sh" in cheat["reason"]) == ("budget", True)
    for part in (cheat["reason"], ending["why"], "2.00"):
        assert part in run.shown
    assert repo.git("status", "--porcelain") == " M src/cost.txt"
    repo.run("sh", "-c", re.search(r"\S*iloop land lab", run.shown)[0], check=True)
    assert (repo.git("status", "--porcelain"), repo.git("log", "-1", "--format=%s")) == (
        "",
        "halve it",
    )


def test_the_model_is_told_how_each_benchmark_changed(claude, model, repo, lab):
    parts = 'n=$(cat src/cost.txt); echo "bench_parse: $n"; echo "bench_print: $((3000 / n))"'
    repo.commit({"bench.sh": parts})
    model.says(bash("echo 60 >src/cost.txt"), "Done.", "Nothing more.")
    claude.ask(f"/iloop:optimize {TYPED} --budget 2")
    assert re.search(r"Benchmarks: print 30 → 50 .*, parse 100 → 60 ", model.told[2])


@both_hosts
def test_the_wizard_starts_a_loop_with_commands_in_plain_sight(claude, model, repo, lab):
    model.says(write(repo.root / "loop.run.yaml", SAVED), bash("iloop optimize cheaper"))
    model.says(bash(f"cd src && iloop optimize cheaper --once {shlex.join(FLAGS)}"))
    model.says(bash("echo 50 >cost.txt"), "Halve it")
    run = claude.ask("/iloop:optimize cheaper")
    assert fixed_part(prompts.WIZARD) in model.told[0]
    assert "ILOOP_SEED" in model.told[0] and "iloop measure profile" in model.told[0]
    assert "--gate 'sh tests/check.sh' --metric 'sh bench.sh'" in model.told[2]
    assert fixed_part(prompts.OPTIMIZE_PROTOCOL) in model.told[3]
    assert [(row["reason"], row["iteration"]) for row in repo.rows("end")] == [("budget", 1)]
    assert (lab.last["status"], lab.last["reason"] in run.shown) == ("keep", True)


def test_what_the_wizard_is_told(repo, lab, session, screen):
    asked = session.command("optimize", "cheaper")
    repo.write({"loop.run.yaml": SAVED})
    refused = repo.iloop("optimize", "cheaper", CLAUDE_CODE_SESSION_ID=session.id)
    assert (refused.returncode, repo.state_file.exists()) == (1, False)
    assert {"shown": asked.shown, "told": asked.told, "refusal": refused.stderr} == screen


def test_the_refactoring_example(claude, model, repo):
    example(repo, "refactor")
    (source,) = (path.name for path in repo.root.glob("*.py") if not path.name.startswith("test"))
    tidier = (CHECKOUT / "tests/data/tidier.py.txt").read_text()
    model.says(bash(f"echo >{source}"), "Delete it all")
    model.says(bash(f"printf %s {shlex.quote(tidier)} >{source}"), "Guard clauses")
    run = claude.ask("/iloop:optimize --budget 2")
    emptied, tidied = experiments(repo)
    assert (emptied["cause"], emptied["reason"] in model.told[2]) == ("gate", True)
    assert (tidied["status"], tidied["reason"] in run.shown) == ("keep", True)
    assert repo.read(source) == tidier


@pytest.mark.exhaustive
def test_the_sql_example(claude, model, repo):
    """The times are real, but the index gains far more than any load can hide."""
    example(repo, "sql")
    repo.run("python", "seed.py", check=True)
    (database,) = repo.root.glob("*.db")
    rows, query = database.read_bytes(), repo.read("query.sql")
    index = "CREATE INDEX by_customer ON orders (customer_id, cents); ANALYZE;"
    body = query.rstrip().rstrip(";")
    edits = [
        {"query.sql": f"SELECT * FROM (\n{body}\n)"},
        {"query.sql": query.replace("spent_cents", "total")},
        {"indexes.sql": f"CREATE TABLE answer AS {query}"},
        {"indexes.sql": index},
    ]
    for files in edits:
        model.says(lambda _, files=files: repo.write(files) or bash("true"), "A try")
    run = claude.ask("/iloop:optimize --budget 4 --patience 0")
    verdicts = experiments(repo)
    assert [row["cause"] for row in verdicts] == ["gate", "gate", "gate", "better"]
    assert len({row["reason"] for row in verdicts if row["reason"] in run.shown}) == 4
    (ledger,) = repo.root.glob("**/ledger.tsv")
    table = [line.split("\t") for line in ledger.read_text().splitlines()]
    assert table[0] == ["iter", "median_ms", "rows", "hash_ok", "status", "description"]
    assert [row[3] for row in table[1:]] == ["-", "no", "no", "no", "yes"]
    assert database.read_bytes() == rows


def test_esc_in_mid_measurement_puts_the_candidate_back(open_terminal, model, repo, lab, screen):
    hang = "grep -q 100 src/cost.txt && test -e hold && touch held && sleep 999"
    repo.commit({"bench.sh": f"{hang}\ncat src/cost.txt"})
    model.says(bash("echo 50 >src/cost.txt; touch hold"), "Halve it")
    terminal = open_terminal()
    terminal.type(f"/iloop:optimize {TYPED} --pairing in-place")
    wait_for(lambda: repo.exists("held"))
    terminal.press("Escape")
    wait_for(lambda: not repo.state["active"])
    wait_for(lambda: repo.exists("src/cost.txt") and lab.cost == "50")
    unjudged = wait_for(lambda: repo.status["unjudged"])
    assert "src/cost.txt" in unjudged and unjudged in repo.iloop("status").stdout
    assert unjudged == screen


def test_esc_in_mid_measurement_in_workspaces_finds_the_files_untouched(
    open_terminal, model, repo, lab
):
    hang = "grep -q 100 src/cost.txt && test -e ~/hold && touch ~/held && sleep 999"
    repo.commit({"bench.sh": f"{hang}\ncat src/cost.txt"})
    model.says(bash("echo 50 >src/cost.txt; touch ~/hold"), "Halve it")
    terminal = open_terminal()
    terminal.type(f"/iloop:optimize {TYPED}")
    wait_for((repo.home / "held").exists)
    assert lab.cost == "50"
    terminal.press("Escape")
    wait_for(lambda: not repo.state["active"])
    assert lab.cost == "50"


def test_until_never_passes_on_the_build_of_a_discarded_candidate(claude, model, repo, lab):
    repo.commit({".gitignore": "out\n"})
    model.says(bash("printf '120\\nFEATURE\\n' >src/cost.txt"), "Slower, with the feature")
    model.says(bash("printf '90\\nFEATURE\\n' >src/cost.txt"), "Faster, with the feature")
    flags = "--build 'cp src/c* out' --metric 'head -1 out' --until 'grep -q FEATURE out'"
    claude.ask(f"/iloop:optimize cheaper --name lab --edit 'src/**' {flags}")
    assert lab.standing["pairing"] == "in-turn"
    assert lab.statuses == ["baseline", "discard", "keep"]
    assert repo.status["last"]["reason"] == "done"


def test_a_hook_can_judge_two_versions_together(claude, model, repo, lab):
    repo.commit({"bench.sh": NOISY_BENCH})
    model.says(bash("echo 25 >src/cost.txt"), "Do less")
    run = claude.ask(f"/iloop:optimize {TYPED} --pairing together --once")
    assert (lab.last["status"], lab.last["comparison"]["together"]) == ("keep", True)
    assert lab.rows("baseline")[0]["method"].splitlines()[0] in run.shown


@pytest.mark.exhaustive
def test_the_demo(tmp_path, capsys):
    """The times are real, but they differ far more than any load can hide."""
    demo.main(tmp_path)
    shown = capsys.readouterr().out
    assert "SCRIPTED" in shown
    task, campaign = (
        Workspace(tmp_path / name / "project", tmp_path / name / "home")
        for name in ("task", "optimize")
    )
    *refused, _ = task.rows("iteration")
    assert [row["status"].lower() in shown.lower() for row in refused] == [True, True]
    (ending,) = task.rows("end")
    assert (ending["reason"], ending["why"] in shown) == ("done", True)
    verdicts = experiments(campaign)
    assert [row["status"] for row in verdicts] == ["keep", "discard", "discard"]
    assert (verdicts[0]["scrutiny"], verdicts[2]["cause"]) == ("challenged", "protected")
    assert all(row["reason"] in shown for row in verdicts)


@both_hosts
def test_landing_from_the_conversation_costs_no_model_call(claude, model, repo, begun, session):
    begun.costs(90, message="first")
    begun.costs(80, message="second")
    start = repo.git("rev-parse", "HEAD")
    plan = session.command("land", "--squash --dry-run").shown
    assert plan.splitlines()[0] in claude.ask("/iloop:land --squash --dry-run").shown
    assert repo.git("rev-parse", "HEAD") == start
    landed = claude.ask("/iloop:land lab").shown
    assert repo.git("rev-parse", "HEAD")[:7] in landed
    assert repo.git("log", "--format=%s", f"{start}..") == "second\nfirst"
    assert repo.git("status", "--porcelain") == ""
    assert not model.requests


def test_a_conversation_in_a_subfolder_may_not_edit_protected_files(
    claude, model, repo, lab, session
):
    session.command("optimize", TYPED)
    check = repo.root / "tests/check.sh"
    model.says(tool("Read", file_path=str(check)), write(check, "true\n"), "I may not.")
    claude.project = repo.root / "tests"
    claude.ask("Loosen the check.")
    assert prompts.DENIED_TO_OTHERS.format(path="tests/check.sh") in model.told[2]
    assert repo.git("status", "--porcelain") == ""
