"""Runs a query on protected tables, for the figures that the rules release."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from sqlglot import exp

from ...core.errors import ToolError
from ...sql.checking import CheckedQuery
from ...sql.engine import Column, EngineError, Result, ResultTooLarge
from ...sql.kinds import is_database, kind_of
from ...sql.parsing import limited
from ...sql.querying import plan
from ...workspace.variables import Workspace, user_variables
from ..tables import ProtectedTable
from .dialects import DIALECTS, aliased, constants, raw, run
from .evidence import EXACT_ROWS, Evidence
from .identity import person_of
from .language import OURS, RANKS, check_language, with_quartiles
from .ledger import Draft, Ledger
from .registered import Test, rare_values
from .relations import Grouping, Relation, Trace
from .release import Release, marks_for, notes_on
from .rewriting import ROWS, Released, Rewriter
from .rules import Rules, Verdicts
from .stored_ledger import Loaded, StoredLedger
from .tables import Protected, file_notes, hidden, protection, resolved

if TYPE_CHECKING:
    from ...tools.query import QueryPlanner
    from ..state import Shield

T = TypeVar("T")

_LEDGERS: WeakKeyDictionary[Shield, Loaded] = WeakKeyDictionary()
_LISTED_VALUES = re.compile(r"\b(ENUM|STRUCT|UNION)\(.*\)", re.IGNORECASE | re.DOTALL)
_FAILED = (
    "The query failed on a value in the data, and the Shield withholds the engine's message. Check its casts "
    "(TRY_CAST), divisors (NULLIF) and logarithms. DescribeData shows the patterns of a text column."
)


@dataclass(frozen=True)
class PersonRows:
    """For a computation inside the kernel, and never for the model."""

    query: exp.Select
    """Not yet run. It gives the columns as `c0` and so on, and then whose each row is as `p0` and so on."""
    columns: tuple[Column, ...]
    keys: int
    """How many people a row has. There are several after a join that is not on the person key."""
    traces: tuple[Trace, ...]
    notes: tuple[str, ...]


class Checker:
    """One query, with its engine open. `protected` has those of its tables that are, by `Table.parts`."""

    def __init__(
        self,
        shield: Shield,
        query: CheckedQuery,
        protected: Protected,
        ledger: Ledger,
        variables: Collection[Any],
    ) -> None:
        self.engine, self.tree, self.tables = query.engine, query.tree, query.tables
        self.protected = protected
        self.is_made = any(table.derived for table in protected.values())
        self.file_notes = file_notes(self.engine, protected.values(), shield)
        self._shield, self._query, self._k = shield, query, shield.policy.k
        self._ledger, files = ledger, list(shield.coverage.file_data.values())
        self._people = {
            parts: person_of(self.tables[parts], table, self.engine.dialect, files, variables)
            for parts, table in protected.items()
        }
        self._notes: list[str] = []
        self._verdicts: list[tuple[Grouping, Verdicts, list[str]]] = []

    def release(self, limit: int, tree: exp.Expr | None = None) -> Release:
        """Of the query, or of another `tree` over its tables. Raises ToolError for what cannot be checked."""
        query = self._query if tree is None else replace(self._query, tree=tree)
        if not self.protected:
            result = query.run(limit)
            return Release(result, result, is_open=True)
        rewritten, relation, columns = self._rewritten(query)
        # Whatever the rewriter may have missed, what runs now reads no protected table.
        if any(
            tuple(part.name for part in node.parts) in self.protected
            for node in rewritten.find_all(exp.Table)
        ):
            raise ToolError(ROWS)
        notes = tuple(dict.fromkeys(self._notes))
        told = replace(run(rewritten, self.engine, limit), columns=columns, notes=self.file_notes)
        if not notes:
            return Release(told, told)
        traces = list(relation.columns.values())
        try:
            true = replace(self._true(query, limit), columns=columns)
        except (EngineError, ResultTooLarge):
            # Its failing could only be due to what was held back.
            true = told
        marks = marks_for(told, true, traces, [verdicts for _, verdicts, _ in self._verdicts], self._k)
        held = frozenset(at for at, trace in enumerate(traces) if trace.is_held)
        if (held or relation.is_partial) and query.tree.find(exp.Having, exp.Limit, *RANKS):
            notes += ("HAVING, ranks and LIMIT went by the released figures alone.",)
        return Release(told, true, marks, notes, held)

    def rows(self) -> PersonRows:
        rewritten, relation, columns = self._rewritten(self._query)
        if not relation.people:
            raise ToolError("Select the rows themselves, with no aggregate over people.")
        values = [exp.column(name, quoted=True).as_(f"c{at}") for at, name in enumerate(relation.columns)]
        people = [exp.alias_(person.id, f"p{at}") for at, person in enumerate(relation.people)]
        query, traces = exp.select(*values, *people).from_(aliased(rewritten, "t")), relation.columns.values()
        return PersonRows(query, columns, len(people), tuple(traces), tuple(dict.fromkeys(self._notes)))

    @contextmanager
    def drafting(self, *, blank: bool = False) -> Iterator[Draft]:
        """What is released meanwhile is forgotten, unless committed. A `blank` draft knows nothing else."""
        kept = self._ledger
        with kept.held():
            self._ledger = draft = Draft(Ledger() if blank else kept)
            try:
                yield draft
            finally:
                self._ledger = kept

    def _rewritten(self, query: CheckedQuery) -> tuple[exp.Expr, Relation, tuple[Column, ...]]:
        """The tree with each grouping judged and replaced, what it gives, and the query's columns."""
        check_language(query.tree)
        tree = resolved(query.tree, query, self.protected)
        # Again, since a name may have turned out to stand for a whole row.
        check_language(tree)
        columns = self._columns(query)
        self._notes, self._verdicts = [], []
        rewriter = Rewriter(query, self.protected, self._people, self._judged)
        relation = rewriter.relation(tree)
        if len(relation.columns) != len(columns):
            raise ToolError("The Shield could not follow that query's columns. Name each one, without *.")
        self._notes += rewriter.notes
        return tree, relation, columns

    def _columns(self, query: CheckedQuery) -> tuple[Column, ...]:
        """No row is read, so an error is about the query alone. Only a type may list values."""
        try:
            columns = self.engine.run(limited(query.tree.copy(), 0), 0).columns
        except EngineError as error:
            message = re.split(r"\n\s*(?:Candidate|Did you mean|HINT)", str(error))[0]
            unnamed = (hidden(query.tables[parts], table) for parts, table in self.protected.items())
            for name in set[str]().union(*unnamed):
                message = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "…", message)
            if self.engine.dialect == "sqlite" and "no such function" in message:
                message += ". For a median or a spread, load the rows into a dataframe and query that."
            raise ToolError(_LISTED_VALUES.sub(r"\1", message)) from None
        return tuple(replace(each, type=_LISTED_VALUES.sub(r"\1", each.type)) for each in columns)

    def _judged(self, grouping: Grouping) -> Released:
        every, verdicts = tuple(range(len(grouping.labels))), Verdicts()
        whole = Evidence(grouping, self.engine, self._k, rows := sum(self._sizes))
        for positions in sorted(grouping.sets or [every], key=len):
            coarser = replace(grouping, labels=[grouping.labels[at] for at in positions])
            evidence = whole if positions == every else Evidence(coarser, self.engine, self._k, rows)
            part = Rules(evidence, self._ledger, self.rare, self._sizes).apply()
            verdicts.extend(part, [positions.index(at) if at in positions else None for at in every])
        self._notes += notes_on(verdicts, [figure.name for figure in grouping.figures], self._k)
        self._verdicts.append((grouping, verdicts, whole.types))
        return self._table(grouping, verdicts, whole.types)

    def _true(self, query: CheckedQuery, limit: int) -> Result:
        """Large tables are not read again, where the one grouping's true figures are at hand."""
        if len(self._verdicts) > 1 or sum(self._sizes) <= EXACT_ROWS:
            return query.run(limit)
        [(grouping, verdicts, types)] = self._verdicts
        tree, table = resolved(query.tree, query, self.protected), Verdicts(rows=verdicts.true)
        Rewriter(query, self.protected, self._people, lambda _: self._table(grouping, table, types)).relation(
            tree
        )
        return run(tree, self.engine, limit)

    def _table(self, grouping: Grouping, verdicts: Verdicts, types: list[str]) -> Released:
        width = len(grouping.labels)
        places = [frozenset({(len(self._verdicts) - 1, at)}) for at in range(width + len(grouping.figures))]
        traces = [
            Trace(is_figure=at >= width, is_held=at - width in verdicts.held, released=place)
            for at, place in enumerate(places)
        ]
        names = [f"{OURS}c{at}" for at in range(len(traces))]
        texts = [[each.text for each in row] for row in verdicts.rows]
        table = constants(texts, dict(zip(names, types, strict=False)), self.engine)
        source = aliased(table, f"{OURS}released")
        source.meta["is_one_row"] = not width
        return Released(
            source, Relation(dict(zip(names, traces, strict=True)), is_partial=bool(verdicts.hidden))
        )

    def rare(self, column: str, values: Collection[Any], test: Test = "anywhere") -> Collection[Any]:
        origins = {each.name: each for table in self.protected.values() for each in table.origins}
        return rare_values(column, values, origins.values(), self._shield, test)

    @cached_property
    def _sizes(self) -> list[int]:
        return [self._count(parts, table) for parts, table in self.protected.items()]

    def _count(self, parts: tuple[str, ...], table: ProtectedTable) -> int:
        if table.data is not None and table.rows is not None:
            return table.rows
        # The model is never told a database table's exact size, so an estimate serves for a long one.
        if (estimate := self.tables[parts].rows or 0) > EXACT_ROWS:
            return estimate
        name = exp.to_table(self.engine.quoted(*parts), self.engine.dialect)
        return int(self.engine.run(exp.select(raw("count(*)")).from_(name), 1).rows[0][0])


