"""Values whose contents are blocks of memory: arrays, frames, fitted trees and random generators.

A library is imported only once one of its values has been met.
"""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import xxhash

from .inspection import attributes, is_a, library, type_name

_CHUNK_BYTES = 1 << 18
# polars hashes this many times more slowly than xxhash.
_POLARS_COST = 4
COMPILED_LIBRARIES = ("numpy", "random", "_random", "scipy", "sklearn")


class DataAdapter:
    """How to read, save and restore one kind of value. By itself, it can only be read."""

    def parts(self, value: Any) -> Iterator[Any]:
        """All that it holds: lists of objects, numpy arrays, Arrow arrays and bytes."""
        raise NotImplementedError

    def size(self, value: Any) -> tuple[int, int]:
        """How many bytes and how many Python objects there are to read."""
        size = count = 0
        for part in self.parts(value):
            if holds_objects(part):
                count += len(part) if type(part) is list else part.size
            else:
                size += part.get_total_buffer_size() if library(part) == "pyarrow" else _nbytes(part)
        return size, count

    def copy(self, value: Any) -> Any:
        """What `restore` takes, in memory of its own, or None."""
        return None

    def share(self, value: Any) -> Any:
        """The same in the value's own memory, if its library copies that before writing, or None."""
        return None

    def still_shares(self, value: Any, shared: Any) -> bool:
        """Whether the library has changed nothing, told without reading the memory."""
        return list(map(_address, self.parts(value))) == list(map(_address, self.parts(shared)))

    def restore(self, value: Any, saved: Any) -> None:
        raise NotImplementedError


class Array(DataAdapter):
    def parts(self, value: Any) -> Iterator[Any]:
        array = _plain(value)
        yield [str(array.dtype), *array.shape]
        yield from _fields(array.T if array.flags.f_contiguous else array)

    def copy(self, value: Any) -> Any:
        # Restoring a view of a memory map would write to its file.
        return None if type_name(owner(value)) == "mmap" else _plain(value).copy(order="K")

    def restore(self, value: Any, saved: Any) -> None:
        import numpy as np

        array = _plain(value)
        if array.size != saved.size or array.dtype != saved.dtype:
            return  # Which cannot be changed back in place, so it is listed.
        if array.shape != saved.shape:
            np.ndarray.resize(value, saved.shape)
        if array.flags.writeable:  # A read-only view changed with its base, and is restored with it.
            np.copyto(_plain(value), saved)


class Bytes(DataAdapter):
    def parts(self, value: Any) -> Iterator[Any]:
        yield memoryview(value)

    def copy(self, value: Any) -> Any:
        return bytes(memoryview(value))

    def restore(self, value: Any, saved: Any) -> None:
        bytearray.__setitem__(value, slice(None), saved)


class PandasFrame(DataAdapter):
    """A frame or series, through its block manager, which no subclass overrides.

    It is restored by swapping the manager and not by writing, since later frames may share its memory.
    """

    def parts(self, value: Any) -> Iterator[Any]:
        own = attributes(value)
        manager, notes = own["_mgr"], own.get("_attrs", {}) | _public(own)
        yield [own.get("_name"), *notes, *notes.values()]
        for axis in manager.axes:
            yield from _index(axis)
        if manager.ndim == 1:
            yield from _column(manager.blocks[0].values)
        else:
            for position in range(len(manager.axes[0])):
                yield from _column(manager.iget_values(position))

    def copy(self, value: Any, deep: bool = True) -> Any:
        own = attributes(value)
        manager = own["_mgr"].copy(deep=deep)
        manager.axes = [axis.view() for axis in manager.axes]
        return SimpleNamespace(**own | {"_mgr": manager, "_attrs": dict(own.get("_attrs", {}))})

    def share(self, value: Any) -> Any:
        return self.copy(value, deep=False) if pandas_copies_on_write() else None

    def restore(self, value: Any, saved: Any) -> None:
        own = attributes(value)
        for name in _public(own):
            del own[name]
        own.update(vars(saved))
        own.get("_item_cache", {}).clear()  # pandas 2 keeps the columns that were looked up.


