"""Which code later code needs. Code is left out only if its text shows that nothing can depend on it."""

from __future__ import annotations

import ast
import itertools
import re
import warnings
from collections.abc import Iterable

from IPython.core.inputtransformer2 import TransformerManager

from ..workspace.source import bound

# Functions and methods that change nothing, unless they are given `inplace` or `out`.
_FUNCTIONS = frozenset({"abs", "display", "float", "int", "len", "print", "repr", "round", "str", "type"})
_METHODS = frozenset(
    {"DataFrame", "Series", "agg", "assign", "astype", "copy", "corr", "count", "crosstab", "describe"}
    | {"drop_duplicates", "dropna", "duplicated", "fillna", "groupby", "head", "idxmax", "idxmin", "info"}
    | {"isin", "isna", "isnull", "keys", "max", "mean", "median", "merge", "min", "nlargest", "notna"}
    | {"nsmallest", "nunique", "pivot_table", "quantile", "read_csv", "read_excel", "read_parquet"}
    | {"reset_index", "round", "size", "sort_index", "sort_values", "std", "sum", "tail", "to_frame"}
    | {"tolist", "unique", "unstack", "value_counts", "var"}
)
_ANY_VARIABLE = re.compile(r"\b(?:globals|locals|vars|eval|exec)\(|\buser_ns\b|%run\b")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def as_python(code: str) -> str:
    """With magics as calls, and each line where it was."""
    code = code.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")
    blank = len(list(itertools.takewhile(lambda line: not line.strip(), code.split("\n"))))
    try:
        return "\n" * blank + str(TransformerManager().transform_cell(code))
    except Exception:  # Such a cell does not run.
        return code


def parse(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def statements(code: str) -> list[ast.stmt]:
    """None at all if it is not Python."""
    try:
        return parse(as_python(code)).body
    except SyntaxError:
        return []


def may_act(node: ast.AST) -> bool:
    """Whether this node itself may do more than give a value."""
    match node:
        case ast.Call(keywords=keywords) if any(each.arg in ("inplace", "out", None) for each in keywords):
            return True
        case ast.Call(func=ast.Name(id=name)):
            return name not in _FUNCTIONS
        case ast.Call(func=ast.Attribute(attr=name)):
            return name not in _METHODS
    return isinstance(node, ast.Call | ast.NamedExpr | ast.Await)


def assigned(code: str) -> set[str]:
    return bound(as_python(code))


def loaded(node: ast.AST) -> set[str]:
    return {
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is not ast.Store
    }


def is_repeated(code: str, following: str) -> bool:
    """Whether the following code begins with all of this, and running it twice is the same as once."""
    body, later = statements(code), set[str]()
    if not body or list(map(ast.dump, body)) != list(map(ast.dump, statements(following)[: len(body)])):
        return False
    for statement in reversed(body):
        later |= _replaced(statement)
        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        if not is_import and (not _only_assigns(statement) or later & loaded(statement)):
            return False
    return True


class Needs:
    """What the code that was taken needs from the code before it. It is given the last code first."""

    def __init__(self, every: Iterable[str]) -> None:
        self._names = set[str]()
        self._imports = set[str]()
        self._everything = False
        # A function reads its globals when it is called, which may be long after.
        self._late = {
            name
            for code in every
            for statement in statements(code)
            for node in ast.walk(statement)
            if isinstance(node, (*_DEFINITIONS, ast.Lambda, ast.GeneratorExp))
            for name in loaded(node)
        }

    def reads(self, names: Iterable[str]) -> bool:
        return self._everything or any(name in self._names or name in self._late for name in names)

    def wants(self, code: str) -> bool:
        body = statements(code)
        return self.reads(assigned(code)) or not body or not all(map(self._is_idle, body))

    def take(self, code: str) -> None:
        self._everything |= bool(_ANY_VARIABLE.search(code))
        for statement in reversed(statements(code)):
            self._names -= _replaced(statement)
            self._names |= _mentioned(statement)
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._imports.add(ast.dump(statement))

    def _is_idle(self, statement: ast.stmt) -> bool:
        # An import can register an accessor or a back end, so only a repeated one can go.
        if isinstance(statement, ast.Import | ast.ImportFrom):
            return ast.dump(statement) in self._imports and statement.names[0].name != "*"
        return _only_assigns(statement)


def _only_assigns(statement: ast.stmt) -> bool:
    """Whether it does no more than show something, or give names their values."""
    match statement:
        case ast.Pass():
            return True
        case ast.FunctionDef(decorator_list=[]):
            return not any(map(may_act, ast.walk(statement.args)))
        case ast.Assign(targets=targets) if not all(isinstance(each, ast.Name) for each in targets):
            return False
    return isinstance(statement, ast.Expr | ast.Assign) and not any(map(may_act, ast.walk(statement)))


def _replaced(statement: ast.stmt) -> set[str]:
    """The names that it is sure to give a new value."""
    match statement:
        case ast.Assign(targets=targets):
            each = (
                name for t in targets for name in (t.elts if isinstance(t, ast.Tuple | ast.List) else [t])
            )
            return {name.id for name in each if isinstance(name, ast.Name)}
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            # `import a.b` leaves what an earlier `import a.c` added.
            return {name.asname or name.name for name in names}
    return {statement.name} if isinstance(statement, _DEFINITIONS) else set()


def _mentioned(statement: ast.stmt) -> set[str]:
    """A word in a string counts, since SQL, a magic or a formula may look it up."""
    names = loaded(statement)
    for node in ast.walk(statement):
        match node:
            case ast.AugAssign(target=ast.Name(id=name)):
                names.add(name)
            case ast.Constant(value=str(text)):
                names.update(re.findall(r"[^\W\d]\w*", f"{text} {text.lower()}"))
    return names
