"""Finds what a name stands for, and what opening it would read, for the gate to judge."""

from __future__ import annotations

import importlib
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from sqlglot.dialects import Dialect

from ..core.errors import ToolError
from ..core.tools import DataRead
from .checking import listed, nearest
from .engine import Engine, engine_errors
from .kinds import is_database, kind_of
from .stopping import Cancellation

Opener: TypeAlias = Callable[[Cancellation], AbstractContextManager[Engine]]

_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "awsathena": "athena"}
_TITLES = {
    "duckdb": "DuckDB",
    "sqlite": "SQLite",
    "postgres": "PostgreSQL",
    "mysql": "MySQL",
    "tsql": "SQL Server",
    "bigquery": "BigQuery",
    "clickhouse": "ClickHouse",
    "": "standard",
}
_HEADER = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read(16))"


@dataclass(frozen=True)
class Source:
    dialect: str
    """As sqlglot names it."""
    open: Opener
    find_reads: Callable[[], tuple[DataRead, ...]]
    bound_to_caller: bool = False
    """A sqlite3 connection works only on the thread that made it."""

    @cached_property
    def reads(self) -> tuple[DataRead, ...]:
        """What the gate must allow first."""
        return self.find_reads()

    @property
    def title(self) -> str:
        return _TITLES.get(self.dialect, self.dialect.title())


def named_source(name: str, variables: Mapping[str, Any]) -> Source:
    """The connection in that variable, or the database file at that path. It must pass `is_database`."""
    if name in variables:
        value = _driver(variables[name])
        dialect, opener = _connection(value)

        def reads() -> tuple[DataRead, ...]:
            with engine_errors():
                concern = _concern(value)
            return (DataRead("variable", name, concern and f"`{name}` {concern}."),)

        return Source(dialect, opener, reads, bound_to_caller=dialect == "sqlite")
    if "://" in name:
        raise ToolError("`source` is a variable or the path of a file, not a URL.")
    path = Path(name).expanduser().absolute()
    dialect = _file_dialect(path)

    def open_file(cancellation: Cancellation) -> AbstractContextManager[Engine]:
        if not path.is_file():
            raise ToolError(f"There is no file {name:.200}. Glob finds files by name.")
        return _opener("duck" if dialect == "duckdb" else "sqlite", "on_file", path)(cancellation)

    return Source(dialect, open_file, lambda: (_file(path),))


def with_views(source: Source, name: str, value: Any, tables: Sequence[str]) -> Source:
    """The source of a query on those tables, which in DuckDB may be views of files."""
    if _library(connection := _driver(value)) != "duckdb":
        return source
    from .engines.duck import definitions
    from .views import view_reads

    def reads() -> tuple[DataRead, ...]:
        with engine_errors():
            defined = definitions(connection)
        return tuple(dict.fromkeys([*source.reads, *view_reads(name, tables, defined)]))

    return replace(source, find_reads=reads)


def local_source(names: Iterable[str], variables: Mapping[str, Any], used: Iterable[str] = ()) -> Source:
    """The frames and data files of those names, in one DuckDB. `used` are database files, for an error."""
    from .engines.local import DataFiles, on_tables

    tables: dict[str, Any] = {}
    reads: list[DataRead] = []
    for name in dict.fromkeys(names):
        if variable := frame_named(name, variables):
            tables[name] = value = variables[variable]
            kind = kind_of(value)
            is_lazy = kind is not None and kind.role == "lazy"
            concern = f"`{variable}` is lazy: computing it may run your code or reach a server." * is_lazy
            reads.append(DataRead("variable", variable, concern))
        elif "://" in name:
            raise ToolError("Query reads files on this machine, not URLs.")
        elif name not in variables and "." in name and _is_data_file(name):
            tables[name] = files = DataFiles.named(name)
            reads += map(_file, files.paths)
        else:
            raise ToolError(_no_frame(name, variables, used))
    return Source("duckdb", partial(on_tables, tables), lambda: tuple(dict.fromkeys(reads)))


def databases(variables: Mapping[str, Any], files: Iterable[str]) -> list[str]:
    """Those in play. To import duckdb is not yet to have a database."""
    connections = _having(variables, "connection")
    return [*(name for name in connections if type(variables[name]) is not ModuleType), *files]


def may_be_local(name: str, variables: Mapping[str, Any]) -> bool:
    """Whether a table's name is, or is near, that of a variable with rows or of a file."""
    is_file = "." in name and (_is_data_file(name) or is_database(name, variables))
    return is_file or bool(nearest(name, _having(variables, "frame", "lazy", "remote")))


def no_source(name: str, variables: Mapping[str, Any]) -> str:
    known = _having(variables, "connection")
    close = nearest(name, known)
    advice = f"The nearest is {close}." if close else f"The connections: {listed(known) or 'none'}."
    return (
        f"{name:.200} is not a connection, nor the path of a SQLite or DuckDB file. {advice} "
        "For frames and data files, leave `source` out."
    )


