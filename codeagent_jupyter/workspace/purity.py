"""Proves that some code changes nothing in place and writes no file, so that undo need not save anything.

It is an allow-list, of syntax, of calls (`reading_calls.py`) and of the values that the code can reach. What
is not on it is not proved, and is saved as usual.
"""

from __future__ import annotations

import ast
import builtins
import re
import sys
import sysconfig
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from .inspection import attributes
from .plain_values import COLLECTIONS, are_plain, library_class
from .reading_calls import (
    ANY,
    ATTRIBUTES,
    BUILTINS,
    DISPATCHING,
    DRAWING,
    DRAWING_LIBRARIES,
    FILLING,
    KEYWORDS,
    LIBRARIES,
    METHODS,
    NAMING,
)
from .snapshot import PLAIN_TYPES
from .source import parsed

_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)
_SYNTAX = (
    *(ast.Module, ast.Expr, ast.Assign, ast.If, ast.For, ast.While, ast.Try, ast.Assert, ast.Import),
    *(ast.Break, ast.Continue, ast.Pass, ast.Return, ast.Lambda, ast.arguments, ast.arg, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.JoinedStr, ast.FormattedValue),
    *(ast.Tuple, ast.List, ast.Dict, ast.Set, ast.Constant, ast.Slice, ast.Starred, *_COMPREHENSIONS),
    *(ast.comprehension, ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load, ast.Store, ast.alias),
)
_NEW_VALUES = (ast.Constant, ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
# `DataFrame.query` evaluates its text, in which these could reach a variable or call a method.
_RUNS_IN_QUERY = re.compile(r"@|\.\s*[^\d\s]")
_STANDARD = sysconfig.get_path("stdlib")


def only_reads(code: str, namespace: Mapping[str, Any]) -> bool:
    """Whether all that the code can do to the variables is to give a name another value."""
    tree = parsed(code)
    try:
        # A magic or a shell command gives no statements.
        return bool(tree.body) and _Proof(tree, namespace).holds()
    except RecursionError:
        return False


class _Proof:
    """A function with a limit on its arguments is never a value, so the code cannot get round that limit."""

    def __init__(self, tree: ast.Module, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace
        self._nodes = list(ast.walk(tree))
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._bindings: dict[str, list[ast.AST]] = {}
        for node in self._nodes:
            if name := _bound_by(node):
                self._bindings.setdefault(name, []).append(node)
        self._unbound = set(_unbound(tree, set()))
        self._earlier = [node for node in self._unbound if node.id in namespace]
        self._earlier_names = {node.id for node in self._earlier}
        self._paths: dict[str, str] = {}
        self._values: list[Any] = []
        self._is_scattering = any(getattr(node, "attr", "") == "scatter" for node in self._nodes)
        self._draws = False

    def holds(self) -> bool:
        if not self._find_libraries():
            return False
        self._values = [self._reached(node) for node in self._earlier if node.id not in self._paths]
        # `scatter` draws, but on a polars Series it writes.
        polars = not self._is_scattering
        if not polars and any(path.startswith("polars") for path in self._paths.values()):
            return False
        if not all(map(self._is_reading, self._nodes)):
            return False
        # matplotlib and seaborn write into a dict of options, such as `boxprops`.
        return are_plain(self._values, polars=polars, dicts=not self._draws)

    def _find_libraries(self) -> bool:
        """Note the full name of each module and library function. Such a name must mean nothing else."""
        for name in self._earlier_names | self._bindings.keys():
            paths = {self._imported(node) for node in self._bindings.get(name, ())}
            paths |= {_path_of(name, self._namespace[name])} if name in self._earlier_names else set()
            if any(paths):
                self._paths[name] = paths.pop()
                if paths or not _is_installed(self._paths[name].partition(".")[0]):
                    return False
        return True

    def _imported(self, node: ast.AST) -> str:
        match node, self._parents[node]:
            case ast.alias(name=name), ast.ImportFrom(module=module):
                return f"{module}.{name}"
            case ast.alias(name=name, asname=asname), _:
                return name if asname else name.partition(".")[0]
        return ""

    def _reached(self, node: ast.Name) -> Any:
        """What of a variable this use can reach: `table["a"]` is one item, and `len(table)` none."""
        value = self._namespace[node.id]
        place: ast.AST = node
        while type(value) in COLLECTIONS:
            match parent := self._parents[place]:
                case ast.Call(func=ast.Name(id="len" | "type" as name)) if self._is_builtin(name):
                    return None
                case ast.Attribute(attr="keys") if type(value) is dict:
                    return None if PLAIN_TYPES.issuperset(map(type, value)) else value
                case ast.Subscript(value=owner, slice=key, ctx=ast.Load()) if owner is place:
                    try:
                        value, place = value[_constant(key)], parent
                    except (ValueError, TypeError, LookupError):
                        break
                case _:
                    break
        return value

    def _is_reading(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if name in self._paths:
                return self._is_library_use(node, self._paths[name])
            case ast.Name(id=name, ctx=ast.Load()) if self._is_builtin(name):
                return self._is_used_within(node, BUILTINS[name])
            case ast.Name(id=name, ctx=ast.Load() | ast.Store()):
                may_be_builtin = node in self._unbound and hasattr(builtins, name)
                return name in self._namespace or (name in self._bindings and not may_be_builtin)
            case ast.Attribute(value=owner, attr=name, ctx=ast.Load()):
                return self._is_in_library(owner) or self._is_reading_attribute(node, name)
            case ast.Call(func=ast.Name(id=name)):
                return name in self._paths or self._is_builtin(name) or self._is_defined(name)
            case ast.Call(func=function):
                return isinstance(function, ast.Attribute)
            case ast.Subscript(value=ast.Attribute(value=owner, attr="loc" | "iloc"), ctx=ast.Store()):
                return self._is_new(owner)
            case ast.Subscript(value=owner, ctx=ast.Store()) | ast.AugAssign(target=owner):
                return self._is_new(owner)
            case ast.Subscript(ctx=ast.Load()) | ast.FunctionDef(decorator_list=[]):
                return True
            case ast.ImportFrom(module=str(module), level=0, names=names):
                return all(_is_listed(f"{module}.{each.name}") for each in names)
            case ast.Import(names=names):
                return all(_is_listed(each.name) for each in names)
            case ast.ExceptHandler(name=name):  # Python deletes that name afterwards.
                return name not in self._namespace
        return isinstance(node, _SYNTAX)

    def _is_library_use(self, node: ast.expr, path: str) -> bool:
        while isinstance(parent := self._parents[node], ast.Attribute):
            node, path = parent, f"{path}.{parent.attr}"
        module, _, name = path.rpartition(".")
        if (most := LIBRARIES.get(module, {}).get(name)) is None:
            return False
        return self._is_drawing(node) if module in DRAWING_LIBRARIES else self._is_used_within(node, most)

    def _is_reading_attribute(self, node: ast.Attribute, name: str) -> bool:
        call = self._call_of(node)
        if name in FILLING:
            return call is not None and self._is_new(node.value) and self._is_used_within(node, 2)
        if name in DRAWING and (call or name == "plot"):
            return self._is_drawing(node)
        if not call and (name in ATTRIBUTES or _is_column(name, self._values)):
            return True
        match name, call and call.args:
            # With a column's name, it is polars' and not the one that sorts in place.
            case ("sort" | "query", [ast.Constant(value=str(text))]):
                if name == "query" and _RUNS_IN_QUERY.search(text):
                    return False
            case ("sort" | "query", _):
                return False
        if name in DISPATCHING and not (call and all(map(self._is_function, call.args))):
            return False
        return name in METHODS and self._is_used_within(node, METHODS[name])

    def _is_drawing(self, node: ast.expr) -> bool:
        """With no figure open, all that the code can draw on is new."""
        self._draws = True
        figures = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
        if figures and figures.figs:
            return False
        if call := self._call_of(node):
            return all(each.arg not in (None, "backend") for each in call.keywords)
        return getattr(self._parents[node], "attr", "") in DRAWING

    def _is_used_within(self, node: ast.expr, most: int) -> bool:
        if not (call := self._call_of(node)):
            return most == ANY or (most > 0 and self._gets_one_argument(node))
        if most != ANY and (len(call.args) > most or any(isinstance(a, ast.Starred) for a in call.args)):
            return False
        name = _last_name(node)
        for keyword in call.keywords:
            match keyword:
                case ast.keyword(arg="aggfunc", value=function) if not self._is_function(function):
                    return False
                case ast.keyword(arg=str(), value=ast.Tuple(elts=[_, function])) if name == "agg":
                    if keyword.arg == "func" or not self._is_function(function):
                        return False
                case ast.keyword(arg=word) if word not in KEYWORDS and not (word and name in NAMING):
                    return False
        return True

    def _gets_one_argument(self, node: ast.AST) -> bool:
        """Whether it is given to what only calls it so, as in `key=np.abs`."""
        match parent := self._parents[node]:
            case ast.keyword(arg="key" | "aggfunc"):
                return _last_name(getattr(self._parents[parent], "func", node)) in (
                    *("max", "min", "sorted", "sort_values", "pivot_table", "crosstab"),
                )
            case ast.Call(func=function, args=[first, *_]):
                return first is node and _last_name(function) in (*DISPATCHING, "map", "filter")
        return False

    def _is_function(self, node: ast.expr) -> bool:
        """Not a text that may name any method. polars' `agg` takes expressions, which are calls."""
        match node:
            case ast.Constant(value=name):
                return name in METHODS and name not in (*DISPATCHING, "sort", "query")
            case ast.List(elts=inner) | ast.Tuple(elts=inner) | ast.Dict(values=inner):
                return all(map(self._is_function, inner))
            case ast.Name(id=name):
                return name in self._paths or self._is_builtin(name) or self._is_defined(name)
            case ast.Call(func=inner_function):
                return self._paths.get(_root(inner_function)) == "polars"
        return isinstance(node, ast.Lambda) or self._is_in_library(node)

    def _is_new(self, node: ast.expr) -> bool:
        """A name that only ever holds what the code has made, which no earlier variable can share."""
        if not isinstance(node, ast.Name) or node.id in self._earlier_names:
            return False
        for binding in self._bindings.get(node.id, [node]):
            match self._parents[binding]:
                case ast.AugAssign():
                    pass
                case ast.Assign(value=ast.Call(func=ast.Attribute(attr="copy"), keywords=[])):
                    pass
                case ast.Assign(value=ast.Call(func=ast.Name(id="dict" | "list" | "set" as name))):
                    if not self._is_builtin(name):
                        return False
                case ast.Assign(value=value) if isinstance(value, _NEW_VALUES):
                    pass
                case _:
                    return False
        return True

    def _is_builtin(self, name: str) -> bool:
        return name in BUILTINS and name not in self._bindings and name not in self._namespace

    def _is_defined(self, name: str) -> bool:
        bindings = self._bindings.get(name, ())
        return bool(bindings) and all(isinstance(each, ast.FunctionDef) for each in bindings)

    def _is_in_library(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id in self._paths

    def _call_of(self, node: ast.expr) -> ast.Call | None:
        parent = self._parents[node]
        return parent if isinstance(parent, ast.Call) and parent.func is node else None


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.arg(arg=name):
            return name
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
    return node.name if isinstance(node, ast.ExceptHandler) else None


def _unbound(node: ast.AST, known: set[str]) -> Iterator[ast.Name]:
    """The uses of names that the code is not sure to have bound by then. It adds to `known` as it goes."""
    parts: list[ast.AST]
    match node:
        case ast.Name(ctx=ast.Load()) | ast.AugAssign(target=ast.Name()):
            name = node if isinstance(node, ast.Name) else node.target
            yield from [name] if isinstance(name, ast.Name) and name.id not in known else []
            parts = [node.value] if isinstance(node, ast.AugAssign) else []
        case ast.Assign():
            parts = [node.value, *node.targets]
        case ast.comprehension():
            parts = [node.iter, node.target, *node.ifs]
        case ast.For():
            yield from _unbound(node.iter, known)
            yield from _unbound(ast.Module(node.orelse, []), set(known))
            parts, known = [node.target, *node.body], set(known)
        case ast.If() | ast.While() | ast.Try():
            for _, block in ast.iter_fields(node):
                yield from _unbound(ast.Module(block, []) if isinstance(block, list) else block, set(known))
            parts = []
        case ast.ListComp() | ast.DictComp() | ast.SetComp() | ast.GeneratorExp():
            inner = ast.iter_child_nodes(node)
            parts, known = sorted(inner, key=lambda each: type(each) is not ast.comprehension), set(known)
        case ast.Lambda() | ast.FunctionDef() | ast.ExceptHandler():
            if isinstance(node, ast.FunctionDef):
                known.add(node.name)
            parts, known = list(ast.iter_child_nodes(node)), set(known)
        case ast.arguments():  # Defaults and annotations are worked out before any argument is bound.
            for part in ast.iter_child_nodes(node):
                for each in ast.iter_child_nodes(part) if isinstance(part, ast.arg) else [part]:
                    yield from _unbound(each, known)
            known.update(each.arg for each in ast.iter_child_nodes(node) if isinstance(each, ast.arg))
            parts = []
        case _:
            known.update(filter(None, [_bound_by(node)]))
            parts = list(ast.iter_child_nodes(node))
    for part in parts:
        yield from _unbound(part, known)


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _root(node: ast.expr) -> str:
    """The name that starts a chain of attributes and calls."""
    while isinstance(node, ast.Attribute | ast.Call):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return getattr(node, "id", "")


def _constant(node: ast.expr) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*(each and ast.literal_eval(each) for each in (node.lower, node.upper, node.step)))
    return ast.literal_eval(node)


def _path_of(name: str, value: Any) -> str:
    """Of a module, or of a listed function that was imported under its own name. Otherwise it is empty."""
    if type(value) is ModuleType:
        return str(vars(value).get("__name__"))
    for module, names in LIBRARIES.items():
        if name in names and callable(value) and attributes(sys.modules.get(module)).get(name) is value:
            return f"{module}.{name}"
    return ""


def _is_listed(path: str) -> bool:
    module, _, name = path.rpartition(".")
    return name in LIBRARIES.get(module, ()) or any(f"{each}.".startswith(f"{path}.") for each in LIBRARIES)


def _is_installed(library: str) -> bool:
    """And not hidden by a file of the user's, such as `statistics.py`."""
    with suppress(Exception):
        origin = str(getattr(find_spec(library), "origin", None)) if _is_listed(library) else ""
        return origin in ("built-in", "frozen") or "-packages" in origin or origin.startswith(_STANDARD)
    return False


def _is_column(name: str, values: list[Any]) -> bool:
    """Of a frame among the values, and not also the name of anything that could be called."""
    frames = [each for each in values if library_class(type(each)) == ("pandas", "DataFrame")]
    if not any(name in frame.columns for frame in frames):
        return False
    owners = [*COLLECTIONS, deque, Counter, OrderedDict, *map(type, values)]
    owners += [sys.modules["pandas"].Series, sys.modules["numpy"].ndarray]
    return name not in ("savefig", "canvas") and not any(hasattr(each, name) for each in owners)
