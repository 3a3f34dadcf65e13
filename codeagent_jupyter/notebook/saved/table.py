"""A table artifact, written as js/src/components/table.ts draws it."""

import re
from collections.abc import Iterable
from typing import Any

from ...core.text import counted
from ...workspace.inspection import Cell
from .text import OWN_KEYS, escaped

_SORTER = f'class="ca-sort" role="button" tabindex="0" title="Sort the rows shown" {OWN_KEYS}'


def grid(table: dict[str, Any]) -> str:
    columns, rows = table["columns"], table["rows"]
    places = [_decimals(row[i] for row in rows) for i in range(len(columns))]
    headings = "".join(map(_heading, columns))
    body = "".join(f"<tr>{''.join(map(_cell, row, columns, places))}</tr>" for row in rows)
    return (
        '<div class="ca-grid" style="max-height:320px;overflow:auto">'
        f"<table><thead><tr>{headings}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def size(table: dict[str, Any]) -> str:
    def part(shown: int, total: int, noun: str) -> str:
        return (f"first {shown:,} of " if shown < total else "") + counted(total, noun)

    rows = table["total_rows"]
    height = "rows not counted" if rows is None else part(len(table["rows"]), rows, "row")
    width = part(
        sum(not column.get("index") for column in table["columns"]), table["total_columns"], "column"
    )
    return f"{height} \N{MULTIPLICATION SIGN} {width}"


def _heading(column: dict[str, Any]) -> str:
    side = "" if column["numeric"] else ' class="ca-left"'
    label = f"{escaped(column['name'])}<br><small>{escaped(column['type'])}</small>"
    return f"<th{side}><span {_SORTER}>{label}</span></th>"


def _cell(value: Cell, column: dict[str, Any], places: int) -> str:
    missing = value is None or (value == "NaN" and column["numeric"])
    classes = " ".join(["ca-left"] * (not column["numeric"]) + ["ca-missing"] * missing)
    tag = "th" if column.get("index") else "td"
    attribute = f' class="{classes}"' if classes else ""
    return f"<{tag}{attribute}>{escaped(_spell(value, places))}</{tag}>"


def _scientific(value: float) -> bool:
    return value != 0 and not 1e-4 <= abs(value) < 1e16


def _decimals(cells: Iterable[Cell]) -> int:
    """The decimals that a column needs, up to six, so that its points line up."""
    floats = (cell for cell in cells if isinstance(cell, float) and not _scientific(cell))
    return max((len(f"{cell:.6f}".partition(".")[2].rstrip("0")) for cell in floats), default=0)


def _spell(value: Cell, places: int) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool | str) or (isinstance(value, int) and _scientific(value)):
        return str(value)
    return re.sub(r"(?<=e[+-])0", "", f"{value:.4e}") if _scientific(value) else f"{value:.{places}f}"
