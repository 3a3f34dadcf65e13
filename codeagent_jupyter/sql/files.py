"""Turns data files, as people really save them, into a query that DuckDB can run.

Parquet, and CSV and JSON that need no repair, are scanned where they lie. Any other file is first streamed
into a clean private copy. The same code then types the columns of both, so that they cannot disagree.
"""

from __future__ import annotations

import codecs
import csv
import glob
import os
import re
import tempfile
import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..core.errors import ToolError
from .cells import identifier, quoted, typed
from .decoding import (
    CHUNK,
    COMPRESSIONS,
    Unreadable,
    compression,
    csv_rows,
    encoding_of,
    only_member,
    open_bytes,
    open_text,
    separator_of,
)
from .grids import HEAD_ROWS, Grid
from .totals import TOTAL, has_total_label
from .workbooks import Workbook

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FAULTY_OPTIMIZERS = "type_pushdown"
"""DuckDB 2.0 can move a TRY_CAST into the CSV reader as a plain cast, which then fails at the first NA."""
MOST_FILES = 10_000
MOST_COPY_BYTES = 2_000_000_000
MOST_COLUMNS = 20_000
MOST_SKIPPED = 200
EMPTY = "it is empty"

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv", ".txt"], "CSV"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "Excel"),
}
_NATIVE_COMPRESSIONS = {"": "none", ".gz": "gzip", ".zst": "zstd"}
# Under this size a copy costs less than finding out whether one is needed.
_SMALL_BYTES = 200_000


class UnreadableFile(ToolError):
    """The message names the file and the cause, and quotes no cell."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"Cannot read {name}: {cause}.")
        self.cause = cause


@dataclass(frozen=True)
class FileTable:
    """A table in one or more files."""

    sql: str
    """A whole query, with every option spelt out."""
    paths: tuple[str, ...]
    """What `sql` reads: the files, or copies of them."""
    notes: tuple[str, ...] = ()
    """What was left out or decided. They name columns and sheets, and quote no cell."""
    left_out: tuple[str, ...] = ()
    """The text that is in the file but not in the table, such as titles and totals."""
    sheets: tuple[str, ...] = ()
    """All the sheets of a workbook."""
    options: Mapping[str, object] = field(default_factory=dict)
    """The arguments with which pandas finds the same table."""
    reader: str = ""
    """The function of pandas that takes them, for CSV and workbooks."""

    @property
    def loading(self) -> str:
        """For a model that goes on to write code, and has seen only the repaired table."""
        if isinstance(rows := self.options.get("skiprows"), list) and len(rows) > MOST_SKIPPED:
            return "In code, drop the rows of totals after loading it: pandas keeps them."
        arguments = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return self.reader and (
            f"In code: pd.{self.reader}(path{arguments}). Unlike Query, that trims no spaces, and may leave "
            "dates and odd numbers as text."
        )


def format_of(name: str) -> str | None:
    """CSV, JSON, Parquet or Excel, by the name's suffix."""
    stem, suffix = os.path.splitext(name.lower())
    if suffix in COMPRESSIONS:
        return _FORMATS.get(os.path.splitext(stem)[1], "CSV" if suffix == ".zip" else None)
    return _FORMATS.get(suffix)


def is_data_file(name: str) -> bool:
    """Whether this is the path or glob of data files, with or without `#sheet`."""
    return format_of(_without_sheet(name)[0]) is not None


def find_files(spec: str, cwd: Path) -> tuple[list[Path], str | None]:
    """The files that a path or glob names, and the sheet after any `#`. No file is opened."""
    name, sheet = _without_sheet(spec)
    if re.match(r"[a-zA-Z][\w+.-]+://", name):
        raise UnreadableFile(spec, "only files on this machine are read")
    name = os.path.expanduser(name)
    if os.path.lexists(cwd / name):
        return [cwd / name], sheet
    found = (cwd / each for each in glob.iglob(name, root_dir=cwd, recursive=True))
    # Excel keeps a lock file beside a workbook that is open.
    paths = sorted(islice((p for p in found if p.is_file() and not p.name.startswith("~$")), MOST_FILES + 1))
    if not paths:
        raise UnreadableFile(spec, f"no such file in {cwd}")
    if len(paths) > MOST_FILES:
        raise UnreadableFile(spec, f"it matches over {MOST_FILES:,} files")
    return paths, sheet


