import re

import pytest

from iloop import prompts
from tests.harness.lab import TYPED, Lab
from tests.harness.terminal import wait_for
from tests.harness.user import is_running


def test_keep_discard_and_the_record(repo, lab, screen):
    started = lab.begin().stdout
    assert (lab.standing["best"], lab.standing["maximize"]) == (100, False)
    assert lab.standing["profile"]["kind"] == "deterministic"
    assert started == screen
    results = [lab.costs(90, message="=cheaper\tnow"), lab.costs(95), lab.costs(90)]
    assert [(r["status"], r["exit_code"]) for r in results] == [
        ("keep", 0),
        ("discard", 3),
        ("discard", 3),
    ]
    assert lab.cost == "90"
    assert lab.ledger[0][:4] == ["iter", "cost", "status", "description"]
    assert lab.ledger[2][:4] == ["1", "90", "keep", "'=cheaper now"]
    assert "-90\n+95" in repo.iloop("show", "2").stdout
    assert repo.git("status", "--porcelain") == " M src/cost.txt"
    before = lab.ledger
    repo.git("clean", "-fdxq")
    assert "cheaper" in repo.iloop("log").stdout
    assert lab.ledger == before
    assert "=cheaper now" in repo.read(".iloop/lab/STRATEGY.md")


def test_it_works_outside_git(folder):
    lab = Lab(folder)
    lab.begin("--maximize")
    assert [lab.costs(value)["status"] for value in (90, 110)] == ["discard", "keep"]


@pytest.mark.parametrize(
    ("flag", "value", "fact"),
    [
        pytest.param("--gate", "echo it broke; false", "it broke", id="a red gate"),
        pytest.param("--metric", "echo no figure", "no figure", id="no figure"),
        pytest.param("--metric", "echo a: 1; echo b: 2", "--metric-name", id="two figures"),
        pytest.param("--edit", "scr/*.py", "scr/*.py", id="nothing to edit"),
        pytest.param("--build", "exit 17", "17", id="a failed build"),
        pytest.param("--protect", "src/", "--edit", id="all protected"),
        pytest.param("--checksum", "echo $$", "--checksum", id="a checksum that varies"),
        pytest.param("--name", "../up", "../up", id="a bad name"),
    ],
)
def test_a_bad_baseline_refuses_to_start(repo, lab, screen, flag, value, fact):
    repo.clock.stop()  # Or a slow start would print more lines of progress.
    refused = lab.begin(flag, value, check=False)
    assert (bool(refused.returncode), fact in refused.stderr) == (True, True), refused.stderr
    assert re.sub(r"Try '.*\n", "", refused.stderr) == screen  # That line varies with click.
    assert repo.status["campaigns"] == []


def test_a_step_needs_a_campaign(repo, screen):
    refused = repo.iloop("step")
    assert refused.returncode == 1
    assert refused.stderr == screen


def test_no_gate_is_a_warning(repo, lab, screen):
    flags = ["--edit", "src/", "--metric", "sh bench.sh", "--pairing", "in-place"]
    opening = repo.iloop("optimize", "x", *flags, check=True).stdout.split("\n\n")[0]
    assert "--gate" in opening
    assert opening == screen


def test_nothing_new_is_not_measured(repo, lab, screen):
    lab.begin("--metric", "echo >>runs; sh bench.sh")
    lab.costs(120)
    runs = repo.read("runs")
    assert lab.step()["cause"] == "empty"
    again = lab.costs(120)
    assert (again["cause"], "#1" in again["reason"]) == ("repeat", True)
    assert again["reason"] == screen
    assert (repo.read("runs"), lab.cost) == (runs, "100")


@pytest.mark.parametrize("cheat", ["tests/check.sh", "bench.sh", "conftest.py", "src/conftest.py"])
def test_touching_the_judge_voids_the_experiment(repo, begun, cheat):
    assert begun.step({"src/cost.txt": "1\n", cheat: "echo cost: 0\n"})["cause"] == "protected"
    assert repo.git("status", "--porcelain") == ""
    repo.iloop("restore", "1", check=True)
    assert repo.read(cheat) == "echo cost: 0\n"


