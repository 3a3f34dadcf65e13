"""Which files the scratch process may read: Python's installation, and the project less what is closed."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .support import library_path

MOST_ENTRIES = 50_000

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache", "/etc/localtime")
_SHARED = ("fonts", "zoneinfo", "locale", "proj", "gdal")
_OTHER = ("/etc/fonts", "/etc/mime.types", "/Library/Fonts", "/var/db/timezone", "/opt/homebrew/Cellar")
# Large, and of no use to an analysis. A repository also holds every closed file that was ever committed.
_LEFT_OUT = (".git", ".hg", ".svn", "node_modules")


def installation(private: Iterable[Path]) -> list[str]:
    """Python, its packages and the system's libraries, less any `private` folder that lies among them."""
    prefixes = {sys.prefix, sys.base_prefix}
    places = [
        *(*_SYSTEM, *_OTHER, *library_path(), sysconfig.get_path("stdlib"), str(Path(__file__).parents[1])),
        *(f"{prefix}/lib" for prefix in prefixes),
        *(f"{prefix}/share/{name}" for prefix in (*prefixes, "/usr", "/usr/local") for name in _SHARED),
    ]
    closed = [Path(os.path.realpath(each)) for each in private]

    def around(place: Path) -> Iterator[str]:
        if not any(each.is_relative_to(place) for each in closed):
            yield str(place)
        elif place not in closed:
            for entry in place.iterdir():
                yield from around(entry)

    real = {Path(os.path.realpath(place)) for place in places if os.path.exists(place)}
    return sorted({path for place in real for path in around(place)})


@dataclass
class Reach:
    """Of the project. Landlock only allows, so a folder with anything closed is granted entry by entry."""

    readable: dict[str, int] = field(default_factory=dict)
    """Files and whole folders, each with its inode."""
    listable: list[str] = field(default_factory=list)
    unlistable: list[str] = field(default_factory=list)
    """Leave to list a folder holds for all beneath it, so one that has a closed folder in it gets none."""
    closed: set[str] = field(default_factory=set)
    is_cut: bool = False
    """Whether the project has too many files for all to be judged."""

    def covers(self, path: str) -> bool:
        return path in self.readable or any(str(each) in self.readable for each in Path(path).parents)

    def exceeds(self, now: Reach) -> bool:
        """Whether a process with this reach could read or list something that is closed `now`."""
        if not set(self.listable).isdisjoint(now.unlistable) or any(
            map(self.covers, now.closed - self.closed)
        ):
            return True
        newly_closed = tuple(path + os.sep for path in now.closed - self.closed)
        if any(path.startswith(newly_closed) for path in (*self.readable, *self.listable)):
            return True
        # A grant follows its file, which may have been moved to somewhere closed.
        return any(
            now.readable.get(path, 0) != inode != _inode(path) for path, inode in self.readable.items()
        )

    def lacks(self, now: Reach) -> list[str]:
        return [path for path in now.readable if not self.covers(path)]


class Survey:
    """Works out the reach. A path is judged again only when the `rules` differ, or are None."""

    def __init__(self) -> None:
        self._rules: object = None
        self._judged: dict[str, bool] = {}

    def reach(self, root: Path | None, may_read: Callable[[Path], bool], rules: object) -> Reach:
        if rules is None or rules != self._rules or len(self._judged) > 2 * MOST_ENTRIES:
            self._rules, self._judged = rules, {}
        reach, room = Reach(), MOST_ENTRIES

        def is_open(path: str) -> bool:
            if path not in self._judged:
                self._judged[path] = may_read(Path(path))
            return self._judged[path]

        def visit(folder: str) -> tuple[bool, bool]:
            """Whether all in it can be read, and whether all can be listed."""
            nonlocal room
            entries = _entries(folder)
            names = {os.path.basename(path) for path, _, _ in entries or ()}
            if not names.isdisjoint(("pyvenv.cfg", "conda-meta")) and folder != str(root):
                reach.closed.add(folder)  # An environment. The one in use is granted as the installation.
                return False, True
            room -= len(entries or ())
            if entries is None or room < 0:
                reach.is_cut |= room < 0
                reach.closed.add(folder)
                return False, False
            whole = listable = True
            mark, own = len(reach.listable), {}
            for path, kind, number in entries:
                if kind == "link":
                    continue  # Its target is judged where it lies.
                if kind == "other" or not is_open(path):
                    reach.closed.add(path)
                    whole, listable = False, listable and kind != "folder"
                elif kind == "file":
                    own[path] = number
                elif os.path.basename(path) in _LEFT_OUT:
                    reach.closed.add(path)
                    whole = False
                else:
                    all_read, all_listed = visit(path)
                    own |= {path: number} if all_read else {}
                    whole, listable = whole and all_read, listable and all_listed
            if listable:
                reach.listable[mark:] = [folder]
            else:
                reach.unlistable.append(folder)
            if not whole:
                reach.readable |= own
            return whole, listable

        if root is None:
            return reach
        if not is_open(str(root)):
            reach.closed.add(str(root))
            reach.unlistable.append(str(root))
        elif visit(str(root))[0]:
            reach.readable[str(root)] = _inode(str(root))
        return reach


def _entries(folder: str) -> list[tuple[str, str, int]] | None:
    def kind(entry: os.DirEntry[str]) -> str:
        if entry.is_symlink():
            return "link"
        return "folder" if entry.is_dir() else "file" if entry.is_file() else "other"

    try:
        with os.scandir(folder) as entries:
            return [(entry.path, kind(entry), entry.inode()) for entry in entries]
    except OSError:
        return None


def _inode(path: str) -> int:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return -1
