"""Telling a check's own files (tests, scripts, configuration) from the code that it checks.

These patterns only choose which versions a check is run on, and what a reviewer is told. Nothing
is accepted or refused by them alone. Nothing here does I/O.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from iloop.system import text
from iloop.tree import globs
from iloop.tree.globs import Globs

_EXPECTED_RESULTS = [
    "spec/",
    "__snapshots__/",
    "__mocks__/",
    "*.golden",
    "*.expected",
    "expected*",
]
_CONFIGURATION = [
    "mypy.ini",
    ".mypy.ini",
    "pyrightconfig.json",
    "ruff.toml",
    ".ruff.toml",
    ".flake8",
    "pylintrc",
    ".pylintrc",
    "tsconfig*.json",
    "eslint.config.*",
    ".eslintrc*",
    ".eslintignore",
    "biome.json*",
    "bunfig.toml",
    ".golangci.*",
    "clippy.toml",
    ".clippy.toml",
    ".cargo/config*",
    "nextest.toml",
    ".rubocop.yml",
    ".pre-commit-config.yaml",
    ".github/workflows/",
]
_BUILD_FILES = {"make": ("Makefile", "GNUmakefile", "makefile"), "just": ("justfile", "Justfile")}

# Words that stand before the script in a command, as in `uv run python -u check.py`.
_BEFORE_SCRIPT = re.compile(
    r"(?:\S*/)?(?:(?:ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl|php|tsx|ts-node|deno|bun"
    r"|uv|poetry|npx|run|exec|env|time|timeout|if|then|do|!|\d+[smh]?)|\w+=.*|-.*|\$[({]?\w+[)}]?"
)
_NAMED_AS_A_CHECK = re.compile(
    r"(?i)(?<![a-z])(?:checks?|(?:run_?)?tests?|verify|lint|validate|smoke|ci)(?![a-z])"
)
# A command whose output is looked at is what is being checked: `app.py | diff - expected`.
_IS_EXAMINED = re.compile(r"\|(?!\s*(?:tail|tee|cat)\b)|(?<![\d&])>(?!\s*/dev/null|&)|\$\(.*\s")
_CONFIGURATION_FLAG = re.compile(
    r"(?:\s-[cp]|make -f|--config[\w-]*|--rcfile|--project)[ =]([\w./-]+)"
)
_CONFIGURATION_SUFFIXES = (".ini", ".cfg", ".toml", ".json", ".yml", ".yaml", ".js", ".mk")
_OWN_FOLDER = re.compile(r"""\$\(dirname [^)]*\)|\$\{0%/\*\}|\$\{?\w+\}?(?="?/)|["']""")
_MOST_SCRIPTS = 200

# The parts of a file that belong to the checks, where the rest belongs to the code.
_RUST_TESTS = re.compile(r"(?m)^#\[cfg\(test\)\]\s*(?:pub )?mod \w+ \{(?s:.*?)^\}\n?")
_TOOL_SECTION = re.compile(
    r"(?m)^\[+(?:tool[.:]|workspace\.)?"
    r"(?:pytest|mypy|ruff|coverage|pyright|pylint|flake8|tox|ty|lints)\b"
    r".*\n(?:(?!\[+[\w\"]).*\n?)*"
)
_SCRIPT_KEYS = ("scripts", "jest", "mocha", "ava", "nyc", "c8", "eslintConfig", "eslintIgnore")
_MANIFESTS = ("package.json", "pyproject.toml", "setup.cfg", "Cargo.toml")

_SUPPRESSION = re.compile(
    r"(?i)\btype: *ignore|# *(?:mypy|pyright|ruff|pylint|flake8|ty|pyre): *[\w-]+"
    r"|/\* *eslint [\w@/-]+|#!?\[expect\("
    r"|\bnoqa\b|\bno_type_check\b|@ts-(?:ignore|nocheck|expect-error)|\beslint-disable[\w-]*"
    r"|\bbiome-ignore|#!?\[allow\(|\bnolint\b|@SuppressWarnings|\bpragma: no cover"
    r"|\b(?:istanbul|c8|v8) ignore|\b(?:rubocop:|shellcheck )disable"
)
_UNTYPED = re.compile(r"(?:\bas|:|->) (?:any|Any)\b")
_COMPARISON = re.compile(
    r"(?i)==|!=|_(?:eq|ne)\b|equal|\.to\w+\(|\.(?:same|is|match)\(|raises|throws|panic|assertIn"
    r"|\bwant\b|\bexpected\b|\b(?:diff|cmp|grep)\b"
)
# A stub passes a test that asks only whether something is there, or of what type it is.
_EXISTENCE = re.compile(
    r"\b(?:typeof|hasattr|callable|isinstance|instanceof|toBe(?:Defined|InstanceOf|TypeOf))\b"
    r"|\btype\(|!==? *(?:None|null|undefined|nil)\b"
)
_PROSE = (".md", ".rst", ".txt")

# Gives what a file has held, at the start and today.
Texts = Callable[[str], list[str]]


class CheckFiles:
    def __init__(self, commands: Iterable[str], texts: Texts) -> None:
        self._usual = Globs([*_EXPECTED_RESULTS, *_CONFIGURATION])
        self._texts = texts
        self._scripts: set[str] = set()
        for command in commands:
            self.follow(command, "", is_own_line=True)

    def __contains__(self, path: str) -> bool:
        is_usual = globs.is_test_or_configuration(path) or path.rpartition("../")[2] in self._usual
        return is_usual or path in self._scripts

    def follow(self, script: str, folder: str, *, is_own_line: bool = False) -> None:
        """Add the scripts that a command or a script runs, and those that these run in turn."""
        for path in _paths_run(script, folder, is_own_line=is_own_line):
            if path not in self._scripts and len(self._scripts) < _MOST_SCRIPTS:
                self._scripts.add(path)
                for content in self._texts(path):
                    self.follow(_commands_in(path, content), posixpath.dirname(path))


def _commands_in(path: str, content: str) -> str:
    if path.endswith("package.json"):
        scripts = _json_object(content).get("scripts")
        return "\n".join(map(str, scripts.values())) if isinstance(scripts, dict) else ""
    is_shell = path.endswith((".sh", ".bash", ".mk")) or "." not in posixpath.basename(path)
    return content if is_shell else ""


def _paths_run(script: str, folder: str, *, is_own_line: bool) -> Iterator[str]:
    """The paths that a script may run. Most of these guesses will not exist."""
    folders = {"", folder}
    for statement in re.split(r"&&|\|\||[;\n]", _OWN_FOLDER.sub("", script)):
        words = statement.lstrip("\t @-({").split()
        program = next((word for word in words if not _BEFORE_SCRIPT.fullmatch(word)), "")
        names = [*_BUILD_FILES.get(program, ())]
        names += ["package.json"] if program in ("npm", "pnpm", "yarn") else []
        named = _CONFIGURATION_FLAG.findall(statement)
        names += [name for name in named if name.endswith(_CONFIGURATION_SUFFIXES)]
        if words[1:] and (program == "cd" or "-C" in words[:-1]):
            folders.add(words[words.index("-C") + 1 if "-C" in words[:-1] else -1])
        gives_verdict = not _IS_EXAMINED.search(statement) and (
            is_own_line or program.endswith((".sh", ".bash"))
        )
        if program and (gives_verdict or _NAMED_AS_A_CHECK.search(program)):
            names.append(f"{program.replace('.', '/')}.py" if "-m" in words else program)
        for name in names:
            yield from (posixpath.normpath(f"{each or '.'}/{name}") for each in folders)


def is_build_file(path: str) -> bool:
    """It lists the code's own files, so today's cannot build the start's code."""
    return any(posixpath.basename(path) in names for names in _BUILD_FILES.values())


def is_shared(path: str) -> bool:
    """Whether a file may hold both code and checks, as a manifest or a Rust module does."""
    is_module = path.endswith(".rs") and not globs.is_test_or_configuration(path)
    return is_module or posixpath.basename(path) in _MANIFESTS


def combined(path: str, code: str, checks: str) -> str:
    """One version of a shared file, with another version's checks in it."""
    if path.endswith(".json"):
        ours, theirs = _json_object(code), _json_object(checks)
        mixed = {key: value for key, value in ours.items() if key not in _SCRIPT_KEYS}
        mixed.update((key, theirs[key]) for key in _SCRIPT_KEYS if key in theirs)
        return code if mixed == ours else json.dumps(mixed, indent=2)
    part = _RUST_TESTS if path.endswith(".rs") else _TOOL_SECTION
    wanted = [each.strip() for each in part.findall(checks)]
    if wanted == [each.strip() for each in part.findall(code)]:
        return code
    return "\n".join([part.sub("", code), *wanted, ""])


def _json_object(content: str) -> dict[str, object]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def added_suppressions(files: dict[str, tuple[str, str]]) -> list[str]:
    """Such as `type: ignore in a.py`. `files` has the old and the new text of each."""
    return _added(_SUPPRESSION, files)


def added_untyped(files: dict[str, tuple[str, str]]) -> list[str]:
    return _added(_UNTYPED, files)


def compares_a_result(old: str, new: str) -> bool:
    """Whether a test file has gained a line that holds some result to an expected one."""
    added = set(new.splitlines()) - set(old.splitlines())
    return any(_COMPARISON.search(line) and not _EXISTENCE.search(line) for line in added)


def _added(pattern: re.Pattern[str], files: dict[str, tuple[str, str]]) -> list[str]:
    """The marks that were added. One that has only moved to another file is not new."""
    more: Counter[str] = Counter()
    places: dict[str, list[str]] = {}
    for path, texts in files.items():
        if not path.endswith(_PROSE):
            old, new = (Counter(pattern.findall(each)) for each in texts)
            more.update(new)
            more.subtract(old)
            for mark in new - old:
                places.setdefault(mark, []).append(path)
    return [f"`{mark}` in {text.some(places[mark], 3)}" for mark in +more]
