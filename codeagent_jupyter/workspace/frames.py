"""Saving and restoring pandas' frames and series, by swapping what the object holds."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from . import arrays
from .containers import Kind, attributes, same_labels

_SCANNED_CELLS = 100_000
_SAMPLED_CELLS = 1_000


class Pandas(Kind):
    """Works on the block manager, which no subclass overrides."""

    def weight(self, value: Any) -> int:
        blocks = [block.values for block in attributes(value)["_mgr"].blocks]
        return sum(arrays.weight(each) if type(each) is np.ndarray else int(each.nbytes) for each in blocks)

    def cost(self, value: Any) -> int:
        return 0 if _copies_on_write() else self.weight(value)

    def parts(self, value: Any) -> Iterable[Any]:
        return _parts(attributes(value))

    def news(self, value: Any, saved: Any) -> Iterator[Any]:
        """A column that is still shared with the saved frame is not even read."""
        earlier = _parts(saved)
        for part in self.parts(value):
            then = next(earlier, None)
            holds_objects = type(part) is list or (type(part) is np.ndarray and part.dtype.kind == "O")
            yield [] if not holds_objects and _same(part, then) else part

    def inner(self, value: Any) -> Iterator[Sequence[Any]]:
        yield list(attributes(value).get("_attrs", {}).values())
        for block in attributes(value)["_mgr"].blocks:
            if type(block.values) is np.ndarray and block.values.dtype.kind == "O":
                yield from (Cells(column) for column in np.atleast_2d(block.values))

    def save(self, value: Any) -> Any:
        own = attributes(value)
        manager = own["_mgr"].copy(deep=not _copies_on_write())
        return own | {"_mgr": manager, "_attrs": dict(own.get("_attrs", {}))}

    def same(self, value: Any, saved: Any) -> bool:
        return all(_same(*pair) for pair in zip_longest(self.parts(value), _parts(saved)))

    def restore(self, value: Any, saved: Any) -> None:
        own = attributes(value)
        own.update(saved)
        # pandas 2 keeps the columns that were looked up.
        own.get("_item_cache", {}).clear()


class Cells(Sequence[Any]):
    """A column of objects. A long one whose sample is all strings is taken to hold nothing else."""

    def __init__(self, column: Any) -> None:
        sample = column[:: 1 + len(column) // _SAMPLED_CELLS]
        plain = len(column) > _SCANNED_CELLS and set(map(type, sample)) <= {str, float, bool, type(None)}
        self._column = column[:0] if plain else column

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, index: Any) -> Any:
        return self._column[index]

    def __iter__(self) -> Iterator[Any]:
        yield from self._column.tolist()


def _copies_on_write() -> bool:
    pandas = sys.modules["pandas"]
    major = int(pandas.__version__.partition(".")[0])
    return major >= 3 or (major == 2 and pandas.get_option("mode.copy_on_write") is True)


def _parts(own: dict[str, Any]) -> Iterator[Any]:
    manager, attrs = own["_mgr"], own.get("_attrs", {})
    yield [own.get("_name"), *attrs, *attrs.values()]
    for axis in manager.axes:
        yield from _index(axis)
    if manager.ndim == 1:
        yield from _column(manager.blocks[0].values)
    else:
        for position in range(len(manager.axes[0])):
            yield from _column(manager.iget_values(position))


def _index(index: Any) -> Iterator[Any]:
    pandas = sys.modules["pandas"]
    yield [*index.names, getattr(index, "freqstr", None)]
    if isinstance(index, pandas.RangeIndex):
        yield [index.start, index.stop, index.step]
    elif isinstance(index, pandas.MultiIndex):
        yield from index.codes
        for level in index.levels:
            yield from _column(level._values)
    else:
        yield from _column(index._values)


def _column(values: Any) -> Iterator[Any]:
    if type(values) is np.ndarray:
        yield values
        return
    pandas = sys.modules["pandas"]
    yield [values.dtype.name]
    if isinstance(values, pandas.Categorical):
        yield [values.ordered]
        yield from _index(values.categories)
    if hasattr(values, "_pa_array"):
        yield values._pa_array
    elif hasattr(values, "_mask"):
        yield from (values._data, values._mask)
    else:
        yield values._ndarray if hasattr(values, "_ndarray") else pandas.util.hash_array(values)


def _same(now: Any, then: Any) -> bool:
    if now is then:
        return True
    if type(now) is not type(then):
        return False
    if type(now) is list:
        return same_labels(now, then)
    return arrays.equal(now, then) if isinstance(now, np.ndarray) else bool(now.equals(then))
