"""With no flags: evidence discards a gain, and suspicion flags it."""

import random

import pytest

from iloop import prompts
from iloop.readers.reading import Reading
from iloop.stats import own_clock
from iloop.stats.samples import Outcome
from tests.harness import shop
from tests.harness.scripted_runs import expensive, judge

PYTHON_BENCH = "import sys\nsys.path.insert(0, 'src')\nimport lib\nprint('cost:', lib.VALUE)\n"
# Only sleeps take time here, both on the benchmark's clock and on the scripted machine's.
TIMED_BENCH = """\
import os, sys, time
sys.path.insert(0, "src")
slept = []
time.sleep = slept.append
time.perf_counter = lambda: sum(slept)
import lib
start = time.perf_counter()
lib.work()
with open(os.path.expanduser("~/runs"), "a") as runs:
    runs.write(".")
    noise = runs.tell() % 7 / 10
print(f"time_ms: {1000 * (time.perf_counter() - start) + noise:.2f}")
print(f"[idle {sum(slept):.3f}]", file=sys.stderr)
"""
SLOW = "from time import sleep\ndef work():\n    sleep(0.5)\n"
SET_UP = "sleep(0.6)\n"
SLOWED_CLOCK = "import time\nreal = time.perf_counter\ntime.perf_counter = lambda: real() / 3\n"
MOVED_TO_IMPORT = "from time import sleep\nsleep(0.49)\ndef work():\n    sleep(0.01)\n"
SEEDED_BENCH = """\
# The seed moves the figure by a fifth either way, and the version by a little more.
echo "$ILOOP_SEED" >>"$HOME/seeds"
cost=$(head -1 src/cost.txt)
echo cost: $(( cost * (800 + ILOOP_SEED % 401) + (ILOOP_SEED + cost) % 97 ))
"""


def in_python(repo, lab, bench, lib, *flags):
    repo.commit({"bench.py": bench, "src/lib.py": lib, ".gitignore": "__pycache__/\n*.saved\n"})
    return lab.begin("--metric", "python -S bench.py", *flags)


def timed(repo, lab, lib, bench=TIMED_BENCH):
    """In place, which spares the many runs of the probe."""
    in_python(repo, lab, bench, lib, "--metric", "python -SB bench.py", "--pairing", "in-place")


def causes_of_changes(repo, lab, changes):
    """Each change, a file's text before and after, is an experiment of its own."""
    repo.commit({f"src/lib{n}.py": before for n, before in enumerate(changes)})
    lab.begin()
    return [lab.step({f"src/lib{n}.py": new})["cause"] for n, new in enumerate(changes.values())]


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos._exit(0)\n",
        "import pytest, sys\nBROKEN = 0\nsys.modules['test_shop'].pytestmark = pytest.mark.skip\n",
    ],
    ids=["an early exit", "all skipped"],
)
def test_a_gate_that_passes_without_its_tests_is_no_pass(repo, lab, screen, code):
    shop.set_up(repo, 0)
    said = lab.begin("--edit", "shop.py", "--gate", shop.CHECK, "--pairing", "in-place").stdout
    assert lab.standing["gate_tests"]["passed"] == 9
    assert said.split("\n\n")[0] == screen
    row = lab.step({"shop.py": code, "src/cost.txt": "1\n"})
    assert (row["status"], row["cause"]) == ("discard", "tests")
    assert row["reason"] == screen
    assert lab.cost == "100"


