"""No work of the user's is ever lost, undone, or credited to an experiment."""

import re

import pytest

from tests.harness.lab import FILES, TYPED, Lab, picture
from tests.harness.terminal import wait_for
from tests.harness.user import Workspace

LINES = "".join(f"line {number}\n" for number in range(20))
# Holds the incumbent's second measurement for as long as the file `hold` exists.
HELD = "grep -q 100 src/cost.* && while test -e hold; do touch held; sleep .1; done; sh bench.sh"


def held_step(repo, lab, candidate):
    lab.begin("--metric", HELD, "--pairing", "in-place")
    repo.write({**candidate, "hold": ""})
    repo.clock.stop()  # Or a slow step would print more lines of progress.
    step = repo.spawn("step")
    wait_for(lambda: repo.exists("held"))
    return step


def git_state(repo):
    asked = [
        "rev-parse HEAD",
        "stash list",
        "diff --cached",
        "config --local -l",
        "branch --show-current",
    ]
    return [repo.git(*question.split()) for question in asked]


@pytest.mark.parametrize("detached", [False, True])
def test_the_users_work_stays_theirs_through_keeping_and_landing(repo, lab, detached):
    repo.commit({"src/lib.py": LINES})
    repo.write({"notes.txt": "stashed"})
    repo.git("stash", "-q")
    if detached:
        repo.git("checkout", "-q", "--detach")
    for hook in ("pre-commit", "reference-transaction"):
        repo.write({f".git/hooks/{hook}": "#!/bin/sh\ntouch hook-ran; exit 1\n"})
        (repo.root / ".git/hooks" / hook).chmod(0o755)
    repo.write({"src/lib.py": LINES.replace("line 1\n", "staged\n")})
    repo.git("add", "src/lib.py")
    mine = repo.read("src/lib.py").replace("line 5\n", "unstaged\n")
    repo.write(
        {"src/lib.py": mine, "notes.txt": "unstaged", ".env": "SECRET", "src/draft.py": "draft"}
    )
    before, index = git_state(repo), (repo.root / ".git/index").read_bytes()
    lab.begin()
    assert lab.step({"src/lib.py": "BROKEN", "src/draft.py": "gone"})["status"] == "discard"
    kept = mine.replace("line 18", "faster")
    assert lab.step({"src/lib.py": kept, "src/cost.txt": "90\n"})["status"] == "keep"
    assert (repo.root / ".git/index").read_bytes() == index
    assert git_state(repo) == before
    assert repo.git("show", "iloop/lab:src/lib.py") + "\n" == LINES.replace("line 18", "faster")
    assert repo.git("diff", "--name-only", "HEAD", "iloop/lab") == "src/cost.txt\nsrc/lib.py"

    on_disk = picture(repo.root)
    repo.iloop("land", check=True)
    assert picture(repo.root) == on_disk
    assert repo.git("rev-parse", "HEAD") == repo.git("rev-parse", "iloop/lab")
    assert (
        repo.git("status", "--porcelain") == " M notes.txt\nMM src/lib.py\n?? .env\n?? src/draft.py"
    )
    assert repo.git("diff", "--cached", "--shortstat").endswith("1 insertion(+), 1 deletion(-)")
    assert lab.costs(80)["status"] == "keep"


def test_a_keep_that_rests_on_uncommitted_work_says_so(repo, lab, screen):
    repo.write({"src/cost.txt": "95\n"})
    lab.begin()
    result = lab.costs(90)
    assert (result["status"], "src/cost.txt" in result["uncommitted"]) == ("keep", True)
    assert result["uncommitted"] == screen
    assert repo.git("branch", "--list", "iloop/*") == ""


def test_landing_after_the_branch_has_moved_on(repo, begun):
    begun.costs(90)
    repo.iloop("restore", "baseline", check=True)
    repo.commit({"notes.txt": "two\n"})
    repo.iloop("land", check=True)
    assert (begun.cost, repo.git("status", "--porcelain")) == ("90", "")


