"""Runs an engine's work off the event loop, and cancels it in the engine at Stop or at the time limit."""

from __future__ import annotations

import asyncio
import atexit
import signal
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

from ..core.errors import ToolError
from ..system.loop import on_caller

T = TypeVar("T")

SECONDS = 120.0
_PATIENCE_SECONDS = 2.0
_REPEAT_SECONDS = 0.1
_THREAD_NAME = "codeagent-query"

# One query at a time: two cannot share a connection, and the memory limit is for all of them.
_queues: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = weakref.WeakKeyDictionary()


class Cancellation:
    """Carries a request to stop, from any thread, to the engine that is open."""

    def __init__(self) -> None:
        self._requested = False
        self._lock = threading.Lock()
        self._cancel: Callable[[], None] | None = None

    def request(self) -> None:
        if not self._requested:
            self._requested = True
            threading.Thread(target=self._insist, name="codeagent-query-stop", daemon=True).start()

    @contextmanager
    def by(self, cancel: Callable[[], None]) -> Iterator[None]:
        """`cancel` is called only inside this block, so that it cannot hit the clean-up that follows."""
        self._cancel = cancel
        try:
            if self._requested:
                raise ToolError("The query was stopped.")
            yield
        finally:
            with self._lock:
                self._cancel = None

    def _insist(self) -> None:
        """Again and again, since an engine forgets a request that comes between two statements."""
        while True:
            with self._lock, suppress(Exception):
                if self._cancel is None:
                    return
                self._cancel()
            time.sleep(_REPEAT_SECONDS)


async def stoppable(work: Callable[[Cancellation], T], *, bound_to_caller: bool) -> T:
    """`bound_to_caller` is for a connection that only works on the thread that made it."""
    cancellation = Cancellation()

    def on_callers_thread() -> T:
        is_main = threading.current_thread() is threading.main_thread()
        with _interrupt_as(cancellation.request) if is_main else nullcontext():
            return work(cancellation)

    async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        running: asyncio.Future[T]
        if bound_to_caller:
            running = asyncio.ensure_future(on_caller(on_callers_thread))
        else:
            running = asyncio.wrap_future(on_new_thread(lambda: work(cancellation)))
        running.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([running], timeout=SECONDS)
            if running.done():
                return running.result()
            raise ToolError(
                f"The query was stopped at the limit of {SECONDS:g} seconds. Filter it, or use a sample."
            )
        finally:
            if not running.done():
                cancellation.request()
                await asyncio.wait([running], timeout=_PATIENCE_SECONDS)


def on_new_thread(work: Callable[[], T]) -> Future[T]:
    """A daemon, so that a server which never answers cannot keep Python from exiting."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:  # A panic in polars, or sys.exit in a lazy frame's function.
            outcome.set_exception(ToolError(f"{type(error).__name__}: {error}"))

    threading.Thread(target=run, name=_THREAD_NAME, daemon=True).start()
    return outcome


@atexit.register
def _let_threads_end() -> None:
    """One may still be freeing a connection, and Python aborts if it exits with a thread inside DuckDB."""
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME:
            thread.join(_PATIENCE_SECONDS)


@contextmanager
def _interrupt_as(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` at Ctrl-C, and deliver the interrupt only after the block has cleaned up.

    Python runs no signal handler while the main thread is inside SQLite, but it does write to a wake-up
    socket, which another thread can read.
    """
    interrupts: list[int] = []
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def watch() -> None:
        with reader:
            while signals := reader.recv(64):
                if signal.SIGINT in signals:
                    stop()

    handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    previous = signal.set_wakeup_fd(writer.fileno())
    try:
        threading.Thread(target=watch, name="codeagent-query-watch", daemon=True).start()
        yield
    finally:
        signal.set_wakeup_fd(previous)
        writer.close()
        signal.signal(signal.SIGINT, signal.SIG_DFL if handler is None else handler)
        if interrupts:
            signal.raise_signal(signal.SIGINT)
