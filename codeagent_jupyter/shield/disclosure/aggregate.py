"""Aggregate: writes the checked query for one column by groups, with bands for numbers and dates."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlglot
from sqlglot import exp

from ...core.errors import ToolError
from ...sql.checking import nearest
from ...sql.engine import Column, Result
from ...sql.results import MAX_ROWS
from ..frames import kind_of_type
from .checker import Checker
from .release import Release

MOST_KEYS = 3
_BANDS = 10
_MONTHLY_UP_TO = 36
_MISSING, _RARER = "(missing)", "(rarer values)"
_YEAR_LAST = " OR ".join(f"{{0}} LIKE '%{mark}%{mark}____'" for mark in "/.-")
_PERIOD = (
    "CASE WHEN {0} LIKE '____-__-__%' THEN substr({0}, 1, 7) WHEN {0} LIKE '____/%/%' THEN substr({0}, 1, 4) "
    f"WHEN {_YEAR_LAST} THEN substr({{0}}, length({{0}}) - 3, 4) END"
)


@dataclass(frozen=True)
class _Key:
    """`sql` gives each row's group as text, and `label` says that text in words."""

    sql: str
    label: Callable[[str], str] = str


def aggregate(checker: Checker, k: int, measure: str | None, by: Sequence[str]) -> Release:
    """`checker` is open on a query of one table."""
    if len(set(by)) != len(by) or len(by) > MOST_KEYS:
        raise ToolError(f"Group by up to {MOST_KEYS} different columns.")
    table = _Table(checker, k)
    figures, where = {"count": "count(*)"}, ""
    if measure is not None:
        column = table.column(measure)
        figures |= table.figures(column)
        where = f" WHERE {checker.engine.quoted(column.name)} IS NOT NULL"
    keys = [table.pooled(table.key(table.column(name))) for name in by]
    columns = [f"{key.sql} AS label{at}" for at, key in enumerate(keys)]
    columns += [f'{sql} AS "{name}"' for name, sql in figures.items()]
    groups = f" GROUP BY {', '.join(str(at + 1) for at in range(len(keys)))}" * bool(keys)
    release = table.release(f"SELECT {', '.join(columns)} FROM {table.name}{where}{groups}")
    if release.told.truncated:
        raise ToolError(f"That makes over {MAX_ROWS} groups. Use fewer columns, or Query with a filter.")

    def labelled(result: Result) -> tuple[Result, list[int]]:
        rows = result.rows
        order = sorted(range(len(rows)), key=lambda at: list(map(_place, rows[at][: len(keys)])))
        named = [
            (*(key.label(text) for key, text in zip(keys, rows[at], strict=False)), *rows[at][len(keys) :])
            for at in order
        ]
        headings = (*map(Column, by), *result.columns[len(keys) :])
        return replace(result, columns=headings, rows=named), order

    (told, _), (true, order) = labelled(release.told), labelled(release.true)
    marks = {(order.index(row), column): mark for (row, column), mark in release.marks.items()}
    return replace(release, told=told, true=true, marks=marks)


