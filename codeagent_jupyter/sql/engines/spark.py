"""A Spark session, classic or Spark Connect."""

from __future__ import annotations

import logging
import threading
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from sqlglot import exp

from ...core.errors import ToolError
from ..engine import Column, Engine, Result, Table, collect
from ..parsing import called, generate

# The first three call any Java method, and the next two turn text into a name or a secret.
_REFUSED = frozenset({"reflect", "try_reflect", "java_method", "identifier", "secret", "try_secret"})


class Spark(Engine):
    dialect = "spark"

    def __init__(self, session: Any) -> None:
        self._session = session
        self._tag = f"codeagent-query-{uuid.uuid4().hex}"
        # Both kinds of mark belong to this thread alone. A classic session finds a tag only on that thread.
        self._has_tags = "connect" in type(session).__module__
        if self._has_tags:
            session.addTag(self._tag)
        else:
            session.sparkContext.setJobGroup(self._tag, "Query", interruptOnCancel=True)

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        parts = tuple(part.name for part in name)
        # Not true of parquet.`/a/path`, which Spark would otherwise read.
        if not self._session.catalog.tableExists(self._checked(self.quoted(*parts))):
            return None
        return Table(".".join(parts), parts, _columns(self._session.table(self.quoted(*parts))))

    def catalog(self) -> list[Table]:
        current, tables = self._session.catalog.currentDatabase(), {}
        for (database,) in self._session.sql("SHOW NAMESPACES").collect():
            for row in self._session.sql(f"SHOW TABLES IN {database}").collect():
                is_near = row.isTemporary or database == current
                parts = (row.tableName,) if is_near else (row.namespace, row.tableName)
                tables[parts] = Table(".".join(parts), parts, is_view=row.isTemporary)
        return list(tables.values())

    def refused(self, tree: exp.Expr, tables: Collection[Table]) -> set[str]:
        names = called(self._checked(generate(tree, self.dialect)), self.dialect)
        users = self._session.sql("SHOW USER FUNCTIONS").collect()
        refused = _REFUSED | {name.rpartition(".")[2].strip("`").lower() for (name,) in users}
        return {name.lstrip(".") for name in names if name in refused or name.startswith(".")}

    def fetch(self, sql: str, limit: int) -> Result:
        # Spark has no read-only mode, but runs a command as soon as it parses one. No subquery is a command.
        self._session.sql(f"SELECT 1 FROM ({self._checked(sql)})").schema  # noqa: B018
        frame = self._session.sql(sql)
        return collect(_columns(frame), partial(next, iter(frame.limit(limit + 1).collect()), None), limit)

    def cancel(self) -> None:
        if self._has_tags:
            self._session.interruptTag(self._tag)
        else:
            self._session.sparkContext.cancelJobGroup(self._tag)

    def _checked(self, sql: str) -> str:
        if "${" in sql:
            raise ToolError("Spark would fill in ${...} from its settings and environment. Leave that out.")
        return sql


@contextmanager
def on_session(session: Any) -> Iterator[Engine]:
    """PySpark 4 logs each error with its Java stack, which would fill the user's cell."""
    thread = threading.get_ident()

    def is_anothers(record: logging.LogRecord) -> bool:
        return record.thread != thread

    with ExitStack() as stack:
        with suppress(ImportError):
            from pyspark.logger import PySparkLogger

            logger = PySparkLogger.getLogger("SQLQueryContextLogger")
            logger.addFilter(is_anothers)
            stack.callback(logger.removeFilter, is_anothers)
        yield Spark(session)


def _columns(frame: Any) -> tuple[Column, ...]:
    return tuple(Column(name, kind) for name, kind in frame.dtypes)
