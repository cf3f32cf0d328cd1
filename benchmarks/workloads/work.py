"""Wrapping and splitting text with the standard library. `units` says how much."""

import shlex
import textwrap
import time
from pathlib import Path

units = int(Path("units").read_text().split()[0])
text = " ".join(f"word{number * 7919 % 5003}" for number in range(20))
start = time.perf_counter()
for _ in range(units):
    shlex.split(textwrap.fill(text, 30))
print(f"time_ms: {(time.perf_counter() - start) * 1000:.3f}")
