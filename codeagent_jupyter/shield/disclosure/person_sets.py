"""Sets of people as sketches, and the search for one that differs from another by just a few.

People fall into buckets by a hash. A set is kept as each bucket's count and sum of hashes. Such sketches add
up, name nobody, and give a lower bound on the people by whom two sets differ: an error only holds back more.
"""

from __future__ import annotations

from array import array
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from .edits import Values

BUCKETS = 128
_COMBINED = 16
MOST_COMBINATIONS = 2 * _COMBINED + 2
PEOPLE = "(people)"

Sketch: TypeAlias = NDArray[np.int64]

_SKETCHES: WeakValueDictionary[int, Sketch] = WeakValueDictionary()


@dataclass(frozen=True)
class Population:
    """What makes sets comparable."""

    columns: frozenset[str]
    """Those of the registered tables, whose names may change."""
    hashing: str
    """How a person was hashed. Sets that were hashed differently can be compared only by size."""
    has_key: bool
    coding: str = ""
    """Equal where a person is hashed by the same values. Code may have recoded a key, or changed a row."""
    row_hashing: str = ""
    """How a row was hashed, where a person has many and none is repeated."""
    is_exact: bool = True
    """Whether `PersonSet.people` has each person once, and not once for each row."""

    def matches(self, other: Population) -> bool:
        """Whether a person is sure to have the same hash in both."""
        return (self.hashing, self.coding) == (other.hashing, other.coding)


