"""Running a command under the limits of Claude Code's sandbox, with Anthropic's own runtime.

Hooks run outside that sandbox, and so would the model's code whenever a check runs it.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from iloop.system import claude_settings, dependencies, git
from iloop.system.claude_settings import Source
from iloop.system.errors import IloopError, Problem
from iloop.system.stored import Json

RUNTIME = "@anthropic-ai/sandbox-runtime@0.0.78"
# Claude Code hides these unless its settings say otherwise.
_CREDENTIALS = (
    ".aws",
    ".azure",
    ".claude/.credentials.json",
    ".config/gcloud",
    ".gnupg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
)
_PASSED_ON = ("enableWeakerNestedSandbox", "enableWeakerNetworkIsolation")
_NETWORK_PASSED_ON = ("allowLocalBinding", "allowAllUnixSockets", "httpProxyPort", "socksProxyPort")


def is_inside() -> bool:
    """Whether this process is in the sandbox already, as one of Claude's Bash tool is."""
    return bool(os.environ.get("SANDBOX_RUNTIME"))


def find(top: Path, root: Path) -> Sandbox | None:
    """The sandbox that the settings of this project turn on, if they do."""
    sources = claude_settings.read(top, root)
    for source in sources:
        if '"sandbox"' in source.unreadable:
            raise IloopError(Problem.SANDBOX_UNKNOWN, file=source.path)
    sandbox = Sandbox(top, sources)
    return sandbox if sandbox.last("enabled") and not is_inside() else None


