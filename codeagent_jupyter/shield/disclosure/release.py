"""A checked query's outcome: what the model is told, and the true table that the user sees."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, cast

from ...core.tools import ToolResult
from ...sql.engine import Result
from ...sql.results import query_result
from .relations import Trace

Mark: TypeAlias = Literal["held", "replaced"]

HELD = "(held back)"


@dataclass(frozen=True)
class Release:
    told: Result
    """For the model. A figure that is held back is None, and a group that is left out is absent."""
    true: Result
    marks: Mapping[tuple[int, int], Mark] = field(default_factory=dict)
    """By the row and column of `true`."""
    notes: tuple[str, ...] = ()
    """For the model: what was held back or replaced, why, and how to ask instead."""
    held_columns: frozenset[int] = frozenset()
    why: Mapping[Mark, str] = field(default_factory=dict)
    """For the user."""

    @property
    def is_whole(self) -> bool:
        return not self.notes


@dataclass(frozen=True)
class ReleasedResult(ToolResult):
    """Its own fields are the model's. `full` is the true result, if that is any different."""

    full: ToolResult | None = None


def compared(told: Result, true: Result, traces: Sequence[Trace]) -> dict[tuple[int, int], Mark]:
    """Rows are paired by their labels. This tells the model nothing, since only the user sees the marks."""
    labels = [at for at, trace in enumerate(traces) if not trace.is_figure]
    waiting: dict[str, list[tuple[Any, ...]]] = {}
    for row in told.rows:
        waiting.setdefault(repr([row[at] for at in labels]), []).append(row)
    marks: dict[tuple[int, int], Mark] = {}
    for number, row in enumerate(true.rows):
        alike = waiting.get(repr([row[at] for at in labels]))
        given = alike.pop(0) if alike else None
        for at, value in enumerate(row):
            if given is None or (given[at] is None and value is not None):
                marks[number, at] = "held"
            elif not _is_same(given[at], value):
                marks[number, at] = "replaced"
    return marks


def tool_result(release: Release, redact: Callable[[str], str] = str) -> ReleasedResult:
    told = query_result(release.told, redact)
    if release.is_whole:
        return ReleasedResult(told.value, artifacts=told.artifacts)
    rows = [
        tuple(HELD if value is None and at in release.held_columns else value for at, value in enumerate(row))
        for row in release.told.rows
    ]
    text = query_result(replace(release.told, rows=rows), redact).value.replace(repr(HELD), HELD)
    full = query_result(release.true, redact)
    payload = cast(dict[str, Any], full.artifacts[0]["payload"])
    payload["marks"] = [
        [row, column, mark, release.why[mark]]
        for (row, column), mark in release.marks.items()
        if row < len(payload["rows"]) and column < len(payload["columns"])
    ]
    return ReleasedResult("\n".join([text, *release.notes]), artifacts=told.artifacts, full=full)


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9) or repr(one) == repr(other)
    return bool(one == other)
