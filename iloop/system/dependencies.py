"""Pinned libraries, installed into a private cache when first needed."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from iloop.system import places
from iloop.system.errors import IloopError

# The last releases for older Pythons, and the pin for all others.
_FILELOCK = {(3, 9): "3.19.1", (3, 10): "3.20.3"}.get(sys.version_info[:2], "4.7.0")
_MATPLOTLIB = {(3, 9): "3.9.4", (3, 10): "3.10.9"}.get(sys.version_info[:2], "3.11.2")
_PSYCOPG = {(3, 9): "3.2.13"}.get(sys.version_info[:2], "3.3.11")
_RAY = {(3, 9): "2.51.2"}.get(sys.version_info[:2], "2.61.0")

# For each group: the modules that it provides, and the pins that install them.
GROUPS = {
    "core": (
        ["click", "filelock", "pathspec", "pygments", "yaml"],
        [
            "click==8.1.8",
            f"filelock=={_FILELOCK}",
            "pathspec==1.1.1",
            "Pygments==2.21.1",
            "PyYAML==6.0.3",
        ],
    ),
    "chart": (["matplotlib"], [f"matplotlib=={_MATPLOTLIB}"]),
    "live": (["rich"], ["rich==15.0.0"]),
    "lizard": (["lizard"], ["lizard==1.26.2"]),
    "postgres": (["psycopg"], [f"psycopg[binary]=={_PSYCOPG}"]),
    "ray": (["ray"], [f"ray[client]=={_RAY}"]),
}


# What this process has installed. A hook has no stderr that the user would see.
fetched: list[str] = []


def present(group: str) -> bool:
    """Whether the group can be imported now, without installing anything."""
    modules, _ = GROUPS[group]
    if all(PathFinder.find_spec(module) for module in modules):
        return True
    folder = _folder(group)
    if folder.is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))
    return folder.is_dir()


def require(group: str) -> None:
    """Make the group importable, installing it if necessary."""
    if present(group):
        return
    _, pins = GROUPS[group]
    if group == "core" and os.environ.get("ILOOP_PYTHON"):
        raise IloopError(
            f"ILOOP_PYTHON ({sys.executable}) lacks iloop's dependencies.",
            f"Unset it, or install these there: {' '.join(pins)}",
        )
    if group != "core" or sys.stderr.isatty():
        print(f"iloop: installing {', '.join(pins)} (once)", file=sys.stderr)
        fetched.append(f"Installed {', '.join(pins)} into {places.cache()}.")
    folder = _folder(group)
    _install(pins, folder)
    sys.path.append(str(folder))


def _folder(group: str) -> Path:
    _, pins = GROUPS[group]
    build = places.key(" ".join([sys.version, sys.platform, *pins]))
    return places.cache() / f"{group}-{build}"


def _install(pins: list[str], folder: Path) -> None:
    """Install beside the folder, then rename, so that no process sees a partial install."""
    import tempfile

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="installing-") as scratch:
        target = Path(scratch) / "packages"
        for installer in _installers(scratch):
            shutil.rmtree(target, ignore_errors=True)
            done = subprocess.run(
                [*installer, "--quiet", "--target", str(target), *pins],
                cwd=scratch,
                env={**os.environ, "PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            if not done.returncode:
                break
        else:
            error_lines = done.stderr.strip().splitlines() or ["no output"]
            cause = error_lines[-1].strip()
            raise IloopError(
                f"could not install {' '.join(pins)} ({cause}). This needs a package index once: "
                "go online and try again, or set ILOOP_PYTHON to a Python that has them."
            )
        try:
            target.rename(folder)
        except OSError:
            if not folder.is_dir():  # If it exists, a concurrent install finished first.
                raise


def _installers(scratch: str) -> Iterator[list[str]]:
    """uv, and then pip, which reads settings that uv does not, such as a company's mirror."""

    def works(*arguments: str) -> bool:
        command = [sys.executable, "-E", *arguments]
        return subprocess.run(command, cwd=scratch, capture_output=True).returncode == 0

    pip = ["-E", "-m", "pip", "install", "--retries", "1", "--disable-pip-version-check"]
    if uv := shutil.which("uv"):
        yield [uv, "pip", "install", "--compile-bytecode", "--python", sys.executable]
    if works("-m", "pip", "--version"):
        yield [sys.executable, *pip]
    elif works("-m", "venv", "venv"):
        yield [os.path.join(scratch, "venv/bin/python"), *pip]
    elif not uv:
        raise IloopError(
            f"{sys.executable} has neither pip nor venv, so iloop cannot install its dependencies.",
            "Install uv or pip (on Debian: apt install python3-pip), then try again.",
        )
