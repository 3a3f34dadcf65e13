"""Arranges a query's rows for a test or a model, and says which rows each figure will rest on."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...core.errors import ToolError
from ...core.text import counted
from ..engine import Result
from .formulas import MOST_TERMS, Formula, parse_formula

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

MOST_GROUPS = 200
MOST_CELLS = 20_000_000


class DataError(ToolError):
    """The rows do not suit the method. `masked` is the message without what was put in it by `found`."""

    def __init__(self, message: str) -> None:
        super().__init__(re.sub("[\x02\x03]", "", message))
        self.masked = re.sub("\x02[^\x03]*\x03", "…", message)


def found(value: object) -> str:
    """Marks a label or a count from the data, in the message of a DataError."""
    return "\x02" + (f"{value:,}" if isinstance(value, int) else str(value).replace("\x03", "")) + "\x03"


@dataclass(frozen=True, eq=False)
class Group:
    """Rows that have a figure of their own: a sample, a cell of a table, or a level of a predictor."""

    label: str
    rows: Array
    """Positions in the query's result."""
    values: tuple[Array, ...] = ()
    """For a test, the sample, or the two sides of its pairs."""
    columns: tuple[str, ...] = ()
    """If its rows are all that have a value in these, whatever the others hold."""


@dataclass(frozen=True, eq=False)
class Term:
    """One column of a model's matrix, which gets one coefficient."""

    name: str
    factors: tuple[str, ...]
    """The query's columns that it is made from. The intercept has none."""
    values: Array

    @property
    def source(self) -> str:
        return ":".join(self.factors)


@dataclass(frozen=True, eq=False)
class Design:
    """All that a fit is given."""

    subject: str
    """What is analysed, in the query's own names."""
    selected: int
    """How many rows the query gave."""
    rows: Array
    """The positions of those that are used. Outcomes, terms and the offset are in this order."""
    groups: tuple[Group, ...] = ()
    outcomes: tuple[Array, ...] = ()
    terms: tuple[Term, ...] = ()
    offset: Array | None = None
    shape: tuple[int, ...] = ()
    """For a table of counts, how `groups` fills it, row by row."""
    expected: float = 0.0
    """The mean that one sample is tested against."""
    notes: tuple[str, ...] = ()

    @property
    def residual_df(self) -> int:
        return len(self.rows) - (len(self.terms) or len(self.groups))


class Data:
    """A query's columns, each converted at first use."""

    def __init__(self, result: Result, formula: str | None) -> None:
        self.names = [column.name for column in result.columns]
        if repeated := next((n for at, n in enumerate(self.names) if n in self.names[:at]), None):
            raise ToolError(f"The query selects {repeated} twice. Give each column a name of its own.")
        self.formula = parse_formula(formula, self.names) if formula and formula.strip() else None
        self.size = len(result.rows)
        if not self.size:
            raise DataError("The query gives no rows.")
        self._rows = result.rows
        self._series: dict[str, Any] = {}
        self.labels: set[str] = set()
        """The columns that were used as categories."""

    @property
    def used(self) -> list[str]:
        return [name for name in self.names if name in self._series]

    def repeat(self, counts: Array, labels: Sequence[str], numbers: dict[str, Array]) -> None:
        """Each row stands for that many, which share its `labels` and have these `numbers`."""
        self._series = {name: self[name].repeat(counts) for name in labels}
        self._series |= {name: pd.Series(values) for name, values in numbers.items()}
        self.size = int(counts.sum())

    def __getitem__(self, name: str) -> Any:
        if name not in self._series:
            at = self.names.index(name)
            self._series[name] = _series(name, [row[at] for row in self._rows])
        return self._series[name]

    def is_number(self, name: str) -> bool:
        return bool(self[name].dtype == float)

    def complete(self, *names: str) -> Array:
        if empty := next((name for name in names if self[name].isna().all()), None):
            raise DataError(f"{empty} has only missing values.")
        rows = np.flatnonzero(np.all([self[name].notna() for name in names], axis=0))
        if not len(rows):
            raise DataError(f"No row has a value for each of {', '.join(names)}.")
        return rows

    def numbers(self, name: str, rows: Array) -> Array:
        if not (self.is_number(name) or self[name].dtype == "boolean"):
            raise DataError(f"{name} must be a number, and is text or a date. Convert it in the SQL.")
        return np.asarray(self[name].iloc[rows], dtype=float)

    def levels(self, name: str, rows: Array, reference: str | None = None) -> Any:
        """A pandas Categorical with sorted labels, or with the reference first."""
        codes, values = pd.factorize(self[name].iloc[rows], sort=True)
        if len(values) > MOST_GROUPS:
            raise DataError(
                f"{name} has {found(len(values))} different values, and may have {MOST_GROUPS} as a category."
                " Group them, or convert it to a number, in the SQL."
            )
        self.labels.add(name)
        labels = list(map(label_of, values))
        levels = pd.Categorical.from_codes(codes, labels)
        if reference is None:
            return levels
        if reference not in labels:
            raise DataError(f"{name} has no level {reference}. It has: {found(', '.join(labels[:20]))}.")
        return levels.reorder_categories([reference, *(label for label in labels if label != reference)])

    def split(self, name: str, rows: Array, levels: Any = None) -> list[Group]:
        levels = self.levels(name, rows) if levels is None else levels
        return [
            Group(f"{name} = {label}", rows[levels.codes == at]) for at, label in enumerate(levels.categories)
        ]

    def plain_columns(self) -> list[str]:
        """For a test: the formula's columns in order, or else all."""
        if not (formula := self.formula):
            return self.names
        if formula.offset or any(len(term) > 1 for term in formula.terms):
            raise ToolError("This method takes no interaction or offset. Use ols or anova_lm for those.")
        return [*formula.outcomes, *formula.predictors]


