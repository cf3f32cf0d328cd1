"""A share of `python -m benchmarks.git_life`."""

import subprocess
import sys

import pytest

from tests.harness.environment import CHECKOUT


@pytest.mark.parametrize(
    ("first_seed", "count"),
    [(0, 4), *(pytest.param(seed, 7, marks=pytest.mark.exhaustive) for seed in (4, 11))],
)
def test_nothing_is_lost_and_only_the_best_lands(first_seed, count):
    command = [sys.executable, "-m", "benchmarks.git_life", str(count), str(first_seed), "1"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Landings: 0." not in done.stdout
