"""Which notebook a session belongs to.

A path cannot tell: it changes with a rename, and the next `Untitled.ipynb` has the last one's. A notebook is
known by its cells' ids, which are random, and told from its copies by being the same file. Nothing is added
to the notebook for this. What was last seen of it is kept beside the session, in `ID.notebook`.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from ..core.host import Origin
from ..system.files import write_atomically
from . import catalog, reading
from .journal import typed
from .tree import Node

_SUFFIX = ".notebook"
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class NotebookRecord:
    """`paths` end with the latest. `inode` is 0 if it is unknown, and `session` is Jupyter's."""

    paths: list[str]
    cells: list[str] = field(default_factory=list)
    inode: int = 0
    session: str = ""

    @staticmethod
    def of(origin: Origin) -> NotebookRecord:
        """With no page to ask, the cells are those of the saved file."""
        outline, path = origin.outline, origin.notebook
        cells = list(outline.cells) if outline else _saved_cells(path)
        return NotebookRecord([path], cells, _inode(path), outline.session if outline else "")

    def shares_cells(self, other: NotebookRecord) -> bool:
        return not set(self.cells).isdisjoint(other.cells)

    def is_same_file(self, other: NotebookRecord) -> bool:
        return bool(self.inode) and self.inode == other.inode


def remember(session: Path, origin: Origin, *, take: bool) -> list[str]:
    """Note what the session's notebook is like now. Returns every path that the notebook has had.

    Two notebooks can share a kernel. If the session is the other's, only `take` makes it this one's.
    """
    before, now = _record(session), NotebookRecord.of(origin)
    if before and (before.shares_cells(now) or before.session == now.session or before.is_same_file(now)):
        paths = [path for path in before.paths if path != origin.notebook]
        now = NotebookRecord([*paths, origin.notebook], now.cells, now.inode, now.session)
    elif before and not take:
        return now.paths
    if now != before:
        with suppress(OSError):  # Then the session cannot be written either, and that is reported.
            write_atomically(session.with_suffix(_SUFFIX), json.dumps(asdict(now)).encode(), private=True)
    return now.paths


def sessions_of(folder: Path, origin: Origin, current: str) -> list[catalog.StoredSession]:
    """The notebook's sessions but the `current` one, newest first, or the project's if it is unknown.

    A move may have taken it out of the project of `folder`. Damaged files of the project are listed too,
    unless they are known to be another notebook's.
    """
    entries = [entry for entry in catalog.entries(folder) if entry.id != current]
    if not origin.notebook:
        return entries
    now = NotebookRecord.of(origin)
    for path in folder.parent.glob(f"*/*{_SUFFIX}"):
        is_other = path.parent != folder and path.stem != current
        if is_other and (record := _record(path)) and _is_same(record, now, origin):
            with suppress(OSError):
                session = path.with_suffix(".jsonl")
                entries += filter(None, [catalog.describe(session, session.stat().st_mtime)])
    newest_first = sorted(entries, key=lambda entry: entry.modified, reverse=True)
    return [entry for entry in newest_first if _belongs(entry, now, origin)]


def followed(folder: Path, session: str, seen: list[Path]) -> Path | None:
    """The file of a session that another follows, unless it has been deleted. It is added to `seen`."""
    with suppress(reading.SessionError):
        if session and (path := catalog.find(folder.parents[1], session)) not in seen:
            seen.append(path)
            return path
    return None


def last_conversation(folder: Path, origin: Origin, current: str) -> tuple[str, list[Node]]:
    """The id of the session that `resume` would start from, and the turns that it would gather."""
    for entry in sessions_of(folder, origin, current):
        with suppress(reading.SessionError):
            contents, seen = reading.read(entry.path), [entry.path]
            turns = contents.tree.order.turns
            while path := followed(folder, contents.follows, seen):
                contents = reading.read(path)
                turns[:0] = contents.tree.order.turns
            if turns:
                return entry.id, turns
    return "", []


def owner(session: Path, origin: Origin) -> str:
    """The path of another notebook that still has this session, if there is one."""
    record = _record(session)
    if not (record and origin.notebook) or _is_same(record, NotebookRecord.of(origin), origin):
        return ""
    return _whereabouts(record, origin.notebook)


