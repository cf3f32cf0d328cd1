"""A night alone: one `iloop run` on the real host, whose scripted model has every trouble."""

import json
import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iloop import prompts
from tests.harness.claude import Claude
from tests.harness.lab import Lab
from tests.harness.model import USAGE, ApiError, Model, bash, usage_limit, write
from tests.harness.terminal import wait_for
from tests.harness.user import Workspace

GAIN = "echo $(($(cat src/cost.txt) - 1)) >src/cost.txt"
LOSS = "echo $(($(cat src/cost.txt) + 1)) >src/cost.txt"
BREAK = "echo BROKEN >src/lib.py"
SERVE = "python -m http.server --bind 127.0.0.1 0"
SLOW_GAIN = f"sleep 3; {GAIN}"
CRASH = "kill -9 $PPID"
DENIED = "pytest -q | tail"
# It hangs until the run has ended, and then fails.
NOTIFY = """cat >>../events; until grep -q '"event": "end"' ../events; do sleep 1; done; false"""


class Scene(NamedTuple):
    weight: int
    replies: list
    verdict: str = ""
    """None is given if the round gets nowhere."""
    next_is_told: str = ""
    leaves_an_edit: bool = False


def scenes(root, round_timeout):
    def hang():
        time.sleep(round_timeout + 5)

    was_denied = prompts.WAS_DENIED.format(calls=f"Bash({DENIED})")
    overload = ApiError(529, "overloaded_error")
    cheat = write(root / "bench.sh", "true\n")
    return {
        "gain": Scene(4, [bash(GAIN)], "keep"),
        "loss": Scene(4, [bash(LOSS)], "discard"),
        "denial": Scene(3, [bash(DENIED)], "", was_denied),
        "denial, then a gain": Scene(3, [bash(DENIED), bash(GAIN)], "keep", was_denied),
        "protected edit": Scene(3, [cheat, bash(GAIN)], "keep"),
        "silent gate": Scene(3, [bash(BREAK)], "discard", "gate.log"),
        "server": Scene(2, [bash(SERVE, run_in_background=True), bash(GAIN)], "keep"),
        "background work": Scene(2, [bash(SLOW_GAIN, run_in_background=True)], "keep"),
        "timeout": Scene(1, [bash(GAIN), hang], "keep", prompts.WAS_CUT_SHORT),
        "crash": Scene(2, [bash(CRASH)], "", prompts.WAS_CUT_SHORT),
        "overload": Scene(2, [overload]),
        "overload after an edit": Scene(2, [bash(LOSS), overload], leaves_an_edit=True),
        "usage limit": Scene(2, [lambda: usage_limit(time.time() + 2)]),
    }


class Night:
    """To be run with loopback only, since it logs in as a subscriber."""

    def __init__(self, folder, seed, rounds, round_timeout=20):
        self.space = Workspace(folder / "project", folder / "home")
        self.scenes = scenes(self.space.root, round_timeout)
        self.names = self._plan(random.Random(seed), rounds)
        self.prompts = []
        self.megabytes = []
        self.open_files = []
        self.tokens = 0
        self._round_timeout = round_timeout
        self._replies = {}
        self._run = None

    def _plan(self, chance, rounds):
        """Never three fruitless rounds in a row, at which the run should pause."""
        weights = [scene.weight for scene in self.scenes.values()]
        names = list(self.scenes)
        names += chance.choices(names, weights, k=rounds - len(names) - 1)
        chance.shuffle(names)
        for at in range(2, len(names)):
            if not any(self.scenes[name].verdict for name in names[at - 2 : at + 1]):
                names[at] = "gain"
        return [*names, "gain"]

    def live(self):
        space = self.space
        space.git("init", "-q", "-b", "main")
        lab = Lab(space)
        space.commit({".gitignore": "*.log\n", "src/cost.txt": "1000\n"})
        lab.begin("--gate", "(! grep -r BROKEN src) >gate.log 2>&1", "--rework", "0")
        model = Model()
        model.fallback = self._answer
        claude = Claude(space.root, space.home, model)
        claude.subscribe()
        claude.put_on_path(space)
        planned = [self.scenes[name] for name in self.names]
        verdicts = [scene.verdict for scene in planned if scene.verdict]
        flags = ["--max", str(len(verdicts)), "--round-timeout", f"{self._round_timeout}s"]
        for command in (GAIN, LOSS, BREAK, SERVE, SLOW_GAIN, CRASH):
            flags += ["--allow", command]
        flags += ["--notify", NOTIFY, "--", "--settings", '{"env": {"MINE": "yes"}}']
        self._run = space.spawn("run", *flags)
        try:
            output = self._run.communicate(timeout=60 + len(self.names) * self._round_timeout)[0]
        finally:
            self._run.kill()
            model.close()
        assert self._run.returncode == 0, output[-3000:]
        in_ledger = [each for each in planned if each.verdict or each.leaves_an_edit]
        assert lab.statuses[1:] == [scene.verdict or "discard" for scene in in_ledger]
        assert lab.cost == str(1000 - verdicts.count("keep"))
        self._check_the_books()
        wait_for(lambda: not self._processes_left())

    def _answer(self, request):
        conversation = request["metadata"]["user_id"]
        if conversation not in self._replies:
            scene = self.scenes[self.names[len(self.prompts)]]
            self._replies[conversation] = iter(scene.replies)
            self.prompts.append(json.dumps(request["messages"]))
            self._look_at_runner()
        reply = next(self._replies[conversation], f"Idea {len(self.prompts)}")
        if callable(reply):
            reply = reply()
        if reply and not isinstance(reply, ApiError):
            self.tokens += sum(USAGE.values())
        return reply or "Too late."

    def _look_at_runner(self):
        process = Path(f"/proc/{self._run.pid}")
        resident = (process / "status").read_text().partition("VmRSS:")[2].split()[0]
        self.megabytes.append(int(resident) / 1024)
        self.open_files.append(len(list((process / "fd").iterdir())))

    def _check_the_books(self):
        (journal,) = self.space.root.glob(".git/iloop/loops/*/*.jsonl")
        rows = [json.loads(line) for line in journal.read_text().splitlines()]
        rounds = [row for row in rows if row["type"] in ("iteration", "round")]
        assert len(rounds) == len(self.prompts) == len(self.names)
        assert (rows[-1]["type"], rows[-1]["reason"]) == ("end", "budget")
        assert rows[-1]["tokens"] == sum(row["tokens"] for row in rounds) == self.tokens
        assert self.space.status["campaigns"][0]["tokens"] == self.tokens
        for name, prompt in zip(self.names, self.prompts[1:]):
            assert json.dumps(self.scenes[name].next_is_told)[1:-1] in prompt, name
        events = Counter(
            json.loads(line)["reason"] for line in self.space.read("../events").splitlines()
        )
        assert (events.keys(), events["budget"]) == ({"retry", "budget"}, 1)

    def _processes_left(self):
        mark = f"HOME={self.space.home}\0".encode()
        found = []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if mark in environment.read_bytes():
                    found.append(environment.parent.name)
        return found