def label_of(value: Any) -> str:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return repr(float(value)).removesuffix(".0") if is_number else str(value)


def _series(name: str, cells: Sequence[Any]) -> Any:
    types = set(map(type, cells)) - {type(None)}
    if types == {bool}:
        return pd.Series(cells, dtype="boolean")
    if types <= {int, float, Decimal}:
        series = pd.Series(np.fromiter(cells, float, len(cells)))
        if np.isinf(series).any():
            raise DataError(f"{name} has infinite values. Filter them out in the SQL.")
        return series
    if len(types) > 1 or types & {list, dict, tuple, bytes}:
        raise DataError(f"{name} mixes types, or holds nested values. Cast it to one plain type in the SQL.")
    return pd.Series([cell if cell is None else str(cell) for cell in cells], dtype=object)


def samples(data: Data) -> Design:
    """`value ~ group`, or one column for each sample."""
    names, formula = data.plain_columns(), data.formula
    if formula and formula.outcomes and formula.terms:
        if len(names) != 2:
            raise ToolError("This test takes value ~ group, with one column on each side.")
    elif len(names) == 2 and data.is_number(names[1]) and not data.is_number(names[0]):
        names = names[::-1]
    elif len(names) != 2 or data.is_number(names[1]):
        groups = [Group(n, rows := data.complete(n), (data.numbers(n, rows),), (n,)) for n in names]
        kinds = [len(np.unique(group.values[0])) for group in groups]
        if not formula and len(names) == 2 and 2 in kinds and max(kinds) > 5:
            group, value = names if kinds[0] == 2 else reversed(names)
            raise ToolError(
                f"{group} has two values, so it looks like a group. To compare its groups, give the formula "
                f"{value} ~ {group}. To compare the two columns, give ~ {value} + {group}."
            )
        used = np.unique(np.concatenate([group.rows for group in groups]))
        return Design(", ".join(names), data.size, used, tuple(groups))
    value, by = names
    rows = data.complete(value, by)
    groups = [replace(group, values=(data.numbers(value, group.rows),)) for group in data.split(by, rows)]
    return Design(f"{value} by {by}", data.size, rows, tuple(groups))


def one_sample(data: Data) -> Design:
    """`value ~ 5`, or the column and then a constant."""
    name, *others = data.plain_columns() or [""]
    expected = data.formula.constant if data.formula else 0.0
    if not data.formula and len(others) == 1 and data[others[0]].nunique() == 1:
        expected = float(data.numbers(others[0], data.complete(others.pop()))[0])
    if others or not name or expected is None:
        raise ToolError("This test takes one column and the mean to test against, as in weight ~ 70.")
    rows = data.complete(name)
    group = Group(name, rows, (data.numbers(name, rows),))
    return Design(f"{name} against {expected:g}", data.size, rows, (group,), expected=expected)


