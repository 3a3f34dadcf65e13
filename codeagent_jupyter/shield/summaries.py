"""DescribeData and Aggregate under the Shield. Each figure that they give rests on at least k people."""

from __future__ import annotations

import difflib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.artifacts import artifact
from ..core.errors import ToolError
from ..core.tools import ToolResult
from .grouping import Label, grouping, is_dated, months
from .scan import person_by_name
from .scan.columns import Column, read_columns
from .scan.words import Array
from .suppression import suppressed

MOST_COLUMNS = 200
MOST_LABELS = 12
MOST_GROUPS = 200
MOST_KEYS = 3


@dataclass(frozen=True)
class Classed:
    cls: str
    raw: bool = False

    @property
    def is_secret(self) -> bool:
        return self.cls == "identifier" and not self.raw


Columns = Mapping[str, Classed]


def describe(name: str, frame: Any, classes: Columns, k: int) -> ToolResult:
    """Schema, missingness, ranges and the labels that k rows share."""
    columns = read_columns(frame)
    people = _people(columns, classes)
    width = sum(not column.is_index for column in columns)
    lines = [f"{name}: {len(frame):,} rows x {width:,} columns. Its rows are protected.", "Columns:"]
    for column in columns[:MOST_COLUMNS]:
        classed = classes[column.name]
        kind = f"{column.kind}{' index' * column.is_index}, {'exempt' if classed.raw else classed.cls}"
        lines.append(f"- {column.name} ({kind}): {_facts(column, classed, people, k)}")
    if len(columns) > MOST_COLUMNS:
        lines.append(f"- and {len(columns) - MOST_COLUMNS:,} more")
    lines.append(f"A range leaves out the {k - 1} lowest and highest values.")
    text = "\n".join(lines)
    return ToolResult(text, artifacts=(artifact("text", {"text": text}),))


@dataclass(frozen=True)
class People:
    """`codes` gives each row's person, from 0 up to `count`."""

    codes: Array
    count: int

    def by_value(self, codes: Array, values: int) -> Array:
        pairs = np.unique(codes.astype(np.int64) * self.count + self.codes)
        return np.bincount(pairs // self.count, minlength=values)


def _people(columns: Iterable[Column], classes: Columns) -> People | None:
    secret = {column.name: column for column in columns if classes[column.name].is_secret}
    if (name := person_by_name(secret)) is None:
        return None
    texts, codes = secret[name].factorized()
    return People(codes, len(texts)) if len(set(codes.tolist())) < len(codes) else None


def _facts(column: Column, classed: Classed, people: People | None, k: int) -> str:
    if column.kind == "number" and not classed.is_secret:
        values = column.numbers()
        known = values[np.isfinite(values)]
        facts = [f"{column.rows - len(known):,} missing"]
        if ends := _inner_range(values, people, k):
            low, high, mean = map(_figure, (*ends, known.mean()))
            facts.append(f"range {low} to {high}; mean {mean}")
        return "; ".join(facts)
    if is_dated(column):
        years = np.array([month[:4] or "nan" for month in months(column)], float)
        ends = _inner_range(years, people, k)
        span = f"; years {ends[0]:.0f} to {ends[1]:.0f}" if ends else ""
        return f"{np.isnan(years).sum():,} without a date{span}"
    texts, codes = column.factorized()
    counts = Counter(dict(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)))
    sizes = dict(zip(texts, people.by_value(codes, len(texts)), strict=True)) if people else counts
    facts = [f"{counts.pop('', 0):,} missing", f"{len(counts):,} distinct"]
    if not classed.is_secret:
        least = 1 if classed.raw else k
        shown = [(label, count) for label, count in counts.most_common(MOST_LABELS) if sizes[label] >= least]
        labels = [f"{label[:60]!r} in {count:,} rows" for label, count in shown]
        others = [f"{len(counts) - len(shown):,} not listed"] if len(counts) > len(shown) else []
        facts += [", ".join(labels + others)] if labels else []
    return "; ".join(facts)


