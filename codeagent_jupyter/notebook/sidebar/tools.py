"""The notebook tools of one conversation, and the documents that they work on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...core.events import Event
from ...core.tools import Tool
from ..comms import Channel, Page
from .cell_tools import AddCells, run_tool
from .document import Document
from .editing import OpenNotebook, edit_tool
from .reading import Exposure, read_tool
from .stored import StoredSessions

if TYPE_CHECKING:
    from ...agent import Agent


class NotebookTools:
    """One for a kernel. The tools last for a conversation, since they know what it has read."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._documents: list[Document] = []
        self._open: OpenNotebook | None = None
        self._tools: list[Tool] = []

    def for_turn(self, agent: Agent, stored: StoredSessions, page: Page) -> list[Tool]:
        if (document := self._document_of(page)) is None:
            self._documents.append(document := Document(self._channel, page))
        document.approver, last = None, self._open
        if last and last.conversation is agent.conversation and last.document.page.notebook == page.notebook:
            last.document, last.is_attended = document, True
            return self._tools
        notebook = self._open = OpenNotebook(agent.conversation, self._channel, document)
        notebook.is_attended = True

        async def ask(action: str, **fields: Any) -> Any:
            return await notebook.document.ask(action, **fields)

        read = read_tool(ask, notebook.seen, Exposure(stored.any_shielded), agent.guard)
        self._tools = [read, edit_tool(notebook)]
        if agent.toolbox.python:
            self._tools += [AddCells(notebook, self._channel.shell).tool(), run_tool(notebook)]
        return self._tools

    def end_turn(self) -> None:
        if self._open:
            self._open.is_attended = False

    @property
    def document(self) -> Document:
        """That of the latest `for_turn`."""
        assert self._open is not None
        return self._open.document

    def take(self, event: Event) -> Event:
        return self._open.runner.take(event) if self._open else event

    def receive(self, message: Mapping[str, Any], page: Page) -> None:
        if document := self._document_of(page):
            document.receive(message)

    def answered_in(self, page: Page) -> None:
        if self._open and page.notebook == (asker := self._open.document.page).notebook:
            self._open.document.approver = None if page.tab == asker.tab else page

    def _document_of(self, page: Page) -> Document | None:
        documents = [*self._documents, *([self._open.document] if self._open else [])]
        place = page.tab, page.notebook
        return next((each for each in documents[::-1] if (each.page.tab, each.page.notebook) == place), None)
