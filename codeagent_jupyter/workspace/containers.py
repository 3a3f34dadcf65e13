"""Saving and restoring Python's own containers, through the base class, so that no override runs."""

from __future__ import annotations

import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# Far more than an item's pointer, because looking at one takes as long as copying this many bytes.
ITEM_BYTES = 64


class Kind:
    """How to look inside one kind of object, one level deep. By itself, it is a kind that cannot change."""

    def weight(self, value: Any) -> int:
        """About how many bytes it holds."""
        raise NotImplementedError

    def cost(self, value: Any) -> int:
        """What saving it takes from the budget."""
        return self.weight(value)

    def parts(self, value: Any) -> Iterable[Any]:
        """All that it holds, as lists of objects and as arrays."""
        raise NotImplementedError

    def news(self, value: Any, saved: Any) -> Iterable[Any]:
        """Its parts, with an empty list for any that are quicker to compare with `saved` than to read."""
        return self.parts(value)

    def inner(self, value: Any) -> Iterable[Sequence[Any]]:
        """The objects inside that may be able to change by themselves."""
        return self.parts(value)

    def save(self, value: Any) -> Any:
        return None

    def same(self, value: Any, saved: Any) -> bool:
        return True

    def restore(self, value: Any, saved: Any) -> None:
        """`saved` is used up."""


class Frozen(Kind):
    def __init__(self, base: Any) -> None:
        self._base = base

    def weight(self, value: Any) -> int:
        return int(self._base.__len__(value)) * ITEM_BYTES

    def parts(self, value: Any) -> list[list[Any]]:
        return [list(self._base.__iter__(value))]


class Items(Frozen):
    def __init__(self, base: Any, fill: Callable[[Any, Any], object]) -> None:
        super().__init__(base)
        self._fill = fill

    def save(self, value: Any) -> Any:
        return self.parts(value)

    def same(self, value: Any, saved: Any) -> bool:
        return all(
            len(now) == len(then) and all(map(operator.is_, now, then))
            for now, then in zip(self.parts(value), saved, strict=True)
        )

    def restore(self, value: Any, saved: Any) -> None:
        self._base.clear(value)
        self._fill(value, saved[0])


class Members(Items):
    def parts(self, value: Any) -> list[list[Any]]:
        # A set that is filled again may come out in another order.
        return [sorted(set.__iter__(value), key=id)]


class Pairs(Items):
    def __init__(self, base: Any) -> None:
        super().__init__(base, base.update)

    def parts(self, value: Any) -> list[list[Any]]:
        return [list(self._base.keys(value)), list(self._base.values(value))]

    def restore(self, value: Any, saved: Any) -> None:
        self._base.clear(value)
        for key, item in zip(*saved, strict=True):
            self._base.__setitem__(value, key, item)


class Attributes(Kind):
    """An instance's `__dict__`."""

    def weight(self, value: Any) -> int:
        return DICT.weight(attributes(value))

    def parts(self, value: Any) -> Iterable[Any]:
        return DICT.parts(attributes(value))

    def save(self, value: Any) -> Any:
        return DICT.save(attributes(value))

    def same(self, value: Any, saved: Any) -> bool:
        return DICT.same(attributes(value), saved)

    def restore(self, value: Any, saved: Any) -> None:
        DICT.restore(attributes(value), saved)


class Bytes(Kind):
    def weight(self, value: Any) -> int:
        return bytearray.__len__(value)

    def parts(self, value: Any) -> Iterable[Any]:
        return [[self.save(value)]]

    def inner(self, value: Any) -> Iterable[Sequence[Any]]:
        return ()

    def save(self, value: Any) -> Any:
        return bytes(bytearray.copy(value))

    def same(self, value: Any, saved: Any) -> bool:
        return bytearray.__eq__(value, saved)

    def restore(self, value: Any, saved: Any) -> None:
        bytearray.__setitem__(value, slice(None), saved)


def attributes(value: Any) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def same_labels(now: list[Any], then: list[Any]) -> bool:
    """Text and whole numbers go by value, and other objects by identity."""
    return len(now) == len(then) and all(
        one is other or (type(one) is type(other) and type(one) in (str, int) and one == other)
        for one, other in zip(now, then, strict=True)
    )


DICT = Pairs(dict)
ATTRIBUTES = Attributes()
CONTAINERS: dict[type, Kind] = {
    list: Items(list, list.extend),
    deque: Items(deque, deque.extend),
    set: Members(set, set.update),
    dict: DICT,
    OrderedDict: Pairs(OrderedDict),
    tuple: Frozen(tuple),
    frozenset: Frozen(frozenset),
    bytearray: Bytes(),
}
