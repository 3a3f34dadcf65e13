"""Searches and sums up the names of tables and columns, where there are too many to list."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from ..core.text import counted
from ..workspace.inspection import shorten

MOST_DESCRIBED = 100
"""A table with more columns than this is summed up."""
FIRST_DESCRIBED = 10
_MOST_ENTRIES = 60


def matches(name: str, search: str) -> bool:
    name, search = name.lower(), search.strip().lower()
    return search in name or fnmatchcase(name, search)


def chosen_columns(names: Sequence[str], types: Sequence[str], search: str) -> tuple[list[int], list[str]]:
    """The positions of the columns to describe, and lines that account for the others."""
    found = [at for at, name in enumerate(names) if matches(name, search)]
    lines = [f"{counted(len(found), 'column')} with {search!r:.80} in the name."] * bool(search)
    if len(found) <= MOST_DESCRIBED:
        return found, lines
    kinds = Counter(shorten(types[at], 40) for at in found).most_common(8)
    return found[:FIRST_DESCRIBED], [
        *lines,
        f"Types: {', '.join(f'{kind} ({count:,})' for kind, count in kinds)}.",
        f"Names: {_outline([shorten(names[at], 60) for at in found])}.",
        f"Only the first {FIRST_DESCRIBED} follow. For others, give `search` a part of a name, or a glob.",
    ]


def _outline(names: Sequence[str]) -> str:
    """Names that differ only in their numbers are one entry, so that the odd one among them stands out."""
    families: dict[str, list[str]] = defaultdict(list)
    for name in names:
        families[re.sub(r"\d+", "0", name)].append(name)
    entries = [
        entry
        for each in families.values()
        for entry in ([f"{each[0]} … {each[-1]} ({len(each):,})"] if len(each) > 3 else each)
    ]
    if (more := len(entries) - _MOST_ENTRIES) > 0:
        # An outcome is often last.
        entries[_MOST_ENTRIES - 10 : -10] = [f"({more:,} more)"]
    return ", ".join(entries)
