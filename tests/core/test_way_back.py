"""A task loop's snapshots: diff, show, restore, the trend and the report."""

import re

import pytest

from iloop import prompts
from tests.harness.lab import picture
from tests.harness.shop import QUICK_CHECK, suite
from tests.harness.user import DONE, Session


def failing(count):
    return suite(failed=count, passed=9 - count)


def script(count):
    return failing(count)["result"]


@pytest.fixture
def shop(repo):
    """Three of nine tests fail. The clock stands still, since tables show each round's time."""
    repo.commit(failing(3))
    repo.clock.stop()
    return repo


@pytest.fixture
def worsened(shop, session):
    """A loop whose second iteration was its best."""
    shop.write({"README.md": "My own edit.\n", "draft.txt": "My own file.\n"})
    session.start(f"mend the shop --verify '{QUICK_CHECK}'")
    for count in (2, 1, 7):
        shop.write(failing(count))
        answer = session.stop(f"Now {count} <b>fail</b>.")
    return answer


def test_the_trend_is_heard_and_shown(shop, worsened, screen):
    assert "2, 1, 7" in worsened.told
    assert prompts.GO_BACK in worsened.told
    assert worsened.told == screen
    assert "2, 1, 7" in shop.run("head", "-8", shop.state_file).stdout
    for command in ("status", "log", "report"):
        shown = shop.iloop(command, check=True).stdout
        assert "2, 1, 7" in shown
        assert shown == screen(name=command)
    assert shop.read("result") == script(7)


def test_diff_show_and_restore(shop, session, worsened, screen):
    diff = shop.iloop("diff", check=True).stdout
    assert f"-{script(3)}+{script(7)}" in diff
    assert "My own" not in diff
    shown = shop.iloop("show", "2", check=True).stdout
    assert "Now 1" in shown and f"-{script(2)}+{script(1)}" in shown
    assert shown == screen
    for which, count in (("best", 1), ("3", 7), ("baseline", 3)):
        assert shop.iloop("restore", which, check=True).stdout == screen(name=which)
        assert shop.read("result") == script(count)
    assert shop.git("status", "--porcelain") == " M README.md\n?? draft.txt"
    refused = shop.iloop("restore", "9")
    assert (refused.returncode, refused.stderr) == (1, screen)
    assert "2, 1, 7, 3" in session.stop().told


def test_the_report(shop, session, worsened, screen):
    session.command("cancel")
    said = shop.iloop("report", check=True).stdout
    page = shop.read(re.search(r"\S+\.html", said)[0])
    assert re.search(r"\+7 failed", page)
    assert ("\\u003cb>fail" in page, "<b>fail" in page) == (True, False)
    markdown = session.command("report", "--format markdown").shown
    for part in ("## mend the shop", "suite.sh", "| 3 |"):
        assert part in markdown
    assert markdown == screen
    assert "result" in shop.git("status", "--porcelain")
    assert "iloop" not in shop.git("status", "--porcelain")


def test_losing_tests_is_never_the_best(shop, session):
    session.start(f"x --verify '{QUICK_CHECK}'")
    shop.write(failing(1))
    session.stop()
    shop.write(suite(skipped=9))
    assert "1, 9" in session.stop().told
    shop.iloop("restore", "best", check=True)
    assert shop.read("result") == script(1)


def test_a_check_that_counts_no_tests_runs_only_on_a_promise(repo, session):
    session.start("x --verify 'echo >>../runs; false'")
    repo.write({"a": ""})
    session.stop()
    assert repo.read("../runs") == "\n"


WRECKAGE = [
    "git checkout -q . && git clean -fdq",
    "git stash -uq",
    "echo more >>kept.txt && git add -A && git commit -qm all && git reset -q --hard HEAD~2",
    "git mv kept.txt moved.txt && rm -r lib && echo >lib && git commit -qam moved",
    "chmod +x kept.txt && ln -s nowhere link && mkdir gone.txt && echo >gone.txt/inner",
    "echo changed >lib/crlf.txt && : >.gitignore",
    "echo changed >nested/inner.txt && git -C nested commit -qam changed",
]


@pytest.mark.parametrize("wreck", WRECKAGE)
@pytest.mark.parametrize("subfolder", [False, True])
def test_the_start_comes_back_exactly(repo, wreck, subfolder):
    repo.commit({".gitattributes": "crlf.txt eol=crlf\n", ".gitignore": ".env\n", "app/a": ""})
    repo.commit({"kept.txt": "1\n", "edited.txt": "1\n", "gone.txt": "", "lib/crlf.txt": "a\r\n"})
    repo.write({"nested/inner.txt": "1\n"})
    repo.run("sh", "-c", "git init -q && git add . && git commit -qm 1", cwd=repo.root / "nested")
    repo.write({"edited.txt": "mine\n", "new é.bin": b"\0\xff", ".env": "secret"})
    (repo.root / "gone.txt").unlink()
    before = picture(repo.root)
    top = repo.root
    if subfolder:
        repo.root = top / "app"
    session = Session(repo)
    session.start("x")
    repo.run("sh", "-c", wreck, cwd=top, check=True)
    session.stop()
    head = repo.git("rev-parse", "HEAD")
    assert picture(top) != before
    repo.iloop("restore", "baseline", check=True)
    assert picture(top) == before
    assert repo.git("rev-parse", "HEAD") == head


