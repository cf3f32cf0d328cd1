"""A loop calls its user: --notify, its recipes, and desktop notices."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from iloop.loop import desktop
from tests.harness.environment import CHECKOUT
from tests.harness.terminal import wait_for
from tests.harness.user import DONE, is_running

LOG = "cat >>../events"
MANUAL = (CHECKOUT / "docs/unattended.md").read_text("utf-8")
NTFY, SLACK = re.findall(r"export ILOOP_NOTIFY='(.*)'", MANUAL)


def events(repo, count):
    wait_for(lambda: repo.exists("../events") and repo.read("../events").count("\n") >= count)
    return [json.loads(line) for line in repo.read("../events").splitlines()]


def test_each_pause_and_ending_is_sent_with_the_documented_fields(repo, session):
    repo.env["ILOOP_NOTIFY"] = LOG
    assert LOG in session.start("tidy up").shown
    session.stop("<loop-pause>Which table?</loop-pause>")
    (question,) = events(repo, 1)
    assert (question["event"], question["reason"]) == ("pause", "question")
    assert (question["task"], question["project"]) == ("tidy up", str(repo.root))
    assert [key for key in question if f"`{key}`" not in MANUAL] == []
    repo.state_file.unlink()
    repo.clock.skip(2)  # Or the removal might yet be an editor's save.
    repo.iloop("status")
    assert events(repo, 2)[1]["reason"] == "cancelled"


def test_a_command_that_was_not_approved_is_not_run(repo, session):
    session.start(f"x --notify '{LOG}'")
    repo.edit_state(LOG, "touch ../ran")
    assert "touch ../ran" in session.stop().shown
    assert repo.state["active"] is False
    assert events(repo, 1)[0]["reason"] == "blocked"
    assert not repo.exists("../ran")


def test_a_command_that_hangs_holds_nothing_up(repo, session, screen):
    session.start("x --notify 'echo $$ >../pid; until test -e ../go; do sleep 0.1; done; exit 7'")
    session.stop(DONE)
    assert repo.status["last"]["reason"] == "done"
    wait_for(lambda: repo.exists("../pid") and is_running(repo.root / "../pid"))
    repo.write({"../go": ""})
    wait_for(lambda: "--notify" in repo.iloop("status").stdout)
    assert repo.iloop("status").stdout == screen


@pytest.fixture
def inbox():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.bodies = []
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("recipe", [NTFY, SLACK], ids=["ntfy", "slack"])
def test_the_recipes_deliver_the_message_as_text(repo, session, inbox, recipe):
    url = f"http://127.0.0.1:{inbox.server_port}/topic"
    repo.env.update(ILOOP_NOTIFY=recipe, NTFY_URL=url, SLACK_URL=url)
    session.start("x")
    session.stop('<loop-pause>"Größe" & $(touch ran) <!channel>?</loop-pause>')
    wait_for(lambda: inbox.bodies)
    if recipe == SLACK:
        assert '"Größe" &amp; $(touch ran) &lt;!channel&gt;?' in json.loads(inbox.bodies[0])["text"]
    else:
        assert '"Größe" & $(touch ran) <!channel>?' in inbox.bodies[0]
    assert not repo.exists("ran")


@pytest.mark.parametrize(
    ("terminal", "opening"),
    [("xterm-kitty", "99;;iloop: "), ("foot", "777;notify;iloop;"), ("xterm", "9;iloop: ")],
)
def test_a_desktop_notice_is_one_sequence_whatever_its_text(monkeypatch, terminal, opening):
    monkeypatch.setattr("os.environ", {"TERM": terminal})
    desktop.raise_notice("a;b\x07\x1b]52;c;x\x9c\nend")
    body = desktop.take_sequence().removeprefix(f"\x1b]{opening}").removesuffix("\a\a")
    assert body.startswith("a,b")
    assert body.isprintable()
    assert not desktop.take_sequence()
