"""A program in a real terminal, on a tmux server of its own."""

import json
import shlex
import shutil
import subprocess
import time
import uuid

from tests.harness.claude import DUMMY_KEY


def wait_for(condition, seconds=60, explain=str):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.05)
    return result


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

    def expect(self, text, seconds=60):
        wanted = " ".join(text.split())
        wait_for(lambda: wanted in " ".join(self.screen.split()), seconds, lambda: self.screen)

    def press(self, key):
        self._run("send-keys", key)

    def type(self, text):
        self._run("send-keys", "-l", text)
        self.expect(text[-20:])
        time.sleep(0.4)  # Enter right behind the text would be taken for part of a paste.
        self.press("Enter")

    def paste(self, typed, pasted):
        self._run("send-keys", "-l", typed)
        self.expect(typed)
        self._run("set-buffer", pasted)
        self._run("paste-buffer", "-p")
        self.expect("Pasted text")
        time.sleep(0.4)
        self.press("Enter")

    def close(self):
        self._run("kill-server")


def interactive(claude, *flags):
    settings = {
        "hasCompletedOnboarding": True,
        "projects": {str(claude.project): {"hasTrustDialogAccepted": True}},
        "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
    }
    (claude.home / ".claude.json").write_text(json.dumps(settings))
    command = [claude.program, *claude.flags, *claude.permissions, *flags]
    terminal = Terminal(command, claude.project, claude.env)
    terminal.expect("accept edits on" if "acceptEdits" in command else "manual mode on")
    return terminal
