"""Which task loop or campaign a command is about, and reaching earlier ones by name."""

import os

from tests.harness.lab import FLAGS, TYPED
from tests.harness.user import DONE


def finish_task(repo, session, task, files):
    session.start(task)
    repo.write(files)
    return session.stop(DONE).shown


def test_an_earlier_task_can_be_had_after_a_second_has_run(repo, session, screen):
    ending = finish_task(repo, session, "Write it!", {"first.txt": "one\n"})
    finish_task(repo, session, "Write it!", {"first.txt": "two\n", "second.txt": ""})
    assert "diff write-it" in ending
    assert repo.iloop("status").stdout == screen

    assert "second.txt" in repo.iloop("log").stdout
    assert repo.iloop("log", "write-it-2").stdout == repo.iloop("log").stdout
    for command in (["diff"], ["show", "1"]):
        patch = repo.iloop(*command, "write-it", check=True).stdout
        assert ("+one" in patch, "second.txt" in patch) == (True, False)

    repo.iloop("restore", "1", "write-it", check=True)
    assert (repo.read("first.txt"), repo.exists("second.txt")) == ("one\n", True)

    unknown = repo.iloop("log", "wirte-it")
    assert (unknown.returncode, "write-it-2" in unknown.stderr) == (1, True)


def test_an_earlier_task_is_not_restored_beneath_a_running_one(repo, session):
    finish_task(repo, session, "first", {"first.txt": ""})
    session.start("second")
    assert repo.iloop("restore", "baseline", "first").returncode == 1
    assert repo.exists("first.txt")


def test_the_live_task_comes_before_a_campaign_in_another_work_tree(repo, lab, session):
    repo.git("worktree", "add", "-q", "--detach", "../away")
    away = repo.root.parent / "away"
    repo.iloop("optimize", "less", *FLAGS, cwd=away, check=True)
    session.start("write the notes")
    repo.write({"notes.txt": "the task's work\n"})
    session.stop()

    (away / "src/cost.txt").write_text("90\n")
    repo.iloop("step", cwd=away, check=True)
    assert "+the task's work" in repo.iloop("diff").stdout
    session.command("cancel")
    assert "+the task's work" in repo.iloop("diff").stdout


def test_the_live_campaign_comes_before_one_that_was_worked_on_since(repo, lab, session):
    session.command("optimize", TYPED)
    repo.write({"src/cost.txt": "90\n"})
    session.stop("<experiment>the live one</experiment>")
    session.command("pause")
    lab.begin("--name", "other")
    assert "the live one" in repo.iloop("log").stdout


def test_what_was_last_worked_on_does_not_depend_on_any_files_time(repo, begun, session):
    finish_task(repo, session, "a task", {"task.txt": ""})
    journal = repo.root / ".git/iloop/campaigns/lab/journal.jsonl"
    os.utime(journal, (2**32, 2**32))
    assert "task.txt" in repo.iloop("log").stdout

    begun.costs(90, message="an experiment")
    os.utime(journal, (1, 1))
    assert "an experiment" in repo.iloop("log").stdout
