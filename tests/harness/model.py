"""A scripted model behind the Messages API, on loopback. It is the only part that tests fake."""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import Formatter

from iloop import prompts

USAGE = {"input_tokens": 100, "output_tokens": 10}
OFF_SCRIPT = "(the script has ended)"


def fixed_part(template):
    """The longest stretch of a template of `iloop.prompts` that is the same in every use."""
    return max((text.strip() for text, *_ in Formatter().parse(template)), key=len)


# What iloop asks of a Claude that has no tools.
OPINIONS = tuple(map(fixed_part, (prompts.RUBRIC, prompts.REVIEW, prompts.REVIEW_KEEP)))
# It costs no tokens, so that a test which is not about reviews need not count them.
FREE_APPROVAL = "<challenge>echo promised nothing: 1</challenge>\nverdict: approve"


@dataclass
class ApiError:
    status: int
    kind: str
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


def usage_limit(resets_at):
    """As a subscription gets it. See `Claude.subscribe`."""
    fields = {"status": "rejected", "reset": int(resets_at), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": str(fields[name]) for name in fields}
    return ApiError(429, "rate_limit_error", headers=headers)


def tool(name, /, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def bash(command, **options):
    return tool("Bash", command=command, **options)


def write(path, content):
    return tool("Write", file_path=str(path), content=content)


def hang(_):
    """A reply that comes later than any test waits for."""
    time.sleep(3600)
    return "late"


def texts(value):
    """Every piece of text in a request, tool results included."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [text for item in value for text in texts(item)]
    return texts(value.get("text") or value.get("content") or [])


def news(request):
    """What the model is told in this request that it had not been told before."""
    messages = request["messages"]
    answered = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    return "\n".join(texts(messages[answered[-1] + 1 :] if answered else messages))


def is_first_of_round(request):
    return all(message["role"] != "assistant" for message in request["messages"])


class Model:
    """Answers each request with the next reply of its script.

    A reply is text, a tool call, a list of those, an ApiError, or a function from the
    request to one of them. `fallback` answers once the script has run out. The review of a
    keep is answered from the script only if `reviews_keeps` is set.
    """

    def __init__(self):
        self.script = []
        self.fallback = OFF_SCRIPT
        self.reviews_keeps = False
        self.requests = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def says(self, *replies):
        self.script.extend(replies)

    @property
    def told(self):
        return [news(request) for request in self.requests]

    def answer(self, request):
        if not (request.get("tools") or any(sign in news(request) for sign in OPINIONS)):
            return "ok"  # One of the host's side calls, such as naming the conversation.
        if not self.reviews_keeps and fixed_part(prompts.REVIEW_KEEP) in news(request):
            return FREE_APPROVAL
        with self._lock:
            self.requests.append(request)
            reply = self.script.pop(0) if self.script else self.fallback
        return reply(request) if callable(reply) else reply


def _events(reply):
    blocks = reply if isinstance(reply, list) else [reply]
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    usage = dict.fromkeys(USAGE, 0) if reply is FREE_APPROVAL else USAGE
    message.update(model="claude-sonnet-4-5", content=[], usage=usage)
    yield {"type": "message_start", "message": message}
    for index, block in enumerate(blocks):
        if isinstance(block, str):
            start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": block}
        else:
            start = {**block, "id": f"toolu_{uuid.uuid4().hex}", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if all(isinstance(block, str) for block in blocks) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            return self._send(200, "application/json", json.dumps(USAGE))
        reply = self.server.model.answer(request)
        if isinstance(reply, ApiError):
            error = {"type": "error", "error": {"type": reply.kind, "message": reply.message}}
            return self._send(reply.status, "application/json", json.dumps(error), reply.headers)
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(reply))
        return self._send(200, "text/event-stream", stream)

    def _send(self, status, content_type, text, headers=None):
        body = text.encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The host was interrupted or killed, as some tests intend.

    def log_message(self, *_):
        pass
