"""Seeded property tests and fuzzing. ILOOP_FUZZ=N tries N times as many cases, with new seeds."""

import math
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from iloop.claude.event import LIMITS
from iloop.importers import formats
from iloop.loop import control, signals, step
from iloop.loop.decision import Round
from iloop.loop.start import arguments, request, starting
from iloop.loop.state import statefile
from iloop.loop.state.lifecycle import Continue, Ended
from iloop.loop.state.loop import Driver, Loop, LoopOptions
from iloop.optimize.campaign import runfile
from iloop.readers.quantity import NoReading
from iloop.record import locks
from iloop.record.project import Project
from iloop.system.errors import IloopError
from iloop.system.settings import TEXT
from iloop.tree import restore, survey
from iloop.tree.snapshots import Snapshots
from tests.harness.lab import picture
from tests.harness.recorded import parse
from tests.harness.user import DONE

SCALE = int(os.environ.get("ILOOP_FUZZ", "1"))
SAMPLES = Path(__file__).parents[1] / "data/imports"


def cases(count):
    unhurried = {"deadline": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=count * SCALE, derandomize=SCALE == 1, database=None, **unhurried)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=14).map("".join)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", f"{folder}/state")
        patch.setattr(os, "fsync", lambda _: None)  # Nothing here needs to outlast a crash.
        Path(folder, "project").mkdir()
        yield Project(Path(folder, "project"))


AWKWARD = soup(
    "---",
    "\n",
    "\r\n",
    "\r",
    "\t",
    " ",
    "max_iterations: 0",
    "'",
    '"',
    "#",
    ": ",
    "\ufeff",
    "\x85",
    "!",
    "null",
)
FILLED = AWKWARD.filter(lambda text: text.strip() and "\0" not in text).map(TEXT.parse)


@cases(300)
@given(
    task=AWKWARD.filter(str.strip),
    verify=st.lists(FILLED, max_size=2),
    until=FILLED,
    status=AWKWARD,
)
def test_any_task_survives_the_state_file(task, verify, until, status):
    options = LoopOptions(verify=verify, until=until)
    content = statefile.render(Loop(task=task, options=options, status=status))
    loop = statefile.parse(content)
    assert (loop.task, loop.options) == (task, options)
    assert content.split("\n")[7].startswith("started_at:")


NAMES = st.sampled_from(
    ["a", "b", "a b", "-x", "*", "\n", '"', "\\", "ж", ":x", ".gitignore", ".gitattributes"]
)
CONTENTS = st.binary(max_size=20) | st.sampled_from(
    [b"*\n", b"* text eol=crlf ident\n", b"a\r\n$Id$\n"]
)
FILES = st.tuples(CONTENTS, st.sampled_from([0o644, 0o755, 0o600, 0o444, 0o664]))
TREES = st.dictionaries(
    NAMES,
    st.recursive(
        FILES | NAMES, lambda inner: st.dictionaries(NAMES, inner, max_size=3), max_leaves=5
    ),
    max_size=4,
)


def plant(folder, tree):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, node in tree.items():
        if isinstance(node, dict):
            plant(folder / name, node)
        elif isinstance(node, str):
            (folder / name).symlink_to(node)
        else:
            (folder / name).write_bytes(node[0])
            (folder / name).chmod(node[1])


@cases(60)
@example(one={"b": "b"}, other={"b": {"a": "*"}})
@given(one=TREES, other=TREES)
def test_any_tree_survives_snapshot_and_restore(one, other):
    with scratch() as project, locks.tree(project):
        store, taken = Snapshots(project, project.root.parent / "store"), []
        for tree in (one, other):
            plant(project.root, tree)
            taken.append((store.take(survey.walk(project.root)), picture(project.root)))
        for (now, _), (target, expected) in (taken[::-1], taken):
            assert restore.switch(store, now, target, store.changed(now, target)) == []
            assert picture(project.root) == expected


REPLIES = [
    DONE,
    f"`{DONE}`",
    "<loop-pause>x</loop-pause>",
    "<loop-abort>x</loop-abort>",
    "same",
    "other",
]
EVENTS = st.tuples(st.sampled_from(REPLIES), st.booleans(), st.integers(0, 60)) | st.sampled_from(
    ["pause", "resume", "hint"]
)


