"""What the model is told of a fit on protected rows, and the whole result that the user sees."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, cast

import numpy as np

from ...core.errors import ToolError
from ...core.tools import ToolResult
from ...sql.stats.designs import Array, DataError, Design, Group
from ...sql.stats.hypotheses import INTERVAL
from ...sql.stats.methods import Method, quiet
from ...sql.stats.models import Check
from ...sql.stats.reports import Figures, Findings, report
from ..cleaning import CHECKED
from .aggregate import round_step
from .leverage import fewest
from .release import HELD, ReleasedResult

Change: TypeAlias = tuple[int, int, Any, str]
"""A row and a column, what the model gets there, and why."""

_COUNTS = ("n", "df", "residual df", "events")
_FAILED = "The fit failed on these values. Use fewer terms."


@dataclass(frozen=True)
class Verdict:
    refusal: str
    """Why the model gets none of it, and how to ask instead."""
    why: str = "it rests on too few people"
    """The same, for the user."""
    has_counts: bool = True
    has_selected: bool = False
    """Whether it may know how many rows there were before those with gaps were dropped."""
    times: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """At which each survival curve may be given."""
    people: Sequence[Array] = ()
    """Whose each row of the query is."""
    notes: Sequence[str] = ()
    is_copied: Callable[[float], bool] = lambda _: False
    """Whether a value that many rows have is one of a few people's, which code has repeated."""


def told(method: Method, design: Design, verdict: Verdict, k: int, check: Check) -> ToolResult:
    refusal = f"The Shield holds this fit back. {verdict.refusal}"
    try:
        with quiet():
            findings = method.fit(design, check)
    except (DataError, ValueError, ArithmeticError, np.linalg.LinAlgError) as error:
        cause = error.masked if isinstance(error, DataError) else _FAILED
        raise ToolError(refusal if verdict.refusal else cause) from None
    if verdict.refusal:
        full = _marked(report(method.title, design, findings, verdict.notes), [], verdict.why)
        return ReleasedResult(refusal, is_error=True, full=full)
    if findings.curves:
        findings = replace(findings, tables=[*findings.tables, _survival(design, findings, verdict, k)])
    changes = [list(_changes(table, design, verdict, k)) for table in findings.tables]
    advice = dict.fromkeys(_ADVICE[why].format(k=k) for some in changes for *_, why in some)
    notes = [*findings.notes, *advice]
    if findings.curves:
        notes.append(f"A curve is given only at round times, with none or at least {k} events between them.")
    given = Findings([_changed(*pair) for pair in zip(findings.tables, changes, strict=True)], notes)
    size = "" if verdict.has_selected else f"n = {len(design.rows)}"
    shown = design
    if not verdict.has_counts:
        size = "n is held back, since a few rows lack a value"
        shown = replace(design, notes=tuple(map(_without_count, design.notes)))
    result = report(method.title, shown, given, verdict.notes, size)
    reasons = [[(*each[:3], each[3].format(k=k)) for each in some] for some in changes]
    full = _marked(report(method.title, design, findings, verdict.notes), reasons, "single people's times")
    is_whole = verdict.has_counts and not findings.curves and not any(changes)
    value = f"{result.value.replace(repr(HELD), HELD)}\n{CHECKED}"
    return ReleasedResult(value, artifacts=result.artifacts, full=None if is_whole else full)


_GAPS = "it would tell how few rows lack a value"
_THIN = "fewer than {k} people on one side of it"
_OUTER = "it got the nearest value with {k} people at or beyond it"
_POOLED = "it got the mean of the {k} nearest event times"
_COPIED = "a rare value, repeated by code"
_ADVICE = {
    _COPIED: "A median or limit is held back, as code repeated a rare value. Ask of the source table.",
    _GAPS: "Counts are held back, since they would tell how few rows lack a value.",
    _THIN: "A median or limit is held back where fewer than {k} people are on one side of it.",
    _OUTER: "A median or limit with fewer than {k} people at or beyond it is moved inwards until it has.",
    _POOLED: "A median time or limit that is one person's own is given as the mean of the {k} nearest.",
}


def round_times(times: Array, people: Sequence[Array], k: int) -> list[float]:
    """They do not depend on any time but the k-th longest."""
    _, last = _inner_range(times, people, k) or (0, 0)
    if last <= 0:
        return []
    step = round_step(last)
    return [float(f"{step * at:.6g}") for at in range(1, int(last / step) + 1)]


