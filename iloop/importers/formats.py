"""Detecting which tool wrote the files at a path."""

from __future__ import annotations

import os
from pathlib import Path

from iloop.importers import agent, history, pi, results_tsv
from iloop.importers.source import Source
from iloop.optimize.campaign import runfile
from iloop.system import text
from iloop.system.errors import IloopError


def read(path: str, project: Path, metric: str = "") -> Source:
    """Read the campaign at `path`. `metric` picks the column from a table that has several."""
    place = _locate(path, project)
    if place.is_file() or _is_experiment(place):
        return _read_at(place, project, metric)
    chosen = _only_campaign(place) or place
    found = _read_at(chosen, project, metric)
    found.others = [log for log in _loose_logs(place) if log != chosen]
    return found


def _read_at(place: Path, project: Path, metric: str) -> Source:
    """In a project with the files of several tools, naming a file selects its tool."""
    folder = place
    if place.is_file():
        folder = place.parent
    if _is_experiment(folder):
        return agent.read(folder, project, metric)
    if folder.name == pi.FOLDER and pi.NESTED.is_in(folder.parent):
        return pi.read(folder.parent, pi.NESTED, metric)
    if place.name == results_tsv.LEDGER:
        return results_tsv.read_udit(folder, metric)
    if place.name == pi.FLAT.log:
        return pi.read(folder, pi.FLAT, metric)
    if results_tsv.has_agr(folder):
        return results_tsv.read_agr(folder, metric)
    if results_tsv.has_karpathy(folder):
        return results_tsv.read_karpathy(folder, metric)
    if pi.FLAT.is_in(folder):  # Last, because any tool may have a script called autoresearch.sh.
        return pi.read(folder, pi.FLAT, metric)
    if (folder / runfile.FILE).is_file():
        raise IloopError(f"{runfile.FILE} needs no import: `iloop optimize` reads it as it is.")
    raise IloopError(
        f"There is nothing to import in {folder}.",
        f"Give an .autoresearch/DOMAIN/NAME folder, or a "
        f"project that holds {history.RESULTS}, {results_tsv.LEDGER}, {pi.FLAT.log} "
        f"or {pi.FOLDER}/.",
    )


def _only_campaign(folder: Path) -> Path | None:
    """The subfolder or log of the campaign in `folder`, if any. Raises if there are several."""
    choices = _experiments(folder)
    if pi.NESTED.is_in(folder):
        choices.append(folder / pi.FOLDER)
    if (folder / history.RESULTS).is_file():
        choices.append(folder / history.RESULTS)
    choices = choices or _loose_logs(folder)
    if len(choices) > 1:
        names = ", ".join(text.visible(os.path.relpath(choice)) for choice in choices)
        raise IloopError(f"There are several campaigns in {folder}. Import one of: {names}.")
    return next(iter(choices), None)


def _loose_logs(folder: Path) -> list[Path]:
    """The logs that give way to any other campaign in the folder, as they are often leftovers."""
    return [
        folder / name for name in (results_tsv.LEDGER, pi.FLAT.log) if (folder / name).is_file()
    ]


def _locate(path: str, project: Path) -> Path:
    """The file or folder that `path` refers to."""
    given = Path(os.path.expanduser(path))
    stored = given
    if given.parts[:1] != (agent.FOLDER,):
        stored = agent.FOLDER / given
    for place in (given, project / stored, Path.home() / stored):
        if place.exists():
            return Path(os.path.abspath(place))
    raise IloopError(
        f"There is no {text.one_line(path)}, here or in ~/{agent.FOLDER}.", "Check the spelling."
    )


def _is_experiment(folder: Path) -> bool:
    """Whether the folder has autoresearch-agent's config.cfg. Other programs use that name too."""
    if not (folder / agent.CONFIG).is_file():
        return False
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
