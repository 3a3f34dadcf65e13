"""The Shield's verdict on each cell of a few two-way tables, beside ACRO's, with the same threshold."""

import logging
from collections import Counter
from typing import Any

from tests.support.told import HELD

from .asking import ask
from .questions import tables

# ACRO's default.
K = 10
# The table, its two labels, and the column to sum, or none to count.
TABLES = [
    ("penguins", "species", "island", ""),
    ("penguins", "species", "year", "body_mass_g"),
    ("affairs", "occupation", "occupation_husb", ""),
    ("affairs", "rate_marriage", "religious", "affairs"),
    ("affairs", "educ", "occupation", "affairs"),
    ("voters", "party", "educ", ""),
    ("voters", "party", "selflr", "popul"),
]


def _flagged(frame: Any, rows: str, columns: str, value: str) -> dict[tuple[Any, Any], str]:
    """ACRO's objection to each cell that has anyone in it, or an empty text."""
    from acro import ACRO  # type: ignore[import-not-found, unused-ignore]

    session = ACRO(suppress=False)
    more = {"values": frame[value], "aggfunc": "sum"} if value else {}
    session.crosstab(frame[rows], frame[columns], **more)
    outcome = session.results.get_index(0).outcome
    cells = frame.groupby([rows, columns]).groups
    return {cell: "" if (said := outcome.loc[cell]) == "ok" else said.strip("; ") for cell in cells}


def acro() -> None:
    logging.disable(logging.INFO)  # ACRO logs each table.
    frames, total = tables(), Counter[str]()
    for table, rows, columns, value in TABLES:
        figure = f"sum({value})" if value else "count(*)"
        sql = f"SELECT {rows}, {columns}, {figure} FROM {table} GROUP BY 1, 2"
        (reply,) = ask({table: frames[table]}, f"{table} --k {K}", [sql])
        released = {(row, column) for row, column, figure in reply.told if figure != HELD}
        why = {tuple(reply.shown[row][:2]): reason for row, _, _, reason in reply.marks}
        verdicts = Counter(
            ("both release" if not objection else f"only ACRO holds ({objection})")
            if cell in released
            else ("both hold" if objection else f"only the Shield holds ({why[cell]})")
            for cell, objection in _flagged(frames[table], rows, columns, value).items()
        )
        print(f"{sql}\n  {dict(verdicts)}")
        total += verdicts
    print(f"Of {total.total()} cells: {dict(total)}")
