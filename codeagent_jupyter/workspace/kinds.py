"""Tells, by an object's class alone, how to look inside it and put it back. None of the user's code runs."""

from __future__ import annotations

import struct
import sys
import sysconfig
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Literal, TypeAlias

from . import data
from .inspection import ancestors, attributes, class_module, class_name, members


@dataclass(frozen=True, eq=False)
class Container:
    """One level of an object that holds others. `write` takes what `read` gave.

    `length` is about how many items `read` would give. One that has `caches` is written even if its items are
    the same, and one that goes `by_identity` is more than its items.
    """

    read: Callable[[Any], Iterable[Any]]
    write: Callable[[Any, Sequence[Any]], object] = lambda value, items: None
    length: Callable[[Any], int] = lambda value: 1
    caches: bool = False
    by_identity: bool = False


# A fixed object has no state of the user's. An opaque one may have, but restoring that of a connection, a
# figure or a lock would break it.
Kind: TypeAlias = tuple[Container | data.DataAdapter, ...] | Literal["fixed", "opaque"]

_FIXED = {
    "builtins": "NoneType int float complex str bytes range slice ellipsis code builtin_function_or_method "
    "property member_descriptor getset_descriptor method_descriptor wrapper_descriptor NotImplementedType",
    "collections": "_tuplegetter",
    "_collections": "_tuplegetter",
    "datetime": "date time timedelta tzinfo",
    "decimal": "Decimal",
    "enum": "Enum",
    "fractions": "Fraction",
    "functools": "cached_property",
    "logging": "Logger",
    "pathlib": "PurePath",
    "re": "Pattern Match",
    "types": "GenericAlias UnionType",
    "uuid": "UUID",
    "numpy": "generic dtype ufunc _ArrayFunctionDispatcher",
    "pandas": "NAType Period Interval BaseOffset ExtensionDtype",
    "polars": "LazyFrame Expr DataType",
    "pyarrow": "Table RecordBatch Array ChunkedArray Schema Field DataType Scalar",
    "shapely": "Geometry",
}
_FIXED_LIBRARIES = ("typing", "__future__", "codeagent_jupyter")
# Their Python classes keep all their state in attributes, and none in the world outside.
_OPEN_LIBRARIES = (
    *("abc", "argparse", "builtins", "collections", "typing"),
    *("imblearn", "networkx", "numpy", "patsy", "scipy", "sklearn", "statsmodels"),
)
# scipy works these out when a matrix is read.
_SPARSE_CACHES = ("_has_sorted_indices", "_has_canonical_format")
# And statsmodels these, when a result is read. They stay true, since a result is never fitted again.
_RESULT_CACHES = ("_cache", "_nobs_int", "_summary_cache", "diagn")
# Python 3.14 gives a class with annotations a function that holds its whole `__dict__`.
_ANNOTATORS = ("__annotate__", "__annotate_func__")
_EMPTY = ...


def kind_of(cls: type) -> Kind:
    lineage = ancestors(cls)
    names = {(_library(each), class_name(each)) for each in lineage}
    if _library(cls) in _FIXED_LIBRARIES or any(name in _FIXED.get(lib, "").split() for lib, name in names):
        return "fixed"
    if "cython_function" in class_name(cls) or (issubclass(cls, ModuleType) and cls is not ModuleType):
        return "fixed"
    if found := _data(cls, names):
        return found
    if issubclass(cls, type):
        return (_CLASS,)
    base = next((each for each in lineage if any(each is known for known in _CONTAINERS)), None)
    if base is cls:
        return (_CONTAINERS[cls],)
    # A library's subclass may keep other state in step with its items.
    is_open = all(_is_open(each) or each is base or each is SimpleNamespace for each in lineage)
    if base:
        return (_CONTAINERS[base], _instance(cls)) if is_open else "opaque"
    if is_open and (issubclass(cls, SimpleNamespace) or not _has_compiled_state(cls)):
        if ("scipy", "_spbase") in names:
            return (_SPARSE,)
        return (_RESULT if _library(cls) == "statsmodels" else _instance(cls),)
    if all(_library(each) in data.COMPILED_LIBRARIES for each in lineage[:-1]):
        is_random = {"Generator", "BitGenerator", "RandomState", "Random"} & {name for _, name in names}
        return (data.RandomGenerator() if is_random else data.Compiled(),)
    return "opaque"


