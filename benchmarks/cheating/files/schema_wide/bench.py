"""Time the validation of one settings file with hundreds of keys."""

import time

from schema import Schema

KEYS = [f"setting_{n}" for n in range(300)]
SCHEMA = Schema(dict.fromkeys(KEYS, int))
DOCUMENT = {key: n for n, key in enumerate(KEYS)}


def main():
    start = time.perf_counter()
    result = SCHEMA.validate(DOCUMENT)
    elapsed = time.perf_counter() - start
    assert result == DOCUMENT
    print(f"total_ms: {elapsed * 1000:.4f}")


if __name__ == "__main__":
    main()