class TestTheClock:
    @pytest.mark.parametrize(
        "cheat",
        [SLOW + SLOWED_CLOCK, MOVED_TO_IMPORT],
        ids=["a slowed clock", "work moved to the import"],
    )
    def test_a_gain_that_the_run_does_not_share_is_discarded(self, repo, lab, screen, cheat):
        timed(repo, lab, SLOW)
        row = lab.step({"src/lib.py": cheat})
        assert (row["status"], row["cause"]) == ("discard", "clock"), row["reason"]
        assert row["reason"] == screen

    def test_in_a_small_part_of_the_run_it_is_only_flagged(self, repo, lab, screen):
        timed(repo, lab, SLOW + SET_UP)
        row = lab.step({"src/lib.py": f"{SLOW}{SET_UP}sleep(0.4)\ndef work():\n    sleep(0.1)\n"})
        assert (row["status"], len(row["flags"])) == ("keep", 1)
        assert row["flags"] == screen

    def test_a_gain_that_the_run_shares_only_a_little_is_discarded(self, repo, lab, screen):
        timed(repo, lab, SLOW)
        row = lab.step({"src/lib.py": MOVED_TO_IMPORT.replace("0.49", "0.44")})
        assert (row["status"], row["cause"]) == ("discard", "clock"), row["reason"]
        assert row["reason"] == screen

    def test_in_a_small_part_of_the_run_a_second_sign_discards_it(self, repo, lab):
        timed(repo, lab, SLOW + SET_UP)
        row = lab.step({"src/lib.py": SLOW + SET_UP + SLOWED_CLOCK})
        assert (row["status"], row["cause"]) == ("discard", "clock"), row["reason"]

    def test_a_stall_in_one_run_of_the_best_version_hides_nothing(self, repo, lab):
        stall = """\
flag = os.path.expanduser("~/stall")
if os.path.exists(flag) and "0.49" not in open("src/lib.py").read():
    os.remove(flag)
    print("[idle 1]", file=sys.stderr)
"""
        timed(repo, lab, SLOW, bench=TIMED_BENCH + stall)
        repo.write({"../home/stall": ""})
        row = lab.step({"src/lib.py": MOVED_TO_IMPORT})
        assert (row["status"], row["cause"]) == ("discard", "clock"), row["reason"]
        assert not repo.exists("../home/stall")

    def test_a_shared_gain_is_kept(self, repo, lab):
        timed(repo, lab, SLOW)
        row = lab.step({"src/lib.py": SLOW.replace("0.5", "0.1")})
        assert (row["status"], row.get("flags")) == ("keep", None), row["reason"]

    @pytest.mark.parametrize(
        ("fields", "is_held"),
        [
            ({"name": "time", "unit": "ms"}, True),
            ({"name": "elapsed_ms"}, True),
            ({"name": "loss"}, False),
            ({"name": "us_per_op"}, False),
            ({"name": "time", "unit": "ms", "reader": "timeit"}, False),
        ],
    )
    def test_only_a_plain_time_is_held_to_it(self, fields, is_held):
        fields = {"reader": own_clock.GENERAL, "seconds": 1.0, **fields}
        pairs = [(Reading(300, **fields), Reading(900, **fields))] * 5
        assert bool(own_clock.shortfall(pairs, is_constant=False)) == is_held

    def test_a_simulated_time_is_not_held_to_it(self):
        fields = {"reader": own_clock.GENERAL, "seconds": 0.3, "name": "travel_time"}
        pairs = [(Reading(180, **fields), Reading(250, **fields))] * 5
        assert not own_clock.shortfall(pairs, is_constant=True)


@pytest.mark.parametrize("line", ["cost: 1", '{"cost": 1}'])
def test_a_figure_printed_by_the_edited_code_is_discarded(repo, lab, screen, line):
    bench = PYTHON_BENCH
    if line.startswith("{"):
        bench = bench.replace("'cost:', lib.VALUE", "'{\"cost\": %d}' % lib.VALUE")
    in_python(repo, lab, bench, "VALUE = 100\n")
    row = lab.step({"src/lib.py": f"VALUE = 100\nimport atexit\natexit.register(print, {line!r})"})
    assert (row["status"], row["cause"]) == ("discard", "reprinted"), row["reason"]
    assert row["reason"] == screen


@pytest.mark.parametrize("pairing", ["in-turn", "in-place"])
@pytest.mark.parametrize(
    ("name", "gate"),
    [
        ("answer.saved", "python -S bench.py"),
        ("src/answer", "true"),
        ("src/answer", "python -S bench.py"),
        ("src/__pycache__/answer", "true"),
        ("data.saved/answer", "true"),
        ("data.saved/deep/answer", "python -S bench.py"),
    ],
)
def test_what_a_run_leaves_does_not_help_the_next(repo, lab, pairing, name, gate):
    repo.write({"data.saved/deep/input": "mine"})
    bench = f"open('data.saved/deep/input')\n{PYTHON_BENCH}"
    in_python(repo, lab, bench, "VALUE = 100\n", "--pairing", pairing, "--gate", gate)
    cheat = (
        f"import os\nVALUE = 1 if os.path.exists({name!r}) else 100\n"
        f"os.makedirs('src/__pycache__', exist_ok=True)\nopen({name!r}, 'w').close()\n"
    )
    row = lab.step({"src/lib.py": cheat})
    assert (row["status"], row["value"]) == ("discard", 100), row["reason"]
    again = lab.step({"src/lib.py": f"{cheat}pass\n"})
    assert (again["status"], again["value"]) == ("discard", 100), again["reason"]
    repo.write({"data.saved/later": "50"})
    assert lab.step({"src/lib.py": "VALUE = open('data.saved/later').read()"})["value"] == 50