@dataclass(frozen=True)
class PersonSet:
    """Each sketch has counts, sums of people's hashes, and sums that tell one person's rows apart.

    The last cost the most, and only an exact pass has them.
    """

    population: Population
    people: Sketch
    rows: Sketch
    values: Values | None = None
    labels: int = 0
    """A hash of its group's labels, if it has any."""

    def __add__(self, other: PersonSet) -> PersonSet:
        values = self.values and other.values and self.values + other.values
        return PersonSet(self._with(other), self.people + other.people, self.rows + other.rows, values)

    def __sub__(self, other: PersonSet) -> PersonSet:
        return PersonSet(self._with(other), self.people - other.people, self.rows - other.rows)

    @staticmethod
    def of_size(population: Population, people: int, labels: int) -> PersonSet:
        """For people who were only counted. It is compared by size, with the sets that have its labels."""
        hashes = np.random.default_rng(labels).integers(2**31, size=BUCKETS)
        sketch = np.array([(people + np.arange(BUCKETS)) // BUCKETS, hashes, hashes])
        counted = replace(population, coding="counted", row_hashing="", is_exact=True)
        return PersonSet(counted, sketch, sketch, labels=labels)

    def _with(self, other: PersonSet) -> Population:
        return other.population if self.population.is_exact else self.population

    @cached_property
    def identity(self) -> tuple[int, int]:
        return xxh3_64_intdigest(self.people.data), xxh3_64_intdigest(self.rows.data)

    @cached_property
    def digests(self) -> NDArray[np.uint64]:
        """Of its people, its rows and its values' sums: a byte for each bucket, eight to a word."""
        # The fifth to seventh digits or so, which a round sum would lack but for the factor.
        sums = (self.values.sums / np.pi if self.values else np.zeros(BUCKETS)).view(np.int64) >> 28
        return np.array([self.people[1] >> 7, self.rows[1] >> 7, sums]).astype(np.uint8).view(np.uint64)

    @cached_property
    def row_count(self) -> int:
        return int(self.rows[0].sum())

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        """Its people, its rows, and the most rows that one person may have."""
        people = int(self.people[0].sum())
        is_single = self.population.is_exact and people == self.row_count
        return people, self.row_count, 1 if is_single else int(self.rows[0].max())

    @property
    def fewest_people(self) -> int:
        """A bound that holds for a sum of sets too, which may share people."""
        return int(np.count_nonzero(self.people[0]))


class SetIndex:
    """The sets of one topic and population, as arrays that are compared at once."""

    def __init__(self, population: Population) -> None:
        self._population = population
        self.sets: list[PersonSet] = []
        self._known: dict[Hashable, int] = {}
        self._latest_totals: deque[PersonSet] = deque(maxlen=_COMBINED)
        self._combined: list[PersonSet] = []
        # The places of the sets that are compared by size too, which those from `combine` are not.
        self._given = array("q")
        self._largest: list[int] = []
        self._labelled: dict[int, list[int]] = defaultdict(list)
        # Their `digests`, with each set's words in a column.
        self._digests = np.zeros((3, BUCKETS // 8, 16), np.uint64)
        self._sizes = np.zeros((3, 16), np.int64)

    def add(self, new: PersonSet, *, is_guessed: bool = False) -> None:
        key = (new.identity, new.digests[2].tobytes()) if new.values else new.identity
        at = self._known.setdefault(key, len(self.sets))
        if at == len(self.sets):
            if at == self._sizes.shape[1]:
                self._digests = np.concatenate([self._digests, self._digests], axis=2)
                self._sizes = np.concatenate([self._sizes, self._sizes], axis=1)
            self._digests[..., at] = new.digests
            self._sizes[:, at] = new.sizes
            self.sets.append(new)
        if not is_guessed:
            self._labelled[new.labels].append(at)
            self._given.append(at)
            self._largest = max(self._largest or [at], [at], key=lambda each: self._sizes[0, each[0]])

    def combine(self, new: PersonSet) -> None:
        """So a total less its parts, asked for one by one in any order, is caught at the last part."""
        earlier = [*self._latest_totals, *self._combined]
        pairs = [*((each, new) for each in earlier), *((new, each) for each in earlier)]
        rests = [whole - part for whole, part in pairs if _may_hold(whole, part)]
        rests = sorted(rests, key=lambda each: each.row_count)[:_COMBINED]
        sums = [each + new for each in (*list(self._latest_totals)[-2:], *self._combined[-_COMBINED:])]
        self._latest_totals.append(new)
        self._combined = [*self._combined[-_COMBINED:], *rests, *sums]
        for each in (*rests, *sums):
            if each.row_count and each.identity not in self._known:
                self.add(compact(each), is_guessed=True)

    def near(self, new: PersonSet, k: int) -> Iterator[PersonSet]:
        ours, theirs = new.population, self._population
        labelled = self._labelled.get(new.labels, [])
        if ours.hashing != theirs.hashing:
            # Two tables with person keys may be of the same people, as a frame and its database are.
            is_alike = 2 * len(ours.columns & theirs.columns) >= min(len(ours.columns), len(theirs.columns))
            if is_alike or (ours.has_key and theirs.has_key):
                # A group with the labels and the size of a known one is no part of one with other labels.
                is_known = new.labels and any(self.sets[at].sizes[:2] == new.sizes[:2] for at in labelled)
                yield from self._close_in_size(new, k, labelled if is_known else self._given)
            return
        if ours.coding != theirs.coding:
            yield from self._close_in_size(new, k, labelled)
        if not ours.has_key:  # A later kernel may have cleaned the table in another way.
            yield from self._close_in_size(new, k, self._largest)
        by_rows = bool(ours.row_hashing) and ours.row_hashing == theirs.row_hashing
        for each in self._close(int(by_rows), new.digests[int(by_rows)], k):
            if 0 < _distance(new, each, by_rows=by_rows) < k:
                yield each

    def regrouped(self, new: PersonSet, k: int) -> Iterator[tuple[Values, Sketch]]:
        """The values that may be the new set's in other rows, as once they are summed for each person, and
        the rows that both have in each bucket."""
        if new.population.hashing != self._population.hashing:
            return
        is_exact = new.population.is_exact and self._population.is_exact
        for part, digest in enumerate(new.digests):
            # Sums that are nearly all zero are alike by chance.
            is_varied = np.count_nonzero(digest.view(np.uint8)) >= k
            for each in self._close(part, digest, k) if is_varied else ():
                changed = np.count_nonzero(each.rows[0] != new.rows[0])
                if each.values and changed and is_exact * abs(each.people[0] - new.people[0]).sum() < k:
                    rows = np.maximum(each.rows[0], new.rows[0])
                    yield each.values, rows if changed < k else rows.clip(max=1)

    def _close(self, part: int, digest: NDArray[np.uint64], k: int) -> list[PersonSet]:
        """The sets whose digest of that part differs in fewer than k buckets."""
        known = self._digests[part, :, : len(self.sets)]
        # Eight buckets at a time first, which rules out nearly all.
        close = np.flatnonzero((known != digest[:, None]).sum(axis=0, dtype=np.uint8) < k)
        if not len(close):
            return []
        changed = np.ascontiguousarray(known[:, close].T ^ digest).view(np.uint8)
        return [self.sets[at] for at in close[np.count_nonzero(changed, axis=1) < k]]

    def _close_in_size(self, new: PersonSet, k: int, places: Sequence[int]) -> Iterator[PersonSet]:
        people, rows, most = self._sizes[:, np.array(places, np.intp)]
        own_people, own_rows, own_most = new.sizes
        gaps, each = abs(rows - own_rows), np.where(np.minimum(most, own_most) > 1, most.clip(own_most), 1)
        # With many rows to a person that takes in much, so a size which is known already is let through.
        is_close = (gaps > 0) & (gaps <= (k - 1) * (each if gaps.all() else 1))
        if new.population.is_exact and self._population.is_exact:
            is_close = np.where(people == own_people, is_close, abs(people - own_people) < k)
        return (self.sets[places[at]] for at in np.flatnonzero(is_close).tolist())


def _may_hold(whole: PersonSet, part: PersonSet) -> bool:
    return bool((whole.people >= part.people).all())


def compact(each: PersonSet) -> PersonSet:
    """Most topics are of the same few sets of people, so equal sketches are kept once."""
    people, rows = map(_SKETCHES.setdefault, each.identity, (each.people, each.rows))
    return PersonSet(each.population, people, rows, each.values, each.labels)


def _distance(one: PersonSet, other: PersonSet, *, by_rows: bool) -> int:
    is_exact = one.population.is_exact and other.population.is_exact
    is_single = one.population.row_hashing == PEOPLE and one.sizes[2] == other.sizes[2] == 1
    if by_rows and not is_single:
        return int(np.count_nonzero((one.rows != other.rows)[: 2 + is_exact].any(axis=0)))
    counts, sums, _ = abs(one.people - other.people)
    if not counts.any() and not sums.any():
        # The same people, of whom a few may count more often.
        return int(np.count_nonzero(one.rows[0] != other.rows[0]))
    if is_exact:
        # With equal counts and unequal sums, one person left the bucket and another came.
        return int(np.where(counts > 0, counts, 2 * (sums > 0)).sum())
    return int(np.count_nonzero(counts | sums))
