"""What the model may see. Secrets and the Shield are one object, so that no caller can forget either."""

from __future__ import annotations

import asyncio
import copy
import json
import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from ..core.artifacts import Artifact
from ..core.errors import AgentError, Denied, ToolError
from ..core.events import Emit, Notice, Usage
from ..core.host import Host, as_command, wording
from ..core.messages import AssistantMessage, Message, UserMessage, is_paired
from ..core.model import Model, ModelInfo, Reply, Request, ToolSchema
from ..core.settings import AgentSettings, Layer, Project
from ..core.tools import Access, Arguments, CheckedResult, Shown, Tool, ToolContext, ToolResult, TurnObserver
from ..system.loop import on_caller
from ..workspace.credentials import MARK
from ..workspace.secrets import ScrubbedStream, Secrets, without_secret_columns
from ..workspace.variables import Workspace
from .kernel import KERNEL

if TYPE_CHECKING:
    from ..workspace.history import Step
    from .boundaries import Boundaries
    from .history import EarlierTurns

M = TypeVar("M", bound=Message)

_HOLDS_A_SECRET = (
    "Its arguments hold a password or key, which cannot be shown. Use the variable or environment variable "
    "that holds it, or a stand-in such as YOUR_PASSWORD."
)
_HOLDS_THE_MARK = (
    f"{MARK} stands for a real secret that you are not shown, and would take its place. Leave that line as "
    "it is, or use the variable that holds the secret."
)
_RUN_CELLS = ("AddCells", "RunCell")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Guard:
    """Each method is a boundary: secrets are always removed there, and then the Shield decides, if it is on.

    An agent has one. `for_turn` copies it for a turn, with the Shield as it is then. Only such a copy has
    boundaries, and `model` lets no request leave if the Shield has changed since the copy was made.

    Args:
        keys: Gives the credentials that are set elsewhere, such as a provider's.
        was_shielded: Whether this project has ever used the Shield.
    """

    def __init__(
        self,
        project: Project,
        workspace: Workspace,
        keys: Callable[[], Iterable[str]],
        was_shielded: Callable[[], bool],
    ) -> None:
        self._project = project
        self._workspace = workspace
        self._was_shielded = was_shielded
        self._secrets = Secrets(keys, workspace.namespace)
        self._shield: Boundaries | None = None
        self._emit: Emit = lambda _: None
        self._settings: AgentSettings | None = None
        KERNEL.watch(workspace)

    # At any time.

    def refresh(self) -> None:
        """Learn the secrets that have been set since, as by a cell."""
        self._secrets.refresh()

    def redact(self, text: str) -> str:
        """Less its secrets alone, for what only the user sees, or what has yet to pass a boundary."""
        return self._secrets.scrub(text)

    def redact_json(self, value: Any) -> Any:
        return self._secrets.scrub_json(value)

    def stream(self, write: Callable[[str], None]) -> ScrubbedStream:
        """`redact` for text that comes in pieces."""
        return ScrubbedStream(self._secrets, write)

    def scrub(self, text: str) -> str:
        """For our own notices and errors, which can quote a provider, a hook or a path."""
        text = self.redact(text)
        try:
            return KERNEL.shield.scan(text).text if KERNEL.shield else text
        except AgentError as error:
            return str(error)

    def known_secrets(self) -> Collection[str]:
        """For a worker process, whose Guard could not find them by itself."""
        return self._secrets.known()

    def environ(self) -> dict[str, str]:
        """The environment for a child process."""
        return self._secrets.environ()

    def next_level(self, settings: AgentSettings) -> str:
        """The Shield as the next turn will find it: `off`, `on`, `strict`, or `stopped`."""
        return KERNEL.level(settings, self._project)

    @property
    def is_sealed(self) -> bool:
        """Whether the model's code has run under Strict, and so could have put rows into any file."""
        return KERNEL.shield is not None and KERNEL.shield.code_ran_at is not None

    @staticmethod
    def has_shield() -> bool:
        """Whether this process has a Shield, or has failed to make one."""
        return bool(KERNEL.shield or KERNEL.failure)

    def passes_whole(self, result: str) -> bool:
        """Whether the Shield's scan takes nothing out of a tool's result."""
        return KERNEL.shield is None or not KERNEL.shield.scan(result, "result").findings

    def require_human(self) -> None:
        """Raise AgentError while a shielded tool call is running, since the caller may be its code."""
        if KERNEL.shield:
            KERNEL.shield.require_human()

    def note_kept(self, tool: str) -> None:
        """For the audit: the user has saved a withheld result of this tool."""
        KERNEL.audit.note("egress", "kept by you", f"result of {tool}")

    def protects(self, path: Path) -> bool:
        return KERNEL.shield is not None and KERNEL.shield.coverage.protects_path(path)

    def protected_paths(self) -> set[Path]:
        """The files and folders that are protected by name, and those that a protected table came from."""
        return KERNEL.shield.coverage.source_paths if KERNEL.shield else set()

    def description(self, earlier: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """The Shield for a session to keep, with the names of the tables that it has had to know."""
        return KERNEL.shield.description((earlier or {}).get("indexed", ())) if KERNEL.shield else None

    def restore(self, description: Mapping[str, Any], source: str) -> None:
        """Protect again what a stored `description` names."""
        KERNEL.restore(description, source)

    async def for_turn(
        self,
        settings: AgentSettings,
        host: Host,
        connect: Callable[[Layer], Awaitable[Model]],
        spent: Callable[[Usage], None],
    ) -> Guard:
        """`connect` gives the Shield's reviewer under one more setting, and `spent` is told its usage."""
        self.refresh()
        guard = copy.copy(self)
        guard._emit, guard._shield, guard._settings = host.emit, None, settings
        if shield := KERNEL.adopt(settings, self._project):
            from .boundaries import Boundaries
            from .reviewer import Reviewer

            async def guarded(layer: Layer) -> Model:
                return guard.model(await connect(layer))

            reviewer = Reviewer(guarded, host.emit, spent)
            guard._shield = Boundaries(shield, host, self._project, self._workspace, reviewer)
            await guard._shield.begin(settings)
        return guard

    # What a turn is built from.

    @property
    def level(self) -> Literal["off", "on", "strict"]:
        return "off" if self._shield is None else "strict" if self._shield.strict else "on"

    @property
    def revision(self) -> int:
        """Changes with the Shield's policy."""
        return self._shield.revision if self._shield else 0

    @property
    def save_withheld(self) -> str:
        return self._shield.shield.policy.save_withheld if self._shield else "none"

    def undo_followers(self, step: Step[Any] | None) -> list[TurnObserver]:
        """What tells the Shield of the variables and files that undoing this turn brings back."""
        if not (self._shield and step):
            return []
        from .undoing import UndoFollower

        return [UndoFollower(self._shield.shield.coverage, step)]

    async def auditors(self, notebook: str) -> list[TurnObserver]:
        """What logs a shielded turn. Making it notes what is protected now."""
        return [await self._shield.auditor(notebook, self.showable)] if self._shield else []

    def check(self) -> None:
        """Raise AgentError if no request may leave."""
        KERNEL.check()
        if (KERNEL.shield.revision if KERNEL.shield else 0) != self.revision:
            raise AgentError("The Shield was changed during this turn, so the turn stopped. Ask again.")

    def tools(self) -> list[Tool]:
        """The Shield's own, which take the place of any with their names."""
        return self._shield.tools if self._shield else []

    def named_tools(self) -> Collection[str]:
        """Those that the Shield has a policy for."""
        return self._shield.shield.policy.tools.keys() - {"hooks"} if self._shield else ()

    def offers(self, tool: Tool) -> bool:
        return self._shield is None or self._shield.ingress.offers(tool)

    def may_define(self, tool: Tool) -> bool:
        """Whether a tool that was found among the variables counts."""
        return self._shield is None or self._shield.shield.may_define(tool)

    def earlier(self, indexed: Collection[str] = ()) -> EarlierTurns | UnfilteredTurns:
        """`indexed` names the protected tables that the conversation has known."""
        return self._shield.earlier(indexed) if self._shield else UnfilteredTurns()

    # The input gate.

    async def prompt(self, text: str) -> str:
        """The user's words."""
        if (clean := self.redact(text)) != text:
            where = " It is still in your cell." * wording().in_cell
            self._emit(Notice(f"A secret in the prompt was not sent.{where}", "warning"))
        return await self._shield.prompt(clean) if self._shield else clean

    async def attachment(self, text: str) -> str:
        """Text that comes with the user's words, such as a pipe's."""
        return await self._shield.attachment(self.redact(text)) if self._shield else self.redact(text)

    async def instructions(self, text: str, what: str) -> str:
        """AGENTS.md and the list of skills. Nothing is left of a text that is blocked."""
        return await self._shield.instructions(self.redact(text), what) if self._shield else self.redact(text)

    async def context(self, workspace: Workspace | None) -> str:
        """What the model has yet to be told of the user's variables, cells and errors."""
        if workspace is None:
            return ""
        return self.redact(
            await (self._shield.context(workspace) if self._shield else on_caller(workspace.changes))
        )

    def may_name(self, variable: str) -> bool:
        return self._shield is None or self._shield.shield.coverage.may_name(variable)

    def from_hook(self, text: str) -> str:
        """What a hook would tell the model."""
        return self._shield.from_hook(self.redact(text)) if self._shield else self.redact(text)

    def relayed(self, text: str) -> str:
        """Text from the gate or the file system that the model is about to be told."""
        return self._shield.relayed(self.redact(text)) if self._shield else self.redact(text)

    def briefing(self) -> str:
        """What the model should know of what is protected."""
        return self.redact(self._shield.briefing()) if self._shield else ""

    # Ingress: before a call runs.

    def validated(self, tool: Tool, given: Arguments) -> Arguments:
        """The arguments to judge and run. Raises Denied if they could not be shown exactly."""
        # Before validation too, since its errors quote what they were given.
        if self._shield:
            self._shield.ingress.check_showable(given)
        arguments = tool.validate(given)
        if self._shield and arguments != given:
            self._shield.ingress.check_showable(arguments)
        if self.redact_json(arguments) != json.loads(written := json.dumps(arguments)):
            raise Denied(_HOLDS_A_SECRET)
        if tool.capability in ("write", "exec") and MARK in written:
            raise ToolError(_HOLDS_THE_MARK)
        return arguments

    async def ingress(self, tool: Tool, arguments: Arguments, access: Access) -> str:
        """Why a human must decide on the call, if they must. Raises Denied."""
        return await self._shield.ingress.judge(tool, arguments, access) if self._shield else ""

    def showable(self, value: Any) -> Any:
        """A JSON value as it may be shown and saved."""
        return self._shield.showable(self.redact_json(value)) if self._shield else self.redact_json(value)

    def preview(self, view: Artifact) -> Artifact | None:
        """A call's view, or None if the Shield would have to change it."""
        clean: Artifact = self.redact_json(view)
        return None if self._shield and self._shield.showable(clean) is not clean else clean

    def access(self, access: Access) -> Access:
        return self._shield.access(access) if self._shield else access

    async def notebooks(self, tool: Tool, *, blind: bool) -> Shown:
        """How much of a notebook the tool may give. `blind`: the conversation knew data that is gone."""
        if self._shield:
            return self._shield.notebooks(blind=blind)
        # In a project that has used the Shield, a notebook file may hold rows even while it is off.
        suspect = tool.name in ("Read", "Grep") and await asyncio.to_thread(self._was_shielded)
        return "suspect" if suspect else "everything"

    def running(self, tool: Tool, arguments: Arguments) -> AbstractContextManager[None]:
        shell = self._workspace.shell
        if shell and tool.name not in _RUN_CELLS and (code := tool.python_in(arguments)):
            KERNEL.calls.setdefault(len(shell.history_manager.input_hist_raw), []).append(code)
        return self._shield.egress.running(tool, arguments) if self._shield else nullcontext()

    # Egress: after a call.

    async def egress(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext, *, attached: bool
    ) -> CheckedResult:
        result = self._redacted(result)
        if self._shield:
            return await self._shield.egress.judge(tool, arguments, result, context, attached=attached)
        return CheckedResult(result)

    def not_run(self, failure: ToolResult) -> CheckedResult:
        """For the error of a call that never started."""
        result = self._redacted(failure)
        value = self.showable(result.value)
        return CheckedResult(result if value == result.value else ToolResult(value, is_error=True))

    def release(self, text: str) -> None:
        """Let the exit pass this text of a released result."""
        if self._shield:
            self._shield.release(text)

    def take_released(self, conversation: str, fit: Callable[[str, int], str]) -> dict[str, str]:
        """The withheld results that the user has released, by key, for a prompt. The exit lets them pass.

        `fit` cuts a text, given how many there are.
        """
        if KERNEL.audit.log is None:  # No Shield has been on.
            return {}
        from .withheld import RELEASES

        texts = RELEASES.take(conversation, lambda text, among: fit(self.redact(text), among))
        for text in texts.values():
            self.release(text)
        return texts

    def release_again(self, keys: Collection[str], conversation: str) -> None:
        """Their prompt got no answer, so they wait for the next."""
        if keys:
            from .withheld import RELEASES

            RELEASES.put_back(keys, conversation)

    # The output gate, and the exit.

    async def reply(self, message: AssistantMessage) -> AssistantMessage:
        """The model's words as they may be shown."""
        return await self._shield.reply(message) if self._shield else message

    def as_shown(self, message: AssistantMessage, shown: AssistantMessage) -> AssistantMessage:
        """For observers: a reply that `reply` blocked has none of its text."""
        return replace(message, text=shown.text) if self._shield and self._shield.blocked(shown) else message

    def outgoing(self, message: M) -> M:
        """The Shield's last check of a message, which the exit makes too."""
        return cast(M, self._shield.outgoing(message)) if self._shield else message

    def model(self, model: Model) -> GuardedModel:
        return GuardedModel(model, self)

    def _version(self) -> object:
        """Changes whenever the exit could answer differently. Raises if nothing may leave."""
        self.refresh()
        self.check()
        return self._secrets.version, self._shield and self._shield.state()

    def _check_destination(self, model: ModelInfo) -> None:
        if self._settings and self._settings.policies:
            from ..providers.pinning import check_destination

            check_destination(model, self._settings)

    def _note_request(self, model: ModelInfo) -> None:
        if self._shield or os.path.lexists(self._project.home / "audit"):
            KERNEL.audit.log_of(self._project).request(model, self.level)

    def _redacted(self, result: ToolResult) -> ToolResult:
        self.refresh()
        result = without_secret_columns(result)
        return replace(
            result,
            value=self.redact(result.value),
            artifacts=tuple(self.redact_json(result.artifacts)),
            displays=tuple(self.redact_json(result.displays)),
        )


class GuardedModel:
    """The exit: the one place where a request leaves for a provider. A turn is handed no other model."""

    def __init__(self, model: Model, guard: Guard) -> None:
        self._model = model
        self._guard = guard
        self._version: object = None
        # Holding the original keeps its id from being reused.
        self._checked: dict[int, tuple[Message, Message]] = {}
        self._tools: tuple[tuple[ToolSchema, ...], tuple[ToolSchema, ...]] = ((), ())
        self._last: tuple[tuple[Message, ...], tuple[Message, ...]] = ((), ())

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    async def complete(self, request: Request, emit: Emit) -> Reply:
        self._guard._check_destination(self.info)
        self._refresh()
        # Most requests begin with the one before, which need not be looked at again.
        given, sent = self._last if request.messages[: len(self._last[0])] == self._last[0] else ((), ())
        new = request.messages[len(given) :]
        if not is_paired(new):
            raise AgentError(
                f"The conversation has a tool call with no result. Start again: `{as_command('new')}`."
            )
        self._last = (request.messages, sent + tuple(map(self._check, new)))
        if request.tools is not self._tools[0]:
            self._tools = (request.tools, tuple(map(self._check_tool, request.tools)))
        checked = replace(
            request, system=self._check_text(request.system), messages=self._last[1], tools=self._tools[1]
        )
        self._guard._note_request(self.info)
        return await self._model.complete(checked, emit)

    def checked(self, messages: Sequence[Message]) -> list[Message]:
        """The messages as they would leave."""
        self._refresh()
        return list(map(self._check, messages))

    def _refresh(self) -> None:
        if self._version != (version := self._guard._version()):
            self._version, self._checked, self._tools, self._last = version, {}, ((), ()), ((), ())

    def _check(self, message: Message) -> Message:
        if id(message) not in self._checked:
            scrub = self._guard.redact
            clean = replace(message, text=scrub(message.text))
            if isinstance(clean, AssistantMessage):
                calls = tuple(replace(call, arguments=scrub(call.arguments)) for call in clean.tool_calls)
                clean = replace(clean, reasoning=scrub(clean.reasoning), tool_calls=calls)
                if clean != message:
                    clean = replace(clean, opaque=None)  # It repeats the text as it was.
            clean = self._guard.outgoing(clean)
            self._checked[id(message)] = (message, message if clean == message else clean)
        return self._checked[id(message)][1]

    def _check_tool(self, schema: ToolSchema) -> ToolSchema:
        parameters = self._guard.redact_json(schema.parameters)
        if (
            self._guard.level != "off"
            and self._check_text(text := json.dumps(parameters, ensure_ascii=False)) != text
        ):
            parameters = json.loads(_STRING.sub(self._check_string, text))
        return ToolSchema(schema.name, self._check_text(schema.description), parameters)

    def _check_string(self, string: re.Match[str]) -> str:
        return json.dumps(self._check_text(json.loads(string[0])))

    def _check_text(self, text: str) -> str:
        return self._guard.outgoing(UserMessage(self._guard.redact(text))).text


class UnfilteredTurns:
    """Stands in for `EarlierTurns` while the Shield is off."""

    stamp = ""
    blind = False

    def message(self, stamp: str, message: Message) -> Message:
        return message

    def result(self, stamp: str, text: str, tool: str = "") -> str:
        return text
