"""The host for a person at a Jupyter front end: a widget if one says hello, and plain text until then.

The turn never waits for the page. Only a question does, until it is known where to put it.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import replace
from typing import Any, Literal, Self

from ..core.events import End, Event, Notice, Question, Status, Text, Usage, to_json
from ..core.host import Answer
from ..system.loop import worker_loop
from .crossing import on_loop
from .feed import Feed, History
from .midcell import Delivery
from .outputs import NOTHING, Outputs, has_content, unsaved_results
from .plain import PlainHost
from .sendable import sendable
from .sidebar.channel import COMM_ID
from .widget import TurnWidget

# How long a widget has to say hello, by what is known of the front end.
PATIENCE_SECONDS = {"unknown": 3.0, "notebook": 10.0, "loading": 30.0}
# How long a question waits once the last view has gone. Moving a cell draws its output anew.
DESERTED_SECONDS = 3.0
MOST_KEPT = 8

# By client, which is one page or one console.
_draws_widgets: dict[str, bool] = {}
_kept: deque[TurnWidget] = deque()
# The widgets that show withheld results, which must be answered during later turns too.
_lasting: set[str] = set()


def _withheld(message: Mapping[str, Any]) -> dict[str, Any]:
    from .withheld import shown

    return dict(sendable(shown(str(message.get("key")))))


class LiveHost:
    """Between entering and leaving, all of its state belongs to the turn's loop."""

    interactive = True

    def __init__(
        self,
        request: Mapping[str, Any],
        outputs: Outputs,
        plain: PlainHost,
        delivery: Delivery,
        stop: Callable[[], None],
        *,
        show_at_once: bool,
    ) -> None:
        self._client = str(request["header"].get("session"))
        self._in_notebook = "cellId" in (request.get("metadata") or {})
        self._owns_cell = request["content"].get("code", "").lstrip().startswith("%%agent")
        self._outputs, self._plain, self._delivery, self._stop = outputs, plain, delivery, stop
        self._show_at_once = show_at_once
        self._loop, self._context = worker_loop(), copy_context()
        self._history = History()
        self._where: Literal["widget", "plain"] | None = None
        self._decided = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._shown = self._printed = self._box_open = self._asking = False
        self._lost = self._reloaded = self._deserted = self._over = False
        self._comm_ids = {COMM_ID, *_lasting}
        self._widget: TurnWidget | None = None
        self._feed = Feed(self._send)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._delivery(self._comm_ids))
            if self._show_at_once:
                on_loop(self._show)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            on_loop(self._finish)

    def emit(self, event: Event) -> None:
        # A command that only has something to say needs no widget.
        if not self._shown and not isinstance(event, Text | Notice | End):
            self._show()
        self._history.add(event)
        if self._where == "plain":
            self._plain.emit(event)
        elif self._where == "widget":
            self._outputs.show(event)
        if not isinstance(event, Question):
            self._feed.add(event)

    async def answer(self, question: Question) -> Answer | None:
        await self._decided.wait()
        if self._where == "widget" and (answer := await self._ask_in_widget(question)):
            return answer
        # Jupyter cannot take an input box back, so a widget that comes now points to it.
        self._feed.add(Status("Waiting for your answer in the box below"))
        self._box_open = True
        answer = await self._plain.answer(question)
        self._box_open = False
        return answer

    async def _ask_in_widget(self, question: Question) -> Answer | None:
        self._asking = True
        self._stop_if_deserted()
        try:
            return await self._feed.ask(question)
        finally:
            self._asking = False
            self._cancel_timer()

    def _stop_if_deserted(self) -> None:
        """With the output cleared or the cell deleted, a question would block the kernel for good."""
        if self._asking and self._deserted:
            self._cancel_timer()
            self._timer = self._loop.call_later(DESERTED_SECONDS, self._stop)

    def _show(self) -> None:
        self._shown = True
        self._widget = TurnWidget(self._receive, lambda: self._soon(self._lose))
        self._comm_ids.add(self._widget.model_id)
        self._outputs.reserve(self._widget)
        match _draws_widgets.get(self._client):
            case True:
                # However long it takes: the cell may be out of view, or the tab in the background.
                self._use_widget()
            case False:
                self._use_plain()
            case None:
                self._wait_for_hello("notebook" if self._in_notebook else "unknown")

    def _send(self, message: dict[str, Any]) -> None:
        if self._widget and not self._lost:
            self._widget.send(message)

    def _soon(self, function: Callable[..., None], *arguments: object) -> None:
        self._loop.call_soon_threadsafe(function, *arguments, context=self._context)

    def _receive(self, message: dict[str, Any], client: str) -> None:
        """Called on the thread that delivers messages. Stop does not wait for the turn's loop."""
        if message.get("type") != "stop":
            self._soon(self._handle, message, client)
        elif not self._over:
            self._stop()

    def _handle(self, message: dict[str, Any], client: str) -> None:
        match message.get("type"):
            case "need-bundle" if self._where is None and not self._over:
                self._wait_for_hello("loading")
            case "hello":
                _draws_widgets[client] = True
                self._deserted = False
                self._reloaded |= client != self._client
                self._feed.send_state()
                if not self._over:
                    self._use_widget()
            case "bye" if not self._over:
                # Any other view of this turn answers with a hello.
                self._deserted = True
                self._send({"type": "roll-call"})
                self._stop_if_deserted()
            case "sync":
                self._feed.send_state()
            case "answer":
                self._feed.take_answer(message)
            case "withheld":
                self._send(_withheld(message))

    def _wait_for_hello(self, front_end: str) -> None:
        self._cancel_timer()
        self._timer = self._loop.call_later(PATIENCE_SECONDS[front_end], self._give_up)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _give_up(self) -> None:
        _draws_widgets.setdefault(self._client, False)
        self._use_plain()

    def _lose(self) -> None:
        """The front end closed the comm, as one without ipywidgets does at once."""
        self._lost = True
        if not self._over:
            self._give_up()
            self._feed.abandon()

    def _use_widget(self) -> None:
        if self._where is None:
            for event in self._history.events:
                self._outputs.show(event)
        elif self._where == "plain" and self._printed and self._history.events:
            self._plain.draw(Notice("The rest of this turn is shown above."))
        self._decide("widget")

    def _use_plain(self) -> None:
        if self._where != "plain":
            for event in self._history.events:
                # Under a widget, the displays are out already.
                (self._plain.draw if self._where else self._plain.emit)(event)
        self._printed = True
        self._decide("plain")

    def _decide(self, where: Literal["widget", "plain"]) -> None:
        self._cancel_timer()
        self._where = where
        self._decided.set()

    def _finish(self) -> None:
        self._over = True
        self._cancel_timer()
        self._feed.flush()
        try:
            self._leave_static_output()
            if self._where == "widget" and not self._outputs.channel:
                self._leave_withheld()
        finally:
            self._release_widget()

    def _leave_static_output(self) -> None:
        events = self._history.events
        if not self._shown and _draws_widgets.get(self._client, True):
            self._outputs.show_finished(events)
            return
        if self._owns_cell and not has_content(events) and not self._box_open:
            # An output cannot be taken back singly, and an empty one would stay above the error.
            self._outputs.publisher.clear_output()
            return
        if self._where is None:
            (self._use_widget if self._shown and self._in_notebook else self._use_plain)()
        if self._where == "plain":
            if self._shown:
                self._outputs.replace(NOTHING, {})
        elif self._box_open:
            # JupyterLab runs no cell until the box is answered, so it must not be cleared away.
            self._outputs.replace_with_finished(events)
            self._plain.printer.line("If the input box is still open, press Enter in it. Nothing will run.")
        elif self._printed and self._owns_cell:
            self._outputs.publisher.clear_output()
            self._outputs.show_finished(events)
        else:
            self._outputs.replace_with_finished(events)

    def _leave_withheld(self) -> None:
        """Static output cannot ask the kernel for anything, so without our extension a widget does."""
        results = [replace(each, unsent=()) for each in unsaved_results(self._history.events)]
        if not results:
            return
        events: list[Event] = [*results, End("done", Usage(), 0)]
        state = {"type": "state", "seq": 0, "events": sendable([to_json(event) for event in events])}

        def receive(message: dict[str, Any], _: str) -> None:
            if message.get("type") in ("hello", "sync", "withheld"):
                widget.send(_withheld(message) if message["type"] == "withheld" else state)

        widget = TurnWidget(receive, lambda: None)
        _lasting.add(widget.model_id)
        self._outputs.show_widget(widget)

    def _release_widget(self) -> None:
        if self._widget and self._reloaded and not self._lost:
            # Without our extension, a reloaded page ignores this cell's outputs and has only the widget.
            _kept.append(self._widget)
            if len(_kept) > MOST_KEPT:
                _kept.popleft().close()
        elif self._widget:
            self._widget.close()
            self._widget = None
