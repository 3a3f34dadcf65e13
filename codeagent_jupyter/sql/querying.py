"""A query from text to rows: plan it, let the gate judge what it reads, then check it and run it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlglot import exp

from ..core.errors import ToolError
from .checking import CheckedQuery, check
from .engine import Engine, Result, engine_errors
from .kinds import is_database, kind_of
from .parsing import parse, references
from .sources import Source, databases, local_source, may_be_local, named_source, no_source, with_views
from .stopping import Cancellation, stoppable

T = TypeVar("T")


@dataclass(frozen=True)
class QueryPlan:
    """One parsed query, and where it will run. `source.reads` is all that it can reach."""

    tree: exp.Expr
    source: Source

    async def checked(self, use: Callable[[CheckedQuery], T]) -> T:
        """Call `use` while the engine is open. All that it runs shares one snapshot, and one time limit."""
        return await with_engine(self.source, lambda engine: use(check(self.tree.copy(), engine)))

    async def run(self, limit: int) -> Result:
        return await self.checked(lambda query: query.run(limit))


def plan(sql: str, source: str | None, variables: Mapping[str, Any], files: Iterable[str] = ()) -> QueryPlan:
    """Raises ToolError for what is not one query, or names what does not exist. No row is read.

    `files` are the database files that the model has used, for such an error to name.
    """
    if source and is_database(source, variables):
        named = named_source(source, variables)
        tree = parse(sql, named.dialect)
        tables = [node.name for node, cte in references(tree) if cte is None]
        return QueryPlan(tree, with_views(named, source, variables.get(source), tables))
    tree = parse(sql, "duckdb")
    names = _table_names(tree)
    # Models often give the frame or file as the source too, which does no harm.
    kind = kind_of(variables.get(source or ""))
    if source and source not in names and (kind is None or kind.role == "remote"):
        raise ToolError(no_source(source, variables))
    return QueryPlan(tree, local_source(names, variables, files))


def implied_source(sql: str, variables: Mapping[str, Any], files: Iterable[str]) -> str | None:
    """The one database in play, for a query with no source whose tables cannot be frames or data files."""
    known = databases(variables, files)
    if len(known) != 1:
        return None
    try:
        names = _table_names(parse(sql, "duckdb"))
    except ToolError:
        return None
    return known[0] if names and not any(may_be_local(name, variables) for name in names) else None


def _table_names(tree: exp.Expr) -> list[str]:
    return [".".join(part.name for part in node.parts) for node, cte in references(tree) if cte is None]


async def with_engine(source: Source, use: Callable[[Engine], T]) -> T:
    return await stoppable(opening(source, use), bound_to_caller=source.bound_to_caller)


def opening(source: Source, use: Callable[[Engine], T]) -> Callable[[Cancellation], T]:
    def work(cancellation: Cancellation) -> T:
        with engine_errors(), source.open(cancellation) as engine, cancellation.by(engine.cancel):
            return use(engine)

    return work
