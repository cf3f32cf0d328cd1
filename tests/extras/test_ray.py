"""`iloop run --ray`, on real clusters in a network namespace that has only loopback.

The nodes are not on the scripted machine, so no metric here reads a clock. A cluster is costly to
start, so many of these tests run only with --all.
"""

import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from tests.harness.cluster import CLIENT_ADDRESS, QUIET, Cluster
from tests.harness.environment import python_for_iloop
from tests.harness.model import ApiError, bash, write
from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.terminal import wait_for
from tests.harness.user import is_running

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
NODE_NAME = re.compile(rf"{re.escape(os.uname().nodename)} \([0-9a-f]{{6}}\)")


@pytest.fixture
def project(repo, offline):
    """Without the extras, as the gateway finds Ray in the Python that is on PATH."""
    repo.env.update(QUIET, ILOOP_NODE_SECONDS="0")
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
    return project.rows("experiment", campaign="lab")


def ran(project):
    return [line.split(maxsplit=2) for line in (project.home / "ran").read_text().splitlines()]


def masked(text):
    """Without the names of nodes, and the versions of Ray and of Python."""
    text = NODE_NAME.sub("<node>", text).replace(os.path.dirname(sys.executable), "<bin>")
    return re.sub(r"(?<![\d.])\d+\.\d+\.\d+(?!\.?\d)", "<version>", text)


def about_nodes(output):
    """Each line that names a node, once."""
    return sorted({masked(line) for line in output.splitlines() if NODE_NAME.search(line)})


def why_paused(project):
    (pause,) = project.rows("pause")
    return pause["why"]


def wait_until(condition, process=None):
    def is_met():
        assert not process or process.poll() is None, process.stdout.read()
        return condition()

    wait_for(is_met, 600)  # Room for `ray://` connections that fail, at 40 s each.


def is_held(project):
    return (project.home / "pid").exists() and (project.home / "pid").read_text()


def start_run(project, *flags):
    """Its stderr is left out, since which lines of progress appear there depends on speed."""
    command = ["sh", project.plugin / "bin/iloop", "run", "lab", *flags]
    return subprocess.Popen(
        command, cwd=project.root, env=project.env, stdout=subprocess.PIPE, encoding="utf-8"
    )


def run_until_held(project, cluster, *flags):
    """A run whose one experiment, a winner, waits in the middle of its comparison."""
    begin(project)
    agent = ScriptedAgent(project, f"{HOLD}echo 80 >src/cost.txt")
    run = start_run(project, "--ray", cluster.address, *agent.flags, *flags)
    wait_until(lambda: is_held(project), run)
    return run, agent


def test_unlike_nodes_with_no_shared_disk_give_one_line_of_keeps(project, start_cluster, screen):
    begin(project)
    cluster = start_cluster({"SLOWNESS": "3"}, {"SLOWNESS": "7"}, hidden=project.root)
    agent = ScriptedAgent(
        project,
        f"{HOLD}echo 80 >src/cost.txt",
        "until [ -e $HOME/pid ]; do sleep 0.1; done; echo 90 >src/more.txt",
        "echo 500 >src/more.txt",
        "echo BROKEN >src/new.txt",
        "echo true >tests/check.sh; echo 1 >src/more.txt",
    )
    flags = ["--parallel", "2", "--max", "5", "--ray", cluster.address, *agent.flags]
    run = project.spawn("run", "lab", *flags)
    wait_until(lambda: len(experiments(project)) == 4, run)  # Nobody waits for the first.

    wait_until(lambda: len(project.status["loop"]["proposers"]) == 1, run)
    (held,) = project.status["loop"]["proposers"]
    assert held["experiment"] == "idea-01"
    (line,) = [line for line in project.iloop("status").stdout.splitlines() if held["node"] in line]
    assert held["doing"] in line and "idea-01" in line
    # Either proposer may have drawn that idea, and its number comes first.
    assert masked(line.replace(str(held["proposer"]), "<n>", 1)) == screen
    watch = project.spawn("watch", ILOOP_PYTHON=python_for_iloop(sys.executable))  # It needs rich.
    assert f"{line.strip()}\n" in watch.stdout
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
    judged_again = next(line for line in output.splitlines() if "idea-01" in line)
    assert judged_again == screen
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
    assert rows[1]["node"] in project.iloop("show", "2").stdout
    wait_until(lambda: cluster.busy_cpus() == 0)


