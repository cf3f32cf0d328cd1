"""Every file in which iloop keeps state. No other module makes up such a path.

`hooks/guard` is a shell script, so it repeats the paths that are marked "guard" here.
"""

from __future__ import annotations

import os
import re
import time
from pathlib import Path

from iloop.system import files, places

STATE_FILE = ".claude/iloop.local.md"
LOCAL_FOLDER = ".claude/iloop"
VIEWS_FOLDER = ".iloop"
ASIDE_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")

# In a campaign's record.
SETUP = "setup.json"
LOCK = "lock"
HIDDEN_FROM_GIT = [
    f"**/{STATE_FILE}*",
    f"**/{LOCAL_FOLDER}/",
    f"{VIEWS_FOLDER}/",
    f"*{files.TEMPORARY}",
]


class ProjectPaths:
    def __init__(
        self, root: Path, git_dir: Path | None, own_git_dir: Path | None, key: str
    ) -> None:
        # The live loop (guard).
        self.state_file = root / STATE_FILE

        # Locks, markers and caches. Nothing is lost if these are deleted.
        self.local = root / LOCAL_FOLDER
        self.state_lock = self.local / "state.lock"
        # Which hooks have work, and the messages that wait for them (guard).
        self.mailbox = self.local / "hooks"
        # Who has changed what during a pause.
        self.pause_note = self.local / "pause.json"
        # The tree at the end of the last iteration.
        self.last_survey = self.local / "files.json"
        # The modification times given to restored files.
        self.file_times = self.local / "file-times"
        # The edit that a proposer left on disk.
        self.proposed_edit = self.local / "proposed"

        # What all the projects of a work tree share.
        shared = self.local
        if own_git_dir:
            shared = own_git_dir / "iloop-tree"
        self.tree_lock = shared / "tree.lock"
        # What the holder of the tree lock is doing.
        self.activity = shared / "activity.json"
        # The folder of the latest loop, from the top of the work tree (guard).
        self.loop_pointer = shared / "project"
        # Files that were in the way of a version, and what the user has yet to be told.
        self.displaced = shared / "displaced"
        self.notices = shared / "notices"

        # The record. In git it is shared by all work trees, and out of `git clean`'s reach.
        self.record = self.local
        if git_dir:
            self.record = git_dir / "iloop"
        self.campaigns = self.record / "campaigns"
        # Copies of files that iloop has replaced, in a folder for each occasion.
        self.aside = self.record / "aside"
        loops = self.record / "loops" / key
        self.loops = loops
        self.loop_journal = self.loop_journal_of(key)
        self.loop_output = loops / "output"
        # The logs of CI jobs, and when each commit was first seen to be pushed.
        self.ci = self.loop_output / "ci"
        self.loop_snapshots = loops / "snapshots"
        # A task loop's files at its start and after each iteration.
        self.loop_versions = loops / "versions"
        # The state file of a task that a limit ended, from which it can be resumed.
        self.ended_state = loops / "ended.md"
        # The name of the campaign that was last worked on; empty if that was a task.
        self.latest = loops / "latest"
        self.notify_log = loops / "notify.log"
        # The checkpoint of a task loop's protected files.
        self.protected = loops / "protected.json"
        # Exists while the files on disk may not be the user's version (guard).
        self.swap_note = loops / "swap.json"

        # A copy of the state file, so that a cancel by `rm` or `git clean` is reported (guard).
        self.last_state = self.local / "last-state.md"
        if git_dir == root / ".git":
            self.last_state = self.record / "last-state.md"

        self._views = root / VIEWS_FOLDER

    def last_words(self) -> Path:
        """The loop's ending, which `hooks/guard` prints when this `claude -p` exits."""
        return self.local / f"last-words-{os.environ.get('CLAUDE_PID')}"

    def loop_journal_of(self, key: str) -> Path:
        """The journal of any project that shares this record, as in another work tree."""
        return self.loops.parent / key / "journal.jsonl"

    def task_notes(self, loop_id: str) -> Path:
        """The model keeps them, so they lie where it may write."""
        return self._views / f"notes-{loop_id}.md"

    def task_page(self, loop_id: str) -> Path:
        return self._views / f"report-{loop_id}.html"

    def version(self, name: str) -> Path:
        return self.loop_versions / "surveys" / f"{name}.json"

    def last_version(self, loop_id: str) -> Path:
        """It names the version with which a task loop ended."""
        return self.loop_versions / "last" / loop_id

    def new_aside_folder(self) -> Path:
        return self.aside / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"

    def all_swap_notes(self) -> list[Path]:
        return sorted(self.loops.parent.glob(f"*/{self.swap_note.name}"))

    def campaign_names(self) -> list[str]:
        setups = sorted(self.campaigns.glob(f"*/{SETUP}"))
        return [setup.parent.name.replace("+", "/") for setup in setups]


