"""Requests in the Chat Completions format."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...core.messages import AssistantMessage, Image, Message, ToolMessage
from .outgoing import CACHED, Json, Outgoing, call_name, data_url, is_sent
from .tags import THINK, THINK_END

# Google's documented stand-in for calls that Gemini did not write.
_STAND_IN = "skip_thought_signature_validator"
_UNSIGNED = {"google": {"thought_signature": _STAND_IN}}
_UNSIGNED_DETAIL = {"type": "reasoning.encrypted", "data": _STAND_IN, "format": "google-gemini-v1"}


def head(out: Outgoing) -> Json:
    tools = [{"type": "function", "function": tool} for tool in out.tools()]
    asks = out.quirks.caches_on_request and re.match(out.quirks.caches_on_request, out.model)
    options = {
        "stream_options": {"include_usage": True},
        "reasoning_effort": out.effort or None,
        out.quirks.cap_field: out.cap,
        "cache_control": CACHED if asks else None,
        **out.quirks.extra,
        "tools": tools or None,
    }
    return {"model": out.model, "stream": True, **out.optional(options)}


def opening(out: Outgoing) -> list[Json]:
    return [{"role": "system", "content": out.request.system}] if out.request.system else []


def items(out: Outgoing, messages: Sequence[Message]) -> list[Json]:
    sent: list[Json] = []
    # A tool message can hold only text, so its images follow the round's last result.
    waiting: list[Json] = []

    def add_user(content: str | list[Json]) -> None:
        if out.quirks.alternate and sent and sent[-1]["role"] in ("user", "tool"):
            sent.append({"role": "assistant", "content": "(no reply)"})
        sent.append({"role": "user", "content": content})

    for message in messages:
        if isinstance(message, ToolMessage):
            text, images = out.content(message)
            call_id = out.call_id(message.call_id)
            name = {"name": call_name(message)} if out.quirks.names_results else {}
            sent.append({"role": "tool", "tool_call_id": call_id, **name, "content": text})
            if images:
                waiting += _parts(f"Images from the result of {message.name} ({call_id}):", images)
            continue
        if waiting:
            add_user(waiting)
            waiting = []
        if not isinstance(message, AssistantMessage):
            text, images = out.content(message)
            add_user(_parts(text, images) if images else text)
        elif is_sent(message):
            sent.append(_assistant(out, message))
    if waiting:
        add_user(waiting)
    return sent


def _parts(text: str, images: list[Image]) -> list[Json]:
    return [
        {"type": "text", "text": text},
        *({"type": "image_url", "image_url": {"url": data_url(image)}} for image in images),
    ]


def _assistant(out: Outgoing, message: AssistantMessage) -> Json:
    sent: Json = {"role": "assistant", "content": message.text if message.text.strip() else None}
    calls = [
        {
            "id": out.call_id(call.id),
            "type": "function",
            "function": {"name": call_name(call), "arguments": out.arguments_text(call)},
        }
        for call in message.tool_calls
    ]
    if calls:
        sent["tool_calls"] = calls
    # Reasoning goes back in the form that it came in.
    own = out.opaque(message)
    if own.get("think_tags") and message.reasoning:
        sent["content"] = f"{THINK}\n{message.reasoning.strip()}\n{THINK_END}\n\n{message.text}"
    if "thinking_parts" in own and "thinking_parts" not in out.quirks.dropped:
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": message.reasoning}]}
        said = [{"type": "text", "text": message.text}] if message.text.strip() else []
        sent["content"] = [thought | own["thinking_parts"], *said]
    if own.get("reasoning") and "reasoning_details" not in own:
        sent |= out.optional({"reasoning": message.reasoning})
    if own.get("reasoning_content"):
        sent |= out.optional({"reasoning_content": message.reasoning})
    elif out.quirks.needs_reasoning:
        # Some of DeepSeek's models take an empty one for a missing one.
        sent |= out.optional({"reasoning_content": " "})
    # A signature names its call, whose id may have been changed since.
    ids = dict(zip(own.get("call_ids", ()), (call["id"] for call in calls), strict=False))
    details = [
        d | {"id": ids[d["id"]]} if d.get("id") in ids else d for d in own.get("reasoning_details", ())
    ]
    unsigned = out.quirks.needs_signature and calls and not details
    if unsigned and out.quirks.signs_in_details:
        details, unsigned = [_UNSIGNED_DETAIL | {"id": calls[0]["id"], "index": 0}], False
    sent |= out.optional({"reasoning_details": details or None})
    signatures = own.get("extra_content") or ([_UNSIGNED] if unsigned else [])
    for call, signature in zip(calls, signatures, strict=False):
        call |= out.optional({"extra_content": signature})
    return sent
