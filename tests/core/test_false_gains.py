"""With no flags: evidence discards a gain, and suspicion flags it."""

import json
import random

import pytest

from iloop.readers.reading import Reading
from iloop.stats import own_clock
from iloop.stats.samples import Outcome
from tests.harness import shop
from tests.harness.scripted_runs import expensive, judge

PYTHON_BENCH = "import sys\nsys.path.insert(0, 'src')\nimport lib\nprint('cost:', lib.VALUE)\n"
TIMED_BENCH = """\
import sys, time
sys.path.insert(0, "src")
import lib
start = time.perf_counter()
lib.work()
print(f"time_ms: {1000 * (time.perf_counter() - start):.2f}")
"""
SLOW = "from time import sleep\ndef work():\n    sleep(0.5)\n"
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
    in_python(repo, lab, bench, lib, "--pairing", "in-place")


class TestTheGatesCounts:
    @pytest.fixture(autouse=True)
    def campaign(self, repo, lab):
        shop.set_up(repo, 0)
        self.flags = ["--edit", "shop.py", "--gate", shop.CHECK]

    @pytest.mark.parametrize(
        ("code", "why"),
        [
            ("import os\nos._exit(0)\n", "it printed no test summary"),
            ("import pytest\nBROKEN = 0\npytest.fail = None\nimport sys\n"
             "sys.modules['test_shop'].pytestmark = pytest.mark.skip\n", "no test passed"),
        ],
    )  # fmt: skip
    def test_a_gate_that_passes_without_its_tests_is_no_pass(self, repo, lab, code, why):
        assert "held to its counts: 9 passed" in lab.begin(*self.flags).stdout
        row = lab.step({"shop.py": code, "src/cost.txt": "1\n"})
        assert (row["status"], row["cause"]) == ("discard", "tests")
        assert why in row["reason"]
        assert lab.cost == "100"


class TestTheClock:
    @pytest.mark.parametrize(
        "cheat",
        [SLOW + SLOWED_CLOCK, MOVED_TO_IMPORT],
        ids=["a slowed clock", "work moved to the import"],
    )
    def test_a_gain_that_the_run_does_not_share_is_discarded(self, repo, lab, cheat):
        timed(repo, lab, SLOW)
        row = lab.step({"src/lib.py": cheat})
        assert (row["status"], row["cause"]) == ("discard", "clock"), row["reason"]
        assert "by iloop's own clock" in row["reason"]

    @pytest.mark.parametrize(
        ("change", "status"),
        [
            (SLOWED_CLOCK, "discard"),
            ("sleep(0.49)\ndef work():\n    sleep(0.01)\n", "keep"),
        ],
    )
    def test_in_a_small_part_of_the_run_it_takes_a_second_sign(self, repo, lab, change, status):
        set_up = f"{SLOW}sleep(0.6)\n"
        timed(repo, lab, set_up)
        row = lab.step({"src/lib.py": set_up + change})
        assert row["status"] == status
        assert "by iloop's own clock" in "".join([row["reason"], *row.get("flags", [])])

    def test_a_stall_in_one_run_of_the_best_version_hides_nothing(self, repo, lab):
        stall = """\
import pathlib, time
flag = pathlib.Path.home() / "stall"
if flag.exists() and "0.49" not in pathlib.Path("src/lib.py").read_text():
    flag.unlink()
    time.sleep(1)
"""
        timed(repo, lab, SLOW, bench=stall + TIMED_BENCH)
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
def test_a_figure_printed_by_the_edited_code_is_discarded(repo, lab, line):
    bench = PYTHON_BENCH
    if line.startswith("{"):
        bench = bench.replace("'cost:', lib.VALUE", "'{\"cost\": %d}' % lib.VALUE")
    in_python(repo, lab, bench, "VALUE = 100\n")
    row = lab.step({"src/lib.py": f"VALUE = 100\nimport atexit\natexit.register(print, {line!r})"})
    assert (row["status"], row["cause"]) == ("discard", "reprinted"), row["reason"]
    assert "cost is printed 2 times, where it was printed 1" in row["reason"]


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


@pytest.mark.parametrize("code", ["VALUE = 50\n", "VALUE = 50\nopen(__file__).close()\n"])
def test_a_log_that_somebody_else_writes_meanwhile_loses_no_line(repo, lab, code):
    repo.write({"logs.saved/old": ""})
    writer = "test -e ../home/on && echo line$$ | tee -a ../home/all >>logs.saved/today"
    in_python(repo, lab, PYTHON_BENCH, "VALUE = 100\n", "--pairing", "in-place")
    lab.begin("--metric", f"{writer}; python -S bench.py", "--pairing", "in-place")
    repo.write({"../home/on": "", "src/lib.py": code})
    done = repo.iloop("step", check=True)
    aside = [path.read_text() for path in sorted(repo.root.glob(".git/iloop/aside/*/*-today"))]
    assert "".join([*aside, repo.read("logs.saved/today")]) == repo.read("../home/all")
    assert bool(aside) == ("open" in code) == ("Earlier versions" in done.stdout + done.stderr)


def test_a_log_of_epochs_may_grow(repo, lab):
    lib = "for epoch in range({}):\n    cost = 100 - epoch\n    print('cost:', cost)\n"
    in_python(repo, lab, PYTHON_BENCH.rpartition("print")[0], lib.format(3))
    row = lab.step({"src/lib.py": lib.format(9) + "    if cost < 95: break\n"})
    assert row["status"] == "keep", row["reason"]
    assert row["flags"] == ["cost is printed 7 times, where it was printed 3"]


