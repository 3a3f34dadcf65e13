"""Find whole rows: values that stand together in a text, and match one row more closely than chance would."""

from __future__ import annotations

import copy
import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .columns import FrameColumn
from .text import Number, ReleasedFigures, ScannedText
from .words import Array, keys_of

# A table of more cells is read in place, and only its latest version is kept.
COPIED_CELLS = 5_000_000
# How many rows may match by chance: most of a record's numbers, a bare pair, or some among many.
_MOST, _PAIR, _SOME = 1e-2, 1e-3, 1e-5
_CANDIDATES = 2_000
_FINALISTS = 12
_NUMBERS = 48
_GRID = 1 << 18
_RECORD_END = re.compile(r"\n|[}\])],\s*(?=[{\[(A-Z])")


class Label(NamedTuple):
    """A run of words that some column holds."""

    start: int
    end: int
    key: int


class Cell(NamedTuple):
    """A value of the text that a row has, and the chance of that. A label has -1 `digits`."""

    chance: float
    start: int
    end: int
    column: str
    digits: int


class Match(NamedTuple):
    record: Record
    cells: list[Cell]


@dataclass
class Record:
    """A line, an item of a list, or a run of short lines. `labels` are by column."""

    start: int
    end: int
    numbers: list[Number] = field(default_factory=list)
    days: list[Number] = field(default_factory=list)
    labels: dict[str, list[Label]] = field(default_factory=dict)


class _ColumnProfile:
    """A column, and a sample of it, for the chance that one row has a given value."""

    def __init__(self, column: FrameColumn) -> None:
        self.column, self.name, self.kind = column, column.name, column.kind
        self.is_ordered = column.kind in ("number", "date")
        self._size = max(column.spread.rows, 1)
        if not self.is_ordered:
            self._counts = Counter(keys_of(column.spread.texts()).tolist())
            return
        values = _ordered(column.spread)
        self._values = np.sort(values[np.isfinite(values)])
        gaps = np.diff(self._values)
        self._step = 1.0 if (self._values % 1 == 0).all() else 0.0
        self._step = float(gaps[gaps > 0].min()) if (gaps > 0).any() and (gaps == 0).any() else self._step
        ends = [
            end(_ordered(part))
            for _, part in column.chunks(_GRID)
            for end in (np.fmin.reduce, np.fmax.reduce)
        ]
        self.low, self.high = np.fmin.reduce(ends, initial=np.inf), np.fmax.reduce(ends, initial=-np.inf)

    def of_label(self, key: int) -> float:
        return max(self._counts[key], 1) / self._size

    def of_ranges(self, low: Array, high: Array) -> Array:
        """1 for a range that no row can be in, since that is no evidence either."""
        if len(values := self._values) < 2:
            return np.ones(len(low))
        left, right = values.searchsorted(low), values.searchsorted(high, "right")
        below, above = np.maximum(left - 5, 0), np.minimum(right + 5, len(values)) - 1
        reach = np.maximum(values[above], high) - np.minimum(values[below], low)
        near = (above - below) * np.minimum(np.maximum(high - low, self._step) / np.maximum(reach, 1e-300), 1)
        # Less the row itself, which may be in the sample.
        chance = np.clip(np.maximum(right - left - 1, near) / self._size, 1e-12, 1)
        return np.where((high < self.low) | (low > self.high), 1.0, chance)


class TableVersion:
    """One version of a table."""

    def __init__(self, columns: Sequence[FrameColumn]) -> None:
        self.count = columns[0].rows if columns else 0
        # An unnamed index of numbers is the rows' old positions.
        positions = ("index", "number", True)
        cells = [c for c in columns if c.kind != "nested" and (c.name, c.kind, c.is_index) != positions]
        self.is_copy = self.count * len(cells) <= COPIED_CELLS
        self._profiles = [_ColumnProfile(c.copy() if self.is_copy else c) for c in cells]

    def without(self, names: Set[str]) -> TableVersion:
        rest = copy.copy(self)
        rest._profiles = [profile for profile in self._profiles if profile.name not in names]
        return rest

    def find(self, records: Sequence[Record]) -> Iterator[Match]:
        for at in range(0, len(records) if self.count else 0, 256):
            searches = [_Search(record, self._profiles, self.count) for record in records[at : at + 256]]
            for profile in self._profiles:
                _weigh(profile, searches)
            if searches := [search for search in searches if search.plan()]:
                yield from _run(searches, self._profiles)


