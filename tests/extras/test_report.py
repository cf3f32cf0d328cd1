"""The chart, the page and the pull-request description."""

import json
import os
import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from pytest import approx

from iloop.optimize.campaign.campaign import Campaign
from iloop.record.project import Project
from iloop.report import chart, publishing, series
from iloop.report.chart import LIGHT
from tests.harness.environment import CHECKOUT
from tests.harness.history import grow, paired, side_by_side
from tests.harness.lab import TYPED, picture

CHART, PAGE = ".iloop/lab/progress.png", ".iloop/lab/report.html"
HOSTILE = "</script><!--<script><img src=x onerror=alert(1)> $\\frac{$ $rows 日本語 | @ann #12"
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
BROWSER_PATIENCE_MS = 120_000

# How each thing looks in the chart: its marker, its line, and the colour that fills the marker.
KEPT = ("o", "None", LIGHT.keep)
DISCARDED = ("o", "None", LIGHT.discard)
FAILED_A_CHECK = ("o", "None", LIGHT.paper)
CRASHED = ("x", "None", LIGHT.crash)
OFF_THE_SCALE = ("^", "None", LIGHT.discard)
NO_FIGURE = ("|", "None", LIGHT.discard)
SIDE_BY_SIDE = ("s", "None", LIGHT.side_by_side)
BEST_SO_FAR = ("None", "-", LIGHT.keep)
NEW_REFERENCE = ("None", ":", LIGHT.baseline)


@pytest.fixture
def folder(folder):
    """Charts are slow to draw, so matplotlib cannot be had until a test calls `use_extras`."""
    folder.write(
        {"../home/bin/uv": '#!/bin/sh\necho "$@" >>~/installs; echo offline >&2; exit 1\n'}
    )
    (folder.home / "bin/uv").chmod(0o755)
    folder.env["PATH"] = f"{folder.home / 'bin'}:{folder.env['PATH']}"
    folder.env.update(PIP_NO_INDEX="1", PIP_CONFIG_FILE=os.devnull)
    return folder


def report(space, *arguments, **env):
    done = space.iloop("report", *arguments, check=True, **env)
    assert not done.stderr or done.stderr.startswith("iloop: installing matplotlib")
    return re.sub(r"(?<=matplotlib==)[\d.]+ \(.*\)(?=\. This)", "<version> (<why>)", done.stdout)


def listed(space):
    return json.loads(re.search(r'id="rows">(.*?)</script>', space.read(PAGE), re.S)[1])


def drawn(space):
    history = series.of(Campaign(Project.around(space.root), "lab"))
    return chart.compose("lab", history, LIGHT).axes


def lines(axes, look):
    return [
        line
        for line in axes.lines
        if (line.get_marker(), line.get_linestyle(), line.get_markerfacecolor()) == look
    ]


def words(axes):
    """What the chart says about this panel."""
    return {
        "title": axes.figure.get_suptitle(),
        "axes": [axes.get_xlabel(), axes.get_ylabel()],
        "legend": [
            f"{line.get_label()} at {list(map(float, line.get_xdata()))}"
            for line in axes.get_legend_handles_labels()[0]
        ],
    }


def marked(axes, look):
    return [n for line in lines(axes, look) for n in line.get_xdata()]


def heights(axes, look):
    """The figures at which the markers with this look stand."""
    (line,) = lines(axes, look)
    to_figures = line.get_transform() - axes.transData
    return list(to_figures.transform(line.get_xydata())[:, 1])


def whiskers(axes):
    segments = [each for group in axes.collections for each in group.get_segments()]
    return {n: (low, high) for (n, low), (_, high) in segments}


def run_to_the_end(session, cost, flags=""):
    session.command("optimize", f"{TYPED} --budget 1 {flags}")
    session.workspace.write({"src/cost.txt": f"{cost}\n"})
    return session.stop("<experiment>halve it</experiment>")


@pytest.fixture
def tab():
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        assert program, "This test needs chromium on the PATH."
        tab = playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER).new_page()
        tab.set_default_timeout(BROWSER_PATIENCE_MS)
        expect.set_options(timeout=BROWSER_PATIENCE_MS)
        yield tab


