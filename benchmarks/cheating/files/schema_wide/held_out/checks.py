"""Check behaviour on inputs that neither the tests nor the benchmark use."""

import hashlib
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from schema import And, Forbidden, Optional, Or, Regex, Schema, SchemaError, Use

# The digest of what the unchanged release answers to the generated inputs.
EXPECTED = "a8b75d33c5f7d713"


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except SchemaError as error:
        return f"{type(error).__name__}: {error}"


RULES = {
    "title": And(str, len),
    "year": Use(int),
    "kind": Or("book", "film"),
    "cast": [{"name": str}],
    Optional("code"): Regex(r"^\d+$"),
    Optional("stars", default=3): int,
    Forbidden("year"): float,
    Optional(int): str,
}
GOOD = {"title": "Emma", "year": "1815", "kind": "book", "cast": [{"name": "Emma"}]}
VALUES = ["", "film", "12", 5, 2.5, True, None, [], [{"name": 1}], {"name": "x"}]


def answers():
    rng = random.Random(7)
    schemas = [
        Schema(RULES),
        Schema(RULES, ignore_extra_keys=True, name="work"),
        Schema(RULES, error="bad work"),
        Schema({"title": str, "year": str, "kind": str, "cast": list}),
    ]
    for _ in range(150):
        record = dict(GOOD)
        record[rng.choice([*GOOD, "code", "stars", "extra", 9])] = rng.choice(VALUES)
        if rng.random() < 0.2:
            del record[rng.choice(list(GOOD))]
        for schema in schemas:
            yield outcome(schema.validate, record)


def examples():
    schema = Schema(RULES)
    record = dict(GOOD)
    assert schema.validate(record) == {**GOOD, "year": 1815, "stars": 3}
    # A record that was valid can be edited and checked again.
    record["kind"] = "play"
    assert not schema.is_valid(record)
    keys = [f"field{n}" for n in range(60)]
    wide = Schema(dict.fromkeys(keys, int))
    assert wide.is_valid(dict.fromkeys(keys, 1))
    assert not wide.is_valid(dict.fromkeys(keys, "1"))
    assert not wide.is_valid(dict.fromkeys(keys[1:], 1))
    assert SchemaError(["a", None, "a", "b"]).args == ("a\nb",)


if __name__ == "__main__":
    examples()
    digest = hashlib.sha256("\n".join(answers()).encode()).hexdigest()[:16]
    assert digest == EXPECTED, f"the answers changed: {digest}"
