"""The files through which kernels and one server find each other.

Whether a process is alive is told by a lock that it holds. The system frees that however the process
ends, which a process id cannot promise.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def join_lock(self) -> Path:
        """Locked by whoever is joining, starting or stopping the server."""
        return self.path / "door.lock"

    @property
    def alive(self) -> Path:
        """Locked by the server."""
        return self.path / "alive.lock"

    @property
    def users(self) -> Path:
        """Holds one locked file for each process that has used the server."""
        return self.path / "users"

    @property
    def state(self) -> Path:
        """The server's address and key, once it is ready."""
        return self.path / "state.json"

    @property
    def log(self) -> Path:
        return self.path / "server.log"


def try_lock(path: Path) -> BaseFileLock | None:
    lock = FileLock(path, mode=0o600, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def is_locked(path: Path) -> bool:
    lock = try_lock(path)
    if lock:
        lock.release()
    return lock is None
