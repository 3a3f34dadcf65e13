"""Everything that one call printed and showed, in order and in bounded memory."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator

from ...core.artifacts import Artifact, artifact
from ...core.text import counted, cut_middle, encodable, join_ends, without_escapes
from ...core.tools import ToolResult
from ..results.values import ARTIFACT_TEXT

KEPT_TEXT = 400_000
MAX_SHOWN = 50
MAX_MODEL_IMAGES = 4


def without_colour(text: str) -> str:
    return encodable(without_escapes(text))


def as_on_screen(text: str) -> str:
    """Less colour codes, and less whatever a carriage return wrote over, as in a progress bar."""
    lines = without_colour(text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class Ends:
    """The start and the end of a text of any length."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = ""
        self._tail: list[str] = []
        self._held = 0
        self._length = 0

    def add(self, text: str) -> None:
        self._length += len(text)
        if len(text) > 2 * self._half:
            text = text[: self._half] + text[-self._half :]
        self._tail.append(text)
        self._held += len(text)
        if self._held > 2 * self._half:
            self._compact()

    def text(self, limit: int | None = None) -> str:
        self._compact()
        head, tail = self._head, self._tail[0]
        if self._length == len(head) + len(tail):
            return head + tail if limit is None else cut_middle(head + tail, limit)
        if limit is not None:
            head, tail = head[: limit // 2], tail[-limit // 2 :]
        return join_ends(head, tail, self._length)

    def _compact(self) -> None:
        joined, room = "".join(self._tail), self._half - len(self._head)
        self._head += joined[:room]
        self._tail = [joined[room:][-self._half :]]
        self._held = len(self._tail[0])


class Transcript:
    """`advice` is for the model alone, and ends a result that has no error."""

    def __init__(self) -> None:
        self.advice = ""
        self._lock = threading.RLock()
        self._parts: list[Ends | ToolResult] = []
        self._places: dict[Hashable, int] = {}
        self._shown = 0
        self._dropped = 0

    @property
    def failed(self) -> bool:
        return any(isinstance(part, ToolResult) and part.is_error for part in self._parts)

    def write(self, text: str) -> None:
        with self._lock:
            if not self._parts or not isinstance(last := self._parts[-1], Ends):
                self._parts.append(last := Ends(KEPT_TEXT))
            last.add(text)

    def has_room(self, key: Hashable = None) -> bool:
        """Whether another table, picture or display would be kept. A no is counted, and reported."""
        with self._lock:
            room = self._shown < MAX_SHOWN or key in self._places
            self._dropped += not room
            return room

    def show(self, result: ToolResult, key: Hashable = None) -> None:
        """Add a result, or replace the one that was last shown with this key."""
        with self._lock:
            if key in self._places:
                self._parts[self._places[key]] = result
                return
            if key is not None:
                self._places[key] = len(self._parts)
            self._parts.append(result)
            self._shown += 1

    def clear(self) -> None:
        with self._lock:
            self._parts = [part for part in self._parts if isinstance(part, ToolResult) and part.is_error]
            self._places, self._shown, self._dropped = {}, len(self._parts), 0

    def result(self) -> ToolResult:
        with self._lock:
            parts = [_printed(part) if isinstance(part, Ends) else part for part in self._parts]
        if self._dropped:
            note = f"[{counted(self._dropped, 'more output')} left out: a call shows {MAX_SHOWN} at most]"
            parts.append(ToolResult(note, artifacts=(_text(note),)))
        lines = [part.value for part in parts if part.value]
        images = [image for part in parts for image in part.images]
        if len(images) > MAX_MODEL_IMAGES:
            lines.append(f"[Only the last {MAX_MODEL_IMAGES} of {len(images)} pictures are attached]")
        if self.advice and not self.failed:
            lines.append(self.advice)
        return ToolResult(
            "\n".join(lines),
            images=tuple(images[-MAX_MODEL_IMAGES:]),
            artifacts=tuple(item for part in parts for item in part.artifacts),
            displays=tuple(_placed(parts)),
            is_error=any(part.is_error for part in parts),
        )


def _placed(parts: list[ToolResult]) -> Iterator[dict[str, object]]:
    """Each display, with how many artifacts came before it."""
    after = 0
    for part in parts:
        after += len(part.artifacts)
        yield from ({**display, "after": after} for display in part.displays)


def _printed(ends: Ends) -> ToolResult:
    text = as_on_screen(ends.text()).strip("\n")
    if not text.strip():
        return ToolResult("")
    return ToolResult(text, artifacts=(_text(as_on_screen(ends.text(ARTIFACT_TEXT)).strip("\n")),))


def _text(text: str) -> Artifact:
    return artifact("text", {"text": text})
