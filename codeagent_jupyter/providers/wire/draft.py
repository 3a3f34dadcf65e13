"""A reply while it streams in, in the terms that the wire formats share."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from ...core.events import Emit, Event, Reasoning, Status, Text
from .outgoing import Json, parse_object

Finish: TypeAlias = Literal["stop", "length", "refused"]

# A short reply gains nothing by it.
_SINGLY = 16


class Bursts:
    """Chunks that are read in one go become one event, so that a host never falls behind a fast model.

    Call `flush` before waiting for more, and when the reply ends.
    """

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._singly = _SINGLY
        self._kind: type[Text | Reasoning] = Text
        self._held: list[str] = []

    def add(self, kind: type[Text | Reasoning], text: str) -> None:
        if self._held and kind is self._kind:
            self._held.append(text)
        elif self._singly:
            self._singly -= 1
            self._emit(kind(text))
        else:
            self.flush()
            self._kind, self._held = kind, [text]

    def emit(self, event: Event) -> None:
        self.flush()
        self._emit(event)

    def flush(self) -> None:
        if held := self._held:
            self._held = []
            self._emit(self._kind("".join(held)))


@dataclass(frozen=True)
class Counts:
    """Tokens as the server reported them. `input` includes those read from and written to the cache."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None


@dataclass
class DraftCall:
    id: str
    name: str
    pieces: list[str] = field(default_factory=list)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def whole(self) -> bool:
        arguments = self.arguments.rstrip()
        return arguments.endswith("}") and parse_object(arguments) is not None


class Draft:
    def __init__(self, emit: Emit, tools: Collection[str], *, text_calls: bool = False) -> None:
        self.bursts = Bursts(emit)
        self.emit = self.bursts.emit
        self.tools = tools
        # The server may leave calls and reasoning in the text.
        self.text_calls = text_calls
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[DraftCall] = []
        self.opaque: Json = {}
        self.counts: Counts | None = None
        self.refusal = ""

    @property
    def shown(self) -> bool:
        return bool(self.text or self.reasoning)

    def say(self, text: str) -> None:
        if _checked(text):
            self.text.append(text)
            self.bursts.add(Text, text)

    def think(self, text: str) -> None:
        if _checked(text):
            self.reasoning.append(text)
            self.bursts.add(Reasoning, text)

    def begin_call(self, id: str | None, name: str | None) -> DraftCall:
        call = DraftCall(_checked(id or ""), _checked(name or ""))
        self.calls.append(call)
        # A status passes no output gate, so it repeats no name but those of our own tools.
        self.emit(Status(f"Writing a {name if name in self.tools else 'tool'} call"))
        return call


class Reader(Protocol):
    def feed(self, event: Json) -> bool:
        """Take one event, and say whether it was the last. Raises Failure if it is an error."""
        ...

    def finish(self, done: bool) -> Finish:
        """Settle the draft, or raise Failure if it was cut short. `done` is whether `[DONE]` came."""
        ...


def count(fields: Any, *path: str) -> int:
    """A number from a usage object, where any level may be missing or null."""
    for name in path:
        fields = fields.get(name) if isinstance(fields, dict) else None
    return max(fields, 0) if isinstance(fields, int) else 0


def reported_cost(usage: Json) -> float | None:
    cost = usage.get("cost")
    if not isinstance(cost, int | float):
        return None
    # With the user's own upstream key, `cost` is only OpenRouter's fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return float(cost + (upstream or 0))


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError("not text")
    return text
