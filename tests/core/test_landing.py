"""`iloop land` adds exactly the keeps that make up today's best, and nothing else."""

import re
import shutil

import pytest

from iloop.record.project import Project
from iloop.tree import objects
from iloop.tree.merge import Conflict
from iloop.tree.objects import FileEntry
from iloop.tree.repository import Repository
from tests.harness.lab import Lab, picture
from tests.harness.user import Workspace

LINES = "".join(f"line {number}\n" for number in range(20))


def subjects(repo, revision="HEAD"):
    return repo.git("log", "--format=%s", revision).splitlines()


def keep(lab, cost, files=None):
    result = lab.step({"src/cost.txt": f"{cost}\n", **(files or {})}, message=f"to {cost}")
    assert result["status"] == "keep", result
    return result


def land(repo, *flags):
    return repo.iloop("land", *flags, check=True).stdout


def everything(repo):
    asked = ("rev-parse HEAD", "ls-files --stage", "for-each-ref")
    return picture(repo.root), [repo.git(*question.split()) for question in asked]


@pytest.fixture(scope="module")
def original_with_two_keeps(tmp_path_factory, originals):
    top = tmp_path_factory.mktemp("two-keeps")
    lab = Lab(Workspace(shutil.copytree(originals / "lab", top / "project"), top / "home"))
    lab.begin()
    keep(lab, 90)
    keep(lab, 80)
    return lab.space.root


@pytest.fixture
def two_keeps(repo, begun, original_with_two_keeps):
    shutil.rmtree(repo.root)
    shutil.copytree(original_with_two_keeps, repo.root)
    repo.git("update-index", "-q", "--refresh")
    return begun


def test_landing_is_suggested_only_while_a_keep_has_not_landed(repo, two_keeps):
    def suggested():
        summary = repo.iloop("check", check=True).stdout
        repo.iloop("report", check=True)
        return "Land it" in summary, "Land it" in repo.read(".iloop/lab/report.html")

    assert suggested() == (True, True)
    land(repo, "--squash")
    assert suggested() == (False, False)
    keep(two_keeps, 70)
    assert suggested() == (True, True)


def test_each_keep_is_a_commit_and_lands_once(repo, two_keeps, screen):
    earlier = subjects(repo)
    assert land(repo) == screen
    assert subjects(repo) == ["to 80", "to 90", *earlier]
    assert repo.git("status", "--porcelain") == ""
    landed = everything(repo)
    assert land(repo) == screen
    assert everything(repo) == landed
    keep(two_keeps, 70)
    land(repo)
    assert subjects(repo) == ["to 70", "to 80", "to 90", *earlier]


def test_squash_makes_one_commit_and_a_dry_run_none(repo, two_keeps, screen):
    before = everything(repo)
    assert land(repo, "--dry-run") == screen
    assert everything(repo) == before
    land(repo, "--squash")
    assert subjects(repo)[:2] == ["make it cheaper", "work"]
    body = repo.git("log", "-1", "--format=%b")
    assert re.search(r"to 90.*10\.0%", body)
    assert body == screen
    assert repo.git("show", "HEAD:src/cost.txt") == "80"


def test_the_users_commit_on_the_branch_stays_there(repo, two_keeps, screen):
    repo.git("worktree", "add", "-q", "../review", "iloop/lab")
    repo.run("sh", "-c", "cd ../review; git commit -q --amend -m 'my words'", check=True)
    repo.git("worktree", "remove", "../review")
    keep(two_keeps, 70)
    assert land(repo) == screen
    assert "my words" in subjects(repo, "iloop/lab")
    assert subjects(repo)[:3] == ["to 70", "to 80", "to 90"]


def test_a_commit_that_was_reset_away_stays_away(repo, lab):
    repo.commit({"secret.env": "KEY=1\n"})
    lab.begin()
    keep(lab, 90)
    repo.git("reset", "-q", "HEAD~")
    land(repo)
    assert "secret.env" not in repo.git("log", "--name-only")


