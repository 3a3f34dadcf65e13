"""Join a model's server, starting it if no kernel has."""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
import secrets
import socket
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

from ...core.errors import ProviderError
from ...core.events import Status
from ...core.host import Host
from ...system.files import read_json
from .folder import Folder, is_locked, try_lock
from .processes import POLL_SECONDS, end, locked, spawn

_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_COMPLAINT = re.compile(r"^(?:[\d.]+ E (?:[\w ]+: )?|(?=\w+Error: ))(.+)", re.MULTILINE)

# Held until this process ends.
_leases: dict[Folder, BaseFileLock] = {}


async def join(model: Path, window: int, home: Path, host: Host) -> dict[str, Any]:
    """The running server's `url`, `key` and `window`."""
    folder = _folder(model, window, home)

    @cache
    def announce() -> None:
        host.emit(Status(f"Loading {model.stem}"))

    async with locked(folder.join_lock, announce):
        _lease(folder)
        # With no state yet, it is still loading for a kernel that has since died.
        while is_locked(folder.alive):
            if state := read_json(folder.state):
                return state
            announce()
            await asyncio.sleep(POLL_SECONDS)
        announce()
        return await _start(folder, model, window)


def _folder(model: Path, window: int, home: Path) -> Folder:
    # The machine's name is part of it, because a cluster's nodes share one home folder.
    facts = model.stat()
    identity = (socket.gethostname(), model.resolve(), facts.st_size, facts.st_mtime_ns, window)
    folder = Folder(home.absolute() / "local" / hashlib.sha256(repr(identity).encode()).hexdigest()[:16])
    for path in (home, folder.path.parent, folder.path, folder.users):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _lease(folder: Folder) -> None:
    if folder not in _leases or not os.path.exists(_leases[folder].lock_file):
        lease = try_lock(folder.users / f"{os.getpid()}-{secrets.token_hex(4)}.lock")
        assert lease
        _leases[folder] = lease


async def _start(folder: Folder, model: Path, window: int) -> dict[str, Any]:
    folder.state.unlink(missing_ok=True)
    environ = {name: value for name, value in os.environ.items() if not _SECRET.search(name)}
    process = spawn("server", [str(folder.path), str(model), str(window)], folder.log, environ, shared=True)
    try:
        while not (state := read_json(folder.state)):
            if process.returncode is not None and not is_locked(folder.alive):
                cause = _cause(folder.log.read_text("utf-8", "replace"), process.returncode)
                raise ProviderError(f"{model.name} could not be loaded: {cause}. The log is {folder.log}.")
            await asyncio.sleep(POLL_SECONDS)
    except BaseException:
        await end(process)
        raise
    return state


def _cause(log: str, status: int) -> str:
    if status == -9 or "failed to allocate" in log:
        return "memory seems to have run out. Try a smaller model, or lower `max_context_tokens`"
    if status == -4:
        return "this processor lacks instructions that the xllamacpp wheel needs"
    complaint = _COMPLAINT.search(log)
    return complaint[1].strip().rstrip(".")[:300] if complaint else f"the server ended with status {status}"
