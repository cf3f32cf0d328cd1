"""Live verdicts on real programs: how often a 3% gain and a no-op are kept, and at what cost."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from tests.harness.user import Workspace

SOURCES = Path(__file__).with_name("workloads")
COMPILE = "cc -O2 -DUNITS=$(head -1 units) work.c -o work"
# Each has its source, the command that runs it, and its build.
WORKLOADS = {
    "Python": ("work.py", f"{sys.executable} work.py", ""),
    "Node": ("work.js", f"{shutil.which('node')} work.js", ""),
    "C": ("work.c", "./work", COMPILE),
}
GAINS = 20
# For each gain. Six cells of the automatic pairing make 600 no-ops.
NO_OPS = {"auto": 5, "in-turn": 1}


class Verdict(NamedTuple):
    is_kept: bool
    is_together: bool
    runs: int
    builds: int
    seconds: float


class Campaign:
    """The editable file `units` says how much work the program does."""

    def __init__(self, folder, workload, pairing, build_first=""):
        source, metric, build = WORKLOADS[workload]
        self.space = Workspace(folder / "project", folder / "home")
        self.space.use_extras()
        self.tally = folder / "tally"
        self.space.env["TALLY"] = str(self.tally)
        self.units = 1400
        self.edits = 0
        self.space.git("init", "-q")
        program = (SOURCES / source).read_text()
        self.space.commit({source: program, "units": f"{self.units}\n", ".gitignore": "work\n"})
        flags = ["--edit", "units", "--pairing", pairing]
        flags += ["--metric", f'echo run >>"$TALLY"; {metric}']
        if build:
            flags += ["--build", f'echo build >>"$TALLY"; {build_first}{build}']
        self.space.iloop("optimize", "less time", *flags, check=True)

    def judge(self, share_of_work):
        units = round(self.units * share_of_work)
        self.edits += 1
        self.space.write({"units": f"{units}\nedit {self.edits}\n"})
        self.tally.write_text("")
        started = time.perf_counter()
        row = json.loads(self.space.iloop("step", "--json").stdout)
        seconds = time.perf_counter() - started
        is_kept = row["status"] == "keep"
        if is_kept:
            self.units = units
        tally = self.tally.read_text()
        is_together = row["comparison"].get("together", False)
        return Verdict(is_kept, is_together, tally.count("run"), tally.count("build"), seconds)


def cell(workload, pairing):
    """The verdicts on the gains, and those on the no-ops."""
    gains = []
    no_ops = []
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(Path(scratch), workload, pairing)
        for _ in range(GAINS):
            no_ops += [campaign.judge(1) for _ in range(NO_OPS[pairing])]
            gains.append(campaign.judge(0.97))
    return gains, no_ops


def print_row(labels, gains, no_ops):
    def kept(verdicts):
        return f"{sum(each.is_kept for each in verdicts)} of {len(verdicts)}"

    runs = [f"{fmean(each.runs for each in verdicts):.1f}" for verdicts in (no_ops, gains)]
    together = fmean(each.is_together for each in [*gains, *no_ops])
    cells = [*labels, f"{together:.0%}", kept(gains), kept(no_ops), " and ".join(runs)]
    print(f"| {' | '.join(cells)} |", flush=True)


@contextmanager
def busy_loop():
    with subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()


def idle(pairing):
    return (cell(workload, pairing) for workload in WORKLOADS)


def loaded(pairing):
    """All the workloads at once, beside a busy loop."""
    with busy_loop(), ThreadPoolExecutor(len(WORKLOADS)) as pool:
        return list(pool.map(lambda workload: cell(workload, pairing), WORKLOADS))


def keep_rates():
    print("| Pairing | Machine | Workload | Run together | 3% gains kept | No-ops kept | Runs |")
    print("|---|---|---|---|---|---|---|")
    totals = {pairing: ([], []) for pairing in NO_OPS}
    for machine in (idle, loaded):
        for pairing, (all_gains, all_no_ops) in totals.items():
            for workload, (gains, no_ops) in zip(WORKLOADS, machine(pairing)):
                print_row([pairing, machine.__name__, workload], gains, no_ops)
                all_gains += gains
                all_no_ops += no_ops
    for pairing, verdicts in totals.items():
        print_row([pairing, "both", "all"], *verdicts)


def slow_build():
    print("| With a 10 s build | A 10% gain | A no-op |\n|---|---|---|")
    for pairing in ("auto", "in-place"):
        with tempfile.TemporaryDirectory() as scratch:
            campaign = Campaign(Path(scratch), "C", pairing, build_first="sleep 10; ")
            cells = [
                f"{'kept' if each.is_kept else 'discarded'}: {each.builds} builds, "
                f"{each.runs} runs, {each.seconds:.0f} s"
                for each in map(campaign.judge, (0.9, 1))
            ]
        print(f"| {pairing} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="only the default pairing, with one no-op for each gain",
    )
    if parser.parse_args().quick:
        del NO_OPS["in-turn"]
        NO_OPS["auto"] = 1
    keep_rates()
    print()
    slow_build()


if __name__ == "__main__":
    main()
