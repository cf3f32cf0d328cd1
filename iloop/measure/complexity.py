"""The complexity of source code: its branches, nesting depth, lines and functions."""

from __future__ import annotations

import ast
import codecs
import platform
import re
import warnings
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

from iloop.measure import paths
from iloop.system import dependencies
from iloop.system.errors import IloopError, Problem

# Node types are listed by name because older Pythons lack Match and TryStar.
_FUNCTIONS = {"FunctionDef", "AsyncFunctionDef"}
_BLOCKS = {*_FUNCTIONS, "If", "For", "AsyncFor", "While", "With", "AsyncWith"}
_BRANCHES = {*_BLOCKS, "IfExp", "ExceptHandler", "Assert", "comprehension", "Match"}
_LEVELS = {*_BLOCKS, "Try", "TryStar"}
_MAX_SHEBANG_LENGTH = 200

# Listed here so that a stray data file in a Python project does not make iloop install lizard.
_SUFFIXES = """
    c cbl cc cjs cob cobol cpp cs cxx dart erl es escript f f03 f08 f70 f90 f95 feature for
    fpp fs fsx ftn gd go gradle groovy gsh gvy gy h hh hpp hrl java js jsx kt kts lua m mjs
    ml mm pck php pkb pks pl plb pls pm r rb rs scala sol sql st svelte swift ts tsx ttcn
    ttcnpp twig vue zig
"""
OTHER_LANGUAGES = {f".{suffix}" for suffix in _SUFFIXES.split()}
_TOP_LEVEL = "*global*"  # lizard's name for the code outside all functions.


class _Counts(NamedTuple):
    complexity: int
    max_nesting: int
    loc: int
    functions: int


def measure(names: Sequence[str]) -> dict[str, Any]:
    per_file = {}
    for path in paths.files_in(names, skip=_is_tool_or_dependency):
        if _is_python(path):
            per_file[path.as_posix()] = _count_python(path)._asdict()
        elif path.suffix.lower() in OTHER_LANGUAGES:
            per_file[path.as_posix()] = _count_with_lizard(path)._asdict()
    if not per_file:
        raise IloopError(Problem.NO_SOURCE, names=list(names))
    counts = per_file.values()
    return {
        "complexity": sum(each["complexity"] for each in counts),
        "max_nesting": max(each["max_nesting"] for each in counts),
        "loc": sum(each["loc"] for each in counts),
        "functions": sum(each["functions"] for each in counts),
        "per_file": per_file,
    }


def _is_tool_or_dependency(path: Path) -> bool:
    is_virtualenv = path.is_dir() and (path / "pyvenv.cfg").exists()
    return path.name.startswith(".") or path.name == "node_modules" or is_virtualenv


def _is_python(path: Path) -> bool:
    if path.suffix:
        return path.suffix.lower() in (".py", ".pyi", ".pyw")
    with path.open("rb") as file:
        first_line = file.readline(_MAX_SHEBANG_LENGTH)
    # For example `#!/usr/bin/env python3`.
    return bool(re.match(rb"#!.*\bpython", first_line))


def _count_python(path: Path) -> _Counts:
    source, tree = _parse(path)
    branches = deepest = functions = 0
    pending = [(tree, 0)]  # A long elif chain would overflow a recursive walk.
    while pending:
        node, depth = pending.pop()
        kind = type(node).__name__
        if isinstance(node, ast.BoolOp):
            branches += len(node.values) - 1
        elif kind in _BRANCHES:
            branches += 1
        if kind in _FUNCTIONS:
            functions += 1
        if kind in _LEVELS:
            depth += 1
        deepest = max(deepest, depth)
        pending += [(child, depth) for child in ast.iter_child_nodes(node)]
    lines = [line.strip() for line in source.split("\n")]
    loc = len([line for line in lines if line and not line.startswith("#")])
    return _Counts(branches, deepest, loc, functions)


def _parse(path: Path) -> tuple[str, ast.AST]:
    data = path.read_bytes().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            source = decode_source(data)
            return source, ast.parse(source)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise IloopError(
            Problem.BAD_ENCODING, file=path, line=line, encoding=error.encoding
        ) from None
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError) as error:
        where = str(path)
        if isinstance(error, SyntaxError) and error.lineno:
            where += f", line {error.lineno}"
        version, why = platform.python_version(), getattr(error, "msg", error)
        raise IloopError(Problem.BAD_PYTHON, where=where, version=version, why=why) from None


def _count_with_lizard(path: Path) -> _Counts:
    dependencies.require("lizard")
    import lizard

    data = path.read_bytes()
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    source = re.sub(r"\r\n?", "\n", data.decode("utf-16" if is_utf_16 else "utf-8-sig", "replace"))
    analyzer = lizard.FileAnalyzer(lizard.get_extensions(["nd", "outside"]))
    report = analyzer.analyze_source_code(path.name, source)
    functions = [each for each in report.function_list if each.name != _TOP_LEVEL]
    top_level = [each for each in report.function_list if each.name == _TOP_LEVEL]
    # As in Python, a function is one branch and one level, and the top level is neither.
    branches = sum(each.cyclomatic_complexity for each in report.function_list) - len(top_level)
    depths = [each.max_nesting_depth + 1 for each in functions]
    depths += [each.max_nesting_depth for each in top_level]
    return _Counts(branches, max(depths, default=0), report.nloc, len(functions))
