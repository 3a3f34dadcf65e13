"""The three notebook tools for one notebook, and how `%agent undo` takes back what they did."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core.errors import ToolError
from ...core.tools import Tool
from ...workspace.variables import CHANGED_SINCE, Undone
from ..comms import Page
from .document import Refusal, Requests
from .editing import CellChange, edit_tool
from .reading import Exposure, SeenCells, read_tool
from .running_cells import RunCells, run_tool
from .stored import StoredSessions

if TYPE_CHECKING:
    from ...agent import Agent


class NotebookTools:
    """They last for a conversation, since they know what it has read."""

    def __init__(
        self, agent: Agent, shell: Any, requests: Requests, stored: StoredSessions, page: Page
    ) -> None:
        self._agent, self._conversation, self._page = agent, agent.conversation, page
        self._ask, self._seen = partial(requests.ask, page), SeenCells()
        exposure = Exposure(stored.any_shielded)
        self.tools: list[Tool] = [
            read_tool(self._ask, self._seen, exposure, agent.guard),
            edit_tool(self._ask, self._seen, self._changed),
        ]
        self.run_cells = RunCells(partial(requests.tell, page), requests.channel)
        for python in agent.toolbox.python:
            if python.name == "RunPython":
                self.tools.append(run_tool(python, shell, self._ask, self.run_cells, self._seen, self._ran))

    def is_for(self, page: Page) -> bool:
        return page.notebook == self._page.notebook and self._conversation is self._agent.conversation

    def _changed(self, change: CellChange) -> None:
        async def put_back() -> None:
            try:
                await change.inverse.apply(self._ask, self._seen)
            except Refusal as refusal:
                if change.after or refusal.word != "missing":
                    raise
                # The cell that was above it has gone too.
                await replace(change.inverse, place=None).apply(self._ask, self._seen)

        self._on_undo(f"cell {change.name}", put_back, removes=change.before is None)

    def _ran(self, name: str, put_back: Callable[[], Awaitable[Any]]) -> None:
        self._on_undo(f"cell {name}", put_back, removes=False)

    def _on_undo(self, name: str, put_back: Callable[[], Awaitable[Any]], *, removes: bool) -> None:
        async def undo(undone: Undone) -> None:
            # A cell may have several changes, and the earliest has the last word.
            for names in (undone.restored, undone.removed):
                names[:] = [each for each in names if each != name]
            try:
                await put_back()
            except ToolError as error:
                undone.left[name] = CHANGED_SINCE if isinstance(error, Refusal) else "its page did not answer"
            else:
                undone.left.pop(name, None)
                (undone.removed if removes else undone.restored).append(name)

        if step := self._conversation.history.current:
            step.elsewhere.append(undo)