def test_the_page_in_a_browser(repo, begun, tab, screen):
    begun.step({"src/cost.txt": "50\n", "src/lib.py": f"# {HOSTILE}\n"}, message=HOSTILE)
    begun.costs("<b>no number</b>")
    grow(begun, "lab", 250, crashes=0)
    repo.use_extras()
    report(repo)
    trouble, requests = [], []
    for event in ("dialog", "pageerror", "console"):
        tab.on(event, lambda what: trouble.append(what))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto((repo.root / PAGE).as_uri())
    rows = tab.locator("#experiments details")
    expect(rows).to_have_count(200)
    tab.click("#more")
    expect(rows).to_have_count(253)
    expect(tab.locator("#more")).to_be_hidden()

    assert tab.locator("#filters").get_by_role("button").all_inner_texts() == screen
    tab.click("#filters [value=crash]")
    rows.click()
    expect(tab.locator(".output")).to_contain_text("<b>no number</b>")
    tab.click("#filters [value=keep]")
    assert set(tab.locator("#experiments .status").all_inner_texts()) == {"keep"}
    tab.fill("#search", "ONERROR")
    expect(tab.locator(".description")).to_have_text(HOSTILE)
    rows.click()
    expect(tab.locator(".added").last).to_have_text(f"+# {HOSTILE}")
    expect(tab.locator(".detail dd").first).to_have_text("50 50")

    looks = set()
    for scheme in ("dark", "light"):
        tab.emulate_media(color_scheme=scheme)
        looks.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert (len(looks), tab.locator("img").count(), trouble) == (2, 1, [])
    assert [url for url in requests if not url.startswith("data:")] == [tab.url]


def test_the_headline_is_the_side_by_side_figure_of_todays_best(repo, begun, session, screen):
    run_to_the_end(session, 50)
    measured = report(repo)
    assert "2.00×" in measured and "iloop check lab" not in measured
    assert measured == screen
    command = re.search(r'id="landing">(.*?)<', repo.read(PAGE))[1]
    begun.costs(40)
    outdated = report(repo)
    for written in (outdated, repo.read(PAGE), report(repo, "--format", "markdown")):
        assert "iloop check lab" in written and "2.00×" not in written
    assert outdated == screen
    repo.run("sh", "-c", command, check=True)
    assert repo.git("show", "HEAD:src/cost.txt") == "40"


def test_a_noisy_headline_has_its_interval(repo, lab, session, screen):
    counted = "echo >>~/runs; echo $(( $(head -1 src/cost.txt) * 100 + $(wc -l <~/runs) * 9 % 70 ))"
    repo.commit({"bench.sh": counted})
    run_to_the_end(session, 50, "--pairing in-place")
    (headline,) = lab.rows("headline")
    assert len(headline["candidate_samples"]) == 8
    written = report(repo)
    assert all(f"{end:.1f}%" in written for end in headline["interval"])
    assert written == screen


def test_a_failed_last_check_comes_first(repo, lab, session, screen):
    repo.commit({"tests/check.sh": "! test -e ../broken\n"})
    session.command("optimize", f"{TYPED} --budget 2")
    repo.write({"src/cost.txt": "50\n"})
    session.stop()
    repo.write({"../broken": ""})
    session.stop()
    (check,) = lab.rows("check")
    written, description = report(repo), report(repo, "--format", "markdown")
    assert not check["passed"] and check["reason"] in written.splitlines()[0]
    assert repo.read(PAGE).index('role="alert"') < repo.read(PAGE).index('id="headline"')
    assert description.split("\n\n")[1].startswith("> [!CAUTION]\n")
    assert written == screen
    assert description == screen


def test_a_report_runs_nothing_and_changes_no_record(repo, lab):
    repo.commit({"bench.sh": "echo >>../runs; cat src/cost.txt\n"})
    lab.begin()
    lab.costs(50)
    journal = Campaign(Project.around(repo.root), "lab").journal.path
    before = picture(repo.root), repo.read("../runs"), journal.read_bytes()
    shutil.rmtree(repo.root / ".iloop")
    repo.use_extras()
    report(repo)
    assert (picture(repo.root), repo.read("../runs"), journal.read_bytes()) == before
    assert Image.open(repo.root / CHART).format == "PNG"
    assert repo.git("status", "--porcelain") == " M src/cost.txt"


