"""Pickles the user's variables for Scratch, without running their code or giving away a secret."""

from __future__ import annotations

import copyreg
import io
import pickle
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ..workspace.inspection import ancestors, class_module, class_name, members, type_name
from ..workspace.kinds import is_users
from ..workspace.snapshot import SnapshotBudget, ValueReader, take
from ..workspace.variables import user_variables

# What pickle calls on an object, if its class has it.
_HOOKS = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__"}
    | {"__getattr__", "__getattribute__", "__class__"}
)
# Their hooks only read the object. Another library's might call a server or write a file.
_LIBRARIES = frozenset(
    {"numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "statsmodels", "patsy", "formulaic"}
    | {"dateutil", "pytz", "geopandas", "shapely", "pyproj", "networkx", "pydantic", "xgboost", "lightgbm"}
    | sys.stdlib_module_names - {"multiprocessing", "shelve", "tempfile", "unittest", "weakref", "xmlrpc"}
)
# polars pickles these by itself, so the functions and frames in them would escape every check here.
_PLANS = ("LazyFrame", "PyLazyFrame", "Expr", "PyExpr")
# Any other class is compiled.
_HEAP_TYPE = 1 << 9
_TEXT_FORMAT = re.compile(r"[Bbc]|.*[sw]|T\{.*")

SCRATCH_NAMES: dict[str, Any] = {"__name__": "__main__"}
"""In the scratch process, its namespace, which is also the globals of each function that is copied."""


class Uncopyable(Exception):
    """Its text ends the sentence "It was not copied, because ..."."""


@dataclass
class Copied:
    """What the scratch process has of one variable."""

    digest: bytes | None
    needs: set[str]
    """The global names in the functions that it holds."""
    pinned: object
    """The digest has the addresses of these objects, which must not go to others."""


@dataclass
class Shipment:
    """What a call must be sent. Each parcel is a pickle, and then the memory that it refers to."""

    parcels: dict[str, list[memoryview]] = field(default_factory=dict)
    copied: dict[str, Copied] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    open: set[str] = field(default_factory=set)
    """The variables that no rule closes. Any of them may be inside one that is sent."""
    dropped: list[str] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    """Such as `scipy.stats`, which importing `scipy` does not bring."""


def pack(
    code: str,
    namespace: Mapping[str, Any],
    had: Mapping[str, Copied],
    is_closed: Callable[[str], bool],
    secrets: Collection[str],
    room: int,
) -> Shipment:
    """The variables that the code names, or its functions do, less those that it `had` unchanged."""
    variables, shipment = user_variables(namespace, private=True), Shipment()
    shipment.open = {name for name in variables if not is_closed(name)}
    closed = {id(value) for name, value in variables.items() if name not in shipment.open}
    waiting, seen = re.findall(r"[^\W\d]\w*", code), set[str]()
    for name in waiting:
        if name in seen or name not in variables:
            continue
        seen.add(name)
        try:
            if name not in shipment.open:
                raise Uncopyable("a rule closes it")
            reader = ValueReader(namespace)
            snapshot = take([variables[name]], reader, SnapshotBudget.most())
            digest = snapshot.digest(reader) if snapshot and not snapshot.opaque else None
            if digest is None or name not in had or had[name].digest != digest:
                _check_size(sum(block.size for block in snapshot.blocks) // 4 if snapshot else 0, room)
                parcel, needs = _pickled(variables[name], namespace, closed, room)
                _check_size(size := sum(part.nbytes for part in parcel), room)
                _check_secrets(parcel, secrets)
                room -= size
                shipment.parcels[name] = [pickle.PickleBuffer(part).raw() for part in parcel]
                shipment.copied[name] = Copied(digest, needs, reader.pinned)
            waiting += (shipment.copied.get(name) or had[name]).needs
        except Uncopyable as why:
            shipment.refused[name] = str(why)
        except Exception:
            shipment.refused[name] = "it holds a connection, a lock or something else that cannot be pickled"
    shipment.dropped = [name for name in had if name not in variables or name in shipment.refused]
    shipment.modules = sorted(set(_submodules(code, variables)))
    return shipment


def _submodules(code: str, variables: Mapping[str, Any]) -> Iterator[str]:
    for first, *rest in (each.split(".") for each in re.findall(r"\b\w+(?:\.\w+)+", code)):
        if type(module := variables.get(first)) is ModuleType:
            names = (".".join([module.__name__, *rest[: end + 1]]) for end in range(len(rest)))
            yield from filter(sys.modules.__contains__, names)


def _check_size(size: int, room: int) -> None:
    if size > room:
        raise Uncopyable(f"it is too large: there is room for {room / 1e6:,.0f} MB")


def _check_secrets(parcel: list[memoryview], secrets: Collection[str]) -> None:
    for part in (part for part in parcel if _TEXT_FORMAT.fullmatch(part.format)):
        # numpy's text is wide, and an array with gaps is written into the pickle itself.
        encodings = ("utf-8", "utf-32-le") if part is parcel[0] or "w" in part.format else ("utf-8",)
        forms = (secret.encode(encoding, "replace") for secret in secrets for encoding in encodings)
        if any(re.search(re.escape(form), pickle.PickleBuffer(part).raw()) for form in forms):
            raise Uncopyable("it holds a password or key")


def _pickled(
    value: Any, namespace: Mapping[str, Any], closed: Collection[int], room: int
) -> tuple[list[memoryview], set[str]]:
    class Bounded(io.BytesIO):
        def write(self, data: Any) -> int:
            _check_size(self.tell() + len(data), room)
            return super().write(data)

    stream, buffers = Bounded(), list[pickle.PickleBuffer]()
    pickler = (_WatchfulPickler if closed else _Pickler)(stream, 5, buffers.append)
    pickler.namespace, pickler.closed, pickler.needs, pickler.checked = namespace, closed, set(), set()
    pickler.dump(value)
    return [stream.getbuffer(), *(memoryview(each) for each in buffers)], pickler.needs


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    namespace: Mapping[str, Any]
    closed: Collection[int]
    needs: set[str]
    checked: set[int]

    def reducer_override(self, value: Any) -> Any:
        """Pickle asks this before it calls any hook of the value's."""
        if id(cls := type(value)) not in self.checked:
            _check_class(cls)
            self.checked.add(id(cls))
        if cls is not FunctionType or value.__globals__ is not self.namespace:
            return super().reducer_override(value)
        # Without its globals, which cross as variables: judged by name, and only when they have changed.
        self.needs.update(_global_names(value.__code__))
        cells = {}
        for position, cell in enumerate(value.__closure__ or ()):
            with suppress(ValueError):  # An empty cell.
                cells[position] = cell.cell_contents
        names = ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")
        state = {name: getattr(value, name) for name in names}, cells
        return _function, (value.__code__,), state, None, None, _fill_function


class _WatchfulPickler(_Pickler):
    """Slower, since it is shown every object."""

    def persistent_id(self, value: Any) -> None:
        if value is self.namespace:
            raise Uncopyable("it holds every variable")
        # Python shares these between variables that have nothing to do with one another.
        is_shared = type(value) is bool or value is None or (type(value) is int and -5 <= value <= 256)
        if id(value) in self.closed and not is_shared:
            raise Uncopyable("it holds a variable that a rule closes")


def _check_class(cls: type) -> None:
    if issubclass(cls, io.IOBase) and not issubclass(cls, io.BytesIO | io.StringIO):
        raise Uncopyable("it holds an open file")
    if issubclass(cls, ModuleType) and class_module(cls).partition(".")[0] in _LIBRARIES:
        return
    hooks = _HOOKS | (
        {"__iter__", "items"} if issubclass(cls, list | dict | set | frozenset | deque) else set()
    )
    lineage = [(each, class_module(each).partition(".")[0]) for each in ancestors(cls)]
    if any("polars" in library and class_name(each) in _PLANS for each, library in lineage):
        raise Uncopyable("it holds a polars plan or expression, whose contents cannot be checked")
    # A class that `exec` made in a bare namespace passes for one of the builtins.
    strangers = [
        each
        for each, library in lineage
        if vars(type)["__flags__"].__get__(each) & _HEAP_TYPE and library not in _LIBRARIES - {"builtins"}
    ]
    own = [(name, hook) for each in strangers for name, hook in members(each).items() if name in hooks]
    own += [("", copyreg.dispatch_table[cls])] if type(cls) is type and cls in copyreg.dispatch_table else []
    runs_theirs = any(_is_a_strangers(hook) for name, hook in own if name or strangers or _is_users(hook))
    # The hooks of a frame or an array call methods that a subclass may have replaced.
    is_data = strangers and any(library in ("pandas", "polars", "numpy", "pyarrow") for _, library in lineage)
    if runs_theirs or is_data:
        raise Uncopyable(f"copying a {class_name(cls)} would run its own code in the user's session")


def _is_a_strangers(hook: Any) -> bool:
    """Not if the standard library wrote it, as for a named tuple or a dataclass."""
    if type(hook) is not FunctionType:
        return type_name(hook) not in ("method_descriptor", "wrapper_descriptor")
    return hook.__globals__.get("__name__") not in ("collections", "dataclasses", "enum")


def _is_users(hook: Any) -> bool:
    return type(hook) is FunctionType and is_users(hook.__globals__.get("__name__"))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _function(code: CodeType) -> FunctionType:
    return FunctionType(code, SCRATCH_NAMES, closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[int, Any]]) -> None:
    for name, value in state[0].items():
        setattr(function, name, value)
    for position, value in state[1].items():
        (function.__closure__ or ())[position].cell_contents = value
