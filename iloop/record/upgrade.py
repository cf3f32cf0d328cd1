"""Bringing what earlier releases stored up to date. No other module knows of their ways.

A key that was added later needs nothing here, since its field has a default.
"""

from __future__ import annotations

from iloop.record.layout import CampaignPaths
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
