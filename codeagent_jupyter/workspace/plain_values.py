"""Tells whether reading a value, at any depth, runs none of the user's code and changes nothing."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from typing import Any

from .data import PandasFrame, PandasIndex, holds_objects
from .inspection import ancestors, class_module, class_name, members
from .kinds import kind_of
from .snapshot import PLAIN_TYPES

COLLECTIONS = frozenset({list, tuple, set, frozenset, dict})
_SCALAR_LIBRARIES = ("datetime", "decimal", "numpy", "pandas")
_PIECE = 2_000
_MOST_DEPTH = 12
_MOST_ITEMS = 20_000_000


def are_plain(values: list[Any], *, polars: bool, dicts: bool) -> bool:
    """`polars` is whether its frames and series count as plain, and `dicts` whether those do."""
    # The code may name a large value many times.
    waiting, room = [(list({id(each): each for each in values}.values()), _MOST_DEPTH)], _MOST_ITEMS
    while waiting:
        rest, depth = waiting.pop()
        # A piece at a time, so that each object is fetched from memory once.
        piece = rest[-_PIECE:]
        del rest[-_PIECE:]
        waiting += [(rest, depth)] if rest else []
        classes, inner = set(map(type, piece)), []
        if not dicts and any(issubclass(cls, dict) for cls in classes):
            return False
        if classes & COLLECTIONS:
            held = piece if classes <= COLLECTIONS else [v for v in piece if type(v) in COLLECTIONS]
            if (room := room - sum(map(len, held))) < 0:
                return False
            # All their items in one pass of C code, but for the keys of a dict that has only text for keys.
            inner = gc.get_referents(*held)
        for cls in classes - COLLECTIONS - PLAIN_TYPES - {range}:
            if library_class(cls)[0] in _SCALAR_LIBRARIES and kind_of(cls) == "fixed":
                if any("__call__" in members(each) for each in ancestors(cls)) or class_name(cls) == "void":
                    return False
                continue
            for value in {id(each): each for each in piece if type(each) is cls}.values():
                if (contents := _contents(value, polars=polars)) is None:
                    return False
                inner += contents
                room -= len(contents)
        if inner and (not depth or room < 0):
            return False
        waiting += [(inner, depth - 1)] if inner else []
    return True


def _contents(value: Any, *, polars: bool) -> list[Any] | None:
    """The objects in a library's value. None if it is of a class that the calls were not listed for."""
    match library_class(type(value)):
        case ("collections", "Counter" | "OrderedDict"):
            return [*value, *value.values(), *vars(value).values()]
        case ("collections", "deque"):
            return list(value)
        case ("numpy", "ndarray"):
            return None if value.dtype.hasobject and value.dtype.names else _objects([value])
        case ("pandas", "DataFrame" | "Series"):
            return _objects(PandasFrame().parts(value))
        case ("pandas", "Index" | "RangeIndex" | "DatetimeIndex"):
            return _objects(PandasIndex().parts(value))
        case ("polars", "DataFrame" | "Series" as name) if polars:
            return None if "Object" in str(value.schema if name == "DataFrame" else value.dtype) else []
    return None


def _objects(parts: Iterable[Any]) -> list[Any]:
    found = (part if type(part) is list else part.ravel().tolist() for part in parts if holds_objects(part))
    return [each for each in found if not PLAIN_TYPES.issuperset(map(type, each))]


def library_class(cls: type) -> tuple[str, str]:
    return class_module(cls).partition(".")[0], class_name(cls)
