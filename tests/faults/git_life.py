"""A seeded sequence of a user's git life, interleaved with keeps, discards, restores and landings.

Each source file has slots, whose sum is the metric, and lines that the user writes to. Every value
and every word of the user's is unique, so the checks know where each came from.
"""

import random
import re
import subprocess

from tests.faults import victim
from tests.harness.lab import picture
from tests.harness.user import Workspace

SOURCES = ["src/a.txt", "src/b.txt"]
SLOTS = [(name, f"slot{name[4]}{number}") for name in SOURCES for number in (1, 2)]
START = 100_000
METRIC = "awk '/^slot/ { sum += $2 } END { print sum }' src/*.txt"
USERS_WORD = re.compile(r"word\d+x")
USER_ACTIONS = (
    *("edit", "edit", "create", "reject", "stage", "commit", "commit", "amend", "reset"),
    *("stash", "unstash", "switch", "merge", "rebase", "abort", "review"),
)
ILOOP_ACTIONS = ("keep",) * 6 + ("discard", "discard", "restore", "land", "land", "land")


def source(name):
    lines = []
    for file, slot in SLOTS:
        if file == name:
            lines += [f"{slot} {START}", f"before {slot}", f"mine{slot}", f"after {slot}"]
    return "\n".join(lines) + "\n"


def slots_in(text):
    return dict(re.findall(r"(?m)^(slot\w+) (\d+)$", text))


