"""A frame or series of any library as something that DuckDB can scan in place, with usable column names."""

from __future__ import annotations

import importlib.util
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .kinds import class_name, kind_of

SAMPLE_ROWS = 100

_PLAIN = ("builtins", "datetime", "decimal", "uuid", "numpy", "pandas")
_UNIFORM = ("string", "date", "datetime", "time", "decimal", "integer", "floating", "boolean", "bytes")


class Frame(ABC):
    """`names` are unique whatever their case, as SQL needs. `notes` tell of those that had to change."""

    def __init__(self, labels: Sequence[object], dtypes: Iterable[object] = ()) -> None:
        zones = (getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None) for dtype in dtypes)
        self.zones = {str(getattr(zone, "key", None) or zone) for zone in zones if zone}
        """The time zones of its columns."""
        self.names = sql_names(labels)
        changed = [
            f'"{name}"' for label, name in zip(labels, self.names, strict=True) if _text(label) != name
        ]
        self.notes = [f"Repeated or empty column names became {', '.join(changed[:10])}."] if changed else []

    @staticmethod
    def of(value: Any) -> Frame:
        kind = kind_of(value)
        assert kind is not None
        return _FRAMES[kind.library](value)

    def sample(self) -> Any:
        """Every column with its type, at a cost that does not grow with the rows."""
        return self._select(range(len(self.names)), sample=True)

    def scan(self, wanted: Container[str] | None, words: Container[str]) -> Any:
        """The columns whose lower-case names are `wanted`, or else all. `words` are those in the query."""
        positions = [at for at, name in enumerate(self.names) if wanted is None or name.lower() in wanted]
        return self._select(positions or [0], sample=False)

    @abstractmethod
    def _select(self, positions: Sequence[int], *, sample: bool) -> Any: ...


def sql_names(labels: Sequence[object]) -> list[str]:
    """A repeated name gets `_1`, `_2` and so on, but never takes the name of another column."""
    texts = [_text(label) or f"column{position}" for position, label in enumerate(labels)]
    reserved, counts = {text.lower() for text in texts}, dict[str, int]()
    names = []
    for text in texts:
        name, key = text, text.lower()
        while key in counts and name.lower() in reserved:
            counts[key] += 1
            name = f"{text}_{counts[key]}"
        counts.setdefault(key, 0)
        reserved.add(name.lower())
        names.append(name)
    return names


def _text(label: object) -> str:
    parts = label if type(label) is tuple else (label,)
    texts = (str(_plain(part)).removesuffix(" 00:00:00") for part in parts if part is not None)
    return "_".join(filter(None, texts))


def _plain(value: Any, depth: int = 20) -> Any:
    """With every object of the user's own classes replaced, since DuckDB would call its `__str__`."""
    library, name = class_name(type(value))
    if library not in _PLAIN or not depth:
        return f"<{name}>"
    if type(value) is dict:
        return {_plain(key, depth - 1): _plain(item, depth - 1) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset) or (name == "ndarray" and value.ndim):
        return [_plain(item, depth - 1) for item in value]
    return f"<{name}>" if name in ("DataFrame", "Series") else value


class _Pandas(Frame):
    def __init__(self, value: Any) -> None:
        pandas = sys.modules["pandas"]
        # As pandas' own class, whose methods are not the user's.
        if issubclass(type(value), pandas.Series):
            series = pandas.Series(value, copy=False)
            frame = pandas.DataFrame({0: series}, copy=False)
            labels = ["value" if series.name is None else series.name]
        else:
            frame = pandas.DataFrame(value, copy=False)
            labels = list(frame.columns)
        self._frame, index = frame, frame.index
        self._width = len(labels)
        self._levels = [level for level in range(index.nlevels) if not self._is_column(level, labels)]
        unnamed = "index" if index.nlevels == 1 else "level_{}"
        labels += [
            unnamed.format(level) if index.names[level] is None else index.names[level]
            for level in self._levels
        ]
        # Bare row numbers would make every row distinct, so only a query that names them gets them.
        self._numbered = index.names == [None] and index.dtype.kind in "iu" and self._width > 0
        if self._numbered and "index" in (_text(label).lower() for label in labels[:-1]):
            self._levels, self._numbered = [], False
            labels.pop()
        index_types = index.dtypes if isinstance(index, pandas.MultiIndex) else [index.dtype]
        super().__init__(labels, [*frame.dtypes, *index_types])

    def sample(self) -> Any:
        return self._select(range(len(self.names) - self._numbered), sample=True)

    def scan(self, wanted: Container[str] | None, words: Container[str]) -> Any:
        if wanted is None and self._numbered and "index" not in words:
            return self._select(range(self._width), sample=False)
        return super().scan(wanted, words)

    def _is_column(self, level: int, labels: list[Any]) -> bool:
        """As after `set_index(drop=False)`."""
        index = self._frame.index
        if type(name := index.names[level]) is not str or name not in labels:
            return False
        return bool(index.get_level_values(level).array.equals(self._frame.iloc[:, labels.index(name)].array))

    def _select(self, positions: Sequence[int], *, sample: bool) -> Any:
        pandas = sys.modules["pandas"]
        frame = self._frame.iloc[:SAMPLE_ROWS] if sample else self._frame
        columns = {}
        for position in sorted(positions, key=lambda position: position < self._width):
            if position < self._width:
                series = frame.iloc[:, position]
            else:
                series = frame.index.get_level_values(self._levels[position - self._width]).to_series()
            series.index = pandas.RangeIndex(len(series))
            columns[self.names[position]] = _scannable(series)
        return pandas.DataFrame(columns, copy=False)


