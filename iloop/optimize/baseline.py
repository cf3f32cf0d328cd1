"""Taking the reference that experiments are judged against. The first one is the baseline."""

from __future__ import annotations

from dataclasses import replace

from iloop.evaluate.commands import Bench, Failure
from iloop.optimize import dryrun, ledger, recovery, scope, strategy
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign, Setup
from iloop.optimize.state import Standing
from iloop.optimize.tree import Tree
from iloop.readers.reading import NoReading
from iloop.record.globs import Globs
from iloop.record.watch import Checkpoint
from iloop.stats import noise as calibration
from iloop.stats.figures import figure
from iloop.stats.noise import Profile
from iloop.system import clock, text
from iloop.system.errors import IloopError


def prepare(campaign: Campaign, goal: str, bindings: Bindings) -> str:
    """Make the campaign ready for an experiment, and say what the user should know.

    Whatever changed since its last experiment is the user's. The caller holds the tree lock.
    """
    recovered = recovery.recover(campaign.project)
    campaign.project.hide_from_git(*scope.sandbox_patterns(bindings))
    with campaign.lock():
        earlier = campaign.setup if campaign.exists else Setup(goal, bindings)
        standing = campaign.standing()
        why = _outdated(campaign, bindings) if standing else "baseline"
        campaign.setup = replace(earlier, goal=goal, bindings=bindings)
        moved = (
            ledger.make_room(campaign)
            if not standing or bindings.sandbox_root != earlier.bindings.sandbox_root
            else ""
        )
        if why:
            comparable = standing if bindings.yardstick == earlier.bindings.yardstick else None
            _take(campaign, comparable, why)
        elif standing and (standing.build_fixes or standing.gate_fixes):
            standing.build_fixes = standing.gate_fixes = 0  # The edit to be mended is gone.
            campaign.journal.append("standing", standing=standing.stored())
        campaign.save_setup()
        campaign.approval.grant(bindings.terms)
        ledger.update(campaign)
        strategy.update(campaign)
    taken = f"Took a new reference: {why}." if why and standing else ""
    return text.lines(recovered, moved, taken, _describe(campaign))


def _outdated(campaign: Campaign, bindings: Bindings) -> str:
    tree = Tree(campaign)
    reference = tree.stored_reference()
    if not reference or reference.snapshot != campaign.measured().snapshot:
        hint = (
            "; if kept work is missing here, `iloop land` brings it"
            if campaign.tally().kept
            else ""
        )
        return f"this work tree had none{hint}"
    if bindings.terms != campaign.bindings.terms:
        return "the bindings changed"
    now = tree.watch.advance(reference)
    changed = tree.changed(reference.snapshot, now.snapshot) + tree.strays(reference, now)
    if changed:
        return f"{text.some(changed, 3)} changed, and counts as your work"
    return tree.moved_head(reference, now)


def _take(campaign: Campaign, earlier: Standing | None, why: str) -> None:
    setup, project = campaign.setup, campaign.project
    setup.named = scope.named_files(setup.bindings, project.root)
    setup.root, setup.generated, setup.rewritten = project.key, [], []
    tree = Tree(campaign)
    before = tree.watch.begin()
    _check_scope(tree, before.snapshot)
    runner, times = Bench(tree, "baseline", lambda: False), dryrun.file_times(tree, before.snapshot)
    try:
        first, profile, expected = dryrun.calibrate(runner, before.snapshot, earlier)
        after = dryrun.learn_what_commands_write(runner, before, times)
    except (Failure, NoReading) as failure:
        raise IloopError(_refusal(campaign, failure, earlier)) from None
    standing = Standing(
        tally=campaign.tally(),
        metric=first.name,
        unit=first.unit,
        maximize=setup.bindings.maximize,
        profile=profile,
        baseline=profile.value,
        best=profile.value,
        origin=after.snapshot,
        snapshot=after.snapshot,
        earlier_ratio=earlier.ratio if earlier and _holds_keeps(tree, earlier, after) else 1.0,
        expected={**expected, **({"correctness": True} if first.correct else {})},
    )
    standing.reference_at = standing.tally.runs if earlier else 0
    # The reference file comes last: until it is there, the next command starts over.
    campaign.reference_file.unlink(missing_ok=True)
    campaign.save_setup()
    campaign.journal.append(
        "baseline",
        n=standing.tally.runs,
        status="baseline",
        description=why if why == "baseline" else f"new reference: {why}",
        reason=_noise(profile),
        value=profile.value,
        columns=ledger.columns(first, None),
        after=after.snapshot,
        standing=standing.stored(),
    )
    after.save(campaign.reference_file)


