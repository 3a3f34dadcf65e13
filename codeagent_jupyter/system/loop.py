"""The one event loop that runs every turn, so that connections outlive a turn."""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_THREAD_NAME = "codeagent-turns"
_starting = threading.Lock()


@functools.cache
def _loop_of(_process_id: int) -> asyncio.AbstractEventLoop:
    # Jupyter picks the selector loop on Windows, which cannot run subprocesses.
    loop: asyncio.AbstractEventLoop = getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)()
    threading.Thread(target=_keep_running, args=(loop,), name=_THREAD_NAME, daemon=True).start()
    return loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    # asyncio ends the loop for these two, from any task that a tool starts, and every turn would then hang.
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def worker_loop() -> asyncio.AbstractEventLoop:
    """The loop of this process: a forked child does not inherit the thread."""
    with _starting:
        return _loop_of(os.getpid())


def on_worker() -> bool:
    """Whether this is the loop's own thread, where waiting for a turn would block it for good."""
    return threading.current_thread().name == _THREAD_NAME


async def uninterrupted(work: Awaitable[T]) -> T:
    """See `work` through, and give its outcome. A Stop that comes meanwhile lands on the next `await`.

    For a change that must be made whole or not at all, and that ends by itself in a short time.
    """
    task, stopped = asyncio.ensure_future(work), False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            stopped = True
    if stopped and (waiting := asyncio.current_task()):
        waiting.uncancel()
        waiting.cancel()
    return task.result()
