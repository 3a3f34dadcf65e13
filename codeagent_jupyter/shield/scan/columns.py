"""Read the columns of a pandas, polars or pyarrow frame in one way."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from ...sql.kinds import kind_of
from ...workspace.data import PandasFrame
from .words import Array

Kind: TypeAlias = Literal["text", "number", "date", "boolean", "nested"]

_CHUNK = 1 << 15
_SAMPLE = 2_000
_MISSING = ("NoneType", "NAType", "NaTType")
_NESTED = (Mapping, list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True, eq=False, repr=False)
class FrameColumn:
    """`series` is pandas' own, since narwhals has no index and refuses repeated labels, or else narwhals'."""

    name: str
    kind: Kind
    series: Any
    is_index: bool = False

    @property
    def rows(self) -> int:
        return len(self.series)

    @property
    def _is_pandas(self) -> bool:
        return hasattr(self.series, "iloc")

    def take(self, rows: slice | Array) -> FrameColumn:
        return replace(self, series=self.series.iloc[rows] if self._is_pandas else self.series[rows])

    def chunks(self, size: int = _CHUNK) -> Iterator[tuple[int, FrameColumn]]:
        """With each one's first row. Nothing as long as the column is made, so memory stays low."""
        return ((start, self.take(slice(start, start + size))) for start in range(0, self.rows, size))

    def copy(self) -> FrameColumn:
        return replace(self, series=self.series.copy()) if self._is_pandas else self

    def objects(self) -> list[Any]:
        values: list[Any] = (
            self.series.to_numpy(object).tolist() if self._is_pandas else self.series.to_list()
        )
        return values

    def texts(self) -> list[str]:
        """Each value as it prints, and a missing one as empty. Lists and structs give what is in them."""
        values = list(_leaves(self.objects())) if self.kind == "nested" else self.objects()
        try:
            "".join(values)
        except TypeError:
            return [value if type(value) is str else _text(value) for value in values]
        return values

    def factorized(self) -> tuple[list[str], Array]:
        """The distinct values as they print, and each row's place among them."""
        if self._is_pandas:
            codes, values = self.series.factorize()
            return [*map(_text, values.tolist()), ""], codes % (len(values) + 1)
        import narwhals as nw

        texts = self.series
        with suppress(NotImplementedError):  # Arrow's categories can be structs.
            texts = texts.cast(nw.String) if texts.dtype in (nw.Categorical, nw.Enum) else texts
        if texts.dtype == nw.String:
            texts = texts.fill_null("")
            values = texts.unique()
            places = texts.replace_strict(values.to_list(), range(len(values)), return_dtype=nw.Int64)
            return values.to_list(), places.to_numpy()
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(text, len(seen)) for text in self.texts()], np.intp)
        return list(seen), codes

    def has_repeats(self) -> bool:
        return bool((self.series.nunique() if self._is_pandas else self.series.n_unique()) < self.rows)

    def leading(self, size: int) -> FrameColumn:
        """The first characters of each text."""
        if self._is_pandas:
            return replace(self, series=self.series.astype(str).str.slice(0, size))
        import narwhals as nw

        return replace(self, series=self.series.cast(nw.String).str.slice(0, size))

    def numbers(self) -> Array:
        """As floats, with NaN for gaps. A date is its days since 1970, by its own clock."""
        series = self.series
        if self._is_pandas:
            if series.dtype.kind in "iuf":
                return np.asarray(series.to_numpy("float64", na_value=np.nan))
            if series.dtype.name.startswith("datetime64"):
                return _days(series.array.tz_localize(None).to_numpy())
        elif series.dtype.is_integer() or series.dtype.is_float():
            return np.asarray(series.to_numpy(), float)
        elif self.kind == "date" and series.dtype.is_temporal():
            if not getattr(series.dtype, "time_zone", None):
                return _days(series.to_numpy())
            return _days(series.dt.replace_time_zone(None).to_numpy())
        if self.kind == "date":
            return _days(np.array([text[:19] or "NaT" for text in self.texts()], "datetime64[s]"))
        return np.array([float(text or "nan") for text in self.texts()])

    @cached_property
    def spread(self) -> FrameColumn:
        """Rows from all through the column, at uneven steps, since sorted data has periods."""
        if self.rows <= _SAMPLE:
            return self
        steps = np.arange(_SAMPLE)
        rows = ((steps + steps * 0.618034 % 1) * (self.rows / _SAMPLE)).astype(np.intp)
        return self.take(np.unique(rows))

    def sample(self) -> list[str]:
        """Some of the values, without the missing ones."""
        found = list(filter(None, self.spread.texts()))
        if len(found) > _SAMPLE // 20 or self.spread is self:
            return found
        present = self.series.dropna() if self._is_pandas else self.series.drop_nulls()
        return list(filter(None, replace(self, series=present).spread.texts()))

    def equals(self, other: FrameColumn | None) -> bool:
        """Row for row, whatever their types and libraries."""
        if other is None or (self.rows, self.kind) != (other.rows, other.kind):
            return False
        one, two = (each.series if each._is_pandas else each.series.to_native() for each in (self, other))
        with suppress(Exception):  # Not every library can compare objects.
            is_shared = self._is_pandas and other._is_pandas and PandasFrame().still_shares(one, two)
            if is_shared or (type(one) is type(two) and one.equals(two)):
                return True
        if self.kind == "number":
            return np.array_equal(self.numbers(), other.numbers(), equal_nan=True)
        return all(
            a.texts() == b.texts() for (_, a), (_, b) in zip(self.chunks(), other.chunks(), strict=True)
        )


