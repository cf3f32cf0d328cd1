"""Bringing what earlier releases stored up to date. No other module knows of their ways.

A key that was added later needs nothing here, since its field has a default.
"""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from iloop.record import layout, locks
from iloop.record.layout import CampaignPaths
from iloop.record.project import Project
from iloop.system import dependencies, places
from iloop.system.git import Git
from iloop.system.stored import Json

# Earlier state files may have keys of the user's own, such as `task`, that look like these.
LATER_STATE_KEYS = (
    "allow_fewer_tests",
    "review_promise",
    "task_file",
    "item_checks",
    "metric_regex",
    "limits",
    "profile_cmd",
    "holdout_cmd",
    "holdout_metric_cmd",
    "notify_cmd",
    "no_review",
    "push",
    "reviewer_cmd",
)
_REPLACED_BY_PHASE = ("resumes_on", "paused_by_user", "guarded", "paused_at", "waiting", "woken")


def task(written: str, format: int) -> str:
    """The shell-script iloop stored no format, and put blank lines around the task."""
    return written if format else written.strip()


def phase(is_active: bool, status: str, progress: Json, seat: Json) -> None:
    """Up to 0.2.0, a loop's phase was spread over several keys. Replace them with the one."""
    old = {
        key: section.pop(key)
        for section in (progress, seat)
        for key in _REPLACED_BY_PHASE
        if key in section
    }
    if "phase" in progress:
        return

    if is_active:
        progress["phase"] = "waiting" if "waiting" in old else "working"
    elif "resumes_on" in old:
        progress["phase"] = "question" if old["resumes_on"] == "reply" else "retrying"
    elif "paused_by_user" in old or status.startswith("paused: you asked for it"):
        progress["phase"] = "paused"
    else:
        progress["phase"] = "blocked" if "guarded" in old else "interrupted"


def needs_new_baseline(campaign: CampaignPaths) -> bool:
    """Baselines up to 0.2.0 did not record what the commands read and write."""
    return not campaign.footprint.exists()


def follow_git_init(project: Project) -> None:
    if not project.git_dir:
        return
    old = layout.ProjectPaths(project.root, None, None, places.key("."))
    if not _unmoved(old, project.paths):
        return
    dependencies.require("core")
    with suppress(locks.Busy), locks.tree(project, wait=5):
        project.hide_from_git()
        # If the user has committed the record, removing it would be a change of theirs to explain.
        is_tracked = bool(Git(project.root).records("ls-files", "-z", layout.LOCAL_FOLDER))
        for source, target in _unmoved(old, project.paths):
            target.parent.mkdir(parents=True, exist_ok=True)
            if is_tracked:
                _copy_folder(source, target)
            else:
                shutil.move(source, target)
        if old.last_state.exists() and not is_tracked:
            shutil.move(old.last_state, project.paths.last_state)


def _unmoved(old: layout.ProjectPaths, new: layout.ProjectPaths) -> list[tuple[Path, Path]]:
    moves = [(old.loops, new.loops)]
    if old.campaigns.is_dir():
        moves += [(folder, new.campaigns / folder.name) for folder in old.campaigns.iterdir()]
    return [(source, target) for source, target in moves if source.is_dir() and not target.exists()]


def _copy_folder(source: Path, target: Path) -> None:
    draft = target.with_name(f".{target.name}")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(source, draft, symlinks=True)
    draft.rename(target)
