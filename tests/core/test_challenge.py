"""A kept speed-up still gives the same answers."""

import pytest

from iloop import prompts
from tests.harness.user import Session

# It answers with the next file in ~/replies, and saves the prompt beside it.
REVIEWER = """\
n=$(($(ls ~/prompts | wc -l) + 1)); cat >~/prompts/$n
cat ~/replies/$n 2>/dev/null || echo 'verdict: approve'
"""
VALUE = 'echo "promised VALUE: $(cut -d= -f2 src/lib.py)"'
WRONG = {"src/lib.py": "VALUE = 2\n"}
RIGHT = {"src/lib.py": "VALUE = 1\n"}
WAYS = ["in-turn", "in-place"]


def reply(script, verdict="approve"):
    return f"Reasons.\n<challenge>\n```sh\n{script}\n```\n</challenge>\nverdict: {verdict}\n"


def begin(lab, *replies, flags=()):
    home = lab.space.home
    for folder in ("prompts", "replies"):
        (home / folder).mkdir()
    for number, each in enumerate(replies, 1):
        (home / "replies" / str(number)).write_text(each)
    (home / "reviewer").write_text(REVIEWER)
    lab.begin("--reviewer", "sh ~/reviewer", *flags)


def prompts_seen(lab):
    return [file.read_text() for file in sorted((lab.space.home / "prompts").iterdir())]


def cost(value):
    return {"src/cost.txt": f"{value}\n"}


@pytest.mark.parametrize("way", WAYS)
def test_a_promised_difference_is_a_failed_gate_whatever_the_verdict(lab, way, screen):
    begin(lab, reply(VALUE), reply("echo promised other: 1"), flags=["--pairing", way])
    row = lab.step({**cost(90), **WRONG})
    assert (row["status"], row["cause"], lab.cost) == ("rework", "gate", "90")
    assert [row["reason"], row["output"]] == screen
    assert lab.step(cost(91))["status"] == "rework"
    assert len(prompts_seen(lab)) == 1  # The script stopped it before any model was asked.
    assert lab.step(RIGHT)["scrutiny"] == "challenged"
    assert (lab.statuses, lab.space.iloop("check").returncode) == (["baseline", "keep"], 0)


@pytest.mark.parametrize("label", ["f({a: 1})", "f('(')", "std::sort"])
def test_a_label_may_hold_colons_and_brackets(lab, label):
    begin(lab, reply(f'echo "promised {label}: {{v:$(cut -d= -f2 src/lib.py)}}"'))
    row = lab.step({**cost(90), **WRONG})
    assert row["differences"] == [f"{label}: was {{v: 1}}, is {{v: 2}}"]


def test_the_reviewer_sees_what_it_needs(repo, lab):
    repo.commit({"tests/test_lib.py": "def test_value(): ...\n"})
    begin(lab, reply(VALUE))
    lab.step({**cost(90), "src/lib.py": "VALUE = 1\nMORE = 3\n"})
    (prompt,) = prompts_seen(lab)
    for fact in ("make it cheaper", "+MORE = 3", "==> src/lib.py", "echo cost:", "test_value"):
        assert fact in prompt


@pytest.mark.parametrize("way", WAYS)
def test_chance_and_the_folder_show_nothing_and_the_script_leaves_nothing(repo, lab, way):
    script = """\
echo "promised chance: $$"; echo "promised folder: $PWD $TMPDIR"
echo "incidental cost: $(head -1 src/cost.txt)"
test -e litter && echo "promised litter: $(head -1 src/cost.txt)"
touch litter; echo changed >>notes.txt; echo BROKEN >>src/lib.py"""
    begin(lab, reply(script), flags=["--pairing", way])
    row = lab.costs(90)
    assert (row["status"], row["differences"]) == ("keep", ["cost: was 100, is 90"])
    assert repo.git("status", "--porcelain") == " M src/cost.txt"
    assert "cost: was 100" in repo.iloop("land", "--dry-run").stdout
    assert lab.costs(80)["status"] == "keep"


def test_each_version_is_built_and_the_best_stays_built(repo, lab):
    repo.commit({".gitignore": "built\n"})
    build = ["--build", "cp src/lib.py built", "--pairing", "in-place", "--rework", "0"]
    begin(lab, reply('echo "promised built: $(cat built)"'), flags=build)
    assert lab.step({**cost(90), **WRONG})["status"] == "discard"
    assert repo.read("built") == RIGHT["src/lib.py"]


@pytest.mark.parametrize(("second", "scrutiny"), [(VALUE, "challenged"), ("true", "read")])
def test_a_script_that_does_not_run_goes_back_once(lab, second, scrutiny):
    begin(lab, reply("echo no such module >&2; exit 1"), reply(second))
    assert lab.costs(90)["scrutiny"] == scrutiny
    assert ["exited 1" in prompt for prompt in prompts_seen(lab)] == [False, True]


@pytest.mark.parametrize(("flags", "status"), [([], "keep"), (["--review"], "discard")])
def test_a_refusal_that_no_run_shows(lab, flags, status):
    begin(lab, reply(VALUE, "refuse"), flags=flags)
    row = lab.costs(90)
    assert (row["status"], bool(row.get("flags"))) == (status, status == "keep")


