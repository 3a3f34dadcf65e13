"""For a query with no source: a locked DuckDB that holds only the frames and files that were judged."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from sqlglot import exp

from ...core.errors import ToolError
from ..engine import Column, Engine, Result, Table, engine_errors
from ..frames import Frame, Relation
from ..stopping import KEPT_OPEN, Cancellation, on_new_thread
from .duck import DuckDB, confined, lock

if TYPE_CHECKING:
    from ..files import FileTable

SEARCH_SECONDS = 10.0

_searches: dict[tuple[str, Path], Future[tuple[list[Path], str | None]]] = {}
# With one of these, a query may use a column that it does not name.
_ANY_COLUMN = (exp.Star, exp.Columns, exp.PositionalColumn, exp.Pivot, exp.Summarize, exp.Describe)


@dataclass(frozen=True)
class DataFiles:
    """The files behind one quoted path or glob."""

    paths: tuple[Path, ...]
    sheet: str | None = None
    missing: str = ""
    """Why there are none. That is told only once the gate has allowed the path."""

    @staticmethod
    def named(name: str) -> DataFiles:
        from ..files import find_files

        # The gate waits for this, and `/**/*.csv` can take minutes. It is waited for once, and not for long.
        key = name, Path.cwd()
        try:
            if key in _searches and not _searches[key].done():
                raise TimeoutError
            _searches[key] = on_new_thread(lambda: find_files(*key))
            paths, sheet = _searches[key].result(SEARCH_SECONDS)
            del _searches[key]
            return DataFiles(tuple(paths), sheet)
        except TimeoutError:
            cause = f"Finding {name:.200} takes over {SEARCH_SECONDS:g} seconds. Name a smaller folder."
        except ToolError as error:
            del _searches[key]
            cause = str(error)
        return DataFiles((Path(name).expanduser().absolute(),), missing=cause)

    @contextmanager
    def opened(self, cancellation: Cancellation) -> Iterator[FileTable]:
        from ..files import Cancel, open_table

        if self.missing:
            raise ToolError(self.missing)
        with ExitStack() as stack:
            with cancellation.by(cancel := Cancel()):
                table = stack.enter_context(open_table(self.paths, self.sheet, cancel=cancel))
            yield table


class LocalDuckDB(DuckDB):
    is_stock = True

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self._by_label: dict[str, Table] = {}
        self._frames: dict[str, Frame] = {}
        self._scanned: dict[str, object] = {}

    def add_file(self, label: str, table: FileTable) -> None:
        name = self._next_name()
        self.connection.execute(f"CREATE TEMP VIEW {name} AS {table.sql}")
        self._add(label, name, table.loading)
        self.notes += tuple(f"{label}: {note}" for note in table.notes)

    def add_frame(self, label: str, frame: Frame) -> None:
        name = self._next_name()
        self._frames[name] = frame
        self.connection.register(name, frame.sample())
        self._add(label, name)
        self.notes += tuple(f"{label}: {note}" for note in frame.notes)

    def choose_time_zone(self) -> None:
        """DuckDB has one zone for a query. With the frames' own, a day or a year is what pandas would say."""
        zones = {zone for frame in self._frames.values() for zone in frame.zones}
        if len(zones) == 1:
            with suppress(duckdb.Error):  # A bare offset, such as UTC+05:45.
                self.connection.execute(f"SET SESSION TimeZone = {self.literal(_zone_name(min(zones)))}")
                return
        if zones:
            self.connection.execute("SET SESSION TimeZone = 'UTC'")
            self.notes += (
                "Times with a zone are in UTC, and so are their days. AT TIME ZONE converts them.",
            )

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        return self._by_label.get(".".join(part.name for part in name))

    def catalog(self) -> list[Table]:
        return list(self._by_label.values())

    def run(self, tree: exp.Expr, limit: int) -> Result:
        nodes = list(tree.walk())
        words = {node.name.lower() for node in nodes if isinstance(node, exp.Identifier)}
        tables = [node for node in nodes if isinstance(node, exp.Table)]
        aliases = {table.alias.lower() for table in tables}
        named = None if any(_may_use_any_column(node, aliases) for node in nodes) else words
        frames = {name: self._frames[name] for name in self._frames.keys() & words}
        relations = [frame for frame in frames.values() if isinstance(frame, Relation)]
        scans = [table.name for table in tables]
        for relation in relations:
            relation.is_streamed = len(relations) == 1 and len(set(scans)) == len(scans)
        with engine_errors():
            for name, frame in frames.items():
                # A checked query is several, which mostly read the same columns.
                columns = named is None, words & {each.lower() for each in frame.names}
                if isinstance(frame, Relation) or self._scanned.get(name) != columns:
                    self.connection.register(name, frame.scan(named, words))
                    self._scanned[name] = columns
        return super().run(tree, limit)

    def _next_name(self) -> str:
        return f"codeagent_table_{len(self._by_label)}"

    def _add(self, label: str, name: str, loading: str = "") -> None:
        relation = self.connection.table(name)
        columns = tuple(map(Column, relation.columns, map(str, relation.types)))
        self._by_label[label] = Table(label, (name,), columns, loading=loading)


