"""Holds back the figures that would give a few people's by subtraction, and notes the rest in the ledger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

from .evidence import Evidence, Group, Value
from .language import function_of
from .ledger import ANY_COLUMN, Draft, Ledger, Topic
from .person_sets import PEOPLE, PersonSet

Key: TypeAlias = tuple[int, int, Topic]
"""A person of the grouping, a series and a topic."""


@dataclass
class Cell:
    group: Group
    value: Value
    reason: str
    sets: dict[Key, PersonSet]
    is_repeat: bool = False
    """Whether a figure of these same values was released."""
    is_known: bool = False
    """Whether one of these same people was."""

    def has(self, key: Key) -> bool:
        return key in self.sets and bool(self.sets[key].row_count)


class Subtraction:
    """`sizes` are the row counts of the tables read, which the model is told with their names."""

    def __init__(self, evidence: Evidence, ledger: Ledger, sizes: Collection[int]) -> None:
        self._evidence, self._ledger, self._sizes = evidence, ledger, sizes
        self._figures, self._k = evidence.grouping.figures, evidence.k

    def apply(self, columns: list[list[Cell]]) -> None:
        """There is a column for each figure. A cell that it holds back gets a reason."""
        names = [{key[2][0] for cell in cells for key in cell.sets} for cells in columns]
        is_made = [any(name.startswith(ANY_COLUMN) for name in each) for each in names]
        with self._ledger.held(set().union(*names)):
            # Plain counts first, since a query's other counts are more easily spared. Columns that code made
            # last, since one with a few gaps would hold back every other.
            order = [(own != [0], made) for own, made in zip(self._evidence.own, is_made, strict=True)]
            for at in sorted(range(len(columns)), key=order.__getitem__):
                self._subtract(at, columns[at])

    def _subtract(self, at: int, cells: list[Cell]) -> None:
        ledger, k = self._ledger, self._k
        # The groups of a query can overlap only if it repeats rows.
        overlap = not all(each.is_unique or each.row for each in self._evidence.grouping.people)
        siblings, is_total = Ledger(), function_of(self._figures[at].call).key in ("sum", "avg")
        for cell in reversed(cells):
            sets = [(topic, each) for (_, _, topic), each in cell.sets.items()]
            repeats = [ledger.repeats(topic, each) for topic, each in sets if each.values]
            cell.is_repeat = bool(repeats) and all(repeats)
            # The same total tells nothing new, even if rounding moved a person's own sum to or from zero.
            is_same = is_total and cell.is_repeat
            cell.is_known = is_same or all(ledger.has(*each) for each in sets)
            if not (cell.reason or is_same) and any(
                self._is_near(*each) or (not ledger.has(*each) and siblings.near(*each, k)) for each in sets
            ):
                cell.reason = "near"
            cell.reason = cell.reason or self._edited(cell)
            for topic, each in sets if overlap and not cell.reason else ():
                siblings.add(topic, each)
        implied: list[tuple[Topic, PersonSet]] = []
        if self._figures[at].aggregate.kind in ("count", "distinct", "mean") and len(cells) > 1:
            lines = list(_lines(cells))
            while any([self._protect(line, implied) for line in lines]):  # noqa: C419
                pass
            for line, is_held in product(lines, (True, False)):
                if any(not cell.reason for cell in line):
                    pooled = _pooled([cell for cell in line if bool(cell.reason) == is_held])
                    implied += [(topic, each) for (_, _, topic), each in pooled.items()]
        for cell in cells:
            for (_, _, topic), each in () if cell.reason else cell.sets.items():
                is_variant = cell.is_known and not ledger.has(topic, each)
                ledger.add(topic, each, "implied" if is_variant else "released")
        for topic, each in implied:
            ledger.add(topic, each, "implied")
        for (_, _, topic), each in _pooled([cell for cell in cells if not cell.reason]).items():
            ledger.add(topic, each, "combined")

    def _edited(self, cell: Cell) -> str:
        """A correlation has two columns, and one may be an edit of the other."""
        own = Draft(self._ledger)
        for (_, series, topic), each in cell.sets.items():
            if reason := own.edited(topic, each, self._k):
                return reason
            if any(later > series for _, later, _ in cell.sets):
                own.add(topic, each)
        return ""

    def _is_near(self, topic: Topic, new: PersonSet) -> bool:
        if topic[0] == PEOPLE and any(0 < size - new.row_count < self._k for size in self._sizes):
            return True
        return self._ledger.near(topic, new, self._k) is not None

    def _protect(self, line: list[Cell], implied: list[tuple[Topic, PersonSet]]) -> bool:
        """Hold back one more of the cells that add up to a total, if that total would give a few away."""
        held, shown = [cell for cell in line if cell.reason], [cell for cell in line if not cell.reason]
        if not shown:
            return False
        people, ledger = self._evidence.grouping.people, self._ledger
        lacking = [
            key
            for key, each in _pooled(held).items()
            if 0 < (each.row_count if people[key[0]].is_unique else each.fewest_people) < self._k
            # If no other cell has any such people, to hold more back would add none.
            and any(cell.has(key) for cell in shown)
        ]
        filled = [cell for cell in held if not cell.sets or any(map(cell.has, cell.sets))]
        is_exposed = len(filled) == 1 or bool(lacking)
        for (_, _, topic), each in _pooled(shown).items() if len(shown) > 1 else ():
            is_exposed |= not all(cell.is_repeat for cell in shown) and bool(
                ledger.edited(topic, each, self._k)
            )
            if self._is_near(topic, each) and not all(cell.is_known for cell in shown):
                is_exposed = True
                known = ledger.near(topic, each, self._k)
                if known is not None and known.population == each.population:
                    rest = _pooled(shown[1:])
                    implied += [(topic, known - part) for key, part in rest.items() if key[2] == topic]
        if not is_exposed:
            return False
        # To hold back what the model already has would hide nothing.
        min(shown, key=lambda cell: (cell.is_known, not all(map(cell.has, lacking)))).reason = "secondary"
        return True


def _lines(cells: list[Cell]) -> Iterator[list[Cell]]:
    """The cells that add up to each total: those that share all labels but one, and then all of them."""
    width = len(cells[0].group.labels)
    for left_out in range(width if width > 1 else 0):
        lines = defaultdict(list)
        for cell in cells:
            lines[cell.group.key[:left_out] + cell.group.key[left_out + 1 :]].append(cell)
        yield from (line for line in lines.values() if len(line) > 1)
    yield cells


def _pooled(cells: list[Cell]) -> dict[Key, PersonSet]:
    found = defaultdict(list)
    for cell in cells:
        for key, each in cell.sets.items():
            found[key].append(each)
    return {key: sum(sets[1:], sets[0]) for key, sets in found.items()}
