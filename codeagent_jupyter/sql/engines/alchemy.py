"""SQLAlchemy engines and connections. SQLite and psycopg are reached through their own drivers."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy
from sqlglot import exp

from ...core.errors import ToolError
from ..engine import SCHEMA_VIEWS, Column, Engine, Result, Table, collect, unknown_functions
from ..kinds import class_name
from ..parsing import limited
from . import postgres, sqlite

_READ_ONLY = {
    "mysql": "START TRANSACTION READ ONLY",
    "postgres": "BEGIN READ ONLY",
    "redshift": "BEGIN READ ONLY",
    "duckdb": "BEGIN TRANSACTION READ ONLY",
    "trino": "START TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
}
_SYSTEM = ("information_schema", "pg_catalog", "mysql", "performance_schema", "sys", "system")


class Alchemy(Engine):
    """Any other database, on a connection of its own from the user's pool."""

    def __init__(self, connection: Any, dialect: str) -> None:
        self.dialect = dialect
        self._connection = connection
        self._inspector = sqlalchemy.inspect(connection)
        self._cursor: Any = None
        self._session = self.fetch("SELECT CONNECTION_ID()", 1).rows[0][0] if dialect == "mysql" else None

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        *places, last = (part.name for part in name)
        schema = ".".join(places) or None
        if places and places[-1].lower() in _SYSTEM:
            is_open = places[-1].lower() == "information_schema" and last.lower() in SCHEMA_VIEWS
            return Table(f"{schema}.{last}", (*places, last)) if is_open else None
        tables = self._tables(schema)
        exact = [table for table in tables if self._plain(table.parts[-1]) == last]
        for table in exact or [table for table in tables if table.parts[-1].lower() == last.lower()]:
            columns = self._inspector.get_columns(self._plain(table.parts[-1]), schema)
            described = tuple(Column(each["name"], self._type(each["type"])) for each in columns)
            return Table(table.label, table.parts, described, table.is_view)
        return None

    def catalog(self) -> list[Table]:
        skipped = (*_SYSTEM, str(self._inspector.default_schema_name).lower())
        others = [name for name in self._inspector.get_schema_names() if name.lower() not in skipped]
        return [table for schema in (None, *others) for table in self._tables(schema)]

    def keys(self, table: Table) -> list[str]:
        name, schema = self._plain(table.parts[-1]), table.label.rpartition(".")[0] or None
        primary = self._inspector.get_pk_constraint(name, schema)["constrained_columns"]
        return [f"PRIMARY KEY ({', '.join(primary)})"] * bool(primary) + [
            f"FOREIGN KEY ({', '.join(key['constrained_columns'])}) "
            f"REFERENCES {key['referred_table']}({', '.join(key['referred_columns'])})"
            for key in self._inspector.get_foreign_keys(name, schema)
        ]

    def refused(self, tree: exp.Expr, tables: Collection[Table]) -> set[str]:
        return unknown_functions(tree)

    def run(self, tree: exp.Expr, limit: int) -> Result:
        return super().run(limited(tree, limit + 1), limit)

    def fetch(self, sql: str, limit: int) -> Result:
        with closing(self._connection.connection.cursor()) as self._cursor:
            self._cursor.execute(sql)
            columns = [Column(each[0]) for each in self._cursor.description]
            return collect(columns, self._cursor.fetchone, limit)

    def cancel(self) -> None:
        """The DB-API has no way to cancel, so this tries what drivers offer."""
        if self._session is not None:
            with self._connection.engine.connect() as other:
                other.exec_driver_sql(f"KILL QUERY {int(self._session)}")
            return
        for holder in (self._cursor, self._connection.connection.driver_connection):
            if cancel := getattr(holder, "cancel", None) or getattr(holder, "interrupt", None):
                cancel()
                return

    def _tables(self, schema: str | None) -> list[Table]:
        places = schema.split(".") if schema else []
        listed = (self._inspector.get_table_names(schema), self._inspector.get_view_names(schema))
        return [
            Table(".".join([*places, name]), tuple(map(self._stored, [*places, name])), is_view=bool(is_view))
            for is_view, names in enumerate(listed)
            for name in names
        ]

    def _stored(self, name: str) -> str:
        """SQLAlchemy gives in lower case the names that Oracle and Snowflake store in upper case."""
        dialect = self._connection.dialect
        return str(dialect.denormalize_name(name)) if dialect.requires_name_normalize else name

    def _plain(self, name: str) -> str:
        dialect = self._connection.dialect
        return str(dialect.normalize_name(name)) if dialect.requires_name_normalize else name

    def _type(self, kind: Any) -> str:
        try:
            return str(kind.compile(self._connection.dialect))
        except sqlalchemy.exc.CompileError:
            return ""


@contextmanager
def on_connectable(value: Any, dialect: str) -> Iterator[Engine]:
    if value.dialect.driver == "pysqlite":
        with _driver(value) as driver, sqlite.on_connection(driver, ("regexp", "floor")) as engine:
            yield engine
    elif dialect == "postgres" and value.dialect.driver in ("psycopg", "psycopg2"):
        with _driver(value) as driver, postgres.on_connection(driver) as engine:
            yield engine
    else:
        with value.engine.connect() as connection:
            other = Alchemy(connection, dialect)
            if class_name(type(value))[1] == "Connection" and value.in_transaction():
                other.notes = ("It ran on a second connection, which does not see uncommitted rows.",)
            try:
                if dialect in _READ_ONLY:
                    connection.exec_driver_sql(_READ_ONLY[dialect])
                yield other
            finally:
                connection.connection.rollback()


@contextmanager
def _driver(value: Any) -> Iterator[Any]:
    if isinstance(value, sqlalchemy.Connection):
        yield value.connection.driver_connection
    elif isinstance(value.pool, sqlalchemy.StaticPool):
        # Everyone shares its one connection, and giving that back to the pool would roll their work back.
        yield value.pool.connection.driver_connection
    else:
        with closing(_connected(value)) as pooled:
            yield pooled.driver_connection


def _connected(engine: Any) -> Any:
    """SQLite would create a file that is not there. Only the driver's arguments have its full path."""

    def check(_dialect: Any, _record: Any, arguments: Sequence[Any], _keywords: Any) -> None:
        file = str(arguments[0]) if engine.dialect.name == "sqlite" else ""
        if os.path.isabs(file) and not os.path.exists(file):
            raise ToolError(f"The database file {file:.200} is not there.")

    sqlalchemy.event.listen(engine, "do_connect", check)
    try:
        return engine.raw_connection()
    finally:
        sqlalchemy.event.remove(engine, "do_connect", check)