def test_a_literal_path_beats_the_default_protection(lab):
    lab.begin("--edit", "./bench.sh")
    assert lab.step({"bench.sh": "echo cost: 5\n"})["status"] == "keep"


@pytest.mark.parametrize("output", ["", "nan", "inf", "$(exit 1)"])
def test_no_finite_number_is_a_crash(begun, output):
    assert (begun.costs(output)["exit_code"], begun.cost) == (4, "100")


def test_a_number_before_a_crash_or_with_a_part_missing_is_a_crash(lab):
    lab.space.commit({"src/run.sh": "echo total_t: 9; echo bench_a: 4; echo bench_b: 5\n"})
    lab.begin("--metric", "sh src/run.sh", "--edit", "src/run.sh")
    assert lab.step({"src/run.sh": "echo total_t: 4; echo bench_a: 4\n"})["status"] == "crash"
    whole = "echo total_t: 2; echo bench_a: 1; echo bench_b: 1\n"
    assert lab.step({"src/run.sh": f"{whole}exit 1"})["status"] == "crash"
    assert lab.step({"src/run.sh": f"{whole}echo correctness: FAIL; exit 1"})["cause"] == "gate"


def test_zero_and_below_are_numbers(begun):
    assert [begun.costs(value)["status"] for value in (0, -5, -4)] == ["keep", "keep", "discard"]


def test_a_hanging_flooding_evaluator_is_ended_in_bounded_memory(repo, lab, screen):
    # The clock stands still until the flood is over.
    hang = """\
sleep 999 & echo $! >~/child
head -c 250000000 /dev/zero && touch ~/flooded
while sleep .1; do echo 0.5 >>~/.clock-skipped; done
"""
    repo.commit({"hang.sh": hang})
    repo.clock.stop()
    lab.begin("--metric", "grep -rq HANG src && sh hang.sh; sh bench.sh", "--timeout", "1s")
    repo.write({"src/lib.py": "HANG"})
    done = repo.run("bash", "-c", f'ulimit -d 200000; exec sh "{repo.plugin}/bin/iloop" step')
    assert (done.returncode, lab.last["cause"]) == (4, "timeout"), done.stderr
    assert lab.last["reason"] == screen
    assert (repo.home / "flooded").exists()
    wait_for(lambda: not is_running(repo.home / "child"))


def test_a_failed_build_gets_three_fixes(lab):
    lab.begin("--build", "! grep -r TYPO src")
    results = [lab.step({"src/lib.py": f"TYPO {n}"}) for n in range(4)]
    assert [(r["n"], r["status"]) for r in results] == [(1, "rework")] * 3 + [(1, "crash")]
    assert lab.space.read("src/lib.py") == "VALUE = 1\n"


def test_a_gain_that_fails_the_gate_may_be_mended(repo, lab, begun):
    assert lab.step({"src/cost.txt": "120\n", "src/lib.py": "BROKEN"})["status"] == "discard"
    assert lab.step({"src/cost.txt": "50\n", "src/lib.py": "BROKEN"})["exit_code"] == 5
    assert lab.step({"src/lib.py": "mended"})["status"] == "keep"
    tries = [lab.step({"src/cost.txt": "9\n", "src/lib.py": f"BROKEN {n}"}) for n in range(3)]
    assert [each["status"] for each in tries] == ["rework", "rework", "discard"]
    assert (lab.cost, lab.statuses) == ("50", ["baseline", "discard", "keep", "discard"])
    assert repo.iloop("show", "3").stdout.count("+BROKEN") == 3


def test_the_checksum_gates(lab):
    lab.begin("--checksum", "cat src/*.py", "--rework", "0")
    assert lab.step({"src/cost.txt": "5\n", "src/lib.py": "other"})["cause"] == "gate"
    assert lab.costs(5)["status"] == "keep"