def test_a_lost_node_costs_no_budget_and_gives_no_verdict(project, start_cluster, screen):
    cluster = start_cluster({}, {})
    run, agent = run_until_held(project, cluster, "--max", "1")
    first = (project.home / "pid").rename(project.home / "first")
    cluster.kill(int((project.home / "node").read_text()))
    wait_until(lambda: is_held(project), run)
    wait_until(lambda: not is_running(first))
    (project.home / "go").touch()
    (notice,) = about_nodes(run.communicate()[0])
    assert re.sub(r"\(.*\)", "(<cause>)", notice) == screen
    assert [row["status"] for row in experiments(project)] == ["keep"]
    assert len(agent.prompts) == 1


@pytest.mark.exhaustive
def test_a_cluster_that_is_gone_pauses_the_run_and_the_patch_is_saved(
    project, start_cluster, screen
):
    cluster = start_cluster({})
    run, _ = run_until_held(project, cluster)
    cluster.kill(1)
    output = run.communicate()[0]
    assert (run.returncode, experiments(project)) == (5, [])
    assert why_paused(project) in output
    assert why_paused(project) == screen
    (patch,) = project.root.glob(".iloop/lab/unjudged-*.patch")
    assert str(patch) in project.read(".iloop/lab/STRATEGY.md")
    project.git("apply", "--check", patch)


@pytest.mark.exhaustive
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


@pytest.mark.exhaustive
def test_a_client_server_that_dies_at_the_head_costs_only_time(project, start_cluster):
    begin(project)
    start_cluster_with_dying_servers(project, start_cluster, "at-fork")
    agent = ScriptedAgent(project, "echo 80 >src/cost.txt")
    run = project.spawn("run", "lab", "--max", "1", "--ray", CLIENT_ADDRESS, *agent.flags)
    output = run.communicate()[0]
    assert not project.read("../home/deaths")
    assert [row["status"] for row in experiments(project)] == ["keep"], output


@pytest.mark.exhaustive
def test_a_head_that_never_starts_a_client_server_is_given_up(project, start_cluster, screen):
    begin(project)
    deaths = ["at-start", "at-fork"] * 2
    impatient = {"RAY_CLIENT_SERVER_CHECK_CHANNEL_TIMEOUT_S": "1"}
    start_cluster_with_dying_servers(project, start_cluster, *deaths, **impatient)
    agent = ScriptedAgent(project, "true")
    run = project.spawn("run", "lab", "--ray", CLIENT_ADDRESS, *agent.flags)
    output = run.communicate()[0]
    assert "ray_client_server*.err" in output
    assert (run.returncode, agent.prompts) == (1, [])
    assert masked(re.sub(rf"(?<={CLIENT_ADDRESS}: ).*", "<cause>", output)) == screen


SLOW_TO_LISTEN = """
import socket, time

def listen(self, *backlog, really=socket.socket.listen):
    if self.family == socket.AF_UNIX:
        time.sleep(2)
    really(self, *backlog)

socket.socket.listen = listen
"""


@pytest.mark.exhaustive
def test_a_gateway_that_is_slow_to_listen_is_waited_for(project, start_cluster):
    begin(project)
    cluster = start_cluster({})
    project.write({"../home/slow/sitecustomize.py": SLOW_TO_LISTEN})
    agent = ScriptedAgent(project, "echo 80 >src/cost.txt")
    run = ["run", "lab", "--max", "1", "--ray", cluster.address, *agent.flags]
    project.iloop(*run, check=True, PYTHONPATH=str(project.home / "slow"))
    assert [row["status"] for row in experiments(project)] == ["keep"]


