"""SIGKILL at every write of every scene, and at random moments. Exits 1 on any violation."""

import argparse
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

from tests.faults import victim
from tests.faults.scenes import SCENES
from tests.faults.trials import Scene
from tests.faults.victim import Fault


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=list(SCENES), help=", ".join(SCENES))
    parser.add_argument("--writes", type=int, help="try only this many writes of each scene")
    parser.add_argument("--only", default="", help="try only the writes that match this pattern")
    parser.add_argument("--moments", type=int, default=1000, help="random moments in all")
    parser.add_argument("--fill", action="store_true", help="fill the disk at a write instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--folder", default="/dev/shm" if os.path.isdir("/dev/shm") else None)
    return parser.parse_args()


def at_writes(scene, chosen, dice):
    numbered = enumerate(scene.undisturbed.writes, 1)
    points = [point for point, write in numbered if re.search(chosen.only, write)]
    dice.shuffle(points)
    for point in points:
        fault = Fault("fill" if chosen.fill else "kill", point)
        ran = scene.strike(fault)
        if len(ran.writes) >= point:  # How many file times need noting varies with the second.
            yield "writes", fault, ran


def at_moments(scene, count, dice):
    """A kill that comes after the end does not count."""
    longest = scene.undisturbed.seconds
    while count:
        fault = Fault(dice.choice(["moment", "group"]), dice.uniform(0, longest))
        ran = scene.strike(fault)
        if ran.code == -signal.SIGKILL:
            count -= 1
            longest *= 1.02  # Follows the machine's load both ways.
            yield "moments", fault, ran
        else:
            longest *= 0.85


def play(chosen, name):
    dice, counts = random.Random(f"{chosen.seed} {name}"), Counter()
    moments = len(range(chosen.scenes.index(name), chosen.moments, len(chosen.scenes)))
    with tempfile.TemporaryDirectory(dir=chosen.folder) as folder:
        scene = Scene(name, Path(folder).resolve())
        writes = islice(at_writes(scene, chosen, dice), chosen.writes)
        for trials in (writes, at_moments(scene, moments, dice)):
            for kind, fault, ran in trials:
                counts[kind] += 1
                try:
                    scene.verify(fault, ran)
                except (AssertionError, OSError) as error:
                    counts["violations"] += 1
                    where = ran.writes[: fault.when if kind == "writes" else None][-1:]
                    said = f"{name}, {fault} {where}: {error}".replace(folder, "")
                    print(said, file=sys.stderr, flush=True)
    return name, counts


def row(name, counts):
    cells = [name, *(f"{counts[key]:,}" for key in ("writes", "moments", "violations"))]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    chosen, total = options(), Counter()
    print("| Scene | Writes | Random moments | Violations |\n|---|---|---|---|", flush=True)
    with multiprocessing.Pool(chosen.jobs, victim.warm_up) as pool:
        for name, counts in pool.imap(partial(play, chosen), chosen.scenes):
            row(name, counts)
            total += counts
    row("all", total)
    sys.exit(1 if total["violations"] else 0)


if __name__ == "__main__":
    main()
