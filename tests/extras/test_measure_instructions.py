"""valgrind is the real one. perf is a stand-in, because few test machines have counters."""

import errno
import os
import shutil
import sys

import pytest

from tests.core.test_measure import measured

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Both counters need Linux.")

# Runs the command as perf does: with another PATH, and with exit code 0 after a signal.
# Each call reports the first of the files in its `reports` folder, and keeps only the last.
PERF = """\
#!{python}
import os, pathlib, subprocess, sys
words = sys.argv[1:]
assert "--no-scale" in words
reports = sorted(pathlib.Path(__file__).with_name("reports").iterdir())
rows = reports[0].read_text()
if len(reports) > 1:
    reports[0].unlink()
if not rows:
    print("Access to performance monitoring is limited.", file=sys.stderr)
    sys.exit(255)
os.environ["PATH"] = "/perf-core:" + os.environ["PATH"]
code = subprocess.call(words[words.index("--") + 1 :])
pathlib.Path(words[words.index("-o") + 1]).write_text("# started on Monday\\n\\n" + rows + "\\n")
sys.exit(max(code, 0))
"""
COUNTED = "5000;;instructions:u;800;100.00;;"
MULTIPLEXED = "3000;;instructions:u;480;60.00;;"
UNSUPPORTED = "<not supported>;;instructions:u;0;100.00;;"
FORBIDDEN = ""
# Passes the warm-up run only.
SECOND_TIME = "[ -e ran ] || { : >ran; exit; }; "


def count(folder, *command):
    return measured(folder, "instructions", "--counter", "cachegrind", "--", *command)


def loop(rounds):
    return f"i=0; while [ $i -lt {rounds} ]; do i=$((i + 1)); done"


def stand_in_for_perf(folder, *reports):
    tools = folder.home / "tools"
    (tools / "reports").mkdir(parents=True)
    for index, rows in enumerate(reports):
        (tools / "reports" / str(index)).write_text(rows)
    (tools / "perf").write_text(PERF.format(python=sys.executable))
    (tools / "perf").chmod(0o755)
    folder.env["PATH"] = f"{tools}:{folder.env['PATH']}"


def test_the_count_repeats_and_follows_the_work(folder):
    first = count(folder, "sh", "-c", loop(1000))
    assert list(first) == ["instructions", "counter"]
    assert first["counter"] == "cachegrind"
    folder.env["ILOOP_TEST_TOTAL"] = "12"
    assert count(folder, "sh", "-c", loop(1000)) == first
    more = count(folder, "sh", "-c", loop(1020))
    assert 1.01 < more["instructions"] / first["instructions"] < 1.03


def test_python_repeats_from_the_first_measurement(folder):
    folder.env.pop("PYTHONDONTWRITEBYTECODE", None)
    folder.write({"work.py": "words = {str(n) for n in range(1000)}\n"})
    command = (sys.executable, "-S", "-c", "import work")
    assert count(folder, *command)["instructions"] == count(folder, *command)["instructions"]


def test_the_users_hash_seed_stands(folder):
    folder.env["PYTHONHASHSEED"] = "7"
    count(folder, "echo $PYTHONHASHSEED >>seeds")
    assert folder.read("seeds") == "7\n7\n"


def test_children_count_once_each(folder):
    folder.write({"work": loop(2000), ".valgrindrc": "--trace-children-skip=*sh\n"})
    once = count(folder, "sh", "work")["instructions"]
    started = count(folder, "sh work | sh work")
    assert started["instructions"] == pytest.approx(2 * once, rel=0.1)
    forked = count(folder, "sh", "-c", ". ./work; (. ./work); (:); (:); :")
    assert forked["counter"] == "callgrind"
    assert forked["instructions"] == pytest.approx(2 * once, rel=0.1)


def test_a_process_left_running_is_reported(folder):
    figures = count(folder, "mkfifo up; sh -c 'echo >up; exec sleep 600' & read <up; rm up")
    assert figures["uncounted_processes"] == 1


def test_output_is_no_count_and_no_file_is_left(folder):
    temporary = folder.home / "100%p"
    temporary.mkdir()
    folder.env["TMPDIR"] = str(temporary)
    figures = count(folder, "echo 'summary: 1'; echo '==1== I   refs: 1' >&2")
    assert figures["instructions"] > 10_000
    assert not [*folder.root.iterdir(), *temporary.iterdir()]


@pytest.mark.parametrize(
    ("command", "fact"),
    [
        pytest.param(["echo 12; exit $((20 + 3))"], "23", id="it fails"),
        pytest.param(["no-such-program", "x"], "no-such-program", id="it is missing"),
        pytest.param([" "], "--", id="it is empty"),
        pytest.param([SECOND_TIME + "exit 44"], "44", id="it fails only under valgrind"),
    ],
)
def test_a_failing_command_is_never_a_number(folder, screen, command, fact):
    figures = count(folder, *command)
    assert list(figures) == ["error"]
    assert fact in figures["error"]
    assert figures["error"].replace(os.strerror(errno.ENOENT), "<cause>") == screen


@pytest.mark.parametrize(
    "rows",
    [
        COUNTED,
        "5000;;instructions:u;800;100,00;;",
        "<not counted>;;cpu_atom/instructions/u;0;0.00;;\n"
        "5000;;cpu_core/instructions/u;800;100.00;;",
        "100;;cpu_atom/instructions:u/;20;2.00;;\n4900;;cpu_core/instructions:u/;780;97.00;;",
    ],
)
def test_perf_is_used_where_it_counts(folder, rows):
    stand_in_for_perf(folder, rows)
    figures = measured(folder, "instructions", "--", 'echo "$PATH" >>paths')
    assert figures == {"instructions": 5000, "counter": "perf"}
    assert folder.read("paths").splitlines() == [folder.env["PATH"]] * 2


@pytest.mark.parametrize("rows", [UNSUPPORTED, FORBIDDEN, MULTIPLEXED])
def test_cachegrind_is_used_where_perf_does_not_count(folder, rows):
    stand_in_for_perf(folder, rows)
    assert measured(folder, "instructions", "--", "true")["counter"] == "cachegrind"
    refused = measured(folder, "instructions", "--counter", "perf", "--", "true")
    assert "perf_event_paranoid" in refused["error"]


def test_perf_that_is_asked_for_and_does_not_count_is_an_error(folder, screen):
    stand_in_for_perf(folder, FORBIDDEN)
    assert measured(folder, "instructions", "--counter", "perf", "--", "true")["error"] == screen


def test_perf_that_misses_part_of_the_run_is_an_error(folder, screen):
    stand_in_for_perf(folder, COUNTED, MULTIPLEXED)
    error = measured(folder, "instructions", "--", "true")["error"]
    assert "60%" in error
    assert error == screen


def test_a_signal_under_perf_is_a_failure(folder):
    stand_in_for_perf(folder, COUNTED)
    figures = measured(folder, "instructions", "--", SECOND_TIME + "kill -9 $$")
    assert "137" in figures["error"]


def test_with_neither_counter_the_error_says_what_to_install(folder, screen):
    (folder.home / "sh").symlink_to(shutil.which("sh"))
    folder.env["PATH"] = str(folder.home)
    error = measured(folder, "instructions", "--", "true")["error"]
    assert "apt install valgrind" in error
    assert error == screen
