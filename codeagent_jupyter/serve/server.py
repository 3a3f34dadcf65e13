"""The kernel's end: a socket that only this user can open, whose requests queue with the user's cells.

For each request the kernel sends itself a silent execute request, as the side panel does. So a call waits
for a running cell, runs on the main thread, shows the kernel as busy, and can be interrupted.
"""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import json
import os
import re
import secrets
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from jupyter_client.asynchronous.client import AsyncKernelClient
from pydantic import BaseModel

from ..agent import Agent
from ..core.errors import AgentError
from ..core.events import End, Event, Question, ToolStarted
from ..core.host import Answer, Host, Origin
from ..system.files import write_json
from ..turn.reporter import Reporter
from ..turn.running import RunningTurn
from .calls import Json, OutsideAgent
from .registry import MOST_REQUEST_BYTES, ServingKernel, file_of

# The notebook's side, which picks where the call is shown.
_RUN = "__import__('importlib').import_module('codeagent_jupyter.notebook.serving').run()"
_LISTING_SECONDS = 1.0
_MOST_CLIENTS = 16
_STOPPED = "The user stopped this call. It may have done part of its work. Do not try it again unasked."
_CLOSED = "Nothing was run: the user has stopped serving this notebook."

_serving: list[KernelServer] = []


class _Client(BaseModel):
    id: str
    name: str


class _Request(BaseModel):
    client: _Client
    action: Literal["list", "describe", "call"]
    tool: str = ""
    arguments: Json = {}


@dataclass(eq=False)
class ServedRequest:
    """A request on its way through the kernel. Whoever runs it sets `stop`, then looks at `abandoned`."""

    client: OutsideAgent
    request: _Request
    status: Callable[[str], None]
    stop: Callable[[], None] = lambda: None
    abandoned: bool = False
    answer: Json = field(default_factory=dict)

    def start(self, agent: Agent, host: Host, origin: Origin) -> RunningTurn:
        async def work(reporter: Reporter) -> None:
            match self.request.action:
                case "list":
                    self.answer = await self.client.list_tools(reporter)
                case "describe":
                    self.answer = await self.client.describe(reporter)
                case "call":
                    self.answer = await self.client.call(reporter, self.request.tool, self.request.arguments)

        # With the cell of `%agent serve`, each call would redo the one before.
        return agent.start_work(work, _ServedHost(host, self), replace(origin, cell=""))


@dataclass(frozen=True)
class _ServedHost:
    """The notebook's host, which also tells the outside agent what its call waits for and why it ended."""

    host: Host
    served: ServedRequest

    @property
    def interactive(self) -> bool:
        return self.host.interactive

    def emit(self, event: Event) -> None:
        served = self.served
        match event:
            case Question():
                served.status("Waiting for the user's answer in the notebook")
                event = self._named(event)
            case ToolStarted():
                served.status("Running in the kernel")
            case End(stop_reason="interrupted") if served.abandoned:
                event = replace(event, message=f"{served.client.name} cancelled this call, or went away.")
            case End(stop_reason="interrupted"):
                served.answer = {"error": _STOPPED}
            case End(message=message) if message:
                served.answer = {"error": message}
        self.host.emit(event)

    async def answer(self, question: Question) -> Answer | None:
        return await self.host.answer(self._named(question))

    def _named(self, question: Question) -> Question:
        """The turn is this one call, so "Allow for this turn" would promise more than it gives."""
        options = tuple(option for option in question.options if option.id != "turn")
        return replace(question, title=f"{self.served.client.name}: {question.title}", options=options)


