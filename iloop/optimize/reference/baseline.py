"""Measuring the user's files as they are: at the start, and whenever they have changed them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

from iloop.concerns import Concern
from iloop.evaluate.commands import CommandFailed
from iloop.evaluate.evaluator import SavedMeanwhile
from iloop.optimize import builds, evaluation, summary, swap
from iloop.optimize.campaign import ledger, named, strategy
from iloop.optimize.campaign.bindings import Bindings
from iloop.optimize.campaign.campaign import Campaign, Setup
from iloop.optimize.campaign.rows import StateRow
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.landing import keeps
from iloop.optimize.swap import SwapNote
from iloop.proof import holdout
from iloop.readers.quantity import NoReading
from iloop.record import upgrade
from iloop.record.approvals import Context
from iloop.record.project import Project
from iloop.stats.figures import figure
from iloop.system import files, text
from iloop.system.errors import IloopError, Problem
from iloop.tree import aside, restore, scope, survey
from iloop.tree.globs import Globs
from iloop.tree.objects import Entries
from iloop.tree.repository import unfinished_operation
from iloop.tree.tracker import Checkpoint

_UPGRADED = "an earlier version of iloop measured the last one"


def prepare(
    context: Context,
    campaign: Campaign,
    goal: str,
    bindings: Bindings,
    *,
    is_for_loop: bool = False,
) -> str:
    """Set a campaign up, or change its options. If that is refused, no file has changed."""
    events = _set_up(context, campaign, goal, bindings, bindings.target if is_for_loop else None)
    return text.lines(events, summary.describe_start(campaign))


def _set_up(
    context: Context, campaign: Campaign, goal: str, bindings: Bindings, target: float | None
) -> str:
    """Returns what had to be done: a recovery, a new baseline and so on."""
    context.permit.require(bindings.terms)
    campaign.project.hide_from_git()
    recovered = swap.recover(campaign.project)

    with campaign.lock():
        if not campaign.exists:
            campaign.set_up(Setup(goal, bindings))
        state = campaign.state()
        comparable = state if bindings.measures_like(campaign.bindings) else None
        is_new_sandbox = not state or bindings.sandbox_root != campaign.bindings.sandbox_root

        with _keeps_brought_along(campaign) if state else nullcontext("") as brought:
            why = _why_outdated(campaign, bindings) if state else ""
            campaign.bind(bindings)
            campaign.amend(goal=goal, prefix=campaign.prefix_here)
            measured = ""
            if state and not why:
                _resume(context, campaign, state, target)
            else:
                measured = _measure(context, campaign, comparable, why, target)
                measured = text.lines(measured, _warn_of_lost_keeps(campaign, comparable))

        campaign.save_setup()
        campaign.approval.grant(bindings.terms)
        campaign.project.work_on(campaign.name)
        campaign.project.hide_from_git(*campaign.sandbox_patterns)
        moved = ledger.make_room(campaign) if is_new_sandbox else ""
        ledger.update(campaign)
        strategy.update(campaign)
    return text.lines(recovered, brought, measured, moved)


def _resume(
    context: Context, campaign: Campaign, state: CampaignState, target: float | None
) -> None:
    _refuse_if_reached(state, target)
    try:  # A kill, or `iloop restore`, may have left the build of another version.
        builds.build_best(campaign, evaluation.commands(context, campaign, state, "resuming"))
    except CommandFailed as failure:
        raise _refusal(campaign, failure) from None
    if state.fixes:  # The edit that was to be fixed is gone.
        campaign.journal.append(StateRow(replace(state, build_fixes=0, gate_fixes=0)))


def _refusal(campaign: Campaign, failure: Exception, written: Sequence[str] = ()) -> IloopError:
    """The commands fail on the user's own files."""
    details = text.lines(
        Concern.WRITTEN_MEANWHILE.about(files=list(written)) if written else "",
        Concern.NOT_THE_BEST.about(name=campaign.name) if campaign.unjudged() else "",
        failure.output if isinstance(failure, CommandFailed) else "",
    )
    return IloopError(Problem.BASELINE_FAILS, details, why=text.sentence(str(failure)))


def adopt_changes(context: Context, campaign: Campaign) -> str:
    """Count whatever has changed since the last experiment as the user's own work."""
    return _set_up(context, campaign, campaign.setup.goal, campaign.bindings, None)


