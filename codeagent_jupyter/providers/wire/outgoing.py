"""A request on its way to one model: what every wire format has to do to the history."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...core.messages import AssistantMessage, Image, Message, ToolCall, ToolMessage, UserMessage
from ...core.model import Request, ToolSchema
from ..table import Quirks
from .schemas import aliases, plain, portable

Json: TypeAlias = dict[str, Any]

NO_IMAGE = "[An image was here, but this model cannot see it. Do not describe or interpret it.]"
CACHED = {"type": "ephemeral"}

_STAND_IN = ToolSchema("Nothing", "No tools are available. Never call this.", {})


@dataclass(frozen=True)
class Outgoing:
    """`origin` names the endpoint, model and format, which together may be sent their own opaque fields."""

    request: Request
    model: str
    origin: str
    quirks: Quirks
    cap: int | None
    effort: str

    def optional(self, fields: Json, under: str = "") -> Json:
        """The fields that have a value and that this server has not refused."""
        dropped = self.quirks.dropped
        return {k: v for k, v in fields.items() if v is not None and under + k not in dropped}

    @property
    def offered(self) -> tuple[ToolSchema, ...]:
        if self.request.tools or not self.quirks.needs_tools:
            return self.request.tools
        return (_STAND_IN,) if any(isinstance(m, ToolMessage) for m in self.request.messages) else ()

    def tools(self, schema_field: str = "parameters") -> list[Json]:
        """Each tool's name, description and schema. Some servers refuse an empty description."""
        sent = []
        for tool in self.offered:
            entry: Json = {"name": tool.name, "description": tool.description.strip() or tool.name}
            schema = portable(tool.parameters)
            if not self.quirks.plain_schemas:
                entry[schema_field] = schema
            elif schema["properties"]:
                entry[schema_field] = plain(schema)
            sent.append(entry)
        return sent

    def opaque(self, message: AssistantMessage) -> Mapping[str, Any]:
        opaque = message.opaque
        if opaque is None or opaque.origin != self.origin or opaque in self.quirks.refused_opaque:
            return {}
        return opaque.data

    def call_id(self, original: str) -> str:
        if not self.quirks.call_ids or re.fullmatch(self.quirks.call_ids, original):
            return original
        return hashlib.sha256(original.encode(errors="replace")).hexdigest()[:9]

    def arguments(self, call: ToolCall) -> Json:
        """Servers parse the history's arguments, so one malformed call would fail every later request."""
        if (parsed := parse_object(call.arguments)) is None:
            return {"malformed_arguments": call.arguments}
        names = self._aliases(call.name)
        return {names.get(name, name): value for name, value in parsed.items()}

    def arguments_text(self, call: ToolCall) -> str:
        as_written = not self._aliases(call.name) and parse_object(call.arguments) is not None
        return call.arguments if as_written else json.dumps(self.arguments(call), ensure_ascii=False)

    def received(self, tool: str, arguments: str) -> str:
        """A new call's arguments, under the names that the tool has for them."""
        if arguments.strip() in ("", "null"):
            return "{}"
        names = {alias: name for name, alias in self._aliases(tool).items()}
        if names and (parsed := parse_object(arguments)):
            return json.dumps({names.get(k, k): value for k, value in parsed.items()}, ensure_ascii=False)
        return arguments

    def _aliases(self, tool: str) -> Mapping[str, str]:
        return next((aliases(each.parameters) for each in self.request.tools if each.name == tool), {})

    def content(self, message: UserMessage | ToolMessage) -> tuple[str, list[Image]]:
        """Text that is never blank, which servers refuse, and the images that this model can take."""
        text, images = message.text, []
        for image in message.images:
            if self.quirks.images and image not in self.quirks.refused_images:
                images.append(image)
            else:
                text = f"{text}\n{NO_IMAGE}".lstrip("\n")
        return (text if text and not text.isspace() else "(no text)"), images

    def in_order(self, message: AssistantMessage) -> Iterator[tuple[Json, str | ToolCall | None]]:
        """A reply's parts as the model sent them: each slot of its layout, with its text or call.

        The layout holds reasoning whole, but only the places of text and calls. Those come from the message,
        so that whatever was removed from it since stays removed.
        """
        layout: list[Json] = self.opaque(message).get("layout", [])
        text, calls = message.text, iter(message.tool_calls)
        lengths = [slot["length"] for slot in layout if "length" in slot]
        unchanged = sum(lengths) == len(text)
        if not lengths:
            first_call = next((i for i, slot in enumerate(layout) if "call" in slot), len(layout))
            layout = [*layout[:first_call], {"length": 0}, *layout[first_call:]]
        for slot in layout:
            if "length" in slot:
                cut = slot["length"] if unchanged else len(text)
                piece, text = text[:cut], text[cut:]
                if piece.strip():
                    yield slot, piece
            elif "call" not in slot:
                yield slot, None
            elif call := next(calls, None):
                yield slot, call
        for call in calls:
            yield {}, call


def is_sent(message: Message) -> bool:
    """Whether this is a reply that has anything to send. Servers refuse an empty one."""
    return isinstance(message, AssistantMessage) and bool(message.tool_calls or message.text.strip())


def parse_object(text: str) -> Json | None:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        # NaN is not JSON to any server, but a hook for it costs a new decoder, so look first.
        value = json.loads(text, parse_constant=refuse if "NaN" in text or "Infinity" in text else None)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def call_name(call: ToolCall | ToolMessage) -> str:
    """Servers check the history's names, so one that a model made up would fail every later request."""
    return re.sub("[^A-Za-z0-9_-]", "_", call.name)[:64]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"
