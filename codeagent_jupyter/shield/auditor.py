"""Follows a shielded turn, and puts in the project's log what is protected and what the model is given."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import Any

from ..core.events import Emit, Notice, StopReason
from ..core.shield_policy import BOUNDARIES
from ..core.tools import ApprovedCall, Arguments, FinishedCall, TurnObserver
from .audit import AuditLog, LogRecord
from .cleaning import CHECKED_TOOLS
from .state import Shield
from .tables import ProtectedTable

MOST_CHARACTERS = 200_000


class Auditor(TurnObserver):
    """`showable` takes secrets and protected values out of a JSON value."""

    def __init__(
        self, shield: Shield, log: AuditLog, notebook: str, emit: Emit, showable: Callable[[Any], Any]
    ) -> None:
        self._shield = shield
        self._log = log
        self._notebook = os.path.basename(notebook)
        self._emit = emit
        self._showable = showable
        self._arguments: dict[str, Arguments] = {}

    async def note_scope(self) -> None:
        self._log.scope(await asyncio.to_thread(scope_of, self._shield))

    async def before_call(self, call: ApprovedCall) -> None:
        self._arguments[call.id] = call.arguments

    def after_call(self, call: FinishedCall) -> None:
        name, text = call.call.name, call.result.value
        if (more := len(text) - MOST_CHARACTERS) > 0:
            text = f"{text[:MOST_CHARACTERS]}\n[{more:,} more characters are not logged.]"
        arguments = self._arguments.pop(call.call.id, None)
        if name in CHECKED_TOOLS and call.status in ("ok", "error"):
            given = arguments or {"arguments": self._showable(call.call.arguments)}
            kind = "figures" if call.status == "ok" else "refusal"
            self._log.add(kind, tool=name, arguments=dict(given), text=text, notebook=self._notebook)
        elif call.released:
            by = "policy" if self._shield.policy.tools.get(name) == "exempt" else "user"
            self._log.add("release", tool=name, by=by, text=text)

    async def ended(self, reason: StopReason) -> None:
        await self.note_scope()
        if why := self._log.unsaved:
            text = f"The audit log, {self._log.path}, could not be written: {why}. Until it can be, "
            self._emit(Notice(f"{text}only this kernel can report what was released.", "warning"))


def scope_of(shield: Shield) -> LogRecord:
    """What is protected, and by which rules. It holds names and counts, and no values."""
    policy = shield.policy

    def named(text: str) -> str:
        return shield.scan(text).text  # A file can be named for a person.

    def described(table: ProtectedTable) -> LogRecord:
        return {
            "name": named(table.name),
            "rows": table.rows,
            "counting": table.counting,
            "person": "" if table.person in table.hidden else table.person,
            "columns": {named(n): cls for n, cls in table.columns.items() if n not in table.hidden},
        }

    rules = {key: getattr(policy, key) for key in ("strict", "k", "images", "reviewer", *BOUNDARIES)}
    rules |= {
        "protect": list(map(named, policy.protect)),
        "raw": [[named(table), *each] for table, columns in policy.raw.items() for each in columns.items()],
        "tools": dict(policy.tools),
        "patterns": [label for label, _ in policy.patterns],
    }
    return {"policy": rules, "tables": list(map(described, shield.registry.tables))}
