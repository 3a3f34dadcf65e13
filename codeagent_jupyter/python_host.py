"""The host behind `Agent.run` and `Agent.stream`: two callbacks."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from .core.events import Emit, Event, Notice, Question, ToolPreview
from .core.host import Answer
from .system.loop import on_caller

Response: TypeAlias = Answer | str | None
OnQuestion: TypeAlias = Callable[[Question, ToolPreview | None], Response | Awaitable[Response]]

_log = logging.getLogger("codeagent_jupyter")


def log_warnings(event: Event) -> None:
    if isinstance(event, Notice) and event.level == "warning":
        _log.warning("%s", event.text)


@dataclass
class PythonHost:
    on_event: Emit
    on_question: OnQuestion | None
    _previews: dict[str, ToolPreview] = field(default_factory=dict)

    @property
    def interactive(self) -> bool:
        return self.on_question is not None

    def emit(self, event: Event) -> None:
        if isinstance(event, ToolPreview):
            self._previews[event.call_id] = event
        self.on_event(event)

    async def answer(self, question: Question) -> Answer | None:
        respond = self.on_question
        if respond is None:
            return None
        call = self._previews.get(question.id)
        try:
            response = await on_caller(lambda: respond(question, call))
            if inspect.isawaitable(response):
                response = await response
        except Exception:
            _log.exception("on_question failed, which counts as no answer")
            return None
        return Answer(response) if isinstance(response, str) else response
