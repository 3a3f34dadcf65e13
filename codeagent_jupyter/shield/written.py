"""The files that were written while code ran that could reach protected data."""

from __future__ import annotations

import bisect
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.settings import Project
from ..workspace.writes import Listing

# Linux stamps files by this clock. Elsewhere, a file's time can be behind by some milliseconds.
_COARSE_CLOCK = 5
_LAG_NS = 20_000_000


class WrittenFiles:
    """A file counts if the project's listing showed it to change, or, wherever it is and whichever program
    wrote it, if its time falls in a run.

    The `log` has a line for each start, each run, and the hash of each path, since a name can be a value.
    All kernels of the project add to it.
    """

    def __init__(self) -> None:
        self.project: Project | None = None
        self.log: Path | None = None
        self._lines: dict[str, None] = {}
        self._read = 0
        self._edges: list[float] | None = None
        self._cleared: dict[Path, tuple[int, int]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        project = self.project
        listing = Listing([project.start, project.folder], project.home) if project else None
        start = time.clock_gettime_ns(_COARSE_CLOCK) if sys.platform == "linux" else time.time_ns() - _LAG_NS
        # At once, for a kernel that this code kills.
        self._add(f"{start}")
        try:
            yield
        finally:
            changed = [self._key(path) for path, _ in listing.differences()] if listing else []
            self._add(f"{start} {time.time_ns()}", *changed)

    def clear(self, path: Path) -> None:
        """The file is known to hold nothing protected, for as long as it stays as it is."""
        with suppress(OSError):
            self._cleared[path] = _times(path)

    def is_cleared(self, path: Path) -> bool:
        with suppress(OSError):
            return path in self._cleared and self._cleared[path] == _times(path)
        return False

    def holds(self, path: Path) -> bool:
        # Jupyter saves notebooks at any time, and their outputs are withheld in any case.
        if path.suffix == ".ipynb" or not os.path.isfile(path) or self.is_cleared(path):
            return False
        try:
            edges = self._runs()
            return self._key(path) in self._lines or any(bisect.bisect(edges, at) % 2 for at in _times(path))
        except OSError:
            return True

    def _key(self, path: Path) -> str:
        folder = self.project.folder if self.project else None
        inside = path.relative_to(folder) if folder and path.is_relative_to(folder) else path
        return "#" + hashlib.sha256(os.fsencode(inside)).hexdigest()[:16]

    def _add(self, *lines: str) -> None:
        new = [line for line in lines if line not in self._lines]
        self._lines |= dict.fromkeys(new)
        self._edges = None
        if self.log:
            with suppress(OSError):  # The Shield then says that it lasts only as long as the kernel.
                self.log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self.log.open("a") as file:
                    file.write("".join(f"{line}\n" for line in new))

    def _runs(self) -> list[float]:
        """Starts and ends by turns, in order. One that never ended lasted until the next began."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.log and (size := self.log.stat().st_size) != self._read:
                self._lines |= dict.fromkeys(self.log.read_text(errors="replace").splitlines())
                self._read, self._edges = size, None
        if self._edges is None:
            times = [
                [int(n) for n in line.split()] for line in self._lines if line.replace(" ", "").isdecimal()
            ]
            ends = {each[0]: each[-1] for each in sorted(filter(None, times))}
            edges: list[float] = []
            for start, following in zip(ends, [*list(ends)[1:], float("inf")], strict=False):
                end = following if ends[start] == start else ends[start] + 1
                if edges and start <= edges[-1]:
                    edges[-1] = max(edges[-1], end)
                else:
                    edges += [start, end]
            self._edges = edges
        return self._edges


def is_older(path: Path, moment: float) -> bool:
    """Whether this is a file that has not been written, renamed or linked since `moment`."""
    try:
        return path.is_file() and max(_times(path)) < moment * 1e9 - _LAG_NS
    except (OSError, ValueError):
        return False


def _times(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns
