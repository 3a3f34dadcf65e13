"""Finds how a protected variable, file or table counts its people, and which of its columns may be used."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.shield_policy import EVERYTHING, split_target
from ..sql.kinds import is_database
from ..workspace.variables import user_variables
from .coverage import TABLE_FILE, Coverage, is_same_file, place_of
from .disclosure.computed import are_classes, column_of, is_cleared, is_part
from .flow import UNKNOWN, Origin
from .frames import (
    has_repeated_index,
    is_frame,
    is_lazy,
    is_same,
    kind_of_type,
    kinds,
)
from .labels import hidden_columns
from .registry import Namespace, Registered, is_named, of_table, shape_of
from .scan import classify, is_person_id
from .tables import ProtectedTable, corrected, derived_from, of_schema

if TYPE_CHECKING:
    from ..sql.engine import Table

_UNNAMED_TABLE = "Code wrote that table. Ask of its source, or ask the user to protect its database again."
_BY_MODEL = Origin(by_model=True)


class TableLookup:
    def __init__(self, coverage: Coverage) -> None:
        self.coverage, self.registry, self.policy = coverage, coverage.registry, coverage.policy
        self._version = coverage.version
        self._tables: dict[tuple[int, str], ProtectedTable] = {}

    def protected(self, name: str | Path, table: Table | None = None) -> ProtectedTable | None:
        namespace = self.coverage.find(name) if isinstance(name, str) else None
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
            self.coverage.seen_columns.update(found.columns)
        return found

    def _variable(self, name: str, namespace: Namespace) -> ProtectedTable | None:
        value, entry, flow = namespace[name], self.registry.entries.get(name), self.coverage.flow(namespace)
        if entry and self.policy().strict:
            return entry.table
        if self.coverage.is_open(name, namespace):
            return None
        if not (is_frame(value) or is_lazy(value)):
            return self._refused(name)
        if self._version != self.coverage.version:
            self._version, self._tables = self.coverage.version, {}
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
            table = self._tables[key]
            names = {name, *(each.name for each in table.origins)} & self.registry.entries.keys()
            wholes = [flow.rerun.accepted.get(each) for each in names]

            @cache
            def is_as_registered(column: str) -> bool:
                return any(is_part(value, column, table.person, whole) for whole in wholes)

            self._tables[key] = self._computed(replace(table, is_as_registered=is_as_registered))
        return self._tables[key]

    def _computed(self, table: ProtectedTable) -> ProtectedTable:
        """A frame or a file, each column of which is unchecked until it is shown to keep to its rows."""

        def cleared(column: str) -> Iterator[Any]:
            yield from list(self.coverage.file_data.values())
            for namespace in self.coverage.namespaces():
                yield from self.coverage.flow(namespace).cleared(table.name, column)

        def is_unchecked(column: str, _: str) -> bool:
            from ..sql.engines.local import DataFiles

            if table.is_as_registered(column):
                return False
            is_predicted = any(column in flow.rerun.predictions for flow in self.coverage.flows.values())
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
        paths = [Path(each) for each in origin.sources if TABLE_FILE.search(each)]
        read = [
            p for p in paths if not (self.coverage.registers(p) or self.coverage.written.holds(p) or sources)
        ]
        origins = [of_schema(str(path), header) for path in read if (header := self.coverage.header(path))]
        self.coverage.seen_columns.update(name for each in origins for name in each.columns)
        # Of a folder or a database, or with nothing else to go by, those tables whose columns it has.
        variables = [
            each.table for each in sources if each.value() is not None or each.origin.sources - {UNKNOWN}
        ]
        others = [each.table for each in sources or entries if each.table not in variables]
        alike = [each for each in others if each.columns.keys() & own.columns.keys()]
        origins += [*variables, *(alike or ([] if variables or origins or own.person else others))]
        if keys := {each.person for each in origins} - {"", *own.columns}:
            # A join repeats a person's row, whichever columns are kept.
            origins += [each for each in (*others, *self._joined(origin, sources)) if _has_many(each, keys)]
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
            self.coverage.seen_columns.update(
                c for c in table.columns if not (c.isdigit() or scan(c, "prose").findings)
            )
        return self.named(replace(table, hidden=frozenset(table.columns)))

    def _joined(self, origin: Origin, sources: Collection[Registered]) -> Iterator[ProtectedTable]:
        """The other frames and files that it may have rows of. What code has written may come from any."""
        names = set(origin.sources) if sources else set()
        if origin.by_model and not sources:
            names = {name for each in self.coverage.namespaces() for name in user_variables(each)}
        for entry in sources:
            # The frames that were read from its files speak for them.
            is_loaded = any(map(self.coverage.find, origin.sources & {entry.variable, *entry.origin.sources}))
            names -= {str(place_of(entry)), *filter(os.path.isabs, entry.origin.sources if is_loaded else ())}
        for name in sorted(names - self.registry.entries.keys()):
            if TABLE_FILE.search(name):
                yield of_schema(name, self.coverage.header(Path(name)))
            elif (namespace := self.coverage.find(name)) and is_frame(frame := namespace[name]):
                key = column_of(frame, (table := of_schema(name, kinds(frame))).person)
                if key and key.has_repeats():
                    yield table if self.coverage.may_name(name) else replace(table, name="its source")

    def named(self, table: ProtectedTable) -> ProtectedTable:
        """With only those columns hidden whose names may be values."""
        words = set().union(*(flow.words for flow in self.coverage.flows.values()))
        hidden = hidden_columns(table, self.coverage.known_names, words, self.registry, self.policy().k)
        return replace(table, hidden=hidden)

    def _leads_to(self, entry: Registered, sources: Collection[str]) -> bool:
        source = split_target(entry.target)[0]
        if os.path.isabs(source):
            return any(Path(each).is_relative_to(source) for each in sources if os.path.isabs(each))
        files = {each for each in entry.origin.sources if os.path.isabs(each)}
        return not {source, entry.variable, *files}.isdisjoint(sources)

    def _file(self, path: Path, table: Table | None) -> ProtectedTable | None:
        policy = self.policy()
        if not (self.coverage.protects_path(path) or policy.strict or not TABLE_FILE.search(path.name)):
            return None
        columns = (
            {c.name: kind_of_type(c.type) for c in table.columns} if table else self.coverage.header(path)
        )
        own = of_schema(str(path), columns)
        if self.coverage.written.holds(path):
            return (
                self._refused(str(path)) if policy.strict else self._computed(self._derived(own, _BY_MODEL))
            )
        for entry in self.registry.entries.values():
            if (
                os.path.isabs(entry.target)
                and is_same_file(place_of(entry), path)
                and columns.keys() <= entry.table.columns.keys()
            ):
                # Each of several files may have one row of a person.
                counting = "key" if entry.table.person else entry.table.counting
                return replace(entry.table, name=str(path), counting=counting, data=None)
        if self.coverage.registers(path):
            return corrected(own, policy, str(path))
        return self._refused(str(path)) if policy.strict else self._unregistered(own)

    def _in_database(self, source: str, table: Table, namespace: Namespace | None) -> ProtectedTable | None:
        policy, own = self.policy(), of_table(source, table)
        targets = [each for each in policy.protect if split_target(each)[0] == source]
        remembered = self.registry.expected.shapes
        listed = any(shape_of(table) in (remembered.get(t) or self.registry.shapes(t)) for t in targets)
        if source in self.coverage.databases.tables:
            is_written = not self.coverage.databases.tables[source].get(table.parts)
        else:
            is_written = self.coverage.written.holds_table(table.parts[-1])
        # Code may have named a schema or a catalog after a value, even for a registered table's namesake.
        data = (parts for parts, is_data in self.coverage.databases.tables.get(source, {}).items() if is_data)
        schemas = {*table.parts[:-1]}.difference(["main", "temp"], *data) if "." in table.label else ()
        if is_written and not all(map(self.coverage.is_spelt_out, schemas)):
            return ProtectedTable(own.name, {}, "none", refusal=_UNNAMED_TABLE, derived=True)
        if listed and (named := [each for each in targets if is_named(table, split_target(each)[1])]):
            for target in sorted(named):
                own = corrected(own, policy, target)
            entry = self.registry.entries.get(own.name)
            is_lost = entry and entry.table.counting == "lost" and not policy.person.keys() & set(named)
            return entry.table if entry and is_lost else _unchecked(own) if is_written else own
        if policy.strict:
            return self._refused(own.name)
        origin = Origin(frozenset({source}), by_model=True)
        is_made = not listed if targets else namespace is None and self.coverage.written.holds(Path(source))
        if is_made or is_written:
            if not (listed or self.coverage.is_spelt_out(table.parts[-1])):  # Its name may be a value.
                return ProtectedTable(own.name, {}, "none", refusal=_UNNAMED_TABLE, derived=True)
            return _unchecked(self._derived(own, origin))
        # A view may be of a protected table.
        is_apart = not (table.is_view or self.coverage.resembles(own.columns))
        is_covered = EVERYTHING in policy.protect or self.registry.unindexed
        return None if listed and is_apart and not is_covered else self._unregistered(own)

    def _unregistered(self, own: ProtectedTable) -> ProtectedTable:
        """A table of the user's own, which may hold what a registered one does."""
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


def _has_many(table: ProtectedTable, keys: Collection[str]) -> bool:
    return table.counting != "rows" and table.person in keys


def _unchecked(table: ProtectedTable) -> ProtectedTable:
    """Of a database, whose rows are not fetched, so that nothing can be shown of them."""
    return replace(table, is_unchecked=lambda *_: True)


def _real(path: str | Path) -> str:
    return os.path.realpath(os.path.expanduser(path))
