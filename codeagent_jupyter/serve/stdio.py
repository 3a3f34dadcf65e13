"""`codeagent mcp`: an MCP server on stdio, which passes each call to a kernel that is serving.

It decides nothing, and imports only the standard library: the MCP SDK takes a second to import, and an
agent starts this with every session. Each request has a connection of its own, and closing that cancels it.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .registry import MOST_REQUEST_BYTES, NO_SOCKETS, ServingKernel, serving_kernels

Json = dict[str, Any]

VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
HEARTBEAT_SECONDS = 2.0

_INSTRUCTIONS = (
    "These tools work in the user's live Jupyter kernel, on the variables that are loaded there. Call "
    "UseNotebook first, to learn what they are. A call waits while a cell runs, and may wait for the user to "
    "approve it in the notebook. If a call is denied, do not try to get the same effect another way."
)
_USE_NOTEBOOK = {
    "name": "UseNotebook",
    "description": "Connect to one of the user's running Jupyter notebooks, and list its variables. "
    "Call it first. The other tools then work in that notebook's kernel.",
    "inputSchema": {
        "type": "object",
        "properties": {"notebook": {"type": "string", "description": "Its name or id, if there are several"}},
    },
    "annotations": {"readOnlyHint": True},
}
_ASK_TO_SERVE = "Ask the user to run `%agent serve` in"
_RESTARTED = "The kernel has restarted since your last call, so the variables from before are gone."
_DIED = (
    "The kernel died or was restarted before it answered. The call may have done part of its work, and was "
    f"not sent again. {_ASK_TO_SERVE} the notebook."
)


class Unreachable(Exception):
    """No kernel answers a call. The message is for the outside agent's model."""


class Choice:
    """Which kernel the calls go to. Once made, it passes only to a later kernel of the same notebook."""

    def __init__(self, home: Path, only: str) -> None:
        self.kernel: ServingKernel | None = None
        self._home, self._only = home, only

    def candidates(self, name: str = "") -> list[ServingKernel]:
        """The kernels that `name` could mean. With none, those that a call could be meant for."""
        serving, last = serving_kernels(self._home), self.kernel
        if last and not name:
            same = [each for each in serving if each.succeeds(last)]
            return [each for each in serving if each.id == last.id] or same
        for wanted in filter(None, [self._only, name]):
            serving = [each for each in serving if each.is_named(wanted)]
        here = Path.cwd()
        return [each for each in serving if not name and here.is_relative_to(each.folder)] or serving

    def make(self, name: str = "") -> ServingKernel:
        found = self.candidates(name)
        if len(found) == 1:
            self.kernel = found[0]
            return self.kernel
        if found:
            problem = "several notebooks are serving. Call UseNotebook with the one that the user means."
        elif missing := name or self.kernel or self._only:
            problem = f"{missing} is not serving, as after a restart. {_ASK_TO_SERVE} it."
            problem += " Then call UseNotebook with its name or id."
        else:
            problem = f"no notebook is serving. {_ASK_TO_SERVE} one, and then call UseNotebook."
        raise Unreachable(f"Nothing was run: {problem}{self.others()}")

    def others(self, than: ServingKernel | None = None) -> str:
        serving = [each for each in serving_kernels(self._home) if each != than]
        lines = [f"\n- {each}" for each in serving if not self._only or each.is_named(self._only)]
        return f"\n{'Also serving' if than else 'Serving'}:{''.join(lines)}" if lines else ""


