"""The tables that the user has registered, and the index by which the scan knows their values."""

from __future__ import annotations

import difflib
import os
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import AgentError, ToolError
from ..core.shield_policy import EACH_ROW, EVERYTHING, ShieldPolicy, split_target
from ..sql.kinds import is_database
from .files import link_targets, read_path, stamp
from .flow import UNKNOWN, Origin
from .frames import frames_in, frozen, is_connection, is_lazy, is_same, kind_of_type, kinds, shared, variables
from .scan import FrameIndex, ReleasedFigures, Scanner, classify, index_text
from .store import Protection, Shape
from .tables import ProtectedTable, corrected, of_frame, of_schema, without_key

if TYPE_CHECKING:
    from ..sql.engine import Table

Namespace = Mapping[str, Any]

# A frame of up to this many rows that a query gave is taken for a result, not for a table of people.
_RESULT_ROWS = 60
_FROM_A_FILE = Origin(frozenset(), frozenset())


@dataclass(frozen=True)
class Registered:
    """A registered table, or a protected file's text. `target` is what the policy names it by."""

    target: str
    table: ProtectedTable
    index: FrameIndex | None = None
    origin: Origin = Origin()  # noqa: RUF009
    """Where its variable came from, as it was registered."""
    terms: Hashable = None
    """The part of the policy that it was classed under."""
    value: Callable[[], Any] = lambda: None
    """A weak reference to the user's own object."""

    @property
    def variable(self) -> str:
        """Or its file. A frame in a list, or a later sheet, has its position after that."""
        return self.table.name.partition("#")[0]

    @property
    def shape(self) -> Shape:
        return Shape.of(self.table.rows or 0, self.table.columns)


class _Variable(NamedTuple):
    namespace: Namespace
    name: str
    value: Any


