"""The host for a person at a Jupyter front end: a live view if one says hello, and plain text until then.

Our Lab extension draws that view itself, and any other front end gets a widget.
The turn never waits for the page. Only a question does, until it is known where to put it.
"""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from contextvars import copy_context
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from anywidget import AnyWidget
from traitlets import Unicode

from ..core.events import (
    End,
    Event,
    Notice,
    Question,
    Status,
    Text,
    ToolFinished,
    ToolStarted,
    Usage,
    to_show,
)
from ..core.host import Answer
from ..system.loop import on_loop, worker_loop
from .comms import COMM_ID, Channel, Work, sendable
from .delivery import Delivery
from .feed import Feed
from .outputs import NOTHING, UNFINISHED, Outputs, SavedSoFar, has_content, unsaved_results
from .plain import PlainHost

# How long a widget has to say hello, by what is known of the front end.
PATIENCE_SECONDS = {"unknown": 3.0, "notebook": 10.0, "loading": 30.0}
# How long a question waits once the last view has gone. Moving a cell draws its output anew.
DESERTED_SECONDS = 3.0
MOST_KEPT = 8
_SAVED_AT = (ToolStarted, ToolFinished)
STATIC = Path(__file__).parents[1] / "static"

# By client, which is one page or one console.
_draws_widgets: dict[str, bool] = {}
_kept: deque[TurnWidget] = deque()
# The widgets that show withheld results, which must be answered during later turns too.
_lasting: set[str] = set()


def _withheld(message: Mapping[str, Any]) -> dict[str, Any]:
    from .withheld import reply_to, shown

    return dict(sendable(reply_to(message) or shown(str(message.get("key")))))


class LiveView(Enum):
    """Where a turn is drawn."""

    NOWHERE = auto()  # It has needed no widget so far.
    UNDECIDED = auto()  # Its widget has yet to say hello.
    WIDGET = auto()
    DESERTED = auto()  # A view of the widget has gone, and no other has answered.
    PLAIN = auto()
    OVER = auto()


class LiveHost:
    """Between entering and leaving, all of its state belongs to the turn's loop."""

    interactive = True

    def __init__(
        self,
        request: Mapping[str, Any],
        outputs: Outputs,
        plain: Callable[[], PlainHost],
        delivery: Delivery,
        channel: Channel,
        stop: Callable[[], None],
        give_way: Callable[[], None],
        *,
        show_at_once: bool,
    ) -> None:
        self._client = str(request["header"].get("session"))
        self._cell = (request.get("metadata") or {}).get("cellId")
        self._in_notebook = self._cell is not None
        self._owns_cell = request["content"].get("code", "").lstrip().startswith("%%agent")
        self._outputs, self._new_plain, self._delivery, self._stop = outputs, plain, delivery, stop
        self._channel, self._give_way, self._show_at_once = channel, give_way, show_at_once
        self._work = Work(channel, request, lambda message: self._receive(message, None))
        self._record = SavedSoFar(outputs, self._work)
        self._in_lab = self._is_queued_again = False
        self._loop, self._context = worker_loop(), copy_context()
        self._view = LiveView.NOWHERE
        self._widget: TurnWidget | None = None
        self._plain: PlainHost | None = None  # Once anything has been printed.
        self._viewers: set[str] = set()
        self._decided, self._drawn = asyncio.Event(), asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._comm_ids = {COMM_ID, *_lasting}
        self._feed = Feed(self._send)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._delivery(self._comm_ids, partial(self._soon, self._note_queued)))
            if self._show_at_once:
                on_loop(self._show)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            on_loop(self._finish)

    def emit(self, event: Event) -> None:
        # A command that only has something to say needs no widget.
        if self._view is LiveView.NOWHERE and not isinstance(event, Text | Notice | End):
            self._show()
        self._feed.add(event)
        if self._plain and self._view is LiveView.PLAIN:
            self._plain.emit(event)
        elif self._view in (LiveView.WIDGET, LiveView.DESERTED) and isinstance(event, _SAVED_AT):
            self._record.update(self._feed.transcript, in_slot=self._in_lab)

    async def answer(self, question: Question) -> Answer | None:
        await self._find_a_view()
        if self._view is not LiveView.PLAIN:
            self._record.update(self._feed.transcript, in_slot=self._in_lab)
            self._stop_if_deserted()
            try:
                with self._work.asking(question):
                    if answer := await self._feed.ask(question):
                        return answer
            finally:
                self._cancel_timer()
        # Jupyter cannot take an input box back, so a widget that comes now points to it.
        self._feed.add(Status("Waiting for your answer in the box below"))
        return await self._plain.answer(question) if self._plain else None

    async def _find_a_view(self) -> None:
        await self._decided.wait()
        if self._view is LiveView.WIDGET and not (self._drawn.is_set() or self._is_queued_again):
            # Its output may have gone before it was drawn, and then no view will ever say so.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drawn.wait(), PATIENCE_SECONDS["loading"])
            if not (self._drawn.is_set() or self._is_queued_again):
                self._move_to(LiveView.PLAIN)

    def _note_queued(self, cell: object) -> None:
        if self._in_notebook and cell == self._cell:
            self._is_queued_again = True
            self._drawn.set()
            if self._feed.is_asking:
                self._stop_if_deserted()

    def _stop_if_deserted(self) -> None:
        """With its output cleared or its cell deleted, a question would block the kernel for good."""
        if self._is_queued_again:
            self._give_way()
        elif self._view is LiveView.DESERTED:
            self._set_timer(DESERTED_SECONDS, self._stop)

    def _show(self) -> None:
        self._view = LiveView.UNDECIDED
        data: dict[str, Any] = {"text/plain": UNFINISHED}
        if self._client not in self._channel.drawing:
            self._widget = TurnWidget(self._work.key, self._receive, lambda: self._soon(self._lose))
            self._comm_ids.add(self._widget.model_id)
            view: Any = self._widget._repr_mimebundle_()
            data = view[0] | NOTHING
        self._work.begin()
        self._outputs.reserve(self._work.key, self._work.mark(data, {}))
        if self._widget is None:
            self._work.send_cell()
            self._move_to_lab()
        elif (draws := _draws_widgets.get(self._client)) is None:
            self._set_timer(PATIENCE_SECONDS["notebook" if self._in_notebook else "unknown"], self._give_up)
        else:
            self._move_to(LiveView.WIDGET if draws else LiveView.PLAIN)

    def _move_to_lab(self) -> None:
        """The extension finds a place for a question, whatever becomes of the output."""
        self._in_lab = True
        self._drawn.set()
        self._move_to(LiveView.WIDGET)

    def _send(self, message: dict[str, Any]) -> None:
        if self._widget:
            self._widget.send(message)
        if self._in_lab:
            self._work.send(message)

    def _soon(self, function: Callable[..., None], *arguments: object) -> None:
        self._loop.call_soon_threadsafe(function, *arguments, context=self._context)

    def _receive(self, message: dict[str, Any], client: str | None) -> None:
        """Called on the thread that delivers messages, with no `client` for one from our extension.

        Stop does not wait for the turn's loop.
        """
        if message.get("type") != "stop":
            self._soon(self._handle, message, client)
        elif self._view is not LiveView.OVER:
            self._stop()

    def _handle(self, message: dict[str, Any], client: str | None) -> None:
        match message.get("type"):
            case "need-bundle" if self._view is LiveView.UNDECIDED:
                self._set_timer(PATIENCE_SECONDS["loading"], self._give_up)
            case "hello" if client is None:
                self._outputs.channel = self._channel
                self._move_to_lab()
                self._feed.send_state()
            case "hello" if client is not None:
                _draws_widgets[client] = True
                self._viewers.add(client)
                self._drawn.set()
                self._feed.send_state()
                self._move_to(LiveView.WIDGET)
            case "bye" if self._view in (LiveView.WIDGET, LiveView.DESERTED) and not self._in_lab:
                # Any other view of this turn answers with a hello.
                self._view = LiveView.DESERTED
                self._send({"type": "roll-call"})
                if self._feed.is_asking:
                    self._stop_if_deserted()
            case "sync":
                self._feed.send_state()
            case "answer":
                self._feed.take_answer(message)
            case "withheld" | "release":
                self._send(_withheld(message))
            case "rows":
                from .tables import answer

                answer(message, lambda reply: self._send(sendable(reply)))

    def _set_timer(self, seconds: float, then: Callable[[], None]) -> None:
        self._cancel_timer()
        self._timer = self._loop.call_later(seconds, then)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _give_up(self) -> None:
        _draws_widgets.setdefault(self._client, False)
        self._move_to(LiveView.PLAIN)

    def _lose(self) -> None:
        """The front end closed the comm, as one without ipywidgets does at once."""
        self._close_widget()
        if self._view is not LiveView.OVER and not self._in_lab:
            self._give_up()
            self._feed.abandon()

    def _move_to(self, view: LiveView) -> None:
        if self._view is not LiveView.OVER:
            self._cancel_timer()
            self._catch_up(self._view, view)
            self._view = view
            if view is LiveView.WIDGET:
                self._record.update(self._feed.transcript, in_slot=self._in_lab)
            self._decided.set()

    def _catch_up(self, old: LiveView, new: LiveView) -> None:
        """Draw what the turn has done so far in its new place."""
        events = self._feed.transcript.snapshot()
        if new is LiveView.PLAIN and old is not LiveView.PLAIN:
            self._plain = self._plain or self._new_plain()
            for event in events:
                self._plain.emit(event)
        elif new is LiveView.WIDGET and old is LiveView.PLAIN and self._plain and events:
            self._plain.draw(Notice("The rest of this turn is shown above."))

    def _finish(self) -> None:
        view, self._view = self._view, LiveView.OVER
        self._cancel_timer()
        self._feed.flush()
        try:
            self._leave_static_output(view, self._feed.transcript.snapshot())
        finally:
            self._work.end()
            if self._widget and self._viewers - {self._client}:
                # Without our extension, a reloaded page ignores this cell's outputs and has only the widget.
                _kept.append(self._widget)
                if len(_kept) > MOST_KEPT:
                    _kept.popleft().close()
            else:
                self._close_widget()

    def _leave_static_output(self, view: LiveView, events: list[Event]) -> None:
        outputs, has_slot = self._outputs, view is not LiveView.NOWHERE
        open_box = self._plain.printer if self._plain and self._plain.is_asking else None
        if not has_slot and _draws_widgets.get(self._client, True):
            outputs.show_finished(events)
            return
        if self._owns_cell and not has_content(events) and not open_box:
            # An output cannot be taken back singly, and an empty one would stay above the error.
            outputs.publisher.clear_output()
            return
        if view in (LiveView.NOWHERE, LiveView.UNDECIDED):
            old, view = view, LiveView.WIDGET if has_slot and self._in_notebook else LiveView.PLAIN
            self._catch_up(old, view)
        if view is LiveView.PLAIN:
            if has_slot:
                outputs.replace_with_finished([], self._record.part)
            return
        if open_box:
            # JupyterLab runs no cell until the box is answered, so it must not be cleared away.
            outputs.replace_with_finished(events, self._record.part)
            open_box.line("If the input box is still open, press Enter in it. Nothing will run.")
        elif self._plain and self._owns_cell:
            outputs.publisher.clear_output(wait=True)
            outputs.show_finished(events)
        else:
            outputs.replace_with_finished(events, self._record.part)
        if not outputs.channel and (results := unsaved_results(events)):
            outputs.show_widget(_withheld_widget(results, events))

    def _close_widget(self) -> None:
        if self._widget:
            self._widget.close()
            self._widget = None


