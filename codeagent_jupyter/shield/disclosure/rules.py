"""Decides, from the evidence, which of a grouping's labels and figures are released."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise
from typing import Any, TypeAlias

from xxhash import xxh3_64_intdigest

from .computed import DOMINANT_SHARE
from .evidence import Evidence, Facts, Group, Value
from .ledger import Ledger, Topic
from .person_sets import PEOPLE, PersonSet
from .registered import Test
from .relations import Figure
from .subtraction import Cell, Key, Subtraction

_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?)?")

Rare: TypeAlias = Callable[[str, Collection[Any], Test], Collection[Any]]


@dataclass
class Verdicts:
    """`rows` has the labels and figures of each group that may be named. A held figure is an empty Value."""

    rows: list[list[Value]] = field(default_factory=list)
    hidden: set[str] = field(default_factory=set)
    """Why groups were left out."""
    held: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Why, by figure."""
    replaced: set[int] = field(default_factory=set)
    true: list[list[Value]] = field(default_factory=list)
    """Every group as it is, with the reasons, for the user."""

    def extend(self, other: Verdicts, positions: list[int | None]) -> None:
        """`positions` say where each of our labels is among the other's, if it has it."""
        width = sum(at is not None for at in positions)
        for ours, theirs in ((self.rows, other.rows), (self.true, other.true)):
            ours += [[Value() if at is None else row[at] for at in positions] + row[width:] for row in theirs]
        self.hidden |= other.hidden
        self.replaced |= other.replaced
        for at, reasons in other.held.items():
            self.held[at] |= reasons


