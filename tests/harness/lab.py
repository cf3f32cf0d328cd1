"""A project whose metric is a number in a file, so that a test decides every verdict."""

import json
import os
import shlex
import stat

FILES = {
    "src/cost.txt": "100\n",
    "src/lib.py": "VALUE = 1\n",
    "tests/check.sh": "! grep -rq BROKEN src\n",
    "bench.sh": "echo cost: $(head -1 src/cost.txt)\n",
    "notes.txt": "one\n",
}
FLAGS = [
    "--name",
    "lab",
    "--edit",
    "src/**",
    "--gate",
    "sh tests/check.sh",
    "--metric",
    "sh bench.sh",
]
TYPED = f"make it cheaper {shlex.join(FLAGS)}"


class Lab:
    def __init__(self, space):
        self.space = space
        if not space.exists("bench.sh"):  # Or else it is a copy of another lab.
            (space.commit if space.exists(".git") else space.write)(FILES)

    def begin(self, *flags, check=True):
        return self.space.iloop("optimize", "make it cheaper", *FLAGS, *flags, check=check)

    def step(self, files=None, message="a change"):
        self.space.write(files or {})
        done = self.space.iloop("step", "lab", "--json", "-m", message)
        assert done.stdout, done.stderr
        return {**json.loads(done.stdout), "exit_code": done.returncode}

    def costs(self, value, **options):
        return self.step({"src/cost.txt": f"{value}\n"}, **options)

    @property
    def cost(self):
        return self.space.read("src/cost.txt").strip()

    @property
    def ledger(self):
        return [line.split("\t") for line in self.space.read(".iloop/lab/ledger.tsv").splitlines()]

    def rows(self, *types):
        return self.space.rows(*types, campaign="lab")

    @property
    def last(self):
        """The latest verdict, as the journal has it."""
        return self.rows("experiment", "attempt")[-1]

    @property
    def standing(self):
        """What the campaign knows: its `pairing`, the noise `profile`, the `best` figure."""
        return self.rows("baseline", "experiment", "attempt", "standing")[-1]["standing"]

    @property
    def statuses(self):
        return [row[2] for row in self.ledger[1:]]


def picture(root):
    """Every file under a folder: its mode, and its bytes or its link's target."""
    found = {}
    for path in root.rglob("*"):
        name, mode = path.relative_to(root), path.lstat().st_mode
        if not stat.S_ISDIR(mode) and {".git", ".iloop", ".claude"}.isdisjoint(name.parts):
            found[str(name)] = (mode, os.readlink(path) if path.is_symlink() else path.read_bytes())
    return found
