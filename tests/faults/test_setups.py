"""A share of `python -m benchmarks.setups`."""

import pytest

from tests.faults import setups

SEEDS = [*range(20), *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(20, 100))]


@pytest.mark.parametrize("seed", SEEDS)
def test_copies_give_the_true_verdicts_and_leave_the_same_files(seed, tmp_path):
    setups.play(seed, tmp_path / "play")
