"""Two ways to learn which files some code writes.

While the code runs, Python's functions that write announce it first. An audit hook would do the same, but can
never be removed, and halves the speed of `copy.deepcopy`. Neither hears of compiled code or another process.
A listing of the project shows their writes too, but only afterwards, and not who made them.
"""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, TypeAlias

MOST_LISTED = 3_000
_MOST_SECONDS = 0.2
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NOT_THE_USERS = frozenset(
    {"__pycache__", "node_modules", "site-packages", "dist-packages", "AppData", "Caches"}
)
_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")

# A file's size and time of change. A folder has None.
Stamp: TypeAlias = tuple[int, int]
_Entries: TypeAlias = dict[str, Stamp | None]
# Takes the event and its paths.
Listener: TypeAlias = Callable[[str, list[Path]], None]

_watchers: list[WriteWatcher] = []
_replacing = threading.Lock()


class _Announcing:
    """Stands in for a function that writes. `names` gives the paths that a call of it is about to write."""

    def __init__(self, event: str, names: Callable[..., list[Any]], function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function, self._event, self._names = function, event, names

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        with suppress(Exception):  # The function has its own words for a wrong call.
            for watcher in list(_watchers):
                if names := self._names(*arguments, **options):
                    watcher.tell(self._event, names)
        try:
            return self.function(*arguments, **options)
        except BaseException as error:
            # The user's traceback is as it would be without us.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    def __eq__(self, other: object) -> bool:  # For `os.supports_dir_fd`.
        return other is self or other is self.function

    def __hash__(self) -> int:
        return hash(self.function)

    def __repr__(self) -> str:
        return repr(self.function)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"{self.function.__module__}:{self.function.__name__}",)


_ANNOUNCING = [
    _Announcing(event, names, function)
    for event, names, *functions in (
        ("open", lambda file, mode="r", *_, **__: [file] * bool(mode.strip("rbt")), open),
        ("open", lambda path, flags, *_, **__: [path] * bool(flags & _WRITING), os.open),
        ("os.link", lambda src, dst, **_: [dst], os.link),
        ("os.mkdir", lambda path, *_, **__: [path], os.mkdir),
        ("os.remove", lambda path, **_: [path], os.remove, os.unlink),
        ("os.rename", lambda src, dst, **_: [src, dst], os.rename, os.replace),
        ("os.truncate", lambda path, length: [path], os.truncate),
        ("shutil.rmtree", lambda path, *_, **__: [path], shutil.rmtree),
    )
    for function in functions
]
_TO_ANNOUNCING = {id(each.function): each for each in _ANNOUNCING}
_TO_PLAIN = {id(each): each.function for each in _ANNOUNCING}
_WRITERS = frozenset({*_TO_ANNOUNCING, *_TO_PLAIN})


class _Globals:
    """Finds the writers under every name, since `from os import remove` makes another."""

    def __init__(self) -> None:
        self._modules: list[ModuleType] = []
        self._all: list[dict[str, Any]] = []
        self._sizes: dict[int, int] = {}
        self._holding: dict[int, tuple[dict[str, Any], list[str]]] = {}
        self._total = 0

    def replace(self, by: Mapping[int, object], namespace: MutableMapping[str, Any]) -> None:
        if (modules := list(sys.modules.values())) != self._modules:
            self._modules, real = modules, (each for each in modules if issubclass(type(each), ModuleType))
            # Not `vars`, which would load a lazy module.
            self._all = [object.__getattribute__(each, "__dict__") for each in real]
        if (total := sum(map(len, self._all))) != self._total:
            self._total = total
            for names in (each for each in self._all if self._sizes.get(id(each)) != len(each)):
                self._sizes[id(names)] = len(names)
                if found := _writers_in(names):
                    self._holding[id(names)] = names, found
        for each, found in [*self._holding.values(), (namespace, _writers_in(namespace))]:
            each.update({name: new for name in found if (new := by.get(id(each.get(name))))})


def _writers_in(names: Mapping[str, Any]) -> list[str]:
    return [name for name, value in dict(names).items() if id(value) in _WRITERS]


_GLOBALS = _Globals()


class WriteWatcher:
    """Until `stop`, tells the listener of what this thread, and any that starts later, is about to write."""

    def __init__(self, listener: Listener, namespace: MutableMapping[str, Any]) -> None:
        self._listener, self._namespace = listener, namespace
        self._process, self._lock = os.getpid(), threading.RLock()
        # Those that are already at work are the user's, or ours.
        self._others = set(threading.enumerate()) - {threading.current_thread()}
        with _replacing:
            _watchers.append(self)
            _GLOBALS.replace(_TO_ANNOUNCING, namespace)

    def stop(self) -> None:
        with self._lock, _replacing:
            _watchers.remove(self)
            if not _watchers:
                _GLOBALS.replace(_TO_PLAIN, self._namespace)

    def tell(self, event: str, names: list[Any]) -> None:
        if os.getpid() != self._process or threading.current_thread() in self._others:
            return
        if not isinstance(names[0], int):
            paths = [Path(os.fsdecode(name)).absolute() for name in names]
            # Opening goes through a link. The others act on the link itself.
            follows = event in ("open", "os.truncate")
            real = [each.resolve() if follows else each.parent.resolve() / each.name for each in paths]
            with self._lock:
                if self in _watchers:
                    self._listener(event, real)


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