class PandasIndex(DataAdapter):
    def parts(self, value: Any) -> Iterator[Any]:
        return _index(value)

    def share(self, value: Any) -> Any:
        return value.view()

    def restore(self, value: Any, saved: Any) -> None:
        value.names = saved.names


class PandasArray(DataAdapter):
    def parts(self, value: Any) -> Iterator[Any]:
        return _column(value)

    def copy(self, value: Any) -> Any:
        return value.copy()

    def restore(self, value: Any, saved: Any) -> None:
        value[:] = saved


class PolarsFrame(DataAdapter):
    def parts(self, value: Any) -> Iterator[Any]:
        frame, lists = _split(value)
        yield from lists
        if frame.width:
            # Summed by polars, which may be installed without numpy. The row numbers make order count.
            yield [frame.hash_rows().to_frame("row").with_row_index().hash_rows().sum()]

    def size(self, value: Any) -> tuple[int, int]:
        return int(value.estimated_size()) * _POLARS_COST, sum(map(len, _split(value)[1]))

    def share(self, value: Any) -> Any:
        return value.clone()

    def still_shares(self, value: Any, shared: Any) -> bool:
        (now, lists), (then, saved_lists) = _split(value), _split(shared)
        return list(map(_address, lists)) == list(map(_address, saved_lists)) and bool(now.equals(then))

    def restore(self, value: Any, saved: Any) -> None:
        attributes(value).update(attributes(saved))


class Compiled(DataAdapter):
    """An object of a compiled class, such as a fitted tree, read as its own library would pickle it."""

    def parts(self, value: Any) -> Iterator[Any]:
        digest = xxhash.xxh3_128()
        pickler = _LibraryPickler(SimpleNamespace(write=digest.update), protocol=5)
        pickler.fast = True  # Without the memo, the bytes do not depend on what else refers to a part.
        # A neighbours tree also counts the queries that it has answered.
        pickler.dump(value.get_arrays() if hasattr(value, "reset_n_calls") else value)
        yield digest.digest()

    def size(self, value: Any) -> tuple[int, int]:
        state = value.__getstate__() if library(value) in ("scipy", "sklearn") else None
        held = state.values() if type(state) is dict else state if type(state) is tuple else ()
        return sum(each.nbytes for each in held if is_a(each, "numpy", "ndarray")), 0


class RandomGenerator(Compiled):
    def copy(self, value: Any) -> Any:
        if isinstance(value, random.Random):
            return value.getstate()
        return value.get_state(legacy=False) if hasattr(value, "get_state") else _bits(value).state

    def restore(self, value: Any, saved: Any) -> None:
        if isinstance(value, random.Random):
            value.setstate(saved)
        elif hasattr(value, "set_state"):
            value.set_state(saved)
        else:
            _bits(value).state = saved


class _LibraryPickler(pickle.Pickler):
    """Raises rather than run the code of any other library, or the user's."""

    def reducer_override(self, value: Any) -> Any:
        if value is int:
            return NotImplemented
        if callable(value) and (library(value) in ("builtins", "abc") or "cython" in type_name(value)):
            return int, (id(value),)
        if library(value) not in ("builtins", *COMPILED_LIBRARIES):
            raise TypeError(type_name(value))
        return NotImplemented


def holds_objects(part: Any) -> bool:
    return type(part) is list or (type_name(part) == "ndarray" and part.dtype.kind in "OT")


