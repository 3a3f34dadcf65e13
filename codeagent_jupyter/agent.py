"""The agent that every host drives."""

from __future__ import annotations

import asyncio
import atexit
import functools
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .commands.table import run_command
from .config.configuration import Configuration
from .config.kernel import attached
from .config.project import find_project
from .core.errors import AgentError, SettingsError, UsageError
from .core.events import Event
from .core.host import NOWHERE, Host, Origin
from .core.messages import Message
from .core.result import TurnResult
from .core.settings import AgentSettings, Layer
from .core.tools import Tool
from .hooks.registry import Hooks
from .providers.connections import Connections
from .system.loop import on_worker
from .turn.assembly import Parts
from .turn.limits import check_length
from .turn.python_host import OnQuestion, PythonHost, log_warnings
from .turn.record import Record
from .turn.running import Job, RunningTurn
from .turn.toolbox import Toolbox
from .workspace.variables import Workspace

_open_agents: weakref.WeakSet[Agent] = weakref.WeakSet()


class Agent:
    """A conversation with a model that works on live Python variables, behind the permission gate.

        agent = Agent(allow=["RunPython"])
        agent.run("Which region grew fastest in @sales?").text

    Args:
        model: `provider:model`, `local`, or a bare name with `base_url`. Default: from the settings.
        tools: Your own tools, made with `@tool`.
        builtin_tools: False leaves only `tools`, and tells the model nothing about your variables.
        namespace: The variables to work on. Default: the notebook's, or a new dict outside IPython.
        instructions: Added to the system prompt.
        on_question: Called with a `Question`, and the `ToolPreview` if it is an approval. It returns an
            option's id, such as "allow", or an `Answer`. Without it, whatever would ask is denied.
        **settings: Any setting, such as `mode`, `allow` or `max_rounds`.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        tools: Iterable[Tool] = (),
        builtin_tools: bool = True,
        namespace: dict[str, Any] | None = None,
        instructions: str = "",
        on_question: OnQuestion | None = None,
        **settings: Any,
    ) -> None:
        known = AgentSettings.class_trait_names(config=True)
        if unknown := sorted(settings.keys() - set(known)):
            raise SettingsError(f"There is no setting `{unknown[0]}`. The settings: {', '.join(known)}.")
        own = Layer("Agent(...)", settings | ({"model": model} if model else {}))
        AgentSettings.from_layers([own])
        configuration = self._configuration()
        workspace = Workspace(namespace) if builtin_tools else None
        connections = Connections(configuration.project.home)
        self._parts = Parts(configuration, own, connections, Toolbox((), workspace), workspace, instructions)
        self._on_question = on_question
        self._running: RunningTurn | None = None
        self._starting = threading.Lock()
        for tool in tools:
            self.add_tool(tool)
        _open_agents.add(self)

    @property
    def hooks(self) -> Hooks:
        """Python hooks: `agent.hooks.add("PreToolUse", check, matcher="Bash")`."""
        return self._parts.hooks

    @property
    def messages(self) -> tuple[Message, ...]:
        """The conversation so far, whole: compaction only changes what is sent of it."""
        return tuple(self._parts.conversation.messages)

    @property
    def project(self) -> Path:
        """The project's folder, or the starting folder where there is no project."""
        return self._parts.folder

    def skills(self) -> dict[str, str]:
        """Each skill's description, by name. A prompt that starts with `/NAME` loads one."""
        return self._parts.skills()

    def add_tool(self, tool: Tool) -> None:
        """Offer a tool, made with `@tool`, from the next turn on."""
        if not isinstance(tool, Tool):
            raise TypeError(f"{tool!r} is not a tool. Decorate the function with @tool.")
        self._parts.toolbox.given.append(tool)

    def attach(self, name: str, text: str) -> None:
        """Give the model `text` with the next prompt, as data that passes the input gate. From any thread."""
        check_length("attachment", text)
        self._parts.attached.append((name, text))

    def run(self, prompt: str, *, mode: str | None = None, model: str | None = None) -> TurnResult:
        """Run one turn and wait for it, also inside a running event loop. A failure raises AgentError."""
        host = PythonHost(log_warnings, self._on_question)
        return _checked(self.start(prompt, host, mode=mode, model=model).wait())

    async def stream(
        self, prompt: str, *, mode: str | None = None, model: str | None = None
    ) -> AsyncIterator[Event]:
        """Run one turn and yield its events. The last is `End`, after which a failure raises AgentError.

        The model's Python runs on this thread, between two events. Leaving the loop stops the turn.
        """
        loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[Event | Job | None] = asyncio.Queue()

        def deliver(item: Event | Job | None) -> None:
            with suppress(RuntimeError):  # The reader's loop has closed.
                loop.call_soon_threadsafe(inbox.put_nowait, item)

        running = self._start(
            self._turn(prompt, mode, model), PythonHost(deliver, self._on_question), deliver
        )
        try:
            while (item := await inbox.get()) is not None:
                if isinstance(item, Job):
                    running.serve(item)
                else:
                    yield item
        finally:
            if not running.result.done():
                running.stop()
                await asyncio.shield(asyncio.wrap_future(running.result))
        if error := running.result.result().error:
            raise error

    def start(
        self,
        prompt: str,
        host: Host,
        mode: str | None = None,
        model: str | None = None,
        origin: Origin = NOWHERE,
    ) -> RunningTurn:
        """For hosts: begin a turn. Call `wait()` on the result, from the thread that should run its code."""
        return self._start(self._turn(prompt, mode, model), host, origin=origin)

    def start_command(self, line: str, host: Host, origin: Origin = NOWHERE) -> RunningTurn:
        """For hosts: begin a command, such as `status`, in the same way as a turn."""

        async def work(record: Record) -> None:
            check_length("command", line)
            await run_command(line, self._parts, record)

        return self._start(work, host, origin=origin)

    def command(self, line: str) -> str:
        """Run a command, such as `new` or `deny Bash`, and return what it says, as Markdown."""
        return _checked(self.start_command(line, PythonHost(log_warnings, self._on_question)).wait()).text

    def stop(self) -> None:
        """Stop the running turn, from any thread."""
        if self._running and not self._running.result.done():
            self._running.stop()

    def close(self) -> None:
        """End the conversation and stop its MCP servers. This also happens when Python exits."""

        async def work(record: Record) -> None:
            try:
                await self._parts.end_conversation(record)
            finally:
                await self._parts.toolbox.mcp.close()

        _checked(self._start(work, PythonHost(log_warnings, None)).wait())

    def _configuration(self) -> Configuration:
        return attached() or Configuration(find_project())

    def _turn(self, prompt: str, mode: str | None, model: str | None) -> Callable[[Record], Awaitable[None]]:
        flags = [
            Layer(f"--{name}", {name: value}) for name, value in [("mode", mode), ("model", model)] if value
        ]

        async def work(record: Record) -> None:
            check_length("prompt", prompt)
            if not prompt.strip():
                raise UsageError("The prompt is empty.")
            turn = await self._parts.turn(record, *flags, prompt=prompt)
            await turn.run(prompt, self._parts.origin)

        return work

    def _start(
        self,
        work: Callable[[Record], Awaitable[None]],
        host: Host,
        deliver: Callable[[Job | None], None] | None = None,
        origin: Origin = NOWHERE,
    ) -> RunningTurn:
        if on_worker():
            raise AgentError("An agent cannot be run from an async tool or hook. Use a plain function.")
        with self._starting:
            if self._running and not self._running.result.done():
                raise AgentError("This agent is in the middle of a turn, and takes one at a time.")
            self._parts.origin = origin
            self._running = RunningTurn(work, Record(host, self._parts.scrub), deliver)
            return self._running


def _checked(result: TurnResult) -> TurnResult:
    if result.error:
        raise result.error
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return result


@functools.cache
def current_agent() -> Agent:
    """The agent behind this kernel's `%%agent` cells."""
    return Agent()


@atexit.register
def _close_agents() -> None:
    for agent in list(_open_agents):
        if agent._parts.conversation.begun:
            with suppress(AgentError, KeyboardInterrupt):
                agent.close()
