"""What the model is sent of a history: a pure function of that history and a `Compaction`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.messages import Message, ToolMessage, UserMessage
from ..core.text import cut_middle

LARGE_CHARACTERS = 1_000
# A stub would be no shorter.
_SMALL_CHARACTERS = 120
_RESULT_ID = re.compile(r"m(\d{1,9})")


@dataclass(frozen=True)
class Compaction:
    """Positions in the history, which itself never changes.

    Attributes:
        number: How many compactions led here.
        start: Messages before it are not sent, except the `pinned` one.
        pinned: The request of a turn that was compacted within itself.
        summary: Stands for the messages before `summarized`. Those from there to `start` were dropped.
        stubbed: Large results before it are stubs.
        snipped: All but tiny results before it are stubs.
        clipped: Other results before it are cut to `clip_to` characters.
        readable: Whether stubs tell the model to use ReadResult.
    """

    number: int = 0
    start: int = 0
    pinned: int | None = None
    summary: str = ""
    summarized: int = 0
    stubbed: int = 0
    snipped: int = 0
    clipped: int = 0
    clip_to: int = 0
    readable: bool = False

    def kept(self, index: int, message: Message) -> int | None:
        """How many characters are sent of a result that is shortened, or None for a whole message."""
        if not isinstance(message, ToolMessage):
            return None
        if index < self.snipped:
            return 0 if message.images or len(message.text) > _SMALL_CHARACTERS else None
        if index < self.stubbed and is_large(message):
            return 0
        if index < self.clipped and (message.images or len(message.text) > self.clip_to + _SMALL_CHARACTERS):
            return self.clip_to
        return None

    def lead(self, history: Sequence[Message]) -> list[Message]:
        """What is sent in place of the messages before `start`."""
        if not self.start:
            return []
        note = UserMessage(self.note())
        return [note] if self.pinned is None else [history[self.pinned], note]

    def note(self) -> str:
        parts = ["Earlier messages were removed to make room."]
        if self.summary:
            summary = self.summary.replace("</summary>", "<\\/summary>")
            parts.append(f"This is a record of them, not a new request:\n<summary>\n{summary}\n</summary>")
        if self.summarized < self.start:
            parts.append("Some are not recorded here. Check the variables before you change them again.")
        if self.pinned is not None:
            parts.append("Carry on with the request above, without repeating what is done.")
        return "\n".join(parts)


def is_large(message: Message) -> bool:
    return isinstance(message, ToolMessage) and bool(message.images or len(message.text) > LARGE_CHARACTERS)


def shortened(message: ToolMessage, index: int, kept: int, readable: bool) -> ToolMessage:
    """The result with its images gone and only `kept` characters left."""
    size = f"{len(message.text):,} characters" + (" and images" if message.images else "")
    advice = f' ReadResult(id="m{index}") reads it.' if readable else ""
    if not kept:
        text = f"[Old {'error' if message.is_error else 'result'} of {size} removed.{advice}]"
    else:
        text = f"{cut_middle(message.text, kept)}\n[Cut from {size}.{advice}]"
    return replace(message, text=text, images=())


def stubbed_result(history: Sequence[Message], result_id: str) -> ToolMessage | None:
    """The result that a stub's id names."""
    found = _RESULT_ID.fullmatch(result_id)
    message = history[int(found[1])] if found and int(found[1]) < len(history) else None
    return message if isinstance(message, ToolMessage) else None