def buffers(part: Any) -> Iterator[Any]:
    """The bytes of a part that holds no objects, without a copy of more than a small piece."""
    if library(part) == "pyarrow":
        for chunk in part.chunks:
            yield f"{chunk.offset} {len(chunk)}".encode()
            yield from filter(None, chunk.buffers())
            yield from filter(None, chunk.dictionary.buffers() if hasattr(chunk, "dictionary") else ())
    elif type_name(part) != "ndarray":
        yield part
    elif part.flags.c_contiguous and part.nbytes:
        yield part.reshape(-1).view("u1")
    elif part.nbytes <= _CHUNK_BYTES:
        yield part.tobytes()
    elif len(part) == 1:
        yield from buffers(part[0, ...])
    else:
        step = max(1, len(part) * _CHUNK_BYTES // part.nbytes)
        for start in range(0, len(part), step):
            yield from buffers(part[start : start + step])


def owner(value: Any) -> Any:
    """For a view of an array, what it is a view of. Anything else owns itself."""
    while is_a(value, "numpy", "ndarray"):
        if (base := sys.modules["numpy"].ndarray.base.__get__(value)) is None:
            break
        value = base
    return value


def _plain(value: Any) -> Any:
    """A view without the subclass, whose hooks may be the user's."""
    ndarray = sys.modules["numpy"].ndarray
    return ndarray.view(value, ndarray)


def _fields(array: Any) -> Iterator[Any]:
    """Field by field, since the padding between them holds anything."""
    if array.dtype.names is None:
        yield array
    for name in array.dtype.names or ():
        yield from _fields(array[name])


def _nbytes(part: Any) -> int:
    return len(part) if type(part) is bytes else int(part.nbytes)


def _address(part: Any) -> object:
    if type(part) is list:
        return [(each,) if type(each) is str or type(each) is int else id(each) for each in part]
    if library(part) == "pyarrow":
        return [(c.offset, len(c), [b and b.address for b in c.buffers()]) for c in part.chunks]
    return (part.ctypes.data, part.shape, part.strides) if type_name(part) == "ndarray" else part


def _public(own: dict[str, Any]) -> dict[str, Any]:
    """What the user or a subclass has hung on a frame, less the accessors that pandas 2 keeps there."""
    return {name: each for name, each in own.items() if name[0] != "_" and "ccessor" not in type_name(each)}


def _index(index: Any) -> Iterator[Any]:
    yield [*index.names, getattr(index, "freqstr", None)]
    if is_a(index, "pandas", "RangeIndex"):
        yield [index.start, index.stop, index.step]
    elif is_a(index, "pandas", "MultiIndex"):
        yield from index.codes
        for level in index.levels:
            yield from _column(level._values)
    else:
        yield from _column(index._values)


def _column(values: Any) -> Iterator[Any]:
    if type_name(values) == "ndarray":
        yield [values.dtype.str, len(values)]
        yield values
        return
    yield [values.dtype.name, len(values)]
    if is_a(values, "pandas", "Categorical"):
        yield [values.ordered]
        yield from _index(values.categories)
    if hasattr(values, "_pa_array"):
        yield values._pa_array
    elif hasattr(values, "_mask"):
        yield from (values._data, values._mask)
    elif hasattr(values, "_ndarray"):
        yield values._ndarray
    else:
        yield sys.modules["pandas"].util.hash_array(values).tobytes()


def _split(value: Any) -> tuple[Any, list[list[Any]]]:
    """What polars can compare by itself, and lists of the rest: the schema, and columns of objects."""
    frame = value.to_frame() if type_name(value) == "Series" else value
    types = dict(zip(frame.columns, map(str, frame.dtypes), strict=True))
    objects = [frame.get_column(name) for name, kind in types.items() if kind == "Object"]
    rest = frame.drop([column.name for column in objects]) if objects else frame
    return rest, [[*types, *types.values()], *(column.to_list() for column in objects)]


def _bits(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)


def pandas_copies_on_write() -> bool:
    """If not, an edit in place also changes a frame's shallow copies."""
    pandas = sys.modules["pandas"]
    major = int(pandas.__version__.partition(".")[0])
    return major >= 3 or (major == 2 and pandas.get_option("mode.copy_on_write") is True)
