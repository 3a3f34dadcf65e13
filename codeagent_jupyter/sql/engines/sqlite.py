"""SQLite: the user's own connection, or a database file."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from sqlglot import exp

from ..engine import MAX_RESULT_CHARACTERS, SCHEMA_VIEWS, Column, Engine, Result, Table, collect
from ..parsing import called, generate

_REFUSED = frozenset({"load_extension", "fts3_tokenizer", "sqlite_log", "optimize", "readfile", "writefile"})


class SQLite(Engine):
    """`trusted` names the functions that a library has added, which are not the user's code."""

    dialect = "sqlite"

    def __init__(self, connection: sqlite3.Connection, trusted: Collection[str] = ()) -> None:
        self._connection = connection
        self._trusted = frozenset(trusted)

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        *places, last = (part.name.lower() for part in name)
        if last in SCHEMA_VIEWS and last.startswith("sqlite_"):
            return Table(last, (*places[-1:], last))
        for table in self._tables():
            if table.parts[1].lower() == last and places in ([], [table.parts[0].lower()]):
                return self._with_columns(table)
        return None

    def catalog(self) -> list[Table]:
        return [self._with_columns(table) for table in self._tables()]

    def keys(self, table: Table) -> list[str]:
        schema, name = table.parts
        primary = self.rows("SELECT name FROM pragma_table_info(?, ?) WHERE pk ORDER BY pk", name, schema)
        keys = [f"PRIMARY KEY ({', '.join(name for (name,) in primary)})"] if primary else []
        foreign = self.rows(
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?, ?)', name, schema
        )
        for (_, parent), group in groupby(foreign, lambda row: row[:2]):
            own, theirs = zip(*(row[2:] for row in group), strict=True)
            target = f"{parent}({', '.join(theirs)})" if all(theirs) else parent
            keys.append(f"FOREIGN KEY ({', '.join(own)}) REFERENCES {target}")
        return keys

    def refused(self, tree: exp.Expr, tables: Collection[Table]) -> set[str]:
        with closing(sqlite3.connect(":memory:")) as fresh:
            stock = set(SQLite(fresh).rows("PRAGMA function_list"))
        added = {row[0].lower() for row in set(self.rows("PRAGMA function_list")) - stock}
        sql = generate(tree, self.dialect)
        names = called(sql, self.dialect)
        if added:
            # The compiled program also has the calls that views and operators such as REGEXP make.
            with suppress(sqlite3.Error):
                steps = self.rows(f"EXPLAIN {sql}")
                calls = (step[5] for step in steps if step[1].startswith(("Func", "PureFunc", "Agg")))
                names |= {str(call).rpartition("(")[0].lower() for call in calls}
        return names & (added - self._trusted | _REFUSED)

    def run(self, tree: exp.Expr, limit: int) -> Result:
        # SQLite takes a misspelt "name" for text, and gives a wrong figure. It never does so for `name`.
        tree = tree.copy()
        for name in tree.find_all(exp.Identifier):
            if name.quoted:
                name.set("this", "`" + name.name.replace("`", "``") + "`")
                name.set("quoted", False)
        result = super().run(tree, limit)
        columns = tuple(replace(each, name=each.name.replace("`", '"')) for each in result.columns)
        return replace(result, columns=columns)

    def fetch(self, sql: str, limit: int) -> Result:
        with closing(sqlite3.Cursor(self._connection)) as cursor:
            cursor.execute(sql)
            return collect([Column(each[0]) for each in cursor.description], cursor.fetchone, limit)

    def cancel(self) -> None:
        sqlite3.Connection.interrupt(self._connection)

    def rows(self, sql: str, *parameters: str) -> list[Any]:
        """On a bare cursor, which has none of the connection's row factory."""
        with closing(sqlite3.Cursor(self._connection)) as cursor:
            return cursor.execute(sql, parameters).fetchall()

    def _tables(self) -> list[Table]:
        """In the order in which SQLite looks for a name."""
        attached = [row[1] for row in self.rows("PRAGMA database_list") if row[1] != "temp"]
        tables: dict[str, Table] = {}
        for schema in ("temp", *attached):
            for name, kind in self.rows(
                f"SELECT name, type FROM {self.quoted(schema)}.sqlite_master "
                r"WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"
            ):
                label = f"{schema}.{name}" if name.lower() in tables else name
                tables[label.lower()] = Table(label, (schema, name), is_view=kind == "view")
        return list(tables.values())

    def _with_columns(self, table: Table) -> Table:
        schema, name = table.parts
        try:
            rows = self.rows(
                "SELECT name, type FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1", name, schema
            )
        except sqlite3.OperationalError:  # A view of a table that is gone, or a virtual table with no module.
            return table
        return replace(table, columns=tuple(Column(*row) for row in rows))


@contextmanager
def on_connection(connection: sqlite3.Connection, trusted: Collection[str] = ()) -> Iterator[Engine]:
    """An open transaction of the user's is read in, and stays open."""
    engine = SQLite(connection, trusted)
    with ExitStack() as restore:
        restore.callback(setattr, connection, "text_factory", connection.text_factory)
        connection.text_factory = lambda data: data.decode(errors="replace")
        [(query_only,)] = engine.rows("PRAGMA query_only")
        restore.callback(engine.rows, f"PRAGMA query_only = {query_only}")
        engine.rows("PRAGMA query_only = 1")
        length = connection.getlimit(sqlite3.SQLITE_LIMIT_LENGTH)
        restore.callback(connection.setlimit, sqlite3.SQLITE_LIMIT_LENGTH, length)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(length, MAX_RESULT_CHARACTERS))
        if not connection.in_transaction:
            engine.rows("BEGIN")
            # Not ROLLBACK, which may abort a cursor that the user is still reading.
            restore.callback(lambda: connection.in_transaction and engine.rows("COMMIT"))
        yield engine


@contextmanager
def on_file(path: Path) -> Iterator[Engine]:
    # Read-only, SQLite makes the two side files of a WAL database but cannot remove them. Where they or a
    # journal are there already, it must be read-only, or it would write them into the database.
    path = path.resolve()
    has_side_files = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
    uri = f"{path.as_uri()}?mode={'ro' if has_side_files else 'rw'}"
    with closing(sqlite3.connect(uri, uri=True)) as connection, on_connection(connection) as engine:
        yield engine
