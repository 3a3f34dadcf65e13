"""For a query with no source: a locked DuckDB that holds only the frames and files that were judged."""

from __future__ import annotations

import atexit
import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from ...core.errors import ToolError
from ..engine import Column, Engine, Result, Table, engine_errors
from ..frames import Frame, Relation
from ..stopping import Cancellation
from .duck import DuckDB, confined, lock

if TYPE_CHECKING:
    from ..files import FileTable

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

        try:
            paths, sheet = find_files(name, Path.cwd())
        except ToolError as error:
            return DataFiles((Path(name).expanduser().absolute(),), missing=str(error))
        return DataFiles(tuple(paths), sheet)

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

    def add_file(self, label: str, table: FileTable) -> None:
        name = self._next_name()
        self.connection.execute(f"CREATE TEMP VIEW {name} AS {table.sql}")
        self._add(label, name)
        self.notes += tuple(f"{label}: {note}" for note in table.notes)

    def add_frame(self, label: str, frame: Frame) -> None:
        name = self._next_name()
        self._frames[name] = frame
        self.connection.register(name, frame.sample())
        self._add(label, name)
        self.notes += tuple(f"{label}: {note}" for note in frame.notes)

    def find(self, name: Sequence[exp.Identifier]) -> Table | None:
        return self._by_label.get(".".join(part.name for part in name))

    def catalog(self) -> list[Table]:
        return list(self._by_label.values())

    def run(self, tree: exp.Expr, limit: int) -> Result:
        words = {node.name.lower() for node in tree.find_all(exp.Identifier)}
        named = None if _may_use_any_column(tree) else words
        frames = {name: self._frames[name] for name in self._frames.keys() & words}
        relations = [frame for frame in frames.values() if isinstance(frame, Relation)]
        scans = [table.name for table in tree.find_all(exp.Table)]
        for relation in relations:
            relation.is_streamed = len(relations) == 1 and len(set(scans)) == len(scans)
        with engine_errors():
            for name, frame in frames.items():
                self.connection.register(name, frame.scan(named, words))
        return super().run(tree, limit)

    def _next_name(self) -> str:
        return f"codeagent_table_{len(self._by_label)}"

    def _add(self, label: str, name: str) -> None:
        relation = self.connection.table(name)
        columns = tuple(map(Column, relation.columns, map(str, relation.types)))
        self._by_label[label] = Table(label, (name,), columns)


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
                engine.add_frame(label, Frame.of(value))
        yield engine


@contextmanager
def _locked(paths: Sequence[str]) -> Iterator[Any]:
    with confined() as connection:
        # DuckDB guesses the type of a column of Python objects from this many of them.
        connection.execute(f"SET GLOBAL pandas_analyze_sample = {2**62}")
        lock(connection, paths)
        yield connection


@functools.cache
def _shared() -> Any:
    """Starting DuckDB costs more than most queries. This one stays empty: views belong to a cursor."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(_locked(()))


def _may_use_any_column(tree: exp.Expr) -> bool:
    aliases = {table.alias.lower() for table in tree.find_all(exp.Table)}
    return any(
        (isinstance(node, _ANY_COLUMN) and not isinstance(node.parent, exp.Count))
        or (isinstance(node, exp.Join) and node.method == "NATURAL")
        or (isinstance(node, exp.Table) and bool(node.alias_column_names))
        or (isinstance(node, exp.Column) and (node.is_star or node.name.lower() in aliases))
        for node in tree.walk()
    )
