"""PostgreSQL, through psycopg 2 or 3."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any

from sqlglot import exp

from ...core.errors import ToolError
from .. import stopping
from ..engine import SCHEMA_VIEWS, Column, Engine, Result, Table, collect
from ..parsing import called, generate, limited

_IDLE, _IN_TRANSACTION = 0, 2
_SYSTEM = ("pg_catalog", "information_schema")
# A read-only transaction still lets a function read the server's files, take locks and end other sessions.
_REVEALING = re.compile(r"_?pg_.*|.*_to_xml.*|current_setting|current_query|txid_.*|inet_(server|client)_.*")
_HARMLESS = frozenset(
    {
        *("random", "random_normal", "gen_random_uuid", "clock_timestamp", "system", "bernoulli"),
        *("pg_typeof", "pg_size_pretty", "pg_column_size", "pg_relation_size", "pg_total_relation_size"),
    }
)
_COLUMNS = """
    SELECT n.nspname, c.relname, pg_catalog.pg_table_is_visible(c.oid), c.relkind = 'v', c.reltuples,
        a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {} ORDER BY 1, 2, a.attnum"""


class Postgres(Engine):
    dialect = "postgres"

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        if len(name) > 3:
            return None
        written = self.literal(".".join(part.sql(self.dialect) for part in name))
        for table in self._tables(f"c.oid = pg_catalog.to_regclass({written})"):
            is_hidden = table.parts[1].startswith("pg_stat_") or table.parts[0] in _SYSTEM
            return None if is_hidden and table.parts[1] not in SCHEMA_VIEWS else table
        return None

    def catalog(self) -> list[Table]:
        return self._tables(
            f"n.nspname NOT IN {_SYSTEM} AND NOT c.relispartition "
            "AND NOT pg_catalog.pg_is_other_temp_schema(n.oid) "
            "AND pg_catalog.has_any_column_privilege(c.oid, 'SELECT')"
        )

    def keys(self, table: Table) -> list[str]:
        rows = self.rows(
            "SELECT pg_catalog.pg_get_constraintdef(oid) FROM pg_catalog.pg_constraint "
            f"WHERE conrelid = pg_catalog.to_regclass({self.literal(self.quoted(*table.parts))}) "
            "AND contype IN ('p', 'f') ORDER BY contype DESC, conname"
        )
        return [text for (text,) in rows]

    def refused(self, tree: exp.Expr, tables: Collection[Table]) -> set[str]:
        names = called(generate(tree, self.dialect), self.dialect)
        # PostgreSQL also takes `x.f` for the call `f(x)`.
        fields = {column.name for column in tree.find_all(exp.Column) if column.table}
        fields |= {dot.name for dot in tree.find_all(exp.Dot)}
        columns = {column.name.lower() for table in tables for column in table.columns}
        names |= {field.lower() for field in fields} - columns
        if not names:
            return set()
        listed = ", ".join(f"{self.literal(name.lstrip('.'))}::name" for name in names)
        functions = self.rows(
            "SELECT lower(p.proname), n.nspname = 'pg_catalog', p.provolatile::text, "
            "pg_catalog.pg_function_is_visible(p.oid) "
            "FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace "
            f"WHERE lower(p.proname) IN ({listed})"
        )
        return {
            name
            for name, is_built_in, volatility, is_visible in functions
            if (is_visible or f".{name}" in names) and not _is_safe(name, is_built_in, volatility)
        }

    def run(self, tree: exp.Expr, limit: int) -> Result:
        return super().run(limited(tree, limit + 1), limit)

    def fetch(self, sql: str, limit: int) -> Result:
        with closing(self._cursor()) as cursor:
            cursor.execute(sql)
            columns = [Column(each[0], getattr(each, "type_display", "")) for each in cursor.description]
            return collect(columns, cursor.fetchone, limit)

    def cancel(self) -> None:
        self._connection.cancel()

    def rows(self, sql: str) -> list[Any]:
        with closing(self._cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    def _cursor(self) -> Any:
        """One that gives tuples, whatever the user's own give."""
        if hasattr(self._connection, "row_factory"):
            from psycopg.rows import tuple_row

            return self._connection.cursor(row_factory=tuple_row)
        from psycopg2.extensions import cursor

        return self._connection.cursor(cursor_factory=cursor)

    def _tables(self, condition: str) -> list[Table]:
        return [
            Table(
                name if is_visible else f"{schema}.{name}",
                (schema, name),
                tuple(Column(*row[5:]) for row in group),
                is_view,
                int(size) if size > 0 else None,
            )
            for (schema, name, is_visible, is_view, size), group in groupby(
                self.rows(_COLUMNS.format(condition)), lambda row: row[:5]
            )
        ]


@contextmanager
def on_connection(connection: Any) -> Iterator[Engine]:
    """A psycopg connection. Inside an open transaction of the user's, a savepoint undoes all that we set."""
    engine = Postgres(connection)
    status = connection.info.transaction_status
    if status not in (_IDLE, _IN_TRANSACTION):
        raise ToolError("The connection is closed, busy or in a failed transaction. The user must reset it.")
    with ExitStack() as restore:
        if status == _IN_TRANSACTION:
            engine.rows("SAVEPOINT codeagent_query")
            restore.callback(_quietly, engine.rows, "ROLLBACK TO codeagent_query; RELEASE codeagent_query")
            engine.rows("SET LOCAL transaction_read_only = on")
        else:
            # psycopg2 keeps its own record of the transaction, which a plain ROLLBACK would not end.
            end = partial(engine.rows, "ROLLBACK") if connection.autocommit else connection.rollback
            restore.callback(_quietly, end)
            begin = "BEGIN" if connection.autocommit else "SET TRANSACTION"
            engine.rows(f"{begin} ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # The server stops by itself if the kernel dies. A shorter limit of the user's stays.
        most = int(stopping.SECONDS * 1000) + 5000
        engine.rows(
            "SET LOCAL standard_conforming_strings = on; SELECT pg_catalog.set_config('statement_timeout', "
            f"least(nullif(setting::int, 0), {most})::text, true) "
            "FROM pg_catalog.pg_settings WHERE name = 'statement_timeout'"
        )
        yield engine


def _quietly(undo: Callable[..., object], *arguments: str) -> None:
    with suppress(Exception):  # The connection is lost, and the error that says so is on its way.
        undo(*arguments)


def _is_safe(name: str, is_built_in: bool, volatility: str) -> bool:
    if not is_built_in:
        return volatility == "i"
    return name in _HARMLESS or (volatility != "v" and not _REVEALING.fullmatch(name))
