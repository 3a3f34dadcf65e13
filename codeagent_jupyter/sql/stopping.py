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
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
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
_running: set[Cancellation] = set()
_current: ContextVar[Cancellation] = ContextVar("codeagent_cancellation")

KEPT_OPEN = ExitStack()
"""What queries share. It is closed at exit, once none of them runs."""


class Cancellation:
    """Carries a request to stop, from any thread, to the engine that is open."""

    def __init__(self) -> None:
        self.reads_frames = False
        self.requested = False
        self._lock = threading.Lock()
        self._cancel: Callable[[], None] | None = None

    @staticmethod
    def current() -> Cancellation:
        """That of the query which this thread is running, for a second engine that it opens."""
        return _current.get(None) or Cancellation()

    def request(self) -> None:
        if not self.requested:
            self.requested = True
            threading.Thread(target=self._insist, name="codeagent-query-stop", daemon=True).start()

    def stop_once(self) -> bool:
        """Whether an engine is open. It forgets a request that comes between two statements."""
        self.requested = True
        with self._lock, suppress(Exception):
            if self._cancel is None:
                return False
            self._cancel()
        return True

    @contextmanager
    def by(self, cancel: Callable[[], None]) -> Iterator[None]:
        """`cancel` is called only inside this block, so that it cannot hit the clean-up that follows."""
        outer, self._cancel = self._cancel, cancel
        try:
            if self.requested:
                raise ToolError("The query was stopped.")
            yield
        finally:
            with self._lock:
                self._cancel = outer

    def _insist(self) -> None:
        while self.stop_once():
            time.sleep(_REPEAT_SECONDS)


async def stoppable(work: Callable[[Cancellation], T], *, bound_to_caller: bool) -> T:
    """`bound_to_caller` is for a connection that only works on the thread that made it."""
    cancellation = Cancellation()
    run = partial(_run, work, cancellation)
    async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        running: asyncio.Future[T]
        if bound_to_caller:
            running = asyncio.ensure_future(on_caller(run))
        else:
            running = asyncio.wrap_future(on_new_thread(run))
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


def stoppable_here(work: Callable[[Cancellation], T], seconds: float) -> T:
    """Outside a turn. It blocks this thread."""
    timer = threading.Timer(seconds, (cancellation := Cancellation()).request)
    timer.start()
    try:
        return _run(work, cancellation)
    except ToolError:
        if cancellation.requested:
            raise ToolError(f"That takes over {seconds:g} seconds. Ask for a query with ORDER BY.") from None
        raise
    finally:
        timer.cancel()


def _run(work: Callable[[Cancellation], T], cancellation: Cancellation) -> T:
    is_main = threading.current_thread() is threading.main_thread()
    token = _current.set(cancellation)
    _running.add(cancellation)
    try:
        with _interrupt_as(cancellation.request) if is_main else nullcontext():
            return work(cancellation)
    finally:
        _running.discard(cancellation)
        _current.reset(token)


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
def _end_queries() -> None:
    """Python hangs or aborts if it exits with a thread inside DuckDB. No thread can be started by now."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while threads := [each for each in threading.enumerate() if each.name == _THREAD_NAME]:
        if time.monotonic() > deadline:
            if not any(each.reads_frames for each in list(_running)):
                return
            # It is inside a lazy frame's own function. That may yet return, and Ctrl-C ends the process.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        with suppress(KeyboardInterrupt):
            for cancellation in list(_running):
                cancellation.stop_once()
            threads[0].join(_REPEAT_SECONDS)
    KEPT_OPEN.close()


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
