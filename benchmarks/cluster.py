"""Experiments a minute on one node of a Ray cluster and on four, with a metric that waits 5 s."""

import itertools
import tempfile
import time
from pathlib import Path

from tests.harness import network
from tests.harness.claude import Claude
from tests.harness.cluster import QUIET, Cluster
from tests.harness.lab import Lab
from tests.harness.model import Model, bash
from tests.harness.user import Workspace

# So that both runs take about as long, and start-up weighs alike in them.
EXPERIMENTS_A_NODE = 8
PROPOSERS = 8


def rate(folder, nodes):
    """Over the whole run, with its start-up and its last check."""
    space = Workspace(folder / "project", folder / "home")
    space.env.update(QUIET)
    space.git("init", "-q")
    lab = Lab(space)
    space.commit({"bench.sh": f"sleep 5\n{space.read('bench.sh')}"})
    lab.begin()
    experiments = EXPERIMENTS_A_NODE * nodes
    model = Model()
    Claude(space.root, space.home, model).put_on_path(space)
    numbers = itertools.count()

    def propose(request):
        if any(message["role"] == "assistant" for message in request["messages"]):
            return "An idea."
        return bash(f"echo 1 >src/idea{next(numbers)}.txt")

    model.fallback = propose
    cluster = Cluster(space, *[{}] * nodes)
    try:
        started = time.perf_counter()
        options = ["--max", experiments, "--parallel", PROPOSERS, "--ray", cluster.address]
        process = space.spawn("run", *map(str, options), "--", "--allowedTools", "Bash")
        output = process.communicate()[0]
        minutes = (time.perf_counter() - started) / 60
    finally:
        cluster.close()
        model.close()
    assert lab.statuses.count("discard") == experiments, output
    return experiments / minutes


def main():
    with tempfile.TemporaryDirectory() as scratch, network.loopback_only():
        four, one = (rate(Path(scratch, str(nodes)), nodes) for nodes in (4, 1))
    print(
        f"Experiments a minute: {one:.1f} on one node, {four:.1f} on four ({four / one:.1f} times)"
    )


if __name__ == "__main__":
    main()
