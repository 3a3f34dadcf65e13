"""What a recording holds of variables: outlines and digests, which are the same on any machine."""

from __future__ import annotations

import ast
import hashlib
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any, NamedTuple

from ..workspace.inspection import by_type, column_labels, is_a, is_frame, is_scalar, library, plain_data
from ..workspace.variables import MAX_CELLS, user_variables, users_code

_FRAMES = 30
_COLUMNS = 40
_CONTAINERS = (list, tuple, dict, set, frozenset)
# Floats are rounded to about nine digits, since their last bits differ between machines.
_FLOAT_BITS = 30
# Not an attribute, a word in quotes or a keyword argument.
_NAME = re.compile(r"""(?<![\w.'"])[^\W\d]\w*(?!\w|\s*=[^=])""")
_READS = re.compile(r"""\b(?:read|scan|load|genfrom)\w*\(\s*(?:r?(['"])(.+?)\1|([^\W\d]\w*)\s*[,)])""")
FILE = "file "
_MOST_FILE_BYTES = 1_000_000_000
# Of a digest that has text in it: enough to notice a change, and too few to guess a password by.
_TEXT_DIGITS = 3


class Assignment(NamedTuple):
    """The statement with which the user's cells last set a variable."""

    digest: str
    constants: tuple[str, ...]
    is_literal: bool
    is_recent: bool = False
    """Whether it is in one of the last cells, which are those that the model is shown."""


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


def files_read(code: str, namespace: Mapping[str, Any]) -> list[str]:
    """The files that code gives to a function such as `read_csv`, as names for `digests`."""
    given = (text or namespace.get(name) for _, text, name in _READS.findall(code))
    paths = (str(each) for each in given if type(each) is str or isinstance(each, PurePath))
    return [FILE + path for path in dict.fromkeys(paths) if os.path.isfile(os.path.expanduser(path))]


def assignments(shell: Any, scrub: Callable[[str], str]) -> dict[str, Assignment]:
    cells = list(filter(None, map(users_code, shell.history_manager.input_hist_raw if shell else ())))
    latest = {
        name: (value, at >= len(cells) - MAX_CELLS)
        for at, cell in enumerate(cells)
        for name, value in _assigned(cell).items()
    }
    found = {}
    for name, (value, is_recent) in latest.items():
        nodes = list(ast.walk(value))
        constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
        # Not `ast.unparse` of the whole, whose layout differs between versions of Python.
        words = [str(getattr(node, "id", getattr(node, "attr", type(node).__name__))) for node in nodes]
        digest = _hash(_bytes([*words, scrub(repr(constants))]))
        digest = digest[:_TEXT_DIGITS] if any(type(each) is str for each in constants) else digest
        is_literal = not any(isinstance(node, ast.Name) for node in nodes)
        found[name] = Assignment(digest, tuple(map(str, constants[:_COLUMNS])), is_literal, is_recent)
    return found


@lru_cache(maxsize=1_000)
def _assigned(cell: str) -> dict[str, ast.expr]:
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(re.sub(r"(?m)^([ \t]*)(%+[a-zA-Z]|!(?!=)).*", r"\1pass", cell)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    pairs = ((name, each.value) for each in body if isinstance(each, ast.Assign) for name in each.targets)
    return {name.id: value for name, value in pairs if isinstance(name, ast.Name)}


def _file_digest(path: Path) -> str:
    if not path.is_file() or (size := path.stat().st_size) > _MOST_FILE_BYTES:
        return f"{size} bytes" if path.is_file() else "no such file"
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            # git may change a file's line ends.
            digest.update(chunk.replace(b"\r", b""))
    return digest.hexdigest()[:8]


def digests(
    names: Iterable[str], namespace: Mapping[str, Any], scrub: Callable[[str], str], *, texts: bool = True
) -> dict[str, str]:
    """Those of frames, arrays, containers, numbers and `texts`, and of the names that begin with `FILE`."""
    found = {}
    for name in names:
        value = namespace.get(name)
        with suppress(Exception):  # Not every column can be read, and the turn goes on without its digest.
            if name.startswith(FILE):
                found[name] = _file_digest(Path(os.path.expanduser(name.removeprefix(FILE))))
            elif type(value) is str and texts:
                found[name] = _hash(_bytes([scrub(value)]))[:_TEXT_DIGITS]
            elif _is_data(value):
                found[name] = scrub(_digest(value))
            elif type(value) in (bool, int, float, *_CONTAINERS) or is_a(value, "numpy", "number"):
                found[name] = _hash(_bytes([scrub(_text(value))]))
    return found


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
    return f"{value.shape}: {_hash(_array_bytes(value) or _bytes(value.ravel().tolist()))}"


def _is_data(value: Any) -> bool:
    return plain_data(value) is not None or (library(value) == "numpy" and is_a(value, "numpy", "ndarray"))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]


def _column_bytes(column: Any) -> bytes:
    with suppress(Exception):  # There may be no numpy, or no numpy type for the column.
        import numpy as np

        # pandas would make an object of each time that has a zone.
        zoned = library(column) == "pandas" and column.dtype.kind == "M"
        if data := _array_bytes(np.asarray(column, "datetime64[us]" if zoned else None)):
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


def _text(value: Any, seen: dict[int, object] | None = None) -> str:
    """This runs none of the user's code, so an object of theirs counts only by its class."""
    cls = type(value)
    if cls is float or is_a(value, "numpy", "floating"):
        return f"{value:.9g}"
    if cls is int and value.bit_length() > 1_000:
        return hex(value)
    if is_scalar(value):
        return str(value)
    if cls not in _CONTAINERS:
        return _digest(value) if _is_data(value) else by_type(value)
    seen = {} if seen is None else seen
    # A container that is reached twice is read once, since a graph of them has endless paths.
    if cls in (list, dict) and id(value) in seen:
        return "[...]"
    seen[id(value)] = value
    items = [_text(item, seen) for item in (value.items() if cls is dict else value)]
    return f"[{', '.join(sorted(items) if cls in (set, frozenset) else items)}]"
