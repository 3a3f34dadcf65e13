"""The output gate's last check: a reply's citations and numbers."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..core.messages import AssistantMessage, Message, ToolMessage, UserMessage
from ..core.notes import Note, unmarked
from .marking import marked, supported_values
from .numbers import Evidence, values_in
from .sources import Sources, is_source, without_line_numbers
from .units import named_in


class Citations:
    """`grounds` gives the messages that a number may come from. A subagent's answer gets no `notes`."""

    def __init__(self, grounds: Callable[[], Iterable[Message]], *, notes: bool = True) -> None:
        self._notes = notes
        self.sources = Sources()
        self.grounds = grounds

    def for_subagent(self, messages: Callable[[], Iterable[Message]]) -> Citations:
        """Its numbers may come from its own results too, but not from its prompt, which a model wrote."""

        def grounds() -> list[Message]:
            return [*self.grounds(), *(each for each in messages() if isinstance(each, ToolMessage))]

        return Citations(grounds, notes=False)

    async def check(self, message: AssistantMessage) -> tuple[AssistantMessage, tuple[Note, ...]]:
        """The reply as it is shown, and the notes that it uses."""
        used: set[Note] = set()

        def number_of(source: str) -> int | None:
            if note := self.sources.note(source):
                used.add(note)
            return note.number if note else None

        # Beside a call, a model says what it is about to do, and its numbers are not yet claims.
        grounds = None if message.tool_calls else list(self.grounds())
        # Off the loop, which would otherwise not notice Stop while a long conversation is read.
        text = await asyncio.to_thread(lambda: marked(message.text, number_of, _evidence(grounds)))
        if not self._notes:
            text = re.sub(r" ?(?:⟦\d+⟧)+", "", text)
        shown = replace(message, text=text, reasoning=unmarked(message.reasoning))
        return shown, tuple(sorted(used, key=lambda note: note.number))


def _evidence(messages: list[Message] | None) -> Evidence | None:
    if messages is None:
        return None
    # A result is often a bare number, whose unit is in the code that made it.
    code = (
        call.arguments for each in messages if isinstance(each, AssistantMessage) for call in each.tool_calls
    )
    texts = (each.text for each in messages if not isinstance(each, AssistantMessage))
    values = (value for message in messages for value in _values(message))
    return Evidence(values, (unit for text in (*code, *texts) for unit in named_in(text)))


def _values(message: Message) -> Iterator[float]:
    if isinstance(message, UserMessage):
        # A date or a library's version would pass for the source of many a small number.
        yield from values_in(re.sub(r"(?s)<environment>\n.*?\n</(?:environment|context)>", "", message.text))
    elif isinstance(message, ToolMessage) and message.name == "Agent":
        # A subagent is a model too, so its word counts only where it was checked, as a source's was.
        yield from supported_values(message.text) if is_source(message) else ()
    elif isinstance(message, ToolMessage):
        yield from values_in(without_line_numbers(message))
