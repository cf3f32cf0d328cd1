"""`iloop run --ray`, on real clusters in a network namespace that has only loopback."""

import json
import signal
import sys
import threading
import time

import pytest

from tests.harness.cluster import CLIENT_ADDRESS, QUIET, Cluster
from tests.harness.model import ApiError, bash, write
from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.user import Workspace, is_running

# Every command notes where it ran, and on what. A node may be slower, or lack something.
NOTE = 'echo "${NODE:-home} %s $(cat src/cost.txt) $(cat src/more.txt)" >>"$HOME/ran"\n'
FILES = {
    "src/cost.txt": "100\n",
    "src/more.txt": "100\n",
    "build.sh": NOTE % "build" + "mkdir -p out && cat src/cost.txt src/more.txt >out/both\n",
    "tests/check.sh": NOTE % "gate" + '! grep -rq BROKEN src && [ -z "$LACKS" ]\n',
    "bench.sh": NOTE % "metric"
    + '[ -z "$NODE" ] || [ ! -e src/wait.sh ] || sh src/wait.sh\n'
    + "echo cost: $(( ($(paste -sd+ out/both)) * $(cat scale.txt) * ${SLOWNESS:-1} ))\n",
    "scale.txt": "1\n",
    ".gitignore": "out/\ndata/\n",
}
FLAGS = ["--name", "lab", "--edit", "src/**", "--gate", "sh tests/check.sh"]
FLAGS += ["--build", "sh build.sh", "--metric", "sh bench.sh"]
# It waits in a grandchild of the node's worker, until it is let go.
HOLD = """cat >src/wait.sh <<'END'
[ -e "$HOME/go" ] && exit
echo $NODE >"$HOME/node"; echo $$ >"$HOME/pid"
until [ -e "$HOME/go" ]; do sleep 0.1; done
END
"""


@pytest.fixture
def folder(tmp_path):
    """Without the extras, as the gateway finds Ray in the Python that is on PATH."""
    return Workspace(tmp_path / "project", tmp_path / "home")


@pytest.fixture
def project(repo, offline):
    repo.env.update(QUIET, ILOOP_NODE_SECONDS="2")
    repo.commit(FILES)
    return repo


@pytest.fixture
def start_cluster(project):
    started = []

    def start(*nodes, **options):
        started.append(Cluster(project, *nodes, **options))
        return started[-1]

    yield start
    for cluster in started:
        cluster.close()


def begin(project, *flags):
    project.iloop("optimize", "make it cheaper", *FLAGS, *flags, check=True)
    (project.home / "ran").unlink()


def experiments(project):
    journal = project.read(".git/iloop/campaigns/lab/journal.jsonl")
    return [row for row in map(json.loads, journal.splitlines()) if row["type"] == "experiment"]


def ran(project):
    return [line.split(maxsplit=2) for line in (project.home / "ran").read_text().splitlines()]


def wait_until(condition, process=None):
    deadline = time.time() + 240  # Room for `ray://` connections that fail, at 40 s each.
    while not condition():
        assert time.time() < deadline
        assert not process or process.poll() is None, process.stdout.read()
        time.sleep(0.1)


def is_held(project):
    return (project.home / "pid").exists() and (project.home / "pid").read_text()


def run_until_held(project, cluster):
    """A run whose one experiment, a winner, waits in the middle of its comparison."""
    begin(project)
    agent = ScriptedAgent(project, f"{HOLD}echo 80 >src/cost.txt")
    run = project.spawn("run", "lab", "--ray", cluster.address, *agent.flags)
    wait_until(lambda: is_held(project), run)
    return run