def test_outside_git(folder):
    folder.write({"a.txt": "1\n"})
    session = Session(folder)
    session.start("x")
    folder.write({"a.txt": "2\n", "b.txt": "new\n"})
    shown = session.stop(DONE).shown
    assert "a.txt" in shown and "b.txt" in shown
    folder.iloop("restore", "baseline", check=True)
    assert (folder.read("a.txt"), folder.exists("b.txt")) == ("1\n", False)


def test_later_work_is_left_alone_and_what_is_replaced_can_be_had_back(repo, session, screen):
    session.start("x")
    repo.write({"README.md": "the model's\n"})
    session.stop()
    repo.write({"unfinished.txt": "the model's\n"})
    assert "unfinished.txt" in session.command("cancel").shown
    repo.write({"later.txt": "mine\n", "README.md": "the model's, and mine\n"})
    said = repo.iloop("restore", "baseline", check=True).stdout
    assert "later.txt" in said
    assert said == screen
    assert repo.git("status", "--porcelain") == "?? later.txt"
    repo.follow_the_way_back(said)
    assert repo.read("README.md") == "the model's, and mine\n"


def test_what_the_user_wrote_during_a_pause_is_left_alone(repo, session, screen):
    session.start("x")
    repo.write({"README.md": "the model's\n", "made.txt": ""})
    session.stop("<loop-pause>a key</loop-pause>")
    repo.write({"README.md": "the model's, and mine\n", "thesis.txt": "mine\n"})
    session.send("prompt", prompt="here it is")
    said = repo.iloop("restore", "baseline", check=True).stdout
    assert "made.txt" in said
    assert said == screen
    assert repo.git("status", "--porcelain") == "?? thesis.txt"


def test_the_start_is_from_before_a_check_that_rewrites_files(repo, session):
    repo.write({"README.md": "my draft\n"})
    session.start("x --verify 'echo formatted >README.md'")
    repo.iloop("restore", "baseline", check=True)
    assert repo.read("README.md") == "my draft\n"


def test_no_best_is_guessed(shop, session, screen):
    session.start("x --verify false")
    shop.write(failing(1))
    session.stop()
    refused = shop.iloop("restore", "best")
    assert (refused.returncode, refused.stderr) == (1, screen)


def test_checks_that_are_bound_late_do_not_bend_the_trend(shop, session, screen):
    session.start("x")
    shop.write(failing(1))
    shop.iloop("verify", QUICK_CHECK, check=True)
    shop.write(failing(2))
    assert prompts.GO_BACK not in session.stop().told
    assert shop.state["status"] == screen
    shop.iloop("verify", "echo '1 failed in 0.01s'; false", check=True)
    shop.write(failing(7))
    assert "2, 7" in session.stop().told
    shop.iloop("restore", "best", check=True)
    assert shop.read("result") == script(2)


def test_a_piped_diff_applies(repo, session):
    repo.commit({"dos.txt": "a\r\n"})
    session.start("x")
    repo.write({"dos.txt": "b\r\n", "image.bin": b"\0\1"})
    repo.run("sh", "-c", f"sh {repo.plugin}/bin/iloop diff | git apply -R", check=True)
    assert repo.git("status", "--porcelain") == ""


def test_what_is_too_much_to_save_is_said_and_never_touched(repo, session, screen):
    repo.run("truncate", "-s", "600M", "data.bin", check=True)
    started = session.start("x").shown
    repo.run("truncate", "-s", "1", "data.bin", check=True)
    for said in (started, repo.iloop("restore", "baseline").stdout):
        assert "data.bin" in said
        assert said == screen
    assert repo.exists("data.bin")


def test_clean_frees_the_snapshots(repo, session, screen):
    session.start("x")
    repo.write({"README.md": "changed\n"})
    session.stop(DONE)
    repo.iloop("clean", "--yes", check=True)
    refused = repo.iloop("restore", "baseline")
    assert (refused.returncode, refused.stderr) == (1, screen)
    assert repo.iloop("show", "1", check=True).stdout == screen
    session.start("y")
    repo.write({"new.txt": ""})
    shown = session.stop(DONE).shown
    assert "new.txt" in shown and "README.md" not in shown


def test_the_diff_of_a_campaign(repo, begun):
    begun.costs(90)
    begun.costs(95)
    assert "-100\n+90\n" in repo.iloop("diff", check=True).stdout


def test_an_iteration_whose_check_prints_no_counts_is_shown_as_passed(repo, session):
    session.start("x --verify true")
    session.stop(DONE)
    assert repo.iloop("show", "1", check=True).stdout.splitlines()[0].endswith(": passed")
