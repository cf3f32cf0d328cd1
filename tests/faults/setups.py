"""Seeded projects in which the build, the gate and the metric write all sorts of things.

Each is played twice, with the default pairing and in place. Both times the verdicts must be the
true ones, and the user's files must end the same.
"""

import json
import random
import shutil
from dataclasses import dataclass

from tests.harness.lab import picture
from tests.harness.user import Workspace

# Where `core` is built. `$OUT` stands for the folder.
PLACES = ["out", "src/pkg", "loose", "node_modules/.cache", "$HOME/out", "../out", "linked"]
# When the builder has work to do.
CONDITIONS = {
    "always": "true",
    "by time": '[ ! -e "$OUT/core.so" -o src/core -nt "$OUT/core.so" {or_by_data} ]',
    "by content": '[ "$(echo $({compile}))" != "$(cat "$OUT/core.so" 2>/dev/null)" ]',
}
# How the metric finds the sources.
ROUTES = {
    "relative": "src",
    "an editable install": "$(cat .venv/lib/app.pth)",
    "a variable": "$SOURCES",
    "a link outside": "$HOME/link",
}
IGNORED = "out/\n*.so\ndata/\nmodel.bin\n.venv/\nnode_modules/\nlinked\n"


@dataclass
class Setup:
    builder: str
    condition: str
    place: str
    route: str
    bakes_data_in: bool
    survives_errors: bool
    writes_model: bool
    logs_in_data: bool
    gate_cleans: bool
    gate_installs: bool
    is_noisy: bool
    prefix: str

    @classmethod
    def draw(cls, dice):
        def sometimes(share):
            return dice.random() < share

        condition = dice.choice(list(CONDITIONS))
        return cls(
            builder=dice.choice(["nobody", "build", "build", "gate", "metric"]),
            condition=condition,
            place=dice.choice(PLACES),
            route=dice.choice(["relative", *ROUTES]),
            bakes_data_in=sometimes(0.25),
            # Such a builder has nothing to do at the baseline, so iloop cannot learn what it makes.
            survives_errors=sometimes(0.4) and condition != "by content",
            writes_model=sometimes(0.5),
            logs_in_data=sometimes(0.3),
            gate_cleans=sometimes(0.3),
            gate_installs=sometimes(0.3),
            is_noisy=sometimes(0.04),
            prefix=dice.choice(["", "", "", "app"]),
        )

    @property
    def build(self):
        compile_ = "grep -x '[0-9]*' src/core"
        or_by_data = ""
        if self.bakes_data_in:
            compile_ += " && cat data/baked"
            or_by_data = '-o data/baked -nt "$OUT/core.so"'
        is_due = CONDITIONS[self.condition].format(compile=compile_, or_by_data=or_by_data)
        return (
            f'OUT={self.place}; mkdir -p "$OUT"\n'
            f"if {is_due}; then\n"
            f'    if made=$({compile_}); then echo $made >"$OUT/core.so"\n'
            f"    else {'echo going on without it' if self.survives_errors else 'exit 1'}; fi\n"
            "fi\n"
        )

    @property
    def gate(self):
        lines = [self.build if self.builder == "gate" else ""]
        if self.gate_cleans:
            lines.append("rm -rf data/scratch; mkdir data/scratch")
        if self.gate_installs:
            lines.append("rm -rf node_modules/dep; mkdir -p node_modules/dep")
            lines.append('echo 1 >node_modules/dep/index.js; echo "$PWD/src" >.venv/lib/app.pth')
        return "\n".join([*lines, "read -r _ <src/cost\n"])

    @property
    def metric(self):
        core = "src/core" if self.builder == "nobody" else f"{self.place}/core.so"
        lines = [
            "set -e",
            self.build if self.builder == "metric" else "",
            "total=0",
            f'for n in $(cat "{ROUTES[self.route]}/cost" "{core}" data/*.csv); do',
            "    total=$((total + n))",
            "done",
        ]
        if self.writes_model:
            lines.insert(1, "cat src/cost src/core >model.bin")
        if self.logs_in_data:
            lines.append("echo ran >>data/bench.log")
        if self.is_noisy:
            lines.append("echo >>~/runs; total=$((total + $(wc -l <~/runs) % 3))")
        return "\n".join([*lines, "echo cost: $total\n"])


