"""A workbook's sheets as rows of text. DuckDB's own reader is an extension that must be downloaded."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .decoding import Unreadable

MOST_BYTES = 100_000_000
_THREE_DECIMALS = re.compile(r"-?\d{1,3}\.\d{3}")


class Workbook:
    def __init__(self, path: Path) -> None:
        from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

        if path.stat().st_size > MOST_BYTES:
            raise Unreadable(f"it is a workbook of over {MOST_BYTES // 10**6} MB. Save it as CSV")
        try:
            with path.open("rb") as file:
                self._book = CalamineWorkbook.from_filelike(file)
        except PasswordError:
            raise Unreadable("it needs a password") from None
        sheets = [each for each in self._book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        self.sheets = tuple(each.name for each in sheets)
        self._visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]

    def read(self, name: str | None) -> tuple[str, Iterator[list[str]]]:
        """A sheet's name and rows. With no name, the first sheet that is a table and not a cover."""
        load = partial(self._book.get_sheet_by_name, load_merged_cells=False)
        if name is None:
            sheet = next((s for s in map(load, self._visible) if s.width > 1 and s.height > 1), None)
            sheet = sheet or max(map(load, self._visible or self.sheets), key=lambda each: each.height)
        elif alike := [each for each in self.sheets if each.strip().lower() == name.strip().lower()]:
            sheet = load(name if name in alike else alike[0])
        else:
            raise Unreadable(f"it has no sheet {name}, only {', '.join(self.sheets)}")
        return sheet.name, ([*map(_text, row)] for row in (sheet.iter_rows() if sheet.height else ()))


def _text(value: object) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        # With a fourth decimal, it cannot be taken for thousands.
        return f"{value}0" if _THREE_DECIMALS.fullmatch(str(value)) else str(value)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value)
