"""Rewrites a query so that nothing but released figures can come out of it.

Each SELECT either keeps one person to a row, or groups people. One that groups them is run and judged by
itself, and the table of what was released takes its place. So HAVING, ORDER BY, LIMIT, windows and outer
queries never see what was held back. A query whose result still has a person to a row is refused.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from sqlglot import exp

from ...core.errors import ToolError
from ...core.host import as_command
from ...sql.checking import CheckedQuery, listed
from .dialects import aliased
from .language import (
    OURS,
    RANKS,
    after_grouping,
    aggregates_in,
    calls_of,
    conjuncts,
    free_columns,
    function_of,
    grouping_sets,
    labels_of,
    own_nodes,
    read_aggregate,
    substitute,
    windows_of,
)
from .relations import (
    Figure,
    Grouping,
    Person,
    Relation,
    Scope,
    Term,
    Trace,
    is_present,
    only_if,
    same_person,
    seen_as,
)
from .tables import Protected, base_relation

ROWS = (
    "The Shield gives figures about groups of people, never rows. Call Query again, and compute the answer "
    "in SQL: count, sum, avg, stddev, median, quantile_cont(x, 0.25), min, max, corr(x, y) or "
    "regr_slope(y, x), with GROUP BY for labels. To show the user rows, display them in Python."
)
_ROW_CLAUSES = ("from_", "joins", "where")
_JOIN_INSTEAD = "Compute the figure with GROUP BY in a CTE, and join that."
_FILLS_NULL = (exp.Coalesce, exp.Case, exp.If, exp.Greatest, exp.Least, exp.Concat, exp.ConcatWs, exp.Is)


@dataclass(frozen=True)
class Released:
    """A grouping's released table. Its columns are the labels, then the figures."""

    source: exp.Subquery
    relation: Relation


