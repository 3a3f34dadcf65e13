"""A line about each column of a frame: what is missing, and its range or its commonest values."""

from __future__ import annotations

import random
from contextlib import suppress
from typing import Any

from ...workspace.inspection import by_type, cell, is_frame, is_scalar, library, spell

SAMPLE_OVER = 500_000
SAMPLE_ROWS = 50_000
COMMONEST = 5
ALL_UP_TO = 10
MOST_LABELS = 20


def summarize(data: Any, width: int) -> list[str]:
    """Summaries of the first `width` columns. Numbers and dates are exact; long text columns are sampled."""
    rows = sorted(random.Random(0).sample(range(len(data)), SAMPLE_ROWS)) if len(data) > SAMPLE_OVER else None
    summaries = [""] * width
    for position in range(width):
        # Not every type has an order or a hash, and a column without a summary is still listed.
        with suppress(Exception):
            if rows is None or _is_ordered(_series(data, position, rows[:1]).dtype):
                summaries[position] = _summary(_series(data, position, None))
            elif summary := _summary(_series(data, position, rows)):
                summaries[position] = f"in a sample of {SAMPLE_ROWS:,} rows, {summary}"
    return summaries


def few_labels(data: Any, position: int) -> list[str] | None:
    """A text column's values, if there are few. A long frame is not searched."""
    if len(data) > SAMPLE_OVER or _is_ordered((series := _series(data, position, None)).dtype):
        return None
    labels = series.drop_nulls().unique()
    if len(labels) > MOST_LABELS:
        return None
    texts = labels.to_list()
    return sorted(texts) if all(type(text) is str for text in texts) else None


def _series(data: Any, position: int, rows: list[int] | None) -> Any:
    import narwhals as nw

    package = library(data)
    if package == "pandas":
        native = data.iloc[:, position] if is_frame(data) else data
        native = _harmless(native if rows is None else native.iloc[rows])
        return nw.from_native(native, series_only=True)
    if package == "pyarrow":
        import pyarrow as pa

        column = data.column(position) if is_frame(data) else data
        native = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    else:
        native = data.to_series(position) if is_frame(data) else data
    series = nw.from_native(native, series_only=True).alias("value")
    return series if rows is None else series[rows]


def _harmless(series: Any) -> Any:
    """Counting or comparing objects calls their methods, so a column of unknown ones is refused."""
    import pandas as pd

    held = series.dtype.categories if isinstance(series.dtype, pd.CategoricalDtype) else series
    if library(held.dtype) not in ("numpy", "pandas"):
        raise TypeError("an extension type")
    if held.dtype.kind == "O" and not isinstance(held.dtype, pd.StringDtype):
        examples = {id(type(value)): value for value in held.to_numpy()}
        if not all(map(is_scalar, examples.values())):
            raise TypeError("objects of unknown classes")
    return pd.Series(series.array, name="value", copy=False)


def _summary(series: Any) -> str:
    import narwhals as nw

    if series.dtype == nw.Object and not series.implementation.is_pandas():
        return ""
    present = series.drop_nulls() if series.null_count() else series
    if present.dtype.is_float() and present.is_nan().any():
        present = present.filter(~present.is_nan())
    missing = len(series) - len(present)
    facts = [f"{missing:,} missing"] if missing else []
    if len(present) and not present.dtype.is_nested():
        with suppress(Exception):
            ordered = _is_ordered(present.dtype) or _holds_ordered_objects(present)
            facts.append(_range(present) if ordered else _commonest(present))
    return "; ".join(facts)


def _is_ordered(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype.is_temporal())


def _holds_ordered_objects(series: Any) -> bool:
    """pandas keeps the dates and decimals of a database as objects."""
    if not series.implementation.is_pandas():
        return False
    from pandas.api.types import infer_dtype

    return infer_dtype(series.to_native()) in ("date", "datetime", "decimal")


def _range(series: Any) -> str:
    text = f"{_text(series.min())} to {_text(series.max())}"
    return f"{text}, mean {_text(series.mean())}" if series.dtype.is_numeric() else text


def _commonest(series: Any) -> str:
    counts = series.value_counts(sort=True, name="count")
    rows = [row for row in counts.head(ALL_UP_TO + 1).iter_rows() if row[1]]
    distinct = len(counts.filter(counts["count"] > 0))
    if distinct == len(series) > ALL_UP_TO:
        return "all distinct"
    shown = rows if distinct <= ALL_UP_TO else rows[:COMMONEST]
    listed = ", ".join(f"{_text(value)} ({count:,})" for value, count in shown)
    return listed if len(shown) == distinct else f"{distinct:,} distinct, most often {listed}"


def _text(value: object) -> str:
    return spell(cell(value, by_type), 40)