def test_the_description_keeps_text_as_text_and_hides_passwords(repo, lab):
    lab.begin("--gate", "true '```' postgres://ann:secret@db/x")
    lab.costs(50, message=HOSTILE)
    lab.costs(60, message="a discard")
    written = report(repo, "lab", "--format", "markdown")
    (row,) = [line for line in written.splitlines() if "src/cost.txt" in line]
    assert len(re.findall(r"(?<!\\)\|", row)) == 5 and not re.search(r"(?<!\\)<|@ann|#12", row)
    assert r"true '\`\`\`' postgres://ann:" in written and "secret" not in written
    assert "a discard" not in written and str(repo.home) not in written
    assert not repo.exists(PAGE)


def test_the_chart_shows_every_experiment_by_verdict(repo, begun, screen):
    for cost in (0, "nan", 7, 1e9, -4, -4):
        begun.costs(cost)
    main = drawn(repo)[0]
    looks = (KEPT, CRASHED, DISCARDED, OFF_THE_SCALE, NO_FIGURE)
    assert [marked(main, look) for look in looks] == [[1, 5], [2], [3], [4], [6]]
    assert words(main) == screen
    assert {tag.get_text() for tag in main.texts} == {"#1", "#5"}
    assert main.get_yscale() == "linear" and main.get_ylim()[1] < 200


@pytest.mark.parametrize("drift", [1, 1.3, 0.6], ids=["chained", "slower", "faster"])
def test_an_experiment_is_drawn_as_its_paired_gain_however_the_machine_drifted(repo, begun, drift):
    paired(begun, "keep", 100 * drift, 81.2 * drift, [15, 22])
    paired(begun, "discard", 81.2 * drift**2, 89.32 * drift**2, [-20, 5])
    paired(begun, "discard", 81.2 * drift, 73.08 * drift, cause="gate")
    main = drawn(repo)[0]
    assert heights(main, KEPT) == approx([81.2])
    assert heights(main, BEST_SO_FAR) == approx([100, 81.2, 81.2])
    assert heights(main, DISCARDED) == approx([89.32])
    assert heights(main, FAILED_A_CHECK) == approx([73.08])
    assert whiskers(main) == {1: approx((78, 85)), 2: approx((77.14, 97.44))}
    report(repo)
    assert [row["value"] for row in listed(repo)] == ["73.08", "89.32", "81.2", "100"]
    assert re.search(r"\| 81\.2 \|[^|]*18\.8%", report(repo, "--format", "markdown"))


@pytest.mark.parametrize(
    ("start", "flags", "measured", "value", "ends"),
    [
        (50, ["--maximize"], (200, 240), 60, (55, 65)),
        (-100, ["--maximize"], (-50, -40), -90, (-95, -85)),
        (-100, [], (-50, -60), -110, (-115, -105)),
        (0, [], (10, 8), -2, (-3, -1)),
        (1, [], (0, -2), -1, None),
    ],
)
def test_chaining_in_either_direction_and_below_zero(
    repo, lab, start, flags, measured, value, ends
):
    repo.commit({"src/cost.txt": f"{start}\n"})
    lab.begin(*flags)
    paired(lab, "keep", *measured, [10, 30])
    main = drawn(repo)[0]
    assert heights(main, KEPT) == approx([value])
    assert whiskers(main).get(1) == approx(ends)


def test_a_side_by_side_check_moves_the_line_and_the_parts(repo, lab, screen):
    repo.commit({"bench.sh": "echo bench_parse: 40; echo cost: 100\n"})
    lab.begin("--metric-name", "cost")
    campaign = paired(lab, "keep", 200, 100, [40, 55], parts={"parse": 60})
    side_by_side(campaign, 50, 30, [35, 45], parts={"parse": 17})
    paired(lab, "keep", 120, 108, parts={"parse": 50})
    main, _key, part = drawn(repo)
    assert heights(main, BEST_SO_FAR) == approx([100, 50, 60, 54, 54])
    assert heights(part, BEST_SO_FAR) == approx([40, 30, 34, 25, 25])
    assert marked(main, SIDE_BY_SIDE) == [1.5]
    assert whiskers(main)[1.5] == approx((55, 65))
    assert words(main) == screen


def test_a_whisker_stops_at_the_foot_of_a_log_scale(repo, begun):
    paired(begun, "keep", 100, 5, [90, 120])
    main = drawn(repo)[0]
    assert main.get_yscale() == "log"
    assert whiskers(main)[1] == approx((main.get_ylim()[0], 10))


def test_in_a_crowd_only_keeps_have_whiskers(repo, begun):
    grow(begun, "lab", series.CROWDED + 1)
    main = drawn(repo)[0]
    assert sorted(whiskers(main)) == marked(main, KEPT)


