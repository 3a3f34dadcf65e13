"""The variables as they were before a turn's code ran, and what that code changed."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from types import CodeType, FunctionType
from typing import Any

from .batches import Batcher
from .containers import ITEM_BYTES, Kind
from .kinds import Natures, class_name

# For the variables that the code names, and for the rest, which only an indirect route could change.
NAMED_BYTES = 512_000_000
OTHER_BYTES = 64_000_000
# Bounds the time: visiting an object takes about as long as copying this much.
_OBJECT_BYTES = 4_000

ABSENT: Any = object()

_IPYTHON = re.compile(r"_{1,3}|_\d+|_i(\d+|i{0,2})|_[iod]h|_exit_code|__\w+__|In|Out|exit|quit|get_ipython")
_ANY_VARIABLE = re.compile(r"\b(?:globals|locals|vars|eval|exec)\(|\buser_ns\b|%run\b")


@dataclass(eq=False)
class Saved:
    """One object, one level deep. `inner` has the ids of the changeable objects that it held."""

    value: Any
    kinds: tuple[Kind, ...]
    weight: int
    inner: list[int] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    order: int = field(default_factory=count().__next__)

    def changed(self) -> bool:
        try:
            return not all(
                k.same(self.value, state) for k, state in zip(self.kinds, self.states, strict=True)
            )
        except Exception:
            return True

    def restore(self) -> None:
        for kind, state in zip(self.kinds, self.states, strict=True):
            if not kind.same(self.value, state):
                kind.restore(self.value, state)


@dataclass(frozen=True)
class Difference:
    """`inside` has the objects of the earlier value that were changed in place."""

    name: str
    before: Any
    inside: list[Saved]
    weight: int


class _OverBudget(Exception):
    pass


class Snapshot:
    """`unsaved` says why, for each variable that is not wholly saved."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.unsaved: dict[str, str] = {}
        self._namespace = namespace
        self._before = variables(namespace)
        self._saved: dict[int, Saved] = {}
        self._natures = Natures()
        self._ignored = ignored(namespace)
        self._left = {True: NAMED_BYTES, False: OTHER_BYTES}
        self._tried: dict[str, bool] = {}

    def before_running(self, code: str | None) -> None:
        """Save what has not been saved yet. With no code, any variable may be about to change."""
        everything = code is None or _ANY_VARIABLE.search(code)
        named = set(self._before) if everything else _names(code or "", self._namespace)
        # The named first. Then the newest, because those are the ones that the user is working on.
        for name in sorted(self._before, key=named.__contains__)[::-1]:
            is_named = name in named
            if name not in self._tried or is_named > self._tried[name]:
                self._tried[name] = is_named
                self._save(name, is_named)

    def differences(self) -> Iterator[Difference]:
        now = variables(self._namespace)
        changed = {key for key, saved in self._saved.items() if saved.changed()}
        holders: dict[int, list[int]] = {}
        for key, saved in self._saved.items() if changed else ():
            for inner in saved.inner:
                holders.setdefault(inner, []).append(key)
        affected = _reach(changed, holders)
        edges = {key: saved.inner for key, saved in self._saved.items()}
        for name in {**self._before, **now}:
            before = self._before.get(name, ABSENT)
            rebound = now.get(name, ABSENT) is not before
            if rebound or id(before) in affected:
                reached = _reach([id(before)], edges) & self._saved.keys()
                inside = [self._saved[key] for key in reached & changed]
                held = [self._saved[key] for key in reached] if rebound else inside
                weight = sum(saved.weight for saved in held) or self._weight(before)
                yield Difference(name, before, inside, weight)

    def _weight(self, value: Any) -> int:
        """Of a value that is over the budget, and so at least that."""
        return (
            NAMED_BYTES if isinstance(self._natures.of(value), tuple) and id(value) not in self._saved else 0
        )

    def _save(self, name: str, named: bool) -> None:
        """All of a variable or none, since half of one would be restored to a state that it never had."""
        value = self._before[name]
        self.unsaved.pop(name, None)
        try:
            try:
                found, cost, opaque = self._plan(value, self._left[named], cells=True)
            except _OverBudget:
                self.unsaved[name] = "too large"
                found, cost, opaque = self._plan(value, self._left[named], cells=False)
                self.unsaved[name] = "too many objects in its cells"
            for saved in found.values():
                saved.states = [kind.save(saved.value) for kind in saved.kinds]
        except Exception:
            self.unsaved.setdefault(name, class_name(value))
            return
        self._saved |= found
        self._left[named] -= cost
        if opaque and named:
            self.unsaved.setdefault(name, opaque)

    def _plan(self, root: Any, budget: int, *, cells: bool) -> tuple[dict[int, Saved], int, str]:
        """What saving it would take, and the class of an opaque object in it. Nothing is copied yet."""
        found: dict[int, Saved] = {}
        waiting, seen, cost, opaque = [root], set(self._ignored), 0, ""
        batcher = Batcher(self._ignored)
        while waiting:
            value = waiting.pop()
            if id(value) in seen:
                continue
            seen.add(id(value))
            kinds = self._natures.of(value)
            if isinstance(kinds, str):
                opaque = class_name(value) if kinds == "opaque" else opaque
                continue
            if id(value) in self._saved:
                continue
            cost += _OBJECT_BYTES + sum(kind.cost(value) for kind in kinds)
            if cost + len(waiting) * _OBJECT_BYTES > budget:
                raise _OverBudget
            saved = found[id(value)] = Saved(value, kinds, sum(kind.weight(value) for kind in kinds))
            for items in (items for kind in kinds for items in kind.inner(value)):
                if type(items) is not list:
                    if not cells:
                        continue
                    if cost + len(items) * ITEM_BYTES > budget:
                        raise _OverBudget
                inner = batcher.group(self._natures.changeable(items))
                saved.inner += map(id, inner)
                waiting += inner
        return found, cost, opaque


def variables(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Less IPython's own, which it rebinds all the time."""
    return {n: value for n, value in list(namespace.items()) if type(n) is str and not _IPYTHON.fullmatch(n)}


def ignored(namespace: Mapping[str, Any]) -> set[int]:
    """The ids of the namespace and of IPython's history, which a variable may refer to."""
    return {id(namespace), *(id(namespace[name]) for name in ("_ih", "_oh", "_dh") if name in namespace)}


def words(code: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", code))


def bound(code: str) -> set[str]:
    """The variables that the code assigns or imports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            waiting: list[ast.AST] = [ast.parse(code)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()
    names = set[str]()
    while waiting:
        match node := waiting.pop():
            case ast.Name(ctx=ast.Store()):
                names.add(node.id)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.comprehension():
                pass  # Their names are their own.
            case _:
                waiting += ast.iter_child_nodes(node)
    return names


def _names(code: str, namespace: Mapping[str, Any]) -> set[str]:
    """The names in the code, and in the user's functions that it names."""
    names, waiting = set[str](), list(words(code))
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            function = namespace.get(name)
            if type(function) is FunctionType and function.__globals__ is namespace:
                waiting += _globals(function.__code__)
    return names


def _globals(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)


def _reach(start: Iterable[int], edges: Mapping[int, list[int]]) -> set[int]:
    reached, waiting = set[int](), list(start)
    while waiting:
        if (key := waiting.pop()) not in reached:
            reached.add(key)
            waiting += edges.get(key, ())
    return reached
