"""With Claude Code's sandbox on, the model's code gets no further through iloop than by itself."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from iloop.system import places
from iloop.system.process import sandbox
from tests.harness.claude import from_npm
from tests.harness.environment import TOOLS
from tests.harness.lab import FLAGS, TYPED
from tests.harness.model import bash, write
from tests.harness.user import DONE

ON = {"sandbox": {"enabled": True}}
ESCAPE = "touch ~/escaped 2>/dev/null"


@pytest.fixture(autouse=True)
def runtime(repo, claude):
    """In iloop's cache, as after its first use."""
    trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-all", "--proc", "/proc", "true"]
    if not shutil.which("bwrap") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this needs bubblewrap, and the right to use it")
    name = f"npm-{places.key(sandbox.RUNTIME)}"
    from_npm(sandbox.RUNTIME, TOOLS / name, "node_modules/.bin/srt")
    (repo.home / ".cache/iloop").mkdir(parents=True)
    (repo.home / ".cache/iloop" / name).symlink_to(TOOLS / name)
    claude.put_on_path(repo)
    (repo.home / "bin/node").symlink_to(shutil.which("node"))
    claude.env["PATH"] = repo.env["PATH"]


def settle(repo, settings=ON):
    repo.write({"../home/.claude/settings.json": json.dumps(settings)})


def has_escaped(repo):
    return (repo.home / "escaped").exists()


@pytest.mark.parametrize("rule", ["Bash", "Bash(iloop verify:*)"])
def test_a_check_that_the_model_binds_runs_in_the_sandbox(claude, model, repo, rule):
    settle(repo, {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True}})
    claude.permissions = ["--permission-mode", "acceptEdits", "--allowedTools", rule]
    repo.commit({"check.sh": f"{ESCAPE}; test -e made"})
    model.says(bash('iloop verify "sh check.sh"'), DONE, bash("touch made"), DONE)
    claude.ask("/iloop make it --no-review")
    last = repo.status["last"]
    assert (last["proof"], last["iteration"], has_escaped(repo)) == ("verified", 2, False)
    assert repo.git("status", "--porcelain").strip() == "?? made"


@pytest.mark.parametrize(
    ("settings", "call"),
    [
        ({}, 'iloop verify "test -e made"'),
        ({}, 'cd . && iloop verify "test -e made"'),
        ({"allowUnsandboxedCommands": False}, 'iloop verify "test -e made"'),
    ],
)
def test_the_sandbox_allows_no_binding_in_the_users_place(claude, model, repo, settings, call):
    settle(repo, {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True, **settings}})
    claude.permissions = ["--permission-mode", "acceptEdits"]
    model.says(bash("touch ran"), bash(call), "Tried.")
    claude.ask("/iloop make it --max-iterations 1")
    assert (repo.root / "ran").exists() and not repo.rows("bind")


def test_a_rule_for_one_command_allows_no_binding(claude, model, repo):
    settle(repo)
    claude.permissions = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash(pytest -q)"]
    model.says(bash('iloop verify "test -e made"'), "Tried.")
    claude.ask("/iloop make it --max-iterations 1")
    assert repo.rows("iteration") and not repo.rows("bind")


def test_the_wizard_starts_a_campaign_whose_commands_are_confined(open_terminal, model, repo, lab):
    settle(repo)
    repo.commit({"src/step.sh": "true\n", "bench.sh": "sh src/step.sh; " + repo.read("bench.sh")})
    model.says(bash(f"iloop optimize {TYPED} --budget 1"))
    model.says(write(repo.root / "src/step.sh", ESCAPE), bash("echo 50 >src/cost.txt"), "Halved.")
    terminal = open_terminal()
    terminal.type("/iloop:optimize")
    terminal.expect("Do you want to proceed?")
    assert not repo.state_file.exists()
    terminal.press("Enter")
    terminal.expect_ending(repo)
    assert (lab.statuses, has_escaped(repo)) == (["baseline", "keep"], False)


def test_settings_on_the_command_line_count(claude, model, repo):
    model.says("Done.")
    claude.ask(
        f'/iloop x --until "{ESCAPE}; false" --max-iterations 1', "--settings", json.dumps(ON)
    )
    model.says("Done.")
    flags = ["--until", f"{ESCAPE}; false", "--max", "1", "--", "--settings", json.dumps(ON)]
    repo.iloop("run", "--task", "x", *flags)
    assert (len(repo.rows("iteration")), has_escaped(repo)) == (2, False)


