"""The commands with which a project checks itself, from its CI and its manifests."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from iloop.record.project import Project
from iloop.system import files
from iloop.system.errors import IloopError

_CI_FILES = (
    ".github/workflows/*.y*ml",
    ".gitlab-ci.yml",
    ".circleci/config.yml",
    ".travis.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
)
_COMMAND_KEYS = ("run", "script", "command", "bash")
_CHECKS = re.compile(
    r"(?i)(?:\b|py|unit|next|type|c)(?:tests?|check)\b|lint\b|"
    r"\b(?:tox|nox|mypy|ruff|flake8|tsc|vet|clippy|rspec|jest|vitest|mocha|pre-commit|verify)\b"
)
# Steps that set up, report or ship, and the shell's own `test -f`.
_OTHER_STEPS = re.compile(
    r"(?i)^(?:#|(?:echo|export|cd|if|then|for|test|mkdir|cp|mv|rm|git|curl|wget|sudo)\b)|"
    r"\b(?:install|add|sync|publish|deploy|upload|release|push)\b"
)
_CANNOT_FAIL = re.compile(r"\|\|\s*(?:true|:|echo|exit 0)|--exit-zero|;\s*(?:true|exit 0)")
_EDITS_FILES = re.compile(
    r"--(?:fix|write|in-place|update[\w-]*)(?![\w-])|\bpre-commit\b|\b(?:jest|vitest)\b.* -u\b"
    r"|\b(?:ruff format|black|isort|cargo fmt|go fmt)\b(?!.*--(?:check|diff))|\bgofmt .*-w"
)
_VARIABLE = re.compile(r"\$\{?(\{|[A-Za-z_]\w*)")
_MAY_FAIL_KEYS = ("continue-on-error", "allow_failure", "continueOnError")
_FOLDER_KEYS = ("working-directory", "workingDirectory")
_DEFAULTS = ("defaults", "run")
_TARGETS = ("test", "check", "lint", "typecheck", "type-check")
_TARGET_RUNNERS = {
    r"make(?: -[jks]\S*)* (\w[\w-]*)(?![^ ])": "Makefile",
    r"just (\w[\w-]*)": "justfile",
    r"(?:npm|pnpm|yarn) (?:run |(?=test\b))(\w[\w:-]*)$": "package.json",
}
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun"}
_PYTHON_RUNNERS = {"uv.lock": "uv run ", "poetry.lock": "poetry run "}
_BY_FILE = {
    "scripts/test": "scripts/test",
    "Cargo.toml": "cargo test --no-fail-fast",
    "go.mod": "go test -v ./...",
    "pom.xml": "mvn test",
    "gradlew": "./gradlew test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
}
_SIGNS_OF_PYTEST = ("pytest.ini", "conftest.py", "test*.py", "test*/test*.py", "*/test*/test*.py")
_MOST_FROM_CI = 6
_LONGEST_COMMAND = 160


def find(project: Project) -> dict[str, str]:
    """Each command, with the file that it comes from. The likeliest come first."""
    from_manifests = _from_manifests(project.root)
    found = {line: source for line, source in from_manifests if _is_fit(project.root, line)}
    from_ci: dict[str, str] = {}
    for line, folder, source in _from_ci(project.top):
        place = Path(os.path.normpath(project.top / folder))
        relative = project.relative(place)
        if relative and place.is_dir() and _is_fit(place, line) and len(from_ci) < _MOST_FROM_CI:
            entering = "" if relative == "." else f"cd {shlex.quote(relative)} && "
            from_ci.setdefault(entering + line, source)
    return {**found, **from_ci}


def ci_scripts(project: Project) -> Iterator[tuple[str, str]]:
    """Each script of the workflows, with its folder as the project's root sees it."""
    for path in project.top.glob(_CI_FILES[0]):
        with suppress(yaml.YAMLError, RecursionError):
            for script, folder in _scripts(yaml.compose(_read(path), yaml.BaseLoader), set()):
                yield script, os.path.relpath(project.top / folder, project.root)


