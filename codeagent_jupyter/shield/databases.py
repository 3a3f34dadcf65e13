"""Which tables of SQLite and DuckDB databases are still data, whatever code has done to those databases.

A table is if no code wrote its database, or if it is as it was when it last counted as data.
"""

from __future__ import annotations

import os
import re
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..workspace.writes import stamp_of
from .written import WrittenFiles

if TYPE_CHECKING:
    from ..sql.engine import Engine, Table

# The tables of a larger database are not summed, so they stand or fall together.
MOST_BYTES = {"sqlite": 10_000_000, "duckdb": 1_000_000_000}

_MOST_WAIT_MS = 50
_OF_A_FRAME = re.compile(r"(?:pandas|arrow)_scan\(")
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
        if asked:  # Another source may be the same database.
            self._states.clear()
        if self._states.get(name) == state:
            return
        self.tables[name] = tables = {}
        with suppress(Exception):  # A table that could not be compared is not data.
            source = named_source(name, namespace)
            if source.dialect not in MOST_BYTES or any(each.concern for each in source.reads):
                del self.tables[name]
            else:
                with source.open(Cancellation()) as engine, nullcontext() if asked else _not_waiting(engine):
                    files = dict(engine.fetch("SELECT name, file FROM pragma_database_list", 1_000).rows)
                    for table, viewed in _with_viewed_files(engine):
                        file, is_asked = files.get(table.parts[0]) or "", bool(asked and asked(table))
                        tables[table.parts] = self._is_data(engine, table, file, viewed, token, is_asked)
            self._states[name] = state

    def _is_data(
        self, engine: Engine, table: Table, file: str, viewed: list[Path], token: str, asked: bool
    ) -> bool:
        written, sums = self._written, ""
        stamp, size, changes = _stamps(file), os.path.getsize(file) if file else 0, 0
        if engine.dialect == "sqlite":
            # These also count what is in memory, or not committed yet.
            asks = (f"PRAGMA {engine.quoted(table.parts[0])}.{each}" for each in _SQLITE_COUNTS)
            changes, version, pages, page = (engine.fetch(e, 1).rows[0][0] for e in (_CHANGES, *asks))
            stamp, size = [stamp or (token, table.parts[0]), changes, version], pages * page
        is_written = (written.runs > 0 and bool(changes or not file)) or any(map(written.holds, viewed))
        if file and any(self._was_written(Path(os.path.realpath(file) + side)) for side in _SIDE_FILES):
            # For good, since a later checkpoint moves what code wrote into the file itself.
            written.note(Path(os.path.realpath(file)))
            is_written = True
        behind = list(map(stamp_of, viewed))
        if written.has_noted(stamped := f"{table.parts[1:]} {stamp} {behind}" * bool(stamp)):
            return True
        if size <= MOST_BYTES[engine.dialect]:
            with suppress(Exception):
                sums = repr([*self._sums(engine, table, set(), asked), *behind])
        if is_data := asked or not is_written or written.has_noted(sums):
            written.note(*filter(None, [stamped, sums]))
        return is_data

    def _was_written(self, path: Path) -> bool:
        """Even if it is gone."""
        return self._written.has_noted(path) or (self._written.holds(path) and path.stat().st_size > 0)

    def _sums(
        self, engine: Engine, table: Table, seen: set[tuple[str, ...]], asked: bool
    ) -> Iterator[object]:
        """What changes with its values. A view is not run: it is its SQL, and the tables in that."""
        seen.add(table.parts)
        yield table.parts[1:], table.columns
        text = _definition(engine, table) if table.is_view else ""
        if "arrow_scan(" in text and asked:
            self._written.note(text)
        elif "arrow_scan(" in text and not self._written.has_noted(text):
            raise LookupError("It may be a stream, which can be read only once.")
        if not text or _OF_A_FRAME.search(text):
            yield _row_sums(engine, table)
            return
        yield text
        for other in engine.catalog():
            if other.parts[-1].lower() in text.lower() and other.parts not in seen:
                yield from self._sums(engine, other, seen, asked)


def _definition(engine: Engine, view: Table) -> str:
    views = f"{engine.quoted(view.parts[0])}.sqlite_master WHERE name"
    views = "duckdb_views() WHERE view_name" if engine.dialect == "duckdb" else views
    rows = engine.fetch(f"SELECT sql FROM {views} = {engine.literal(view.parts[-1])}", 1_000).rows
    return " ".join(sorted(sql for (sql,) in rows))


def _row_sums(engine: Engine, table: Table) -> object:
    from .disclosure.dialects import hashed

    def fetch(*terms: str) -> object:
        sums = ", ".join(f"sum({term})" for term in terms)
        return engine.fetch(f"SELECT count(*), {sums} FROM {engine.quoted(*table.parts)}", 1).rows

    columns = [(engine.quoted(each.name), each.type) for each in table.columns]
    if engine.dialect == "sqlite":
        with suppress(sqlite3.OperationalError):  # This is quicker, but not every table has a rowid.
            return fetch(*(f"{hashed([each], 'sqlite')} * (_rowid_ % 251 + 1)" for each in columns))
    return fetch(hashed(columns, engine.dialect))


def _with_viewed_files(engine: Engine) -> Iterator[tuple[Table, list[Path]]]:
    """Each table, with the data files that it reads if it is a view in DuckDB."""
    from ..sql.engines.duck import DuckDB, definitions
    from ..sql.views import view_reads

    tables = engine.catalog()
    has_views = any(table.is_view for table in tables)
    defined = definitions(engine.connection) if has_views and isinstance(engine, DuckDB) else {}
    for table in tables:
        reads = view_reads("", table.parts[-1:] if table.is_view else (), defined)
        yield table, [Path(os.path.realpath(each.name)) for each in reads if each.kind == "file"]


@contextmanager
def _not_waiting(engine: Engine) -> Iterator[None]:
    """For a SQLite database that a writer has locked, since every call would wait anew."""
    with ExitStack() as restore:
        if engine.dialect == "sqlite":
            [(milliseconds,)] = engine.fetch("PRAGMA busy_timeout", 1).rows
            restore.callback(engine.fetch, f"PRAGMA busy_timeout = {milliseconds}", 1)
            engine.fetch(f"PRAGMA busy_timeout = {_MOST_WAIT_MS}", 1)
        yield


def _stamps(file: str) -> list[object]:
    """Merely reading a database can make an empty side file."""
    stamps = (stamp_of(Path(file + side)) for side in _SIDE_FILES if os.path.isabs(file))
    return [stamp for stamp in stamps if stamp and stamp[0]]
