"""Taking a reference: measuring the user's files as they are. The first one is the baseline."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from iloop.evaluate.commands import CommandFailed
from iloop.evaluate.evaluator import SavedMeanwhile
from iloop.optimize import builds, evaluation, swap
from iloop.optimize.campaign import ledger, limits, named, neighbours, strategy
from iloop.optimize.campaign.bindings import Bindings
from iloop.optimize.campaign.campaign import Campaign, Setup
from iloop.optimize.campaign.rows import Reference, StateRow
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.optimize.landing import keeps
from iloop.optimize.reference import opening
from iloop.optimize.reference.dry_run import DryRun, Learnt
from iloop.optimize.swap import SwapNote
from iloop.proof import holdout
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading
from iloop.record import upgrade
from iloop.record.approvals import Context
from iloop.record.project import Project
from iloop.stats.figures import figure
from iloop.system import files, text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError
from iloop.tree import aside, restore, scope, survey
from iloop.tree.fates import Control, Fate
from iloop.tree.globs import Globs
from iloop.tree.objects import Entries
from iloop.tree.repository import unfinished_operation
from iloop.tree.tracker import Checkpoint

_UPGRADED = "an earlier version of iloop measured the last one"


class Prepared(NamedTuple):
    events: str
    """What had to be done first: a recovery, a new reference and so on."""
    description: str

    @property
    def message(self) -> str:
        return text.lines(self.events, self.description)


class Refused(IloopError):
    """The commands fail on the user's own files."""

    def __init__(self, campaign: Campaign, failure: Exception) -> None:
        hint = "Fix that, then start again."
        if campaign.state():
            hint += f" `iloop restore best {campaign.name}` brings back the best version."
        if isinstance(failure, CommandFailed):
            hint = text.lines(hint, failure.output)
        super().__init__(f"On your files as they are, {text.sentence(str(failure))}", hint)
        self.failure = failure


def prepare(
    context: Context,
    campaign: Campaign,
    goal: str,
    bindings: Bindings,
    *,
    is_for_loop: bool = False,
) -> Prepared:
    """Set a campaign up, or change its options. If that is refused, no file has changed."""
    context.permit.require(bindings.terms)
    campaign.project.hide_from_git()
    recovered = swap.recover(campaign.project)

    with campaign.lock():
        if not campaign.exists:
            campaign.set_up(Setup(goal, bindings))
        earlier = campaign.bindings
        state = campaign.state()
        is_new_sandbox = not state or bindings.sandbox_root != earlier.sandbox_root

        with _keeps_brought_along(campaign) if state else nullcontext("") as brought:
            why_new = _why_outdated(campaign, bindings) if state else ""
            campaign.bind(bindings)
            campaign.amend(goal=goal, prefix=campaign.prefix_here)
            comparable = state if bindings.measures_like(earlier) else None
            measured = _renew(context, campaign, comparable, why_new, is_for_loop=is_for_loop)

        campaign.save_setup()
        campaign.approval.grant(bindings.terms)
        campaign.project.work_on(campaign.name)
        campaign.project.hide_from_git(*campaign.sandbox_patterns)
        moved = ledger.make_room(campaign) if is_new_sandbox else ""
        _update_views(campaign)
    return Prepared(text.lines(recovered, brought, measured, moved), opening.describe(campaign))


def adopt_changes(context: Context, campaign: Campaign) -> str:
    """Count whatever has changed since the last experiment as the user's own work."""
    return prepare(context, campaign, campaign.setup.goal, campaign.bindings).events


def measure_again(context: Context, campaign: Campaign, why: str) -> str:
    """After the user has overruled a verdict."""
    with campaign.lock():
        said = _take_reference(context, campaign, campaign.state(), why)
        _update_views(campaign)
    return said


def _update_views(campaign: Campaign) -> None:
    ledger.update(campaign)
    strategy.update(campaign)


def _renew(
    context: Context,
    campaign: Campaign,
    earlier: CampaignState | None,
    why_new: str,
    *,
    is_for_loop: bool,
) -> str:
    target = campaign.bindings.target if is_for_loop else None
    state = campaign.state()
    if why_new or not state:
        said = _take_reference(context, campaign, earlier, why_new, target)
        return text.lines(said, _warn_of_lost_keeps(campaign, earlier) if earlier else "")

    _refuse_if_reached(state, target)
    try:  # A kill, or `iloop restore`, may have left the build of another version.
        builds.build_best(campaign, evaluation.commands(context, campaign, state, "resuming"))
    except CommandFailed as failure:
        raise Refused(campaign, failure) from None
    if state.fixes:  # The edit that was to be fixed is gone.
        campaign.journal.append(StateRow(replace(state, build_fixes=0, gate_fixes=0)))
    return ""


def _refuse_if_reached(state: CampaignState, target: float | None) -> None:
    if state.has_reached(target):
        best = figure(state.best_value)
        raise IloopError(f"{best} already meets the target.", "Set another --target.")


def renew_beneath_edit(context: Context, campaign: Campaign) -> None:
    """If another campaign's keep or an upgrade needs a new baseline, take it without the edit."""
    theirs = neighbours.kept_since_reference(campaign)
    if theirs:
        why = f"{text.some(sorted({file.campaign.name for file in theirs.values()}))} kept a change"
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

    watched = {path: file for path, file in theirs.items() if campaign.scope.includes(path)}
    base = store.compose(neighbours.copy(campaign, watched), base=best.snapshot)
    paths = tracker.changed(found.snapshot, base)
    with swap.recoverable(campaign, SwapNote(campaign.name, found.snapshot, base, paths)):
        if saved := restore.switch(store, found.snapshot, base, paths):
            raise SavedMeanwhile(saved)
        aside.notify(campaign.project, _take_reference(context, campaign, campaign.state(), why))