def through(name: str, value: Any) -> str:
    """How to query a lazy frame."""
    kind = kind_of(value)
    if kind is None or kind.role != "remote":
        return f"Query can read it as the table {name}."
    owner = "Spark session" if kind.library == "pyspark" else "Ibis back end"
    return f"Give Query its {owner} as `source`, and name a table or view of that."


def _library(value: Any) -> str:
    kind = kind_of(value)
    return kind.library if kind and kind.role == "connection" else ""


def _driver(value: Any) -> Any:
    """The connection inside an Ibis back end, if we have an engine for it, or behind `duckdb.sql`."""
    if type(value) is ModuleType:
        return value.default_connection()
    inside = (vars(value).get(name) for name in ("con", "_session")) if _library(value) == "ibis" else ()
    return next(filter(_library, inside), value)


def _connection(value: Any) -> tuple[str, Opener]:
    """Its dialect, and how to open it."""
    match _library(value):
        case "sqlite3":
            return "sqlite", _opener("sqlite", "on_connection", value)
        case "duckdb":
            return "duckdb", _opener("duck", "on_connection", value)
        case "psycopg" | "psycopg2":
            return "postgres", _opener("postgres", "on_connection", value)
        case "pyspark":
            return "spark", _opener("spark", "on_session", value)
        case "sqlalchemy":
            dialect = _dialect(value.dialect.name)
            return dialect, _opener("alchemy", "on_connectable", value, dialect)
    dialect = _dialect(value.name)
    return dialect, _opener("ibis", "on_backend", value, dialect)


def _concern(value: Any) -> str:
    """Why the user must agree to queries on a connection, if they must."""
    match _library(value):
        case "duckdb":
            from .engines.duck import concern

            return concern(value)
        case "pyspark":
            return "is a Spark session, which may use a cluster and run your code"
        case "ibis":
            return "is an Ibis back end, which may be a server"
        case "sqlite3":
            return ""
        case "sqlalchemy" if value.dialect.driver == "pysqlite":
            return ""
    return "is a database server"


def _opener(module: str, function: str, *arguments: Any) -> Opener:
    """Each engine imports its driver, so only the one in use is loaded."""

    def open_engine(cancellation: Cancellation) -> AbstractContextManager[Engine]:
        engines = importlib.import_module(f"{__package__}.engines.{module}")
        opened: AbstractContextManager[Engine] = getattr(engines, function)(*arguments)
        return opened

    return open_engine


def _dialect(name: str) -> str:
    name = _DIALECTS.get(name, name)
    return name if Dialect.get(name) else ""


def _file(path: Path) -> DataRead:
    return DataRead("file", str(path))


def _file_dialect(path: Path) -> str:
    if path.suffix.lower() != ".db" or not path.is_file():
        return "duckdb" if path.suffix.lower() in (".duckdb", ".ddb") else "sqlite"
    status = path.stat()
    return _dialect_by_header(path, status.st_ino, status.st_mtime_ns)


@lru_cache
def _dialect_by_header(path: Path, *version: int) -> str:
    # In another process: closing a file drops every POSIX lock that this one's connections hold on it.
    header = subprocess.run([sys.executable, "-ISc", _HEADER, path], capture_output=True, timeout=10).stdout
    return "duckdb" if header[8:12] == b"DUCK" else "sqlite"


def _is_data_file(name: str) -> bool:
    from .files import is_data_file

    return is_data_file(name)


def _having(variables: Mapping[str, Any], *roles: str) -> list[str]:
    return [name for name, value in variables.items() if (kind := kind_of(value)) and kind.role in roles]


def frame_named(name: str, variables: Mapping[str, Any]) -> str | None:
    """SQL ignores case, so `DF` finds `df` where that is the only frame that it could mean."""
    alike = {each: value for each, value in variables.items() if each.lower() == name.lower()}
    frames = _having(alike, "frame", "lazy")
    return name if name in frames else frames[0] if len(frames) == 1 else None


def _no_frame(name: str, variables: Mapping[str, Any], files: Iterable[str]) -> str:
    frames, connections = _having(variables, "frame", "lazy"), _having(variables, "connection")
    first = name.partition(".")[0]
    if first in connections or is_database(name, variables):
        return f"That is a database. Give {first if first in connections else name:.200} as `source`."
    if (kind := kind_of(variables.get(name))) and kind.role == "remote":
        return f"{name} is not in this process. {through(name, variables[name])}"
    close = nearest(name, frames)
    advice = f"The nearest is {close}." if close else f"The frames: {listed(frames) or 'none'}."
    sources = " or ".join(f"source={each!r}" for each in databases(variables, files)[:5])
    elsewhere = sources and f" If it is a table in a database, call Query again now, with {sources}."
    return f"There is no frame or data file named {name:.200}. {advice}{elsewhere}"