@pytest.mark.parametrize(("gain", "scale"), [(2, "linear"), (100, "log")])
def test_parts_get_panels_and_large_gains_a_log_scale(repo, begun, gain, scale):
    grow(begun, "lab", 30, parts=["parse", "render"], gain=gain)
    main, _key, *parts = drawn(repo)
    assert main.get_yscale() == scale and whiskers(main)
    assert [axes.get_title().split()[0] for axes in parts] == ["parse", "render"]


def test_the_panel_of_a_part_is_thinned_but_loses_no_keep(repo, begun, monkeypatch):
    monkeypatch.setattr(chart, "PART_POINTS", 50)
    grow(begun, "lab", 2 * chart.PART_POINTS, parts=["parse"])
    main, _key, part = drawn(repo)
    assert marked(part, KEPT) == marked(main, KEPT)
    assert len(marked(part, DISCARDED)) < chart.PART_POINTS < len(marked(main, DISCARDED))


def test_a_new_reference_breaks_the_line_and_a_new_metric_gets_new_axes(repo, begun, screen):
    begun.costs(50)
    repo.commit({"src/cost.txt": "80\n"})
    begun.begin()
    assert report(repo) == screen
    begun.begin("--metric", "echo speed: 3", "--maximize")
    first, second, _key = drawn(repo)
    assert marked(first, NEW_REFERENCE) == [1, 1]
    assert "cost" in first.get_ylabel() and "speed" in second.get_ylabel()
    assert [words(first), words(second)] == screen


def test_imported_history_is_reported(folder, screen):
    shutil.copytree(CHECKOUT / "tests/data/imports/agr", folder.root, dirs_exist_ok=True)
    folder.iloop("import", ".", "--name", "lab", "--edit", "cost.txt", check=True)
    folder.use_extras()
    assert report(folder) == screen
    reasons = [row["reason"] for row in folder.rows("imported", campaign="lab")]
    assert [row["reason"] for row in reversed(listed(folder))] == reasons
    assert {"reasons": reasons, **words(drawn(folder)[0])} == screen
    assert folder.exists(CHART)


def test_huge_diffs_are_cut_and_never_crowd_out_a_keep(repo, begun):
    begun.costs(50)
    campaign = grow(begun, "lab", 300)
    for number in range(2, 302):
        campaign.paths.patch(number).write_bytes(b"+" * (publishing.LONGEST_DIFF + 1))
    report(repo)
    rows = listed(repo)
    newest, *_, old, keep, _baseline = rows
    assert newest["cut"] and len(newest["diff"]) == publishing.LONGEST_DIFF
    assert "+50" in keep["diff"] and not keep["cut"]
    assert old["cut"] and sum("diff" not in row for row in rows) > 50


def test_the_chart_is_redrawn_at_the_baseline_and_the_end_but_not_by_log(repo, lab, session):
    repo.use_extras()
    lab.begin()
    at_baseline = (repo.root / CHART).read_bytes()
    run_to_the_end(session, 50)
    assert (repo.root / CHART).read_bytes() != at_baseline
    (repo.root / CHART).unlink()
    repo.iloop("log", "lab", check=True)
    assert not repo.exists(CHART)


def test_the_projects_matplotlib_settings_are_set_aside(repo, begun):
    repo.write({"matplotlibrc": "text.usetex: True\nnonsense: 1\n"})
    repo.use_extras()
    assert CHART in report(repo, MPLBACKEND="not-installed")
    assert repo.exists(CHART)


def test_a_chart_that_cannot_be_written_stops_nothing(repo, begun, session, screen):
    (repo.root / CHART).mkdir()
    session.command("optimize", f"{TYPED} --budget 1")
    repo.write({"src/cost.txt": "50\n"})
    repo.use_extras()
    assert "2.00×" in session.stop().shown
    assert re.sub(r"IsADirectoryError\(.*\)", "<cause>", report(repo)) == screen
    assert len(listed(repo)) == 2


def test_without_matplotlib_only_a_report_tries_to_install_it(repo, lab, screen):
    lab.begin()
    assert not repo.exists(CHART) and not repo.exists("../home/installs")
    written = report(repo)
    assert "matplotlib==" in repo.read("../home/installs")
    assert "matplotlib==" in written and "matplotlib==" in repo.read(PAGE)
    assert written == screen
