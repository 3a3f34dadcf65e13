"""Answers the pages: the conversation, completions, and the clicks in a running turn."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...agent import Agent, current_agent
from ...core.errors import AgentError
from ...core.events import Event, ToolFinished
from ...core.host import Origin
from ...system.loop import on_loop, worker_loop
from ...turn.conversation import cells_of
from ..comms import Channel, Page
from . import facts
from .entries import Entries, PanelEntry, PanelHost
from .mentions import suggestions
from .stored import StoredSessions
from .tools import NotebookTools
from .uploads import Uploads


class Panel:
    """One for a kernel, shared by every page on it. Its state belongs to the turn's loop."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.uploads = Uploads()
        self._entries = Entries()
        self._made: Agent | None = None
        self._tools = NotebookTools(channel)
        self._host: PanelHost | None = None
        self._stop: Callable[[], None] | None = None
        self._turns_before = 0
        self._commands: list[dict[str, Any]] = []
        self._in_turn = False
        channel.followed = True

    def agent(self) -> Agent:
        """Call on the thread that runs cells."""
        self._made = current_agent()
        return self._made

    def receive(self, message: dict[str, Any], page: Page) -> None:
        """Called on the thread that delivers messages. Stop does not wait for the turn's loop."""
        if message.get("type") == "stop":
            if stop := self._stop:
                stop()
            return
        if threading.current_thread() is threading.main_thread():
            self.agent()
            if message.get("type") == "outline" and not self._in_turn:
                self._leave_if_replaced(self.channel.notebook(page.client))
        worker_loop().call_soon_threadsafe(self._handle, message, page)

    @contextmanager
    def attending(self, page: Page) -> Iterator[Callable[[Event], Event]]:
        """Around a turn or command that Lab sent, from the panel or a cell: it has the notebook tools."""
        agent = self.agent()
        self._in_turn, self._stored.origin = True, self.channel.notebook(page.client)
        agent.toolbox.from_host = self._tools.for_turn(agent, self._stored, page) if page.notebook else []
        agent.change_page = self._tools.document.change if page.notebook else None
        agent.withheld_card = self._withheld_card
        try:
            yield self._tools.take
        finally:
            agent.toolbox.from_host, agent.change_page, agent.withheld_card = [], None, None
            self._tools.end_turn()
            self._in_turn = False
            if self._host is None:
                on_loop(self._send_state)

    def begin(self, key: str, prompt: str, stop: Callable[[], None], *, interactive: bool) -> PanelHost:
        self._list_turns()
        self._turns_before = len(self._agent.conversation.session.tree.nodes)
        self._agent.guard.refresh()
        entry = PanelEntry(key, self._agent.guard.redact(prompt))
        self._host, self._stop = (
            PanelHost(self.channel, entry, self._entries, interactive=interactive),
            stop,
        )
        self._send_state()
        self._host.feed.send_state()
        self._host.work.begin()
        return self._host

    def end(self) -> None:
        host, self._host, self._stop = self._host, None, None
        if host:
            host.feed.flush()
            host.work.end()
            self._entries.add(
                host.entry, host.feed.transcript, self._agent.conversation.session, self._turns_before
            )
        self._send_state()

    @property
    def _agent(self) -> Agent:
        assert self._made is not None
        return self._made

    @functools.cached_property
    def _stored(self) -> StoredSessions:
        return StoredSessions(self._agent)

    def _withheld_card(
        self, event: ToolFinished, outputs: Callable[[ToolFinished], list[dict[str, Any]]]
    ) -> dict[str, Any]:
        from ..withheld import cell_output

        key, output = cell_output(event, outputs)
        self.channel.send_withheld([key])
        return output

    def _leave_if_replaced(self, origin: Origin) -> None:
        """Jupyter gives a new notebook the kernel of a closed one that had its name."""
        from ...sessions.notebooks import is_replaced

        if (session := self._agent.conversation.session.path) and is_replaced(session, origin):
            with suppress(AgentError):  # A failing SessionEnd hook does not keep the conversation.
                self._agent.command("new")
            self._agent.offers_resume = True

    def _list_turns(self) -> None:
        conversation = self._agent.conversation
        self._entries.follow(conversation.session, conversation.turns(self._stored.origin))

    def _send_known(self) -> None:
        """Tell each notebook which cells' turns the model has, and which have left this conversation."""
        conversation, tree = self._agent.conversation, self._agent.conversation.session.tree
        notebooks = {each.outline.session: each for each in self.channel.notebooks.values() if each.outline}
        for notebook, origin in notebooks.items():
            known = cells_of([turn for turn in tree.order.turns if turn.messages], origin).values()
            left = cells_of([turn for turn in tree.nodes.values() if turn.answered], origin).values()
            offered = bool(conversation.session.follows and not conversation.resumed) or (
                origin is self._stored.origin and self._stored.resumable() is not None
            )
            self.channel.send("known", notebook=notebook, cells=[*known], left=[*{*left}], offered=offered)

    def _handle(self, message: dict[str, Any], page: Page) -> None:
        if self._made is None:
            # The first cell's turn is still starting. The state is sent when it ends.
            return
        if not self._in_turn:
            self._stored.origin = self.channel.notebook(page.client)
        match message:
            case {"type": "outline"} if not (self._in_turn or self._host):
                self._agent.conversation.note_notebook(self._stored.origin)
                if message.get("ask") is True:
                    self._send_state()
            case {"type": "hello"}:
                self._send_state()
                if self._host:
                    self._host.feed.send_state()
            case {"type": "sync"} if self._host:
                self._host.feed.send_state()
            case {"type": "answer"} if self._host:
                self._tools.answered_in(page)
                self._host.feed.take_answer(message)
            case {"type": "fetch", "keys": list(keys)}:
                self.channel.send("turns", turns=self._entries.finished(keys))
            case {"type": "sessions"}:
                self.channel.send("sessions", sessions=self._stored.listed())
            case {"type": "mentions", "prefix": str(prefix)}:
                self.channel.send("mentions", prefix=prefix, items=suggestions(prefix, self.channel.shell))
            case {"type": "upload", "id": str(upload), "data": str(piece)}:
                self.uploads.add(upload, piece)
            case {"type": "reply" | "catch-up" | "saved"}:
                self._tools.receive(message, page)

    def _send_state(self) -> None:
        if not (self._in_turn or self._host):
            self._send_known()
        if not self.channel.watched:
            return
        agent = self._agent
        if not (self._in_turn or self._host):
            # A turn that is under way is in the session already, with half of its events.
            self._list_turns()
        if not (self._commands and (self._in_turn or self._host)):  # It reads every skill.
            self._commands = facts.commands(agent)
        self.channel.send(
            "state",
            facts=facts.header(agent),
            commands=self._commands,
            keys=self._entries.keys(),
            numbers=self._entries.numbers(),
            running=self._host.entry.key if self._host else None,
            resumable=self._stored.resumable(),
        )


@functools.cache
def panel_of(channel: Channel) -> Panel:
    return Panel(channel)
