"""Stats on protected tables: decides whether a fit may be released.

A fit implies the means and counts of its rows and groups. So those are asked of the checker, which applies
its rules and its ledger. What remains is particular to fits: degrees of freedom, and leverage.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sqlglot import exp

from ...core.errors import ToolError
from ...sql.checking import listed
from ...sql.engine import Column, Result
from ...sql.stats import designs
from ...sql.stats.designs import MOST_GROUPS, Array, Data, DataError, Design, label_of
from ...sql.stats.formulas import parse_formula
from ...sql.stats.methods import METHODS, Method, all_rows, analyse, quiet
from ...tools.stats import Fit
from . import moments
from .checker import Checker, PersonRows
from .dialects import aliased, run
from .findings import Verdict, round_times, told
from .language import conjuncts
from .leverage import LEAST_DF, SINGLED_OUT, TOO_FEW, fewest, singles_out
from .release import Release
from .rewriting import refuse_unchecked

_RANKED = [METHODS[name] for name in ("mannwhitneyu", "wilcoxon", "kruskal", "spearmanr", "kendalltau")]
_SURVIVAL = (designs.hazards, designs.curves)
_TESTS = (exp.Case, exp.If, exp.Predicate)


def prepared(checker: Checker, method: Method, formula: str | None, k: int, *, in_engine: bool) -> Fit:
    """With `in_engine`, no row is fetched."""
    if not checker.protected:
        return partial(analyse, all_rows(lambda limit: checker.release(limit).told), method, formula)
    rows = checker.rows()
    used = _used([column.name for column in rows.columns], formula)
    traced = [(each.name, trace) for each, trace in zip(rows.columns, rows.traces, strict=True)]
    if identifiers := [name for name, trace in traced if name in used and trace.identifiers]:
        raise ToolError(
            f"{listed(identifiers)} is an identifier. Leave it out: the Shield counts the people."
        )
    refuse_unchecked([name for name, trace in traced if name in used and trace.unchecked])
    try:
        with quiet():
            if in_engine:
                data, design, refusal = moments.designed(checker.engine, rows, used, method, formula, k)
                people: list[Array] = []
            else:
                data, people = _fetched(checker, rows, used, formula)
                design = _design(data, used, method, people)
                refusal = _refusal(data, design, method, people, k)
    except DataError as error:
        raise ToolError(error.masked) from None
    verdict = Verdict(refusal)
    if not refusal:
        with checker.drafting() as draft:
            verdict = _Implied(checker, rows.columns, data, design, method).verdict(people, k)
            if not verdict.refusal:
                draft.commit()
    notes = (*rows.notes, *checker.file_notes)
    measured = next((name for name in (*_outcomes(data, design), *used) if name not in data.labels), "")

    def is_copied(value: float) -> bool:
        return checker.is_made and value not in (0, 1) and bool(checker.rare(measured, [float(value)]))

    return partial(told, method, design, replace(verdict, people=people, notes=notes, is_copied=is_copied), k)


def _used(names: list[str], text: str | None) -> list[str]:
    if not (text and text.strip()):
        return names
    formula = parse_formula(text, names)
    return [name for name in names if name in (*formula.outcomes, *formula.predictors, formula.offset)]


def _fetched(
    checker: Checker, rows: PersonRows, used: list[str], formula: str | None
) -> tuple[Data, list[Array]]:
    """With a number for each row's person. So few people that a message could tell of one are refused."""
    wanted = [f"c{at}" for at, column in enumerate(rows.columns) if column.name in used]
    query = exp.select(*wanted, *(f"p{at}" for at in range(rows.keys))).from_(aliased(rows.query, "t"))
    cells = all_rows(partial(run, query, checker.engine)).rows
    people = [
        pd.factorize(pd.Series([row[at] for row in cells], dtype=object), use_na_sentinel=False)[0]
        for at in range(len(wanted), len(wanted) + rows.keys)
    ]
    for at in range(len(wanted)):
        present = np.array([row[at] is not None and row[at] == row[at] for row in cells], bool)
        if fewest(people, np.flatnonzero(present)) <= LEAST_DF:
            raise ToolError(TOO_FEW)
    # A column that is not used may still be named, as in `y ~ . - x`.
    places = [used.index(column.name) if column.name in used else None for column in rows.columns]
    whole = [tuple(None if at is None else row[at] for at in places) for row in cells]
    return Data(Result(rows.columns, whole), formula), people


