"""Computes frames again from the data, by only those steps of the code that keep to each person's rows.

A column that code made is cleared if it equals one of these. So nothing here has to foresee what the code
really did: a step that is left out or misread gives a column that differs, and that one stays unchecked.
"""

from __future__ import annotations

import os
import pkgutil
import re
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ..core.errors import ToolError
from ..workspace.source import changing_statements, named
from .disclosure.computed import is_cleared, tables_of_own_rows
from .frames import is_frame, is_lazy, kinds, shared
from .guarded import Stopped, Variables
from .rowwise import LOOKUP, PERSONAL, Member, Note, RowWise, Terms
from .statements import Statement

_READER = re.compile(r"(?:pandas|polars)\.(?:read|scan)_(?:csv|excel|feather|json|parquet|table)")
_FETCH = re.compile(
    r"\w+ = (?:\w+\.read_(?:sql|sql_query|database)\(SQL, [\w=]+(?:, parse_dates=[^()]*)?\)"
    r"|(?P<duckdb>\w+\.(?:sql|execute|query)\(SQL\)\.(?:df|fetchdf|pl)\(\)))"
)
_CALL = re.compile(r"\w+ = (?P<first>\w+)(?P<rest>[\w.]*)\([^()]*\)")
_PREDICTION = re.compile(r"(?:\w+\[')?(\w+)(?:'\])? = (?:.*\.(?:(?:fit_)?predict\([^()]*\)|labels_)|(\w+))")


@dataclass(eq=False)
class _Step:
    """A statement, or the `frame` that its variable is taken to have got."""

    statement: Statement
    imports: Mapping[str, str] = field(default_factory=dict)
    has_run: Callable[[], bool] = lambda: True
    frame: Any = None
    place: tuple[Any, ...] = ()
    """Its key, if the variable holds several."""

    @cached_property
    def uses(self) -> set[str]:
        """SQL names variables too."""
        texts = (word for text in self.statement.texts for word in re.findall(r"\w+", text))
        return {*self.statement.reads, *texts} if self.frame is None else set()


