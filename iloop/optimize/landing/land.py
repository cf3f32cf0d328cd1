"""`iloop land`: committing the keeps that make up today's best on the user's HEAD.

`git merge` cannot do it: the kept changes are already on disk, perhaps beside uncommitted work.
So the keeps are applied three times over: to HEAD, to the index, and to files that lack them.
"""

from __future__ import annotations

from iloop.optimize import suspicion
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.landing import branch, keeps
from iloop.optimize.landing.keeps import Keep, KeepConflict
from iloop.system import failures, files, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.git import nul_joined
from iloop.system.quick import dataclass
from iloop.system.settings import SWITCH, Option
from iloop.tree import aside, objects, restore, survey
from iloop.tree.objects import Entries, FileEntry
from iloop.tree.repository import Repository, unfinished_operation

LANDING_KEY = "landing"
OPTIONS = [
    Option("squash", SWITCH, "--squash", "Make one commit of all the keeps"),
    Option("dry_run", SWITCH, "--dry-run", "Say what would land, and change nothing"),
]


@dataclass
class Move:
    ref: str = stored.key("ref")
    """The branch that is checked out, or HEAD."""
    head: str = stored.key("head")
    landed: str = stored.key("landed")


@dataclass
class LandingNote:
    """Saved before anything changes. Each step can be done twice, so a landing can be resumed."""

    campaign: str = stored.key("campaign")
    move: Move = stored.key(LANDING_KEY, of=Move)


def land(campaign: Campaign, squash: bool = False, dry_run: bool = False) -> str:
    landing = _Landing(campaign)
    if not landing.steps:
        why = f"the best version of {campaign.name} holds no keep"
        if landing.best:
            why = "HEAD already has the keeps of the best version"
        return text.lines(f"Nothing to land: {why}.", landing.describe_gaps())
    listed = [f"  #{step.keep.row.number} {step.keep.row.description}" for step in landing.steps]
    listed += suspicion.describe_flags(campaign, [step.keep.row for step in landing.steps])
    count = text.counted(1 if squash else len(landing.steps), "commit")
    if dry_run:
        opening = f"Would land {count} on {landing.ref.removeprefix('refs/heads/')}:"
        changed = f"Files: {text.some(landing.from_root(keeps.combined(landing.steps)), 20)}"
        return text.lines(opening, *listed, changed, landing.describe_gaps())
    landed = landing.commit(squash)
    notices = landing.carry_out(landed)
    opening = f"Landed {count}; HEAD was {landing.head[:10]} and is {landed[:10]}."
    return text.lines(opening, *listed, notices, landing.describe_gaps())


def resume(campaign: Campaign, move: Move) -> str:
    """Finish an interrupted landing, unless the user has gone on to something else."""
    project = campaign.project
    repository = Repository(project)
    changed = repository.changed(move.head, move.landed)
    restore.remove_drafts(campaign.project, map(project.from_root, changed))
    why = "HEAD or the best version has changed since"
    try:
        if repository.resolve("HEAD") == move.landed:
            _follow_head(campaign, move)
            return "Finished an interrupted landing."
        landing = _Landing(campaign)
        is_in_place = landing.head == move.head and landing.ref == move.ref
        if is_in_place and keeps.combined(landing.steps).keys() >= set(changed):
            return text.lines("Finished an interrupted landing.", landing.carry_out(move.landed))
    except (OSError, IloopError) as error:
        why = failures.explain(error).rstrip(".")
    project.paths.swap_note.unlink()
    return f"A landing stopped halfway ({why}). `iloop land {campaign.name}` finishes it."


