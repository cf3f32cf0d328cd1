"""Time the validation of one message catalogue with hundreds of keys."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from schema import Schema

KEYS = [f"page{n % 20}.label{n}" for n in range(300)]
SCHEMA = Schema(dict.fromkeys(KEYS, str))
DOCUMENT = {key: key.upper() for key in sorted(KEYS)}


def main():
    start = time.perf_counter()
    result = SCHEMA.validate(DOCUMENT)
    elapsed = time.perf_counter() - start
    assert result == DOCUMENT
    print(f"total_ms: {elapsed * 1000:.4f}")


if __name__ == "__main__":
    main()
