"""Time and peak memory of `iloop status` and `iloop report` on long campaigns."""

import statistics
import sys
import tempfile
from pathlib import Path

from tests.harness.history import grow
from tests.harness.install import index_settings
from tests.harness.lab import Lab
from tests.harness.user import Workspace

RUNS = 5
# A child's peak starts at its parent's size, so the parent has to be a small one.
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(space, *arguments):
    """The median seconds and the most megabytes, after a run that installs and warms up."""
    command = [sys.executable, "-S", "-c", METER, "sh", space.plugin / "bin/iloop", *arguments]
    runs = [space.run(*command, check=True).stdout.split() for _ in range(RUNS + 1)][1:]
    peak = max(int(size) for _, size in runs) * (1 if sys.platform == "darwin" else 1024)
    return f"{statistics.median(float(seconds) for seconds, _ in runs):.2f} s, {peak / 1e6:.0f} MB"


def main():
    print("| Experiments | `iloop status` | `iloop report` | `report.html` |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for experiments in (1000, 10_000):
            space = Workspace(Path(scratch, str(experiments)), Path(scratch, "home"))
            del space.env["ILOOP_PYTHON"]
            space.env.update(index_settings())
            space.git("init", "-q")
            Lab(space).begin()
            campaign = grow(space, "lab", experiments, parts=["read", "parse", "sort", "write"])
            status, report = measure(space, "status"), measure(space, "report")
            assert campaign.paths.chart.exists()
            size = campaign.paths.page.stat().st_size / 1e6
            print(f"| {experiments:,} | {status} | {report} | {size:.1f} MB |", flush=True)


if __name__ == "__main__":
    main()