def records(
    text: ScannedText, labels: Mapping[str, Sequence[Label]], released: ReleasedFigures
) -> list[Record]:
    """The parts of a text that could each be a row. A figure that was released is no part of one."""
    numbers = [each for each in text.numbers if each.digits < 3 or not released.has(each)]
    dates = [date for date in text.dates if released.days.isdisjoint(date.days)]
    days = [Number(date.start, date.end, day, 0.0, 8) for date in dates for day in date.days]
    if len(numbers) + len(days) < 2:
        return []
    ends = [*(match.end() for match in _RECORD_END.finditer(text.text)), len(text.text) + 1]
    starts = sorted({each.start for each in (*numbers, *days)})
    held = Counter(bisect_right(ends, start) for start in starts)
    found, joins = [Record(0, 0)], False
    for at, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        # One value to a line is how a Series, a form or indented JSON shows a row.
        short = held[at] <= 1 and end - start < 100 and bool(text.text[start:end].strip(" \n[]{},"))
        if short and joins:
            found[-1].end = end
        else:
            found.append(Record(start, end))
        joins = short
    pieces = []
    for record in found:
        inside = starts[bisect_right(starts, record.start - 1) : bisect_right(starts, record.end - 1)]
        cuts = [record.start, *inside[_NUMBERS::_NUMBERS], record.end]
        pieces += [Record(*cut) for cut in pairwise(cuts)]
    ends = [piece.end for piece in pieces]
    for number in numbers:
        pieces[bisect_right(ends, number.start)].numbers.append(number)
    for day in days:
        pieces[bisect_right(ends, day.start)].days.append(day)
    for column, some in labels.items():
        for label in some:
            pieces[bisect_right(ends, label.start)].labels.setdefault(column, []).append(label)
    # Code and prose are full of numbers such as 12, 0.3 and 100.
    return [
        r
        for r in pieces
        if len(r.numbers) + len(r.days) > 1 and any(n.digits > 2 for n in r.numbers + r.days)
    ]


class _Candidates(NamedTuple):
    """The values of a record that a column could hold, and the chance of each."""

    items: list[Number]
    low: Array
    high: Array
    chance: Array


class _Search:
    """The search for one record's row. It starts from the `anchors`: the values that fewest rows have."""

    def __init__(self, record: Record, profiles: Sequence[_ColumnProfile], count: int) -> None:
        self.record, self._count = record, count
        self.options: dict[_ColumnProfile, _Candidates] = {}
        self.anchors: list[tuple[_ColumnProfile, float, float]] = []
        self.rows = np.zeros(0, np.intp)
        self._labels = {
            p: record.labels[p.name] for p in profiles if not p.is_ordered and p.name in record.labels
        }

    def plan(self) -> bool:
        """Whether any row could match closely enough to be worth reading the table."""
        pairs = sorted(
            (float(chance), item.start, at, column)
            for column, options in enumerate(self.options.values())
            for at, (item, chance) in enumerate(zip(options.items, options.chance.tolist(), strict=True))
            if chance < 1
        )
        best = {start: chance for chance, start, _, _ in reversed(pairs)}
        by_column = {column: chance for chance, _, _, column in reversed(pairs)}
        labels = math.prod(min(p.of_label(each.key) for each in some) for p, some in self._labels.items())
        least = self._count * labels * max(math.prod(best.values()), math.prod(by_column.values()))
        if len(best) < 2 or len(by_column) < 2 or least > _MOST:
            return False
        budget, profiles = float(_CANDIDATES), list(self.options)
        for chance, _, at, column in pairs:
            # In a long table the rarest value alone may have more rows. It is still followed.
            if (budget := budget - chance * self._count) < 0 and len(self.anchors) > 1:
                break
            options = self.options[profiles[column]]
            self.anchors.append((profiles[column], options.low[at], options.high[at]))
        return True

    def narrow(self, cells: Mapping[_ColumnProfile, Array]) -> None:
        """Keep the rows whose numbers match best."""
        score, matched = np.zeros(len(self.rows)), np.zeros(len(self.rows), np.intp)
        for profile, values in cells.items():
            options, column = self.options[profile], values[:, None]
            holds = (column >= options.low) & (column <= options.high)
            chance = np.where(holds, options.chance, 1).min(axis=1)
            score += np.log(chance)
            matched += chance < 1
        self.rows = self.rows[matched > 1][np.argsort(score[matched > 1])[:_FINALISTS]]

    def judge(self, row: Mapping[_ColumnProfile, Any]) -> Match | None:
        cells: list[Cell] = []
        # Each value goes to one column at most, the least likely first.
        for new in sorted(self._cells(row)):
            if all(new.column != c.column and (new.start >= c.end or new.end <= c.start) for c in cells):
                cells.append(new)
        digits = [cell.digits for cell in cells if cell.digits >= 0]
        if len(digits) < 2 or max(digits) < 3:
            return None
        columns = sum(bool((options.chance < 1).any()) for options in self.options.values())
        ways = math.comb(max(columns, len(digits)), len(digits))
        numbers = len({each.start for each in self.record.numbers + self.record.days})
        most = len(cells) > 2 and 3 * len(digits) >= 2 * numbers
        limit = _MOST if most else _PAIR if numbers == 2 else _SOME
        return (
            Match(self.record, cells)
            if self._count * ways * math.prod(c.chance for c in cells) <= limit
            else None
        )

    def _cells(self, row: Mapping[_ColumnProfile, Any]) -> Iterator[Cell]:
        for profile, (items, low, high, chances) in self.options.items():
            for at in np.flatnonzero((low <= row[profile]) & (row[profile] <= high)):
                # Any value of the record that is as rare would have done as well.
                chance = min(chances[chances <= 3 * chances[at]].sum(), 1)
                yield Cell(chance, *items[at][:2], profile.name, items[at].digits)
        for profile, labels in self._labels.items():
            chance = min(sum(map(profile.of_label, {each.key for each in labels})), 1)
            yield from (
                Cell(chance, *each[:2], profile.name, -1) for each in labels if each.key == row[profile]
            )


