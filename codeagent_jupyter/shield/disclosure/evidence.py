"""Has the engine compute a grouping's figures, and the facts about each that the rules need.

The facts come from each group's units. A unit is a person, or for a large table one of the ledger's buckets
of people, which is far cheaper and errs only towards holding back. Groups left in doubt are done by person.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from ...core.errors import ToolError
from ...sql.engine import Engine, ResultTooLarge
from .dialects import (
    as_number,
    as_text,
    by_bucket,
    cast,
    literal,
    prefer_hashing,
    raw,
    run,
    select,
    type_kind,
    types_of,
    value_code,
)
from .edits import Values
from .language import function_of
from .person_sets import BUCKETS, PersonSet
from .relations import Figure, Grouping, Person, Term, flag, is_present, only_if
from .summing import ADDED_UP, MERGED, FactsQuery, Series

MAX_GROUPS = 5_000
EXACT_ROWS = 100_000
# More than the rounding in a sum of a billion doubles.
_ROUNDING = 1e-6
_COUNTS = ("units", "nonzero", "zero", "alike")
_NO_HISTOGRAM = np.zeros(BUCKETS, np.int64)

Labels: TypeAlias = tuple[str | None, ...]


@dataclass(frozen=True)
class Value:
    """`text` makes it again in SQL, and `plain` compares it in Python."""

    text: str | None = None
    plain: Any = None
    reason: str = ""
    """Why it is held back, if it is."""


@dataclass(frozen=True)
class Facts:
    """About one series in one group. Counts are of units."""

    units: int = 0
    nonzero: int = 0
    zero: int = 0
    alike: int = 0
    """The most that have one value in all their rows."""
    low: Any = None
    high: Any = None
    total: float = 0
    """Of absolute values."""
    top_two: float = 0
    """Or, where units are buckets, a bound on it."""
    kth: dict[str, Value] = field(default_factory=lambda: dict.fromkeys(("min", "max"), Value()))
    """The k-th value from each end."""
    sets: dict[str, PersonSet] = field(default_factory=dict)
    common: frozenset[Any] = frozenset()
    """The lowest and highest of the values that k people, and one in k, have."""


@dataclass
class Group:
    labels: list[Value]
    rows: int
    figures: list[Value]
    facts: list[list[Facts]] = field(default_factory=list)
    """By person of the grouping, then by series. The first series has every row."""
    is_exact: bool = False
    hidden: str = ""
    """Why it is left out, if it is."""

    @property
    def key(self) -> Labels:
        return tuple(label.text for label in self.labels)


class Evidence:
    """`own`, `terms` and `made` give the positions in `series` of what each figure or label rests on."""

    def __init__(self, grouping: Grouping, engine: Engine, k: int, table_rows: int) -> None:
        self.grouping, self._engine, self.k = grouping, engine, k
        self._is_large, self._group_count = table_rows > EXACT_ROWS, 0
        self.series = [Series(exp.Literal.number(1))]
        self.own = [self._own(figure) for figure in grouping.figures]
        self.terms = [
            [(self._term(term, figure), term) for term in figure.trace.terms] for figure in grouping.figures
        ]
        self.made = [
            [(self._add(term.node, is_shaped=True), term) for term in trace.terms if term.role == "made"]
            for _, trace in grouping.labels
        ]
        self._labels = [f"l{at}" for at in range(len(grouping.labels))]
        self._values = {f"v{at}": each.node for at, each in enumerate(self.series)}
        self.types, self._series_types = types_of([self._figures(), self._rows(self._values)], engine)
        """Of the labels, then of the figures."""
        for series, name in zip(self.series, self._series_types, strict=True):
            series.kind = type_kind(name)

    def groups(self) -> list[Group]:
        people = self.grouping.people
        is_cheap = self._is_large and all(each.is_unique or each.row for each in people)
        if is_cheap:
            prefer_hashing(self._engine)
        # In DuckDB, each cell's lowest and highest value would add a third of the bare query's time.
        by_means = is_cheap and self._engine.dialect == "duckdb"
        if is_cheap and all(map(self._is_in_cells, self.grouping.figures, self.own)):
            groups = self._in_one_pass(by_means=by_means)
        else:
            figures = self._figures()
            result = self._run(select([*self._forms(figures.named_selects[:-1]), "n"], figures))
            groups = [self._group(cells, rows) for *cells, rows in result]
            self.gather(groups, exact=not is_cheap, by_means=by_means)
        self._group_count = len(groups)
        # Only an exact pass gives a set of people, and not of rows, where a person has many.
        if is_cheap and not people[0].is_unique and sum(each.rows for each in groups) <= EXACT_ROWS:
            self.gather(groups, exact=True)
        elif by_means:
            self.gather(list(filter(self._needs_range, groups)), exact=False)
        return groups

    def add_histograms(self, groups: Collection[Group]) -> None:
        """A long table with a person key is spared this second pass."""
        if self._is_large and self.grouping.people[0].population.has_key:
            return
        dialect, labels = self._engine.dialect, self._labels
        for at, series in enumerate(self.series):
            if not (series.is_sketched and series.is_shaped and series.kind == "number"):
                continue
            code = f"{value_code('v', dialect)} & {BUCKETS - 1} AS b"
            rows = select([*labels, code], self._labelled({"v": series.node}))
            counts = select([*labels, "b", "count(*) AS n"], rows, by=[*labels, "b"])
            texts = [*(as_text(name, dialect) for name in labels), by_bucket(["n"], dialect)]
            found = {row[:-1]: row[-1] for row in self._run(select(texts, counts, by=labels))}
            for key, facts in ((group.key, facts) for group in groups for facts in group.facts):
                if (every := facts[at].sets.get("all")) and every.values:
                    values = replace(every.values, histogram=_parsed(found.get(key)).astype(np.int64))
                    facts[at].sets["all"] = replace(every, values=values)

    def gather(self, groups: Collection[Group], *, exact: bool, by_means: bool = False) -> None:
        """Fill in these groups' facts. The rows of any others are skipped."""
        missing = [Facts()] * len(self.series)
        for group in groups:
            group.facts, group.is_exact = [], exact
        for person in self.grouping.people if groups else ():
            query = self._query(person, exact=exact, by_means=by_means)
            found = self._facts(person, query, self._among(groups) if len(groups) < self._group_count else [])
            for group in groups:
                group.facts.append(found[group.key][0] if group.key in found else missing)

    def sharpen(self, groups: Collection[Group], at: int, end: str) -> None:
        """Find the k-th person's value from one end of a series. It is at or beyond the k-th bucket's."""
        bounds = [group.facts[0][at].kth[end] for group in groups]
        # Python does not order text as the engine does, and in SQLite any column may have some.
        is_text = any(isinstance(bound.plain, str | bytes) for bound in bounds)
        if not groups or self.series[at].kind not in ("number", "date") or is_text:
            self.gather(groups, exact=True)
            return
        [person] = self.grouping.people
        loosest = (max if end == "min" else min)(bounds, key=lambda bound: bound.plain)
        value = cast(literal(loosest.text, self._engine), self._series_types[at])
        tests = [f"v{at} {'<=' if end == 'min' else '>='} {value}"]
        found = self._facts(person, self._query(person, exact=True), tests)
        for group in groups:
            group.facts[0][at].kth[end] = found[group.key][0][at].kth[end]

    def _needs_range(self, group: Group) -> bool:
        """Whether the cells' means leave it open that all but a few people have one value, or a flag."""
        k = self.k
        for own in (
            facts[at] for facts in group.facts for at, s in enumerate(self.series) if s.is_only_averaged
        ):
            if not own.nonzero:
                continue
            every = own.sets["all"]
            assert every.values is not None
            rows = every.rows[0]
            means = np.sort(every.values.sums[rows > 0] / rows[rows > 0])
            # Whatever the one value, the k buckets at one of the ends each have somebody with another.
            is_varied = len(means) >= 2 * k and means[-k] > means[k - 1] + _ROUNDING * abs(means[k - 1])
            if not (is_varied and np.isfinite(means).all()) or (0 < own.zero < k and own.high <= 1):
                return True
        return False

    def _is_in_cells(self, figure: Figure, own: list[int]) -> bool:
        function, kinds = function_of(figure.call).key, {self.series[at].kind for at in own}
        if function in MERGED:
            return self._engine.dialect == "duckdb" and kinds == {"number"}
        is_usable = kinds == {"number"} or (kinds == {"boolean"} and figure.aggregate.kind == "mean")
        return function in ADDED_UP and figure.aggregate.kind != "distinct" and is_usable

    def _in_one_pass(self, *, by_means: bool) -> list[Group]:
        [person] = self.grouping.people
        query = self._query(person, exact=False, by_means=by_means)
        values = [
            cast(query.figure(function_of(figure.call).key, own, self.series[own[0]]), kind)
            for figure, own, kind in zip(
                self.grouping.figures, self.own, self.types[len(self._labels) :], strict=False
            )
        ]
        forms = [*self._forms([*self._labels, *values]), query.figure("count", [0], self.series[0])]
        query.final |= {f"result{at}": sql for at, sql in enumerate(forms)}
        groups = []
        for facts, cells in self._facts(person, query, []).values():
            *results, rows = (cells[f"result{at}"] for at in range(len(forms)))
            groups.append(replace(self._group(results, int(rows or 0)), facts=[facts]))
        return groups

    def _forms(self, values: list[str]) -> list[str]:
        """The two forms of a Value for each label, and then for each figure."""
        return [
            form
            for sql, kind in zip(values, self.types, strict=False)
            for form in (as_text(sql, self._engine.dialect), as_number(sql, type_kind(kind)))
        ]

    def _group(self, forms: list[Any], rows: int) -> Group:
        values = list(map(Value, forms[::2], forms[1::2]))
        return Group(values[: len(self._labels)], rows, values[len(self._labels) :])

    def _among(self, groups: Collection[Group]) -> list[str]:
        tests = []
        for at, name in enumerate(self._labels):
            values = {cast(literal(group.key[at], self._engine), self.types[at]) for group in groups}
            tests.append(f"({name} IN ({', '.join(values)}) OR {name} IS NULL)")
        return tests

    def _run(self, query: exp.Select) -> list[tuple[Any, ...]]:
        with suppress(ResultTooLarge):
            if not (result := run(query, self._engine, MAX_GROUPS)).truncated:
                return result.rows
        raise ToolError(
            f"The Shield checks at most {MAX_GROUPS:,} groups, and fewer where a long table gives several "
            "figures. Use wider bands or periods, a filter, or fewer figures."
        )

    def _own(self, figure: Figure) -> list[int]:
        kind, arguments, condition = (each := figure.aggregate).kind, each.arguments, each.condition
        present = [is_present(argument) for argument in arguments]
        if kind in ("count", "distinct"):
            tests = [*filter(None, [condition]), *present]
            if not tests:
                return [self._add(self.series[0].node, is_summed=True, is_sketched=True)]
            return [self._add(flag(exp.and_(*tests)), is_summed=kind == "count", is_sketched=True)]
        tests = [*filter(None, [condition]), *(present if len(arguments) > 1 else ())]
        wants = {"is_summed": True, "is_shaped": True} if kind == "mean" else {"is_ranked": True}
        test = exp.and_(*tests) if tests else None
        return [self._add(only_if(test, argument), is_sketched=True, **wants) for argument in arguments]

    def _term(self, term: Term, figure: Figure) -> int:
        is_summed = term.role == "operand" and figure.aggregate.kind == "mean"
        return self._add(
            only_if(figure.aggregate.condition, term.node),
            is_shaped=True,
            is_summed=is_summed,
            is_made=term.role == "made",
            is_ranked=term.role == "made" and figure.aggregate.kind in ("min", "max", "quantile"),
        )

    def _add(self, node: exp.Expr, **wants: bool) -> int:
        nodes = [each.node for each in self.series]
        if node not in nodes:
            self.series.append(Series(node))
        at = [*nodes, node].index(node)
        vars(self.series[at]).update({name: True for name, wanted in wants.items() if wanted})
        return at

    def _rows(self, columns: dict[str, exp.Expr]) -> exp.Select:
        query = self.grouping.rows.copy()
        query.set("expressions", [exp.alias_(node.copy(), name) for name, node in columns.items()])
        return query

    def _labelled(self, columns: dict[str, exp.Expr]) -> exp.Select:
        nodes = (node for node, _ in self.grouping.labels)
        return self._rows(dict(zip(self._labels, nodes, strict=True)) | columns)

    def _figures(self) -> exp.Select:
        calls = {f"f{at}": figure.call for at, figure in enumerate(self.grouping.figures)}
        query = self._labelled(calls | {"n": raw("count(*)")})
        positions = [exp.Literal.number(at + 1) for at in range(len(self._labels))]
        query.set("group", exp.Group(expressions=positions) if positions else None)
        return query

    def _query(self, person: Person, *, exact: bool, by_means: bool = False) -> FactsQuery:
        query = FactsQuery(self._labels, self._engine.dialect, self.k, exact=exact, has_row=bool(person.row))
        for at, series in enumerate(self.series):
            query.add(at, series, by_means=by_means and series.is_only_averaged)
        if not person.is_unique and not person.has_many:
            query.add_repeats()
        return query

    def _facts(
        self, person: Person, query: FactsQuery, tests: list[str]
    ) -> dict[Labels, tuple[list[Facts], dict[str, Any]]]:
        """By group: the facts of each series, and all the query's columns."""
        columns = self._values | {"h": person.hash}
        if query.is_exact:
            columns |= {"p": person.id} | ({"r": person.row} if person.row else {})
        population = replace(
            person.population,
            row_hashing=person.population.row_hashing if person.row else "",
            is_exact=query.is_exact or person.is_unique,
        )
        found, width = {}, len(self._labels)
        for row in self._run(query.over(self._labelled(columns), " AND ".join(tests))):
            cells = dict(zip(query.final, row[width:], strict=True))
            table = np.zeros((len(query.sketch), BUCKETS), np.int64)
            numbers = np.fromstring(cells["sketch"] or "", np.int64, sep=" ").reshape(-1, len(table) + 1)
            table[:, numbers[:, 0]] = numbers[:, 1:].T
            sets: list[dict[str, PersonSet]] = [{} for _ in self.series]
            for (at, part), places in query.sets.items():
                values = None
                if part == "all" and f"sums{at}" in cells:
                    size = float(cells[f"total{at}"] or 0)
                    values = Values(_parsed(cells[f"sums{at}"]), _NO_HISTOGRAM, size)
                sets[at][part] = PersonSet(population, table[places[:3]], table[places[3:]], values)
            found[row[:width]] = [_read(cells, at, each) for at, each in enumerate(sets)], cells
        return found


def _parsed(pairs: str | None) -> NDArray[np.float64]:
    buckets, numbers = np.fromstring(pairs or "", sep=" ").reshape(-1, 2).T
    return np.bincount(buckets.astype(int), numbers, BUCKETS).astype(float)


def _read(cells: dict[str, Any], at: int, sets: dict[str, PersonSet]) -> Facts:
    units, nonzero, zero, alike = (int(cells.get(f"{name}{at}") or 0) for name in _COUNTS)
    total, top_two = (float(cells.get(f"{name}{at}") or 0) for name in ("total", "top_two"))
    kth = {end: Value(cells.get(f"text_{end}{at}"), cells.get(f"{end}{at}")) for end in ("min", "max")}
    common = frozenset(cells.get(f"common_{end}{at}") for end in ("min", "max")) - {None}
    extent = cells.get(f"low{at}"), cells.get(f"high{at}")
    return Facts(units, nonzero, zero, alike, *extent, total, top_two, kth, sets, common)
