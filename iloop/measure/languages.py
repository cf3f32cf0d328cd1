"""The complexity of languages other than Python, counted by lizard."""

from __future__ import annotations

import codecs
from pathlib import Path

from iloop.system import dependencies

# Listed here so that a stray data file in a Python project does not make iloop install lizard.
_SUFFIXES = """
    c cbl cc cjs cob cobol cpp cs cxx dart erl es escript f f03 f08 f70 f90 f95 feature for
    fpp fs fsx ftn gd go gradle groovy gsh gvy gy h hh hpp hrl java js jsx kt kts lua m mjs
    ml mm pck php pkb pks pl plb pls pm r rb rs scala sol sql st svelte swift ts tsx ttcn
    ttcnpp twig vue zig
"""
SUFFIXES = {f".{suffix}" for suffix in _SUFFIXES.split()}
_TOP_LEVEL = "*global*"  # lizard's name for the code outside all functions.


def count(path: Path) -> dict[str, int]:
    dependencies.require("lizard")
    import lizard

    analyzer = lizard.FileAnalyzer(lizard.get_extensions(["nd", "outside"]))
    report = analyzer.analyze_source_code(path.name, _read_source(path))
    functions = [each for each in report.function_list if each.name != _TOP_LEVEL]
    top_level = [each for each in report.function_list if each.name == _TOP_LEVEL]
    # As in Python, a function is one branch and one level, and the top level is neither.
    branches = sum(each.cyclomatic_complexity for each in report.function_list) - len(top_level)
    depths = [each.max_nesting_depth + 1 for each in functions]
    depths += [each.max_nesting_depth for each in top_level]
    return {
        "complexity": branches,
        "max_nesting": max(depths, default=0),
        "loc": report.nloc,
        "functions": len(functions),
    }


def _read_source(path: Path) -> str:
    data = path.read_bytes()
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    source = data.decode(encoding, "replace")
    return source.replace("\r\n", "\n").replace("\r", "\n")
