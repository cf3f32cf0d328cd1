"""Logs that stray from their format, and how the metric and its direction are settled."""

import json
import re

import pytest

from iloop.importers import adoption, formats
from iloop.optimize.campaign.campaign import Campaign
from iloop.record.project import Project
from iloop.system.errors import IloopError

RESULTS = "results.tsv"
LEDGER = "autoresearch-results.tsv"
FLAT = "autoresearch.jsonl"
FLAGS = ("--edit", "cost.txt", "--metric", "cat cost.txt")
DIRECTIONS = ("--maximize", "--minimize")


def table(*rows):
    return "".join("\t".join(row.split()) + "\n" for row in rows)


def log(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def config(metric, better=None):
    return {"type": "config", "name": "Fold", "metricName": metric, "bestDirection": better}


def run(value, status="keep", **more):
    return {"metric": value, "status": status, "description": "try", **more}


def read(folder, files, metric=""):
    folder.write(files)
    return formats.read(str(folder.root), folder.root, metric)


def adopt(folder, files, **flags):
    found = read(folder, files, flags.get("metric_name", ""))
    given = {"editable_files": ["cost.txt"], "metric_cmd": "cat cost.txt", **flags}
    return adoption.adopt(found, given)[0]


def settled(campaign):
    bindings = campaign.bindings
    assert bindings.maximize != bindings.minimize
    return bindings.metric_name, "higher" if bindings.maximize else "lower"


def refusal(attempt, *arguments):
    with pytest.raises(IloopError) as raised:
        attempt(*arguments)
    return str(raised.value)


def names_all(message, *facts):
    return all(fact in message for fact in facts)


def figures(found):
    return [(each.status, each.value) for each in found.runs]


def test_the_flat_layout_goes_on_with_its_own_scripts(repo, screen):
    repo.commit(
        {
            FLAT: log(config("fold_ms", "lower"), run(30), run(20)),
            "autoresearch.sh": 'echo "METRIC fold_ms=$(head -1 cost.txt)"; echo METRIC kb=1\n',
            "autoresearch.checks.sh": "! grep -q broken cost.txt\n",
            "autoresearch.md": "## Objective\nFold faster.\n",
            "cost.txt": "100\n",
        }
    )
    told = repo.iloop("import", ".", "--edit", "cost.txt", check=True).stdout
    assert names_all(told, "Fold faster.", "bash autoresearch.checks.sh")
    assert told == screen
    repo.iloop("optimize", "--name", "fold", check=True)
    repo.write({"cost.txt": "90\n"})
    verdict = json.loads(repo.iloop("step", "--json", check=True).stdout)
    assert (verdict["n"], verdict["status"]) == (2, "keep")


def test_each_segment_has_its_own_baseline(folder):
    entries = [config("score"), run(10), run(8), config("score"), run(0, "crash"), run(90), run(70)]
    campaign = adopt(folder, {FLAT: log(*entries)})
    assert settled(campaign) == ("score", "lower")
    assert [(row.number, row.status, row.value) for row in campaign.ledger_rows()] == [
        (0, "baseline", 10),
        (1, "keep", 8),
        (1, "baseline", 90),
        (2, "crash", None),
        (3, "keep", 70),
    ]


@pytest.mark.parametrize(
    ("entries", "flags", "expected"),
    [
        ([config("a", "lower"), run(1), run(2)], {}, ("a", "lower")),
        ([config("a", "higher"), run(1), config("a"), run(1)], {}, ("a", "higher")),
        ([config("a", "lower"), run(9), run(5), config("b"), run(1), run(2)], {}, ("b", "higher")),
        ([config("a", "higher"), config("b", "lower")], {"metric_name": "a"}, ("a", "higher")),
        ([config("a", "higher"), run(1)], {"metric_name": "renamed"}, ("renamed", "higher")),
        ([config("a", "higher"), run(1)], {"minimize": True}, ("a", "lower")),
        (
            [config("a", "higher"), run(1, metrics={"p50_ms": 4})],
            {"metric_name": "p50_ms"},
            ("p50_ms", "lower"),
        ),
        ([run(1), run(2)], {}, ("", "higher")),
        ([{"status": "keep", "run": n, "grade": n} for n in (1, 2)], {}, ("grade", "higher")),
        ([{"event": "init", "metric_name": "a", "direction": "maximize"}], {}, ("a", "higher")),
    ],
)
def test_the_metric_of_a_pi_log(folder, entries, flags, expected):
    assert settled(adopt(folder, {FLAT: log(*entries)}, **flags)) == expected


def test_without_a_config_line_the_script_names_the_metric(folder, screen):
    files = {FLAT: log(run(2), run(1)), "autoresearch.sh": "echo METRIC laps=1\n"}
    assert read(folder, files).bindings["metric_name"] == "laps"
    said = refusal(read, folder, {"autoresearch.sh": "echo METRIC laps=1\necho METRIC kb=2\n"})
    assert names_all(said, "laps", "kb", "--metric-name")
    assert said == screen


def test_a_broken_config_line_ends_what_the_one_before_said(folder):
    content = log(config("a", "higher"), run(1)) + '{"type": "config", "metricN\n' + log(run(7))
    assert names_all(refusal(adopt, folder, {FLAT: content}), *DIRECTIONS)


def test_a_line_that_is_cut_off_costs_only_itself(folder):
    found = read(folder, {FLAT: log(run(3)) + '{"metric": 2, "sta\n' + log(run("FAIL"), run(1))})
    assert figures(found) == [("baseline", 3), ("keep", None), ("keep", 1)]
    assert [flaw.line for flaw in found.flaws] == [2, 3]


def test_a_ledger_with_its_settings_in_comments(folder):
    comments = (
        "# metric_direction: higher_is_better\n# goal: Cover more\n# scope: a.py, lib/**\n"
        "# verify: `sh cover.sh | tail -1`\n# guard: none\n"
    )
    rows = table(
        "status guard delta metric iteration description",
        "baseline pass 0 50 0 start",
        "no-op - - - 1 nothing",
        "keep(reworked) pass -5 45 2 simpler",
    )
    found = read(folder, {LEDGER: comments + rows + "# verify: went well\n"})
    assert figures(found) == [("baseline", 50), ("discard", None), ("keep", 45)]
    assert not found.flaws and not found.runs[2].parts
    campaign, _ = adoption.adopt(found, {})
    assert settled(campaign) == ("", "higher")
    assert campaign.setup.goal == "Cover more"
    assert campaign.bindings.edit == ["a.py", "lib/**"]
    assert campaign.bindings.commands == {"metric": "sh cover.sh | tail -1"}


@pytest.mark.parametrize(
    ("header", "row", "tool", "metric"),
    [
        ("iter loss status description", "1 2 keep a", "Karpathy", "loss"),
        ("loss status why", "2 keep a", "Karpathy", "loss"),
        ("date phase loss delta decision note", "1 warm 2 0 keep a", "Karpathy", "loss"),
        ("commit val_loss delta_loss status", "a 2 0 keep", "Karpathy", "val_loss"),
        ("commit improvement status", "a 2 keep", "Karpathy", "improvement"),
        ("commit val_bpb total_seconds status", "a 1 300 keep", "Karpathy", "val_bpb"),
        ("commit total_ms parse emit status", "a 3 1 2 keep", "AGR", "total_ms"),
        ("commit total_ms bench_parse status", "", "AGR", "total_ms"),
    ],
)
def test_the_column_of_the_metric(folder, header, row, tool, metric):
    found = read(folder, {RESULTS: table(header, row)})
    assert found.tool.startswith(tool)
    assert found.bindings["metric_name"] == metric


@pytest.mark.parametrize("columns", ["hit_rate total_seconds", "total_seconds hit_rate"])
def test_a_total_among_other_figures_is_not_taken_for_the_metric(folder, columns):
    files = {RESULTS: table(f"commit {columns} status", "a 1 5 keep", "b 2 6 keep")}
    assert names_all(refusal(read, folder, files), *columns.split(), "--metric-name")
    assert settled(adopt(folder, files, metric_name="hit_rate")) == ("hit_rate", "higher")


@pytest.mark.parametrize(
    ("metric", "rows", "better"),
    [
        ("score", "5 keep, 6 keep", "higher"),
        ("score", "5 keep, 4 keep, 3 keep, 2.9 discard, 7 discard", "lower"),
        ("score", "5 keep, 4 discard, 3 discard", "higher"),
        ("score", "5 keep, 4 keep, 50 baseline, 40 keep", "lower"),
        ("val_loss", "5 keep", "lower"),
        ("val_bpb", "5 keep, 6 keep", "lower"),
        ("score", "500 keep, 501 keep, 502 keep", "higher"),
        ("score", "500 keep, 499 keep", None),
        ("score", "5 keep", None),
        ("score", "5 keep, 4 discard", None),
        ("score", "5 keep, 6 keep, 5 keep", None),
        ("score", "5 keep, 0 discard, 0 discard", None),
        ("score", "5 keep, 4 checks_failed, 4 tentative, 4 tentative", None),
        ("bytes_per_second", "5 keep", None),
        ("total_time", "5 keep, 6 keep", None),
    ],
)
def test_a_direction_that_is_not_stated(folder, metric, rows, better):
    files = {RESULTS: table(f"{metric} status description", *rows.split(","))}
    if better:
        assert settled(adopt(folder, files)) == (metric, better)
    else:
        assert names_all(refusal(adopt, folder, files), *DIRECTIONS, metric)


def test_a_question_writes_nothing_and_a_flag_answers_it(folder, screen):
    folder.write({RESULTS: table("commit score status", "a 5 keep")})
    neither = folder.iloop("import", ".", *FLAGS)
    both = folder.iloop("import", ".", *FLAGS, *DIRECTIONS)
    assert (neither.returncode, both.returncode) == (1, 1)
    assert {"neither": neither.stderr, "both": both.stderr} == screen
    assert not folder.exists(".iloop") and not folder.exists(".claude")
    folder.iloop("import", ".", *FLAGS, "--minimize", check=True)
    assert settled(Campaign.find(Project(folder.root), None)) == ("score", "lower")


# Each odd row, and what is imported of it.
ODD_ROWS = {
    "b 1,225 1 keep x": [("keep", None)],
    "b FAIL 1 discard x": [("discard", None)],
    "b 4s 1 keep x": [("keep", None)],
    "b 4 1 tentative x": [("discard", 4)],
    "b 4 keep x": [],
    "b 4 1 2 keep x": [],
    "Second session": [],
}


def read_between_sound_rows(folder, row):
    rows = table("commit loss memory_gb status description", "a 5 1 keep x", row, "c 3 1 keep x")
    return read(folder, {RESULTS: rows})


@pytest.mark.parametrize("row", ODD_ROWS)
def test_an_odd_row_costs_only_itself(folder, row):
    found = read_between_sound_rows(folder, row)
    assert figures(found) == [("baseline", 5), *ODD_ROWS[row], ("keep", 3)]
    assert [flaw.line for flaw in found.flaws] == [3]


def test_what_is_said_of_each_odd_row(folder, screen):
    said = {row: read_between_sound_rows(folder, row).flaws[0].problem for row in ODD_ROWS}
    assert said == screen


def test_rows_above_the_header_and_below_a_new_one(folder):
    rows = table(
        "a 5 keep x",
        "commit loss status description",
        "b 4 keep x",
        "commit steps Loss status description",
        "c 900 3 keep x",
    )
    found = read(folder, {RESULTS: rows}, "loss")
    assert figures(found) == [("baseline", 5), ("keep", 4), ("keep", 3)]


def test_many_notes_are_summed_up(folder, screen):
    rows = ["a 5 maybe"] * 50 + [f"a 5 stage{n}" for n in range(50)]
    folder.write({RESULTS: table("commit loss status", *rows)})
    told = folder.iloop("import", ".", *FLAGS, check=True).stdout
    assert told.count("maybe") == 1
    assert [n for n in range(50) if f"stage{n}" in told] == [0, 1, 2, 3]
    assert told == screen


def test_naming_a_log_selects_its_tool(folder, monkeypatch, screen):
    monkeypatch.chdir(folder.root)
    rows = table("commit metric status", "a 5 keep")
    said = refusal(read, folder, {LEDGER: rows, FLAT: log(run(5))})
    assert names_all(said, LEDGER, FLAT)
    folder.write({RESULTS: rows})
    told = folder.iloop("import", ".", *FLAGS, "--minimize", check=True).stdout
    assert names_all(told, "Karpathy", FLAT)
    assert {"refused": said, "imported": told} == screen
    for name, tool in [(RESULTS, "Karpathy"), (LEDGER, "uditgoenka"), (FLAT, "pi")]:
        assert formats.read(str(folder.root / name), folder.root).tool.startswith(tool)


def test_the_newer_pi_layout_wins(folder):
    found = read(folder, {FLAT: log(run(5)), ".auto/log.jsonl": log(run(7))})
    assert figures(found) == [("baseline", 7)]


@pytest.mark.parametrize(
    ("first", "row"), [("delta_e", "a 2 9 keep"), ("accuracy", "a N/A 9 crash")]
)
def test_a_side_figure_does_not_win_by_default(folder, first, row):
    said = refusal(read, folder, {RESULTS: table(f"commit {first} seconds status", row)})
    assert names_all(said, first, "seconds", "--metric-name")


@pytest.mark.parametrize(
    ("notes", "rows", "better"),
    [
        ("**Goal: get the highest score.**", [], "higher"),
        ("- **Primary**: `score` (points, lower is better)", [], "lower"),
        ("Minimize the score.", ["5 keep", "6 keep"], None),
        ("Minimize score variance.", [], None),
        ("Maximize score_b. Watch score, memory (lower is better)", [], None),
        ("Maximize score. Or minimize score.", [], None),
    ],
)
def test_a_direction_in_their_notes(folder, notes, rows, better):
    files = {RESULTS: table("score status description", *rows), "program.md": notes}
    if better:
        campaign = adopt(folder, files)
        assert settled(campaign) == ("score", better)
        assert "*" not in campaign.setup.goal
    else:
        assert names_all(refusal(adopt, folder, files), *DIRECTIONS)


def test_a_log_by_hand_with_booleans_and_named_values(folder):
    entries = [
        {"iter": number, "metric": "grade", "value": value, "keep": kept}
        for number, (value, kept) in enumerate([(2, True), (1, False), (3, True)])
    ]
    found = read(folder, {FLAT: log(*entries)})
    assert found.bindings["metric_name"] == "grade"
    assert figures(found) == [("baseline", 2), ("discard", 1), ("keep", 3)]


def test_zero_is_no_figure_when_the_checks_failed(folder):
    found = read(folder, {FLAT: log(run(5), run(0, "checks_failed"), run(4, "checks_failed"))})
    assert figures(found) == [("baseline", 5), ("discard", None), ("discard", 4)]


def test_a_name_that_their_log_lacks_is_pointed_out(folder, screen):
    folder.write({RESULTS: table("commit val_bpb status", "a 5 keep")})
    told = folder.iloop("import", ".", *FLAGS, "--metric-name", "bpb", check=True).stdout
    assert any({"bpb", "val_bpb"} <= set(re.findall(r"\w+", line)) for line in told.splitlines())
    assert told == screen


@pytest.mark.parametrize("as_array", [True, False])
def test_a_log_that_a_formatter_has_indented(folder, as_array):
    entries = [config("a", "higher"), run(1, metrics={"kb": 2}), run(3)]
    content = "\n".join(json.dumps(entry, indent="\t") for entry in entries)
    if as_array:
        content = json.dumps(entries, indent=2)
    found = read(folder, {FLAT: content})
    assert figures(found) == [("baseline", 1), ("keep", 3)]
    assert found.bindings["metric_name"] == "a" and not found.flaws


def test_a_spreadsheet_error_does_not_hide_its_row(folder):
    rows = table("commit loss status", "#NAME? 5 keep", "#b 4 keep", "c 3 keep")
    assert figures(read(folder, {RESULTS: rows})) == [("baseline", 5), ("keep", 3)]
