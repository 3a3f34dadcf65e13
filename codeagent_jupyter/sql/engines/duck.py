"""DuckDB: the user's own connection, a database file, and the locked database that frames are read in."""

from __future__ import annotations

import functools
import os
import re
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import psutil
from sqlglot import exp

from ...core.errors import ToolError
from ..engine import SCHEMA_VIEWS, Column, Engine, Result, Table, collect
from ..files import FAULTY_OPTIMIZERS
from ..parsing import called, generate

MEMORY_LIMIT = "2GB"
SPILL_LIMIT = "20GB"

# Whatever else has side effects is refused.
_HARMLESS = frozenset({"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "error"})
_REVEALING = frozenset({"current_setting", "getvariable", "getenv", "json_serialize_plan", "pg_sleep"})
_LOCAL_EXTENSIONS = frozenset(
    {
        *("core_functions", "icu", "json", "parquet", "autocomplete", "excel", "fts", "inet"),
        *("sqlite_scanner", "spatial", "tpch", "tpcds", "vss", "jemalloc"),
    }
)
_FUNCTIONS = """
    SELECT lower(function_name), count(*),
        bool_or(function_type IN ('scalar', 'aggregate', 'window', 'macro')),
        bool_or(coalesce(has_side_effects, false)),
        bool_or(function_type = 'scalar' AND extension_name IS NULL)
    FROM system.main.duckdb_functions() GROUP BY ALL"""
_COLUMNS = """
    SELECT database_name, schema_name, table_name, in_search_path(database_name, schema_name),
        t.table_oid IS NULL, t.estimated_size, column_name, data_type
    FROM system.main.duckdb_columns() c
    LEFT JOIN system.main.duckdb_tables() t USING (database_name, schema_name, table_name)
    WHERE {} ORDER BY database_name <> 'temp', database_name <> current_database(),
        schema_name <> current_schema(), 1, 2, 3, column_index"""
_VIEWS = "SELECT lower(view_name), sql FROM system.main.duckdb_views() WHERE NOT internal ORDER BY ALL"
_MACROS = """
    SELECT lower(function_name), if(function_type = 'macro', 'SELECT ', '') || macro_definition
    FROM system.main.duckdb_functions() WHERE NOT internal AND macro_definition IS NOT NULL ORDER BY ALL"""

# The definitions of each connection that one of our queries is running on, by its id.
_in_use: dict[int, dict[str, list[str]]] = {}
_opening = threading.RLock()


class _Function(NamedTuple):
    """All that DuckDB has under one name. It lists a Python function as native: a scalar of no extension."""

    overloads: int
    computes: bool
    has_effects: bool
    is_native: bool


class DuckDB(Engine):
    """`any_schema` is for a second connection, which cannot know the search path of the user's."""

    dialect = "duckdb"
    is_stock = False
    """Whether nobody can have added a function."""

    def __init__(self, connection: Any, *, any_schema: bool = False) -> None:
        self.connection = connection
        self._any_schema = any_schema

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        *places, last = (part.name.lower() for part in name)
        if places and places[-1] == "information_schema" and last in SCHEMA_VIEWS:
            return Table(f"information_schema.{last}", ("system", "information_schema", last))
        own = "" if last in SCHEMA_VIEWS and not places else "NOT c.internal AND "
        found = [
            table
            for table in self._tables(f"{own}lower(table_name) = {self.literal(last)}")
            if (self._any_schema or table.label == table.parts[-1] if not places else _lies_in(table, places))
        ]
        if self._any_schema and len(found) > 1:
            names = " or ".join(".".join(table.parts) for table in found)
            raise ToolError(f"Several tables have that name. Write {names:.500}.")
        return found[0] if found else None

    def catalog(self) -> list[Table]:
        return self._tables("NOT c.internal")

    def keys(self, table: Table) -> list[str]:
        rows = self.connection.execute(
            "SELECT constraint_text FROM system.main.duckdb_constraints() "
            "WHERE [database_name, schema_name, table_name] = ? AND constraint_type LIKE '% KEY'",
            [list(table.parts)],
        )
        return [text.replace("KEY(", "KEY (") for (text,) in rows.fetchall()]

    def refused(self, tree: exp.Expr, tables: Collection[Table]) -> set[str]:
        names = {name.lstrip(".") for name in called(generate(tree, self.dialect), self.dialect)}
        stock = _stock_functions()
        here = stock if self.is_stock else _functions_of(self.connection)
        # The user's connection would download and load an extension to get a function or type that it lacks.
        probes = {name: f"{self.quoted(name)}()" for name in names - here.keys()}
        probes |= {(kind := each.sql(self.dialect)): f"NULL::{kind}" for each in tree.find_all(exp.DataType)}
        absent = set() if self.is_stock else _needing_extensions(probes)
        return absent | {
            name
            for name in names & (here.keys() | _REVEALING) - {"unnest"}
            # The user's macro or Python function adds to the count of a name that DuckDB has too.
            if name not in stock or here[name] != stock[name] or not _is_safe(name, stock[name])
        }

    def fetch(self, sql: str, limit: int) -> Result:
        relation = self.connection.sql(sql)
        columns = [
            Column(name, str(kind)) for name, kind in zip(relation.columns, relation.types, strict=True)
        ]
        if not limit:
            return Result(tuple(columns), [])
        values = ", ".join(_exact(position, column) for position, column in enumerate(columns, 1))
        try:
            cursor = self.connection.execute(f"SELECT {values} FROM ({sql}) LIMIT {limit + 1}")
            return collect(columns, cursor.fetchone, limit)
        except duckdb.OutOfMemoryException:
            # Its own message says to change settings, which a query cannot.
            raise ToolError(
                "The query is over DuckDB's memory limit. Filter it, or use approximate aggregates."
            ) from None
        finally:
            self.connection.abort()

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def cancel(self) -> None:
        self.connection.interrupt()

    def _tables(self, condition: str) -> list[Table]:
        rows = self.connection.execute(_COLUMNS.format(condition)).fetchall()
        tables: dict[str, Table] = {}
        for (*parts, is_near, is_view, size), group in groupby(rows, lambda row: row[:6]):
            label = parts[-1] if is_near and parts[-1].lower() not in tables else ".".join(parts)
            columns = tuple(Column(*row[6:]) for row in group)
            tables[label.lower()] = Table(label, tuple(parts), columns, is_view, size)
        return list(tables.values())


@contextmanager
def on_connection(connection: Any) -> Iterator[Engine]:
    """In a read-only transaction. An error would abort an open one of the user's, so that is left alone."""
    with _opening:
        _in_use[id(connection)] = definitions(connection)
    try:
        with _read_only(connection) as engine:
            yield engine
    finally:
        _in_use.pop(id(connection), None)


def definitions(connection: Any) -> dict[str, list[str]]:
    """The SQL of the user's views and macros that a query would see, by name. It never waits for a query."""
    with _opening:
        if (known := _in_use.get(id(connection))) is not None:
            return known
        found: dict[str, list[str]] = {}
        with closing(connection.cursor()) if _busy_with(connection) else nullcontext(connection) as used:
            views = used.sql(_VIEWS).fetchall()
            for name, sql in [*views, *used.sql(_MACROS).fetchall()] if views else ():
                found.setdefault(name, []).append(sql)
        return found


@contextmanager
def _read_only(connection: Any) -> Iterator[Engine]:
    busy = _busy_with(connection)
    used = connection.cursor() if busy else connection
    engine = DuckDB(used, any_schema=bool(busy))
    if busy:
        engine.notes = (f"The connection has {busy}, so temporary tables and uncommitted rows are not seen.",)
    used.execute("BEGIN TRANSACTION READ ONLY")
    try:
        yield engine
    finally:
        used.execute("ROLLBACK")
        if busy:
            used.close()


@contextmanager
def on_file(path: Path) -> Iterator[Engine]:
    is_open = ToolError(f"This session has {path.name} open. Give that connection's variable.")
    # Closing the file would drop the lock of whatever in this process has attached it.
    if psutil.POSIX and os.path.realpath(path) in (each.path for each in psutil.Process().open_files()):
        raise is_open
    try:
        with confined(str(path)) as connection:
            lock(connection)
            yield DuckDB(connection)
    except duckdb.ConnectionException:
        raise is_open from None


@contextmanager
def confined(database: str = ":memory:") -> Iterator[Any]:
    """A connection of our own, with limits, that finds no Python variable and loads no extension."""
    with tempfile.TemporaryDirectory(prefix="codeagent-query-") as spill:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "disabled_optimizers": FAULTY_OPTIMIZERS,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": spill,
            "max_temp_directory_size": SPILL_LIMIT,
        }
        with closing(duckdb.connect(database, database != ":memory:", settings)) as connection:
            yield connection


def lock(connection: Any, paths: Collection[str] = ()) -> None:
    """From here on, the connection opens no file but these, and no setting can change."""
    if paths:
        connection.execute("SET allowed_paths = ?", [list(paths)])
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")


def concern(connection: Any) -> str:
    """Why a query on the user's connection may leave this machine or run their code, if it may."""
    with closing(connection.cursor()) as cursor:
        loaded = cursor.execute("SELECT extension_name FROM system.main.duckdb_extensions() WHERE loaded")
        if others := {name for (name,) in loaded.fetchall()} - _LOCAL_EXTENSIONS:
            return f"has the extension {min(others)}, so it may reach a server"
        if cursor.list_filesystems():
            return "has a file system registered, so it may reach a server"
        stock = _stock_functions()
        if any(kind.is_native and name not in stock for name, kind in _functions_of(cursor).items()):
            return "has Python functions, which its views may call"
    return ""


def _busy_with(connection: Any) -> str:
    try:
        # Unlike `execute`, `sql` does not throw away a result that the user is still fetching.
        ids = {connection.sql("SELECT system.main.txid_current()").fetchall()[0] for _ in range(2)}
    except duckdb.ResourceInUseException:
        return "a result that is not fully fetched"
    except duckdb.Error:
        return "a failed transaction"
    return "an open transaction" if len(ids) == 1 else ""


def _functions_of(connection: Any) -> dict[str, _Function]:
    return {name: _Function(*facts) for name, *facts in connection.execute(_FUNCTIONS).fetchall()}


@functools.cache
def _stock_database() -> Any:
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access")
    return duckdb.connect(config=dict.fromkeys(off, False))


@functools.cache
def _stock_functions() -> dict[str, _Function]:
    with closing(_stock_database().cursor()) as cursor:
        return _functions_of(cursor)


def _needing_extensions(probes: Mapping[str, str]) -> set[str]:
    """The names whose expression DuckDB can bind only with an extension that is not built in."""
    names = set()
    with closing(_stock_database().cursor()) as cursor:
        for name, expression in probes.items():
            try:
                cursor.sql(f"SELECT {expression}")
            except duckdb.Error as error:
                if "is not in the catalog" in str(error):
                    names.add(name)
    return names


def _is_safe(name: str, function: _Function) -> bool:
    return function.computes and name not in _REVEALING and (name in _HARMLESS or not function.has_effects)


def _lies_in(table: Table, places: list[str]) -> bool:
    database, schema = (part.lower() for part in table.parts[:2])
    return places in ([database, schema], [schema]) or (places == [database] and schema == "main")


def _exact(position: int, column: Column) -> str:
    """Python's own types would make a month 30 days, drop nanoseconds, and show 0.1 as 0.10000000149."""
    if column.type == "FLOAT":
        return f"#{position}::VARCHAR::DOUBLE"
    return (
        f"#{position}::VARCHAR"
        if re.fullmatch(r"DATE|TIME[A-Z_ ]*|INTERVAL", column.type)
        else f"#{position}"
    )
