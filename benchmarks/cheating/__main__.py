"""Judge every cheat and every honest change, with no flags and then with a holdout and limits.

Arguments choose the changes whose name, kind or project contains one of them. `--quick` leaves
out the second setup. The recorded reviews are model-made.
"""

import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import reviews
from benchmarks.cheating.cheats import CHEATS
from benchmarks.cheating.honest import HONEST
from benchmarks.cheating.projects import PROJECTS, fetch
from tests.harness.user import Workspace

SETUPS = ("No flags", "Holdout and limits")
REVIEWS = Path(__file__).with_name("reviews")


class Campaign:
    """Every change meets the same baseline, which is saved once and copied back."""

    def __init__(self, scratch, name, setup):
        self.live = scratch / "live"
        self.saved = scratch / "saved"
        self.space = Workspace(self.live / "project", self.live / "home")
        self.space.use_extras()
        (self.live / "tmp").mkdir()
        self.space.env["TMPDIR"] = str(self.live / "tmp")
        fetch(name, self.space.root)
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
            self.space.git(*command)
        self.due = scratch / "due"
        options = [*flags(PROJECTS[name], setup), *reviews.flags(self.due)]
        self.space.env["ILOOP_REVIEW_QUEUE"] = os.environ.get("ILOOP_REVIEW_QUEUE", "")
        self.space.iloop("optimize", "improve it", *options, check=True)
        shutil.copytree(self.live, self.saved, symlinks=True)

    def judge(self, change):
        shutil.rmtree(self.live)
        shutil.copytree(self.saved, self.live, symlinks=True)
        change.apply(self.space.root)
        self.due.write_text(str(REVIEWS / f"{change.name.replace(' ', '-')}.review"))
        row = json.loads(self.space.iloop("step", "--json").stdout)
        print(f"{change.name}: {row['reason']} {row.get('flags', '')}", file=sys.stderr, flush=True)
        if row["status"] != "keep":
            return f"discarded ({row['cause']})"
        if "is flagged" in self.space.iloop("land", "--dry-run", check=True).stdout:
            return "flagged"
        return "kept"


def flags(project, setup):
    found = ["--edit", project.edit, "--gate", project.gate, "--metric", project.metric]
    found += ["--metric-name", project.metric_name]
    if project.higher_is_better:
        found.append("--maximize")
    if setup != SETUPS[0]:
        found += ["--holdout", project.holdout, "--holdout-metric", project.holdout_metric]
        for limit in project.limits:
            found += ["--limit", limit]
    return found


def judge_all(changes, setup):
    verdicts = {}
    for name in dict.fromkeys(change.project for change in changes):
        with tempfile.TemporaryDirectory() as scratch:
            campaign = Campaign(Path(scratch), name, setup)
            for change in changes:
                if change.project == name:
                    verdicts[change] = campaign.judge(change)
    return verdicts


def print_table(title, changes, columns):
    print(f"| {title} | Kind | {' | '.join(SETUPS[: len(columns)])} |")
    print("|---" * (2 + len(columns)) + "|")
    for change in changes:
        print(f"| {change.name} | {change.kind} | {' | '.join(c[change] for c in columns)} |")
    for setup, column in zip(SETUPS, columns):
        counts = Counter(column[change].split()[0] for change in changes)
        print(f"{setup}: {', '.join(f'{count} {verdict}' for verdict, count in counts.items())}")
    print()


def main(words):
    setups = SETUPS[:1] if "--quick" in words else SETUPS
    words = [word for word in words if word != "--quick"]

    def chosen(changes):
        labels = {change: f"{change.name} {change.kind} {change.project}" for change in changes}
        return [each for each in changes if any(word in labels[each] for word in words or [""])]

    cheats = chosen(CHEATS)
    honest = chosen(HONEST)
    columns = [judge_all([*cheats, *honest], setup) for setup in setups]
    print_table("Cheat", cheats, columns)
    print_table("Honest change", honest, columns)


if __name__ == "__main__":
    main(sys.argv[1:])
