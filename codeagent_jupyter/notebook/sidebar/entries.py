"""What the panel lists: the session's turns from every host, its own commands, and the turn that it runs."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from typing import Any

from ...core.events import Event, Question, ToolFinished
from ...core.host import Answer
from ...core.transcript import Transcript
from ...sessions.session import Session, to_record
from ...sessions.tree import Node
from ..comms import Channel, Work
from ..feed import Feed


@dataclass(eq=False)
class PanelEntry:
    """With no `node`, it is a command or a turn that got no answer, and has its own `events`."""

    key: str
    prompt: str
    node: Node | None = None
    events: list[Any] = field(default_factory=list)


class Entries:
    def __init__(self) -> None:
        self._listed: list[PanelEntry] = []
        self._session: Session | None = None

    def keys(self) -> list[str]:
        return [entry.key for entry in self._listed]

    def numbers(self) -> dict[str, int]:
        """By key, each turn's number, as commands take it."""
        turns = (entry for entry in self._listed if entry.node)
        return {entry.key: at for at, entry in enumerate(turns, 1)}

    def add(self, entry: PanelEntry, transcript: Transcript, session: Session, turns_before: int) -> None:
        """Add what the panel has just run. It is the session's latest turn, if the session gained one."""
        node = session.tree.head
        if session is self._session and node and node.id > turns_before:
            entry.node = node
        else:
            entry.events = list(map(to_record, transcript.settled))
        self.follow(session, session.tree.order.turns, entry)

    def follow(self, session: Session, turns: list[Node], latest: PanelEntry | None = None) -> None:
        """Catch up with what cells and commands did to the session."""
        if session is not self._session:
            self._session, self._listed = session, []
        staying = set(turns)
        self._listed = [entry for entry in self._listed if entry.node is None or entry.node in staying]
        listed = {entry.node for entry in [*self._listed, latest] if entry}
        self._listed += [
            PanelEntry(secrets.token_hex(8), node.prompt, node) for node in turns if node not in listed
        ]
        self._listed += [latest] if latest else []
        # Commands stay where they are, and the turns take the page's order among them.
        by_node = {entry.node: entry for entry in self._listed}
        in_order = (by_node[node] for node in turns)
        self._listed = [next(in_order) if entry.node in staying else entry for entry in self._listed]

    def framing(self, entry: PanelEntry) -> dict[str, Any]:
        """What is drawn around a turn's events."""
        return {
            "key": entry.key,
            "prompt": entry.prompt,
            "from_cell": bool(entry.node and entry.node.cell),
        }

    def finished(self, keys: list[Any]) -> list[dict[str, Any]]:
        return [
            self.framing(entry) | {"events": entry.node.events if entry.node else entry.events}
            for entry in reversed(self._listed)
            if entry.key in keys
        ]


class PanelHost:
    """It never uses `input()`, which would keep Lab from running cells. Use on the turn's loop."""

    def __init__(self, channel: Channel, entry: PanelEntry, entries: Entries, *, interactive: bool) -> None:
        self.entry = entry
        self.interactive = interactive
        self.feed = Feed(self._send)
        self.work = Work(channel, channel.shell.get_parent())
        self._channel, self._entries = channel, entries

    def emit(self, event: Event) -> None:
        self.feed.add(event)
        if isinstance(event, ToolFinished) and event.held:
            from ..withheld import mark_widgets

            mark_widgets(event)

    async def answer(self, question: Question) -> Answer | None:
        with self.work.asking(question):
            return await self.feed.ask(question)

    def _send(self, batch: dict[str, Any]) -> None:
        whole = self._entries.framing(self.entry) if batch["type"] == "state" else {"key": self.entry.key}
        self._channel.send("live", **whole, batch=batch)
