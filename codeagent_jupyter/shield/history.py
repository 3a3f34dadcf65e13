"""Filters a conversation's messages: once for what came before the Shield, and again at every exit."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from .cleaning import strings
from .state import Shield

WITHHELD = "[withheld by the Shield]"

# The tools that check each figure before they give it.
CHECKED = ("Query", "Stats", "Aggregate", "DescribeData")

_CONTEXT = re.compile(r"\A(?:<context>\n.*?\n</context>\n\n){1,2}", re.DOTALL)
_WORDS = ("", "Aggregate", "AskUser", "Skill", "Write")


def revised(message: Message, shield: Shield) -> Message:
    """A message from before the present policy, as if it had passed the gates under it."""
    if isinstance(message, AssistantMessage):
        # Opaque reasoning cannot be read, and may repeat whatever the model had seen.
        return replace(message, opaque=None)
    if isinstance(message, UserMessage):
        return replace(message, text=_CONTEXT.sub("", message.text))
    # With no name it is a summary or a note. Nothing can show that any other result had no protected data.
    if message.name not in _WORDS or (shield.policy.strict and message.name != "Aggregate"):
        return replace(message, text=WITHHELD, images=())
    return (
        message
        if message.name == "Aggregate"
        else replace(message, text=shield.scan(message.text, "result").text)
    )


def outgoing(message: Message, shield: Shield) -> Message:
    if isinstance(message, AssistantMessage):
        clean = replace(
            message,
            text=_own_words(message.text, shield),
            reasoning=_own_words(message.reasoning, shield),
            tool_calls=tuple(_call(call, shield) for call in message.tool_calls),
        )
        return message if clean == message else replace(clean, opaque=None)
    if isinstance(message, ToolMessage) and message.name in CHECKED and not message.images:
        # Each passes here on its way to the model, in a resumed session too, before any reply can quote it.
        shield.holdings.figures.add(message.text)
        return message
    text = _around(message.text, [piece for piece in shield.released if piece in message.text], shield)
    kept = replace(message, text=text, images=message.images if shield.policy.images else ())
    return replace(kept, name=_name(kept.name, shield)) if isinstance(kept, ToolMessage) else kept


def is_clean(value: Any, shield: Shield) -> bool:
    """Whether a JSON value holds nothing protected, in any one string or across its fields."""
    parts = list(strings(value))
    short = " ".join(part for part in parts if len(part) < 100)
    return not any(shield.scan(text).findings for text in ("\n\n".join(parts), short))


def scrubbed(value: Any, shield: Shield) -> Any:
    def walk(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {walk(key): walk(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return [walk(item) for item in part]
        text = _own_words(str(part), shield)
        return part if text == str(part) else text

    if is_clean(value, shield):
        return value
    clean = walk(value)
    if is_clean(clean, shield) and not shield.policy.strict:
        return clean
    return {"arguments": WITHHELD} if isinstance(value, Mapping) else WITHHELD


def _own_words(text: str, shield: Shield) -> str:
    scan = shield.scan(text)
    # Markers would tell a model which of its guesses were right.
    return WITHHELD if scan.findings and shield.policy.strict else scan.text


def _call(call: ToolCall, shield: Shield) -> ToolCall:
    try:
        arguments = json.loads(call.arguments, strict=False)
    except (ValueError, RecursionError):
        text = _own_words(call.arguments, shield)
    else:
        clean = scrubbed(arguments, shield)
        text = call.arguments if clean is arguments else json.dumps(clean, ensure_ascii=False)
    return replace(call, name=_name(call.name, shield), arguments=text)


def _name(name: str, shield: Shield) -> str:
    return "withheld" if shield.scan(name).findings else name


def _around(text: str, released: Sequence[str], shield: Shield) -> str:
    if not released:
        return shield.scan(text).text
    longest = max(released, key=len)
    rest = [piece for piece in released if piece != longest]
    return longest.join(_around(part, rest, shield) for part in text.split(longest))
