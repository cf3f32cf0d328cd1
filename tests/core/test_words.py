"""What users are told comes from two tables, and keeps to the manual's few terms."""

import ast
import re
from string import Formatter

import pytest

from iloop.concerns import Concern
from iloop.system.errors import IloopError, Problem
from tests.harness.environment import CHECKOUT

SOURCES = [path.read_text("utf-8") for path in (CHECKOUT / "iloop").rglob("*.py")]
# A flag, a path, a variable or a JSON field may hold one of these, but no sentence may.
OUR_OWN_WORDS = re.compile(
    r"(?i)(?<![\w/`<.-])(?:bindings?|incumbents?|candidates?|rounds|a round|each round|the round"
    r"|proposers?|workspaces?|footprints?|replicas?|unjudged edit|\w+_cmd)(?![\w/`.-])"
)


def facts_of(kind):
    sentences = [kind.value] if isinstance(kind.value, str) else kind.value
    return {name for each in sentences for _, name, _, _ in Formatter().parse(each) if name}


def member(node, table):
    is_member = isinstance(node, ast.Attribute) and ast.unparse(node.value) == table.__name__
    return table[node.attr] if is_member and node.attr.isupper() else None


def calls():
    """Each call that puts a problem or a concern into words, with the facts that it has."""
    for node in (node for source in SOURCES for node in ast.walk(ast.parse(source))):
        if not isinstance(node, ast.Call):
            continue
        called = ast.unparse(node.func)
        given = {keyword.arg for keyword in node.keywords}
        if node.args and (kind := member(node.args[0], Problem)):
            yield kind, given | ({"where"} if called.endswith(".error") else set())
        elif called.endswith(".about") and (kind := member(node.func.value, Concern)):
            yield kind, given
        elif called.endswith(".save_and_notify"):
            yield member(node.args[2], Concern), given - {"routine"} | {"files"}


def test_each_call_gives_the_facts_that_its_sentence_needs():
    found = list(calls())
    assert len(found) > 250
    assert [(kind, given) for kind, given in found if given != facts_of(kind)] == []


@pytest.mark.parametrize("table", [Problem, Concern])
def test_each_sentence_is_used_and_stands_once(table):
    used = set(re.findall(rf"{table.__name__}\.([A-Z_0-9]+)\b", "\n".join(SOURCES)))
    assert used == set(table.__members__) == {each.name for each in table}


def test_an_error_keeps_its_kind_and_facts_and_puts_details_last():
    names = [f"f{number}" for number in range(7)]
    error = IloopError(Problem.SHARED_BUILD, "{output}", files=names)
    assert (error.kind, error.facts) == (Problem.SHARED_BUILD, {"files": names})
    assert "f4 and 2 more" in error.cause
    assert str(error) == f"{error.cause} {Problem.SHARED_BUILD.hint}\n{{output}}"


def test_users_do_not_meet_the_words_of_the_code():
    pages = [*CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("commands/*"), CHECKOUT / "README.md"]
    texts = [page.read_text("utf-8") for page in pages if page.name != "architecture.md"]
    texts = [re.sub(r"(?s)```.*?```", "", text) for text in texts]
    texts += [str(kind.value) for kind in (*Problem, *Concern)]
    for screen in CHECKOUT.glob("tests/screens/*/*.ambr"):
        # A file's own keys are named where the user has to correct that file.
        texts += re.findall(r"(?m)^ (?!.*(?:, line \d|': ['\"])).*", screen.read_text("utf-8"))
    assert [found for text in texts for found in OUR_OWN_WORDS.findall(text)] == []
