"""A checked query's outcome: what the model is told, and the true table that the user sees."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias, cast

from ...core.tools import ToolResult
from ...sql.checking import listed
from ...sql.engine import Result
from ...sql.results import Hold, query_result
from ...tools.results.paging import hold_rows
from ..cleaning import CHECKED
from .evidence import Value
from .relations import Trace
from .rules import Verdicts

Marks: TypeAlias = dict[tuple[int, int], tuple[Literal["held", "replaced"], str]]
"""By row and column: what became of a cell, and why, for the user."""

HELD = "(held back)"

# For the model, and for the user.
_REASONS = {
    "few": (
        "it rests on fewer than {k} people, perhaps none. Widen the filter or merge groups",
        "fewer than {k} people",
    ),
    "flag": (
        "fewer than {k} people differ from the rest, in it or in a part of it. Merge groups",
        "fewer than {k} people differ from the rest",
    ),
    "dominated": (
        "one or two people make up most of it. Try the median, or merge groups",
        "one or two people dominate it",
    ),
    "rank": (
        "an extreme or quantile needs {k} people on each side. Try avg, or merge groups",
        "too few people for a quantile or extreme",
    ),
    "text": (
        "it is text that fewer than {k} people share. GROUP BY the column to list its labels",
        "text that fewer than {k} people share",
    ),
    "near": (
        "its people differ by fewer than {k} from those of a figure that you have or could work out. "
        "Use the same filter as before, or one that differs by more",
        "too close to a figure that the model has",
    ),
    "edited": (
        "its values are those of a figure that you have, but for fewer than {k} people's. Ask for the "
        "median, or change more people's values, as by capping at a quantile",
        "a few people's values changed since a figure that the model has",
    ),
    "unmatched": (
        "it is close to a figure that you have, whose rows cannot be matched with these. Compute it in SQL "
        "from that figure's table",
        "too close to a figure that the model has from another table",
    ),
    "made": (
        "code repeated a value that fewer than {k} people may have. Compute it in SQL from the source",
        "a rare value, repeated by code",
    ),
    "secondary": (
        "with a total, it would give away another that is held back. Merge small groups with CASE",
        "a total would give away another cell",
    ),
}


@dataclass(frozen=True)
class Release:
    told: Result
    """For the model. A figure that is held back is None, and a group that is left out is absent."""
    true: Result
    marks: Marks = field(default_factory=dict)
    """Of the cells of `true`."""
    notes: tuple[str, ...] = ()
    """For the model: what was held back or replaced, why, and how to ask instead."""
    held_columns: frozenset[int] = frozenset()
    is_open: bool = False
    """Whether it read no protected table, and so was not checked."""

    @property
    def is_whole(self) -> bool:
        return not self.notes


@dataclass(frozen=True)
class ReleasedResult(ToolResult):
    """Its own fields are the model's. `full` is the true result, if that is any different."""

    full: ToolResult | None = None


def notes_on(verdicts: Verdicts, names: Sequence[str], k: int) -> list[str]:
    """For the model. They do not say how many groups are left out. `names` are those of the figures."""

    def named(figures: Iterable[int]) -> str:
        return listed(list(dict.fromkeys(names[at] for at in sorted(figures))), 8)

    notes = []
    if "few" in verdicts.hidden:
        notes.append(f"Groups of fewer than {k} people are left out. Merge them to include them.")
    if "made" in verdicts.hidden:
        notes.append(f"A group is left out, because {_REASONS['made'][0].format(k=k)}.")
    for reason, (text, _) in _REASONS.items():
        if figures := [at for at, reasons in verdicts.held.items() if reason in reasons]:
            notes.append(f"Held back in {named(figures)}: {text.format(k=k)}.")
    if verdicts.replaced:
        notes.append(
            f"In {named(verdicts.replaced)}, a value with fewer than {k} people at or beyond it is replaced "
            f"by the {_ordinal(k)} person's from that end. The true one is further out."
        )
    return notes


def marks_for(
    told: Result, true: Result, traces: Sequence[Trace], groupings: Sequence[Verdicts], k: int
) -> Marks:
    """Rows are paired by their labels, which also tell which group a cell is of, as far as they can."""
    # By a grouping and the labels so far, its groups by their next label.
    splits: dict[tuple[object, ...], dict[object, list[list[Value]]]] = {}
    labels = {
        at: min(each.released) for at, each in enumerate(traces) if each.released and not each.is_figure
    }

    def groups_of(row: int, number: int) -> list[list[Value]]:
        found = groupings[number].true
        path: tuple[object, ...] = (number,)
        for column, (_, at) in (each for each in labels.items() if each[1][0] == number):
            if path not in splits:
                splits[path] = {}
                for group in found:
                    splits[path].setdefault(_key(group[at].plain), []).append(group)
            label = _key(true.rows[row][column])
            found, path = splits[path].get(label, found), (*path, label)
        return found

    def why_held(row: int, column: int) -> str:
        sources = traces[column].released
        reasons = {group[at].reason for number, at in sources for group in groups_of(row, number)}
        texts = (text.format(k=k) for reason, (_, text) in _REASONS.items() if reason in reasons)
        return "; ".join(texts) or "it depends on what was held back"

    why_replaced = "it got a figure made from the released groups alone"
    if any(each.replaced for each in groupings):
        why_replaced = f"it got the {_ordinal(k)} value from that end, or a figure made from that"
    paired = [at for at, trace in enumerate(traces) if not trace.is_figure]
    waiting: dict[str, list[tuple[Any, ...]]] = {}
    for row in told.rows:
        waiting.setdefault(repr([row[at] for at in paired]), []).append(row)
    marks: Marks = {}
    for number, row in enumerate(true.rows):
        alike = waiting.get(repr([row[at] for at in paired]))
        given = alike.pop(0) if alike else None
        for at, value in enumerate(row):
            if given is None or (given[at] is None and value is not None):
                marks[number, at] = "held", why_held(number, at)
            elif not _is_same(given[at], value):
                marks[number, at] = "replaced", why_replaced
    return marks


def tool_result(
    release: Release, redact: Callable[[str], str] = str, hold: Hold = hold_rows
) -> ReleasedResult:
    told = query_result(release.told, redact, hold if release.is_whole else None)
    if release.is_whole:
        text = told.value if release.is_open else f"{told.value}\n{CHECKED}"
        return ReleasedResult(text, artifacts=told.artifacts)
    rows = [
        tuple(HELD if value is None and at in release.held_columns else value for at, value in enumerate(row))
        for row in release.told.rows
    ]
    text = query_result(replace(release.told, rows=rows), redact).value.replace(repr(HELD), HELD)
    marks: dict[int, list[tuple[int, str, str]]] = {}
    for (row, column), mark in release.marks.items():
        marks.setdefault(row, []).append((column, *mark))
    full = query_result(release.true, redact, partial(hold_rows, marks=marks))
    payload = cast(dict[str, Any], full.artifacts[0]["payload"])
    payload["marks"] = [
        [row, column, *mark]
        for (row, column), mark in release.marks.items()
        if row < len(payload["rows"]) and column < len(payload["columns"])
    ]
    return ReleasedResult("\n".join([text, *release.notes, CHECKED]), artifacts=told.artifacts, full=full)


def _key(label: object) -> object:
    return label if isinstance(label, Hashable) else repr(label)


def _ordinal(number: int) -> str:
    last = 0 if number % 100 in (11, 12, 13) else number % 10
    return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(last, "th")


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9) or repr(one) == repr(other)
    return bool(one == other)
