"""A query's result as text for the model, and as a table for the user."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, Protocol, TypeAlias, TypeVar

from ..core.artifacts import Artifact, artifact
from ..core.text import counted
from ..core.tools import ToolResult
from ..workspace.inspection import MAX_CELL, Cell, cell, shorten, spell
from .engine import Result, ResultTooLarge

MAX_ROWS = 200
PAGED_ROWS = 10_000
MAX_COLUMNS = 100
TEXT_CHARACTERS = 12_000
ARTIFACT_CHARACTERS = 200_000

T = TypeVar("T")
# Takes a start, a count, a column and whether to descend. It gives those rows, or else the last such block,
# and the number of all rows.
Rerun: TypeAlias = Callable[[int, int, int | None, bool], tuple[list[tuple[Any, ...]], int]]


class Hold(Protocol):
    def __call__(self, table: Artifact, rows: list[tuple[Any, ...]], *, rerun: Rerun | None = None) -> None:
        """Keep all the rows that were read for a table."""


def for_paging(run: Callable[[int], T]) -> T:
    """Run a query for as many rows as a table can hold."""
    try:
        return run(PAGED_ROWS)
    except ResultTooLarge:
        return run(MAX_ROWS)


def query_result(result: Result, redact: Callable[[str], str] = str, hold: Hold | None = None) -> ToolResult:
    """With `hold`, a page can ask for the rows that are not shown."""
    rows = as_cells(result.rows[:MAX_ROWS], redact)
    total = len(result.rows)
    lines = [" | ".join(map(_spell, row)) for row in rows]
    told = _fitting(lines, TEXT_CHARACTERS)
    size = f"More than {total:,} rows" if result.truncated else counted(total, "row")
    if len(rows) == 1 and not result.truncated:
        size = "Result"  # A small model takes "1 row" for the count that it asked for.
    elif result.truncated or told < total:
        size += f", of which these are the first {told:,}. To see the rest, filter or aggregate"
    heading = " | ".join(spell(column.name) for column in result.columns[:MAX_COLUMNS])
    others = len(result.columns) - MAX_COLUMNS
    ending = [f"({counted(others, 'more column')} not shown. Name those that you need.)"] * (others > 0)
    text = "\n".join([*result.notes, f"{size}:", heading, *lines[:told], *ending])
    rows = rows[: _fitting(lines, ARTIFACT_CHARACTERS)]
    table = _table(result, rows)
    if hold:
        hold(table, [row[:MAX_COLUMNS] for row in result.rows])
    return ToolResult(text, artifacts=(table,))


def as_cells(rows: Sequence[tuple[Any, ...]], redact: Callable[[str], str]) -> list[list[Cell]]:
    """A long value is redacted before it is cut, while any secret in it is still whole."""

    def shown(value: object) -> Cell:
        is_long = isinstance(value, str) and len(value) > MAX_CELL
        return cell(redact(str(value)[: 30 * MAX_CELL]) if is_long else value)

    return [list(map(shown, row[:MAX_COLUMNS])) for row in rows]


def _table(result: Result, rows: list[list[Cell]]) -> Artifact:
    columns = []
    for position, column in enumerate(result.columns[:MAX_COLUMNS]):
        types = {type(row[position]) for row in result.rows[:MAX_ROWS]} - {type(None)}
        numeric = bool(types) and types <= {int, float, Decimal}
        kind = shorten(column.type.lower(), 60)
        columns.append({"name": shorten(column.name), "type": kind, "numeric": numeric, "index": False})
    total = None if result.truncated else len(result.rows)
    return artifact(
        "table", {"columns": columns, "rows": rows, "total_rows": total, "total_columns": len(result.columns)}
    )


def _spell(value: Cell) -> str:
    """Floats keep 12 digits: more would show only the order in which threads added them up."""
    return repr(float(f"{value:.12g}")) if isinstance(value, float) and abs(value) < 1e10 else spell(value)


def _fitting(lines: Sequence[str], budget: int) -> int:
    """How many lines fit the budget. The first always does."""
    for count, line in enumerate(lines):
        budget -= len(line) + 1
        if budget < 0:
            return max(count, 1)
    return len(lines)