class Rules:
    """`rare` gives the values that few people hold in a registered table."""

    def __init__(self, evidence: Evidence, ledger: Ledger, rare: Rare, sizes: Collection[int]) -> None:
        self._evidence, self._rare = evidence, rare
        self._subtraction = Subtraction(evidence, ledger, sizes)
        self._figures, self._k = evidence.grouping.figures, evidence.k

    def apply(self) -> Verdicts:
        groups = sorted(self._evidence.groups(), key=lambda group: (group.rows, str(group.key)))
        self._evidence.gather([each for each in groups if self._is_in_doubt(each)], exact=True)
        self._sharpen([each for each in groups if not each.is_exact and not self._is_small(each)])
        self._evidence.add_histograms(groups)
        for group in filter(self._is_small, groups):
            group.hidden = "few"
        named = [group for group in groups if not group.hidden]
        for series, term in (each for made in self._evidence.made for each in made):
            for group in self._repeating(named, series, term.column, "label"):
                group.hidden = "made"
        width = len(self._evidence.grouping.labels)
        hidden = {group.hidden for group in groups} - {""} if groups else {"few"}
        verdicts = Verdicts(hidden=hidden if width else set())
        columns = [self._cells(at, groups) for at in range(len(self._figures))]
        self._subtraction.apply(columns)
        # In the order of their sizes, the rows would tell of counts that are held back.
        rows = sorted(zip(groups, *columns, strict=True), key=lambda row: list(map(_sortable, row[0].labels)))
        for group, *cells in rows:
            figures = (replace(group.figures[at], reason=cell.reason) for at, cell in enumerate(cells))
            verdicts.true.append([*(replace(label, reason=group.hidden) for label in group.labels), *figures])
            if group.hidden and width:
                continue
            verdicts.rows.append([*group.labels, *(Value() if each.reason else each.value for each in cells)])
            for at, cell in enumerate(cells):
                if cell.reason:
                    verdicts.held[at].add(cell.reason)
                elif cell.value is not group.figures[at]:
                    verdicts.replaced.add(at)
        return verdicts

    def _is_small(self, group: Group) -> bool:
        return any(facts[0].units < self._k for facts in group.facts)

    def _is_in_doubt(self, group: Group) -> bool:
        if group.is_exact or group.rows < self._k:
            return False
        return self._is_small(group) or any(self._judge(at, group)[1] for at in range(len(self._figures)))

    def _sharpen(self, groups: list[Group]) -> None:
        """A bucket's value is safe to give, but the model is told that it has the k-th person's."""
        for at, figure in enumerate(self._figures):
            series = self._evidence.own[at][0]
            for end in ("min", "max") if figure.aggregate.kind in ("min", "max", "quantile") else ():
                loose = [g for g in groups if self._judge(at, g)[0] is g.facts[0][series].kth[end]]
                self._evidence.sharpen([group for group in loose if not group.is_exact], series, end)

    def _cells(self, at: int, groups: list[Group]) -> list[Cell]:
        cells, kind = [], self._figures[at].aggregate.kind
        for group in groups:
            value, reason = (Value(), group.hidden) if group.hidden else self._judge(at, group)
            cells.append(Cell(group, value, reason, dict(self._sets(at, group))))
        for series, term in self._evidence.terms[at]:
            if term.role == "made" and kind not in ("count", "distinct"):
                passed = [cell.group for cell in cells if not cell.reason]
                repeating = set(map(id, self._repeating(passed, series, term.column, kind)))
                for cell in cells:
                    cell.reason = "made" if id(cell.group) in repeating else cell.reason
        return cells

    def _judge(self, at: int, group: Group) -> tuple[Value, str]:
        """The figure or what takes its place, and why it is held back if it is."""
        k, kind, value = self._k, self._figures[at].aggregate.kind, group.figures[at]
        for facts in group.facts:
            # A join can weight one person by repeating their row.
            if facts[0].alike and kind in ("count", "mean") and self._is_lopsided(facts[0], group):
                return value, "flag"
            for own in (facts[series] for series in self._evidence.own[at]):
                if own.units < k or (kind in ("count", "distinct", "mean") and 0 < own.nonzero < k):
                    return value, "few"
                is_flag = kind == "count" or (kind == "mean" and (own.low, own.high) == (0, 1))
                if (is_flag and 0 < own.zero < k) or (kind == "mean" and self._is_lopsided(own, group)):
                    return value, "flag"
                # Buckets cannot show that enough people have no row that counts, so they leave it in doubt.
                is_few = int(group.is_exact) <= own.units - own.nonzero < k
                if _counts_people(self._figures[at]) and own.zero and is_few:
                    return value, "flag"
                if kind in ("count", "mean") and _is_dominated(own):
                    return value, "dominated"
                if kind in ("min", "max", "quantile"):
                    if not self._is_ordered(own):
                        return value, "rank"
                    value = _within(value, own, kind)
                    # Text is a label, which k people must share.
                    if value is not group.figures[at] and self._is_text(value, self._evidence.own[at][0]):
                        return value, "text"
            for series, term in self._evidence.terms[at]:
                part = facts[series]
                if term.role == "made":
                    continue
                if 0 < part.units < k or self._is_lopsided(part, group):
                    return value, "flag"
                if term.role == "flag" and (0 < part.nonzero < k or 0 < part.zero < k):
                    return value, "flag"
                if term.role == "operand" and kind == "mean" and _is_dominated(part):
                    return value, "dominated"
        return value, ""

    def _is_text(self, value: Value, series: int) -> bool:
        kind = self._evidence.series[series].kind
        # SQLite has no types, and keeps dates as text.
        is_written = kind == "number" and isinstance(value.plain, str | bytes)
        return kind == "text" or (is_written and not _DATE.fullmatch(str(value.plain)))

    def _is_ordered(self, facts: Facts) -> bool:
        """Among under 2k-1 people, the k-th from one end is an outer value of the other."""
        low, high = facts.kth.values()
        if low.plain is None or high.plain is None:
            return False
        return facts.units >= 2 * self._k - 1 or low.text == high.text

    def _is_lopsided(self, facts: Facts, group: Group) -> bool:
        """The rule for a flag, for any value: where most people share one, the others are none or many."""
        is_common = 2 * facts.alike >= facts.units or not group.is_exact
        return bool(facts.low != facts.high and facts.units - facts.alike < self._k and is_common)

    def _repeating(self, groups: list[Group], series: int, column: str, use: str) -> list[Group]:
        """The groups down which a column that code made repeats what may be a few people's value.

        `use` is "label", or the kind of the figure.
        """
        facts = [group.facts[0][series] for group in groups]
        if use == "label" and is_scale({each.low for each in facts if each.units and each.low == each.high}):
            return []
        suspects = [set(self._suspects(each, use)) for each in facts]
        asked: dict[Test, set[Any]] = defaultdict(set)
        for test, value in set().union(*suspects):
            if value not in (0, 1, None):
                asked[test].add(value)
        rare = {(test, value) for test, values in asked.items() for value in self._rare(column, values, test)}
        return [group for group, own in zip(groups, suspects, strict=True) if own & rare]

    def _suspects(self, facts: Facts, use: str) -> Iterator[tuple[Test, Any]]:
        if facts.low == facts.high:
            # A number may be a figure that code computed for the group, which nothing has checked.
            value = facts.low
            is_plain = use == "label" and _is_number(value) and _is_whole(2 * value)
            is_few = _is_whole(value) and 0 < value < self._k
            yield "unproven" if _is_number(value) and (is_few or not is_plain) else "anywhere", value
            return
        # A whole number that only some of a group share is too often rare in another column by chance.
        yield from (("there" if _is_whole(value) else "anywhere", value) for value in facts.common)
        for end, other, value in (("min", "max", facts.low), ("max", "min", facts.high)):
            if use not in ("label", "mean", other) and facts.kth[end].plain == value:
                yield "anywhere", value

    def _sets(self, at: int, group: Group) -> Iterator[tuple[Key, PersonSet]]:
        figure = self._figures[at]
        kind, trace = figure.aggregate.kind, figure.trace
        labels = xxh3_64_intdigest(repr(sorted(map(_spelt, group.labels))).encode()) if group.key else 0
        for position, person in enumerate(self._evidence.grouping.people):
            facts = group.facts[position]
            for series in self._evidence.own[at]:
                own = facts[series]
                if not own.sets:
                    continue
                every = own.sets["all"]
                some = own.sets.get("nonzero", every)
                found: dict[Topic, PersonSet] = {}
                if kind == "count" or _counts_people(figure):
                    found[PEOPLE, "all"] = some
                else:
                    for column in trace.values or trace.tested:
                        found[column, "all"] = some if kind == "distinct" else every
                    if kind == "mean":
                        found |= {(column, "nonzero"): some for column in trace.values}
                        if not trace.values or _is_flag(own, some.row_count):
                            found[PEOPLE, "all"] = some
                if _counts_people(figure) and not some.population.is_exact:  # Its sketch is of rows.
                    counted = PersonSet.of_size(some.population, int(group.figures[at].plain or 0), labels)
                    yield (position, 0, (PEOPLE, "all")), counted
                # Sums of different rows do not subtract, but counts of people and repeated values do.
                by_rows = kind != "distinct" and trace.tables <= {person.row_table}
                for topic, each in found.items():
                    hashing = each.population.row_hashing if by_rows else ""
                    rows = each.people if kind == "distinct" else each.rows
                    if topic[0] == PEOPLE:  # Counts go by how many rows each person has, in whatever table.
                        hashing, rows = PEOPLE, rows[[0, 1, 1]]
                    population = replace(each.population, row_hashing=hashing)
                    values = each.values if kind == "mean" else None
                    yield (position, series, topic), PersonSet(population, each.people, rows, values, labels)


