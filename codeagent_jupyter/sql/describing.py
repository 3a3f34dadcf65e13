"""DescribeData of a data file, a database or a lazy frame. Of the last two, no row is read or computed."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

from rich.filesize import decimal
from sqlglot import exp

from ..core.artifacts import Artifact, artifact
from ..core.errors import ToolError
from ..core.text import counted
from ..core.tools import ToolResult
from ..workspace.inspection import shape, shorten, size_text
from .checking import listed, no_table
from .engine import Column, Engine, Table, engine_errors
from .files import format_of
from .frames import sql_names
from .kinds import kind_of
from .names import chosen_columns, matches
from .paging import rerun_of
from .querying import plan, with_engine
from .results import MAX_COLUMNS, PAGED_ROWS, Hold, query_result
from .sources import Source, through

FIRST_ROWS = 5
MOST_TABLES = 25
MOST_NAMES = 60
MOST_COLUMNS = 300
"""For all the tables together."""


View = Callable[[Table], Table | None]
"""Gives a table as the model may know it, if at all."""


async def describe_source(
    name: str, source: Source, search: str, hold: Hold, view: View = lambda same: same
) -> ToolResult:
    return await with_engine(source, lambda engine: _database(name, source, engine, search, hold, view))


async def describe_files(name: str, source: Source, search: str, hold: Hold, *, lean: bool) -> ToolResult:
    return await with_engine(source, lambda engine: _files(name, source, engine, search, hold, lean))


def _files(name: str, source: Source, engine: Engine, search: str, hold: Hold, lean: bool) -> ToolResult:
    [table] = engine.catalog()
    paths = [Path(read.name) for read in source.reads]
    size = decimal(sum(path.stat().st_size for path in paths))
    size += f" in {len(paths):,} files" * (len(paths) > 1)
    rows = exp.table_(table.parts[0])
    [(count,)] = engine.run(exp.select("count(*)").from_(rows), 1).rows
    positions, others = chosen_columns(
        [c.name for c in table.columns], [c.type for c in table.columns], search
    )
    columns = [table.columns[at] for at in positions]
    lines = [
        f"{name}: {format_of(paths[0].name)}, {size}, {size_text(count, len(table.columns))}. "
        f"Query it with FROM {engine.literal(name)}.",
        *(note.removeprefix(f"{name}: ") for note in engine.notes),
        *([table.loading] if table.loading and not lean else []),
        *others,
    ]
    if not columns:
        return ToolResult("\n".join(lines))
    lines += ["Columns:", *(f"- {engine.written(c.name):.200} ({shorten(c.type, 200)})" for c in columns)]
    first = exp.select(*(exp.column(column.name, quoted=True) for column in columns)).from_(rows)
    try:
        read = engine.run(first, PAGED_ROWS)
    except ToolError:  # Too large, or a later value cannot be read.
        read = engine.run(first, FIRST_ROWS)
    page = query_result(replace(read, rows=read.rows[:FIRST_ROWS], truncated=False))
    lines += ["First rows:", page.value.partition("\n")[2]]
    payload = {**page.artifacts[0]["payload"], "total_rows": count, "total_columns": len(table.columns)}
    shown = artifact("table", payload, title=name)
    sql = first.from_(exp.table_(name, quoted=True)).sql("duckdb")
    rerun = rerun_of(lambda: plan(sql, None, {}), source.reads, read.columns) if read.truncated else None
    hold(shown, [row[:MAX_COLUMNS] for row in read.rows], rerun=rerun)
    return ToolResult("\n".join(lines), artifacts=(shown,))


def describe_lazy(name: str, value: Any, search: str, hold: Hold) -> ToolResult:
    with engine_errors():
        columns = lazy_columns(value)
    heading = f"{name}: {shape(value)}, not computed"
    if columns is None:
        return ToolResult(f"{heading}. Its columns depend on the user's functions. Query `DESCRIBE {name}`.")
    found = [column for column in columns if matches(column.name, search)]
    lines = [f"{heading}, {counted(len(columns), 'column')}. {through(name, value)}"]
    if search:
        lines.append(f"{counted(len(found), 'column')} with {search!r:.80}:")
    lines += [f"- {shorten(column.name, 80)} ({shorten(column.type, 80)})" for column in found[:100]]
    if len(found) > 100:
        lines.append(f"And {len(found) - 100:,} more. Give `search` a part of a name to find them.")
    return ToolResult("\n".join(lines), artifacts=(_artifact(name, [Table(name, (), tuple(found))], hold),))


def _database(name: str, source: Source, engine: Engine, search: str, hold: Hold, view: View) -> ToolResult:
    tables = [
        seen for table in engine.catalog() if (seen := view(table) if table.columns else table) is not None
    ]
    lines = [
        f"{name}: {source.title} database, {counted(len(tables), 'table')}. "
        f"Query it with source={name!r}, in {source.title} SQL.",
        *engine.notes,
    ]
    found = _search(tables, search) if search else tables
    if search and not found:
        raise ToolError(f"No column has {search!r:.80} in its name. {no_table(search, engine)}")
    if search:
        lines.append(f"{counted(len(found), 'table')} with {search!r:.80} in a name:")
    shown = []
    if len(found) <= MOST_TABLES:
        shown = list(filter(None, (t if t.columns else view(_filled(t, engine)) for t in found)))
        lines += [_entry(table, engine, search, MOST_COLUMNS // len(shown)) for table in shown]
    else:
        schemas = Counter(table.parts[-2] for table in found if len(table.parts) > 1)
        if len(schemas) > 1:
            counts = [f"{schema} ({count:,})" for schema, count in schemas.most_common()]
            lines.append(f"Schemas: {listed(counts)}.")
        lines.append(f"Tables: {listed([table.label for table in found], MOST_NAMES)}.")
        lines.append("For columns and keys, give `search` all or part of a table's or a column's name.")
    overview = _artifact(name, shown, hold) if shown else _overview(name, found, hold)
    return ToolResult("\n".join(lines), artifacts=(overview,))


def _search(tables: list[Table], search: str) -> list[Table]:
    """The table of exactly that name, or else those that match by name and then by a column."""
    if exact := [table for table in tables if table.label.lower() == search.strip().lower()]:
        return exact
    by_name = [table for table in tables if matches(".".join(table.parts[-2:]), search)]
    by_name += [table for table in tables if matches(table.label, search)]
    by_column = [table for table in tables if any(matches(each.name, search) for each in table.columns)]
    return list({table.parts: table for table in (*by_name, *by_column)}.values())


def _filled(table: Table, engine: Engine) -> Table:
    return engine.find([exp.to_identifier(part, quoted=True) for part in table.parts]) or table


def _entry(table: Table, engine: Engine, search: str, room: int) -> str:
    columns = list(table.columns)
    if len(columns) > room and search:
        columns.sort(key=lambda column: not matches(column.name, search))
    texts = [f"{engine.written(column.name)} {shorten(column.type, 40)}".strip() for column in columns]
    size = "" if table.rows is None else f" (about {counted(table.rows, 'row')})"
    keys = [] if table.is_view else engine.keys(table)
    label = engine.written(table.label) if table.label == table.parts[-1] else table.label
    return "; ".join([f"- {label}{' (view)' if table.is_view else size}: {listed(texts, room)}", *keys[:20]])


def _artifact(title: str, tables: Sequence[Table], hold: Hold) -> Artifact:
    rows = [(table.label, column.name, column.type) for table in tables for column in table.columns]
    return _table(title, ("table", "column", "type"), rows, hold)


def _overview(title: str, tables: Sequence[Table], hold: Hold) -> Artifact:
    rows = [(table.label, "view" if table.is_view else "table") for table in tables]
    return _table(title, ("table", "kind"), rows, hold)


def _table(title: str, names: Sequence[str], rows: Sequence[tuple[str, ...]], hold: Hold) -> Artifact:
    payload = {
        "columns": [{"name": name, "type": "", "numeric": False, "index": False} for name in names],
        "rows": [[shorten(text) for text in row] for row in rows[:MOST_COLUMNS]],
        "total_rows": len(rows),
        "total_columns": len(names),
    }
    table = artifact("table", payload, title=title)
    hold(table, list(rows))
    return table


def lazy_columns(value: Any) -> list[Column] | None:
    kind = kind_of(value)
    assert kind is not None
    match kind.library:
        case "polars":
            if (schema := _polars_schema(value)) is None:
                return None
            pairs = list(schema.items())
        case "dask":
            empty = value._meta.to_frame(value.name or "value") if value.ndim == 1 else value._meta
            pairs = list(empty.dtypes.items())
            pairs += [] if empty.index.name is None else [(empty.index.name, empty.index.dtype)]
        case "duckdb":
            pairs = list(zip(value.columns, value.types, strict=True))
        case "ibis":
            pairs = list(value.schema().items())
        case _:
            pairs = value.dtypes
    names = sql_names([label for label, _ in pairs])
    return [Column(name, str(dtype)) for name, (_, dtype) in zip(names, pairs, strict=True)]


def _polars_schema(frame: Any) -> Any:
    """None if that needs the user's code: polars learns what a function returns by calling it."""
    halted = []

    def halt_outside_polars(called: FrameType, event: str, argument: object) -> None:
        package = str(called.f_globals.get("__name__")).partition(".")[0]
        if event == "call" and package != "polars" and package not in sys.stdlib_module_names:
            halted.append(package)
            raise RuntimeError("Not run")

    previous = sys.getprofile()
    sys.setprofile(halt_outside_polars)
    try:
        return sys.modules["polars"].LazyFrame.collect_schema(frame)
    except BaseException:
        if halted:
            return None
        raise
    finally:
        sys.setprofile(previous)
