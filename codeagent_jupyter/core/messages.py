"""The conversation, in a form that belongs to no provider."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Image:
    """A picture for the model. `data` is base64."""

    media_type: str
    data: str


@dataclass(frozen=True)
class ToolCall:
    """A call as the model wrote it. `arguments` is JSON text, which may be malformed."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Opaque:
    """JSON that only the provider named by `origin` may be sent back, such as signed reasoning."""

    origin: str
    data: Mapping[str, Any]


@dataclass(frozen=True)
class UserMessage:
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class AssistantMessage:
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    opaque: Opaque | None = None


@dataclass(frozen=True)
class ToolMessage:
    call_id: str
    name: str
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False


Message: TypeAlias = UserMessage | AssistantMessage | ToolMessage


def is_paired(messages: Iterable[Message]) -> bool:
    """Whether each call is followed by its result, in order, and each result follows its call.

    Providers refuse a request that holds half of a pair.
    """
    waiting: list[str] = []
    for message in messages:
        if isinstance(message, ToolMessage):
            if not waiting or waiting.pop(0) != message.call_id:
                return False
        elif waiting:
            return False
        elif isinstance(message, AssistantMessage):
            waiting = [call.id for call in message.tool_calls]
    return not waiting
