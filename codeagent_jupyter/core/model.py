"""What the turn service needs from a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from .events import Emit, Usage
from .messages import AssistantMessage, Message

_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_PLAIN_VALUES = frozenset({"const", "default", "description", "enum", "examples", "required", "type"})


@dataclass(frozen=True)
class ToolSchema:
    """A tool as the model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSchema, ...] = ()
    max_output_tokens: int | None = None


@dataclass(frozen=True)
class Reply:
    """A whole reply. Its call ids are unique in the conversation, and a half-received call is left out.

    `refusal` is the provider's reason, if it refused and gave one.
    """

    message: AssistantMessage
    finish: Literal["stop", "length", "refused"]
    usage: Usage
    refusal: str = ""


@dataclass(frozen=True)
class ModelInfo:
    """Which model answers, and where. `window` is in tokens, None if unknown."""

    name: str
    endpoint: str
    window: int | None = None
    priced: bool = False
    kind: Literal["remote", "local", "recording"] = "remote"


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    async def complete(self, request: Request, emit: Emit) -> Reply:
        """Stream one reply as Text, Reasoning, Status and Retracted events, or raise ProviderError."""
        ...


def map_schemas(schema: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A JSON schema with `change` applied to a copy of it and of each schema in it, innermost first."""
    if isinstance(schema, list):
        return [map_schemas(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for word, value in schema.items():
        if word in _SCHEMAS_BY_NAME and isinstance(value, dict):
            copy[word] = {name: map_schemas(each, change) for name, each in value.items()}
        elif word not in _PLAIN_VALUES:
            copy[word] = map_schemas(value, change)
    return change(copy)
