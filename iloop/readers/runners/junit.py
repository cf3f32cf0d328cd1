"""JUnit XML, in the dialects of pytest, Jest, Vitest, Mocha, node:test, gotestsum and others."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from iloop.readers.runners import common, go_test
from iloop.readers.runners.common import EXPECTED_FAILURE, FAILED, PASSED, SKIPPED, Found, Results
from iloop.readers.runners.counts import TestCounts, add_up

_FAILED_MARKS = {"failure", "error", "fail", "failed", "errored"}
_SKIPPED_MARKS = {"skipped", "skip", "notrun", "disabled", "ignored", "pending"}
_WORST_FIRST = (FAILED, SKIPPED, EXPECTED_FAILURE, PASSED)
_UNCOLLECTED = ("collection skipped", "collection failure")
# Each runner's name for a failure that is not a test's, and that keeps tests from running.
_NOT_A_TEST = re.compile(
    r"\[(?:build|setup) failed\]|(?:^|::)TestMain$"
    r"|Test suite failed to run|^pytest::internal$"
    r'|"(?:before|after) (?:all|each)" hook|Uncaught error outside test suite'
)
_GO_TEST = re.compile(r"(?:Test|Fuzz|Example)\w*(?:/\S*)?")
_GO_CRASH = re.compile(r"(?m)^(?:panic|fatal error|signal): ")
_ROOT = re.compile(r"<(testsuites?)\b([^<>]*)>")


class Unreadable(Exception):
    """The report is not XML."""


class Report(NamedTuple):
    counts: TestCounts
    gap: str
    """Why tests may be missing from the report, or nothing if there is no sign of that."""
    hides_failures: bool
    """Whether the report counts failures, yet lists none."""
    details: list[list[str]]


def read_printed(output: str) -> Results | None:
    """The reports in a command's output, added up."""
    reports = []
    is_complete = True
    position = 0
    while root := _ROOT.search(output, position):
        position = root.end()
        if not root[2].endswith("/"):
            closing = f"</{root[1]}>"
            end = output.find(closing, position)
            if end < 0:
                is_complete = False
                break
            position = end + len(closing)
        try:
            reports.append(read(output[root.start() : position]))
        except Unreadable:
            is_complete = False
    if not reports:
        return None
    counts = add_up([report.counts for report in reports])
    counts = replace(counts, is_complete=counts.is_complete and is_complete)
    return Results(counts, [detail for report in reports for detail in report.details], [])


def read(document: str | bytes) -> Report:
    root = _parse(document)
    results: list[tuple[str, str]] = []
    gaps: list[str] = []
    details = []
    for suite in root.iter():
        cases = suite.findall("testcase")
        gaps += filter(None, map(_gap, cases))
        if cases and _is_pytest(suite, root):
            finished = _finished(suite, cases)
            if len(finished) < len(cases):
                gaps.append("is from a run that was interrupted")
            cases = finished
        results += _results(suite, cases, root)
        details += [_detail(case) for case in cases if _outcome(case) == FAILED]
    results += [("", SKIPPED)] * _unlisted_skips(root)
    gaps += _suite_gaps(root)
    found = Found("JUnit XML", [], is_complete=not gaps)
    found.add_results(0, results)
    counts = found.counts
    declares_failures = any(_amount(node, "failures", "errors") for node in root.iter())
    hides_failures = declares_failures and not counts.failed
    if hides_failures:
        counts = replace(counts, failed=1, runs=1, is_complete=False)
    return Report(counts, next(iter(gaps), ""), hides_failures, details)


def _parse(document: str | bytes) -> Element:
    """Parse a report, dropping namespaces and lower-casing the names of tags and attributes."""
    try:
        root = ElementTree.fromstring(document.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unreadable(str(error)) from None
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2].lower()
        node.attrib = {key.lower(): value.strip() for key, value in node.items()}
    if root.tag == "testcase":
        suite = Element("testsuite")
        suite.append(root)
        return suite
    return root


def _amount(node: Element, *attributes: str) -> int:
    values = [node.get(attribute, "") for attribute in attributes]
    return sum(int(value) for value in values if re.fullmatch(r"\d{1,7}", value))


def _lists_too_many(suite: Element) -> bool:
    return "tests" in suite.attrib and _amount(suite, "tests") < len(suite.findall("testcase"))


