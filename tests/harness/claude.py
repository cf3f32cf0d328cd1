"""The real Claude Code program, from npm, cut off from every account and setting."""

import json
import os
import subprocess
from dataclasses import dataclass

from filelock import FileLock

from tests.harness.environment import CHECKOUT, TOOLS, bare_environment

PINNED, OLDEST = "2.1.358", "2.1.233"
DUMMY_KEY = "sk-ant-dummy-key-for-a-scripted-model"


def program(version=PINNED):
    pattern = "node_modules/@anthropic-ai/claude-code-*/claude"
    return from_npm(f"@anthropic-ai/claude-code@{version}", TOOLS / f"claude-{version}", pattern)


def from_npm(package, folder, pattern):
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "install.lock"):
        if not any(folder.glob(pattern)):
            install = ["npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit"]
            subprocess.run([*install, package], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return min(folder.glob(pattern))


@dataclass
class Conversation:
    """What one headless run printed."""

    exit_code: int
    events: list

    @property
    def session(self):
        return self.events[-1]["session_id"]

    @property
    def shown(self):
        """All that the host put before the user, the model's own words aside."""
        notices = [e.get("content") for e in self.events if e["type"] == "system"]
        results = [e.get("result") for e in self.events if e["type"] == "result"]
        return "\n".join(text for text in notices + results if isinstance(text, str))


class Claude:
    def __init__(self, project, home, model, version=PINNED):
        self.project, self.home, self.model = project, home, model
        self.program = program(version)
        self.flags = ["--plugin-dir", str(CHECKOUT)]
        self.permissions = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
        self.env = {
            **bare_environment(home),
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "ANTHROPIC_BASE_URL": model.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
        }

    def subscribe(self):
        """Only a subscription has usage limits. The host then asks after its account, so this is
        for tests that are `offline`."""
        del self.env["ANTHROPIC_API_KEY"]
        self.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-dummy"

    def put_on_path(self, workspace):
        folder = self.home / "bin"
        folder.mkdir()
        (folder / "claude").symlink_to(self.program)
        path = f"{folder}{os.pathsep}{self.env['PATH']}"
        workspace.env.update(self.env, PATH=path, ILOOP_RETRY_SECONDS="0.2")

    def start(self, *arguments):
        return subprocess.Popen(
            [self.program, *arguments],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def begin(self, prompt, *flags):
        output = ["--output-format", "stream-json", "--verbose"]
        return self.start("-p", prompt, *self.flags, *self.permissions, *output, *flags)

    def ask(self, prompt, *flags):
        return self.finish(self.begin(prompt, *flags))

    def finish(self, process):
        lines = _output(process).split("\n")
        events = [json.loads(line) for line in lines if line.startswith("{")]
        assert events, lines
        return Conversation(process.returncode, events)

    def manage(self, *arguments):
        process = self.start(*arguments)
        output = _output(process)
        assert process.returncode == 0, output
        return output


def _output(process):
    try:
        return process.communicate(timeout=240)[0]
    finally:
        process.kill()
