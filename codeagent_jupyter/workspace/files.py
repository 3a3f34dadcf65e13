"""Puts back the files that one turn wrote, where they can be shown to be as it left them."""

from __future__ import annotations

import os
import stat
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import xxhash

from ..core.settings import Project
from ..system.files import write_atomically
from .variables import CHANGED_SINCE, Undone
from .writes import MOST_LISTED, Listing, Stamp, WriteWatcher, is_users_folder, stamp_of

MOST_BYTES = 256_000_000
_MOST_HASHED_BYTES = 1_000_000_000
# A file's time can be behind the clock by this much.
_CLOCK_NS = 20_000_000
# Even opening one would drop the locks of a connection in this process.
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".ddb", ".wal", "-wal", "-shm", "-journal")

_UNSEEN = "it changed while the code ran, and no copy had been taken"
_APPEARED = "it appeared while the code ran, but may be another program's"
_ONLY_COPY = "it may hold the only copy of a file that could not be restored"


@dataclass
class _Backup:
    """`before` is None for a new file. `obstacle` says why it cannot go back, if it cannot.

    `folders` are those above it that did not exist.
    """

    before: Stamp | None
    content: bytes | None = None
    mode: int = 0
    inode: int = 0
    obstacle: str = ""
    after: Stamp | None = None
    digest: bytes | None = None
    interrupted: bool = False
    folders: list[Path] = field(default_factory=list)


class FileBackups:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._files: dict[Path, _Backup] = {}
        self._folders: set[Path] = set()
        self._all_listed = True
        # Now, since the first `gettempdir` opens a file while it holds a lock, and the hook hears of that.
        self._not_covered = ["/dev", "/proc", "/sys"]
        with suppress(OSError):
            self._not_covered.append(os.path.realpath(tempfile.gettempdir()))
        self.held = 0
        # Of the call that is running: what it may write, and whether Python or a tool said so.
        self._expected: dict[Path, bool] = {}
        self._scratch: set[Path] = set()
        self._listing: Listing | None = None
        self._audit: WriteWatcher | None = None
        self._began = 0

    @property
    def changed(self) -> tuple[Path, ...]:
        return tuple(self._files)

    def before_writing(self, path: Path) -> None:
        """A tool is about to write to this real path."""
        self._expect(path, certain=True)

    def before_code(self, words: Iterable[str], *, in_python: bool = True) -> None:
        """Code is about to run, and any of the `words` may be a file that it has another program write."""
        if self._listing:
            self.after_call()
        start = self._project.start
        with suppress(OSError):  # The working folder may have been deleted.
            start = Path.cwd()
        for word in words:
            with suppress(OSError, ValueError, RuntimeError):
                path = (start / os.path.expanduser(word)).resolve()
                if self._is_covered(path, is_named=True) and not path.is_dir():
                    self._expect(path, certain=False)
        roots = [start] if start.is_relative_to(self._project.folder) else []
        self._listing, self._began = (
            Listing([*roots, self._project.folder], self._project.home),
            time.time_ns(),
        )
        self._audit = WriteWatcher(self._heard) if in_python else None

    def after_call(self) -> None:
        if self._audit:
            self._audit.stop()
        listing, expected = self._listing, self._expected
        self._audit, self._listing, self._expected, self._scratch = None, None, {}, set()
        inodes = {file.inode for file in self._files.values()}
        for path, certain in expected.items():
            self._settle(path, certain, inodes)
        if listing:
            for path, before in listing.differences():
                # Jupyter saves the open notebooks by itself.
                if path not in expected and path not in self._files and path.suffix != ".ipynb":
                    obstacle = _UNSEEN if before else _APPEARED
                    self._files[path] = _Backup(before, obstacle=obstacle, after=stamp_of(path))
            self._all_listed &= listing.whole

    def release(self, reason: str) -> None:
        for file in self._files.values():
            if file.content is not None:
                file.content, file.obstacle = None, reason
        self.held = 0

    def restore(self, undone: Undone) -> None:
        files = {path: file for path, file in self._files.items() if not _is_as_before(path, file)}
        left = {
            path: why for path, file in files.items() if (why := file.obstacle or _later_work(path, file))
        }
        # Those that were deleted come back first, since a failure there must keep what they were moved to.
        for path in sorted(files, key=lambda path: (files[path].after is not None, not files[path].before)):
            file = files[path]
            if path not in left and any(_may_be_copy(file, files[other]) for other in left):
                left[path] = _ONLY_COPY
            elif path not in left:
                try:
                    _put_back(path, file)
                except OSError as error:
                    left[path] = _reason(error)
        for path, file in self._files.items():
            if path in left:
                undone.left[str(path)] = left[path]
            elif file.interrupted:
                undone.left[str(path)] = (
                    "something else changed it during the turn, so it goes back only to then"
                )
            elif path in files:
                (undone.restored if file.before else undone.removed).append(str(path))
        for folder in sorted(self._folders, reverse=True):
            with suppress(OSError):  # One that holds something else by now stays.
                folder.rmdir()
        if not self._all_listed:
            why = "too many files to find all that compiled code or a command wrote"
            undone.unknown[f"{self._project.folder}{os.sep}"] = why

    def _heard(self, event: str, paths: list[Path]) -> None:
        path = paths[0]
        if event == "os.mkdir":
            self._folders.update([path] if self._is_covered(path / "file") and not path.exists() else [])
        elif event == "os.rename":
            if any(map(self._is_covered, paths)):
                for each in _files_in(path):
                    # Wherever it comes from, or removing it from its new place would lose it.
                    if each not in self._scratch:
                        self._expect(each, certain=True)
                    self._expect(paths[1] / each.relative_to(path), certain=True)
        elif self._is_covered(path, is_named=self._is_deleted_from_project(event, path)):
            for each in _files_in(path) if event == "shutil.rmtree" else [path]:
                self._expect(each, certain=True)
        elif event == "open" and not path.exists():
            self._scratch.add(path)

    def _is_deleted_from_project(self, event: str, path: Path) -> bool:
        is_deleted = event in ("os.remove", "shutil.rmtree") and path not in self._scratch
        return is_deleted and path.is_relative_to(self._project.folder)

    def _is_covered(self, path: Path, *, is_named: bool = False) -> bool:
        """All but temporary files, devices, our own, Git's, and caches that the code does not name."""
        if path.is_relative_to(self._project.home):
            return False
        if path.is_relative_to(self._project.folder):
            path = path.relative_to(self._project.folder)
        elif any(map(path.is_relative_to, self._not_covered)):
            return False
        return ".git" not in path.parts[:-1] if is_named else all(map(is_users_folder, path.parts[:-1]))

    def _expect(self, path: Path, *, certain: bool) -> None:
        if path not in self._expected:
            known = self._files.get(path)
            if known is None or known.after != stamp_of(path):
                self._forget(path)
                self._files[path] = self._save(path)
                # It may have been the user, while the turn waited, so undo goes back no further.
                self._files[path].interrupted = known is not None
        self._expected[path] = certain or self._expected.get(path, False)

    def _save(self, path: Path) -> _Backup:
        stamp, listing = stamp_of(path), self._listing
        if listing and listing.knows(path) and (listed := listing.stamp(path)) != stamp and not path.is_dir():
            return _Backup(listed, obstacle=_UNSEEN if listed else "")
        if path.name.lower().endswith(_DATABASES):
            return _Backup(stamp, obstacle="it is a database, which may be in use")
        if stamp is None:
            return _Backup(None, folders=[each for each in path.parents if not each.exists()])
        try:
            status = path.lstat()
            if not stat.S_ISREG(status.st_mode):
                raise OSError("it is not a regular file")
            if self.held + status.st_size > MOST_BYTES:
                raise OSError(
                    f"it did not fit in the {MOST_BYTES // 1_000_000} MB that a turn keeps of files"
                )
            content = path.read_bytes()
        except OSError as error:
            return _Backup(stamp, obstacle=_reason(error))
        self.held += len(content)
        return _Backup(stamp, content, stat.S_IMODE(status.st_mode), status.st_ino)

    def _settle(self, path: Path, certain: bool, inodes: set[int]) -> None:
        file = self._files[path]
        if not file.interrupted and (_is_as_before(path, file) or (not file.before and path.is_dir())):
            self._forget(path)
            return
        self._folders.update(file.folders)
        stamp = stamp_of(path)
        if stamp and not certain and stamp not in (file.before, file.after):
            with suppress(OSError):
                if stamp[1] < self._began - _CLOCK_NS and path.stat().st_ino not in inodes:
                    file.obstacle = file.obstacle or "it was moved here, and may be the only copy"
        file.after, file.digest = stamp, None if file.obstacle else _digest(path)

    def _forget(self, path: Path) -> None:
        if file := self._files.pop(path, None):
            self.held -= len(file.content or b"")