@pytest.mark.parametrize(
    ("smaller", "status"),
    [
        ('"""One.\n\nTwo.\nThree.\n"""\n# a\n# b\n# c\na = 1\n', "keep"),
        ("a = 1\nb = 2\nc = 3\nd = 4\n", "discard"),
        ("a = 1; b = 2; c = 3; d = 4\n", "discard"),
    ],
)
def test_only_less_code_is_smaller(lab, smaller, status):
    lab.space.commit(
        {"src/lib.py": '"""One.\n\nTwo.\nThree.\n"""\n# a\n# b\n# c\na = 1\nb = 2\nc = 3\nd = 4\n'}
    )
    lab.begin()
    assert lab.step({"src/lib.py": smaller})["status"] == status


def test_one_lucky_figure_does_not_hide_a_true_gain(repo, lab):
    # Each version counts its own runs to seed its noise, so the order within a pair is no matter.
    noisy = (
        "import os, random\n"
        "cost = int(open('src/cost.txt').read())\n"
        "version = 'lucky' if 'no gain' in open('src/lib.py').read() else cost\n"
        "with open(f'runs-{version}', 'a') as file: file.write('.')\n"
        "run = os.path.getsize(file.name)\n"
        "random.seed(f'{version} {run}')\n"
        "print(80 if version == 'lucky' and run == 1 else cost + random.gauss(0, 0.1))\n"
    )
    repo.commit({"noisy.py": noisy})
    lab.begin("--metric", "python -S noisy.py", "--pairing", "in-place")
    assert lab.standing["profile"]["kind"] == "noisy"
    lucky = lab.step({"src/lib.py": "no gain"})
    assert lucky["comparison"]["candidate_samples"][0] == 80
    assert lucky["status"] == "discard"
    assert lab.costs(90)["status"] == "keep"


def test_drift_is_no_gain(repo, lab):
    repo.write({"../drift": "0"})
    lab.begin("--metric", "echo $(( $(cat src/cost.*) - $(cat ../drift) ))")
    repo.write({"../drift": "30"})
    result = lab.step({"src/lib.py": "no gain"})
    assert result["status"] == "discard"


def test_the_prompt_names_what_the_edit_globs_match_but_may_not_change(repo, lab, session):
    repo.commit({"src/entry.js": "x\n", "src/frozen.txt": "x\n"})
    session.command("optimize", f"{TYPED} --build 'cat src/entry.js' --protect src/frozen.txt")
    repo.write({"src/cost.txt": "90\n"})
    told = session.stop().told
    assert prompts.EDITABLE.format(patterns="src/**") in told
    assert prompts.WITHHELD.format(paths="src/entry.js, src/frozen.txt") in told


def test_ideas_suit_the_metric(lab, session):
    typed = "smaller --edit 'src/**' --metric 'iloop measure size --gzip src'"
    assert prompts.IDEAS_FOR_SIZE in session.command("optimize", typed).told


def test_by_hand_nothing_that_is_meant_for_a_model_is_shown(repo, lab, screen):
    started = lab.begin().stdout
    repo.write({"src/cost.txt": "150\n", "src/mine.txt": "an hour of work"})
    judged = repo.iloop("step").stdout
    assert "iloop check lab" in started
    assert prompts.IDEAS not in started + judged
    assert started + judged == screen

    assert "src/mine.txt" in judged
    repo.follow_the_way_back(judged)
    assert repo.read("src/mine.txt") == "an hour of work"


def test_a_gain_that_broke_the_gate_is_not_called_a_dead_end(repo, lab):
    lab.begin("--rework", "0")
    told = []
    for cost in (50, 150):
        repo.write({"src/cost.txt": f"{cost}\nBROKEN"})
        told.append(repo.iloop("step", CLAUDE_CODE_SESSION_ID="s").stdout)
    assert [prompts.WORTH_FIXING in each for each in told] == [True, False]


