"""What the checker knows of a table or subquery: whose each row is, and what each column is made from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from sqlglot import exp

from .language import Aggregate
from .ledger import Population


@dataclass(frozen=True)
class Term:
    """A part of a value that is checked by itself, since it could weight one person."""

    node: exp.Expr
    role: Literal["operand", "flag", "made"] = "operand"
    column: str = ""
    """With `made`: the column, of a table that code made."""


@dataclass(frozen=True)
class Trace:
    """Where a value comes from."""

    values: frozenset[str] = frozenset()
    """The protected columns that it is computed from."""
    tested: frozenset[str] = frozenset()
    """Those that only decide between values."""
    tables: frozenset[str] = frozenset()
    identifiers: frozenset[str] = frozenset()
    unchecked: frozenset[str] = frozenset()
    """The columns in it that code computed from what may be a few people's value."""
    is_key: bool = False
    """Whether it is a person key, unchanged."""
    terms: tuple[Term, ...] = ()
    is_figure: bool = False
    """Whether it is made from a released figure."""
    is_held: bool = False
    """Whether it is NULL in some row because a figure was held back."""
    released: frozenset[tuple[int, int]] = frozenset()
    """The released columns that it is made from: a grouping's number, and a position in its table."""

    @property
    def is_personal(self) -> bool:
        return bool(self.tables)

    @staticmethod
    def of(traces: Iterable[Trace]) -> Trace:
        every = list(traces)
        return Trace(
            frozenset().union(*(each.values for each in every)),
            frozenset().union(*(each.tested for each in every)),
            frozenset().union(*(each.tables for each in every)),
            frozenset().union(*(each.identifiers for each in every)),
            frozenset().union(*(each.unchecked for each in every)),
            terms=tuple(dict.fromkeys(term for each in every for term in each.terms)),
            is_figure=any(each.is_figure for each in every),
            is_held=any(each.is_held for each in every),
            released=frozenset().union(*(each.released for each in every)),
        )

    def as_test(self) -> Trace:
        none, tested = frozenset[str](), self.tested | self.values
        return replace(self, values=none, tested=tested, identifiers=none, unchecked=none, is_key=False)


@dataclass(frozen=True)
class Person:
    """Whose a row is. A join that is not on the person key gives rows that have several."""

    id: exp.Expr
    hash: exp.Expr
    population: Population
    tables: frozenset[str]
    is_unique: bool
    """Whether no two rows have the same person."""
    many: frozenset[str] = frozenset()
    """The registered tables, with many rows to a person, whose rows these are."""
    row: exp.Expr | None = None
    """A hash of the row of `row_table`, if none of those is repeated."""
    row_table: str = ""

    def repeated(self) -> Person:
        return replace(self, is_unique=False, row=None, row_table="")


@dataclass
class Relation:
    """With no `people`, it holds only open data and released figures."""

    columns: dict[str, Trace]
    people: list[Person] = field(default_factory=list)
    is_partial: bool = False
    """Whether groups were left out of it."""

    @property
    def is_whole(self) -> bool:
        return not self.is_partial and not any(trace.is_held for trace in self.columns.values())


@dataclass(frozen=True)
class Figure:
    """An aggregate over people."""

    call: exp.Expr
    aggregate: Aggregate
    trace: Trace
    name: str


@dataclass(frozen=True)
class Grouping:
    """The one step from people's rows to figures. `rows` has only FROM, its joins and WHERE."""

    rows: exp.Select
    people: list[Person]
    labels: list[tuple[exp.Expr, Trace]]
    figures: list[Figure]
    sets: tuple[tuple[int, ...], ...] = ()
    """With ROLLUP, CUBE or GROUPING SETS: the positions of the labels of each grouping."""


def flag(condition: exp.Expr) -> exp.Expr:
    return exp.Case(
        ifs=[exp.If(this=condition.copy(), true=exp.Literal.number(1))], default=exp.Literal.number(0)
    )


def only_if(condition: exp.Expr | None, value: exp.Expr) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=condition.copy(), true=value.copy())]) if condition else value.copy()


def is_present(value: exp.Expr) -> exp.Expr:
    return exp.Not(this=exp.Is(this=exp.Paren(this=value.copy()), expression=exp.Null()))


def same_person(one: Person, other: Person, side: str) -> Person:
    """The person of rows that were joined on the key."""

    def either(first: exp.Expr, second: exp.Expr) -> exp.Expr:
        if side == "FULL":
            return exp.Coalesce(this=first.copy(), expressions=[second.copy()])
        return second if side == "RIGHT" else first

    rows = other if one.is_unique else one
    is_whole = (one.is_unique or other.is_unique) and side in ("", "LEFT" if rows is one else "RIGHT")
    return Person(
        either(one.id, other.id),
        either(one.hash, other.hash),
        replace(rows.population, origins=one.population.origins | other.population.origins),
        one.tables | other.tables,
        one.is_unique and other.is_unique,
        one.many | other.many,
        rows.row if is_whole else None,
        rows.row_table if is_whole else "",
    )


def seen_as(person: Person, table: str) -> Person:
    def column(node: exp.Expr) -> exp.Expr:
        return exp.column(node.name, table, quoted=True)

    return replace(
        person, id=column(person.id), hash=column(person.hash), row=person.row and column(person.row)
    )