class Sandbox:
    def __init__(self, top: Path, sources: list[Source]) -> None:
        self._sources = sources
        # The model can write programs into the project, so none of those may build the sandbox.
        folders = filter(os.path.isabs, os.get_exec_path())
        self._path = os.pathsep.join(it for it in folders if not Path(it).is_relative_to(top))

    def last(self, *keys: str) -> Any:
        """The value of a setting under `sandbox`."""
        values = [_at(source.values, "sandbox", *keys) for source in self._sources]
        return next((value for value in reversed(values) if value is not None), None)

    @property
    def allows_any_command(self) -> bool:
        """Whether the user's rules do, with no exception that could mean iloop."""
        rules = {
            kind: [rule for _, rule in self._each("permissions", kind)]
            for kind in ("allow", "ask", "deny")
        }
        everything = {"Bash", "Bash(*)"}
        is_excepted = any(it in everything or "iloop" in it for it in rules["ask"] + rules["deny"])
        return not (is_excepted or everything.isdisjoint(rules["allow"]))

    def require_runtime(self) -> list[str]:
        """The command that starts the runtime, which is installed if need be."""
        needed = ["node"] if sys.platform == "darwin" else ["node", "bwrap", "socat"]
        if missing := [name for name in needed if not self._which(name)]:
            raise IloopError(Problem.SANDBOX_FAILS, why=f"it needs {' and '.join(missing)}.")
        if installed := self._which("srt"):
            return [installed]
        try:
            folder = dependencies.from_npm(RUNTIME, self._path)
        except IloopError as error:
            raise IloopError(Problem.SANDBOX_FAILS, why=error) from None
        return [str(folder / "node_modules/.bin/srt")]

    def wrap(
        self, command: list[str], folder: Path, env: dict[str, str], scratch: Path
    ) -> tuple[list[str], dict[str, str]]:
        """The command and the environment to start in their place. It may write to `scratch`."""
        temporary = env.get("TMPDIR")
        if not temporary or temporary == os.environ.get("TMPDIR"):
            temporary = str(scratch)
        policy = scratch / "sandbox.json"
        policy.write_text(json.dumps(self._policy(folder, [str(scratch), temporary])))

        as_given = [f"{name}={env[name]}" for name in ("PATH", "NODE_OPTIONS") if name in env]
        inner = ["env", *as_given, f"TMPDIR={temporary}", *command]
        outer = [*self.require_runtime(), "--settings", str(policy), "-c", shlex.join(inner)]
        return outer, {**env, "PATH": self._path, "NODE_OPTIONS": ""}

    def _which(self, program: str) -> str | None:
        return shutil.which(program, path=self._path)

    def _policy(self, folder: Path, temporary: list[str]) -> Json:
        found = git.locate(folder)
        ours = [folder / ".claude", claude_settings.config_folder()]
        ours += [found.top / ".git", found.git_dir] if found else []
        hidden = [Path.home() / path for path in _CREDENTIALS]
        writable = [*self._paths("allowWrite"), *self._rules("allow", "Edit", folder)]
        writable += [
            _resolve(path, source.base)
            for source, path in self._each("permissions", "additionalDirectories")
        ]
        for source, entry in self._each("sandbox", "credentials", "files"):
            hidden.append(Path(_resolve(entry["path"], source.base)))
        variables = self._each("sandbox", "credentials", "envVars")
        policy = {key: True for key in _PASSED_ON if self.last(key)}
        return {
            **policy,
            "filesystem": {
                "allowWrite": [str(folder), *temporary, *writable],
                "denyWrite": [
                    *map(str, ours),
                    *self._paths("denyWrite"),
                    *self._rules("deny", "Edit", folder),
                ],
                "denyRead": [
                    *(str(path) for path in hidden if path.exists()),
                    *self._paths("denyRead"),
                    *self._rules("deny", "Read", folder),
                ],
                "allowRead": self._paths("allowRead"),
            },
            "network": self._network(),
            "credentials": {
                "envVars": [{"name": it["name"], "mode": "deny"} for _, it in variables]
            },
            "ripgrep": self._ripgrep(),
        }

    def _network(self) -> Json:
        def domains(key: str, kind: str, *, only_managed: bool) -> list[str]:
            listed = list(self._each("sandbox", "network", key))
            for source, rule in self._each("permissions", kind):
                listed += [(source, it) for it in re.findall(r"^WebFetch\(domain:(.+)\)$", rule)]
            return [domain for source, domain in listed if source.is_managed or not only_managed]

        only_managed = bool(self.last("network", "allowManagedDomainsOnly"))
        return {
            "allowedDomains": domains("allowedDomains", "allow", only_managed=only_managed),
            "deniedDomains": domains("deniedDomains", "deny", only_managed=False),
            "allowUnixSockets": [
                it for _, it in self._each("sandbox", "network", "allowUnixSockets")
            ],
            **{key: it for key in _NETWORK_PASSED_ON if (it := self.last("network", key))},
        }

    def _ripgrep(self) -> Json:
        """The runtime needs it on Linux, and Claude Code has it built in."""
        host = f"/proc/{os.environ.get('CLAUDE_PID')}/exe"
        claude = os.path.realpath(host) if os.path.exists(host) else self._which("claude")
        if self._which("rg") or not claude:
            return {"command": "rg"}
        return {"command": claude, "argv0": "rg"}

    def _each(self, *keys: str) -> Iterator[tuple[Source, Any]]:
        """The lists of all sources add up."""
        for source in self._sources:
            for item in _at(source.values, *keys) or []:
                yield source, item

    def _paths(self, key: str) -> list[str]:
        listed = self._each("sandbox", "filesystem", key)
        return [_resolve(path, source.base) for source, path in listed]

    def _rules(self, kind: str, tool: str, folder: Path) -> Iterator[str]:
        """The paths of permission rules. There, `//` is the root and `/` the settings' folder."""
        for source, rule in self._each("permissions", kind):
            for path in re.findall(rf"^{tool}\((.+)\)$", rule):
                if path.startswith("/"):
                    yield _resolve(path[1:], source.base)
                else:
                    yield _resolve(path, folder)


def _resolve(path: str, base: Path) -> str:
    return os.path.normpath(base / os.path.expanduser(re.sub("^//", "/", path)))


def _at(values: Any, *keys: str) -> Any:
    for key in keys:
        values = values.get(key) if isinstance(values, dict) else None
    return values
