"""`| tail` and `| tee` hide no failure, and other pipes mean what they say."""

import os

import pytest

from iloop.system.process import shell
from tests.harness.user import DONE

NO_LIMIT = 0


@pytest.mark.parametrize(
    ("line", "exit_code"),
    [
        ("(exit 3) | tail", 3),
        ("(exit 3) 2>&1|tail -n 5", 3),
        ("(exit 3) |& tee log | tail -1", 3),
        ("(exit 3) | /usr/bin/tee 'a;b' >/dev/null 2>&1", 3),
        ("(exit 3) |\n  cat  # for the log", 3),
        ("true && (exit 3) | tail && echo next", 3),
        ("(cd . && (exit 3) | tail)", 3),
        ("{ echo a; false; } | tee >(cat | cat >log)", 1),
        ("for n in 1; do false; done | tail", 1),
        ("set -e; (exit 3) | tail; true", 3),
        ("if false | tail; then exit 0; else exit 4; fi", 4),
        ("false | tail || exit 4", 4),
        ("sh <<END | tail\necho a | tail\nexit 3\nEND", 3),
        ("echo ok | grep -q ok | tail && (exit 3) | tail", 3),
        ("(exit 3) | grep -v warning | sort | tee log", 3),
        ("true | grep -v warning | tee log", 0),
        ("seq 200000 | grep -q 1 || false | tail", 0),
        ("true &&\n(exit 3) | tail", 3),
        ("true && for n in 1; do false; done | tail", 1),
        ("true | tail", 0),
        ("yes | head -1 | tail", 0),
        ("yes | head -1", 0),
        ("false | wc -l", 0),
        ("(echo ok; false) | tee log | grep -q ok", 0),
        ("(echo ok; false) | grep -q ok && true | tail", 0),
        ("true || false | tail", 0),
        ("last=$(false | tail -1)", 0),
        ("test 'a | tail' = \"a | tail\"", 0),
        ("false | tailor 2>/dev/null || true", 0),
        ("case cat in dog|cat) true;; esac", 0),
        ("(exit 3) | tee log; exit $((PIPESTATUS[0] + 1))", 4),
    ],
)
def test_the_exit_code_of_a_pipeline(tmp_path, line, exit_code):
    if ">(" in line and not os.path.exists("/dev/fd"):
        pytest.skip("on Linux, /dev/fd is hidden with /proc")
    result = shell.Command(line, tmp_path, NO_LIMIT, see_through_pipes=True).run()
    assert (result.exit_code, result.stderr, result.command) == (exit_code, "", line)
    assert result.stdout in (shell.Command(line, tmp_path, NO_LIMIT).run().stdout, "")


def test_a_last_tail_cuts_no_summary_off(tmp_path):
    def printed(line):
        return shell.Command(line, tmp_path, NO_LIMIT, see_through_pipes=True).run().stdout

    assert printed("seq 3 2>&1 | tail -n 1") == "1\n2\n3\n"
    assert printed("seq 3 | tail -1 >last; cat last") == "3\n"


def test_in_a_check(repo, session):
    session.start("x --verify '(echo broken; exit 3) | tail -5'")
    assert "| tail -5" in session.stop(DONE).told
    (iteration,) = repo.rows("iteration")
    assert [check["exit_code"] for check in iteration["checks"]] == [3]


def test_in_a_gate_but_not_in_a_metric(lab):
    lab.begin("--gate", "sh tests/check.sh | tail", "--metric", "(sh bench.sh; false) | tail -1")
    verdict = lab.step({"src/cost.txt": "110\n", "src/lib.py": "BROKEN\n"})
    assert (verdict["status"], verdict["cause"]) == ("discard", "gate")