def _holds_keeps(tree: Tree, earlier: Standing, now: Checkpoint) -> bool:
    """Earlier gains count only while no file that they changed is back as it was."""
    campaign = tree.campaign
    first = next(row["after"] for row in campaign.ledger_rows() if row["type"] == "baseline")
    return all(
        set(tree.changed(start, earlier.snapshot)).issubset(tree.changed(start, now.snapshot))
        for start in (first, earlier.origin)
        if start in campaign.snapshots and earlier.snapshot in campaign.snapshots
    )


def _check_scope(tree: Tree, snapshot: str) -> None:
    present = tree.campaign.snapshots.files(snapshot)
    if idle := tree.scope.edit.unmatched(present):
        raise IloopError(
            f"{text.some(idle)} matches no file in {tree.campaign.project.root}. Check the "
            "spelling: globs are written as in .gitignore, and skip the files that git ignores."
        )
    if idle := Globs(tree.campaign.bindings.protect).unmatched(present):
        raise IloopError(f"--protect {text.some(idle)} matches no file. Check the spelling.")
    if not tree.editable(snapshot):
        raise IloopError(
            "Every file that --edit matches is protected, as a test or because a command names "
            "it. Give the exact path of each file that may change to --edit."
        )


def _refusal(campaign: Campaign, failure: Exception, earlier: Standing | None) -> str:
    remedy = "Mend that, then start again."
    if earlier:
        remedy += f" `iloop restore best {campaign.name}` brings back the best version."
    output = failure.output if isinstance(failure, Failure) else ""
    return text.lines(f"On the files as they stand, {str(failure).rstrip('.')}. {remedy}", output)


def _noise(profile: Profile) -> str:
    if profile.kind == calibration.DETERMINISTIC:
        return "deterministic, so any gain can be detected"
    return (
        f"{profile.kind} (± {figure(profile.deviation)}, {clock.span(profile.seconds)} a run), so "
        f"gains of about {calibration.detectable_gain(profile):.2g}% or more can be detected"
    )


def _describe(campaign: Campaign) -> str:
    standing, bindings, tree = campaign.measured(), campaign.bindings, Tree(campaign)
    watched = campaign.snapshots.files(standing.snapshot)
    protected = sorted(
        filter(tree.scope.is_protected, watched),
        key=lambda path: (path not in campaign.setup.named, path.count("/")),
    )
    direction = "higher" if bindings.maximize else "lower"
    opening = (
        f"Best so far, after {text.counted(standing.tally.runs, 'experiment')}"
        if standing.best != standing.baseline
        else "Baseline"
    )
    withheld = tree.scope.withheld()
    unchecked = not (bindings.gate_cmd or standing.expected)
    return text.lines(
        f"{opening}: {standing.metric} {figure(standing.best)} ({direction} is better); "
        f"{_noise(standing.profile)}.",
        f"Editable: {text.some(tree.editable(standing.snapshot), 8)}",
        f"Protected: {text.some(protected, 12) or 'no file yet'}, and any new "
        "test or runner configuration",
        f"Note: a command names {text.some(withheld)}, so only its exact "
        "path in --edit lets it change."
        if withheld
        else "",
        "Warning: there is no --gate, so a change that breaks the code can be kept."
        if unchecked
        else "",
    )
