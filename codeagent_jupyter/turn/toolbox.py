"""Finds the tools for a turn, and picks those that the model is told of."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.artifacts import Artifact, artifact
from ..core.errors import AgentError, ToolError
from ..core.events import Emit, Notice
from ..core.settings import AgentSettings, Project
from ..core.tools import Arguments, Subject, Tool, ToolContext, ToolResult
from ..shield.guard import Guard
from ..skills.library import Scope
from ..system.loop import uninterrupted
from ..tools.builtin import builtin_tools
from ..tools.decorator import tool
from ..tools.plugins import plugin_tools
from ..tools.python.plots import plot_tool
from ..tools.python.tools import python_tools
from ..tools.query import query_tools
from ..workspace.variables import CHANGED_SINCE, Undone, Workspace
from .context import CallContext
from .long_results import read_result
from .subagents import delegate

if TYPE_CHECKING:
    from ..scratch.session import ScratchSession
    from ..tools.mcp.servers import McpServers

SMALL_WINDOW = 16_384
_LEAN = ("RunPython", "Query", "DescribeData", "Aggregate")
# What the self-test found, once it has run.
_obstacle: list[str] = []


@tool(name="Skill", capability="read", group="skills", subject=Subject("text", "name"))
async def load_skill(context: CallContext, name: str) -> ToolResult:
    """Load a skill's instructions."""
    return ToolResult(context.turn.skills.load(name))


def _note_view(arguments: Arguments, context: ToolContext) -> Artifact:
    from ..skills.memory import one_line

    where = "every project" if arguments.get("scope") == "user" else "this project"
    return artifact(
        "text", {"text": f"A note for later conversations in {where}:\n{one_line(arguments['text'])}"}
    )


@tool(
    name="Remember",
    capability="write",
    group="skills",
    subject=Subject("text", "text"),
    view=_note_view,
    editable="text",
)
async def remember(context: CallContext, text: str, scope: Scope = "project") -> ToolResult:
    """Keep a one-line note for later conversations: a lasting fact or preference that the user gave you.
    Never data values or results."""
    from ..skills.memory import NotesFile, note_id, one_line

    file, note = NotesFile(context.turn.project, scope), one_line(text)
    name = f"the note “{note}”"

    async def undo(undone: Undone) -> None:
        try:
            if await asyncio.to_thread(file.remove, note_id(note)):
                undone.removed.append(name)
            else:
                undone.left[name] = CHANGED_SINCE
        except AgentError as error:
            undone.left[name] = str(error)

    async def add() -> ToolResult:
        if not await asyncio.to_thread(file.add, note):
            return ToolResult("That is already noted.")
        if step := context.turn.shared.conversation.history.current:
            step.elsewhere.append(undo)
        whose = "the project's " * (scope == "project")
        return ToolResult(f"Noted in {whose}{context.turn.skills.files.name(file.path)}.")

    return await uninterrupted(add())


def _scratch_tool(session: Callable[[], ScratchSession]) -> Tool:
    def view(arguments: Arguments, context: ToolContext) -> Artifact:
        return artifact("code", {"code": arguments["code"], "language": "python"})

    # As a read it needs no approval, and works in plan mode. The operating system holds it to that.
    @tool(name="Scratch", capability="read", group="python", subject=Subject("text", "code"), view=view)
    async def scratch(
        context: CallContext, code: str, background: bool = False, reset: bool = False
    ) -> ToolResult:
        """Run Python in a sandbox, on copies of the variables. Your names and changes last between calls,
        but never reach the user. It can read project files, and has no network or shell.

        Args:
            background: If over 2 minutes. Empty code gets the result
            reset: Drop your names first
        """
        turn = context.turn
        if obstacle := await scratch_obstacle():
            raise ToolError(f"Scratch cannot be used, because {obstacle}. Use RunPython.")
        note = (lambda text: turn.attached.append(("a note from Scratch", text))) if background else None
        return await session().call(code, turn.gate, turn.guard, context.output, reset=reset, when_done=note)

    return scratch


async def scratch_obstacle() -> str:
    """Why this system cannot confine Scratch, or nothing."""
    if not _obstacle:
        from ..scratch.support import obstacle

        _obstacle.append(await asyncio.to_thread(obstacle))
    return _obstacle[0]


