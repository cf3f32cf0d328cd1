"""Whole screens as snapshots, in tests/screens. They alone hold iloop's wording."""

import re
from pathlib import Path

from syrupy.extensions.amber import AmberSnapshotExtension

from tests.harness.environment import CHECKOUT

# What differs from run to run, and what a snapshot has in its place.
_VARYING = {
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "<session>",
    r"\b\d{8}-\d{6}-[0-9a-f]{4}\b": "<moment>",
    r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?Z?": "<time>",
    r"\b(?:\w{3} \d\d \w{3}|\w{3} \d\d) \d\d:\d\d(?: [A-Z]{3,4}\b)?": "<time>",
    r"(?:(?<=iloop )|(?<=notes-)|(?<=report-)|(?<=output/))[0-9a-f]{6}\b": "<loop>",
    r"(?:(?<=damaged-)[0-9a-f]{4}|\b[0-9a-f]{7,40})\b": "<id>",
    r"(?<![\w.])(?:\d+m )?\d+(?:\.\d+)?s\b|(?:(?<=after )|(?<= in ))\dm\b": "<seconds>",
    r"\b\d[\d,]*\.\d MB\b": "<size>",
    r"(?s)(?<=Measured on ).*?(?=\n(?:To reproduce|\n))": "<machine>",
}


class Screens(AmberSnapshotExtension):
    @classmethod
    def dirname(cls, *, test_location):
        return str(CHECKOUT / "tests/screens" / Path(test_location.filepath).parent.name)


def without_what_varies(text, scratch):
    for path, name in ((scratch, "<tmp>"), (CHECKOUT, "<checkout>")):
        text = text.replace(str(path), name)
    for pattern, name in _VARYING.items():
        text = re.sub(pattern, name, text)
    return text
