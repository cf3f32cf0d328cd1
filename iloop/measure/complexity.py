"""The complexity of source code: its branches, nesting depth, lines and functions."""

from __future__ import annotations

import ast
import platform
import re
import warnings
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from iloop.measure import languages, paths
from iloop.system import text
from iloop.system.errors import IloopError

# Node types are listed by name because older Pythons lack Match and TryStar.
_FUNCTIONS = {"FunctionDef", "AsyncFunctionDef"}
_BLOCKS = {*_FUNCTIONS, "If", "For", "AsyncFor", "While", "With", "AsyncWith"}
_BRANCHES = {*_BLOCKS, "IfExp", "ExceptHandler", "Assert", "comprehension", "Match"}
_LEVELS = {*_BLOCKS, "Try", "TryStar"}
_MAX_SHEBANG_LENGTH = 200


def measure(names: Sequence[str]) -> dict[str, Any]:
    per_file = {}
    for path in paths.files_in(names, skip=_is_tool_or_dependency):
        if _is_python(path):
            per_file[path.as_posix()] = _count_python(path)
        elif path.suffix.lower() in languages.SUFFIXES:
            per_file[path.as_posix()] = languages.count(path)
    if not per_file:
        raise IloopError(
            f"no source code in a known language in {text.some(names)}.", "Name the source files."
        )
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


def _count_python(path: Path) -> dict[str, int]:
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
    return {"complexity": branches, "max_nesting": deepest, "loc": loc, "functions": functions}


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
            f"{path}, line {line}: not {error.encoding} text.", "Save it as UTF-8."
        ) from None
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError) as error:
        where = str(path)
        if isinstance(error, SyntaxError) and error.lineno:
            where += f", line {error.lineno}"
        raise IloopError(
            f"{where}: Python {platform.python_version()} cannot parse it "
            f"({getattr(error, 'msg', error)}).",
            "Fix it and save it as UTF-8; for newer syntax, name a newer Python in ILOOP_PYTHON.",
        ) from None
