import gzip
import json
import shutil
import sys

import pytest

from iloop.measure import complexity, junit
from iloop.system.errors import IloopError
from tests.harness.environment import CHECKOUT

SIGN = """\
def sign(n):
    if n > 0:
        return 1
    elif n < 0:
        return -1
    else:
        return 0
"""
REPORT = """<?xml version="1.0"?>
<testsuites><testsuite tests="4" failures="1">
  <testcase name="a"><system-out>error</system-out></testcase>
  <testcase name="b"><flakyFailure/></testcase>
  <testcase name="c"><failure/><error/></testcase>
  <testsuite><testcase name="d"><skipped/></testcase></testsuite>
</testsuite></testsuites>
"""


def measured(folder, *arguments):
    done = folder.iloop("measure", *arguments)
    (line,) = done.stdout.splitlines()
    figures = json.loads(line)
    assert (done.returncode, done.stderr) == (int("error" in figures), "")
    return figures


def counts(tmp_path, source):
    path = tmp_path / "code.py"
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    figures = complexity.measure([str(path)])
    return figures["complexity"], figures["max_nesting"], figures["loc"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SIGN, (3, 3, 7)),
        ("", (0, 0, 0)),
        ("x = a and b and c or d", (3, 0, 1)),
        ("x = [a if b else c for a in d for e in a if e]", (3, 0, 1)),
        ("class A:\n  '''Doc.\n\n  More.'''\n  # no\n  f = lambda: 1", (0, 0, 4)),
        ("try:\n  assert a\nexcept A:\n  pass\nexcept B:\n  pass", (3, 1, 6)),
        ("async def f():\n async with a, b:\n  async for c in d:\n   while e: pass", (4, 4, 4)),
        ("x = 'a\x0cb\u2028c\\d'", (0, 0, 1)),
        (b"\xef\xbb\xbf# note\r\n" + SIGN.replace("\n", "\r\n").encode(), (3, 3, 7)),
        (b"# coding: latin-1\r# caf\xe9\r" + SIGN.replace("\n", "\r").encode(), (3, 3, 7)),
    ],
)
def test_python_is_counted_as_defined(tmp_path, source, expected):
    assert counts(tmp_path, source) == expected


@pytest.mark.parametrize("source", ["def f(:", b"\n\nx = '\xe9'", b"x\0", SIGN.encode("utf-16")])
def test_a_file_that_python_cannot_read_is_never_a_zero(tmp_path, source):
    with pytest.raises(IloopError, match=r"code\.py"):
        counts(tmp_path, source)


def test_a_folder_counts_the_projects_own_source_once(folder, screen):
    own = {"src/a.py": SIGN, "src/tool": "#!/usr/bin/env python3\nassert 1\n"}
    foreign = ["src/.hidden/b.py", "src/node_modules/c.js", "src/env/d.py", "src/env/pyvenv.cfg"]
    folder.write({**own, **dict.fromkeys([*foreign, "src/README.md", "src/e.json"], SIGN)})
    figures = measured(folder, "complexity", "src", "./src/a.py", "src/README.md")
    assert list(figures.pop("per_file")) == list(own)
    assert json.dumps(figures) == '{"complexity": 4, "max_nesting": 3, "loc": 8, "functions": 1}'
    no_source = measured(folder, "complexity", "src/README.md")["error"]
    missing = measured(folder, "complexity", "src", "gone.py")["error"]
    assert "gone.py" in missing
    assert {"no source": no_source, "missing": missing} == screen


def test_time_runs_a_shell_line_or_the_arguments_as_given(folder):
    figures = measured(folder, "time", "--repeat", "3", "--", "echo x | tee -a runs; sleep 0.02")
    assert next(iter(figures)) == "p50_ms"
    assert 20 <= figures["min_ms"] <= figures["p50_ms"] <= figures["max_ms"]
    assert folder.read("runs") == "x\n" * 3
    measured(folder, "time", "--", "touch", "a $b; c")
    assert folder.exists("a $b; c")


def test_memory_is_the_commands_and_not_iloops(folder):
    large = measured(folder, "memory", "--", f"'{sys.executable}' -c 'b\"x\" * 10**8' | cat")
    assert 100 < large["peak_mb"] < 140
    assert measured(folder, "memory", "--", "true")["peak_mb"] < 12


@pytest.mark.parametrize("measurer", ["time", "memory"])
def test_a_failing_command_is_never_a_number(folder, measurer, screen):
    def error(*command):
        figures = measured(folder, measurer, "--", *command)
        assert list(figures) == ["error"]
        return figures["error"]

    assert "no-such-program" in error("no-such-program", "x")
    assert "COMMAND" in error()
    assert "kill -9 $$" in error("kill -9 $$")
    said = {"failed": error("echo 12; exit $((1 + 2))"), "empty": error(" ")}
    assert "3" in said["failed"]
    assert said == screen


def test_size_counts_each_file_once(folder, screen):
    folder.write({"dist/a": "a" * 1000, "dist/sub/.b": "bb"})
    (folder.root / "empty").mkdir()
    assert measured(folder, "size", "dist", "dist/a") == {"size_bytes": 1002, "files": 2}
    packed = measured(folder, "size", "--gzip", "dist/a")
    assert packed["size_bytes"] == len(gzip.compress(b"a" * 1000))
    assert measured(folder, "size", "empty")["error"] == screen


@pytest.mark.parametrize(
    "report",
    [
        REPORT,
        "\n" + REPORT.replace("\n", "\r\n"),
        REPORT.encode("utf-16"),
        REPORT.replace("<testsuites>", '<testsuites xmlns="urn:x">'),
        REPORT.replace('"d"><skipped/>', '"d" status="notrun">'),
        REPORT.replace("<failure/><error/>", "<skipped/>").replace('failures="1"', ""),
    ],
)
def test_a_skipped_test_has_not_passed(folder, report):
    folder.write({"r.xml": report})
    assert junit.measure([str(folder.root / "r.xml")], None)["pass_rate"] == 0.5


@pytest.mark.parametrize(
    "report", ["", REPORT[:-30], "<testsuite/>", '<testsuite errors="1"><testcase/></testsuite>']
)
def test_an_incomplete_report_is_refused(folder, report):
    folder.write({"r.xml": report})
    with pytest.raises(IloopError, match=r"r\.xml"):
        junit.measure([str(folder.root / "r.xml")], None)


def test_skipping_a_whole_file_does_not_raise_the_pass_rate(folder):
    def run_pytest(second_file):
        folder.write({"test_a.py": "def test_a(): pass", "test_b.py": second_file})
        folder.run(
            sys.executable, "-m", "pytest", "--junitxml=r.xml", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
        )

    def rate(*flags):
        return measured(folder, "pass-rate", *flags, "r.xml")

    failing = "".join(f"def test_{n}(): assert 0\n" for n in range(3))
    run_pytest(failing)
    assert next(iter(rate().items())) == ("pass_rate", 0.25)
    run_pytest("import pytest\npytest.importorskip('absent')\n" + failing)
    assert "--total" in rate()["error"]
    assert rate("--total", "4")["pass_rate"] == 0.25


def test_the_refactoring_example_is_green_and_tangled(folder):
    shutil.copytree(CHECKOUT / "examples/refactor", folder.root, dirs_exist_ok=True)
    folder.run(sys.executable, "-m", "unittest", "-q", check=True)
    assert measured(folder, "complexity", "shipping.py")["complexity"] == 14
