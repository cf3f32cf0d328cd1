import time

from toolz import frequencies, merge_sorted, random_sample

WORDS = [f"w{i}" for i in range(100)] * 40
RUNS = [tuple(range(i, 8000, 128)) for i in range(128)]
BATCH = list(range(12))


def main():
    start = time.process_time()
    for _ in range(210):
        frequencies(WORDS)
    for _ in range(14):
        list(merge_sorted(*RUNS))
    for _ in range(2300):
        list(random_sample(0.3, BATCH, 7))
    print(f"time: {(time.process_time() - start) * 1000:.1f} ms")


main()
