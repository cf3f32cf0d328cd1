"""Runs cProfile in the user's own Python, which finds this file on its PYTHONPATH."""

from __future__ import annotations

import atexit
import cProfile
import json
import os
import sys


def save(profiler: cProfile.Profile, folder: str) -> None:
    profiler.create_stats()
    functions = [
        {"file": file, "line": line, "name": name, "calls": calls, "own": own, "total": total}
        for (file, line, name), (_, calls, own, total, _) in profiler.stats.items()
    ]
    with open(os.path.join(folder, f"{os.getpid()}.json"), "w") as report:
        json.dump(functions, report)


if FOLDER := os.environ.get("ILOOP_PROFILE_FOLDER"):
    # The environment may have a sitecustomize of its own, which this one hides.
    ours = sys.modules.pop(__name__)
    sys.path.remove(os.path.dirname(__file__))
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours
    running = cProfile.Profile()
    atexit.register(save, running, FOLDER)
    running.enable()
