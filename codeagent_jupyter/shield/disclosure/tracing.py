"""Follows a value back to the columns that it is made from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from sqlglot import exp

from ...core.errors import ToolError
from .relations import Person, Relation, Term, Trace, flag, is_present, only_if

_TESTS = (exp.Predicate, exp.Connector, exp.Not, exp.RegexpLike, exp.StartsWith, exp.Contains, exp.IsNan)
_CLIPS = (exp.Greatest, exp.Least, exp.Nullif)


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
            trace = self.sources[node.table].columns.get(node.name, Trace())
            return replace(trace, terms=tuple(_seen_as(term, node.table) for term in trace.terms))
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


def _seen_as(term: Term, table: str) -> Term:
    """A relation's terms are columns of its own."""
    return replace(term, node=exp.column(term.node.name, table, quoted=True))
