"""Stats on a protected database, from which no row is fetched.

The engine gives each group's size, means and cross products. Made-up rows with exactly those give the same
result as the real ones, for the methods that depend on nothing else.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from sqlglot import exp

from ...core.errors import ToolError
from ...sql.checking import listed
from ...sql.engine import Engine, Result
from ...sql.stats import designs
from ...sql.stats.designs import MOST_CELLS, Array, Data, DataError, Design
from ...sql.stats.formulas import Formula, parse_formula
from ...sql.stats.methods import METHODS, Method
from ..frames import kind_of_type
from .checker import PersonRows
from .dialects import as_number, run, select, types_of
from .leverage import LEAST_DF, SINGLED_OUT, TOO_FEW, limits

IN_ENGINE = (
    *("ttest_1samp", "ttest_rel", "ttest_ind", "welch", "f_oneway"),
    *("chi2_contingency", "fisher_exact", "pearsonr", "ols", "anova_lm"),
)
MOST_GROUPS = 1_000
MOST_NUMBERS = 30
_INSTEAD = "load the rows into a dataframe with RunPython, keeping the person key, and run Stats on that"


def designed(
    engine: Engine, rows: PersonRows, used: list[str], method: Method, text: str | None, k: int
) -> tuple[Data, Design, str]:
    """And why it may not be released, if it may not."""
    if method not in [METHODS[name] for name in IN_ENGINE]:
        raise ToolError(
            f"{method.title} needs the rows, and none is fetched from a protected database. "
            f"These run inside it: {', '.join(IN_ENGINE)}. Otherwise {_INSTEAD}."
        )
    names = [column.name for column in rows.columns]
    formula = parse_formula(text, names) if text and text.strip() else None
    table = _Table(engine, rows, used)
    labels = table.labels(method, formula)
    numbers = [name for name in used if name not in labels]
    if len(numbers) > MOST_NUMBERS:
        raise ToolError(f"In a database, a fit may have {MOST_NUMBERS} columns of numbers. Use fewer.")
    for term in formula.terms if formula else ():
        if len(term) > 1 and not set(term) <= set(labels):
            raise ToolError(f"In a database, compute {':'.join(term)} in the SQL, or {_INSTEAD}.")
    is_pairwise = len(numbers) > (2 if method.design is designs.pairs else 1) and not labels
    if is_pairwise and method.design in (designs.samples, designs.pairs) and table.has_partial_rows:
        raise ToolError("In a database, these columns must be missing together. Filter with IS NOT NULL.")
    cells = table.cells(labels, numbers, k)
    counts = np.array([count for _, count, _, _ in cells])
    firsts = [tuple(dict(zip(labels, own, strict=True)).get(name) for name in names) for own, *_ in cells]
    data = Data(Result(rows.columns, firsts), text)
    made = np.concatenate([_rows_with(*cell[1:]) for cell in cells]).T if numbers else ()
    data.repeat(counts, labels, dict(zip(numbers, made, strict=True)))
    design = replace(method.design(data), selected=table.selected)
    if table.people - (len(design.terms) or (len(design.groups) if labels else len(numbers))) < LEAST_DF:
        return data, design, TOO_FEW
    if numbers and table.singles_out(labels, numbers, sum(products for *_, products in cells), k):
        return data, design, SINGLED_OUT.format(f"{listed(numbers)}, or in a combination,", k)
    return data, design, ""


class _Table:
    """The query's rows that have a value in each column that is used."""

    def __init__(self, engine: Engine, rows: PersonRows, used: list[str]) -> None:
        self._engine, self._keys = engine, [f"p{at}" for at in range(rows.keys)]
        self._counts = [f"count(DISTINCT {key})" for key in self._keys]
        self._sql = {c.name: f"c{at}" for at, c in enumerate(rows.columns) if c.name in used}
        tests = [f"{each} IS NOT NULL" for each in self._sql.values()]
        self._rows = select([*self._sql.values(), *self._keys], rows.query, where=" AND ".join(tests))
        some = f"count(CASE WHEN {' OR '.join(tests)} THEN 1 END)"
        [(self.selected, filled)] = self._run(select(["count(*)", some], rows.query))
        [(self.size, *people)] = self._run(select(["count(*)", *self._counts], self._rows))
        self.people, self.has_partial_rows = min(people), filled > self.size
        if self.people <= LEAST_DF:
            raise ToolError(TOO_FEW)
        if self.size * len(used) > MOST_CELLS:
            raise ToolError(f"A fit may have {MOST_CELLS:,} values. Use fewer columns, or a filter.")
        if engine.dialect == "sqlite":
            texts = [f"max(typeof({each}) IN ('text', 'blob'))" for each in self._sql.values()]
            kinds = ["text" if is_text else "number" for is_text in self._run(select(texts, self._rows))[0]]
        else:
            [typed] = types_of([exp.select(*self._sql.values()).from_(self._rows.subquery("t"))], engine)
            kinds = list(map(kind_of_type, typed))
        self._kinds = dict(zip(self._sql, kinds, strict=True))

    def labels(self, method: Method, formula: Formula | None) -> list[str]:
        """The columns that will be taken as categories."""
        names = list(self._sql)
        labels = [name for name in names if self._kinds[name] != "number"]
        if method.design is designs.table:
            return names
        if method.design is designs.linear:
            others = formula.predictors if formula else names[1:]
            counts = [f"count(DISTINCT {self._sql[name]})" for name in others]
            distinct = self._run(select(counts, self._rows))[0] if others else ()
            chosen = {*labels, *(formula.categorical if formula else ())}
            labels = [n for n, count in zip(others, distinct, strict=True) if n in chosen or count == 2]
        elif method.design is not designs.samples:
            labels = []
        elif formula:
            labels = formula.predictors if formula.outcomes else []
        elif not labels:
            raise ToolError("Give a formula: `value ~ group`, or `~ a + b` to compare two columns.")
        if texts := [n for n in names if n not in labels and self._kinds[n] not in ("number", "boolean")]:
            raise DataError(f"{texts[0]} must be a number, and is text or a date. Convert it in the SQL.")
        return labels

    def cells(self, labels: list[str], numbers: list[str], k: int) -> list[tuple[Any, int, Array, Array]]:
        """Each group's labels, size, means and centred cross products. Those of a small one stay inside."""
        by = [self._sql[name] for name in labels]
        sizes = select([f"{count} AS n{at}" for at, count in enumerate(self._counts)], self._rows, by=by)
        least = [f"min(n{at})" for at in range(len(self._keys))]
        [(groups, *people)] = self._run(select(["count(*)", *least], sizes))
        if min(people) < k or groups > MOST_GROUPS:
            raise ToolError(
                f"In a database, each combination of {listed(labels)} needs {k} people, and there may be "
                f"{MOST_GROUPS:,}. Merge rare labels with CASE, drop a term, or {_INSTEAD}."
            )
        width = len(numbers)
        pairs = list(combinations_with_replacement(range(width), 2))
        sums = [*(f"min(m{at})" for at in range(width)), *(f"sum(z{a} * z{b})" for a, b in pairs)]
        cells = []
        for row in self._run(select([*by, "count(*)", *sums], self._centred(labels, numbers), by=by)):
            count, *values = row[len(by) :]
            figures, products = np.array(values, float), np.zeros((width, width))
            if not np.isfinite(figures).all():
                raise DataError("A column has NaN or infinite values. Filter them out in the SQL.")
            for (a, b), value in zip(pairs, figures[width:], strict=True):
                # Rounding in the mean of a constant column must not pass for variation.
                noise = count * 1e-26 * abs(figures[a] * figures[b])
                products[a, b] = products[b, a] = value if abs(value) > noise else 0
            cells.append((row[: len(by)], count, figures[:width], products))
        return cells

    def singles_out(self, labels: list[str], numbers: list[str], products: Any, k: int) -> bool:
        """By the sum of the highest leverages, which bounds what those people hold of any combination."""
        scale = np.sqrt(np.diag(products))
        scale[scale == 0] = np.inf
        sizes, directions = np.linalg.eigh(products / np.outer(scale, scale))
        # What sums of squares cannot resolve is taken to be as small as they can.
        weights = (directions / np.sqrt(np.maximum(sizes, 1e-15))).T / scale
        sums = [" + ".join(f"({w!r}) * z{at}" for at, w in enumerate(row)) for row in weights.tolist()]
        turned = select(
            [*self._keys, *(f"{s} AS w{at}" for at, s in enumerate(sums))], self._centred(labels, numbers)
        )
        leverage = f"sum({' + '.join(f'w{at} * w{at}' for at in range(len(sums)))}) AS h"
        for key in self._keys:
            ranked = select(
                ["h", "row_number() OVER (ORDER BY h DESC) AS place"], select([leverage], turned, by=[key])
            )
            tests = [f"sum(CASE WHEN place <= {n} THEN h END) >= {share}" for n, share in limits(k).items()]
            if self._run(select([" OR ".join(tests)], ranked))[0][0]:
                return True
        return False

    def _centred(self, labels: list[str], numbers: list[str]) -> exp.Select:
        """Each number's mean in its group as `m0` and so on, and its distance from that as `z0`."""
        by = [self._sql[name] for name in labels]
        window = f"OVER (PARTITION BY {', '.join(by)})" if by else "OVER ()"
        columns = []
        for at, name in enumerate(numbers):
            value = f"CAST({as_number(self._sql[name], self._kinds[name])} AS DOUBLE PRECISION)"
            columns += [f"avg({value}) {window} AS m{at}", f"{value} - avg({value}) {window} AS z{at}"]
        return select([*by, *self._keys, *columns], self._rows.copy())

    def _run(self, query: exp.Expr) -> list[tuple[Any, ...]]:
        return run(query, self._engine, MOST_GROUPS).rows


def _rows_with(count: int, means: Array, products: Array) -> Array:
    scale = np.sqrt(np.diag(products))
    safe = np.where(scale > 0, scale, 1)
    sizes, directions = np.linalg.eigh(products / np.outer(safe, safe))
    rank = min(len(means), count - 1)
    sizes = np.where(sizes > 1e-14, sizes, 0)
    root = (directions * np.sqrt(sizes)).T[-rank:] * scale
    # Cosines of rising frequency have a mean of zero, and are orthogonal.
    angles = np.outer(np.arange(count) + 0.5, np.arange(1, rank + 1)) * (np.pi / count)
    return np.asarray(means + np.sqrt(2 / count) * np.cos(angles) @ root)
