"""What the checker knows of a table or subquery: whose each row is, and what each column is made from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from sqlglot import exp

from ...core.errors import ToolError
from .language import Aggregate
from .person_sets import Population

_TESTS = (exp.Predicate, exp.Connector, exp.Not, exp.RegexpLike, exp.StartsWith, exp.Contains, exp.IsNan)
_CLIPS = (exp.Greatest, exp.Least, exp.Nullif)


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

    def through(self, column: Callable[[exp.Expr], exp.Expr]) -> Trace:
        return replace(self, terms=tuple(replace(term, node=column(term.node)) for term in self.terms))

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
    has_many: bool = False
    """Whether these are the rows of a registered table with many to a person."""
    row: exp.Expr | None = None
    """A hash of the row of `row_table`, if none of those is repeated."""
    row_table: str = ""

    def through(self, column: Callable[[exp.Expr], exp.Expr]) -> Person:
        """As another query sees it, in which each expression is a `column`."""
        return replace(self, id=column(self.id), hash=column(self.hash), row=self.row and column(self.row))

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


@dataclass
class Scope:
    """The sources of one SELECT. `nested` has the trace of each subquery in it, by the node's id."""

    outer: Scope | None = None
    sources: dict[str, Relation] = field(default_factory=dict)
    people: list[Person] = field(default_factory=list)
    nested: dict[int, Trace] = field(default_factory=dict)
    is_linked: bool = False
    """Whether it is a subquery whose rows are all those of the outer row's person."""

    def column(self, node: exp.Column) -> Trace:
        if node.table in self.sources:
            return (
                self.sources[node.table].columns.get(node.name, Trace()).through(partial(seen_as, node.table))
            )
        if self.outer is None or not node.table:
            raise ToolError(f"The Shield cannot tell which table {node.name:.80} is from. Name the table.")
        return self.outer.column(node)

    def is_key(self, node: exp.Expr) -> bool:
        node = node.unnest()
        if isinstance(node, exp.Coalesce):
            return all(map(self.is_key, node.iter_expressions()))
        return isinstance(node, exp.Column) and self.column(node).is_key

    def trace(self, node: exp.Expr) -> Trace:
        if isinstance(node, exp.Column):
            return self.column(node)
        if id(node) in self.nested:
            return self.nested[id(node)]
        if isinstance(node, exp.Paren | exp.Alias):
            return self.trace(node.this)
        if isinstance(node, exp.Case | exp.If):
            return self._choice(node)
        if isinstance(node, exp.Window):
            order = (self.trace(each).as_test() for each in node.iter_expressions() if each is not node.this)
            return replace(Trace.of([self.trace(node.this), *order]), terms=())
        parts = [(child, self.trace(child)) for child in node.iter_expressions()]
        trace = Trace.of(each for _, each in parts)
        personal = [child for child, each in parts if each.is_personal]
        if isinstance(node, _TESTS):
            # Whatever went into a test, it has only two outcomes.
            made = tuple(term for term in trace.terms if term.role == "made" and len(personal) > 1)
            return replace(trace.as_test(), terms=made)
        if isinstance(node, exp.Length | exp.Count) or node.meta.get("pattern"):
            trace = replace(trace, identifiers=frozenset())
        if self.is_key(node):
            return replace(trace, is_key=True)
        terms = []
        if isinstance(node, _CLIPS) and personal:
            terms.append(Term(flag(_differs(node, personal[0])), "flag"))
        elif isinstance(node, exp.Coalesce) and len(personal) > 1:
            terms.append(Term(flag(is_present(personal[0])), "flag"))
        elif len(personal) > 1 and isinstance(node, exp.Binary | exp.Func) and not _reduces(node):
            terms += [_operand(child) for child in personal if not _reduces(child)]
        return replace(trace, terms=(*trace.terms, *terms))

    def _choice(self, node: exp.Case | exp.If) -> Trace:
        """Each test is a flag. A branch's terms count only in the rows that take it."""
        traces, earlier = [], list[exp.Expr]()
        branches = list(_branches(node))
        for test, value in branches:
            guard = _first(earlier)
            if test is not None:
                written, compared = test
                trace = Trace.of(self.trace(each) for each in compared).as_test()
                terms = (Term(guard(flag(written)), "flag"),) if trace.is_personal else ()
                traces.append(replace(trace, terms=terms))
            trace = self.trace(value)
            taken = [replace(term, node=guard(only_if(test and test[0], term.node))) for term in trace.terms]
            traces.append(replace(trace, terms=tuple(taken)))
            earlier += [test[0]] if test else []
        return Trace.of(traces)

    def trace_argument(self, node: exp.Expr) -> Trace:
        """Of what is aggregated. A CASE that only picks rows is a filter, whose other rows may be few."""
        trace, node = self.trace(node), node.unnest()
        if isinstance(node, exp.Case | exp.If):
            (test, _), *others = _branches(node)
            if test and all(each is None and isinstance(value, exp.Null) for each, value in others):
                return replace(trace, terms=tuple(term for term in trace.terms if term.node != flag(test[0])))
        return trace


def seen_as(table: str, node: exp.Expr) -> exp.Expr:
    """A relation's people and terms are columns of its own."""
    return exp.column(node.name, table, quoted=True)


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
        replace(rows.population, columns=one.population.columns | other.population.columns),
        one.tables | other.tables,
        one.is_unique and other.is_unique,
        one.has_many or other.has_many,
        rows.row if is_whole else None,
        rows.row_table if is_whole else "",
    )


def _branches(node: exp.Case | exp.If) -> Iterator[tuple[tuple[exp.Expr, list[exp.Expr]] | None, exp.Expr]]:
    """Each value, with its test and the nodes in the query that the test is made of."""
    subject = node.this if isinstance(node, exp.Case) else None
    for branch in node.args["ifs"] if isinstance(node, exp.Case) else [node]:
        if subject is None:
            yield (branch.this, [branch.this]), branch.args["true"]
        else:
            test = exp.EQ(this=exp.paren(subject), expression=exp.paren(branch.this))
            yield (test, [subject, branch.this]), branch.args["true"]
    if (default := node.args.get("default") or node.args.get("false")) is not None:
        yield None, default


def _first(earlier: list[exp.Expr]) -> Callable[[exp.Expr], exp.Expr]:
    """Makes a value NULL in the rows that an earlier branch took."""
    skipped = [exp.If(this=test.copy(), true=exp.Null()) for test in earlier]
    return lambda value: exp.Case(ifs=[each.copy() for each in skipped], default=value) if skipped else value


def _differs(whole: exp.Expr, part: exp.Expr) -> exp.Expr:
    if isinstance(whole, exp.Nullif):
        return exp.EQ(this=exp.paren(whole.this), expression=exp.paren(whole.expression))
    return exp.NEQ(this=whole.copy(), expression=exp.paren(part))


def _operand(node: exp.Expr) -> Term:
    return Term(flag(node), "flag") if isinstance(node.unnest(), _TESTS) else Term(node.copy())


def _reduces(node: exp.Expr) -> bool:
    """Whether it has no value by itself for one row."""
    return isinstance(node, exp.AggFunc | exp.Distinct | exp.Order | exp.Filter | exp.Where)
