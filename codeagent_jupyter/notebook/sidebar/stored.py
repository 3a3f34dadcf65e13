"""The project's stored sessions, as the panel lists them and the notebook tools consult them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ...core.host import NOWHERE
from ...core.text import brief
from ...sessions import catalog
from ...sessions.notebooks import sessions_of

if TYPE_CHECKING:
    from ...agent import Agent

MOST_LISTED = 50
_PROMPT_CHARACTERS = 80


class StoredSessions:
    """`origin` is the notebook that was last heard from."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self.origin = agent, NOWHERE

    def listed(self) -> list[dict[str, Any]]:
        return [self._row(entry) for entry in self._entries() if not entry.problem][:MOST_LISTED]

    def resumable(self) -> dict[str, Any] | None:
        """The notebook's last session, until this kernel has had a turn or chosen a conversation."""
        agent = self._agent
        if not (self.origin.notebook and agent.offers_resume) or agent.conversation.session.tree.head:
            return None
        return next((self._row(entry) for entry in self._own() if not entry.problem), None)

    def any_shielded(self) -> bool:
        """Whether one of this notebook's was. That of a notebook that is gone may be its, by an old name."""
        by_name = [
            entry
            for entry in self._entries()
            if entry.id != self._agent.conversation.id
            and (
                self.origin.notebook == entry.notebook
                or (entry.notebook and not os.path.exists(entry.notebook))
            )
        ]
        return any(map(catalog.was_shielded, [*by_name, *self._own()]))

    def _own(self) -> list[catalog.StoredSession]:
        return sessions_of(self._agent.sessions_folder, self.origin, self._agent.conversation.id)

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
