import pytest

from iloop.loop.start import arguments, request
from iloop.system.errors import IloopError


def parse(line):
    return arguments.parse(line, request.TASK_OPTIONS)


CAP = {"max_iterations": 3}


@pytest.mark.parametrize(
    ("line", "task", "values"),
    [
        ("get CI green", "get CI green", {}),
        ('"get CI green"', "get CI green", {}),
        ("'it's broken' --max-iterations 3", "it's broken", CAP),
        ("--max-iterations=3 fix it", "fix it", CAP),
        ("--replace fix it\n--max-iterations\t3", "fix it", {**CAP, "replace": True}),
        ("document the --replace flag", "document the --replace flag", {}),
        ('"explain --max-iterations 5"', "explain --max-iterations 5", {}),
        ("run it with --verbose --max-iterations 3", "run it with --verbose", CAP),
        ("never commit with --no-verify", "never commit with --no-verify", {}),
        ('"foo" and "bar"', '"foo" and "bar"', {}),
        ('"fix the "foo" bug" --max-iterations 3', 'fix the "foo" bug', CAP),
        (r'"say \"hi\" in C:\temp"', r'say "hi" in C:\temp', {}),
        ("“fix it” —max-iterations\u00a03", "fix it", CAP),
        ("fix it – now –max‑iterations 3", "fix it – now", CAP),
        ("x --verify “pytest -k ‘a b’”", "x", {"verify": ["pytest -k 'a b'"]}),
        ("x --verify 'a \"b\"' --verify=c", "x", {"verify": ['a "b"', "c"]}),
        ("x --completion-promise ‘ALL  DONE’", "x", {"completion_promise": "ALL DONE"}),
        ("x --max-time 1h30m --max-tokens 1.5M", "x", {"max_time": 5400, "max_tokens": 1500000}),
        ("- a list\n- of things", "- a list\n- of things", {}),
    ],
)
def test_options_come_from_the_ends_and_the_task_stays_as_typed(line, task, values):
    assert parse(line)[:2] == (task, values)


# Each slip, and what its refusal has to name.
SLIPS = {
    "x --max-iteration 3": "--max-iterations",
    "--max_iterations=3 x": "--max-iterations",
    '"x" -max-iterations 3': "--max-iterations",
    "x --promise OK": "--completion-promise",
    "x --max-iterations -1": "-1",
    "x --max-iterations 2.5": "--max-iterations",
    "x --max-iterations": "--max-iterations",
    "x --verify --replace": "--verify",
    "x --max-iterations 1 --max-iterations 2": "--max-iterations",
    '"x" --verify pytest -q': "-q",
    '"x" --frobnicate': "--frobnicate",
    'x --verify "pytest -q': '"pytest',
    "x --max-time soon": "--max-time",
}


def test_slips_are_refused_with_the_cause(screen):
    said = {}
    for line, named in SLIPS.items():
        with pytest.raises(IloopError, match=named) as refusal:
            parse(line)
        said[line] = str(refusal.value)
    assert said == screen


def test_an_option_that_was_not_read_is_pointed_out():
    assert parse("fix it --verify pytest -q").unread == ["--verify"]