class Rewriter:
    """Works in place on a tree from `resolved`. `notes` gathers what the model must know of the result."""

    def __init__(
        self,
        query: CheckedQuery,
        protected: Protected,
        people: Mapping[tuple[str, ...], Person],
        release: Callable[[Grouping], Released],
    ) -> None:
        self._query, self._protected, self._people, self._release = query, protected, people, release
        self._numbers = itertools.count()
        self._released: dict[int, Relation] = {}
        # Nodes that are known by their ids, which would be reused once they were gone.
        self._kept: list[exp.Expr] = []
        self.notes: list[str] = []

    def relation(self, node: exp.Expr, outer: Scope | None = None) -> Relation:
        """Its people, and its columns' terms, are extra columns of the query, which it gets here."""
        if id(node) in self._released:
            return self._released[id(node)]
        if isinstance(node, exp.Subquery):
            if any(node.args.get(key) for key in ("joins", "limit", "order", "offset")):
                raise ToolError("Write the query without those outer parentheses.")
            return self.relation(node.this, outer)
        if isinstance(node, exp.SetOperation):
            return self._combined(node, outer)
        if isinstance(node, exp.Select):
            return self._select(node, Scope(outer))
        if node.find(exp.Column, exp.Select):
            raise ToolError(
                "On protected data, FROM takes tables, subqueries, and VALUES or series of constants."
            )
        return Relation({name: Trace() for name in node.alias_column_names})

    def _select(self, select: exp.Select, scope: Scope) -> Relation:
        if parts := select.meta.get("table"):
            table, person = self._query.tables[parts], self._people.get(parts)
            select.meta["is_followed"] = True
            return self._exported(select, base_relation(select, table, self._protected.get(parts), person))
        self._from(select, scope)
        labels = labels_of(select)
        if scope.people and labels is not None and not scope.is_linked:
            if not any(scope.is_key(label) for label in labels):
                self._group(select, scope, labels)
                return self._select(select, Scope(scope.outer))
            if len(scope.people) > 1:
                raise ToolError("To group by person, join each protected table on the person key.")
        if scope.people and labels is None and not scope.is_linked:
            self._broadcast(select, scope)
        is_partial = any(source.is_partial for source in scope.sources.values())
        for clause in after_grouping(select):
            self._subqueries(clause, scope)
        self._subqueries(select.args.get("group"), scope)
        if scope.people:
            self._check_windows(select, scope)
        else:
            self._hold_incomplete(select, scope, is_partial)
        columns = {each.alias_or_name: scope.trace(each) for each in select.selects}
        if len(columns) < len(select.selects):
            if scope.people:
                raise ToolError("Two columns of a subquery have one name. Name each column, without *.")
            columns = {str(at): scope.trace(each) for at, each in enumerate(select.selects)}
        if not scope.people or scope.is_linked:
            return Relation(columns, is_partial=is_partial and labels != [])
        if labels is not None:
            return self._by_person(select, scope, labels, columns)
        if _is_limited(select) or select.args.get("distinct"):
            # The figures and their evidence must come from the same rows, even where the order has ties.
            select.order_by(*(person.id.copy() for person in scope.people), copy=False)
        return self._exported(select, Relation(columns, scope.people))

    def _from(self, select: exp.Select, scope: Scope) -> None:
        first, where = select.args.get("from_"), select.args.get("where")
        joined: list[str] = []
        for clause in [first, *select.args.get("joins", ())] if first else ():
            name = clause.this.alias_or_name
            if name in scope.sources:
                raise ToolError(f"Two tables are called {name:.80}. Give each an alias.")
            scope.sources[name] = relation = self.relation(clause.this)
            people = [person.through(partial(seen_as, name)) for person in relation.people]
            joined += [name] * (not people and not _is_one_row(clause.this))
            if clause is first:
                scope.people = people
                continue
            self._subqueries(clause.args.get("on"), scope)
            tests = [*conjuncts(clause.args.get("on")), *conjuncts(where and where.this)]
            is_keyed = any(_links(test, scope, name, set(scope.sources) - {name}) for test in tests)
            if clause.kind in ("SEMI", "ANTI"):
                if people and not (is_keyed and len(people) == len(scope.people) == 1):
                    raise ToolError("A semi or anti join of protected tables must be on the person key.")
            elif is_keyed and len(people) == len(scope.people) == 1:
                scope.people = [same_person(scope.people[0], people[0], clause.side)]
            elif _is_one_row(clause.this) and not people and not clause.side:
                continue
            else:
                scope.people = [person.repeated() for person in (*scope.people, *people)]
        if scope.people and not all(each.is_whole for each in scope.sources.values()):
            self.notes.append(
                "The rows were joined to released figures only, so some found no match or NULL."
            )
        for name in joined if scope.people else ():
            # What a person's row was matched with is a fact about that person.
            source = scope.sources[name]
            columns = {key: replace(each, tables=frozenset({name})) for key, each in source.columns.items()}
            scope.sources[name] = replace(source, columns=columns)
        self._subqueries(where, scope)
        outer = scope.outer
        if outer and len(outer.people) == len(scope.people) == 1:
            others = set(outer.sources) - set(scope.sources)
            tests = conjuncts(where and where.this)
            scope.is_linked = any(
                _links(test, scope, name, others) for test in tests for name in scope.sources
            )

    def _subqueries(self, clause: exp.Expr | None, scope: Scope) -> None:
        """Those in expressions. Each may use released figures, open data, and the rows of the same person."""
        for node in list(own_nodes(exp.Tuple() if clause is None else clause)):
            if not isinstance(node, exp.Query) or id(node) in scope.nested:
                continue
            relation = self.relation(node, scope)
            free = free_columns(node)
            calls = (call for select in node.find_all(exp.Select) for call in aggregates_in(select))
            if any(set(map(id, call.find_all(exp.Column))) & set(map(id, free)) for call in calls):
                raise ToolError("In a subquery, aggregate only its own columns.")
            if relation.people:
                first, test = next(iter(relation.columns.values())), node.parent
                is_keyed = isinstance(test, exp.In) and scope.is_key(test.this) and first.is_key
                if not (is_keyed and len(relation.people) == len(scope.people) == 1 and not free):
                    raise ToolError(
                        "A subquery on protected data must give an aggregate, or be tied to the outer row by "
                        "the person key, as in `key IN (SELECT key ...)`."
                    )
                for each in (each for each in node.walk() if isinstance(each, exp.Select)):
                    if each.parent_select is node.parent_select:
                        each.set("expressions", each.expressions[:1])
            trace = Trace.of(
                [*relation.columns.values(), *(scope.trace(column).as_test() for column in free)]
            )
            if scope.people and (trace.is_held or relation.is_partial):
                raise ToolError("A figure in a subquery was held back, so rows cannot be compared with it.")
            scope.nested[id(node)] = replace(trace, terms=())

    def _check_windows(self, select: exp.Select, scope: Scope) -> None:
        for window in windows_of(select):
            if len(scope.people) == 1 and any(map(scope.is_key, window.args.get("partition_by") or ())):
                continue
            if not isinstance(window.this, RANKS):
                raise ToolError(
                    "On people's rows, a window must be a rank, an aggregate with no ORDER BY, or have the "
                    f"person key in its own PARTITION BY. {_JOIN_INSTEAD}"
                )
            if isinstance(window.this, exp.RowNumber | exp.Ntile) and not window.args.get("alias"):
                order = window.args.get("order") or exp.Order(expressions=[])
                for person in scope.people:
                    order.append("expressions", exp.Ordered(this=person.id.copy()))
                window.set("order", order)
                scope.nested[id(window)] = Trace(tables=frozenset().union(*(p.tables for p in scope.people)))

    def _hold_incomplete(self, select: exp.Select, scope: Scope, is_partial: bool) -> None:
        """What is computed from a figure that was held back is held back too, and never a wrong number."""
        windows = [each for each in windows_of(select) if each.this and not isinstance(each.this, RANKS)]
        for node in (*calls_of(select), *windows):
            if is_partial or scope.trace(node).is_held:
                blank = node.replace(exp.Case(ifs=[exp.If(this=exp.false(), true=node.copy())]))
                scope.nested[id(blank)] = Trace(is_figure=True, is_held=True)
                self.notes.append(
                    "A figure over several groups is held back, because one of them is. For a total, use a "
                    "subquery on the table itself, such as (SELECT count(*) FROM ...)."
                )
        for projection in (each for each in select.selects if isinstance(each, exp.Alias)):
            used = [
                each
                for each in projection.walk(prune=lambda each: id(each) in scope.nested)
                if (isinstance(each, exp.Column) or id(each) in scope.nested) and scope.trace(each).is_held
            ]
            if used and (projection.find(*_FILLS_NULL, *RANKS) is not None) and used != [projection.this]:
                scope.nested[id(projection)] = scope.trace(projection)
                projection.set("this", only_if(exp.and_(*map(is_present, used)), projection.this))

    def _by_person(
        self, select: exp.Select, scope: Scope, labels: list[exp.Expr], columns: dict[str, Trace]
    ) -> Relation:
        """A grouping by the person key, which leaves each row one person's."""
        [person] = scope.people
        if select.args.get("group") is None and aggregates_in(select):
            raise ToolError(ROWS)
        if grouping_sets(select):
            raise ToolError("ROLLUP and CUBE cannot take the person key.")
        select.set(
            "group", exp.Group(expressions=[each.copy() for each in (*labels, person.id, person.hash)])
        )
        if _is_limited(select):
            select.order_by(person.id.copy(), copy=False)
        is_unique = person.is_unique or all(map(scope.is_key, labels))
        person = replace(person.repeated(), is_unique=is_unique, has_many=person.has_many and not is_unique)
        for name, trace in columns.items():
            # A term of the rows becomes one of the person. PostgreSQL has no max of some types.
            terms = [
                term if aggregates_in(term.node) else replace(term, node=exp.Max(this=term.node.copy()))
                for term in trace.terms
                if term.role == "flag" or self._query.engine.dialect != "postgres"
            ]
            columns[name] = replace(
                trace, terms=tuple(term for term in terms if not term.node.find(exp.Window))
            )
        return self._exported(select, Relation(columns, [person]))

    def _group(self, select: exp.Select, scope: Scope, labels: list[exp.Expr]) -> None:
        """Have the grouping judged, and make `select` read what was released."""
        calls = list(dict.fromkeys(calls_of(select)))
        grouping = self._grouping(select, scope, labels, calls)
        sets = tuple(tuple(map(labels.index, each)) for each in grouping_sets(select))
        released = self._released_as(replace(grouping, sets=sets))
        if not released.relation.is_whole and not sets and not select.args.get("having"):
            self._totals(select, grouping, calls)
        for key in _ROW_CLAUSES:
            select.set(key, None)
        names = dict(zip((each.copy() for each in (*labels, *calls)), released.relation.columns, strict=True))
        for part in after_grouping(select):
            substitute(part, names, released.source.alias)
        for column in (each for part in after_grouping(select) for each in part.find_all(exp.Column)):
            if column.table in scope.sources and any(column is each for each in free_columns(select)):
                raise ToolError(f"{column.name:.80} must be in GROUP BY, or inside an aggregate.")
        having = select.args.pop("having", None)
        select.set("group", None)
        select.set("from_", exp.From(this=released.source))
        select.set("where", having and exp.Where(this=having.this))

    def _grouping(
        self, select: exp.Select, scope: Scope, labels: list[exp.Expr], calls: list[exp.Expr]
    ) -> Grouping:
        if free_columns(select):
            raise ToolError(f"That subquery would give each row a figure of its own. {_JOIN_INSTEAD}")
        # Copies, since a subquery inside is rewritten, and the originals must still be found.
        nodes: list[exp.Expr] = [exp.paren(each) for each in (*labels, *calls)]
        for node in nodes:
            if any(isinstance(each, exp.Window) for each in own_nodes(node)):
                raise ToolError("Put the window in a subquery, and group its result.")
            self._subqueries(node, scope)
        traced = [(node, scope.trace(node)) for node in nodes[: len(labels)]]
        if identifiers := sorted(Trace.of(trace for _, trace in traced).identifiers):
            raise ToolError(
                f"A label cannot be made from an identifier, as {listed(identifiers)} is. "
                "Group by another column, or count the distinct values."
            )
        figures = [
            _figure(node.this, _name_of(call), scope)
            for call, node in zip(calls, nodes[len(labels) :], strict=True)
        ]
        measured = (each.trace for each in figures if each.aggregate.kind != "distinct")
        refuse_unchecked(sorted(Trace.of([*(trace for _, trace in traced), *measured]).unchecked))
        copy = select.copy()
        rows = exp.Select(**{key: copy.args.get(key) for key in _ROW_CLAUSES})
        inner = (each for node in (rows, *nodes) for each in node.find_all(exp.Select))
        if any(each.meta.get("table") and not each.meta.get("is_followed") for each in inner):
            raise ToolError("The Shield could not follow a subquery in that place. Put it in a CTE.")
        self._kept += nodes
        return Grouping(rows, scope.people, traced, figures)

    def _broadcast(self, select: exp.Select, scope: Scope) -> None:
        """A window that gives each row its group's figure gives it the released one."""
        for window in windows_of(select):
            labels = window.args.get("partition_by") or []
            is_plain = len(list(window.iter_expressions())) <= len(labels) + 1
            if aggregates_in(window.this.copy()) and is_plain and not any(map(scope.is_key, labels)):
                window.replace(self._looked_up(self._grouping(select, scope, labels, [window.this]), labels))

    def _looked_up(self, grouping: Grouping, labels: list[exp.Expr]) -> exp.Subquery:
        """A subquery for the one figure of the group that has these labels."""
        released = self._released_as(grouping)
        *own, figure = (
            exp.column(name, released.source.alias, quoted=True) for name in released.relation.columns
        )
        inner = exp.Select(
            expressions=[exp.alias_(figure, figure.name)], from_=exp.From(this=released.source)
        )
        for column, label in zip(own, labels, strict=True):
            inner.where(exp.NullSafeEQ(this=column, expression=exp.paren(label)), copy=False)
        return exp.Subquery(this=inner)

    def _released_as(self, grouping: Grouping) -> Released:
        released = self._release(grouping)
        self._released[id(released.source)] = released.relation
        self._kept.append(released.source)
        return released

    def _totals(self, select: exp.Select, grouping: Grouping, calls: list[exp.Expr]) -> None:
        """`sum(count(*)) OVER ()` takes in groups that are held back, so it is judged as a figure itself."""
        figures = dict(zip(calls, grouping.figures, strict=True))
        for window in windows_of(select):
            figure = figures.get(window.this.this) if isinstance(window.this, exp.Sum) else None
            if figure is None or len(list(window.iter_expressions())) > 1:
                continue
            if figure.aggregate.kind == "count" or isinstance(function_of(figure.call), exp.Sum):
                window.replace(self._looked_up(replace(grouping, labels=[], figures=[figure]), []))

    def _combined(self, node: exp.SetOperation, outer: Scope | None) -> Relation:
        left, right = (self.relation(side, outer) for side in (node.this, node.expression))
        if node.args.get("by_name") or len(left.columns) != len(right.columns):
            raise ToolError("Give each side of the union the same columns, in the same order.")
        pairs = dict(
            zip(left.columns, zip(left.columns.values(), right.columns.values(), strict=True), strict=True)
        )
        columns = {
            name: replace(Trace.of(pair), is_key=all(t.is_key for t in pair)) for name, pair in pairs.items()
        }
        if not left.people and not right.people:
            if any(trace.is_personal for trace in columns.values()):
                raise ToolError("Put the union in a CTE, and join that on the person key.")
            is_partial = left.is_partial or right.is_partial
            if is_partial and not isinstance(node, exp.Union):
                raise ToolError("Groups were held back, so the Shield cannot compare those two lists.")
            return Relation(columns, is_partial=is_partial)
        if not len(left.people) == len(right.people) == 1 or _is_limited(node):
            raise ToolError("A union of people's rows needs one protected table on each side, and no LIMIT.")
        [one], [other] = left.people, right.people
        is_all = isinstance(node, exp.Union) and not node.args.get("distinct")
        if one.population.hashing != other.population.hashing or not (
            is_all or any(trace.is_key for trace in columns.values())
        ):
            raise ToolError("Use UNION ALL on tables with the same person key, or aggregate each side first.")
        # Without a key, the same person may have another row number in another table.
        by_hash = not one.population.has_key and one.tables != other.tables
        extra: dict[str, tuple[exp.Expr, exp.Expr]] = {
            self._name(): (one.hash, other.hash) if by_hash else (one.id, other.id),
            self._name(): (one.hash, other.hash),
        }
        who, hashed = map(_own, extra)
        person = replace(same_person(one, other, ""), id=who, hash=hashed)
        for name, (first, second) in pairs.items():
            sides: list[tuple[Term, tuple[exp.Expr, exp.Expr]]] = [
                (term, (term.node, exp.Null())) for term in first.terms
            ]
            sides += [(term, (exp.Null(), term.node)) for term in second.terms]
            terms = []
            for term, values in sides if is_all else ():
                extra[own := self._name()] = values
                terms.append(replace(term, node=_own(own)))
            columns[name] = replace(columns[name], terms=tuple(terms))
        for side, (key, relation) in enumerate({"this": left, "expression": right}.items()):
            added = (exp.alias_(values[side], name) for name, values in extra.items())
            wrapper = exp.select(*map(_own, relation.columns), *added)
            node.set(key, wrapper.from_(aliased(node.args[key].unnest(), "side"), copy=False))
        return Relation(columns, [person.repeated()])

    def _exported(self, select: exp.Select, relation: Relation) -> Relation:
        made = {each.unalias().copy(): _own(each.alias_or_name) for each in select.selects}

        def column(node: exp.Expr) -> exp.Expr:
            if node not in made:
                made[node] = _own(name := self._name())
                select.append("expressions", exp.alias_(node.copy(), name))
            return made[node]

        people = [each.through(column) for each in relation.people]
        return Relation({name: trace.through(column) for name, trace in relation.columns.items()}, people)

    def _name(self) -> str:
        return f"{OURS}{next(self._numbers)}"


