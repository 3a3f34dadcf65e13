"""Whether a value that code repeated down a column is one that only a few people really have."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any

from sqlglot import exp

from ...core.errors import ToolError
from ...sql.engine import Column, Engine
from ...sql.engines.local import DataFiles, on_tables
from ...sql.files import is_data_file
from ...sql.stopping import Cancellation
from ..tables import ProtectedTable
from .dialects import raw, type_kind

# A smaller whole number is somebody's id by chance.
_LEAST_ID = 10_000


def rare_values(column: str, values: Collection[Any], origins: Iterable[ProtectedTable], k: int) -> set[Any]:
    """Those that 1 to k-1 people have in a registered column, unless k have them in the one of that name."""
    rare: set[Any] = set()
    common: set[Any] = set()
    for origin in origins:
        data = (
            DataFiles.named(origin.name) if origin.data is None and is_data_file(origin.name) else origin.data
        )
        if data is None:
            # A database is not open here, so only its own columns are taken on trust.
            rare |= set() if column in origin.columns else set(values)
            continue
        try:
            with on_tables({"origin": data}, Cancellation()) as engine:
                [table] = engine.catalog()
                for each in sorted(table.columns, key=lambda each: each.name != column):
                    counts = _people(engine, origin, each, set(values) - common)
                    rare |= {value for value, people in counts.items() if people < k}
                    common |= {
                        value for value, people in counts.items() if people >= k and each.name == column
                    }
        except ToolError:
            rare |= set(values)
    return rare - common


def _people(engine: Engine, origin: ProtectedTable, column: Column, values: set[Any]) -> dict[Any, int]:
    kind = type_kind(column.type)
    if column.name in origin.exempt or kind in ("boolean", "interval"):
        return {}
    if kind == "number":
        least = _LEAST_ID if origin.class_of(column.name) == "identifier" else 0
        texts = {value: str(value) for value in values if abs(_number(value)) >= least}
    else:
        texts = {value: value for value in values if isinstance(value, str)}
    if not texts:
        return {}
    cast = {"number": "DOUBLE", "date": "TIMESTAMP"}.get(kind, "TEXT")
    asked = ", ".join(f"({at}, {engine.literal(text)})" for at, text in enumerate(texts.values()))
    who = f"DISTINCT {engine.quoted(origin.person)}" if origin.counting == "key" else "*"
    [table] = engine.catalog()
    rows = exp.select(*(exp.column(name, quoted=True) for name in {column.name, origin.person} - {""}))
    query = exp.select(raw("codeagent_at"), raw(f"count({who})")).from_(
        rows.from_(table.parts[0]).subquery("t")
    )
    same = f"TRY_CAST({engine.quoted(column.name)} AS {cast}) = TRY_CAST(codeagent_value AS {cast})"
    query.append(
        "joins", exp.Join(this=raw(f"(VALUES {asked}) v(codeagent_at, codeagent_value)"), on=raw(same))
    )
    keys = list(texts)
    return {keys[at]: people for at, people in engine.run(query.group_by("1"), len(keys)).rows}


def _number(value: Any) -> float:
    """NaN for what is no number, even as text."""
    try:
        return float(value) if isinstance(value, int | float | Decimal | str) else math.nan
    except ValueError:
        return math.nan