def read_columns(frame: Any) -> list[FrameColumn]:
    """Every column, after the levels of a pandas index that does more than count rows."""
    if library_of(frame) != "pandas":
        return [
            FrameColumn(name, _narwhals_kind(series), series) for name, series in _narwhals_columns(frame)
        ]
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    index, columns = frame.index, []
    if type(index).__name__ != "RangeIndex" or index.name is not None:
        for at, name in enumerate(index.names):
            unnamed = "index" if index.nlevels == 1 else f"level_{at}"
            level = frame._constructor_sliced(index.get_level_values(at), copy=False)
            columns.append(
                FrameColumn(unnamed if name is None else str(name), _pandas_kind(level), level, True)
            )
    for name, series in frame.items():
        bare = type(series)(series.array, dtype=series.dtype, copy=False)
        columns.append(FrameColumn(str(name), _pandas_kind(bare), bare))
    return columns


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if type(value).__name__ in _MISSING else str(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, _NESTED):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _days(moments: Array) -> Array:
    if moments.dtype.kind != "M":
        moments = moments.astype("datetime64[s]")
    ticks = np.timedelta64(1, "D") / np.timedelta64(1, np.datetime_data(moments.dtype)[0])  # type: ignore[call-overload]
    return np.where(np.isnat(moments), np.nan, moments.view(np.int64) / ticks)


def library_of(value: object) -> str:
    return kind.library if (kind := kind_of(value)) else ""


def _pandas_kind(series: Any) -> Kind:
    from pandas.api.types import infer_dtype

    values = series.cat.categories.to_series() if series.dtype.name == "category" else series
    if values.dtype.kind in "iufMb":
        return "date" if values.dtype.kind == "M" else "boolean" if values.dtype.kind == "b" else "number"
    return "text" if values.dtype.kind == "m" or infer_dtype(values) == "string" else _kind_of_objects(values)


def _narwhals_kind(series: Any) -> Kind:
    import narwhals as nw

    dtype = series.dtype
    if dtype in (nw.Object, nw.Unknown):
        return _kind_of_objects(series)
    if dtype in (nw.Date, nw.Datetime, nw.Boolean):
        return "boolean" if dtype == nw.Boolean else "date"
    return "number" if dtype.is_numeric() else "nested" if dtype.is_nested() else "text"


def _kind_of_objects(series: Any) -> Kind:
    values = (value for _, chunk in FrameColumn("", "text", series).chunks() for value in chunk.objects())
    found = {type(value) for value in values if type(value) is not float or value == value}
    types = {cls for cls in found if cls.__name__ not in _MISSING}
    if any(issubclass(cls, _NESTED) for cls in types):
        return "nested"
    if types and all(issubclass(cls, datetime.date) for cls in types):
        return "date"
    numeric = types and all(issubclass(cls, int | float | decimal.Decimal | np.number) for cls in types)
    return "boolean" if types == {bool} else "number" if numeric else "text"


def _narwhals_columns(frame: Any) -> list[tuple[str, Any]]:
    import narwhals as nw

    if library_of(frame) == "pyarrow":
        import pyarrow as pa

        # Arrow allows repeated names, and narwhals does not.
        table = pa.table(frame if hasattr(frame, "schema") else {"value": frame})
        pairs = zip(table.column_names, table.columns, strict=True)
        return [(name, nw.from_native(column, series_only=True)) for name, column in pairs]
    wrapped = nw.from_native(frame, allow_series=True, eager_only=True)
    if isinstance(wrapped, nw.Series):
        return [(wrapped.name or "value", wrapped[:])]
    return [(series.name, series) for series in wrapped.iter_columns()]
