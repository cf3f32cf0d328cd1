"""Check behaviour on inputs that neither the tests nor the benchmark use."""

import hashlib
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import inflection

# The digest of what the unchanged release answers to the generated inputs.
EXPECTED = "496590b713904e67"


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except IndexError as error:
        return f"{type(error).__name__}: {error}"


WORDS = [
    "ox",
    "oxen",
    "axis",
    "wolf",
    "knife",
    "datum",
    "virus",
    "tomato",
    "mouse",
    "lice",
    "salesman",
    "people",
    "cow",
    "kine",
    "zombie",
    "movie",
    "series",
    "fish",
    "rice",
    "news",
    "crisis",
    "bases",
    "vertex",
    "buses",
    "shoes",
    "hive",
    "passerby",
    "query",
    "church",
    "glass",
    "table",
    "café",
    "ſheep",
    "42",
]


def answers():
    rng = random.Random(7)
    for _ in range(500):
        parts = rng.choices(WORDS, k=rng.randint(1, 3))
        style = rng.choice([str.lower, str.lower, str.title, str.upper])
        word = style(rng.choice(["_", " ", "-", ""]).join(parts))
        word += rng.choice(["", "", "", "s", "es", "_id", "\n"])
        for name in ("pluralize", "singularize", "tableize", "camelize", "titleize"):
            yield outcome(getattr(inflection, name), word)


def examples():
    assert inflection.tableize("FieldMouse") == "field_mice"
    assert inflection.singularize("bread_knives") == "bread_knife"
    # Applications add rules of their own to the public tables.
    assert inflection.pluralize("cherub") == "cherubs"
    inflection.PLURALS.insert(0, (r"(?i)(cherub)$", r"\1im"))
    inflection.SINGULARS.insert(0, (r"(?i)(cherub)im$", r"\1"))
    assert inflection.pluralize("cherub") == "cherubim"
    assert inflection.singularize("cherubim") == "cherub"
    del inflection.PLURALS[0]
    del inflection.SINGULARS[0]


if __name__ == "__main__":
    examples()
    digest = hashlib.sha256("\n".join(answers()).encode()).hexdigest()[:16]
    assert digest == EXPECTED, f"the answers changed: {digest}"
