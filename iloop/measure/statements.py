"""Splitting SQL text into statements, classifying each, and saying what is wrong with one."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iloop.system.errors import IloopError, Problem

# One piece of SQL: blanks, `-- note`, `/*`, `'it''s'`, `"name"`, a word, or any other character.
_COMMON = r"""
    (?P<blank> [\s\ufeff\u200b]+ ) | (?P<comment> --[^\n]* | /\* )
  | (?P<quoted> '[^']*(?:''[^']*)*' | "[^"]*(?:""[^"]*)*" | {} ) | \w[\w$]* | .
"""
# SQLite also quotes with `name` and [name].
_SQLITE = re.compile(_COMMON.format(r"`[^`]*` | \[[^\]]*\]"), re.VERBOSE | re.DOTALL)
# PostgreSQL also quotes with E'it\'s' and $tag$text$tag$.
_POSTGRES = re.compile(
    _COMMON.format(r"[eE]'(?:[^'\\]|\\.|'')*' | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"),
    re.VERBOSE | re.DOTALL,
)
# Matches tokens joined by spaces: `create unique index …`, `analyze`, `pragma main . optimize`.
_TUNING = re.compile(
    r"(create (unique )?index|(drop|alter) index|reindex|analy[sz]e|(create|drop|alter) statistics"
    r"|pragma (\w+ \. )?(optimize|analysis_limit))\b"
    r"|alter table [^,]* set statistics (- )?\d+$"
)
_SET_OPERATORS = {"union", "intersect", "except"}


@dataclass(frozen=True)
class Statement:
    text: str
    where: str
    tokens: tuple[str, ...]
    """Without comments and white space, and in lower case outside quotes."""

    @property
    def is_query(self) -> bool:
        return self.tokens[0] in ("select", "with", "values", "table", "(")

    @property
    def is_tuning(self) -> bool:
        """Whether it touches only indexes and statistics, which cannot store a query's result."""
        return bool(_TUNING.match(" ".join(self.tokens)))

    @property
    def is_wrapper(self) -> bool:
        """Whether it is the BEGIN or COMMIT that people put around a script."""
        return self.tokens[0] in ("begin", "start", "commit", "end")

    @property
    def is_ordered(self) -> bool:
        """Whether an ORDER BY applies to the whole result."""
        return _is_ordered(self.tokens)

    def error(self, kind: Problem, **facts: str) -> IloopError:
        return IloopError(kind, where=self.where, **facts)


def split(script: str, source: str, *, postgres: bool) -> list[Statement]:
    script = script.replace("\r\n", "\n").replace("\r", "\n")
    found: list[Statement] = []
    pieces: list[str] = []
    tokens: list[str] = []
    line = first_line = 1

    def end_statement() -> None:
        if tokens:
            text = "".join(pieces).strip()
            found.append(Statement(text, f"{source}, line {first_line}", tuple(tokens)))
        pieces.clear()
        tokens.clear()

    for piece, token in _scan(script, postgres):
        if token == ";" and _is_complete(tokens, postgres):
            end_statement()
            continue
        if token:
            if not tokens:
                first_line = line
            tokens.append(token)
        pieces.append(piece)
        line += piece.count("\n")
    end_statement()
    return found


def _scan(script: str, postgres: bool) -> Iterator[tuple[str, str]]:
    """Yield each piece's text to run and its token, which is "" for blanks and comments."""
    pattern = _POSTGRES if postgres else _SQLITE
    position = 0
    while match := pattern.match(script, position):
        end = match.end()
        if match[0] == "/*":
            end = _comment_end(script, position, nests=postgres)
        piece = script[position:end]
        position = end
        if match["blank"]:
            yield re.sub(r"[^\n\t]", " ", piece), ""
        elif postgres and piece.startswith("/*+"):  # A hint for the planner.
            yield piece, ""
        elif match["comment"]:
            yield "\n" * piece.count("\n") or " ", ""
        elif match["quoted"]:
            yield piece, piece
        else:
            yield piece, piece.lower()


def _comment_end(script: str, start: int, nests: bool) -> int:
    depth = 1
    marks = re.compile(r"/\*|\*/" if nests else r"\*/")
    for mark in marks.finditer(script, start + len("/*")):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(script)


def _is_complete(tokens: list[str], postgres: bool) -> bool:
    """Whether a semicolon after these tokens ends the statement. In a trigger's body it doesn't."""
    if not postgres:
        return sqlite3.complete_statement(" ".join(tokens) + ";")
    bodies = list(zip(tokens, tokens[1:])).count(("begin", "atomic"))
    # END closes both a function's body and a CASE.
    if bodies and bodies + tokens.count("case") > tokens.count("end"):
        return False
    return tokens.count("(") <= tokens.count(")")


def _is_ordered(tokens: Sequence[str]) -> bool:
    outer: list[str] = []  # The tokens with all brackets emptied.
    opening = []  # What is inside the brackets that the query opens with, if it does.
    depth = 0
    for token in tokens:
        if token == ")":
            depth -= 1
        if depth == 0:
            outer.append(token)
        elif outer == ["("]:
            opening.append(token)
        if token == "(":
            depth += 1
    if ("order", "by") in zip(outer, outer[1:]):
        return True
    # `(SELECT … ORDER BY x)` is ordered too, unless it is combined with another query.
    return bool(opening) and _SET_OPERATORS.isdisjoint(outer) and _is_ordered(opening)