class Life:
    def __init__(self, folder, seed):
        self.space = Workspace(folder / "project", folder / "home")
        self.space.env["GIT_EDITOR"] = "true"
        self.rng = random.Random(seed)
        self.log = []
        self.count = 0
        # For each value that a keep has set, the value that it replaced.
        self.replaced = {}
        self.space.git("init", "-q", "-b", "main", "--template=")
        self.space.commit({"notes.txt": "notes\n", **{name: source(name) for name in SOURCES}})
        self.space.git("branch", "other")
        self.best = {}
        self.has_changed = True
        self.landings = 0

    def live(self, length):
        self.iloop("optimize", "x", "--name", "life", "--edit", "src/", "--metric", METRIC)
        self.took_reference()
        for _ in range(length):
            actions = self.rng.choice([USER_ACTIONS, ILOOP_ACTIONS])
            action = self.rng.choice(actions)
            self.log.append(action)
            getattr(self, action)()
            self.has_changed |= actions is USER_ACTIONS
        self.log.append("land")
        self.land()

    # The user.

    def git(self, *arguments):
        self.log.append(f"  git {' '.join(arguments)}")
        return self.space.run("git", *arguments)

    def word(self):
        self.count += 1
        return f"word{self.count}x"

    def rewrite(self, name, pattern, line):
        self.space.write({name: re.sub(f"(?m)^{pattern}.*$", line, self.space.read(name))})

    def edit(self):
        name, slot = self.rng.choice(SLOTS)
        self.rewrite(name, f"mine{slot}", f"mine{slot} {self.word()}")

    def create(self):
        self.space.write({self.rng.choice(["notes.txt", "draft", "src/draft"]): self.word()})

    def reject(self):
        name, slot = self.rng.choice(SLOTS)
        value = slots_in(self.space.read(name))[slot]
        self.rewrite(name, slot, f"{slot} {self.replaced.get(value, value)}")

    def stage(self):
        self.git("add", self.rng.choice([*SOURCES, "."]))

    def commit(self):
        self.git("commit", "-m", self.word(), *self.rng.choice([[], ["-a"], [SOURCES[0]]]))

    def amend(self):
        self.git("commit", "--amend", "-a", "-m", self.word())

    def reset(self):
        self.git(
            "reset",
            self.rng.choice(["--soft", "--mixed", "--hard"]),
            self.rng.choice(["HEAD", "HEAD~"]),
        )

    def stash(self):
        self.git("stash", *self.rng.choice([[], ["-u"]]))

    def unstash(self):
        self.git("stash", "pop")

    def switch(self):
        self.git("checkout", self.rng.choice(["main", "other", "--detach"]))

    def merge(self):
        self.git("merge", self.rng.choice(["main", "other", "iloop/life"]))

    def rebase(self):
        self.git("rebase", "--autostash", self.rng.choice(["main", "other"]))

    def abort(self):
        self.git("merge", "--abort")
        self.git("rebase", "--abort")

    def review(self):
        """A commit of the user's on the campaign's branch."""
        made = self.git("commit-tree", "-m", self.word(), "-p", "iloop/life", "iloop/life^{tree}")
        if not made.returncode:
            self.git("update-ref", "refs/heads/iloop/life", made.stdout.strip())

    # iloop.

    def iloop(self, *arguments):
        """Run a command, and check that it lost nothing of the user's."""
        before = self.look()
        ran = victim.run(self.space, arguments)
        self.log.append(f"  iloop {' '.join(arguments)}: {ran.code} {ran.output[:400]}")
        after = self.look()
        assert not ran.has_crashed
        assert not (self.space.home / ".local/state/iloop/errors.log").exists()
        assert before["commits"] <= after["commits"], "a commit of the user's is unreachable"
        assert before["staged"] == after["staged"], "the user's staged words changed"
        if lost := before["words"] - after["words"]:
            may_undo = arguments[0] == "restore" or (arguments[0] == "step" and self.has_changed)
            assert may_undo and lost <= self.saved_words(), f"{lost} is lost"
        if arguments[0] != "land" or ran.code or "--dry-run" in arguments:
            assert (before["HEAD"], before["index"]) == (after["HEAD"], after["index"])
        return ran

    def look(self):
        words = b" ".join(content for _, content in picture(self.space.root).values())
        commits = self.ask("log", "--all", "--format=%H %s").splitlines()
        return {
            "HEAD": self.ask("rev-parse", "HEAD"),
            "index": self.ask("ls-files", "--stage"),
            "staged": set(USERS_WORD.findall(self.ask("grep", "--cached", "word"))),
            "words": set(USERS_WORD.findall(words.decode())),
            "commits": {line for line in commits if USERS_WORD.search(line)},
        }

    def ask(self, *arguments):
        return self.space.run("git", *arguments).stdout

    def saved_words(self):
        """What a patch or a copy that was set aside holds."""
        saved = subprocess.run(
            "cat campaigns/life/patches/*; find aside -type f -exec cat {} +",
            shell=True,
            cwd=self.space.root / ".git/iloop",
            capture_output=True,
            text=True,
        )
        return set(USERS_WORD.findall(saved.stdout))

    def on_disk(self):
        return slots_in("".join(map(self.space.read, SOURCES)))

    def in_git(self, revision):
        return "".join(self.ask("show", f"{revision}:{name}") for name in SOURCES)

    def is_conflicted(self):
        is_unfinished = any(map(self.space.exists, [".git/MERGE_HEAD", ".git/rebase-merge"]))
        has_markers = any("<<<<" in self.space.read(name) for name in SOURCES)
        return is_unfinished or has_markers or bool(self.ask("ls-files", "--unmerged"))

    def took_reference(self):
        self.best = self.on_disk()
        self.has_changed = False

    def hand_over(self):
        """Most users tell iloop of their changes before they go on. Some do not."""
        is_due = self.has_changed and not self.is_conflicted() and self.rng.random() < 0.8
        if is_due and not self.iloop("optimize", "--name", "life").code:
            self.took_reference()

    def experiment(self, direction):
        self.hand_over()
        if self.has_changed and (self.is_conflicted() or self.on_disk() != self.best):
            direction = 1  # It could not be said whose gain it was.
        name, slot = self.rng.choice(SLOTS)
        old = self.on_disk()[slot]
        self.count += 1
        new = str(START - self.count if direction < 0 else 2 * START + self.count)
        if self.has_changed and direction < 0:
            return  # The user's words would become part of the keep, which is a stated limit.
        self.rewrite(name, slot, f"{slot} {new}")
        ran = self.iloop("step", "-m", "experiment")
        if direction < 0:
            assert ran.code == 0, "a gain was not kept"
            self.replaced[new] = old
            self.best = self.on_disk()
        elif ran.code == 3:
            assert self.on_disk() == self.best, "a discard left other slots than the best's"
        else:
            assert ran.code == 6 and self.has_changed
            self.rewrite(name, slot, f"{slot} {old}")

    def keep(self):
        self.experiment(-1)

    def discard(self):
        self.experiment(1)

    def restore(self):
        self.hand_over()
        if not self.is_conflicted():
            self.iloop("restore", self.rng.choice(["best", "baseline"]))
            self.has_changed = True

    def land(self):
        if self.rng.random() < 0.5:
            self.hand_over()
        head = self.ask("rev-parse", "HEAD").strip()
        before = self.in_git("HEAD")
        was_landed = "Iloop-Id" in self.ask("log", "--format=%B", "HEAD")
        flags = self.rng.choice([[], [], ["--squash"]])
        ran = self.iloop("land", *flags)
        kept = {slot: value for slot, value in self.best.items() if value in self.replaced}
        if ran.code:
            assert self.is_conflicted() or self.clashes(kept), "it refused for no reason"
            return
        self.landings += self.ask("rev-parse", "HEAD").strip() != head
        after = self.in_git("HEAD")
        assert not self.space.run("git", "merge-base", "--is-ancestor", head, "HEAD").returncode
        assert set(self.ask("diff", "--name-only", head, "HEAD").split()) <= set(SOURCES)
        assert re.sub(r"(?m)^slot.*", "", before) == re.sub(r"(?m)^slot.*", "", after)
        for slot, value in slots_in(after).items():
            unchanged = slots_in(before)[slot]
            wanted = kept.get(slot, unchanged)
            # What became of a keep that was landed before is the user's business.
            assert value == wanted or (was_landed and value == unchanged), f"{slot} is {value}"

    def clashes(self, kept):
        """Whether HEAD or the index has a value that the best's keeps do not lead on from."""
        for revision in ("HEAD", ""):
            text = self.in_git(revision)
            for slot, value in kept.items():
                lineage = {value}
                while value in self.replaced:
                    value = self.replaced[value]
                    lineage.add(value)
                if "<<<<" in text or slots_in(text).get(slot) not in lineage:
                    return True
                if int(slots_in(text)[slot]) > int(slots_in(self.in_git("HEAD"))[slot]):
                    return True  # The user has staged the undoing of a keep that HEAD has.
        return "Iloop-Id" in self.ask("log", "--format=%B", "HEAD") and self.has_undone_a_landing()

    def has_undone_a_landing(self):
        return bool(
            re.search(r"(?m)^-slot\w+ 9", self.ask("log", "-p", "--invert-grep", "--grep=Iloop-Id"))
        )
