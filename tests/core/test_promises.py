"""What programs rely on: commands, flags, JSON fields, exit codes, keys and variables.

tests/data/promises.yaml lists the names. No command renews it. Add to it with each new name;
to take one away, users must gain by it, and CHANGELOG.md must tell them what to do.
"""

import json
import re
import sqlite3
import sys

import click
import pytest
import yaml

from iloop.loop.start import request
from iloop.loop.state import statefile
from iloop.loop.state.history import EndReason
from iloop.loop.state.loop import Loop, LoopOptions
from iloop.optimize.campaign.bindings import Bindings
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import Cause
from iloop.system import settings
from tests.harness.commands import COMMANDS
from tests.harness.environment import CHECKOUT
from tests.harness.lab import TYPED
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

PROMISED = yaml.safe_load((CHECKOUT / "tests/data/promises.yaml").read_text("utf-8"))
AGENT = "cat >/dev/null; "


def usage(commands, prefix=""):
    """For each command, its arguments in order, and then its flags. `=` marks one with a value."""
    found = {}
    for name, command in commands.items():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        options = [each for each in command.params if isinstance(each, click.Option)]
        words = ["ARGUMENT" if each.required else "[ARGUMENT]" for each in arguments]
        words += sorted(flag + "=" * (not each.is_flag) for each in options for flag in each.opts)
        found[prefix + name] = " ".join(words)
        found.update(usage(getattr(command, "commands", {}), f"{name} "))
    return found


def fields(value, prefix=""):
    """The path of each field in some JSON. The items of a list share one."""
    if isinstance(value, list):
        return {path for item in value for path in fields(item, prefix)}
    if not isinstance(value, dict):
        return set()
    nested = (fields(item, f"{prefix}{key}.") for key, item in value.items())
    return {prefix + key for key in value}.union(*nested)


def promised(name):
    return set(PROMISED[name].split())


class TestNames:
    def test_terminal_commands_and_their_flags(self):
        assert usage(COMMANDS) == PROMISED["commands"]

    def test_slash_commands(self):
        assert {file.stem for file in CHECKOUT.glob("commands/*.md")} == promised("slash commands")

    @pytest.mark.parametrize(
        ("name", "options"),
        [("/iloop", request.TASK_OPTIONS), ("/iloop:optimize", request.OPTIMIZE_OPTIONS)],
    )
    def test_flags_of_slash_commands(self, name, options):
        assert {each.flag + "=" * bool(each.metavar) for each in options} == promised(name)

    def test_keys_of_the_state_file(self):
        assert {"active", *settings.keys(Loop, LoopOptions, Bindings)} == promised("state keys")

    @pytest.mark.parametrize(
        ("name", "enum"), [("reasons", EndReason), ("statuses", Status), ("causes", Cause)]
    )
    def test_values_in_json(self, name, enum):
        assert {member.value for member in enum} == promised(name)

    def test_variables_are_in_the_manual_and_in_the_code(self):
        def mentioned(*patterns):
            files = [file for pattern in patterns for file in CHECKOUT.glob(pattern)]
            return set(re.findall(r"ILOOP_\w+", "".join(f.read_text("utf-8") for f in files)))

        assert mentioned("docs/reference.md") == promised("variables")
        assert mentioned("iloop/**/*.py", "bin/iloop") >= promised("variables")


class TestTheStateFile:
    def test_head_shows_how_the_loop_stands(self, repo, session):
        session.start("x")
        head = repo.read(statefile.STATE_FILE).splitlines()[:8]
        assert [line.partition(":")[0] for line in head] == ["---", *PROMISED["head"].split()]

    def test_each_option_is_written_under_its_key(self, repo, session):
        session.start(
            "x --verify true --max-time 1h --max-tokens 2M --max-stalls 5 --max-wait 1m "
            "--timeout 1m --protect README.md --allow-fewer-tests --review --notify true"
        )
        written = {key: repo.state[key] for key in PROMISED["a task's options"]}
        assert written == PROMISED["a task's options"]


