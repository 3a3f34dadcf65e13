"""A Query or Stats call as code that needs only DuckDB, pandas, scipy and statsmodels."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp

from ..core.errors import ToolError
from ..sql.files import connect, find_files, format_of, is_data_file, open_table
from ..sql.kinds import DATABASE_SUFFIXES, kind_of
from ..sql.parsing import parse, references
from ..sql.sources import frame_named, named_source
from .timeline import Part

_RUN_SQL = '''\
def _run_sql(sql, tables):
    """SQL on dataframes. A pandas index counts as columns, and days are those of the frames' time zone."""
    with duckdb.connect() as database:
        zones = set()
        for name, table in tables.items():
            if isinstance(table, pd.Series):
                table = table.to_frame("value" if table.name is None else table.name)
            if isinstance(table, pd.DataFrame):
                numbered = table.index.names == [None] and table.index.dtype.kind in "iu"
                unused = numbered and ("index" in table or "index" not in sql.lower())
                table = table.reset_index(drop=unused or set(table.index.names) <= set(table.columns))
                zones |= {str(kind.tz) for kind in table.dtypes if getattr(kind, "tz", None)}
            database.register(name, table)
        if zones:
            zone = zones.pop().replace("UTC+05:30", "Asia/Kolkata") if len(zones) == 1 else "UTC"
            database.execute("SET TimeZone = ?", ["UTC" if zone.endswith((":30", ":45")) else zone])
        return database.execute(sql).df()'''


class NoCode(Exception):
    """No plain code is known to give the same result. The message ends a sentence."""


@dataclass
class QueryWriter:
    """Writes the queries of one run of cells, in order. What they share is in the first that needs it.

    `variables` are the kernel's, which may have none after a resume. `changed` are those that any turn set.
    """

    variables: Mapping[str, Any]
    changed: Collection[str]
    _given: set[str] = field(default_factory=set)
    _readers: dict[tuple[str, bool], str | None] = field(default_factory=dict)

    def code(self, part: Part) -> str:
        source = str(part.arguments.get("source") or "")
        try:
            preamble, rows = self._rows(part.source, source)
            if part.kind == "stats":
                from .statistics import analysis

                needed, lines = analysis(part.arguments, _selected(part.source))
                preamble, rows = [*preamble, *needed], "\n".join([f"_rows = {rows}", *lines])
        except ToolError as error:
            raise NoCode(str(error).rstrip(".")) from None
        new = [each for each in dict.fromkeys(preamble) if each not in self._given]
        self._given.update(new)
        imports = "\n".join(sorted(each for each in new if each != _RUN_SQL))
        return "\n\n".join(filter(None, [imports, _RUN_SQL * (_RUN_SQL in new), rows]))

    def _rows(self, sql: str, source: str) -> tuple[list[str], str]:
        text, pandas = _literal(sql), "import pandas as pd"
        kind = kind_of(self.variables.get(source))
        if kind is None and source.lower().endswith(DATABASE_SUFFIXES):
            path = os.path.expanduser(source)
            if named_source(source, {}).dialect == "duckdb":
                return ["import duckdb"], f"duckdb.connect({path!r}, read_only=True).execute({text}).df()"
            opened = f"sqlite3.connect({f'file:{_quoted(path)}?mode=ro'!r}, uri=True)"
            return ["import sqlite3", pandas], f"pd.read_sql({text}, {opened})"
        if not source or (kind and kind.role != "connection") or source in _tables(sql):
            return self._local(sql)
        if not source.isidentifier():
            raise NoCode("its source is not a variable")
        match kind.library if kind else "":
            case "duckdb":
                return [], f"{source}.sql({text}).df()"
            case "ibis":
                return [], f"{source}.sql({text}).to_pandas()"
            case "pyspark":
                return [], f"{source}.sql({text}).toPandas()"
            case "sqlalchemy":
                # To SQLAlchemy, `:name` is a parameter even inside quotes.
                text = _literal(re.sub(r"(?<![:\w\\]):(?=\w)", r"\\:", sql))
                return [pandas, "import sqlalchemy"], f"pd.read_sql(sqlalchemy.text({text}), {source})"
        return [pandas], f"pd.read_sql({text}, {source})"

    def _local(self, sql: str) -> tuple[list[str], str]:
        tables, is_plain = {}, True
        for name in _tables(sql):
            if "." in name and is_data_file(name):
                if reader := self._reader(name, "filename" in sql.lower()):
                    tables[name], is_plain = reader, False
            elif (variable := frame_named(name, self.variables) or name).isidentifier():
                tables[name] = variable
                is_plain &= variable == name and self._is_plain(name, sql)
            else:
                raise NoCode("one of its tables is not a variable")
        if is_plain:
            return ["import duckdb"], f"duckdb.sql({_literal(sql)}).df()"
        listed = ", ".join(f"{name!r}: {value}" for name, value in tables.items())
        return ["import duckdb", "import pandas as pd", _RUN_SQL], f"_run_sql({_literal(sql)}, {{{listed}}})"

    def _is_plain(self, name: str, sql: str) -> bool:
        """Whether DuckDB by itself sees the frame as Query did."""
        value = self.variables.get(name)
        if name in self.changed or (kind := kind_of(value)) is None or kind.library != "pandas":
            return False
        frame: Any = value
        return (
            frame.ndim == 2
            and frame.index.names == [None]
            and frame.index.dtype.kind in "iu"
            and "index" not in sql.lower()
            and not any(getattr(each, "tz", None) for each in frame.dtypes)
        )

    def _reader(self, name: str, with_filename: bool) -> str:
        """The pandas code that reads a file as Query does, or nothing if DuckDB does that by itself."""
        if (name, with_filename) not in self._readers:
            self._readers[name, with_filename] = _same_reader(name, with_filename)
        if (reader := self._readers[name, with_filename]) is None:
            raise NoCode(f"`{name}` was repaired as it was read, and neither DuckDB nor pandas reads it so")
        return reader


def _same_reader(name: str, with_filename: bool) -> str | None:
    """Query repairs a file as it reads it, so each plain way is tried against that."""
    import pandas as pd

    paths, sheet = find_files(name, Path.cwd())
    if name.lower().endswith(".parquet"):
        return ""
    path = name.removesuffix(f"#{sheet}")
    with open_table(paths, sheet) as table, connect() as database:
        try:
            ours = database.sql(table.sql)
            if len(paths) > 1 and not with_filename and ours.columns[-1] == "filename":
                ours = ours.select("* EXCLUDE (filename)")
            if format_of(path) == "Excel":
                plain = database.from_df(pd.read_excel(path, sheet_name=sheet or 0, engine="calamine"))
                reader = f"pd.read_excel({path!r}, sheet_name={sheet or 0!r}, engine='calamine')"
            else:
                plain, reader = database.sql(f"FROM {exp.Literal.string(name).sql('duckdb')}"), ""
            shapes = [
                [(c, t == "VARCHAR") for c, t in zip(r.columns, r.types, strict=True)] for r in (ours, plain)
            ]
            ours.create_view("ours")
            plain.create_view("plain")
            rest = "(FROM ours EXCEPT ALL FROM plain) UNION ALL (FROM plain EXCEPT ALL FROM ours) LIMIT 1"
            differs = shapes[0] != shapes[1] or database.execute(rest).fetchall()
        except Exception:  # Each reader has errors of its own.
            return None
    return None if differs else reader


def _tables(sql: str) -> list[str]:
    try:
        found = references(parse(sql, "duckdb"))
        return list(dict.fromkeys(".".join(p.name for p in node.parts) for node, cte in found if cte is None))
    except ToolError:
        return []  # It is in the dialect of a database.


def _selected(sql: str) -> list[str] | None:
    """The names of the result's columns, if the query spells them all."""
    try:
        tree = sqlglot.parse_one(sql, "duckdb")
    except sqlglot.errors.SqlglotError:
        return None
    columns: Iterable[Any] = tree.selects if isinstance(tree, exp.Query) else ()
    names = [each.output_name if isinstance(each, exp.Column | exp.Alias) else "" for each in columns]
    return names if names and not {"", "*"} & set(names) else None


def _quoted(path: str) -> str:
    return re.sub("[%?#]", lambda sign: f"%{ord(sign[0]):02X}", path)


def _literal(sql: str) -> str:
    sql = sql.strip()
    if "\\" in sql or '"""' in sql or not sql.replace("\n", "").isprintable():
        return repr(sql)
    return f'"""\n{sql}\n"""'
