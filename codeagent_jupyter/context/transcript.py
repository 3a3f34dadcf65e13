"""Messages as plain text for the model that summarizes them, in pages that fit its window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..core.messages import AssistantMessage, Message, UserMessage
from ..core.text import cut_middle

MOST_PAGES = 6
# Tool calls and results are cut to the first of these that fits one page, else to the last.
_STEP_CHARACTERS = (4_000, 1_500, 600, 250)
_SPEECH_CHARACTERS = 8_000
_LEFT_OUT = "[Some older steps are left out.]"


@dataclass(frozen=True)
class _Entry:
    label: str
    text: str
    is_step: bool


def pages(messages: Sequence[Message], count: Callable[[str], int], page_tokens: int) -> list[str]:
    """At most about MOST_PAGES. Past that, old tool steps are left out first, and then the oldest talk."""
    entries = [entry for message in messages for entry in _entries(message)]
    for step_characters in _STEP_CHARACTERS:
        lines = [
            f"{e.label}: {cut_middle(e.text, step_characters if e.is_step else _SPEECH_CHARACTERS)}"
            for e in entries
        ]
        lines = [within(line, count, page_tokens // 2) for line in lines]
        sizes = [count(line) + 2 for line in lines]
        if sum(sizes) <= page_tokens:
            break

    excess, left_out = sum(sizes) - MOST_PAGES * page_tokens, set[int]()
    for index in sorted(range(len(entries)), key=lambda index: not entries[index].is_step):
        if excess <= 0:
            break
        excess -= sizes[index]
        left_out.add(index)

    kept = [pair for index, pair in enumerate(zip(lines, sizes, strict=True)) if index not in left_out]
    return _filled([(_LEFT_OUT, count(_LEFT_OUT) + 2), *kept] if left_out else kept, page_tokens)


def _filled(lines: Sequence[tuple[str, int]], page_tokens: int) -> list[str]:
    """From the end, so that the newest steps are read together."""
    filled: list[list[str]] = []
    room = 0
    for line, size in reversed(lines):
        if size > room:
            filled.append([])
            room = page_tokens
        filled[-1].append(line)
        room -= size
    return ["\n\n".join(reversed(page)) for page in reversed(filled)]


def within(text: str, count: Callable[[str], int], tokens: int) -> str:
    """The text, less as much of its middle as it takes."""
    characters, cut = len(text), text
    while (size := count(cut)) > tokens:
        characters = characters * max(0, tokens) * 9 // (size * 10)
        if not characters:
            return ""
        cut = cut_middle(text, characters)
    return cut


def _entries(message: Message) -> list[_Entry]:
    if isinstance(message, UserMessage):
        return [_Entry("USER", message.text, False)]
    if isinstance(message, AssistantMessage):
        said = [_Entry("ASSISTANT", message.text, bool(message.tool_calls))] if message.text.strip() else []
        return said + [_Entry(f"CALL {call.name}", call.arguments, True) for call in message.tool_calls]
    return [_Entry(f"{'ERROR' if message.is_error else 'RESULT'} {message.name}", message.text, True)]