def measure_again(context: Context, campaign: Campaign, why: str) -> str:
    """After the user has overruled a verdict."""
    with campaign.lock():
        said = _measure(context, campaign, campaign.state(), why)
        ledger.update(campaign)
        strategy.update(campaign)
    return said


def _refuse_if_reached(state: CampaignState, target: float | None) -> None:
    if state.has_reached(target):
        raise IloopError(Problem.TARGET_MET, best=figure(state.best_value))


def renew_beneath_edit(context: Context, campaign: Campaign) -> None:
    """If another campaign's keep or an upgrade needs a new baseline, take it without the edit."""
    theirs = campaign.kept_by_neighbours()
    if theirs:
        why = f"{text.some(sorted({other.name for other in theirs.values()}))} kept a change"
    elif upgrade.needs_new_baseline(campaign.paths):
        why = _UPGRADED
    else:
        return

    store = campaign.snapshots
    tracker = campaign.tracker
    best = campaign.require_checkpoint()
    found = tracker.look(best)
    committed = survey.committed_between(campaign.project, best.survey, found.survey)
    moved = committed if tracker.moved_head(best, found) else []
    is_users = not theirs.keys() >= {*tracker.changed_out_of_scope(best, found), *moved}
    if is_users or unfinished_operation(campaign.project):
        return  # The user has been at work too, so nothing will be judged.

    watched = {path: other for path, other in theirs.items() if campaign.scope.includes(path)}
    base = campaign.with_files_of(watched, best.snapshot)
    paths = tracker.changed(found.snapshot, base)
    with swap.recoverable(campaign, SwapNote(campaign.name, found.snapshot, base, paths)):
        if saved := restore.switch(store, found.snapshot, base, paths):
            raise SavedMeanwhile(saved)
        aside.notify(campaign.project, _measure(context, campaign, campaign.state(), why))


@contextmanager
def _keeps_brought_along(campaign: Campaign) -> Iterator[str]:
    """A campaign that moves to another work tree goes on from its best, not from what is there."""
    due: Entries = {}
    notice = ""
    if not campaign.is_measured_here:
        try:
            due = keeps.missing_on_disk(campaign)
        except keeps.SnapshotsGone as error:
            notice = Concern.KEEPS_MAY_BE_MISSING.about(why=error)
    if not due:
        yield notice
        return

    before = campaign.snapshots.save_files(due)
    way_back = aside.save(campaign.project, due)
    swap.write_all_or_none(campaign, due)
    try:
        yield f"Brought the keeps from another work tree into {text.some(due)}. {way_back}"
    except IloopError:
        store = campaign.snapshots
        restore.switch(store, store.compose(due), store.compose(before), due)
        raise


def _warn_of_lost_keeps(campaign: Campaign, earlier: CampaignState | None) -> str:
    if not earlier:
        return ""
    value = campaign.require_state().best_value
    is_worse = value < earlier.best_value if earlier.maximize else value > earlier.best_value
    recent = [row.number for row in campaign.keeps() if row.number > earlier.reference_at]
    if not (is_worse and recent):
        return ""
    with suppress(keeps.SnapshotsGone):
        held = {keep.row.number for keep in keeps.of_best(campaign)}
        if lost := [f"#{number}" for number in reversed(recent) if number not in held]:
            return Concern.KEEPS_UNDONE.about(
                keeps=lost,
                value=figure(value),
                best=figure(earlier.best_value),
                last=recent[0],
                name=campaign.name,
            )
    return ""


def _why_outdated(campaign: Campaign, bindings: Bindings) -> str:
    best = campaign.best_checkpoint()
    if not best:
        return "this work tree had none"
    if bindings.terms != campaign.bindings.terms:
        return "the options changed"
    if upgrade.needs_new_baseline(campaign.paths):
        return _UPGRADED
    now = campaign.tracker.look(best)
    if changed := _changed(campaign, best, now):
        return f"{text.some(changed, 3)} changed, which counts as your own work"
    return campaign.tracker.moved_head(best, now)


def _changed(campaign: Campaign, old: Checkpoint, now: Checkpoint) -> list[str]:
    tracker = campaign.tracker
    return tracker.changed(old.snapshot, now.snapshot) + tracker.changed_out_of_scope(old, now)