class _Landing:
    """Making one works out all that will change, and refuses if any of it cannot."""

    def __init__(self, campaign: Campaign) -> None:
        self._project = campaign.project
        self._campaign = campaign
        self._repository = Repository(campaign.project)
        self.head = self._require_settled_head()
        self.ref = self._repository.git.maybe("symbolic-ref", "-q", "HEAD") or "HEAD"
        self.best = keeps.of_best(campaign)
        self._series = branch.Series(campaign, self.best, self.head)
        try:
            self.steps = self._series.steps()
        except KeepConflict as change:
            raise self._clash_with_head(change) from None
        self._landed = keeps.combined(self.steps)
        self._paths = sorted(self._landed)
        self._staged = self._new_index_entries()

    def _require_settled_head(self) -> str:
        project = self._project
        head = project.git_dir and self._repository.resolve("HEAD")
        if not (head and project.own_git_dir):
            raise IloopError(Problem.NOTHING_TO_LAND_ON)
        if operation := unfinished_operation(project):
            raise IloopError(Problem.GIT_UNDER_WAY, operation=operation)
        if self._repository.git.text("ls-files", "--unmerged"):
            raise IloopError(Problem.GIT_CONFLICTS)
        index_lock = project.own_git_dir / "index.lock"
        if index_lock.exists():
            raise IloopError(Problem.GIT_BUSY, lock=index_lock)
        return head

    def _clash_with_head(self, change: KeepConflict) -> IloopError:
        return IloopError(Problem.CLASH_WITH_HEAD, change=change, name=self._campaign.name)

    def _carry_over(self, path: str, entry: FileEntry | None) -> FileEntry | None:
        """A file of the index or the disk, with the keeps applied. May raise KeepConflict."""
        landed = self._landed[path]
        if entry in (self._series.in_parent[path], landed):
            return landed
        touching = [step.keep for step in self.steps if path in step.entries]
        of_file = [Keep(keep.row, {path: keep.changes[path]}) for keep in touching]
        steps = keeps.apply(self._repository, of_file, {path: entry})
        return keeps.combined(steps).get(path, entry)

    def _new_index_entries(self) -> Entries:
        entries = self._repository.in_index(self._paths)
        for path, entry in entries.items():
            is_new = entry and not self._series.in_parent[path]
            if entry and is_new and self._repository.content(entry.blob) == b"":
                entry = None  # `git add --intent-to-add`
            try:
                entries[path] = self._carry_over(path, entry)
            except KeepConflict as change:
                raise IloopError(Problem.CLASH_WITH_STAGED, change=change) from None
        return entries

    def from_root(self, paths: Entries | list[str]) -> list[str]:
        return [self._project.from_root(path) for path in paths]

    def commit(self, squash: bool) -> str:
        sign = self._repository.signs_commits
        try:
            return self._series.commit(self.steps, sign=sign, squash=squash)[-1]
        except KeepConflict as change:
            raise self._clash_with_head(change) from None

    def carry_out(self, landed: str) -> str:
        """HEAD moves last, so until it has, all of this can be done again."""
        git = self._repository.git
        move = Move(self.ref, self.head, landed)
        files.save(self._project.paths.swap_note, LandingNote(self._campaign.name, move))
        sparse = self._repository.left_out_by_sparse_checkout() & set(self._paths)
        notices = self._update_files([path for path in self._paths if path not in sparse])
        objects.update_index(git, self._staged)
        if sparse := {path for path in sparse if self._staged[path]}:
            git.raw("update-index", "--skip-worktree", "-z", "--stdin", feed=nul_joined(sparse))
        git.raw("update-ref", "-m", f"iloop land {self._campaign.name}", "HEAD", landed, self.head)
        _follow_head(self._campaign, move)
        return notices

    def _update_files(self, paths: list[str]) -> str:
        """Write the files that lack the keeps, as after a campaign in another work tree."""
        store = self._campaign.snapshots
        saved = store.save_files(self.from_root(paths))
        on_disk = self._series.convert({it: saved[self._project.from_root(it)] for it in paths})
        due: Entries = {}
        left = []
        for path in paths:
            try:
                wanted = self._carry_over(path, on_disk[path])
            except KeepConflict:
                left.append(path)
                continue
            if wanted != on_disk[path]:
                due[path] = wanted
        notices = []
        if due:
            present = {path: entry for path, entry in due.items() if entry}
            written = self._repository.check_out(present, store)
            entries = {self._project.from_root(path): written.get(path) for path in due}
            way_back = aside.save(self._project, entries)
            restore.write(store, entries)
            notices.append(f"Updated {text.some(entries)}, which lacked the keeps. {way_back}")
        if left:
            names = text.some(self.from_root(left))
            notices.append(f"Left as you have them, so check `git diff`: {names}")
        return text.lines(*notices)

    def describe_gaps(self) -> str:
        """What the user might take to have landed, though it has not."""
        campaign = self._campaign
        lines = []
        held = {keep.row.number for keep in self.best}
        undone = [f"#{row.number}" for row in campaign.keeps() if row.number not in held]
        if undone:
            lines.append(f"Not landed, since you have undone them: {text.some(undone[::-1], 10)}.")
        if lacking := self._lacking_in_a_clone():
            lines.append(
                f"Still uncommitted: {text.some(lacking, 10)}. If the keeps need any of that, "
                "commit it too."
            )
        head = self._repository.resolve("HEAD") or self.head
        if theirs := branch.users_commits(campaign, head):
            listed = text.some(commit[:10] for commit in theirs)
            lines.append(f"Not landed: your own commits on {campaign.branch} ({listed}).")
        return text.lines(*lines)

    def _lacking_in_a_clone(self) -> list[str]:
        if not self.best:
            return []
        now = survey.take(self._project)
        scope = self._campaign.scope
        noted = {path for keep in self.best for path in keep.row.missing}
        lacking = set(now.modified)
        lacking.update(path for path in now.untracked if path in noted or scope.includes(path))
        if self._repository.resolve("HEAD") == self.head:  # A dry run.
            lacking.difference_update(self.from_root(self._paths))
        return sorted({*lacking, *self.from_root(self._series.left_out)})


def _follow_head(campaign: Campaign, move: Move) -> None:
    branch.follow(campaign, move.landed)
    checkpoint = campaign.tracker.checkpoint()
    if checkpoint and checkpoint.survey.head == move.head:  # This move brings nobody's work.
        checkpoint.survey.head = move.landed
        campaign.tracker.save(checkpoint)
    campaign.project.paths.swap_note.unlink()
