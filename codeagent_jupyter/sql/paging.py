"""A page of a result that is too long to hold, from running its query again. The rows are for the user."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from ..core.errors import ToolError
from ..core.tools import DataRead
from .checking import CheckedQuery, check
from .engine import Column
from .querying import QueryPlan, opening
from .results import Rerun
from .stopping import stoppable_here

SECONDS = 15.0
# With no other clause, DuckDB gives the rows in the table's order. Its threads shuffle any others.
_OF_A_SCAN = frozenset({"expressions", "from_", "where", "limit", "offset"})


def rerun_of(
    plan: Callable[[], QueryPlan], reads: Sequence[DataRead], shown: Sequence[Column]
) -> Rerun | None:
    """None unless running it again is free: a server may charge for it, and a lazy frame runs code.

    It is planned anew each time, so that the table keeps no variable alive.
    """
    if any(read.concern for read in reads):
        return None
    allowed, names = _reach(reads), [column.name for column in shown]

    def rerun(start: int, count: int, column: int | None, descending: bool) -> tuple[list[Any], int]:
        now = plan()
        if _reach(now.source.reads) != allowed:
            raise ToolError("The query would now read other data. Ask for it again.")

        def read(query: CheckedQuery) -> tuple[list[Any], int]:
            columns = query.run(0).columns
            if [each.name for each in columns] != names:
                raise ToolError("The query now has other columns. Ask for it again.")
            whole = exp.Subquery(this=query.tree, alias=exp.TableAlias(this=exp.to_identifier("result")))
            page = exp.select("*").from_(whole.copy())
            if column is not None:
                # The other columns break ties, so that no row is on two pages.
                places = [column, *(at for at in range(len(names)) if at != column)]
                keys = (exp.Literal.number(at + 1) for at in places)
                page = page.order_by(*(exp.Ordered(this=key, desc=descending) for key in keys))
            elif not _keeps_order(query):
                raise ToolError("Later rows have no fixed order. Sort by a column to page through them all.")
            [(total,)] = query.engine.run(exp.select("count(*)").from_(whole), 1).rows
            page = page.limit(count).offset(min(start, max(total - 1, 0) // count * count))
            return query.secrets.masked(replace(query.engine.run(page, count), columns=columns)).rows, total

        return stoppable_here(opening(now.source, lambda engine: read(check(now.tree, engine))), SECONDS)

    return rerun


def _reach(reads: Sequence[DataRead]) -> list[object]:
    return [(read, read.kind == "file" and os.path.realpath(read.name)) for read in reads]


def _keeps_order(query: CheckedQuery) -> bool:
    tree = query.tree
    return query.engine.dialect == "sqlite" or (
        {clause for clause, value in tree.args.items() if value} <= _OF_A_SCAN
        and not tree.find(exp.Subquery, exp.Window, exp.Pivot, exp.TableSample, exp.Rand)
        and not any(table.is_view for table in query.tables.values())
    )
