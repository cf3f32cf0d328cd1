"""What a campaign's commands mention: files, and signs of what no trial run could safely show."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from iloop.evaluate.footprint import Footprint
from iloop.optimize.campaign.bindings import Bindings
from iloop.record import layout
from iloop.record.project import Project
from iloop.system import text
from iloop.system.process import shell_lines
from iloop.tree import scope

# These commands name the files that they measure, which must stay editable.
_SUBJECTS = re.compile(r"\biloop measure (?:complexity|size|sql)\b[^;&|]*")
_LARGEST = 5_000_000

_INSTALLS = re.compile(
    r"\b(?:pip3?|uv|poetry|pdm|npm|pnpm|yarn|cargo|go|gem|make|cmake|mvn|maturin|setup\.py)\b"
    r"[^;&|\n]*[ ](?:--)?(?:install|develop|sync|ci)(?![\w./-])"
)
_INSTALLS_IN_PROJECT = re.compile(
    r"\b(?:npm|pnpm|yarn) (?:ci|install)\b(?![^;&|\n]*(?: -g|--global))|\buv sync\b"
    r"|(?<![\w/.-])\.?venv/bin/(?:python3? -m )?pip3? install\b"
)
_ELSEWHERE = re.compile(r"(?<![\w./-])(?:docker(?:-compose)?|podman|kubectl|ssh|sbatch|srun)\s")
_SHARED = re.compile(
    r"(?i)\b(?:localhost|127\.0\.0\.1|port|socket|curl|wget|flock|taskset"
    r"|cuda|gpus?|nvidia|postgres\w*|psql|mysql|redis|mongo\w*)\b|/tmp/|/dev/shm/|\$HOME/|~/"
)
# `/tmp/out`, `~/out`, `../out`, `$OUT` or `${HOME}/out`.
_PATH = re.compile(r"(?<![\w./-])(?:(?:~|\.\.)?/|\$\{?\w+\}?)[\w./@+-]{0,200}")
_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
_UV = re.compile(r"\buv (?:run|sync)\b[^;&|\n]*")
_UV_ENVIRONMENT = re.compile(r"UV_PROJECT_ENVIRONMENT=[\"']?([^\s\"']+)")
_COMMENT = re.compile(r"(?m)^\s*(?:#|//).*")

# Where a text is from, the text, and whether all of it is run by a shell.
_Text = tuple[str, str, bool]


class Named(NamedTuple):
    inside: list[str]
    """Scripts and small text files in the work tree, and folders of it above the project."""
    outside: list[str]


def find(commands: Iterable[str], project: Project) -> Named:
    inside = set()
    outside = set()
    spelling = project.spelling()
    lines = (_SUBJECTS.sub("", command) for command in commands)
    for guess in chain.from_iterable(map(shell_lines.named_paths, lines)):
        file = Path(os.path.normpath(project.root / os.path.expanduser(guess)))
        path = project.relative(file)
        if path and path.startswith("../") and os.path.isdir(file):
            if not project.root.is_relative_to(file):
                inside.add(f"{spelling.of(path)}/")
        elif _is_small_text(file):
            target = scope.real_path(project, str(file))
            inside.update(spelling.of(each) for each in (path, target) if each)
            if not target and not str(file).startswith(shell_lines.SYSTEM_FOLDERS):
                outside.add(path or str(file))
    return Named(sorted(inside), sorted(outside))


def metric_scripts(bindings: Bindings, project: Project) -> dict[str, str]:
    """The text of the files that the metric names."""
    scripts = find([bindings.metric], project)
    paths = [path for path in scripts.inside if (project.root / path).is_file()]
    return {path: (project.root / path).read_text(errors="replace") for path in paths}


def shell_texts(bindings: Bindings, project: Project) -> list[str]:
    """The build, the metric, and the shell scripts that they name."""
    texts = _texts(bindings, project, "build", "metric")
    return [content for _, content, is_shell in texts if is_shell]


def any_mentions(project: Project, paths: Iterable[str], word: str) -> bool:
    files = (project.root / path for path in paths)
    return any(_is_small_text(file) and word.encode() in file.read_bytes() for file in files)


def _is_small_text(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)) or path.stat().st_size > _LARGEST:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)


def against_workspaces(bindings: Bindings, project: Project, footprint: Footprint) -> str:
    """Why the build and the metric would reach out of a workspace; empty if they seem not to."""
    if footprint.outside:
        return f"the commands write {text.some(footprint.outside, 2)}, which copies would share"
    return _reaches_out(_texts(bindings, project, "build", "metric"), project)


def against_gate_in_workspace(bindings: Bindings, project: Project) -> str:
    return _reaches_out(_texts(bindings, project, "gate"), project)


def against_building_in_copies(bindings: Bindings, project: Project) -> str:
    """The same where the build runs in a copy too, and so may install into that copy."""
    texts = _texts(bindings, project)
    return _reaches_out(
        [(it[0], _INSTALLS_IN_PROJECT.sub("uv run", it[1]), it[2]) for it in texts], project
    )


def against_worktrees(bindings: Bindings, project: Project, footprint: Footprint) -> str:
    """Why the commands, run in a worktree, would point one of the user's environments there."""
    if footprint.installed:
        return f"the commands install into {os.path.dirname(footprint.installed[0])}"
    return _syncs_an_outside_environment(_texts(bindings, project), project)


