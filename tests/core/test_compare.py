"""`iloop compare`: two revisions, with no campaign."""

import json

import pytest

from tests.harness.lab import picture

COST = ["--metric", "sh bench.sh"]
# A time that varies by up to 0.4%, whichever version runs, and that is 3% more in one folder.
NOISY = """\
echo >>~/runs; noise=$(( $(wc -l <~/runs) * 7919 % 41 ))
case $PWD in */a/*) noise=$((noise + 300)) ;; esac
echo "time: $(( $(head -1 src/cost.txt) * 100 + noise )).5 us"
"""
GO = """\
read big small <src/cost.txt
printf 'BenchmarkHuge-2\\t1000\\t%s ns/op\\t%s allocs/op\\n' $big $((big / 1000))
printf 'BenchmarkTypical-2\\t1000\\t%s ns/op\\t1 allocs/op\\n' $small
"""


def compared(repo, *words, **options):
    return json.loads(repo.iloop("compare", "--json", *words, check=True, **options).stdout)


def cost(value):
    return {"src/cost.txt": f"{value}\n"}


@pytest.mark.parametrize(("value", "outcome"), [(99, "better"), (101, "worse"), (100, "same")])
def test_the_files_on_disk_against_head(repo, lab, value, outcome):
    repo.write(cost(value))
    found = compared(repo, *COST)
    assert (found["outcome"], found["old"], found["new"]) == (outcome, 100, value)


def test_it_leaves_the_repository_as_it_was(repo, lab):
    repo.commit(cost(90))
    repo.write({**cost(80), "new.txt": "staged\n", "loose.txt": "untracked\n"})
    repo.git("add", "new.txt")
    index = (repo.root / ".git/index").read_bytes()
    before = picture(repo.root), repo.git("for-each-ref"), sorted(repo.root.glob(".*/*"))
    found = compared(repo, "HEAD~", "HEAD", "--metric", "touch litter; sh bench.sh")
    assert (found["old"], found["new"]) == (100, 90)
    assert (picture(repo.root), repo.git("for-each-ref"), sorted(repo.root.glob(".*/*"))) == before
    assert (repo.root / ".git/index").read_bytes() == index
    assert not list(repo.home.glob(".cache/iloop/workspaces/*"))


def test_a_revision_has_no_untracked_file_but_has_the_ignored_ones(repo, lab):
    repo.commit({".gitignore": "data\n"})
    repo.write({"data": "1\n", "more": "1\n"})
    found = compared(repo, "--metric", "cat data more 2>/dev/null | wc -l")
    assert (found["old"], found["new"]) == (1, 2)


def test_a_benchmark_that_the_old_version_lacks_is_lent_to_it(repo, lab):
    repo.commit({"new.sh": "cat src/cost.txt\n", **cost(50)})
    found = compared(repo, "HEAD~", "--metric", "sh new.sh")
    assert (found["gain"], "new.sh" in found["notes"][0]) == (50, True)


@pytest.mark.parametrize(("value", "outcome"), [(99, "better"), (100, "same"), (101, "worse")])
def test_the_bias_of_a_folder_cancels_out(repo, lab, value, outcome):
    repo.commit({"bench.sh": NOISY})
    repo.write(cost(value))
    found = compared(repo, *COST, "--max-time", "5m", "--pairing", "together")
    assert (found["outcome"], found["together"]) == (outcome, True)
    assert (found["bound"] is not None) == (outcome == "same")


def test_without_time_for_enough_runs_nothing_is_proved(repo, lab):
    repo.commit({"bench.sh": f"{NOISY.replace('time:', 'bench_a:')}echo bench_b: 5 us\n"})
    repo.write(cost(110))
    found = compared(repo, *COST, "--max-time", "0", "--fail-if-worse", "0")
    assert found["outcome"] == "unproven"


def test_a_command_is_timed_and_built_in_each_folder(repo, lab):
    repo.commit({".gitignore": "built\n", "run.sh": 'echo "[busy 0.$(cat built)]" >&2\n'})
    repo.write(cost(200))
    found = compared(repo, "--build", "cp src/cost.txt built", "--", "sh", "run.sh")
    assert (found["outcome"], found["unit"], round(found["gain"])) == ("worse", "ms", -100)
    assert not repo.exists("built")


def test_each_benchmark_has_a_row_and_any_can_fail_the_check(repo, lab, screen):
    repo.commit({"bench.sh": GO, **cost("9000 50")})
    repo.write(cost("8000 200"))
    done = repo.iloop("compare", *COST, "--fail-if-worse", "5", "--format", "markdown")
    assert (done.returncode, "BenchmarkTypical" in done.stderr.splitlines()[-1]) == (3, True)
    assert done.stdout.split("\n\n")[:2] == screen
    assert repo.iloop("compare", *COST, "--fail-if-worse", "400").returncode == 0


def test_what_would_give_a_false_answer_is_refused(repo, lab, screen):
    repo.commit({".gitignore": "built\n"})
    repo.write({**cost(50), "built": "#!/bin/sh\necho 50\n"})
    (repo.root / "built").chmod(0o755)
    (repo.home / "link").symlink_to(repo.root)
    said = []
    for words in (
        ["--metric", "./built"],
        ["--metric", "cat ~/link/src/cost.txt"],
        ["--build", "cp src/cost.txt ~/out", "--metric", "cat ~/out"],
        ["--build", "pip install -e .", *COST],
        ["--build", "false", *COST],
        ["--metric", "echo accuracy: 0.5"],
        ["nonesuch", *COST],
        [],
    ):
        done = repo.iloop("compare", *words)
        assert (done.returncode, done.stdout) == (1, ""), words
        said.append(
            done.stderr[done.stderr.index("iloop:") :].replace(
                repo.git("rev-parse", "--short=10", "HEAD"), "ID"
            )
        )
    assert said == screen
