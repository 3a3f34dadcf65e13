"""The one event loop that runs every turn, so that connections outlive a turn."""

import asyncio
import functools
import os
import threading
from contextlib import suppress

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
