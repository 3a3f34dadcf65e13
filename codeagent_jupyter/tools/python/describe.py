"""Describe a variable. This needs no approval, so it evaluates nothing and runs none of the user's code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from types import FunctionType
from typing import Any

from ...core.tools import ToolResult
from ...sql.names import MOST_DESCRIBED, chosen_columns
from ...workspace.inspection import (
    by_type,
    is_frame,
    is_scalar,
    label_text,
    library,
    listing,
    literal,
    plain_data,
    shape,
    shorten,
)
from ...workspace.variables import user_variables
from ..results.frames import read_page
from ..results.paging import hold_frame
from ..results.tables import row_lines, table_artifact
from ..results.values import text_result
from .hints import closest
from .statistics import summarize

FIRST_ROWS = 5
MAX_TEXT = 2_000
MAX_KEYS = 30


def describe(
    name: str, namespace: Mapping[str, Any], redact: Callable[[str], str] = str, search: str = ""
) -> ToolResult:
    # The name must be exact: a rule that denies `salaries` was matched against it as given.
    variables = user_variables(namespace)
    if name not in variables:
        return ToolResult(_unknown(name, variables), is_error=True)
    value = variables[name]
    heading = f"{name}: {shape(value)}"
    if plain_data(value) is not None:
        return _data(name, heading, value, search, redact)
    return text_result("\n".join([heading, *_contents(name, value, redact)]))


def _unknown(name: str, variables: Mapping[str, Any]) -> str:
    if name.isidentifier():
        problem = f"There is no variable named {shorten(name, 80)}. {closest(name, variables)}"
    else:
        problem = "Give one variable's name alone. For an expression, use RunPython. "
    known = sorted(variables, key=lambda variable: library(variables[variable]) == "builtins")
    return problem + (f"Defined variables: {listing(known, 30)}." if known else "None is defined yet.")


def _data(name: str, heading: str, value: Any, search: str, redact: Callable[[str], str]) -> ToolResult:
    data, others = _narrowed(value, search)
    if others and not data.shape[1]:
        return text_result("\n".join([heading, *others]))
    page = read_page(data, FIRST_ROWS, by_type)
    assert page is not None
    columns = [column for column in page.columns if not column.index]
    lines = [heading, *others, "Columns:"]
    for column, summary in zip(columns, summarize(data, len(columns)), strict=True):
        if any(isinstance(cell, str) and redact(cell) != cell for cell in column.cells):
            summary = "holds secrets"  # Its commonest values may be ones that are not known as such.
        lines.append(f"- {label_text(column.label, by_type)} ({column.type}){summary and ': '}{summary}")
    if page.total_rows and columns:
        lines += ["First rows:", *row_lines(page, by_type)]
    table = table_artifact(page, name, by_type)
    hold_frame(table, value, lambda same: _narrowed(same, search)[0])
    return ToolResult("\n".join(lines), artifacts=(table,))


def _narrowed(value: Any, search: str) -> tuple[Any, list[str]]:
    frame = plain_data(value)
    if not is_frame(frame) or not (search or frame.shape[1] > MOST_DESCRIBED):
        return frame, []
    is_arrow = library(frame) == "pyarrow"
    labels, types = (frame.schema.names, frame.schema.types) if is_arrow else (frame.columns, frame.dtypes)
    names = [label if type(label) is str else label_text(label, by_type) for label in labels]
    positions, others = chosen_columns(names, [str(each) for each in types], search)
    if library(frame) == "pandas":
        return frame.iloc[:, positions], others
    return (frame.select(positions) if is_arrow else frame[:, positions]), others


def _contents(name: str, value: Any, redact: Callable[[str], str]) -> list[str]:
    cls = type(value)
    if cls is str:
        text = shorten(redact(value[: 4 * MAX_TEXT]), MAX_TEXT)
        return [f"{len(value):,} characters: {_under(name, repr(text), redact)}"]
    if cls is dict:
        pairs = islice(value.items(), MAX_KEYS)
        lines = [f"- {shorten(literal(key), 80)}: {_brief(key, item, redact)}" for key, item in pairs]
        return lines + ([f"- and {len(value) - MAX_KEYS:,} more"] if len(value) > MAX_KEYS else [])
    if cls is FunctionType:
        code = value.__code__
        parameters = ", ".join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        doc = [shorten(value.__doc__.strip(), MAX_TEXT)] if type(value.__doc__) is str else []
        return [f"Parameters: {parameters or 'none'}", *doc]
    text = literal(value)
    if text != by_type(value):
        return [shorten(_under(name, text, redact), MAX_TEXT)]
    return ["Use RunPython to look inside it."]


def _brief(key: object, value: object, redact: Callable[[str], str]) -> str:
    if not is_scalar(value):
        return shape(value)
    return shorten(_under(key if type(key) is str else "", literal(value), redact), 80)


def _under(name: str, text: str, redact: Callable[[str], str]) -> str:
    """A short or common password is known only by its name."""
    start = f"{name[-80:]} = "
    clean = redact(start + text)
    return clean.removeprefix(start) if clean.startswith(start) else redact(text)