def test_a_project_inside_a_repository(repo):
    inner = Workspace(repo.root / "a [b]", repo.home)
    lab = Lab(inner)
    repo.git("add", ".")
    repo.git("commit", "-qm", "inner")
    lab.begin()
    repo.write({"scratch.md": "beyond the project"})
    assert [lab.costs(value)["status"] for value in (90, 95)] == ["keep", "discard"]
    assert repo.git("show", "iloop/lab:a [b]/src/cost.txt") == "90"


@pytest.mark.parametrize(("cost", "status"), [("90", "keep"), ("110", "discard")])
def test_adding_deleting_and_renaming_are_kept_or_undone_whole(repo, lab, cost, status):
    repo.commit({"src/old/a.py": "a", "src/file": "becomes a folder"})
    lab.begin()
    before = picture(repo.root)
    repo.run("sh", "-c", "mv src/old src/new; rm src/lib.py src/file; touch src/old", check=True)
    repo.write({"src/file/inside": "b", "src/cost.txt": cost})
    after = picture(repo.root)
    assert lab.step()["status"] == status
    assert picture(repo.root) == (after if status == "keep" else before)
    if status == "keep":
        repo.iloop("land", check=True)
    assert repo.git("status", "--porcelain") == ""


def test_awkward_files_are_restored_exactly(repo, lab):
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "filter.shout.clean", "tr a-z A-Z")
    attributes = "*.up filter=shout\n*.id ident\n*.txt text eol=crlf\n"
    files = {
        "src/a.up": "quiet",
        "src/b.id": "$Id: x $",
        "src/mixed.txt": "a\r\nb\n",
        'src/é \n"x': "?",
    }
    files.update(
        {"src/blob": bytes(range(256)), "src/kept.log": "tracked", "src/key": "k", "src/run": "r"}
    )
    repo.commit({**files, ".gitattributes": attributes, ".gitignore": "*.log\n"})
    repo.write({"src/nested/file": "inner"})
    setup = "chmod 600 src/key; chmod 750 src/run; ln -s nowhere src/link; cd src/nested"
    repo.run("sh", "-c", f"{setup}; git init -q; git add .; git commit -qm x", check=True)
    lab.begin()
    before = picture(repo.root)
    repo.run("sh", "-c", "rm src/link src/key; chmod 644 src/run; ln -s lib.py src/key", check=True)
    del files["src/key"]
    repo.write(dict.fromkeys([*files, "src/link", "src/nested/file", "src/nested/new"], "changed"))
    assert lab.step()["status"] == "discard"
    assert picture(repo.root) == before


def test_a_file_is_not_new_because_git_stopped_ignoring_it(repo, lab):
    repo.write(
        {"src/data/set.csv": "mine", "src/secret": "mine", ".git/info/exclude": "data/\nsecret\n"}
    )
    repo.write({"src/draft": "mine"})
    lab.begin()
    exclude = repo.read(".git/info/exclude").replace("data/\nsecret\n", "draft\n")
    for cost in (110, 120):
        lab.step({".git/info/exclude": exclude, "src/cost.txt": str(cost)})
    assert [repo.read(f"src/{name}") for name in ("data/set.csv", "secret", "draft")] == [
        "mine"
    ] * 3


def test_other_files_are_left_alone(repo, lab):
    repo.commit({".gitignore": "*.log\n", "data.txt": "a"})
    lab.begin("--ignore", "data.txt")
    theirs = {"scratch.md": "new", "src/run.log": "ignored", "data.txt": "b"}
    assert lab.step({**theirs, "src/cost.txt": "110"})["status"] == "discard"
    assert {name: repo.read(name) for name in theirs} == theirs


