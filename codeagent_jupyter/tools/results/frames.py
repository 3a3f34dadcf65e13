"""Read the top left corner of a dataframe or series, whichever library made it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...workspace.inspection import MAX_NAMES, Cell, Stranger, by_str, cell, is_a, library, shorten, type_name

MAX_ROWS = 100
MAX_COLUMNS = 100

_THROUGH_NARWHALS = ("polars", "narwhals", "modin", "cudf", "dask", "duckdb", "_duckdb", "ibis", "pyspark")


@dataclass(frozen=True)
class FrameColumn:
    """`label` is the column's own, which in pandas can be any object."""

    label: object
    type: str
    numeric: bool
    cells: list[Cell]
    index: bool = False


@dataclass(frozen=True)
class FramePage:
    """`total_rows` is None for a lazy frame. `other_labels` name columns that did not fit."""

    kind: str
    columns: list[FrameColumn]
    total_rows: int | None
    total_columns: int
    other_labels: list[object]


def read_page(value: object, rows: int = MAX_ROWS, stranger: Stranger = by_str) -> FramePage | None:
    """The first rows and columns, or None if the value is no frame. A lazy frame is not computed."""
    if is_a(value, "pandas", "DataFrame", "Series"):
        return _from_pandas(value, rows, stranger)
    if is_a(value, "pyarrow", "Table", "RecordBatch", "ChunkedArray", "Array"):
        return _from_arrow(value, rows, stranger)
    if library(value) in _THROUGH_NARWHALS or is_a(value, "polars", "DataFrame", "LazyFrame", "Series"):
        return _from_narwhals(value, type_name(value), rows, stranger)
    return None


def _from_pandas(value: Any, rows: int, stranger: Stranger) -> FramePage:
    # narwhals has no index and refuses repeated labels, so pandas is read by position.
    if value.ndim == 1:
        head = value.iloc[:rows]
        labels, series, width = ["value" if value.name is None else value.name], [head], 1
    else:
        head = value.iloc[:rows, :MAX_COLUMNS]
        labels, width = list(value.columns[:MAX_NAMES]), value.shape[1]
        series = [head.iloc[:, position] for position in range(head.shape[1])]
    columns = [
        _pandas_column("" if name is None else name, head.index.get_level_values(level), stranger, True)
        for level, name in enumerate([] if only_counts(value.index) else head.index.names)
    ]
    columns += [_pandas_column(label, s, stranger, False) for label, s in zip(labels, series, strict=False)]
    return FramePage(type_name(value), columns, len(value.index), width, labels[MAX_COLUMNS:])


def only_counts(index: Any) -> bool:
    return is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1) and index.name is None


def _pandas_column(label: object, series: Any, stranger: Stranger, index: bool) -> FrameColumn:
    values = list(series.array)
    if series.dtype.kind == "M" and all(cell(v) is None or _is_midnight(v) for v in values):
        values = [None if cell(v) is None else v.date() for v in values]
    # In pandas, NaN is how a missing value is spelled.
    cells = [None if _is_nan(v) else cell(v, stranger) for v in values]
    present = [v for v, shown in zip(values, cells, strict=True) if shown is not None]
    numeric = series.dtype.kind in "iuf" or (bool(present) and all(map(_is_number, present)))
    return FrameColumn(label, shorten(str(series.dtype), 60), numeric, cells, index)


def _is_midnight(value: Any) -> bool:
    if type_name(value) != "Timestamp" or value.tz is not None or not 1 <= value.year <= 9999:
        return False
    return not (value.hour or value.minute or value.second or value.microsecond or value.nanosecond)


def _is_nan(value: Any) -> bool:
    return (type(value) is float or is_a(value, "numpy", "floating")) and cell(value) == "NaN"


def _is_number(value: object) -> bool:
    return type(value) is int or type(value) is float or is_a(value, "decimal", "Decimal")


def _from_arrow(value: Any, rows: int, stranger: Stranger) -> FramePage | None:
    import pyarrow as pa

    head = value.slice(0, rows)
    table = pa.table({"value": head}) if isinstance(value, pa.Array | pa.ChunkedArray) else head
    # Arrow allows repeated names, and narwhals does not.
    kept = range(min(table.num_columns, MAX_COLUMNS))
    unique = pa.table({str(position): table.column(position) for position in kept})
    page = _from_narwhals(unique, "", rows, stranger)
    assert page is not None
    columns = [
        FrameColumn(field.name, shorten(str(field.type), 60), column.numeric, column.cells)
        for field, column in zip(table.schema, page.columns, strict=False)
    ]
    others = table.schema.names[MAX_COLUMNS:MAX_NAMES]
    return FramePage(type_name(value), columns, len(value), table.num_columns, others)


def _from_narwhals(value: Any, kind: str, rows: int, stranger: Stranger) -> FramePage | None:
    import narwhals as nw

    frame = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        frame = frame.alias(frame.name or "value").to_frame()
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return None
    schema = frame.collect_schema()
    names = schema.names()
    head = frame.head(rows) if isinstance(frame, nw.DataFrame) else None
    columns = [
        FrameColumn(
            name,
            shorten(str(schema[name]), 60),
            schema[name].is_numeric(),
            [] if head is None else [cell(v, stranger) for v in _values(head.get_column(name))],
        )
        for name in names[:MAX_COLUMNS]
    ]
    total = len(frame) if isinstance(frame, nw.DataFrame) else None
    return FramePage(kind, columns, total, len(names), list(names[MAX_COLUMNS:MAX_NAMES]))


def _values(series: Any) -> list[Any]:
    import narwhals as nw

    if series.dtype == nw.Float32:
        return [None if text is None else float(text) for text in series.cast(nw.String).to_list()]
    if series.dtype in (nw.Date, nw.Datetime):
        # These libraries hold years and nanoseconds that Python's own dates cannot.
        dates = series.drop_nulls().dt
        far = any(year is None or not 1 <= year <= 9999 for year in dates.year().to_list())
        if far or (series.dtype == nw.Datetime and any(n % 1000 for n in dates.nanosecond().to_list())):
            series = series.cast(nw.String)
    return list(series.to_list())
