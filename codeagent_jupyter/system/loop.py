"""A turn's two threads.

One event loop on a worker thread runs every turn, so that connections outlive a turn. The user's code, their
objects and `input()` belong on the thread that started the turn and waits for it: in a kernel, the main one.
"""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")

# A stream is read, and a page is sent its text, on one clock. Two clocks would add up their delays.
TICK_SECONDS = 0.085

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


def on_loop(function: Callable[[], T]) -> T:
    """Call `function` on the worker's loop, from another thread, and wait for it."""

    async def call() -> T:
        return function()

    return asyncio.run_coroutine_threadsafe(call(), worker_loop()).result()


def next_tick(now: float) -> float:
    """In the loop's time."""
    return (now // TICK_SECONDS + 1) * TICK_SECONDS


def on_worker() -> bool:
    """Whether this is the loop's own thread, where waiting for a turn would block it for good."""
    return threading.current_thread().name == _THREAD_NAME


async def uninterrupted(work: Awaitable[T], grace: float | None = None) -> T:
    """See `work` through, and give its outcome. A Stop that comes meanwhile lands on the next `await`.

    For a change that must be made whole or not at all. One that waits for another program is given up
    `grace` seconds after Stop.
    """
    task, stopped = asyncio.ensure_future(work), False
    while not task.done():
        try:
            await asyncio.wait([task], timeout=grace if stopped else None)
            task.cancel()
        except asyncio.CancelledError:
            stopped = True
    if stopped and (waiting := asyncio.current_task()):
        waiting.uncancel()
        waiting.cancel()
    return task.result()


class Caller(Protocol):
    async def call(self, function: Callable[[], T]) -> T: ...


CALLER: ContextVar[Caller | None] = ContextVar("codeagent_caller", default=None)


async def on_caller(function: Callable[[], T]) -> T:
    """Run `function` on the thread that started the turn, or right here outside a turn.

    Stop raises KeyboardInterrupt inside the function. Whether it then returns or raises, the awaiting
    task is cancelled, once the function is over.
    """
    caller = CALLER.get()
    return await caller.call(function) if caller else function()