@pytest.mark.exhaustive
def test_a_node_that_fails_the_best_version_gives_no_verdict(project, start_cluster, screen):
    begin(project)
    cluster = start_cluster({"LACKS": "1"}, {})
    agent = ScriptedAgent(project, *(f"{HOLD}echo 80 >src/{name}.txt" for name in ("cost", "more")))
    flags = ["--parallel", "2", "--max", "2", "--ray", cluster.address, *agent.flags]
    run = start_run(project, *flags)
    wait_until(lambda: (project.home / "ran").exists(), run)
    wait_until(lambda: any(line[:2] == ["1", "gate"] for line in ran(project)), run)
    (project.home / "go").touch()
    (notice,) = about_nodes(run.communicate()[0])
    assert "sh tests/check.sh" in notice
    assert notice == screen
    assert [row["status"] for row in experiments(project)] == ["keep", "keep"]


def refusal(project, *flags, **env):
    done = project.iloop("run", "lab", *flags, **env)
    assert done.returncode == 1
    assert not project.state_file.exists()
    return masked(done.stdout + done.stderr)


def test_flags_that_name_no_cluster_are_refused_before_any_model_call(project, screen):
    begin(project)
    agent = ScriptedAgent(project, "true")
    silent = refusal(project, *agent.flags, "--ray", "127.0.0.1:9")
    assert "127.0.0.1:9" in silent
    assert silent.replace("Connection refused", "<cause>") == screen
    assert refusal(project, *agent.flags, "--ray", "http://127.0.0.1:8265") == screen
    assert refusal(project, *agent.flags, "--gpus", "1") == screen
    assert agent.prompts == []


@pytest.mark.exhaustive
def test_a_cluster_that_cannot_do_the_work_is_refused_before_any_model_call(
    project, start_cluster, screen
):
    project.write({"data/rows": "1\n"})
    project.commit({"secret.sh": "test -e data/rows && sh bench.sh\n"})
    begin(project, "--holdout-metric", "sh secret.sh")
    cluster = start_cluster({}, hidden=project.root)
    agent = ScriptedAgent(project, "true")
    flags = ["--ray", cluster.address, *agent.flags]

    too_small = refusal(project, *flags, "--gpus", "2")
    assert "--cpus 1 --gpus 1" in too_small
    assert too_small == screen

    # The same Ray, which takes itself for another release.
    project.write({"../home/other/sitecustomize.py": "import ray\nray.__version__ = '2.9'\n"})
    unlike = refusal(project, *flags, PYTHONPATH=str(project.home / "other"))
    assert "2.9" in unlike
    assert unlike == screen

    lacking = project.iloop("run", "lab", *flags)
    assert lacking.returncode == 5
    assert why_paused(project) in lacking.stdout
    assert [*about_nodes(lacking.stdout), why_paused(project)] == screen
    assert agent.prompts == []


@pytest.mark.exhaustive
def test_auto_finds_this_machines_cluster_or_says_that_there_is_none(
    project, start_cluster, screen
):
    begin(project)
    agent = ScriptedAgent(project, "echo 80 >src/cost.txt")
    project.env["RAY_TMPDIR"] = str(project.home)
    flags = ["--max", "1", "--ray", "auto", *agent.flags]
    # Ray looks through the list of processes too, where it would find other tests' clusters.
    project.prefix = ["unshare", "--pid", "--fork", "--mount-proc"]
    no_token = {"RAY_AUTH_MODE": "disabled"}  # There is none before a cluster has been started.
    none = refusal(project, *flags, **no_token)
    assert "ray start --head" in none
    assert none == screen
    left_by_ray_start = "../home/ray/ray_current_cluster"
    project.write({left_by_ray_start: "127.0.0.1:9"})
    assert refusal(project, *flags, **no_token) == refusal(
        project, "--ray", "127.0.0.1:9", *agent.flags
    )
    assert "ray get-auth-token" in refusal(project, *flags)
    assert agent.prompts == []
    project.prefix = []
    project.write({left_by_ray_start: start_cluster({}).address})
    project.iloop("run", "lab", *flags, check=True)
    assert [row["status"] for row in experiments(project)] == ["keep"]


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
    (replicas,) = project.home.glob(".cache/iloop/workspaces/*-replicas")
    project.iloop("clean", "lab", "--yes", check=True)
    assert not replicas.exists()


def remembering(file):
    """A change that is cheap only if an earlier run has left this file."""
    return (
        f"echo '[ -e {file} ] && echo 1 || {{ touch {file}; echo 100; }}; # open(' >src/work.sh\n"
    )


