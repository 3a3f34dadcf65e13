"""Reads code as statements, and shows which of them can reach nothing but the variables that they name.

The lists here are of what is known to be harmless. Whatever is not on them may read anything.
"""

# ruff: noqa: SIM905
from __future__ import annotations

import ast
import dis
import importlib
import re
import warnings
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from types import BuiltinFunctionType, CodeType

from ..workspace.source import changing_statements

BUILTINS = frozenset(
    "abs all any bool chr complex dict display divmod enumerate filter float format frozenset int "
    "isinstance iter len list map max min next ord pow print range repr reversed round set slice sorted str "
    "sum tuple type zip AssertionError Exception IndexError KeyError RuntimeError TypeError ValueError "
    "ZeroDivisionError".split()
)
# All of their public names.
_MODULES = frozenset(
    "cmath collections datetime decimal fractions itertools json math random re statistics textwrap time "
    "numpy.linalg numpy.random".split()
)
_CONSTANTS = ("e", "inf", "nan", "pi", "tau")
_MEMBERS = {
    "numpy": "all any arange argmax argmin argsort array asarray average clip concatenate corrcoef cumsum "
    "diff dot e eye float32 float64 full inf int32 int64 linspace max mean median min nan nanmean ones "
    "percentile pi polyfit prod quantile repeat round sort std sum tile unique var where zeros",
    "pandas": "Categorical DataFrame Index NA NaT Series Timedelta Timestamp concat crosstab cut date_range "
    "get_dummies isna merge notna pivot_table qcut to_datetime to_numeric to_timedelta",
    "polars": "Boolean DataFrame Date Float64 Int64 Series String all col concat len lit when",
    "pyarrow": "array table",
}
# Given the path of a file, these read that file alone.
_READERS = re.compile(r"(?:pandas|polars)\.read_(?:csv|excel|json|parquet)")
# The ways from a plain value to the caller's variables, a file, or the figures that all code shares.
_WAYS_OUT = re.compile(r"_.*|(?:gi|ag|cr|f|tb)_\w+|base|ctypes|deserialize|plot|hist|boxplot|style|\w*sql")
_NAMES_A_VARIABLE = re.compile(r"(?<![\w.])@\s*[^\W\d]|__")
_REPEATS_ROWS = frozenset("melt unpivot stack explode repeat tile wide_to_long vstack cross".split())
_UNPROVEN = (ast.ClassDef, ast.Global, ast.Await, ast.AsyncFunctionDef, ast.MatchClass)


@dataclass(frozen=True)
class Statement:
    source: str
    is_contained: bool = False
    """Whether it can reach only `reads` and `opens`."""
    reads: frozenset[str] = frozenset()
    opens: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    """The variables that it assigns, or plainly changes."""
    replaces: frozenset[str] = frozenset()
    """Those that keep nothing of their old values, if it completes."""
    texts: frozenset[str] = frozenset()
    is_compound: bool = False
    defers: bool = False
    """Whether it may leave a function, which reads its variables only when it is called."""
    repeats_rows: bool = False
    node: ast.stmt | None = None

    @property
    def sets(self) -> set[str]:
        """The texts in what it assigns to, such as the x of `df["x"] = ...`."""
        nodes = ast.walk(self.node) if self.node else ()
        targets = (each for each in nodes if isinstance(getattr(each, "ctx", None), ast.Store))
        parts = (part for each in targets for part in ast.walk(each))
        return {each.value for each in parts if isinstance(each, ast.Constant) and type(each.value) is str}


def statements(code: str, imports: MutableMapping[str, str]) -> Iterator[Statement]:
    """`imports` gives the full name behind each imported one, and is kept up to date."""
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(TransformerManager().transform_cell(code)).body
            read = [_statement(node, imports) for node in body]
    except Exception:
        read = [Statement(code)]
    yield from read