def _is_pytest(suite: Element, root: Element) -> bool:
    if suite.get("name") == "pytest" or root.get("name") == "pytest tests":
        return True
    # The user may have named the suite, but these entries are still pytest's own.
    is_interrupted = _lists_too_many(suite) and any(
        "name" not in case.attrib for case in suite.findall("testcase")
    )
    errors = [error.get("message", "") for error in suite.findall("testcase/error")]
    return is_interrupted or any(error.startswith("failed on teardown") for error in errors)


def _finished(suite: Element, cases: list[Element]) -> list[Element]:
    """Without the test that pytest was interrupted in, which looks like a pass."""
    named = [case for case in cases if case.get("name")]
    names = list(dict.fromkeys(map(_name, named)))
    # Only a test that was being run again has a name by then.
    if "tests" in suite.attrib and _amount(suite, "tests") < len(names):
        return [case for case in named if _name(case) != names[-1] or _outcome(case) != PASSED]
    return named


def _name(case: Element) -> str:
    group = case.get("classname", "")
    name = case.get("name", "")
    if name.startswith(group):
        return name
    return f"{group}::{name}"


def _outcome(case: Element) -> str:
    marks = {child.tag for child in case}
    marks |= {case.get("status", "").lower(), case.get("result", "").lower()}
    if marks & _FAILED_MARKS:
        return FAILED
    if any(child.get("type") in ("pytest.xfail", "todo") for child in case):
        return EXPECTED_FAILURE
    if marks & _SKIPPED_MARKS:
        return SKIPPED
    return PASSED


def _detail(case: Element) -> list[str]:
    failures = [child for child in case if child.tag in _FAILED_MARKS]
    said = [(child.text or "").strip() or child.get("message", "") for child in failures]
    return [_name(case), *"\n".join(said).splitlines()]


def _results(suite: Element, cases: list[Element], root: Element) -> list[tuple[str, str]]:
    """Each test once, though reruns and failed teardowns list it again."""
    results = [(_name(case), _outcome(case)) for case in cases]
    is_go = all(_GO_TEST.fullmatch(case.get("name", "")) for case in cases)
    is_go &= any(node.get("name") == "go.version" for node in suite.findall("properties/*"))
    # Elsewhere, as in JavaScript, two tests may well have the same name.
    if not (is_go or _lists_too_many(suite) or _is_pytest(suite, root)):
        return results
    worst: dict[str, str] = {}
    for name, outcome in results:
        worst[name] = min(outcome, worst.get(name, PASSED), key=_WORST_FIRST.index)
    if is_go:
        worst, _ = go_test.innermost(worst)
    return list(worst.items())


def _gap(case: Element) -> str:
    """How this entry shows that tests are missing."""
    name = case.get("name", "")
    if any(child.get("message", "").lower() in _UNCOLLECTED for child in case):
        return f"counts a test file that was skipped or could not load ({name}) as one test"
    if _outcome(case) != FAILED:
        return ""
    if common.is_script(name) and " > " not in name:
        return f"counts a test file that could not load ({name}) as one test"
    if _NOT_A_TEST.search(_name(case)):
        return f"has a failure that kept tests from running ({_name(case)})"
    if any(child.get("type") == "cancelledByParent" for child in case):
        return f"has a test that was cancelled ({name})"
    if _GO_TEST.fullmatch(name) and _GO_CRASH.search("".join(case.itertext())):
        return f"is from a run that crashed in {name}"
    return ""


def _unlisted_skips(root: Element) -> int:
    """mocha-junit-reporter counts the skipped tests, but lists them only if asked to."""
    cases = list(root.iter("testcase"))
    listed = sum(_outcome(case) in (SKIPPED, EXPECTED_FAILURE) for case in cases)
    return max(min(_amount(root, "skipped") - listed, _amount(root, "tests") - len(cases)), 0)


def _suite_gaps(root: Element) -> Iterator[str]:
    for suite in root.iter("testsuite"):
        has_error = _amount(suite, "failures", "errors") or suite.find("error") is not None
        if has_error and suite.find("testcase") is None and suite.find("testsuite") is None:
            yield f"has a suite that failed without running a test ({suite.get('name', '')})"
