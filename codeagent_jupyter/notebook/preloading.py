"""Imports and builds what the first turn needs while the kernel has nothing else to do.

It runs on the kernel's own thread, between cells. A thread of its own could meet the user's imports half
way, be forked with a lock held, or slow a running cell.
"""

from __future__ import annotations

import asyncio
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

# Longer than the gaps of Run All.
QUIET_SECONDS = 0.5
# If a turn has imported this, it has imported all else that it needs.
_LAST = "codeagent_jupyter.providers.transport"
# A cell that comes meanwhile waits for one of these at most.
MODULES = (
    "pydantic.main",
    "..wiring",
    "..agent",
    ".cell",
    "anywidget",
    ".live",
    "..render.saved",
    "aiohttp",
    "anyio._backends._asyncio",
    "genai_prices.data",
    "genai_prices.data_snapshot",
    "yaml",
    "regex",
)


def _import_sdk() -> None:
    """Only the one that the model needs: Anthropic's would keep a cell waiting for most of a second."""
    from ..config.kernel import attached
    from ..providers.connections import Connections

    if configuration := attached():
        import_module(Connections(configuration.project.home).sdk(configuration.peek()))


def _build_tools() -> None:
    """Their schemas, the list of plugins and Scratch's self-test are kept. No plugin is loaded."""
    from ..scratch.support import obstacle
    from ..tools.builtin import builtin_tools
    from ..tools.plugins import installed_plugins
    from ..tools.python.tools import python_tools
    from ..tools.query import query_tools
    from ..workspace.variables import Workspace

    unused = Workspace({})
    python_tools(unused)
    query_tools(unused)
    builtin_tools()
    installed_plugins()
    obstacle()


class Preloader:
    def __init__(self, events: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._events, self._loop = events, loop
        imports = [partial(import_module, name, __package__) for name in (*MODULES, _LAST)]
        self._left = deque[Callable[[], object]]([*imports[:-1], _import_sdk, _build_tools, imports[-1]])
        self._timer: asyncio.TimerHandle | None = None
        self._running = 0
        events.register("pre_execute", self._pause)
        events.register("post_execute", self._resume)
        self._after(QUIET_SECONDS)

    def _pause(self) -> None:
        self._running += 1

    def _resume(self) -> None:
        self._running = max(self._running - 1, 0)
        # A subshell has its own thread.
        self._loop.call_soon_threadsafe(self._after, QUIET_SECONDS)

    def _after(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        if self._left and _LAST not in sys.modules:
            self._timer = self._loop.call_later(seconds, self._step)
            return
        with suppress(ValueError):  # Cells that end together each bring it here.
            self._events.unregister("pre_execute", self._pause)
            self._events.unregister("post_execute", self._resume)

    def _step(self) -> None:
        if self._running:
            return
        with suppress(Exception):  # The turn that needs it will say what is wrong.
            self._left.popleft()()
        self._after(0.005)


def preload(shell: Any) -> None:
    """Where there is no kernel, there is no loop to be idle in."""
    loop = getattr(getattr(getattr(shell, "kernel", None), "io_loop", None), "asyncio_loop", None)
    if loop and threading.current_thread() is threading.main_thread():
        Preloader(shell.events, loop)
