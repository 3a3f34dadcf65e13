"""Whether code can get at rows that no variable holds as a dataframe, and that therefore have no index."""

from __future__ import annotations

import ast
import gc
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .frames import frames_in, is_frame, variables

_LOADER = re.compile(
    r"(?:read|scan|load|fetch)_\w+|loads?|loadtxt|loadmat|genfromtxt|fromfile|open|urlopen|get_rdataset"
    r"|ExcelFile|ParquetFile|HDFStore|fetch(?:one|many|all)|execute|connect|create_engine|collect|compute"
    r"|sql|duckdb|sqlite3|psql|mysql"
)
# What connections, cursors, lazy frames, open files and readers of chunks have, whichever library made them.
_GIVES_ROWS = frozenset(
    {"cursor", "fetchall", "execute", "raw_connection", "collect", "compute", "sql", "to_table"}
    | {"read_row_group", "sheet_names", "get_storer", "__next__"}
)
_CHANGES = frozenset({"inplace", "pop", "update", "drop_in_place", "replace_column"})
_SHOWS = frozenset({"pipe", "apply", "map", "show", "inspect", "glimpse"})
_HOLDERS = (list, tuple, set, frozenset, dict, partial, MethodType, CellType, SimpleNamespace)
_WRAPPERS = (property, staticmethod, classmethod)
_PLAIN = (str, int, float, bool, bytes, type(None))
_MOST_ITEMS = 1_000
_MOST_OBJECTS = 50_000
_WORD = re.compile(r"[^\W\d]\w*")


@dataclass(frozen=True)
class Names:
    """Of some code: the variables that it `reads` as they were before it, those that it may set (`binds`)
    and surely `replaces`, and every word by which it may call something."""

    reads: frozenset[str]
    binds: frozenset[str]
    replaces: frozenset[str]
    words: frozenset[str]


def is_source(value: object) -> bool:
    """Whether it gives rows on demand. None of the object's own code is run."""
    return not is_frame(value) and any(_GIVES_ROWS & vars(cls).keys() for cls in type(value).__mro__)


def names_in(code: str, columns: Collection[str]) -> Names:
    """`columns` tell `prices.open` from a call that opens something."""
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):
        # Magics and shell commands, in which any word may be anything.
        every = frozenset(_WORD.findall(code))
        return Names(every, frozenset(re.findall(r"(\w+)\s*(?:,|=(?!=))", code)), frozenset(), every)
    reads, binds, replaces, words = set[str](), set[str](), set[str](), set[str]()
    for statement in statements:
        nodes = list(ast.walk(statement))
        targets = (node.target for node in nodes if isinstance(node, ast.For | ast.comprehension))
        own = {name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)}
        changed = {id(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        stored = set()
        for node in nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Store()) if id(node) not in changed:
                    stored.add(name)
                case ast.Name(id=name):
                    reads |= {name} - own - replaces
                    words |= {name} if id(node) in called else set()
                case ast.Attribute(attr=name) if id(node) in called or name not in columns:
                    words.add(name)
                case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                    words.update(name.split("."))
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    stored.add(name)
        binds |= stored
        replaces |= stored if isinstance(statement, ast.Assign | ast.FunctionDef) else own & stored
    return Names(frozenset(reads), frozenset(binds), frozenset(replaces), frozenset(words))


def filled(code: str, reaches: Callable[[str], bool]) -> frozenset[str] | None:
    """The variables that get all that the code loads, as in `df = pd.read_csv(path)`, and keep it whole.

    None if any of it could be shown without ending up in one.
    """
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):
        return None
    names: set[str] = set()
    for statement in statements:
        text = ast.unparse(statement)
        words = set(_WORD.findall(text))
        changes = words & _CHANGES or any(
            isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            and names.intersection(_WORD.findall(ast.unparse(node)))
            for node in ast.walk(statement)
        )
        if changes and words & names:
            return None
        if reaches(text):
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if _only_reads(value):
                    names.add(name)
                case _:
                    return None
    return frozenset(names)


def _only_reads(value: ast.expr) -> bool:
    """A chain of methods with a reader in it. A function of the user's might print as it goes."""
    nodes = list(ast.walk(value))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    methods = [each.attr for each in called if isinstance(each, ast.Attribute)]
    return (
        len(methods) == len(called)
        and any(map(_LOADER.fullmatch, methods))
        and not any(isinstance(node, ast.NamedExpr | ast.Lambda) for node in nodes)
        and _SHOWS.isdisjoint(methods)
    )


def loads(names: Names, namespace: Mapping[str, Any], loaded: Set[str]) -> bool:
    """Whether the code calls a reader, or can get to a source or to a frame that is no variable's.

    `loaded` names the variables that such code has set. It follows containers, and the user's own
    functions, classes and modules.
    """
    if names.reads & loaded or any(map(_LOADER.fullmatch, names.words)):
        return True
    seen = {id(frame) for name, value in variables(namespace) for _, frame in frames_in(name, value)}
    waiting = [namespace[name] for name in names.reads if name in namespace]
    waiting += [sys.modules[word] for word in names.words if word in sys.modules]
    words = set(names.words)
    while waiting:
        if id(value := waiting.pop()) in seen or type(value) in _PLAIN:
            continue
        seen.add(id(value))
        if is_frame(value) or is_source(value) or len(seen) > _MOST_OBJECTS:
            return True
        if type(value) is ModuleType and _LOADER.fullmatch(value.__name__):
            return True
        if type(value) is FunctionType:
            inner = set(_global_names(value.__code__)) if _is_users(value.__module__) else set()
            if inner & loaded or any(map(_LOADER.fullmatch, [value.__name__, *inner])):
                return True
            words |= inner
            waiting += [value.__globals__[name] for name in inner if name in value.__globals__]
            waiting += [value.__closure__, value.__defaults__] if inner else []
            waiting.append(vars(value).get("__wrapped__"))
        else:
            waiting += islice(_parts(value, words), _MOST_ITEMS)
    return False


def _parts(value: Any, words: Collection[str]) -> Iterator[Any]:
    kind = type(value)
    if issubclass(kind, ModuleType):
        if _is_users(vars(value).get("__name__")):
            yield from (part for word, part in vars(value).items() if word in words)
    elif issubclass(kind, type):
        for cls in value.__mro__:
            yield from vars(cls).values() if _is_users(cls.__module__) else ()
    elif kind in (list, tuple):
        yield from value
    elif issubclass(kind, _HOLDERS + _WRAPPERS) or _is_users(kind.__module__):
        yield from gc.get_referents(value)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _is_users(module: object) -> bool:
    """As opposed to Python's own, or an installed library's."""
    name = str(module)
    if name == "__main__" or name not in sys.modules:
        return True
    path = str(vars(sys.modules[name]).get("__file__") or "")
    return bool(path) and "-packages" not in path and not path.startswith(sysconfig.get_path("stdlib"))
