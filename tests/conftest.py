import signal

import pytest

from tests.harness import network
from tests.harness import shop as shops
from tests.harness import terminal as terminals
from tests.harness.claude import OLDEST, PINNED, Claude
from tests.harness.lab import Lab
from tests.harness.model import Model
from tests.harness.user import Session, Workspace

# A shell starts a background job with Ctrl-C ignored, which iloop would inherit from the tests.
signal.signal(signal.SIGINT, signal.default_int_handler)

both_hosts = pytest.mark.parametrize("host_version", [PINNED, OLDEST])


@pytest.fixture
def folder(tmp_path):
    """A project outside git."""
    return Workspace(tmp_path / "project", tmp_path / "home")


@pytest.fixture
def repo(folder):
    folder.git("init", "-q", "-b", "main")
    folder.commit({"README.md": "A project.\n"})
    return folder


@pytest.fixture
def lab(repo):
    return Lab(repo)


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