def _statement(node: ast.stmt, imports: MutableMapping[str, str]) -> Statement:
    source, nodes = ast.unparse(node), list(ast.walk(node))
    if isinstance(node, ast.Import | ast.ImportFrom):
        return _imported(node, imports, source)
    program = compile(ast.Module([node], []), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    reads, writes = set[str](), {name for name, _ in changing_statements(source)}
    for operation, name in _globals(program):
        (reads if operation.startswith("LOAD") else writes).add(name)
    for name in writes:
        imports.pop(name, None)
    if isinstance(node, ast.For) and not node.orelse:
        reads -= _names(node.target, ast.Store) - _names(node.iter, ast.Load)
    targets = node.targets if isinstance(node, ast.Assign) else []
    replaces = {name for target in targets for name in _names(target, ast.Store)}
    texts = {each.value for each in nodes if isinstance(each, ast.Constant) and type(each.value) is str}
    if "get_ipython" in reads:
        # A magic, such as `%time`, has its code in a string.
        writes |= {name for text in texts for name, _ in changing_statements(text)}
    opens = {
        id(each.func): str(each.args[0].value)
        for each in nodes
        if isinstance(each, ast.Call) and each.args and isinstance(each.args[0], ast.Constant)
        if _READERS.fullmatch(full_name(each.func, imports))
    }
    words = texts | {each.attr for each in nodes if isinstance(each, ast.Attribute)}
    stacks = "concat" in words and not re.search(r"axis=(?:1|'columns')|'horizontal'", source)
    return Statement(
        source,
        _is_contained(node, imports, set(opens)) and not any(map(_NAMES_A_VARIABLE.search, texts)),
        frozenset(reads - imports.keys()),
        frozenset(opens.values()),
        frozenset(writes),
        frozenset(replaces | ({node.name} if isinstance(node, ast.FunctionDef) else set())),
        frozenset(texts),
        hasattr(node, "body"),
        any(isinstance(each, ast.FunctionDef | ast.Lambda | ast.GeneratorExp) for each in nodes),
        stacks or bool(words & _REPEATS_ROWS) or "replace=True" in source,
        node,
    )


def _imported(node: ast.Import | ast.ImportFrom, imports: MutableMapping[str, str], source: str) -> Statement:
    known = True
    for alias in node.names:
        if isinstance(node, ast.Import):
            first = alias.name.partition(".")[0]
            imports[alias.asname or first] = alias.name if alias.asname else first
            known &= alias.name in _MODULES or alias.name in _MEMBERS
        else:
            imports[alias.asname or alias.name] = full = f"{'.' * node.level}{node.module}.{alias.name}"
            known &= _is_harmless(full)
    # Any name may be another's after `import *`.
    if imports.pop("*", None):
        return Statement("globals()")
    return Statement(source, known)


def _is_contained(node: ast.AST, imports: MutableMapping[str, str], readers: set[int]) -> bool:
    if id(node) in readers:
        return True
    if isinstance(node, ast.Name | ast.Attribute) and _is_harmless(full_name(node, imports)):
        return True
    match node:
        case ast.Name(id=name):
            return name not in imports
        case ast.Attribute(attr=name) if _WAYS_OUT.fullmatch(name):
            return False
        case ast.Call(func=ast.Attribute(attr="query" | "eval", value=owner), args=[ast.Constant()]):
            return not node.keywords and _is_contained(owner, imports, readers)
        case ast.Attribute(attr="query" | "eval") | ast.Constant(value="query" | "eval") | ast.alias():
            return False
    parts = ast.iter_child_nodes(node)
    return not isinstance(node, _UNPROVEN) and all(_is_contained(part, imports, readers) for part in parts)


def full_name(node: ast.expr, imports: Mapping[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return (owner := full_name(node.value, imports)) and f"{owner}.{node.attr}"
    return imports.get(node.id, "") if isinstance(node, ast.Name) else ""


def _is_harmless(full_name: str) -> bool:
    module, _, name = full_name.rpartition(".")
    if module not in _MODULES and module != "numpy":
        return name in _MEMBERS.get(module, "").split()
    members = vars(importlib.import_module(module))
    if module == "numpy":
        return name in _MEMBERS[module].split() or type(members.get(name)) is members["ufunc"]
    # Not all of `members`, since code can add to them.
    is_its_own = type(members.get(name)) in (type, BuiltinFunctionType) or name in _CONSTANTS
    return name in members["__all__"] if "__all__" in members else is_its_own and name[0] != "_"


def _names(node: ast.AST, context: type) -> set[str]:
    if context is ast.Store and not isinstance(node, ast.Name | ast.Tuple | ast.List):
        return set()
    parts = node.elts if context is ast.Store and isinstance(node, ast.Tuple | ast.List) else ast.walk(node)
    return {each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


def _globals(code: CodeType) -> Iterator[tuple[str, str]]:
    """From the compiled code, which has settled each name's scope."""
    for each in dis.get_instructions(code):
        if re.fullmatch(r"(?:LOAD|STORE|DELETE)_(?:NAME|GLOBAL|FROM_DICT_OR_GLOBALS)", each.opname):
            yield each.opname, each.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