@contextmanager
def on_tables(tables: Mapping[str, Any], cancellation: Cancellation) -> Iterator[Engine]:
    """`tables` has a frame or `DataFiles` for each name, as the query writes it."""
    with ExitStack() as stack:
        files = {
            label: stack.enter_context(value.opened(cancellation))
            for label, value in tables.items()
            if isinstance(value, DataFiles)
        }
        paths = [path for table in files.values() for path in table.paths]
        database = stack.enter_context(_locked(paths)) if files else _shared()
        engine = LocalDuckDB(stack.enter_context(closing(database.cursor())))
        for label, value in tables.items():
            if label in files:
                engine.add_file(label, files[label])
            else:
                cancellation.reads_frames = True
                engine.add_frame(label, Frame.of(value))
        engine.choose_time_zone()
        yield engine


@contextmanager
def beside_query(tables: Mapping[str, Any]) -> Iterator[Engine]:
    """A second engine for the query that this thread is running, which stops with it."""
    cancellation = Cancellation.current()
    with on_tables(tables, cancellation) as engine, cancellation.by(engine.cancel):
        yield engine


@contextmanager
def _locked(paths: Sequence[str]) -> Iterator[Any]:
    with confined() as connection:
        # DuckDB guesses the type of a column of Python objects from this many of them.
        connection.execute(f"SET GLOBAL pandas_analyze_sample = {2**62}")
        connection.execute("SET allowed_configs = ['TimeZone']")
        lock(connection, paths)
        yield connection


@functools.cache
def _shared() -> Any:
    """Starting DuckDB costs more than most queries. This one stays empty: views belong to a cursor."""
    return KEPT_OPEN.enter_context(_locked(()))


def _zone_name(zone: str) -> str:
    """The name of a fixed offset of whole hours has the opposite sign. DuckDB misreads any other offset."""
    if offset := re.fullmatch(r"(?:UTC)?([+-])(\d\d):00", zone):
        return f"Etc/GMT{'-' if offset[1] == '+' else '+'}{int(offset[2])}"
    if zone.removeprefix("UTC") == "+05:30":
        return "Asia/Kolkata"  # Which has had that offset since 1945.
    return "unknown" if ":" in zone else zone


def _may_use_any_column(node: exp.Expr, aliases: set[str]) -> bool:
    return (
        (isinstance(node, _ANY_COLUMN) and not isinstance(node.parent, exp.Count))
        or (isinstance(node, exp.Join) and node.method == "NATURAL")
        or (isinstance(node, exp.Table) and bool(node.alias_column_names))
        or (isinstance(node, exp.Column) and (node.is_star or node.name.lower() in aliases))
    )