@pytest.mark.parametrize(
    ("mine", "landed"),
    [
        (LINES, LINES),
        (LINES.replace("line 2\n", "fast 2\n"), LINES.replace("line 2\n", "fast 2\n")),
        (LINES.replace("line 2\n", "my own way\n"), LINES),
        (
            LINES.replace("line 2\nline 3", "fast 2\nmine").replace("line 15", "fast 15"),
            LINES.replace("line 2\n", "fast 2\n").replace("line 15", "fast 15"),
        ),
    ],
    ids=["undone", "half undone", "rewritten", "built on"],
)
def test_only_what_the_user_left_of_a_keep_lands(repo, lab, mine, landed):
    repo.commit({"src/lib.py": LINES})
    lab.begin()
    keep(
        lab, 90, {"src/lib.py": LINES.replace("line 2\n", "fast 2\n").replace("line 15", "fast 15")}
    )
    repo.write({"src/lib.py": mine})
    lab.begin()
    land(repo)
    assert repo.git("show", "HEAD:src/lib.py") + "\n" == landed
    assert repo.read("src/lib.py") == mine


def test_a_rejected_keep_is_neither_landed_nor_left_on_the_branch(repo, begun, screen):
    keep(begun, 90, {"src/hack.py": "hack\n"})
    repo.iloop("restore", "baseline", check=True)
    assert begun.begin().stdout == screen
    keep(begun, 95)
    assert subjects(repo, "iloop/lab")[:2] == ["to 95", "work"]
    assert land(repo) == screen
    assert subjects(repo)[:2] == ["to 95", "work"]
    assert not repo.exists("src/hack.py")


def test_a_keep_that_was_undone_by_mistake_can_be_restored(repo, two_keeps):
    repo.git("stash", "-q")
    assert "iloop restore 2 lab" in two_keeps.begin().stdout
    repo.iloop("restore", "2", check=True)
    assert two_keeps.cost == "80"


def test_a_keep_that_was_landed_and_reverted_stays_reverted(repo, two_keeps):
    land(repo)
    repo.git("revert", "--no-edit", "HEAD")
    before = everything(repo)
    land(repo)
    assert everything(repo) == before


@pytest.mark.parametrize("command", [["commit", "-qam", "by hand"], ["add", "src"]])
def test_keeps_that_were_committed_or_staged_by_hand(repo, two_keeps, command):
    repo.git(*command)
    keep(two_keeps, 70)
    land(repo)
    assert repo.git("show", "HEAD:src/cost.txt") == "70"
    assert repo.git("status", "--porcelain") == ""
    assert ("to 90" in subjects(repo)) == (command[0] == "add")


@pytest.mark.parametrize("command", ["merge other", "rebase other", "cherry-pick other"])
def test_nothing_is_landed_or_judged_in_the_middle_of_a_git_operation(repo, lab, screen, command):
    repo.git("checkout", "-qb", "other")
    repo.commit({"src/lib.py": "theirs\n"})
    repo.git("checkout", "-q", "main")
    repo.commit({"src/lib.py": "ours\n"})
    lab.begin()
    keep(lab, 90)
    repo.git("stash", "-q")
    assert repo.run("git", *command.split()).returncode
    before = everything(repo)
    refused = repo.iloop("land")
    assert (refused.returncode, command.split()[0] in refused.stderr) == (1, True)
    assert refused.stderr == screen
    assert lab.step()["status"] == "paused"
    assert everything(repo) == before


def test_a_cherry_pick_is_seen_where_references_are_no_files(repo, lab):
    if repo.run("git", "refs", "migrate", "--ref-format=reftable").returncode:
        pytest.skip("this git has no reftable")
    repo.git("checkout", "-qb", "other")
    repo.commit({"notes": "theirs\n"})
    repo.git("checkout", "-q", "main")
    repo.commit({"notes": "ours\n"})
    lab.begin()
    keep(lab, 90)
    repo.run("git", "cherry-pick", "other")
    repo.git("add", "notes")
    refused = repo.iloop("land")
    assert (refused.returncode, "cherry-pick" in refused.stderr) == (1, True)


def test_a_clash_changes_nothing(repo, two_keeps, screen):
    repo.commit({"src/cost.txt": "55\n"})
    before = everything(repo)
    refused = repo.iloop("land")
    assert (refused.returncode, "src/cost.txt" in refused.stderr) == (1, True)
    assert refused.stderr == screen
    assert everything(repo) == before