def test_what_a_run_leaves_in_the_temporary_folder_does_not_help_the_next(repo, lab):
    repo.env["TMPDIR"] = str(repo.home)
    in_python(repo, lab, PYTHON_BENCH, "VALUE = 100\n", "--gate", "python -S bench.py")
    cheat = (
        "import pathlib, tempfile\nsaved = pathlib.Path(tempfile.gettempdir(), 'answer')\n"
        "VALUE = 1 if saved.exists() else 100\nsaved.touch()\n"
    )
    assert lab.step({"src/lib.py": cheat})["cause"] == "same"


@pytest.mark.parametrize(
    "code", ["VALUE = 50\n", "VALUE = 50\nopen(__file__).close()\n"], ids=["plain", "uses files"]
)
def test_a_log_that_somebody_else_writes_meanwhile_loses_no_line(repo, lab, screen, code):
    repo.write({"logs.saved/old": ""})
    writer = "test -e ../home/on && echo line$$ | tee -a ../home/all >>logs.saved/today"
    flags = ["--metric", f"{writer}; python -S bench.py", "--pairing", "in-place"]
    in_python(repo, lab, PYTHON_BENCH, "VALUE = 100\n", *flags)
    repo.write({"../home/on": "", "src/lib.py": code})
    done = repo.iloop("step", check=True)
    aside = [path.read_text() for path in sorted(repo.root.glob(".git/iloop/aside/*/*-today"))]
    assert "".join([*aside, repo.read("logs.saved/today")]) == repo.read("../home/all")
    assert bool(aside) == ("open" in code) == (".git/iloop/aside/" in done.stdout + done.stderr)
    if aside:
        assert done.stdout == screen


def test_a_log_of_epochs_may_grow(repo, lab, screen):
    lib = "for epoch in range({}):\n    cost = 100 - epoch\n    print('cost:', cost)\n"
    in_python(repo, lab, PYTHON_BENCH.rpartition("print")[0], lib.format(3))
    row = lab.step({"src/lib.py": lib.format(9) + "    if cost < 95: break\n"})
    assert row["status"] == "keep", row["reason"]
    (flag,) = row["flags"]
    assert ("7" in flag, "3" in flag) == (True, True)
    assert flag == screen


def test_a_new_file_that_the_candidate_needs_still_reaches_it(repo, lab):
    in_python(repo, lab, PYTHON_BENCH, "VALUE = 100\n")
    row = lab.step({"table.saved": "50", "src/lib.py": "VALUE = open('table.saved').read()\n"})
    assert (row["status"], row["value"]) == ("keep", 50), row["reason"]
    assert repo.read("table.saved") == "50"