@pytest.mark.parametrize(("verdict", "status"), [("approve", "keep"), ("refuse", "discard")])
def test_a_refusal_that_the_runs_bear_out(repo, lab, verdict, status):
    repo.commit({"bench.sh": "sed 's/^/cost: /' src/cost.txt\n", "src/cost.txt": "110\n100\n"})
    begin(lab, reply(VALUE, verdict))
    assert lab.costs("110\n100\n1")["status"] == status


@pytest.mark.parametrize(("figure", "may_change"), [("loss: $1", True), ("time: $1 ms", False)])
def test_results_may_change_only_if_the_metric_is_no_time(repo, lab, figure, may_change):
    repo.commit({"bench.sh": f"set -- $(cat src/cost.txt); echo {figure}\n"})
    begin(lab, reply(VALUE))
    lab.costs(90)
    assert (prompts.RESULTS_MAY_CHANGE in prompts_seen(lab)[0]) == may_change


def test_the_user_can_accept_a_difference_for_good(repo, lab):
    begin(lab, reply(VALUE), flags=["--rework", "0"])
    assert lab.step({**cost(90), **WRONG})["status"] == "discard"
    repo.iloop("keep", "1", check=True)
    assert (lab.costs(80)["status"], repo.iloop("check").returncode) == ("keep", 0)


def test_the_final_check_runs_the_scripts(repo, lab):
    begin(
        lab,
        reply('test -e ~/late && echo "promised cost: $(cat src/cost.txt)"; echo promised a: 1'),
    )
    assert lab.costs(90)["status"] == "keep"
    (repo.home / "late").touch()
    assert repo.iloop("check").returncode == 4


@pytest.mark.parametrize("driver", ["hand", "agent", "conversation"])
def test_claude_reviews_by_default_only_where_claude_proposes(repo, begun, driver, screen):
    repo.write({"../bin/claude": "#!/bin/sh\ntouch ~/called\n"})
    (repo.root / "../bin/claude").chmod(0o755)
    repo.env["PATH"] += f":{repo.root.parent}/bin"
    if driver == "hand":
        begun.costs(90)
    elif driver == "agent":
        repo.iloop("run", "--max", "1", "--agent", "cat >/dev/null; echo 90 >src/cost.txt")
    else:
        session = Session(repo)
        session.command("resume", "lab")
        repo.write(cost(90))
        session.stop()
        session.command("cancel")
    assert (begun.last["status"], begun.last["scrutiny"]) == ("keep", "none")
    assert (repo.home / "called").exists() == (driver == "conversation")
    assert repo.iloop("land", "--dry-run").stdout.splitlines()[2] == screen


class TestTheJudges:
    GATE = ("--gate", "cat tests/test_* | sh -e")

    @pytest.mark.parametrize("name", ["tests/test_new.sh", "tests/test_old.sh"])
    def test_a_new_test_goes_with_the_keep(self, repo, lab, name):
        repo.commit({"tests/test_old.sh": "true\n"})
        lab.begin(*self.GATE)
        row = lab.step({**cost(90), name: "true\ngrep -q 90 src/cost.txt\n"})
        assert (row["status"], row["files"]) == ("keep", ["src/cost.txt", name])
        assert "90" in repo.git("show", f"iloop/lab:{name}")
        assert lab.costs(80)["cause"] == "gate"

    @pytest.mark.parametrize(("value", "status"), [(90, "keep"), (110, "discard")])
    def test_but_not_if_it_fails_or_the_change_does(self, repo, lab, value, status):
        repo.commit({"tests/test_old.sh": "true\n"})
        lab.begin(*self.GATE)
        row = lab.step({**cost(value), "tests/test_new.sh": "false\n"})
        assert (row["status"], repo.exists("tests/test_new.sh")) == (status, False)
        saved = [*repo.root.glob(".git/iloop/aside/*/tests/test_new.sh"), *row["files"]]
        assert any(str(path).endswith("tests/test_new.sh") for path in saved)
        assert lab.costs(80)["status"] == "keep"

    def test_a_benchmark_beside_the_source_is_protected(self, repo, lab):
        repo.commit({"src/lib.bench.ts": "items = 100\n"})
        lab.begin()
        assert (
            lab.step({**cost(90), "src/lib.bench.ts": "items = 100\nitems = 6\n"})["cause"]
            == "protected"
        )

    def test_a_change_to_inline_tests_is_flagged(self, repo, lab):
        source = "fn f() {{}}\n#[cfg(test)]\nmod tests {{\n    assert_eq!({}, f());\n}}\n"
        repo.commit({"src/lib.rs": source.format(3)})
        lab.begin()
        (flag,) = lab.step({**cost(90), "src/lib.rs": source.format(8)})["flags"]
        assert "src/lib.rs" in flag

    def test_edit_may_name_a_file_that_is_yet_to_be_made(self, repo, lab):
        assert lab.begin("--edit", "src/libs.py", check=False).returncode == 1
        lab.begin("--edit", "tests/conftest.py")
        assert lab.step({**cost(90), "tests/conftest.py": "SHARED = 1\n"})["status"] == "keep"

    def test_a_docstring_below_a_long_string_is_no_code(self, repo, lab):
        head = 'USAGE = """\ntwo words\n"""\n\n\ndef cost():\n'
        docstring = '    """Say it.\n\n' + "    A remark is here.\n" * 4 + '    """\n'
        repo.commit({"src/lib.py": f"{head}{docstring}    return 1\n"})
        lab.begin()
        assert lab.step({"src/lib.py": f"{head}    return 1\n"})["status"] == "discard"
