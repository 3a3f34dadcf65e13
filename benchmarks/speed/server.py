"""The scripted Chat Completions server. It has its own process, so that its work is in nobody's figure.

A base URL names the script: `/chunks/N/v1` streams N chunks at once, and `/fast` or `/usual` with
pauses. `/stamped/N/v1` streams at the usual pace, and each chunk is the time at which it is written.
`/rounds/N/v1` asks for N tool calls one after another, and `/clock/0/v1` answers with the time at which the
request arrived. `/python/N/v1` runs the code READING[N], and answers with its output.
Under `/held`, a reply waits for a GET of `/release`, so that a widget can be listening.
"""

import itertools
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from .processes import ROOT
from .script import MODEL, READING, closing, ledger_page, pieces

Json = dict[str, Any]

PAUSE_SECONDS = {"fast": 0.001, "usual": 0.01, "stamped": 0.01}

_CHARACTERS_PER_TOKEN = 4
_STAMP = "0000000000.0000 "
_MOST_ROUNDS = 10_000
_first_pages = itertools.count(0, _MOST_ROUNDS)
_released = threading.Semaphore(0)


@contextmanager
def serving() -> Iterator[str]:
    """Start the server, and give its address."""
    with subprocess.Popen([sys.executable, "-m", __name__], cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


def release(url: str) -> None:
    """Let one held reply start."""
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", "/release")
    connection.getresponse()
    connection.close()


def _deltas(script: str, count: int, request: Json) -> list[Json]:
    if script == "clock":
        return [{"content": str(time.time())}]
    if script == "stamped":
        return [{"content": _STAMP}] * count
    if script in ("chunks", *PAUSE_SECONDS):
        return [{"content": piece} for piece in pieces(count)]
    if script == "python":
        if (last := request["messages"][-1])["role"] == "tool":
            return [{"content": last["content"]}]
        function = {"name": "RunPython", "arguments": json.dumps({"code": READING[count]})}
        call = {
            "index": 0,
            "id": f"call_{len(request['messages'])}",
            "type": "function",
            "function": function,
        }
        return [{"tool_calls": [call]}]
    if not request.get("tools"):
        return [{"content": "The user wants the whole ledger read. The pages so far are in order."}]
    results = [message for message in request["messages"] if message["role"] == "tool"]
    # No page comes again in a later conversation, or a client could remember having checked it.
    page = _page(results[-1]) if results else next(_first_pages)
    done = page % _MOST_ROUNDS
    if results and not _is_whole(results[-1]):
        return [{"content": f"Page {done} did not arrive whole."}]
    if done == count:
        return [{"content": closing(done, sum(map(_is_whole, results)))}]
    opening = {"id": f"call_{page + 1}", "type": "function", "function": {"name": ledger_page.__name__}}
    arguments = {"function": {"arguments": json.dumps({"page": page + 1})}}
    return [{"tool_calls": [{"index": 0, **fragment}]} for fragment in (opening, arguments)]


def _page(result: Json) -> int:
    return int(result["tool_call_id"].removeprefix("call_"))


def _is_whole(result: Json) -> bool:
    return bool(result["content"] == ledger_page(_page(result)))


def _events(deltas: list[Json], prompt_tokens: int) -> Iterator[str]:
    envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    finish = "tool_calls" if "tool_calls" in deltas[0] else "stop"
    for delta in [{"role": "assistant", **deltas[0]}, *deltas[1:], {}]:
        choice = {"index": 0, "delta": delta, "finish_reason": None if delta else finish}
        yield json.dumps(envelope | {"choices": [choice]})
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(deltas)}
    yield json.dumps(envelope | {"choices": [], "usage": usage | {"total_tokens": sum(usage.values())}})
    yield "[DONE]"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path != "/release":
            self.send_error(404)
            return
        _released.release()
        self.send_response(204)
        self.end_headers()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        route = re.fullmatch(
            r"(?:/held)?/(chunks|fast|usual|stamped|rounds|clock|python)/(\d+)/v1/chat/completions", self.path
        )
        if route is None:
            self.send_error(404)
            return
        deltas = _deltas(route[1], int(route[2]), json.loads(body))
        events = [f"data: {data}\n\n" for data in _events(deltas, len(body) // _CHARACTERS_PER_TOKEN)]
        if self.path.startswith("/held/") and "tool_calls" not in deltas[0]:
            _released.acquire()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        # An HTTP chunk for each event, as providers send them, and an empty one to end.
        chunks = [f"{len(event):x}\r\n{event}\r\n".encode() for event in [*events, ""]]
        if pause := PAUSE_SECONDS.get(route[1]):
            for chunk in chunks:
                time.sleep(pause)
                self.wfile.write(chunk.replace(_STAMP.encode(), f"{time.time():015.4f} ".encode()))
        else:
            self.wfile.write(b"".join(chunks))

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
