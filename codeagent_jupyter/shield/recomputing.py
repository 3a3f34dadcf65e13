"""Computes frames again from the data, by only those steps of the code that keep to each person's rows.

A column that code made is cleared if it equals one of these. So nothing here has to foresee what the code
really did: a step that is left out or misread gives a column that differs, and that one stays unchecked.
"""

from __future__ import annotations

import ast
import copy
import os
import pkgutil
import re
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..sql.engine import engine_errors
from .disclosure.computed import copied_columns, tables_of_own_rows
from .frames import is_frame, is_lazy, kinds, shared
from .rowwise import LOOKUP, PERSONAL, UNKNOWN, Member, Note, RowWise
from .statements import Statement

_READERS = re.compile(
    r"pandas\.read_(?:csv|excel|feather|json|parquet|table)|polars\.(?:read|scan)_(?:csv|parquet)"
)
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.USub: "neg",
    ast.UAdd: "pos", ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le",
    ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
# Python runs these as they are, since they only pass values on.
_AS_THEY_ARE = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Set, ast.Slice, ast.BoolOp, ast.IfExp),
    *(ast.Call, ast.Lambda, ast.arguments, ast.Return, ast.Expr, ast.ListComp, ast.DictComp),
    *(ast.Break, ast.Continue, ast.expr_context, ast.boolop),
)


@dataclass(frozen=True)
class Terms:
    """What the Shield knows besides the code."""

    is_key: Callable[[str], bool]
    is_personal: Callable[[Collection[str]], bool]
    """Whether a table with these columns may be about the protected people."""
    is_written: Callable[[str], bool]
    """Whether code wrote this file, or this table of a database."""
    is_spelt: Callable[[str], bool]
    """Whether a column's name is known to be no value."""
    k: Callable[[], int]


class Recomputer:
    """For one namespace. It runs nothing until `frames` is asked for, and then each statement once."""

    def __init__(self, terms: Terms) -> None:
        self.accepted: dict[str, Any] = {}
        """The frames that are taken as data."""
        self._terms, self._k = terms, terms.k()
        self._rules = RowWise(terms.is_key, terms.is_spelt, terms.k, self._load)
        self._variables = _Variables(self._rules)
        self._earlier: list[tuple[Statement, Mapping[str, str]]] = []
        self._steps: list[Callable[[], None]] = []
        self._lock = threading.RLock()

    def accept(self, name: str, frame: Any) -> None:
        self.accepted[name] = frame
        self._steps.append(partial(self.bind, name, frame))

    def recall(self, statements: Iterable[Statement], imports: Mapping[str, str]) -> None:
        """These ran before any frame was accepted, so those are what they had."""
        self._earlier += [(each, dict(imports)) for each in statements]

    def later(self, step: Callable[[], None]) -> None:
        if self._earlier:
            earlier, self._earlier = self._earlier, []
            for statement, imports in earlier:
                if statement.replaces.isdisjoint(self.accepted) and not self._has_whole(statement):
                    self._steps.append(partial(self.run, statement, imports))
        self._steps.append(step)

    def _has_whole(self, statement: Statement) -> bool:
        """Whether the columns that it sets were accepted, and so have been through it."""
        frames = [self.accepted[name] for name in statement.writes & self.accepted.keys()]
        return bool(frames) and all(each in kinds(frames[0]) for each in statement.sets)

    def frames(self, first: str, alive: Collection[str]) -> list[Any]:
        with self._lock, warnings.catch_warnings(action="ignore"):
            self.later(lambda: None)
            if self._k < (k := self._terms.k()):
                self._steps[:0] = [
                    self._variables.clear,
                    *(partial(self.bind, *e) for e in self.accepted.items()),
                ]
            self._k = k
            while self._steps:
                self._steps.pop(0)()
            for name in self._variables.keys() - {*alive}:
                del self._variables[name]
            named = sorted(self._variables.items(), key=lambda each: each[0] != first)
            return [value for _, value in named if is_frame(value) or is_lazy(value)]

    def bind(self, name: str, frame: Any) -> None:
        self._variables[name] = self._whole(shared(frame))

    def run(self, statement: Statement, imports: Mapping[str, str]) -> None:
        node = statement.node
        calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call)) if node else ()
        names = {getattr(each, "id", "") for each in calls} & self._variables.keys()
        if node and (statement.writes or names):
            self._variables.imports = imports
            with suppress(Exception):
                module = ast.Module(_Guarding().block([copy.deepcopy(node)]), [])
                exec(compile(ast.fix_missing_locations(module), "<shield>", "exec"), self._variables)

    def _whole(self, frame: Any) -> Any:
        with suppress(Exception):
            self._rules.sizes.add(len(frame))
        return self._rules.noted(frame, Note(PERSONAL if self._terms.is_personal(kinds(frame)) else LOOKUP))

    def _load(self, member: Member, arguments: Any, keywords: dict[str, Any]) -> Any:
        """A local file, or DuckDB's answer from the frames here."""
        if self._rules.note(arguments, keywords).level:
            raise ValueError
        if re.fullmatch(r"duckdb\.(?:sql|query|execute)", member.name) and len(arguments) == 1:
            return self._query(arguments[0])
        if not (_READERS.fullmatch(member.name) and os.path.isfile(arguments[0])) or "converters" in keywords:
            raise ValueError
        frame = pkgutil.resolve_name(member.name)(
            *self._rules.given(arguments), **self._rules.given(keywords)
        )
        if not self._terms.is_written(os.path.realpath(arguments[0])):
            return self._whole(frame)
        others = [each for each in self._variables.values() if is_frame(each)]
        kept = copied_columns(frame, self._rules.key_of(frame), [*self.accepted.values(), *others])
        return frame[kept]

    def _query(self, sql: str) -> Any:
        from ..sql.engines.duck import confined, lock

        frames = {name: self._variables[name] for name in tables_of_own_rows(sql, self._terms.is_key)}
        if self._rules.note(sql).parts:
            raise ValueError
        with engine_errors(), confined() as connection:
            lock(connection)
            for name, frame in frames.items():
                connection.register(name, frame)
            return connection.sql(sql).df()