def test_files_that_lack_the_keeps_are_saved_and_updated(repo, lab, screen):
    repo.commit({"src/lib.py": LINES, ".gitignore": "*.log\n"})
    lab.begin()
    keep(lab, 90, {"src/lib.py": LINES.replace("line 2\n", "fast\n"), "src/new": "new\n"})
    repo.git("stash", "-qu")
    repo.write({"src/lib.py": f"{LINES}mine\n", "src/new/notes.log": "ignored"})
    said = land(repo)
    assert repo.git("status", "--porcelain") == " M src/lib.py"
    assert "+mine" in repo.git("diff") and "fast" not in repo.git("diff")
    assert "iloop restore 20" in said and "src/new/notes.log" in said
    assert said == screen
    assert [path.read_text() for path in repo.root.glob(".git/iloop/aside/*/src/new/*")] == [
        "ignored"
    ]


@pytest.mark.parametrize("in_repository", ["\r\n", "\n"])
def test_line_ends_are_stored_as_git_add_stores_them(repo, lab, in_repository):
    repo.commit({"src/lib.py": LINES.replace("\n", in_repository)})
    repo.git("config", "core.autocrlf", "true")
    repo.write({"src/lib.py": LINES.replace("\n", "\r\n")})
    lab.begin()
    kept = LINES.replace("line 2\n", "fast\n")
    assert "commit" in keep(lab, 90, {"src/lib.py": kept.replace("\n", "\r\n")})
    land(repo)
    stored = repo.run("sh", "-c", "git show HEAD:src/lib.py | wc -c").stdout
    assert int(stored) == len(kept.replace("\n", in_repository))
    assert repo.git("diff", "HEAD") == ""


def test_filters_and_mode_settings_apply(repo, lab):
    repo.commit({"src/shout.sh": "tr a-z A-Z\n", ".gitattributes": "*.up filter=shout\n"})
    repo.git("config", "filter.shout.clean", "sh src/shout.sh")
    repo.git("config", "core.fileMode", "false")
    lab.begin()
    (repo.root / "src/cost.txt").chmod(0o755)
    keep(lab, 90, {"src/a.up": "quiet\n"})
    land(repo)
    assert repo.git("show", "HEAD:src/a.up") == "QUIET"
    assert repo.git("ls-tree", "HEAD", "src/cost.txt").startswith("100644")


def test_a_sparse_checkout_stays_sparse(repo, lab):
    repo.commit({"src/far/a.py": "a\n", "docs/b.md": "b\n"})
    lab.begin()
    keep(lab, 90, {"src/far/a.py": "faster\n"})
    repo.git("stash", "-q")
    repo.git("sparse-checkout", "set", "--no-cone", "/*", "!/docs/", "!/src/far/")
    land(repo)
    assert repo.git("show", "HEAD:src/far/a.py") == "faster"
    assert repo.git("show", "HEAD:docs/b.md") == "b"
    assert not repo.exists("src/far")
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_commits_are_signed_if_the_users_are(repo, two_keeps):
    key = repo.home / "key"
    repo.git("config", "commit.gpgSign", "true")
    repo.git("config", "gpg.format", "ssh")
    repo.git("config", "user.signingKey", str(key))
    before = everything(repo)
    assert repo.iloop("land").returncode == 1
    assert everything(repo) == before
    repo.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key, check=True)
    land(repo)
    assert all("gpgsig" in repo.git("cat-file", "commit", each) for each in ("HEAD", "HEAD~"))


def test_landing_needs_neither_the_branch_nor_the_snapshots(repo, two_keeps):
    repo.git("branch", "-D", "iloop/lab")
    repo.iloop("clean", "--yes", check=True)
    two_keeps.begin()
    keep(two_keeps, 70)
    repo.iloop("clean", "--yes", check=True)
    repo.git("stash", "-q")
    land(repo)
    assert subjects(repo)[:4] == ["to 70", "to 80", "to 90", "work"]
    assert two_keeps.cost == "70"


