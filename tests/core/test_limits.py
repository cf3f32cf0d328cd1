"""--limit, and the figures that a metric prints besides its own."""

import re

import pytest

from iloop.optimize.campaign import limits
from iloop.readers import quantity
from iloop.readers.reading import Reading

BENCH = """\
read cost size accuracy <src/cost.txt
echo "cost: $cost"
echo "size: $size kB"
[ -z "$accuracy" ] || echo "accuracy: $accuracy"
"""
HUNGRY = "import lib\nheld = b'x' * lib.MEGABYTES * 10**6\nprint('cost:', lib.COST)\n"


@pytest.fixture
def begin(repo, lab):
    repo.commit({"bench.sh": BENCH, "src/cost.txt": "100 200 0.95\n"})
    return lambda *flags, **options: lab.begin("--metric-name", "cost", *flags, **options)


def test_all_figures_are_recorded_and_shown(repo, lab, begin, screen):
    said = begin().stdout
    assert lab.rows("baseline")[0]["figures"] == {
        "size": {"value": 200, "unit": "kB"},
        "accuracy": {"value": 0.95, "unit": ""},
    }
    assert ("200 kB" in said, "0.95" in said) == (True, True)
    assert lab.costs("90 210 0.9")["figures"]["size"] == {"value": 210, "unit": "kB"}
    shown = repo.iloop("show", "1").stdout
    assert ("210 kB" in shown, "accuracy" in shown) == (True, True)
    assert shown == screen


def test_a_relative_limit_cannot_creep(repo, lab, begin, screen):
    begin("--limit", "size<=+10%")
    assert lab.costs("90 215 0.95")["status"] == "keep"
    repo.write({"src/lib.py": "mine"})
    begin()
    assert [row["value"] for row in lab.rows("baseline")] == [100, 90]
    row = lab.costs("80 230 0.95")
    assert (row["status"], row["cause"]) == ("discard", "limit")
    assert all(fact in row["reason"] for fact in ("230 kB", "size<=+10%", "220 kB"))
    assert row["reason"] == screen
    assert lab.costs("80 220 0.95")["status"] == "keep"


def test_every_limit_holds_in_its_own_unit(lab, begin):
    begin("--limit", "accuracy>=0.91", "--limit", "size < 0.3 MB")
    assert lab.costs("90 200 0.9")["cause"] == "limit"
    assert lab.costs("90 310 0.95")["cause"] == "limit"
    assert lab.costs("90 299 0.91")["status"] == "keep"


def test_a_figure_with_a_limit_cannot_go_missing(lab, begin, screen):
    begin("--limit", "accuracy>=0.91")
    row = lab.costs("90 200")
    assert row["status"] == "crash"
    assert "accuracy" in row["reason"]
    assert row["reason"] == screen


@pytest.mark.parametrize(("new", "expected"), [(0.88, 0.99), (1.0, 1.0)])
def test_a_figure_that_varies_is_chained_and_a_share_stays_one(new, expected):
    best = limits.LimitedFigure("accuracy", "", False, baseline=0.9, best=0.9)
    pair = [Reading(1, figures={"accuracy": quantity.read(str(each))}) for each in (new, 0.8)]
    assert limits.of_candidate([best], [pair])[0].best == pytest.approx(expected)


def test_peak_memory_is_measured_by_iloop(repo, lab):
    repo.commit({"bench.py": HUNGRY, "src/lib.py": "COST = 100\nMEGABYTES = 10\n"})
    lab.begin("--metric", "PYTHONPATH=src python -SB bench.py", "--limit", "peak_mb<=+10%")
    assert lab.step({"src/lib.py": "COST = 90\nMEGABYTES = 15\n"})["cause"] == "limit"
    assert lab.step({"src/lib.py": "COST = 90\nMEGABYTES = 10\n"})["status"] == "keep"


def test_the_time_of_a_run_is_measured_by_iloop(repo, lab):
    bench = 'read cost pause <src/cost.txt\necho "[idle ${pause:-0}]" >&2\necho cost: $cost\n'
    repo.commit({"bench.sh": bench})
    lab.begin("--limit", "seconds<=60s", "--limit", "seconds<=+300%")
    row = lab.costs("90 1")
    assert row["cause"] == "limit"
    assert "seconds<=+300%" in row["reason"]
    assert lab.costs("90 0.02")["status"] == "keep"


@pytest.mark.parametrize(
    ("bound", "facts"),
    [
        ("size", ["--limit"]),
        ("size=3", ["--limit"]),
        ("speed<=3", ["speed", "seconds", "peak_mb", "cost", "size", "accuracy"]),
        ("size<=10%", ["200 kB", "+10%"]),
    ],
    ids=["no bound", "no relation", "no such figure", "no sign"],
)
def test_a_bad_limit_is_explained(repo, begin, screen, bound, facts):
    repo.clock.stop()  # Or a slow start would print more lines of progress.
    refused = begin("--limit", bound, check=False)
    assert refused.returncode
    assert all(fact in refused.stderr for fact in facts), refused.stderr
    assert re.sub(r"Try '.*\n", "", refused.stderr) == screen  # That line varies with click.


def test_a_baseline_beyond_its_limit_is_pointed_out(begin, screen):
    opening = begin("--limit", "accuracy>=0.99", "--pairing", "in-place").stdout.split("\n\n")[0]
    assert "accuracy>=0.99" in opening
    assert opening == screen
