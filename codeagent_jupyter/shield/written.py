"""The files that were written while code ran that could reach protected data."""

from __future__ import annotations

import bisect
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ..core.settings import Project
from ..workspace.writes import Listing, Stamp, WriteWatcher, stamp_of

# Linux stamps files by this clock. Elsewhere, a file's time can be behind by some milliseconds.
_COARSE_CLOCK = 5
_LAG_NS = 20_000_000
_DAY_NS = 86_400 * 10**9
_RUN = re.compile(r"(\d+) (@?)(\d+)")
_WRITES_TABLE = re.compile(
    r"""\.(?:to_sql|write_database|to_table|to_view|create_view|insert_into)\(\s*(?:\w*name\s*=\s*)?"""
    r"""(?:["'](\w+)["'])?|\.(?:create|create_table|register)\(\s*["'](\w+)["']|\.(?:insert|update)\(\)"""
    r"""|\b(?:(?:create|replace|alter|temp|temporary|materialized)\s+(?:table|view)(?:\s+if\s+not\s+exists)?"""
    r"""|(?:insert|replace|ignore|merge)\s+into|update(?=\s+\S+\s+set\b))\s+"""
    r"""(?:[\\"`\w]+\.)*[\\"`]*(?:(\w++)(?!\{)|\w*\{)""",
    re.IGNORECASE,
)
ANY_TABLE = "*"