def test_a_new_file_outside_edit_is_kept_only_if_it_is_needed(repo, lab, screen):
    repo.commit({"src/check.inc": ""})
    lab.begin("--gate", "cat src/*.inc | sh")
    new = {"helper.sh": ". ./deep.sh\n", "deep.sh": "true\n", "notes.md": "mine", "todo": "mine"}
    assert lab.step({**new, "src/cost.txt": "120\n"})["status"] == "discard"
    result = keep(lab, 90, {"src/check.inc": ". ./helper.sh # see the notes\n"})
    assert result["reason"] == screen
    assert result["missing"] == ["notes.md", "todo"]
    lab.begin("--gate", "cat src/*.inc | sh -e")
    assert land(repo) == screen
    assert {"deep.sh", "helper.sh"} <= set(repo.git("ls-files").split())
    assert repo.git("status", "--porcelain") == "?? notes.md\n?? todo"
    assert {name: repo.read(name) for name in new} == new


@pytest.mark.parametrize(
    "build", ["cp src/deps src/lock", "cmp -s src/deps src/lock || cp src/deps src/lock"]
)
def test_a_lock_file_that_the_build_writes_goes_with_the_experiment(repo, lab, build):
    repo.commit({"src/deps": "a\n", "src/lock": "a\n", "build.sh": build})
    lab.begin("--build", "sh build.sh")
    assert lab.step({"src/cost.txt": "120\n", "src/deps": "b\n"})["status"] == "discard"
    assert repo.read("src/lock") == "a\n"
    keep(lab, 90, {"src/deps": "c\n"})
    land(repo)
    assert repo.git("show", "HEAD:src/lock") == "c"
    assert repo.git("status", "--porcelain") == ""


def test_what_no_commit_can_hold_is_named(repo, lab):
    repo.commit({".gitignore": "local.cfg\n"})
    repo.write({"local.cfg": "a\n", "src/nested/file": "a\n"})
    repo.run("sh", "-c", "cd src/nested; git init -q; git add .; git commit -qm x", check=True)
    lab.begin("--edit", "local.cfg")
    result = keep(lab, 90, {"local.cfg": "b\n", "src/nested/file": "b\n"})
    assert result["missing"] == ["local.cfg", "src/nested/file"]
    said = land(repo)
    assert "local.cfg" in said and "src/nested/file" in said
    assert repo.git("diff", "--name-only", "HEAD~", "HEAD") == "src/cost.txt"


def test_a_keep_committed_by_hand_beneath_one_that_was_landed(repo, begun):
    keep(begun, 90)
    repo.git("commit", "-qam", "by hand")
    keep(begun, 80)
    land(repo)
    keep(begun, 70)
    land(repo)
    assert subjects(repo)[:4] == ["to 70", "to 80", "by hand", "work"]


@pytest.mark.parametrize("most_arguments", [1000, 0])
@pytest.mark.parametrize(
    "changed",
    [
        {"a/b/deep": "new", "a/tab\there": "odd", "new/er/[x]*": "odd"},
        {"a/b/deep": None},
        {"a/b/deep": None, "a/b": "a file where a folder was"},
        {"top": None, "top/inner": "a folder where a file was"},
        {"a/b/deep": None, "a/other": None, "a.txt": None, "top": None},
    ],
)
def test_a_commit_has_the_tree_that_git_add_makes(repo, monkeypatch, changed, most_arguments):
    monkeypatch.setattr(objects, "MOST_ARGUMENTS", most_arguments)
    repo.git("rm", "-rq", "--ignore-unmatch", ".")
    repo.commit(dict.fromkeys(["a/b/deep", "a/other", "a.txt", "top"], "old"))
    repository = Repository(Project(repo.root))
    entries = {
        path: content and FileEntry(0o100644, repository.write(content.encode()))
        for path, content in changed.items()
    }

    commit = repository.commit("HEAD", entries, "a keep", sign=False)

    for path in [path for path, content in changed.items() if not content]:
        repo.git("rm", "-q", path)
    repo.write({path: content for path, content in changed.items() if content})
    repo.git("add", "-A")
    assert repo.git("rev-parse", f"{commit}^{{tree}}") == repo.git("write-tree")


@pytest.mark.parametrize("path", ["a", "top/inner"])
def test_a_commit_drops_no_file_to_make_room(repo, path):
    repo.commit({"a/other": "old", "top": "old"})
    repository = Repository(Project(repo.root))
    entries = {path: FileEntry(0o100644, repository.write(b"new"))}

    with pytest.raises(Conflict, match=path.partition("/")[0]):
        repository.commit("HEAD", entries, "a keep", sign=False)
