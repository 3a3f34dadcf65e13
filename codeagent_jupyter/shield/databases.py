"""Which tables of SQLite and DuckDB databases are still data, whatever code has done to those databases.

A table is if no code wrote its database, or if it is as it was when it last counted as data.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..workspace.writes import stamp_of
from .written import WrittenFiles

if TYPE_CHECKING:
    from ..sql.engine import Engine, Table

# The tables of a larger database are not summed, so they stand or fall together.
MOST_BYTES = {"sqlite": 10_000_000, "duckdb": 1_000_000_000}

_SIDE_FILES = ("", "-wal", "-journal", ".wal")
_CHANGES, _SQLITE_COUNTS = "SELECT total_changes()", ("schema_version", "page_count", "page_size")


class EmbeddedDatabases:
    """`tables` says, by source and by each table's full name, whether it is data. A server is not in it."""

    def __init__(self, written: WrittenFiles) -> None:
        self.tables: dict[str, dict[tuple[str, ...], bool]] = {}
        self._written = written
        self._states: dict[str, object] = {}
        # Holding a connection keeps another from being taken for it.
        self._tokens: dict[str, tuple[object, str]] = {}

    def update(self, name: str, namespace: Mapping[str, Any], asked: Callable[[Table], bool] | None) -> None:
        """Of a connection or a path. The tables that the user has `asked` for are data as they are."""
        from ..sql.sources import named_source
        from ..sql.stopping import Cancellation

        if name not in self._tokens or self._tokens[name][0] is not namespace.get(name):
            self._tokens[name] = namespace.get(name), uuid.uuid4().hex
        state = self._written.runs, (token := self._tokens[name][1]), _stamps(name)
        if self._states.get(name) == state and not asked:
            return
        self.tables[name] = tables = {}
        with suppress(Exception):  # A table that could not be compared is not data.
            source = named_source(name, namespace)
            if source.dialect not in MOST_BYTES or any(each.concern for each in source.reads):
                del self.tables[name]
            else:
                with source.open(Cancellation()) as engine:
                    files = dict(engine.fetch("SELECT name, file FROM pragma_database_list", 1_000).rows)
                    for table in engine.catalog():
                        file, is_asked = files.get(table.parts[0]) or "", bool(asked and asked(table))
                        tables[table.parts] = self._is_data(engine, table, file, token, is_asked)
            self._states[name] = state

    def _is_data(self, engine: Engine, table: Table, file: str, token: str, asked: bool) -> bool:
        written, sums = self._written, ""
        stamp, size, changes = _stamps(file), os.path.getsize(file) if file else 0, 0
        if engine.dialect == "sqlite":
            # These also count what is in memory, or not committed yet.
            asks = (f"PRAGMA {engine.quoted(table.parts[0])}.{each}" for each in _SQLITE_COUNTS)
            changes, version, pages, page = (engine.fetch(e, 1).rows[0][0] for e in (_CHANGES, *asks))
            stamp, size = [stamp or token, changes, version], pages * page
        is_written = written.runs > 0 and bool(changes or not file)
        if file and any(written.ever_held(Path(os.path.realpath(file) + side)) for side in _SIDE_FILES):
            # For good, since a later checkpoint moves what code wrote into the file itself.
            written.note(Path(os.path.realpath(file)))
            is_written = True
        if written.has_noted(stamped := f"{table.parts[-1]} {stamp}" * bool(stamp)):
            return True
        if size <= MOST_BYTES[engine.dialect]:
            with suppress(Exception):
                sums = repr(list(_sums(engine, table, set())))
        if is_data := asked or not is_written or written.has_noted(sums):
            written.note(*filter(None, [stamped, sums]))
        return is_data


def _sums(engine: Engine, table: Table, seen: set[tuple[str, ...]]) -> Iterator[object]:
    """What changes with its values. A stored view is not run: it is its SQL, and the tables in that."""
    from .disclosure.dialects import hashed

    seen.add(table.parts)
    yield table.parts[-1], table.columns
    if table.is_view and table.parts[0] != "temp":
        views = f"{engine.quoted(table.parts[0])}.sqlite_master WHERE name"
        views = "duckdb_views() WHERE view_name" if engine.dialect == "duckdb" else views
        rows = engine.fetch(f"SELECT sql FROM {views} = {engine.literal(table.parts[-1])}", 1_000).rows
        yield (text := " ".join(sorted(sql for (sql,) in rows)))
        for other in engine.catalog():
            if other.parts[-1].lower() in text.lower() and other.parts not in seen:
                yield from _sums(engine, other, seen)
    else:
        columns = [(engine.quoted(each.name), each.type) for each in table.columns]
        if engine.dialect == "sqlite":
            terms = [f"sum({hashed([each], 'sqlite')} * (_rowid_ % 251 + 1))" for each in columns]
        else:
            terms = [f"sum({hashed(columns, 'duckdb')})"]
        yield engine.fetch(f"SELECT count(*), {', '.join(terms)} FROM {engine.quoted(*table.parts)}", 1).rows


def _stamps(file: str) -> list[object]:
    """Merely reading a database can make an empty side file."""
    stamps = (stamp_of(Path(file + side)) for side in _SIDE_FILES if os.path.isabs(file))
    return [stamp for stamp in stamps if stamp and stamp[0]]
