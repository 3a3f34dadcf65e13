"""Keeps what undo brings back as protected as it was before the turn."""

from __future__ import annotations

from typing import Any

from ..core.events import StopReason
from ..core.tools import ApprovedCall, TurnObserver
from ..system.loop import on_caller
from ..workspace.history import Step
from .coverage import Coverage


class UndoFollower(TurnObserver):
    """It must come after the turn's `step` among the observers."""

    def __init__(self, coverage: Coverage, step: Step[Any]) -> None:
        self._coverage, self._step = coverage, step

    async def before_call(self, call: ApprovedCall) -> None:
        if (checkpoint := self._step.checkpoint) and not checkpoint.after_restore:
            flow = self._coverage.flow(self._step.workspace.namespace)
            checkpoint.after_restore = await on_caller(flow.checkpoint)

    async def ended(self, reason: StopReason) -> None:
        # Outside the project's listing a file is closed by its time alone, which undo would renew.
        self._step.close()
        written, files = self._coverage.written, self._step.changes.files
        gone = (path for path in files if not path.exists() and path.suffix != ".ipynb")
        written.note(*gone, *filter(written.holds, files))
