"""Finds the tools for a turn, and picks those that the model is told of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.events import Emit, Notice
from ..core.settings import AgentSettings
from ..core.tools import Tool
from ..shield.screen import Screen
from ..tools.builtin import builtin_tools
from ..tools.mcp import McpServers
from ..tools.plugins import plugin_tools
from ..tools.python.tools import python_tools
from ..tools.query import query_tools
from ..workspace.variables import Workspace

SMALL_WINDOW = 16_384
_LEAN = ("RunPython", "Query", "DescribeData", "Aggregate")


class Toolbox:
    """With no `workspace`, there are only the given tools and the servers that `gather` is passed."""

    def __init__(self, given: Iterable[Tool], workspace: Workspace | None) -> None:
        self.given = list(given)
        self.from_host: list[Tool] = []
        self.mcp = McpServers()
        self._workspace = workspace
        self.python = python_tools(workspace) if workspace else []
        self._data = query_tools(workspace) if workspace else []
        self._warned: set[str] = set()
        self._made_per_turn = ("ReadResult", "Skill", "Agent") if workspace else ("ReadResult",)
        self.forget()

    def forget(self) -> None:
        """For a new conversation, which has read no files."""
        self._ours = [*self.python, *self._data, *builtin_tools()] if self._workspace else []

    @cached_property
    def _plugins(self) -> tuple[list[Tool], list[str]]:
        return plugin_tools() if self._workspace else ([], [])

    def local(self, emit: Emit, screen: Screen) -> dict[str, Tool]:
        """Every tool but those of MCP servers."""
        plugins, problems = self._plugins
        for problem in problems:
            self._warn(problem, emit)
        # By type, since isinstance would run a proxy object's own `__class__`.
        values = list(self._workspace.namespace.values()) if self._workspace else []
        defined = [value for value in values if issubclass(type(value), Tool) and screen.may_define(value)]
        ours = {tool.name: tool for tool in [*self._ours, *self.from_host]}
        if screen.shield and self._workspace:
            from .shield_tools import shield_tools

            ours |= {tool.name: tool for tool in shield_tools(screen.shield, self._workspace)}
        tools = dict(ours)
        for tool in [*plugins, *defined, *self.given]:
            if tool.name in (*ours, *self._made_per_turn) or tool.name.startswith("mcp__"):
                self._warn(f"Your tool `{tool.name}` is left out, because that name is reserved.", emit)
            else:
                tools[tool.name] = tool
        return tools

    async def gather(
        self, servers: Mapping[str, Any], environ: Mapping[str, str], folder: Path, emit: Emit, screen: Screen
    ) -> dict[str, Tool]:
        remote = await self.mcp.tools(servers, environ, folder, emit)
        tools = self.local(emit, screen) | {tool.name: tool for tool in remote}
        for name in screen.shield.policy.tools if screen.shield else ():
            if name not in (*tools, *self._made_per_turn):
                self._warn(f"The Shield has a policy for `{name}`, but there is no tool of that name.", emit)
        return tools

    def _warn(self, text: str, emit: Emit) -> None:
        if text not in self._warned:
            self._warned.add(text)
            emit(Notice(text, "warning"))


def is_lean(settings: AgentSettings, window: int | None) -> bool:
    return settings.lean if settings.lean is not None else window is not None and window <= SMALL_WINDOW


def lean_set(usable: Sequence[Tool], strict: bool) -> Sequence[Tool]:
    """What a small window gets: Python, Query, and whatever the user added."""
    names = {tool.name for tool in usable}
    # A small model sends the others its code, round after round, so it gets them only if it needs them.
    ours = ("RunPython", "Query") if "RunPython" in names and not strict else _LEAN
    return [tool for tool in usable if tool.name in ours or tool.group in ("custom", "mcp")]
