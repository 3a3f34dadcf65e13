"""What is protected right now, and an index of every version of it that there has been."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.errors import AgentError
from ..core.shield_policy import EVERYTHING, ShieldPolicy
from .files import read_path, stamp
from .frames import frames_in, frozen, head, is_table, variables
from .lineage import (
    Classed,
    Columns,
    classed,
    corrected,
    derives,
    heritage,
    is_numeric,
    is_summary,
    loosened,
    own_names,
    resembled,
)
from .provenance import Provenance
from .scan import FrameIndex, Scanner, fingerprint, index_text
from .scan.columns import read_columns
from .sources import is_source
from .store import Protection, Shape
from .versions import covers, remainder, without

Namespaces = Sequence[Mapping[str, Any]]
# Each frame, after its variable and its own name.
Found = Sequence[tuple[str, str, Any]]

_DATABASES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".ddb")


@dataclass(frozen=True)
class Terms:
    """The part of the policy that a frame was classed and indexed under."""

    k: int
    strict: bool
    target: str
    corrections: str


@dataclass(frozen=True)
class Held:
    """One version of a frame or file. `index` is None for an aggregate, which its sources cover.

    `target` is the entry of the policy that covers it, and is empty for a derived frame. `copy` is kept
    under Strict, for the model's tools to read.
    """

    name: str
    target: str
    rows: int
    columns: Columns
    index: FrameIndex | None
    terms: Terms
    copy: Any = None
    is_whole: bool = True

    @property
    def shape(self) -> Shape:
        return Shape.of(self.rows, self.columns)


class Holdings:
    """`uncovered` says why each target that can be read here has no index. `absent` has those whose table
    is not in this kernel. `expected` is what the project remembers."""

    def __init__(self) -> None:
        self.latest: dict[str, Held] = {}
        self.uncovered: dict[str, str] = {}
        self.expected = Protection()
        self._found: set[Shape] = set()
        self._aliases: dict[str, str] = {}
        self.code = Provenance()
        self.scanner = Scanner((), ShieldPolicy.k)
        self._policy = ShieldPolicy()
        self._versions: dict[tuple[str, Hashable], Held] = {}
        self._paths: dict[str, tuple[Hashable, str]] = {}
        self._unrelated: frozenset[frozenset[str]] = frozenset()
        self._built_from: Hashable = None

    @property
    def computed(self) -> set[str]:
        return self.code.computed

    @property
    def column_names(self) -> set[str]:
        return {column for held in self.latest.values() for column in held.columns}

    @property
    def indexed(self) -> set[str]:
        """The variables and files that have an index."""
        return {name.partition("#")[0] for name, held in self.latest.items() if held.index}

    @property
    def absent(self) -> dict[str, str]:
        """Why, by target. Under `*`, these are the tables that were there when it was asked for."""
        taken, absent = {held.target for held in self._versions.values()}, {}
        for target in self._policy.protect:
            shapes = self.expected.shapes.get(target, frozenset())
            if target in self.uncovered:
                continue
            if missing := shapes - self._found:
                rows, columns = max((shape.rows, len(shape.columns)) for shape in missing)
                absent[target] = f"no dataframe here has its {rows:,} rows and {columns:,} columns"
            elif not (shapes or target in taken or target in self._paths or target == EVERYTHING):
                absent[target] = "it is not loaded"
        return absent

    @property
    def unindexed(self) -> dict[str, str]:
        """The targets whose values could not be recognised. Every frame is covered meanwhile."""
        return self.uncovered | self.absent

    def shapes(self, target: str) -> frozenset[Shape]:
        """Those of a variable's tables. Under `*`, of the tables that the others may have come from."""
        own = [held for held in self.latest.values() if held.index and held.target == target]
        if target != EVERYTHING:
            return frozenset(held.shape for held in own if not os.path.isabs(target))
        roots: list[Shape] = []
        for held in sorted(own, key=lambda held: -held.rows):
            given = len(held.shape.columns) > 1 and held.name.partition("#")[0] not in self.computed
            if given and not any(map(held.shape.resembles, roots)):
                roots.append(held.shape)
        return frozenset(roots)

    def release(self, targets: Collection[str]) -> None:
        """Let go of what the user has stopped protecting."""
        self.latest = {name: held for name, held in self.latest.items() if held.target not in targets}
        self._versions = {key: held for key, held in self._versions.items() if held.target not in targets}
        self._aliases = {name: target for name, target in self._aliases.items() if target not in targets}
        for target in targets:
            self.uncovered.pop(target, None)
            self._paths.pop(target, None)

    def ranks(self, code: str) -> bool:
        return self.code.ranks(code, {name for name, held in self.latest.items() if held.index})

    def refresh(
        self, policy: ShieldPolicy, namespaces: Namespaces, only: Collection[str] | None = None
    ) -> None:
        """Index what is new or changed, or just that of the targets in `only`. It reads user objects."""
        self._policy = policy
        found = [
            (variable, name, frame)
            for namespace in namespaces
            for variable, value in variables(namespace)
            for name, frame in frames_in(variable, value)
        ]
        named = {*policy.protect, *(policy.raw if EVERYTHING in policy.protect else ())}
        try:
            if only is None:
                self._find_renamed(found, named)
            for target in named.intersection(named if only is None else only) - {EVERYTHING}:
                self.uncovered.pop(target, None)
                if os.path.isabs(target):
                    self._take_path(target)
                else:
                    self._take_variable(target, found, namespaces)
            self.recognise()
            if only is None or EVERYTHING in only:
                unrelated = set()
                # Largest first, so that a source is indexed before what was computed from it.
                for variable, name, frame in sorted(found, key=lambda item: -len(item[2])):
                    if variable not in named and variable not in self._aliases:
                        with _indexing(name):
                            if self._is_unrelated(variable, name, frame):
                                unrelated.add(own_names(frame, [h.rows for h in self.latest.values()]))
                            else:
                                self._take_other(variable, name, frame)
                self._unrelated = frozenset(unrelated)
                self.recognise()
        finally:
            self._rebuild()

    def columns_of(self, name: str, frame: Any) -> Columns:
        """The classes for any frame, protected or not."""
        held = self.latest.get(name)
        return classed(frame, self._policy.k, held.columns if held else self._heritage(name, frame))

    def lost_people(self, name: str) -> tuple[str, str] | None:
        """The source, and its column of people, if `name` has many rows a person without saying whose."""
        part = self.latest.get(name)
        if part is None or part.index is None or part.index.people or part.target not in ("", EVERYTHING):
            return None
        derived, names = not part.target or name in self.computed, part.columns.keys()
        for whole in self.latest.values():
            if whole.index and (people := whole.index.people) and people.column not in names:
                shared = len(names & whole.columns.keys())
                if shared == len(names) or (derived and 2 * shared >= len(names)):
                    return whole.name, people.column
        return None

    def _find_renamed(self, found: Found, named: Collection[str]) -> None:
        """A remembered table that is loaded under another name is protected as it was under its own."""
        for target, shapes in self.expected.shapes.items():
            if target != EVERYTHING and target in named and (missing := shapes - self._found):
                for variable, name, frame in found:
                    with _indexing(name):
                        if variable not in named and any(map(_shape(frame).holds, missing)):
                            self._aliases.setdefault(variable, target)

    def recognise(self) -> None:
        """Note which of the expected tables are indexed."""
        if missing := {shape for each in self.expected.shapes.values() for shape in each} - self._found:
            here = [held.shape for held in self.latest.values() if held.index and held.target]
            self._found |= {shape for shape in missing if any(each.holds(shape) for each in here)}

    def _take_variable(self, target: str, found: Found, namespaces: Namespaces) -> None:
        for variable, name, frame in found:
            if variable == target or self._aliases.get(variable) == target:
                with _indexing(name):
                    self._take(name, target, frame, fingerprint(frame))
        for value in (namespace[target] for namespace in namespaces if target in namespace):
            if value is not None and not any(frames_in(target, value)):
                kind = "a lazy frame or a connection" if is_source(value) else "not a dataframe now"
                self.uncovered[target] = f"it is {kind}"

    def _take_path(self, target: str) -> None:
        state = (stamp(Path(target)), self._terms(target))
        if self._paths.get(target, (None, ""))[0] != state:
            contents, name = read_path(Path(target)), os.path.basename(target)
            with _indexing(name):
                for each, table in contents.tables.items():
                    self._take(each, target, table, fingerprint(table))
                if contents.text:
                    name += " (text)" * (name in contents.tables)
                    held = Held(name, target, 0, {}, index_text(name, contents.text), state[1])
                    self._keep(held, hash(contents.text))
            is_database = contents.problem and Path(target).is_file() and target.lower().endswith(_DATABASES)
            self._paths[target] = (state, "it is a database" if is_database else contents.problem)
        if problem := self._paths[target][1]:
            self.uncovered[target] = problem

    def _is_covered(self, variable: str) -> bool:
        # In the settings, `patients` means a folder if there is one. The variable must not go without.
        names = {os.path.basename(target) for target in self._policy.protect}
        return bool(self.unindexed or names & {EVERYTHING, variable})

    def _is_unrelated(self, variable: str, name: str, frame: Any) -> bool:
        latest = self.latest.get(name)
        if (
            self._is_covered(variable)
            or variable in self.computed
            or not is_table(frame)
            or (latest and latest.index)
        ):
            return False
        return not derives(frame, self._heritage(name, frame), self._rebuild())

    def _take_other(self, variable: str, name: str, frame: Any) -> None:
        everything = EVERYTHING in self._policy.protect
        covered, computed = self._is_covered(variable), variable in self.computed
        # A lone column is as often a mask or residuals as data, and its source covers it.
        if not is_table(frame) and (not covered or (computed and is_numeric(frame))):
            return
        latest, inherited = self.latest.get(name), self._heritage(name, frame)
        known = latest is not None and latest.index is not None
        version, terms = fingerprint(frame), self._terms(EVERYTHING if everything else "")
        if self._is_known(name, version, terms, frame):
            return
        own = latest.columns if latest and known and latest.terms == terms else {}
        columns = classed(frame, self._policy.k, {**inherited, **own})
        earlier = self._versions.get((name, version))
        sources = [held.index for held in self._versions.values() if held.index and held.name != name]
        derived = (computed or not covered) and variable not in self.code.loaded and not self.unindexed
        summary = not (earlier and earlier.index) and is_summary(
            frame, self._rebuild(), sources, self.code.written, derived=derived
        )
        index = None if summary else self._index(name, frame, version, columns)
        target = EVERYTHING if everything and not summary else ""
        self._keep(Held(name, target, len(frame), columns, index, terms, self._copy(target, frame)), version)

    def _take(self, name: str, target: str, frame: Any, version: Hashable) -> None:
        policy, terms = self._policy, self._terms(target)
        if self._is_known(name, version, terms, frame):
            return
        earlier = self.latest.get(name)
        columns = classed(frame, policy.k, earlier.columns if earlier and earlier.terms == terms else {})
        classes, raw = policy.columns.get(target, {}), policy.raw.get(target, {})
        columns = corrected(columns, classes, raw)
        if name in (target, os.path.basename(target)) and not (earlier and earlier.terms == terms):
            # A remembered class may be for a column that a later cell adds.
            remembered = self.expected.block.get("columns", {}).get(target, {}).keys() - columns.keys()
            _check_corrections(name, [each for each in (*classes, *raw) if each not in remembered], columns)
        index = self._index(name, frame, version, columns)
        self._keep(Held(name, target, len(frame), columns, index, terms, self._copy(target, frame)), version)

    def _is_known(self, name: str, version: Hashable, terms: Terms, frame: Any) -> bool:
        held = self._versions.get((name, version))
        if held is None or held.terms != terms:
            return False
        if held.copy is None:
            held = self._versions[name, version] = replace(held, copy=self._copy(held.target, frame))
        self.latest[name] = held
        return True

    def _index(self, name: str, frame: Any, version: Hashable, columns: Columns) -> FrameIndex:
        for (_, other), held in self._versions.items():
            if held.index and other == version and held.columns == columns and held.terms.k == self._policy.k:
                return held.index
        classes = {column: each.cls for column, each in columns.items()}
        raw = {column for column, each in columns.items() if each.raw}
        return FrameIndex.build(name, frame, classes, self._policy.k, raw=raw)

    def _keep(self, held: Held, version: Hashable) -> None:
        """Earlier versions stay: their values can linger in lists, outputs and files."""
        for key, old in list(self._versions.items()):
            if old.name == held.name:
                if old.index is None or (held.index and covers(held.index, old.index)):
                    del self._versions[key]
                else:
                    self._versions[key] = replace(old, copy=None)
        self.latest[held.name] = self._versions[held.name, version] = held
        own = {key: each for key, each in self._versions.items() if key[0] == held.name and each.index}
        # The first and the last two stay whole, so that memory does not grow with each change.
        for key in [key for key, each in own.items() if each.is_whole][1:-2]:
            old = self._versions.pop(key)
            others = [each.index for each in self._versions.values() if each.name == old.name and each.index]
            if old.index and (index := remainder(old.index, others)):
                self._versions[old.name, object()] = replace(old, index=index, is_whole=False)

    def _copy(self, target: str, frame: Any) -> Any:
        return frozen(frame) if self._policy.strict and target else None

    def _terms(self, target: str) -> Terms:
        policy = self._policy
        own = (policy.columns.get(target), policy.raw.get(target))
        inherits = target in ("", EVERYTHING)
        return Terms(policy.k, policy.strict, target, repr((policy.columns, policy.raw) if inherits else own))

    def _heritage(self, name: str, frame: Any) -> dict[str, Classed]:
        """From the frames that it resembles, above all the named ones. Their identifiers always pass on."""
        sources = [held for held in self.latest.values() if held.target and held.name != name]
        larger = [held.columns for held in sources if held.target == EVERYTHING and held.rows >= len(frame)]
        named = [held.columns for held in sources if held.target != EVERYTHING]
        identifiers = {n: c for n, c in heritage(named).items() if c.is_secret}
        return heritage(resembled(frame, larger)) | identifiers | heritage(resembled(frame, named))

    def _rebuild(self) -> Scanner:
        policy, unrelated = self._policy, self._unrelated
        parts = tuple(dict.fromkeys((h.index, self._freed(h)) for h in self._versions.values() if h.index))
        if self._built_from != (made_of := (parts, policy.k, policy.patterns, policy.scanners, unrelated)):
            indexes = [without(index, freed) if freed else index for index, freed in parts]
            patterns = [pattern for _, pattern in policy.patterns]
            self.scanner = Scanner(indexes, policy.k, patterns, policy.scanners, unrelated)
            self._built_from = made_of
        return self.scanner

    def _freed(self, held: Held) -> frozenset[str]:
        freed: frozenset[str] = frozenset()
        for source in self.latest.values():
            corrections = [
                *self._policy.columns.get(source.target, ()),
                *self._policy.raw.get(source.target, ()),
            ]
            if corrections and held.target in (source.target, EVERYTHING, ""):
                freed |= loosened(held.columns, source.columns, corrections)
        return freed


def _shape(frame: Any) -> Shape:
    return Shape.of(len(frame), (column.name for column in read_columns(head(frame, 1))))


def _check_corrections(name: str, corrections: list[str], columns: Columns) -> None:
    for column in corrections:
        if column not in columns:
            guess = "".join(f" Did you mean `{c}`?" for c in difflib.get_close_matches(column, columns, 1))
            raise AgentError(f"`{name}` has no column `{column}` for the Shield to class.{guess}")
    if corrections and all(column.raw or column.cls == "open" for column in columns.values()):
        raise AgentError(f"That would leave no column of `{name}` protected.")


@contextmanager
def _indexing(name: str) -> Iterator[None]:
    try:
        yield
    except AgentError:
        raise
    except Exception as error:
        # Only the type, since the message may quote a value.
        raise AgentError(
            f"The Shield could not index `{name}` ({type(error).__name__}), so nothing is sent. "
            "Convert its unusual columns to text, or delete it."
        ) from None
