"""What the model is told in place of a protected value, or of the output of code that could reach one."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType

from ..core.tools import ToolResult
from ..tools.python.failures import TRY_AGAIN
from ..workspace.inspection import library, listing, shape, type_name
from .flow import Run
from .frames import is_frame, is_lazy, kinds
from .lookup import TableLookup
from .masking import exception_name, masked, masked_exception
from .registry import Namespace
from .tables import ProtectedTable

_WITHHELD = (
    "The Shield withheld the output, which the user saw. Get figures from Query or Stats, or write {{name}} "
    "in your reply to show the user a variable."
)
_STRICT = "The Shield is strict, so only the user sees the output. Get figures from Query or Stats."
_FAILED = f"Only the user sees the values. Changes made before the error remain. {TRY_AGAIN}"
# With the usual advice, a small model tells the user to put the picture in a variable.
_PICTURE = "The Shield withheld it from you. To finish, say only that the picture is shown above."
_LINE = re.compile(r"Line (\d{1,6})\b")
_MOST_VARIABLES = 12
_MOST_COLUMNS = 40


def rows_text(rows: int, k: int, origins: Sequence[ProtectedTable] = ()) -> str:
    """A count that shows neither a small group nor, beside another count, one that was left out."""
    if rows < k:
        return f"fewer than {k} rows"
    if not origins or any(each.rows == rows for each in origins):
        return f"{rows:,} rows"
    near = [each.rows for each in origins if each.rows and 0 < each.rows - rows < k]
    return f"nearly {near[0]:,} rows" if near else f"about {rounded(rows, k):,} rows"


def rounded(count: int, k: int) -> int:
    """To a multiple of 2k, and to three digits."""
    return int(float(f"{(count + k) // (2 * k) * 2 * k:.3g}"))


def outline(lookup: TableLookup, name: str, namespace: Namespace) -> str | None:
    """A variable's type, and a table's size and columns. None if it is shown to be open."""
    value = namespace[name]
    if lookup.coverage.is_open(name, namespace):
        return None
    kind, package = type_name(value), library(value)
    if type(value) is ModuleType:
        return shape(value)
    if package in ("", "__main__"):
        kind = kind if kind in lookup.coverage.flow(namespace).words else "object"
    elif package != "builtins":
        kind = f"{package} {kind}"
    if not (is_frame(value) or is_lazy(value)):
        return kind
    with suppress(Exception):
        table = lookup.protected(name)
        if table and table.data is not None:
            k = lookup.policy().k
            rows = "not computed" if table.rows is None else rows_text(table.rows, k, table.origins)
            return f"{kind}, {rows}: {_columns(kinds(table.data), table.hidden)}"
    return kind


@dataclass(frozen=True)
class ShieldedView:
    """For `Workspace.changes`."""

    lookup: TableLookup
    namespace: Namespace

    def may_name(self, name: str) -> bool:
        return self.lookup.coverage.may_name(name)

    def outline(self, name: str) -> str | None:
        return outline(self.lookup, name, self.namespace)

    def error(self, name: str, message: str) -> str:
        words = self.lookup.coverage.known_names | self.namespace.keys() - self.lookup.coverage.unnamed
        return f"{exception_name(name)}: {masked(message, words)}"

    @property
    def shows_cells(self) -> bool:
        return not self.lookup.registry.unindexed


def outcome(lookup: TableLookup, result: ToolResult, run: Run | None, namespace: Namespace) -> str:
    """How the code ended, and what it made and showed."""
    errors = [item["payload"] for item in result.artifacts if item.get("kind") == "error"]
    ended = "It failed." if result.is_error else "It ran without error."
    if result.is_error and errors and run:
        ended = _error(lookup, errors[0], run, failed_line(result, run))
    if lookup.policy().strict:
        return f"{ended}\n{_STRICT}"
    if run is None:
        return f"{ended}\n{_WITHHELD}"
    made = [name for name in run.writes if name in namespace and name[0] != "_"][-_MOST_VARIABLES:]
    lines = [f"- {name}: {outline(lookup, name, namespace) or type_name(namespace[name])}" for name in made]
    if shown := ", ".join(dict.fromkeys(_shown(lookup, result))):
        lines.append(f"It showed {shown}. You cannot see that, so do not describe it.")
    is_picture = {item.get("kind") for item in result.artifacts} == {"image"} and not result.displays
    return "\n".join([ended, *lines, _FAILED if result.is_error else _PICTURE if is_picture else _WITHHELD])


def failed_line(result: ToolResult, run: Run) -> int:
    """0 if it is not known."""
    errors = (item["payload"]["traceback"] for item in result.artifacts if item.get("kind") == "error")
    found = _LINE.match(next(errors, ""))
    return int(found[1]) if found and 0 < int(found[1]) <= len(run.code.splitlines()) else 0


def _error(lookup: TableLookup, error: Mapping[str, str], run: Run, line: int) -> str:
    said = exception_name(error["name"]) + (f" at line {line}" if line else "")
    if lookup.policy().strict:
        return f"{said}."
    names = lookup.coverage.known_names
    message = masked_exception(error["message"], run.code, line, names)
    wrong = [word for word in re.findall(r"'([^']+)'", message)[-1:] if word not in names]
    close = difflib.get_close_matches(wrong[0], sorted(names), 1, 0.75) if wrong else []
    return f"{said}: {message}".removesuffix(": ") + "".join(f"\nThe nearest column is {c!r}." for c in close)


def _shown(lookup: TableLookup, result: ToolResult) -> Iterator[str]:
    tables = tuple(lookup.registry.tables)
    for item in result.artifacts:
        if item.get("kind") == "table":
            rows, listed = item["payload"].get("total_rows") or 0, item["payload"]["columns"]
            columns = {each["name"]: "number" if each.get("numeric") else "" for each in listed}
            table = lookup.named(ProtectedTable("", {}, origins=tables, hidden=frozenset(columns), rows=rows))
            size = rows_text(rows, lookup.policy().k, tables)
            yield f"a table of {size} ({_columns(columns, table.hidden)})"
        elif item.get("kind") != "error":
            yield "a picture" if item.get("kind") == "image" else "text"
    if result.displays:
        yield "formatted output"


def _columns(columns: Mapping[str, str], hidden: Collection[str]) -> str:
    told = (name for name in columns if name not in hidden and name not in ("", "index"))
    named = listing([f"{name} {columns[name]}".strip() for name in told], _MOST_COLUMNS)
    more = "columns whose names may be values" if any(name in hidden for name in columns) else ""
    return ", and ".join(filter(None, [named, more])) or "no columns"
