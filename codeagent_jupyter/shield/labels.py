"""Which columns of a table that code made may be named. `pivot` and `get_dummies` name them after values."""

# ruff: noqa: SIM905
from __future__ import annotations

import re
from collections.abc import Set
from functools import cache

from .frames import is_frame
from .registry import Registry
from .scan.columns import read_columns
from .tables import ProtectedTable

# What libraries call the columns that they add.
_GENERIC = frozenset(
    "index level_0 level_1 value variable count size proportion sum mean median std var min max first last "
    "nunique len statistic literal x y left right All 25% 50% 75% Intercept const".split()
)
_BREAK = re.compile(r"[\W_]+")


def hidden_columns(
    table: ProtectedTable, known: Set[str], written: Set[str], registry: Registry, k: int
) -> frozenset[str]:
    """Those of its `hidden` columns that are neither `known`, nor `written` in code, nor a label that k
    people share and that k of its rows have."""
    words = {word for name in (*known, *_GENERIC) for word in _BREAK.split(name)} | {""}
    tidied = set(map(_tidied, known)) - {""}
    # As in `column + "_z"`.
    spelt = {each.strip("_") for each in written}

    entries = (registry.entries.get(origin.name) for origin in table.origins)
    indexes = [entry.index for entry in entries if entry and entry.index]

    def is_label(name: str) -> bool:
        return name in ("True", "False") or any(index.is_shared(name) for index in indexes)

    @cache
    def filled() -> set[str]:
        columns = read_columns(table.data) if is_frame(table.data) else []
        return {c.name for c in columns if sum(text not in ("0", "False") for text in c.sample()) >= k}

    def may_name(name: str) -> bool:
        if name in known or name in _GENERIC or _tidied(name) in tidied:
            return True
        parts = _BREAK.split(name)
        own = name in written or all(part in words or (part in spelt and part.isalpha()) for part in parts)
        if any(part.isdigit() for part in parts) and name not in written:
            own = False
        if own and (table.rows is None or table.rows >= k or not is_label(name)):
            return not registry.scanner.scan(name, "prose").findings
        endings = {name, *(name[len(each) + 1 :] for each in known if name.startswith(f"{each}_"))}
        return any(map(is_label, endings)) and name in filled()

    return frozenset(name for name in table.hidden if not may_name(name))


def _tidied(name: str) -> str:
    """What stays of a column's name when its case, spaces and punctuation change."""
    return _BREAK.sub("", name).casefold()
