"""`iloop compare` beside hyperfine, which gets the same wall time: 1% differences, and no-ops."""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

from benchmarks.pairing import SOURCES, WORKLOADS, busy_loop
from tests.harness.user import Workspace

SECONDS_A_RUN = 0.2
# Like iloop, hyperfine may call 1% of no-ops different.
Z_99 = 2.576


class Project:
    """The file `units` says how much work the program does."""

    def __init__(self, folder, workload):
        source, self.command, self.build = WORKLOADS[workload]
        self.folder = folder
        self.space = Workspace(folder / "project", folder / "home")
        self.space.use_extras()
        self.space.git("init", "-q")
        self.space.commit({source: (SOURCES / source).read_text(), ".gitignore": "work\n"})
        self.units = 1400
        for _ in range(2):  # A runtime that compiles as it goes gets faster with more work.
            run, longer = map(self._least_seconds, (self.units, 2 * self.units))
            a_unit = (longer - run) / self.units
            self.units += round((SECONDS_A_RUN - run) / a_unit)
        self.space.commit({"units": f"{self.units}\nold\n"})
        # A step of a fifth is easy to measure, and is then scaled down.
        step = self.units // 5
        self.one_percent = round(step / -self._compare(self.units + step)["gain"])

    def _least_seconds(self, units):
        self.space.write({"units": f"{units}\n"})
        self.space.run("sh", "-c", self.build, check=True)
        return min(self._hyperfine(10, self.space.root)[0]["times"])

    def _hyperfine(self, runs, *folders):
        report = self.folder / "hyperfine.json"
        lines = [f"cd {folder} && {self.command}" for folder in folders]
        options = ["--warmup", "1", "--runs", str(runs), "--export-json", report]
        subprocess.run(["hyperfine", *options, *lines], check=True, capture_output=True)
        return json.loads(report.read_text())["results"]

    def _compare(self, units):
        self.space.write({"units": f"{units}\nnew\n"})
        build = ["--build", self.build] if self.build else []
        done = self.space.iloop("compare", "--json", *build, "--", self.command, check=True)
        found = json.loads(done.stdout)
        details = {key: found[key] for key in ("old", "gain", "interval", "pairs", "notes")}
        print(units - self.units, details, file=sys.stderr, flush=True)
        return found

    def by_iloop(self, units):
        """The outcome, and the seconds that it took."""
        began = time.perf_counter()
        return self._compare(units)["outcome"], time.perf_counter() - began

    def by_hyperfine(self, units, seconds):
        """Its means differ by more than their standard errors allow."""
        folders = [self.folder / "a", self.folder / "b"]
        for folder, amount in zip(folders, (self.units, units)):
            shutil.copytree(self.space.root, folder, dirs_exist_ok=True, ignore=lambda *_: [".git"])
            (folder / "units").write_text(f"{amount}\n")
            subprocess.run(self.build, shell=True, cwd=folder, check=True)
        a_run = self._hyperfine(2, folders[0])[0]["mean"]
        runs = max(round(seconds / 2 / a_run), 2)
        old, new = self._hyperfine(runs, *folders)
        error = math.hypot(old["stddev"], new["stddev"]) / math.sqrt(runs)
        if abs(old["mean"] - new["mean"]) <= Z_99 * error:
            return "unproven"
        return "better" if new["mean"] < old["mean"] else "worse"


def trials(project, differences, no_ops):
    """Each is the truth, iloop's outcome, hyperfine's, and the seconds that either had."""
    truths = [("better", "worse")[number % 2] for number in range(differences)] + ["same"] * no_ops
    for truth in truths:
        units = project.units + {"better": -1, "same": 0, "worse": 1}[truth] * project.one_percent
        outcome, seconds = project.by_iloop(units)
        yield truth, outcome, truth != "same" and project.by_hyperfine(units, seconds), seconds


def print_row(labels, results):
    real = [each for each in results if each[0] != "same"]
    no_ops = [each for each in results if each[0] == "same"]
    found = [f"{sum(each[0] == each[tool] for each in real)} of {len(real)}" for tool in (1, 2)]
    false = f"{sum(each[1] in ('better', 'worse') for each in no_ops)} of {len(no_ops)}"
    seconds = f"{fmean(each[3] for each in real):.0f} s"
    print(f"| {' | '.join([*labels, *found, false, seconds])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--differences", type=int, default=10, help="for each row")
    parser.add_argument("--no-ops", type=int, default=20, help="for each row")
    parser.add_argument("rows", nargs="*", help="such as idle-Node; by default all")
    chosen = parser.parse_args()
    columns = ["1% found by iloop", "by hyperfine", "No-ops that iloop called different"]
    print(f"| Machine | Workload | {' | '.join(columns)} | Time |\n{'|---' * 6}|")
    everything = []
    for machine in ("idle", "loaded"):
        for workload in WORKLOADS:
            if chosen.rows and f"{machine}-{workload}" not in chosen.rows:
                continue
            with tempfile.TemporaryDirectory() as scratch:
                project = Project(Path(scratch), workload)
                with busy_loop() if machine == "loaded" else nullcontext():
                    results = list(trials(project, chosen.differences, chosen.no_ops))
            print_row([machine, workload], results)
            everything += results
    print_row(["both", "all"], everything)


if __name__ == "__main__":
    main()
