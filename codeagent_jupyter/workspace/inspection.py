"""What a value is, and short text for it, without running the user's code or importing its library."""

from __future__ import annotations

import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from itertools import islice
from types import GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any, TypeAlias

from ..core.text import counted, encodable

Cell: TypeAlias = bool | int | float | str | None
# How to write an object of a class that we know nothing about.
Stranger: TypeAlias = Callable[[object], str]

MAX_CELL = 300
MAX_ITEMS = 10
MAX_DEPTH = 3
MAX_NAMES = 500
EXACT_IN_JAVASCRIPT = 2**53 - 1

_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}", "frozenset": "{}", "dict": "{}"}
_SCALARS = {
    "builtins": ("NoneType", "bool", "int", "float", "complex", "str", "bytes", "range"),
    "datetime": ("date", "datetime", "time", "timedelta"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "pandas": ("Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType"),
    "pathlib": ("PosixPath", "WindowsPath"),
    "uuid": ("UUID",),
}
_SIZED = (list, tuple, dict, set, frozenset)
_FRAMES = {"pandas": ("DataFrame",), "polars": ("DataFrame",), "pyarrow": ("Table", "RecordBatch")}
_SERIES = {"pandas": ("Series",), "polars": ("Series",), "pyarrow": ("Array", "ChunkedArray")}

# Read through `type` itself, because a metaclass can turn any of these into a property.
class_name: Callable[[type], str] = vars(type)["__name__"].__get__
ancestors: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
members: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__
_MODULE = vars(type)["__module__"].__get__


def type_name(value: object) -> str:
    return class_name(type(value))


def class_module(cls: type) -> str:
    try:
        module = _MODULE(cls)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def library(value: object) -> str:
    """The top-level package that defines the value's class."""
    return class_module(type(value)).partition(".")[0]


def attributes(value: object) -> dict[str, Any]:
    """An object's own `__dict__`, or an empty one. A property of that name is passed over."""
    for cls in ancestors(type(value)):
        reader = members(cls).get("__dict__")
        if type(reader) is GetSetDescriptorType or type(reader) is MemberDescriptorType:
            try:
                found = reader.__get__(value)
            except (AttributeError, TypeError):
                continue
            return found if type(found) is dict else {}
    return {}


def is_a(value: object, module: str, *names: str) -> bool:
    """Like `isinstance`, which would read a proxy's `__class__` and so wake it."""
    loaded = sys.modules.get(module)
    if loaded is None:
        return False
    wanted = set(map(id, map(vars(loaded).get, names)))
    return not wanted.isdisjoint(map(id, ancestors(type(value))))


def overrides(value: object, package: str, *names: str) -> bool:
    """Whether a class from outside `package` gives the value any of these attributes."""
    return any(
        name in members(ancestor)
        for ancestor in ancestors(type(value))
        if class_module(ancestor).partition(".")[0] not in (package, "builtins")
        for name in names
    )


def by_type(value: object) -> str:
    """Name the object's class, and run none of its code."""
    return f"<{type_name(value)}>"


def by_str(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return by_type(value)


def is_scalar(value: object) -> bool:
    """Whether the value is of a well-known class that holds no other objects."""
    package = library(value)
    if package == "numpy":
        return is_a(value, "numpy", "generic") and not is_a(value, "numpy", "void")
    return type_name(value) in _SCALARS.get(package, ())


def shorten(text: str, limit: int = MAX_CELL) -> str:
    return encodable(text if len(text) <= limit else text[: limit - 1] + "…")


def literal(value: Any, stranger: Stranger = by_type, depth: int = MAX_DEPTH) -> str:
    """Much like `repr`, at a cost that does not grow with the value."""
    name = type_name(value)
    if is_scalar(value):
        return _scalar_literal(value)
    if library(value) == "numpy" and name == "ndarray":
        if value.ndim == 0:
            return literal(value[()], stranger, depth - 1) if depth else "…"
        name = "list"
    elif library(value) != "builtins" or name not in _BRACKETS:
        return shorten(stranger(value))
    opening, closing = tuple(_BRACKETS[name])
    if depth == 0:
        return f"{opening}…{closing}"
    if name == "dict":
        pairs = islice(value.items(), MAX_ITEMS)
        items = [f"{literal(k, stranger, depth - 1)}: {literal(v, stranger, depth - 1)}" for k, v in pairs]
    else:
        items = [literal(item, stranger, depth - 1) for item in islice(value, MAX_ITEMS)]
    if len(value) > MAX_ITEMS:
        items.append("…")
    return opening + ", ".join(items) + closing


def _scalar_literal(value: Any) -> str:
    if isinstance(value, str):
        return repr(shorten(str(value[: MAX_CELL + 1])))
    if isinstance(value, bytes):
        return repr(bytes(value[:MAX_CELL])) + ("…" if len(value) > MAX_CELL else "")
    if isinstance(value, int) and value.bit_length() > 3 * MAX_CELL:
        return f"<int of {value.bit_length():,} bits>"
    return shorten(by_str(value))


def cell(value: Any, stranger: Stranger = by_str) -> Cell:
    """A table's cell. Numbers that JSON or a browser would damage become strings."""
    if not is_scalar(value):
        return shorten(literal(value, stranger))
    if value is None or type_name(value) in ("NAType", "NaTType"):
        return None
    if library(value) == "numpy" and value.dtype.kind in "biuf":
        # Through text, so that a float32 0.1 does not become 0.10000000149.
        value = float(str(value)) if value.dtype.kind == "f" else value.item()
    if isinstance(value, str):
        return shorten(str(value[: MAX_CELL + 1]))
    if isinstance(value, float):
        return value if math.isfinite(value) else "NaN" if math.isnan(value) else str(value)
    if isinstance(value, int) and abs(value) <= EXACT_IN_JAVASCRIPT:
        return value
    return shorten(_scalar_literal(value))


def spell(value: Cell, limit: int = MAX_CELL) -> str:
    """A cell as the model reads it: on one line, and quoted where bare text would mislead."""
    if value is None:
        return "null"
    if isinstance(value, float):
        return repr(round(value, 6)) if abs(value) >= 0.1 or value == 0 else f"{value:.6g}"
    if not isinstance(value, str):
        return str(value)
    text = shorten(value, limit)
    plain = text not in ("", "null") and text == text.strip() and text.isprintable() and "|" not in text
    return text if plain else repr(text)


def plain_data(value: Any) -> Any:
    """An in-memory frame or series as its library's own class, whose methods are safe to call, or None."""
    package = library(value)
    if package in _FRAMES:
        return value if is_a(value, package, *_FRAMES[package], *_SERIES[package]) else None
    if package == "builtins" or not is_a(value, "pandas", "DataFrame"):
        return None
    # A subclass, such as a GeoDataFrame: these are all that the constructor reads from it.
    if overrides(value, "pandas", "_mgr", "__getattribute__", "__class__"):
        return None
    return sys.modules["pandas"].DataFrame(value, copy=False)


def is_frame(data: object) -> bool:
    return is_a(data, library(data), *_FRAMES.get(library(data), ()))


def column_labels(value: object) -> list[object] | None:
    """The first column labels of a frame, or None for anything else."""
    data = plain_data(value)
    if not is_frame(data):
        return None
    if library(data) == "pyarrow":
        return list(data.schema.names[:MAX_NAMES])
    columns = data.columns
    if library(data) == "polars":
        return list(columns[:MAX_NAMES])
    return first_labels(columns, MAX_NAMES)


def first_labels(index: Any, most: int) -> list[Any]:
    """Of a pandas Index. Its own `tolist` is ten times as slow for the strings that it keeps in Arrow."""
    index = index[:most] if len(index) > most else index
    in_arrow = getattr(index.dtype, "storage", None) == "pyarrow" and index.dtype.kind == "O"
    if in_arrow and None not in (labels := index.array.__arrow_array__().to_pylist()):
        return list(labels)
    return list(index.tolist())


def shape(value: Any) -> str:
    """Such as `pandas DataFrame, 344 rows x 8 columns` or `list, 3 items`."""
    cls, package = type(value), library(value)
    name = shorten(type_name(value), 60)
    if cls is ModuleType:
        module = vars(value).get("__name__")
        return f"module {module}" if type(module) is str else "module"
    if package == "builtins":
        return f"{name}, {counted(len(value), 'item')}" if any(cls is sized for sized in _SIZED) else name
    if package not in ("", "__main__"):
        name = f"{package} {name}"
    if package == "sqlalchemy" and type_name(value) in ("Engine", "Connection"):
        return f"{name}, {value.dialect.name}"
    if package == "numpy" and type_name(value) == "ndarray":
        return f"{name}, shape {value.shape}, {value.dtype.name}"
    data = plain_data(value)
    if data is None:
        return name
    return f"{name}, {size_text(*data.shape) if is_frame(data) else counted(len(data), 'value')}"


def listing(labels: Sequence[object], limit: int, total: int | None = None) -> str:
    names = [shorten(label_text(label, by_type), 60) for label in labels[:limit]]
    names = [repr(name) if "," in name and name[0] not in "'\"(" else name for name in names]
    more = (total or len(labels)) - len(names)
    return ", ".join(names) + (f" and {more:,} more" if more else "")


def label_text(label: object, stranger: Stranger = by_str) -> str:
    """A column's label as code would need it: stray spaces show, and "2020" differs from 2020."""
    if type(label) is str and not label.isdigit():
        return spell(label)
    return shorten(literal(label, stranger))


def size_text(rows: int | None, columns: int) -> str:
    width = counted(columns, "column")
    return f"not computed, {width}" if rows is None else f"{counted(rows, 'row')} x {width}"


_LIBRARIES = (
    "pandas polars numpy pyarrow scipy statsmodels scikit-learn xgboost lightgbm torch "
    "matplotlib seaborn plotly altair duckdb sqlalchemy openpyxl"
)
_INSTALLED = re.compile(r"(\w+)-(\d[\w.+!]*?)(?:-py[\d.]+)?\.(?:dist|egg)-info")


def libraries() -> str:
    """Python's version and those of the usual libraries, from folder names: nothing is imported or read."""
    versions: dict[str, str] = {}
    for folder in reversed([entry for entry in sys.path if entry and type(entry) is str]):
        with suppress(OSError, ValueError):
            found = filter(None, map(_INSTALLED.fullmatch, os.listdir(folder)))
            versions |= {each[1].lower().replace("_", "-"): each[2] for each in found}
    here = "".join(f", {name} {versions[name]}" for name in _LIBRARIES.split() if name in versions)
    return f"Installed, among others: Python {sys.version.split()[0]}{here}."


def install_command(package: str) -> str:
    """For a shell, whose own `pip` may be another environment's. One that uv made has no pip."""
    python = shlex.quote(sys.executable.replace(os.sep, "/"))
    if "pip" in sys.modules or PathFinder.find_spec("pip"):
        return f"{python} -m pip install {package}"
    if shutil.which("uv"):
        return f"uv pip install --python {python} {package}"
    return f"{python} -m ensurepip && {python} -m pip install {package}"
