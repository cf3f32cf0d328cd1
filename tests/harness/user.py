"""A user's project, terminal and hook events, on real git and real processes."""

import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import yaml

from iloop.record.project import Project
from tests.harness import environment, network, preloaded
from tests.harness.environment import CHECKOUT, bare_environment
from tests.harness.scripted_machine import Clock

DONE = "<promise>LOOP_DONE</promise>"


class Workspace:
    may_preload = False
    """Whether commands that are waited for may skip Python's start-up. See `preloaded`."""

    def __init__(self, root, home):
        self.root, self.home = root, home
        self.env = bare_environment(home)
        self.plugin = CHECKOUT
        self.prefix = []
        self.clock = Clock(home)
        self.state_file = root / ".claude/iloop.local.md"
        for folder in (root, home):
            folder.mkdir(parents=True, exist_ok=True)
        (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")

    def use_extras(self):
        """Give iloop the optional libraries, matplotlib among them."""
        self.env["ILOOP_PYTHON"] = environment.python_for_iloop(sys.executable)

    def as_another_user(self):
        """Root keeps only the right to read everything, which it needs to reach its Python."""
        rights = ["--inh-caps", "+dac_read_search", "--ambient-caps", "+dac_read_search"]
        self.prefix = ["setpriv", "--reuid", "12345", "--regid", "12345", "--clear-groups", *rights]

    def run(self, *command, cwd=None, feed="", check=False, **env):
        done = subprocess.run(
            [str(part) for part in (*self.prefix, *command)],
            cwd=cwd or self.root,
            env={**self.env, **env},
            input=feed,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def git(self, *arguments):
        return self.run("git", *arguments, check=True).stdout.rstrip("\n")

    def iloop(self, *arguments, cwd=None, feed="", check=False, **env):
        env = {**self.env, **env}
        if not self.can_preload(env):
            launcher = self.plugin / "bin/iloop"
            return self.run("sh", launcher, *arguments, cwd=cwd, feed=feed, check=check, **env)
        done = preloaded.run(arguments, cwd or self.root, env, feed)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def follow_the_way_back(self, told, **options):
        """Run the last command that the user was given for getting files back."""
        command = re.findall(r"back: (?:cd \S+ && )?\S*iloop (.*)", told)[-1].split()
        return self.iloop(*command, check=True, **options).stdout

    def can_preload(self, env):
        """Not for a test of how iloop starts, nor where the process must be set up as ours is."""
        is_usual = self.plugin == CHECKOUT and not (self.prefix or network.is_isolated)
        return self.may_preload and is_usual and preloaded.suits(env)

    def spawn(self, *arguments, **env):
        command = ["sh", str(self.plugin / "bin/iloop"), *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        return subprocess.Popen(command, cwd=self.root, env={**self.env, **env}, **pipes)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def exists(self, name):
        return (self.root / name).exists()

    def commit(self, files):
        self.write(files)
        self.git("add", "-f", "--", *files)
        self.git("commit", "-qm", "work")

    @property
    def state(self):
        return yaml.safe_load(self.state_file.read_text("utf-8").split("\n---\n")[0])

    def edit_state(self, old, new):
        content = self.state_file.read_text("utf-8")
        assert old in content
        self.state_file.write_text(content.replace(old, new, 1), "utf-8")

    @property
    def status(self):
        return json.loads(self.iloop("status", "--json", check=True).stdout)

    def rows(self, *types, campaign=None):
        """The rows of these types in the loops' journal, or in a campaign's."""
        folder = f"campaigns/{campaign.replace('/', '+')}" if campaign else "loops/*"
        record = Project(self.root).paths.record
        journals = record.glob(f"{folder}/journal.jsonl")
        rows = [json.loads(line) for each in journals for line in each.read_bytes().splitlines()]
        return [row for row in rows if row["type"] in types]


class Answer:
    """A hook's reply: what the user is shown, and what the model is told."""

    def __init__(self, output):
        self.fields = json.loads(output) if output.strip() else {}
        shown = (self.fields.get(key, "") for key in ("systemMessage", "stopReason", "reason"))
        self.shown = "".join(shown)
        specific = self.fields.get("hookSpecificOutput", {})
        self.told = specific.get("additionalContext", "")
        self.denied = specific.get("permissionDecisionReason", "")


class Session:
    """Sends the hooks what Claude Code would, for cases that need exact timing or bad input."""

    def __init__(self, workspace):
        self.workspace, self.id = workspace, str(uuid.uuid4())
        self.transcript = workspace.home / f"{self.id}.jsonl"

    def _event(self, fields):
        event = {"session_id": self.id, "prompt_id": "p", "cwd": str(self.workspace.root)}
        return json.dumps({**event, "transcript_path": str(self.transcript), **fields})

    @property
    def _env(self):
        space = self.workspace
        places = {"CLAUDE_PROJECT_DIR": str(space.root), "CLAUDE_PLUGIN_ROOT": str(space.plugin)}
        return {**space.env, **places}

    def begin(self, hook, **fields):
        space = self.workspace
        event_file = space.home / f"event-{uuid.uuid4().hex}"
        event_file.write_text(self._event(fields))
        with event_file.open() as stdin:
            return subprocess.Popen(
                ["/bin/sh", str(space.plugin / "hooks/guard"), hook],
                cwd=space.root,
                env=self._env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
            )

    def finish(self, process):
        output, errors = process.communicate(timeout=300)
        assert (process.returncode, errors) == (0, "")
        return Answer(output)

    def send(self, hook, **fields):
        space = self.workspace
        if not space.can_preload(self._env):
            return self.finish(self.begin(hook, **fields))
        # The real guard decides whether the hook has work. If so, `false` stands in for Python.
        event = self._event(fields)
        env = {**self._env, "ILOOP_PYTHON": "false"}
        done = space.run("/bin/sh", space.plugin / "hooks/guard", hook, feed=event, **env)
        if (done.returncode, done.stderr) == (1, ""):
            env = {"CLAUDE_PID": str(os.getpid()), **self._env}
            done = preloaded.run(["hook", hook], space.root, env, event)
        assert (done.returncode, done.stderr) == (0, "")
        return Answer(done.stdout)

    def command(self, name, arguments=""):
        return self.send("command", command_name=f"iloop:{name}", command_args=arguments)

    def start(self, arguments):
        return self.command("iloop", arguments)

    def stop(self, reply=None, **fields):
        reply = f"working {uuid.uuid4()}" if reply is None else reply
        return self.send("stop", last_assistant_message=reply, **fields)

    def edit(self, name):
        return self.send("edit", tool_input={"file_path": str(self.workspace.root / name)})

    def record(self, role, text):
        message = {"id": uuid.uuid4().hex, "content": [{"type": "text", "text": text}]}
        message["usage"] = {"input_tokens": 7, "output_tokens": 3}
        with self.transcript.open("a") as file:
            file.write(json.dumps({"type": role, "message": message}) + "\n")


def is_running(pid_file):
    pid = Path(pid_file).read_text().strip()
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")