def _scannable(series: Any) -> Any:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, pandas.SparseDtype):
        return _scannable(series.sparse.to_dense())
    if isinstance(dtype, pandas.CategoricalDtype):
        if dtype.categories.inferred_type in ("string", "integer", "floating", "boolean"):
            return series
        texts = sql_names(list(dtype.categories))
        return series.cat.rename_categories(texts)
    if isinstance(dtype, pandas.PeriodDtype | pandas.IntervalDtype) or dtype.kind == "c":
        return series.astype(str).where(series.notna())
    is_foreign = class_name(type(dtype))[0] not in _PLAIN
    if is_foreign or (str(dtype) == "object" and pandas.api.types.infer_dtype(series) not in _UNIFORM):
        return pandas.Series([_plain(value) for value in series], dtype=object)
    return series


class _Arrow(Frame):
    def __init__(self, value: Any) -> None:
        import pyarrow as pa

        is_column = isinstance(value, pa.Array | pa.ChunkedArray)
        self._table = pa.table({"value": value}) if is_column else value
        super().__init__(self._table.schema.names, self._table.schema.types)

    def _select(self, positions: Sequence[int], *, sample: bool) -> Any:
        import pyarrow as pa

        table = self._table.slice(0, 0) if sample else self._table
        return pa.table({self.names[position]: table.column(position) for position in positions})


class _Polars(Frame):
    def __init__(self, value: Any) -> None:
        polars = sys.modules["polars"]
        if isinstance(value, polars.Series):
            value = polars.Series.to_frame(value, value.name or "value")
        self._frame = value
        self._schema = value.collect_schema()
        super().__init__(self._schema.names(), self._schema.dtypes())

    def _select(self, positions: Sequence[int], *, sample: bool) -> Any:
        polars, types = sys.modules["polars"], self._schema.dtypes()
        frame = polars.DataFrame(schema=self._schema) if sample else self._frame

        def column(position: int) -> Any:
            """Arrow has neither Python objects nor integers of 128 bits."""
            values, dtype = polars.nth(position), types[position]
            if dtype == polars.Object:
                return polars.when(values.is_not_null()).then(polars.lit("<object>"))
            return values.cast(polars.Decimal(38, 0)) if str(dtype).endswith("Int128") else values

        chosen = frame.select(column(position).alias(self.names[position]) for position in positions)
        if isinstance(chosen, polars.LazyFrame):
            # DuckDB by itself would collect all of it, even for LIMIT 5.
            return _Stream(lambda: chosen.collect_batches(lazy=True), chosen.collect_schema())
        # DuckDB reads polars through pyarrow, but any Arrow stream without it.
        return chosen if importlib.util.find_spec("pyarrow") else _Stream(lambda: chosen, chosen.schema)


class Relation(Frame):
    """A DuckDB relation runs on the connection that made it, which can stream only one result at a time."""

    is_streamed = True

    def __init__(self, value: Any) -> None:
        self._relation = value
        super().__init__(value.columns)

    def _select(self, positions: Sequence[int], *, sample: bool) -> Any:
        quoted = {at: self.names[at].replace('"', '""') for at in positions}
        chosen = self._relation.project(", ".join(f'#{at + 1} AS "{name}"' for at, name in quoted.items()))
        empty = chosen.limit(0).to_arrow_table()
        if sample:
            return empty
        return _Stream(lambda: chosen, empty.schema) if self.is_streamed else chosen.to_arrow_table()


class _Dask(Frame):
    """Partitions are computed a few at a time, as DuckDB asks for them."""

    def __init__(self, value: Any) -> None:
        self._frame = value.to_frame(value.name or "value") if value.ndim == 1 else value
        self._empty = _Pandas(self._frame._meta_nonempty)
        self._width, self.zones = len(self._frame.columns), self._empty.zones
        self.names, self.notes = self._empty.names[: self._width + (value.index.name is not None)], []

    def _select(self, positions: Sequence[int], *, sample: bool) -> Any:
        import dask
        import pyarrow as pa

        def as_arrow(part: Any) -> Any:
            frame = _Pandas(part).scan({self.names[at].lower() for at in positions}, ())
            return pa.Table.from_pandas(frame, preserve_index=False)

        chosen = self._frame[[self._frame.columns[at] for at in positions if at < self._width]]
        inferred = as_arrow(chosen._meta_nonempty).schema
        schema = pa.schema(
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in inferred
        )

        def batches() -> Iterator[Any]:
            parts, step = chosen.to_delayed(), os.cpu_count() or 1
            for start in range(0, len(parts), step):
                for part in dask.compute(*parts[start : start + step]):  # type: ignore[attr-defined, no-untyped-call]
                    yield from as_arrow(part).cast(schema).to_batches()

        if sample:
            return schema.empty_table()
        return _Stream(lambda: pa.RecordBatchReader.from_batches(schema, batches()), schema)


@dataclass(frozen=True)
class _Stream:
    """An Arrow stream that can be read again, as a self-join needs."""

    begin: Callable[[], Any]
    schema: Any

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.begin().__arrow_c_stream__()


_FRAMES: dict[str, Callable[[Any], Frame]] = {
    "pandas": _Pandas,
    "pyarrow": _Arrow,
    "polars": _Polars,
    "duckdb": Relation,
    "dask": _Dask,
}
