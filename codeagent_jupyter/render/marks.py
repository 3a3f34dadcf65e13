"""The cells of a table that the Shield held back or replaced. js/src/components/table.ts has the same."""

from __future__ import annotations

from collections.abc import Mapping
from string import ascii_lowercase
from typing import Any, NamedTuple

_MEANINGS = {"held": "Held back from the model", "replaced": "Replaced for the model"}


class Mark(NamedTuple):
    """`sign` stands in the cell, and in the legend before `meaning`."""

    kind: str
    sign: str
    meaning: str


def marks_of(table: Mapping[str, Any]) -> dict[tuple[int, int], Mark]:
    """By row and column. Cells with the same reason share a sign."""
    signs: dict[str, str] = {}
    marks = {}
    for row, column, kind, reason in table.get("marks", ()):
        meaning = f"{_MEANINGS[kind]}: {reason}" if reason else _MEANINGS[kind]
        times, letter = divmod(len(signs), len(ascii_lowercase))
        sign = signs.setdefault(meaning, ascii_lowercase[letter] * (times + 1))
        marks[row, column] = Mark(kind, sign, meaning)
    return marks


def legend(marks: Mapping[tuple[int, int], Mark]) -> list[Mark]:
    return list(dict.fromkeys(marks.values()))