class KernelServer:
    """At most one in a process. Use it on the turn's loop.

    Attributes:
        asked_by: The identity and the request of whoever last ran `%agent serve`, where calls are shown.
        waiting: By the id of the execute request that runs each.
    """

    def __init__(self, agent: Agent, shell: Any) -> None:
        self.asked_by: tuple[Any, Json] = (None, {})
        self.waiting: dict[str, ServedRequest] = {}
        self.clients: dict[str, OutsideAgent] = {}
        self.calls = 0
        self._agent, self._home = agent, agent.configuration.project.home
        self._tools: tuple[str, list[Json]] = ("", [])
        self._closed = asyncio.Event()
        self._connections: set[asyncio.Task[Any]] = set()
        self._own = AsyncKernelClient()
        self._own.load_connection_info(shell.kernel.parent.get_connection_info())
        # The folder, which only this user can enter, is what keeps others out. Its path has to be short.
        path = os.path.join(tempfile.mkdtemp(prefix="codeagent-"), "socket")
        self.kernel = ServingKernel(
            secrets.token_hex(4), "", str(agent.project), path, os.getpid(), socket.gethostname()
        )

    async def open(self) -> None:
        """Raises OSError."""
        try:
            listening = asyncio.start_unix_server(self._serve, self.kernel.address, limit=MOST_REQUEST_BYTES)
            # An empty context, so that no request inherits this command's thread or its cell.
            self._listener = await asyncio.create_task(listening, context=contextvars.Context())
            os.chmod(self.kernel.address, 0o600)
            write_json(file_of(self._home, self.kernel.id), self.kernel._asdict())
        except BaseException:
            self._remove()
            raise
        atexit.register(self._remove)
        _serving[:] = [self]

    async def close(self) -> None:
        _serving.clear()
        atexit.unregister(self._remove)
        self._remove()
        self._listener.close()
        self._closed.set()
        if self._connections:
            await asyncio.wait(self._connections, timeout=1)

    def note(self, origin: Origin, answer: Json) -> None:
        """Keep up with the notebook's name, and with the tools for a client that lists them mid-cell."""
        if "tools" in answer:
            self._tools = self._agent.guard.next_level(self._agent.settings()), answer["tools"]
        kernel = self.kernel._replace(notebook=origin.notebook or self.kernel.notebook)
        if kernel != self.kernel or not file_of(self._home, kernel.id).exists():
            self.kernel = kernel
            write_json(file_of(self._home, kernel.id), kernel._asdict())

    def _remove(self) -> None:
        if os.getpid() == self.kernel.process:
            self.kernel.remove(self._home)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(message: Json) -> None:
            if not writer.is_closing():
                # A client in another language may refuse half a surrogate pair.
                text = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(message, ensure_ascii=False))
                writer.write(text.encode() + b"\n")

        if task := asyncio.current_task():
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)
        try:
            if line := await reader.readline():
                request = _Request.model_validate(json.loads(line))
                served = ServedRequest(self._client(request.client), request, lambda s: send({"status": s}))
                send(await self._answer(served, reader))
        except AgentError as error:
            send({"error": self._agent.guard.scrub(str(error))})
        except Exception as error:  # Left alone, asyncio would print it into a cell.
            send({"error": f"The request failed: {type(error).__name__}."})
        finally:
            writer.close()

    def _client(self, client: _Client) -> OutsideAgent:
        known = self.clients.pop(client.id, None)
        self.clients[client.id] = known or OutsideAgent(self._agent, client.name)
        if len(self.clients) > _MOST_CLIENTS:
            del self.clients[next(iter(self.clients))]
        return self.clients[client.id]

    async def _answer(self, served: ServedRequest, reader: asyncio.StreamReader) -> Json:
        settings = self._agent.settings()
        settings.check_serving()
        # A client gives up on a server whose tools are slow to come, so a running cell must not hold them.
        level, tools = self._tools
        may_skip = served.request.action == "list" and level == self._agent.guard.next_level(settings)
        ran = asyncio.create_task(self._run_when_free(served))
        tasks = [ran, asyncio.create_task(_hang_up(reader)), asyncio.create_task(self._closed.wait())]
        served.status("Waiting for the kernel, which may be running a cell")
        try:
            patience = _LISTING_SECONDS if may_skip else None
            await asyncio.wait(tasks, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if not ran.done():
                served.abandoned = True
                served.stop()
                return {"tools": tools} if may_skip and not self._closed.is_set() else {"error": _CLOSED}
        finally:
            for task in tasks:
                task.cancel()
        ran.result()
        self.calls += served.request.action == "call"
        with suppress(OSError, AgentError):  # The call has run, and its answer must not be lost.
            self.note(self._agent.origin, served.answer)
        return served.answer or {"error": _STOPPED}

    async def _run_when_free(self, served: ServedRequest) -> None:
        session, key = self._own.session, secrets.token_hex(8)
        content = {"code": _RUN, "silent": True, "allow_stdin": True, "stop_on_error": False}
        shell: Any = self._own.connect_shell()
        self.waiting[key] = served
        try:
            while True:
                session.send(shell, "execute_request", content, metadata={"codeagent": key})
                _, frames = session.feed_identities(await shell.recv_multipart())
                reply = session.deserialize(frames)["content"]
                if reply["status"] == "error" and reply["ename"] != "KeyboardInterrupt":
                    raise AgentError(f"The kernel could not run the call: {reply['ename']}.")
                if not reply["status"].startswith("abort"):
                    return
                await asyncio.sleep(0.05)  # A cell ahead of it failed, and Jupyter dropped the queue.
        finally:
            del self.waiting[key]
            shell.close(linger=0)


async def _hang_up(reader: asyncio.StreamReader) -> None:
    with suppress(OSError):
        await reader.read(1)


def current_server() -> KernelServer | None:
    return _serving[0] if _serving else None