def _changes(table: Figures, design: Design, verdict: Verdict, k: int) -> Iterator[Change]:
    for number, row in enumerate(table.rows):
        for at, name in enumerate(table.columns[1:], 1):
            is_count = name in _COUNTS or (table.title == "Fit" and row[0] in _COUNTS)
            # Those of a term or of a test of groups count labels, not rows.
            is_of_labels = name == "df" and "t" not in table.columns and row[0] != "residual"
            if is_count and not is_of_labels and not verdict.has_counts and row[at] is not None:
                yield number, at, HELD, _GAPS
        middle = next((name for name in ("median", "median time") if name in table.columns), "")
        if middle or row[0] == "median difference":
            group, first = design.groups[number], table.columns.index(middle or "estimate")
            people = [each[group.rows] for each in verdict.people]
            for at in range(first, first + 1 + len(INTERVAL)):
                if not np.isnan(row[at]):
                    value, why = (_time if middle == "median time" else _order)(row[at], group, people, k)
                    is_shared = value is not HELD and fewest(people, group.values[0] == value) >= k
                    value, why = (HELD, _COPIED) if is_shared and verdict.is_copied(value) else (value, why)
                    yield from [(number, at, value, why)] if value != row[at] else ()


def _order(value: float, group: Group, people: Sequence[Array], k: int) -> tuple[Any, str]:
    """As Query gives a quantile."""
    values = np.subtract(*group.values) if len(group.values) == 2 else group.values[0]
    ends = _inner_range(values, people, k)
    return (min(max(value, ends[0]), ends[1]), _OUTER) if ends else (HELD, _THIN)


def _time(value: float, group: Group, people: Sequence[Array], k: int) -> tuple[Any, str]:
    time, event = group.values
    if fewest(people, time == value) >= k:
        return value, ""
    nearest = np.flatnonzero(event)[np.argsort(abs(time[event == 1] - value), kind="stable")]
    for owners in people:
        nearest = nearest[np.sort(np.unique(owners[nearest], return_index=True)[1])]
    if len(nearest) < k or min(fewest(people, time >= value), fewest(people, time <= value)) < k:
        return HELD, _THIN
    return float(f"{time[nearest[:k]].mean():.3g}"), _POOLED


def _inner_range(values: Array, people: Sequence[Array], k: int) -> tuple[float, float] | None:
    """The k-th person's value from each end."""
    order, lows, highs = np.argsort(values), list[float](), list[float]()
    for owners in people:
        if len(np.unique(owners)) < 2 * k - 1:
            return None
        for rows, ends in ((order, lows), (order[::-1], highs)):
            ends.append(float(values[rows[np.sort(np.unique(owners[rows], return_index=True)[1])[k - 1]]]))
    return max(lows), min(highs)


def _survival(design: Design, findings: Findings, verdict: Verdict, k: int) -> Figures:
    rows = []
    for group, curve in zip(design.groups, findings.curves, strict=True):
        people = [each[group.rows] for each in verdict.people]
        for time in verdict.times.get(group.label, ()):
            at = int(np.searchsorted(curve.times, time, side="right")) - 1
            if fewest(people, group.values[0] >= time) >= k:
                estimate = (curve.survival[at], curve.low[at], curve.high[at]) if at >= 0 else (1, None, None)
                rows.append((curve.label, time, *estimate))
    return Figures("Survival at round times", ("group", "time", "survival", *INTERVAL), rows)


def _without_count(note: str) -> str:
    return f"{note.rpartition(', which ')[0]}." if note.endswith(" rows have.") else note


def _changed(table: Figures, changes: Sequence[Change]) -> Figures:
    rows = list(map(list, table.rows))
    for row, column, value, _ in changes:
        rows[row][column] = value
    return replace(table, rows=rows)


def _marked(result: ToolResult, changes: Sequence[Sequence[Change]], why: str) -> ToolResult:
    """The tables after those that have `changes` are held back whole."""
    tables = (cast(dict[str, Any], each["payload"]) for each in result.artifacts if each["kind"] == "table")
    for at, payload in enumerate(tables):
        cells = np.ndindex(len(payload["rows"]), len(payload["columns"]))
        own = changes[at] if at < len(changes) else [(row, column, HELD, why) for row, column in cells]
        if own:
            payload["marks"] = [
                [r, c, "held" if v is HELD else "replaced", reason] for r, c, v, reason in own
            ]
    return result
