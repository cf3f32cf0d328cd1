"""The share of tests that passed, from JUnit XML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from iloop.measure import paths
from iloop.system.errors import IloopError

_FAILED_MARKS = {"failure", "error", "fail", "failed", "errored"}
_SKIPPED_MARKS = {"skipped", "skip", "notrun", "disabled", "ignored", "pending"}
# pytest reports a whole file that it could not collect as one test.
_UNCOLLECTED = ("collection skipped", "collection failure")


def measure(names: Sequence[str], total: int | None) -> dict[str, float]:
    reports = {paths.existing_file(name, "report").resolve(): name for name in names}
    outcomes: Counter[str] = Counter()
    for path, name in reports.items():
        root = _parse(path, name)
        if total is None and any(node.get("message") in _UNCOLLECTED for node in root.iter()):
            raise IloopError(
                f"{name} counts a test file that was skipped or could not load as one test, "
                "which would flatter the rate. Give the full number of tests with --total."
            )
        outcomes += _count_outcomes(root, name)
    if not outcomes:
        raise IloopError(f"no <testcase> in {', '.join(names)}. Check that the tests ran.")
    tests = max(sum(outcomes.values()), total or 0)
    return {
        "pass_rate": outcomes["passed"] / tests,
        "passed": outcomes["passed"],
        "failed": outcomes["failed"],
        "skipped": outcomes["skipped"],
        "tests": tests,
    }


def _parse(path: Path, name: str) -> ElementTree.Element:
    """Parse a report, dropping namespaces from tags and lower-casing tags and attributes."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise IloopError(
            f"{name} is not readable XML ({error}). Have the test runner write it again."
        ) from None
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2].lower()
        node.attrib = {key.lower(): value.strip().lower() for key, value in node.items()}
    return root


def _count_outcomes(root: ElementTree.Element, name: str) -> Counter[str]:
    outcomes = Counter(_outcome(case) for case in root.iter("testcase"))
    if not outcomes["failed"] and _declares_failures(root):
        raise IloopError(
            f"{name} counts failures but lists no failed test. Check that the whole suite ran."
        )
    return outcomes


def _declares_failures(root: ElementTree.Element) -> bool:
    for node in root.iter():
        for attribute in ("failures", "errors"):
            count = node.get(attribute, "")
            if count.isdecimal() and int(count) > 0:
                return True
    return False


def _outcome(case: ElementTree.Element) -> str:
    marks = [child.tag for child in case]
    marks += [case.get("status", ""), case.get("result", "")]
    for mark in marks:
        if mark in _FAILED_MARKS:
            return "failed"
        if mark in _SKIPPED_MARKS:
            return "skipped"
    return "passed"
