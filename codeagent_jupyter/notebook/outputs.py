"""The outputs of the running cell."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from ..core.events import (
    End,
    Event,
    Notice,
    Question,
    Reasoning,
    Text,
    ToolFinished,
    ToolPreview,
    Usage,
    UsageUpdate,
)
from ..core.transcript import CallCard, Item, Transcript
from .comms import Work, channel_of

NOTHING = {"text/plain": ""}
# Past either, a running turn's saved output goes on in a new part, so that a rewrite stays small.
PART_ITEMS, PART_CHARACTERS = 6, 100_000
UNFINISHED = "This turn had not finished when its kernel ended or the notebook was saved."


class Outputs:
    """Works from any thread that has the cell's context, as the turn's does."""

    def __init__(self, shell: Any) -> None:
        self.publisher = shell.display_pub
        # Looked up now, because the model's code runs with this replaced.
        self._publish = self.publisher.publish
        self._slot = ""
        channel = channel_of(shell)
        # Set if the page that ran the cell has our Lab extension.
        self.channel = channel if channel and channel.page(shell.get_parent()) else None

    def reserve(self, name: str, data: Mapping[str, Any]) -> None:
        """Add the turn's own output, which `replace` changes."""
        self._slot = name
        self.put(name, data, {}, update=False)

    def replace(self, data: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        self.put(self._slot, data, metadata, update=True)

    def put(self, name: str, data: Mapping[str, Any], metadata: Mapping[str, Any], *, update: bool) -> None:
        self._publish(dict(data), dict(metadata), transient={"display_id": name}, update=update)

    def show_widget(self, widget: Any) -> None:
        """Add a widget for a page that lacks our extension, which draws an empty turn in its place."""
        from ..render.saved import MIME_TYPE

        data, _ = widget._repr_mimebundle_()
        self._publish(data | NOTHING | {MIME_TYPE: {"version": 1}}, {MIME_TYPE: {"events": "[]"}})

    def show(self, event: Event) -> None:
        """Add a call's pictures and displays, where there is no card to draw them."""
        if isinstance(event, ToolFinished):
            from ..render.displays import as_bundle, in_order, is_display
            from ..tools.results.accessors import is_artifact

            for item in in_order(event):
                if is_display(item) or (is_artifact(item) and item["kind"] == "image"):
                    self._publish(*as_bundle(item))

    def show_finished(self, events: Sequence[Event]) -> None:
        """Add a whole turn, of which nothing is on show."""
        for part in self._parts(events) if has_content(events) else ():
            self._publish(*part)

    def replace_with_finished(self, events: Sequence[Event], extra: int) -> None:
        """The turn fills its slot and the `extra` outputs that it took while it ran.

        No output can be taken back singly, and clearing the cell would lose other threads' prints.
        """
        parts = iter(self._parts(events, extra) if has_content(events) else ())
        for name in (self._slot, *(f"{self._slot}-{n}" for n in range(1, extra + 1))):
            self.put(name, *next(parts, (NOTHING, {})), update=True)
        for part in parts:
            self._publish(*part)

    def _parts(self, events: Sequence[Event], extra: int = 0) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        if not unsaved_results(events):
            # Here, so that the widget does not wait for Markdown and Pygments.
            from ..render.saved import parts

            return parts(events, extra=extra)
        from .withheld import TurnOutput

        output = TurnOutput(events, extra)
        if self.channel:
            self.channel.send_withheld(output.keys)
        return output.parts()


def unsaved_results(events: Sequence[Event]) -> list[ToolFinished]:
    return [
        event for event in events if isinstance(event, ToolFinished) and event.held and event.saved != "all"
    ]


def has_content(events: Sequence[Event]) -> bool:
    """A turn that failed at once leaves its error and nothing else."""
    return any(
        isinstance(event, Text | Reasoning | Notice | ToolPreview) or getattr(event, "message", "")
        for event in events
    )


class SavedSoFar:
    """Keeps a running turn's output true to its last call, since a kernel that dies cannot write it.

    Only the last part is rewritten. Once that is full, its finished calls stay there and a new one begins.
    Part 0 is the turn's slot, unless that holds a widget, which a write would draw anew. The live view
    hides all others.
    """

    def __init__(self, outputs: Outputs, work: Work) -> None:
        self._outputs, self._work = outputs, work
        self.part = self._first_item = self._saved = 0
        self._is_full = False
        self._drawn: dict[int, Any] = {}

    def update(self, transcript: Transcript, *, in_slot: bool) -> None:
        items = transcript.items[self._first_item :]
        has_calls = self._saved or any(isinstance(item, CallCard) for item in items)
        if not has_calls or self._saved == len(transcript.settled):
            return
        from ..render.saved import MIME_TYPE, bundle_of

        self._saved = len(transcript.settled)
        if self._is_full and (count := _finished(items)):
            self._write(*bundle_of(items[:count], None, None, cites=True, drawn=self._drawn))
            items, self._first_item = items[count:], self._first_item + count
            self.part += 1
        elif not (in_slot or self.part):
            self.part = 1
        usages = (each.usage for each in reversed(transcript.settled) if isinstance(each, UsageUpdate))
        end = End("interrupted", next(usages, Usage()), 0.0, UNFINISHED)
        data, metadata = bundle_of(items, transcript.started, end, cites=True, drawn=self._drawn)
        self._write(data, metadata)
        size = len(data["text/html"]) + len(metadata[MIME_TYPE]["events"])
        self._is_full = len(items) > PART_ITEMS or size > PART_CHARACTERS
        # This returns once the kernel has sent what it had. The call that comes next may kill it.
        sys.stdout.flush()

    def _write(self, data: dict[str, Any], metadata: Mapping[str, Any]) -> None:
        key, part = self._work.key, self.part
        if part:
            data["text/html"] = f'<div class="ca-under-{key}">{data["text/html"]}</div>'
        name, is_there = f"{key}-{part}" if part else key, part in self._work.outputs
        self._outputs.put(name, self._work.mark(data, metadata, part), metadata, update=is_there)


def _finished(items: list[Item]) -> int:
    """How many of the first items can change no more."""
    count = 0
    for at, item in enumerate(items):
        if isinstance(item, CallCard):
            if not item.result:
                break
            count = at + 1
    return count


class HeadlessHost:
    """For nbclient, papermill and nbval. It displays only the finished turn, since nbval ignores updates."""

    interactive = False

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._transcript = Transcript()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outputs.show_finished(self._transcript.snapshot())

    def emit(self, event: Event) -> None:
        if isinstance(event, ToolFinished | End):
            # With no times in it, a run that repeats itself passes strict nbval.
            event = replace(event, seconds=0.0)
        self._transcript.add(event)

    async def answer(self, question: Question) -> None:
        return None