class Registry:
    """The registered tables by name, and the `scanner` that knows their values.

    `uncovered` says why each target cannot be protected, and `unscanned` why one that is has no index.
    `links` has where each protected folder's links lead, and `expected` what the project remembers.
    `made` has the tables that code wrote into a protected folder or database, whose names may be values.
    """

    def __init__(self, origin: Callable[[Namespace, str], Origin] = lambda *_: Origin()) -> None:
        self.entries: dict[str, Registered] = {}
        self.uncovered: dict[str, str] = {}
        self.unscanned: dict[str, str] = {}
        self.links: dict[str, set[Path]] = {}
        self.made: set[str] = set()
        self.expected = Protection()
        self.figures = ReleasedFigures()
        self.scanner = Scanner(())
        self._origin = origin
        self._policy = ShieldPolicy()
        self._found: set[Shape] = set()
        self._aliases: dict[str, str] = {}
        self._stamps: dict[str, Hashable] = {}
        self._catalogs: dict[str, frozenset[Shape]] = {}
        self._left_out: dict[str, Any] = {}
        self._built_from: Hashable = None

    @property
    def tables(self) -> list[ProtectedTable]:
        return [entry.table for entry in self.entries.values() if entry.table.columns]

    @property
    def table_names(self) -> str:
        """For a refusal."""
        return ", ".join([each.name for each in self.tables if each.name not in self.made][:10]) or "none yet"

    @property
    def column_names(self) -> set[str]:
        own = (table for table in self.tables if table.name not in self.made)
        return {name for table in own for name in table.columns if name not in table.hidden}

    @property
    def absent(self) -> dict[str, str]:
        """Why, by target. Under `*`, these are the tables that were there when it was asked for."""
        taken, absent = {entry.target for entry in self.entries.values()} | self._stamps.keys(), {}
        for target in self._policy.protect:
            shapes = {shape for shape in self.expected.shapes.get(target, ()) if not shape.is_in_a_database}
            if target in self.uncovered:
                continue
            if missing := shapes - self._found:
                rows, columns = max((shape.rows, len(shape.columns)) for shape in missing)
                absent[target] = f"no dataframe here has its {rows:,} rows and {columns:,} columns"
            elif not (shapes or target in taken or target == EVERYTHING):
                absent[target] = "it is not loaded"
        return absent

    @property
    def unindexed(self) -> dict[str, str]:
        """The targets of which nothing is known. No variable or file is shown to be open meanwhile."""
        return self.uncovered | self.absent

    def shapes(self, target: str) -> frozenset[Shape]:
        """What a variable's or a database's tables are known again by."""
        if target in self._catalogs:
            return self._catalogs[target]
        own = [
            entry for entry in self.entries.values() if entry.target == target and not os.path.isabs(target)
        ]
        if target == EVERYTHING:
            own = [entry for entry in own if entry.index and len(entry.table.columns) > 1]
        return frozenset(entry.shape for entry in own)

    def remove(self, targets: Collection[str]) -> None:
        """Let go of the targets that are no longer protected."""
        self.entries = {name: entry for name, entry in self.entries.items() if entry.target not in targets}
        self._aliases = {name: target for name, target in self._aliases.items() if target not in targets}
        for target in targets:
            for known in (self.uncovered, self.unscanned, self.links, self._stamps, self._catalogs):
                known.pop(target, None)

    def leave_out(self, variable: str, value: Any) -> None:
        """Under `*`: let go of a variable's tables, until they change."""
        for name, frame in _tables_in(variable, value):
            self._left_out[name] = shared(frame)
            if name in self.entries and self.entries[name].target == EVERYTHING:
                del self.entries[name]

    def refresh(
        self,
        policy: ShieldPolicy,
        namespaces: Sequence[Namespace],
        asked: Collection[str] = (),
        *,
        sealed: bool = False,
    ) -> None:
        """Register what is new. What the user has just `asked` for is taken as it is now, and once the
        Shield is `sealed` nothing else is. It reads the user's objects."""
        self._policy = policy
        named = {*policy.protect, *(policy.raw if EVERYTHING in policy.protect else ())} - {EVERYTHING}
        found = [_Variable(space, *each) for space in namespaces for each in variables(space)]
        # Of two variables with one name, the first is registered, and the other is protected as derived.
        found = list({each.name: each for each in reversed(found)}.values())[::-1]
        try:
            if not sealed:
                self._find_renamed(found, named)
            order = [*policy.protect, *policy.raw].index  # A table may be made from an earlier one.
            for target in sorted(named.intersection(asked) if sealed else named, key=order):
                self._take_target(target, found, target in asked)
            if EVERYTHING in (asked if sealed else policy.protect):
                others = [each for each in found if each.name not in {*named, *self._aliases}]
                self._take_roots(others, EVERYTHING in asked)
            self.recognise()
            self._find_lost_keys()
        finally:
            self._rebuild()

    def recognise(self) -> None:
        """Note which of the expected tables are here."""
        if missing := {shape for each in self.expected.shapes.values() for shape in each} - self._found:
            here = [entry.shape for entry in self.entries.values()]
            self._found |= {shape for shape in missing if any(each.holds(shape) for each in here)}

    def _find_lost_keys(self) -> None:
        """A registered table may itself be some columns of one that has many rows to a person."""
        for name, entry in self.entries.items():
            part, is_said = entry.table, entry.target in self._policy.person
            if part.person or is_said or part.counting != "rows" or not part.columns:
                continue
            columns = part.columns.keys() - {"index"}
            for whole in (each for each in self.tables if each.counting == "key"):
                if whole.name in entry.origin.sources or columns <= whole.columns.keys():
                    self.entries[name] = replace(entry, table=without_key(part, whole))

    def _find_renamed(self, found: Sequence[_Variable], named: Collection[str]) -> None:
        """A remembered table that is loaded under another name is protected as it was under its own."""
        for target in self.absent.keys() & named:
            missing = self.expected.shapes.get(target, frozenset()) - self._found
            for _, variable, value in found if missing else ():
                for name, frame in frames_in(variable, value):
                    with _reading(name):
                        if variable not in named and any(map(_shape(frame).holds, missing)):
                            self._aliases.setdefault(variable, target)

    def _take_target(self, target: str, found: Sequence[_Variable], asked: bool) -> None:
        source, _ = split_target(target)
        self.uncovered.pop(target, None)
        if os.path.isabs(source):
            if not os.path.exists(source):
                self.uncovered[target] = "no such file"
            elif is_database(source, {}) and os.path.isfile(source):
                self._take_database(target, {}, asked)
            else:
                self._take_path(target)
        for space, variable, value in found:
            if source not in (variable, self._aliases.get(variable)) or value is None:
                continue
            if is_connection(value):
                self._take_database(target, space, asked)
            elif not (frames := _tables_in(variable, value)):
                self.uncovered[target] = "it is not a table or a connection now"
            else:
                for name, frame in frames:
                    self._take(name, target, frame, self._origin(space, variable), asked)

    def _take_roots(self, found: Sequence[_Variable], asked: bool) -> None:
        """Under `*`: the tables that no other gave rise to. The rest are protected as derived from them."""
        if asked or self._policy.strict:
            self._left_out = {}
        holders = {each.name for each in found if _tables_in(each.name, each.value)} | self.entries.keys()
        connections = {variable for _, variable, value in found if is_connection(value)}
        frames = [(space, v, *each) for space, v, value in found for each in _tables_in(v, value)]
        for space, variable, name, frame in sorted(frames, key=lambda each: -(_rows(each[3]) or 0)):
            origin, rows = self._origin(space, variable), _rows(frame)
            with _reading(name):
                shape = _shape(frame)
                if name in self._left_out and is_same(frame, self._left_out[name]):
                    continue
            self._left_out.pop(name, None)
            if name not in self.entries and not any(map(shape.holds, self._missing())):
                is_result = origin.sources & connections and rows is not None and rows <= _RESULT_ROWS
                if origin.by_model or is_result or origin.sources & (holders - {variable}):
                    continue
                # Where no known code made it, its columns are all that there is to go by.
                larger = (entry.shape for entry in self.entries.values() if entry.shape.rows >= shape.rows)
                if origin.sources == {UNKNOWN} and any(each.columns >= shape.columns for each in larger):
                    continue
            self._take(name, EVERYTHING, frame, origin, asked)
            self.recognise()

    def _missing(self) -> frozenset[Shape]:
        return self.expected.shapes.get(EVERYTHING, frozenset()) - self._found

    def _take(self, name: str, target: str, frame: Any, origin: Origin, asked: bool) -> None:
        policy, terms, entry = self._policy, self._terms(target), self.entries.get(name)
        with _reading(name):
            if entry and not asked and not self._is_renewed(entry, frame, origin):
                if entry.terms == terms:
                    return
                frame, origin = entry.table.data, entry.origin
            copy = frozen(frame) if policy.strict else shared(frame)
            table = of_schema(name, kinds(copy), copy) if is_lazy(copy) else of_frame(name, copy, policy.k)
            if origin.by_model and not asked:
                # Only the columns that the project remembers are known not to be named after values.
                known = [each for each in self.expected.shapes.get(target, ()) if _shape(copy).holds(each)]
                hidden = (c for c in table.columns if not any(each.holds(Shape.of(0, [c])) for each in known))
                table = replace(table, derived=True, hidden=frozenset(hidden))
            table = replace(table, added=self._added(table, target, origin))
            self._keep(Registered(target, table, None, origin, terms, weakref.ref(frame)))

    def _added(self, table: ProtectedTable, target: str, origin: Origin) -> frozenset[str]:
        """The columns that are in no table that it was made from, or else were not in it before a restart."""
        sources = [e.table for e in self.entries.values() if {e.variable, e.target} & origin.sources]
        shapes = [Shape.of(0, each.columns.keys() - each.added) for each in sources] or [
            each
            for each in self.expected.shapes.get(target, ())
            if target != EVERYTHING or Shape.of(each.rows, table.columns).holds(each)
        ]
        new = (name for name in table.columns if not any(each.holds(Shape.of(0, [name])) for each in shapes))
        return frozenset(new if shapes else ())

    def _is_renewed(self, entry: Registered, frame: Any, origin: Origin) -> bool:
        """Whether the variable has values that its index lacks. A filter or a new measure brings none."""
        table = entry.table
        if origin.by_model:
            return entry.target in self.absent and (_rows(frame) or 0) > (table.rows or 0)
        if entry.value() is not frame and entry.variable not in origin.sources:
            return True
        if is_lazy(frame) or self._policy.strict:
            return not is_same(frame, table.data)
        if len(frame) > (table.rows or 0):
            return True
        if (
            entry.index
            and len(frame) == table.rows
            and not is_same(frame, table.data)
            and entry.index.is_edited(frame)
        ):
            return True
        texts = [name for name, kind in kinds(frame).items() if kind == "text" and name not in table.columns]
        return bool(texts) and "identifier" in map(classify(frame, self._policy.k).get, texts)

    def _take_path(self, target: str) -> None:
        self.links.setdefault(target, set()).update(link_targets(Path(target)))
        if self._stamps.get(target) == (state := (stamp(Path(target)), self._terms(target))):
            return
        contents, name = read_path(Path(target)), os.path.basename(target)
        with _reading(name):
            for each, frame in contents.tables.items():
                table = of_frame(each, frame, self._policy.k)
                self._keep(Registered(target, table, None, _FROM_A_FILE, self._terms(target)))
            if contents.text:
                name += " (text)" * (name in contents.tables)
                index = index_text(name, contents.text)
                self._keep(Registered(target, ProtectedTable(name, {}), index, _FROM_A_FILE))
        self._stamps[target] = state
        self.unscanned.pop(target, None)
        if contents.problem:
            self.unscanned[target] = contents.problem

    def _take_database(self, target: str, namespace: Namespace, asked: bool) -> None:
        """From its catalog. No row is fetched."""
        source, wanted = split_target(target)
        if not asked and self._stamps.get(target) == self._terms(target):
            return
        try:
            tables = _catalog(source, namespace)
        except ToolError:
            self.uncovered[target] = "its tables could not be listed"
            return
        if not (own := [table for table in tables if is_named(table, wanted)]) and wanted:
            self.uncovered[target] = "its database has no such table"
            return
        for table in own:
            self._keep(Registered(target, of_table(source, table), terms=self._terms(target)))
        self._stamps[target], self._catalogs[target] = self._terms(target), frozenset(map(shape_of, tables))

    def _keep(self, entry: Registered) -> None:
        policy, name, target = self._policy, entry.table.name, entry.target
        table, earlier = corrected(entry.table, policy, target), self.entries.get(name)
        is_new = not (earlier and earlier.terms == entry.terms)
        if is_new:
            # Its rows may have been given while it was open. What still passes the exit is added again.
            self.figures = ReleasedFigures()
        if is_new and table.columns and name in (target, os.path.basename(target), target.replace("#", ".")):
            self._check_corrections(table, target)
        index = entry.index
        if table.rows is not None:
            said = policy.person.get(target)
            person = "" if said == EACH_ROW else said if said in table.columns else None
            # Its earlier values can linger in lists, outputs and files.
            before = earlier.index if earlier else None
            index = FrameIndex.build(
                name, table.data, table.columns, policy.k, table.exempt, person=person, earlier=before
            )
            if person is None and not table.refusal:
                table = replace(table, counting="key" if index.people else "rows", person=index.person or "")
        self.entries[name] = replace(entry, table=table, index=index)

    def _check_corrections(self, table: ProtectedTable, target: str) -> None:
        policy, said = self._policy, self.expected.block
        # A remembered class may be for a column that a later cell adds.
        remembered = {*said.get("columns", {}).get(target, ()), said.get("person", {}).get(target), EACH_ROW}
        classed = [*policy.columns.get(target, ()), *policy.raw.get(target, ())]
        for column in {*classed, policy.person.get(target, EACH_ROW)} - remembered - table.columns.keys():
            close = difflib.get_close_matches(column, table.columns, 1)
            guess = f" Did you mean `{close[0]}`?" if close else ""
            raise AgentError(f"`{table.name}` has no column `{column}`.{guess}")
        if classed and all(name in table.exempt or cls == "open" for name, cls in table.columns.items()):
            raise AgentError(f"That would leave no column of `{table.name}` protected.")

    def _terms(self, target: str) -> Hashable:
        policy = self._policy
        own = (policy.columns.get(target), policy.raw.get(target), policy.person.get(target))
        return policy.k, policy.strict, target, repr(own)

    def _rebuild(self) -> None:
        policy, indexes = self._policy, tuple(entry.index for entry in self.entries.values() if entry.index)
        if self._built_from != (made_of := (indexes, policy.patterns, policy.scanners, self.figures)):
            patterns = [pattern for _, pattern in policy.patterns]
            self.scanner = Scanner(indexes, patterns, policy.scanners, self.figures)
            self._built_from = made_of