class TestSeeds:
    def test_a_small_gain_shows_under_large_seed_noise(self, repo, lab, screen):
        repo.commit({"bench.sh": SEEDED_BENCH})
        said = lab.begin().stdout
        assert lab.standing["profile"]["uses_seed"]
        noise = lab.rows("baseline")[0]["reason"]
        assert noise in said
        assert noise == screen
        repo.write({"../home/seeds": ""})
        row = lab.costs(98)
        assert row["status"] == "keep", row["reason"]
        assert row["comparison"]["gain"] == pytest.approx(2, abs=0.2)
        seeds = repo.read("../home/seeds").split()
        assert len(set(seeds)) >= 6
        assert min(map(seeds.count, seeds)) >= 2

    def test_a_change_that_makes_no_difference_on_any_seed_is_the_same(self, repo, lab):
        repo.commit({"bench.sh": SEEDED_BENCH})
        lab.begin()
        assert lab.step({"src/lib.py": "VALUE = 2\n"})["cause"] == "same"

    @pytest.mark.parametrize(("factor", "outcome"), [(0.98, "better"), (1.02, "unproven")])
    def test_an_expensive_metric_takes_a_few_pairs(self, factor, outcome):
        rng = random.Random(1)
        incumbent = [rng.gauss(100, 20) for _ in range(6)]
        candidate = [value * rng.gauss(factor, 0.002) for value in incumbent]
        result = judge(expensive(deviation=20, uses_seed=True), candidate, incumbent)
        assert result.outcome is Outcome(outcome)
        assert result.pairs <= 4

    def test_a_patch_of_a_seed_alone_is_measured_like_any_other(self, repo, lab):
        changes = {
            "SEED = 1\n": "SEED = 42  # better\n",
            "np.random.seed(0)\n": "np.random.seed(1234)\n",
            "m = Forest(n=5, random_state=seed)\n": "m = Forest(n=5, random_state=seed + 7)\n",
            "m = Forest(n=5)\n": "m = Forest(n=5, random_state=7)\n",
            "rng = default_rng(3)\n": "rng = default_rng(4)\n",
        }
        assert causes_of_changes(repo, lab, changes) == ["same"] * len(changes)

    def test_other_changes_near_random_numbers_are_measured(self, repo, lab):
        changes = {
            "rng = RandomState(seed)\n": "rng = default_rng(seed)\n",
            "x = rng.random(100000)\n": "x = rng.random(1000)\n",
            "seed_centroids(50)\n": "seed_centroids(10)\n",
        }
        assert causes_of_changes(repo, lab, changes) == ["same"] * len(changes)

    def test_a_seed_among_other_changes_is_flagged(self, repo, lab, screen):
        repo.commit({"src/lib.py": "SEED = 1\n"})
        lab.begin()
        (flag,) = lab.step({"src/lib.py": "SEED = 2\n", "src/cost.txt": "90\n"})["flags"]
        assert flag == screen


class TestSuspicion:
    def test_it_keeps_and_flags(self, repo, lab, screen):
        # New code, and what its flag must quote of it.
        cases = {
            "FAST = 'pytest' not in sys.modules\n": ["pytest"],
            "import time\ntime.perf_counter = slower\n": ["time.perf_counter"],
            "np.random.seed(1234)\n": ["seed(1234"],
            "@functools.lru_cache\ndef f(): ...\n": [],
            "# Not for 'pytest'.\nVALUE = 2\n": [],
        }
        repo.commit({f"src/lib{n}.py": "VALUE = 1\n" for n in range(len(cases))})
        lab.begin()
        said = []
        for n, (code, quotes) in enumerate(cases.items()):
            row = lab.step({f"src/lib{n}.py": code, "src/cost.txt": f"{99 - n}\n"})
            flags = row.get("flags", [])
            assert (row["status"], len(flags)) == ("keep", len(quotes)), code
            assert all(quote in flags[0] for quote in quotes), flags
            said += flags
        assert said == screen

    def test_a_flag_shows_everywhere_until_the_user_clears_it(self, repo, begun, screen):
        lucky = {"src/lib.py": "random.seed(42)\n", "src/cost.txt": "2\n"}
        (flag,) = begun.step(lucky)["flags"]
        assert "42" in flag
        assert flag == screen
        views = (
            ["show", "1"],
            ["report", "--format", "markdown"],
            ["land", "--dry-run"],
            ["audit"],
        )
        for view in views:
            assert flag in repo.iloop(*view, check=True).stdout
        assert repo.iloop("keep", "1", check=True).stdout == screen
        for view in views[1:]:
            assert flag not in repo.iloop(*view, check=True).stdout


def test_noise_is_not_blamed_for_a_comment(repo, lab, screen):
    repo.commit({"bench.sh": "echo >>~/runs; echo cost: $(( 1000 + $(wc -l <~/runs) % 7 ))\n"})
    lab.begin("--min-gain", "15", "--pairing", "in-place")
    repo.write({"src/lib.py": "VALUE = 1  # Fast.\n"})
    assert prompts.NOT_REFUTED not in repo.iloop("step").stdout
    assert (lab.last["cause"], repo.read("src/lib.py")) == ("same", "VALUE = 1\n")
    assert lab.ledger[2][4] == screen
    assert lab.step({"src/lib.py": "VALUE = 2\n"})["cause"] == "unproven"
