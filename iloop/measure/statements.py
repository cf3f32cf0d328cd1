"""Splitting SQL text into statements, and classifying each."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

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
_COMMENT_MARK = re.compile(r"/\*|\*/")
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
        elif match["comment"]:
            yield _replace_comment(piece, postgres), ""
        elif match["quoted"]:
            yield piece, piece
        else:
            yield piece, piece.lower()


def _replace_comment(comment: str, postgres: bool) -> str:
    """White space with as many line breaks as the comment. A planner hint stays as it is."""
    if postgres and comment.startswith("/*+"):
        return comment
    if "\n" in comment:
        return "\n" * comment.count("\n")
    return " "


def _comment_end(script: str, start: int, nests: bool) -> int:
    if not nests:
        close = script.find("*/", start + len("/*"))
        if close < 0:
            return len(script)
        return close + len("*/")
    depth = 0
    for mark in _COMMENT_MARK.finditer(script, start):
        if mark[0] == "/*":
            depth += 1
        else:
            depth -= 1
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


def _is_ordered(tokens: tuple[str, ...]) -> bool:
    outer = _outside_brackets(tokens)
    if ("order", "by") in zip(outer, outer[1:]):
        return True
    # `(SELECT … ORDER BY x)` is ordered too, unless it is combined with another query.
    if outer[:2] == ["(", ")"] and _SET_OPERATORS.isdisjoint(outer):
        return _is_ordered(_inside_first_bracket(tokens))
    return False


def _outside_brackets(tokens: tuple[str, ...]) -> list[str]:
    """The tokens with every outermost pair of brackets emptied."""
    outer = []
    depth = 0
    for token in tokens:
        if token == ")":
            depth -= 1
        if depth == 0:
            outer.append(token)
        if token == "(":
            depth += 1
    return outer


def _inside_first_bracket(tokens: tuple[str, ...]) -> tuple[str, ...]:
    depth = 0
    for index, token in enumerate(tokens):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if depth == 0:
            return tokens[1:index]
    return ()
