"""What the text of some code says about variables and files.

It decides where the budgets go and which statements are quoted, never whether a value has changed.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import PosixPath, WindowsPath
from types import CodeType, FunctionType
from typing import Any

from .inspection import ancestors, members

_MUTATORS = frozenset(
    {"add", "append", "clear", "discard", "drop_in_place", "extend", "fill", "fit", "insert", "insert_column"}
    | {"partial_fit", "pop", "popitem", "remove", "replace_column", "reverse", "setdefault", "update"}
)
_ANY_VARIABLE = re.compile(r"\b(?:globals|locals|vars|eval|exec)\(|\buser_ns\b|%run\b")
_BYPASSES_PANDAS = re.compile(r"\bcopy\w*\s*=\s*False|\boverwrite_|\bwriteable\b|\bsetflags\b|\.array\b")
_WRITES_FILES = re.compile(r"(?i)write|save|sink|dump|export|\bto_|copy|subprocess|system|(?m:^\s*(!|%%))")
_MOST_PATHS = 500
_MOST_PATH_CHARACTERS = 500


def named(code: str | None, namespace: Mapping[str, Any]) -> set[str]:
    """The names in the code, and in the user's functions and classes that it names. None is unknown code."""
    if code is None or _ANY_VARIABLE.search(code):
        return set(namespace)
    names, waiting = set[str](), re.findall(r"[^\W\d]\w*", code)
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            for function in _functions(namespace[name]) if name in namespace else ():
                if function.__globals__ is namespace:
                    waiting += _globals(function.__code__)
    return names


def changing_statements(code: str) -> Iterator[tuple[str, str]]:
    """Each name that a statement assigns, deletes or seems to change in place, with that statement."""
    waiting: list[ast.AST] = [parsed(re.sub(r"(?m)^([ \t]*)(%+[a-zA-Z]|!(?!=)).*", r"\1pass", code))]
    for node in waiting:
        for target in _targets(node):
            while isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
                target = target.value
            if isinstance(target, ast.Name):
                try:
                    yield target.id, ast.unparse(node)
                except RecursionError:
                    continue
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            waiting += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))


def replaces(statement: str, name: str) -> bool:
    """Whether the statement gives the variable a value that owes nothing to the one that it had."""
    return not any(
        isinstance(node, ast.AugAssign)
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load))
        for node in ast.walk(parsed(statement))
    )


def bound(code: str) -> set[str]:
    """The variables that the code assigns or imports."""
    names = set[str]()
    waiting: list[ast.AST] = [parsed(code)]
    while waiting:
        match node := waiting.pop():
            case ast.Name(ctx=ast.Store()):
                names.add(node.id)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.comprehension():
                pass  # Its names are its own.
            case _:
                waiting += ast.iter_child_nodes(node)
    return names


def may_bypass_pandas(code: str) -> bool:
    """Whether the code may write into a frame's memory, where copy-on-write would not see it."""
    return bool(_BYPASSES_PANDAS.search(code))


def paths_in_python(code: str, namespace: Mapping[str, Any]) -> list[str]:
    """What may be the files that the code has a library write, spelt out or held in a variable."""
    if not _WRITES_FILES.search(code):
        return []
    values = [namespace.get(name) for name in sorted(named(code, namespace))]
    held = [str(each) for each in values if any(type(each) is cls for cls in (str, PosixPath, WindowsPath))]
    return paths_in_command(code) + [text for text in held if len(text) < _MOST_PATH_CHARACTERS][:_MOST_PATHS]


def paths_in_command(text: str) -> list[str]:
    """Each quoted text and each word."""
    patterns = (r'"([^"\n]+)"', r"'([^'\n]+)'", r"""[^\s"'<>|;&=(),]+""")
    found = dict.fromkeys(each for pattern in patterns for each in re.findall(pattern, text))
    return [each for each in found if len(each) < _MOST_PATH_CHARACTERS][:_MOST_PATHS]


def parsed(code: str) -> ast.Module:
    """Empty if it is not Python, which then does not run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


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


def _functions(value: Any) -> list[FunctionType]:
    """The function itself, or the methods of a class or of an instance."""
    if type(value) is FunctionType:
        return [value]
    cls = value if issubclass(type(value), type) else type(value)
    return [each for base in ancestors(cls) for each in members(base).values() if type(each) is FunctionType]


def _globals(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
