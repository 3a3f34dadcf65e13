"""Many plain dicts, lists or tuples, handled as one object: Python is slow to visit them one by one."""

from __future__ import annotations

import operator
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from .containers import CONTAINERS, ITEM_BYTES, Kind

_LEAST_MEMBERS = 100
_MEMBER_BYTES = 1_000


@dataclass(eq=False)
class Batch:
    """Its members are all of exactly the class `base`."""

    base: type
    members: list[Any]


class Batches(Kind):
    def weight(self, value: Batch) -> int:
        return len(value.members) * _MEMBER_BYTES + sum(map(len, value.members)) * ITEM_BYTES

    def parts(self, value: Batch) -> list[list[Any]]:
        """The members' lengths, then their keys or items, then any values."""
        members = value.members
        columns: list[Iterable[Any]] = (
            [members, map(dict.values, members)] if value.base is dict else [members]
        )
        return [list(map(len, members)), *(list(chain.from_iterable(each)) for each in columns)]

    def inner(self, value: Batch) -> Iterable[Sequence[Any]]:
        return self.parts(value)[1:]

    def save(self, value: Batch) -> Any:
        return self.parts(value)

    def same(self, value: Batch, saved: Any) -> bool:
        lengths, *columns = self.parts(value)
        return lengths == saved[0] and all(map(operator.is_, chain(*columns), chain(*saved[1:])))

    def restore(self, value: Batch, saved: Any) -> None:
        kind, start = CONTAINERS[value.base], 0
        for member, length in zip(value.members, saved[0], strict=True):
            own = [column[start : start + length] for column in saved[1:]]
            if not kind.same(member, own):
                kind.restore(member, own)
            start += length


class Batcher:
    """For one walk. No object is put in two batches, so a cycle ends."""

    def __init__(self, ignored: Container[int], made: Iterable[Batch] = ()) -> None:
        self._ignored = ignored
        self._batch_of = {id(member): batch for batch in made for member in batch.members}

    def group(self, objects: list[Any]) -> list[Any]:
        """The objects, with a batch in place of its members."""
        known = self._batch_of
        for base in (dict, list, tuple) if len(objects) >= _LEAST_MEMBERS else ():
            alike = {id(each): each for each in objects if type(each) is base}
            new = {key: each for key, each in alike.items() if key not in known and key not in self._ignored}
            if len(new) >= _LEAST_MEMBERS:
                known.update(dict.fromkeys(new, Batch(base, list(new.values()))))
        if not known:
            return objects
        grouped = list(map(known.get, map(id, objects), objects))
        return list(dict(zip(map(id, grouped), grouped, strict=True)).values())
