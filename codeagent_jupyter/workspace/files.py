"""Puts back the files that one turn wrote, unless they have been changed again since."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .variables import CHANGED_SINCE, Undone

MOST_BYTES = 10_000_000


@dataclass
class _File:
    """`before` is None for a new file, and `folders` are those that did not exist, innermost first."""

    before: bytes | None
    folders: list[Path]
    after: bytes | None = None
    written: bool = False
    interrupted: bool = False


class FileChanges:
    """`write` replaces a file in one step."""

    def __init__(self, write: Callable[[Path, bytes], None]) -> None:
        self._write = write
        self._files: dict[Path, _File] = {}
        self._unsaved: dict[str, str] = {}

    def before_writing(self, path: Path) -> None:
        if file := self._files.get(path):
            with suppress(OSError):
                if file.written and _digest(now := _read(path)) != file.after:
                    # It may have been the user, while the turn waited, so undo goes back no further.
                    file.before, file.interrupted = now, True
            file.written = False
        elif str(path) not in self._unsaved:
            try:
                self._files[path] = _File(_read(path), [each for each in path.parents if not each.exists()])
            except OSError as error:
                self._unsaved[str(path)] = _reason(error)

    def after_call(self) -> None:
        for path, file in self._files.items():
            if not file.written:
                with suppress(OSError):
                    file.after, file.written = _digest(_read(path)), True

    def restore(self, undone: Undone) -> None:
        undone.unknown |= self._unsaved
        for path, file in reversed(self._files.items()):
            try:
                self._restore(path, file, undone)
            except OSError as error:
                undone.left[str(path)] = _reason(error)

    def _restore(self, path: Path, file: _File, undone: Undone) -> None:
        now = _read(path)
        if file.interrupted:
            undone.left[str(path)] = "something else changed it during the turn, so it goes back only to then"
        if now == file.before or (file.written and file.after == _digest(file.before)):
            return
        if not file.written or _digest(now) != file.after or path.resolve() != path:
            undone.left[str(path)] = CHANGED_SINCE
        elif file.before is not None:
            self._write(path, file.before)
            undone.restored += [] if file.interrupted else [str(path)]
        else:
            path.unlink()
            undone.removed.append(str(path))
            with suppress(OSError):  # A folder that holds something else by now stays.
                for folder in file.folders:
                    folder.rmdir()


def _read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise OSError("it is not a regular file")
    if path.stat().st_size > MOST_BYTES:
        raise OSError(f"it is over {MOST_BYTES // 1_000_000} MB")
    return path.read_bytes()


def _digest(data: bytes | None) -> bytes | None:
    return None if data is None else hashlib.sha256(data).digest()


def _reason(error: OSError) -> str:
    return error.strerror or str(error)