class Toolbox:
    """An agent's tools. With no `workspace`, there are only those that it is given, and MCP servers'."""

    def __init__(self, workspace: Workspace | None, project: Project) -> None:
        self.given: list[Tool] = []
        self.from_host: list[Tool] = []
        self.mcp: McpServers | None = None
        """Made once a server is configured."""
        self.only_turn = False
        """Whether no later turn could use a server that is slow to start, so that this one waits it out."""
        self._workspace = workspace
        self.python = python_tools(workspace) if workspace else []
        self._data = query_tools(workspace) if workspace else []
        self._warned: set[str] = set()
        self._project = project
        self.scratch: ScratchSession | None = None
        """Made by the first call of Scratch."""
        self._data += [_scratch_tool(self._scratch_session)] if workspace else []
        if (plots := getattr(workspace and workspace.shell, "codeagent_plots", None)) is not None:
            self._data.append(plot_tool(plots))
        self.forget()

    def forget(self) -> None:
        """For a new conversation, which has read no files and has no scratch names."""
        if self.scratch:
            self.scratch.close()
            self.scratch = None
        self._ours = [*self.python, *self._data, *builtin_tools()] if self._workspace else []

    def _scratch_session(self) -> ScratchSession:
        from ..scratch.session import ScratchSession

        assert self._workspace
        self.scratch = self.scratch or ScratchSession(self._workspace, self._project)
        return self.scratch

    @cached_property
    def _plugins(self) -> tuple[list[Tool], list[str]]:
        return plugin_tools() if self._workspace else ([], [])

    def local(self, emit: Emit, guard: Guard) -> dict[str, Tool]:
        """Every tool but those of MCP servers."""
        plugins, problems = self._plugins
        for problem in problems:
            self._warn(problem, emit)
        # By type, since isinstance would run a proxy object's own `__class__`.
        values = list(self._workspace.namespace.values()) if self._workspace else []
        defined = [value for value in values if issubclass(type(value), Tool) and guard.may_define(value)]
        ours = [*self._ours, *self.from_host, *(guard.tools() if self._workspace else ())]
        last: list[Tool] = [read_result, load_skill, remember, delegate] if self._workspace else []
        tools = {each.name: each for each in ours}
        reserved = {*tools, read_result.name, *(each.name for each in last)}
        for each in [*plugins, *defined, *self.given]:
            if each.name in reserved or each.name.startswith("mcp__"):
                self._warn(f"Your tool `{each.name}` is left out, because that name is reserved.", emit)
            else:
                tools[each.name] = each
        return tools | {each.name: each for each in last}

    async def gather(
        self, servers: Mapping[str, Any], folder: Path, emit: Emit, guard: Guard
    ) -> dict[str, Tool]:
        if servers and not self.mcp:
            from ..tools.mcp.servers import McpServers

            self.mcp = McpServers(only_turn=self.only_turn)
        remote = await self.mcp.tools(servers, guard.environ(), folder, emit) if self.mcp else []
        tools = self.local(emit, guard) | {each.name: each for each in remote}
        for name in guard.named_tools():
            if name not in tools:
                self._warn(f"The Shield has a policy for `{name}`, but there is no tool of that name.", emit)
        return tools

    def _warn(self, text: str, emit: Emit) -> None:
        if text not in self._warned:
            self._warned.add(text)
            emit(Notice(text, "warning"))


def is_lean(settings: AgentSettings, window: int | None) -> bool:
    return settings.lean if settings.lean is not None else window is not None and window <= SMALL_WINDOW


def lean_set(usable: Mapping[str, Tool], strict: bool, in_panel: bool) -> dict[str, Tool]:
    """What a small window gets: Python, Query, cells in the panel, and whatever the user added."""
    # A small model sends the others its code, round after round, so it gets them only if it needs them.
    ours = ("RunPython", "Query") if "RunPython" in usable and not strict else _LEAN
    names = (*ours, "AddCells") if in_panel else ours
    return {name: each for name, each in usable.items() if name in names or each.group in ("custom", "mcp")}


def for_subagent(tools: Mapping[str, Tool], names: Iterable[str]) -> dict[str, Tool]:
    """The file tools are new ones, since each remembers what its conversation has read."""
    own = {each.name: each for each in builtin_tools() if each.group == "files"}
    return {name: own.get(name, tools[name]) for name in names}