def _is_fit(folder: Path, command: str) -> bool:
    """A CI step may need a Makefile that an earlier step makes, or a variable that only CI has."""
    script = command
    for pattern, name in _TARGET_RUNNERS.items():
        if found := re.match(pattern, command):
            if found[1] not in (targets := _targets(folder, name)):
                return False
            script += f"\n{targets[found[1]]}"
    has_variables = all(name in os.environ for name in _VARIABLE.findall(command))
    is_harmful = _CANNOT_FAIL.search(script) or _EDITS_FILES.search(script)
    return has_variables and not is_harmful and len(command) <= _LONGEST_COMMAND


def _from_manifests(root: Path) -> Iterator[tuple[str, str]]:
    for name, command in _BY_FILE.items():
        if (root / name).exists():
            yield command, name
    manager = _first_present(root, _LOCK_FILES) or "npm"
    for name in _TARGETS:
        if name in _targets(root, "package.json"):
            yield f"{manager} run {name}".replace("npm run test", "npm test"), "package.json"
    for pattern in _SIGNS_OF_PYTEST:
        if sign := next(root.glob(pattern), None):
            yield f"{_first_present(root, _PYTHON_RUNNERS)}pytest -q", str(sign.relative_to(root))
            break
    for name, command in (("tox.ini", "tox"), ("noxfile.py", "nox")):
        if (root / name).exists():
            yield command, name
    for name, program in (("Makefile", "make"), ("justfile", "just")):
        targets = _targets(root, name)
        yield from ((f"{program} {target}", name) for target in _TARGETS if target in targets)


def _targets(root: Path, name: str) -> dict[str, str]:
    """What each target or script runs."""
    content = _read(root / name)
    if name != "package.json":
        return dict(re.findall(r"(?m)^([\w-]+) *:(?!:*=).*((?:\n[ \t].*)*)", content))
    with suppress(ValueError, AttributeError, TypeError):
        scripts = json.loads(content).get("scripts") or {}
        # `npm init` writes a test script that only fails.
        return {each: line for each, line in scripts.items() if "no test specified" not in line}
    return {}


def _from_ci(top: Path) -> Iterator[tuple[str, str, str]]:
    """Each line that checks something, with its folder and its file."""
    paths = [path for pattern in _CI_FILES for path in sorted(top.glob(pattern))]
    for path in sorted(paths, key=lambda path: not re.search("test|ci|check|build", path.stem)):
        with suppress(yaml.YAMLError, RecursionError):
            for script, folder in _scripts(yaml.compose(_read(path), yaml.BaseLoader), set()):
                for line in script.replace("\\\n", " ").splitlines():
                    line = " ".join(line.split())
                    if entering := re.match(r"cd ([^\s;&]+)(?: ?(?:&&|;) ?|$)", line):
                        folder, line = f"{folder}/{entering[1]}", line[entering.end() :]
                    if _CHECKS.search(line) and not _OTHER_STEPS.search(line):
                        yield line, folder, str(path.relative_to(top))


def _scripts(
    node: yaml.Node | None, seen: set[int], key: str = "", folder: str = "."
) -> Iterator[tuple[str, str]]:
    if node is None or id(node) in seen:  # An alias repeats a node.
        return
    seen.add(id(node))
    if isinstance(node, yaml.MappingNode):
        if any(_at(node, name) not in ("", "false") for name in _MAY_FAIL_KEYS):
            return
        own = (_at(node, *above, name) for above in ((), _DEFAULTS) for name in _FOLDER_KEYS)
        folder = next(filter(None, own), folder)
        for name, value in node.value:
            yield from _scripts(value, seen, str(name.value), folder)
    elif isinstance(node, yaml.SequenceNode):
        if key in _COMMAND_KEYS:  # The lines of one script, so a `cd` holds for the later ones.
            lines = [item.value for item in node.value if isinstance(item, yaml.ScalarNode)]
            yield "\n".join(lines), folder
        for item in node.value:
            yield from _scripts(item, seen, "", folder)
    elif key in _COMMAND_KEYS:
        yield node.value, folder


def _at(node: yaml.Node | None, *keys: str) -> str:
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        node = next((value for name, value in pairs if name.value == key), None)
    return node.value if isinstance(node, yaml.ScalarNode) else ""


def _first_present(root: Path, choices: dict[str, str]) -> str:
    return next((choice for pattern, choice in choices.items() if any(root.glob(pattern))), "")


def _read(path: Path) -> str:
    """These are only suggestions, so a file that cannot be read gives none."""
    with suppress(OSError, IloopError):
        return files.read_text(path).replace("\r\n", "\n")
    return ""
