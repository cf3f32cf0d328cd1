"""What a Stop costs, in bare interpreter starts, through the command line in hooks.json."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from tests.harness.environment import CHECKOUT
from tests.harness.install import index_settings
from tests.harness.user import Session, Workspace

RUNS = 60
PYTHON = os.path.realpath(sys.executable)
HOOKS = json.loads((CHECKOUT / "hooks/hooks.json").read_text())["hooks"]
STOP = ["/bin/sh", "-c", HOOKS["Stop"][0]["hooks"][0]["command"]]


def timed(command, env=None, stdin=subprocess.DEVNULL):
    """Seconds, peak memory in MB, and the output."""
    started = time.perf_counter()
    process = subprocess.Popen(command, env=env, stdin=stdin, stdout=subprocess.PIPE)
    output = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - started, peak, output


def stopper(scratch, name, megabytes=None, changed_files=0):
    space = Workspace(scratch / name, scratch / "home")
    del space.env["ILOOP_PYTHON"]  # As installed: the launcher's own cache.
    space.env.update(index_settings())
    space.git("init", "-q")
    space.commit({f"src/module{number}.py": "" for number in range(100)})
    session, prompt = Session(space), ""
    if megabytes is not None:
        for _ in range(megabytes * 10):
            session.record("assistant", "x" * 100_000)
        prompt = session.start("get CI green --max-iterations 0 --max-stalls 0").told
    env = {**space.env, "CLAUDE_PROJECT_DIR": str(space.root), "CLAUDE_PLUGIN_ROOT": str(CHECKOUT)}
    event = {"session_id": session.id, "transcript_path": str(session.transcript)}
    event_file = scratch / f"{name}.json"
    event_file.write_text(json.dumps({**event, "last_assistant_message": "Working."}))

    def stop():
        nonlocal prompt
        space.write({f"src/module{n}.py": f"# {uuid.uuid4()}\n" for n in range(changed_files)})
        session.record("user", prompt)
        with session.transcript.open("a") as file:
            call = {"id": "m", "usage": {}, "content": [{"type": "tool_use"}]}
            file.write(json.dumps({"type": "assistant", "message": call}) + "\n")
        with event_file.open() as stdin:
            seconds, peak, output = timed(STOP, env, stdin)
        if megabytes is not None:
            prompt = json.loads(output)["hookSpecificOutput"]["additionalContext"]
        return seconds, peak

    return stop


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        cases = {
            "bare interpreter": lambda: timed([PYTHON, "-I", "-S", "-c", "pass"])[:2],
            "Stop, no loop": stopper(scratch, "idle"),
            "Stop, plain loop": stopper(scratch, "plain", 0),
            "Stop, ten files changed": stopper(scratch, "changed", 0, changed_files=10),
            "Stop, 100 MB transcript": stopper(scratch, "long", 100),
            "Stop, 1 GB transcript": stopper(scratch, "longer", 1000),
        }
        rounds = [{name: run() for name, run in cases.items()} for _ in range(RUNS)]
    medians = {name: statistics.median(each[name][0] for each in rounds) for name in cases}
    print("| Case | Median ms | Bare starts |\n|---|---|---|")
    for name, seconds in medians.items():
        print(f"| {name} | {seconds * 1000:.1f} | {seconds / medians['bare interpreter']:.2f} |")
    peak = max(megabytes for each in rounds for _, megabytes in each.values())
    print(f"\nPeak memory: at most {peak:.0f} MB")


if __name__ == "__main__":
    main()
