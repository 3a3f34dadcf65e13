"""The code that ran, as one plain cell that takes a fresh kernel to the same state."""

from __future__ import annotations

import ast
import builtins
import re
import sys
import traceback
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from ...workspace.variables import Ran

_BLOCKS = (ast.For, ast.AsyncFor, ast.While, ast.If, ast.With, ast.AsyncWith, ast.Try, ast.TryStar, ast.Match)
_EXPRESSION_FRAMES = ("<lambda>", "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_MUTATORS = ("add", "append", "extend", "insert", "pop", "popitem", "remove", "setdefault", "update")
_MAGIC = re.compile(r"^( *(?:[\w, ]+= *)?)get_ipython\(\)\.(run_line_magic|system|getoutput)(\(.*\))$", re.M)
_CELL_MAGIC = re.compile(r"get_ipython\(\)\.run_cell_magic(\(.*\))")


def what_ran(source: str, at: ast.stmt, error: BaseException, namespace: Mapping[str, Any]) -> Ran:
    """The part of `source` that had its effect before the statement `at` raised `error`."""
    body = _parse(source).body
    done = [n for n in body if (n.end_lineno or 0, n.end_col_offset or 0) <= (at.lineno, at.col_offset)]
    before = _up_to(source, done[-1]) if done else ""
    failed = body[min(len(done), len(body) - 1)]
    text = ast.get_source_segment(source, failed) or ""
    stopped = isinstance(error, KeyboardInterrupt)
    if not stopped and not _may_have_acted(failed, error, namespace):
        return Ran(before)
    # In a cell, `exit()` would end the kernel and `input()` would wait.
    if stopped or isinstance(error, SystemExit | EOFError):
        comment = "\n".join(f"# {line}".rstrip() for line in text.split("\n"))
        return Ran(
            f"{before}\n# This ended half way, at a point that cannot be repeated:\n{comment}", "", False
        )
    caught = next(c.__name__ for c in type(error).__mro__ if vars(builtins).get(c.__name__) is c)
    handler = f"except {caught}:\n    pass  # It failed half way, and what it had done by then stays."
    return Ran(f"{before}\ntry:\n{_indented(text)}\n{handler}")


def show_figures(namespace: Mapping[str, Any]) -> str:
    """Without this between two calls, the second would draw on the figure of the first."""
    named = "plt" in namespace and namespace["plt"] is sys.modules.get("matplotlib.pyplot")
    return "plt.show()" if named else '__import__("matplotlib.pyplot").pyplot.show()'


def as_cell(calls: Sequence[Ran]) -> str:
    calls = [call for call in calls if call.source.strip()]
    parts = [f"{c.source.strip()}\n{'' if c is calls[-1] else c.show}".strip() for c in calls]
    source = "\n\n".join(parts)
    if alone := _CELL_MAGIC.fullmatch(source):
        return _if_equal(_cell_magic(alone[1]), source)
    return _if_equal(_MAGIC.sub(lambda line: _if_equal(_line_magic(line), line[0]), source), source)


def _may_have_acted(node: ast.stmt, error: BaseException, namespace: Mapping[str, Any]) -> bool:
    if isinstance(node, _BLOCKS):
        return True
    if isinstance(node, ast.Import | ast.ImportFrom):
        return len(node.names) > 1
    if isinstance(node, ast.Delete | ast.Assign) and len(node.targets) > 1:
        return True
    own = [f.f_code.co_name for f, _ in traceback.walk_tb(error.__traceback__) if f.f_globals is namespace]
    if any(name not in _EXPRESSION_FRAMES for name in own[1:]):
        return True
    # The statement's outermost call comes last, so a failure means that it never happened.
    inner = (part for part in ast.walk(node) if not (isinstance(node, ast.Expr) and part is node.value))
    return any(map(_acts, inner))


def _acts(node: ast.AST) -> bool:
    match node:
        case ast.NamedExpr() | ast.Call(func=ast.Name(id="next")):
            return True
        case ast.Call(func=ast.Attribute(attr=method)):
            return method in _MUTATORS
    return False


def _parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _up_to(source: str, last: ast.stmt) -> str:
    *lines, final = source.split("\n")[: last.end_lineno]
    head, rest = final.encode()[: last.end_col_offset], final.encode()[last.end_col_offset :]
    return "\n".join([*lines, final if rest.lstrip().startswith(b"#") else head.decode()])


def _indented(statement: str) -> str:
    """Lines that continue a string stay as they are."""
    strings = (n for n in ast.walk(_parse(statement)) if isinstance(n, ast.Constant | ast.JoinedStr))
    inside = {line for n in strings for line in range(n.lineno + 1, (n.end_lineno or 0) + 1)}
    lines = enumerate(statement.split("\n"), 1)
    return "\n".join(line if number in inside or not line else f"    {line}" for number, line in lines)


def _line_magic(line: re.Match[str]) -> str:
    start, method, arguments = line.groups()
    match _literal(arguments):
        case (str(name), str(rest)) if method == "run_line_magic":
            return f"{start}%{name} {rest}".rstrip()
        case str(command):
            return f"{start}{'!!' if method == 'getoutput' and not start.strip() else '!'}{command}"
    return line[0]


def _cell_magic(arguments: str) -> str:
    match _literal(arguments):
        case (str(name), str(line), str(body)):
            return f"%%{name} {line}".rstrip() + "\n" + body.removesuffix("\n")
    return ""


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return None


def _if_equal(written: str, python: str) -> str:
    """A magic is written as one only where IPython turns that back into the Python that ran."""
    return written if TransformerManager().transform_cell(written).strip() == python.strip() else python
