"""Imports what the first turn needs while the kernel has nothing else to do.

It runs on the kernel's own thread, between cells. A thread of its own could meet the user's imports half
way, be forked with a lock held, or slow a running cell.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from contextlib import suppress
from importlib import import_module
from typing import Any

# Longer than the gaps of Run All.
QUIET_SECONDS = 0.5
# A cell that comes meanwhile waits for one of these at most.
MODULES = (
    "pydantic.main",
    "..wiring",
    "..agent",
    ".cell",
    "anywidget",
    ".live",
    "..render.saved",
    "..providers.transport",
    "httpcore2",
    "anyio._backends._asyncio",
    "genai_prices.data",
    "genai_prices.data_snapshot",
    "yaml",
    "regex",
    "openai",
    "anthropic",
)


class Preloader:
    def __init__(self, events: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._events, self._loop = events, loop
        self._left = deque(MODULES)
        self._timer: asyncio.TimerHandle | None = None
        self._running = 0
        events.register("pre_execute", self._pause)
        events.register("post_execute", self._resume)
        self._after(QUIET_SECONDS)

    def _pause(self) -> None:
        self._running += 1

    def _resume(self) -> None:
        self._running = max(self._running - 1, 0)
        self._loop.call_soon_threadsafe(self._after, QUIET_SECONDS)  # A subshell has its own thread.

    def _after(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self._step)

    def _step(self) -> None:
        if self._running or not self._left:
            return
        with suppress(Exception):  # The turn that needs it will say what is wrong.
            import_module(self._left.popleft(), __package__)
        if self._left:
            self._after(0.005)
        else:
            self._events.unregister("pre_execute", self._pause)
            self._events.unregister("post_execute", self._resume)


def preload(shell: Any) -> None:
    """Where there is no kernel, there is no loop to be idle in."""
    loop = getattr(getattr(getattr(shell, "kernel", None), "io_loop", None), "asyncio_loop", None)
    if loop and threading.current_thread() is threading.main_thread():
        Preloader(shell.events, loop)
