"""The output messages of a cell that the agent runs, on their way to the page and to the model."""

from __future__ import annotations

import asyncio
import html
import secrets
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

from jupyter_client.jsonutil import json_clean

from ...core.tools import ToolResult
from ...shield.guard import Guard
from ...tools.python.displays import bundle_result, is_plotted
from ...tools.python.output import Transcript, without_colour
from ...tools.python.patches import patched
from ...tools.results.values import drawn_result
from ..comms import sendable
from ..feed import BATCH_SECONDS
from .document import Document

# An output in the notebook's format, or a message that changes outputs: `output_type` is its type.
Output: TypeAlias = dict[str, Any]

# Jupyter's server limits the rate of printing, but not on a comm, and a page cannot draw text without end.
MOST_PRINTED = 10_000_000
_TOO_MUCH = f"\nThe cell has printed {MOST_PRINTED:,} characters. The rest is left out.\n"


class OutputArea:
    """What messages come to, as in a front end."""

    def __init__(self, outputs: Iterable[Output] = ()) -> None:
        self.outputs = list(outputs)
        self.will_clear = False

    def add(self, message: Output) -> None:
        kind = message["output_type"]
        if kind == "update_display_data":
            self.update(message)
            return
        if self.will_clear or (kind == "clear_output" and not message.get("wait")):
            self.outputs = []
        self.will_clear = kind == "clear_output" and bool(message.get("wait"))
        if kind == "stream" and self.outputs and self.outputs[-1].get("name") == message["name"]:
            self.outputs[-1] = {**message, "text": self.outputs[-1]["text"] + message["text"]}
        elif kind != "clear_output":
            self.outputs.append(message)

    def update(self, message: Output) -> bool:
        """Whether it has the display that the message names."""
        named = message.get("transient")
        places = [at for at, each in enumerate(self.outputs) if named and each.get("transient") == named]
        for at in places:
            self.outputs[at] = {**message, "output_type": "display_data"}
        return bool(places)

    def saved(self) -> list[Output]:
        return [{key: value for key, value in each.items() if key != "transient"} for each in self.outputs]


