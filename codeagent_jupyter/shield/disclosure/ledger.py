"""The sets of people behind the figures released so far, so that no two differ by just a few."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from .edits import Values, differ_for_a_few, is_capped, may_differ_for_a_few, share_all_but_a_few
from .person_sets import PEOPLE, PersonSet, Population, SetIndex, compact

ANY_COLUMN = "(made by code)"

Topic: TypeAlias = tuple[str, str]
"""A column, or what is counted, and whether the set has `all` values or only those that are `nonzero`."""
Role: TypeAlias = Literal["released", "implied", "combined"]
"""A set's figure was given, or may follow from those that were, or is the total of a query's figures."""


@dataclass(frozen=True, eq=False)
class Entry:
    topic: Topic
    people: PersonSet
    role: Role


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._indexes: dict[Topic, dict[Population, SetIndex]] = defaultdict(dict)
        self._entries: dict[Hashable, list[Entry]] = defaultdict(list)
        self._valued: dict[Hashable, dict[str, list[tuple[PersonSet, Values]]]] = defaultdict(dict)
        """By their counts of rows, in all and in each bucket, and then by column."""
        self._under: tuple[Ledger, ...] = ()
        """The ledgers that it also answers from."""

    def held(self, names: Collection[str] = ()) -> AbstractContextManager[object]:
        """Enter this from the first question about the topics of these names until their sets are added."""
        return self._lock

    def add(self, topic: Topic, new: PersonSet, role: Role = "released") -> Entry | None:
        """Gives the earlier entry for a repeat, and none for a set of nobody."""
        new = replace(new, values=None) if role == "combined" else new
        return (self._find(topic, new, role) or self._enter(topic, new, role)) if new.row_count else None

    def has(self, topic: Topic, new: PersonSet) -> bool:
        """Whether a figure of these people was released."""
        key = topic, new.population, new.identity, "released"
        return any(key in each._entries for each in (*self._under, self))

    def repeats(self, topic: Topic, new: PersonSet) -> bool:
        """Whether one of these same values was too."""
        return any(any(each._alike(topic, new, "released")) for each in (*self._under, self))

    def near(self, topic: Topic, new: PersonSet, k: int) -> PersonSet | None:
        """A known set that differs from this one by 1 to k-1 people, unless this one is itself released."""
        if not new.row_count or self.has(topic, new):
            return None
        return next((found for index in self._related(topic) for found in index.near(new, k)), None)

    def edited(self, topic: Topic, new: PersonSet, k: int) -> Literal["", "edited", "unmatched"]:
        """Whether a known figure is of these same values, but for those of 1 to k-1 people.

        It is `unmatched` if the totals leave that open, and the people cannot be matched.
        """
        if not (values := new.values) or self.repeats(topic, new):
            return ""

        def known(key: Hashable) -> Iterator[tuple[str, PersonSet, Values]]:
            for layer in (*self._under, self):
                for name, sets in layer._valued.get(key, {}).items():
                    if _may_be_one(name, topic[0]):
                        yield from ((name, *each) for each in sets)

        ours, count = new.rows[0], new.row_count
        if any(differ_for_a_few(each, values, ours, k) for *_, each in known(ours.tobytes())):
            return "edited"
        regrouped = (each for index in self._related(topic) for each in index.regrouped(new, k))
        if any(differ_for_a_few(each, values, rows, k) for each, rows in regrouped):
            return "edited"
        for size in range(count - k + 1, count + k) if values.has_histogram else ():
            for _, people, each in known(size):
                if share_all_but_a_few(each, values, k, 1) and (people.rows[0] != ours).any():
                    return "edited"
        unmatched = []
        for name, people, each in known(count):
            if people.population.matches(new.population):
                continue
            is_seen = values.has_histogram and each.has_histogram
            if is_seen and share_all_but_a_few(each, values, k, new.sizes[2]):
                return "edited"
            # Histograms show nothing once the other values are changed a little too, as by rounding.
            is_asked_again = (name, people.labels) == (topic[0], new.labels)
            if not is_seen or (is_asked_again and not is_capped(each, values)):
                unmatched.append(each)
        return "unmatched" if may_differ_for_a_few(unmatched, values, k) else ""

    def _related(self, topic: Topic) -> Iterator[SetIndex]:
        for layer in (*self._under, self):
            for (name, part), indexes in layer._indexes.items():
                yield from indexes.values() if part == topic[1] and _may_be_one(name, topic[0]) else ()

    def _find(self, topic: Topic, new: PersonSet, role: Role) -> Entry | None:
        alike = self._alike(topic, new, role)
        return next((each for each in alike if each.people.labels == new.labels), None)

    def _alike(self, topic: Topic, new: PersonSet, role: Role) -> Iterator[Entry]:
        """Sums are never compared by their bits, which differ from run to run."""
        for entry in self._entries.get((topic, new.population, new.identity, role), ()):
            known = entry.people.values
            if not new.values or (known and new.values.repeats(known, new.rows[0])):
                yield entry

    def _enter(self, topic: Topic, new: PersonSet, role: Role) -> Entry:
        entry, indexes = Entry(topic, compact(new), role), self._indexes[topic]
        self._entries[topic, new.population, new.identity, role].append(entry)
        if (index := indexes.get(new.population)) is None:
            indexes[new.population] = index = SetIndex(new.population)
        (index.combine if role == "combined" else index.add)(entry.people)
        if new.values:
            for key in (new.rows[0].tobytes(), new.row_count):
                self._valued[key].setdefault(topic[0], []).append((entry.people, new.values))
        return entry


class Draft(Ledger):
    """For a result of several queries, which is released whole or not at all."""

    def __init__(self, kept: Ledger) -> None:
        super().__init__()
        self._kept, self._under = kept, (*kept._under, kept)
        self._added: list[tuple[Topic, PersonSet, Role]] = []

    def held(self, names: Collection[str] = ()) -> AbstractContextManager[object]:
        return self._kept.held(names)

    def add(self, topic: Topic, new: PersonSet, role: Role = "released") -> Entry | None:
        self._added.append((topic, new, role))
        return None if role == "combined" else super().add(topic, new, role)

    def commit(self) -> None:
        for entry in self._added:
            self._kept.add(*entry)


def _may_be_one(*names: str) -> bool:
    """A column that code made may be a copy of any other, or the sum of several."""
    is_made = any(each.startswith(ANY_COLUMN) for each in names)
    return len(set(names)) == 1 or (is_made and PEOPLE not in names)
