"""Whether a column that code computed from other people's rows may be used. The data decides."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sqlglot import exp

from ...core.errors import ToolError
from ...sql.engines.local import beside_query
from ..frames import head, is_frame
from ..pools import Pooled, Pools, of_column
from ..scan.columns import Column, read_columns
from ..tables import ProtectedTable
from .dialects import select, type_kind
from .registered import data_of
from .relations import is_present
from .rules import DOMINANT_SHARE

MOST_CLASSES = 20

_BAND = re.compile(r"[(\[]-?[\d.]+, -?[\d.]+[)\]]")


def is_unchecked(
    table: ProtectedTable, name: str, type_name: str, pools: Pools, variables: Mapping[str, Any], k: int
) -> bool:
    """Labels are left to the checks on labels, except bands, which spell out their edges."""
    if not (pooled := of_column(pools, name)) or type_kind(type_name) == "boolean":
        return False
    if type_kind(type_name) == "text":
        first = _columns(head(table.data, 1000), (name,)) if is_frame(table.data) else []
        if not any(_BAND.fullmatch(text) for column in first for text in column.texts()):
            return False
    if any(map(_is_label, _columns(table.data, (name,)))):
        return False

    def is_safe(each: Pooled) -> bool:
        frame: Any = variables.get(each.frame) if each.frame else table.data
        if not (each.tail and is_frame(frame)) or len(frame) < (table.rows or 0):
            return False
        # What was pooled may have been overwritten with the result.
        was = [name for name in each.columns or table.columns if each in of_column(pools, name)]
        earlier = [column for origin in table.origins if was for column in _columns(origin.data, tuple(was))]
        columns = _columns(frame, each.columns)
        rows_each = _rows_each(table)
        return bool(columns) and all(_bears(column, each, k, rows_each) for column in (*columns, *earlier))

    return not (all(map(is_safe, pooled)) or any(_is_copy(table, name, each) for each in table.origins))


def _columns(frame: Any, names: tuple[str, ...]) -> list[Column]:
    return (
        [each for each in read_columns(frame) if each.name in names or not names] if is_frame(frame) else []
    )


def _is_label(column: Column) -> bool:
    """The numbers of a few classes, such as clusters or quartiles."""
    if column.kind != "number":
        return False
    values = column.numbers()
    values = values[~np.isnan(values)]
    if not np.isin(values, range(-1, MOST_CLASSES)).all():
        return False
    classes = np.unique(values)
    return bool(classes[:1].sum() <= 1 and (np.diff(classes) == 1).all())


def _rows_each(table: ProtectedTable) -> float:
    """How many rows a person has, on average."""
    keys = _columns(table.data, (table.person,)) if table.person else []
    is_repeated = any(each.counting != "rows" for each in table.origins)
    return keys[0].rows / keys[0].series.unique().shape[0] if keys and keys[0].rows and is_repeated else 1


def _bears(column: Column, pooled: Pooled, k: int, rows_each: float) -> bool:
    """Whether the checks would release that figure of the column."""
    if column.kind in ("text", "nested"):
        return True
    values = (
        np.array([text == "True" for text in column.texts()], float)
        if column.kind == "boolean"
        else column.numbers()
    )
    values = values[np.isfinite(values)]
    if len(values) * pooled.tail < k * rows_each:
        return False
    if not pooled.is_sum:
        return True
    sizes = np.partition(abs(values), -2)
    others = np.count_nonzero(values != np.median(values))
    return not others or bool(others >= k and sizes[-2:].sum() < DOMINANT_SHARE * sizes.sum())


def _is_copy(table: ProtectedTable, name: str, origin: ProtectedTable) -> bool:
    """Whether each of its values is that person's own in the registered column of that name."""
    ours, theirs = data_of(table), data_of(origin)
    if ours is None or theirs is None or name not in origin.columns:
        return False
    has_key = bool(origin.person) and origin.person in table.columns
    try:
        with beside_query({"made": ours, "origin": theirs}) as engine:
            both = [exp.column(each, quoted=True) for each in (name, *[origin.person] * has_key)]
            made, registered = (
                exp.select(*both).from_(each.parts[0]).where(is_present(both[0])) for each in engine.catalog()
            )
            new = made.except_(registered, distinct=has_key)
            return not engine.run(select(["1"], new).limit(1), 1).rows
    except ToolError:
        return False
