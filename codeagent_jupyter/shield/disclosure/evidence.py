"""Has the engine compute a grouping's figures, and the facts about each that the rules need.

The facts come from each group's units. A unit is a person, or for a large table one of the ledger's buckets
of people, which is far cheaper and errs only towards holding back. Groups left in doubt are done by person.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from sqlglot import exp

from ...core.errors import ToolError
from ...sql.engine import Engine
from .dialects import TypeKind, as_number, as_text, joined, raw, select, type_kind, types_of
from .ledger import BUCKETS, PersonSet
from .relations import Figure, Grouping, Person, Term, flag, is_present, only_if

MAX_GROUPS = 5_000
EXACT_ROWS = 100_000

Labels: TypeAlias = tuple[str | None, ...]


@dataclass(frozen=True)
class Value:
    """`text` makes it again in SQL, and `plain` compares it in Python."""

    text: str | None = None
    plain: Any = None


@dataclass
class Series:
    """One value for each row, which is NULL where the row does not contribute."""

    node: exp.Expr
    kind: TypeKind = "number"
    is_summed: bool = False
    is_ranked: bool = False
    is_sketched: bool = False
    is_shaped: bool = False
    """Whether its range, and its most common value, are wanted."""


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
    kth_low: Value = Value()
    kth_high: Value = Value()
    sets: dict[str, PersonSet] = field(default_factory=dict)


@dataclass
class Group:
    labels: list[Value]
    rows: int
    figures: list[Value]
    facts: list[list[Facts]] = field(default_factory=list)
    """By person of the grouping, then by series. The first series has every row."""
    is_exact: bool = False

    @property
    def key(self) -> Labels:
        return tuple(label.text for label in self.labels)


class Evidence:
    """`own`, `terms` and `made` give the positions in `series` of what each figure or label rests on."""

    def __init__(self, grouping: Grouping, engine: Engine, k: int) -> None:
        self.grouping, self._engine, self._k = grouping, engine, k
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
        self.types = types_of(self._figures(), engine)
        """Of the labels, then of the figures."""
        values = self._rows({f"v{at}": each.node for at, each in enumerate(self.series)})
        for series, name in zip(self.series, types_of(values, engine), strict=True):
            series.kind = type_kind(name)

    def groups(self) -> list[Group]:
        names = [*self._labels, *(f"f{at}" for at in range(len(self.own)))]
        columns = [
            form
            for name, kind in zip(names, self.types, strict=False)
            for form in (as_text(name, self._engine.dialect), as_number(name, type_kind(kind)))
        ]
        result = self._engine.run(select([*columns, "n"], self._figures()), MAX_GROUPS)
        if result.truncated:
            raise ToolError(
                f"The Shield checks at most {MAX_GROUPS:,} groups. Use wider bands or periods, or a filter."
            )
        groups, width = [], len(self._labels)
        for *cells, rows in result.rows:
            values = list(map(Value, cells[::2], cells[1::2]))
            groups.append(Group(values[:width], rows, values[width:]))
        is_cheap = all(each.is_unique or each.row for each in self.grouping.people)
        self.gather(groups, exact=not is_cheap or sum(each.rows for each in groups) <= EXACT_ROWS)
        return groups

    def gather(self, groups: Collection[Group], *, exact: bool, only: bool = False) -> None:
        """Fill in the groups' facts. With `only`, the rows of other groups are skipped."""
        for group in groups:
            group.facts, group.is_exact = [], exact
        for person in self.grouping.people if groups else ():
            found = self._facts(person, exact, [group.key for group in groups] if only else None)
            for group in groups:
                group.facts.append(found.get(group.key) or [Facts()] * len(self.series))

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
        return self._add(only_if(figure.aggregate.condition, term.node), is_shaped=True, is_summed=is_summed)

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

    def _facts(self, person: Person, exact: bool, only: Sequence[Labels] | None) -> dict[Labels, list[Facts]]:
        engine, labels = self._engine, self._labels
        columns = {f"v{at}": each.node for at, each in enumerate(self.series)} | {"h": person.hash}
        columns |= ({"p": person.id} if exact else {}) | ({"r": person.row} if person.row else {})
        query = _Query(labels, engine.dialect, self._k, exact=exact, has_row=person.row is not None)
        for at, series in enumerate(self.series):
            query.add(at, series)
        tests = [
            f"coalesce({as_text(name, engine.dialect)}, '') IN "
            f"({', '.join({engine.literal(key[at] or '') for key in only})})"
            for at, name in enumerate(labels)
            if only
        ]
        result = engine.run(query.over(self._labelled(columns), " AND ".join(tests)), MAX_GROUPS)
        population = replace(
            person.population,
            row_hashing=person.population.row_hashing if person.row else "",
            is_exact=exact or person.is_unique,
        )
        found = {}
        for row in result.rows:
            cells = dict(zip(query.final, row[len(labels) :], strict=True))
            numbers = np.array((cells["sketch"] or "").split(), np.int64).reshape(-1, len(query.sketch) + 1)
            table = np.zeros((len(query.sketch), BUCKETS), np.int64)
            table[:, numbers[:, 0]] = numbers[:, 1:].T
            sketches = dict(zip(query.sketch, table, strict=True))
            found[row[: len(labels)]] = [
                _read(cells, at, query.sets(at, sketches, PersonSet(population, table, table)))
                for at in range(len(self.series))
            ]
        return found