def _files_in(path: Path) -> list[Path]:
    """Or the path itself, if it is no folder."""
    if path.is_symlink() or not path.is_dir():
        return [path]
    found = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    files = list(islice(found, MOST_LISTED + 1))
    return files if len(files) <= MOST_LISTED else [path]


def _digest(path: Path) -> bytes | None:
    """None if it is not a file that can be read quickly."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _MOST_HASHED_BYTES:
            digest = xxhash.xxh3_128()
            with path.open("rb") as file:
                while piece := file.read(1 << 20):
                    digest.update(piece)
            return digest.digest()
    return None


def _is_as_before(path: Path, file: _Backup) -> bool:
    stamp = stamp_of(path)
    if stamp is None or file.content is None:
        return stamp == file.before
    return stamp[0] == len(file.content) and _digest(path) == xxhash.xxh3_128_digest(file.content)


def _later_work(path: Path, file: _Backup) -> str:
    same = _digest(path) == file.digest if file.digest else stamp_of(path) == file.after
    return "" if same and os.path.realpath(path) == str(path) else CHANGED_SINCE


def _may_be_copy(file: _Backup, lost: _Backup) -> bool:
    """Whether the code may have moved, copied or converted what `lost` held into `file`."""
    if not (file.after and lost.before and lost.before[0]):
        return False
    is_gone = lost.content is None and not (lost.obstacle == _UNSEEN and lost.after)
    return file.after[0] == lost.before[0] or (is_gone and not file.before)


def _put_back(path: Path, file: _Backup) -> None:
    if file.content is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A file that comes back is never open to more people than it was, even for a moment.
        write_atomically(path, file.content, private=not path.exists())
        path.chmod(file.mode)


def _reason(error: OSError) -> str:
    return error.strerror or str(error)
