"""A rough count of the tests in source code, for when no run has given a true one."""

from __future__ import annotations

import re
from typing import NamedTuple

_TEST = re.compile(
    rb"(?m)^[ \t]*(?:(?:async )?def test|func Test|@Test\b|#\[(?:\w+::)?test\b"
    rb"|(?:await )?(?:t\.)?x?(?:it|test)(?:\.\w+)*[ \t]*[(`'\"])"
)
_SKIP = re.compile(
    rb"\bmark\.(?:skip|xfail)|\b(?:pytest|unittest|self)\.(?:skip|xfail|importorskip)|@skip"
    rb"|\bexpectedFailure\b|\bcollect_ignore|\b(?:it|test|describe|suite|t|this)\.(?:skip|Skip|todo"
    rb"|only|fail(?:s|ing)\b)|\bx(?:it|test|describe)\(|\b(?:skip|todo): *(?!false)\S"
    rb"|#\[ignore|@(?:Disabled|Ignore)\b"
)


class SourceCounts(NamedTuple):
    tests: int
    skips: int


def count(source: bytes) -> SourceCounts:
    return SourceCounts(len(_TEST.findall(source)), len(_SKIP.findall(source)))