def _without_sheet(spec: str) -> tuple[str, str | None]:
    for mark in re.finditer("#", spec):
        if format_of(spec[: mark.start()]) == "Excel":
            return spec[: mark.start()], spec[mark.end() :]
    return spec, None


class Cancel:
    """Lets another thread end `open_table`, which then raises `UnreadableFile`."""

    def __init__(self) -> None:
        self.is_set = False
        self.connection: DuckDBPyConnection | None = None
        self.lock = threading.Lock()

    def __call__(self) -> None:
        with self.lock:
            self.is_set = True
            if self.connection:
                self.connection.interrupt()

    def check(self) -> None:
        if self.is_set:
            raise Unreadable("it was stopped")


def connect() -> DuckDBPyConnection:
    """A private DuckDB that downloads nothing, sees no variable and spills nothing into the project."""
    import duckdb

    off = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
    settings: dict[str, Any] = {"temp_directory": "", "disabled_optimizers": FAULTY_OPTIMIZERS}
    connection = duckdb.connect(config=dict.fromkeys(off, False) | settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


@contextmanager
def open_table(
    paths: Sequence[Path], sheet: str | None = None, *, cancel: Cancel | None = None, lenient: bool = False
) -> Iterator[FileTable]:
    """The files as one table, joined by column name. Any copies last until the block ends.

    With `lenient`, a few remarks among numbers are read as missing. Otherwise they make the column text.
    """
    cancel = cancel or Cancel()
    with tempfile.TemporaryDirectory(prefix="codeagent-") as folder:
        with connect() as connection:
            cancel.connection = connection
            try:
                table = _Reader(connection, Path(folder), cancel, lenient).read_all(paths, sheet)
            finally:
                with cancel.lock:
                    cancel.connection = None
        yield table


def sheets_of(path: Path) -> tuple[str, ...]:
    """The names of a workbook's sheets, hidden ones included."""
    with tempfile.TemporaryDirectory(prefix="codeagent-") as folder, connect() as connection:
        reader = _Reader(connection, Path(folder), Cancel(), lenient=False)
        with reader.naming(path.name):
            return Workbook(reader.unpacked(path)).sheets


# Finding the types of a large file costs a scan, so they are kept for as long as it stays the same.
_KNOWN: dict[Hashable, FileTable] = {}


@dataclass
class _Reader:
    connection: DuckDBPyConnection
    folder: Path
    cancel: Cancel
    lenient: bool
    copies: int = 0

    def read_all(self, paths: Sequence[Path], sheet: str | None) -> FileTable:
        if all(format_of(path.name) == "Parquet" and not compression(path) for path in paths):
            with self.naming(paths[0].name if len(paths) == 1 else f"one of the {len(paths):,} files"):
                for path in paths:
                    _size(path)
                return self._parquet(paths)
        tables = [self._read(path, sheet) for path in paths]
        if len(tables) == 1:
            return tables[0]
        columns = [[name.lower() for name in self.connection.sql(table.sql).columns] for table in tables]
        notes = [note for table in tables for note in table.notes]
        if len(set(map(frozenset, columns))) > 1:
            notes.append("The files have different columns. A column is NULL in the files that lack it.")
        parts = [f"SELECT * FROM ({table.sql})" for table in tables]
        if not any("filename" in names for names in columns):
            root = os.path.commonpath([path.parent for path in paths])
            labels = (quoted(path.relative_to(root).as_posix()) for path in paths)
            parts = [f"SELECT *, {n} AS filename FROM ({t.sql})" for n, t in zip(labels, tables, strict=True)]
        read = tuple(path for table in tables for path in table.paths)
        whole = FileTable(_union(parts), read, tuple(dict.fromkeys(notes)))
        if len({table.loading for table in tables}) > 1:
            return whole
        return replace(whole, options=tables[0].options, reader=tables[0].reader)

    @contextmanager
    def naming(self, name: str) -> Iterator[None]:
        try:
            self.cancel.check()
            yield
        except Unreadable as cause:
            raise UnreadableFile(name, str(cause)) from None
        except OSError as error:
            raise UnreadableFile(name, (error.strerror or "it is damaged").lower()) from None
        except Exception as error:
            # Only the type, since a library's message may quote a cell.
            cause_text = f"it is damaged, or not what its name says ({type(error).__name__})"
            raise UnreadableFile(name, "it was stopped" if self.cancel.is_set else cause_text) from None

    def _read(self, path: Path, sheet: str | None) -> FileTable:
        with self.naming(path.name):
            size, status = _size(path), path.stat()
            key = (path, size, status.st_mtime_ns, status.st_ctime_ns, self.lenient)
            if table := _KNOWN.get(key):
                return table
            match format_of(only_member(path) if compression(path) == ".zip" else path.name):
                case "CSV":
                    table = (size > _SMALL_BYTES and self._csv_in_place(path)) or self._csv_copy(path)
                case "JSON":
                    table = self._json(path)
                case "Parquet":
                    table = self._parquet([self.unpacked(path)])
                case "Excel":
                    table = self._workbook(self.unpacked(path), sheet)
                case _:
                    raise Unreadable("only CSV, TSV, JSON, Parquet and Excel files are read")
            if size > _SMALL_BYTES and str(path) in table.paths:
                if len(_KNOWN) >= MOST_FILES:
                    _KNOWN.clear()
                _KNOWN[key] = table
            return table

    def _parquet(self, paths: Sequence[Path]) -> FileTable:
        listed = ", ".join(map(_literal, paths))
        sql = f"SELECT * FROM read_parquet([{listed}], union_by_name = true)"
        self.connection.sql(sql)
        return FileTable(sql, _spellings(*paths))

    def _csv_in_place(self, path: Path) -> FileTable | None:
        """None if anything in the file needs repair."""
        import duckdb

        if compression(path) not in _NATIVE_COMPRESSIONS:
            return None
        try:
            with open_text(path, "utf-8-sig") as text:
                separator, is_declared = separator_of(text)
            with open_text(path, "utf-8-sig") as text:
                head = list(islice(csv_rows(text, separator), HEAD_ROWS))
        except (UnicodeError, csv.Error, Unreadable):
            return None
        grid = Grid(head)
        count = sum(1 for _ in grid.rows())
        if is_declared or grid.notes or count != len(head) - 1 or len(grid.names) != len(grid.header):
            return None
        last = [] if compression(path) else [cell.strip('"') for cell in _last_line(path).split(separator)]
        if grid.may_be_total(last) or has_total_label(last):
            return None
        source = _read_csv(path, separator, len(grid.header), grid.names, header=True)
        cells = [f"nullif({identifier(name)}, '')" for name in grid.names.values()]
        # A total, a blank row or a footnote, wherever it is.
        label = f"coalesce({', '.join(cells)}, '')"
        rest = f"coalesce({', '.join(cells[1:])}) IS NULL" if len(cells) > 1 else "false"
        odd = f"SELECT 1 FROM ({source}) WHERE regexp_full_match({label}, {quoted(TOTAL + '| *')}) OR {rest}"
        try:
            if self.connection.execute(f"{odd} LIMIT 1").fetchall():
                return None
            table = self._typed(source, grid.names.values(), path, False if separator == "," else None)
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            return None
        return _for_read_csv(table, grid, separator)

    def _csv_copy(self, path: Path) -> FileTable:
        encoding = encoding_of(path, self.cancel.check)
        with open_text(path, encoding) as text:
            separator, is_declared = separator_of(text)
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
            with open_text(path, encoding) as text:
                reader = csv_rows(text, separator, quoting)
                try:
                    grid = Grid(islice(reader, is_declared, None))
                    table = self._copy(grid, False if separator == "," else None, is_declared)
                    table = _for_read_csv(table, grid, separator, encoding, quoting)
                    return replace(table, notes=(*_encoding_note(encoding), *table.notes))
                except csv.Error as error:
                    # In much TSV, a quotation mark is an ordinary character.
                    if separator != "\t" or quoting == csv.QUOTE_NONE:
                        problem = "a cell is too long" if "limit" in str(error) else "quotes do not pair up"
                        raise Unreadable(f"{problem}, at or before line {reader.line_num:,}") from None
        raise AssertionError

    def _copy(self, grid: Grid, decimal_comma: bool | None, skipped: int = 0) -> FileTable:
        """`skipped` counts the file's rows before the grid."""
        copy, width = self._new_path(".csv"), len(grid.header)
        with copy.open("w", encoding="utf-8", newline="") as file:
            write = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow
            for row in grid.rows():
                if len(row) != width:
                    if len(row) > width > 0 and "".join(row[width:]).strip():
                        raise Unreadable(
                            f"data row {grid.count:,} has {len(row)} cells under {width} headings. "
                            "A cell that holds the separator needs quotes around it"
                        )
                    width = width if grid.header else max(width, len(row))
                    row = [*row[:width], *[""] * (width - len(row))]
                write(row)
                if grid.count % 10_000 == 0:
                    self._check(file)
        if not (names := grid.names):
            raise Unreadable(EMPTY)
        source = _read_csv(copy, ",", width, names, header=False, is_ragged=not grid.header)
        table = self._typed(source, names.values(), copy, decimal_comma)
        left_out = (*(" ".join(row).strip() for row in grid.left_out), *table.left_out)
        above = [*range(skipped), *(at + skipped for at in (*grid.above, *grid.among))]
        rows = {"skiprows": above if above != [*range(len(above))] else len(above), "skipfooter": grid.below}
        options: dict[str, object] = {name: value for name, value in rows.items() if value}
        options |= {} if grid.header else {"header": None}
        notes = (*grid.notes, *table.notes)
        return replace(table, notes=notes, left_out=left_out, options={**options, **table.options})

    def _typed(
        self, source: str, texts: Iterable[str], path: Path, decimal_comma: bool | None = None
    ) -> FileTable:
        names = self.connection.sql(source).columns
        if len(names) > MOST_COLUMNS:
            raise Unreadable(f"it has over {MOST_COLUMNS:,} columns")
        found = typed(self.connection, source, [*texts], decimal_comma=decimal_comma, lenient=self.lenient)
        listed = ", ".join(f"{found.columns.get(n, identifier(n))} AS {identifier(n)}" for n in names)
        strays: list[str] = []
        if found.strays:
            search = f"SELECT DISTINCT unnest([{', '.join(found.strays)}]) FROM ({source})"
            strays = [cell for (cell,) in self.connection.execute(search).fetchall() if cell]
        sql = f"SELECT {listed} FROM ({source})"
        return FileTable(sql, _spellings(path), found.notes, tuple(strays), options=found.options)

    def _json(self, path: Path) -> FileTable:
        import duckdb

        encoding, notes = encoding_of(path, self.cancel.check), []
        with open_bytes(path) as file:
            has_mark = file.read(3) == codecs.BOM_UTF8
        if encoding != "utf-8-sig" or has_mark or compression(path) not in _NATIVE_COMPRESSIONS:
            copy = self._new_path(".json")
            with open_text(path, encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
                while chunk := text.read(CHUNK):
                    out.write(chunk)
                    self._check(out)
            path = copy
        # With formats that nothing matches, DuckDB leaves dates as text, and does not guess their order.
        source = (
            f"SELECT * FROM read_json({_literal(path)}, {_plain_options(path)}, sample_size = -1, "
            "dateformat = '%Y|%m|%d', timestampformat = '%Y|%m|%d|%H', maximum_object_size = 100000000, "
            "field_appearance_threshold = 0, map_inference_threshold = -1)"
        )
        try:
            relation = self.connection.sql(source)
        except duckdb.InvalidInputException as error:
            place = re.search(r"in (?:line|record/value) (\d+)", str(error))
            raise Unreadable(
                "it is not valid JSON" + (f", near record {place[1]}" if place else "")
            ) from None
        types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        lists = [name for name, kind in types.items() if kind.startswith("STRUCT") and kind.endswith(")[]")]
        is_one = len(relation.limit(2).select("1").fetchall()) == 1
        if is_one and len(lists) != 1 and any(kind.endswith((")", "]")) for kind in types.values()):
            notes.append(
                "The file is one JSON object, so it is one row. unnest() opens its lists and objects."
            )
        elif is_one and lists:
            source = f"SELECT unnest({identifier(lists[0])}, max_depth := 2) FROM ({source})"
            notes.append(f"Read the records under the key {lists[0]}.")
            relation = self.connection.sql(source)
            types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        # A column that mixes numbers and text comes as JSON.
        texts = {name: f"{identifier(name)} ->> '$'" for name, kind in types.items() if kind == "JSON"}
        texts |= {name: f"nullif({identifier(name)}, 'NaN')" for name in types if types[name] == "DOUBLE"}
        listed = ", ".join(f"{texts.get(name, identifier(name))} AS {identifier(name)}" for name in types)
        names = [name for name, kind in types.items() if kind in ("JSON", "VARCHAR")]
        table = self._typed(f"SELECT {listed} FROM ({source})", names, path)
        return replace(table, notes=(*_encoding_note(encoding), *notes, *table.notes))

    def _workbook(self, path: Path, sheet: str | None) -> FileTable:
        book = Workbook(path)
        name, rows = book.read(sheet)
        table = self._copy(Grid(rows), None)
        others = ", ".join(each for each in book.sheets if each != name and sheet is None)
        notes = [f"Read the sheet {name}. Add #name to the path for: {others}."] * bool(others)
        table = replace(table, options={"sheet_name": name, **table.options}, reader="read_excel")
        return replace(table, notes=(*notes, *table.notes), sheets=book.sheets)

    def unpacked(self, path: Path) -> Path:
        if not compression(path):
            return path
        with open_bytes(path) as file, (copy := self._new_path("")).open("wb") as out:
            while chunk := file.read(CHUNK):
                out.write(chunk)
                self._check(out)
        return copy

    def _new_path(self, suffix: str) -> Path:
        self.copies += 1
        return self.folder / f"{self.copies}{suffix}"

    def _check(self, copy: IO[Any]) -> None:
        self.cancel.check()
        if os.fstat(copy.fileno()).st_size > MOST_COPY_BYTES:
            most = f"{MOST_COPY_BYTES // 10**9} GB"
            raise Unreadable(f"it needs repair or unpacking, and is over {most}. Save it as Parquet")


def _size(path: Path) -> int:
    if not path.is_file():
        raise Unreadable("it is not an ordinary file" if path.exists() else "no such file")
    if not (size := path.stat().st_size):
        raise Unreadable(EMPTY)
    return size


def _last_line(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(-_SMALL_BYTES, os.SEEK_END)
        return file.read().decode(errors="replace").rstrip("\r\n").rpartition("\n")[2]


def _for_read_csv(
    table: FileTable,
    grid: Grid,
    separator: str,
    encoding: str = "utf-8-sig",
    quoting: int = csv.QUOTE_MINIMAL,
) -> FileTable:
    given = {"sep": separator, "encoding": encoding, "quoting": quoting}
    usual = (",", "utf-8-sig", csv.QUOTE_MINIMAL)
    options = {name: value for name, value in given.items() if value not in usual} | {**table.options}
    if isinstance(texts := options.get("dtype"), dict):
        # By the headings as pandas will read them, since our names are tidied.
        headings = dict(enumerate(grid.header))
        options["dtype"] = {headings.get(at) or at: "str" for at, name in grid.names.items() if name in texts}
        options["skipinitialspace"] = True
    if "skipfooter" in options:
        options["engine"] = "python"
    return replace(table, options=options, reader="read_csv")


def _encoding_note(encoding: str) -> list[str]:
    return [] if encoding.lower().startswith("utf") else [f"Read as {encoding} text."]


def _literal(path: Path) -> str:
    """DuckDB takes every path as a glob."""
    return quoted(glob.escape(str(path)))


def _spellings(*paths: Path) -> tuple[str, ...]:
    """A locked DuckDB must be allowed both the glob and the file that it matches."""
    return tuple(dict.fromkeys(each for path in paths for each in (str(path), glob.escape(str(path)))))


def _plain_options(path: Path) -> str:
    return f"compression = '{_NATIVE_COMPRESSIONS[compression(path)]}', hive_partitioning = false"


def _read_csv(
    path: Path, separator: str, width: int, names: dict[int, str], *, header: bool, is_ragged: bool = False
) -> str:
    columns = ", ".join(f"'c{at}': 'VARCHAR'" for at in range(width))
    listed = ", ".join(f"c{at} AS {identifier(name)}" for at, name in names.items())
    return (
        f"SELECT {listed} FROM read_csv({_literal(path)}, auto_detect = false, header = {header}, "
        f"delim = {quoted(separator)}, quote = '\"', escape = '\"', columns = {{{columns}}}, "
        f"null_padding = {is_ragged}, parallel = {not is_ragged}, {_plain_options(path)})"
    )


def _union(parts: Sequence[str]) -> str:
    """Balanced, since DuckDB limits the depth of a query."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return f"({_union(parts[:half])}) UNION ALL BY NAME ({_union(parts[half:])})"