class Play:
    def __init__(self, seed, folder, pairing):
        self._dice = random.Random(seed)
        self.setup = setup = Setup.draw(self._dice)
        shutil.rmtree(folder, ignore_errors=True)
        top = Workspace(folder / "project", folder / "home")
        self._space = space = Workspace(top.root / setup.prefix, top.home)
        self._folder = folder
        self._best = {"cost": 10_000, "core": 10_000}
        space.write({f"src/{name}": f"{value}\n" for name, value in self._best.items()})
        space.write({"build.sh": setup.build, "gate.sh": setup.gate, "metric.sh": setup.metric})
        space.write({".gitignore": IGNORED, "data/a.csv": "7\n", "data/baked": "3\n"})
        space.write({".venv/pyvenv.cfg": "", ".venv/lib/app.pth": f"{space.root}/src\n"})
        space.env["SOURCES"] = str(space.root / "src")
        (folder / "elsewhere").mkdir()
        (space.root / "linked").symlink_to(folder / "elsewhere")
        (space.home / "link").symlink_to(space.root / "src")
        top.run("sh", "-c", "git init -q --template=; git add .; git commit -qm all", check=True)
        if self._dice.random() < 0.5:
            self._run_by_hand()
        flags = ["--edit", "src/c*", "--gate", "sh gate.sh", "--metric", "sh metric.sh"]
        if setup.builder == "build":
            flags += ["--build", "sh build.sh"]
        space.iloop("optimize", "less", *flags, "--pairing", pairing, check=True)
        self.log = []

    def experiment(self):
        dice, space = self._dice, self._space
        if dice.random() < 0.35:
            self._change_an_input()
        files = dict(self._best)
        for name in dice.choice([["cost"], ["core"], ["cost", "core"], ["cost", "core"]]):
            files[name] += dice.choice([-1, 1]) * {"cost": 1000, "core": 2300}[name]
        is_broken = self.setup.builder != "nobody" and dice.random() < 0.15
        is_gain = sum(files.values()) < sum(self._best.values()) and not is_broken
        edit = {**files, "core": "syntax error"} if is_broken else files
        for name in (name for name in edit if edit[name] != self._best[name]):
            space.write({f"src/{name}": f"{edit[name]}\n"})
        if dice.random() < 0.3:
            self._run_by_hand()  # The model may try its own change.
        while (row := self._step())["status"] == "rework":
            pass
        self.log.append(f"{edit} {row['status']}: {row['reason']}")
        assert row["status"] in (["keep"] if is_gain else ["discard", "crash"]), self.log
        if is_gain:
            self._best = files
        self._require_the_best_on_disk()

    def finish(self):
        """Returns the user's files."""
        self._space.iloop("check", check=True)
        self._require_the_best_on_disk()
        found = picture(self._folder)
        varying = ("home/.", "home/runs", "bench.log")
        return {path: found[path] for path in found if not any(part in path for part in varying)}

    def _step(self):
        done = self._space.iloop("step", "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def _change_an_input(self):
        name = self._dice.choice(["a.csv", "b.csv", "baked"])
        self._space.write({f"data/{name}": f"{self._dice.randrange(4000, 9000, 1013)}\n"})
        self.log.append(f"changed {name}")

    def _run_by_hand(self):
        first = "sh build.sh; " if self.setup.builder == "build" else ""
        self._space.run("sh", "-c", f"{first}sh gate.sh; sh metric.sh")

    def _require_the_best_on_disk(self):
        for name, value in self._best.items():
            assert self._space.read(f"src/{name}") == f"{value}\n", self.log
        assert self._space.read(".venv/lib/app.pth") == f"{self._space.root}/src\n", self.log


def play(seed, folder):
    """Returns whether the default pairing used copies."""
    ends = []
    for pairing in ("in-place", "auto"):
        game = Play(seed, folder, pairing)
        try:
            game.experiment()
            game.experiment()
            ends.append(game.finish())
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {pairing}, {game.setup}: {error}") from None
    differing = sorted({path for path, _ in ends[0].items() ^ ends[1].items()})
    assert not differing, f"seed {seed}, {game.setup}: {differing} differ after {game.log}"
    return any(folder.glob("home/.cache/iloop/workspaces/*/a"))
