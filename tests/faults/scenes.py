"""The situations in which a fault strikes. Each prepares a stage and returns the command."""

import json
import uuid
from functools import partial

from tests.faults import victim
from tests.harness.lab import FLAGS, TYPED, Lab
from tests.harness.user import Workspace

LIBRARY = "".join(f"LINE_{number} = {number}\n" for number in range(12))
NOISY = "echo >>~/runs; echo cost: $(( $(head -1 src/cost.txt) * 1000 + $(wc -l <~/runs) % 7 ))\n"


class Stage:
    """A project in which the user has staged, unstaged and untracked work, some of it editable."""

    def __init__(self, folder):
        self.space = space = Workspace(folder / "project", folder / "home")
        space.git("init", "-q", "-b", "main", "--template=")
        self.lab = Lab(space)
        space.commit({"src/lib.py": LIBRARY, "src/old/gone.txt": "old\n", "staged.txt": "one\n"})
        space.write({"staged.txt": "two\n"})
        space.git("add", "staged.txt")
        space.write({"staged.txt": "three\n", "notes.txt": "two\n", ".env": "KEY=1\n"})
        space.write({"src/lib.py": f"{LIBRARY}MINE = 1\n", "src/draft.txt": "mine\n"})
        self.has_loop = False

    def iloop(self, *arguments, fault=None):
        return victim.run(self.space, arguments, fault=fault)

    def hook(self, name, fault=None, **fields):
        event = {"session_id": "s", "prompt_id": "p", "cwd": str(self.space.root), **fields}
        return victim.run(self.space, ["hook", name], json.dumps(event), fault)

    def slash(self, name, arguments="", fault=None):
        return self.hook("command", fault, command_name=f"iloop:{name}", command_args=arguments)

    def begin(self, *flags, fault=None):
        return self.iloop("optimize", "make it cheaper", *FLAGS, *flags, fault=fault)

    def begin_loop(self, flags=""):
        self.has_loop = True
        return self.slash("optimize", f"{TYPED} {flags}")

    def judge(self, fault=None):
        if self.has_loop and self.space.state_file.exists() and self.space.state["active"]:
            return self.hook("stop", fault, last_assistant_message=f"tried {uuid.uuid4()}")
        return self.iloop("step", "lab", "-m", "a change", fault=fault)

    def propose(self, cost, added="new\n"):
        """An edit that changes, adds and deletes files."""
        library = self.space.read("src/lib.py").replace("LINE_0 = 0", "LINE_0 = None")
        self.space.write({"src/cost.txt": f"{cost}\n", "src/lib.py": library})
        self.space.write({"src/new/added.txt": added})
        if self.space.exists("src/old"):
            (self.space.root / "src/old/gone.txt").unlink()
            (self.space.root / "src/old").rmdir()

    def keep(self, *costs):
        for cost in costs:
            self.propose(cost)
            judged = self.judge()
            assert (self.lab.statuses[-1], self.lab.cost) == ("keep", str(cost)), judged.output


def _experiment(stage, *, in_loop, cost, added="new\n"):
    stage.begin_loop() if in_loop else stage.begin()
    stage.propose(cost, added)
    return stage.judge


def _swapping(stage):
    stage.space.write({"bench.sh": NOISY})
    stage.begin("--pairing", "in-place")
    stage.propose(110)
    return stage.judge


def _last_stop(stage):
    stage.begin_loop("--budget 1")
    stage.propose(90)
    return stage.judge


def _baseline(stage):
    return stage.begin


def _new_reference(stage):
    stage.begin()
    stage.keep(90)
    stage.space.write({"bench.sh": "echo cost: $(head -1 src/cost.txt)0\n"})
    return stage.begin


def _new_metric(stage):
    stage.begin()
    flags = [*FLAGS[:-1], "sh bench.sh | sed 's/$/0/'"]
    return partial(stage.iloop, "optimize", "make it cheaper", *flags)


def _check(stage):
    stage.begin("--pairing", "in-place")
    stage.keep(90)
    return partial(stage.iloop, "check")


def _restore(stage):
    stage.begin()
    stage.keep(90)
    stage.propose(85, "unjudged\n")
    return partial(stage.iloop, "restore", "baseline")


def _land(stage, *, elsewhere):
    stage.begin()
    stage.keep(90, 80)
    if elsewhere:  # HEAD has moved on, and the files lack the kept changes.
        stage.space.write({"notes.txt": "three\n"})
        stage.space.git("commit", "-qm", "mine", "notes.txt")
        stage.begin()
        stage.iloop("restore", "baseline")
    return partial(stage.iloop, "land")


def _needed_file(stage):
    stage.begin("--gate", "grep -rq helper src && cat helper.sh || ! grep -rq helper src")
    stage.propose(90, "helper\n")
    stage.space.write({"helper.sh": "true\n"})
    return stage.judge


_VERDICTS = {
    "keep": {"cost": 90},
    "discard": {"cost": 110},
    "rework": {"cost": 90, "added": "BROKEN\n"},
}
SCENES = {
    **{
        f"{driver}-{verdict}": partial(_experiment, in_loop=driver == "stop", **edit)
        for driver in ("step", "stop")
        for verdict, edit in _VERDICTS.items()
    },
    "step-swapping": _swapping,
    "needed-file": _needed_file,
    "stop-last": _last_stop,
    "baseline": _baseline,
    "new-reference": _new_reference,
    "new-metric": _new_metric,
    "check": _check,
    "restore": _restore,
    "land": partial(_land, elsewhere=False),
    "land-elsewhere": partial(_land, elsewhere=True),
}
