"""Server-sent events, from bytes. The SDK's stream and httpx2's take over twice the CPU for each."""

from __future__ import annotations

from .failures import Failure

# The last event of a Responses stream repeats the whole reply, and the tools.
LARGEST_EVENT = 32 * 2**20
_RETURN = ord("\r")


class EventParser:
    def __init__(self) -> None:
        self._line = bytearray()
        self._after_return = False
        self._name = ""
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[tuple[str, str]]:
        """The name and data of each event that this chunk, which is not empty, completes."""
        lines, last = chunk.splitlines(), chunk[-1]
        if self._after_return and chunk.startswith(b"\n"):
            del lines[0]  # The second half of a CRLF.
        self._after_return = last == _RETURN
        rest = b"" if last in b"\r\n" else lines.pop()
        if self._line and lines:
            lines[0], self._line = bytes(self._line + lines[0]), bytearray()
        self._line += rest
        events, data = [], self._data
        for line in lines:
            if not line:
                if whole := b"\n".join(data):
                    events.append((self._name, whole.decode("utf-8", "replace")))
                self._name, data, self._size = "", [], 0
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                self._name = value.removeprefix(b" ").decode("utf-8", "replace")
        self._data = data
        self._size += len(chunk) if data or rest else 0
        if self._size > LARGEST_EVENT:
            raise Failure("broken")
        return events
