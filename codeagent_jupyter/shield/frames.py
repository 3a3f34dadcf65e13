"""Finds the dataframes in a namespace by their types alone, and copies and compares them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ..sql.kinds import kind_of
from ..workspace.data import PandasFrame, pandas_copies_on_write
from ..workspace.variables import user_variables
from .scan.columns import library_of, read_columns

_MOST_ITEMS = 1_000
_GLANCE_ROWS = 60
_KINDS = {
    "nested": r"struct|list|map|array|json|.*\[\d*\]$",
    "boolean": "bool",
    "date": "date|time",
    "number": r"(?:u?(?:tiny|small|medium|big|huge)?int(?!erval)|float|double|real|dec|num|money|serial)",
}


def is_frame(value: object) -> bool:
    """A table, or a series, which counts as a table of one column."""
    return _role(value) == "frame"


def is_lazy(value: object) -> bool:
    return _role(value) in ("lazy", "remote")


def is_connection(value: object) -> bool:
    return _role(value) == "connection"


def frames_in(variable: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The value if it is a frame, or the frames directly inside a list, tuple or dict."""
    if is_frame(value):
        yield variable, value
    elif type(value) in (dict, list, tuple):
        items = list(islice(value.values() if type(value) is dict else value, _MOST_ITEMS))
        # By position, since a key can itself be a protected value.
        frames = {cls for cls, item in {type(item): item for item in items}.items() if is_frame(item)}
        yield from ((f"{variable}#{at}", item) for at, item in enumerate(items) if type(item) in frames)


def variables(namespace: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    return user_variables(namespace, private=True).items()


def head(frame: Any, rows: int) -> Any:
    return frame.iloc[:rows] if _is_pandas(frame) else frame.slice(0, rows)


def kinds(frame: Any) -> dict[str, str]:
    """Each column as `text`, `number`, `date`, `boolean` or `nested`. A type's own name can list values."""
    if is_frame(frame):
        return {column.name: column.kind for column in read_columns(head(frame, _GLANCE_ROWS))}
    from ..sql.describing import lazy_columns

    return {column.name: kind_of_type(column.type) for column in lazy_columns(frame) or ()}


def kind_of_type(name: str) -> str:
    """For the name of a type in a database or a lazy frame."""
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, name.lower())), "text")


def shared(frame: Any) -> Any:
    """A copy that shares the frame's memory until one of them is changed, where its library can do that."""
    if _is_pandas(frame):
        return frame.copy(deep=not pandas_copies_on_write())
    return frame.clone() if is_frame(frame) and library_of(frame) == "polars" else frame


def frozen(frame: Any) -> Any:
    """A copy that later changes to the frame do not reach."""
    if not is_frame(frame):
        return frame
    if _is_pandas(frame):
        copy = frame.copy(deep=True)
        # Even a deep copy shares the labels' memory.
        copy.index = frame.index.copy(deep=True)
        if frame.ndim == 2:
            copy.columns = frame.columns.copy(deep=True)
        return copy
    return frame.clone() if hasattr(frame, "clone") else frame.take(list(range(len(frame))))


def is_same(frame: Any, copy: Any) -> bool:
    """Whether the frame still holds what a `shared` or `frozen` copy of it does."""
    if frame is copy or type(frame) is not type(copy) or not is_frame(frame):
        return frame is copy
    if not _is_pandas(frame) or frame.ndim == 1:
        return bool(frame.equals(copy))
    if not (frame.columns.equals(copy.columns) and frame.index.equals(copy.index)):
        return False
    pairs = zip(frame.items(), copy.items(), strict=True)
    return all(PandasFrame().still_shares(one, other) or one.equals(other) for (_, one), (_, other) in pairs)


def has_repeated_index(frame: Any) -> bool:
    """As pandas leaves it where rows were repeated. A named index is a column, and may repeat."""
    return _is_pandas(frame) and frame.index.names == [None] and not is_unique(frame.index)


def is_unique(index: Any) -> bool:
    # Having found that it is in order, as after a filter, pandas needs no table of its labels.
    _ = index.is_monotonic_increasing
    return bool(index.is_unique)


def _role(value: object) -> str:
    return kind.role if (kind := kind_of(value)) else ""


def _is_pandas(value: object) -> bool:
    return library_of(value) == "pandas"
