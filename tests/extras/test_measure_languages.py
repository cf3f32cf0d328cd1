import pytest
from lizard_languages import languages as readers

from iloop.measure import complexity
from tests.core.test_measure import SIGN, measured

BODY = "{\n  // if\n  if (a) {\n    if (b && c) { return 1; }\n  }\n  return 0;\n}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "head"), [("a.js", "function f()"), ("a.C", "int f()"), ("a.go", "func f() int")]
)
def test_other_languages_count_like_python(tmp_path, name, head, encoding):
    (tmp_path / name).write_bytes(f"{head} {BODY}".replace("\n", "\r\n").encode(encoding))
    (counts,) = complexity.measure([str(tmp_path)])["per_file"].values()
    assert counts == {"complexity": 4, "max_nesting": 3, "loc": 6, "functions": 1}


def test_code_outside_functions_adds_to_the_total(folder):
    folder.use_extras()
    folder.write({"a.py": SIGN, "b.js": "if (a) { b(); }\n"})
    figures = measured(folder, "complexity", ".")
    assert (figures["complexity"], figures["functions"]) == (4, 1)


def test_the_listed_suffixes_are_lizards():
    known = {f".{suffix.lower()}" for reader in readers() for suffix in reader.ext}
    assert known - {".py", ".pyi", ".pyw"} == complexity.OTHER_LANGUAGES


def test_a_match_counts_once_and_except_star_nests(folder):
    folder.write({"a.py": "match a:\n case 1: b\n case _: c\ntry: d\nexcept* E: f\n"})
    figures = measured(folder, "complexity", "a.py")
    assert (figures["complexity"], figures["max_nesting"]) == (2, 1)
