"""What of earlier turns may be sent under the Shield as it is now. The session keeps the originals."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from ..core.messages import AssistantMessage, Message, ToolMessage
from ..sessions.session import Node
from ..shield.kernel import KERNEL
from ..shield.screen import Screen

UNTIL_INDEXED = "[withheld by the Shield until the protected data is loaded again]"


class Past:
    """`stamp` names the policy in force. What passed the Shield under another stamp is filtered again.

    `indexed` names the protected tables that the conversation has known. Without them the Shield is
    `blind`: it cannot recognise their values, so such text is withheld whole.
    """

    def __init__(self, screen: Screen, indexed: Collection[str] = ()) -> None:
        self._screen = screen
        self.stamp, self.blind = "", False
        if shield := screen.shield:
            policy, holdings = shield.policy, shield.holdings
            patterns = sorted({pattern for _, pattern in policy.patterns})
            scope = [sorted(policy.protect), policy.strict, policy.k, policy.columns, policy.raw, patterns]
            written = json.dumps([*scope, len(policy.scanners)], sort_keys=True)
            self.stamp = hashlib.sha256(written.encode()).hexdigest()[:16]
            self.blind = bool(holdings.unindexed or set(indexed) - holdings.latest.keys())
        # Holding the original keeps its id from being reused.
        self._revised: dict[int, tuple[Message, Message]] = {}

    def message(self, stamp: str, message: Message) -> Message:
        if not self.stamp or stamp == self.stamp:
            return message
        if id(message) not in self._revised:
            revised = _withheld(message) if self.blind else self._screen.revised(message)
            self._revised[id(message)] = (message, revised)
        return self._revised[id(message)][1]

    def hides(self, turns: Iterable[Node]) -> bool:
        return self.blind and any(node.messages and stamp_of(node) != self.stamp for node in turns)

    def result(self, stamp: str, text: str) -> str:
        """Whole, since a slice could split a value that has to go."""
        if not text or not self.stamp or stamp == self.stamp:
            return text
        return UNTIL_INDEXED if self.blind else self._screen.revised(ToolMessage("", "", text)).text


def stamp_of(node: Node) -> str:
    """Which policy of the Shield a turn ran under, if any."""
    return str(node.state.get("shield", {}).get("stamp", ""))


def shield_description(earlier: dict[str, Any] | None) -> dict[str, Any] | None:
    """The kernel's Shield for a session to keep, with the names of the tables that it has had to know."""
    if KERNEL.shield is None:
        return None
    holdings = KERNEL.shield.holdings
    loaded = {name for name, held in holdings.latest.items() if held.target and name not in holdings.computed}
    return KERNEL.shield.description() | {"indexed": sorted({*loaded, *(earlier or {}).get("indexed", ())})}


def _withheld(message: Message) -> Message:
    """Prompts, replies and code too, since they quote results."""
    if isinstance(message, AssistantMessage):
        calls = tuple(replace(call, arguments="{}") for call in message.tool_calls)
        return AssistantMessage("" if calls else UNTIL_INDEXED, tool_calls=calls)
    return replace(message, text=UNTIL_INDEXED, images=())
