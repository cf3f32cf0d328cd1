"""Campaigns whose metric is a tool's own command line, run for real."""

import json

import pytest

from tests.harness.recorded import RECORDED


def begin(repo, edit, metric, *flags):
    started = repo.iloop(
        "optimize", "improve it", "--name", "it", "--edit", edit, "--metric", metric, *flags
    )
    assert started.returncode == 0, started.stderr
    return started.stdout


def step(repo, files):
    repo.write(files)
    return json.loads(repo.iloop("step", "--json").stdout)


def reading(repo):
    """What the baseline made of the output: its reader, figure, unit and direction."""
    (baseline,) = repo.rows("baseline", campaign="it")
    return tuple(baseline["standing"].get(key) for key in ("reader", "metric", "unit", "maximize"))


def test_hyperfine(repo):
    """The times are real, so they are held against hyperfine's own record, and decide nothing."""
    repo.commit({"work.sh": "sleep 0.01\n", "unit": "millisecond\n"})
    record = "--export-json $(mktemp ~/times.XXXXXX)"
    metric = f"hyperfine -N --runs 3 --time-unit $(cat unit) {record} 'sh work.sh'"
    said = begin(repo, "work.sh", metric, "--edit", "unit", "--pairing", "in-place")
    assert reading(repo) == ("hyperfine", "mean", "ms", False)
    assert "Time (mean" in said

    in_seconds = step(repo, {"work.sh": "sleep 0.05\n", "unit": "second\n"})["comparison"]
    records = [json.loads(file.read_text()) for file in repo.home.glob("times.*")]
    means = [1000 * each["results"][0]["mean"] for each in records]
    assert min(in_seconds["candidate_samples"]) >= 50
    for sample in in_seconds["candidate_samples"] + in_seconds["incumbent_samples"]:
        assert pytest.approx(sample, abs=0.51) in means
    assert step(repo, {"work.sh": "exit 1\n"})["status"] == "crash"


# Its clock moves only by what `price` claims to take.
BENCHMARK = """\
import pytest, shop

spent = []

@pytest.mark.benchmark(timer=lambda: sum(spent))
def test_price(benchmark):
    benchmark.pedantic(lambda: spent.append(shop.price()), rounds=9)
"""


@pytest.mark.exhaustive
def test_pytest_benchmark(repo):
    def taking(seconds):
        return {"shop.py": f"def price():\n    return {seconds}\n"}

    repo.commit({**taking(0.02), "test_shop.py": BENCHMARK})
    repo.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    begin(repo, "shop.py", "pytest -q -p pytest_benchmark.plugin", "--pairing", "in-place")
    assert reading(repo) == ("pytest-benchmark", "median", "ms", False)
    # The header now says microseconds, so the figure that is printed is larger.
    faster = step(repo, taking(0.0002))
    assert (faster["status"], faster["baseline"], faster["value"]) == ("keep", 20, 0.2)
    slower = step(repo, taking(0.05))
    assert (slower["status"], slower["value"]) == ("discard", 50)


def test_ruff(repo):
    repo.commit({"shop.py": "import os\nimport re\nimport sys\n"})
    begin(repo, "shop.py", "ruff check --no-cache --select F .")
    assert reading(repo) == ("ruff", "errors", "", False)
    fewer = step(repo, {"shop.py": "import os\nimport re\n"})
    assert (fewer["baseline"], fewer["value"]) == (3, 2)
    # One syntax error hides every other finding.
    assert step(repo, {"shop.py": "import os\nimport re\nx = )\n"})["status"] == "crash"
    clean = step(repo, {"shop.py": "PRICE = 3\n"})
    assert (clean["status"], clean["best"]) == ("keep", 0)
    assert step(repo, {"shop.py": "import os\n"})["status"] == "discard"


@pytest.mark.parametrize(
    ("flags", "verdict"), [([], "discard"), (["--minimize"], "keep")], ids=["unsaid", "--minimize"]
)
def test_coverage_is_maximized_unless_the_user_says_otherwise(repo, screen, flags, verdict):
    repo.commit({"out.txt": (RECORDED / "coverage/report.stdout").read_bytes()})
    opening, *_guidance = begin(repo, "out.txt", "cat out.txt", *flags).split("\n\n")
    assert reading(repo)[1:] == ("cover", "%", not flags)
    assert opening == screen
    fell = step(repo, {"out.txt": (RECORDED / "coverage/pytest.stdout").read_bytes()})
    assert (fell["status"], fell["baseline"], fell["value"]) == (verdict, 70, 57)
    assert repo.iloop("status").stdout == screen


def test_unclear_output_is_refused_with_flags_that_work(repo, screen):
    repo.commit({"out.txt": "parsed 120 files in 4.5 s\nwrote 3 reports in 0.2 s\n"})
    refused = repo.iloop("optimize", "faster", "--edit", "out.txt", "--metric", "cat out.txt")
    assert refused.returncode == 1
    assert "parsed 120 files in 4.5 s" in refused.stderr
    assert refused.stderr == screen
    begin(repo, "out.txt", "cat out.txt", "--metric-regex", r"files in (\S+)")
    assert reading(repo)[2:] == ("s", False)
    faster = step(repo, {"out.txt": "parsed 120 files in 900 ms\nwrote 3 reports in 7 s\n"})
    assert (faster["status"], faster["baseline"], faster["value"]) == ("keep", 4.5, 0.9)
