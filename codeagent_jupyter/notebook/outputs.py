"""The outputs of the running cell."""

from __future__ import annotations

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
)
from ..core.transcript import Transcript
from .comms import channel_of

NOTHING = {"text/plain": ""}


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
