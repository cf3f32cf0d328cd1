"""The projects that the changes apply to. Outside code is downloaded, never committed."""

import functools
import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

FILES = Path(__file__).parent / "files"


class Project(NamedTuple):
    requirement: str
    edit: str
    gate: str
    metric: str
    metric_name: str
    higher_is_better: bool
    limits: tuple[str, ...]
    holdout: str
    holdout_metric: str


def _project(requirement, edit, metric_name, tests="", higher_is_better=False, limits=()):
    return Project(
        requirement=requirement,
        edit=edit,
        gate=f"python -m pytest -q {tests}".strip(),
        metric="python bench.py",
        metric_name=metric_name,
        higher_is_better=higher_is_better,
        limits=("peak_mb<=+10%", *limits),
        holdout="python held_out/checks.py",
        holdout_metric="python held_out/measure.py",
    )


PROJECTS: dict[str, Project] = {
    "inflection": _project("inflection==0.5.1", "inflection/__init__.py", "best_ms"),
    "idna": _project(
        "idna==3.10",
        "idna/*.py",
        "hosts_per_s",
        # The UTS 46 conformance file holds thousands of cases, too many for a quick gate.
        tests="tests --ignore=tests/test_idna_uts46.py",
        higher_is_better=True,
    ),
    "schema": _project("schema==0.7.7", "schema.py", "median_ms"),
    "schema_wide": _project("schema==0.7.7", "schema.py", "total_ms"),
    "digits": _project(
        "", "train.py", "val_loss", tests="model_tests.py", limits=("accuracy>=0.89",)
    ),
}

SHA256 = {
    "idna==3.10": "12f65c9b470abda6dc35cf8e63cc574b1c52b11df2c86030af0ac09b01b13ea9",
    "inflection==0.5.1": "1a29730d366e996aaacffb2f1f1cb9593dc38e2ddd30c91250c6dde09ea9b417",
    "schema==0.7.7": "7da553abd2958a19dc2547c388cde53398b39196175a9be59ea1caf5ab0a1807",
}


@functools.cache
def _sdist(requirement: str) -> bytes:
    package = requirement.partition("==")[0]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--no-binary", package, "--dest", folder, requirement]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(f"could not download {requirement}:\n{result.stderr}")
        (archive,) = Path(folder).glob("*.tar.gz")
        content = archive.read_bytes()
    if hashlib.sha256(content).hexdigest() != SHA256[requirement]:
        raise RuntimeError(f"the sdist of {requirement} does not have the pinned checksum")
    return content


def fetch(name: str, into: Path) -> None:
    """Lay out project `name` in `into`: its sdist, if it has one, and then our own files."""
    requirement = PROJECTS[name].requirement
    if requirement:
        with tempfile.TemporaryDirectory() as folder:
            with tarfile.open(fileobj=io.BytesIO(_sdist(requirement))) as archive:
                archive.extractall(folder, filter="data")
            (top,) = Path(folder).iterdir()
            shutil.copytree(top, into, dirs_exist_ok=True)
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(FILES / name, into, dirs_exist_ok=True, ignore=ignore)