class Recomputer:
    """For one namespace. It runs nothing until `frames` gets that far, and then each statement once."""

    def __init__(self, namespace: Mapping[str, Any], terms: Terms) -> None:
        self.accepted: dict[str, Any] = {}
        """The frames that are taken as data."""
        self.predictions: set[str] = set()
        """The variables and columns that were last given a model's predictions."""
        self.terms, self._namespace, self._k = terms, namespace, terms.k()
        self._rules = RowWise(terms, self._load)
        self._variables = Variables(self._rules)
        self._earlier: list[_Step] = []
        self._steps: list[_Step] = []
        self._lock = threading.RLock()

    def recall(self, statements: Sequence[Statement], imports: Mapping[str, str]) -> None:
        """These ran before any frame was accepted. They are run on those that then are."""
        self._earlier += self._steps_of(statements, imports, lambda _: True)

    def accept(self, name: str, frame: Any, keeps: Callable[[str], bool] | None = None) -> None:
        """Whole, or only the columns that it `keeps` and that no recalled statement set."""
        own = [each for each in self._earlier if name in each.statement.writes]
        if keeps and is_frame(frame) and hasattr(frame, "columns"):
            changed = {column for each in own for column in each.statement.sets}
            kept = [column for column in frame.columns if keeps(str(column)) and column not in changed]
            own, frame = (own, frame) if len(kept) == len(frame.columns) else ([], frame[kept])
        self._earlier = [each for each in self._earlier if each not in own]
        self.accepted[name] = frame
        variable, _, at = name.partition("#")
        if at:
            holder = self._namespace[variable]
            place = list(holder)[int(at)] if isinstance(holder, dict) else int(at)
            self._steps.append(
                _Step(Statement("", writes=frozenset({variable})), frame=frame, place=(place,))
            )
        else:
            self._steps.append(_Step(Statement("", replaces=frozenset({name})), frame=frame))

    def follow(
        self,
        statements: Sequence[Statement],
        imports: Mapping[str, str],
        has_run: Callable[[Statement], bool],
    ) -> None:
        """Before they run. Steps whose results are gone are dropped, so that their data can be freed."""
        with self._lock:
            steps, self._earlier, self._steps = [*self._steps, *self._earlier], [], []
            needed = set(self._namespace)
            for step in reversed(steps):
                statement = step.statement
                if statement.replaces and needed.isdisjoint(statement.replaces | statement.writes):
                    continue
                is_sure = step.has_run() and (step.frame is not None or self._reads_file(step))
                needed = (needed - statement.replaces if is_sure else needed) | step.uses
                self._steps.append(step)
            self._steps.reverse()
            for name in self._variables.keys() - needed:
                del self._variables[name]
            self._steps += self._steps_of(statements, imports, has_run)

    def _steps_of(
        self,
        statements: Sequence[Statement],
        imports: Mapping[str, str],
        has_run: Callable[[Statement], bool],
    ) -> list[_Step]:
        for each in statements:
            found = _PREDICTION.fullmatch(each.source)
            is_prediction = found and (found[2] is None or found[2] in self.predictions)
            self.predictions -= each.replaces | each.sets
            self.predictions |= {found[1]} if found and is_prediction else set()
        known = dict(imports)
        # What only shows something need not be run, unless it calls a function of the code's own.
        acting = (
            each
            for each in statements
            if each.writes or re.match(r"(?!print|display)\w+\(|for ", each.source)
        )
        return [_Step(each, known, partial(has_run, each)) for each in acting if each.node]

    def note_loads(
        self, statements: Sequence[Statement], renewed: Collection[str], *, by_model: bool
    ) -> None:
        """Once they have run. What came from a database, or the user's own source, is not fetched again.
        It is taken as it is now, if the later statements can only have read it and set columns by name."""
        for step in self._steps[-len(statements) :]:
            name = min(step.statement.replaces, default="")
            at = next((at for at, each in enumerate(statements) if each is step.statement), None)
            if at is None or name not in renewed or not is_frame(frame := self._namespace[name]):
                continue
            if self._is_load(step, statements, by_model):
                later = [e for e in statements[at + 1 :] if name in named(e.source, self._namespace)]
                if all(_only_sets_columns(each, name) for each in later):
                    changed = {column for each in later for column in each.sets}
                    step.frame = shared(
                        frame[[c for c in frame.columns if c not in changed]] if changed else frame
                    )
                    vars(step).pop("uses", None)

    def _reads_file(self, step: _Step) -> bool:
        call = _CALL.fullmatch(step.statement.source)
        return bool(call and _READER.fullmatch(step.imports.get(call["first"], "") + call["rest"]))

    def _is_load(self, step: _Step, statements: Sequence[Statement], by_model: bool) -> bool:
        statement, is_written = step.statement, self.terms.is_written
        texts = {text for each in statements for text in each.texts}
        held = {name: value for name in statement.reads if type(value := self._namespace.get(name)) is str}
        spelt = {repr(each): each for each in statement.texts} | {n: v for n, v in held.items() if v in texts}
        for text, sql in spelt.items():
            if fetch := _FETCH.fullmatch(statement.source.replace(f"({text}", "(SQL")):
                # DuckDB finds a variable by its name.
                names = {*self._namespace, *(n for each in statements for n in each.writes)}
                with suppress(ValueError):
                    tables = tables_of_own_rows(sql, self.terms.is_key)
                    return not (any(map(is_written, tables)) or (fetch["duckdb"] and tables & names))
                return False
        if by_model or statement.reads or self._reads_file(step) or not _CALL.fullmatch(statement.source):
            return False
        return not any(is_written(os.path.realpath(text)) for text in statement.texts)

    def frames(self, first: str) -> Iterator[Any]:
        """Those whose columns are known to keep to each person's rows, the cheapest to find first."""
        from ..sql.stopping import Cancellation

        yield from list(self.accepted.values())
        variables = self._variables
        stop = partial(setattr, variables, "is_stopped", True)
        with self._lock, warnings.catch_warnings(action="ignore"), Cancellation.current().by(stop):
            self.follow([], {}, bool)
            variables.is_stopped = False
            if self._k < (k := self.terms.k()):
                # Its figures were judged by the old k.
                variables.clear()
                variables.update({name: self._whole(shared(each)) for name, each in self.accepted.items()})
            self._k = k
            while self._steps:
                try:
                    self._take(self._steps.pop(0))
                except Stopped:
                    raise ToolError("The query was stopped.") from None
            found = sorted(variables.items(), key=lambda each: each[0] != first)
        yield from (value for _, value in found if is_frame(value) or is_lazy(value))

    def _take(self, step: _Step) -> None:
        if step.place:
            with suppress(Exception):  # Code may have put something else there.
                holder = self._variables.setdefault(min(step.statement.writes), {})
                self._rules.store(holder, step.place[0], self._whole(shared(step.frame)))
        elif step.frame is not None:
            self._variables[min(step.statement.replaces)] = self._whole(shared(step.frame))
        elif step.has_run() and step.statement.node:
            self._variables.run(step.statement.node, step.imports)

    def _whole(self, frame: Any) -> Any:
        if is_personal := self.terms.is_personal(kinds(frame)):
            self._rules.add_whole(frame)
        return self._rules.noted(frame, Note(PERSONAL if is_personal else LOOKUP))

    def _load(self, member: Member, arguments: Any, keywords: dict[str, Any]) -> Any:
        """A local file, or DuckDB's answer from the frames here."""
        from ..sql.engines.duck import confined, lock

        rules = self._rules
        if (note := rules.note(arguments, keywords)).level or note.parts:
            raise ValueError
        if re.fullmatch(r"duckdb\.(?:sql|query|execute)", member.name) and len(arguments) == 1:
            with confined() as connection:
                lock(connection)
                for name in tables_of_own_rows(arguments[0], self.terms.is_key):
                    connection.register(name, self._variables[name])
                return connection.sql(arguments[0]).df()
        if not (_READER.fullmatch(member.name) and os.path.isfile(arguments[0])):
            raise ValueError
        frame = pkgutil.resolve_name(member.name)(*rules.given(arguments), **rules.given(keywords))
        if not self.terms.is_written(os.path.realpath(arguments[0])):
            return self._whole(frame)
        others = [*self.accepted.values(), *filter(is_frame, self._variables.values())]
        return frame[[name for name in frame.columns if is_cleared(frame, name, rules.key_of(frame), others)]]


def _only_sets_columns(statement: Statement, name: str) -> bool:
    """Whether all that it can do to the frame is `name["column"] = ...`."""
    if not statement.is_contained or statement.defers or statement.is_compound:
        return False
    text = re.sub(rf"^{name}\['[^']*'\] = |len\({name}\)", "", statement.source)
    is_handed_on = re.search(rf"\b{name}\b(?![.\[])|\.(?:pipe|apply|i?loc\b(?!\[))|out=", text)
    return not (is_handed_on or name in dict(changing_statements(text)))
