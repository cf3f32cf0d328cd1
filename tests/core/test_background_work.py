"""When `iloop run` gives up waiting for the background work that the host reports."""

import json
import os

from iloop.agents.headless import BackgroundWatch, Stream
from iloop.system import clock
from iloop.system.process import processes


def test_the_end_of_one_task_starts_the_wait_for_the_others_afresh(tmp_path, monkeypatch):
    log = tmp_path / "stream.jsonl"
    now = [0]
    monkeypatch.setattr(clock, "now", lambda: now[0])
    monkeypatch.setattr(processes, "activity_below", lambda _: processes.Activity(0.0, 1))
    watch = BackgroundWatch(Stream(log), longest_idle=5)

    def host_reports(*names):
        tasks = [{"task_type": "local_bash", "description": name} for name in names]
        changed = {"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}
        with log.open("a") as file:
            print(json.dumps({"type": "result"}), json.dumps(changed), sep="\n", file=file)

    def is_over_after_two_seconds():
        now[0] += 2
        return watch.is_over(os.getpid())

    host_reports("server", "build")
    assert [is_over_after_two_seconds() for _ in range(3)] == [False] * 3
    host_reports("server")
    assert [is_over_after_two_seconds() for _ in range(4)] == [False, False, False, True]
    assert watch.given_up == ["server"]
