"""Tells, by an object's class alone, whether it can change and whether we can put it back."""

from __future__ import annotations

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

from .batches import Batch, Batches
from .containers import ATTRIBUTES, CONTAINERS, Kind
from .polars_frames import Polars

# A fixed object has no state worth restoring. An opaque one may have, but restoring that of a connection,
# a figure or a lock would break it.
Nature: TypeAlias = tuple[Kind, ...] | Literal["fixed", "opaque"]

# Read through `type` itself, because a metaclass can turn any of these into a property.
_NAME = vars(type)["__name__"].__get__
_MODULE = vars(type)["__module__"].__get__
_ANCESTORS = vars(type)["__mro__"].__get__
_MEMBERS = vars(type)["__dict__"].__get__

_FIXED = {
    "builtins": "NoneType int float complex str bytes range slice ellipsis type module function method "
    "builtin_function_or_method",
    "datetime": "date time timedelta tzinfo",
    "decimal": "Decimal",
    "enum": "Enum",
    "fractions": "Fraction",
    "pathlib": "PurePath",
    "re": "Pattern Match",
    "uuid": "UUID",
    "numpy": "generic dtype ufunc",
    "pandas": "Index NAType Period Interval BaseOffset ExtensionDtype",
    "polars": "LazyFrame Expr DataType",
}
_FIXED_LIBRARIES = ("pyarrow", "typing", "__future__", "codeagent_jupyter")
# Their classes keep all their state in `__dict__`. The first two are those defined in a cell.
_OPEN_LIBRARIES = ("__main__", "builtins", "sklearn", "collections")
_STATELESS = ("abc", "typing")


class Natures:
    """Remembers classes for one walk, and no longer, so that it keeps none alive."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[type, Nature]] = {}

    def of(self, value: object) -> Nature:
        return self._of_class(type(value))

    def changeable(self, items: Iterable[Any]) -> list[Any]:
        items = list(items)
        classes = {id(cls) for cls in set(map(type, items)) if self._of_class(cls) != "fixed"}
        return [item for item in items if id(type(item)) in classes] if classes else []

    def _of_class(self, cls: type) -> Nature:
        if id(cls) not in self._known:
            self._known[id(cls)] = cls, _nature(cls)
        return self._known[id(cls)][1]


def library(cls: type) -> str:
    module = _MODULE(cls)
    return module.partition(".")[0] if type(module) is str else ""


def class_name(value: object) -> str:
    return str(_NAME(type(value)))


def _nature(cls: type) -> Nature:
    if cls is Batch:
        return (Batches(),)
    ancestors = _ANCESTORS(cls)
    names = {(library(each), _NAME(each)) for each in ancestors}
    if library(cls) in _FIXED_LIBRARIES or any(name in _FIXED.get(lib, "").split() for lib, name in names):
        return "fixed"
    if library(cls) == "polars" and _NAME(cls) in ("DataFrame", "Series"):
        return (Polars(),)
    if ("pandas", "NDFrame") in names or ("numpy", "ndarray") in names:
        return _numpy_nature(cls, names)
    if base := next((each for each in ancestors if any(each is known for known in CONTAINERS)), None):
        # A library's subclass may keep other state in step with its items.
        if not all(library(each) in _OPEN_LIBRARIES or library(each) in _STATELESS for each in ancestors):
            return (CONTAINERS[base],) if base is tuple else "opaque"
        return (CONTAINERS[base],) if cls is base else (CONTAINERS[base], ATTRIBUTES)
    if cls is SimpleNamespace or all(map(_is_open, ancestors[:-1])):
        return (ATTRIBUTES,)
    return "opaque"


def _numpy_nature(cls: type, names: set[tuple[str, str]]) -> Nature:
    # Only here, where numpy is known to be installed.
    from .arrays import Arrays
    from .frames import Pandas

    if ("pandas", "NDFrame") in names:
        return (Pandas(),)
    if ("numpy", "memmap") in names:
        return "opaque"  # Restoring it would write to its file.
    return (Arrays(),) if _NAME(cls) == "ndarray" else (Arrays(), ATTRIBUTES)


def _is_open(cls: type) -> bool:
    members = _MEMBERS(cls)
    if library(cls) in _STATELESS:
        return True
    # Only a class that is written in Python has `__module__` among its members.
    written = library(cls) in _OPEN_LIBRARIES or "__dataclass_fields__" in members
    return written and "__module__" in members and not members.get("__slots__")
