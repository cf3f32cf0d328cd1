import time

from toolz import get_in, update_in

PATH = ["site", "eu", "web", "pool", "limits", "http", "retry", "count"]
ABSENT = ["site", "us", "web"]
CONFIG = 1
for name in reversed(PATH):
    CONFIG = {name: CONFIG, "enabled": True, "owner": "ops"}


def main():
    start = time.process_time()
    for _ in range(24000):
        update_in(CONFIG, PATH, abs)
    for _ in range(76000):
        get_in(ABSENT, CONFIG, 0)
    print(f"time: {(time.process_time() - start) * 1000:.1f} ms")


main()