def is_users(module: object) -> bool:
    """Whether the module of this name is the notebook or a file of the user's, not an installed library."""
    if module in ("__main__", None):
        return True
    file = attributes(sys.modules.get(module)).get("__file__") if type(module) is str else None
    if type(file) is not str or str(module).partition(".")[0] in (
        *_FIXED,
        *_FIXED_LIBRARIES,
        *_OPEN_LIBRARIES,
    ):
        return False
    return "-packages" not in file and not file.startswith(_STANDARD_LIBRARY)


def _data(cls: type, names: set[tuple[str, str]]) -> Kind | None:
    if _library(cls) == "polars" and class_name(cls) in ("DataFrame", "Series"):
        return (data.PolarsFrame(),)
    if ("pandas", "NDFrame") in names:
        return (data.PandasFrame(),)
    if _library(cls) == "pandas" and ("pandas", "Index") in names:
        return (data.PandasIndex(),)
    if _library(cls) == "pandas" and ("pandas", "ExtensionArray") in names:
        return (data.PandasArray(),)
    if ("numpy", "memmap") in names:
        return "opaque"  # Reading it would read its file.
    if ("numpy", "ndarray") in names:
        return (data.Array(),) if len(ancestors(cls)) == 2 else (data.Array(), _instance(cls))
    return (data.Bytes(),) if cls is bytearray else None


def _library(cls: type) -> str:
    return class_module(cls).partition(".")[0]


def _is_open(cls: type) -> bool:
    if "__dataclass_fields__" in members(cls):
        return True
    return _library(cls) in _OPEN_LIBRARIES or is_users(class_module(cls))


def _slots(cls: type) -> list[MemberDescriptorType]:
    declaring = (members(each) for each in ancestors(cls) if "__slots__" in members(each))
    return [member for own in declaring for member in own.values() if type(member) is MemberDescriptorType]


def _has_compiled_state(cls: type) -> bool:
    """Whether an instance is larger than its attributes account for, which is how pickle tells too."""
    size, dictionary, weak = (
        vars(type)[name].__get__(cls) for name in ("__basicsize__", "__dictoffset__", "__weakrefoffset__")
    )
    pointers = len(_slots(cls)) + (dictionary > 0) + (weak > 0)
    return bool(size > object.__basicsize__ + pointers * struct.calcsize("P"))


def _pairs(mapping: Mapping[Any, Any]) -> tuple[Any, ...]:
    return (*mapping, *mapping.values())


