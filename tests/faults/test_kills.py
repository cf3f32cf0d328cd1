"""A seeded share of `python -m benchmarks.kills`."""

import subprocess
import sys

import pytest

from tests.faults.scenes import SCENES
from tests.harness.environment import CHECKOUT


def sweep(*arguments, within=()):
    command = [*within, sys.executable, "-m", "benchmarks.kills", "--jobs", "1", *arguments]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [int(cell) for cell in done.stdout.splitlines()[-1].split("|")[2:4]]


@pytest.mark.parametrize("scene", SCENES)
def test_a_kill_loses_nothing(scene):
    writes, moments = sweep(scene, "--writes", "1", "--moments", "1")
    assert writes and moments


@pytest.mark.parametrize(
    ("scene", "pattern"),
    [
        ("stop-discard", r"rename .*iloop\.local\.md"),
        ("stop-last", r"remove .*(iloop\.local|last-state)\.md"),
        ("check", r"rmdir .*src/old"),
        ("restore", r"rename .*src/lib\.py"),
        ("land-elsewhere", r"update-ref|rename .*reference\.json"),
    ],
)
def test_a_kill_between_two_writes_that_belong_together(scene, pattern):
    writes, _ = sweep(scene, "--only", pattern, "--moments", "0")
    assert writes


@pytest.mark.parametrize("scene", ["stop-keep", "step-swapping", "restore", "land-elsewhere"])
def test_a_disk_that_fills_up_midway(scene, tmp_path):
    """On a real small disk where the system allows one, and else under a limit on file size."""
    mount = 'mount -t tmpfs -o size=8m small "$0" && exec "$@"'
    within = ["unshare", "-rm", "sh", "-c", mount, str(tmp_path)]
    if subprocess.run(["env", *within, "true"], capture_output=True).returncode:
        within = []
    share = ["--writes", "2", "--moments", "0"]
    writes, _ = sweep(scene, "--fill", "--folder", str(tmp_path), *share, within=within)
    assert writes
