"""That each slice of `scripts/test` has the conditions that it claims, and what differs there."""

import ast
import json
import os
import re
import subprocess
import sys

import pytest

from iloop.system import claude_settings
from iloop.system.process import cores, processes, shell_lines
from tests.harness.environment import CHECKOUT, SLICE, TOOLS
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

# BASH_COMPAT brings back old behaviour, but takes no feature away.
AFTER_BASH_3_2 = re.compile(
    r"\b(?:mapfile|readarray|coproc|globstar|lastpipe|BASHPID|EPOCH(?:SECONDS|REALTIME))\b"
    r"|\b(?:declare|local|typeset) -\w*[Agnlu]|\bwait -[nfp]|\[\[ -v |&>>|\s(?:\|&|;;?&)\s"
    r"|\$\{\w+(?:\[.\])?(?:\^|,|@\w)|\$\{\w+\[-\d|\bexec \{\w+\}[<>]"
)
# In place of the package, this tells what its Python has.
TELLS = """\
import json, os, sys, time
names = {*dir(os), *dir(time)} & {"sched_getaffinity", "sched_setaffinity", "thread_time"}
print(json.dumps({"names": sorted(names), "version": sys.version}), flush=True)
os._exit(0)
"""
BURNS = "import time\nwhile time.process_time() < 1.2: pass\nprint(flush=True)\ninput()"


def only_in(name):
    return pytest.mark.skipif(name != SLICE, reason=f"only with scripts/test --{name}")


def seen_by_a_check(repo, session, command):
    repo.write({"check.sh": command})
    session.start("x --verify 'sh check.sh >~/seen; false'")
    session.stop(DONE)
    return (repo.home / "seen").read_text()


def iloops_python(repo):
    """What a process has that the real launcher has started."""
    repo.write({"../plugin/bin/iloop": (CHECKOUT / "bin/iloop").read_bytes()})
    repo.write({"../plugin/iloop/__init__.py": TELLS})
    return json.loads(repo.run("sh", "../plugin/bin/iloop", check=True).stdout)


@only_in("newest")
def test_the_newest_slice_has_the_python_and_git_that_were_installed_for_it(repo, session):
    latest = TOOLS / "newest/bin"
    version = repo.run(latest / "python", "-c", "import sys; print(sys.version)").stdout.strip()
    assert iloops_python(repo)["version"] == sys.version == version
    git = seen_by_a_check(repo, session, "git --version")
    assert git == repo.run(latest / "git", "--version").stdout
    assert sys.version_info >= (3, 15)
    assert [int(part) for part in re.findall(r"\d+", git)] >= [2, 56]


@only_in("macos")
def test_the_macos_slice_has_no_affinity_and_no_thread_time(repo):
    assert iloops_python(repo)["names"] == []
    assert isinstance(cores.shared(), cores.TakingTurns)


@only_in("macos")
def test_the_macos_slice_has_no_proc_and_an_old_bash_for_both_shells(repo, session):
    shells = "for each in bash sh /bin/sh; do $each -c 'shopt -q compat32' && echo $each; done"
    seen = seen_by_a_check(repo, session, f"ls -A /proc; {shells}")
    assert seen.split() == ["bash", "sh", "/bin/sh"]


def texts_that_a_shell_may_get():
    yield shell_lines.showing_failures("a && b | sort | tail -1")
    for name in ("bin/iloop", "hooks/guard", "hooks/hooks.json"):
        yield (CHECKOUT / name).read_text("utf-8")
    for module in CHECKOUT.glob("iloop/**/*.py"):
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_no_shell_line_needs_a_bash_after_3_2():
    newer = ["declare -A a", "echo ${a,,}", "a |& b", "a &>>b", "${a[-1]}", "exec {a}>b", "wait -n"]
    assert all(map(AFTER_BASH_3_2.search, newer))
    assert list(filter(AFTER_BASH_3_2.search, texts_that_a_shell_may_get())) == []


def test_the_work_of_a_background_command_is_seen():
    before = processes.activity_below(os.getpid()).cpu_seconds
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", BURNS], start_new_session=True, **pipes) as child:
        child.stdout.readline()
        after = processes.activity_below(os.getpid()).cpu_seconds
        child.communicate(b"\n")
    assert after >= before + 1


def test_a_killed_process_is_dead_before_its_parent_has_waited_for_it():
    with subprocess.Popen(["sleep", "99"]) as child:
        try:
            assert processes.alive(child.pid)
        finally:
            child.kill()
        wait_for(lambda: not processes.alive(child.pid))


def test_processes_can_be_asked_about_where_ps_cannot_be_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    assert processes.alive(os.getpid())
    assert [each for each in claude_settings.read(tmp_path) if not each.is_managed] == []


def test_the_settings_on_the_hosts_command_line_are_found(tmp_path, monkeypatch):
    given = {"env": {"LONG": "x" * 500}}
    host = ["sh", "-c", "echo; read -r _", "claude", "--settings", json.dumps(given)]
    with subprocess.Popen(host, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        monkeypatch.setenv("CLAUDE_PID", str(child.pid))
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
        assert given in [source.values for source in claude_settings.read(tmp_path)]
