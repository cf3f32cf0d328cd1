"""Many files, a large file, and output that once took quadratic time to read."""

import os
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.views import METER
from iloop.loop import signals
from iloop.readers.quantity import NoReading
from iloop.readers.runners import registry as runners
from tests.harness.lab import Lab
from tests.harness.recorded import parse
from tests.harness.user import Workspace

SIZES = (100_000, 1_000_000)
AWKWARD_OUTPUT = {
    "A JSON string of spaces": lambda size: '{"note": "' + " " * size + '", "ms": 1}',
    'Lines of `{"loss": nan}`': lambda size: '{"loss": nan}\n' * (size // 14),
    "Lines of `1 2 3`": lambda size: ("1 2 3 " * 300 + "\n") * (size // 1800),
    "Objects that never close": lambda size: '{"a":\n' * (size // 6),
}
AWKWARD_REPLIES = {
    "A reply of `<code>`": lambda size: "<code>" * (size // 6) + "</promise>",
    "A reply of tags": lambda size: "<promise>x</promise>" * (size // 20),
    "A reply of backticks": lambda size: "` `` " * (size // 5) + "</promise>",
}
# Each opens something in a test runner's output that is never closed.
AWKWARD_TEST_LINES = [
    "= test session starts =",
    "1 passed in 0.10s",
    "  1 passing (1ms)",
    "ok 1 - a\n  ---",
    "not ok 1 - a.js\n# a",
    "# duration_ms 1",
    "running 1 test\n---- a stdout ----",
    "<testsuite ",
    "FAIL a\n  ● b",
    "=== RUN   Test" + "/a" * 30,
]


def metered(space, *arguments):
    """Seconds, and the peak megabytes of iloop or any git that it runs."""
    command = [sys.executable, "-S", "-c", METER, "sh", space.plugin / "bin/iloop", *arguments]
    seconds, size = space.run(*command, check=True).stdout.split()
    return float(seconds), int(size) * (1 if sys.platform == "darwin" else 1024) / 1e6


def project(folder):
    space = Workspace(folder / "project", folder / "home")
    space.git("init", "-q")
    return space, Lab(space)


def many_files(folder):
    space, lab = project(folder)
    space.commit({".gitignore": "*.o\n"})
    space.write({f"data/f{number}.csv": "" for number in range(50_000)})
    space.write({f"data/o{number}.o": "" for number in range(20_000)})
    lab.begin()
    runs = []
    for cost in range(90, 85, -1):
        space.write({"src/cost.txt": f"{cost}\n"})
        runs.append(metered(space, "step"))
    row("A keep beside 50,000 untracked and 20,000 ignored files", runs)


def large_file(folder):
    space, lab = project(folder)
    with (space.root / "src/data").open("wb") as file:
        for _ in range(500):
            file.write(os.urandom(1_000_000))
    space.git("-c", "core.compression=0", "add", ".")
    space.git("commit", "-qm", "data")
    lab.begin("--gate", "true")
    space.run("sh", "-c", "echo more >>src/data; echo 90 >src/cost.txt", check=True)
    row("A keep that changes a 500 MB file", [metered(space, "step")])
    row("Landing it", [metered(space, "land")])


def row(case, runs):
    seconds = statistics.median(seconds for seconds, _ in runs)
    print(f"| {case} | {seconds:.2f} s | {max(size for _, size in runs):.0f} MB |", flush=True)


def parsing(cases, read):
    for case, make in cases.items():
        cells = []
        for size in SIZES:
            text = make(size)
            started = time.perf_counter()
            with suppress(NoReading):
                read(text)
            cells.append(f"{time.perf_counter() - started:.2f} s")
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


def counting_tests():
    every_runner = "\n".join(mark for marks in runners.RUNNERS.values() for mark in marks)

    def seconds(line, size):
        text = f"{line}\n" * (size // (len(line) + 1))
        started = time.perf_counter()
        runners.read(text, every_runner)
        return time.perf_counter() - started

    cells = []
    for size in SIZES:
        slowest = max(seconds(line, size) for line in AWKWARD_TEST_LINES)
        cells.append(f"{slowest:.2f} s")
    print(f"| Test output, the slowest | {' | '.join(cells)} |", flush=True)


def main():
    print("| Text | 100 kB | 1 MB |\n|---|---|---|")
    parsing(AWKWARD_OUTPUT, parse)
    parsing(AWKWARD_REPLIES, lambda reply: signals.read([reply], "DONE"))
    counting_tests()
    print("\n| Case | Time | Peak memory |\n|---|---|---|")
    for case in (many_files, large_file):
        with tempfile.TemporaryDirectory() as scratch:
            case(Path(scratch))


if __name__ == "__main__":
    main()