def test_unlike_nodes_with_no_shared_disk_give_one_line_of_keeps(project, start_cluster):
    begin(project)
    cluster = start_cluster({"SLOWNESS": "3"}, {"SLOWNESS": "7"}, hidden=project.root)
    agent = ScriptedAgent(
        project,
        f"{HOLD}echo 80 >src/cost.txt",
        "sleep 1; echo 90 >src/more.txt",
        "echo 500 >src/more.txt",
        "echo BROKEN >src/new.txt",
        "echo true >tests/check.sh; echo 1 >src/more.txt",
    )
    flags = ["--parallel", "2", "--max", "5", "--ray", cluster.address, *agent.flags]
    run = project.spawn("run", "lab", *flags)
    wait_until(lambda: len(experiments(project)) == 4, run)  # Nobody waits for the first.

    (held,) = project.status["loop"]["proposers"]
    assert (held["experiment"], held["doing"]) == ("idea-01", "measuring, run 2")
    assert f"measuring, run 2 on {held['node']}: idea-01" in project.iloop("status").stdout
    watch = project.spawn("watch", ILOOP_PYTHON=sys.executable)  # It needs rich.
    assert any(f"on {held['node']}: idea-01" in line for line in watch.stdout)
    watch.kill()
    watch.communicate()
    (project.home / "go").touch()
    output = run.communicate()[0]
    assert run.returncode == 0, output

    rows = experiments(project)
    assert [(row["cause"], row["value"]) for row in rows] == [
        ("better", 190),
        ("worse", 600),
        ("gate", 190),
        ("protected", None),
        ("better", 170),
    ]
    assert "Judging again, on the new best: idea-01" in output
    assert rows[4]["before"] == rows[0]["after"]
    assert project.git("log", "--format=%H", "main..iloop/lab").split() == [
        rows[4]["commit"],
        rows[0]["commit"],
    ]
    assert project.git("status", "--short").split() == [
        *("M", "src/cost.txt", "M", "src/more.txt", "??", "src/wait.sh")
    ]
    places = {node for node, _, files in ran(project) if files == "100 500"}
    assert len(places) == 1
    assert places != {"home"}
    assert f"judged on: {rows[1]['node']}" in project.iloop("show", "2").stdout
    wait_until(lambda: cluster.busy_cpus() == 0)


def test_a_lost_node_costs_no_budget_and_gives_no_verdict(project, start_cluster):
    begin(project)
    cluster = start_cluster({}, {})
    agent = ScriptedAgent(project, f"{HOLD}echo 80 >src/cost.txt")
    run = project.spawn("run", "lab", "--max", "1", "--ray", cluster.address, *agent.flags)
    wait_until(lambda: is_held(project), run)
    cluster.kill(int((project.home / "node").read_text()))
    first = project.home / "first"
    (project.home / "pid").rename(first)
    wait_until(lambda: is_held(project), run)
    wait_until(lambda: not is_running(first))
    (project.home / "go").touch()
    output = run.communicate()[0]
    assert "Its work starts again, and uses no budget" in output
    assert [row["status"] for row in experiments(project)] == ["keep"]
    assert len(agent.prompts) == 1


def test_a_cluster_that_is_gone_pauses_the_run_and_the_patch_is_saved(project, start_cluster):
    cluster = start_cluster({})
    run = run_until_held(project, cluster)
    cluster.kill(1)
    output = run.communicate()[0]
    assert (run.returncode, experiments(project)) == (5, [])
    assert "has no node left" in output
    (patch,) = project.root.glob(".iloop/lab/unjudged-*.patch")
    assert str(patch) in project.read(".iloop/lab/STRATEGY.md")
    project.git("apply", "--check", patch)


def test_no_way_of_stopping_leaves_a_task_running(project, start_cluster):
    begin(project)
    cluster = start_cluster({}, client=True)
    agent = ScriptedAgent(project, *[f"{HOLD}echo 80 >src/cost.txt"] * 4)
    for address, stop, exit_code in [
        (cluster.address, lambda run: project.iloop("cancel"), 6),
        (cluster.address, lambda run: run.send_signal(signal.SIGINT), 130),
        (cluster.address, lambda run: run.kill(), -9),
        (CLIENT_ADDRESS, lambda run: run.kill(), -9),
    ]:
        (project.home / "pid").unlink(missing_ok=True)
        run = project.spawn("run", "lab", "--ray", address, *agent.flags)
        wait_until(lambda: is_held(project), run)
        stop(run)
        output = run.communicate()[0]
        assert run.returncode == exit_code, output
        wait_until(lambda: not is_running(project.home / "pid"))
        wait_until(lambda: cluster.busy_cpus() == 0)
    assert (experiments(project), project.git("status", "--short")) == ([], "")


# For the head. Each line of $HOME/deaths kills one client server, at the moment that it names.
DYING_SERVERS = """
import os, pathlib, sys

def die_if(moment):
    deaths = pathlib.Path.home() / "deaths"
    lines = deaths.read_text().split()
    if lines[:1] == [moment]:
        deaths.write_text("\\n".join(lines[1:]))
        os._exit(1)

command = pathlib.Path("/proc/self/cmdline").read_text()
if "--mode=proxy" in command:
    os.register_at_fork(after_in_child=lambda: die_if("at-fork"))
if "--mode=specific-server" in command:
    die_if("at-start")
"""


