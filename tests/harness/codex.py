"""The real Codex CLI, from npm, with a scripted model behind the Responses API on loopback."""

import json
import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness.claude import from_npm
from tests.harness.environment import TOOLS

VERSION = "0.177.3"
_CONFIG = """\
model = "scripted"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:{port}/v1"
env_key = "DUMMY_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


def program():
    pattern = "node_modules/@openai/codex-*/vendor/*/bin/codex"
    return from_npm(f"@openai/codex@{VERSION}", TOOLS / f"codex-{VERSION}", pattern)


def shell(command):
    arguments = json.dumps({"cmd": command, "login": False})
    call = {"call_id": uuid.uuid4().hex, "name": "exec_command", "arguments": arguments}
    return {"type": "function_call", **call}


class Codex:
    """Each reply of the script is a text, or a `shell` call."""

    def __init__(self, space, binary):
        self.script = []
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.codex = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        (space.home / ".codex").mkdir()
        config = _CONFIG.format(port=self._server.server_port)
        (space.home / ".codex/config.toml").write_text(config)
        space.env.update(DUMMY_KEY="none", PATH=f"{binary.parent}{os.pathsep}{space.env['PATH']}")

    def says(self, *replies):
        self.script.extend(replies)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        codex = self.server.codex
        codex.requests.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        item = codex.script.pop(0) if codex.script else "(the script has ended)"
        if isinstance(item, str):
            content = [{"type": "output_text", "text": item}]
            item = {"type": "message", "role": "assistant", "content": content}
        response = {"id": f"resp_{uuid.uuid4().hex}"}
        events = [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