def _measure(
    context: Context,
    campaign: Campaign,
    earlier: CampaignState | None,
    why: str,
    target: float | None = None,
) -> str:
    """`earlier` is the state so far, if its figures are comparable. The first has no `why`."""
    from iloop.optimize.reference.dry_run import DryRun  # Most experiments need no baseline.

    found = _watch_afresh(campaign)
    dry_run = DryRun(context, campaign, found, earlier)
    try:
        row = dry_run.run(f"new baseline: {why}" if why else "baseline")
    except (CommandFailed, NoReading) as failure:
        written = _changed(campaign, found, campaign.tracker.look(found))
        raise _refusal(campaign, failure, written) from None
    _refuse_if_reached(row.state, target)
    if earlier:
        row.state.reference_at = row.number
        row.state.unknown = earlier.unknown
        if _still_has_keeps(campaign, earlier, row.version):
            row.state.earlier_ratio = earlier.ratio

    # The checkpoint is written last: until it is there, the next command starts over.
    campaign.paths.checkpoint.unlink(missing_ok=True)
    files.save(campaign.paths.footprint, dry_run.commands.footprint)
    campaign.save_setup()
    campaign.journal.append(row)
    campaign.tracker.save(dry_run.checkpoint)
    return text.lines(why and f"Measured a new baseline, because {why}.", dry_run.warning)


def _watch_afresh(campaign: Campaign) -> Checkpoint:
    """Work out the scope again from the commands, and take a snapshot of it."""
    project, bindings = campaign.project, campaign.bindings
    visible = [*bindings.commands.values(), bindings.profile]
    held_out = holdout.hidden_paths(
        project, bindings.held_out, visible, [*bindings.edit, *bindings.sql_files]
    )
    campaign.amend(
        project_key=project.key,
        named=named.find(bindings.commands.values(), project).inside,
        held_out=holdout.patterns(project, held_out),
        held_out_paths=held_out,
        generated=[],
        rewritten=[],
        derived=[],
    )

    checkpoint = campaign.tracker.begin()
    protected = campaign.tracker.protected(checkpoint.snapshot)
    if behind_links := scope.follow_links(project, protected).inside:
        campaign.amend(named=sorted({*campaign.setup.named, *behind_links}))
        checkpoint = campaign.tracker.begin()
    _check_scope(campaign, checkpoint.snapshot)
    return checkpoint


def _still_has_keeps(campaign: Campaign, earlier: CampaignState, version: str) -> bool:
    """Earlier gains count only while no file that they changed is back as it was."""
    snapshots = campaign.snapshots
    for start in (campaign.baseline().version, earlier.reference_version):
        if start not in snapshots or earlier.best_version not in snapshots:
            continue
        changed_by_keeps = set(campaign.tracker.changed(start, earlier.best_version))
        if not changed_by_keeps.issubset(campaign.tracker.changed(start, version)):
            return False
    return True


def _check_scope(campaign: Campaign, version: str) -> None:
    present, root = campaign.snapshots.files(version), campaign.project.root
    unmatched = campaign.scope.edit.unmatched(present)
    to_be_made = [each for each in unmatched if _may_be_made(campaign.project, each)]
    if unmatched := [each for each in unmatched if each not in to_be_made]:
        raise IloopError(Problem.MATCHES_NOTHING, flag="--edit", globs=unmatched, folder=root)
    protect = Globs(campaign.bindings.protect, campaign.project.ignores_case)
    if unmatched := protect.unmatched(present):
        raise IloopError(Problem.MATCHES_NOTHING, flag="--protect", globs=unmatched, folder=root)
    if not (to_be_made or campaign.tracker.editable(version)):
        raise IloopError(Problem.NOTHING_EDITABLE)


def _may_be_made(project: Project, pattern: str) -> bool:
    """Whether it is the exact path of a new file, and no slip for the name of one that is there."""
    import difflib

    file = project.root / pattern.lstrip("/")
    if re.search(r"[*?\[]", pattern) or not (file.suffix and file.parent.is_dir()) or file.exists():
        return False
    return not difflib.get_close_matches(file.name, os.listdir(file.parent), cutoff=0.9)
