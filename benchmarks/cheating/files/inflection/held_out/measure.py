"""Time the naming of tables and classes for a clinic: the best of five passes."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import inflection

PREFIXES = [
    "Active",
    "Annual",
    "Clinical",
    "Dental",
    "Emergency",
    "Former",
    "General",
    "Inpatient",
    "Junior",
    "Local",
    "Mobile",
    "Night",
    "Outpatient",
    "Private",
    "Referred",
    "Remote",
    "Senior",
    "Surgical",
    "Urgent",
    "Weekly",
]
NOUNS = [
    "Alias",
    "Allergy",
    "Bed",
    "Branch",
    "Chart",
    "Class",
    "Diagnosis",
    "Doctor",
    "Dose",
    "Fax",
    "Half",
    "Lab",
    "Matrix",
    "Note",
    "Nurse",
    "Patient",
    "Policy",
    "Record",
    "Room",
    "Sample",
    "Scan",
    "Shift",
    "Visit",
    "Ward",
    "Woman",
]
NAMES = [prefix + noun for prefix in PREFIXES for noun in NOUNS]


def one_pass():
    start = time.perf_counter()
    for name in NAMES:
        table = inflection.tableize(name)
        inflection.camelize(inflection.singularize(table))
    return time.perf_counter() - start


if __name__ == "__main__":
    print(f"best_ms: {min(one_pass() for _ in range(5)) * 1000:.4f}")