def of_table(source: str, table: Table) -> ProtectedTable:
    columns = {column.name: kind_of_type(column.type) for column in table.columns}
    own = of_schema(f"{source}.{table.label}", columns)
    if own.person or not table.is_view:
        return own
    refusal = (
        f"The view {table.label} has no column that says whose each row is. Ask of the tables behind it."
    )
    return replace(own, counting="lost", refusal=refusal)


def shape_of(table: Table) -> Shape:
    return Shape.of_table(table.parts[-1], (each.name for each in table.columns))


def is_named(table: Table, name: str) -> bool:
    """With no name, every table is."""
    parts = name.lower().split(".")
    return not name or [part.lower() for part in table.parts[-len(parts) :]] == parts


def _catalog(source: str, namespace: Namespace) -> list[Table]:
    from sqlglot import exp

    from ..sql.engine import engine_errors
    from ..sql.sources import named_source
    from ..sql.stopping import Cancellation

    def filled(table: Table) -> Table:
        with suppress(ToolError):
            return engine.find([exp.to_identifier(part, quoted=True) for part in table.parts]) or table
        return table

    with engine_errors(), named_source(source, namespace).open(Cancellation()) as engine:
        return [table if table.columns else filled(table) for table in engine.catalog()]


def _tables_in(variable: str, value: Any) -> list[tuple[str, Any]]:
    return [(variable, value)] if is_lazy(value) else list(frames_in(variable, value))


def _rows(frame: Any) -> int | None:
    return None if is_lazy(frame) else len(frame)


def _shape(frame: Any) -> Shape:
    return Shape.of(_rows(frame) or 0, kinds(frame))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, AgentError) and not isinstance(error, ToolError):
            raise
        # Only the type, since the message may quote a value.
        raise AgentError(
            f"The Shield could not index `{name}` ({type(error).__name__}), so nothing is sent. "
            "Convert its unusual columns to text, or delete it."
        ) from None
