"""JMH has no recording. These tables follow its TextResultFormat and ScoreFormatter classes."""

import json

import pytest

from iloop.readers.quantity import NoReading
from tests.harness.recorded import parse

RUN = """\
# JMH version: 1.37
# Benchmark mode: Average time, time/op
# Warmup Iteration   1: 91.000 us/op
Iteration   1: 63.000 us/op
Iteration   2: 65.000 us/op

Result "shop.Fold.run":
  64.000 ±(99.9%) 1.500 us/op [Average]
  (min, avg, max) = (63.000, 64.000, 65.000), stdev = 1.414

# Run complete. Total time: 00:00:12

Benchmark  (size)  Mode  Cnt   Score   Error  Units
"""


@pytest.mark.parametrize(
    ("row", "value", "unit", "higher_is_better"),
    [
        ("Fold.run     1000  avgt    5  64.000 ± 1.500  us/op", 64, "us/op", False),
        ("Fold.run     1000  avgt    5  64,250 ± 1,500  us/op", 64.25, "us/op", False),
        ("Fold.run     1000  avgt    5  64.000 ? 1.500  us/op", 64, "us/op", False),
        ("Fold.run     1000  avgt    2  64.000          us/op", 64, "us/op", False),
        ("Fold.run     1000    ss       64.000          ms/op", 64, "ms/op", False),
        ("Fold.run     1000 thrpt   25  9120344.125 ± 8120.500  ops/s", 9120344.125, "ops/s", True),
        ("[info] Fold.run  1000  avgt    5  64.000 ± 1.500  us/op", 64, "us/op", False),
    ],
)
def test_the_score_is_read_and_not_its_error(row, value, unit, higher_is_better):
    reading = parse(RUN + row)
    assert (reading.value, reading.unit) == (value, unit)
    assert reading.higher_is_better == higher_is_better


def test_parameters_make_parts_and_secondary_results_do_not():
    table = (
        "Fold.run                       10  avgt    5     2.000 ± 0.100  us/op\n"
        "Fold.run:gc.alloc.rate.norm    10  avgt    5    ≈ 10⁻⁴           B/op\n"
        "Fold.run                     1000  avgt    5     0.064 ± 0.001  ms/op\n"
        "Fold.run:gc.alloc.rate.norm  1000  avgt    5  4016.000 ± 0.001   B/op\n"
    )
    assert parse(RUN + table).parts == {"Fold.run 10": 2, "Fold.run 1000": 64}
    assert parse(RUN + table, "gc.alloc.rate.norm").value == 4016


def test_json():
    score = {"score": 64.5, "scoreError": 1.5, "scoreUnit": "us/op"}
    runs = [{"benchmark": "shop.Fold.run", "mode": "avgt", "primaryMetric": score}]
    assert parse(json.dumps(runs, indent=4)).value == 64.5


UNTRUE = {
    "a failure": "Iteration   1: <failure>\n" + RUN + "Fold.ok  N/A  avgt  5  2.0 ± 0.1  us/op",
    "a rounded score": RUN + "Fold.run  1000  avgt    5  ≈ 10⁻⁵          s/op",
    "mixed modes": RUN + "A.a  1 thrpt  5  3.0 ± 0.1  ops/s\nB.b  1  avgt  5  2.0 ± 0.1  us/op",
}


def test_what_is_no_true_figure_is_refused(screen):
    said = {}
    for case, output in UNTRUE.items():
        with pytest.raises(NoReading) as refusal:
            parse(output)
        said[case] = str(refusal.value)
    assert said == screen