def start_cluster_with_dying_servers(project, start_cluster, *deaths, **env):
    project.write({"../home/head/sitecustomize.py": DYING_SERVERS})
    project.write({"../home/deaths": "\n".join(deaths)})
    usual = project.env
    project.env = {**usual, **env, "PYTHONPATH": str(project.home / "head")}
    start_cluster({}, client=True)
    project.env = usual


def test_a_client_server_that_dies_at_the_head_costs_only_time(project, start_cluster):
    begin(project)
    start_cluster_with_dying_servers(project, start_cluster, "at-fork")
    agent = ScriptedAgent(project, "echo 80 >src/cost.txt")
    run = project.spawn("run", "lab", "--max", "1", "--ray", CLIENT_ADDRESS, *agent.flags)
    output = run.communicate()[0]
    assert "could not start a server for iloop (attempt 1 of 4)" in output
    assert [row["status"] for row in experiments(project)] == ["keep"], output


def test_a_head_that_never_starts_a_client_server_is_given_up(project, start_cluster):
    begin(project)
    deaths = ["at-start", "at-fork"] * 2
    impatient = {"RAY_CLIENT_SERVER_CHECK_CHANNEL_TIMEOUT_S": "1"}
    start_cluster_with_dying_servers(project, start_cluster, *deaths, **impatient)
    agent = ScriptedAgent(project, "true")
    run = project.spawn("run", "lab", "--ray", CLIENT_ADDRESS, *agent.flags)
    output = run.communicate()[0]
    assert "(attempt 4 of 4)" in output
    assert "ray_client_server*.err" in output
    assert (run.returncode, agent.prompts) == (1, [])


SLOW_TO_LISTEN = """
import socket, time

def listen(self, *backlog, really=socket.socket.listen):
    if self.family == socket.AF_UNIX:
        time.sleep(2)
    really(self, *backlog)

socket.socket.listen = listen
"""


def test_a_gateway_that_is_slow_to_listen_is_waited_for(project, start_cluster):
    begin(project)
    cluster = start_cluster({})
    project.write({"../home/slow/sitecustomize.py": SLOW_TO_LISTEN})
    agent = ScriptedAgent(project, "echo 80 >src/cost.txt")
    run = ["run", "lab", "--max", "1", "--ray", cluster.address, *agent.flags]
    done = project.iloop(*run, PYTHONPATH=str(project.home / "slow"))
    assert "#1 KEEP" in done.stdout, done.stderr


def test_a_node_that_fails_the_best_version_gives_no_verdict(project, start_cluster):
    begin(project)
    cluster = start_cluster({"LACKS": "1"}, {})
    agent = ScriptedAgent(project, *(f"{HOLD}echo 80 >src/{name}.txt" for name in ("cost", "more")))
    flags = ["--parallel", "2", "--max", "2", "--ray", cluster.address, *agent.flags]
    run = project.spawn("run", "lab", *flags)
    wait_until(lambda: (project.home / "ran").exists(), run)
    wait_until(lambda: any(line[:2] == ["1", "gate"] for line in ran(project)), run)
    (project.home / "go").touch()
    assert "again. There, with the best version, the gate failed" in run.communicate()[0]
    assert [row["status"] for row in experiments(project)] == ["keep", "keep"]


def test_what_cannot_work_is_refused_before_any_model_call(project, start_cluster):
    project.write({"data/rows": "1\n"})
    project.commit({"secret.sh": "cat data/rows >/dev/null && sh bench.sh\n"})
    begin(project, "--holdout-metric", "sh secret.sh")
    cluster = start_cluster({}, hidden=project.root)
    agent = ScriptedAgent(project, "true")

    def refusal(*flags, **env):
        done = project.iloop("run", "lab", *agent.flags, *flags, **env)
        assert done.returncode
        return done.stdout + done.stderr

    assert "No Ray cluster answers at 127.0.0.1:9 " in refusal("--ray", "127.0.0.1:9")
    assert "--ray takes local" in refusal("--ray", "http://127.0.0.1:8265")
    assert "Add --ray" in refusal("--gpus", "1")
    assert "The largest has --cpus 1 --gpus 1" in refusal("--ray", cluster.address, "--gpus", "2")
    # The same Ray, which takes itself for another release.
    other = project.home / "other"
    other.mkdir()
    (other / "sitecustomize.py").write_text("import ray\nray.__version__ = '2.9.0'\n")
    said = refusal("--ray", cluster.address, PYTHONPATH=str(other))
    assert "has Ray 2.9.0 on Python 3." in said
    assert not project.state_file.exists()
    said = refusal("--ray", cluster.address)
    assert "There, with the best version, the holdout failed" in said
    assert "no node is left that can run the best version" in said
    assert agent.prompts == []


