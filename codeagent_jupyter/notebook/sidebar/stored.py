"""The project's stored sessions, as the panel lists them and the notebook tools consult them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ...core.text import brief
from ...sessions import catalog

if TYPE_CHECKING:
    from ...agent import Agent

MOST_LISTED = 50
_PROMPT_CHARACTERS = 80


class StoredSessions:
    """`notebook` is this kernel's, as sessions name it. It is empty if unknown."""

    def __init__(self, agent: Agent, notebook: str) -> None:
        self._agent, self._notebook = agent, notebook

    def listed(self) -> list[dict[str, Any]]:
        return [self._row(entry) for entry in self._entries() if not entry.problem][:MOST_LISTED]

    def resumable(self) -> dict[str, Any] | None:
        """The notebook's last session."""
        if not self._notebook:
            return None
        return next((self._row(entry) for entry in self._entries() if entry.notebook == self._notebook), None)

    def any_shielded(self) -> bool:
        """Whether one of this notebook's was. That of a notebook that is gone may be its, by an old name."""
        return any(
            catalog.was_shielded(entry)
            for entry in self._entries()
            if entry.id != self._agent.conversation.id
            and (
                self._notebook in ("", entry.notebook)
                or (entry.notebook and not os.path.exists(entry.notebook))
            )
        )

    def _entries(self) -> list[catalog.StoredSession]:
        return catalog.entries(self._agent.sessions_folder)

    def _row(self, entry: catalog.StoredSession) -> dict[str, Any]:
        return {
            "id": entry.id,
            "prompt": brief(self._agent.guard.redact(entry.prompt), _PROMPT_CHARACTERS),
            "notebook": os.path.basename(entry.notebook),
            "modified": entry.modified,
            "current": entry.id == self._agent.conversation.id,
        }
