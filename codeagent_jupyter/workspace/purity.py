"""Proves that some code changes nothing in place and writes no file, so that undo need not save anything.

It is an allow-list, of syntax, of calls and of the values that the code names. What is not on it is not
proved, and is saved as usual.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from .data import PandasFrame, holds_objects
from .inspection import ancestors, class_module, class_name, members
from .kinds import kind_of
from .snapshot import PLAIN_TYPES
from .source import bound, parsed


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SYNTAX = (
    *(ast.Module, ast.Expr, ast.Assign, ast.If, ast.For, ast.Import, ast.Constant, ast.Slice, ast.Name),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.JoinedStr, ast.FormattedValue),
    *(ast.Tuple, ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp),
    *(ast.comprehension, ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load, ast.Store),
)
_MODULES = ("math", "numpy", "pandas", "polars")
_FUNCTIONS = _words("""
    abs all any bool dict enumerate float int len list max min print range repr round set sorted str sum
    tuple zip
""")
# None of these writes when it is given one positional argument. A second can be numpy's `out`.
_METHODS = _words("""
    T abs all any argmax argmin between col columns corr count describe drop_duplicates dropna dtype
    dtypes duplicated filter get group_by groupby head height idxmax idxmin iloc index isin isna isnan
    isnull items keys loc log max mean median min nanmean nbytes ndim nlargest notna nsmallest null_count
    nunique quantile round schema select shape size sort_index sort_values sqrt std sum tail tolist unique
    value_counts values var
""")
_KEYWORDS = _words("""
    ascending axis by columns ddof dropna end method n normalize numeric_only q reverse sep subset
""")
_COLLECTIONS = (list, tuple, set, frozenset, dict)
_MOST_DEPTH = 6


def only_reads(code: str, namespace: Mapping[str, Any]) -> bool:
    """Whether all that the code can do to the variables is to give a name another value."""
    nodes = list(ast.walk(parsed(code)))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    own = bound(code) | {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    functions = _FUNCTIONS - own - namespace.keys()
    modules = {id(sys.modules[name]) for name in _MODULES if name in sys.modules}
    values = [namespace[name] for name in names if name in namespace and id(namespace[name]) not in modules]
    return (
        len(nodes) > 1  # Which is not so for a magic or a shell command.
        and all(name in namespace or name in own or name in functions for name in names)
        and all(_is_reading(node, functions, values) for node in nodes)
        and _is_data(values)
    )


def _is_reading(node: ast.AST, functions: frozenset[str], values: list[Any]) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return name in functions
        case ast.Call(func=ast.Attribute(attr=name), args=arguments):
            return name in _METHODS and len(arguments) <= 1
        case ast.keyword(arg=name):
            return name in _KEYWORDS
        case ast.Attribute(attr=name, ctx=ast.Load()):
            return name in _METHODS or _is_column(name, values)
        case ast.Subscript(ctx=ast.Load()):
            return True
        case ast.alias(name=name):
            return name in _MODULES and name in sys.modules
    return isinstance(node, _SYNTAX)


def _is_column(name: str, values: list[Any]) -> bool:
    """Of a frame among the values, and not also the name of anything that could be called."""
    frames = [each for each in values if _class(type(each)) == ("pandas", "DataFrame")]
    owners = [*_COLLECTIONS, *map(type, values), *filter(None, map(sys.modules.get, _MODULES))]
    if not frames or any(name in dir(each) for each in owners):
        return False
    series, array = sys.modules["pandas"].Series, sys.modules["numpy"].ndarray
    return not (hasattr(series, name) or hasattr(array, name)) and any(name in f.columns for f in frames)


def _is_data(values: list[Any]) -> bool:
    """Whether reading them, at any depth, runs none of the user's code and changes nothing."""
    holders: list[Iterable[Any]] = [values]
    for _ in range(_MOST_DEPTH):
        inner: list[Iterable[Any]] = []
        for cls in set(map(type, chain.from_iterable(holders))) - PLAIN_TYPES:
            library, name = _class(cls)
            if library in ("datetime", "numpy", "pandas") and kind_of(cls) == "fixed":
                if any("__call__" in members(each) for each in ancestors(cls)):
                    return False
                continue
            # Each once, since a list can hold itself, or another many times.
            held: Any = {id(v): v for v in chain.from_iterable(holders) if type(v) is cls}.values()
            if cls in _COLLECTIONS:
                inner += chain(held, map(dict.values, held)) if cls is dict else held
            elif (library, name) == ("numpy", "ndarray"):
                if any(each.dtype.hasobject for each in held):
                    return False
            elif library == "pandas" and name in ("DataFrame", "Series"):
                parts = (part for each in held for part in PandasFrame().parts(each))
                inner += filter(holds_objects, parts)
            elif (library, name) != ("polars", "DataFrame") or any("Object" in str(f.schema) for f in held):
                return False
        if not (holders := inner):
            return True
    return False


def _class(cls: type) -> tuple[str, str]:
    return class_module(cls).partition(".")[0], class_name(cls)