def _inner_range(values: Array, people: People | None, k: int) -> tuple[float, float] | None:
    """The least and the greatest value that k people reach."""
    known = np.isfinite(values)
    lows = highs = values[known]
    if people:
        lows, highs = np.full(people.count, np.inf), np.full(people.count, -np.inf)
        np.minimum.at(lows, people.codes[known], values[known])
        np.maximum.at(highs, people.codes[known], values[known])
    return (np.sort(lows)[k - 1], np.sort(highs)[-k]) if np.isfinite(lows).sum() >= 2 * k else None


def aggregate(frame: Any, classes: Columns, k: int, measure: str | None, by: Sequence[str]) -> ToolResult:
    """There is no filter, minimum or maximum, and bands are fixed: each would let a row be singled out."""
    if len(set(by)) != len(by) or len(by) > MOST_KEYS:
        raise ToolError(f"Group by up to {MOST_KEYS} different columns.")
    columns = {column.name: column for column in read_columns(frame)}
    keys = [_grouping(_column(name, columns), classes[name], k) for name in by]
    values = np.zeros(len(frame))
    if measure is not None:
        values = _measured(_column(measure, columns), classes[measure])
    groups: dict[tuple[Label, ...], list[float]] = defaultdict(list)
    members: dict[tuple[Label, ...], set[int]] = defaultdict(set)
    people = _people(columns.values(), classes)
    owners = people.codes.tolist() if people else range(len(frame))
    for value, owner, *group in zip(values.tolist(), owners, *keys, strict=True):
        if math.isfinite(value):
            groups[tuple(group)].append(value)
            members[tuple(group)].add(owner)
    hidden = suppressed(members, k)
    shown = sorted(groups.keys() - hidden)
    if len(shown) > MOST_GROUPS:
        raise ToolError(
            f"That makes {len(shown):,} groups, and the limit is {MOST_GROUPS}. Use fewer columns."
        )
    headings = [*by, "count", *(("mean", "std", "median") if measure is not None else ())]
    rows = [
        [
            *(" ".join(label.text.split())[:80] for label in group),
            *_statistics(groups[group], measure is not None),
        ]
        for group in shown
    ]
    lines = [" | ".join(map(str, row)) for row in [headings, *rows]]
    if hidden:
        least = f"{k} people" if people else f"{k} rows"
        lines.append(
            f"Groups left out: {len(hidden):,}. They have under {least}, or would give away one that has."
        )
    payload = {
        "columns": [
            {"name": name, "type": "", "numeric": at >= len(by), "index": at < len(by)}
            for at, name in enumerate(headings)
        ],
        "rows": rows,
        "total_rows": len(rows),
        "total_columns": len(headings) - len(by),
    }
    note = (artifact("text", {"text": lines[-1]}),) if hidden else ()
    return ToolResult("\n".join(lines), artifacts=(artifact("table", payload, title=measure or ""), *note))


def _column(name: str, columns: dict[str, Column]) -> Column:
    if name not in columns:
        guess = "".join(f" Did you mean {c!r}?" for c in difflib.get_close_matches(name[:100], columns, 1))
        raise ToolError(f"There is no column {name!r:.100}.{guess} DescribeData lists them.")
    return columns[name]


def _measured(column: Column, classed: Classed) -> Any:
    if column.kind == "boolean":
        texts = column.texts()
        return np.array([float(text == "True") if text else math.nan for text in texts])
    if column.kind != "number" or classed.is_secret:
        raise ToolError(f"{column.name} is not a measure. Leave `column` out to count rows.")
    return column.numbers()


def _grouping(column: Column, classed: Classed, k: int) -> Sequence[Label]:
    if classed.is_secret and not is_dated(column):
        raise ToolError(f"{column.name} is an identifier, so its groups would be single people.")
    return grouping(column, k)


def _statistics(members: list[float], measured: bool) -> list[float]:
    if not measured:
        return [len(members)]
    return [len(members), *map(_figure, (np.mean(members), np.std(members, ddof=1), np.median(members)))]


def _figure(value: Any) -> float:
    """Four significant digits: exact sums would make differences between groups exact too."""
    rounded = float(f"{float(value):.4g}")
    return int(rounded) if rounded.is_integer() else rounded
