"""A real Ray cluster of several nodes on this machine, with pretended GPUs.

Start it only where the network is loopback alone: Ray tries a public address to learn its own.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

from tests.harness.environment import CHECKOUT
from tests.harness.terminal import wait_for

QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
_PATIENCE = 300
_CLIENT_PORT = 10001
CLIENT_ADDRESS = f"ray://127.0.0.1:{_CLIENT_PORT}"


class Cluster:
    """Each node has the variables that are given for it, and NODE with its number.

    The nodes share no cache, and do not see the `hidden` folder. The head runs no experiment.
    """

    def __init__(self, space, *nodes, hidden=None, client=False):
        self._scratch = tempfile.mkdtemp(prefix="ray")  # Sockets need a short path.
        command = [sys.executable, "-m", __name__, json.dumps([nodes, client])]
        if hidden:
            hide = f'mount -t tmpfs none {shlex.quote(str(hidden))} && exec "$@"'
            command = ["unshare", "-m", "sh", "-c", hide, "sh", *command]
        self._process = subprocess.Popen(
            command,
            cwd=CHECKOUT,
            env={**space.env, **QUIET, "RAY_TMPDIR": self._scratch},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )
        self.address = self._answer()

    def kill(self, number):
        """With SIGKILL. The head is number 0."""
        print(number, file=self._process.stdin, flush=True)
        self._answer()

    def busy_cpus(self):
        print("busy", file=self._process.stdin, flush=True)
        return float(self._answer())

    def close(self):
        try:
            self._process.communicate(timeout=_PATIENCE)
        finally:
            with suppress(ProcessLookupError):  # A killed node leaves its agents behind.
                os.killpg(self._process.pid, signal.SIGKILL)
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _answer(self):
        for line in self._process.stdout:
            if line.startswith("answer "):
                return line.split()[1]
        raise AssertionError("the cluster has died")


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _serve(variables_of_nodes, has_client):
    from ray import cluster_utils

    small = {"object_store_memory": 80 * 2**20}
    unneeded = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
    head = {"num_cpus": 0, "wait": False, **unneeded, **small}
    if has_client:
        head["ray_client_server_port"] = _CLIENT_PORT
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
    nodes = [cluster.head_node]
    usual = dict(os.environ)
    for number, variables in enumerate(variables_of_nodes, 1):
        cache = f"{usual['HOME']}/node-{number}"
        os.environ.update(variables, NODE=str(number), XDG_CACHE_HOME=cache)
        nodes.append(cluster.add_node(num_cpus=1, num_gpus=1, wait=False, **small))
        os.environ.clear()
        os.environ.update(usual)
    cluster.wait_for_nodes(_PATIENCE)
    if has_client:
        wait_for(lambda: _is_listening(_CLIENT_PORT), _PATIENCE)
    print("answer", cluster.address, flush=True)
    for line in sys.stdin:
        answer = "done"
        if line.strip() == "busy":
            free = cluster.global_state.available_resources_per_node().values()
            answer = len(variables_of_nodes) - sum(each.get("CPU", 0) for each in free)
        else:
            for processes in nodes[int(line)].all_processes.values():
                for each in processes:
                    each.process.send_signal(signal.SIGKILL)
        print("answer", answer, flush=True)
    for node in reversed(nodes):
        node.kill_all_processes(check_alive=False)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