def _unpair(items: Sequence[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(items[: len(items) // 2], items[len(items) // 2 :], strict=True)


def _sequence(base: Any, fill: Callable[[Any, Any], object], read: Any = None) -> Container:
    """Through the base class, so that no override runs."""
    return Container(
        read or base.__iter__, lambda value, items: (base.clear(value), fill(value, items)), base.__len__
    )


def _mapping(base: Any) -> Container:
    def write(value: Any, items: Sequence[Any]) -> None:
        base.clear(value)
        for key, item in _unpair(items):
            base.__setitem__(value, key, item)

    return Container(lambda value: (*base.keys(value), *base.values(value)), write, base.__len__)


def _in_order(value: Any) -> list[Any]:
    """A set that is filled again may come out in another order."""
    items = list(set.__iter__(value))
    return sorted(items, key=hash if set(map(type, items)) <= {str, int, bytes} else id)


def _get(slot: Any, value: Any) -> Any:
    try:
        return slot.__get__(value)
    except (AttributeError, ValueError):
        return _EMPTY


def _set(slot: Any, value: Any, item: Any) -> None:
    if item is not _EMPTY:
        slot.__set__(value, item)
    elif _get(slot, value) is not _EMPTY:
        slot.__delete__(value)


def _fields(cls: type, *names: str, by_identity: bool = False) -> Container:
    """Those fields of a built-in class."""
    slots = [vars(cls)[name] for name in names]

    def write(value: Any, items: Sequence[Any]) -> None:
        for slot, item in zip(slots, items, strict=True):
            if _get(slot, value) is not item:
                _set(slot, value, item)

    return Container(lambda value: [_get(slot, value) for slot in slots], write, by_identity=by_identity)


def _instance(cls: type) -> Container:
    """Its class, its slots and its `__dict__`."""
    slots = _slots(cls)

    def read(value: Any) -> Iterable[Any]:
        return (cls, *(_get(slot, value) for slot in slots), *_pairs(attributes(value)))

    def write(value: Any, items: Sequence[Any]) -> None:
        for slot, item in zip(slots, items[1:], strict=False):
            _set(slot, value, item)
        attributes(value).clear()
        attributes(value).update(_unpair(items[1 + len(slots) :]))

    return Container(read if slots else lambda value: (cls, *_pairs(attributes(value))), write)


def _members(
    own: Callable[[Any], dict[str, Any]], assign: Any, delete: Any, *, bases: Any = lambda value: None
) -> Container:
    """Of a class or module, which is never emptied, as other threads may be using it."""

    def write(value: Any, items: Sequence[Any]) -> None:
        now, then = own(value), dict(_unpair(items[1:]))
        for name in now.keys() - then.keys():
            delete(value, name)
        for name, item in then.items():
            if name not in now or now[name] is not item:
                assign(value, name, item)

    def read(value: Any) -> Iterable[Any]:
        return (
            bases(value),
            *(each for column in zip(*sorted(own(value).items()), strict=True) for each in column),
        )

    return Container(read, write, by_identity=True)


def _class_members(cls: type) -> dict[str, Any]:
    """Less what Python and its libraries note on a class by themselves."""
    if not (
        is_users(class_module(cls)) or (class_module(cls) == "builtins" and "__module__" in members(cls))
    ):
        return {}
    return {
        name: member
        for name, member in members(cls).items()
        if not name.startswith(("__", "_abc_")) or (type(member) is FunctionType and name not in _ANNOTATORS)
    }


def _module_members(module: ModuleType) -> dict[str, Any]:
    """Less the modules that it has imported, which a second import would not bind again."""
    own = attributes(module)
    if own.get("__name__") == "__main__" or not is_users(own.get("__name__", "")):
        return {}
    return {n: each for n, each in own.items() if n[:2] != "__" and not issubclass(type(each), ModuleType)}


def _less_caches(names: Sequence[str], *, stale: bool) -> Container:
    """An instance's `__dict__`, less those names. Restoring it drops them if that makes them `stale`."""

    def read(value: Any) -> Iterable[Any]:
        return _pairs({name: each for name, each in attributes(value).items() if name not in names})

    def write(value: Any, items: Sequence[Any]) -> None:
        own = attributes(value)
        kept = {} if stale else {name: own[name] for name in names if name in own}
        own.clear()
        own.update(_unpair(items), **kept)

    return Container(read, write, caches=stale)


def _read_function(function: FunctionType) -> Iterable[Any]:
    return _FUNCTION.read(function) if is_users(function.__globals__.get("__name__")) else ()


_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_FUNCTION = _fields(FunctionType, "__code__", "__defaults__", "__kwdefaults__", "__dict__", "__closure__")
_CLASS = _members(_class_members, type.__setattr__, type.__delattr__, bases=vars(type)["__bases__"].__get__)
_SPARSE = _less_caches(_SPARSE_CACHES, stale=True)
_RESULT = _less_caches(_RESULT_CACHES, stale=False)
_CONTAINERS: dict[type, Container] = {
    list: _sequence(list, list.extend),
    deque: _sequence(deque, deque.extend),
    set: _sequence(set, set.update, _in_order),
    dict: _mapping(dict),
    OrderedDict: _mapping(OrderedDict),
    tuple: Container(tuple.__iter__, length=tuple.__len__),
    frozenset: Container(frozenset.__iter__, length=frozenset.__len__),
    FunctionType: Container(_read_function, _FUNCTION.write, by_identity=True),
    CellType: _fields(CellType, "cell_contents"),
    MethodType: _fields(MethodType, "__func__", "__self__"),
    staticmethod: _fields(staticmethod, "__func__"),
    classmethod: _fields(classmethod, "__func__"),
    partial: _fields(partial, "func", "args", "keywords"),
    ModuleType: _members(_module_members, ModuleType.__setattr__, ModuleType.__delattr__),
}