@cases(60)
@given(
    cap=st.integers(1, 5), tokens=st.sampled_from([0, 100]), events=st.lists(EVENTS, max_size=15)
)
def test_any_sequence_of_events_ends_within_its_limits(cap, tokens, events):
    with scratch() as project:
        options = LoopOptions(max_iterations=cap, max_tokens=tokens, promise="LOOP_DONE")
        starting.start(project, Loop(task="x", options=options, session_id="s"), LIMITS)
        refeeds = spent = 0
        for event in [*events, *["resume", ("same", False, 1)] * cap]:
            loop = statefile.load(project)
            if event == "pause":
                control.pause(project)
            elif event == "resume":
                starting.resume(project, "s", Driver(), LIMITS, approve=True)
            elif event == "hint":
                control.hint(project, "h")
            elif loop.active:
                reply, used_tools, used_tokens = event
                played = Round([reply], Driver(), None, used_tools=used_tools, tokens=used_tokens)
                with locks.tree(project):
                    result = step.step(project, loop, played, LIMITS)
                spent += used_tokens
                if isinstance(result, Ended):
                    assert (result.reason == "done") == (reply == DONE)
                    break
                if isinstance(result, Continue):
                    refeeds += 1
                    assert refeeds < cap
                    assert not tokens or spent < tokens
        assert not project.paths.state_file.exists()


FLAGS = (
    "--verify",
    "--max-iterations",
    "--replace",
    "--max-time",
    "—until",
    "--max",
    "=",
    " ",
    '"',
    "'",
    "“",
    "”",
    "\\",
    "3",
    "1e999",
)


@cases(500)
@given(line=soup(*FLAGS))
def test_arguments_are_read_or_refused(line):
    with suppress(IloopError):
        task = arguments.parse(line, request.TASK_OPTIONS).text
        assert task.replace("\\", "") in line.replace("\\", "")


@cases(300)
@given(
    task=soup("a", " ", "\n", "--replace", "--verify x", "$(x)", "`").filter(
        lambda text: text.isprintable() and not set(text) & set("\"'\\“”„‟«»‘’‚‛")
    ),
    cap=st.integers(0, 99),
)
def test_a_quoted_task_comes_through_whatever_it_says(task, cap):
    parsed = arguments.parse(f'"{task}" --max-iterations {cap}', request.TASK_OPTIONS)
    assert parsed[:2] == (task, {"max_iterations": cap})


@cases(500)
@given(
    block=soup(
        "<promise>",
        "</promise>",
        "<loop-abort>",
        "</loop-abort>",
        "X",
        "`",
        "```",
        "\n",
        "    ",
        "*",
    )
)
def test_nothing_in_a_code_block_is_a_signal_and_a_later_tag_is(block):
    assert not signals.read([f"~~~~~~~~~~\n{block}\n~~~~~~~~~~"], "X").promised
    assert signals.read([block, "<promise>X</promise>"], "X").promised


@cases(500)
@given(
    output=soup(
        "t",
        ": ",
        "METRIC t=",
        "{",
        "}",
        '"t"',
        "[",
        "\n",
        "1",
        ",",
        ".",
        "e",
        "-",
        "999",
        "nan",
        " ms",
        "bench_a: ",
    )
)
def test_metric_output_gives_a_finite_number_or_a_reason(output):
    with suppress(NoReading):
        found = parse(output)
        assert all(map(math.isfinite, [found.value, *found.parts.values()]))


@cases(300)
@given(
    value=st.floats(allow_nan=False, allow_infinity=False),
    form=st.sampled_from(["{}", "t: {} MB", "METRIC t={}", '{{"t": {}}}']),
)
def test_any_number_is_read_as_printed(value, form):
    assert parse(f"starting up\r\n{form.format(value)}\r\n").value == value


YAML = (
    "budget",
    "target",
    "editable_files",
    "progress",
    "seat",
    ": ",
    "\n",
    "  - ",
    "[",
    "{",
    "}",
    "&a ",
    "*a",
    "? ",
    "|",
    "'",
    "---\n",
    "1",
    "%",
)


@cases(500)
@given(content=soup(*YAML))
def test_settings_files_are_read_or_refused(content):
    with suppress(IloopError):
        assert statefile.parse(f"---\n{content}\n---\ntask").task
    with scratch() as project, suppress(IloopError):
        (project.root / runfile.FILE).write_bytes(content.encode())
        assert runfile.load(project.root).get("budget", 0) >= 0


HISTORIES = sorted(
    path for pattern in ("*.tsv", "*.jsonl", "*.cfg") for path in SAMPLES.rglob(pattern)
)


@cases(300)
@given(
    file=st.sampled_from(HISTORIES),
    start=st.integers(0, 600),
    length=st.integers(0, 12),
    noise=soup("\t", "\n", '"', ",", "nan", "1e999", "null", "[]", "{}", ":", "#", "-"),
)
def test_a_mangled_history_is_read_or_refused(file, start, length, noise):
    with scratch() as project, suppress(IloopError):
        tool, *inner = file.relative_to(SAMPLES).parts
        shutil.copytree(SAMPLES / tool, project.root, dirs_exist_ok=True)
        content = file.read_text("utf-8")
        start %= len(content)
        project.root.joinpath(*inner).write_bytes(
            (content[:start] + noise + content[start + length :]).encode()
        )
        runs = formats.read(str(project.root), project.root).runs
        assert all(run.value is None or math.isfinite(run.value) for run in runs)