class _Query:
    """Four steps: sum up each unit, rank the units, sum up each bucket, and sum up the group."""

    def __init__(self, labels: list[str], dialect: str, k: int, *, exact: bool, has_row: bool) -> None:
        self._labels, self._dialect, self._k = labels, dialect, k
        self._exact, self._has_row = exact, has_row
        self._unit: dict[str, str] = {}
        self._ranks: list[str] = []
        self._bucket: list[str] = []
        self._sets: dict[tuple[int, str], list[str]] = {}
        self.sketch: list[str] = []
        self.final = {"sketch": ""}

    def add(self, at: int, series: Series) -> None:
        is_number = series.kind not in ("text", "date")
        value = as_number(f"v{at}", series.kind)
        if series.kind == "text" and self._dialect == "postgres" and not series.is_ranked:
            value = f"CAST({value} AS TEXT)"
        rows = self._of_unit(f"count({value})" if at else "count(*)")
        self._total(f"units{at}", "sum", f"CASE WHEN {rows} > 0 THEN 1 ELSE 0 END")
        if series.is_sketched:
            self._sketch(at, "all", rows, f"{value} IS NOT NULL" if at else "")
        if is_number and at and not (series.is_ranked and not series.is_summed and not series.is_shaped):
            nonzero = self._of_unit(f"count(CASE WHEN {value} <> 0 THEN 1 END)")
            self._total(f"nonzero{at}", "sum", f"CASE WHEN {nonzero} > 0 THEN 1 ELSE 0 END")
            self._total(f"zero{at}", "sum", f"CASE WHEN {rows} > {nonzero} THEN 1 ELSE 0 END")
            if series.is_sketched:
                self._sketch(at, "nonzero", nonzero, f"{value} <> 0")
        if series.is_summed and is_number:
            size = self._of_unit(f"sum(abs(CAST({value} AS DOUBLE PRECISION)))") if at else rows
            self._total(f"total{at}", "sum", size)
            self._total(f"top_two{at}", "sum", f"CASE WHEN {self._rank(size, 'DESC')} <= 2 THEN {size} END")
        if series.is_shaped:
            low, high = self._of_unit(f"min({value})"), self._of_unit(f"max({value})")
            self._total(f"low{at}", "min", low)
            self._total(f"high{at}", "max", high)
            alike = f"count(CASE WHEN {low} = {high} THEN 1 END) OVER ({self._partition(low)})"
            self._total(f"alike{at}", "max", self._ranked(alike))
        if series.is_ranked:
            ranked = value if series.kind == "boolean" else f"v{at}"
            for end, order in (("min", "ASC"), ("max", "DESC")):
                name, own = f"{end}{at}", self._of_unit(f"{end}({ranked})")
                self._total(name, end, f"CASE WHEN {self._rank(own, order)} = {self._k} THEN {own} END")
                self.final[f"text_{name}"] = as_text(self.final[name], self._dialect)
                if series.kind == "interval":
                    self.final[name] = as_number(self.final[name], series.kind)

    def over(self, rows: exp.Select, where: str) -> exp.Select:
        labels = self._labels
        bucket = f"{'min(h)' if self._exact else 'h'} & {BUCKETS - 1}"
        measures = [f"{sql} AS {name}" for sql, name in self._unit.items()]
        units = select(
            [*labels, f"{bucket} AS b", *measures], rows, by=[*labels, "p" if self._exact else "b"]
        )
        units.set("where", exp.Where(this=raw(where)) if where else None)
        ranked = select([*labels, "b", *self._unit.values(), *self._ranks], units)
        buckets = select([*labels, "b", *self._bucket], ranked, by=[*labels, "b"])
        numbers = " || ' ' || ".join(f"CAST({name} AS TEXT)" for name in ("b", *self.sketch))
        self.final["sketch"] = joined(numbers, self._dialect)
        texts = [as_text(name, self._dialect) for name in labels]
        return select([*texts, *self.final.values()], buckets, by=labels)

    def sets(self, at: int, sketches: dict[str, Any], blank: PersonSet) -> dict[str, PersonSet]:
        arrays = {
            part: np.array([sketches[name] for name in names])
            for (series, part), names in self._sets.items()
            if series == at
        }
        return {part: replace(blank, people=both[:2], rows=both[2:]) for part, both in arrays.items()}

    def _sketch(self, at: int, part: str, rows: str, test: str) -> None:
        def summed(name: str) -> str:
            return self._of_unit(f"sum(CASE WHEN {test} THEN {name} ELSE 0 END)" if test else f"sum({name})")

        of_rows = [rows, summed("r" if self._has_row else "h")]
        of_people = [rows, summed("h")]
        if self._exact:
            of_people = [f"CASE WHEN {rows} > 0 THEN {x} ELSE 0 END" for x in (1, self._of_unit("min(h)"))]
        self._sets[at, part] = names = []
        for sql in (*of_people, *of_rows):
            names.append(name := f"s{len(self.sketch)}")
            self.sketch.append(name)
            self._bucket.append(f"coalesce(sum({sql}), 0) AS {name}")

    def _of_unit(self, sql: str) -> str:
        return self._unit.setdefault(sql, f"u{len(self._unit)}")

    def _partition(self, *more: str) -> str:
        return f"PARTITION BY {', '.join(names)}" if (names := [*self._labels, *more]) else ""

    def _rank(self, name: str, order: str) -> str:
        return self._ranked(f"row_number() OVER ({self._partition()} ORDER BY {name} {order} NULLS LAST)")

    def _ranked(self, sql: str) -> str:
        self._ranks.append(f"{sql} AS w{len(self._ranks)}")
        return f"w{len(self._ranks) - 1}"

    def _total(self, name: str, function: str, sql: str) -> None:
        self._bucket.append(f"{function}({sql}) AS {name}")
        self.final[name] = f"{function}({name})"


def _read(cells: dict[str, Any], at: int, sets: dict[str, PersonSet]) -> Facts:
    units, nonzero, zero, alike = (
        int(cells.get(f"{x}{at}") or 0) for x in ("units", "nonzero", "zero", "alike")
    )
    total, top_two = (float(cells.get(f"{name}{at}") or 0) for name in ("total", "top_two"))
    low, high = (Value(cells.get(f"text_{end}{at}"), cells.get(f"{end}{at}")) for end in ("min", "max"))
    extent = cells.get(f"low{at}"), cells.get(f"high{at}")
    return Facts(units, nonzero, zero, alike, *extent, total, top_two, low, high, sets)
