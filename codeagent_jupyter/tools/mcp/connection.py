"""One attempt to use a server, from its start to its end."""

from __future__ import annotations

import asyncio
import contextvars
import importlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import ToolError
from ...core.host import as_install
from ...core.tools import Arguments
from .config import ServerConfig

if TYPE_CHECKING:
    from anyio import CancelScope
    from mcp import Client, types

START_SECONDS = 120.0
LIST_SECONDS = 30.0
CALL_SECONDS = 600.0
MAX_PAGES = 50


class Connection:
    """The SDK's client must be entered and left in one task, so a task of its own holds it between turns.

    `settled` is clear while a start or a check is under way. `failure` says why the connection ended.
    """

    def __init__(self, name: str, config: ServerConfig, environ: Mapping[str, str], cwd: Path) -> None:
        self.name = name
        self.config = config
        self.started = time.monotonic()
        self.listing: list[types.Tool] | None = None
        self.failure = ""
        self.settled = asyncio.Event()
        self._client: Client | None = None
        self._scope: CancelScope | None = None
        self._closing = False
        self._check = asyncio.Event()
        # An empty context, so that the task does not keep the turn that started it alive.
        self.task = asyncio.create_task(self._live(environ, cwd), context=contextvars.Context())

    @property
    def connected(self) -> bool:
        return self._client is not None

    @property
    def instructions(self) -> str:
        """What the server says of how to use its tools."""
        return (self._client and self._client.instructions) or ""

    def check(self) -> bool:
        """Start listing the tools again, which also shows whether the server lives. False if that is moot."""
        if not (self.connected and self.settled.is_set()):
            return False
        self.settled.clear()
        self._check.set()
        return True

    def close(self) -> None:
        """Start to shut down. `task` ends when the server has."""
        self._closing = True
        if self._scope:
            self._scope.cancel()

    async def call(self, tool: str, arguments: Arguments) -> types.CallToolResult:
        if self._client is None:
            raise ToolError(f"The MCP server {self.name} is not connected. The next turn will try again.")
        try:
            return await self._client.call_tool(tool, dict(arguments), CALL_SECONDS)
        except Exception as error:
            raise ToolError(f"The MCP server {self.name} failed: {_cause(error)}") from None

    async def _live(self, environ: Mapping[str, str], cwd: Path) -> None:
        clues: list[str] = []
        cause = "it was closed"
        try:
            await self._serve(environ, cwd, clues)
        except Exception as error:
            cause = _cause(error)
        finally:
            said = " ".join(filter(None, clues))
            self.failure = f"{cause} ({said})" if said else cause
            self.settled.set()

    async def _serve(self, environ: Mapping[str, str], cwd: Path, clues: list[str]) -> None:
        if self.config.unusable:
            raise ValueError(self.config.unusable)
        try:
            # The import takes about a second, which must not hold up Stop.
            transports = await asyncio.to_thread(importlib.import_module, f"{__package__}.transports")
        except ImportError:
            raise ImportError(_no_sdk()) from None
        if self._closing:
            return
        import anyio

        # The SDK shields its clean-up from anyio's cancellation, but not from asyncio's.
        with anyio.fail_after(START_SECONDS) as self._scope:
            async with transports.connect(self.config, environ, cwd, clues) as client:
                try:
                    while True:
                        self._scope.deadline = anyio.current_time() + LIST_SECONDS
                        self.listing = await _list(client)
                        self._scope.deadline = float("inf")
                        self._client = client
                        self.settled.set()
                        await self._check.wait()
                        self._check.clear()
                finally:
                    self._client = None
                    self.settled.clear()


async def _list(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return str(error).rstrip(".") or type(error).__name__


def _no_sdk() -> str:
    return f"MCP needs an extra: run `{as_install(extra='mcp')}`"
