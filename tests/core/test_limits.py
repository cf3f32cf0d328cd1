"""--limit, and the figures that a metric prints besides its own."""

import pytest

from iloop.optimize import limits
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


def test_all_figures_are_recorded_and_shown(repo, lab, begin):
    assert "Other figures: size 200 kB, accuracy 0.95" in begin().stdout
    assert lab.costs("90 210 0.9")["figures"]["size"] == {"value": 210, "unit": "kB"}
    assert "size 210 kB, accuracy 0.9" in repo.iloop("show", "1").stdout


def test_a_relative_limit_cannot_creep(repo, lab, begin):
    begin("--limit", "size<=+10%")
    assert lab.costs("90 215 0.95")["status"] == "keep"
    repo.write({"src/lib.py": "mine"})
    assert "new reference" in begin().stdout
    row = lab.costs("80 230 0.95")
    assert (row["status"], row["cause"]) == ("discard", "limit")
    assert "size is 230 kB, against the limit size<=+10% (220 kB)" in row["reason"]
    assert lab.costs("80 220 0.95")["status"] == "keep"


def test_every_limit_holds_in_its_own_unit(lab, begin):
    begin("--limit", "accuracy>=0.91", "--limit", "size < 0.3 MB")
    assert lab.costs("90 200 0.9")["cause"] == "limit"
    assert lab.costs("90 310 0.95")["cause"] == "limit"
    assert lab.costs("90 299 0.91")["status"] == "keep"


def test_a_figure_with_a_limit_cannot_go_missing(lab, begin):
    begin("--limit", "accuracy>=0.91")
    row = lab.costs("90 200")
    assert row["status"] == "crash"
    assert "printed no accuracy" in row["reason"]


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
    repo.commit({"bench.sh": "read cost pause <src/cost.txt\nsleep ${pause:-0}\necho cost: $cost"})
    lab.begin("--limit", "seconds<=60s", "--limit", "seconds<=+300%")
    assert "against the limit seconds<=+300%" in lab.costs("90 1")["reason"]


@pytest.mark.parametrize(
    ("bound", "complaint"),
    [
        ("size", "such as 'peak_mb<=+10%'"),
        ("size=3", "such as 'peak_mb<=+10%'"),
        ("speed<=3", "There are: seconds, peak_mb, cost, size, accuracy"),
        ("size<=10%", "give a sign, as in +10%"),
    ],
)
def test_a_bad_limit_is_explained(begin, bound, complaint):
    refused = begin("--limit", bound, check=False)
    assert refused.returncode
    assert complaint in refused.stderr


def test_a_baseline_beyond_its_limit_is_pointed_out(begin):
    assert "only a change that mends that" in begin("--limit", "accuracy>=0.99").stdout