def places_outside(bindings: Bindings, project: Project) -> set[Path]:
    """Where else the commands may write: paths that they name, and Python's environments."""
    words = [os.environ.get("CARGO_TARGET_DIR", "")]
    for _, content, _ in _texts(bindings, project):
        words += _PATH.findall(re.sub(r"[\"']", "", content))
    named = [os.path.expanduser(os.path.expandvars(word)) for word in set(words) if word]
    places = {Path(os.path.realpath(project.root / path)) for path in named if "\0" not in path}
    pythons = [shutil.which("python"), shutil.which("python3")]
    pythons += [path for path in named if path.endswith("/bin/python")]
    environments = {(project.root / python).parents[1] for python in pythons if python}
    environments.update(Path(os.environ[name]) for name in _ENVIRONMENTS if os.environ.get(name))
    everybodys = ("~", tempfile.gettempdir(), "/tmp", "/dev/shm")
    places -= {Path(folder).expanduser().resolve() for folder in everybodys}
    places = {each for each in places if not _is_the_systems(f"{each}/")}
    for pattern in ("*.pth", "*.egg-link", "*.dist-info/RECORD"):
        for environment in environments:
            places.update(environment.resolve().glob(f"lib/*/site-packages/{pattern}"))
    places -= {*project.top.parents, *layout.workspaces().parents}
    return {place for place in places if not place.is_relative_to(project.top)}


def _is_the_systems(path: str) -> bool:
    return path.startswith(shell_lines.SYSTEM_FOLDERS) and not path.startswith("/dev/shm/")


def _syncs_an_outside_environment(texts: list[_Text], project: Project) -> str:
    """`uv run` installs whichever copy of the project it is called in."""
    for where, content, _ in texts:
        if found := _UV.search(content):
            named = _UV_ENVIRONMENT.search(content)
            variable = "VIRTUAL_ENV" if "--active" in found[0] else "UV_PROJECT_ENVIRONMENT"
            environment = os.path.expandvars(named[1] if named else os.environ.get(variable, ""))
            place = (project.root / os.path.expanduser(environment)).resolve()
            if not place.is_relative_to(project.top):
                return f"{where} has uv install the project into {place}"
    return ""


def against_together(bindings: Bindings, project: Project) -> str:
    """Why two runs of the metric at once might get in each other's way."""
    for where, content, _ in [("--db", bindings.db, False), *_texts(bindings, project, "metric")]:
        if found := _SHARED.search(content):
            return f"{where} mentions {found[0]}, which two runs at once might share"
    return ""


def _reaches_out(texts: list[_Text], project: Project) -> str:
    # A virtual environment is the same for every version.
    tree = re.compile(rf"{re.escape(str(project.top))}(?![\w.-])(?!/\S*env\w*/bin/)")
    for where, content, is_shell in texts:
        if tree.search(content):
            return f"{where} has the project's absolute path"
        if is_shell and (found := _INSTALLS.search(content)):
            return f"{where} installs something ({found[0]})"
        if is_shell and (found := _ELSEWHERE.search(content)):
            return f"{where} uses {found[0].strip()}, which may not see a copy of the project"
    return _syncs_an_outside_environment(texts, project)


def _texts(bindings: Bindings, project: Project, *roles: str) -> list[_Text]:
    """The commands of these roles, or of all, and the files that they name."""
    commands = {role: it for role, it in bindings.commands.items() if role in roles or not roles}
    texts = [(f"the {role}", command, True) for role, command in commands.items()]
    for path in chain(*find(commands.values(), project)):
        if (project.root / path).is_file():
            content = (project.root / path).read_text(errors="replace")
            texts.append((path, _COMMENT.sub("", content), path.endswith((".sh", ".bash"))))
    return texts