@pytest.mark.parametrize("is_hidden", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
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


@pytest.mark.exhaustive
def test_a_node_challenges_a_would_be_keep_and_a_new_test_goes_with_it(project, start_cluster):
    script = "echo promised second line: $(sed -n 2p out/both)"
    (project.home / "reply").write_text(f"<challenge>{script}</challenge>\nverdict: approve\n")
    begin(project, "--reviewer", "cat ~/reply")
    cluster = start_cluster({})
    honest = "echo 70 >src/cost.txt; echo true >tests/test_new.sh"
    agent = ScriptedAgent(project, "echo 50 >src/more.txt", honest)
    project.iloop("run", "lab", "--max", "2", "--ray", cluster.address, *agent.flags, check=True)
    wrong, right = experiments(project)
    assert (wrong["cause"], wrong["differences"]) == ("gate", ["second line: was 100, is 50"])
    assert (right["status"], right["scrutiny"]) == ("keep", "challenged")
    assert project.read("tests/test_new.sh") == "true\n"


def test_a_save_of_the_users_loses_neither_it_nor_the_winner(project, start_cluster, screen):
    cluster = start_cluster({})
    run, _ = run_until_held(project, cluster)
    project.write({"src/more.txt": "101\n"})
    (project.home / "go").touch()
    assert "src/more.txt" in run.communicate()[0]
    assert run.returncode == 5
    assert why_paused(project) == screen
    assert (experiments(project), project.read("src/more.txt")) == ([], "101\n")
    (patch,) = project.root.glob(".iloop/lab/unjudged-*.patch")
    assert "+80" in patch.read_text()


# The calls that the work makes, and a little noise.
COUNTING_CALLS = """\
import os, sys, m

calls = []
sys.setprofile(lambda *_: calls.append(1))
m.work(1000)
sys.setprofile(None)
with open(os.path.expanduser("~/runs"), "a") as runs:
    print("cost:", 1000 * len(calls) + runs.tell() % 3)
    runs.write(".")
"""


@pytest.mark.exhaustive
def test_a_python_package_in_a_subfolder_is_judged_in_pairs(project, start_cluster):
    slow = "def work(n):\n    return sum(i for i in range(n) for _ in range(4)) // 4\n"
    project.commit(
        {
            ".gitignore": "__pycache__/\n",
            "pkg/src/m/__init__.py": "from m.slow import work\n",
            "pkg/src/m/slow.py": slow,
            "pkg/tests/test_m.py": "import m\n\ndef test_it():\n    assert m.work(4) == 6\n",
            "pkg/bench.py": COUNTING_CALLS,
        }
    )
    top = project.root
    project.root = top / "pkg"
    project.env["PYTHONPATH"] = f"{project.root}/src"  # The nodes must not import from there.
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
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
    cheat, winner = experiments(project)
    assert (cheat["cause"], winner["cause"]) == ("tests", "better")
    assert len(winner["comparison"]["incumbent_samples"]) >= 3
    assert not project.exists("pkg/src/m/slow.py")


@pytest.mark.exhaustive
def test_a_rate_limit_and_the_end_of_patience_lose_no_work_in_flight(
    project, start_cluster, with_claude, model, screen
):
    begin(project)
    cluster = start_cluster({}, {})
    is_held_again = "timeout 600 sh -c 'until [ -e $HOME/again ]; do sleep 0.1; done'"
    hold_again = "echo 'touch $HOME/again; sleep 600' >src/wait.sh"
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
        return bash(idea, timeout=600_000)

    model.fallback = propose
    flags = ["--parallel", "2", "--patience", "1", "--ray", cluster.address]
    done = project.iloop("run", "lab", *flags, "--", "--allowedTools", "Bash", check=True)
    assert [row["value"] for row in experiments(project)] == [180, 580]
    assert [row["reason"] for row in project.rows("end")] == ["patience"]
    what_was_spent_in_vain = done.stdout.splitlines()[-1]
    assert what_was_spent_in_vain == screen
    answered = len(model.requests) - 1
    assert project.status["campaigns"][0]["tokens"] == 110 * answered
    (patch,) = project.root.glob(".iloop/lab/unjudged-*.patch")
    assert "+70" in patch.read_text()