def _counts_people(figure: Figure) -> bool:
    return figure.aggregate.kind == "distinct" and bool(figure.trace.identifiers)


def _is_flag(facts: Facts, nonzero_rows: int) -> bool:
    """Whether each value is 0 or one other number, as in a percentage, so that the sum is a count."""
    if not facts.total or 0 not in (facts.low, facts.high):
        return bool(facts.low == facts.high)
    return math.isclose(facts.total, abs(float(facts.low or facts.high)) * nonzero_rows)


def _is_dominated(facts: Facts) -> bool:
    """Round amounts can make up just that share, and the order in which they were added must not decide."""
    return facts.total > 0 and facts.top_two >= (DOMINANT_SHARE - 1e-9) * facts.total


def _within(value: Value, facts: Facts, kind: str) -> Value:
    if kind != "quantile":
        return value if value.plain == facts.kth[kind].plain else facts.kth[kind]
    low, high = facts.kth.values()
    if isinstance(value.plain, str):
        # The median of dates is a timestamp.
        return low if value.plain < low.plain else high if value.plain > f"{high.plain} 00:00:00" else value
    return value if low.plain <= value.plain <= high.plain else low if value.plain < low.plain else high


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal)


def _is_whole(value: Any) -> bool:
    return _is_number(value) and math.isfinite(value) and value % 1 == 0


def is_scale(values: set[Any]) -> bool:
    """Whole numbers in even steps, such as months, decades or clusters, are no one's own values."""
    if not all(map(_is_whole, values)):
        return False
    steps = {after - before for before, after in pairwise(sorted(values))}
    return values == {1, 2} or (len(values) > 2 and len(steps) == 1)


def _spelt(label: Value) -> str:
    """Alike in every engine, and once code has changed its case or made it a float."""
    return str(float(label.plain) if _is_number(label.plain) else label.plain).strip().lower()


def _sortable(label: Value) -> tuple[int, Any]:
    if isinstance(label.plain, int | float):
        return 0, label.plain
    return (2, "") if label.plain is None else (1, label.text)
