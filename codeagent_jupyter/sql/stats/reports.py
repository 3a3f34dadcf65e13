"""What a test or model found, as text for the model and as tables for the user."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...core.artifacts import Artifact, artifact
from ...core.tools import ToolResult
from ...workspace.inspection import Cell, cell, spell

if TYPE_CHECKING:
    from .designs import Array, Design

_STEPS_TOLD = 40


@dataclass(frozen=True)
class Figures:
    """A table. The first column names each row."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Curve:
    """One group's Kaplan-Meier estimate, with an item for each time at which there was an event."""

    label: str
    times: Array
    at_risk: Array
    events: Array
    survival: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Findings:
    tables: Sequence[Figures]
    notes: Sequence[str] = ()
    curves: Sequence[Curve] = ()


def report(
    title: str, design: Design, findings: Findings, notes: Sequence[str] = (), size: str = ""
) -> ToolResult:
    """`size` is said in place of the counts of rows."""
    used, dropped = len(design.rows), design.selected - len(design.rows)
    counts = f"n = {used}" + f", after dropping {dropped} of {design.selected} rows as missing" * bool(
        dropped
    )
    heading = f"{title}: {design.subject}. {size or counts}."
    steps = [_steps(findings.curves)] if findings.curves else []
    lines = [*notes, heading]
    artifacts = [artifact("text", {"text": "\n".join(lines)}, title="Stats")]
    for table in (*findings.tables, *steps):
        rows = [[_figure(value) for value in row] for row in table.rows]
        lines += ["", f"{table.title}:", " | ".join(table.columns)]
        lines += [" | ".join("-" if value is None else spell(value) for value in row) for row in rows]
        artifacts.append(_table(table, rows))
    if remarks := [*design.notes, *findings.notes]:
        lines += ["", *remarks]
        artifacts.append(artifact("text", {"text": "\n".join(remarks)}, title="Notes"))
    return ToolResult("\n".join(lines), artifacts=tuple(artifacts))


def _steps(curves: Sequence[Curve]) -> Figures:
    most = max(_STEPS_TOLD // len(curves), 3)
    rows = []
    for curve in curves:
        count = len(curve.times)
        # Each step is told with all the events since the one before it.
        start = 0
        for at in sorted({round(step * (count - 1) / (most - 1)) for step in range(most)}) if count else ():
            events, start = int(curve.events[start : at + 1].sum()), at + 1
            estimate = curve.survival[at], curve.low[at], curve.high[at]
            rows.append((curve.label, curve.times[at], int(curve.at_risk[at]), events, *estimate))
    some = ", at some of the steps" * any(len(curve.times) > most for curve in curves)
    columns = ("group", "time", "at risk", "events since", "survival", "95% low", "95% high")
    return Figures(f"Survival{some}", columns, rows)


def _figure(value: Any) -> Cell:
    """Ten digits: more would differ from one machine's linear algebra to the next."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float):
        return None if math.isnan(value) else cell(float(f"{value:.10g}"))
    return cell(value)


def _table(table: Figures, rows: list[list[Cell]]) -> Artifact:
    columns = [
        {"name": name, "type": "", "numeric": at > 0, "index": False} for at, name in enumerate(table.columns)
    ]
    payload = {"columns": columns, "rows": rows, "total_rows": len(rows), "total_columns": len(columns)}
    return artifact("table", payload, title=table.title)
