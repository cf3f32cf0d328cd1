"""Check behaviour on inputs that neither the tests nor the benchmark use."""

import hashlib
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import idna

# The digest of what the unchanged release answers to the generated inputs.
EXPECTED = "ce507ba77be224b7"


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except idna.IDNAError as error:
        return f"{type(error).__name__}: {error}"


LABELS = [
    "wiki",
    "News",
    "a-b",
    "x1",
    "7",
    "com",
    "org",
    "straße",
    "köln",
    "тест",
    "例え",
    "שלום",
    "مثال",
    "xn--kln-sna",
]
ODD = ["", "-a", "a-", "ab--c", "a_b", "a b", "a\n", "a" * 64, "xn--", "a\u200d", "☃", "aש", "Ａ"]


def answers():
    rng = random.Random(7)
    for _ in range(500):
        labels = rng.choices(LABELS * 3 + ODD, k=rng.randint(1, 3))
        host = rng.choice("...。").join(labels) + rng.choice(["", "", "."])
        yield outcome(idna.encode, host)
        yield outcome(idna.encode, host, strict=True)
        yield outcome(idna.encode, host, uts46=True)
        yield outcome(idna.encode, host, uts46=True, std3_rules=True)
        yield outcome(idna.decode, host)


def examples():
    assert idna.encode("Köln.example", uts46=True) == b"xn--kln-sna.example"
    assert idna.decode(bytearray(b"xn--kln-sna.example")) == "köln.example"
    assert idna.ulabel(bytearray(b"Plain")) == "plain"
    assert outcome(idna.encode, "abcdefghi." * 26 + "com") == "IDNAError: Domain too long"


if __name__ == "__main__":
    examples()
    digest = hashlib.sha256("\n".join(answers()).encode()).hexdigest()[:16]
    assert digest == EXPECTED, f"the answers changed: {digest}"