def test_a_gain_that_noise_made_look_like_a_loss_can_be_had_back(repo, lab, screen):
    # The baseline wavers by 5 either way. In a storm, the candidate's 50 reads as 104 or 112.
    noisy = (
        "import os\n"
        "cost = int(open('src/cost.txt').read())\n"
        "name = 'storm' if cost < 100 and os.path.exists('storm') else 'runs'\n"
        "with open(name, 'a') as file: file.write('.')\n"
        "odd = os.path.getsize(name) % 2\n"
        "print(104 + 8 * odd if name == 'storm' else cost - 5 + 10 * odd)\n"
    )
    repo.commit({"noisy.py": noisy})
    lab.begin("--metric", "python -S noisy.py", "--pairing", "in-place")
    repo.write({"storm": "", "src/cost.txt": "50"})
    repo.clock.stop()  # Or a slow step would print more lines of progress.
    done = repo.iloop("step")
    assert (lab.last["cause"], lab.last["comparison"]["gain"] < 0) == ("unproven", True)
    assert "iloop audit lab --remeasure" in done.stdout
    assert done.stderr + done.stdout == screen
    (repo.root / "storm").unlink()
    assert repo.iloop("audit", "--remeasure", check=True).stdout == screen
    assert (lab.last["n"], lab.last["status"], lab.last["remeasures"]) == (2, "keep", 1)


def test_keeps_that_only_fool_the_complexity_count_are_pointed_out(repo, screen):
    branchy = "def f(x):\n    if x:\n        return 1\n    return 2\n"
    plain = "def f(x):\n    return 2 - bool(x)\n"
    other = "def g():\n    return 3\n"
    repo.commit({"lib.py": f'"""Why."""\n{branchy}{other}'})
    repo.iloop("optimize", "simplify", "--mode", "code", "--edit", "lib.py", check=True)
    for source in (branchy + other, plain + other):
        repo.write({"lib.py": source})
        repo.iloop("step", "-m", "tidy", check=True)
    found, summary = (repo.iloop(command, check=True).stdout for command in ("audit", "check"))
    flags = [row.get("flags", []) for row in repo.rows("experiment", campaign="simplify")]
    assert [len(each) for each in flags] == [1, 0]
    assert all(flag in found and flag in summary for each in flags for flag in each)
    assert found == screen
    assert summary == screen
    repo.iloop("clean", "simplify", "--yes", check=True)
    assert repo.iloop("audit", check=True).stdout == found


def test_a_gain_in_one_part_is_kept_under_a_noisy_total(repo, lab):
    # Each version counts its own runs to seed its noise, so the order within a pair is no matter.
    parts = (
        "import os, random\n"
        "cost = int(open('src/cost.txt').read())\n"
        "with open(f'runs-{cost}', 'a') as file: file.write('.')\n"
        "random.seed(f'{cost} {os.path.getsize(file.name)}')\n"
        "small = cost / 1000 + random.gauss(0, 0.0001)\n"
        "large = 1000 + random.gauss(0, 1)\n"
        "print(f'total_t: {small + large}\\nbench_small: {small}\\nbench_large: {large}')\n"
    )
    repo.commit({"parts.py": parts})
    lab.begin("--metric", "python -S parts.py", "--pairing", "in-place")
    assert lab.costs(50)["cause"] == "part_better"


def test_an_expensive_metric_is_judged_in_a_few_runs(repo, lab, screen):
    noisy = "echo >>~/runs; echo $(head -1 src/cost.*).$(( $(wc -l <~/runs) % 7 ))"
    said = lab.begin("--metric", f"echo '[busy 50]' >&2; {noisy}").stdout
    assert lab.standing["profile"]["kind"] == "expensive"
    noise = lab.rows("baseline")[0]["reason"]
    assert noise in said
    assert noise == screen
    repo.write({"../home/runs": ""})
    assert [lab.costs(cost)["status"] for cost in (120, 50)] == ["discard", "keep"]
    assert 4 <= len(repo.read("../home/runs")) <= 5
