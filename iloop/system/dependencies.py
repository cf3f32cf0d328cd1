"""Pinned libraries, installed into a private cache when first needed."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path

from iloop.system import places
from iloop.system.errors import IloopError, Problem

# The last releases for older Pythons, and the pin for all others.
_FILELOCK = {(3, 9): "3.19.1", (3, 10): "3.20.3"}.get(sys.version_info[:2], "4.7.0")
_MATPLOTLIB = {(3, 9): "3.9.4", (3, 10): "3.10.9"}.get(sys.version_info[:2], "3.11.2")
_PSYCOPG = {(3, 9): "3.2.13"}.get(sys.version_info[:2], "3.3.11")
_PYYAML = {(3, 9): "6.0.3"}.get(sys.version_info[:2], "6.0.5")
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
            f"PyYAML=={_PYYAML}",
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
        raise IloopError(Problem.NO_LIBRARIES, python=sys.executable, pins=" ".join(pins))
    if group != "core" or sys.stderr.isatty():
        _announce(pins)
    folder = _folder(group)
    variables = {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"}
    if cause := _install(folder, partial(_installers, pins), variables):
        raise IloopError(Problem.INSTALL_FAILED, pins=" ".join(pins), why=cause)
    sys.path.append(str(folder))


def from_npm(package: str, path: str) -> Path:
    """The folder in which a pinned package is installed. `path` is where to look for npm."""
    folder = places.cache() / f"npm-{places.key(package)}"
    if folder.is_dir():
        return folder
    cause = "there is no npm"
    if npm := shutil.which("npm", path=path):
        _announce([package])
        install = [npm, "install", "--ignore-scripts", "--no-audit", package, "--prefix"]
        cause = _install(folder, lambda target: [[*install, str(target)]], {"PATH": path})
    if cause:
        raise IloopError(Problem.NPM_FAILED, package=package, why=cause)
    return folder


def _announce(pins: list[str]) -> None:
    print(f"iloop: installing {', '.join(pins)} (once)", file=sys.stderr)
    fetched.append(f"Installed {', '.join(pins)} into {places.cache()}.")


def _folder(group: str) -> Path:
    _, pins = GROUPS[group]
    build = places.key(" ".join([sys.version, sys.platform, *pins]))
    return places.cache() / f"{group}-{build}"


def _install(
    folder: Path, installers: Callable[[Path], Iterable[list[str]]], variables: dict[str, str]
) -> str:
    """Try each installer in turn. Returns the last one's error, if none has worked.

    They install beside the folder, so that no process sees a partial install.
    """
    import tempfile

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="installing-") as scratch:
        target = Path(scratch) / "packages"
        for installer in installers(target):
            shutil.rmtree(target, ignore_errors=True)
            done = subprocess.run(
                installer,
                cwd=scratch,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            if not done.returncode:
                break
        else:
            return (done.stderr.strip().splitlines() or ["no output"])[-1].strip()

        try:
            target.rename(folder)
        except OSError:
            if not folder.is_dir():  # If it exists, a concurrent install finished first.
                raise
    return ""


def _installers(pins: list[str], target: Path) -> Iterator[list[str]]:
    """uv, and then pip, which reads settings that uv does not, such as a company's mirror."""

    scratch = target.parent
    what = ["--quiet", "--target", str(target), *pins]

    def works(*arguments: str) -> bool:
        command = [sys.executable, "-E", *arguments]
        return subprocess.run(command, cwd=scratch, capture_output=True).returncode == 0

    pip = ["-E", "-m", "pip", "install", "--retries", "1", "--disable-pip-version-check", *what]
    if uv := shutil.which("uv"):
        yield [uv, "pip", "install", "--compile-bytecode", "--python", sys.executable, *what]
    if works("-m", "pip", "--version"):
        yield [sys.executable, *pip]
    elif works("-m", "venv", "venv"):
        yield [os.path.join(scratch, "venv/bin/python"), *pip]
    elif not uv:
        raise IloopError(Problem.NO_INSTALLER, python=sys.executable)
