"""`/iloop "get CI green"` on the real host, with the real gh and a stand-in for GitHub."""

from tests.conftest import both_hosts
from tests.harness.github import SUITE
from tests.harness.model import bash
from tests.harness.terminal import ending, wait_for
from tests.harness.user import DONE


def pushing(content):
    return bash(f"echo '{content}' >app.py && git commit -qam fix && git push -q origin fix")


def test_red_only_in_ci_then_a_fix_that_is_not_enough_then_green(github, claude, model, repo):
    claude.env["GH_TOKEN"] = "dummy"
    model.says(bash(f'iloop verify "{SUITE}" "iloop ci"'), pushing("WORKS = None"), DONE)
    model.says(pushing("WORKS = True"), DONE)
    claude.ask('/iloop "get CI green"')
    assert ["no locale" in told for told in model.told] == [True, True, False, True, False]
    assert (ending(repo), repo.status["last"]["proof"]) == (("done", 2), "verified")


@both_hosts
def test_a_slash_command_works_while_ci_runs(github, claude, open_terminal, model, repo):
    claude.env["GH_TOKEN"] = "dummy"
    model.says(pushing("WORKS = True"), DONE)
    github.is_busy = lambda: not repo.exists("../finished")
    terminal = open_terminal()
    terminal.type('/iloop "my task" --verify "iloop ci"')
    wait_for(lambda: len(model.requests) == 2 and "CI / test" in repo.state["status"])
    headline = repo.iloop("status", check=True).stdout.splitlines()[0]
    terminal.type_mid_turn("/iloop:status", repo)
    terminal.expect(headline)
    repo.write({"../finished": ""})
    assert terminal.expect_ending(repo) == ("done", 1)
    assert len(model.requests) == 2
