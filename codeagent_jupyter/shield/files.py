"""Reads a protected file as tables or as text, so that it can be indexed."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..sql.cells import identifier
from ..sql.decoding import Unreadable, encoding_of, open_text
from ..sql.files import EMPTY, UnreadableFile, connect, format_of, open_table, sheets_of

MOST_BYTES = 200_000_000
MOST_FILES = 1_000

_TICK_NS = 2 * 10**9
_LITTER = (".DS_Store", "Thumbs.db")
_NOT_TEXT = "it is not UTF-8 text, or a table format that the Shield reads"
_PLAIN_TYPES = ("varchar", "boolean", "double", "float", "date", "timestamp", "bigint", "integer")

# A file's tables, and its text that is in none.
Parts = list[Any]


@dataclass
class Contents:
    """`text` joins the files that are not tables. `problem` says why something could not be read."""

    tables: dict[str, Any] = field(default_factory=dict)
    text: str = ""
    problem: str = ""


class _Folder(NamedTuple):
    folders: list[str]
    files: list[str]
    links: list[Path]


def stamp(root: Path) -> Hashable:
    """Changes when any file at or under the path does."""
    statuses = ((path, path.stat()) for path in _files(root) if os.path.exists(path))
    return tuple((path, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in statuses)


def read_path(root: Path) -> Contents:
    contents, files = Contents(), _files(root)
    texts: list[str] = []
    if len(files) > MOST_FILES:
        return Contents(problem=f"it holds over {MOST_FILES:,} files")
    for path in files:
        try:
            content = _read_file(path)
        except Unreadable as problem:
            kind = f"`{path.suffix}` file" if path.suffix else "file"
            contents.problem = str(problem) if path == root else f"of one {kind}, {problem}"
            continue
        name = str(path.relative_to(root.parent))
        texts += [part for part in content if isinstance(part, str) and part.strip()]
        tables = [part for part in content if not isinstance(part, str)]
        contents.tables |= {f"{name}#{at}" if at else name: table for at, table in enumerate(tables)}
    contents.text = "\n".join(texts)
    return contents


def link_targets(root: Path) -> set[Path]:
    """Where the symbolic links in a folder lead, as those of DVC or to a shared drive."""
    return {target for _, folder in _folders(root) for target in folder.links}


def _files(root: Path) -> list[Path]:
    """No more than show that they are too many."""
    files = (path / name for path, folder in _folders(root) for name in folder.files)
    return sorted(islice(files, MOST_FILES + 1)) if root.is_dir() else [root]


def _folders(root: Path) -> Iterator[tuple[Path, _Folder]]:
    """Those at and under a path, through links."""
    seen, waiting = set(), [root]
    while waiting:
        with suppress(OSError):
            status = (path := waiting.pop()).stat()
            if (identity := (status.st_dev, status.st_ino or os.path.realpath(path))) not in seen:
                seen.add(identity)
                # A change within the same tick of the file system's clock would leave the times as they are.
                read = _folder if time.time_ns() - status.st_mtime_ns > _TICK_NS else _folder.__wrapped__
                yield path, (folder := read(path, identity, status.st_mtime_ns, status.st_ctime_ns))
                waiting += (path / name for name in folder.folders)


@lru_cache(maxsize=100_000)
def _folder(path: Path, *_version: object) -> _Folder:
    folder = _Folder([], [], [])
    with os.scandir(path) as entries:
        for entry in entries:
            if is_link := entry.is_symlink():
                folder.links.append(Path(os.path.realpath(entry)))
            if os.path.isdir(entry) if is_link else entry.is_dir():
                folder.folders.append(entry.name)
            elif entry.name not in _LITTER and len(folder.files) <= MOST_FILES:
                folder.files.append(entry.name)
    return folder


def _read_file(path: Path) -> Parts:
    try:
        if not path.is_file() or path.stat().st_size > MOST_BYTES:
            raise Unreadable(f"it is not an ordinary file of up to {MOST_BYTES // 10**6} MB")
        return _read(path) if path.stat().st_size else []
    except Unreadable:
        raise
    except UnreadableFile as error:
        raise Unreadable(error.cause) from None
    except UnicodeDecodeError:
        raise Unreadable(_NOT_TEXT) from None
    except Exception as error:
        raise Unreadable(f"reading it raised {type(error).__name__}") from None


def _read(path: Path) -> Parts:
    kind = format_of(path.name)
    if kind is None:
        # With no name to go by, a guess at the encoding would pass a PDF off as text.
        if "\0" in (text := path.read_text(encoding="utf-8-sig")):
            raise Unreadable(_NOT_TEXT)
        return [text]
    if kind == "Excel":
        return [part for sheet in sheets_of(path) for part in _table(path, sheet)]
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    if ".txt" in suffixes or ".json" in suffixes:
        # A table's headings reach the model, so prose and an object's keys must not pass for them.
        with open_text(path, encoding_of(path)) as file:
            text = file.read(MOST_BYTES + 1)
        if len(text) > MOST_BYTES:
            raise Unreadable(f"it unpacks to over {MOST_BYTES // 10**6} MB")
        if not re.match(r"\s*\[\s*\{" if kind == "JSON" else r".+\t.+\n.+\t", text):
            return [text]
    return _table(path, None)


def _table(path: Path, sheet: str | None) -> Parts:
    """The table, and as text what stands around it, such as a title or a total."""
    try:
        with open_table([path], sheet, lenient=True) as table, connect() as connection:
            frame = _frame(connection, table.sql)
            names = connection.sql(table.sql).columns
            # A sheet of notes reads as one column, under its first line.
            first_line = [name for name in names if len(names) == 1 and " " in name]
            return [frame, "\n".join([*table.left_out, *first_line])]
    except UnreadableFile as error:
        if error.cause == EMPTY:
            return []
        raise


def _frame(connection: Any, sql: str) -> Any:
    import narwhals as nw

    library: Any = next(filter(find_spec, ("pandas", "polars", "pyarrow")), None)
    if library is None:
        raise Unreadable("indexing a table needs pandas, polars or pyarrow")
    rows = connection.sql(sql)
    rows = rows.project(", ".join(map(_plain, rows.columns, rows.types)))
    if library == "pandas":
        return rows.df()
    cells = rows.fetchall()
    columns = {name: [row[at] for row in cells] for at, name in enumerate(rows.columns)}
    return nw.from_dict(columns, backend=library).to_native()


def _plain(name: str, kind: Any) -> str:
    """The column, in a type that every frame library has."""
    if kind.id in _PLAIN_TYPES or kind.id.endswith(("int", "integer")):
        return identifier(name)
    as_type = "DOUBLE" if kind.id == "decimal" else "TIMESTAMP" if "timestamp" in kind.id else "VARCHAR"
    return f"{identifier(name)}::{as_type} AS {identifier(name)}"