def pairs(data: Data) -> Design:
    """Every two columns, over the rows that have both."""
    names = data.plain_columns()
    if not 2 <= len(names) <= 20:
        raise ToolError(f"This test takes 2 to 20 columns of numbers, and has {len(names)}.")
    groups = []
    for both in combinations(names, 2):
        rows = data.complete(*both)
        groups.append(Group(" and ".join(both), rows, tuple(data.numbers(name, rows) for name in both), both))
    used = np.flatnonzero(np.sum([data[name].notna() for name in names], axis=0) > 1)
    return Design(", ".join(names), data.size, used, tuple(groups))


def one_pair(data: Data) -> Design:
    if len(names := data.plain_columns()) != 2:
        raise ToolError("A paired test takes two columns, with each pair on one row.")
    return replace(pairs(data), subject=" minus ".join(names))


def table(data: Data) -> Design:
    """Two columns of labels, counted against each other."""
    advice = "Select two columns of labels, with one row for each observation, and do not aggregate."
    if len(names := data.plain_columns()) != 2:
        raise ToolError(f"This test counts for itself. {advice}")
    rows = data.complete(*names)
    down, across = (data.split(name, rows) for name in names)
    for name, groups in zip(names, (down, across), strict=True):
        if len(groups) < 2:
            raise DataError(f"{name} is constant, so there is nothing to compare.")
        if len(groups) == len(rows):
            raise DataError(f"No value of {name} is repeated. {advice}")
    if len(down) * len(across) > MOST_GROUPS:
        raise DataError(
            f"The table has {found(len(down))} by {found(len(across))} cells, and may have {MOST_GROUPS}."
        )
    cells = (
        Group(f"{one.label}, {other.label}", np.intersect1d(one.rows, other.rows, assume_unique=True))
        for one in down
        for other in across
    )
    return Design(" by ".join(names), data.size, rows, tuple(cells), shape=(len(down), len(across)))


def linear(data: Data) -> Design:
    formula, design = _model(data, 1)
    return replace(design, outcomes=(_varying(data, formula.outcomes[0], design.rows),))


def counts(data: Data) -> Design:
    design = linear(data)
    if (design.outcomes[0] < 0).any() or (design.outcomes[0] % 1).any():
        raise DataError("The outcome must be counts: whole numbers from 0. For a rate, add offset(log_time).")
    return design


def binary(data: Data) -> Design:
    formula, design = _model(data, 1)
    name = formula.outcomes[0]
    if (count := data[name].iloc[design.rows].nunique()) != 2:
        raise DataError(f"{name} must have two values, and has {found(int(count))}.")
    no, yes = data.split(name, design.rows)
    return replace(
        design,
        outcomes=(np.isin(design.rows, yes.rows).astype(float),),
        groups=(*design.groups, no, yes),
        notes=(f"The odds are those of {yes.label}, which {len(yes.rows):,} rows have.", *design.notes),
    )


def hazards(data: Data) -> Design:
    formula, design = _model(data, 2)
    if not (terms := tuple(term for term in design.terms if term.source)):
        raise ToolError("A Cox model needs a predictor. For the curve alone, use kaplan_meier.")
    outcomes = _survival(data, formula, design.rows)
    events = Group("events", design.rows[outcomes[1] == 1])
    return replace(design, terms=terms, outcomes=outcomes, groups=(*design.groups, events))


def curves(data: Data) -> Design:
    formula = _formula(data, 2)
    if formula.offset or len(formula.predictors) > 1:
        raise ToolError("Kaplan-Meier takes Surv(time, event) ~ group, or ~ 1. Combine groups in the SQL.")
    rows = data.complete(*formula.outcomes, *formula.predictors)
    time, event = _survival(data, formula, rows)
    groups = data.split(formula.predictors[0], rows) if formula.terms else [Group("all", rows)]
    places = (np.searchsorted(rows, group.rows) for group in groups)
    groups = [replace(g, values=(time[at], event[at])) for g, at in zip(groups, places, strict=True)]
    return Design(_spelled(formula), data.size, rows, tuple(groups), (time, event))


def _survival(data: Data, formula: Formula, rows: Array) -> tuple[Array, Array]:
    time, event = (data.numbers(name, rows) for name in formula.outcomes)
    if not np.isin(event, (0, 1)).all():
        raise DataError(f"{formula.outcomes[1]} must be 1 or true for an event, and 0 or false if censored.")
    if not event.any():
        raise DataError(f"{formula.outcomes[1]} has no events.")
    if (time < 0).any():
        raise DataError(f"{formula.outcomes[0]} has negative times.")
    return time, event


