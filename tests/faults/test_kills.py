"""Kills at chosen writes, and a seeded share of `python -m benchmarks.kills`."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.faults import trials, victim
from tests.faults.scenes import SCENES
from tests.harness.environment import CHECKOUT

JOURNAL = r"campaigns/lab/journal\.jsonl"
SOURCE = r"rename .*live/project/src/lib\.py"
STATE_FILE = r"rename .*iloop\.local\.md"
# For each scene, a write at which its command has done some of its work and not the rest.
MIDWAY = {
    "step-keep": "update-ref",
    "step-discard": SOURCE,
    "step-rework": JOURNAL,
    "stop-keep": r"ledger\.tsv",
    "stop-rework": STATE_FILE,
    "step-swapping": SOURCE,
    "needed-file": JOURNAL,
    "baseline": JOURNAL,
    "new-reference": JOURNAL,
    "new-metric": JOURNAL,
    "land": "update-ref",
}
BELONG_TOGETHER = {
    "stop-discard": STATE_FILE,
    "stop-last": r"remove .*(iloop\.local|last-state)\.md",
    "check": r"rmdir .*src/old",
    "restore": r"rename .*src/lib\.py",
    "land-elsewhere": r"update-ref|rename .*reference\.json",
}


@pytest.fixture(scope="module")
def apart():
    """Calls a function in a process of its own, since one with threads cannot safely fork."""
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, victim.warm_up) as pool:
        yield lambda *call, **options: pool.submit(*call, **options).result()


def sweep(*arguments, within=()):
    command = [*within, sys.executable, "-m", "benchmarks.kills", "--jobs", "1", *arguments]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [int(cell) for cell in done.stdout.splitlines()[-1].split("|")[2:4]]


def test_every_scene_has_a_chosen_write():
    assert {*MIDWAY, *BELONG_TOGETHER} == set(SCENES)


@pytest.mark.parametrize("scene", MIDWAY)
def test_a_kill_midway_loses_nothing(apart, scene, tmp_path):
    apart(trials.kill_at_writes, scene, MIDWAY[scene], tmp_path, most=1)


@pytest.mark.parametrize("scene", BELONG_TOGETHER)
def test_a_kill_between_two_writes_that_belong_together(apart, scene, tmp_path):
    apart(trials.kill_at_writes, scene, BELONG_TOGETHER[scene], tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("scene", SCENES)
def test_a_kill_at_a_random_write_or_moment_loses_nothing(scene):
    writes, moments = sweep(scene, "--writes", "1", "--moments", "1")
    assert writes and moments


@pytest.mark.parametrize(
    "scene",
    [
        "stop-keep",
        "restore",
        pytest.param("step-swapping", marks=pytest.mark.exhaustive),
        pytest.param("land-elsewhere", marks=pytest.mark.exhaustive),
    ],
)
def test_a_disk_that_fills_up_midway(scene, tmp_path):
    """On a real small disk where the system allows one, and else under a limit on file size."""
    mount = 'mount -t tmpfs -o size=8m small "$0" && exec "$@"'
    within = ["unshare", "-rm", "sh", "-c", mount, str(tmp_path)]
    if subprocess.run(["env", *within, "true"], capture_output=True).returncode:
        within = []
    share = ["--writes", "2", "--moments", "0"]
    writes, _ = sweep(scene, "--fill", "--folder", str(tmp_path), *share, within=within)
    assert writes
