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


def test_hyperfine(repo):
    repo.commit({"work.sh": "sleep 0.2\n"})
    said = begin(repo, "work.sh", "hyperfine -N --runs 2 'sh work.sh'")
    assert "s (lower is better)" in said
    assert "Read from hyperfine: Time (mean" in said
    slower = step(repo, {"work.sh": "sleep 1.5\n"})
    assert slower["status"] == "discard"
    # hyperfine has changed to seconds, so the figure that it prints is smaller.
    assert slower["value"] > repo.status["campaigns"][0]["best"]
    assert step(repo, {"work.sh": "exit 1\n"})["status"] == "crash"
    assert step(repo, {"work.sh": "sleep 0.01\n"})["status"] == "keep"
    assert f" {repo.status['campaigns'][0]['unit']} (lower is better)" in said


def test_pytest_benchmark(repo):
    def waiting(seconds):
        return {"shop.py": f"import time\n\ndef price():\n    time.sleep({seconds})\n"}

    benchmark = "import shop\n\ndef test_price(benchmark):\n"
    benchmark += "    benchmark.pedantic(shop.price, rounds=9)\n"
    repo.commit({**waiting(0.02), "test_shop.py": benchmark})
    said = begin(repo, "shop.py", "pytest -q -p no:xdist")
    assert "Baseline: median" in said
    assert "ms (lower is better)" in said
    # The header now says microseconds, so the figure that is printed is larger.
    faster = step(repo, waiting(0.0002))
    assert faster["status"] == "keep"
    assert faster["value"] < 10
    assert step(repo, waiting(0.05))["status"] == "discard"


def test_ruff(repo):
    repo.commit({"shop.py": "import os\nimport re\nimport sys\n"})
    said = begin(repo, "shop.py", "ruff check --no-cache --select F .")
    assert "Baseline: errors 3 (lower is better)" in said
    assert step(repo, {"shop.py": "import os\nimport re\n"})["value"] == 2
    # One syntax error hides every other finding.
    assert step(repo, {"shop.py": "import os\nimport re\nx = )\n"})["status"] == "crash"
    clean = step(repo, {"shop.py": "PRICE = 3\n"})
    assert (clean["status"], clean["best"]) == ("keep", 0)
    assert step(repo, {"shop.py": "import os\n"})["status"] == "discard"


@pytest.mark.parametrize(("flags", "verdict"), [([], "discard"), (["--minimize"], "keep")])
def test_coverage_is_maximized_unless_the_user_says_otherwise(repo, flags, verdict):
    repo.commit({"out.txt": (RECORDED / "coverage/report.stdout").read_bytes()})
    said = begin(repo, "out.txt", "cat out.txt", *flags)
    assert ("cover 70% (higher is better)" in said) == (not flags)
    assert ("a higher cover is usually better" in said) == bool(flags)
    fell = step(repo, {"out.txt": (RECORDED / "coverage/pytest.stdout").read_bytes()})
    assert (fell["status"], fell["value"]) == (verdict, 57)
    assert ("higher is better" in repo.iloop("status").stdout) == (not flags)


def test_unclear_output_is_refused_with_flags_that_work(repo):
    repo.commit({"out.txt": "parsed 120 files in 4.5 s\nwrote 3 reports in 0.2 s\n"})
    refused = repo.iloop("optimize", "faster", "--edit", "out.txt", "--metric", "cat out.txt")
    assert refused.returncode == 1
    assert "parsed 120 files in 4.5 s" in refused.stderr
    said = begin(repo, "out.txt", "cat out.txt", "--metric-regex", r"files in (\S+)")
    assert "4.5 s (lower is better)" in said
    faster = step(repo, {"out.txt": "parsed 120 files in 900 ms\nwrote 3 reports in 7 s\n"})
    assert (faster["status"], faster["value"]) == ("keep", 0.9)