def _varying(data: Data, name: str, rows: Array) -> Array:
    values = data.numbers(name, rows)
    if not np.ptp(values):
        raise DataError(f"{name} is constant in these rows.")
    return values


def _formula(data: Data, outcomes: int) -> Formula:
    names = data.names
    formula = data.formula or Formula(tuple(names[:outcomes]), [(name,) for name in names[outcomes:]])
    if len(formula.outcomes) != outcomes or formula.constant not in (None, 1):
        example = "cost ~ age + ward" if outcomes == 1 else "Surv(time, event) ~ arm"
        raise ToolError(f"This model takes a formula such as {example}, or those columns in that order.")
    return formula


def _spelled(formula: Formula) -> str:
    left = ", ".join(formula.outcomes)
    right = [*map(":".join, formula.terms)] or ["1"]
    right += [f"offset({formula.offset})"] * bool(formula.offset) + ["0"] * (not formula.has_intercept)
    return f"{f'Surv({left})' if len(formula.outcomes) > 1 else left} ~ {' + '.join(right)}"


def _model(data: Data, outcomes: int) -> tuple[Formula, Design]:
    """patsy codes the categories. It is given values under keys, and no text to evaluate."""
    import patsy

    formula = _formula(data, outcomes)
    rows = data.complete(*formula.outcomes, *formula.predictors, *filter(None, [formula.offset]))
    values: dict[str, Any] = {}
    widths: dict[str, int] = {}
    groups: list[Group] = []
    references = []
    for name in formula.predictors:
        if data.is_number(name) and name not in formula.categorical:
            values[name], widths[name] = _varying(data, name, rows), 1
            groups += data.split(name, rows) if len(pd.unique(values[name])) == 2 else []
            continue
        values[name] = data.levels(name, rows, formula.categorical.get(name))
        levels = data.split(name, rows, values[name])
        if len(levels) == 1:
            raise DataError(f"{name} is constant in these rows.")
        widths[name] = len(levels)
        groups += levels
        references.append(levels[0].label)
    most = 1 + sum(math.prod(widths[name] for name in term) for term in formula.terms)
    if most > 2 * MOST_TERMS or most * len(rows) > MOST_CELLS:
        raise DataError(
            f"The model has up to {found(most)} coefficients and {found(len(rows))} rows. The limits are "
            f"{2 * MOST_TERMS}, and {MOST_CELLS:,} for the two multiplied. Use fewer terms, or a sample."
        )
    has_intercept = formula.has_intercept or outcomes == 2
    terms = [Term("Intercept", (), np.ones(len(rows)))] * has_intercept
    if formula.terms:
        parts = [patsy.Term([patsy.LookupFactor(name) for name in term]) for term in formula.terms]
        description = patsy.ModelDesc([], [patsy.INTERCEPT] * has_intercept + parts)
        matrix = patsy.dmatrix(description, values, NA_action=patsy.NAAction(NA_types=[]))
        info = matrix.design_info
        terms += [
            Term(info.column_names[at], tuple(f.name() for f in term.factors), np.asarray(matrix)[:, at])
            for term, span in info.term_slices.items()
            for at in range(span.start, span.stop)
            if term.factors
        ]
    _check_estimable(terms, len(rows))
    notes = (f"Reference levels: {'; '.join(references)}.",) * bool(references and has_intercept)
    offset = data.numbers(formula.offset, rows) if formula.offset else None
    design = Design(_spelled(formula), data.size, rows, tuple(groups), (), tuple(terms), offset, notes=notes)
    return formula, design


def _check_estimable(terms: Sequence[Term], rows: int) -> None:
    """statsmodels would share an effect out among such terms, and give numbers that mean nothing."""
    if not terms:
        raise ToolError("The formula has no terms.")
    if rows <= len(terms):
        raise DataError(f"Too few rows: {found(rows)} for {found(counted(len(terms), 'coefficient'))}.")
    if empty := next((term for term in terms if not term.values.any()), None):
        raise DataError(
            f"No row has {found(empty.name)}. Merge levels in the SQL, or drop the term {empty.source}."
        )
    matrix = np.column_stack([term.values / np.linalg.norm(term.values) for term in terms])
    own = np.abs(np.diag(np.linalg.qr(matrix, mode="r")))
    if (own < 1e-9).any():
        term = terms[int(np.argmax(own < 1e-9))]
        raise DataError(f"{found(term.name)} is collinear: the other terms determine it. Drop {term.source}.")
