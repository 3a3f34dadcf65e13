"""Filters a conversation's messages: once for what came before the Shield, and again at every exit."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from ..core.shield_policy import ShieldPolicy
from .cleaning import CHECKED_TOOLS, is_checked, strings
from .state import Shield

WITHHELD = "[withheld by the Shield]"

_UNTIL_INDEXED = "[withheld by the Shield until the protected data is loaded again]"
_CONTEXT = re.compile(r"\A(?:<context>\n.*?\n</context>\n\n){1,2}", re.DOTALL)
# Their results are words. One with no name is a summary or a note.
_WORDS = ("", "AskUser", "Skill", "Write")


class EarlierTurns:
    """What of earlier turns may be sent under the Shield as it is now. The session keeps the originals.

    `stamp` names the policy in force, and what passed under another stamp is filtered again. Without the
    tables that a conversation has known, which `indexed` names, the Shield is `blind` to their values, and
    withholds it whole.
    """

    def __init__(self, shield: Shield, indexed: Collection[str]) -> None:
        self._shield = shield
        self.stamp = _stamp(shield.policy)
        self.blind = bool(shield.registry.unindexed or set(indexed) - shield.registry.entries.keys())
        # Holding the original keeps its id from being reused.
        self._revised: dict[int, tuple[Message, Message]] = {}

    def message(self, stamp: str, message: Message) -> Message:
        if stamp == self.stamp:
            return message
        if id(message) not in self._revised:
            self._revised[id(message)] = (message, self._revise(message))
        return self._revised[id(message)][1]

    def result(self, stamp: str, text: str, tool: str = "") -> str:
        """Whole, since a slice could split a value that has to go. With no `tool`, it is a summary."""
        return self._revise(ToolMessage("", tool, text)).text if text and stamp != self.stamp else text

    def _revise(self, message: Message) -> Message:
        return _withheld(message) if self.blind else outgoing(_revised(message, self._shield), self._shield)


def _stamp(policy: ShieldPolicy) -> str:
    patterns = sorted({pattern for _, pattern in policy.patterns})
    scope = [sorted(policy.protect), policy.strict, policy.k, policy.columns, policy.raw, patterns]
    # Short of Strict, turns with a stamp that lacks this part could hold whatever code had printed.
    later = [] if policy.strict and not policy.person else [policy.person]
    written = json.dumps([*scope, len(policy.scanners), *later], sort_keys=True)
    return hashlib.sha256(written.encode()).hexdigest()[:16]


def _withheld(message: Message) -> Message:
    """Prompts, replies and code too, since they quote results."""
    if isinstance(message, AssistantMessage):
        calls = tuple(replace(call, arguments="{}") for call in message.tool_calls)
        return AssistantMessage("" if calls else _UNTIL_INDEXED, tool_calls=calls)
    return replace(message, text=_UNTIL_INDEXED, images=())


def _revised(message: Message, shield: Shield) -> Message:
    """A message from before the present policy, as if it had passed the gates under it."""
    if isinstance(message, AssistantMessage):
        # Opaque reasoning cannot be read, and may repeat whatever the model had seen.
        return replace(message, opaque=None)
    if isinstance(message, UserMessage):
        return replace(message, text=_CONTEXT.sub("", message.text))
    if message.name == "Aggregate" and is_checked(message.name, message.text):
        return message
    # Without that line, its table was open then, or it came from a tool of the user's by that name.
    if message.name == "Aggregate" or (message.name in _WORDS and not shield.policy.strict):
        return replace(message, text=shield.scan(message.text, "result").text, images=())
    # Nothing can show that any other result had no protected data.
    return replace(message, text=WITHHELD, images=())


def outgoing(message: Message, shield: Shield) -> Message:
    if isinstance(message, AssistantMessage):
        clean = replace(
            message,
            text=_own_words(message.text, shield),
            reasoning=_own_words(message.reasoning, shield),
            tool_calls=tuple(_call(call, shield) for call in message.tool_calls),
        )
        return message if clean == message else replace(clean, opaque=None)
    if isinstance(message, ToolMessage) and message.name in CHECKED_TOOLS and not message.images:
        # Each passes here on its way to the model, in a resumed session too, before any reply can quote it.
        shield.registry.figures.add(message.text)
        return message
    text = _around(message.text, [piece for piece in shield.released_texts if piece in message.text], shield)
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
