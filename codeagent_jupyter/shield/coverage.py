"""What is protected besides the registered tables: all that cannot be shown to hold nothing of them."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.shield_policy import EVERYTHING, ShieldPolicy, split_target
from ..sql.kinds import is_database
from ..workspace.variables import users_code
from .databases import EmbeddedDatabases
from .disclosure.computed import are_classes, is_cleared, is_unchanged
from .flow import UNKNOWN, Flow, Origin, Run
from .frames import (
    frames_in,
    has_repeated_index,
    is_connection,
    is_frame,
    is_lazy,
    is_same,
    kind_of_type,
    kinds,
    variables,
)
from .labels import hidden_columns
from .registry import Namespace, Registered, Registry, is_named, of_table, shape_of
from .rerun.values import Terms
from .scan import classify, is_person_id
from .store import Shape
from .tables import ProtectedTable, corrected, derived_from, of_schema
from .written import WrittenFiles

if TYPE_CHECKING:
    from ..core.tools import Access
    from ..sql.engine import Table

# JSON and plain text are as often settings and notes, so only the scan and the record of writes judge them.
_TABLE_FILE = re.compile(r"\.(?:csv|tsv|jsonl|ndjson|parquet|pq|xls[xmb]?|ods)(?:\.\w{2,3})?$", re.IGNORECASE)
_UNNAMED_TABLE = "Code wrote that table. Ask of its source, or ask the user to protect its database again."
_BY_MODEL = Origin(by_model=True)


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
        """The variables that appeared while the model's code ran."""
        self.access: Access | None = None
        """The permission gate of the latest call."""
        self.policy, self._namespaces = policy, namespaces
        self._flows: dict[int, Flow] = {}
        self._cells: list[tuple[ExitStack, Run]] = []
        self._headers: dict[Path, tuple[Hashable, dict[str, str]]] = {}
        self._tables: dict[tuple[int, str], ProtectedTable] = {}
        self._registered: dict[str, ProtectedTable] = {}
        self._file_data: dict[str, Any] = {}
        self._seen_columns: set[str] = set()
        self._model_runs = 0

    def flow(self, namespace: Namespace) -> Flow:
        if id(namespace) not in self._flows:
            terms = Terms(
                self._is_key,
                lambda columns: any(map(self._is_key, columns)) or self._resembles(columns),
                self._is_written,
                lambda name: name in self.known_names or self._is_spelt_out(name),
                self._may_read_again,
                lambda: self.policy().k,
            )
            self._flows[id(namespace)] = Flow(namespace, partial(self._is_closed, namespace), terms)
        return self._flows[id(namespace)]

    def namespaces(self) -> list[Namespace]:
        return sorted(self._namespaces(), key=lambda each: each is not self.current)

    def update(self, asked: Collection[str]) -> None:
        """Once the registered tables are up to date."""
        self.declared_open -= {*asked, *(entry.variable for entry in self.registry.entries.values())}
        alive = set(map(id, self._namespaces()))
        self._flows, self._tables = {key: flow for key, flow in self._flows.items() if key in alive}, {}
        self._compare_databases([split_target(target) for target in asked])
        for flow in self._flows.values():
            flow.settle()
            flow.rerun.drop_written_loads()
        for name, entry in self.registry.entries.items():
            known, data, is_asked = self._registered.get(name), entry.table.data, entry.target in asked
            if data is None and is_asked:
                self.written.accept_table(name.rpartition(".")[2])
            elif data is None or (known and known.data is data and not is_asked):
                continue
            elif os.path.isabs(entry.target):
                if is_asked or not self.written.holds(_place(entry)):
                    self._file_data[name] = data
            elif namespace := self.find(entry.variable):
                shapes = self.registry.expected.shapes.get(entry.target, ())
                had = partial(_has_column, shapes) if shapes else None
                self.flow(namespace).register(name, data, asked=is_asked, had=had)
        self._registered = {name: entry.table for name, entry in self.registry.entries.items()}

    def _compare_databases(self, asked: Sequence[tuple[str, str]]) -> None:
        """Each connection, and each file that is protected or that code has opened."""
        paths = self.source_paths.union(*(flow.paths for flow in self._flows.values()))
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
            run, self._tables = flow.begin(code, by_model=by_model), {}
            try:
                with self.written.running() if self.reaches(namespace, run) else nullcontext():
                    yield run
            finally:
                flow.end(run)
        finally:
            self._model_runs -= own
            self._tables = {}

    def reaches(self, namespace: Namespace, run: Run) -> bool:
        """Whether the code could have reached protected data."""
        return (self.policy().strict and bool(run.statements)) or self.flow(namespace).reaches(run.contacts)

    def recall_cells(self, shell: Any) -> None:
        self.flow(shell.user_ns).recall(filter(None, map(users_code, shell.history_manager.input_hist_raw)))

    def cell_begins(self, namespace: Namespace, cell: str) -> None:
        stack, code = ExitStack(), users_code(cell)
        self._cells.append((stack, stack.enter_context(self.running(namespace, code, by_model=False))))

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
        return variable not in self.unnamed or self._is_spelt_out(variable)

    def _is_spelt_out(self, name: str) -> bool:
        return any(name in flow.words for flow in self._flows.values())

    @property
    def known_names(self) -> set[str]:
        """The columns that are known not to be named after values."""
        return self.registry.column_names | self._seen_columns

    def _is_key(self, column: str) -> bool:
        keys = {table.person.lower() for table in self.registry.tables} - {""}
        return column.lower() in keys if keys else is_person_id(column)

    def _is_written(self, name: str) -> bool:
        """Of a file, or of a table in any database."""
        if os.path.isabs(name):
            return self.written.holds(Path(name))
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
            return any(everything or self._resembles(kinds(frame)) for _, frame in frames)
        except Exception:
            return True

    def _resembles(self, columns: Collection[str]) -> bool:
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
        return is_linked or any(_same(place, root) for root in self.paths for place in places)

    def protects_path(self, path: Path) -> bool:
        """Whether the model may not read this real path."""
        if self.registers(path) or self.written.holds(path):
            return True
        project = self.written.project
        # The stored ledger has sums over very few people.
        if project and path.suffix == ".zst" and _same(path.parent.parent, project.home / "shield"):
            return True
        if os.path.isdir(path) and self.written.has_noted(path):  # Code may have named it after a value.
            return not self._is_spelt_out(path.name)
        if self.written.is_cleared(path) or not os.path.isfile(path):
            return False
        entries = self.registry.entries.values()
        upstream = {name for each in entries for name in each.origin.sources}
        named = {each.table.name for each in entries} | upstream - {UNKNOWN}
        if str(path) in upstream or any(
            flow.files.get(path.name, set()) & named for flow in self._flows.values()
        ):
            return True
        if not _TABLE_FILE.search(path.name):
            return False
        # It may be what a protected table was read from, unless that is known.
        unknown = UNKNOWN in upstream or self.registry.unindexed or self.registry.unscanned
        if unknown or EVERYTHING in self.policy().protect:
            return True
        return not (header := self._header(path)) or self._resembles(header)

    def _header(self, path: Path) -> dict[str, str]:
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

    # Tables.

    def protected(self, name: str | Path, table: Table | None = None) -> ProtectedTable | None:
        namespace = self.find(name) if isinstance(name, str) else None
        if table is not None and is_database(str(name), namespace or {}):
            found = self._in_database(str(name) if namespace else _real(name), table, namespace)
        elif namespace is not None and (name in self.registry.entries or not self.policy().strict):
            found = self._variable(str(name), namespace)
        elif isinstance(name, str) and (entry := self.registry.entries.get(name)) and entry.table.columns:
            found = entry.table
        elif namespace is None and os.path.isfile(_real(name)):
            found = self._file(Path(_real(name)), table)
        else:
            found = self._refused(str(name))
        if found and not found.derived:
            self._seen_columns.update(found.columns)
        return found

    def _variable(self, name: str, namespace: Namespace) -> ProtectedTable | None:
        value, entry, flow = namespace[name], self.registry.entries.get(name), self.flow(namespace)
        if entry and self.policy().strict:
            return entry.table
        if self.is_open(name, namespace):
            return None
        if not (is_frame(value) or is_lazy(value)):
            return self._refused(name)
        if (key := (id(namespace), name)) not in self._tables:
            origin = flow.origin(name)
            if entry and origin.sources == entry.origin.sources and is_same(value, entry.table.data):
                self._tables[key] = self.named(entry.table) if entry.table.hidden else entry.table
            else:
                own = of_schema(name, kinds(value), value)
                if is_frame(value):
                    own = replace(own, rows=len(value), columns=classify(value, self.policy().k))
                origin = replace(origin, sources=origin.sources | {name})
                self._tables[key] = self._derived(own, origin)
            table, was = self._tables[key], entry and flow.rerun.accepted.get(name)
            is_as_registered = cache(partial(is_unchanged, value, key=table.person, was=was))
            self._tables[key] = self._computed(replace(table, is_as_registered=is_as_registered))
        return self._tables[key]

    def _computed(self, table: ProtectedTable) -> ProtectedTable:
        """A frame or a file, each column of which is unchecked until it is shown to keep to its rows."""

        def cleared(column: str) -> Iterator[Any]:
            yield from list(self._file_data.values())
            for namespace in self.namespaces():
                yield from self.flow(namespace).cleared(table.name, column)

        def is_unchecked(column: str, _: str) -> bool:
            from ..sql.engines.local import DataFiles

            is_predicted = any(column in flow.rerun.predictions for flow in self._flows.values())
            if is_predicted and are_classes(table.data, column):
                return False
            data = DataFiles.named(table.name) if table.data is None else table.data
            return not is_cleared(data, column, table.person, cleared(column))

        return replace(table, is_unchecked=cache(is_unchecked))

    def _derived(self, own: ProtectedTable, origin: Origin) -> ProtectedTable:
        policy = self.policy()
        entries = [each for each in self.registry.entries.values() if each.table.columns]
        sources = [each for each in entries if self._leads_to(each, origin.sources)]
        if not is_person_id(own.person):  # An `id` that code made may only number the rows.
            own = replace(own, counting="rows", person="")
        paths = [Path(each) for each in origin.sources if _TABLE_FILE.search(each)]
        read = [p for p in paths if not (self.registers(p) or self.written.holds(p) or sources)]
        origins = [of_schema(str(path), header) for path in read if (header := self._header(path))]
        self._seen_columns.update(name for each in origins for name in each.columns)
        # Of a folder or a database, or with nothing else to go by, those tables whose columns it has.
        variables = [
            each.table for each in sources if each.value() is not None or each.origin.sources - {UNKNOWN}
        ]
        others = [each.table for each in sources or entries if each.table not in variables]
        alike = [each for each in others if each.columns.keys() & own.columns.keys()]
        origins += [*variables, *(alike or ([] if variables or origins or own.person else others))]
        repeats = origin.repeats_rows or (is_frame(own.data) and has_repeated_index(own.data))
        table = derived_from(own, origins, repeats=repeats)
        for target in {each.target for each in sources}:
            # For a column that came after the table was registered.
            said = replace(policy, person={})
            table = replace(corrected(table, said, target), exempt=table.exempt)
        if table.counting == "rows" and (absent := self.registry.unindexed):
            refusal = (
                f"People cannot be counted until {min(absent)} is loaded whole. Load it, or ask the user to."
            )
            table = replace(table, counting="none", refusal=refusal)
        if not (sources or origin.by_model) and (table.rows is None or table.rows >= policy.k):
            # The user loaded it, so its columns are headings.
            scan = self.registry.scanner.scan
            self._seen_columns.update(
                c for c in table.columns if not (c.isdigit() or scan(c, "prose").findings)
            )
        return self.named(replace(table, hidden=frozenset(table.columns)))

    def named(self, table: ProtectedTable) -> ProtectedTable:
        """With only those columns hidden whose names may be values."""
        words = set().union(*(flow.words for flow in self._flows.values()))
        hidden = hidden_columns(table, self.known_names, words, self.registry, self.policy().k)
        return replace(table, hidden=hidden)

    def _leads_to(self, entry: Registered, sources: Collection[str]) -> bool:
        source = split_target(entry.target)[0]
        if os.path.isabs(source):
            return any(Path(each).is_relative_to(source) for each in sources if os.path.isabs(each))
        files = {each for each in entry.origin.sources if os.path.isabs(each)}
        return not {source, entry.variable, *files}.isdisjoint(sources)

    def _file(self, path: Path, table: Table | None) -> ProtectedTable | None:
        policy = self.policy()
        if not (self.protects_path(path) or policy.strict or not _TABLE_FILE.search(path.name)):
            return None
        columns = {c.name: kind_of_type(c.type) for c in table.columns} if table else self._header(path)
        own = of_schema(str(path), columns)
        if self.written.holds(path):
            return (
                self._refused(str(path)) if policy.strict else self._computed(self._derived(own, _BY_MODEL))
            )
        for entry in self.registry.entries.values():
            if (
                os.path.isabs(entry.target)
                and _same(_place(entry), path)
                and columns.keys() <= entry.table.columns.keys()
            ):
                # Each of several files may have one row of a person.
                counting = "key" if entry.table.person else entry.table.counting
                return replace(entry.table, name=str(path), counting=counting, data=None)
        if self.registers(path):
            return corrected(own, policy, str(path))
        return self._refused(str(path)) if policy.strict else self._unregistered(own)

    def _in_database(self, source: str, table: Table, namespace: Namespace | None) -> ProtectedTable | None:
        policy, own = self.policy(), of_table(source, table)
        targets = [each for each in policy.protect if split_target(each)[0] == source]
        remembered = self.registry.expected.shapes
        listed = any(shape_of(table) in (remembered.get(t) or self.registry.shapes(t)) for t in targets)
        if source in self.databases.tables:
            is_written = not self.databases.tables[source].get(table.parts)
        else:
            is_written = self.written.holds_table(table.parts[-1])
        if listed and (named := [each for each in targets if is_named(table, split_target(each)[1])]):
            for target in sorted(named):
                own = corrected(own, policy, target)
            entry = self.registry.entries.get(own.name)
            is_lost = entry and entry.table.counting == "lost" and not policy.person.keys() & set(named)
            return entry.table if entry and is_lost else _unchecked(own) if is_written else own
        if policy.strict:
            return self._refused(own.name)
        origin = Origin(frozenset({source}), by_model=True)
        is_made = not listed if targets else namespace is None and self.written.holds(Path(source))
        if is_made or is_written:
            if not (listed or self._is_spelt_out(table.parts[-1])):  # Its name may be a value.
                return ProtectedTable(own.name, {}, "none", refusal=_UNNAMED_TABLE, derived=True)
            return _unchecked(self._derived(own, origin))
        # A view may be of a protected table.
        is_apart = not (table.is_view or self._resembles(own.columns))
        is_covered = EVERYTHING in policy.protect or self.registry.unindexed
        return None if listed and is_apart and not is_covered else self._unregistered(own)

    def _unregistered(self, own: ProtectedTable) -> ProtectedTable:
        """A table of the user's own, which may hold what a registered one does."""
        self._seen_columns.update(own.columns)
        alike = [each for each in self.registry.tables if each.columns.keys() & own.columns.keys()]
        if own.refusal or (own.person and not any(each.person in own.columns for each in alike)):
            return own
        return replace(derived_from(own, alike, repeats=False), derived=False) if alike else own

    def _refused(self, name: str) -> ProtectedTable:
        refusal = f"{name:.100} is not a table. Put its data in a dataframe, and ask of that."
        if self.policy().strict:
            tables = self.registry.table_names
            refusal = f"That is not a registered table. Those are: {tables}. The user can add others."
        return ProtectedTable(name, {}, "none", refusal=refusal, derived=True)


def _failed_line(result: Any) -> int:
    """0 if it is not known, as where our own magics have shifted the lines."""
    error = result and result.error_in_exec
    if error is None or users_code(cell := result.info.raw_cell) != cell.strip():
        return 0
    # The first frame is IPython's own.
    return next((line for _, line in list(traceback.walk_tb(error.__traceback__))[1:]), 0)


def _unchecked(table: ProtectedTable) -> ProtectedTable:
    """Of a database, whose rows are not fetched, so that nothing can be shown of them."""
    return replace(table, is_unchecked=lambda *_: True)


def _is_any(names: Collection[str], table: Table) -> bool:
    return any(is_named(table, name) for name in names)


def _place(entry: Registered) -> Path:
    """The file of a table that was registered by its path, or by its folder's."""
    return Path(os.path.dirname(entry.target), entry.variable)


def _has_column(shapes: Collection[Shape], name: str) -> bool:
    return any(each.holds(Shape.of(0, [name])) for each in shapes)


def _real(path: str | Path) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _same(one: Path, other: Path) -> bool:
    try:
        return one == other or one.samefile(other)
    except (OSError, ValueError):
        return False