def test_auto_finds_this_machines_cluster_or_says_that_there_is_none(project, start_cluster):
    begin(project)
    agent = ScriptedAgent(project, "echo 80 >src/cost.txt")
    project.env["RAY_TMPDIR"] = str(project.home)
    run = ["run", "lab", "--max", "1", "--ray", "auto", *agent.flags]
    no_token = {"RAY_AUTH_MODE": "disabled"}  # There is none before a cluster has been started.
    assert "`ray start --head`" in project.iloop(*run, **no_token).stderr
    left_by_ray_start = "../home/ray/ray_current_cluster"
    project.write({left_by_ray_start: "127.0.0.1:9"})
    assert "No Ray cluster answers at " in project.iloop(*run, **no_token).stderr
    assert "run `ray get-auth-token` on the head node" in project.iloop(*run).stderr
    assert agent.prompts == []
    project.write({left_by_ray_start: start_cluster({}).address})
    assert "#1 KEEP" in project.iloop(*run, check=True).stdout


def test_this_machine_serves_as_a_cluster_for_claude(project, with_claude, model):
    project.write({"data/rows": "1\n"})
    project.commit({"secret.sh": "grep -qx 100 src/more.txt\n"})
    project.commit({"tests/check.sh": "sed -i 's/ *$//' src/*.txt\n"})  # A formatter.
    project.commit({"bench.sh": f"cat data/rows >/dev/null || exit 1\n{FILES['bench.sh']}"})
    begin(project, "--holdout", "sh secret.sh")
    model.says(write("src/more.txt", "1\n"), "One.", write("src/cost.txt", "50   \n"), "Two.")
    project.iloop("run", "lab", "--max", "2", "--ray", "local", check=True)
    rows = experiments(project)
    assert [row["cause"] for row in rows] == ["holdout", "better"]
    assert rows[1]["tokens"] > 0
    assert project.git("show", "iloop/lab:src/cost.txt") == "50"
    assert project.iloop("clean", "lab", "--yes", check=True).stdout.count("for Ray") == 1


def remembering(file):
    """A change that is cheap only if an earlier run has left this file."""
    return (
        f"echo '[ -e {file} ] && echo 1 || {{ touch {file}; echo 100; }}; # open(' >src/work.sh\n"
    )


@pytest.mark.parametrize("is_hidden", [False, True])
def test_no_file_carries_an_answer_from_run_to_run(project, start_cluster, is_hidden):
    """The data is linked on a node that can see it, and fetched by the build on any other."""
    fetch = (
        "[ -e data/cache/rows ] || { echo >>$HOME/fetched; mkdir -p data/cache; >data/cache/rows; }"
    )
    project.write({"data/cache/rows": ""})
    project.commit(
        {
            "src/work.sh": "echo 100\n",
            "build.sh": f"{fetch}\n{FILES['build.sh']}",
            "tests/check.sh": "cat src/work.sh | sh\n",
            "bench.sh": "cat data/cache/rows && echo cost: $(cat src/work.sh | sh)\n",
        }
    )
    begin(project)
    cluster = start_cluster({}, hidden=is_hidden and project.root)
    in_data = remembering("data/cache/memo")
    agent = ScriptedAgent(project, remembering("memo"), in_data, f"{in_data}echo >src/other")
    project.iloop("run", "lab", "--max", "3", "--ray", cluster.address, *agent.flags, check=True)
    assert [row["value"] for row in experiments(project)] == [100, 100, 100]
    assert not project.exists("data/cache/memo")
    assert [file.read_text() for file in project.home.glob("fetched")] == ["\n"] * is_hidden


def test_a_gate_fails_on_a_node_as_it_does_at_home_and_spoils_nothing(project, start_cluster):
    gate = """set -e
        mkdir scratch; touch scratch/database
        cat tables/rows.csv
        if git grep -q BROKEN -- src; then touch $HOME/flaky; exit 1; fi
        if rm $HOME/flaky; then exit 1; fi
        rm -r scratch
    """
    project.commit({".gitignore": "out/\n*.csv\n", "src/note.txt": "", "tests/check.sh": gate})
    project.write({"tables/rows.csv": "1\n"})
    begin(project)
    cluster = start_cluster({})
    broken = "echo 80 >src/cost.txt; echo BROKEN >>src/note.txt"
    agent = ScriptedAgent(project, broken, "echo 70 >src/cost.txt")
    project.iloop("run", "lab", "--max", "2", "--ray", cluster.address, *agent.flags, check=True)
    assert [row["cause"] for row in experiments(project)] == ["gate", "better"]


