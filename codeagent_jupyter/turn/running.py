"""A turn in flight: it runs on the worker loop while the thread that started it serves its jobs."""

from __future__ import annotations

import _thread
import asyncio
import os
import queue
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from ..core.events import Stopping
from ..core.result import TurnResult
from ..system.loop import CALLER, worker_loop
from .reporter import SUBAGENT, Reporter

T = TypeVar("T")

_PATIENCE_SECONDS = 0.3
# A signal ends a wait at once, but not on Windows, nor if the system gives it to another thread.
_WAKE_SECONDS = 0.1 if sys.platform == "win32" else 1.0


@dataclass(frozen=True)
class Job:
    """Work for the thread that started the turn.

    `outcome` gets a value and an exception, since a future cannot carry every kind of exception.
    """

    function: Callable[[], Any]
    context: Context = field(default_factory=copy_context)
    outcome: Future[tuple[Any, BaseException | None]] = field(default_factory=Future)


class RunningTurn:
    """Starts `work` at once. Jobs, then None at the end, go to `deliver`, or by default to `wait`."""

    def __init__(
        self,
        work: Callable[[Reporter], Awaitable[None]],
        reporter: Reporter,
        deliver: Callable[[Job | None], None] | None = None,
    ) -> None:
        self.result: Future[TurnResult] = Future()
        self._reporter = reporter
        self._inbox: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._deliver = deliver or self._inbox.put
        self._working = False
        self._job_thread: threading.Thread | None = None
        self._loop = worker_loop()
        self._loop.call_soon_threadsafe(self._begin, work, context=copy_context())

    def wait(self) -> TurnResult:
        """Block until the turn ends, running its jobs. An interrupt stops the turn, and is not raised."""
        with on_interrupt(self._interrupted):
            while not self.result.done():
                with suppress(queue.Empty):
                    if job := self._inbox.get(timeout=_WAKE_SECONDS):
                        self.serve(job)
        return self.result.result()

    def stop(self) -> None:
        """End the turn, from any thread."""
        self._request_stop()
        if self._job_thread is threading.main_thread():
            interrupt_main_thread()

    def serve(self, job: Job) -> None:
        """Run a job on this thread, unless the turn was stopped first."""
        if not job.outcome.set_running_or_notify_cancel():
            return
        outcome: tuple[Any, BaseException | None] = (None, None)
        with on_interrupt(self._interrupted):
            try:
                try:
                    self._job_thread = threading.current_thread()
                    if not self._reporter.stopped:
                        outcome = (job.context.run(job.function), None)
                finally:
                    self._job_thread = None
            except KeyboardInterrupt:
                self._job_thread = None
                self._request_stop()
            except BaseException as error:
                outcome = (None, error)
            job.outcome.set_result(outcome)

    async def call(self, function: Callable[[], T]) -> T:
        job = Job(function)
        self._deliver(job)
        over = asyncio.wrap_future(job.outcome)
        try:
            value, error = await asyncio.shield(over)
        except asyncio.CancelledError:
            if self._reporter.stopped and not job.outcome.cancel():
                await asyncio.wait([over], timeout=_PATIENCE_SECONDS)
                if not over.done():
                    self._reporter.emit(Stopping())
                    await asyncio.wait([over])
            job.outcome.cancel()
            raise
        if self._reporter.stopped:
            raise asyncio.CancelledError
        if error is not None:
            raise error
        return cast(T, value)

    def _interrupted(self) -> None:
        self._request_stop()
        if self._job_thread is threading.main_thread():
            raise KeyboardInterrupt

    def _request_stop(self) -> None:
        if not self._reporter.stopped:
            self._reporter.stop()
            self._loop.call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._working:
            self._task.cancel()

    def _begin(self, work: Callable[[Reporter], Awaitable[None]]) -> None:
        CALLER.set(self)
        SUBAGENT.set(None)  # A subagent's code may have started this turn.
        self._task = self._loop.create_task(self._run(work))

    async def _run(self, work: Callable[[Reporter], Awaitable[None]]) -> None:
        try:
            self._working = True
            self._reporter.check_not_stopped()
            await work(self._reporter)
        except BaseException as error:
            self._reporter.fail(error)
        self._working = False
        try:
            self._reporter.end()
        finally:
            self.result.set_result(self._reporter.result())
            self._deliver(None)


@contextmanager
def on_interrupt(handle: Callable[[], None]) -> Iterator[None]:
    """Call `handle` for Ctrl-C or Jupyter's Stop. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL if previous is None else previous)


def interrupt_main_thread() -> None:
    """Do what Jupyter's Stop does."""
    if sys.platform == "win32":
        _thread.interrupt_main()
    elif "JPY_PARENT_PID" in os.environ and os.getpgrp() == os.getpid():
        # The whole group, because `os.system` only returns once its child is interrupted.
        os.killpg(os.getpid(), signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
