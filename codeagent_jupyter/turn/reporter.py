"""The way from a turn to its host: every event and every question passes a Reporter."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar

from ..core import events as e
from ..core.errors import AgentError
from ..core.events import Usage
from ..core.host import Answer, Host, ask
from ..core.result import TurnResult
from ..core.transcript import Transcript

E = TypeVar("E", bound=e.Event)

_OF_CALLS = (e.ToolPreview, e.ToolStarted, e.Delegated, e.ToolOutput, e.ToolFinished, e.Notice)
_OF_REPLIES = (e.Text, e.Reasoning, e.Retracted, e.Cited, e.UsageUpdate)


class Reporter:
    """A turn's host, as the turn sees it. It keeps the transcript, the usage and how the turn ended.

    Questions go to the real host one at a time, however many subagents are asking.
    """

    def __init__(self, host: Host, scrub: Callable[[str], str]) -> None:
        self.transcript = Transcript()
        self.usage = Usage()
        self.stop_reason: e.StopReason = "done"
        self.message = ""  # What explains a stop reason other than `done`.
        self.context_left: float | None = None
        self._host = host
        self._scrub = scrub
        self._store: Callable[[e.Event], None] | None = None
        self._began = time.monotonic()
        self._stopped = False
        self._error: AgentError | None = None
        self._queue = asyncio.Lock()
        self._asker: object = None
        self._open: e.Question | None = None
        self._held: list[e.Event] = []
        self._enclosing: EnclosingCall | None = None

    @property
    def interactive(self) -> bool:
        if call := self._enclosing:
            return call.running and call.may_ask and call.host.interactive
        return self._host.interactive

    @property
    def stopped(self) -> bool:
        return self._stopped

    @property
    def cost(self) -> float | None:
        """What counts toward the cost limit."""
        return self.usage.cost

    def emit(self, event: e.Event) -> None:
        if self.transcript.end:
            return
        if isinstance(event, e.Notice):
            event = e.Notice(self._scrub(event.text), event.level)
        event = _labelled(event)
        for settled in self.transcript.add(event):
            if self._store:
                self._store(settled)
        self._show(event)
        if (call := self._enclosing) and call.running and isinstance(event, _OF_CALLS):
            call.host.emit(call.label.on(event))

    async def answer(self, question: e.Question) -> Answer | None:
        question = _labelled(question)
        async with self.next_in_queue():
            if call := self._enclosing:
                return await ask(call.host, call.label.on(question))
            # `ask` emits Answered before the next in the queue can run.
            self._open = question
            self._host.emit(question)
            return await self._host.answer(question)

    @asynccontextmanager
    async def next_in_queue(self) -> AsyncIterator[None]:
        """Wait until no other task's question is open, and keep it so."""
        if self._asker is asyncio.current_task():
            yield
            return
        async with self._queue:
            self._asker = asyncio.current_task()
            try:
                yield
            finally:
                self._asker = None

    def store_with(self, store: Callable[[e.Event], None]) -> None:
        """Give `store` each event that is worth keeping, from the turn's first on."""
        self._store = store
        for event in self.transcript.settled:
            store(event)

    def bubble(self) -> bool:
        """If this turn runs inside another's tool call, send its calls and questions to that turn's host."""
        if call := _ENCLOSING.get():
            self._enclosing = call
            call.host.emit(e.Delegated(call.label.call_id, call.label.name))
        return call is not None

    def spent(self, usage: Usage) -> None:
        """Count a complete request, whoever made it."""
        self.usage += usage
        self.emit(e.UsageUpdate(self.usage, self.context_left))

    def stop(self) -> None:
        self._stopped = True

    def check_not_stopped(self) -> None:
        """Stop holds even if a tool swallowed the cancellation, or it has yet to arrive."""
        if self.stopped:
            raise asyncio.CancelledError

    def conclude(self, reason: e.StopReason, message: str) -> None:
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
        self.emit(e.End(self.stop_reason, self.usage, seconds, self.message, self.context_left))

    def result(self) -> TurnResult:
        shown = self.transcript
        artifacts, notes = tuple(shown.artifacts), tuple(shown.notes.values())
        return TurnResult(shown.text, self.stop_reason, self.usage, artifacts, self._error, notes)

    def _show(self, event: e.Event) -> None:
        """While a question is open, other news waits: it would move the buttons, or cover the prompt."""
        match event:
            case e.Question():
                pass  # It is shown when its turn comes.
            case e.Answered():
                if self._open and self._open.id == event.id:
                    held, self._held, self._open = self._held, [], None
                    for each in [event, *held]:
                        self._host.emit(each)
            case e.ToolOutput():
                # Never held, since there is no end to it, and the result replaces it anyway.
                if not any(isinstance(h, e.ToolPreview) and h.call_id == event.call_id for h in self._held):
                    self._host.emit(event)
            case _ if self._open and not isinstance(event, e.Stopping):
                self._held.append(event)
            case _:
                self._host.emit(event)


class SubagentReporter(Reporter):
    """Keeps a subagent's words from the host. Its calls, questions and usage are its parent's."""

    def __init__(self, parent: Reporter) -> None:
        super().__init__(parent, parent._scrub)
        self._parent = parent

    @property
    def stopped(self) -> bool:
        return self._parent.stopped

    @property
    def cost(self) -> float | None:
        return self._parent.cost

    def emit(self, event: e.Event) -> None:
        if isinstance(event, _OF_REPLIES):
            self.transcript.add(event)
        else:
            self._parent.emit(event)

    async def answer(self, question: e.Question) -> Answer | None:
        return await self._parent.answer(question)

    @asynccontextmanager
    async def next_in_queue(self) -> AsyncIterator[None]:
        async with self._parent.next_in_queue():
            yield

    def spent(self, usage: Usage) -> None:
        super().spent(usage)
        self._parent.spent(usage)


@dataclass(frozen=True)
class EventLabel:
    """Says whose an event is, when it goes to another turn's host. `call_id` is the call that it runs in."""

    name: str
    call_id: str

    def on(self, event: E) -> E:
        changes = {}
        if isinstance(event, e.Question):
            changes["title"] = f"{self.name}: {event.title}"
        elif isinstance(event, e.Notice | e.Status):
            changes["text"] = f"{self.name}: {event.text}"
        elif isinstance(event, e.ToolPreview):
            changes["parent"] = event.parent or self.call_id
        return replace(event, **changes) if changes else event  # type: ignore[arg-type]


@dataclass
class EnclosingCall:
    """A running call, in which an agent in `bubble` mode may start a turn of its own."""

    host: Host
    label: EventLabel
    may_ask: bool
    running: bool = True


# By task, so that a subagent can use its parent's very hooks and Guard, and not copies of them.
SUBAGENT: ContextVar[EventLabel | None] = ContextVar("codeagent_subagent", default=None)
_ENCLOSING: ContextVar[EnclosingCall | None] = ContextVar("codeagent_enclosing", default=None)


@contextmanager
def enclosing(host: Host, call_id: str, tool: str, may_ask: bool) -> Iterator[None]:
    call = EnclosingCall(host, EventLabel(f"The agent in {tool}", call_id), may_ask)
    token = _ENCLOSING.set(call)
    try:
        yield
    finally:
        call.running = False
        _ENCLOSING.reset(token)


def _labelled(event: E) -> E:
    label = SUBAGENT.get()
    return label.on(event) if label else event
