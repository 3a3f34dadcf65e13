"""Stands between a turn and its host, and keeps what the turn's result is made of."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from ..core.artifacts import Artifact
from ..core.errors import AgentError
from ..core.events import (
    Cited,
    End,
    Event,
    Notice,
    Question,
    Retracted,
    StopReason,
    Text,
    ToolFinished,
    Usage,
    UsageUpdate,
)
from ..core.host import Answer, Host
from ..core.notes import Note
from ..core.result import TurnResult
from ..sessions.presentation import Presentation
from .bubbling import ENCLOSING, Bubbling
from .labels import labelled
from .questions import OneQuestionAtATime


class Record:
    def __init__(self, host: Host, scrub: Callable[[str], str]) -> None:
        self.usage = Usage()
        self.stop_reason: StopReason = "done"
        self.message = ""  # What explains a stop reason other than `done`.
        self.stopped = False
        self.context_left: float | None = None
        self.presentation = Presentation()
        self._host: Host = OneQuestionAtATime(host)
        self._scrub = scrub
        self._began = time.monotonic()
        self._streaming: list[str] = []
        self._last_reply = ""
        self._artifacts: list[Artifact] = []
        self._notes: dict[int, Note] = {}
        self._error: AgentError | None = None
        self._ended = False

    @property
    def interactive(self) -> bool:
        return self._host.interactive

    @property
    def cost(self) -> float | None:
        """What counts toward the cost limit."""
        return self.usage.cost

    @property
    def unfinished_text(self) -> str:
        """What has streamed of a reply that is not complete."""
        return "".join(self._streaming)

    async def answer(self, question: Question) -> Answer | None:
        return await self._host.answer(labelled(question))

    def emit(self, event: Event) -> None:
        if self._ended:
            return
        if isinstance(event, Text):
            self._streaming.append(event.text)
        elif isinstance(event, Cited):
            self._notes |= {note.number: note for note in event.notes}
        elif isinstance(event, Retracted):
            self._streaming.clear()
        elif isinstance(event, ToolFinished):
            self._artifacts.extend(event.artifacts)
        elif isinstance(event, Notice):
            event = Notice(self._scrub(event.text), event.level)
        self._show(event)

    def _show(self, event: Event) -> None:
        event = labelled(event)
        self.presentation.add(event)
        self._host.emit(event)

    def bubble(self) -> bool:
        """If this turn runs inside another's tool call, send its calls and questions to that turn's host."""
        if call := ENCLOSING.get():
            self._host = Bubbling(self._host, call)
        return call is not None

    def spent(self, usage: Usage) -> None:
        """Count a complete request, whoever made it."""
        self._last_reply = self.unfinished_text or self._last_reply
        self._streaming.clear()
        self.usage += usage
        self.emit(UsageUpdate(self.usage, self.context_left))

    def check_not_stopped(self) -> None:
        """Stop holds even if a tool swallowed the cancellation, or it has yet to arrive."""
        if self.stopped:
            raise asyncio.CancelledError

    def conclude(self, reason: StopReason, message: str) -> None:
        self.stop_reason = reason
        self.message = self._scrub(message)

    def fail(self, error: BaseException) -> None:
        # Calls run in a task group, whose own error does not give the cause.
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.stopped or isinstance(error, asyncio.CancelledError | KeyboardInterrupt):
            self.conclude("interrupted", "Stopped.")
            return
        if isinstance(error, AgentError):
            self._error = error
        else:
            self._error = AgentError(f"The turn failed unexpectedly: {type(error).__name__}: {error}")
            self._error.__cause__ = error
        self.conclude("error", str(self._error))
        self._error.args = (self.message,)

    def end(self) -> None:
        if self.stopped:
            self.conclude("interrupted", "Stopped.")
        seconds = time.monotonic() - self._began
        self.emit(End(self.stop_reason, self.usage, seconds, self.message, self.context_left))
        self._ended = True

    def result(self) -> TurnResult:
        text = self.unfinished_text or self._last_reply
        notes = tuple(self._notes.values())
        return TurnResult(text, self.stop_reason, self.usage, tuple(self._artifacts), self._error, notes)
