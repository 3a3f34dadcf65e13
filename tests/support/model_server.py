"""A scripted model server on loopback.

    server.script(calls("RunPython", code="1 + 1"), says("It is 2."))

Each reply is a list of steps: a dict is sent as a chunk, bytes are sent as they are, and a
threading.Event is waited for. `Fails` and `Raw` are other replies, and a function makes one from the
request. `pages` answers look-ups by path.
"""

import itertools
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def ending(finish="stop"):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return [delta(finish), {"choices": [], "usage": usage}, b"data: [DONE]\n\n"]


def says(*pieces, finish="stop"):
    """A reply made of text pieces, with any other steps between them."""
    return [delta(content=p) if isinstance(p, str) else p for p in pieces] + ending(finish)


def call(tool, index=0, /, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return delta(tool_calls=[{"index": index, "id": f"call_{next(_ids)}", "function": function}])


def calls(tool, /, **arguments):
    return says(call(tool, **arguments), finish="tool_calls")


@dataclass
class Fails:
    status: int
    message: str
    code: str | None = None


@dataclass
class Raw:
    """Any response. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        raw = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(raw) < length:
            return  # Stop closed the connection.
        if self.path in model.pages:
            self.do_GET()
            return
        model.requests.append(json.loads(raw))
        model.bodies.append(raw)
        model.paths.append(self.path)
        model.headers.append(self.headers)
        reply = model.replies.popleft() if model.replies else Fails(400, "The script has no more replies.")
        if callable(reply):
            reply = reply(json.loads(raw))
        if isinstance(reply, Fails):
            reply = Raw(reply.status, {"error": {"message": reply.message, "code": reply.code}})
        if isinstance(reply, Raw):
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.respond(reply.status, {"Content-Type": "application/json", **reply.headers}, [body])
        else:
            self.respond(200, {"Content-Type": "text/event-stream"}, reply)

    def do_GET(self):
        model = self.server.model
        model.look_ups.append((self.path, self.headers))
        if (page := model.pages.get(self.path)) is None:
            self.send_error(404)
        else:
            body = json.dumps(page() if callable(page) else page).encode()
            self.respond(200, {"Content-Type": "application/json"}, [body])

    def respond(self, status, headers, steps):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        try:
            self.end_headers()
            for step in steps:
                if isinstance(step, threading.Event):
                    step.wait(60)
                else:
                    self.wfile.write(
                        step if isinstance(step, bytes) else f"data: {json.dumps(step)}\n\n".encode()
                    )
        except ConnectionError:
            pass  # Stop closes the connection mid-reply.

    def log_message(self, *_):
        pass


def adds(*sources, **where):
    """A call of AddCells. A source that starts with `# ` is Markdown."""
    kinds = ["markdown" if source.startswith("# ") else "code" for source in sources]
    cells = [{"cell_type": kind, "source": source} for kind, source in zip(kinds, sources, strict=True)]
    return calls("AddCells", cells=cells, **where)


class ModelServer:
    def __init__(self, tls=None):
        self.replies = deque()
        self.requests = []
        self.headers = []
        self.bodies = []
        self.paths = []
        self.pages = {}
        self.look_ups = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/v1"
        self.environ = {
            "CODEAGENT_MODEL": "scripted",
            "CODEAGENT_BASE_URL": self.url,
            "CODEAGENT_API_KEY": "scripted-key-0123456789",
        }

    def script(self, *replies):
        self.replies.extend(replies)

    def tool_results(self):
        """What the model was told about each call, as of the last request."""
        return [m["content"] for m in self.requests[-1]["messages"] if m["role"] == "tool"]

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
