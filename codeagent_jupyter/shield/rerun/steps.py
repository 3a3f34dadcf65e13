"""Keeps the statements that have run, and computes frames again from the data when a query needs them.

A column that code made is cleared if it equals one of these. So nothing here has to foresee what the code
really did: a step that is left out or misread gives a column that differs, and that one stays unchecked.
"""

from __future__ import annotations

import ast
import copy
import os
import pkgutil
import re
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ...core.errors import ToolError
from ...workspace.source import named
from ..disclosure.computed import is_cleared
from ..frames import is_frame, kinds, shared
from ..statements import Statement, statements
from .interpreter import Interpreter, Stopped
from .listed import LIBRARIES, READERS
from .loads import fetched_tables, is_own_source, reads_file, spares_other_columns, tables_of_own_rows
from .values import LOOKUP, PERSONAL, Note, Terms, is_lazy, is_pandas, is_table, leaves, require


@dataclass(eq=False)
class Step:
    """A statement, or the `frame` that its variable is taken to have got."""

    statement: Statement
    imports: Mapping[str, str] = field(default_factory=dict)
    has_run: Callable[[], bool] = lambda: True
    frame: Any = None
    place: tuple[Any, ...] = ()
    """The frame's key, if the variable holds several."""
    tables: Collection[str] = ()
    """Those of a database that the frame was fetched from."""
    earlier_value: Callable[[], Any] | None = None
    """Computes what undo has put back in its variable."""

    @property
    def uses(self) -> set[str]:
        """The variables and columns that it may read."""
        return self._words if self.frame is None else set()

    @cached_property
    def _words(self) -> set[str]:
        node = self.statement.node
        nodes = ast.walk(node.value if self.column and isinstance(node, ast.Assign) else node) if node else ()
        texts = {str(getattr(each, "attr", getattr(each, "value", ""))) for each in nodes if _is_word(each)}
        return {*self.statement.reads, *texts, *re.findall(r"\w+", " ".join(texts))}

    @cached_property
    def column(self) -> str:
        """The x of `df["x"] = ...`."""
        match self.statement.node:
            case ast.Assign([ast.Subscript(ast.Name(), ast.Constant(str(name)))]):
                return name
        return ""


