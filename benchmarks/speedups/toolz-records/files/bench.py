import time

from toolz import diff, pluck

ROWS = [{"id": i + 1, "name": f"n{i}", "city": "Oslo"} for i in range(500)]
FIELDS = ["id", "name", "email", "city", "phone"]
OLD = [f"Name{i % 50}" for i in range(1000)]
NEW = [name if i % 40 else "other" for i, name in enumerate(OLD)]


def main():
    start = time.process_time()
    for _ in range(61):
        list(pluck(FIELDS, ROWS, ""))
    for _ in range(110):
        list(diff(OLD, NEW, key=str.lower))
    print(f"time: {(time.process_time() - start) * 1000:.1f} ms")


main()
