"""Which variables a turn changed, by what its code says and by how their contents differ."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from .fingerprints import fingerprint
from .variables import ABSENT, Effect

_MOST_WATCHED = 60
_MUTATORS = frozenset(
    {"add", "append", "clear", "discard", "drop_in_place", "extend", "fill", "fit", "insert", "insert_column"}
    | {"partial_fit", "pop", "popitem", "remove", "replace_column", "reverse", "setdefault", "update"}
)
# IPython's own, which it rebinds all the time.
_NOT_DATA = re.compile(r"_.*|In|Out|exit|quit|get_ipython")


class Watch:
    """One turn's effects on a namespace."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace
        self._existed: set[str] | None = None
        self._before: dict[str, bytes] = {}
        self._statements: dict[str, dict[str, None]] = {}

    def about_to_run(self, code: str) -> None:
        """Call before anything that may change variables, with its Python if it has any."""
        names = set(re.findall(r"[^\W\d]\w*", code))
        if self._existed is None:
            self._existed = set(self._namespace)
            # A function can change a variable that the code never names.
            names.update([name for name in list(self._namespace) if self._is_data(name)][-_MOST_WATCHED:])
        for name in names & self._existed - self._before.keys():
            if self._is_data(name):
                self._before[name] = self._now(name)
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            for name, statement in _changes(code) if code else ():
                self._statements.setdefault(name, {})[statement] = None

    def effects(self) -> dict[str, Effect]:
        if self._existed is None:
            return {}
        created = [
            name for name in list(self._namespace) if name not in self._existed and self._is_data(name)
        ]
        before = self._before | dict.fromkeys(created[:_MOST_WATCHED], ABSENT)
        found = {name: Effect(ABSENT, None, ()) for name in created[_MOST_WATCHED:]}
        for name, was in before.items():
            statements, now = tuple(self._statements.get(name, ())), self._now(name)
            if statements or now != was:
                found[name] = Effect(was, now, statements)
        return found

    def _is_data(self, name: object) -> bool:
        if not isinstance(name, str) or _NOT_DATA.fullmatch(name):
            return False
        return not issubclass(type(self._namespace.get(name)), ModuleType)

    def _now(self, name: str) -> bytes:
        return current(self._namespace, name)


def current(namespace: Mapping[str, Any], name: str) -> bytes:
    return str(fingerprint(namespace[name])).encode() if name in namespace else ABSENT


def _changes(code: str) -> Iterator[tuple[str, str]]:
    """Each name that a statement rebinds, deletes or changes in place, with that statement."""
    waiting: list[ast.AST] = [_parse(re.sub(r"(?m)^([ \t]*)(%+[a-zA-Z]|!(?!=)).*", r"\1pass", code))]
    while waiting:
        node = waiting.pop(0)
        for target in _targets(node):
            if name := _root(target):
                yield name, ast.unparse(node)
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            waiting += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))


def replaces(statement: str, name: str) -> bool:
    (node,) = _parse(statement).body
    uses = [type(each.ctx) for each in ast.walk(node) if isinstance(each, ast.Name) and each.id == name]
    return not isinstance(node, ast.AugAssign) and ast.Load not in uses


def _parse(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def _targets(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Assign(targets=targets) | ast.Delete(targets=targets):
            return [
                each for t in targets for each in (t.elts if isinstance(t, ast.Tuple | ast.List) else [t])
            ]
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
            return [target]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method), keywords=keywords)):
            if method in _MUTATORS or any(keyword.arg in ("inplace", "in_place") for keyword in keywords):
                return [owner]
    return []


def _root(target: ast.expr) -> str | None:
    while isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
        target = target.value
    return target.id if isinstance(target, ast.Name) else None
