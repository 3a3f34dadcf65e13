"""One turn's registry of sources. Only a call that ran gets into it."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from dataclasses import replace

from ..core.messages import ToolMessage
from ..core.notes import Note, unmarked
from ..core.tools import Arguments, Tool, summary

# With no digit and no vowel, an id is neither a number nor a word that the Shield might protect.
_LETTERS = "bcdfghjkmnpqrstvwxz"
# ReadResult's text belongs to the call that it continues. These two hold instructions, not findings.
_NOT_SOURCES = ("ReadResult", "AskUser", "Skill")
_NUMBERED_LINE = re.compile(r"^(\d+)\t", re.MULTILINE)


class Sources:
    def __init__(self) -> None:
        self._by_id: dict[str, Note] = {}
        self._cited = 0

    def register(self, message: ToolMessage, tool: Tool, arguments: Arguments) -> ToolMessage:
        """The result, headed by the marker that cites it."""
        if message.is_error or tool.name in _NOT_SOURCES:
            return message
        source = next(
            each for each in (_id(tool, arguments, n) for n in itertools.count()) if each not in self._by_id
        )
        subject = unmarked(_subject(tool, arguments, message.text))
        self._by_id[source] = Note(0, message.call_id, tool.name, subject)
        return replace(message, text=f"[cite:{source}]\n{message.text}")

    def note(self, source: str) -> Note | None:
        """Notes are numbered in the order in which they are first cited."""
        note = self._by_id.get(source)
        if note and not note.number:
            self._cited += 1
            note = self._by_id[source] = replace(note, number=self._cited)
        return note


def is_source(message: ToolMessage) -> bool:
    return message.text.startswith("[cite:")


def without_line_numbers(message: ToolMessage) -> str:
    return _NUMBERED_LINE.sub("", message.text) if message.name == "Read" else message.text


def _id(tool: Tool, arguments: Arguments, attempt: int) -> str:
    """From the call and not a counter, so that a replay gets the same id and a stale one finds nothing."""
    digest = hashlib.sha256(json.dumps([tool.name, arguments, attempt], sort_keys=True).encode()).digest()
    return "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest[:4])


def _subject(tool: Tool, arguments: Arguments, text: str) -> str:
    subject = summary(tool, arguments)
    if tool.name == "Read" and (lines := _NUMBERED_LINE.findall(text)):
        return (
            f"{subject}, line {lines[0]}" if len(lines) == 1 else f"{subject}, lines {lines[0]}-{lines[-1]}"
        )
    return subject
