"""An Ibis back end whose driver we have no engine for, such as BigQuery, Snowflake or ClickHouse."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from sqlglot import exp

from ..engine import Column, Engine, Result, Table, collect, unknown_functions


class Ibis(Engine):
    def __init__(self, backend: Any, dialect: str) -> None:
        self.dialect = dialect
        self._backend = backend

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        *places, last = (part.name for part in name)
        if {place.lower() for place in places} & {"system", "sys", "mysql", "performance_schema"}:
            return None
        where = {"database": ".".join(places)} if places else {}
        names = self._backend.list_tables(**where)
        for found in [last] if last in names else [each for each in names if each.lower() == last.lower()]:
            columns = _columns(self._backend.table(found, **where))
            return Table(".".join([*places, found]), (*places, found), columns)
        return None

    def catalog(self) -> list[Table]:
        return [Table(name, (name,)) for name in self._backend.list_tables()]

    def refused(self, tree: exp.Expr, tables: Collection[Table]) -> set[str]:
        return unknown_functions(tree)

    def fetch(self, sql: str, limit: int) -> Result:
        # Ibis runs it as a subquery, where no other statement parses.
        table = self._backend.sql(sql)
        fetched = table.limit(limit + 1).to_pyarrow()
        rows = zip(*(column.to_pylist() for column in fetched.columns), strict=True)
        return collect(_columns(table), partial(next, rows, None), limit)


@contextmanager
def on_backend(backend: Any, dialect: str) -> Iterator[Engine]:
    yield Ibis(backend, dialect)


def _columns(table: Any) -> tuple[Column, ...]:
    return tuple(Column(name, str(kind)) for name, kind in table.schema().items())
