"""Counts each message once, and corrects the sum by what the provider reports."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..core.messages import AssistantMessage, Message, ToolMessage
from ..core.model import Request
from .estimate import image_tokens

# What chat templates put around the text.
_PER_MESSAGE = 8
_PER_CALL = 16
_PER_TOOL = 24
_TOOL_INSTRUCTIONS = 120

# Our count is never this many times the true one, or the other way round.
_MOST_ERROR = 5


class Counter:
    """`name` says whose tokens these are: counts under different names cannot be compared."""

    def __init__(self, name: str, text: Callable[[str], int]) -> None:
        self.name = name
        self.text = text
        # Holding the message keeps its id from being reused.
        self._known: dict[int, tuple[Message, int]] = {}

    def message(self, message: Message) -> int:
        if id(message) not in self._known:
            self._known[id(message)] = (message, self._count(message))
        return self._known[id(message)][1]

    def request(self, request: Request) -> int:
        schemas = (json.dumps([t.name, t.description, dict(t.parameters)]) for t in request.tools)
        tools = sum(_PER_TOOL + self.text(schema) for schema in schemas)
        frame = 2 * _PER_MESSAGE + self.text(request.system) + (tools and tools + _TOOL_INSTRUCTIONS)
        return frame + sum(map(self.message, request.messages))

    def keep_only(self, messages: Iterable[Message]) -> None:
        """Let go of every other message."""
        self._known = {id(m): self._known[id(m)] for m in messages if id(m) in self._known}

    def _count(self, message: Message) -> int:
        tokens = _PER_MESSAGE + self.text(message.text)
        if isinstance(message, AssistantMessage):
            calls = (_PER_CALL + self.text(f"{c.id} {c.name} {c.arguments}") for c in message.tool_calls)
            # Reasoning is only sent back where the provider signed or asked for it.
            return tokens + sum(calls) + (self.text(message.reasoning) if message.opaque else 0)
        label = self.text(message.call_id) if isinstance(message, ToolMessage) else 0
        return tokens + label + sum(map(image_tokens, message.images))


@dataclass(frozen=True)
class Measure:
    """The provider `reported` this many tokens for a request that the `counter` had `counted`.

    That request came after compaction number `after`. `scale` is how far the counter runs low, at least 1.
    """

    counter: str = ""
    after: int = -1
    counted: int = 0
    reported: int = 0
    scale: float = 1.0

    def is_for(self, counter: Counter) -> bool:
        """Also False for figures that `updated` could not have made, as in a damaged session."""
        in_range = 1 <= self.scale <= _MOST_ERROR and 0 <= self.reported <= self.counted * _MOST_ERROR
        return self.counter == counter.name and in_range

    def tokens(self, counted: int, after: int) -> int:
        """The report covers the part of a request that is the same. After a compaction, none is."""
        if after == self.after and counted >= self.counted:
            return self.reported + math.ceil((counted - self.counted) * self.scale)
        return math.ceil(counted * self.scale)

    def updated(self, counted: int, reported: int, after: int, *, images: bool) -> Measure:
        """Some servers report nothing, or only what they had not cached or cut off. That is ignored."""
        if not counted / _MOST_ERROR <= reported <= counted * _MOST_ERROR:
            return self
        if after == self.after and counted > self.counted and reported <= self.reported:
            return self
        # What a picture costs says nothing about text.
        scale = self.scale if images else max(1.0, round(reported / counted, 3))
        return replace(self, after=after, counted=counted, reported=reported, scale=scale)
