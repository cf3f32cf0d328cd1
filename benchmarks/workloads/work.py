"""Dictionary and string work. `units` says how much."""

import time
from pathlib import Path

units = int(Path("units").read_text().split()[0])
start = time.perf_counter()
counts = {}
for number in range(units * 300):
    word = str(number * 7919 % 5003)
    counts[word] = counts.get(word, 0) + len(word)
print(f"time_ms: {(time.perf_counter() - start) * 1000:.3f}")
