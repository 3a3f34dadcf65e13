"""Every point where a turn consults the Shield. This class is the Shield switched off: everything passes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..core.artifacts import Artifact
from ..core.errors import AgentError
from ..core.messages import AssistantMessage, Message
from ..core.tools import Access, Arguments, Shown, Tool, ToolContext, ToolResult
from ..system.loop import on_caller
from .kernel import KERNEL

if TYPE_CHECKING:
    from .state import Shield


class Refused(Exception):
    """The Shield will not let a call run. The model is told the message."""


@dataclass(frozen=True)
class Screened:
    """`result` is for the model and the saved notebook. `released` marks one that passed unfiltered."""

    result: ToolResult
    withheld: str = ""
    unsent: tuple[Artifact, ...] = ()
    released: bool = False
    held: str = ""


class Screen:
    level: Literal["off", "on", "strict"] = "off"
    shield: Shield | None = None
    revision = 0
    # For the output gate.
    checks: Sequence[Callable[[AssistantMessage], Awaitable[AssistantMessage]]] = ()

    def revised(self, message: Message) -> Message:
        """A message from before this `revision`, as if it had passed the gates under it."""
        return message

    def briefing(self) -> str:
        """What the model should know of what is protected."""
        return ""

    async def prompt(self, text: str) -> str:
        """The input gate, for the user's words."""
        return text

    async def attachment(self, text: str) -> str:
        """The input gate, for text that comes with the user's words, such as a pipe's."""
        return text

    async def instructions(self, text: str, what: str) -> str:
        """The input gate, for AGENTS.md and the list of skills. Nothing is left of a text that is blocked."""
        return text

    async def context(self, describe: Callable[[], str]) -> str:
        """The input gate, for what `describe` says of the user's variables, cells and errors."""
        return await on_caller(describe)

    def hearsay(self, text: str) -> str:
        """For text from hooks and the file system that the model is about to be told."""
        return text

    def is_shared(self, column: str, label: str) -> bool:
        """Whether enough people have this label for it to be no secret."""
        return True

    def offers(self, tool: Tool) -> bool:
        return True

    def may_define(self, tool: Tool) -> bool:
        """Whether a tool that was found among the variables counts."""
        return True

    def access(self, access: Access) -> Access:
        return access

    def notebooks(self, *, blind: bool) -> Shown:
        """A notebook holds what earlier kernels printed. `blind`: the conversation knew data that is gone."""
        return "everything"

    def check_showable(self, arguments: Arguments) -> None:
        """Raise Refused if the arguments could not be shown exactly."""

    def showable(self, value: Any) -> Any:
        """A JSON value as it may be shown and saved."""
        return value

    async def ingress(self, tool: Tool, arguments: Arguments, access: Access) -> str:
        """Why a human must decide on the call, if they must. Raises Refused."""
        return ""

    def running(self, tool: Tool, arguments: Arguments) -> AbstractContextManager[None]:
        return nullcontext()

    async def egress(
        self, tool: Tool, arguments: Arguments, result: ToolResult, context: ToolContext, *, attached: bool
    ) -> Screened:
        return Screened(result)

    def release(self, text: str) -> None:
        """Let the exit pass this text of a released result."""

    def state(self) -> object:
        """Changes whenever `outgoing` could answer differently. Raises if nothing may leave."""
        KERNEL.check()
        if (KERNEL.shield.revision if KERNEL.shield else 0) != self.revision:
            raise AgentError("The Shield was changed during this turn, so the turn stopped. Ask again.")
        return None

    def outgoing(self, message: Message) -> Message:
        """The last check, at the exit."""
        return message
