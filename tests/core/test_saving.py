"""The user saves the state file or the task file at the very moment that iloop reads it."""

import os
import threading

import pytest

from iloop.loop import statefile, step, stopping
from iloop.loop.task import taskfile
from iloop.record import locks
from iloop.record.project import Project
from iloop.system import files

# What Vim and `sed -i.bak` do, but slowly and often enough for iloop's polls to fall into the gap.
SLOW_SAVES = """
file=.claude/iloop.local.md
[ -e $file ] || exit 1
for _ in 1 2 3 4 5 6 7 8 9 10; do
    mv $file $file~
    sleep 0.1
    sed 's/^Old task/New task/' $file~ >$file
done
exit 1
"""


@pytest.fixture(params=["moved away", "emptied"])
def begin_save(request, monkeypatch):
    """Leave a file as an editor does halfway through saving it, and finish a moment later."""
    monkeypatch.setattr(files, "_LONGEST_SAVE", 60)
    timers = []

    def begin(path):
        content = path.read_bytes()
        path.unlink()
        if request.param == "emptied":
            path.touch()
        timers.append(threading.Timer(0.2, path.write_bytes, [content]))
        timers[-1].start()

    yield begin
    for timer in timers:
        timer.join()


def test_a_loop_goes_on_when_its_file_is_saved_during_a_check(repo, session):
    repo.write({"check.sh": SLOW_SAVES})
    session.start("Old task --until 'sh check.sh'")
    assert "iteration 2 of 20" in session.stop().told
    assert repo.read(".claude/iloop.local.md").endswith("\nNew task\n")


def test_a_save_is_neither_a_cancel_nor_damage(repo, session, begin_save):
    session.start("x")
    project = Project(repo.root)
    loop = statefile.load(project)
    begin_save(repo.state_file)
    assert statefile.load(project) == loop
    begin_save(repo.state_file)
    with locks.state(project) as lock:
        assert stopping.end_if_removed(lock) is None


def test_a_save_stops_no_command(repo, session, begin_save):
    session.start("x")
    project = Project(repo.root)
    cancelled = step.cancellation(project, statefile.load(project))
    begin_save(repo.state_file)
    assert not cancelled()


def test_a_save_loses_no_item_of_the_task_file(repo, begin_save):
    repo.write({"TODO.md": "- [ ] one\n- [x] two\n"})
    begin_save(repo.root / "TODO.md")
    assert taskfile.describe(taskfile.read_items(repo.root / "TODO.md")) == "1/2 items"


def test_a_file_removed_long_ago_is_not_waited_for(repo, session, monkeypatch):
    session.start("x")
    repo.state_file.unlink()
    os.utime(repo.state_file.parent, (0, 0))
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waited"))
    assert statefile.load(Project(repo.root)) is None