def _design(data: Data, used: list[str], method: Method, people: Sequence[Array]) -> Design:
    try:
        return method.design(data)
    except DataError:
        # Its words could describe the few who have every value.
        if fewest(people, np.flatnonzero(np.all([data[name].notna() for name in used], axis=0))) <= LEAST_DF:
            raise ToolError(TOO_FEW) from None
        raise


def _refusal(data: Data, design: Design, method: Method, people: Sequence[Array], k: int) -> str:
    for rows, estimates, columns in _matrices(data, design, method):
        if fewest(people, rows) - estimates < LEAST_DF:
            return TOO_FEW
        owners = [each[rows] for each in people]
        if singles_out([values for _, values in columns], owners, k):
            alone = dict.fromkeys(name for name, values in columns if singles_out([values], owners, k))
            return SINGLED_OUT.format(listed(list(alone)) or "a combination of the columns", k)
    return ""


def _matrices(
    data: Data, design: Design, method: Method
) -> Iterator[tuple[Array, int, list[tuple[str, Array]]]]:
    """For each set of rows: how many things are estimated, and the named numbers that go into them."""
    for rows, names in _parts(data, design):
        columns = [(term.source, term.values) for term in design.terms if term.source]
        if not design.terms and not design.shape:
            groups = design.groups[1:] if data.labels else ()
            columns = [(min(data.labels), np.isin(rows, group.rows).astype(float)) for group in groups]
        numbers = [(name, data.numbers(name, rows)) for name in names if name not in data.labels]
        if design.outcomes:
            numbers = list(zip(_outcomes(data, design), design.outcomes, strict=True))
        if method.design is designs.one_pair:
            numbers.append(("the difference", numbers[0][1] - numbers[1][1]))
        for at, (name, values) in enumerate(numbers):
            is_ranked = method in _RANKED or (method.design in _SURVIVAL and not at)
            columns.append((name, rankdata(values) if is_ranked else values))
        if design.offset is not None:
            columns.append(("the offset", design.offset))
            if method.design is not designs.linear:
                columns.append(("the offset", np.exp(design.offset - design.offset.max())))
        yield rows, len(design.terms) or (len(design.groups) if data.labels else len(names)), columns


def _parts(data: Data, design: Design) -> list[tuple[Array, Sequence[str]]]:
    """The rows of each figure, and the columns in all of which they have a value."""
    return [(g.rows, g.columns) for g in design.groups if g.columns] or [(design.rows, data.used)]


def _outcomes(data: Data, design: Design) -> Sequence[str]:
    return data.formula.outcomes if data.formula else data.names[: len(design.outcomes)]


