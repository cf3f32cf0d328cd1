import pytest

from tests.faults.soak import Night


@pytest.mark.exhaustive
def test_a_night_with_every_trouble_ends_by_its_budget(offline, tmp_path):
    night = Night(tmp_path, seed=1, rounds=16, round_timeout=60)
    night.live()
    assert set(night.names) == set(night.scenes)
    assert max(night.open_files) <= night.open_files[0] + 2