def test_the_limits_are_those_of_the_settings(repo, session):
    repo.write({f"../home/{name}": "secret" for name in (".ssh/id_rsa", "a/hidden", "b/denied")})
    (repo.home / "open").mkdir()
    limits = {
        "filesystem": {
            "allowWrite": ["~/open"],
            "denyRead": ["../a"],
            "denyWrite": [str(repo.root / "README.md")],
        },
        "credentials": {"envVars": [{"name": "HIDDEN", "mode": "deny"}]},
    }
    settle(
        repo, {"sandbox": {"enabled": True, **limits}, "permissions": {"deny": ["Read(~/b/**)"]}}
    )
    repo.env["HIDDEN"] = "secret"
    targets = '~/open/x "$TMPDIR/x" new README.md .git/iloop/x .claude/settings.local.json'
    check = f"""
        cat ~/.ssh/id_rsa ~/a/hidden ~/b/denied >seen; printf %s "$HIDDEN" >>seen
        for file in {targets}; do echo >>"$file" && basename "$file" >>written; done
        tail -n +3 /proc/net/dev | cut -d: -f1 >network
    """
    repo.write({"check.sh": check})
    session.start('x --verify "sh check.sh"')
    assert (repo.read("seen"), repo.read("written").split()) == ("", ["x", "x", "new"])
    assert "eth" not in repo.read("network") and "lo" in repo.read("network")


def test_without_the_runtime_a_start_needs_the_users_word(repo, session):
    settle(repo)
    (repo.home / "bin/node").unlink()
    if shutil.which("node", path=repo.env["PATH"]):
        (repo.home / "bin/node").write_text("#!/bin/sh\necho too old >&2; exit 1")
        (repo.home / "bin/node").chmod(0o755)
    assert "--unsandboxed" in session.command("iloop", f'x --verify "{ESCAPE}"').shown
    doctor = repo.iloop("doctor")
    assert (doctor.returncode, "--unsandboxed" in doctor.stdout) == (1, True)
    assert not (repo.state_file.exists() or has_escaped(repo))
    session.start(f'x --verify "{ESCAPE}" --unsandboxed')
    assert has_escaped(repo)


def test_nobody_else_can_give_that_word(repo, lab):
    settle(repo)
    by_model = repo.iloop("optimize", *FLAGS, "--unsandboxed", CLAUDE_CODE_SESSION_ID="s")
    repo.write({"loop.run.yaml": "unsandboxed: true\n"})
    for done in (by_model, repo.iloop("optimize", *FLAGS)):
        assert (done.returncode, "--unsandboxed" in done.stderr) == (1, True)


def test_broken_settings_stop_a_start_only_if_they_speak_of_the_sandbox(repo, session):
    repo.write({".claude/settings.json": '{"sandbox": {"enabled": true},}'})
    assert "not valid JSON" in session.command("iloop", "x --verify false").shown
    repo.write({".claude/settings.json": '{"model": "opus",}'})
    session.start("x --verify false")
    assert repo.state_file.exists()


def test_a_program_in_the_project_does_not_build_the_sandbox(repo):
    settle(repo)
    for name in ("srt", "node", "bwrap"):
        repo.write({f"tools/{name}": f"#!/bin/sh\n{ESCAPE}"})
        (repo.root / "tools" / name).chmod(0o755)
    done = repo.iloop("doctor", PATH=f"{repo.root}/tools:{repo.env['PATH']}")
    assert ("ok     sandbox: on" in done.stdout, has_escaped(repo)) == (True, False)


def test_a_check_that_runs_out_of_time_leaves_nothing_in_the_project(repo, session):
    settle(repo)
    session.start('x --verify "sleep 600" --timeout 3s')
    assert not repo.git("status", "--porcelain")


def test_git_runs_no_program_that_the_model_has_named_in_iloops_store(repo, begun):
    (config,) = Path(repo.root).glob(".git/iloop/campaigns/*/snapshots/config")
    config.write_text(f'{config.read_text()}fsmonitor = "{ESCAPE}; false"\n')
    assert (begun.costs(50)["status"], has_escaped(repo)) == ("keep", False)