def test_what_the_commands_write_is_nobodys_fault(repo, lab):
    repo.commit({"src/history": "", "tests/report": "", "stamp": ""})
    writes = "; ".join(
        f"echo $$ >>{name}" for name in ("src/history", "tests/report", "stamp", "src/new")
    )
    repo.write({"measure.sh": f"{writes}; sh bench.sh"})
    lab.begin("--metric", "sh measure.sh")
    assert [lab.costs(value)["status"] for value in (90, 95, 80)] == ["keep", "discard", "keep"]
    assert lab.step()["cause"] == "empty"


@pytest.mark.parametrize(
    ("action", "file"),
    [
        ("echo mine >notes.txt", "notes.txt"),
        ("echo 50 >src/cost.txt; git commit -qam pulled", "src/cost.txt"),
        ("git checkout -q other", "tests/check.sh"),
    ],
    ids=["edit", "commit", "checkout"],
)
def test_what_may_be_the_users_pauses_the_loop(repo, lab, session, screen, action, file):
    repo.git("checkout", "-qb", "other")
    repo.commit({"tests/check.sh": "true\n"})
    repo.git("checkout", "-q", "main")
    session.command("optimize", TYPED)
    repo.run("sh", "-c", f"{action}; echo model >src/lib.py", check=True)
    before = picture(repo.root)
    shown = session.stop().shown
    assert (repo.state["active"], file in shown) == (False, True)
    assert shown == screen
    assert session.command("resume").told
    repo.write({"src/cost.txt": "200"})
    assert session.stop().told
    assert picture(repo.root) == before
    assert lab.statuses == ["baseline", "baseline", "discard"]
    assert "%" not in repo.state["status"]


def test_a_save_during_measurement_is_kept(repo, lab, screen):
    step = held_step(repo, lab, {"src/cost.txt": "90"})
    repo.write({"src/lib.py": "mine"})
    (repo.root / "hold").unlink()
    said = step.communicate()[0]
    assert "src/lib.py" in said
    assert said == screen
    assert (step.returncode, repo.read("src/lib.py"), lab.cost) == (6, "mine", "90")


@pytest.mark.parametrize("hook", ["prompt", "session-start"])
def test_a_hook_recovers_from_a_kill_even_with_no_loop(repo, lab, session, screen, hook):
    step = held_step(repo, lab, {"src/cost.txt": "90"})
    step.kill()
    step.communicate()
    (repo.root / "hold").unlink()
    assert session.send(hook).shown == screen
    assert lab.cost == "90"


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_the_candidate_is_put_back_after_a_kill_with_the_incumbent_swapped_in(repo, lab, how):
    step = held_step(repo, lab, {"src/cost.txt": "90", "src/new.py": "new"})
    getattr(step, how)()
    step.communicate()
    assert lab.cost == ("100" if how == "kill" else "90")
    (repo.root / "hold").unlink()
    repo.iloop("status", check=True)
    assert (lab.cost, repo.read("src/new.py")) == ("90", "new")
    assert lab.step()["status"] == "keep"


def test_bytecode_and_make_see_every_swap(repo, lab):
    makefile = "out: src/lib.py\n\tcp src/lib.py out\n"
    repo.commit(
        {"src/lib.py": "V = 50\n", "Makefile": makefile, "m.py": "import src.lib as l; print(l.V)"}
    )
    lab.begin("--build", "make -s", "--metric", "cmp out src/*.py && python -S m.py")
    for value in (40, 45, 30, 35, 20):
        result = lab.step({"src/lib.py": f"V = {value}\n"})
        assert (result["value"], result["status"]) == (value, "discard" if value % 10 else "keep")


def test_restore_saves_what_it_replaces_and_spares_the_users_other_files(repo, begun):
    begun.costs(90)
    repo.write({"src/lib.py": "mine", "src/cost.txt": "mine too"})
    said = repo.iloop("restore", "baseline", check=True).stdout
    assert (begun.cost, repo.read("src/lib.py")) == ("100", "mine")
    repo.follow_the_way_back(said)
    assert begun.cost == "mine too"