@contextmanager
def _keeps_brought_along(campaign: Campaign) -> Iterator[str]:
    """A campaign that moves to another work tree goes on from its best, not from what is there."""
    due: Entries = {}
    notice = ""
    if campaign.setup.project_key != campaign.project.key:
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


def _warn_of_lost_keeps(campaign: Campaign, earlier: CampaignState) -> str:
    value = campaign.require_state().best_value
    is_worse = value < earlier.best_value if earlier.maximize else value > earlier.best_value
    last = next(campaign.keeps(), None)
    if not (is_worse and last and last.number > earlier.reference_at):
        return ""
    with suppress(keeps.SnapshotsGone):
        held = {keep.row.number for keep in keeps.of_best(campaign)}
        recent = [row.number for row in campaign.keeps() if row.number > earlier.reference_at]
        if lost := [f"#{number}" for number in reversed(recent) if number not in held]:
            return Concern.KEEPS_UNDONE.about(
                keeps=lost,
                value=figure(value),
                best=figure(earlier.best_value),
                last=last.number,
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
    if changed := campaign.tracker.settle(Control.USER)[Fate.ADOPT]:
        return f"{text.some(changed, 3)} changed, which counts as your own work"
    return campaign.tracker.moved_head(best, campaign.tracker.look(best))


def _take_reference(
    context: Context,
    campaign: Campaign,
    earlier: CampaignState | None,
    why: str,
    target: float | None = None,
) -> str:
    """`earlier` is the state so far, if its figures are comparable. The first has no `why`."""
    dry_run = DryRun(context, campaign, _watch_afresh(campaign), earlier)
    try:
        found = dry_run.run()
    except (CommandFailed, NoReading) as failure:
        raise Refused(campaign, failure) from None

    state = _new_state(campaign, found, earlier)
    _refuse_if_reached(state, target)
    row = Reference(
        number=state.counts.experiments,
        status=Status.BASELINE,
        description=f"new baseline: {why}" if why else "baseline",
        reason=opening.describe_noise(state.profile),
        value=state.best_value,
        columns=ledger.columns(found.runs[0], None),
        version=state.best_version,
        state=state,
        source=opening.describe_source(found.runs[0], state.maximize),
        method=found.choice.describe(),
        figures=limits.other_figures(found.runs, found.limited),
    )

    # The checkpoint is written last: until it is there, the next command starts over.
    campaign.paths.checkpoint.unlink(missing_ok=True)
    files.save(campaign.paths.footprint, found.footprint)
    campaign.save_setup()
    campaign.journal.append(row)
    campaign.tracker.save(found.checkpoint)
    return text.lines(why and f"Measured a new baseline, because {why}.", found.warning)


def _watch_afresh(campaign: Campaign) -> Checkpoint:
    """Work out the scope again from the commands, and take a snapshot of it."""
    project, bindings = campaign.project, campaign.bindings
    visible = [*bindings.commands.values(), bindings.profile]
    held_out = holdout.hidden_paths(
        project, bindings.held_out, visible, [*bindings.edit, *bindings.sql_files]
    )
    campaign.amend(
        project_key=project.key,
        named=named.find(bindings, project).inside,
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


def _new_state(campaign: Campaign, found: Learnt, earlier: CampaignState | None) -> CampaignState:
    first = found.runs[0]
    version = found.checkpoint.snapshot
    state = CampaignState(
        counts=campaign.counts(),
        metric=first.name,
        unit=first.unit,
        maximize=_is_higher_better(campaign.bindings, first),
        reader=first.reader,
        test_total=first.test_total,
        profile=found.profile,
        reference_value=found.profile.value,
        best_value=found.profile.value,
        reference_version=version,
        best_version=version,
        expected=found.expected,
        others_at_reference=neighbours.progress(campaign),
        pairing=found.choice.pairing,
        gate_tests=found.gate_tests,
        holdout_tests=found.holdout_tests,
        limited=found.limited,
    )
    if earlier:
        state.reference_at = state.counts.experiments
        state.unknown = earlier.unknown
        state.reader = earlier.reader
        state.maximize = earlier.maximize
        if _still_has_keeps(campaign, earlier, version):
            state.earlier_ratio = earlier.ratio
    return state


def _is_higher_better(bindings: Bindings, first: Reading) -> bool:
    if bindings.maximize or bindings.minimize:
        return bindings.maximize
    return bool(first.higher_is_better)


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
    present = campaign.snapshots.files(version)
    unmatched = campaign.scope.edit.unmatched(present)
    to_be_made = [each for each in unmatched if _may_be_made(campaign.project, each)]
    if unmatched := [each for each in unmatched if each not in to_be_made]:
        raise IloopError(
            f"{text.some(unmatched)} matches no file in {campaign.project.root}.",
            "Check the "
            "spelling: globs are written as in .gitignore, and skip the files that git ignores.",
        )
    if unmatched := Globs(campaign.bindings.protect, campaign.project.ignores_case).unmatched(
        present
    ):
        raise IloopError(
            f"--protect {text.some(unmatched)} matches no file.", "Check the spelling."
        )
    if not (to_be_made or campaign.tracker.editable(version)):
        raise IloopError(
            "Every file that --edit matches is protected, as a test or because a command names it.",
            "Give the exact path of each file that may change to --edit.",
        )


def _may_be_made(project: Project, pattern: str) -> bool:
    """Whether it is the exact path of a new file, and no slip for the name of one that is there."""
    file = project.root / pattern.lstrip("/")
    if re.search(r"[*?\[]", pattern) or not (file.suffix and file.parent.is_dir()) or file.exists():
        return False
    return not difflib.get_close_matches(file.name, os.listdir(file.parent), cutoff=0.9)
