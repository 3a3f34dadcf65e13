"""Saving, comparing and restoring numpy arrays."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .containers import ITEM_BYTES, Kind

_CHUNK_BYTES = 1 << 18


class Arrays(Kind):
    def weight(self, value: Any) -> int:
        return weight(_plain(value))

    def parts(self, value: Any) -> Iterable[Any]:
        return [_plain(value)]

    def inner(self, value: Any) -> Iterable[Sequence[Any]]:
        array = _plain(value)
        return [array.ravel().tolist()] if array.dtype.kind == "O" else []

    def save(self, value: Any) -> Any:
        return _plain(value).copy(order="K")

    def same(self, value: Any, saved: Any) -> bool:
        return equal(_plain(value), saved)

    def restore(self, value: Any, saved: Any) -> None:
        array = _plain(value)
        if array.size != saved.size or array.dtype != saved.dtype:
            raise ValueError("its size or type was changed in place")
        if array.shape != saved.shape:
            np.ndarray.resize(value, saved.shape)
        # A read-only view changed with its base, and is restored with it.
        if array.flags.writeable or not equal(_plain(value), saved):
            np.copyto(_plain(value), saved)


def weight(array: Any) -> int:
    return int(array.size * ITEM_BYTES if array.dtype.kind == "O" else array.nbytes)


def equal(one: Any, other: Any) -> bool:
    """Bit for bit, so NaN equals NaN. Objects go by identity."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    if one.strides == other.strides and one.ctypes.data == other.ctypes.data:
        return True
    if one.flags.f_contiguous and other.flags.f_contiguous:
        one, other = one.T, other.T
    return all(map(operator.eq, chunks(one), chunks(other)))


def chunks(array: Any) -> Iterator[bytes]:
    """Its bytes in row order, in pieces that depend on its shape alone."""
    if array.nbytes <= _CHUNK_BYTES or array.ndim == 0:
        # Such strings live outside the array.
        yield ascii(array.tolist()).encode() if array.dtype.kind == "T" else array.tobytes()
    elif len(array) == 1:
        yield from chunks(array[0, ...])
    else:
        step = max(1, len(array) * _CHUNK_BYTES // array.nbytes)
        for start in range(0, len(array), step):
            yield from chunks(array[start : start + step])


def _plain(value: Any) -> Any:
    """A view without the subclass, whose hooks may be the user's."""
    return np.ndarray.view(value, np.ndarray)