def notebook_of(entry: catalog.StoredSession) -> str:
    """The path that the session's notebook has now, or else had last."""
    if (record := _record(entry.path)) is None:
        return entry.notebook
    last = record.paths[-1]
    return last if _inode(last) == record.inode else _whereabouts(record, "") or last


def is_replaced(session: Path, origin: Origin) -> bool:
    """Whether a new file has taken the notebook's path, and with that its kernel."""
    before, now = _record(session), NotebookRecord.of(origin)
    if before is None or before.paths[-1] != origin.notebook:
        return False
    return before.inode != now.inode and not _is_same(before, now, origin)


def _belongs(entry: catalog.StoredSession, now: NotebookRecord, origin: Origin) -> bool:
    if record := _record(entry.path):
        return _is_same(record, now, origin)
    if entry.problem:
        return True
    # No page told of its notebook, so all that is known is the path, and the cells that its turns ran in.
    same_path = entry.notebook == origin.notebook
    if origin.outline is None and same_path:
        return True
    if not entry.notebook or (not same_path and _inode(entry.notebook)):
        return False
    if cells := _cells_of_turns(entry):
        return _is_same(NotebookRecord([entry.notebook], cells), now, origin)
    return same_path and not _is_new(origin.notebook)


def _is_same(before: NotebookRecord, now: NotebookRecord, origin: Origin) -> bool:
    same_path, same_file = before.paths[-1] == origin.notebook, before.is_same_file(now)
    if before.shares_cells(now) or origin.cell in before.cells:
        # Git and other editors replace the file, and so does a move to another disk.
        return same_path or same_file or not _whereabouts(before, origin.notebook)
    if origin.outline is None:
        return same_path and not now.cells and not _is_new(origin.notebook)
    if origin.outline.prompts is not None:
        return same_path or same_file
    # Cells that were never saved are lost in a reload.
    return before.session == now.session != "" and before.inode == now.inode


def _whereabouts(record: NotebookRecord, beside: str) -> str:
    """Where the notebook is, if it is still at its path or has been renamed there or near `beside`."""
    path = Path(record.paths[-1])
    near = (each for folder in {path.parent, Path(beside).parent} for each in folder.glob("*.ipynb"))
    for each in [path, *(each for each in near if record.inode and _inode(each) == record.inode)]:
        cells = _saved_cells(each)
        # With no cells to go by, it may be the notebook before its first save.
        is_unsaved = not cells and _inode(each) and record.inode in (0, _inode(each)) and not _is_new(each)
        if str(each) != beside and (is_unsaved or not set(cells).isdisjoint(record.cells)):
            return str(each)
    return ""


def _record(session: Path) -> NotebookRecord | None:
    with suppress(*_UNREADABLE):
        found = json.loads(session.with_suffix(_SUFFIX).read_bytes())
        paths, cells = (list(map(str, typed(found, name, list))) for name in ("paths", "cells"))
        if paths:
            return NotebookRecord(paths, cells, typed(found, "inode", int), typed(found, "session", str))
    return None


@lru_cache(maxsize=4096)
def _cells_of_turns(entry: catalog.StoredSession) -> list[str]:
    with suppress(*_UNREADABLE), entry.path.open("rb") as file:
        turns = (json.loads(line) for line in file if line.startswith(b'{"type":"turn"'))
        return [str(turn["cell"]) for turn in turns if turn.get("cell")]
    return []


def _saved_cells(path: str | Path) -> list[str]:
    with suppress(*_UNREADABLE):
        return [str(cell["id"]) for cell in json.loads(Path(path).read_bytes())["cells"] if "id" in cell]
    return []


def _is_new(path: str | Path) -> bool:
    """Whether the file is as Jupyter makes one, with nothing in any cell."""
    with suppress(*_UNREADABLE):
        return not any(cell["source"] for cell in json.loads(Path(path).read_bytes())["cells"])
    return False


def _inode(path: str | Path) -> int:
    with suppress(OSError, ValueError):
        return os.stat(path).st_ino
    return 0