class CellRun:
    """One run of a cell. `take` may be called on any thread, and the rest on the turn's loop.

    A `held` run sends the page nothing of its outputs, until it is told what to `show`. Meanwhile it
    gives `printed` its text, for the turn's card.
    """

    def __init__(
        self,
        document: Document,
        guard: Guard,
        shell: Any,
        cell: str,
        source: str,
        printed: Callable[[str], None] | None,
    ) -> None:
        self.id, self.version = secrets.token_hex(8), 0
        self.area, self.held = OutputArea(), printed is not None
        self._document, self._guard, self._shell, self._printed = document, guard, shell, printed
        self._target = {"id": self.id, "action": "outputs", "cell": cell, "expected": source}
        self._loop = asyncio.get_running_loop()
        self._count: int | None = None
        self._running = True
        self._taken: deque[tuple[str, Mapping[str, Any]]] = deque()
        self._due = False
        self._unsent: list[Output] = []
        self._room = MOST_PRINTED
        self._streams = {name: guard.stream(partial(self._print, name)) for name in ("stdout", "stderr")}
        self._capturing: list[str] = []
        self._widgets: dict[str, tuple[OutputArea, Any]] = {}
        self._formatted: Mapping[str, Any] = {}
        self._values: list[tuple[Output, ToolResult]] = []
        self._send()

    @contextmanager
    def reading_values(self) -> Iterator[None]:
        """`result` is then as RunPython's: each table comes from its value, and stderr keeps its place."""
        formatter, out, errors = self._shell.display_formatter, sys.stdout, sys.stderr
        as_usual, write = formatter.format, errors.write

        def in_order(text: str) -> int:
            out.flush()
            count = write(text)
            errors.flush()
            return count

        def format(value: Any, *more: Any, **options: Any) -> Any:
            plotted = is_plotted(value)
            self._taken.append(("value", {"plotted": plotted, "drawn": not plotted and drawn_result(value)}))
            return as_usual(value, *more, **options)

        with patched(formatter, "format", format), patched(errors, "write", in_order):
            yield

    def take(self, kind: str, content: Mapping[str, Any]) -> None:
        # A copy, since the code may go on to change what it displayed.
        self._taken.append((kind, content if kind == "stream" else sendable(json_clean(content))))
        if not self._due:
            self._due = True
            self._loop.call_soon_threadsafe(self._loop.call_later, BATCH_SECONDS, self._flush)

    def end(self) -> None:
        self._drain()
        self._close_streams()
        self._running = False
        # The run is kept until the page saves, and these would keep its whole turn and conversation.
        del self._guard, self._printed
        self._send()

    def show(self, outputs: list[Output]) -> None:
        self.area, self.held, self._unsent = OutputArea(outputs), False, list(outputs)
        self._send()

    def whole(self) -> dict[str, Any]:
        pending = [{"output_type": "clear_output", "wait": True}] * self.area.will_clear
        return self._request([] if self.held else [*self.area.outputs, *pending]) | {"whole": True}

    def result(self, failure: ToolResult | None = None, *, lean: bool = False) -> ToolResult:
        """What the model gets, with `failure` in place of the last traceback."""
        told, outputs = Transcript(), self.area.outputs
        errors = [each for each in outputs if each["output_type"] == "error"]
        values = {id(output): value for output, value in self._values}
        for output in outputs:
            if output["output_type"] == "stream":
                told.write(output["text"])
            elif output["output_type"] == "error":
                if not (failure and output is errors[-1]):
                    told.write("\n".join([*output["traceback"], ""]))
            elif told.has_room():
                value = values.get(id(output))
                told.show(
                    value or bundle_result(output["data"], output["metadata"], in_kernel=True, lean=lean)
                )
        if failure:
            told.show(failure)
        return told.result()

    def _flush(self) -> None:
        if self._running:
            self._drain()
            self._send()

    def _drain(self) -> None:
        self._due = False
        taken = [self._taken.popleft() for _ in range(len(self._taken))]
        self._guard.refresh()
        for stream, group in groupby(taken, lambda each: each[0] == "stream" and each[1]["name"]):
            self._close_streams(but=stream)
            if stream:
                text = "".join(content["text"] for _, content in group)
                room, self._room = self._room, self._room - len(text)
                if room >= 0:
                    self._streams[stream].write(text[:room] + _TOO_MUCH * (self._room < 0))
                continue
            for kind, content in group:
                if kind == "count":
                    self._count = content["count"]
                elif kind == "capture":
                    others = [each for each in self._capturing if each != content["widget"]]
                    self._capturing = others + [content["widget"]] * content["on"]
                elif kind == "value":
                    self._formatted = content
                else:
                    self._add(message := {**self._redacted(content), "output_type": kind})
                    self._note_value(message)

    def _note_value(self, message: Output) -> None:
        formatted, self._formatted = self._formatted, {}
        if formatted.get("drawn"):
            self._values.append((message, formatted["drawn"]))
        elif formatted.get("plotted") and message["output_type"] == "execute_result":
            self._values.append((message, ToolResult("")))

    def _close_streams(self, but: object = None) -> None:
        for name, stream in self._streams.items():
            if name != but:
                stream.close()

    def _print(self, name: str, text: str) -> None:
        self._add({"output_type": "stream", "name": name, "text": text})
        if self._printed:
            self._printed(without_colour(text))

    def _redacted(self, content: Mapping[str, Any]) -> Output:
        """Colour codes and HTML escapes can hide a secret, and a form that hides one has to go."""
        redact, clean = self._guard.redact, self._guard.redact_json(content)

        def plain(text: str) -> str:
            bare = html.unescape(without_colour(text))
            return text if bare == text or redact(bare) == bare else redact(bare)

        if "traceback" in clean:
            clean["traceback"] = list(map(plain, clean["traceback"]))
        for kind, text in list(clean.get("data", {}).items()):
            if isinstance(text, str) and plain(text) != text:
                del clean["data"][kind]
                if kind == "text/plain":
                    clean["data"][kind] = plain(text)
        return dict(clean)

    def _add(self, message: Output) -> None:
        if message["output_type"] == "update_display_data":
            self._update(message)
        elif area := self._captured():
            area.add(message)
            return
        self.area.add(message)
        self._unsent.append(message)

    def _update(self, message: Output) -> None:
        """The display may be in a widget, an earlier cell of the agent's, or one of the user's."""
        runs = [] if self.held else [run for run in self._document.unsaved.values() if type(run) is CellRun]
        areas = [*(run.area for run in runs), *(area for area, _ in self._widgets.values())]
        if not sum(area.update(message) for area in areas) and not self.held:
            kernel, content = self._shell.kernel, {**message}
            kernel.session.send(kernel.iopub_socket, content.pop("output_type"), content, kernel.get_parent())

    def _captured(self) -> OutputArea | None:
        """A front end fills an Output widget only for a request of its own, so that is done here."""
        if not self._capturing or not hasattr(widget := _widget(self._capturing[-1]), "outputs"):
            return None
        area, given = self._widgets.get(self._capturing[-1], (None, None))
        if area is None or widget.outputs != given:
            area = OutputArea(widget.outputs)
            self._widgets[self._capturing[-1]] = area, widget.outputs
        return area

    def _send(self) -> None:
        for key, (area, given) in self._widgets.items():
            if (widget := _widget(key)) and widget.outputs == given:
                widget.outputs = tuple(area.saved())
                self._widgets[key] = area, widget.outputs
        messages, self._unsent = [] if self.held else self._unsent, []
        self.version += 1
        self._document.unsaved[self.id] = self
        self._document.tell(self._request(messages))

    def _request(self, messages: list[Output]) -> dict[str, Any]:
        state = {"version": self.version, "count": self._count, "running": self._running}
        return {**self._target, **state, "messages": messages}


def _widget(comm_id: str) -> Any:
    return getattr(sys.modules.get("ipywidgets.widgets.widget"), "_instances", {}).get(comm_id)
