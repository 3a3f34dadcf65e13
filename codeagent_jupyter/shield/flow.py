"""Where each variable's value may have come from, going by all the code that the kernel has run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ..workspace.inspection import is_frame, is_scalar, shape
from ..workspace.snapshot import SnapshotBudget, ValueReader, take
from ..workspace.source import named
from ..workspace.variables import Undone, user_variables
from .frames import is_lazy, shared
from .rerun.steps import Rerun, Step
from .rerun.values import Terms
from .statements import BUILTINS, Statement, statements

# Stands for all that code may have reached, where that cannot be shown.
UNKNOWN = "?"
# A larger variable is not compared, and so cannot be shown to be as it was.
MOST_BYTES = 256_000_000
MOST_ITEMS = 1_000_000
MAKES_NAMES = re.compile(r"\bexec\(|\b(?:globals|locals|vars)\(\)")

_SETS_ANY_NAME = re.compile(rf"%(?:run|store)\b|{MAKES_NAMES.pattern}")
_WORD = re.compile(r"[^\W\d]\w*")
_LONGEST_TEXT = 500


@dataclass(frozen=True)
class Origin:
    """Of a variable. Both sets hold variables, absolute paths and UNKNOWN."""

    sources: frozenset[str] = frozenset({UNKNOWN})
    """What it was made from."""
    contacts: frozenset[str] = frozenset({UNKNOWN})
    """All that may be in it: its sources, and whatever code had in hand that could have changed it."""
    by_model: bool = False
    repeats_rows: bool = False
    defers: bool = False

    def __or__(self, other: Origin) -> Origin:
        return Origin(
            self.sources | other.sources,
            self.contacts | other.contacts,
            self.by_model or other.by_model,
            self.repeats_rows or other.repeats_rows,
            self.defers or other.defers,
        )


NOTHING = Origin(frozenset(), frozenset())


@dataclass
class Run:
    """One cell or call. `contacts` is all that it may have reached."""

    code: str
    by_model: bool
    statements: list[Statement]
    completed: bool = False
    steps: list[Step] = field(default_factory=list)
    open_before: dict[str, tuple[Origin, bytes | None]] = field(default_factory=dict)
    """The variables in its reach that were shown to be open, each with its digest."""
    outlines: dict[str, object] = field(default_factory=dict)
    """Of every variable as it began."""
    contacts: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    touched: set[str] = field(default_factory=set)
    writes: dict[str, None] = field(default_factory=dict)
    pending: dict[str, tuple[Origin, Origin]] = field(default_factory=dict)
    """What holds of a protected variable that it assigns: for now, and once it has completed."""
    stopped_at: float = 0
    """The line at which it failed, or infinity if it did not, where `completed` does not say."""

    def has_run(self, statement: Statement) -> bool:
        return self.completed or getattr(statement.node, "end_lineno", 0) < self.stopped_at


class Flow:
    """For one namespace. A variable that no known code made has the origin UNKNOWN.

    `is_closed` says whether a variable or path is protected in its own right. `words` has the names and
    texts in the code, which are therefore not values that the data gave.
    """

    def __init__(self, namespace: Mapping[str, Any], is_closed: Callable[[str], bool], terms: Terms) -> None:
        self.namespace = namespace
        self.words: set[str] = set()
        self.files: dict[str, set[str]] = {}
        """By a file's name, the contacts of earlier cells that named it, and so may have written it."""
        self.paths: set[Path] = set()
        """The files that the code named."""
        self._is_closed = is_closed
        self._origins: dict[str, Origin] = {}
        self._digests: dict[str, bytes | None] = {}
        self._imports: dict[str, str] = {}
        self.rerun = Rerun(namespace, terms)
        self._met: dict[str, int] = {}
        self._registered: set[str] = set()
        self._recalled: set[str] = set()
        self._loaded_earlier: set[str] = set()

    def origin(self, name: str) -> Origin:
        return self._origins.get(name, Origin())

    def is_open(self, name: str) -> bool:
        """Whether the variable is shown to hold nothing protected. It reads the variable."""
        if self.reaches(self._read(name).contacts):
            return False
        if (digest := self._digest(name)) is None or digest != self._digests.setdefault(name, digest):
            self._touch(name, {UNKNOWN})
            return False
        return True

    def reaches(self, contacts: Collection[str]) -> bool:
        return UNKNOWN in contacts or any(map(self._is_closed, contacts))

    def declare_open(self, name: str) -> None:
        self._origins[name], self._digests[name] = NOTHING, self._digest(name)

    def recall(self, ran: Iterable[tuple[str, bool]]) -> None:
        """Follow the code that ran before anything was protected, given whether each is a cell. Any of it may
        have failed half way, and undo may bring back what the model's calls replaced."""
        for code, is_cell in ran:
            read = list(statements(code, self._imports))
            kept = read if is_cell else [replace(each, replaces=frozenset()) for each in read]
            self._follow(Run(code, False, kept), live=False)
            self.rerun.recall(read, self._imports)
            for name in self._origins if _SETS_ANY_NAME.search(code) else ():
                self._touch(name, {UNKNOWN})
        self._recalled = set(self._origins)
        frames = {name for name in self._origins if is_frame(self.namespace.get(name))}
        self._loaded_earlier = {
            name
            for name in frames
            if frames.isdisjoint(self.origin(name).sources - {name}) and not self._read_written(name)
        }

    def register(self, name: str, frame: Any, *, asked: bool, had: Callable[[str], bool] | None) -> None:
        """A frame is data if the user asks, or has loaded it. What code has added since it was first
        registered is not. In a later kernel, `had` says which columns it had then."""
        variable = name.partition("#")[0]
        origin, is_renewed = self.origin(variable), name in self._registered
        self._registered.add(name)
        is_changed = variable in origin.sources and not asked
        if asked or not (origin.by_model or self._read_written(variable) or (is_changed and is_renewed)):
            self.rerun.accept(name, frame, had if is_changed else None)

    def checkpoint(self) -> Callable[[Undone], None]:
        """Gives the function to call once undo has gone back to now. A variable that it brings back would
        otherwise pass for what replaced it, or for data that no code made."""
        self._meet()
        origins, digests, restored = dict(self._origins), dict(self._digests), self.rerun.checkpoint()

        def follow(undone: Undone) -> None:
            for name in self.namespace.keys() & {*undone.restored, *undone.unverified}:
                doubt = self.origin(name) if name in undone.unverified else NOTHING
                self._origins[name] = origins.get(name, Origin()) | doubt
                self._digests[name] = digests.get(name)
                restored(name)

        return follow

    def cleared(self, variable: str, column: str) -> Iterator[Any]:
        self._meet()
        return self.rerun.frames(variable, column)

    def _meet(self) -> None:
        """A frame is data too if no known code made it, or the user loaded it before the Shield was on."""
        for name in self._met.keys() - self.namespace.keys() - self._registered:
            del self._met[name], self.rerun.accepted[name]
        for name, value in user_variables(self.namespace, private=True).items():
            is_known = name in self._origins or name in self._recalled
            is_new = not is_known and self._met.get(name) != id(value)
            is_data = (is_new or name in self._loaded_earlier) and name not in self._registered
            if is_data and (is_frame(value) or is_lazy(value)):
                self._met[name] = id(value)
                self.rerun.accept(name, shared(value), lambda _: True)
        self._loaded_earlier.clear()

    def _read_written(self, name: str) -> bool:
        paths = filter(os.path.isabs, self.origin(name).sources)
        return any(map(self.rerun.terms.is_written, paths))

    def settle(self) -> None:
        """Note what the variables that look open hold now, so that any later change is seen."""
        for name in (self._origins.keys() & self.namespace.keys()) - self._digests.keys():
            self.is_open(name)

    def begin(self, code: str, *, by_model: bool) -> Run:
        """Before the code runs. Until `end`, it is taken to change all that it can."""
        for name, value in list(self.namespace.items()):
            if type(value) is ModuleType:
                self._imports[name] = str(vars(value).get("__name__"))
            elif name in self._imports and not callable(value):
                del self._imports[name]
        for name in self._origins.keys() - self.namespace.keys():
            del self._origins[name]
            self._digests.pop(name, None)
        self._meet()
        run = Run(code, by_model, list(statements(code, self._imports)), outlines=self._outlines())
        run.steps = self.rerun.follow(run.statements, self._imports, run.has_run)
        held = named(code, self.namespace) & self._origins.keys()
        for name in held.union(*(self._origins[name].sources for name in held)) & self.namespace.keys():
            if self.is_open(name):
                run.open_before[name] = self._origins[name], self._digests[name]
        self._follow(run, live=True)
        for name in run.writes.keys() & run.outlines.keys() - run.open_before.keys():
            completed = self._origins[name]
            self._touch(name, {UNKNOWN})
            run.pending[name] = self._origins[name], completed
        return run

    def end(self, run: Run) -> None:
        reached = self.reaches(run.contacts)
        for name, (for_now, after) in run.pending.items():
            if run.completed and self._origins.get(name) is for_now:
                self._origins[name] = after
        outlines = self._outlines()
        renewed = {name for name, outline in outlines.items() if outline != run.outlines.get(name)}
        self.rerun.note_loads(run.steps, renewed, by_model=run.by_model)
        run.steps = []  # They may hold frames, and the run lasts as long as any one of them.
        for name in run.touched | run.writes.keys():
            origin, digest = run.open_before.get(name, (None, None))
            if origin and name not in run.writes and self._digest(name) == digest:
                self._origins[name] = origin
            elif reached and (run.by_model or name not in run.writes):
                self._touch(name, run.contacts)
            elif origin or name in run.writes:
                self._digests.pop(name, None)
        # What no statement spelt out, as by `exec` or a function that adds a column.
        unseen = Origin(frozenset({UNKNOWN, *run.sources}), by_model=run.by_model)
        for name in renewed - run.writes.keys() if reached else ():
            self._origins[name] = self.origin(name) | unseen
        self.settle()

    def _follow(self, run: Run, *, live: bool) -> None:
        for statement in run.statements:
            made, within = self._reach(statement, run, live)
            run.contacts |= made.contacts
            run.sources |= made.sources
            # What it changes in place may be part of what that was made from.
            for name in within.union(*(self.origin(name).sources for name in within)) & self._origins.keys():
                if name not in statement.replaces:
                    self._touch(name, made.contacts)
                    run.touched.add(name)
            for name in statement.writes:
                old = self._origins.get(name, Origin() if live and name in self.namespace else NOTHING)
                if name in statement.replaces:
                    old = replace(NOTHING, contacts=frozenset() if live else old.contacts)
                self._origins[name] = old | replace(made, defers=made.defers or statement.defers)
                run.writes[name] = None

    def _reach(self, statement: Statement, run: Run, live: bool) -> tuple[Origin, set[str]]:
        """The origin of what the statement makes, and the variables that it could change."""
        texts = {text for text in statement.texts if len(text) < _LONGEST_TEXT}
        self.words.update(_WORD.findall(statement.source), texts)
        files = frozenset(os.path.realpath(text) for text in texts if os.path.isfile(text))
        self.paths.update(map(Path, files))
        own = BUILTINS | (statement.writes if statement.is_compound else frozenset())
        is_variable = self._exists if live else self._origins.__contains__
        reads = {name for name in statement.reads if name not in own or is_variable(name)}
        # Only the user chooses files: the model could choose a copy of the protected data.
        opens_known = all(not run.by_model and os.path.isfile(text) for text in statement.opens)
        made = Origin(files, files, run.by_model, statement.repeats_rows)
        if statement.is_contained and opens_known and reads <= self._origins.keys():
            within = {name for name in reads if not is_scalar(self.namespace.get(name, []))}
        else:
            # A query, a magic or a function of the user's can name variables too.
            within = reads | named(statement.source, self.namespace) - self._imports.keys()
            reads |= set(filter(self._exists, within)) - statement.writes
            made |= Origin()
        for name in reads:
            made |= self._read(name)
        for text in () if live else texts:
            self.files.setdefault(os.path.basename(text), set()).update(made.contacts)
        return made, within

    def _outlines(self) -> dict[str, object]:
        variables = user_variables(self.namespace, private=True).items()
        return {name: (id(value), is_frame(value) and shape(value)) for name, value in variables}

    def _exists(self, name: str) -> bool:
        return name in self._origins or name in self.namespace

    def _read(self, name: str) -> Origin:
        """What code gets by reading the variable now."""
        origin = self.origin(name)
        later = (self._origins[each] for each in origin.sources if origin.defers and each in self._origins)
        contacts = origin.contacts.union({name}, *(each.contacts for each in later))
        return replace(origin, sources=origin.sources | {name}, contacts=contacts)

    def _touch(self, name: str, contacts: Collection[str]) -> None:
        origin = self.origin(name)
        self._origins[name] = replace(origin, contacts=origin.contacts.union(contacts))

    def _digest(self, name: str) -> bytes | None:
        if name not in self.namespace:
            return None
        reader = ValueReader(self.namespace)
        snapshot = take([self.namespace[name]], reader, SnapshotBudget(MOST_BYTES, MOST_ITEMS))
        return snapshot.digest(reader) if snapshot and not snapshot.opaque else None
