"""Fires hooks for one conversation, and shows their warnings."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from ..core.events import Emit, Notice
from ..hooks.outcomes import HookResult
from ..hooks.registry import TurnHooks
from ..shield.screen import Screen

_PATIENCE_SECONDS = 0.2
_unfinished: set[asyncio.Task[object]] = set()


class Lifecycle:
    def __init__(self, hooks: TurnHooks, session_id: str, emit: Emit, screen: Screen) -> None:
        self._hooks = hooks
        self._session_id = session_id
        self._emit = emit
        self._screen = screen

    async def fire(self, event: str, **payload: Any) -> HookResult:
        payload["session_id"] = self._session_id
        outcome = await self._hooks.fire(event, payload, tool=payload.get("tool_name"))
        for warning in outcome.warnings:
            self._emit(Notice(warning, "warning"))
        if not (outcome.context or outcome.blocked):
            return outcome
        hearsay = self._screen.hearsay
        blocked = outcome.blocked and hearsay(outcome.blocked)
        return replace(outcome, context=hearsay(outcome.context), blocked=blocked)


async def outlasting_stop(firing: Coroutine[Any, Any, object], *, stopped: bool) -> None:
    """Fire closing hooks in a task of their own, so that Stop neither skips them nor waits for slow ones."""
    task = asyncio.create_task(firing)
    _unfinished.add(task)
    task.add_done_callback(_unfinished.discard)
    await asyncio.wait([task], timeout=_PATIENCE_SECONDS if stopped else None)