class CampaignPaths:
    def __init__(self, root: Path, project: ProjectPaths, key: str, name: str) -> None:
        folder = project.campaigns / name.replace("/", "+")
        self.folder = folder
        self.lock = folder / LOCK
        self.setup = folder / SETUP
        self.journal = folder / "journal.jsonl"
        self.snapshots = folder / "snapshots"
        # What `iloop land` needs of the snapshots that `iloop clean` has removed.
        self.archive = folder / "archive"
        self.patches = folder / "patches"
        self.output = folder / "output"
        self.ray_log = self.output / "ray.log"
        self.schedule_log = folder / "schedule.log"
        # The top lines of the best version's profile.
        self.profile = folder / "profile.txt"
        # The best version, and how the rest of the tree stood beside it.
        self.checkpoint = folder / "reference.json"
        # What the commands were seen to read and write at the latest baseline.
        self.footprint = folder / "footprint.json"
        # How much of the journal the ledger holds.
        self.ledger_mark = folder / "ledger.mark"
        # The strategy as all work trees share it, and as iloop last wrote it in this one.
        self.shared_strategy = folder / "STRATEGY.md"
        self.strategy_base = folder / f"STRATEGY.{key}.md"

        # What people read. Only the strategy and the schedule cannot be made again.
        self.views = root / VIEWS_FOLDER / name
        self.strategy = self.views / "STRATEGY.md"
        self.schedule = self.views / "loop.json"
        self.ledger = self.views / "ledger.tsv"
        self.chart = self.views / "progress.png"
        self.page = self.views / "report.html"

        self.key = places.key(folder)

    @property
    def worktrees(self) -> Path:
        """Outside `.git`, where Claude Code would ask before each edit."""
        return own_worktrees() / self.key

    @property
    def workspaces(self) -> Path:
        """Copies of the work tree, in which versions are measured. It can be deleted."""
        return workspaces() / self.key

    @property
    def replicas(self) -> Path:
        """What a node of a cluster keeps, if this machine is one. It can be deleted."""
        return replicas(self.key)

    def patch(self, number: int, attempt: int = 0) -> Path:
        if attempt:
            return self.patches / f"{number}.{attempt}.patch"
        return self.patches / f"{number}.patch"

    def unjudged_patch(self, snapshot: str) -> Path:
        return self.views / f"unjudged-{snapshot[:8]}.patch"


def own_worktrees() -> Path:
    return places.state() / "worktrees"


def workspaces() -> Path:
    return places.cache() / "workspaces"


def replicas(campaign_key: str) -> Path:
    """On a node of a cluster: its copies of a campaign's project, with their builds."""
    return workspaces() / f"{campaign_key}-replicas"


def schedules() -> Path:
    """The scripts that printed scheduler entries run."""
    return places.state() / "schedules"


def held_out() -> Path:
    """Held-out commands and their output, which must stay out of the model's sight."""
    return places.state() / "held-out"


def approval(root: Path, subject: str) -> Path:
    """Outside the project, so that nothing that comes with a clone is approved."""
    return places.state() / "approvals" / places.key(root) / places.key(subject)


def terms_shown(root: Path, subject: str) -> Path:
    """The terms that the user was last asked to approve."""
    return approval(root, subject).with_suffix(".shown")
