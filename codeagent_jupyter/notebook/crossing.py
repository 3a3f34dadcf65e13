"""Between the thread that runs cells, the one that takes clicks, and the turn's loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ..core.result import TurnResult
from ..system.loop import worker_loop

if TYPE_CHECKING:
    from ..turn.running import RunningTurn

T = TypeVar("T")


def on_loop(function: Callable[[], T]) -> T:
    async def call() -> T:
        return function()

    return asyncio.run_coroutine_threadsafe(call(), worker_loop()).result()


class Stopper:
    """Stop can be pressed on any thread, and before there is a turn to stop."""

    def __init__(self) -> None:
        self.pressed = False
        self._running: RunningTurn | None = None

    def press(self) -> None:
        self.pressed = True
        if self._running:
            self._running.stop()

    def wait(self, running: RunningTurn) -> TurnResult:
        self._running = running
        if self.pressed:
            running.stop()
        return running.wait()
