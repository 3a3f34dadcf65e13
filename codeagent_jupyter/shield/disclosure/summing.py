"""The query that sums up people's rows into facts about each group. It has five steps.

1. Cells: rows, or for speed the rows of one bucket whose values have the same signs.
2. Units: people, or else the ledger's buckets.
3. Ranks among a group's units.
4. Buckets, if those are not the units already, for the ledger's sketches.
5. Groups.
"""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import exp

from .dialects import TypeKind, as_number, as_text, by_bucket, raw, select
from .person_sets import BUCKETS

ADDED_UP = ("count", "countif", "sum", "avg", "min", "max")
"""The aggregates, by sqlglot's keys, that follow from the cells in any engine."""
MERGED = {
    "stddev": "stddev_samp",
    "stddevsamp": "stddev_samp",
    "stddevpop": "stddev_pop",
    "variance": "var_samp",
    "variancepop": "var_pop",
    "corr": "corr",
}
"""Those of which DuckDB can merge the cells' states, with its names for them."""


@dataclass
class Series:
    """One value for each row, which is NULL where the row does not contribute. The first is always 1."""

    node: exp.Expr
    kind: TypeKind = "number"
    is_summed: bool = False
    is_ranked: bool = False
    is_sketched: bool = False
    is_shaped: bool = False
    """Whether its range is wanted, and how many have its most common value."""
    is_made: bool = False
    """Whether the values that many people have are wanted."""

    @property
    def is_number(self) -> bool:
        return self.kind not in ("text", "date")

    @property
    def is_only_averaged(self) -> bool:
        """Whether its buckets' sums are wanted, and no single value is."""
        is_averaged = self.is_number and self.is_summed and self.is_sketched and self.is_shaped
        return is_averaged and not (self.is_ranked or self.is_made)


