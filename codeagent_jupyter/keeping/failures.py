"""What is left of code that raised or was stopped: a cell that takes a fresh kernel to the same state."""

from __future__ import annotations

import ast
import builtins
import re

from IPython.core.inputtransformer2 import TransformerManager

from ..workspace.variables import Failure
from .needs import as_python, may_act, parse

NOT_REPEATED = "# This ended half way, at a point that cannot be repeated:"

_BLOCKS = (ast.For, ast.AsyncFor, ast.While, ast.If, ast.With, ast.AsyncWith, ast.Try, ast.TryStar, ast.Match)
# In a cell, `exit()` would end the kernel and `input()` would wait.
_UNREPEATABLE = ("KeyboardInterrupt", "SystemExit", "EOFError")
_MAGIC = re.compile(r"^( *(?:[\w, ]+= *)?)get_ipython\(\)\.(run_line_magic|system|getoutput)(\(.*\))$", re.M)
_CELL_MAGIC = re.compile(r"get_ipython\(\)\.run_cell_magic(\(.*\))")


def from_traceback(name: str, traceback: str) -> Failure:
    """For a call of which the session has only what was shown."""
    first = re.match(r"Line (\d+)(?::|$)", traceback, re.MULTILINE)
    return Failure(
        name, int(first[1]) if first else 0, inside=len(re.findall(r"(?m)^Line \d", traceback)) > 1
    )


def completed(code: str, failure: Failure) -> str:
    """The part of `code` that had its effect. Statements that may have had some are run again, in `try`."""
    source = as_python(code)
    try:
        body = parse(source).body
    except SyntaxError:
        return ""
    suspects = [node for node in body if _holds(node, failure)] or body
    if not suspects:
        return ""
    done = body[: body.index(suspects[0])]
    before = _up_to(source, done[-1]) if done else ""
    # A decorator is not part of a definition's segment, and a definition that failed has done nothing.
    text = "\n".join(ast.get_source_segment(source, node) or "" for node in suspects)
    if len(suspects) > 1 and any(hasattr(node, "decorator_list") for node in suspects):
        text = "\n".join(map(ast.unparse, suspects))
    if (
        len(suspects) == 1
        and failure.error != "KeyboardInterrupt"
        and not _may_have_acted(suspects[0], failure)
    ):
        # Its value was not shown, since it was not the last.
        quiet = ";" if done and isinstance(done[-1], ast.Expr) and not _has_magic(done[-1]) else ""
        return with_magics(_up_to(source, done[-1], quiet) if done else "")
    if failure.error in _UNREPEATABLE:
        comment = "\n".join(f"# {line}".rstrip() for line in text.split("\n"))
        return with_magics(f"{before}\n{NOT_REPEATED}\n{comment}")
    caught = failure.error if isinstance(vars(builtins).get(failure.error), type) else "Exception"
    handler = f"except {caught}:\n    pass  # It failed half way, and what it had done by then stays."
    return with_magics(f"{before}\ntry:\n{_indented(text)}\n{handler}")


def with_magics(source: str) -> str:
    source = source.strip()
    if alone := _CELL_MAGIC.fullmatch(source):
        return _if_equal(_cell_magic(alone[1]), source)
    return _if_equal(_MAGIC.sub(lambda line: _if_equal(_line_magic(line), line[0]), source), source)


def _holds(node: ast.stmt, failure: Failure) -> bool:
    if failure.column is not None:
        return (node.lineno, node.col_offset) == (failure.line, failure.column)
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    return first <= failure.line <= (node.end_lineno or 0)


def _has_magic(node: ast.stmt) -> bool:
    return any(isinstance(each, ast.Name) and each.id == "get_ipython" for each in ast.walk(node))


def _may_have_acted(node: ast.stmt, failure: Failure) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return False
    if isinstance(node, _BLOCKS) or failure.inside:
        return True
    if isinstance(node, ast.Import | ast.ImportFrom):
        return len(node.names) > 1
    if isinstance(node, ast.Delete | ast.Assign) and len(node.targets) > 1:
        return True
    # The outermost call comes last, so a failure means that it never happened.
    binds_a_name = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    last = (
        node.value
        if isinstance(node, ast.Expr | ast.Assign) and (binds_a_name or type(node) is ast.Expr)
        else None
    )
    if _has_magic(node):
        return False
    return any(may_act(part) for part in ast.walk(node) if part is not last)


def _up_to(source: str, last: ast.stmt, ending: str = "") -> str:
    *lines, final = source.split("\n")[: last.end_lineno]
    head, rest = final.encode()[: last.end_col_offset], final.encode()[last.end_col_offset :]
    return "\n".join([*lines, head.decode() + ending + (rest.decode() if rest.lstrip()[:1] == b"#" else "")])


def _indented(statement: str) -> str:
    """Lines that continue a string stay as they are."""
    strings = (n for n in ast.walk(parse(statement)) if isinstance(n, ast.Constant | ast.JoinedStr))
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