class _Table:
    def __init__(self, checker: Checker, k: int) -> None:
        [parts] = checker.tables
        self._checker, self._engine, self._k = checker, checker.engine, k
        self._protected = protected = checker.protected.get(parts)
        self.name = self._engine.quoted(*parts)
        self._columns = {
            each.name: each
            for each in checker.tables[parts].columns
            if not protected or protected.may_name(each.name)
        }
        self._people = "count(*)"
        if protected and protected.counting == "key":
            self._people = f"count(DISTINCT {self._engine.quoted(protected.person)})"

    def column(self, name: str) -> Column:
        if name not in self._columns:
            guess = f" Did you mean {close!r}?" if (close := nearest(name, self._columns)) else ""
            raise ToolError(f"There is no column {name!r:.100}.{guess} DescribeData lists them.")
        table = self._protected
        if table and table.class_of(name) == "identifier" and name not in table.exempt:
            raise ToolError(f"{name} is an identifier. Choose another column, or leave it out to count rows.")
        return self._columns[name]

    def figures(self, column: Column) -> dict[str, str]:
        kind, value = kind_of_type(column.type), self._engine.quoted(column.name)
        if column.type and kind not in ("number", "boolean"):
            raise ToolError(f"{column.name} is not a measure. Leave `column` out to count rows.")
        value = f"CAST({value} AS INTEGER)" if kind == "boolean" else value
        if self._engine.dialect == "sqlite":
            # It has no stddev and no median. Values near their mean keep the squares exact.
            [(mean,)] = self._peek(f"SELECT coalesce(avg({value}), 0) FROM {self.name}")
            gap = f"({value} - {float(f'{mean:.3g}')!r})"
            variance = f"(avg(power({gap}, 2)) - power(avg({gap}), 2)) * count(*) / nullif(count(*) - 1, 0)"
            return {"mean": f"avg({value})", "std": f"sqrt(abs({variance}))"}
        middle = f"percentile_cont(0.5) WITHIN GROUP (ORDER BY {value})"
        # DuckDB would cut the median of decimals to their scale.
        middle = f"median(CAST({value} AS DOUBLE))" if self._engine.dialect == "duckdb" else middle
        return {"mean": f"avg({value})", "std": f"stddev_samp({value})", "median": middle}

    def key(self, column: Column) -> _Key:
        kind, value = kind_of_type(column.type), self._engine.quoted(column.name)
        text = f"CAST({value} AS TEXT)"
        if kind == "number":
            [(distinct,)] = self._peek(f"SELECT count(DISTINCT {value}) FROM {self.name}")
            bands = self._bands(value) if distinct > 2 * _BANDS else None
            return bands or _Key(text, lambda label: label.removesuffix(".0"))
        period = _PERIOD.format(text)
        some = f"SELECT {value} FROM {self.name} WHERE {value} IS NOT NULL LIMIT 1000"
        is_year = f"substr({period}, 1, 4) BETWEEN '1000' AND '2999'"
        [(dated,)] = self._peek(f"SELECT avg(CASE WHEN {is_year} THEN 1.0 ELSE 0 END) FROM ({some}) t")
        return (self._periods(period) if dated and dated > 0.5 else None) or _Key(text)

    def pooled(self, key: _Key) -> _Key:
        """Rare labels share a group. If that is still too small, it joins the smallest of the others."""
        sql, literal = f"coalesce({key.sql}, '{_MISSING}')", self._engine.literal
        shared = f"SELECT {sql} FROM {self.name} GROUP BY 1"
        release = self.release(shared)
        common = sorted(row[0] for row in release.told.rows)
        if release.told.truncated:
            raise ToolError(f"That makes over {MAX_ROWS} groups. Use another column, or Query with a filter.")
        host = _RARER
        if common and not release.is_whole:
            is_common = f"{sql} IN ({', '.join(map(literal, common))})"
            [(rare,)] = self._peek(f"SELECT {self._people} FROM {self.name} WHERE NOT {is_common}")
            if rare < self._k:
                smallest = f"SELECT {sql} FROM {self.name} WHERE {is_common} GROUP BY 1 ORDER BY count(*), 1"
                [(host,)] = self._peek(smallest)
            sql = f"CASE WHEN {is_common} THEN {sql} ELSE {literal(host)} END"

        def label(text: str) -> str:
            words = text if text in (_MISSING, _RARER) else key.label(text)
            return words + " (with rarer values)" * (text == host != _RARER)

        return _Key(sql, label)

    def release(self, sql: str) -> Release:
        return self._checker.release(MAX_ROWS, self._tree(sql))

    def _bands(self, value: str) -> _Key | None:
        """Open at both ends, since the outermost edges would place the lowest and the highest row."""
        low, high = self._ends(value)
        if low is None or high is None or not 0 < (spread := float(high) - float(low)) < math.inf:
            return None
        width = round_step(spread)
        first, last = (math.floor(round(float(end) / width, 9)) for end in (low, high))
        # Without the nudge, 0.3 would fall under 0.3.
        band = _clamped(f"floor({value} / {width!r} + 1e-9)", str(first), str(last))

        def label(text: str) -> str:
            start, end = (f"{(int(text) + step) * width:.12g}" for step in (0, 1))
            if int(text) in (first, last):
                return f"under {end}" if int(text) == first else f"{start} and over"
            return f"{start} to under {end}"

        return _Key(f"CAST(CAST({band} AS BIGINT) AS TEXT)", label)

    def _periods(self, month: str) -> _Key | None:
        first, last = self._ends(month)
        if not all(re.fullmatch(r"\d{4}(-\d\d)?", end or "") for end in (first, last)):
            return None
        months = [12 * int(end[:4]) + int(end[5:] or 0) for end in (first, last)]
        size = 7 if len(first) == len(last) == 7 and months[1] - months[0] < _MONTHLY_UP_TO else 4
        first, last = first[:size], last[:size]
        ends = {first: f"up to {first}", last: f"from {last}"} if first != last else {first: "any"}
        period = _clamped(f"substr({month}, 1, {size})", f"'{first}'", f"'{last}'")
        return _Key(period, lambda text: ends.get(text, text))

    def _ends(self, value: str) -> tuple[Any, ...]:
        """They only place round edges, so the ledger is spared."""
        with self._checker.drafting():
            return self.release(f"SELECT min({value}), max({value}) FROM {self.name}").told.rows[0]

    def _peek(self, sql: str) -> list[tuple[Any, ...]]:
        """Unchecked, so it may only decide how to ask."""
        return self._engine.run(self._tree(sql), 1).rows

    def _tree(self, sql: str) -> exp.Expr:
        return sqlglot.parse_one(sql, dialect=self._engine.dialect)


def round_step(spread: float) -> float:
    """The least round width that makes at most ten bands."""
    unit = 10.0 ** math.floor(math.log10(spread / _BANDS))
    return next(step * unit for step in (1, 2, 5, 10, 20) if spread / (step * unit) <= _BANDS)


def _clamped(value: str, low: str, high: str) -> str:
    return f"CASE WHEN {value} < {low} THEN {low} WHEN {value} > {high} THEN {high} ELSE {value} END"


def _place(label: str) -> tuple[bool, float, str]:
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", label)
    return label in (_MISSING, _RARER), float(label) if is_number else math.inf, label
