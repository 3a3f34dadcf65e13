"""The files that a query reaches through the views of the user's DuckDB connection, for the gate to judge."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ..core.tools import DataRead
from .engines.local import DataFiles
from .parsing import ROW_MAKERS, called

# A registered frame, and the catalog.
_OPENS_NOTHING = re.compile(r"(?:pandas|arrow|polars|python_map)_\w+|duckdb_\w+|repeat")
_TAKES_PATHS = re.compile(r"(?:read|parquet|st_read)\w*|sniff_csv|glob")


def view_reads(
    source: str, tables: Iterable[str], defined: Mapping[str, Sequence[str]]
) -> Iterator[DataRead]:
    """`defined` has the SQL of each view and macro by its last name, so all that share one are followed."""
    for path in dict.fromkeys(_paths(tables, defined)):
        if path is not None and "://" not in path:
            files = DataFiles.named(path) if re.search(r"[*?[]", path) else None
            paths = files.paths if files else [Path(path).expanduser().absolute()]
            yield from (DataRead("file", str(each)) for each in paths)
            if not (files and files.missing):
                continue
        yield DataRead(
            "variable", source, f"A view in `{source}` reads a URL, or files that cannot be listed."
        )


def _paths(tables: Iterable[str], defined: Mapping[str, Sequence[str]]) -> Iterator[str | None]:
    """None stands for whatever is opened under a name that cannot be told."""
    waiting, followed = [name.lower() for name in tables], set()
    while waiting:
        if (name := waiting.pop()) in followed:
            continue
        followed.add(name)
        for sql in defined.get(name, ()):
            try:
                tree = sqlglot.parse_one(sql, read="duckdb")
                waiting += sorted(each.lstrip(".") for each in called(sql, "duckdb"))
            except (SqlglotError, RecursionError):
                yield None
                continue
            for node in tree.find_all(exp.Table, exp.Lateral):
                if isinstance(node.this, exp.Identifier):
                    waiting.append(node.name.lower())
                    # DuckDB takes `"data.csv"` for a file, and `data.csv` too.
                    written = (
                        ".".join(part.name for part in node.parts) if isinstance(node, exp.Table) else ""
                    )
                    if "." in node.name or (node.args.get("db") and Path(written).exists()):
                        yield written
                elif isinstance(node.this, exp.Func):
                    yield from _opened_by(node.this, defined)


def _opened_by(function: exp.Expr, defined: Mapping[str, Sequence[str]]) -> Iterator[str | None]:
    name = function.sql("duckdb").partition("(")[0].lower()
    if name in defined or name in ROW_MAKERS or _OPENS_NOTHING.fullmatch(name):
        return
    first = next(function.iter_expressions(), None)
    if first is None or not _TAKES_PATHS.fullmatch(name):
        yield None
        return
    for each in first.expressions if isinstance(first, exp.Array) else [first]:
        yield each.name if each.is_string else None
