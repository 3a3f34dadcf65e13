"""Start one of our own programs, and wait for a lock, in ways that Stop can cut short."""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from ...system.processes import kill_group, supervised, until
from .folder import try_lock

POLL_SECONDS = 0.05


def spawn(
    module: str, arguments: list[str], log: Path, environ: Mapping[str, str], *, shared: bool = False
) -> subprocess.Popen[bytes]:
    """The process has its own group. It ends with this kernel, unless it is `shared` with others."""
    command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments]
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    with open(log, "wb", opener=partial(os.open, mode=0o600)) as file:
        process = subprocess.Popen(
            command if shared else supervised(command),
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            cwd=log.parent,
            env=environ,
            start_new_session=True,
            creationflags=flags,
        )
    threading.Thread(target=_reap, args=(process,), name=f"codeagent-{module}", daemon=True).start()
    return process


def _reap(process: subprocess.Popen[bytes]) -> None:
    process.wait()
    assert process.stdin
    process.stdin.close()


async def end(process: subprocess.Popen[bytes]) -> None:
    kill_group(process)
    await until(lambda: process.poll() is not None, 0.5)


@asynccontextmanager
async def locked(path: Path, waiting: Callable[[], None]) -> AsyncIterator[None]:
    """Hold a lock, calling `waiting` now and then while another process has it."""
    while (lock := try_lock(path)) is None:
        await asyncio.sleep(POLL_SECONDS)
        waiting()
    try:
        yield
    finally:
        lock.release()
