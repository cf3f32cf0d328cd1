"""What several proposers need: worktrees, ideas of their own, and a way into the user's tree."""

from __future__ import annotations

from itertools import cycle

from iloop import prompts
from iloop.agents.agent import Answer, Trouble, TroubleKind
from iloop.loop import signals
from iloop.loop.state import Loop
from iloop.optimize import strategy
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import worktrees
from iloop.optimize.tree import CampaignTree
from iloop.record import locks, merge, restore
from iloop.record.locks import TreeLock
from iloop.record.merge import Conflict
from iloop.record.objects import Change
from iloop.record.watch import Watch
from iloop.run import authorship
from iloop.system import files, text

Changes = dict[str, Change]


class Team:
    def __init__(self, campaign: Campaign, size: int) -> None:
        self._campaign = campaign
        self.size = max(size, 1)
        self._assigned: set[str] = set()
        self._angles = cycle(prompts.ANGLES)

    def needed(self, loop: Loop) -> int:
        """No more than the budget has room for."""
        if cap := loop.options.max_iterations:
            return min(self.size, cap - loop.iteration + 1)
        return self.size

    def assign(self, prompt: str) -> str:
        """With an idea from the strategy that nobody has had yet, or else a general one."""
        fresh = (idea for idea in strategy.ideas(self._campaign) if idea not in self._assigned)
        idea = next(fresh, None) or next(self._angles)
        self._assigned.add(idea)
        return text.lines(prompt, prompts.ASSIGNMENT.format(idea=idea))

    def working_copy(self, number: int) -> WorkingCopy:
        strategy.update(self._campaign)
        return WorkingCopy(self._campaign, f"proposer-{number}")

    def users_edit(self, answer: Answer, changes: Changes) -> Trouble | None:
        edited = CampaignTree(self._campaign).unjudged(protected_too=True)
        if not edited:
            return None
        self.return_to_ideas(answer, changes, "the run paused before it was judged")
        why = f"{text.some(edited)} changed in your tree, and stays as you have it"
        return Trouble(TroubleKind.FATAL, why)

    def apply(self, lock: TreeLock, answer: Answer, changes: Changes) -> Trouble | None:
        if obstacle := self.users_edit(answer, changes):
            return obstacle
        store = self._campaign.snapshots
        try:
            merged = merge.merge_all(store, changes, store.save_files(lock, changes))
        except Conflict as conflict:
            return self.clash(answer, changes, conflict)
        restore.write(lock, store, merged)  # The files that it replaces are the best version's.
        authorship.mark(self._campaign)
        return None

    def clash(self, answer: Answer, changes: Changes, conflict: Conflict) -> Trouble:
        notice = self.return_to_ideas(answer, changes, f"it no longer applied to {conflict}")
        return Trouble(TroubleKind.CLASH, notice)

    def return_to_ideas(self, answer: Answer, changes: Changes, why: str) -> str:
        if not changes:
            return ""
        store = self._campaign.snapshots
        old = store.overlay({path: changes[path].old for path in changes}, None)
        new = store.overlay({path: changes[path].new for path in changes}, None)
        patch = self._campaign.paths.unjudged_patch(new)
        files.write(patch, store.patch(old, new, list(changes)))
        idea = f"{signals.name_of_experiment(answer.reply)} ({why}); its patch is {patch}"
        strategy.add_idea(self._campaign, idea)
        return f"Back to the ideas: {idea}"

    def made_the_edit_on_disk(self) -> bool:
        return authorship.is_proposers(self._campaign)

    def close(self) -> None:
        self._campaign.project.paths.proposed_edit.unlink(missing_ok=True)
        for number in range(self.size):
            worktrees.remove(self._campaign, f"proposer-{number}")


class WorkingCopy:
    """One proposer's worktree."""

    def __init__(self, campaign: Campaign, name: str) -> None:
        self.project = worktrees.copy_the_tree(campaign, name)
        self._campaign = Campaign(self.project, campaign.name)
        scope = CampaignTree(campaign).scope
        self._watch = Watch(self._campaign.snapshots, scope.includes, scope.names)
        with locks.tree(self.project) as lock:
            self._start = self._watch.begin(lock)
        strategy.update(self._campaign)

    def changes(self) -> Changes:
        strategy.update(self._campaign)
        before = self._start.snapshot
        with locks.tree(self.project) as lock:
            after = self._watch.advance(lock, self._start).snapshot
        store = self._campaign.snapshots
        return store.changes(before, after, store.changed(before, after))
