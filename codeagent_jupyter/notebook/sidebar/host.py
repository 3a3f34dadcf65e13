"""The host of a turn that was sent from the panel."""

from __future__ import annotations

from typing import Any

from ...core import transcript as core
from ...core.events import Event, Question, ToolFinished
from ...core.host import Answer
from ...sessions.session import to_record
from ..feed import Feed
from .channel import Channel
from .transcript import Entry, Transcript


class PanelHost:
    """It never uses `input()`, which would keep Lab from running cells. Use on the turn's loop."""

    def __init__(self, channel: Channel, entry: Entry, transcript: Transcript, *, interactive: bool) -> None:
        self.entry = entry
        self.interactive = interactive
        self.feed = Feed(self._send)
        self._channel, self._transcript = channel, transcript
        self._presentation = core.Transcript()

    def emit(self, event: Event) -> None:
        self.entry.events += map(to_record, self._presentation.add(event))
        if not isinstance(event, Question):
            self.feed.add(event)
        if isinstance(event, ToolFinished) and event.held:
            from ..withheld import mark_widgets

            mark_widgets(event)
        for display in event.displays if isinstance(event, ToolFinished) else ():
            output = {"output_type": "display_data", "metadata": {}, **display}
            self._transcript.displays.append((self.entry.key, output))
            self._channel.send("display", key=self.entry.key, output=output)

    async def answer(self, question: Question) -> Answer | None:
        return await self.feed.ask(question)

    def _send(self, batch: dict[str, Any]) -> None:
        whole = self._transcript.framing(self.entry) if batch["type"] == "state" else {"key": self.entry.key}
        self._channel.send("live", **whole, batch=batch)
