"""The only code that imports Ray. It runs as a process of its own, perhaps on another Python.

Ray ends a driver that loses its cluster, takes over signals, and cannot be interrupted while it
connects. Here none of that can harm a run.

Each connection to the gateway's socket is a lease: one Ray actor, on a node that Ray picks, which
is killed if the connection breaks. The first message asks for resources, each later one is a call
that the gateway passes on unread, and an empty one says that the work is done.
"""

from __future__ import annotations

import json
import os
import platform
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

import ray

_POLL_SECONDS = 0.2
_SECONDS_SPARE = 5
_SECONDS_WITH_NO_NODE = float(os.environ.get("ILOOP_NODE_SECONDS", 120))


class Worker:
    """Ray sends this class to a node, where iloop's package arrives with the job."""

    def arrive(self, ray_folders: list[str]) -> dict[str, str]:
        from iloop.evaluate.cluster.node import Node

        self._node = Node(ray_folders)
        node_id = ray.get_runtime_context().get_node_id()
        return {"id": node_id, "name": f"{os.uname().nodename} ({node_id[:6]})"}

    def call(self, request: bytes) -> bytes:
        return self._node.answer(request)


@dataclass(eq=False)
class Placed:
    actor: Any
    node: dict[str, str]


class NoNode(Exception):
    pass


# Actors whose lease has just ended. All the leases of a run ask for the same resources.
_spares: list[Placed] = []
_spares_lock = threading.Lock()


def main(settings: dict[str, Any]) -> None:
    print(f"Ray {ray.__version__} on Python {platform.python_version()}", flush=True)
    options: dict[str, Any] = {}
    if settings["address"] == "local":
        options["include_dashboard"] = False
    ray.init(
        settings["address"],
        runtime_env={"py_modules": settings["packages"]},
        log_to_driver=False,
        logging_level="error",
        **options,
    )
    actor_class = ray.remote(Worker)
    with Listener(settings["socket"], backlog=64) as listener:
        # The socket's own file is there a moment before it takes connections.
        Path(settings["ready"]).touch()
        while True:
            lease = (listener.accept(), actor_class, settings["ray_folders"])
            threading.Thread(target=_serve, args=lease, daemon=True).start()


def _serve(connection: Connection, actor_class: Any, ray_folders: list[str]) -> None:
    with connection, suppress(EOFError, OSError):
        wanted = json.loads(connection.recv_bytes())
        if not wanted:
            _send(connection, nodes=[node["Resources"] for node in _nodes([])])
            return
        placed = None
        try:
            placed = _take_spare(wanted) or _place(connection, actor_class, wanted, ray_folders)
            _send(connection, **placed.node)
            while request := connection.recv_bytes():
                answer = placed.actor.call.remote(request)
                while not _is_ready(connection, answer):
                    pass
                connection.send_bytes(ray.get(answer))
            if _hand_on(placed):
                placed = None
        except NoNode:
            _send(connection, no_node=True)
        except ray.exceptions.RayError as error:
            _send(connection, lost=str(error))
        finally:
            if placed:
                ray.kill(placed.actor)


def _hand_on(placed: Placed) -> bool:
    """Starting an actor takes seconds, so offer this one for a while. Says if it was taken."""
    with _spares_lock:
        _spares.append(placed)
    time.sleep(_SECONDS_SPARE)
    with _spares_lock:
        if placed not in _spares:
            return True
        _spares.remove(placed)
    return False


def _take_spare(wanted: dict[str, Any]) -> Placed | None:
    with _spares_lock:
        for spare in _spares:
            if spare.node["id"] not in wanted["avoid"]:
                _spares.remove(spare)
                # A copy, which `_hand_on` cannot mistake for its own if it is offered again.
                return Placed(spare.actor, spare.node)
    return None


def _create(actor_class: Any, wanted: dict[str, Any]) -> Any:
    options = {"num_cpus": wanted["CPU"], "num_gpus": wanted["GPU"]}
    if wanted["avoid"]:
        options["label_selector"] = {"ray.io/node-id": f"!in({','.join(wanted['avoid'])})"}
    # Comparisons on one node disturb each other.
    return actor_class.options(scheduling_strategy="SPREAD", **options).remote()


def _place(
    connection: Connection, actor_class: Any, wanted: dict[str, Any], ray_folders: list[str]
) -> Placed:
    with ExitStack() as unless_placed:
        actor = _create(actor_class, wanted)
        unless_placed.callback(ray.kill, actor)
        arrival = actor.arrive.remote(ray_folders)
        seen_at = time.monotonic()
        while not _is_ready(connection, arrival):
            if spare := _take_spare(wanted):
                return spare
            # Ray would wait for ever for a node that the cluster no longer has.
            if any(_fits(node["Resources"], wanted) for node in _nodes(wanted["avoid"])):
                seen_at = time.monotonic()
            elif wanted["avoid"] or time.monotonic() - seen_at > _SECONDS_WITH_NO_NODE:
                raise NoNode
        placed = Placed(actor, ray.get(arrival))
        unless_placed.pop_all()
        return placed


def _nodes(avoid: list[str]) -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in avoid]


def _fits(resources: dict[str, float], wanted: dict[str, Any]) -> bool:
    return all(resources.get(kind, 0) >= wanted[kind] for kind in ("CPU", "GPU"))


def _is_ready(connection: Connection, answer: Any) -> bool:
    if connection.poll():  # While it waits for an answer, the other end can only have hung up.
        raise EOFError
    return bool(ray.wait([answer], timeout=_POLL_SECONDS)[0])


def _send(connection: Connection, **fields: Any) -> None:
    connection.send_bytes(json.dumps(fields).encode())


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