def _ordered(column: FrameColumn) -> Array:
    return np.floor(column.numbers()) if column.kind == "date" else column.numbers()


def _weigh(profile: _ColumnProfile, searches: Sequence[_Search]) -> None:
    if not profile.is_ordered:
        return
    lists = [search.record.days if profile.kind == "date" else search.record.numbers for search in searches]
    values, errors = np.array([item[2:4] for items in lists for item in items], float).reshape(-1, 2).T
    # A 32-bit float prints more digits than it has.
    errors = np.where(errors > 0, errors + np.abs(values) * 1e-7, 0)
    low, high = values - errors, values + errors
    chance, start = profile.of_ranges(low, high), 0
    for search, items in zip(searches, lists, strict=True):
        own = slice(start, start := start + len(items))
        if items:
            search.options[profile] = _Candidates(items, low[own], high[own], chance[own])


def _run(searches: Sequence[_Search], profiles: Sequence[_ColumnProfile]) -> Iterator[Match]:
    """Each column is read once for all the records."""
    for profile in profiles:
        ranges = [(s, low, high) for s in searches for anchor, low, high in s.anchors if anchor is profile]
        if ranges:
            rows, values = _near(profile.column, np.array([each[1:] for each in ranges]))
            for search, low, high in ranges:
                found = rows[values.searchsorted(low) : values.searchsorted(high, "right")]
                search.rows = np.union1d(search.rows, found[: 25 * _CANDIDATES])
    rows = np.unique(np.concatenate([search.rows for search in searches]))
    if not len(rows):
        return
    numbers = {p: _ordered(p.column.take(rows)) for p in profiles if p.is_ordered}
    for search in searches:
        places = rows.searchsorted(search.rows)
        search.narrow({p: values[places] for p, values in numbers.items() if p in search.options})
    finalists = np.unique(np.concatenate([search.rows for search in searches]))
    if not len(finalists):
        return
    cells = {p: values[rows.searchsorted(finalists)] for p, values in numbers.items()}
    cells |= {p: keys_of(p.column.take(finalists).texts()) for p in profiles if not p.is_ordered}
    for search in searches:
        tried = ({p: values[at] for p, values in cells.items()} for at in finalists.searchsorted(search.rows))
        if match := max(filter(None, map(search.judge, tried)), key=lambda m: len(m.cells), default=None):
            yield match


def _near(column: FrameColumn, ranges: Array) -> tuple[Array, Array]:
    """The rows whose value may be in one of the ranges, and those values, in their order."""
    low, high = ranges.min(), ranges.max()
    scale = (_GRID - 3) / max(high - low, 1e-9 * abs(high), 1e-100)
    wanted = np.zeros(_GRID, bool)
    for first, last in ((ranges - low) * scale + 1).astype(np.intp).tolist():
        wanted[first : last + 1] = True
    rows, values = [np.zeros(0, np.intp)], [np.zeros(0)]
    for start, chunk in column.chunks(_GRID // 2):
        numbers = _ordered(chunk)
        inside = np.flatnonzero((numbers >= low) & (numbers <= high))
        inside = inside[wanted.take(((numbers.take(inside) - low) * scale + 1).astype(np.intp))]
        rows.append(start + inside)
        values.append(numbers[inside])
    order = np.argsort(found := np.concatenate(values))
    return np.concatenate(rows)[order], found[order]