async def with_checker(
    shield: Shield,
    workspace: Workspace,
    sql: str,
    source: str | None,
    use: Callable[[Checker], T],
    planner: QueryPlanner | None = None,
) -> T:
    """Call `use` on the engine's thread. With `planner`, the query must read what the gate last judged.

    An engine's message may quote a value, so none gets past here from a query of protected tables.
    """
    # Advice on a wrong name lists the others, and code can name a variable after a value.
    asked = f"{sql} {source}".lower()
    variables = {
        name: value
        for name, value in user_variables(workspace.namespace).items()
        if name.lower() in asked or shield.coverage.may_name(name)
    }
    if shield.policy.strict:
        variables = _registered(shield, variables)
    planned = plan(sql, source, variables, workspace.database_files)
    if planner and planner.judged(sql, source).source.reads != planned.source.reads:
        raise ToolError("What the query reads changed after it was allowed. Send it again.")
    database = source if source and is_database(source, variables) else None

    def checked(query: CheckedQuery) -> T:
        found = ((key, protection(shield, table, database, variables)) for key, table in query.tables.items())
        protected = {parts: table for parts, table in found if table is not None}
        for table in protected.values():
            if table.counting in ("lost", "none"):
                raise ToolError(table.refusal)
        if protected and query.engine.dialect not in DIALECTS:
            raise ToolError(
                f"The Shield cannot run its checks in {planned.source.title}, only in DuckDB, SQLite and "
                "PostgreSQL. Load the rows into a dataframe, and query that."
            )
        opened.append(protected)
        loaded, saves = _LEDGERS.setdefault(shield, Loaded()), workspace not in shield.storing_nothing
        ledger = StoredLedger(loaded, shield.store, saves=saves) if shield.store else loaded.ledger
        query = replace(query, tree=with_quartiles(query.tree))
        return use(Checker(shield, query, protected, ledger, variables.values()))

    opened: list[object] = []
    try:
        return await planned.checked(checked)
    except EngineError:
        if opened == [{}]:
            raise
        raise ToolError(
            _FAILED if opened else "The data could not be opened. Ask the user to check it."
        ) from None


def _registered(shield: Shield, variables: dict[str, Any]) -> dict[str, Any]:
    """Under Strict, each protected frame is its registered copy."""
    chosen = {}
    for name, value in variables.items():
        table = shield.protected(name) if (kind := kind_of(value)) and kind.role == "frame" else None
        chosen[name] = value if table is None or table.data is None else table.data
    return chosen
