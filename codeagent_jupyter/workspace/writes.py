"""Two ways to learn which files some code writes.

Python's audit hook tells of a write before it happens, but not of one by compiled code or another process.
A listing of the project shows those too, but only afterwards, and not who made them.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

MOST_LISTED = 3_000
_MOST_SECONDS = 0.2
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EVENTS = frozenset({"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.truncate", "shutil.rmtree"})
_NOT_THE_USERS = frozenset(
    {"__pycache__", "node_modules", "site-packages", "dist-packages", "AppData", "Caches"}
)
_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")

# A file's size and time of change. A folder has None.
Stamp: TypeAlias = tuple[int, int]
_Entries: TypeAlias = dict[str, Stamp | None]
# Takes the event and its paths.
Listener: TypeAlias = Callable[[str, list[Path]], None]

_audits: list[WriteWatcher] = []
_installed = False


class WriteWatcher:
    """Until `stop`, tells the listener of what this thread, and any that starts later, is about to write."""

    def __init__(self, listener: Listener, *, every_thread: bool = False) -> None:
        global _installed
        self._listener = listener
        self._process, self._lock = os.getpid(), threading.RLock()
        # Those that are already at work are the user's, or ours.
        self._others = set(() if every_thread else threading.enumerate()) - {threading.current_thread()}
        if not _installed:  # Python has no way to remove it again.
            _installed = True
            sys.addaudithook(_hook)
        _audits.append(self)

    def stop(self) -> None:
        with self._lock:
            _audits.remove(self)

    def tell(self, event: str, arguments: tuple[Any, ...]) -> None:
        if os.getpid() != self._process or threading.current_thread() in self._others:
            return
        if event == "open" and not arguments[2] & _WRITING:
            return
        names = (
            arguments[:2] if event == "os.rename" else arguments[1:2] if event == "os.link" else arguments[:1]
        )
        if not isinstance(names[0], int):
            paths = [Path(os.fsdecode(name)).absolute() for name in names]
            # Opening goes through a link. The others act on the link itself.
            follows = event in ("open", "os.truncate")
            real = [each.resolve() if follows else each.parent.resolve() / each.name for each in paths]
            with self._lock:
                if self in _audits:
                    self._listener(event, real)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if _audits and event in _EVENTS:
        for audit in list(_audits):
            with suppress(Exception):  # Which would be raised in the code that writes.
                audit.tell(event, arguments)


def is_users_folder(name: str) -> bool:
    """Not a cache, an environment or a program's own."""
    return not name.startswith(".") and name not in _NOT_THE_USERS


class Listing:
    """The files in some folders and below them, nearest first. It is not `whole` if there were too many."""

    def __init__(self, roots: Iterable[Path], skipped: Path) -> None:
        self._skipped = skipped
        self._folders: dict[Path, _Entries] = {}
        waiting, left, deadline = deque(roots), MOST_LISTED, time.monotonic() + _MOST_SECONDS
        self.whole = True
        while waiting and left > 0 and time.monotonic() < deadline:
            if (folder := waiting.popleft()) in self._folders or folder == skipped:
                continue
            entries = _entries(folder, left)
            if len(entries) > left:
                self.whole, left = False, left // 2
            elif not any(name in entries for name in _ENVIRONMENT):
                self._folders[folder], left = entries, left - len(entries) - 1
                waiting += (folder / n for n, stamp in entries.items() if not stamp and is_users_folder(n))
        self.whole &= not waiting

    def knows(self, path: Path) -> bool:
        return path.parent in self._folders

    def stamp(self, path: Path) -> Stamp | None:
        return self._folders[path.parent].get(path.name)

    def differences(self) -> Iterator[tuple[Path, Stamp | None]]:
        """Each file that is new, changed or gone, with the stamp that it had."""
        new = []
        for folder, then in self._folders.items():
            now = _entries(folder, len(then) + MOST_LISTED)
            if len(now) > len(then) + MOST_LISTED:
                self.whole, now = False, now | {name: stamp_of(folder / name) for name in then if then[name]}
            for name in {**then, **now}:
                if then.get(name) != now.get(name):
                    yield folder / name, then.get(name)
                elif name not in then and is_users_folder(name):
                    new.append(folder / name)
        below = Listing(new, self._skipped)
        self.whole &= below.whole
        for folder, entries in below._folders.items():
            yield from ((folder / name, None) for name, stamp in entries.items() if stamp)


def stamp_of(path: Path) -> Stamp | None:
    """None if nothing is there."""
    try:
        status = path.lstat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def _entries(folder: Path, most: int) -> _Entries:
    """It stops at one more than `most`."""
    found: _Entries = {}
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                status = None if entry.is_dir(follow_symlinks=False) else entry.stat(follow_symlinks=False)
                found[entry.name] = status and (status.st_size, status.st_mtime_ns)
            if len(found) > most:
                break
    return found
