"""Makes `pip install -e` of the user's tree stand for the copy that a command runs in.

This is for an environment outside the project; one inside it is copied too.
The user's own Python runs this at start-up, since this folder is on its PYTHONPATH.
"""

from __future__ import annotations

import os
import sys

TREE = os.environ.get("ILOOP_TREE", "")
WORKSPACE = os.environ.get("ILOOP_WORKSPACE", "")


def in_workspace(path: str) -> str:
    real = os.path.realpath(path)
    # The workspace may itself lie in the tree.
    if not f"{real}/".startswith(f"{TREE}/") or f"{real}/".startswith(f"{WORKSPACE}/"):
        return path
    moved = WORKSPACE + real[len(TREE) :]
    return moved if os.path.exists(moved) else path


class Redirecting:
    """Stands in for the finder of an editable install, which knows each package's folder."""

    def __init__(self, finder: object) -> None:
        self._finder = finder

    def __getattr__(self, name: str) -> object:
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        spec = self._finder.find_spec(name, path, target)  # type: ignore[attr-defined]
        if not (spec and spec.origin) or in_workspace(spec.origin) == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, in_workspace(spec.origin))


def redirect() -> None:
    sys.path[:] = map(in_workspace, sys.path)
    for index, finder in enumerate(sys.meta_path):
        if "editable" in getattr(finder, "__module__", ""):
            sys.meta_path[index] = Redirecting(finder)  # type: ignore[call-overload]


def run_the_one_that_this_hides() -> None:
    ours = sys.modules.pop(__name__)
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


if TREE and WORKSPACE:
    redirect()
    run_the_one_that_this_hides()
