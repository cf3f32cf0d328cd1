"""The user saves the state file or the task file at the very moment that iloop reads it."""

import os
import time

import pytest

from iloop.loop import control, step
from iloop.loop.state import lifecycle, statefile
from iloop.loop.task import checklist
from iloop.optimize import cleaning
from iloop.record import locks
from iloop.record.project import Project
from iloop.system import clock

# What Vim and `sed -i.bak` do, but slowly and often enough for iloop's polls to fall into the gap.
SLOW_SAVES = """
file=.claude/iloop.local.md
[ -e $file ] || exit 1
for _ in 1 2 3 4 5; do
    mv $file $file~
    sleep 0.1
    sed 's/^Old task/New task/' $file~ >$file
done
exit 1
"""


class Editor:
    """It works while iloop sleeps, on a clock that only those sleeps move."""

    def __init__(self, monkeypatch, empties):
        self._empties = empties
        self._now = time.time()
        self._steps = []
        self.waited = 0
        monkeypatch.setattr(time, "time", lambda: self._now + self.waited)
        monkeypatch.setattr(clock, "now", lambda: self.waited)
        monkeypatch.setattr(time, "sleep", self._sleep)

    def save(self, path, times=1, gap=0.2):
        """Each save begins as the one before ends, so the file is whole only after the last."""
        content = path.read_bytes()
        self.remove(path)
        self._steps = [(self.waited + gap * n, lambda: self.remove(path)) for n in range(1, times)]
        self._steps.append((self.waited + gap * times, lambda: path.write_bytes(content)))

    def remove(self, path):
        path.unlink(missing_ok=True)
        if self._empties:
            path.touch()
        os.utime(path if self._empties else path.parent, (time.time(), time.time()))

    def _sleep(self, seconds):
        self.waited += seconds
        while self._steps and self._steps[0][0] <= self.waited:
            self._steps.pop(0)[1]()


@pytest.fixture
def project(repo, session, monkeypatch):
    session.start("x")
    monkeypatch.setenv("XDG_STATE_HOME", str(repo.home / ".local/state"))
    return Project(repo.root)


@pytest.fixture(params=["moved away", "emptied"])
def editor(request, project, monkeypatch):
    return Editor(monkeypatch, empties=request.param == "emptied")


def test_a_loop_goes_on_when_its_file_is_saved_during_a_check(repo, session):
    repo.write({"check.sh": SLOW_SAVES})
    repo.clock.stop()
    session.start("Old task --until 'sh check.sh'")
    assert session.stop().told
    assert (repo.state["active"], repo.state["iteration"]) == (True, 2)
    assert repo.read(".claude/iloop.local.md").endswith("\nNew task\n")


@pytest.mark.parametrize("times", [1, 30])
def test_saves_are_neither_a_cancel_nor_damage(repo, project, editor, times):
    loop = statefile.load(project)
    editor.save(repo.state_file, times)
    assert statefile.load(project) == loop
    editor.save(repo.state_file, times)
    with locks.state(project):
        assert lifecycle.end_if_removed(project) is None


@pytest.mark.parametrize("times", [1, 30])
def test_saves_stop_no_command(repo, project, editor, times):
    cancelled = step.cancellation(project, statefile.load(project))
    editor.save(repo.state_file, times)
    assert not cancelled()


def test_a_save_does_not_hide_the_loop_from_a_cancel(repo, project, editor):
    editor.save(repo.state_file)
    control.cancel(project)
    assert [row["reason"] for row in repo.rows("end")] == ["cancelled"]
    assert not repo.state_file.exists()


def test_a_save_does_not_offer_the_loops_snapshots_for_cleaning(repo, project, editor):
    assert project.paths.loop_versions.exists()
    editor.save(repo.state_file)
    assert cleaning.removable(project, None) == []


def test_a_save_loses_no_item_of_the_task_file(repo, editor):
    repo.write({"TODO.md": "- [ ] one\n- [x] two\n"})
    editor.save(repo.root / "TODO.md")
    assert [item.is_ticked for item in checklist.read_items(repo.root / "TODO.md")] == [False, True]


def test_a_removal_counts_once_the_folder_is_at_rest(repo, project, monkeypatch):
    editor = Editor(monkeypatch, empties=False)
    editor.remove(repo.state_file)
    assert statefile.load(project) is None
    assert editor.waited == pytest.approx(1, abs=0.1)
    assert statefile.load(project) is None
    assert editor.waited == pytest.approx(1, abs=0.1)


def test_a_folder_that_never_rests_does_not_hold_up_a_removal_for_ever(repo, project, monkeypatch):
    editor = Editor(monkeypatch, empties=False)
    editor.save(repo.state_file, times=1000)
    assert statefile.load(project) is None
    assert editor.waited < 15