class _Variables(dict[str, Any]):
    """The code's globals. It can reach a module or a builtin only as a `Member`."""

    def __init__(self, rules: RowWise) -> None:
        self.rules = rules
        self.imports: Mapping[str, str] = {}

    def __missing__(self, name: str) -> Any:
        if name == "<unknown>":
            return UNKNOWN
        if name == "<at>":
            return partial(_At, self.rules)
        if name.startswith("<"):
            return partial(_or_unknown, getattr(self.rules, name[1:-1]))
        return self.rules.name(self.imports.get(name, f"builtins.{name}"))


def _or_unknown(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception:
        return UNKNOWN


@dataclass
class _At:
    """Takes the place of a value whose item or attribute is read or set."""

    rules: RowWise
    owner: Any
    is_attribute: bool

    def __getitem__(self, index: Any) -> Any:
        found = _or_unknown(self.rules.attribute if self.is_attribute else self.rules.item, self.owner, index)
        if found is UNKNOWN and not (self.is_attribute or isinstance(index, str | int | tuple)):
            # Rows that were chosen in some other way are among these.
            return UNKNOWN(self.owner.owner if isinstance(self.owner, Member) else self.owner)
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        (self.rules.store_attribute if self.is_attribute else self.rules.store)(self.owner, index, value)


def _rule(name: str, *arguments: ast.expr | str | bool) -> ast.expr:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(ast.Name(f"<{name}>", ast.Load()), given, [])


class _Guarding(ast.NodeTransformer):
    """Hands each operation to `RowWise`, and takes out all syntax that is not listed."""

    def block(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        """A statement that cannot be carried out is passed over."""
        passed = ast.ExceptHandler(None, None, [ast.Pass()])
        return [ast.Try([self.visit(each)], [passed], [], []) for each in nodes]

    def visit(self, node: Any) -> Any:
        match node:
            case ast.Try() | ast.With():
                return ast.If(ast.Constant(True), self.block(node.body), [])
            case ast.If():
                return ast.If(self.visit(node.test), self.block(node.body), self.block(node.orelse))
            case ast.For(orelse=[]):
                items = self._items(node.iter, node.target)
                return ast.For(self.visit(node.target), items, self.block(node.body), [])
            case ast.FunctionDef(decorator_list=[]):
                node.args, node.body, node.returns = self.visit(node.args), self.block(node.body), None
                return node
            case ast.arg():
                return ast.arg(node.arg)
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if node.value and _is_flat(
                target
            ):
                value = self.visit(node.value)
                unpacks = isinstance(target, ast.Tuple | ast.List)
                return ast.Assign([self.visit(target)], _rule("each", value) if unpacks else value)
            case ast.AugAssign():
                old = ast.parse(ast.unparse(node.target), mode="eval").body
                return self.visit(ast.Assign([node.target], ast.BinOp(old, node.op, node.value)))
            case ast.Attribute():
                return ast.Subscript(
                    _rule("at", self.visit(node.value), True), ast.Constant(node.attr), node.ctx
                )
            case ast.Subscript():
                return ast.Subscript(
                    _rule("at", self.visit(node.value), False), self.visit(node.slice), node.ctx
                )
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _rule(
                    "operate", _OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right)
                )
            case ast.UnaryOp(op=ast.Not()):
                return ast.UnaryOp(node.op, self.visit(node.operand))
            case ast.UnaryOp():
                return _rule("operate", _OPERATORS[type(node.op)], self.visit(node.operand))
            case ast.Compare():
                sides = [node.left, *node.comparators]
                tests = [self._test(op, *copy.deepcopy(sides[at : at + 2])) for at, op in enumerate(node.ops)]
                return ast.BoolOp(ast.And(), tests) if tests[1:] else tests[0]
            case ast.FormattedValue():
                shape = self.visit(node.format_spec) if node.format_spec else ""
                return _rule("operate", "format", self.visit(node.value), shape)
            case ast.JoinedStr():
                return _rule("operate", "join", *map(self.visit, node.values))
            case ast.Starred(ctx=ast.Load()):
                return ast.Starred(_rule("each", self.visit(node.value)), node.ctx)
            case ast.keyword():
                value = self.visit(node.value)
                return ast.keyword(node.arg, value if node.arg else _rule("mapping", value))
            case ast.Dict() if all(node.keys):
                return self.generic_visit(node)
            case ast.ListComp(generators=[ast.comprehension(ifs=[]) as loop]) if _is_flat(loop.target):
                names = [ast.arg(each.id) for each in ast.walk(loop.target) if isinstance(each, ast.Name)]
                function = ast.Lambda(ast.arguments([], names, None, [], [], None, []), self.visit(node.elt))
                return _rule("across", function, self.visit(loop.iter), not isinstance(loop.target, ast.Name))
            case ast.GeneratorExp():
                return self.visit(ast.ListComp(node.elt, node.generators))
            case ast.comprehension(is_async=0):
                tests = list(map(self.visit, node.ifs))
                return ast.comprehension(
                    self.visit(node.target), self._items(node.iter, node.target), tests, 0
                )
        if isinstance(node, _AS_THEY_ARE):
            return self.generic_visit(node)
        return ast.Pass() if isinstance(node, ast.stmt) else ast.Name("<unknown>", ast.Load())

    def _items(self, items: ast.expr, target: ast.expr) -> ast.expr:
        if not _is_flat(target):
            raise ValueError
        return _rule("each" if isinstance(target, ast.Name) else "pairs", self.visit(items))

    def _test(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> ast.expr:
        left, right = self.visit(left), self.visit(right)
        if isinstance(op, ast.Is | ast.IsNot):
            return ast.Compare(left, [op], [right])
        if isinstance(op, ast.In | ast.NotIn):
            found = _rule("operate", "contains", right, left)
            return found if isinstance(op, ast.In) else ast.UnaryOp(ast.Not(), found)
        return _rule("operate", _OPERATORS[type(op)], left, right)


def _is_flat(target: ast.expr) -> bool:
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return all(isinstance(each, ast.Name | ast.Subscript | ast.Attribute) for each in parts)
