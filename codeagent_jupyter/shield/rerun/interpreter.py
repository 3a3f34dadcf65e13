"""Runs a statement with each of its operations handed to `Operations`. Unlisted syntax is left out."""

from __future__ import annotations

import ast
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..frames import is_frame
from .operations import Operations
from .values import UNKNOWN, Member, Terms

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


# A loop that ended on a test which is not computed would never end.
_MOST_OPERATIONS = 100_000
_MOST_SECONDS = 60


class Stopped(BaseException):
    """No statement passes over this."""


class _TooLong(BaseException):
    """Only a whole statement of the cell passes over this."""


class Interpreter(dict[str, Any]):
    """It is the code's globals. The code can reach a module or a builtin only as a `Member`."""

    def __init__(self, terms: Terms, load: Callable[..., Any]) -> None:
        self.is_stopped = False
        self.operations = operations = Operations(terms, load, self._next_row)
        self._imports: Mapping[str, str] = {}
        self._left, self._deadline = _MOST_OPERATIONS, math.inf
        names = ("across", "each", "mapping", "operate", "pairs")
        self._own: dict[str, Any] = {f"<{n}>": partial(_or_unknown, getattr(operations, n)) for n in names}
        self._own |= {"<at>": partial(_At, operations), "<unknown>": UNKNOWN, "<error>": Exception}

    def run(self, node: ast.stmt, imports: Mapping[str, str]) -> None:
        self._imports, self._deadline = imports, time.monotonic() + _MOST_SECONDS
        with suppress(Exception, _TooLong):
            self._next_row()
            module = ast.Module(_Rewriter().block(ast.parse(ast.unparse(node)).body), [])
            exec(compile(ast.fix_missing_locations(module), "<shield>", "exec"), self)
        self._deadline = math.inf
        self._check()  # A library may have wrapped the exception.

    def _next_row(self) -> None:
        self._left = _MOST_OPERATIONS
        self._check()

    def _check(self) -> None:
        if self.is_stopped:
            raise Stopped
        if time.monotonic() > self._deadline:
            raise _TooLong

    def __missing__(self, name: str) -> Any:
        self._check()
        self._left -= 1
        if self._left < 0:
            raise _TooLong
        if name in self._own:
            return self._own[name]
        return self.operations.name(self._imports.get(name, f"builtins.{name}"))

    def __setitem__(self, name: str, value: Any) -> None:
        # The frame that it had is a better guess than none.
        if value is not UNKNOWN or not is_frame(self.get(name)):
            super().__setitem__(name, value)


def _or_unknown(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception:
        return UNKNOWN


@dataclass
class _At:
    """Takes the place of a value whose item or attribute is read or set."""

    operations: Operations
    owner: Any
    is_attribute: bool

    def __getitem__(self, index: Any) -> Any:
        get = self.operations.attribute if self.is_attribute else self.operations.item
        found = _or_unknown(get, self.owner, index)
        if found is UNKNOWN and not (self.is_attribute or isinstance(index, str | int | tuple)):
            # Rows that were chosen in some other way are among these.
            return UNKNOWN(self.owner.owner if isinstance(self.owner, Member) else self.owner)
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        store = self.operations.store_attribute if self.is_attribute else self.operations.store
        store(self.owner, index, value)


def _call(name: str, *arguments: ast.expr | str | bool) -> ast.expr:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(ast.Name(f"<{name}>", ast.Load()), given, [])


class _Rewriter(ast.NodeTransformer):
    def block(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        """A statement that cannot be carried out is passed over."""
        passed = ast.ExceptHandler(ast.Name("<error>", ast.Load()), None, [ast.Pass()])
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
            case ast.Name(id="__builtins__"):
                raise ValueError
            case ast.arg():
                return ast.arg(node.arg)
            case ast.Assign([target]) | ast.AnnAssign(target) if _is_flat(target):
                value, unpacks = self.visit(node.value), isinstance(target, ast.Tuple | ast.List)
                return ast.Assign([self.visit(target)], _call("each", value) if unpacks else value)
            case ast.AugAssign():
                value = ast.BinOp(_copy(node.target), node.op, node.value)
                return self.visit(ast.Assign([node.target], value))
            case ast.Attribute(owner, name, context):
                return ast.Subscript(_call("at", self.visit(owner), True), ast.Constant(name), context)
            case ast.Subscript(owner, index, context):
                return ast.Subscript(_call("at", self.visit(owner), False), self.visit(index), context)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _call("operate", _OPERATORS[type(op)], self.visit(left), self.visit(right))
            case ast.UnaryOp(op=ast.Not()):
                return ast.UnaryOp(node.op, self.visit(node.operand))
            case ast.UnaryOp():
                return _call("operate", _OPERATORS[type(node.op)], self.visit(node.operand))
            case ast.Compare():
                sides = [node.left, *node.comparators]
                tests = [self._test(op, *map(_copy, sides[at : at + 2])) for at, op in enumerate(node.ops)]
                return ast.BoolOp(ast.And(), tests) if tests[1:] else tests[0]
            case ast.FormattedValue():
                shape = self.visit(node.format_spec) if node.format_spec else ""
                return _call("operate", "format", self.visit(node.value), shape)
            case ast.JoinedStr():
                return _call("operate", "join", *map(self.visit, node.values))
            case ast.Starred(ctx=ast.Load()):
                return ast.Starred(_call("each", self.visit(node.value)), node.ctx)
            case ast.keyword():
                value = self.visit(node.value)
                return ast.keyword(node.arg, value if node.arg else _call("mapping", value))
            case ast.Dict() if all(node.keys):
                return self.generic_visit(node)
            case ast.ListComp(generators=[ast.comprehension(ifs=[]) as loop]) if _is_flat(loop.target):
                names = [ast.arg(each.id) for each in ast.walk(loop.target) if isinstance(each, ast.Name)]
                function = ast.Lambda(ast.arguments([], names, None, [], [], None, []), self.visit(node.elt))
                return _call("across", function, self.visit(loop.iter), not isinstance(loop.target, ast.Name))
            case ast.GeneratorExp():
                return self.visit(ast.ListComp(node.elt, node.generators))
            case ast.comprehension(target, items, ifs, 0):
                tests = list(map(self.visit, ifs))
                return ast.comprehension(self.visit(target), self._items(items, target), tests, 0)
        if isinstance(node, _AS_THEY_ARE):
            return self.generic_visit(node)
        return ast.Pass() if isinstance(node, ast.stmt) else ast.Name("<unknown>", ast.Load())

    def _items(self, items: ast.expr, target: ast.expr) -> ast.expr:
        if not _is_flat(target):
            raise ValueError
        return _call("each" if isinstance(target, ast.Name) else "pairs", self.visit(items))

    def _test(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> ast.expr:
        left, right = self.visit(left), self.visit(right)
        if isinstance(op, ast.Is | ast.IsNot):
            return ast.Compare(left, [op], [right])
        if isinstance(op, ast.In | ast.NotIn):
            found = _call("operate", "contains", right, left)
            return found if isinstance(op, ast.In) else ast.UnaryOp(ast.Not(), found)
        return _call("operate", _OPERATORS[type(op)], left, right)


def _copy(node: ast.expr) -> ast.expr:
    """Not `deepcopy`: all trees share one `Load`, and IPython's tracebacks hang whole modules on it."""
    return ast.parse(ast.unparse(node), mode="eval").body


def _is_flat(target: ast.expr) -> bool:
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return all(isinstance(each, ast.Name | ast.Subscript | ast.Attribute) for each in parts)
