"""A page of a frame as a table for the user and as text for the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...core.artifacts import Artifact, artifact
from ...core.text import counted
from ...core.tools import ToolResult
from ...workspace.inspection import (
    Cell,
    Stranger,
    by_str,
    cell,
    label_text,
    shorten,
    size_text,
    spell,
)
from .frames import MAX_COLUMNS, FramePage

ARTIFACT_CHARACTERS = 200_000
TEXT_CHARACTERS = 6_000
WHOLE_UP_TO_ROWS = 60
PREVIEW_ROWS = 10
PREVIEW_CELL = 80
NARROW_COLUMNS = 10


def table_result(page: FramePage, title: str = "", *, narrow: bool = False) -> ToolResult:
    """With `narrow`, the model gets fewer columns than the user of a frame that is too wide for the page."""
    told = page
    if narrow and page.total_columns > 2 * MAX_COLUMNS:
        first = sum(column.index for column in page.columns) + NARROW_COLUMNS
        named = [column.label for column in page.columns[first : first + NARROW_COLUMNS]]
        columns = [replace(column, cells=column.cells[:PREVIEW_ROWS]) for column in page.columns[:first]]
        told = replace(page, columns=columns, other_labels=named)
    return ToolResult(table_text(told), artifacts=(table_artifact(page, title),))


def table_artifact(page: FramePage, title: str = "", stranger: Stranger = by_str) -> Artifact:
    columns = [
        {"name": _heading(c.label, stranger), "type": c.type, "numeric": c.numeric, "index": c.index}
        for c in page.columns
    ]
    rows = rows_of(page)
    payload = {
        "columns": columns,
        "rows": rows[: _fitting([len(str(row)) for row in rows], ARTIFACT_CHARACTERS)],
        "total_rows": page.total_rows,
        "total_columns": page.total_columns,
    }
    return artifact("table", payload, title=title)


def table_text(page: FramePage, stranger: Stranger = by_str) -> str:
    """Every column is shown or named, and whatever is left out is counted."""
    lines = [f"{page.kind}, {size_text(page.total_rows, page.total_columns)}"]
    if page.total_rows is None:
        lines += [f"{label_text(column.label, stranger)}: {column.type}" for column in page.columns]
    else:
        lines += row_lines(page, stranger)
    return "\n".join([*lines, *other_columns(page, stranger)])


def row_lines(page: FramePage, stranger: Stranger = by_str) -> list[str]:
    total = page.total_rows or 0
    rows = rows_of(page)[: WHOLE_UP_TO_ROWS if total <= WHOLE_UP_TO_ROWS else PREVIEW_ROWS]
    lines = [" | ".join(spell(value) for value in row) for row in rows]
    if sum(map(len, lines)) > TEXT_CHARACTERS:
        lines = [" | ".join(spell(value, PREVIEW_CELL) for value in row) for row in rows]
    lines = lines[: _fitting([len(line) for line in lines], TEXT_CHARACTERS)]
    if page.columns and total > len(lines):
        lines.append(f"({counted(total - len(lines), 'more row')} not shown)")
    headings = [
        f"{label_text(c.label, stranger) if _heading(c.label, stranger) else ''} (index)".lstrip()
        if c.index
        else label_text(c.label, stranger)
        for c in page.columns
    ]
    return [" | ".join(headings), *lines] if headings else []


def other_columns(page: FramePage, stranger: Stranger = by_str) -> list[str]:
    missing = page.total_columns - sum(not column.index for column in page.columns)
    if not missing:
        return []
    names = [label_text(label, stranger) for label in page.other_labels]
    if missing > len(names):
        names.append(f"and {missing - len(names):,} more")
    return [f"{counted(missing, 'more column')}, values not shown: {', '.join(names)}"]


def _heading(label: object, stranger: Stranger) -> str:
    parts = label if type(label) is tuple else (label,)
    return shorten(" / ".join(text for part in parts if (text := str(cell(part, stranger)))))


def rows_of(page: FramePage) -> list[list[Cell]]:
    return [list(row) for row in zip(*(column.cells for column in page.columns), strict=True)]


def _fitting(sizes: Sequence[int], budget: int) -> int:
    """How many items fit the budget. The first always does."""
    for count, size in enumerate(sizes):
        budget -= size
        if budget < 0:
            return max(count, 1)
    return len(sizes)
