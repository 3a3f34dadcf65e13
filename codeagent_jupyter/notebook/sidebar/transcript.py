"""What the panel lists: the session's turns from every host, and among them the panel's own commands."""

from __future__ import annotations

import secrets
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ...sessions.session import Node, Session

KEPT_DISPLAYS = 50


@dataclass(eq=False)
class Entry:
    """With no `node`, it is a command or a turn that got no answer, and has its own `events`."""

    key: str
    prompt: str
    node: Node | None = None
    events: list[Any] = field(default_factory=list)


class Transcript:
    """`displays` are the latest outputs that only Jupyter can draw, by key. No session stores them."""

    def __init__(self) -> None:
        self.displays: deque[tuple[str, dict[str, Any]]] = deque(maxlen=KEPT_DISPLAYS)
        self._entries: list[Entry] = []
        self._session: Session | None = None

    def keys(self) -> list[str]:
        return [entry.key for entry in self._entries]

    def add(self, entry: Entry, session: Session, turns_before: int) -> None:
        """Add what the panel has just run. It is the session's latest turn, if the session gained one."""
        node = session.tree.head
        if session is self._session and node and node.id > turns_before:
            entry.node, entry.events = node, []
        self.follow(session, entry)

    def follow(self, session: Session, latest: Entry | None = None) -> None:
        """Catch up with what cells and commands did to the session."""
        if session is not self._session:
            self._session, self._entries = session, []
            self.displays.clear()
        branch = session.tree.branch
        on_branch = set(branch)
        self._entries = [entry for entry in self._entries if entry.node is None or entry.node in on_branch]
        listed = {entry.node for entry in [*self._entries, latest] if entry}
        self._entries += [
            Entry(secrets.token_hex(8), node.prompt, node) for node in branch if node not in listed
        ]
        self._entries += [latest] if latest else []

    def framing(self, entry: Entry) -> dict[str, Any]:
        """What is drawn around a turn's events."""
        return {
            "key": entry.key,
            "prompt": entry.prompt,
            "from_cell": bool(entry.node and entry.node.cell),
            "displays": [output for key, output in self.displays if key == entry.key],
        }

    def finished(self, keys: list[Any]) -> list[dict[str, Any]]:
        return [
            self.framing(entry) | {"events": entry.node.events if entry.node else entry.events}
            for entry in reversed(self._entries)
            if entry.key in keys
        ]