def refuse_unchecked(columns: list[str]) -> None:
    if columns:
        raise ToolError(
            f"The Shield cannot show that code computed {listed(columns)} from each person's own rows. An "
            "extreme, one row, a group's figure, a fit or a function that it does not know could put one "
            "person's value in it. Compute it in SQL from the source, where each step is checked: "
            "x / (SELECT max(x) FROM t), or avg(x) OVER (PARTITION BY g). For bands, give fixed edges. For a "
            "loop over rows, use whole columns or apply(axis=1). If it is data as it came, ask the user to "
            f"run `{as_command('protect')}` on its frame, file or database."
        )


def _figure(call: exp.Expr, name: str, scope: Scope) -> Figure:
    aggregate = read_aggregate(call)
    traces = [scope.trace_argument(each) for each in aggregate.arguments]
    trace = traces[0] if len(traces) == 1 else Trace.of(traces)
    if aggregate.kind == "count":
        trace = Trace(tables=trace.tables)
    elif aggregate.kind != "distinct" and trace.identifiers:
        raise ToolError(f"{listed(sorted(trace.identifiers))} is an identifier, so it can only be counted.")
    return Figure(call, aggregate, trace, name)


def _name_of(call: exp.Expr) -> str:
    """What the model would know it by."""
    alias = call.find_ancestor(exp.Alias, exp.Query)
    if isinstance(alias, exp.Alias) and not alias.alias.startswith("_col_"):
        return alias.alias
    function = function_of(call)
    name = function.name if isinstance(function, exp.Anonymous) else function.sql("duckdb").partition("(")[0]
    return (
        f"{name.lower()}({', '.join(dict.fromkeys(each.name for each in call.find_all(exp.Column))) or '*'})"
    )


def _links(test: exp.Expr, scope: Scope, name: str, others: set[str]) -> bool:
    """Whether it says that the person of the source `name` is that of one of the `others`."""
    if not isinstance(test, exp.EQ):
        return False
    sides = [{column.table for column in side.find_all(exp.Column)} for side in (test.this, test.expression)]
    is_between = any(one == {name} and other and other <= others for one, other in (sides, sides[::-1]))
    return is_between and all(scope.is_key(side) for side in (test.this, test.expression))


def _own(name: str) -> exp.Expr:
    return exp.column(name, quoted=True)


def _is_limited(query: exp.Expr) -> bool:
    return bool(query.args.get("limit") or query.args.get("offset"))


def _is_one_row(source: exp.Expr) -> bool:
    """Whether it is a plain SELECT from the one row of a grouping that has no labels."""
    first = source.this.args.get("from_") if isinstance(source.this, exp.Select) else None
    return bool(first and first.this.meta.get("is_one_row") and not source.this.args.get("joins"))
