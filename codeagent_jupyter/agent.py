"""The agent that every host drives."""

from __future__ import annotations

import asyncio
import atexit
import hashlib
import os
import threading
import uuid
import weakref
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .commands.table import run_command
from .config.configuration import Configuration
from .config.kernel import attached
from .config.project import find_project
from .core.errors import AgentError, SettingsError, UsageError
from .core.events import Event, Notice
from .core.host import NOWHERE, Host, Origin, as_command
from .core.messages import Message
from .core.result import TurnResult
from .core.settings import AgentSettings, Layer
from .core.text import counted
from .core.tools import Tool
from .hooks.registry import Hooks
from .permissions.gate import Gate
from .providers.connections import Connections
from .python_host import OnQuestion, PythonHost, log_warnings
from .sessions.catalog import any_shielded
from .sessions.session import Session, folder_of
from .shield.guard import Guard
from .skills.library import Library, SkillFiles
from .system.loop import on_worker
from .turn.conversation import Conversation
from .turn.prompt import check_length
from .turn.reporter import Reporter
from .turn.running import Job, RunningTurn
from .turn.service import run_turn
from .turn.toolbox import Toolbox
from .wiring import build_hooks, build_turn, turn_span
from .workspace.variables import Workspace

if TYPE_CHECKING:
    from .replay.player import Player
    from .replay.recorder import Recorder

