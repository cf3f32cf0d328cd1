import os
import shutil
import signal

import pytest

from iloop.optimize.campaign.campaign import Campaign
from iloop.record.project import Project
from tests.harness import environment, network, screens
from tests.harness import shop as shops
from tests.harness import terminal as terminals
from tests.harness.claude import OLDEST, PINNED, Claude
from tests.harness.github import red_in_ci
from tests.harness.lab import Lab
from tests.harness.model import Model
from tests.harness.user import Session, Workspace

# A shell starts a background job with Ctrl-C ignored, which iloop would inherit from the tests.
signal.signal(signal.SIGINT, signal.default_int_handler)

environment.is_scripted = True
if environment.SLICE == "macos":
    import tests.harness.as_macos  # noqa: F401

both_hosts = pytest.mark.parametrize(
    "host_version", [PINNED, pytest.param(OLDEST, marks=pytest.mark.exhaustive)]
)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the exhaustive tests too")
    parser.addoption(
        "--no-preload", action="store_true", help="start every command through the launcher"
    )


def pytest_configure(config):
    Workspace.may_preload = not config.getoption("--no-preload")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "screen" in item.fixturenames:
            item.add_marker("screens")
        if item.get_closest_marker("exhaustive") and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason="only with --all"))


@pytest.fixture
def screen(snapshot, tmp_path):
    """`assert text == screen` holds a whole screen. `scripts/test --renew` writes them again."""

    def matcher(*, data, path):
        return screens.without_what_varies(data, tmp_path) if isinstance(data, str) else data

    return snapshot.with_defaults(extension_class=screens.Screens, matcher=matcher)


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """The usual project at three stages, made once and copied for each test."""
    top = tmp_path_factory.mktemp("originals")
    space = Workspace(top / "project", top / "home")
    space.git("init", "-q", "-b", "main", "--template=")
    for name in ("hooks", "info"):
        (space.root / ".git" / name).mkdir()
    space.write({".git/info/exclude": ""})
    space.commit({"README.md": "A project.\n"})
    shutil.copytree(space.root, top / "repo")
    lab = Lab(space)
    shutil.copytree(space.root, top / "lab")
    lab.begin()
    shutil.copytree(space.root, top / "begun")
    return top


@pytest.fixture
def folder(tmp_path):
    """A project outside git."""
    return Workspace(tmp_path / "project", tmp_path / "home")


@pytest.fixture
def repo(request, folder, originals):
    stage = next((name for name in ("begun", "lab") if name in request.fixturenames), "repo")
    shutil.copytree(originals / stage, folder.root, dirs_exist_ok=True)
    folder.git("update-index", "--refresh")
    return folder


@pytest.fixture
def lab(repo):
    return Lab(repo)


@pytest.fixture
def begun(lab):
    """The lab as `lab.begin()` leaves it."""
    with pytest.MonkeyPatch.context() as patch:  # An approval is for one folder.
        patch.setenv("XDG_STATE_HOME", str(lab.space.home / ".local/state"))
        copied = Campaign(Project(lab.space.root), "lab")
        copied.approval.grant(copied.bindings.terms)
    return lab


@pytest.fixture
def shop(repo):
    return shops.set_up(repo)


@pytest.fixture
def session(repo):
    return Session(repo)


@pytest.fixture
def offline():
    if not network.can_isolate():
        pytest.skip("this needs the right to make a network namespace")
    with network.loopback_only():
        yield


@pytest.fixture
def github(offline, repo):
    if folder := os.environ.get("ILOOP_TEST_GH"):  # For trying another version of gh.
        repo.env["PATH"] = f"{folder}:{repo.env['PATH']}"
    stand_in = red_in_ci(repo)
    yield stand_in
    stand_in.close()


@pytest.fixture
def model(request):
    if "offline" in request.fixturenames:
        request.getfixturevalue("offline")  # First, so that the server is in the same namespace.
    scripted = Model()
    yield scripted
    scripted.close()


@pytest.fixture
def host_version():
    return PINNED


@pytest.fixture
def claude(repo, model, host_version):
    return Claude(repo.root, repo.home, model, host_version)


@pytest.fixture
def with_claude(claude, repo):
    """The project, with the real program on its PATH for iloop to start."""
    claude.put_on_path(repo)
    return repo


@pytest.fixture
def open_terminal(claude):
    opened = []

    def open_one(*flags):
        opened.append(terminals.interactive(claude, *flags))
        return opened[-1]

    yield open_one
    for terminal in opened:
        terminal.close()
