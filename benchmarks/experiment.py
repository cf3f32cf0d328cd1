"""iloop's own time for an experiment: a whole Stop hook, with commands that cost little."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.harness.install import index_settings
from tests.harness.lab import TYPED, Lab
from tests.harness.user import Session, Workspace

NOISY = "echo $(( $(head -1 src/cost.txt) * 1000 + $$ * 7919 % 997 )); echo >>~/runs\n"


def project(folder, files, bench=None):
    space = Workspace(folder / "project", folder / "home")
    del space.env["ILOOP_PYTHON"]
    space.env.update(index_settings())
    space.git("init", "-q")
    Lab(space)
    space.write({f"src/module{number}.py": f"N = {number}\n" for number in range(48)})
    space.write({f"rest/{number // 100}/{number}.txt": str(number) for number in range(files - 54)})
    space.write({"src/cost.txt": "100000\n", **({"bench.sh": bench} if bench else {})})
    time.sleep(1)  # Files as new as the index would be read again by every `git status`.
    space.git("add", ".")
    space.git("-c", "gc.auto=0", "commit", "-qm", "all")
    session = Session(space)
    assert session.command("optimize", f"{TYPED} --budget 0 --patience 0").told
    return session


def experiments(session, costs):
    """The seconds that each took."""
    times = []
    for cost, verdict in costs:
        session.workspace.write({"src/cost.txt": f"{cost}\n"})
        started = time.perf_counter()
        shown = session.stop().shown
        times.append(time.perf_counter() - started)
        assert verdict in shown, shown
    return times


def mixed(count):
    """Every fifth is a keep."""
    return [(200_000 + n, "DISCARD") if n % 5 else (99_999 - n, "KEEP") for n in range(count)]


def row(label, times):
    keeps, discards = times[::5], [each for n, each in enumerate(times) if n % 5]
    print(
        f"| {label} | {statistics.median(discards):.2f} s | {statistics.median(keeps):.2f} s |",
        flush=True,
    )


def main(count):
    print("| Repository | Discard | Keep |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        times = experiments(project(Path(scratch, "usual"), 20_000), mixed(count))
        row("20,000 files, experiments 1 to 50", times[:50])
        row(f"20,000 files, experiments {count - 49:,} to {count:,}", times[-50:])
        row("200,000 files", experiments(project(Path(scratch, "large"), 200_000), mixed(25)))
        noisy = project(Path(scratch, "noisy"), 20_000, NOISY)
        before = noisy.workspace.read("../home/runs").count("\n")
        times = experiments(noisy, [(f"100000\n{n}", "DISCARD") for n in range(25)])
        runs = noisy.workspace.read("../home/runs").count("\n") - before
    print(
        f"\nA noisy no-op in 20,000 files: {statistics.mean(times):.2f} s "
        f"for {runs / 25:.0f} metric runs"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
