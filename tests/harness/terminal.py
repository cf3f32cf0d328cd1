"""A program in a real terminal, on a tmux server of its own."""

import json
import re
import shlex
import shutil
import subprocess
import time
import uuid
from pathlib import Path

from tests.harness.claude import DUMMY_KEY

# Only a test that fails waits this long.
_PATIENCE = 120


def wait_for(condition, seconds=_PATIENCE, explain=str, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(every)
    return result


def ending(space):
    """Waits for a loop to end. Returns the reason, and how many iterations it took."""
    row = wait_for(lambda: not space.state_file.exists() and space.rows("end"))[-1]
    return row["reason"], row["iteration"]


def _holds(shown, text):
    return " ".join(text.split()) in " ".join(shown.split())


class Terminal:
    def __init__(self, command, cwd, env, size=(200, 150)):
        assert shutil.which("tmux"), "these tests need tmux"
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-L", f"iloop-{uuid.uuid4().hex[:8]}"]
        env = {**env, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        line = shlex.join(["env", "-i", *(f"{k}={v}" for k, v in env.items()), *map(str, command)])
        width, height = map(str, size)
        self._run("new-session", "-d", "-x", width, "-y", height, "-c", cwd, f"{line}; sleep 600")

    def _run(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], encoding="utf-8")

    @property
    def screen(self):
        return self._run("capture-pane", "-p", "-J", "-S", "-")

    @property
    def coloured_screen(self):
        return self._run("capture-pane", "-p", "-e")

    def record(self, path):
        """From now on, copy all that the program sends to its terminal, escape sequences too."""
        self._run("pipe-pane", f"cat >{shlex.quote(str(path))}")

    def _watch(self, condition, seconds=_PATIENCE):
        wait_for(lambda: condition(self.screen), seconds, lambda: self.screen, every=0.15)

    def expect(self, text, seconds=_PATIENCE):
        self._watch(lambda screen: _holds(screen, text), seconds)

    def expect_ending(self, space):
        """As `ending`, once the user has been shown why."""
        result = ending(space)
        self.expect(space.rows("end")[-1]["why"])
        return result

    def expect_idle(self):
        """Waits for the end of Claude Code's turn, hooks and all."""
        self._watch(lambda screen: "esc to interrupt" not in screen)

    def press(self, key):
        self._run("send-keys", key)

    def type(self, text):
        self._run("send-keys", "-l", text)
        self._submit(text[-20:])

    def type_mid_turn(self, text, space):
        """Returns once Claude Code has queued the text where the loop's hooks can see it."""
        transcript = Path(space.state["seat"]["transcript"])
        self.type(text)
        wait_for(lambda: transcript.exists() and b'"enqueue"' in transcript.read_bytes())

    def paste(self, typed, pasted):
        self._run("send-keys", "-l", typed)
        self.expect(typed)
        self._run("set-buffer", pasted)
        self._run("paste-buffer", "-p")
        self._submit("Pasted text")

    def _submit(self, text):
        self._watch(lambda screen: _holds(_input_box(screen), text))
        time.sleep(0.4)  # Enter right behind the text would be taken for part of a paste.
        self.press("Enter")

    def close(self):
        self._run("kill-server")


def _input_box(screen):
    """What stands between Claude Code's last two rules. The same words may well stand above."""
    parts = re.split(r"─{20,}", screen)
    return parts[-2] if len(parts) > 2 else screen


def interactive(claude, *flags, **window):
    settings = {
        "hasCompletedOnboarding": True,
        "projects": {str(claude.project): {"hasTrustDialogAccepted": True}},
        "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
    }
    (claude.home / ".claude.json").write_text(json.dumps(settings))
    command = [claude.program, *claude.flags, *claude.permissions, *flags]
    terminal = Terminal(command, claude.project, claude.env, **window)
    terminal.expect("accept edits on" if "acceptEdits" in command else "manual mode on")
    return terminal
