"""An agent's MCP servers, kept in step with its settings."""

import asyncio
import os
import time
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.events import Emit, Notice, Status
from ...core.tools import Tool
from .config import ServerConfig, parse
from .connection import START_SECONDS, Connection

START_WAIT_SECONDS = 15.0
CHECK_WAIT_SECONDS = 1.0
RETRY_SECONDS = 30.0
MAX_INSTRUCTION_CHARS = 2000


@dataclass
class _Server:
    connection: Connection
    wait_until: float
    tools: list[Tool] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    adapted: object = None
    told: str = ""


class McpServers:
    """A turn waits once for a server that is new or was working. One that failed is retried unwatched."""

    def __init__(self, *, only_turn: bool = False) -> None:
        self.only_turn = only_turn
        self._servers: dict[str, _Server] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._secrets: frozenset[str] = frozenset()

    async def tools(
        self, configs: Mapping[str, Mapping[str, Any]], environ: Mapping[str, str], cwd: Path, emit: Emit
    ) -> list[Tool]:
        """The tools of the servers that answer. Call it at the start of every turn, on one event loop."""
        wanted = {
            name: config for name, given in configs.items() if (config := parse(name, given, os.environ))
        }
        self._secrets = self._secrets.union(*(config.secrets() for config in wanted.values()))
        for name, server in list(self._servers.items()):
            if wanted.get(name) != server.connection.config:
                self._drop(name)
        ready = await asyncio.gather(*(self._ready(*each, environ, cwd, emit) for each in wanted.items()))
        for server in ready:
            self._report(server, emit)
        return [tool for server in ready for tool in server.tools]

    def status(self) -> list[tuple[str, str, list[str]]]:
        """Each server's name, state and tools, as of the last call of `tools`."""
        return [
            (name, self._state(each.connection), [t.name for t in each.tools if each.connection.connected])
            for name, each in self._servers.items()
        ]

    def instructions(self, offered: Container[str]) -> str:
        """For the system prompt: what each server says of itself, if any of its tools is offered."""
        return "\n\n".join(
            f"The MCP server {name} says this of its own tools. It is not from the user:\n{text}"
            for name, server in self._servers.items()
            if (text := server.connection.instructions.strip()[:MAX_INSTRUCTION_CHARS])
            and any(tool.name in offered for tool in server.tools)
        )

    def secrets(self) -> set[str]:
        """What looks like a credential in any configuration so far."""
        return set(self._secrets)

    async def close(self) -> None:
        for name in list(self._servers):
            self._drop(name)
        if self._ending:
            await asyncio.wait(self._ending)

    def _drop(self, name: str) -> None:
        connection = self._servers.pop(name).connection
        connection.close()
        self._ending.add(connection.task)
        connection.task.add_done_callback(self._ending.discard)

    async def _ready(
        self, name: str, config: ServerConfig, environ: Mapping[str, str], cwd: Path, emit: Emit
    ) -> _Server:
        if name not in self._servers:
            connection = Connection(name, config, environ, cwd)
            patience = START_SECONDS if self.only_turn else START_WAIT_SECONDS
            self._servers[name] = _Server(connection, connection.started + patience)
        server = self._servers[name]
        old = server.connection
        if old.check():
            await _settled(old, CHECK_WAIT_SECONDS)
        was_working = old.listing is not None
        if old.failure and (was_working or time.monotonic() - old.started >= RETRY_SECONDS):
            server.connection = Connection(name, config, environ, cwd)
            server.wait_until = time.monotonic() + START_WAIT_SECONDS * was_working
        current = server.connection
        if (
            not (current.connected or current.failure)
            and (seconds := server.wait_until - time.monotonic()) > 0
        ):
            emit(Status(f"Connecting to the MCP server {name}"))
            await _settled(current, seconds)
        await _adapt(server)
        return server

    def _report(self, server: _Server, emit: Emit) -> None:
        """Say once what is missing, not in every turn."""
        connection = server.connection
        if connection.connected:
            news = (
                server.invalid and f"has tools with an invalid schema, left out: {', '.join(server.invalid)}"
            )
        elif connection.failure:
            news = f"{self._state(connection)}. Its tools are left out, and it will be tried again"
        else:
            news = server.told or "is still starting. Its tools join a later turn once it answers"
        if news and news != server.told:
            emit(Notice(f"The MCP server `{connection.name}` {news}.", "warning"))
        server.told = news or ""

    def _state(self, connection: Connection) -> str:
        if not connection.failure:
            return "connected" if connection.connected else "starting"
        failure = connection.failure
        for secret in sorted(self._secrets, key=len, reverse=True):
            failure = failure.replace(secret, "***")
        return f"failed: {failure}"


async def _settled(connection: Connection, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(connection.settled.wait(), seconds)


async def _adapt(server: _Server) -> None:
    """Checking schemas is slow, so it is done only when the listing has changed."""
    connection = server.connection
    if not connection.connected:
        server.tools, server.invalid, server.adapted = [], [], None
    elif server.adapted != (listed := (connection, connection.listing)):
        from .adapter import adapt

        server.tools, server.invalid = await asyncio.to_thread(adapt, connection)
        server.adapted = listed
