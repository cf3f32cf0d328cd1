"""Optimize loops on the real host."""

import shlex
import subprocess
import sys

from tests.conftest import both_hosts
from tests.harness.environment import CHECKOUT
from tests.harness.lab import FLAGS, TYPED
from tests.harness.model import bash, tool, write
from tests.harness.terminal import wait_for


def example(repo, name):
    files = (path for path in (CHECKOUT / "examples" / name).iterdir() if path.is_file())
    repo.commit({path.name: path.read_bytes() for path in files})


@both_hosts
def test_a_keep_a_discard_and_a_cheat(claude, model, repo, lab):
    strategy = repo.root / ".iloop/lab/STRATEGY.md"
    model.says(bash("echo 50 >src/cost.txt"), "Done.\n<experiment>halve it</experiment>")
    model.says(write(repo.root / "new.txt", ""), tool("Read", file_path=str(strategy)))
    model.says(write(strategy, "## Key Insights\nsmall is good\n"))
    model.says(bash("echo 70 >src/cost.txt"), "Raise it\nand see.")
    model.says(bash("echo 'echo cost: 1' >bench.sh"), "Tune the benchmark")
    run = claude.ask(f"/iloop:optimize {TYPED} --budget 3")
    assert "#1 KEEP (halve it): 100 → 50" in model.told[2]
    assert "new.txt is outside this experiment" in model.told[3]
    assert "small is good" in strategy.read_text()
    assert "#2 DISCARD (Raise it)" in model.told[7]
    for part in (
        "void: it changed protected bench.sh",
        "budget of 3",
        "2.00×",
        "Trajectory: 100 → 50",
    ):
        assert part in run.shown
    assert repo.git("status", "--porcelain") == " M src/cost.txt"
    repo.run("sh", "-c", run.shown.partition("Land it: ")[2].splitlines()[0], check=True)
    assert (repo.git("status", "--porcelain"), repo.git("log", "-1", "--format=%s")) == (
        "",
        "halve it",
    )


@both_hosts
def test_the_wizard_starts_a_loop_with_commands_in_plain_sight(claude, model, repo, lab):
    saved = "editable_files: [src/]\ngate_cmd: sh tests/check.sh\nmetric_cmd: sh bench.sh\n"
    model.says(write(repo.root / "loop.run.yaml", saved), bash("iloop optimize cheaper"))
    model.says(bash(f"cd src && iloop optimize cheaper --once {shlex.join(FLAGS)}"))
    model.says(bash("echo 50 >cost.txt"), "Halve it")
    run = claude.ask("/iloop:optimize cheaper")
    assert "If no benchmark exists, write one" in model.told[0]
    assert "ILOOP_SEED" in model.told[0] and "iloop measure profile" in model.told[0]
    assert "again with: --gate 'sh tests/check.sh' --metric 'sh bench.sh'" in model.told[2]
    assert "iteration 1 of 1" in model.told[3]
    assert "#1 KEEP" in run.shown


def test_the_refactoring_example(claude, model, repo):
    example(repo, "refactor")
    (source,) = (path.name for path in repo.root.glob("*.py") if not path.name.startswith("test"))
    tidier = (CHECKOUT / "tests/data/tidier.py.txt").read_text()
    model.says(bash(f"echo >{source}"), "Delete it all")
    model.says(bash(f"printf %s {shlex.quote(tidier)} >{source}"), "Guard clauses")
    run = claude.ask("/iloop:optimize --budget 2")
    assert "the gate failed" in model.told[2]
    assert "#2 KEEP (Guard clauses)" in run.shown
    assert repo.read(source) == tidier


def test_the_sql_example(claude, model, repo):
    example(repo, "sql")
    repo.run("python", "seed.py", check=True)
    (database,) = repo.root.glob("*.db")
    rows, query = database.read_bytes(), repo.read("query.sql")
    index = "CREATE INDEX by_customer ON orders (customer_id, cents); ANALYZE;"
    body = query.rstrip().rstrip(";")
    experiments = [
        {"query.sql": f"SELECT * FROM (\n{body}\n)"},
        {"query.sql": query.replace("spent_cents", "total")},
        {"indexes.sql": f"CREATE TABLE answer AS {query}"},
        {"indexes.sql": index},
    ]
    for files in experiments:
        model.says(lambda _, files=files: repo.write(files) or bash("true"), "A try")
    run = claude.ask("/iloop:optimize --budget 4 --patience 0")
    for cause in ("ORDER BY is gone", "other names", "does more than make indexes", "#4 KEEP"):
        assert cause in run.shown
    (ledger,) = repo.root.glob("**/ledger.tsv")
    table = [line.split("\t") for line in ledger.read_text().splitlines()]
    assert table[0] == ["iter", "median_ms", "rows", "hash_ok", "status", "description"]
    assert [row[3] for row in table[1:]] == ["-", "no", "no", "no", "yes"]
    assert database.read_bytes() == rows


def test_esc_in_mid_measurement_puts_the_candidate_back(open_terminal, model, repo, lab):
    hang = "grep -q 100 src/cost.txt && test -e hold && touch held && sleep 99"
    repo.commit({"bench.sh": f"{hang}\ncat src/cost.txt"})
    model.says(bash("echo 50 >src/cost.txt; touch hold"), "Halve it")
    terminal = open_terminal()
    terminal.type(f"/iloop:optimize {TYPED} --pairing in-place")
    wait_for(lambda: repo.exists("held"))
    terminal.press("Escape")
    wait_for(lambda: not repo.state["active"])
    assert lab.cost == "50"
    assert "An unjudged edit is on disk" in repo.iloop("status").stdout


def test_esc_in_mid_measurement_in_workspaces_finds_the_files_untouched(
    open_terminal, model, repo, lab
):
    hang = "grep -q 100 src/cost.txt && test -e ~/hold && touch ~/held && sleep 99"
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
    run = claude.ask(f"/iloop:optimize cheaper --name lab --edit 'src/**' {flags}")
    assert "in two copies of the project" in run.shown
    assert lab.statuses == ["baseline", "discard", "keep"]
    assert repo.status["last"]["reason"] == "done"


def test_a_real_program_is_judged_together(claude, model, repo):
    bench = "import time, work\nstart = time.perf_counter()\nsum(range(work.SIZE))\n"
    bench += "print('time_ms:', 1000 * (time.perf_counter() - start))\n"
    repo.commit({"bench.py": bench, "work.py": "SIZE = 8_000_000\n"})
    model.says(bash("echo 'SIZE = 2_000_000' >work.py"), "Do less")
    flags = "--edit work.py --metric 'python bench.py' --pairing together --once"
    run = claude.ask(f"/iloop:optimize faster {flags}")
    assert "together on one core" in run.shown
    assert "#1 KEEP" in run.shown


def test_the_demo():
    shown = subprocess.check_output([sys.executable, "-m", "tests.demo"], cwd=CHECKOUT, text=True)
    for part in (
        "SCRIPTED",
        "Promise refused",
        "promise verified",
        "#1 KEEP",
        "#2 DISCARD",
        "void",
    ):
        assert part in shown


@both_hosts
def test_landing_from_the_conversation_costs_no_model_call(claude, model, repo, lab):
    lab.begin()
    lab.costs(90)
    lab.costs(80)
    assert "Would land 1 commit on main" in claude.ask("/iloop:land --squash --dry-run").shown
    assert "Landed 2 commits" in claude.ask("/iloop:land lab").shown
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
    assert "protected by a loop that runs in another conversation" in model.told[2]
    assert repo.git("status", "--porcelain") == ""