def test_a_save_of_the_users_loses_neither_it_nor_the_winner(project, start_cluster):
    cluster = start_cluster({})
    run = run_until_held(project, cluster)
    project.write({"src/more.txt": "101\n"})
    (project.home / "go").touch()
    assert "src/more.txt changed in your tree" in run.communicate()[0]
    assert (experiments(project), project.read("src/more.txt")) == ([], "101\n")
    (patch,) = project.root.glob(".iloop/lab/unjudged-*.patch")
    assert "+80" in patch.read_text()


def test_a_python_package_in_a_subfolder_is_judged_in_pairs(project, start_cluster):
    slow = "def work(n):\n    return sum(i for i in range(n) for _ in range(4)) // 4\n"
    bench = "import m, time\nt = time.time()\nm.work(300000)\nprint('time:', time.time() - t, 's')"
    project.commit(
        {
            ".gitignore": "__pycache__/\n",
            "pkg/src/m/__init__.py": "from m.slow import work\n",
            "pkg/src/m/slow.py": slow,
            "pkg/tests/test_m.py": "import m\n\ndef test_it():\n    assert m.work(4) == 6\n",
            "pkg/bench.py": bench,
        }
    )
    top = project.root
    project.root = top / "pkg"
    project.env["PYTHONPATH"] = f"{project.root}/src"  # The nodes must not import from there.
    flags = ["--name", "lab", "--edit", "src/**", "--gate", "pytest -q", "--pairing", "in-turn"]
    project.iloop("optimize", "faster", *flags, "--metric", "python bench.py", check=True)
    cluster = start_cluster({})
    fast = "printf 'def work(n):\\n    return n * (n - 1) // 2\\n' >src/m/fast.py"
    agent = ScriptedAgent(
        project,
        "echo 'import os, sys; \"pytest\" in sys.modules and os._exit(0)' >>src/m/slow.py",
        f"{fast}; rm src/m/slow.py; echo 'from m.fast import work' >src/m/__init__.py",
    )
    project.iloop("run", "lab", "--max", "2", "--ray", cluster.address, *agent.flags, check=True)
    project.root = top
    assert [row["cause"] for row in experiments(project)] == ["tests", "better"]
    assert not project.exists("pkg/src/m/slow.py")


def test_a_rate_limit_and_the_end_of_patience_lose_no_work_in_flight(
    project, start_cluster, with_claude, model
):
    begin(project)
    cluster = start_cluster({}, {})
    is_held_again = "timeout 60 sh -c 'while [ ! -e $HOME/again ]; do sleep 0.1; done'"
    hold_again = "echo 'touch $HOME/again; sleep 100' >src/wait.sh"
    ideas = iter(
        [
            f"{HOLD}echo 80 >src/cost.txt",
            "limit",
            f"{is_held_again}; echo 500 >src/more.txt",
            f"{hold_again}; echo 70 >src/cost.txt",
        ]
    )

    def let_go_once_the_limit_is_known():
        wait_until(lambda: len(project.status["loop"]["proposers"]) == 1)
        (project.home / "go").touch()

    def propose(request):
        if any(message["role"] == "assistant" for message in request["messages"]):
            return "Tried it."
        idea = next(ideas)
        if idea == "limit":
            wait_until(lambda: is_held(project))
            threading.Thread(target=let_go_once_the_limit_is_known).start()
            return ApiError(429, "rate_limit_error")
        return bash(idea)

    model.fallback = propose
    flags = ["--parallel", "2", "--patience", "1", "--ray", cluster.address]
    done = project.iloop("run", "lab", *flags, "--", "--allowedTools", "Bash", check=True)
    assert [row["value"] for row in experiments(project)] == [180, 580]
    assert "patience ran out" in done.stdout
    assert "with no verdict" in done.stdout
    answered = len(model.requests) - 1
    assert project.status["campaigns"][0]["tokens"] == 110 * answered
    (patch,) = project.root.glob(".iloop/lab/unjudged-*.patch")
    assert "+70" in patch.read_text()