_KEPT = "This turn is kept as code below, so it is not asked again. Change the prompt to ask anew."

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
        self.own_settings = Layer("Agent(...)", settings | ({"model": model} if model else {}))
        AgentSettings.from_layers([self.own_settings])
        self.configuration = self._configuration()
        project = self.configuration.project
        self.instructions = instructions
        self.workspace = Workspace(namespace) if builtin_tools else None
        self.connections = Connections(project.home)
        self.toolbox = Toolbox(self.workspace, project)
        self.skill_files = SkillFiles(project)
        self.hooks = Hooks(project.folder)
        """Python hooks: `agent.hooks.add("PreToolUse", check, matcher="Bash")`."""
        self.sessions_folder = folder_of(project.home, project.folder)
        # An agent without Python tools still has the notebook's frames around it.
        watched = self.workspace or Workspace()
        self.guard = Guard(project, watched, self._keys, partial(any_shielded, self.sessions_folder))
        self.kernel_id = uuid.uuid4().hex[:12]
        """Marks the turns that saw these variables."""
        self.conversation = self.new_conversation()
        self.offers_resume = True
        """Until `new` or `resume`, which are a choice of conversation."""
        self.origin = NOWHERE
        """Where the running turn or command was typed."""
        self.change_page: Callable[..., Awaitable[Any]] | None = None
        """Changes the notebook that it was typed in, if that page has our extension."""
        self.withheld_card: Callable[..., dict[str, Any]] | None = None
        """Makes an output in which that page draws a withheld result, and does not save it."""
        self.attached: deque[tuple[str, str]] = deque()
        """Named texts that wait for the next prompt."""
        self.serving: Callable[[], str] | None = None
        """While `%agent serve` is on, it gives the line for `%agent status`."""
        self.recorder: Recorder | None = None
        wanted = os.environ.get("CODEAGENT_REPLAY", "").strip()
        self.replay: Player | Path | None = Path(os.path.expanduser(wanted)).absolute() if wanted else None
        """A path waits for the first turn or command, which knows the notebook."""
        self._on_question = on_question
        self._running: RunningTurn | None = None
        self._starting = threading.Lock()
        self._mentioned: set[str] = set()
        for tool in tools:
            self.add_tool(tool)
        _open_agents.add(self)

    @property
    def messages(self) -> tuple[Message, ...]:
        """The conversation so far, whole: compaction only changes what is sent of it."""
        return tuple(self.conversation.messages)

    @property
    def project(self) -> Path:
        """The project's folder, or the starting folder where there is no project."""
        return self.configuration.project.folder

    def skills(self) -> dict[str, str]:
        """Each skill's description, by name. A prompt that starts with `/NAME` loads one."""
        try:
            found = self.library(self.settings()).skills
        except AgentError:
            return {}  # The next turn or command says what is wrong with the settings.
        return {name: skill.description for name, skill in found.items()}

    def add_tool(self, tool: Tool) -> None:
        """Offer a tool, made with `@tool`, from the next turn on."""
        if not isinstance(tool, Tool):
            raise TypeError(f"{tool!r} is not a tool. Decorate the function with @tool.")
        self.toolbox.given.append(tool)

    def attach(self, name: str, text: str) -> None:
        """Give the model `text` with the next prompt, as data that passes the input gate. From any thread."""
        check_length("attachment", text)
        self.attached.append((name, text))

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

    def start_work(
        self, work: Callable[[Reporter], Awaitable[None]], host: Host, origin: Origin = NOWHERE
    ) -> RunningTurn:
        """Begin a turn that has no prompt, such as an outside agent's call."""
        return self._start(work, host, origin=origin)

    def start_command(self, line: str, host: Host, origin: Origin = NOWHERE) -> RunningTurn:
        """For hosts: begin a command, such as `status`, in the same way as a turn."""

        async def work(reporter: Reporter) -> None:
            check_length("command", line)
            await run_command(line, self, reporter)

        return self._start(work, host, origin=origin)

    def command(self, line: str) -> str:
        """Run a command, such as `new` or `deny Bash`, and return what it says, as Markdown."""
        return _checked(self.start_command(line, PythonHost(log_warnings, self._on_question)).wait()).text

    def fill(self, reply: str) -> str:
        """A reply with each `{{name}}` replaced by that variable's present value. It is for people only."""
        from .turn.values import filled, names_in, read_values

        self.guard.require_human()
        values = read_values(names_in(reply), self.workspace.namespace if self.workspace else {}, self.guard)
        return filled(reply, lambda name: values[name].value if name in values else None)

    def stop(self) -> None:
        """Stop the running turn, from any thread."""
        if self._running and not self._running.result.done():
            self._running.stop()

    def close(self) -> None:
        """End the conversation and stop its MCP servers. This also happens when Python exits."""

        async def work(reporter: Reporter) -> None:
            try:
                await self.end_conversation(reporter)
            finally:
                if self.toolbox.mcp:
                    await self.toolbox.mcp.close()

        _checked(self._start(work, PythonHost(log_warnings, None)).wait())

    # For commands, hosts and `wiring`.

    def settings(self, *flags: Layer) -> AgentSettings:
        """The settings as the files are now, under this agent's own and `flags`."""
        return self.configuration.load(self.own_settings, *flags)

    def library(self, settings: AgentSettings) -> Library:
        """The skills and standing instructions, as the files are now."""
        if self.workspace is None or "skills" not in settings.tool_sets:
            return Library()
        return self.skill_files.library(Gate(settings, self.configuration.project), self.guard)

    def player(self) -> Player | None:
        """The recording that is being replayed."""
        if isinstance(self.replay, Path):
            from .replay.player import Player

            self.replay = Player.for_notebook(self.replay, self.origin.notebook)
        return self.replay

    def kept_mark(self, cell: str, prompt: str) -> Path:
        """The file that says that a cell's turn is kept, for a page whose cells we cannot change."""
        key = f"{cell}\n{self.guard.redact(prompt).strip()}".encode(errors="replace")
        return self.sessions_folder / "kept" / hashlib.sha256(key).hexdigest()[:32]

    def new_conversation(self) -> Conversation:
        session = Session(self.sessions_folder, self.project, self.guard.redact_json)
        return Conversation(session, self.kernel_id, self.guard)

    async def end_conversation(self, reporter: Reporter, following: Conversation | None = None) -> None:
        """Fire SessionEnd, and have the next turn start afresh or go on with `following`."""
        try:
            if self.conversation.begun:
                await build_hooks(self, self.settings(), reporter, self.guard).fire("SessionEnd")
        finally:
            self.conversation.note_shield()
            self.conversation.session.close()
            if unsaved := self.conversation.session.unsaved:
                reporter.emit(Notice(unsaved, "warning"))
            self.conversation = following or self.new_conversation()
            self.offers_resume = False
            self.toolbox.forget()
            if self.workspace:
                self.workspace.forget()

    def mention_untrusted(self, reporter: Reporter) -> None:
        """Once for each state of the project's files."""
        if request := self.configuration.untrusted():
            text = f"Some of this project's settings wait for your trust. See `{as_command('trust')}`."
            self.mention(reporter, text, request.digest)

    def mention(self, reporter: Reporter, text: str, occasion: str = "") -> None:
        """Give a notice, unless it has been given on this occasion."""
        if text + occasion not in self._mentioned:
            self._mentioned.add(text + occasion)
            reporter.emit(Notice(text))

    async def _offer_resume(self, reporter: Reporter) -> None:
        """A notice and not a question, which would hold up Run All."""
        begin = partial(self.conversation.begin_without, self.sessions_folder, self.origin)
        if missed := await asyncio.to_thread(begin):
            lacks = f"This is a new conversation, without the notebook's {counted(missed, 'earlier turn')}."
            reporter.emit(Notice(f"{lacks} `{as_command('resume')}` joins the two conversations.", "warning"))

    def _keys(self) -> set[str]:
        return {*self.connections.keys(), *(self.toolbox.mcp.secrets() if self.toolbox.mcp else ())}

    def _configuration(self) -> Configuration:
        return attached() or Configuration(find_project())

    def _turn(
        self, prompt: str, mode: str | None, model: str | None
    ) -> Callable[[Reporter], Awaitable[None]]:
        flags = [
            Layer(f"--{name}", {name: value}) for name, value in [("mode", mode), ("model", model)] if value
        ]

        async def work(reporter: Reporter) -> None:
            check_length("prompt", prompt)
            if not prompt.strip():
                raise UsageError("The prompt is empty.")
            if self.origin.cell and os.path.exists(self.kept_mark(self.origin.cell, prompt)):
                reporter.emit(Notice(_KEPT))
                return
            self.conversation.note_notebook(self.origin)
            if self.origin.notebook and self.offers_resume and not self.conversation.session.tree.head:
                await self._offer_resume(reporter)
            with turn_span(self, reporter):
                await run_turn(await build_turn(self, reporter, *flags, prompt=prompt), prompt)

        return work

    def _start(
        self,
        work: Callable[[Reporter], Awaitable[None]],
        host: Host,
        deliver: Callable[[Job | None], None] | None = None,
        origin: Origin = NOWHERE,
    ) -> RunningTurn:
        if on_worker():
            raise AgentError("An agent cannot be run from an async tool or hook. Use a plain function.")
        with self._starting:
            if self._running and not self._running.result.done():
                raise AgentError("This agent is in the middle of a turn, and takes one at a time.")
            self.origin = origin
            self._running = RunningTurn(work, Reporter(host, self.guard.scrub), deliver)
            return self._running


def _checked(result: TurnResult) -> TurnResult:
    if result.error:
        raise result.error
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return result


@cache
def current_agent() -> Agent:
    """The agent behind this kernel's `%%agent` cells."""
    return Agent()


@atexit.register
def _close_agents() -> None:
    for agent in list(_open_agents):
        if agent.conversation.begun:
            with suppress(AgentError, KeyboardInterrupt):
                agent.close()
