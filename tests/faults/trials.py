"""One fault in one scene, and all that has to hold after it.

A command is all or nothing: once the next one has run, the project is as it was before, or as an
undisturbed run leaves it. Either way the campaign goes on.
"""

import json
import re
import shutil
import signal
import subprocess
from contextlib import suppress

from tests.faults.scenes import SCENES, Stage
from tests.faults.victim import Fault
from tests.harness.lab import picture

_OWN_FOLDERS = {".git", ".iloop", "iloop"}
_FULL = ("No space left", "File too large", "Out of diskspace", "couldn't write")


class Scene:
    def __init__(self, name, folder):
        self._live, self._saved = folder / "live", folder / "saved"
        self._stage = Stage(self._live)
        self._space, self._act = self._stage.space, SCENES[name](self._stage)
        self._takes_reference = name in ("baseline", "new-reference", "new-metric")
        _copy(self._live, self._saved)
        self._before = self._look()
        self.undisturbed = self._act()
        self._after = self._look()
        assert self.undisturbed.code in (0, 3, 5), self.undisturbed.output

    def strike(self, fault):
        """Approvals are tied to a path, so every trial runs in the same place."""
        shutil.rmtree(self._live)
        _copy(self._saved, self._live)
        ran = self._act(fault=fault)
        (self._live / "ballast").unlink(missing_ok=True)
        return ran

    def verify(self, fault, ran):
        if fault.kind == "fill":
            self._verify_message(ran)
        stage = self._stage
        recovery = stage.slash("status") if stage.has_loop else stage.iloop("status")
        assert not (recovery.code or recovery.has_crashed), recovery.output
        self._verify_nothing_is_left()
        now = self._look()
        assert now in (self._before, self._after), self._differences(now)
        if stage.has_loop:  # A hook exits 0 whatever happens.
            status = stage.iloop("status")
            assert not status.code, status.output
        is_undone = now != self._after
        if is_undone or self._takes_reference:
            again, now = self._act(), self._look()
            assert now == self._after, (self._differences(now), again.output)
        self._verify_ledger()
        if not (is_undone and self._act == stage.judge):  # Or else it has just gone on.
            self._verify_going_on()
        self._verify_counts()

    def _verify_message(self, ran):
        assert not ran.has_crashed, ran.output
        if ran.code != self.undisturbed.code or self._look() != self._after:
            assert any(cause in ran.output for cause in _FULL), ran.output

    def _verify_nothing_is_left(self):
        root = self._space.root
        for path in root.rglob("*.iloop-tmp"):
            assert _OWN_FOLDERS.intersection(path.relative_to(root).parts), f"{path} is left"
        for pattern in ("*.lock", "refs/**/*.lock", "iloop/loops/*/swap.json"):
            assert not (left := list((root / ".git").glob(pattern))), f"{left} is left"

    def _verify_ledger(self):
        rows = self._rows("campaigns/lab", "baseline", "experiment")
        listed = [(line[0], line[2]) for line in self._stage.lab.ledger[1:]]
        assert listed == [(str(row["n"]), row["status"]) for row in rows], f"ledger: {listed}"

    def _verify_going_on(self):
        self._stage.propose(50)
        judged = self._stage.judge()
        rows = self._rows("campaigns/lab", "experiment")
        assert rows and rows[-1]["status"] == "keep", judged.output
        assert rows[-1].get("commit") == self._git("rev-parse", "iloop/lab"), "the branch lags"
        self._verify_ledger()

    def _verify_counts(self):
        numbers = [row["n"] for row in self._rows("campaigns/lab", "experiment")]
        assert numbers == list(range(1, len(numbers) + 1)), f"experiments: {numbers}"
        counted = [
            (row["type"], row["iteration"])
            for row in self._rows("loops/*", "iteration", "end")
            if "rework" not in row.get("status", "")
        ]
        assert len(counted) == len(set(counted)), f"counted twice: {counted}"

    def _look(self):
        root = self._space.root
        verdicts = self._rows("campaigns/lab", "experiment", "attempt")
        standings = self._rows("campaigns/lab", "baseline", "experiment")
        return {
            "files": picture(root),
            "index": self._git("ls-files", "--stage"),
            "HEAD": self._git("log", "--format=%T", "HEAD"),
            "branch": self._git("log", "--format=%T", "iloop/lab"),
            "verdicts": [(row["n"], row["status"]) for row in verdicts],
            "best": [row["standing"]["best"] for row in standings[-1:]],
        }

    def _differences(self, now):
        return {
            f"unlike {when}": [key for key in now if now[key] != then[key]]
            for when, then in (("before", self._before), ("after", self._after))
        }

    def _git(self, *arguments):
        return self._space.run("git", *arguments).stdout.strip()

    def _rows(self, folder, *kinds):
        rows = []
        for journal in self._space.root.glob(f".git/iloop/{folder}/journal.jsonl"):
            for line in journal.read_bytes().splitlines():
                with suppress(ValueError):
                    rows.append(json.loads(line))
        return [row for row in rows if row["type"] in kinds]


def kill_at_writes(name, pattern, folder, most=None):
    """Kill a scene's command at each write that matches, and verify what follows."""
    scene = Scene(name, folder)
    writes = [write for write in scene.undisturbed.writes if re.search(pattern, write)]
    assert writes, f"no write matches {pattern}"
    for number, write in enumerate(writes[:most], 1):
        fault = Fault("kill", number, pattern)
        ran = scene.strike(fault)
        assert ran.code == -signal.SIGKILL, f"it never came to {write}"
        scene.verify(fault, ran)


def _copy(source, target):
    subprocess.run(["cp", "-pPR", source, target], check=True)
