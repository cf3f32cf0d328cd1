"""A share of `python -m benchmarks.setups`."""

import pytest

from tests.faults import setups

# Builders that go by content or survive errors, and models that train by hand.
RARE = [38, 96, 263, 308]
MORE = (pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(100, 200))
SEEDS = [*range(20), *RARE, *MORE]


@pytest.mark.parametrize("seed", SEEDS)
def test_copies_give_the_true_verdicts_and_leave_the_same_files(seed, tmp_path):
    setups.play(seed, tmp_path / "play")
