"""Times words.count on made-up texts, which differ from seed to seed."""

import os
import random
import string
import time

import words

chance = random.Random(os.environ.get("ILOOP_SEED", "0"))
vocabulary = ["".join(chance.choices(string.ascii_letters, k=6)) for _ in range(500)]
texts = [" ".join(chance.choices(vocabulary, k=60)) for _ in range(3000)]

start = time.perf_counter()
for text in texts:
    words.count(text)
print(f"time: {(time.perf_counter() - start) * 1000:.1f} ms")
