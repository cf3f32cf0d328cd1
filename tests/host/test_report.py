"""/iloop:report on the real host."""

import re

from tests.conftest import both_hosts


@both_hosts
def test_a_report_costs_no_model_call(claude, model, repo, lab):
    claude.env.update(UV_OFFLINE="1", PIP_NO_INDEX="1")  # So no chart library is fetched.
    refused = repo.iloop("report")
    assert refused.returncode
    assert refused.stderr.removeprefix("iloop: ").strip() in claude.ask("/iloop:report").shown
    lab.begin()
    lab.costs(50, message="halve it")
    shown = claude.ask("/iloop:report lab").shown
    assert re.search(r"\blab\b.*\b100\b.*\b50\b", shown)
    assert ".iloop/lab/report.html" in shown
    assert "halve it" in repo.read(".iloop/lab/report.html")
    assert (
        "| halve it | src/cost.txt | 50 |"
        in claude.ask("/iloop:report lab --format markdown").shown
    )
    assert not model.requests
