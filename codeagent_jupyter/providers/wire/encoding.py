"""A request as bytes. The history comes last, so each request extends the one before it."""

from __future__ import annotations

import json

from pydantic_core import to_json

from ...core.messages import Message
from ..table import Quirks
from . import Wire
from .outgoing import Json, Outgoing, is_sent

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Encoder:
    """For one model. It keeps the bytes of the tools and of finished rounds, which each request repeats."""

    def __init__(self) -> None:
        self._frame: object = None
        self._start = self._opening = b""
        self._quirks: Quirks | None = None
        self._messages: tuple[Message, ...] = ()
        self._finished = bytearray()

    def body(self, wire: Wire, out: Outgoing) -> bytes:
        if (frame := (out.quirks, out.cap, out.request.system, out.offered)) != self._frame:
            self._frame, self._start = frame, b'{%b,"%b":[' % (_inside(wire.head(out)), wire.history.encode())
            self._opening = _inside(wire.opening(out))
        messages = out.request.messages
        kept = len(self._messages)
        # How a message is written depends on its neighbours only as far back as the last reply.
        last = next((i for i in reversed(range(len(messages))) if is_sent(messages[i])), 0)
        extends = kept <= last and messages[:kept] == self._messages and (not kept or is_sent(messages[kept]))
        if out.quirks is not self._quirks or not extends:
            self._quirks, self._finished, kept = out.quirks, bytearray(), 0
        if added := _inside(wire.items(out, messages[kept:last])):
            self._finished += b"," + added if self._finished else added
        self._messages = messages[:last]
        parts = (self._opening, self._finished, _inside(wire.items(out, messages[last:])))
        # In one join, since the history may be megabytes long.
        separated = [piece for part in parts if part for piece in (b",", part)]
        return b"".join((self._start, *separated[1:], b"]}"))


def _inside(value: Json | list[Json]) -> bytes:
    try:
        return to_json(value)[1:-1]
    except ValueError:
        # Half a surrogate pair, as in a file name that is not UTF-8, would be refused in every later request.
        return _encode(value)[1:-1].encode(errors="replace")
