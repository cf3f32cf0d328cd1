"""A seeded night of troubles under `iloop run`, on the real host: soak [ROUNDS [SEED]]"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.soak import Night
from tests.harness import network


def main(rounds=300, seed=0):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, network.loopback_only():
        night = Night(Path(scratch).resolve(), seed, rounds)
        night.live()
    minutes = (time.monotonic() - started) / 60
    total = len(night.names)
    print(f"{total} rounds in {minutes:.0f} minutes, all accounted for; no process is left.")
    for name, count in Counter(night.names).most_common():
        print(f"{count:5} {name}")
    for at in (1, total // 10, total // 2, total):
        memory = night.megabytes[at - 1]
        print(f"Round {at}: iloop holds {memory:.1f} MB and {night.open_files[at - 1]} open files")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
