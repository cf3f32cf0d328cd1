"""Signs, in a campaign's commands and their scripts, of what no trial run could safely show."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from iloop.optimize import named
from iloop.optimize.bindings import Bindings
from iloop.record.project import Project

_INSTALLS = re.compile(
    r"\b(?:pip3?|uv|poetry|pdm|npm|pnpm|yarn|cargo|go|gem|make|cmake|mvn|maturin|setup\.py)\b"
    r"[^;&|\n]*[ ](?:--)?(?:install|develop|sync|ci)(?![\w./-])"
)
_ELSEWHERE = re.compile(r"(?<![\w./-])(?:docker(?:-compose)?|podman|kubectl|ssh|sbatch|srun)\s")
_SHARED = re.compile(
    r"(?i)\b(?:localhost|127\.0\.0\.1|port|socket|curl|wget|flock|taskset"
    r"|cuda|gpus?|nvidia|postgres\w*|psql|mysql|redis|mongo\w*)\b|/tmp/|/dev/shm/|\$HOME/|~/"
)
_COMMENT = re.compile(r"(?m)^\s*(?:#|//).*")


def against_workspaces(bindings: Bindings, project: Project) -> str:
    """Why the build and the metric would reach out of a workspace; empty if they seem not to."""
    measuring = replace(bindings, gate="", checksum="")
    return _reaches_out(measuring, project)


def against_gate_in_workspace(bindings: Bindings, project: Project) -> str:
    return _reaches_out(replace(bindings, build="", metric="", checksum=""), project)


def against_together(bindings: Bindings, project: Project) -> str:
    """Why two runs of the metric at once might get in each other's way."""
    metric = replace(bindings, build="", gate="", checksum="")
    for where, content, _ in [("--db", bindings.db, False), *_texts(metric, project)]:
        if found := _SHARED.search(content):
            return f"{where} mentions {found[0]}, which two runs at once might share"
    return ""


def _reaches_out(bindings: Bindings, project: Project) -> str:
    # A virtual environment is the same for every version.
    tree = re.compile(rf"{re.escape(str(project.top))}(?![\w.-])(?!/\S*env\w*/bin/)")
    for where, content, is_shell in _texts(bindings, project):
        if tree.search(content):
            return f"{where} has the project's absolute path"
        if is_shell and (found := _INSTALLS.search(content)):
            return f"{where} installs something ({found[0]})"
        if is_shell and (found := _ELSEWHERE.search(content)):
            return f"{where} uses {found[0].strip()}, which may not see a copy of the project"
    return ""


def _texts(bindings: Bindings, project: Project) -> Iterator[tuple[str, str, bool]]:
    """Each command and each file that it names: a name, the text, and whether it is all run."""
    for role, command in bindings.commands.items():
        yield f"the {role}", command, True
    scripts = named.find(bindings, project)
    for path in [*scripts.inside, *scripts.outside]:
        if (project.root / path).is_file():
            content = (project.root / path).read_text(errors="replace")
            yield path, _COMMENT.sub("", content), path.endswith((".sh", ".bash"))
