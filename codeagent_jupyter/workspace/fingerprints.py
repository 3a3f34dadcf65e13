"""A quick sample of a variable's contents, to tell whether it changed. None of the user's code runs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import islice
from typing import Any

_CELLS = 2_000
_PLAIN_MODULES = ("numpy", "pandas", "datetime", "decimal")


def fingerprint(value: Any) -> Hashable:
    """Equal for equal data. A change to only a few cells of a large value can go unseen."""
    try:
        return hash(tuple(map(_cell, _sample(value))))
    except Exception:
        return id(value)


def _sample(value: Any) -> Iterable[object]:
    kind = type(value)
    library, name = kind.__module__.partition(".")[0], kind.__name__
    if library in ("pandas", "polars") and name in ("DataFrame", "Series"):
        frame = value.to_frame() if name == "Series" else value
        rows, columns = frame.shape
        step = 1 + rows // max(1, _CELLS // max(1, columns))
        if library == "pandas":
            part = frame.iloc[::step, :_CELLS]
            cells = [*part.index, *part.to_numpy(dtype=object).flat]
        else:
            part = frame[::step, :_CELLS]
            cells = part.hash_rows().to_list()
        return [rows, columns, *part.columns, *map(str, part.dtypes), *cells]
    if (library, name) == ("numpy", "ndarray"):
        return [*value.shape, str(value.dtype), *value.flat[:: 1 + value.size // _CELLS].tolist()]
    if kind is list or kind is tuple:
        return [len(value), *value[:: 1 + len(value) // _CELLS]]
    if kind is dict:
        return [len(value), *islice(value, _CELLS), *islice(value.values(), _CELLS)]
    return [len(value), *islice(value, _CELLS)] if kind is set else [value]


def _cell(value: Any) -> Hashable:
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value), value[:200], value[-200:]
    if kind is float:
        return float.hex(value)
    if kind is int or kind is bool or value is None:
        return value, value == -1  # Python hashes -1 as it does -2.
    if kind.__module__.partition(".")[0] in _PLAIN_MODULES and kind.__hash__ is not None:
        return repr(value)
    return id(value)
