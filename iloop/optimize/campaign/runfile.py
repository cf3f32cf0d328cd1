"""`loop.run.yaml`: a campaign's options, saved in the project."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iloop.optimize.campaign.bindings import NAME, Bindings
from iloop.record import approvals
from iloop.system import files, secrets, settings, yamlfile
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import COUNT, TEXT, setting

FILE = "loop.run.yaml"
# A command that runs one of optimize-loop's scripts: `python3 <skill>/tools/bench.py`.
_OPTIMIZE_LOOP_SCRIPT = re.compile(
    r"""^\S*python\S*\s+["']?(?P<path>[^"']*?tools/(?P<name>metrics|bench)\.py)["']?(?=\s|$)"""
)
_MEASURERS = {"metrics": "complexity", "bench": "sql"}


@dataclass
class _Extras:
    name: str = setting("name", NAME, "")
    goal: str = setting("goal", TEXT, "")
    budget: int = setting("budget", COUNT, 0)


def load(root: Path) -> dict[str, Any]:
    """The file's values, keyed like the command-line options. Empty if there is no file."""
    if not (root / FILE).is_file():
        return {}
    document = yamlfile.Document(files.read_text(root / FILE), FILE)
    settings.refuse_misspelt_keys(document, settings.keys(Bindings, _Extras))
    values = {**settings.read(Bindings, document), **settings.read(_Extras, document)}
    for key in values.keys() - {"goal", "metric_regex"}:
        if re.search(rf"[=: ]{re.escape(secrets.MASK)}(?![*/])", str(values[key])):
            raise IloopError(Problem.MASKED_SECRET, key=key, file=FILE)
    if "name" in values:
        values["campaign"] = values.pop("name")
    if "metric_cmd" in values:
        values["metric_cmd"] = _replace_missing_script(values["metric_cmd"], root)
    return values


@contextmanager
def saved(root: Path, goal: str, given: dict[str, Any]) -> Iterator[str]:
    """Write the file before a baseline is taken, and remove it if that fails. Yields a notice."""
    path = root / FILE
    if path.exists():
        yield f"{FILE} exists already, and is left as it is."
        return
    unsaved = (*approvals.HELD_OUT_KEYS, approvals.UNSANDBOXED_KEY)
    keys = [key for key in settings.keys(Bindings, _Extras) if key not in unsaved]
    values = {"goal": goal, **{key: given[key] for key in keys if key in given}}
    masked = {key: secrets.masked(it) if isinstance(it, str) else it for key, it in values.items()}
    files.write(path, yamlfile.dump(masked))
    notice = f"Saved the options in {FILE}."
    if masked != values:
        notice += (
            f" It has {secrets.MASK} for each secret. Put a $VARIABLE there before you use it."
        )
    if left_out := sorted(given.keys() - values.keys() - {"campaign", "once", "replace"}):
        notice += f" It does not hold {', '.join(map(approvals.flag, left_out))}."
    try:
        yield notice
    except BaseException:
        path.unlink()
        raise


def _replace_missing_script(command: str, root: Path) -> str:
    """Replace a script of optimize-loop that does not exist here with `iloop measure`.

    Files written for that tool name its scripts by a placeholder, or by a path that is gone.
    """
    script = _OPTIMIZE_LOOP_SCRIPT.match(command)
    if not script or (root / Path(script["path"]).expanduser()).is_file():
        return command
    measurer = _MEASURERS[script["name"]]
    arguments = command[script.end() :]
    return f"iloop measure {measurer}{arguments}"