class TestJson:
    def test_status_with_no_history(self, repo):
        assert fields(repo.status) == promised("status")

    def test_status_of_a_campaigns_loop(self, repo, lab, session):
        session.command("optimize", TYPED)
        assert fields(repo.status) - promised("status") == promised("status of a campaign's loop")

    def test_status_after_an_ending(self, repo, session):
        session.start("x --max-iterations 1 --verify true")
        session.stop()
        assert fields(repo.status) - promised("status") == promised("status after an ending")

    def test_step(self, repo, begun):
        def printed(files):
            repo.write(files)
            return fields(json.loads(repo.iloop("step", "--json").stdout))

        flagged = {"src/cost.txt": "1\n", "src/lib.py": "SEED = 7\n"}
        assert printed({}) == promised("step")
        assert printed(flagged) - promised("step") == promised("step, on a keep")
        assert printed({"notes.txt": "mine"}) == promised("step, when paused")

    def test_a_notice(self, repo, session):
        session.start("x --notify 'cat >~/draft; mv ~/draft ~/notice'")
        session.stop(DONE)
        wait_for((repo.home / "notice").exists)
        assert fields(json.loads(repo.read("../home/notice"))) == promised("notice")

    @pytest.mark.parametrize("arguments", PROMISED["measure"])
    def test_measure_prints_its_figure_first(self, folder, arguments):
        report = '<testsuite><testcase name="a"/></testsuite>'
        folder.write({"a.py": "x = 1\n", "q.sql": "SELECT * FROM t", "junit.xml": report})
        database = sqlite3.connect(folder.root / "a.db")
        database.execute("CREATE TABLE t (n)")
        database.close()
        printed = json.loads(folder.iloop("measure", *arguments.split()).stdout)
        assert list(printed) == PROMISED["measure"][arguments].split()


class TestExitCodes:
    @pytest.mark.parametrize(
        ("arguments", "exit_code"),
        [("status", 0), ("cancel", 1), ("measure size missing", 1), ("status --nonsense", 2)],
    )
    def test_any_command(self, repo, arguments, exit_code):
        assert repo.iloop(*arguments.split()).returncode == exit_code

    @pytest.mark.parametrize(
        ("files", "status", "exit_code"),
        [
            ({"src/cost.txt": "90"}, "keep", 0),
            ({"src/cost.txt": "110"}, "discard", 3),
            ({"src/cost.txt": "none"}, "crash", 4),
            ({"src/cost.txt": "90\nBROKEN"}, "rework", 5),
            ({"notes.txt": "mine"}, "paused", 6),
        ],
    )
    def test_step(self, begun, files, status, exit_code):
        result = begun.step(files)
        assert (result["status"], result["exit_code"]) == (status, exit_code)

    def test_check(self, repo, lab):
        lab.begin("--gate", "test ! -e ~/broken")
        assert repo.iloop("check").returncode == 0
        repo.write({"../home/broken": ""})
        assert repo.iloop("check").returncode == 4

    @pytest.mark.parametrize(
        ("agent", "exit_code"),
        [
            (f"echo '{DONE}'", 0),
            ("echo working", 3),
            ("echo '<loop-abort>no way</loop-abort>'", 4),
            ("echo '<loop-pause>a key</loop-pause>'", 5),
            ("rm .claude/iloop.local.md", 6),
        ],
    )
    def test_run(self, repo, agent, exit_code):
        done = repo.iloop("run", "--task", "x", "--max", "1", "--agent", AGENT + agent)
        assert done.returncode == exit_code, done.stdout + done.stderr

    def test_an_interrupted_run(self, repo):
        run = repo.spawn("run", "--task", "x", "--agent", f"{AGENT}touch ~/begun; sleep 600")
        wait_for((repo.home / "begun").exists)
        run.terminate()
        run.communicate()
        assert run.returncode == 130


def test_python_dash_m(repo):
    done = repo.run(sys.executable, "-m", "iloop", "status", "--json", PYTHONPATH=str(CHECKOUT))
    assert json.loads(done.stdout) == repo.status