class WrittenFiles:
    """A file counts if the project's listing showed it to change, or, wherever it is and whichever program
    wrote it, if its time falls in a run.

    The `log` has a line for each start, with its process, for each run, path and table. A name can be a
    value, so only its hash is kept.
    All kernels of the project add to it.
    """

    def __init__(self) -> None:
        self.project: Project | None = None
        self.log: Path | None = None
        self.runs = 0
        self._lines: dict[str, None] = {}
        self._open: list[str] = []
        self._read = 0
        self._edges: list[float] | None = None
        self._cleared: dict[Path, tuple[int, int]] = {}

    @contextmanager
    def running(self, code: str) -> Iterator[None]:
        project = self.project
        listing = Listing([project.start, project.folder], project.home) if project else None
        start = time.clock_gettime_ns(_COARSE_CLOCK) if sys.platform == "linux" else time.time_ns() - _LAG_NS
        # At once, for a kernel that this code kills.
        self._add(line := f"{start} @{os.getpid()}")
        self._open.append(line)
        notebooks: set[Path] = set()

        def hear(event: str, paths: list[Path]) -> None:
            if paths[-1].suffix == ".ipynb" and event != "os.remove":
                notebooks.add(paths[-1])

        watcher = WriteWatcher(hear, every_thread=True)
        try:
            yield
        finally:
            watcher.stop()
            found = listing.differences() if listing else ()
            changed = [*notebooks, *(path for path, before in found if _is_work_of(code, path, before))]
            folders = {each for path in changed for each in path.parents}
            new = [each for each in folders if project and each.is_relative_to(project.folder)]
            self.note(*changed, *(each for each in new if listing and not listing.knows(each / "file")))
            self._add(f"{start} {time.time_ns()}")
            self.runs += 1
            self._open.remove(line)

    def clear(self, path: Path) -> None:
        """The file is known to hold nothing protected, for as long as it stays as it is."""
        with suppress(OSError):
            self._cleared[path] = _times(path)

    def is_cleared(self, path: Path) -> bool:
        with suppress(OSError):
            return path in self._cleared and self._cleared[path] == _times(path)
        return False

    def holds(self, path: Path) -> bool:
        if not os.path.isfile(path) or self.is_cleared(path):
            return False
        try:
            # Jupyter saves notebooks at any time, so one's time says nothing.
            edges, times = self._runs(), () if path.suffix == ".ipynb" else _times(path)
            return self._key(path) in self._lines or any(bisect.bisect(edges, at) % 2 for at in times)
        except OSError:
            return True

    def note(self, *facts: Path | str) -> None:
        """A file or folder that code wrote, or a state of a table that is data."""
        self._add(*map(self._key, facts))

    def has_noted(self, fact: Path | str) -> bool:
        with suppress(OSError):
            self._runs()
        return self._key(fact) in self._lines

    def note_tables(self, code: str) -> None:
        """Remember the tables that the code says it writes, which is all that is known of a server's.
        One that it does not name is ANY_TABLE."""
        names = ("".join(found).lower() or ANY_TABLE for found in _WRITES_TABLE.findall(code))
        self._add(*(f"{self._key(name)} wrote {time.time_ns()}" for name in names))

    def accept_table(self, name: str) -> None:
        if self.holds_table(name):
            self._add(f"{self._key(name.lower())} accepted {time.time_ns()}")

    def holds_table(self, name: str) -> bool:
        """In whichever database, and until the user protects it again."""
        try:
            self._runs()
        except OSError:
            return True
        keys = self._key(name.lower()) + " ", self._key(ANY_TABLE) + " "
        own = (line.split()[:0:-1] for line in self._lines if line.startswith(keys))
        return max(own, default=[""])[-1] == "wrote"

    def _key(self, fact: Path | str) -> str:
        if self.project and isinstance(fact, Path) and fact.is_relative_to(self.project.folder):
            fact = fact.relative_to(self.project.folder)
        return "#" + hashlib.sha256(os.fsencode(fact)).hexdigest()[:16]

    def _add(self, *lines: str) -> None:
        if not (new := [line for line in lines if line not in self._lines]):
            return
        self._lines |= dict.fromkeys(new)
        self._edges = None
        if self.log:
            with suppress(OSError):  # The Shield then says that it lasts only as long as the kernel.
                self.log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self.log.open("a") as file:
                    file.write("".join(f"{line}\n" for line in new))

    def _runs(self) -> list[float]:
        """Starts and ends by turns, in order."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.log and (size := self.log.stat().st_size) != self._read:
                self._lines |= dict.fromkeys(self.log.read_text(errors="replace").splitlines())
                self._read, self._edges = size, None
        if self._edges is None or self._edges[-1:] == [float("inf")]:
            runs = [run for line in self._lines if (run := _RUN.fullmatch(line))]
            ends: dict[int, float] = {}
            ends.update(sorted((int(run[1]), int(run[3]) + 1) for run in runs if not run[2]))
            for run in (run for run in runs if run[2] and int(run[1]) not in ends):
                ends[int(run[1])] = self._end_of(run[0], int(run[1]), int(run[3]))
            edges: list[float] = []
            for start, end in sorted(ends.items()):
                if edges and start <= edges[-1]:
                    edges[-1] = max(edges[-1], end)
                else:
                    edges += [start, end]
            self._edges = edges
        return self._edges

    def _end_of(self, line: str, start: int, process: int) -> float:
        """A run whose kernel was killed lasted until now, for all that is known."""
        is_running = process != os.getpid() and process < 2**31 and psutil.pid_exists(process)
        if line in self._open or (is_running and time.time_ns() - start < _DAY_NS):
            return float("inf")
        self._add(f"{start} {(now := time.time_ns())}")
        return now


def _is_work_of(code: str, path: Path, before: Stamp | None) -> bool:
    """Of a file that changed while the code ran. Jupyter saves notebooks at any time, and merely reading a
    database can make or remove an empty log."""
    if path.suffix == ".ipynb" and before:
        return path.name in code
    return not path.name.endswith("-wal") or any(each and each[0] for each in (before, stamp_of(path)))


def is_older(path: Path, moment: float) -> bool:
    """Whether this is a file that has not been written, renamed or linked since `moment`."""
    try:
        return path.is_file() and max(_times(path)) < moment * 1e9 - _LAG_NS
    except (OSError, ValueError):
        return False


def _times(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns
