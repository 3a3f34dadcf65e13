"""Whether a value that code repeated down a column is one that only a few people really have."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from sqlglot import exp

from ...core.errors import ToolError
from ...sql.engine import Column, Engine
from ...sql.engines.local import DataFiles, beside_query
from ...sql.files import is_data_file
from ..tables import ProtectedTable
from .dialects import raw, select, type_kind

if TYPE_CHECKING:
    from ..state import Shield

Test: TypeAlias = Literal["anywhere", "there", "unproven"]
"""A value is rare if few have it in any column, or in the one of that name, or unless many have it there."""

# A smaller whole number is somebody's id by chance.
_LEAST_ID = 10_000
# A date, which is skipped, or a number that is no part of a word.
_NUMBER = re.compile(r"\d{4}-\d\d[\d :.T-]*|(?<![\w.])(\d+(?:\.\d+)?)")


def rare_values(
    column: str, values: Collection[Any], origins: Iterable[ProtectedTable], shield: Shield, test: Test
) -> set[Any]:
    """Those that 1 to k-1 people have in a registered column, unless k have them in the one of that name.

    So is a text, such as a band's, that has one of a column's outermost numbers in it, or a name.
    """
    k, only_there = shield.policy.k, test != "anywhere"
    rare = set(values) if test == "unproven" else set()
    common: set[Any] = set()
    for origin in origins:
        is_file = origin.data is None and is_data_file(origin.name)
        if (data := DataFiles.named(origin.name) if is_file else origin.data) is None:
            # A database is not open here, so only its own columns are taken on trust.
            common |= set(values) if column in origin.columns and test == "unproven" else set()
            rare |= set() if column in origin.columns or only_there else set(values)
            continue
        try:
            with beside_query({"origin": data}) as engine:
                [table] = engine.catalog()
                for each in sorted(table.columns, key=lambda each: each.name != column):
                    if each.name in origin.exempt or (only_there and each.name != column):
                        continue
                    counts = _people(engine, origin, each, set(values) - common)
                    rare |= {value for value, people in counts.items() if people < k}
                    rare |= _quoting(engine, origin, each, set(values) - common, k)
                    if each.name == column:
                        common |= {value for value, people in counts.items() if people >= k}
        except ToolError:
            rare |= set(values)
    return rare - common | {each for each in values if isinstance(each, str) and shield.scan(each).findings}


def _quoting(engine: Engine, origin: ProtectedTable, column: Column, values: set[Any], k: int) -> set[Any]:
    """The texts with a number that fewer than k people reach in the column, to its last digit."""
    numbers = [
        (text, each) for text in values if isinstance(text, str) for each in _NUMBER.findall(text) if each
    ]
    if not numbers or type_kind(column.type) != "number" or origin.class_of(column.name) == "identifier":
        return set()
    low = high = engine.quoted(column.name)
    rows = _rows(engine, origin, column)
    if origin.counting == "key":
        rows = select([f"min({low}) AS low", f"max({high}) AS high"], rows, by=[engine.quoted(origin.person)])
        low, high = "low", "high"
    [ends] = engine.run(select([f"min({low}, {k})", f"max({high}, {k})"], rows), 1).rows
    outer = {float(value) for end in ends if end for value in end if value != end[-1] or len(end) < k}
    return {text for text, each in numbers for value in outer - {0, 1} if _is_written(abs(value), each)}


def _is_written(value: float, number: str) -> bool:
    # pandas lowers the first edge of its bands by one in the last digit.
    digits = len(number.partition(".")[2].rstrip("0"))
    return abs(value - float(number)) <= (1.5 * 10**-digits if digits else 0.001)


def _rows(engine: Engine, origin: ProtectedTable, column: Column) -> exp.Select:
    [table] = engine.catalog()
    names = {column.name, origin.person} - {""}
    return exp.select(*(exp.column(name, quoted=True) for name in names)).from_(table.parts[0])


def _people(engine: Engine, origin: ProtectedTable, column: Column, values: set[Any]) -> dict[Any, int]:
    kind = type_kind(column.type)
    if kind in ("boolean", "interval"):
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
    query = select(["codeagent_at", f"count({who})"], _rows(engine, origin, column))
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
