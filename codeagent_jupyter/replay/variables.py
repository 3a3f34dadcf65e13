"""What a recording holds of variables: outlines and digests, which are the same on any machine."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import FunctionType
from typing import Any

from ..workspace.inspection import by_type, column_labels, is_a, is_frame, is_scalar, library, plain_data
from ..workspace.variables import user_variables

_FRAMES = 30
_COLUMNS = 40
_DEPTH = 8
# Floats are rounded to about nine digits, since their last bits differ between machines.
_FLOAT_BITS = 30
# Not an attribute, a word in quotes or a keyword argument.
_NAME = re.compile(r"""(?<![\w.'"])[^\W\d]\w*(?!\w|\s*=[^=])""")


def outlines(namespace: Mapping[str, Any]) -> dict[str, str]:
    """The size and column names of the newest dataframes."""
    frames = ((name, plain_data(value)) for name, value in reversed(user_variables(namespace).items()))
    return {
        name: f"{size(*data.shape)}: {', '.join(map(_text, (column_labels(data) or [])[:_COLUMNS]))}"
        for name, data in islice((pair for pair in frames if is_frame(pair[1])), _FRAMES)
    }


def size(rows: int, width: int) -> str:
    return f"{rows} rows x {width} columns"


def scalars(namespace: Mapping[str, Any]) -> dict[str, bool | int | float | str]:
    """Each variable that holds one number, truth value or short text."""
    found = {}
    for name, value in user_variables(namespace).items():
        value = value.item() if is_a(value, "numpy", "number", "bool", "bool_") else value
        if type(value) is bool or (type(value) in (int, float) and abs(value) < 1e100):
            found[name] = float(_text(value)) if type(value) is float else value
        elif type(value) is str and len(value) <= 200:
            found[name] = value
    return found


def named_in(code: str, namespace: Mapping[str, Any]) -> list[str]:
    """The variables that code reads, also through the user's functions."""
    variables, names = user_variables(namespace), list(dict.fromkeys(_NAME.findall(code)))
    for name in names:
        if type(value := variables.get(name)) is FunctionType and value.__globals__ is namespace:
            names.extend(each for each in value.__code__.co_names if each not in names)
    return sorted(name for name in names if name in variables)


def digests(names: Iterable[str], namespace: Mapping[str, Any]) -> dict[str, str]:
    """Those of frames, arrays, containers and numbers. A text may be a password, so it gets none."""
    found = {name: _digest(namespace.get(name)) for name in names}
    return {name: text for name, text in found.items() if text}


def columns(data: Any) -> Iterator[tuple[object, Any]]:
    """The label and the values of each column of a plain frame or series."""
    if not is_frame(data):
        yield "value", data
    elif library(data) == "pandas":
        yield from data.items()
    elif library(data) == "polars":
        yield from zip(data.columns, data.get_columns(), strict=True)
    else:
        yield from zip(data.schema.names, data.columns, strict=True)


def values(column: Any) -> list[Any]:
    return list(column.to_pylist() if library(column) == "pyarrow" else column.to_list())


def _digest(value: Any) -> str:
    """A line for each column, so that a difference names the column."""
    if (data := plain_data(value)) is not None:
        named = list(columns(data))
        if library(data) == "pandas" and not is_a(data.index, "pandas", "RangeIndex"):
            named.insert(0, ("(index)", data.index))
        lines = [f"{_text(label)}: {_hash(_column_bytes(column))}" for label, column in named]
        if rest := lines[_COLUMNS:]:
            lines[_COLUMNS:] = [f"{len(rest)} more columns: {_hash(_bytes(rest))}"]
        return "\n".join([f"{len(data)} rows", *lines])
    if library(value) == "numpy" and is_a(value, "numpy", "ndarray"):
        return f"{value.shape}: {_hash(_array_bytes(value) or _bytes(value.ravel().tolist()))}"
    is_number = type(value) in (bool, int, float) or is_a(value, "numpy", "number")
    return _hash(_bytes([value])) if is_number or type(value) in (list, tuple, dict, set, frozenset) else ""


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]


def _column_bytes(column: Any) -> bytes:
    with suppress(Exception):  # There may be no numpy, or no numpy type for the column.
        import numpy as np

        if data := _array_bytes(np.asarray(column)):
            return data
    return _bytes(values(column))


def _array_bytes(array: Any) -> bytes:
    """The same for any width and unit of its type. Empty unless it holds numbers or times."""
    import numpy as np

    match array.dtype.kind:
        case "b" | "i" | "u":
            return bytes(array.astype("<i8").tobytes())
        case "M" | "m":
            return bytes(array.astype(f"<{array.dtype.kind}8[us]").tobytes())
        case "f":
            fraction, exponent = np.frexp(array.astype("<f8"))
            rounded = np.ldexp(np.round(fraction * 2**_FLOAT_BITS), exponent - _FLOAT_BITS)
            return bytes(np.where(np.isnan(rounded), np.nan, rounded + 0.0).tobytes())
    return b""


def _bytes(items: Iterable[Any]) -> bytes:
    texts = (item if type(item) is str else _text(item) for item in items)
    return "\0".join(texts).encode(errors="backslashreplace")


def _text(value: Any, depth: int = _DEPTH) -> str:
    """This runs none of the user's code, so an object of theirs counts only by its class."""
    cls = type(value)
    if cls is float or is_a(value, "numpy", "floating"):
        return f"{value:.9g}"
    if cls is int and value.bit_length() > 1_000:
        return hex(value)
    if is_scalar(value):
        return str(value)
    if depth and cls in (list, tuple, dict, set, frozenset):
        items = [_text(item, depth - 1) for item in (value.items() if cls is dict else value)]
        return f"[{', '.join(sorted(items) if cls in (set, frozenset) else items)}]"
    is_data = plain_data(value) is not None or is_a(value, "numpy", "ndarray")
    return _digest(value) if is_data else by_type(value)
