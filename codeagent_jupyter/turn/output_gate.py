"""Holds the model's words in the kernel until they have passed every check. Nothing is sent, then hidden."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence

from ..citations.checking import Citations
from ..core.events import Cited, Emit, Event, Reasoning, Retracted, Status, Text
from ..core.messages import AssistantMessage

Check = Callable[[AssistantMessage], Awaitable[AssistantMessage]]

_STATUS_SECONDS = 0.25


class OutputGate:
    """Each of `checks` returns the reply as it may be shown, and `citations` then marks it.

    With neither, replies stream straight through.
    """

    def __init__(self, emit: Emit, checks: Sequence[Check], citations: Citations | None = None) -> None:
        self.citations = citations
        self._holds = bool(checks or citations)
        self._emit = emit
        self._checks = checks
        self._held = 0
        self._told_at = 0.0

    def hold(self, event: Event) -> None:
        """Take an event of the model's stream."""
        if not self._holds or not isinstance(event, Text | Reasoning | Retracted):
            self._emit(event)
            return
        self._held = 0 if isinstance(event, Retracted) else self._held + len(event.text)
        if time.monotonic() - self._told_at >= _STATUS_SECONDS:
            self._told_at = time.monotonic()
            self._emit(Status(f"Holding the reply until it is checked: {self._held:,} characters so far"))

    async def release(self, message: AssistantMessage) -> None:
        """Show a complete reply."""
        if not self._holds:
            return
        self._held, self._told_at = 0, 0.0
        for check in self._checks:
            message = await check(message)
        notes = None
        if self.citations:
            message, notes = await self.citations.check(message)
        if message.reasoning:
            self._emit(Reasoning(message.reasoning))
        if message.text:
            self._emit(Text(message.text))
        if notes is not None and message.text.strip():
            self._emit(Cited(notes))
