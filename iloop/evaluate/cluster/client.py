"""Connecting to a Ray cluster through the gateway, and leasing its nodes."""

from __future__ import annotations

import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pathspec

from iloop.system import clock, dependencies, files, places, text
from iloop.system.errors import Cancelled, IloopError, Problem
from iloop.system.process import processes

LOCAL = "local"
_AUTOMATIC = "auto"
_GATEWAY = Path(__file__).with_name("gateway.py")
_POLL_SECONDS = 0.1
_SECONDS_TO_REACH = 10
_SECONDS_TO_START = 120
_ATTEMPTS = 4
# Followed by a file and a command, this runs the command with all its output added to the file.
_INTO_LOG = ("sh", "-c", 'exec "$@" >>"$0" 2>&1')
_HAS_RAY = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('ray'))"
_VERSIONS = re.compile(r"Ray: (\S+)\s+Python: (\S+)")
_OWN_VERSIONS = re.compile(r"(?m)^Ray \S+ on Python \S+")
_NO_ANSWER = re.compile(r"Failed to connect to GCS at address (\S+) within")
# The error depends on when the server died, but its traceback is always from this file.
_NO_CLIENT_SERVER = "ray/util/client/server/proxier.py"
_NONE_RUNNING = "Could not find any running Ray instance"


class NodeLost(Exception):
    """The node, or iloop's process on it, died. That says nothing of the version that it ran."""


class ClusterLost(IloopError):
    """No node can be had any more, so the run has to pause."""


class _ClientServerDied(IloopError):
    """The head forks a server for each `ray://` client, and a race in gRPC sometimes kills it."""


@dataclass(order=True)
class Resources:
    """What a node has, or what Ray reserves for one comparison."""

    gpus: float
    cpus: float

    def fit(self, node: Resources) -> bool:
        return node.cpus >= self.cpus and node.gpus >= self.gpus

    def __str__(self) -> str:
        return f"--cpus {self.cpus:g} --gpus {self.gpus:g}"


class Lease:
    """A process on one node. Leaving its `with` block ends all that it runs there."""

    def __init__(self, connection: Connection, cancelled: Callable[[], bool]) -> None:
        self._connection = connection
        self._cancelled = cancelled
        self.node_id = ""
        self.node_name = "a node"

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of `node.Node` there. What it raises is raised here."""
        answer = self._exchange(pickle.dumps((method, arguments)))
        if answer.startswith(b"{"):  # The gateway answers in JSON, and a node with a pickle.
            raise self._loss(json.loads(answer))
        result, failure = pickle.loads(answer)
        if not failure:
            return result
        kind, args, fields = failure
        error = kind.__new__(kind)
        error.args = args
        vars(error).update(fields)
        raise error

    def ask_gateway(self, **fields: Any) -> Any:
        answer = json.loads(self._exchange(json.dumps(fields).encode()))
        if "lost" in answer:
            raise self._loss(answer)
        return answer

    def _exchange(self, request: bytes) -> bytes:
        try:
            self._connection.send_bytes(request)
            while not self._connection.poll(_POLL_SECONDS):
                if self._cancelled():
                    raise Cancelled
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            raise ClusterLost(Problem.RAY_LOST) from None

    def _loss(self, answer: dict[str, str]) -> NodeLost:
        last_words = text.plain(answer["lost"]).strip().splitlines()[-1:]
        return NodeLost(f"{self.node_name} was lost ({text.one_line(''.join(last_words), 160)})")


class Cluster:
    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path

    def nodes(self) -> list[Resources]:
        """The resources of each node that is alive."""
        with self._connection() as connection:
            nodes = Lease(connection, lambda: False).ask_gateway()["nodes"]
        return [Resources(node.get("GPU", 0), node.get("CPU", 0)) for node in nodes]

    @contextmanager
    def lease(
        self, resources: Resources, avoid: list[str], cancelled: Callable[[], bool]
    ) -> Iterator[Lease]:
        """Waits until Ray has room on a node other than those to avoid."""
        with self._connection() as connection:
            lease = Lease(connection, cancelled)
            node = lease.ask_gateway(CPU=resources.cpus, GPU=resources.gpus, avoid=avoid)
            if "no_node" in node:
                raise ClusterLost(Problem.NO_NODE_LEFT, wanted=resources)
            lease.node_id = node["id"]
            lease.node_name = node["name"]
            yield lease
            with suppress(OSError):
                connection.send_bytes(b"")

    def _connection(self) -> Connection:
        try:
            return Client(self._socket_path)
        except OSError:
            raise ClusterLost(Problem.RAY_LOST) from None


@contextmanager
def connect(address: str, log: Path, say: Callable[[str], None]) -> Iterator[Cluster]:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            with _gateway(address, log) as cluster:
                yield cluster
            return
        except _ClientServerDied as error:
            failure = str(error)
        say(f"Ray's head could not start a server for iloop (attempt {attempt} of {_ATTEMPTS}).")
    raise IloopError(Problem.NO_RAY_SERVER, why=failure)


@contextmanager
def _gateway(address: str, log: Path) -> Iterator[Cluster]:
    """If iloop is killed, the gateway goes too, and Ray then ends its actors."""
    _require_reachable(address)
    python, ray_folders = _python_with_ray()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="iloop-")))
        socket_path = folder / "gateway"
        ready = folder / "ready"
        settings = {
            "address": address,
            "socket": str(socket_path),
            "ready": str(ready),
            "packages": _packages(folder / "packages"),
            "ray_folders": ray_folders,
        }
        # Ray puts the script's folder on every worker's path, so that must hold nothing else.
        script = shutil.copy(_GATEWAY, folder / "iloop_gateway.py")
        command = [*_INTO_LOG, str(log), python, str(script), json.dumps(settings)]
        env = _environment(address, ray_folders)
        files.write(log, "", durable=False)
        process = stack.enter_context(processes.supervised(command, folder, env))
        deadline = clock.now() + _SECONDS_TO_START
        while not ready.exists():
            if clock.now() > deadline:
                raise IloopError(Problem.RAY_TIMED_OUT, address=address, log=log)
            if process.poll() is not None:
                raise _why_not_connected(address, python, log)
            # `auto` may have led Ray to the address that a dead cluster left behind.
            if address == _AUTOMATIC and (silent := _NO_ANSWER.search(_printed(log))):
                _require_reachable(silent[1])
            time.sleep(_POLL_SECONDS)
        yield Cluster(str(socket_path))


def _require_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    if address in (LOCAL, _AUTOMATIC):
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        place = (parts.hostname, parts.port)
    except ValueError:
        raise IloopError(Problem.BAD_RAY_ADDRESS) from None
    if parts.scheme not in ("", "ray") or not (place[0] and place[1]):
        raise IloopError(Problem.BAD_RAY_ADDRESS)
    try:
        socket.create_connection((place[0], place[1]), _SECONDS_TO_REACH).close()
    except OSError as error:
        why = error.strerror or error
        raise IloopError(Problem.NO_RAY_THERE, address=address, why=why) from None


def _python_with_ray() -> tuple[str, list[str]]:
    """A Python, and the folders that it needs on its path. The user's own matches their cluster."""
    env = processes.user_environment()
    for python in filter(None, [shutil.which("python3"), sys.executable]):
        asked = subprocess.run([python, "-c", _HAS_RAY], cwd="/", env=env, capture_output=True)
        if not asked.returncode:
            return python, []
    dependencies.require("ray")
    found = PathFinder.find_spec("ray")
    assert found and found.origin
    return sys.executable, [str(Path(found.origin).parents[1])]