class FactsQuery:
    """Over rows with the `labels`, a person `p`, hashes `h` and `r` of person and row, and values `v0`...

    `final` has the columns of its result, after the labels. `sketch` names the numbers that the column of
    that name has for each bucket, and `sets` has the places of the six that make each set.
    """

    def __init__(self, labels: list[str], dialect: str, k: int, *, exact: bool, has_row: bool) -> None:
        self._labels, self._dialect, self._k = labels, dialect, k
        self.is_exact, self.has_row = exact, has_row and exact
        self._signs: dict[str, str] = {}
        self._cell = {"1" if exact else "count(*)": "n"}
        self._unit: dict[str, str] = {}
        self._ranks: dict[str, str] = {}
        self._bucket: dict[str, str] = {}
        self.sketch: dict[str, int] = {}
        self.sets: dict[tuple[int, str], list[int]] = {}
        self.final = {"sketch": ""}

    def add(self, at: int, series: Series, *, by_means: bool) -> None:
        """With `by_means`, its range is that of the cells' means, and `alike` is not counted."""
        value = as_number(f"v{at}", series.kind)
        if series.kind == "text" and self._dialect == "postgres" and not series.is_ranked:
            value = f"CAST({value} AS TEXT)"
        sign = self._sign(value, series) if at else "1"
        rows = self._rows(f"{sign} IS NOT NULL")
        self._count(f"units{at}", f"{rows} > 0")
        if series.is_sketched:
            self._sketch(at, "all", f"{sign} IS NOT NULL")
        if series.is_number and at:
            nonzero = self._rows(f"{sign} <> 0")
            self._count(f"nonzero{at}", f"{nonzero} > 0")
            self._count(f"zero{at}", f"{rows} > {nonzero}")
            if series.is_sketched:
                self._sketch(at, "nonzero", f"{sign} <> 0")
        if series.is_summed and series.is_number:
            part = self._of_cell("sum", value) if at else "n"
            size = self._of_unit(f"sum(abs(CAST({part} AS DOUBLE PRECISION)))")
            self._total(f"total{at}", "sum", size)
            if series.is_sketched and series.is_shaped:
                total = self._of_unit(f"sum(CAST({part} AS DOUBLE PRECISION))")
                self.final[f"sums{at}"] = by_bucket([self._of_bucket("sum", total)], self._dialect)
            if self.is_exact:
                two = f"CASE WHEN {self._rank(size, 'DESC')} <= 2 THEN {size} END"
                self._total(f"top_two{at}", "sum", two)
            else:
                self._total(f"top_two{at}", "max", f"2 * {size}")
        if by_means:
            for name, end in (("low", "min"), ("high", "max")):
                self._total(f"{name}{at}", end, self._of_unit(f"{end}({self._of_cell('sum', value)} / n)"))
        elif series.is_shaped:
            low = self._end("min", value)
            alike = self._shape(at, low, self._end("max", value))
            for end in ("min", "max") if series.is_made else ():
                test = f"{alike} >= {self._k} AND {alike} * {self._k} >= {self._window(f'count({low})')}"
                self._total(f"common_{end}{at}", end, f"CASE WHEN {test} THEN {low} END")
        for end, order in (("min", "ASC"), ("max", "DESC")) if series.is_ranked else ():
            name, own = f"{end}{at}", self._end(end, value if series.kind == "boolean" else f"v{at}")
            self._total(name, end, f"CASE WHEN {self._rank(own, order)} = {self._k} THEN {own} END")
            self.final[f"text_{name}"] = as_text(self.final[name], self._dialect)
            if series.kind == "interval":
                self.final[name] = as_number(self.final[name], series.kind)

    def add_repeats(self) -> None:
        """The most people that have the same number of rows."""
        rows = self._rows("1 IS NOT NULL")
        self._shape(0, rows, rows)

    def figure(self, function: str, own: list[int], series: Series) -> str:
        """An aggregate of the `own` series, from the cells, which saves reading the rows again."""
        if function in MERGED:
            call = f"{MERGED[function]}({', '.join(f'v{at}' for at in own)}) EXPORT_STATE"
            state = self._of_unit(f"combine_aggr({self._cell.setdefault(call, f'c{len(self._cell)}')})")
            return f"finalize(combine_aggr({self._of_bucket('combine_aggr', state)}))"
        [at] = own
        value = as_number(f"v{at}", series.kind)
        if function in ("min", "max"):
            return self._of_group(function, self._end(function, value))
        total = self._of_group("sum", self._of_unit(f"sum({self._of_cell('sum', value) if at else 'n'})"))
        if function != "avg":
            return total
        rows = self._rows(f"{self._sign(value, series)} IS NOT NULL")
        total += " * 1.0" * (self._dialect == "sqlite")
        return f"{total} / {self._of_group('sum', rows)}"

    def over(self, rows: exp.Select, where: str) -> exp.Select:
        labels, bucket = self._labels, f"h & {BUCKETS - 1}"
        unit = ["b", "p"] if self.is_exact else ["b"]
        keys = [*labels, f"{bucket} AS b", *unit[1:], *_named(self._signs)]
        cells = select([*keys, *_named(self._cell)], rows, where=where)
        if not self.is_exact:
            # PostgreSQL would sort all the rows if that served later steps, so there it goes backwards.
            # SQLite always sorts, and fastest if the first key varies.
            places = range(len(keys), 0, -1)
            first = len(labels) + 1 if self._dialect == "sqlite" else 0
            by = self._one_key(rows, bucket) or map(str, sorted(places, key=lambda at: at != first))
            cells.group_by(*map(raw, by), copy=False)
        units = select([*labels, "b", *_named(self._unit)], cells, by=[*labels, *unit])
        ranked = select(["*", *_named(self._ranks)], units) if self._ranks else units
        buckets = select([*labels, "b", *_named(self._bucket)], ranked, by=[*labels, "b"] * self.is_exact)
        numbers = (f"CAST(coalesce({name}, 0) AS BIGINT)" for name in self.sketch)
        self.final["sketch"] = by_bucket(numbers, self._dialect)
        texts = [as_text(name, self._dialect) for name in labels]
        return select([*texts, *self.final.values()], buckets, by=labels)

    def _one_key(self, rows: exp.Select, bucket: str) -> list[str]:
        """SQLite sorts far faster by one key. This one differs wherever the label, bucket or a sign does."""
        labels = [each.unalias().unnest() for each in rows.selects[: len(self._labels)]]
        is_plain = len(labels) == 1 and isinstance(labels[0], exp.Column)
        if self._dialect != "sqlite" or not is_plain or len(self._signs) > 3:
            return []
        signs = (f"(coalesce({sign}, 2) & 3) * {BUCKETS * 4**at}" for at, sign in enumerate(self._signs))
        code, codes, [label] = " + ".join([f"({bucket})", *signs]), BUCKETS * 4**3, self._labels
        return [
            f"CASE WHEN +{label} = {label} & {2**32 - 1} THEN {label} * {codes} + {code} "
            f"WHEN +{label} >= '' AND +{label} < x'' THEN char(1 + {code}) || {label} "
            f"ELSE char({1 + codes} + {code}) || quote({label}) END"
        ]

    def _sign(self, value: str, series: Series) -> str:
        sql = f"CASE WHEN {value} IS NOT NULL THEN 1 END"
        if series.is_number:
            sql = f"CASE WHEN {value} > 0 THEN 1 WHEN {value} < 0 THEN -1 WHEN {value} = 0 THEN 0 END"
        if series.is_number and self._dialect == "duckdb":
            sql = f"sign({value})"
        return self._signs.setdefault(sql, f"g{len(self._signs)}")

    def _sketch(self, at: int, part: str, test: str) -> None:
        def summed(name: str) -> str:
            return self._of_unit(f"sum(CASE WHEN {test} THEN {self._of_cell('sum', name)} ELSE 0 END)")

        rows = self._rows(test)
        of_people = [rows, summed("h")]
        if self.is_exact:
            of_people = [f"CASE WHEN {rows} > 0 THEN {x} ELSE 0 END" for x in (1, self._end("min", "h"))]
        of_rows = [rows, summed("h"), summed("r" if self.has_row else "h")]
        names = [self._of_bucket("sum", each) for each in (*of_people, of_people[1], *of_rows)]
        self.sets[at, part] = [self.sketch.setdefault(name, len(self.sketch)) for name in names]

    def _of_cell(self, function: str, value: str) -> str:
        return self._cell.setdefault(
            value if self.is_exact else f"{function}({value})", f"c{len(self._cell)}"
        )

    def _of_unit(self, sql: str) -> str:
        return self._unit.setdefault(sql, f"u{len(self._unit)}")

    def _of_bucket(self, function: str, sql: str) -> str:
        return self._bucket.setdefault(
            f"{function}({sql})" if self.is_exact else sql, f"t{len(self._bucket)}"
        )

    def _of_group(self, function: str, sql: str) -> str:
        return f"{function}({self._of_bucket(function, sql)})"

    def _rows(self, test: str) -> str:
        return self._of_unit(f"sum(CASE WHEN {test} THEN n ELSE 0 END)")

    def _end(self, end: str, value: str) -> str:
        return self._of_unit(f"{end}({self._of_cell(end, value)})")

    def _window(self, function: str, *, within: tuple[str, ...] = (), order: str = "") -> str:
        names = ", ".join([*self._labels, *within])
        sql = f"{function} OVER ({f'PARTITION BY {names}' if names else ''} {order})"
        return self._ranks.setdefault(sql, f"w{len(self._ranks)}")

    def _rank(self, name: str, order: str) -> str:
        return self._window("row_number()", order=f"ORDER BY {name} {order} NULLS LAST")

    def _shape(self, at: int, low: str, high: str) -> str:
        """From each unit's lowest and highest value. Gives how many units have only that same one."""
        alike = self._window(f"count(CASE WHEN {low} = {high} THEN 1 END)", within=(low,))
        self._total(f"low{at}", "min", low)
        self._total(f"high{at}", "max", high)
        self._total(f"alike{at}", "max", alike)
        return alike

    def _count(self, name: str, test: str) -> None:
        self._total(name, "sum", f"CASE WHEN {test} THEN 1 ELSE 0 END")

    def _total(self, name: str, function: str, sql: str) -> None:
        self.final[name] = self._of_group(function, sql)


def _named(columns: dict[str, str]) -> list[str]:
    return [f"{sql} AS {name}" for sql, name in columns.items()]
