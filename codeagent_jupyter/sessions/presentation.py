"""What of a turn's events is kept, so that the turn can be shown again."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from ..core.events import Event, Reasoning, Status, Stopping, Text, ToolFinished, ToolOutput, to_json
from .journal import Json

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class Presentation:
    """Joins streamed text into one record. Records wait until `send_to` says where they go."""

    def __init__(self) -> None:
        self._waiting: list[Json] = []
        self._keep: Callable[[Json], None] = self._waiting.append
        self._kind = ""
        self._pieces: list[str] = []

    def send_to(self, keep: Callable[[Json], None]) -> None:
        self._keep = keep
        for record in self._waiting:
            keep(record)

    def add(self, event: Event) -> None:
        if isinstance(event, Status | ToolOutput | Stopping):
            return
        if self._pieces and event.type != self._kind:
            self._keep({"type": self._kind, "text": "".join(self._pieces)})
            self._pieces = []
        if isinstance(event, Text | Reasoning):
            self._kind = event.type
            self._pieces.append(event.text)
            return
        record = to_json(replace(event, displays=(), unsent=()) if isinstance(event, ToolFinished) else event)
        self._keep({name: value for name, value in record.items() if name not in ("token", "unsent")})


def events(records: list[Json]) -> list[Event]:
    """The events again, less any that this release does not know."""
    kinds = {kind.type: kind for kind in get_args(Event)}
    found: list[Event] = []
    for record in records:
        with suppress(KeyError, TypeError, ValueError):
            found.append(_reader(kinds[record["type"]]).validate_python(record))
    return found


@functools.cache
def _reader(kind: type) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
