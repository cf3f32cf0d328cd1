"""`iloop keep` and `iloop drop`."""

import pytest

PARTS = {f"src/{name}": "30\n" for name in ("a", "b", "c")}
BENCH = "echo cost: $(( $(cat src/a) + $(cat src/b) + $(cat src/c) )); echo size: $(cat src/size)\n"


@pytest.fixture(autouse=True)
def campaign(repo, lab):
    repo.commit({**PARTS, "src/size": "1\n", "bench.sh": BENCH})
    lab.begin("--metric-name", "cost", "--limit", "size<=+10%")
    repo.clock.stop()  # Or a slow command would print more lines of progress.


def best(repo):
    return repo.status["campaigns"][0]["best"]


def refusal(repo, *command):
    refused = repo.iloop(*command)
    assert refused.returncode == 1
    return refused.stderr


def test_a_discard_is_kept_on_top_of_later_keeps(repo, lab, screen):
    assert lab.step({"src/a": "10\n", "src/size": "5\n"}, "a table")["cause"] == "limit"
    lab.step({"src/b": "20\n"}, "less b")
    assert repo.iloop("keep", "1", check=True).stdout == screen
    assert (lab.last["cause"], lab.last["overrules"]) == ("overruled", 1)
    assert best(repo) == 60
    assert lab.step({"src/c": "29\n"}, "less c")["status"] == "keep"
    repo.iloop("land", check=True)
    assert repo.git("log", "-3", "--format=%s").split("\n") == ["less c", "a table", "less b"]
    assert repo.git("status", "--porcelain") == ""


def test_a_loss_can_be_kept(repo, lab):
    lab.step({"src/a": "40\n"})
    repo.iloop("keep", "#1", check=True)
    assert (best(repo), repo.read("src/a")) == (100, "40\n")
    assert lab.step({"src/b": "25\n"})["status"] == "keep"


@pytest.mark.parametrize(
    ("files", "culprit"),
    [({"src/lib.py": "BROKEN"}, "tests/check.sh"), ({"bench.sh": "echo cost: 1"}, "bench.sh")],
    ids=["the gate", "the benchmark"],
)
def test_what_breaks_the_gate_or_the_benchmark_cannot_be_kept(repo, lab, screen, files, culprit):
    lab.step(files)
    why = refusal(repo, "keep", "1")
    assert culprit in why
    assert why == screen
    assert repo.git("status", "--porcelain") == ""


def test_a_drop_takes_one_keep_out_and_measures_the_rest(repo, lab, screen):
    for name in "abc":
        lab.step({f"src/{name}": "21\n"}, f"less {name}")
    said = repo.iloop("drop", "2", check=True).stdout
    assert all(fact in said for fact in ("#1", "#3", "20.0%"))
    assert said == screen
    assert (best(repo), repo.read("src/b")) == (72, "30\n")
    assert repo.git("log", "main..iloop/lab", "--format=%s") == "less c\nless a"
    assert "less b" not in repo.iloop("check", check=True).stdout
    repo.iloop("land", check=True)
    assert repo.git("log", "-3", "--format=%s") == "less c\nless a\nwork"
    assert refusal(repo, "drop", "2") == screen
    repo.iloop("keep", "2", check=True)
    assert best(repo) == 63


def test_a_keep_that_another_builds_on_stays(repo, lab, screen):
    lab.step({"src/a": "20\n"})
    lab.step({"src/a": "10\n"})
    why = refusal(repo, "drop", "1")
    assert "#2" in why
    assert why == screen
    assert repo.read("src/a") == "10\n"


def test_a_keep_that_the_rest_needs_stays(repo, lab, screen):
    lab.step({"src/a": "20\n", "src/extra": "5\n"})
    repo.commit({"tests/check.sh": "test -e src/extra\n"})
    why = refusal(repo, "drop", "1")
    assert "tests/check.sh" in why
    assert why == screen
    assert repo.read("src/a") == "20\n"


@pytest.mark.parametrize("command", ["keep", "drop"])
def test_an_unjudged_edit_is_left_alone(repo, lab, screen, command):
    lab.step({"src/a": "20\n" if command == "drop" else "40\n"})
    repo.write({"src/b": "1\n"})
    why = refusal(repo, command, "1")
    assert "src/b" in why
    assert why == screen
    assert repo.read("src/b") == "1\n"
