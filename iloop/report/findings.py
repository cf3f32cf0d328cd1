"""What a campaign came to, and how far to believe it: the page and the pull request share this."""

from __future__ import annotations

from dataclasses import dataclass, field

from iloop.optimize import final_check as finale
from iloop.optimize.campaign import Campaign
from iloop.optimize.state import Standing
from iloop.record.journal import Row
from iloop.stats.figures import figure, share
from iloop.stats.noise import DETERMINISTIC
from iloop.system import clock, text


@dataclass
class Findings:
    figures: str = "No baseline yet"
    metric: str = ""
    gain: str = ""
    is_proven: bool = False
    evidence: str = ""
    alarm: str = ""
    """Why the best version must not be trusted."""
    caveats: list[str] = field(default_factory=list)
    keeps: list[Row] = field(default_factory=list)
    counts: str = ""
    cost: str = ""
    commands: dict[str, str] = field(default_factory=dict)

    @property
    def can_land(self) -> bool:
        return any("commit" in row for row in self.keeps)


def gather(campaign: Campaign) -> Findings:
    found, seconds = Findings(), 0.0
    check, is_current = None, False
    for row in campaign.journal.rows():
        seconds += row.get("seconds", 0)
        is_keep = row["type"] == "experiment" and row["status"] == "keep"
        if row["type"] == "check":
            check, is_current = row, True
        elif is_keep or row["type"] == "baseline":
            is_current = False
        if is_keep:
            found.keeps.append({key: row[key] for key in row if key != "standing"})
    _count(found, campaign, seconds)
    if standing := campaign.standing():
        _compare(found, campaign, standing)
        found.caveats += _caveats(campaign, standing)
    else:
        found.evidence = f"To take one: iloop optimize --name {campaign.name}"
    if check and not check["passed"]:
        found.alarm, found.is_proven = _alarm(campaign, check, is_current), False
    elif check and is_current and campaign.bindings.gate_cmd:
        found.evidence += " The best version passed the gate once more."
    return found


def _count(found: Findings, campaign: Campaign, seconds: float) -> None:
    tally = campaign.tally()
    found.counts = tally.counts
    spent = [
        f"${tally.cost_usd:,.2f}" if tally.cost_usd else "",
        text.counted(tally.tokens, "token") if tally.tokens else "no tokens recorded",
        f"{clock.span(seconds)} of checking and measuring",
    ]
    found.cost = ", ".join(filter(None, spent))
    found.commands = {  # Reports get passed around.
        role: text.without_passwords(command)
        for role, command in campaign.bindings.commands.items()
    }


def _compare(found: Findings, campaign: Campaign, standing: Standing) -> None:
    unit = f" {standing.unit}" if standing.unit else ""
    start = f"reference after #{standing.reference_at}" if standing.reference_at else "baseline"
    found.metric = f"{standing.metric}, {'higher' if standing.maximize else 'lower'} is better"
    if row := finale.latest_comparison(campaign, standing):
        old, new = row["incumbent"], row["candidate"]
        found.figures = f"{figure(old)} → {figure(new)}{unit}"
        found.gain, found.is_proven = share(row["gain"]), row["outcome"] == "better"
        if min(old, new) > 0:
            found.gain += f", {new / old if standing.maximize else old / new:,.2f}×"
        how = _interval(row, standing)
        found.evidence = f"The {start} against the best, measured side by side{how}."
        if row["outcome"] == "unproven":
            found.caveats.append("Side by side, the difference is within the noise.")
        elif row["outcome"] == "worse":
            found.caveats.append(f"Side by side, the best version is worse than the {start}.")
    elif any(row["n"] > standing.reference_at for row in found.keeps):
        found.figures = f"{figure(standing.baseline)} → {figure(standing.best)}{unit}"
        found.evidence = f"The {start} and the best, as measured at different times."
        found.caveats.append(
            f"Today's best has not been measured side by side with the {start}. "
            f"To do that: iloop check {campaign.name}"
        )
    else:
        found.figures = f"{figure(standing.best)}{unit}"
        found.evidence = f"Nothing has been kept since the {start}."


def _interval(row: Row, standing: Standing) -> str:
    pairs = len(row["candidate_samples"])
    if row["interval"]:
        return " in {} pairs. 95% interval of the gain: {:,.1f}% to {:,.1f}%".format(
            pairs, *row["interval"]
        )
    if standing.profile.kind == DETERMINISTIC:
        return ". The metric is deterministic, so it needs no interval"
    return f" in {text.counted(pairs, 'run')} of each, which gives no interval"


def _caveats(campaign: Campaign, standing: Standing) -> list[str]:
    caveats = [finale.missing_from_branch(campaign)]
    if standing.earlier_ratio != 1:
        caveats.append(
            f"Keeps before #{standing.reference_at + 1} are not in these figures. With them, "
            f"experiments have moved the metric by {standing.ratio - 1:+.1%}."
        )
    if not (campaign.bindings.gate_cmd or standing.expected):
        caveats.append("There is no gate, so a change that breaks the code could have been kept.")
    return [caveat for caveat in caveats if caveat]


def _alarm(campaign: Campaign, check: Row, is_current: bool) -> str:
    which = "the best version" if is_current else "an earlier best version"
    return (
        f"The last check of {which} failed: {text.one_line(check['reason'], 600).rstrip('.')}. "
        f"Do not trust this result until `iloop check {campaign.name}` passes."
    )
