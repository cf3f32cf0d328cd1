"""The two guides, played with the commands that they print. Only the model is scripted.

`python -m tests.guides` shows their screens, from real timings.
"""

import re
import sys
import tempfile
from pathlib import Path

from tests.harness import terminal
from tests.harness.claude import Claude
from tests.harness.environment import CHECKOUT
from tests.harness.model import Model, bash, tool
from tests.harness.user import DONE, Workspace


def edit(file, old, new):
    return tool("Edit", file_path=str(file), old_string=old, new_string=new)


def task_script(root):
    code, tests = root / "prices.py", root / "test_prices.py"
    last_test = "    def test_whole_dollars"
    return [
        bash('iloop verify "python3 -m unittest"'),
        [tool("Read", file_path=str(file)) for file in (code, tests)],
        edit(code, "int(dollars)", 'int(dollars.replace(",", ""))'),
        f"Thousands separators are handled now.\n{DONE}",
        edit(tests, last_test, f'    @unittest.skip("rare")\n{last_test}'),
        f"No test fails now.\n{DONE}",
        bash("iloop restore 1"),
        tool("Read", file_path=str(code)),
        edit(code, 'cents = text.lstrip("$").split', '_, cents = text.lstrip("$").partition'),
        edit(code, "int(cents)", "int(cents or 0)"),
        f"A price may leave out its cents, and the test is back.\n{DONE}",
    ]


def speed_up_script(root):
    code = root / "words.py"
    start, shortcut = '    found, word = [], ""\n', 'return re.findall("[a-z]+", text.lower())\n'

    def review(text):
        line = f"print('promised count({text}):', count('{text}'))"
        script = f'python3 -c "from words import count; {line}"'
        return f"<challenge>\n{script}\n</challenge>\nverdict: approve"

    return [
        tool("Read", file_path=str(code)),
        edit(code, 'counts."""\n', 'counts."""\n\nfrom collections import Counter\n'),
        edit(code, "{word: found.count(word) for word in found}", "dict(Counter(found))"),
        "<experiment>Count in one pass</experiment>",
        review("b a B"),
        edit(code, "from collections", "import re\nfrom collections"),
        edit(code, start, f"    {shortcut}{start}"),
        "<experiment>Split with a regular expression</experiment>",
        review("Café"),
        tool("Read", file_path=str(code)),
        edit(code, f"    {shortcut}", f"    if text.isascii():\n        {shortcut}"),
        "<experiment>Split ASCII text with a regular expression</experiment>",
        review("x_1y"),
        tool("Read", file_path=str(code)),
        edit(code, "found = split(text)\n    return dict(Counter(found))", _ONE_LINE),
        "<experiment>Drop a local variable</experiment>",
    ]


_ONE_LINE = "return dict(Counter(split(text)))"
GUIDES = {"guide-task": ("prices", task_script), "guide-speed-up": ("words", speed_up_script)}


def play(name, folder):
    """Returns the project, and each command of the guide with what it showed."""
    page = (CHECKOUT / f"docs/{name}.md").read_text("utf-8")
    example, script = GUIDES[name]
    space = Workspace(folder / "home" / example, folder / "home")
    space.root.rmdir()  # The guide makes it.
    model = Model()
    model.reviews_keeps = True
    model.says(*script(space.root))
    claude = Claude(space.root, space.home, model)
    claude.put_on_path(space)
    (space.home / "bin/iloop").symlink_to(CHECKOUT / "bin/iloop")
    claude.env["PATH"] = space.env["PATH"]  # For the reviewer.
    space.use_extras()

    set_up = re.search(r"(?s)```sh\n(.*?)\nclaude\b", page)[1]
    space.run("sh", "-ec", set_up, cwd=CHECKOUT, check=True)
    command = re.search(r"(?m)^/iloop.*", page)[0]
    screen = terminal.interactive(claude, size=(100, 250))  # Too narrow for the panel of diffs.
    try:
        screen.type(command)
        screen.expect_ending(space)
        screen.expect_idle()
        shown = {command: screen.screen.strip()}
    finally:
        screen.close()
        model.close()
    for line in re.findall(r"(?m)^\$ (.*)", page):
        shown[line] = space.run("sh", "-c", line, check=True).stdout
    return space, shown


if __name__ == "__main__":
    for guide in sys.argv[1:] or GUIDES:
        with tempfile.TemporaryDirectory() as scratch:
            for typed, text in play(guide, Path(scratch))[1].items():
                print(f"$ {typed}\n{text}")
