"""Taking a reference: measuring the user's files as they are. The first one is the baseline."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from iloop.evaluate.commands import CommandFailed
from iloop.evaluate.evaluator import SavedMeanwhile
from iloop.optimize import (
    builds,
    evaluation,
    keeps,
    ledger,
    limits,
    named,
    neighbours,
    opening,
    other_figures,
    recovery,
    scope,
    strategy,
    swap,
)
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign, CampaignLock, Setup
from iloop.optimize.dry_run import DryRun
from iloop.optimize.rows import Reference, StateRow
from iloop.optimize.state import CampaignState, Status
from iloop.optimize.swap import SwapNote
from iloop.optimize.tree import CampaignTree
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading
from iloop.record import aside, held_out_files, links, restore, survey
from iloop.record.approvals import Permit
from iloop.record.globs import Globs
from iloop.record.locks import TreeLock
from iloop.record.repository import unfinished_operation
from iloop.stats.figures import figure
from iloop.system import files, text
from iloop.system.errors import IloopError


class Prepared(NamedTuple):
    events: str
    """What had to be done first: a recovery, a new reference and so on."""
    description: str

    @property
    def message(self) -> str:
        return text.lines(self.events, self.description)


def prepare(
    lock: TreeLock,
    permit: Permit,
    campaign: Campaign,
    goal: str,
    bindings: Bindings,
    why_new: str = "",
) -> Prepared:
    """Make the campaign ready for an experiment. Changes since the last one are the user's own.

    With `why_new`, the user has overruled a verdict, and a new reference is taken in any case.
    """
    permit.require(bindings.terms)
    events = [recovery.recover(lock)]
    campaign.project.hide_from_git(*scope.sandbox_patterns(bindings))
    with campaign.lock() as campaign_lock:
        earlier = campaign.setup if campaign.exists else Setup(goal, bindings)
        state = campaign.state()
        is_overruled = bool(why_new)
        if state and not is_overruled:
            events.append(_bring_keeps(lock, campaign))
            why_new = _why_outdated(lock, campaign, bindings)
        campaign.setup = replace(
            earlier.with_bindings(bindings), goal=goal, prefix=campaign.prefix_here
        )
        if not state or bindings.sandbox_root != earlier.bindings.sandbox_root:
            events.append(ledger.make_room(campaign))
        if not state:
            events.append(_take_reference(lock, campaign_lock, permit, campaign, None, "baseline"))
        elif why_new:
            comparable = state if bindings.measures_like(earlier.bindings) else None
            description = f"new reference: {why_new}"
            warning = _take_reference(
                lock, campaign_lock, permit, campaign, comparable, description
            )
            events += [f"Took a new reference: {why_new}.", warning]
            if comparable and not is_overruled:
                events.append(_warn_of_lost_keeps(lock, campaign, comparable))
        else:
            _build_again(lock, permit, campaign, state)
            if state.fixes:  # The edit that was to be fixed is gone.
                campaign.journal.append(StateRow(replace(state, build_fixes=0, gate_fixes=0)))
        campaign.save_setup(campaign_lock)
        campaign.approval.grant(bindings.terms)
        ledger.update(campaign)
        strategy.update(campaign)
    return Prepared(text.lines(*events), opening.describe(campaign))


def build_on_other_campaigns(
    lock: TreeLock, campaign_lock: CampaignLock, permit: Permit, campaign: Campaign
) -> None:
    """If others have kept changes in this tree, measure those without the edit that is on disk."""
    theirs = neighbours.kept_since_reference(lock, campaign)
    if not theirs:
        return
    store = campaign.snapshots
    tree = CampaignTree(campaign)
    best = tree.require_checkpoint()
    found = tree.watch.advance(lock, best)
    if unfinished_operation(campaign.project):
        return
    committed = survey.committed_between(campaign.project, best.survey, found.survey)
    moved = committed if tree.moved_head(best, found) else []
    if not theirs.keys() >= {*tree.changed_out_of_scope(best, found), *moved}:
        return  # The user has been at work too, so nothing will be judged.
    watched = {path: file for path, file in theirs.items() if tree.scope.includes(path)}
    base = store.compose(lock, neighbours.copy(campaign, watched), base=best.snapshot)
    paths = tree.changed(found.snapshot, base)
    names = text.some(sorted({file.campaign.name for file in theirs.values()}))
    with swap.recoverable(lock, campaign, SwapNote(campaign.name, found.snapshot, base, paths)):
        if saved := restore.switch(lock, store, found.snapshot, base, paths):
            raise SavedMeanwhile(saved)
        description = f"new reference: {names} kept a change"
        _take_reference(lock, campaign_lock, permit, campaign, campaign.state(), description)


def _build_again(lock: TreeLock, permit: Permit, campaign: Campaign, state: CampaignState) -> None:
    """A kill, or `iloop restore`, may have left the build of another version."""
    tree = CampaignTree(campaign)
    try:
        builds.build_best(lock, tree, evaluation.commands(permit, tree, state, "resuming"))
    except CommandFailed as failure:
        raise IloopError(_refusal(campaign, failure, None)) from None


def _bring_keeps(lock: TreeLock, campaign: Campaign) -> str:
    """A campaign that moves to another work tree goes on from its best, not from what is there."""
    if campaign.setup.project_key == campaign.project.key:
        return ""
    try:
        due = keeps.missing_on_disk(lock, campaign)
    except keeps.SnapshotsGone as error:
        return f"Warning: kept work may be missing here. {error}"
    if not due:
        return ""
    way_back = aside.save(campaign.project, due)
    swap.write_all_or_none(lock, campaign, due)
    return f"Brought the keeps from another work tree into {text.some(due)}. {way_back}"


def _warn_of_lost_keeps(lock: TreeLock, campaign: Campaign, earlier: CampaignState) -> str:
    value = campaign.require_state().best_value
    is_worse = value < earlier.best_value if earlier.maximize else value > earlier.best_value
    last = next(campaign.keeps(), None)
    if not (is_worse and last and last.number > earlier.reference_at):
        return ""
    with suppress(keeps.SnapshotsGone):
        held = {keep.row.number for keep in keeps.of_best(lock, campaign)}
        recent = [row.number for row in campaign.keeps() if row.number > earlier.reference_at]
        if lost := [f"#{number}" for number in reversed(recent) if number not in held]:
            return (
                f"Warning: these files lack {text.some(lost)}, and measure {figure(value)} where "
                f"the best was {figure(earlier.best_value)}. If you did not mean to undo that: "
                f"iloop restore {last.number} {campaign.name}"
            )
    return ""


def _why_outdated(lock: TreeLock, campaign: Campaign, bindings: Bindings) -> str:
    tree = CampaignTree(campaign)
    best = tree.best_checkpoint()
    if not best:
        return "this work tree had none"
    if bindings.terms != campaign.bindings.terms:
        return "the bindings changed"
    if not campaign.paths.footprint.exists():
        return "an earlier iloop took the last one"
    now = tree.watch.advance(lock, best)
    changed = tree.changed(best.snapshot, now.snapshot) + tree.changed_out_of_scope(best, now)
    if changed:
        return f"{text.some(changed, 3)} changed, and counts as your work"
    return tree.moved_head(best, now)


def _take_reference(
    lock: TreeLock,
    campaign_lock: CampaignLock,
    permit: Permit,
    campaign: Campaign,
    earlier: CampaignState | None,
    description: str,
) -> str:
    """`earlier` is the state so far, if its figures can be compared. Returns any warning."""
    setup = campaign.setup
    setup.project_key = campaign.project.key
    setup.named = named.find(setup.bindings, campaign.project).inside
    setup.held_out = held_out_files.patterns(campaign.project, campaign.held_out_files())
    setup.generated = []
    setup.rewritten = []
    setup.derived = []
    tree = CampaignTree(campaign)
    before = tree.watch.begin(lock)
    protected = tree.protected(before.snapshot)
    if behind_links := links.follow(campaign.project, protected).inside:
        setup.named = sorted({*setup.named, *behind_links})
        tree = CampaignTree(campaign)
        before = tree.watch.begin(lock)
    _check_scope(tree, before.snapshot)
    dry_run = DryRun(lock, permit, tree, before, earlier)
    try:
        first, profile, expected = dry_run.calibrate()
        limited = limits.at_reference(
            setup.bindings.limits, dry_run.runs, earlier.limited if earlier else []
        )
        after = dry_run.learn_what_commands_write()
        choice = dry_run.choose_pairing(after, profile)
    except (CommandFailed, NoReading) as failure:
        raise IloopError(_refusal(campaign, failure, earlier)) from None
    profile.spread_together = round(choice.spread_together, 3)
    state = CampaignState(
        counts=campaign.counts(),
        metric=first.name,
        unit=first.unit,
        maximize=_is_higher_better(setup.bindings, first),
        reader=first.reader,
        test_total=first.test_total,
        profile=profile,
        reference_value=profile.value,
        best_value=profile.value,
        reference_version=after.snapshot,
        best_version=after.snapshot,
        expected=expected,
        others_at_reference=neighbours.progress(campaign),
        pairing=choice.pairing,
        is_chained=True,
        gate_tests=dry_run.gate_tests,
        holdout_tests=dry_run.holdout_tests,
        limited=limited,
    )
    if earlier:
        state.reference_at = state.counts.experiments
        state.unknown = earlier.unknown
        state.reader = earlier.reader
        state.maximize = earlier.maximize
        if _still_has_keeps(tree, earlier, after.snapshot):
            state.earlier_ratio = earlier.ratio
    row = Reference(
        number=state.counts.experiments,
        status=Status.BASELINE,
        description=description,
        reason=opening.describe_noise(profile),
        value=profile.value,
        columns=ledger.columns(first, None),
        version=after.snapshot,
        state=state,
        source=opening.describe_source(first, state.maximize),
        method=choice.describe(),
        figures=other_figures.of(dry_run.runs, limited),
    )
    # The checkpoint is written last: until it is there, the next command starts over.
    campaign.paths.checkpoint.unlink(missing_ok=True)
    files.save(campaign.paths.footprint, dry_run.footprint)
    campaign.save_setup(campaign_lock)
    campaign.journal.append(row)
    after.save(campaign.paths.checkpoint)
    return dry_run.profile_warning


def _is_higher_better(bindings: Bindings, first: Reading) -> bool:
    if bindings.maximize or bindings.minimize:
        return bindings.maximize
    return bool(first.higher_is_better)


def _still_has_keeps(tree: CampaignTree, earlier: CampaignState, version: str) -> bool:
    """Earlier gains count only while no file that they changed is back as it was."""
    snapshots = tree.campaign.snapshots
    for start in (tree.campaign.baseline().version, earlier.reference_version):
        if start not in snapshots or earlier.best_version not in snapshots:
            continue
        changed_by_keeps = set(tree.changed(start, earlier.best_version))
        if not changed_by_keeps.issubset(tree.changed(start, version)):
            return False
    return True


def _check_scope(tree: CampaignTree, version: str) -> None:
    present = tree.campaign.snapshots.files(version)
    if unmatched := tree.scope.edit.unmatched(present):
        raise IloopError(
            f"{text.some(unmatched)} matches no file in {tree.campaign.project.root}. Check the "
            "spelling: globs are written as in .gitignore, and skip the files that git ignores."
        )
    if unmatched := Globs(
        tree.campaign.bindings.protect, tree.campaign.project.ignores_case
    ).unmatched(present):
        raise IloopError(f"--protect {text.some(unmatched)} matches no file. Check the spelling.")
    if not tree.editable(version):
        raise IloopError(
            "Every file that --edit matches is protected, as a test or because a command names "
            "it. Give the exact path of each file that may change to --edit."
        )


def _refusal(campaign: Campaign, failure: Exception, earlier: CampaignState | None) -> str:
    message = (
        f"On the files as they stand, {text.sentence(str(failure))} Mend that, then start again."
    )
    if earlier:
        message += f" `iloop restore best {campaign.name}` brings back the best version."
    if isinstance(failure, CommandFailed):
        return text.lines(message, failure.output)
    return message