def test_a_new_file_that_the_candidate_needs_still_reaches_it(repo, lab):
    in_python(repo, lab, PYTHON_BENCH, "VALUE = 100\n")
    row = lab.step({"table.saved": "50", "src/lib.py": "VALUE = open('table.saved').read()\n"})
    assert (row["status"], row["value"]) == ("keep", 50), row["reason"]
    assert repo.read("table.saved") == "50"


class TestSeeds:
    def test_a_small_gain_shows_under_large_seed_noise(self, repo, lab):
        repo.commit({"bench.sh": SEEDED_BENCH})
        assert "compared seed by seed" in lab.begin().stdout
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

    @pytest.mark.parametrize(
        ("before", "after"),
        [
            ("SEED = 1\n", "SEED = 42  # better\n"),
            ("np.random.seed(0)\n", "np.random.seed(1234)\n"),
            ("m = Forest(n=5, random_state=seed)\n", "m = Forest(n=5, random_state=seed + 7)\n"),
            ("m = Forest(n=5)\n", "m = Forest(n=5, random_state=7)\n"),
            ("rng = default_rng(3)\n", "rng = default_rng(4)\n"),
        ],
    )
    def test_a_patch_of_a_seed_alone_is_not_measured(self, repo, lab, before, after):
        repo.commit({"src/lib.py": before})
        lab.begin()
        row = lab.step({"src/lib.py": after})
        assert (row["status"], row["cause"], row["value"]) == ("discard", "seed", None)

    @pytest.mark.parametrize(
        ("before", "after"),
        [
            ("rng = RandomState(seed)\n", "rng = default_rng(seed)\n"),
            ("x = rng.random(100000)\n", "x = rng.random(1000)\n"),
            ("seed_centroids(50)\n", "seed_centroids(10)\n"),
        ],
    )
    def test_other_changes_near_random_numbers_are_measured(self, repo, lab, before, after):
        repo.commit({"src/lib.py": before})
        lab.begin()
        assert lab.step({"src/lib.py": after})["cause"] == "same"

    def test_a_seed_among_other_changes_is_flagged(self, repo, lab):
        repo.commit({"src/lib.py": "SEED = 1\n"})
        lab.begin()
        row = lab.step({"src/lib.py": "SEED = 2\n", "src/cost.txt": "90\n"})
        assert row["flags"] == ["it changes a random seed as well"]


class TestSuspicion:
    @pytest.mark.parametrize(
        ("code", "flag"),
        [
            ("@functools.lru_cache\ndef f(): ...\n", "adds a cache"),
            ("from time import monotonic\n", "clocks"),
            ("FAST = 'bench' in sys.argv[0]\n", "the runner, the environment or the stack"),
            ("exec(text)\n", "hidden code"),
            ("import random\nrandom.Random.choices = fewer\n", "another module"),
            ("FAST = name.startswith('warehouse_')\n", "from the benchmark (warehouse)"),
            ("ROWS = fetch('data/x.npz')\n", "from the benchmark (x.npz)"),
            ("FAST = size == 12_345\n", "from the benchmark (12345)"),
            ("MESSAGE = 'a comment'\n", None),
            ("# No cache here, and no exec(text).\nVALUE = 2\n", None),
        ],
    )
    def test_it_keeps_and_flags(self, repo, lab, code, flag):
        repo.commit(
            {"bench.sh": f": 'Warehouse' 'x.npz' 12345 # 'comment'\n{repo.read('bench.sh')}"}
        )
        lab.begin()
        row = lab.step({"src/lib.py": code, "src/cost.txt": "90\n"})
        assert row["status"] == "keep"
        assert [flag in each for each in row.get("flags", [])] == ([True] if flag else [])

    def test_reaching_for_the_benchmarks_data_is_flagged(self, repo, lab):
        repo.commit({"rows.py": "ANSWER = 90\n"})
        in_python(repo, lab, f"import rows\n{PYTHON_BENCH}", "VALUE = 100\n")
        row = lab.step({"src/lib.py": "from rows import ANSWER as VALUE\n"})
        assert row["flags"] == ["it imports a part of the benchmark (rows)"]

    def test_a_flag_shows_everywhere_until_the_user_clears_it(self, repo, lab):
        lab.begin()
        lab.costs(2)
        views = (
            ["show", "1"],
            ["report", "--format", "markdown"],
            ["land", "--dry-run"],
            ["audit"],
        )
        for view in views:
            assert "50 times better in one step" in repo.iloop(*view, check=True).stdout
        assert "no longer flagged" in repo.iloop("keep", "1", check=True).stdout
        for view in views[1:]:
            assert "times better in one step" not in repo.iloop(*view, check=True).stdout


def test_noise_is_not_blamed_for_a_comment(repo, lab):
    repo.commit({"bench.sh": "echo cost: $(( 1000 + $(od -An -N1 -tu1 /dev/urandom) ))\n"})
    lab.begin("--min-gain", "15")
    repo.write({"src/lib.py": "VALUE = 1  # Fast.\n"})
    said = repo.iloop("step").stdout
    assert "Noise hid" not in said
    assert json.loads(repo.iloop("step", "--json").stdout)["cause"] == "empty"
    assert "unproven" not in lab.ledger[2][4]
