"""Detecting which tool wrote the files at a path."""

from __future__ import annotations

import os
from pathlib import Path

from iloop.optimize import runfile
from iloop.optimize.importers import agent, agr, history, karpathy, pi
from iloop.optimize.importers.source import Source
from iloop.system import text
from iloop.system.errors import IloopError


def read(path: str, project: Path, metric: str = "") -> Source:
    """Read the campaign at `path`. `metric` picks the column from a table that has several."""
    folder, is_file = _locate(path, project)
    if (folder / agent.CONFIG).is_file() and _is_experiment(folder):
        return agent.read(folder, project)
    if folder.name == pi.FOLDER and pi.is_in(folder.parent):
        return pi.read(folder.parent)
    # In a project with the files of several tools, naming a file selects its tool.
    if not is_file:
        subfolder = _campaign_subfolder(folder)
        if subfolder:
            return read(str(subfolder), project, metric)
    if agr.is_in(folder):
        return agr.read(folder, metric)
    if karpathy.is_in(folder):
        return karpathy.read(folder, metric)
    if (folder / runfile.FILE).is_file():
        raise IloopError(f"{runfile.FILE} needs no import: `iloop optimize` reads it as it is.")
    raise IloopError(
        f"There is nothing to import in {folder}. Give an .autoresearch/DOMAIN/NAME folder, or a "
        "project that holds results.tsv (AGR, Karpathy) or .auto/ (pi-autoresearch)."
    )


def _campaign_subfolder(folder: Path) -> Path | None:
    """The subfolder that holds a campaign, if any. Raises if `folder` holds several campaigns."""
    subfolders = _experiments(folder)
    if pi.is_in(folder):
        subfolders.append(folder / pi.FOLDER)
    if not subfolders:
        return None
    choices = list(subfolders)
    if (folder / history.RESULTS).is_file():
        choices.append(folder / history.RESULTS)
    if len(choices) > 1:
        names = ", ".join(text.visible(os.path.relpath(choice)) for choice in choices)
        raise IloopError(f"There are several campaigns in {folder}. Import one of: {names}.")
    return subfolders[0]


def _locate(path: str, project: Path) -> tuple[Path, bool]:
    """The folder that `path` refers to, and whether `path` names a file in that folder."""
    given = Path(os.path.expanduser(path))
    stored = given
    if given.parts[:1] != (agent.FOLDER,):
        stored = agent.FOLDER / given
    for place in (given, project / stored, Path.home() / stored):
        if place.exists():
            found = Path(os.path.abspath(place))
            if found.is_file():
                return found.parent, True
            return found, False
    raise IloopError(
        f"There is no {text.one_line(path)}, here or in ~/{agent.FOLDER}. Check the spelling."
    )


def _is_experiment(folder: Path) -> bool:
    """Whether the folder's config.cfg is autoresearch-agent's. Other programs use that name too."""
    in_store = folder.parent.parent.name == agent.FOLDER
    return in_store or b"evaluate_cmd" in (folder / agent.CONFIG).read_bytes()


def _experiments(folder: Path) -> list[Path]:
    """The autoresearch-agent experiments in a project, its `.autoresearch` or a domain folder."""
    if folder.parent.name == agent.FOLDER:
        return sorted(path.parent for path in folder.glob(f"*/{agent.CONFIG}"))
    store = folder
    if folder.name != agent.FOLDER:
        store = folder / agent.FOLDER
    return sorted(path.parent for path in store.glob(f"*/*/{agent.CONFIG}"))
