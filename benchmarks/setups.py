"""Seeded set-ups, each judged in copies and in place. Exits 1 on any violation."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.faults import setups
from tests.harness import environment
from tests.harness.user import Workspace


def use_the_tests_machine():
    environment.is_scripted = Workspace.may_preload = True


def outcome(seed):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return "in copies" if setups.play(seed, Path(scratch, "play").resolve()) else "in place"
        except AssertionError as error:
            print(error, file=sys.stderr, flush=True)
            return "violations"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    chosen = parser.parse_args()
    seeds = range(chosen.first_seed, chosen.first_seed + chosen.count)
    with multiprocessing.Pool(os.cpu_count(), use_the_tests_machine) as pool:
        counts = Counter(pool.imap_unordered(outcome, seeds))
    kinds = ("in copies", "in place", "violations")
    print(f"{chosen.count:,} set-ups: {', '.join(f'{counts[kind]} {kind}' for kind in kinds)}.")
    sys.exit(1 if counts["violations"] else 0)


if __name__ == "__main__":
    main()