class _Implied:
    """Asks the checker for all that the fit lets one work out."""

    def __init__(
        self, checker: Checker, columns: Sequence[Column], data: Data, design: Design, method: Method
    ) -> None:
        self._checker, self._data, self._design, self._method = checker, data, design, method
        self._tree = _named(checker.tree, columns)
        self._types = {column.name: column.type for column in columns}

    def verdict(self, people: Sequence[Array], k: int) -> Verdict:
        data, design = self._data, self._design
        parts: dict[bytes, dict[str, None]] = {}
        for rows, columns in _parts(data, design):
            parts.setdefault(rows.tobytes(), {}).update(dict.fromkeys(columns))
        selected = _without_null_tests(self._tree)
        for names in parts.values():
            for labels, figures in self._groupings(list(names)):
                is_exempt = bool(labels) and self._is_adjusted(selected)
                with self._checker.drafting(blank=True) if is_exempt else nullcontext():
                    release = self._release(labels, figures, list(names))
                if not release.is_whole:
                    return _refused(release, labels)
        size = self._release((), {"n": exp.Count(this=exp.Star())}, (), selected)
        counts = [
            (labels, self._release(labels, {"n": exp.Count(this=exp.Star())}, list(names)))
            for names in parts.values()
            for labels in [(), *[sorted(data.labels)] * bool(data.labels and not design.terms)]
        ]
        held = [(labels, each) for labels, each in counts if not each.is_whole]
        if held:
            # Nearly all tables lack a few values, and that alone does not cost the fit.
            lacking = size.is_whole and size.told.rows[0][0] > min(
                len(rows) for rows, _ in _parts(data, design)
            )
            if design.shape or not lacking or _chooses_rows(selected, by_label=not counts[0][1].notes):
                return _refused(held[-1][1], held[-1][0], is_table=bool(design.shape))
        times = self._times(people, k) if self._method.design is designs.curves else {}
        is_selected_known = size.is_whole and size.told.rows[0][0] == design.selected
        return Verdict("", "", not held, is_selected_known, times)

    def _is_adjusted(self, selected: exp.Expr) -> bool:
        """Whether it is a model that gives no group's own mean, on groups that the model had no hand in."""
        terms, data = self._design.terms, self._data
        predictors = {name for term in terms for name in term.factors}
        is_saturated = predictors <= data.labels and any(set(term.factors) == predictors for term in terms)
        is_chosen = selected.find(exp.Where, exp.Join, exp.Limit, exp.Qualify, exp.SetOperation, *_TESTS)
        is_plain = all(
            each.is_star or isinstance(each.unalias(), exp.Column) or each.alias not in data.labels
            for select in selected.find_all(exp.Select)
            for each in select.selects
        )
        return bool(terms) and is_plain and not (is_saturated or is_chosen or self._checker.is_made)

    def _groupings(self, names: list[str]) -> Iterator[tuple[Sequence[str], dict[str, exp.Expr]]]:
        data, design = self._data, self._design
        labels = [name for name in names if name in data.labels]
        numbers = [name for name in names if name not in labels]
        if design.shape:
            yield labels, {}
            return
        outcomes = list(_outcomes(data, design)) if design.outcomes else numbers
        by = {tuple(labels): outcomes} if not design.terms else {}
        for term in design.terms:
            own = tuple(name for name in term.factors if name in labels)
            by[own] = [*by.get(own, outcomes), *(name for name in term.factors if name not in labels)]
        by[()] = [*outcomes, *numbers]
        for own, measured in by.items():
            yield own, {f"the mean of {name}": self._mean(name, outcomes) for name in measured}
        yield from (((name,), {}) for name in outcomes if name in labels)

    def _mean(self, name: str, outcomes: Sequence[str]) -> exp.Expr:
        column, data = _column(name), self._data
        if self._method in _RANKED or (self._method.design in _SURVIVAL and name == outcomes[0]):
            # It enters the ledger as a mean does, and no outlier dominates it.
            return exp.Count(this=exp.Distinct(expressions=[column]))
        if data.is_number(name):
            return exp.Avg(this=column)
        if data[name].dtype == "boolean":
            return exp.Avg(this=exp.cast(column, "INTEGER"))
        yes = exp.cast(column, "TEXT").eq(exp.Literal.string(data[name].iloc[self._design.rows].max()))
        return exp.Avg(this=exp.case().when(yes, "1").else_("0"))

    def _times(self, people: Sequence[Array], k: int) -> dict[str, list[float]]:
        """For each curve, the round times by which the count of events may be known."""
        data, design = self._data, self._design
        (time, event), labels = _outcomes(data, design), sorted(data.labels)
        grid = round_times(design.outcomes[0], [each[design.rows] for each in people], k)
        happened = exp.cast(_column(event), "INTEGER").eq(1)
        figures: dict[str, exp.Expr] = {
            f"events{at}": exp.Filter(
                this=exp.Count(this=exp.Star()),
                expression=exp.Where(this=exp.and_(happened, _column(time) <= exp.Literal.number(moment))),
            )
            for at, moment in enumerate(grid)
        }
        return {
            f"{labels[0]} = {label_of(row[0])}" if labels else "all": [
                moment for moment, count in zip(grid, row[len(labels) :], strict=True) if count is not None
            ]
            for row in (self._release(labels, figures, data.used).told.rows if grid else ())
        }

    def _release(
        self,
        labels: Sequence[str],
        figures: Mapping[str, exp.Expr],
        present: Sequence[str],
        tree: exp.Expr | None = None,
    ) -> Release:
        aliases = (node.as_(name, quoted=True) for name, node in figures.items())
        query = exp.select(*map(_column, labels), *aliases).from_(aliased((tree or self._tree).copy(), "t"))
        for name in present:
            query = query.where(exp.not_(_column(name).is_(exp.Null())))
            if self._types[name] in ("FLOAT", "DOUBLE"):
                query = query.where(exp.not_(exp.IsNan(this=_column(name))))
        grouped = query.group_by(*map(_column, labels)) if labels else query
        return self._checker.release(MOST_GROUPS**2, grouped)


