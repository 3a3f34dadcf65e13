"""Whether a column that code made may be used. It is unchecked unless the data shows otherwise."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.errors import ToolError
from ..frames import is_frame, is_unique, kinds
from ..scan.columns import FrameColumn, read_columns

DOMINANT_SHARE = 0.9
MOST_CLASSES = 20


def is_cleared(data: Any, name: str, key: str, cleared: Iterable[Any]) -> bool:
    """`data` is a frame or files, and `cleared` has frames whose columns keep to each person's rows."""
    others, own = [], column_of(data, name)
    for frame in cleared:
        if frame is data or (own is not None and own.equals(column_of(frame, name))):
            return True
        others.append(frame)
    return any(_is_copy(data, name, key, each) for each in reversed(others))


def is_unchanged(data: Any, name: str, key: str, was: Any) -> bool:
    """Whether the column and the person key are those of `was`, row for row."""
    columns = ((column_of(data, each), column_of(was, each)) for each in {name, key} - {""})
    return all(now is not None and now.equals(then) for now, then in columns)


def is_part(data: Any, name: str, key: str, whole: Any) -> bool:
    """The same, for rows that pandas has chosen or sorted, and has not repeated."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if is_frame(whole) and not data.index.equals(whole.index) and is_unique(data.index):
            names = list({name, key} - {""})
            return is_unchanged(data, name, key, whole[names].reindex(data.index))
    return is_unchanged(data, name, key, whole)


def are_classes(data: Any, name: str) -> bool:
    """Whether its values are a few numbers that count up, as those of clusters do."""
    if (column := column_of(data, name)) is None or column.kind not in ("number", "boolean"):
        return False
    values = np.unique(as_numbers(column))
    return bool(1 < len(values) <= MOST_CLASSES and values[0] in (-1, 0, 1) and (np.diff(values) == 1).all())


def column_of(frame: Any, name: str) -> FrameColumn | None:
    """Reading the others would cost as much again for each."""
    if not is_frame(frame):
        return None
    names = list(getattr(frame, "columns", ())) if type(frame).__name__ == "DataFrame" else []
    found = [each for each in read_columns(frame[[name]] if name in names else frame) if each.name == name]
    return found[0] if len(found) == 1 else None


def as_numbers(column: FrameColumn) -> Any:
    if column.kind == "boolean":
        return np.array([{"True": 1, "False": 0}.get(text, np.nan) for text in column.texts()])
    return column.numbers()


def _is_copy(data: Any, name: str, key: str, other: Any) -> bool:
    """Whether each of its values is that person's own in the other's column of that name."""
    from ...sql.engines.local import beside_query
    from .dialects import select, type_kind

    if is_frame(other) and name not in kinds(other):
        return False
    with suppress(ToolError), beside_query({"made": data, "other": other}) as engine:
        tables = engine.catalog()
        types = [{column.name: type_kind(column.type) for column in table.columns} for table in tables]
        names = [name, *[key] * (key != name and all(key in each for each in types))]
        if not all(name in each for each in types):
            return False

        def alike(column: str) -> str:
            # A number or a date can come back from a text file with its last digit or its type changed.
            found = {each[column] for each in types}
            cast = "TIMESTAMP" if "date" in found else "TEXT"
            cast = ("FLOAT" if column != key else "DOUBLE") if found == {"number"} else cast
            quoted = engine.quoted(column)
            return f"coalesce(CAST(TRY_CAST({quoted} AS {cast}) AS TEXT), CAST({quoted} AS TEXT))"

        made, theirs = (select(list(map(alike, names)), _rows(table, names)) for table in tables)
        new = made.except_(theirs, distinct=key in names)
        return not engine.run(select(["1"], new).limit(1), 1).rows
    return False


def _rows(table: Any, names: list[str]) -> Any:
    from sqlglot import exp

    from .relations import is_present

    columns = [exp.column(each, quoted=True) for each in names]
    return exp.select(*columns).from_(table.parts[0]).where(is_present(columns[0]))
