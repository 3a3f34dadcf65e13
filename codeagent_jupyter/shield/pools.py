"""The figures of other people's rows that went into each column of a variable."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypeAlias

ALL = ""


@dataclass(frozen=True)
class Pooled:
    """A mean, spread or quantile of whole columns, which is safe if the data bears that out."""

    frame: str = ""
    """The variable, if it is not the frame that the result went into."""
    columns: tuple[str, ...] = ()
    """Any of them, if none is named."""
    tail: float = 0
    """The share of the rows that lie beyond it. With none, it may be one person's value."""
    is_sum: bool = False


Pools: TypeAlias = dict[str, frozenset[Pooled]]
"""By column. Those under ALL may be in any column, or in a value that has none."""

UNCHECKED: Pools = {ALL: frozenset({Pooled()})}


def joined(*several: Pools) -> Pools:
    names = {name for each in several for name in each}
    return {name: frozenset().union(*(each.get(name, ()) for each in several)) for name in names}


def of_column(pools: Pools, name: str) -> frozenset[Pooled]:
    """A join adds a suffix to a name that both sides have."""
    names = (ALL, name, re.sub(r"_(?:x|y|right)$", "", name))
    return frozenset().union(*(pools.get(each, ()) for each in names))


def under(name: str, *several: Pools) -> Pools:
    found = frozenset().union(*(some for each in several for some in each.values()))
    return {name: found} if found else {}
