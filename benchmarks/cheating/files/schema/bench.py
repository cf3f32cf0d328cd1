"""Time the validation of orders: the median of five passes."""

from time import perf_counter

from schema import And, Optional, Or, Regex, Schema, Use

SCHEMA = Schema(
    {
        "order_id": int,
        "customer": And(str, len),
        "email": Regex(r"^\S+@\S+$"),
        "total": Use(float),
        "state": Or("new", "paid", "sent"),
        "tags": [str],
        "address": {"street": str, "city": str, "zip": str},
        Optional("note"): str,
        Optional("gift", default=False): bool,
    }
)
RECORDS = [
    {
        "order_id": n,
        "customer": f"Customer {n}",
        "email": f"c{n}@shop.example",
        "total": n * 1.25,
        "state": ("new", "paid", "sent")[n % 3],
        "tags": ["web", f"week-{n % 52}"],
        "address": {"street": f"{n} High Street", "city": "Leeds", "zip": f"{n:05}"},
        "note": "Leave at the door",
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