def _withheld_widget(results: list[ToolFinished], turn: list[Event]) -> TurnWidget:
    """Static output cannot ask the kernel for anything, so without our extension a widget does."""
    events: list[Event] = []
    for event, following in itertools.pairwise([*turn, None]):
        if isinstance(event, ToolFinished) and event in results:
            events.append(replace(event, unsent=()))
            events += [following] if event.fills and isinstance(following, Text) else []
    events.append(End("done", Usage(), 0))
    state = {"type": "state", "seq": 0, "events": sendable([to_show(event) for event in events])}

    def receive(message: dict[str, Any], _: str) -> None:
        if message.get("type") in ("hello", "sync"):
            widget.send(state)
        elif message.get("type") in ("withheld", "release"):
            widget.send(_withheld(message))
        elif message.get("type") == "rows":
            from .tables import answer

            answer(message, lambda reply: widget.send(sendable(reply)))

    widget = TurnWidget(secrets.token_hex(16), receive, lambda: None)
    _lasting.add(widget.model_id)
    return widget


def is_built() -> bool:
    return all((STATIC / name).is_file() for name in ("loader.js", "widget.js"))


@cache
def _built() -> tuple[str, str, str]:
    loader, source = ((STATIC / name).read_text(encoding="utf-8") for name in ("loader.js", "widget.js"))
    return loader, source, hashlib.sha256(source.encode()).hexdigest()[:16]


class TurnWidget(AnyWidget):
    """It carries messages, and no state that matters. `on_message` gets each, with its client's id."""

    _esm = Unicode().tag(sync=True)
    bundle_hash = Unicode().tag(sync=True)
    comm_id = Unicode().tag(sync=True)

    def __init__(
        self, key: str, on_message: Callable[[dict[str, Any], str], None], on_lost: Callable[[], None]
    ) -> None:
        loader, _, digest = _built()
        # js/src/entries/widget.ts finds the key here.
        name = f"codeagent-turn-{key}"
        super().__init__(_esm=loader, bundle_hash=digest, model_id=name, comm_id=name)
        self._on_message = on_message
        # Replaces ipywidgets' handler, which would let the browser set traits.
        self.comm.on_msg(self._receive)
        self.comm.on_close(lambda _: on_lost())

    def close(self) -> None:
        if self.comm is not None:
            self.layout.close()
        super().close()

    def _receive(self, message: dict[str, Any]) -> None:
        match message["content"].get("data"):
            case {"method": "request_state"}:
                self.send_state()
            case {"method": "custom", "content": dict(content)}:
                if content.get("type") == "need-bundle":
                    _, source, digest = _built()
                    self.send({"type": "bundle", "hash": digest, "source": source})
                self._on_message(content, str(message["header"].get("session")))
