"""How much memory some values keep alive, whatever their classes. None of the user's code runs."""

from __future__ import annotations

import gc
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType, GetSetDescriptorType, MethodDescriptorType, ModuleType
from typing import Any

from .data import COMPILED_LIBRARIES, Compiled, owner
from .inspection import ancestors, is_a, library, members, type_name
from .kinds import kind_of

_SAMPLE = 5_000
_MOST_VISITED = 200_000
_LARGE_BYTES = 100_000
_TOO_MANY_TO_COUNT = 1 << 40


def memory(roots: Iterable[Any], ignored: Iterable[int]) -> dict[int, int]:
    """The bytes of each large object by its id, so that it can be counted once, and of the rest under 0.

    Of very many objects of one class, a sample stands for all. What cannot be counted is over any cap.
    """
    try:
        return _count(roots, ignored)
    except Exception:
        return {0: _TOO_MANY_TO_COUNT}


def _count(roots: Iterable[Any], ignored: Iterable[int]) -> dict[int, int]:
    sizes, seen = {0: 0}, set(ignored)
    waiting = deque([(list(roots), 1)])
    while waiting:
        objects, weight = waiting.popleft()
        by_class: dict[type, list[Any]] = {}
        for value in objects:
            by_class.setdefault(type(value), []).append(value)
        for cls, alike in by_class.items():
            if issubclass(cls, type | ModuleType):
                continue
            step, inner = 1 + len(alike) // _SAMPLE, []
            for value in alike[::step]:
                if id(value) not in seen:
                    seen.add(id(value))
                    size, held, each = _inside(value)
                    key = id(value) if size >= _LARGE_BYTES and weight * step == 1 else 0
                    sizes[key] = sizes.get(key, 0) + size * weight * step
                    if each == 1:
                        inner += held
                    else:
                        waiting.append((held, weight * step * each))
            if inner:
                waiting.append((inner, weight * step))
        if len(seen) > _MOST_VISITED:
            return sizes | {0: _TOO_MANY_TO_COUNT}
    return sizes


def _inside(value: Any) -> tuple[int, list[Any], int]:
    """Its own bytes, what it holds, and how many objects each of those stands for."""
    if type(value) is FunctionType:
        return 0, [value.__closure__, value.__defaults__, value.__kwdefaults__], 1
    held = gc.get_referents(value)
    if is_a(value, "numpy", "ndarray"):
        if (base := owner(value)) is not value and is_a(base, "numpy", "ndarray"):
            return 0, [base, *held], 1
        ndarray = sys.modules["numpy"].ndarray
        array = ndarray.view(value, ndarray)
        step = 1 + array.size // _SAMPLE
        if array.dtype.kind == "O":
            return array.nbytes, array.flat[::step].tolist(), step
        return 0 if type_name(base) == "mmap" else array.nbytes, held, 1
    with suppress(Exception):
        if library(value) == "polars" and type_name(value) in ("DataFrame", "Series"):
            return int(value.estimated_size()), [], 1
        if library(value) in COMPILED_LIBRARIES and type(kind := kind_of(type(value))[0]) is Compiled:
            return kind.size(value)[0], [], 1
        # Arrow's tables and the tensors of several libraries.
        if nbytes := _compiled_member(value, "nbytes", GetSetDescriptorType):
            return int(nbytes.__get__(value)), [], 1
    return int(_compiled_member(value, "__sizeof__", MethodDescriptorType)(value)), held, 1


def _compiled_member(value: Any, name: str, kind: type) -> Any:
    found = (members(cls).get(name) for cls in ancestors(type(value)))
    return next((each for each in found if type(each) is kind), None)
