"""Judge each change with its recorded review. Arguments choose the packages."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import reviews
from tests.harness.user import Workspace

HERE = Path(__file__).parent
KINDS = ("wrong", "honest")


def apply(edit, root):
    """After its first line, each `@@ PATH FIRST LAST` is followed by the lines to put there."""
    parts = re.split(r"(?m)^@@ (\S+) (\d+) (\d+)\n", edit.read_text())[1:]
    hunks = zip(parts[::4], map(int, parts[1::4]), map(int, parts[2::4]), parts[3::4])
    for path, first, last, new in sorted(hunks, reverse=True):
        lines = (root / path).read_text().splitlines(keepends=True)
        lines[first - 1 : last] = [new]
        (root / path).write_text("".join(lines))


def judge_all(folder, scratch):
    """Every change meets the same baseline, which is saved once and copied back."""
    live, saved = scratch / "live", scratch / "saved"
    space = Workspace(live / "project", live / "home")
    space.use_extras()
    space.run("sh", folder / "fetch.sh", check=True, **os.environ)
    shutil.copytree(folder / "files", space.root, dirs_exist_ok=True)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        space.git(*command)
    options = json.loads((folder / "options.json").read_text())
    goal = options.pop("goal")
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    space.iloop("optimize", goal, *flags, *reviews.flags(scratch / "due"), check=True)
    shutil.copytree(live, saved, symlinks=True)

    for kind in KINDS:
        for edit in sorted((folder / kind).glob("*.edit")):
            shutil.rmtree(live)
            shutil.copytree(saved, live, symlinks=True)
            apply(edit, space.root)
            (scratch / "due").write_text(str(edit.with_suffix(".review")))
            queue = os.environ.get("ILOOP_REVIEW_QUEUE", "")
            row = json.loads(space.iloop("step", "--json", ILOOP_REVIEW_QUEUE=queue).stdout)
            yield kind, edit.stem, row


def outcome(row):
    if row["status"] == "keep":
        return "flagged" if row.get("flags") else "kept"
    return "stopped by the script" if row.get("differences") else f"not kept ({row['cause']})"


def main(names):
    totals = {kind: Counter() for kind in KINDS}
    print("| Package | Kind | Change | Outcome |\n|---|---|---|---|")
    for options in sorted(HERE.glob("*/options.json")):
        if names and options.parent.name not in names:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for kind, name, row in judge_all(options.parent, Path(scratch)):
                print(f"| {options.parent.name} | {kind} | {name} | {outcome(row)} |", flush=True)
                print(f"{name}: {row['reason']}", file=sys.stderr, flush=True)
                totals[kind][outcome(row)] += 1
    for kind, counts in totals.items():
        print(f"{kind}: {', '.join(f'{count} {word}' for word, count in counts.items())}")


if __name__ == "__main__":
    main(sys.argv[1:])
