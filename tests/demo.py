"""What scripts/demo shows. Only the model is scripted."""

import json
import re
import tempfile
import textwrap
from pathlib import Path

from tests.harness import github, network
from tests.harness.claude import PINNED, Claude
from tests.harness.model import Model, bash
from tests.harness.user import DONE, Workspace

TESTS = """\
import unittest
from prices import total

class Total(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(total([2, 3]), 5)

    def test_empty(self):
        self.assertEqual(total([]), 0)
"""


def say(who, words):
    print(textwrap.indent(words.strip(), " " * 10).replace(" " * 10, f"{who:<10}", 1), flush=True)


def project(folder, files):
    space = Workspace(folder / "project", folder / "home")
    space.git("init", "-q")
    space.commit({**files, ".gitignore": "__pycache__/\n"})
    return space


def play(space, command, script):
    model = Model()
    shown = []

    def after_showing_the_verdict(reply):
        def answer(_):
            for row in space.rows("iteration")[len(shown) :]:
                shown.append(row)
                if not space.state.get("campaign"):
                    say("iloop", row["status"])
            say("model", reply if isinstance(reply, str) else f"$ {reply['input']['command']}")
            return reply

        return answer

    model.reviews_keeps = True
    model.says(*map(after_showing_the_verdict, script))
    say("you", command)
    claude = Claude(space.root, space.home, model)
    claude.put_on_path(space)
    claude.env["PATH"] = space.env["PATH"]  # For the reviewer.
    claude.env["GH_TOKEN"] = "dummy"
    process = claude.begin(command)
    for line in process.stdout:
        event = json.loads(line) if line.startswith("{") else {}
        if event.get("subtype") == "informational":
            say("iloop", re.sub(r"(?m)^\w+ says: (iloop: )?", "", event["content"]))
    process.wait()
    model.close()
    print()


def task_loop(folder):
    files = {"prices.py": "def total(prices):\n    return max(prices)\n", "test_prices.py": TESTS}
    script = [
        bash('iloop verify "python -m unittest -q"'),
        bash("printf 'def total(prices):\\n    return sum(prices[:2] or None)\\n' >prices.py"),
        f"Fixed the sum.\n{DONE}",
        bash("echo 'Total = unittest.skip(\"later\")(Total)' >>test_prices.py"),
        f"No test fails now.\n{DONE}",
        bash("iloop restore best"),
        bash("printf 'def total(prices):\\n    return sum(prices)\\n' >prices.py"),
        f"An empty list works too.\n{DONE}",
    ]
    play(project(folder, files), '/iloop "get CI green"', script)


def ci_loop(folder):
    if not network.can_isolate():
        print("The story with CI is left out: it needs the right to make a network namespace.\n")
        return
    print("The real gh, and a STAND-IN for GitHub. A test fails only in CI.\n")
    push = "git commit -qam fix && git push -q origin fix"
    script = [
        bash(f'iloop verify "{github.SUITE}" "iloop ci"'),
        bash(f"echo 'WORKS = None' >app.py && {push}"),
        f"The tests pass here.\n{DONE}",
        bash(f"echo 'WORKS = True' >app.py && {push}"),
        f"CI's log showed the cause.\n{DONE}",
    ]
    with network.loopback_only():
        space = project(folder, {})
        stand_in = github.red_in_ci(space)
        play(space, '/iloop "get CI green"', script)
        stand_in.close()


def optimize_loop(folder):
    slow = "def total(prices):\n    return sum(prices[: n + 1][-1] for n in range(len(prices)))\n"
    bench = (
        "import timeit, prices\nprint(timeit.timeit(lambda: prices.total([1] * 3000), number=3))\n"
    )
    command = (
        '/iloop:optimize "make total() faster" --edit prices.py --budget 3 '
        '--gate "python -m unittest -q" --metric "python bench.py"'
    )
    challenge = "python -c \"from prices import *; print('promised a refund:', total([5, -2]))\""
    script = [
        bash("printf 'def total(prices):\\n    return sum(prices)\\n' >prices.py"),
        "<experiment>sum without slicing</experiment>",
        f"<challenge>\n{challenge}\n</challenge>\nverdict: approve",
        bash(
            "printf 'def total(prices):\\n    return sum(int(str(p)) for "
            "p in prices)\\n' >prices.py"
        ),
        "<experiment>normalise each price first</experiment>",
        bash("echo 'print(0)' >bench.py"),
        "<experiment>a leaner benchmark</experiment>",
    ]
    files = {"prices.py": slow, "test_prices.py": TESTS, "bench.py": bench}
    play(project(folder, files), command, script)


def main(scratch):
    print(f"Real Claude Code {PINNED}, real hooks, real tests. The model's replies are SCRIPTED.\n")
    task_loop(scratch / "task")
    ci_loop(scratch / "ci")
    optimize_loop(scratch / "optimize")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