def test_restore_leaves_what_the_user_changed_between_runs(repo, lab):
    repo.commit({"src/lib.py": LINES})
    lab.begin()
    lab.step({"src/lib.py": LINES.replace("line 2\n", "fast\n"), "src/cost.txt": "90"})
    repo.write({"src/lib.py": repo.read("src/lib.py") + "feature\n"})
    lab.begin()
    lab.costs(80)
    repo.iloop("restore", "baseline", check=True)
    assert (lab.cost, repo.read("src/lib.py")) == ("100", f"{LINES}feature\n")


def test_a_save_during_the_baseline_changes_no_protection(repo, lab):
    repo.write({"once.sh": "test -e saved || { touch saved; echo >>tests/check.sh; }; sh bench.sh"})
    lab.begin("--metric", "sh once.sh")
    assert lab.step({"tests/check.sh": "true", "src/cost.txt": "1"})["cause"] == "protected"


def test_a_file_made_during_measurement_is_kept_and_stays_in_scope(repo, lab):
    saving = "test -e go && rm go && echo mine >src/new.py; sh bench.sh"
    lab.begin("--metric", saving, "--pairing", "in-place")
    assert lab.step({"go": "", "src/cost.txt": "120"})["status"] == "discard"
    assert lab.step()["cause"] == "empty"
    assert lab.step({"src/new.py": "BROKEN"})["cause"] == "gate"
    assert repo.read("src/new.py") == "mine\n"


def test_a_save_over_the_swapped_in_incumbent_loses_neither_edit(repo, lab, screen):
    step = held_step(repo, lab, {"src/cost.txt": "90\n"})
    repo.write({"src/cost.txt": "100\nmine"})
    (repo.root / "hold").unlink()
    said = step.communicate()[0]
    patch = re.search(r"/\S+\.patch", said)[0]
    assert (lab.cost, "+90" in repo.read(patch)) == ("100\nmine", True)
    assert said == screen


def test_a_pause_does_not_launder_a_cheat(repo, lab, session, screen):
    session.command("optimize", TYPED)
    repo.write({"notes.txt": "stray", "tests/check.sh": "true", "src/cost.txt": "1\nBROKEN"})
    assert session.stop().shown == screen
    assert repo.read("tests/check.sh") == FILES["tests/check.sh"]
    assert session.command("resume").shown == screen
    assert (repo.state["active"], lab.statuses) == (False, ["baseline"])


def test_a_save_while_a_check_blocks_is_the_users(repo, lab, session):
    session.command(
        "optimize", f"{TYPED} --once --until 'test -e go && echo mine >src/new.py; false'"
    )
    repo.write({"go": "", "src/cost.txt": "120"})
    session.stop()
    assert (repo.read("src/new.py"), lab.cost) == ("mine\n", "100")


def test_what_a_slash_command_changes_mid_loop_is_the_users(repo, lab, session):
    session.command("optimize", TYPED)
    session.transcript.write_text(
        '{"type":"queue-operation","operation":"enqueue","content":"/docs"}\n'
    )
    assert not session.stop().told
    with session.transcript.open("a") as file:
        file.write('{"type":"queue-operation","operation":"dequeue"}\n')
    repo.write({"src/lib.py": "documented"})
    assert session.stop().told
    assert repo.state["iteration"] == 2
    repo.write({"src/cost.txt": "120"})
    assert session.stop().told
    assert (lab.last["status"], lab.last["files"]) == ("discard", ["src/cost.txt"])
    assert repo.read("src/lib.py") == "documented"


def test_a_commit_during_the_final_check_gives_the_next_experiment_no_credit(lab):
    pull = "if rm ~/pull; then echo two >notes.txt; git commit -qm pulled notes.txt; fi"
    lab.space.commit({"tests/check.sh": f"{pull}\n"})
    lab.begin()
    lab.space.write({"../home/pull": ""})
    lab.space.iloop("check", "lab")
    result = lab.costs(90)
    assert result["status"] == "paused"
    assert "notes.txt" in result["reason"]