class StdioServer:
    """`receive` sends requests on in the order that they came, and a thread waits for each answer."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._client = {"id": os.urandom(8).hex(), "name": ""}
        self._open: dict[str | int, socket.socket] = {}
        self._listed: list[Json] | None = None
        self._writing = threading.Lock()

    def receive(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            self._fail(None, -32700, "That is not JSON.")
            return
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": str(key) | int(key)}}:
                if connection := self._open.pop(key, None):
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
            case {"method": str(method), "id": str(key) | int(key)}:
                try:
                    self._request(key, method, message.get("params") or {})
                except Unreachable as error:
                    self._send(id=key, result=_failure(str(error)))
            case {"method": str()} | {"result": _} | {"error": _}:
                pass
            case _:
                self._fail(None, -32600, "That is not a JSON-RPC request.")

    def _request(self, key: str | int, method: str, params: Any) -> None:
        match method, params:
            case "initialize", dict():
                self._send(id=key, result=self._initialize(params))
            case "ping", _:
                self._send(id=key, result={})
            case "tools/list", _:
                self._list(key)
            case "tools/call", {"name": str(name)} if isinstance(params.get("arguments") or {}, dict):
                token = meta.get("progressToken") if isinstance(meta := params.get("_meta"), dict) else None
                self._call(key, name, params.get("arguments") or {}, token)
            case "initialize" | "tools/call", _:
                self._fail(key, -32602, f"The params of {method} are malformed.")
            case _:
                self._fail(key, -32601, f"There is no method {method:.100}.")

    def _initialize(self, params: Json) -> Json:
        from importlib.metadata import version

        if isinstance(client := params.get("clientInfo"), dict):
            self._client["name"] = str(client.get("title") or client.get("name") or "")
        asked = params.get("protocolVersion")
        return {
            "protocolVersion": asked if asked in VERSIONS else VERSIONS[-1],
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "codeagent-jupyter", "version": version("codeagent-jupyter")},
            "instructions": _INSTRUCTIONS,
        }

    def _list(self, key: str | int) -> None:
        """Some clients list only once, so any kernel's tools are better than none until one is chosen."""

        def listing(answer: Json) -> Json:
            self._listed = answer.get("tools", [])
            theirs = [each for each in self._listed or () if each["name"] != _USE_NOTEBOOK["name"]]
            return {"tools": [_USE_NOTEBOOK, *theirs]}

        for kernel in self._choice.candidates():
            with suppress(Unreachable):
                self._forward(key, kernel, {"action": "list"}, None, listing)
                return
        self._send(id=key, result=listing({}))

    def _call(self, key: str | int, name: str, arguments: Json, token: object) -> None:
        choosing, last = name == _USE_NOTEBOOK["name"], self._choice.kernel
        kernel = self._choice.make(str(arguments.get("notebook") or "") if choosing else "")
        notes = []
        if choosing:
            notes.append(f"You are working in {kernel}.{self._choice.others(kernel)}")
        elif last is None:
            notes.append(f"This call went to {kernel}.")
        if last and last.process != kernel.process and kernel.succeeds(last):
            notes.append(_RESTARTED)

        def result(answer: Json) -> Json:
            if self._listed is not None and answer.get("tools", self._listed) != self._listed:
                self._send(method="notifications/tools/list_changed")
            given: Json = answer["result"] if "result" in answer else _failure(answer["error"])
            return given | {"content": [*given["content"], *({"type": "text", "text": n} for n in notes)]}

        request = {"action": "describe"} if choosing else {"action": "call", "tool": name}
        self._forward(key, kernel, request | {"arguments": arguments}, token, result)

    def _forward(
        self,
        key: str | int,
        kernel: ServingKernel,
        request: Json,
        token: object,
        finish: Callable[[Json], Json],
    ) -> None:
        line = json.dumps(request | {"client": self._client}).encode() + b"\n"
        if len(line) > MOST_REQUEST_BYTES:
            raise Unreachable(f"Nothing was run: the call is over {MOST_REQUEST_BYTES // 10**6} MB.")
        try:
            connection = kernel.connect()
            connection.sendall(line)
        except OSError as error:
            raise Unreachable(f"Nothing was run: {kernel} could not be reached ({error}).") from None

        def wait() -> None:
            status, beats = "", itertools.count(1)
            # The kernel gives a status before it runs anything.
            answer: Json = {"error": f"Nothing was run: {kernel} is not serving. {_ASK_TO_SERVE} it."}
            with connection:
                for message in _messages(connection, kernel):
                    if message and "status" not in message:
                        answer = message
                        break
                    if message:
                        status, answer = message["status"], {"error": _DIED}
                    # Progress also keeps a client from timing out while the user decides.
                    if token is not None and status and key in self._open:
                        progress = {"progressToken": token, "progress": next(beats), "message": status}
                        self._send(method="notifications/progress", params=progress)
            if self._open.pop(key, None):
                self._send(id=key, result=finish(answer))

        self._open[key] = connection
        threading.Thread(target=wait, daemon=True).start()

    def _fail(self, key: str | int | None, code: int, message: str) -> None:
        self._send(id=key, error={"code": code, "message": message})

    def _send(self, **fields: Any) -> None:
        unsent = memoryview(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")
        # Not through `sys.stdout`, whose lock a waiting thread must not hold when the process ends.
        with self._writing, suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[os.write(sys.stdout.fileno(), unsent) :]


def _messages(connection: socket.socket, kernel: ServingKernel) -> Iterator[Json]:
    """What the kernel sends, with an empty message for each silence, until either end is gone."""
    connection.settimeout(HEARTBEAT_SECONDS)
    unread = bytearray()
    while True:
        try:
            piece = connection.recv(1 << 20)
        except TimeoutError:
            if not kernel.is_alive():
                return
            yield {}
            continue
        except OSError:
            return
        if not piece:
            return
        unread += piece
        if b"\n" in piece:
            *lines, unread = unread.split(b"\n")
            yield from map(json.loads, lines)


def _failure(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="codeagent mcp",
        description="An MCP server on stdio, for the tools of a kernel in which `%agent serve` has run.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--notebook", default="", metavar="NAME", help="use only this notebook: its path, name or id")
    add("--home", metavar="FOLDER", help="the kernel's CODEAGENT_HOME, if it is not this process's")
    options = parser.parse_args(arguments)
    if not hasattr(socket, "AF_UNIX"):
        parser.error(NO_SOCKETS)
    home = Path(options.home or os.environ.get("CODEAGENT_HOME") or "~/.codeagent").expanduser()
    if sys.stdin.isatty():
        print("This is for an agent to start. `%agent serve` prints how. Ctrl-C ends it.", file=sys.stderr)
    with suppress(KeyboardInterrupt):
        server = StdioServer(Choice(home, options.notebook))
        for line in sys.stdin.buffer:
            if line.strip():
                server.receive(line)
    return 0