class Rerun:
    """For one namespace. It runs nothing until `frames` gets that far."""

    def __init__(self, namespace: Mapping[str, Any], terms: Terms) -> None:
        self.accepted: dict[str, Any] = {}
        """The frames that are taken as data."""
        self.predictions: set[str] = set()
        """The variables and columns that were last given a model's predictions."""
        self.terms, self._namespace, self._k = terms, namespace, terms.k()
        self._variables = Interpreter(terms, self._load)
        self._notes = self._variables.operations.notes
        self._earlier: list[Step] = []
        self._steps: list[Step] = []
        self._tried: dict[tuple[Step, ...], Any] = {}
        self._lock = threading.RLock()

    # Keeping the steps.

    def recall(self, cell: Sequence[Statement], imports: Mapping[str, str]) -> None:
        """It ran before any frame was accepted. It is run on those that then are."""
        self._earlier += filter(_acts, self._steps_of(cell, imports, lambda _: True))

    def accept(self, name: str, frame: Any, keeps: Callable[[str], bool] | None = None) -> None:
        """Whole, or only the columns that it `keeps` and that no known statement set."""
        variable, _, at = name.partition("#")
        own = {each for each in (*self._earlier, *self._steps) if name in each.statement.writes}
        is_whole = True
        if keeps and is_frame(frame) and hasattr(frame, "columns"):
            changed = {column for each in own for column in each.statement.sets}
            kept = [column for column in frame.columns if keeps(str(column)) and column not in changed]
            frame = frame if (is_whole := len(kept) == len(frame.columns)) else frame[kept]
        if is_whole:
            self._earlier = [each for each in self._earlier if each not in own]
        self.accepted[name] = frame
        step = Step(Statement("", replaces=frozenset({name})), frame=frame)
        if at:
            holder = self._namespace[variable]
            place = list(holder)[int(at)] if isinstance(holder, dict) else int(at)
            step = Step(Statement("", writes=frozenset({variable})), frame=frame, place=(place,))
        # The steps that made its other columns must follow it.
        later = (index for index, each in enumerate(self._steps) if each in own and not is_whole)
        if is_frame(frame) or not keeps:  # An unknown lazy frame could run anything.
            self._steps.insert(next(later, len(self._steps)), step)

    def follow(
        self, cell: Sequence[Statement], imports: Mapping[str, str], has_run: Callable[[Statement], bool]
    ) -> list[Step]:
        """Before it runs."""
        # A rerun that was stopped may still be inside a library, and will take no further step.
        if self._lock.acquire(blocking=not self._variables.is_stopped):
            try:
                self._tried.clear()
                self._prune()
            finally:
                self._lock.release()
        steps = self._steps_of(cell, imports, has_run)
        self._steps += filter(_acts, steps)
        return steps

    def checkpoint(self) -> Callable[[str], None]:
        """Gives the function to call once undo has made a variable as it is now."""
        steps, variables, k = [*self._steps, *self._earlier], self._copies(self._variables), self._k

        def restored(name: str) -> None:
            def value() -> Any:
                return self._try(steps, name, variables if k >= self.terms.k() else {})

            self._steps.append(Step(Statement("", replaces=frozenset({name})), earlier_value=value))

        return restored

    def _prune(self) -> None:
        """Steps whose results are gone are dropped, so that their data can be freed."""
        kept, needed = [], set(self._namespace)
        for step in reversed([*self._steps, *self._earlier]):
            statement = step.statement
            if not statement.replaces or not needed.isdisjoint(statement.replaces | statement.writes):
                is_load = step.frame is not None or reads_file(statement, step.imports)
                if step.has_run() and (is_load or step.earlier_value):
                    needed -= statement.replaces
                needed |= step.uses
                kept.append(step)
        self._steps, self._earlier = kept[::-1], []
        for name in self._variables.keys() - needed:
            del self._variables[name]

    def _steps_of(
        self, cell: Sequence[Statement], imports: Mapping[str, str], has_run: Callable[[Statement], bool]
    ) -> list[Step]:
        known = dict(imports)
        steps = [
            Step(each, known, partial(has_run, outer)) for outer in cell for each in _inside(outer, known)
        ]
        for step in steps:
            match getattr(step.statement.node, "value", None):
                case ast.Call(ast.Attribute(attr="predict" | "fit_predict")) | ast.Attribute(attr="labels_"):
                    is_prediction = True
                case other:
                    is_prediction = isinstance(other, ast.Name) and other.id in self.predictions
            self.predictions -= step.statement.replaces | step.statement.sets
            self.predictions |= ({step.column} - {""} or step.statement.replaces) if is_prediction else set()
        return steps

    def note_loads(self, steps: Sequence[Step], renewed: Collection[str], *, by_model: bool) -> None:
        """Once a cell has run. What came from a database, or the user's own source, is not fetched again.
        It is taken as it is now, less the columns that the later statements set."""
        cell, namespace = [each.statement for each in steps], self._namespace
        spelt = {text for each in cell for text in each.texts}
        # Databases are compared between cells, which misses a change that is undone by the end of one.
        may_have_written = False
        for at, (step, statement) in enumerate(zip(steps, cell, strict=True)):
            name = min(statement.replaces, default="")
            texts = {n: v for n in statement.reads if type(v := namespace.get(n)) is str and v in spelt}
            variables = {*namespace, *(n for each in cell for n in each.writes)}
            read = map(namespace.get, statement.reads if by_model else ())
            is_plain = all(is_frame(each) or type(each) in (str, int, float, list, dict) for each in read)
            if is_plain and name not in renewed:
                continue
            tables = fetched_tables(statement, texts, variables, self.terms)
            may_have_written |= not (is_plain or tables)
            if name not in renewed or not is_frame(frame := namespace[name]):
                continue
            if tables is None:
                is_load = not (by_model or reads_file(statement, step.imports))
                is_load = is_load and is_own_source(statement, self.terms)
            else:
                was_written = any(self.terms.is_written(each.rpartition(".")[2]) for each in tables)
                is_load, step.tables = bool(tables) and not (may_have_written or was_written), tables
            later = [each for each in cell[at + 1 :] if is_load and name in named(each.source, namespace)]
            if is_load and all(spares_other_columns(each, name) for each in later):
                changed = {column for each in later for column in each.sets}
                kept = frame[[each for each in frame.columns if each not in changed]] if changed else frame
                step.frame = shared(kept)

    def drop_written_loads(self) -> None:
        """Once the databases have been compared, which is not until after the cell that fetched a frame."""
        for step in self._steps:
            if any(map(self.terms.is_written, step.tables)):
                step.frame = None
            step.tables = ()

    # Running them.

    def frames(self, variable: str, column: str) -> Iterator[Any]:
        """Those whose columns are known to keep to each person's rows, the cheapest to find first."""
        yield from list(self.accepted.values())
        with self._running():
            steps = self._leading_to(variable, column)
            if steps not in self._tried and 2 * len(steps) < len(self._steps):
                self._tried[steps] = self._try(steps, variable, self._variables)
            tried = self._tried.get(steps)
        yield from filter(_is_data, [tried])
        with self._running():
            self._tried.clear()
            while self._steps:
                self._take(self._steps[0])
                del self._steps[0]
            found = sorted(self._variables.items(), key=lambda each: each[0] != variable)
        yield from (value for _, value in found if _is_data(value))

    @contextmanager
    def _running(self) -> Iterator[None]:
        from ...sql.stopping import Cancellation

        variables = self._variables
        stop = partial(setattr, variables, "is_stopped", True)
        with self._lock, warnings.catch_warnings(action="ignore"), Cancellation.current().by(stop):
            variables.is_stopped = False
            self._prune()
            if self._k < self.terms.k():
                # Its figures were judged by the old k.
                variables.clear()
                self._tried.clear()
                for name, frame in self.accepted.items():
                    self._take(Step(Statement("", replaces=frozenset({name})), frame=frame))
            self._k = self.terms.k()
            try:
                yield
            except Stopped:
                raise ToolError("The query was stopped.") from None

    def _leading_to(self, variable: str, column: str) -> tuple[Step, ...]:
        """The steps that a column seems to need. If they do not reproduce it, all are run."""
        steps, needed = [], {variable, column}
        for step in reversed(self._steps):
            made = step.statement.writes | step.statement.replaces
            if step.has_run() and needed & (made or step.uses) and (not step.column or step.column in needed):
                needed = needed - {step.column, *step.statement.replaces} | step.uses
                steps.append(step)
        return tuple(reversed(steps))

    def _try(self, steps: Iterable[Step], variable: str, start: Mapping[str, Any]) -> Any:
        """What the steps leave in a variable. All stays as it was."""
        variables, before, copies = self._variables, dict(self._variables), self._copies(start)
        try:
            variables.clear()
            variables.update(copies)
            for step in steps:
                self._take(step)
            return variables.get(variable)
        finally:
            variables.clear()
            variables.update(before)

    def _copies(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        copies = dict(variables)
        copies |= {name: self._notes.copy(each) for name, each in copies.items() if is_frame(each)}
        return copies | {name: copy.copy(each) for name, each in copies.items() if type(each) in (list, dict)}

    def _take(self, step: Step) -> None:
        with suppress(Exception):  # Code may have put something else where the frames were held.
            if step.place:
                holder = self._variables.setdefault(min(step.statement.writes), {})
                self._variables.operations.store(holder, step.place[0], self._loaded(step.frame))
            elif step.frame is not None and not step.tables:
                self._variables[min(step.statement.replaces)] = self._loaded(step.frame)
            elif step.earlier_value:
                self._variables[min(step.statement.replaces)] = step.earlier_value()
            elif step.has_run() and step.statement.node:
                self._variables.run(step.statement.node, step.imports)

    def _loaded(self, frame: Any) -> Any:
        """A copy to work on, noted as a whole table."""
        frame = _without_foreign_objects(shared(frame))
        if not self.terms.is_personal(columns := kinds(frame)):
            return self._notes.put(frame, Note(LOOKUP))
        if is_frame(frame):
            self._variables.operations.wholes[tuple(columns)] = shared(frame)
        return self._notes.put(frame, Note(PERSONAL, numbering=len(frame) if is_frame(frame) else None))

    def _load(self, function: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        """A local file, or DuckDB's answer from the frames here."""
        from ...sql.engines.duck import confined, lock
        from ...sql.stopping import Cancellation

        if function in ("duckdb.sql", "duckdb.query", "duckdb.execute") and len(arguments) == 1:
            with confined() as connection:

                def stop() -> None:
                    self._variables.is_stopped = True
                    connection.interrupt()

                lock(connection)
                for name in tables_of_own_rows(arguments[0], self.terms.is_key):
                    connection.register(name, self._variables[name])
                with Cancellation.current().by(stop):
                    return connection.sql(arguments[0]).df()
        require(READERS.fullmatch(function), "It is not listed")
        path = os.path.realpath(os.path.expanduser(arguments[0]))
        require(os.path.isfile(path) and self.terms.may_read(path), "It is no local file that may be read")
        frame = pkgutil.resolve_name(function)(path, *arguments[1:], **keywords)
        if not self.terms.is_written(path):
            return self._loaded(frame)
        key, others = self._notes.key_of(frame), [*self.accepted.values(), *self._variables.values()]
        return frame[
            [name for name in frame.columns if is_cleared(frame, name, key, filter(_is_data, others))]
        ]


def _inside(statement: Statement, imports: dict[str, str]) -> Iterator[Statement]:
    """The statements of a `with` block or of `%time`, or else itself."""
    match statement.node:
        case ast.With(body=body):
            code = ast.unparse(ast.Module(body, []))
        case ast.Expr(ast.Call(ast.Attribute(attr=how), [ast.Constant("time"), *_, ast.Constant(str(code))])):
            code = code if how.endswith("_magic") else ""
        case _:
            yield statement
            return
    yield from (each for inner in statements(code, imports) for each in _inside(inner, imports))


def _acts(step: Step) -> bool:
    """What only shows something need not be run, unless it calls a function of the code's own."""
    match step.statement.node:
        case ast.Expr(ast.Call(ast.Name(function))):
            return function not in ("print", "display")
        case node:
            return isinstance(node, ast.For) or bool(node and step.statement.writes)


def _without_foreign_objects(frame: Any) -> Any:
    """Working with an object of the user's would run their code."""

    def is_foreign(cls: type) -> bool:
        return cls.__module__.partition(".")[0] not in LIBRARIES

    if not is_pandas(frame):
        require(_is_data(frame) and not is_foreign(type(frame)), "It may be remote")
        if is_table(frame):
            return frame.drop([name for name, dtype in frame.collect_schema().items() if dtype.is_object()])
        return frame
    import pandas as pd

    def is_safe(column: Any) -> bool:
        if column.dtype != object or pd.api.types.infer_dtype(column) not in ("mixed", "mixed-integer"):
            return True
        return not any(is_foreign(type(each)) or callable(each) for each in leaves(column.tolist()))

    if frame.ndim == 1:
        require(is_safe(frame), "It holds the user's objects")
        return pd.Series(frame)
    safe = [is_safe(column) for _, column in pd.DataFrame(frame).items()]
    return pd.DataFrame(frame) if all(safe) else pd.DataFrame(frame).loc[:, safe]


def _is_data(value: Any) -> bool:
    return is_frame(value) or is_lazy(value)


def _is_word(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) or (isinstance(node, ast.Constant) and type(node.value) is str)
