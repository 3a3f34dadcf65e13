"""What is protected besides the registered tables: all that cannot be shown to hold nothing of them."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.shield_policy import EVERYTHING, ShieldPolicy, split_target
from ..sql.kinds import is_database
from ..workspace.variables import users_code
from .databases import EmbeddedDatabases
from .flow import MAKES_NAMES, UNKNOWN, Flow, Run
from .frames import (
    frames_in,
    is_connection,
    kind_of_type,
    kinds,
    variables,
)
from .registry import Namespace, Registered, Registry, is_named
from .rerun.values import Terms
from .scan import is_person_id
from .store import Shape
from .tables import ProtectedTable
from .written import WrittenFiles

if TYPE_CHECKING:
    from ..core.tools import Access
    from ..sql.engine import Table

# JSON and plain text are as often settings and notes, so only the scan and the record of writes judge them.
TABLE_FILE = re.compile(r"\.(?:csv|tsv|jsonl|ndjson|parquet|pq|xls[xmb]?|ods)(?:\.\w{2,3})?$", re.IGNORECASE)


class Coverage:
    """Follows the code that runs, and says of a variable, a file or a table whether it is protected."""

    def __init__(
        self, policy: Callable[[], ShieldPolicy], namespaces: Callable[[], Sequence[Namespace]]
    ) -> None:
        self.registry = Registry(lambda namespace, name: self.flow(namespace).origin(name))
        self.written = WrittenFiles()
        self.databases = EmbeddedDatabases(self.written)
        self.declared_open: set[str] = set()
        """The variables that the user has said are open, although they look protected."""
        self.current: Namespace = {}
        """That of the latest turn, which comes first where several agents have a variable of one name."""
        self.unnamed: set[str] = set()
        """The variables that appeared while the model's code ran, or a cell that builds names."""
        self.access: Access | None = None
        """The permission gate of the latest call."""
        self.seen_columns: set[str] = set()
        """The headings of the tables that the user made, beside the registered ones."""
        self.file_data: dict[str, Any] = {}
        """The registered files' tables that are taken as data."""
        self.version = 0
        """Changes whenever a variable may have."""
        self.policy, self._namespaces = policy, namespaces
        self.flows: dict[int, Flow] = {}
        self._cells: list[tuple[ExitStack, Run]] = []
        self._headers: dict[Path, tuple[Hashable, dict[str, str]]] = {}
        self._registered: dict[str, ProtectedTable] = {}
        self._model_runs = 0

    def flow(self, namespace: Namespace) -> Flow:
        if id(namespace) not in self.flows:
            terms = Terms(
                self._is_key,
                lambda columns: any(map(self._is_key, columns)) or self.resembles(columns),
                self._is_written,
                lambda name: name in self.known_names or self.is_spelt_out(name),
                self._may_read_again,
                lambda: self.policy().k,
            )
            self.flows[id(namespace)] = Flow(namespace, partial(self._is_closed, namespace), terms)
        return self.flows[id(namespace)]

    def namespaces(self) -> list[Namespace]:
        return sorted(self._namespaces(), key=lambda each: each is not self.current)

    def update(self, asked: Collection[str]) -> None:
        """Once the registered tables are up to date."""
        self.declared_open -= {*asked, *(entry.variable for entry in self.registry.entries.values())}
        alive = set(map(id, self._namespaces()))
        self.flows = {key: flow for key, flow in self.flows.items() if key in alive}
        self.version += 1
        self._compare_databases([split_target(target) for target in asked])
        for flow in self.flows.values():
            flow.settle()
            flow.rerun.drop_written_loads()
        for name, entry in self.registry.entries.items():
            known, data, is_asked = self._registered.get(name), entry.table.data, entry.target in asked
            if data is None and is_asked:
                self.written.accept_table(name.rpartition(".")[2])
            elif data is None or (known and known.data is data and not is_asked):
                continue
            elif os.path.isabs(entry.target):
                if is_asked or not self.written.holds(place_of(entry)):
                    self.file_data[name] = data
            elif namespace := self.find(entry.variable):
                shapes = self.registry.expected.shapes.get(entry.target, ())
                had = partial(_has_column, shapes) if shapes else None
                self.flow(namespace).register(name, data, asked=is_asked, had=had)
        self._registered = {name: entry.table for name, entry in self.registry.entries.items()}
        self.registry.made = {name for name, entry in self.registry.entries.items() if self._is_made(entry)}

    def _is_made(self, entry: Registered) -> bool:
        if entry.table.data is not None:
            return os.path.isdir(entry.target) and self.written.holds(place_of(entry))
        name = entry.table.name.rpartition(".")[2]
        listed = self.registry.expected.shapes.get(entry.target, ())
        return Shape.of_table(name, entry.table.columns) not in listed and self._is_written(name)

    def _compare_databases(self, asked: Sequence[tuple[str, str]]) -> None:
        """Each connection, and each file that is protected or that code has opened."""
        paths = self.source_paths.union(*(flow.paths for flow in self.flows.values()))
        sources: dict[str, Namespace] = {str(path): {} for path in paths if is_database(str(path), {})}
        for namespace in reversed(self.namespaces()):
            sources |= {name: namespace for name, value in variables(namespace) if is_connection(value)}
        for source, namespace in sources.items():
            tables = [table for each, table in asked if each in (source, EVERYTHING)]
            self.databases.update(source, namespace, partial(_is_any, tables) if tables else None)

    # Following code.

    @contextmanager
    def running(self, namespace: Namespace, code: str, *, by_model: bool) -> Iterator[Run]:
        """Around code. Set the run's `completed` if it reached its end."""
        flow = self.flow(namespace)
        # The model's code can run a cell.
        own, by_model = int(by_model), by_model or self._model_runs > 0
        self._model_runs += own
        self.written.note_tables(code)
        try:
            self.version += 1
            run = flow.begin(code, by_model=by_model)
            try:
                with self.written.running(code) if self.reaches(namespace, run) else nullcontext():
                    yield run
            finally:
                flow.end(run)
                if MAKES_NAMES.search(code):
                    self.unnamed |= {name for name, _ in variables(namespace)} - run.outlines.keys()
        finally:
            self._model_runs -= own
            self.version += 1

    def reaches(self, namespace: Namespace, run: Run) -> bool:
        """Whether the code could have reached protected data."""
        return (self.policy().strict and bool(run.statements)) or self.flow(namespace).reaches(run.contacts)

    def recall_cells(self, shell: Any, calls: Mapping[int, Sequence[str]]) -> None:
        ran = [(at, False, code) for at in calls for code in calls[at]]
        ran += [(at, True, users_code(cell)) for at, cell in enumerate(shell.history_manager.input_hist_raw)]
        ran.sort(key=lambda each: each[:2])
        self.flow(shell.user_ns).recall((code, is_cell) for _, is_cell, code in ran if code)
        if any(MAKES_NAMES.search(code) for *_, code in ran):
            self.unnamed |= {name for name, _ in variables(shell.user_ns)}

    def cell_begins(self, namespace: Namespace, cell: str) -> None:
        stack, code = ExitStack(), users_code(cell)
        # Even if this fails, `cell_ended` follows, and must not end an outer cell.
        self._cells.append((stack, Run(code, False, [])))
        self._cells[-1] = stack, stack.enter_context(self.running(namespace, code, by_model=False))

    def cell_ended(self, result: Any) -> None:
        """`result` is IPython's, if it has one."""
        if self._cells:
            stack, run = self._cells.pop()
            run.completed, run.stopped_at = bool(result and result.success), _failed_line(result)
            stack.close()

    # Variables.

    def find(self, name: str) -> Namespace | None:
        return next((each for each in self.namespaces() if name in each), None)

    def is_open(self, name: str, namespace: Namespace) -> bool:
        return not self.policy().strict and self.flow(namespace).is_open(name)

    def declare_open(self, name: str) -> None:
        """Take the user's word that a variable, or else a file, holds nothing protected as it is now."""
        if namespace := self.find(name):
            self.declared_open.add(name)
            self.flow(namespace).declare_open(name)
            if not self.policy().strict:
                self.registry.leave_out(name, namespace[name])
        else:
            self.written.clear(Path(name))

    def may_name(self, variable: str) -> bool:
        """Code can name a variable after a value."""
        return variable not in self.unnamed or self.is_spelt_out(variable)

    def is_spelt_out(self, name: str) -> bool:
        return any(name in flow.words for flow in self.flows.values())

    @property
    def known_names(self) -> set[str]:
        """The columns that are known not to be named after values."""
        return self.registry.column_names | self.seen_columns

    def _is_key(self, column: str) -> bool:
        keys = {table.person.lower() for table in self.registry.tables} - {""}
        return column.lower() in keys if keys else is_person_id(column)

    def _is_written(self, name: str) -> bool:
        """Of a file, or of a table in any database. `CONNECTION.TABLE` must also be known to be there."""
        if os.path.isabs(name):
            return self.written.holds(Path(name))
        source, _, name = name.rpartition(".")
        if source and not any(
            parts[-2:] == ("main", name) for parts in self.databases.tables.get(source, ())
        ):
            return True
        tables = (each for own in self.databases.tables.values() for each in own.items())
        is_changed = any(parts[-1].lower() == name.lower() and not is_data for parts, is_data in tables)
        return is_changed or self.written.holds_table(name)

    def _may_read_again(self, name: str) -> bool:
        """A file that the user protected or loaded a protected table from, or one that needs no approval."""
        path, origins = Path(name), (each.origin for each in self.registry.entries.values())
        if self.registers(path) or any(name in each.sources for each in origins if not each.by_model):
            return True
        return bool(self.access and self.access.may_read(path, under=Path(os.devnull)))

    def _is_closed(self, namespace: Namespace, name: str) -> bool:
        if os.path.isabs(name):
            return self.protects_path(Path(name))
        policy, entries = self.policy(), self.registry.entries.values()
        if any(name == split_target(target)[0] for target in policy.protect):
            return True
        if any(name == each.variable for each in entries):
            return True
        if name in self.declared_open:
            return False
        if self.registry.unindexed or any(name in each.origin.sources for each in entries):
            return True
        # In the settings, `patients` means a folder if there is one. The variable must not go without.
        everything = {os.path.basename(target) for target in policy.protect} & {EVERYTHING, name}
        try:
            frames = frames_in(name, namespace.get(name))
            return any(everything or self.resembles(kinds(frame)) for _, frame in frames)
        except Exception:
            return True

    def resembles(self, columns: Collection[str]) -> bool:
        """Whether a table may be about the same people, though no code is known to link them."""
        names = {name.lower() for name in columns}
        for table in self.registry.tables:
            common = [name for name in table.columns if name.lower() in names]
            if table.person in common or (len(common) > 1 and 2 * len(common) >= len(names)):
                return True
        return False

    # Files.

    @property
    def paths(self) -> list[Path]:
        sources = (split_target(target)[0] for target in self.policy().protect)
        return [Path(source) for source in sources if os.path.isabs(source)]

    @property
    def source_paths(self) -> set[Path]:
        """With the files that a registered table came from, and what a protected folder links to."""
        sources = (name for entry in self.registry.entries.values() for name in entry.origin.sources)
        links = self.registry.links.values()
        return {*self.paths, *(Path(name) for name in sources if os.path.isabs(name))}.union(*links)

    def registers(self, path: Path) -> bool:
        """By identity too, which sees through hard links and a file system that ignores case."""
        places = (path, *path.parents)
        is_linked = any(not links.isdisjoint(places) for links in self.registry.links.values())
        return is_linked or any(is_same_file(place, root) for root in self.paths for place in places)

    def protects_path(self, path: Path) -> bool:
        """Whether the model may not read this real path."""
        if self.registers(path) or self.written.holds(path):
            return True
        project = self.written.project
        # The stored ledger has sums over very few people.
        in_a_ledger = path.parent.suffix == ".ledger"
        if project and in_a_ledger and is_same_file(path.parent.parent, project.home / "shield"):
            return True
        if os.path.isdir(path) and self.written.has_noted(path):  # Code may have named it after a value.
            return not self.is_spelt_out(path.name)
        if self.written.is_cleared(path) or not os.path.isfile(path):
            return False
        entries = self.registry.entries.values()
        upstream = {name for each in entries for name in each.origin.sources}
        named = {each.table.name for each in entries} | upstream - {UNKNOWN}
        if str(path) in upstream or any(
            flow.files.get(path.name, set()) & named for flow in self.flows.values()
        ):
            return True
        if not TABLE_FILE.search(path.name):
            return False
        # It may be what a protected table was read from, unless that is known.
        unknown = UNKNOWN in upstream or self.registry.unindexed or self.registry.unscanned
        if unknown or EVERYTHING in self.policy().protect:
            return True
        return not (header := self.header(path)) or self.resembles(header)

    def header(self, path: Path) -> dict[str, str]:
        from ..sql.files import connect, open_table

        columns: dict[str, str] = {}
        with suppress(Exception):
            status = path.stat()
            version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if path not in self._headers or self._headers[path][0] != version:
                with open_table([path], lenient=True) as table, connect() as connection:
                    rows = connection.sql(table.sql)
                    types = map(kind_of_type, map(str, rows.types))
                    self._headers[path] = version, dict(zip(rows.columns, types, strict=True))
            columns = self._headers[path][1]
        return columns


def _failed_line(result: Any) -> int:
    """0 if it is not known, as where our own magics have shifted the lines."""
    error = result and result.error_in_exec
    if error is None or users_code(cell := result.info.raw_cell) != cell.strip():
        return 0
    # The first frame is IPython's own.
    return next((line for _, line in list(traceback.walk_tb(error.__traceback__))[1:]), 0)


def _is_any(names: Collection[str], table: Table) -> bool:
    return any(is_named(table, name) for name in names)


def place_of(entry: Registered) -> Path:
    """The file of a table that was registered by its path, or by its folder's."""
    return Path(os.path.dirname(entry.target), entry.variable)


def _has_column(shapes: Collection[Shape], name: str) -> bool:
    return any(each.holds(Shape.of(0, [name])) for each in shapes)


def is_same_file(one: Path, other: Path) -> bool:
    try:
        return one == other or one.samefile(other)
    except (OSError, ValueError):
        return False
