"""What every engine offers, and the plain values that it gives back."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, compress, islice
from typing import Any

from sqlglot import exp

from ..core.errors import ToolError
from .parsing import generate

MAX_RESULT_CHARACTERS = 50_000_000
_MOST_AT_ONCE = 128
_SIZED = frozenset({str, bytes, list})

# The views of a catalog that hold only names and types. Others hold settings, passwords and others' queries.
SCHEMA_VIEWS = frozenset(
    {
        *("schemata", "tables", "views", "columns", "table_constraints", "key_column_usage"),
        *("referential_constraints", "constraint_column_usage", "sqlite_master", "sqlite_schema"),
        *("duckdb_tables", "duckdb_columns", "pg_tables", "pg_views", "pg_matviews", "pg_indexes"),
        *("pg_class", "pg_namespace", "pg_attribute", "pg_type", "pg_constraint", "pg_index"),
    }
)


class EngineError(ToolError):
    """An engine's own message. Unlike our refusals, it may quote a value from the data."""


class ResultTooLarge(ToolError):
    """Fewer rows may fit."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str = ""
    """In the engine's own words. It is empty where the engine does not say."""


@dataclass(frozen=True)
class Table:
    label: str
    """What the model calls it: a variable, a path as written, or the shortest name that the engine takes."""
    parts: tuple[str, ...]
    """Its full name in the engine."""
    columns: tuple[Column, ...] = ()
    is_view: bool = False
    rows: int | None = None
    """The catalog's estimate."""
    loading: str = ""
    """For a data file: how to load it in Python."""


@dataclass(frozen=True)
class Result:
    columns: tuple[Column, ...]
    rows: list[tuple[Any, ...]]
    truncated: bool = False
    """Whether the query has more rows than these."""
    notes: tuple[str, ...] = ()
    """What the model must be told of how the data was read."""


class Engine(ABC):
    """A source, open for one call: in one snapshot and in its own read-only mode, where it has them."""

    dialect: str
    """As sqlglot names it."""
    notes: tuple[str, ...] = ()

    @abstractmethod
    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        """The table or view of that name with its columns, if there is one that may be read."""

    @abstractmethod
    def catalog(self) -> list[Table]:
        """Every table and view, with its columns where they are cheap to list. No row is read."""

    def keys(self, table: Table) -> list[str]:
        """Its primary and foreign keys, as SQL."""
        return []

    @abstractmethod
    def refused(self, tree: exp.Expr, tables: Collection[Table]) -> set[str]:
        """The functions in a query that may do more than compute a value."""

    @abstractmethod
    def fetch(self, sql: str, limit: int) -> Result:
        """Run text of our own making, for at most `limit` rows."""

    def run(self, tree: exp.Expr, limit: int) -> Result:
        """Run any tree whose tables have the names in `Table.parts`. Nothing here checks it."""
        with engine_errors():
            return self.fetch(generate(tree, self.dialect), limit)

    def cancel(self) -> None:  # noqa: B027
        """Stop the running statement, from another thread."""

    def quoted(self, *parts: str) -> str:
        return ".".join(exp.to_identifier(part, quoted=True).sql(self.dialect) for part in parts)

    def written(self, name: str) -> str:
        """A name as a query must spell it."""
        return name if re.fullmatch("[a-z_][a-z0-9_]*", name) else self.quoted(name)

    def literal(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.dialect)


@contextmanager
def engine_errors() -> Iterator[None]:
    """Each driver has exception classes of its own."""
    try:
        yield
    except ToolError:
        raise
    except Exception as error:
        # What follows LINE is the SQL that we wrote, which the model has not seen.
        message = str(getattr(error, "orig", None) or error).partition("\nLINE ")[0].strip()
        raise EngineError(f"{message or type(error).__name__:.1500}") from None


def collect(columns: Iterable[Column], next_row: Callable[[], Iterable[Any] | None], limit: int) -> Result:
    """Take rows from a cursor a few at a time, so that huge values are refused before many are held."""
    rows: list[tuple[Any, ...]] = []
    size, step, source = 0, 1, map(tuple, iter(next_row, None))
    while batch := list(islice(source, min(step, limit - len(rows)))):
        rows += batch
        values = list(chain.from_iterable(batch))
        added = sum(map(len, compress(values, map(_SIZED.__contains__, map(type, values)))))
        if (size := size + added) > MAX_RESULT_CHARACTERS:
            raise ResultTooLarge(
                f"The result is over the limit of {MAX_RESULT_CHARACTERS:,} characters. "
                "Select fewer rows, or a part of each long value."
            )
        step = min(2 * step, _MOST_AT_ONCE) if added < MAX_RESULT_CHARACTERS // 100 else 1
    return Result(tuple(columns), rows, truncated=len(rows) == limit and next(source, None) is not None)


def unknown_functions(tree: exp.Expr) -> set[str]:
    """For an engine with no catalog of what its functions do: all that sqlglot does not know."""
    classes = (exp.Anonymous, exp.AnonymousAggFunc, exp.UserDefinedFunction)
    names = {node.name.lower() for node in tree.find_all(*classes)}
    # A qualified name is the user's function, whatever it is called.
    names |= {dot.expression.key for dot in tree.find_all(exp.Dot) if isinstance(dot.expression, exp.Func)}
    return names | {"nextval" for column in tree.find_all(exp.Column) if column.name.lower() == "nextval"}
