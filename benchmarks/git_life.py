"""Seeded sequences of a user's git life beside a campaign: git_life [COUNT [FIRST SEED [JOBS]]]"""

import os
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.faults import victim
from tests.faults.git_life import Life

LENGTH = 12


def sequence(seed):
    """Returns how many landings made commits, and the story of a violation if there was one."""
    with tempfile.TemporaryDirectory() as scratch:
        life = Life(Path(scratch).resolve(), seed)
        try:
            life.live(LENGTH)
        except Exception:
            return life.landings, "\n".join([f"Seed {seed}:", *life.log, traceback.format_exc()])
    return life.landings, ""


def main(count=5000, first=0, jobs=0):
    landings = 0
    violations = 0
    with ProcessPoolExecutor(jobs or os.cpu_count(), initializer=victim.warm_up) as pool:
        for landed, violation in pool.map(sequence, range(first, first + count)):
            landings += landed
            if violation:
                violations += 1
                print(violation, file=sys.stderr, flush=True)
    print(f"Sequences: {count}. Landings: {landings}. Violations: {violations}.")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