def _packages(folder: Path) -> list[str]:
    """Copies, since Ray leaves out of a package whatever a .gitignore above it names."""
    sources = [places.PACKAGE, Path(pathspec.__file__).parent]
    unwanted = shutil.ignore_patterns("__pycache__")
    return [str(shutil.copytree(each, folder / each.name, ignore=unwanted)) for each in sources]


def _environment(address: str, ray_folders: list[str]) -> dict[str, str]:
    env = processes.user_environment()
    env["RAY_USAGE_STATS_ENABLED"] = "0"
    # Under `uv run`, Ray would send the current folder and have every node run uv on it.
    env["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    if ray_folders:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [*ray_folders, env.get("PYTHONPATH")]))
    if address == LOCAL:
        # Ray then keeps to loopback, and tries no public address to learn its own.
        env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # Or a measurement would give way to every proposer.
        env.setdefault("RAY_worker_niceness", "0")
    return env


def _printed(log: Path) -> str:
    return text.plain(log.read_text("utf-8", "replace")).strip()


def _why_not_connected(address: str, python: str, log: Path) -> IloopError:
    printed = _printed(log)
    if _NONE_RUNNING in printed:
        return IloopError(Problem.NO_RAY_HERE)
    if len(versions := _VERSIONS.findall(printed)) >= 2:
        theirs, ours = (f"Ray {ray} on Python {version}" for ray, version in versions[-2:])
        return IloopError(Problem.RAY_VERSIONS_DIFFER, theirs=theirs, python=python, ours=ours)
    why = text.one_line("".join(printed.splitlines()[-1:]), 600).rstrip(".")
    advice = ""
    if (used := _OWN_VERSIONS.search(printed)) and address != LOCAL:
        advice = f"{python} has {used[0]}. Check that the cluster has the same, and its token."
    kind = _ClientServerDied if _NO_CLIENT_SERVER in printed else IloopError
    return kind(
        Problem.RAY_REFUSED, text.lines(advice, f"Details: {log}"), address=address, why=why
    )
