"""A turn's events on their way to a page, and the page's answers."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import Any

from ..core.events import Event, Question, Reasoning, Text, to_show
from ..core.host import Answer
from ..core.transcript import Transcript
from ..system.loop import next_tick
from .comms import sendable

BATCH_SECONDS = 0.05
HEARTBEAT_SECONDS = 2.0
# For a call's next events, and for a read that is late. Text is all there once the loop is free.
_GATHER_SECONDS, _LATE_SECONDS = 0.002, 0.015


class Feed:
    """Numbered batches, because Jupyter's server drops messages that come too fast. Use on one loop."""

    def __init__(self, send: Callable[[dict[str, Any]], None]) -> None:
        self._send = send
        self.transcript = Transcript()
        self._asked: list[Question] = []
        self._waiting: list[Event] = []
        self._seq = 0
        self._watched = False
        self._free_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._open: dict[str, tuple[Question, asyncio.Future[Answer | None]]] = {}

    def add(self, event: Event) -> None:
        """A question is held back until `ask`, since it may be put somewhere else."""
        self.transcript.add(event)
        if not isinstance(event, Question):
            self._queue(event)

    @property
    def is_asking(self) -> bool:
        return bool(self._open)

    def _queue(self, event: Event) -> None:
        if self._watched:
            self._waiting.append(event)
            # One batch to a tick. What waits for the next tick goes with the text that is read then.
            now = time.monotonic()
            gather = 0.0 if isinstance(event, Text | Reasoning) else _GATHER_SECONDS
            due = now + gather if now >= self._free_at else self._free_at + _LATE_SECONDS
            if self._timer and self._timer.when() <= due:
                return
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_at(due, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._waiting:
            self._send_batch()

    def send_state(self) -> None:
        """Send everything so far. Nothing at all is sent until a view has asked for this."""
        self.flush()
        self._watched = True
        events = (e for e in self.transcript.snapshot() if not isinstance(e, Question) or e in self._asked)
        self._send({"type": "state", "seq": self._seq, "events": _for_the_wire(events)})

    async def ask(self, question: Question) -> Answer | None:
        answer: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        self._open[question.id] = (question, answer)
        try:
            self._asked.append(question)
            self._queue(question)
            self.flush()
            while not (await asyncio.wait([answer], timeout=HEARTBEAT_SECONDS))[0]:
                # A view that missed the question only sees the gap when another batch comes.
                self._send_batch()
            return answer.result()
        finally:
            self._open.pop(question.id, None)

    def take_answer(self, message: Mapping[str, Any]) -> None:
        """Settle an open question, if this has its id, its token and one of its choices."""
        asked, token, choice = (message.get(name) for name in ("id", "token", "choice"))
        text = message.get("text", "")
        if not (isinstance(asked, str) and isinstance(token, str) and isinstance(text, str)):
            return
        if asked not in self._open or not token.isascii():
            return
        question, answer = self._open[asked]
        option = next((option for option in question.options if option.id == choice), None)
        if option and secrets.compare_digest(token, question.token):
            del self._open[asked]
            answer.set_result(Answer(option.id, text if option.input else ""))

    def abandon(self) -> None:
        """No view can answer any more."""
        while self._open:
            self._open.popitem()[1][1].set_result(None)

    def _send_batch(self) -> None:
        events, self._waiting = self._waiting, []
        self._seq += 1
        self._free_at = next_tick(time.monotonic())
        self._send({"type": "events", "seq": self._seq, "events": _for_the_wire(events)})


def _for_the_wire(events: Iterable[Event]) -> Any:
    joined: list[Event] = []
    for kind, run in groupby(events, type):
        if kind is Text or kind is Reasoning:
            joined.append(kind("".join(event.text for event in run if isinstance(event, Text | Reasoning))))
        else:
            joined.extend(run)
    return sendable([to_show(event) for event in joined])