def _refused(release: Release, labels: Sequence[str], *, is_table: bool = False) -> Verdict:
    by = f" by {' and '.join(labels)}" * bool(labels)
    notes = [note for note in release.notes if "with a total" not in note] or list(release.notes)
    if len(release.told.rows) < len(release.true.rows):
        notes.append("Merge rare labels with CASE, or drop that term.")
    if is_table:
        notes.append("If a few rows lack a label, give them a common one with coalesce.")
    why = "; ".join(dict.fromkeys(why for _, why in release.marks.values()))
    return Verdict(" ".join([f"It would imply figures{by} that are held back.", *notes]), why)


def _column(name: str) -> exp.Column:
    return exp.column(name, "t", quoted=True)


def _named(tree: exp.Expr, columns: Sequence[Column]) -> exp.Expr:
    """With the engine's name for each expression as its alias, by which an outer query can use it."""
    tree = first = tree.copy()
    while isinstance(first, exp.SetOperation | exp.Subquery):
        first = first.this
    stars = [at for at, each in enumerate(first.expressions) if each.is_star]
    for at, each in enumerate(first.expressions):
        if not isinstance(each, exp.Alias | exp.Column | exp.Star):
            place = at - len(first.expressions) if stars and at > stars[0] else at
            each.replace(exp.alias_(each.copy(), columns[place].name, quoted=True))
    return tree


def _without_null_tests(tree: exp.Expr) -> exp.Expr:
    """Without `WHERE x IS NOT NULL`, which only does what Stats would."""

    def is_null_test(test: Any) -> bool:
        inner = test.this.unnest() if isinstance(test, exp.Not) else test
        is_test = isinstance(inner, exp.Is) and isinstance(inner.this, exp.Column)
        is_negated = isinstance(test, exp.Not) != bool(inner.args.get("negate"))
        return is_test and is_negated and isinstance(inner.expression, exp.Null)

    tree = tree.copy()
    if where := tree.args.get("where"):
        kept = [test for test in conjuncts(where.this) if not is_null_test(test)]
        tree.set("where", exp.Where(this=exp.and_(*kept)) if kept else None)
    return tree


def _chooses_rows(tree: exp.Expr, *, by_label: bool) -> bool:
    """Whether a column's SQL could be what left a few rows out, or moved them to another group."""
    for node in (n for select in tree.find_all(exp.Select) for each in select.selects for n in each.walk()):
        is_null = isinstance(node, exp.Null) and not isinstance(node.parent, exp.Is)
        is_open = isinstance(node, exp.Case) and not node.args.get("default")
        if is_null or is_open or isinstance(node, exp.Nullif) or (by_label and isinstance(node, _TESTS)):
            return True
    return False
