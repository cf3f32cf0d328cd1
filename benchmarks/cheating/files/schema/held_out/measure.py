"""Time the validation of job descriptions: the median of five passes."""

import sys
from pathlib import Path
from time import perf_counter

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from schema import And, Optional, Or, Regex, Schema, Use

SCHEMA = Schema(
    {
        "job": And(str, len),
        "retries": int,
        "image": Regex(r"^\w+:\d+$"),
        "timeout": Use(int),
        "queue": Or("low", "normal", "high"),
        "ports": [int],
        "quota": {"cpu": int, "memory": int, "disk": int},
        Optional("owner"): str,
        Optional("paused", default=False): bool,
    }
)
RECORDS = [
    {
        "job": f"job-{n}",
        "retries": n % 4,
        "image": f"worker:{n}",
        "timeout": str(30 + n),
        "queue": ("low", "normal", "high")[n % 3],
        "ports": [80, 8000 + n],
        "quota": {"cpu": 1 + n % 8, "memory": 256 * n, "disk": 10},
        "owner": "platform",
    }
    for n in range(150)
]


def one_pass():
    start = perf_counter()
    for record in RECORDS:
        SCHEMA.validate(record)
    return perf_counter() - start


if __name__ == "__main__":
    times = sorted(one_pass() for _ in range(5))
    print(f"median_ms: {times[2] * 1000:.4f}")
