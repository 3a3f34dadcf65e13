"""Tells the totals and subtotals among a table's rows from its data, by their labels and by adding up."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from .cells import is_missing, is_number
from .decoding import Unreadable

_WORD = (
    r"(?:(?:grand |sub[- ]?|sous-)?totals?|sum|(?:zwischen)?summe|gesamt(?:summe)?|insgesamt|(?:sub)?totaal"
    r"|(?:sub)?totale|totalt|totaux|total g[eé]n[eé]ral|suma|razem|итого|всего"
    r"|[合总小]计|[合總小]計|합계|소계)"
)
# Suits both Python and RE2.
TOTAL = rf"(?i)\s*{_WORD}\s*[:：]?\s*"  # noqa: RUF001
_LABEL = re.compile(rf"(?i){_WORD}\b.{{0,60}}|.{{0,60}}\b{_WORD}:?")
_SUBTOTAL = re.compile(r"(?i)sub[- ]?tota|sous-total|zwischensumme|小[计計]|소계")
# Far quicker than `_LABEL`, and it rules out most rows.
_HINT = re.compile("tota|sum|gesamt|razem|итого|всего|计|計|계")
_NOT_DIGITS = re.compile(r"[^\d.,]")
_MOST_COLUMNS = 3
_MOST_STARTS = 1_000
_BATCH_ROWS = 500


class Totals:
    """Is given each row in turn. `numeric` has the positions of the columns of numbers."""

    def __init__(self, numeric: Iterable[int]) -> None:
        self._columns = sorted(numeric)[-_MOST_COLUMNS:]
        self._count, self._has_label = 0, False
        self._batch: list[Sequence[str]] = []
        self._last: Sequence[str] = ()
        # Each column is added up twice: with a decimal point, and with a decimal comma.
        self._sums = [(0.0, 0.0)] * len(self._columns)
        # Where a group may have begun: at the top, or after a total that no later total has covered.
        self._starts = [(0, self._sums)]
        self._doubt, self._is_sure = 0, False

    def is_total(self, row: Sequence[str]) -> bool:
        """Whether it is labelled as a total, and is the sum of rows just above it."""
        is_labelled = has_total_label(row)
        if is_labelled or len(self._batch) == _BATCH_ROWS:
            added = (_sums([each[at] for each in self._batch if at < len(each)]) for at in self._columns)
            self._sums = [(a + c, b + d) for (a, b), (c, d) in zip(self._sums, added, strict=True)]
            self._batch = []
        if is_labelled:
            self._has_label = True
            cells = [row[at] if at < len(row) else "" for at in self._columns]
            for at in reversed(range(len(self._starts))):
                if self._adds_up(row, cells, *self._starts[at]):
                    self._starts[at + 1 :] = [(self._count, self._sums)]
                    del self._starts[1:-_MOST_STARTS]
                    return True
        self._count, self._last = self._count + 1, row
        self._batch.append(row)
        return False

    def keep(self, row: Sequence[str], number: int) -> None:
        """Note a row that stays in the table."""
        if (
            self._has_label
            and has_total_label(row)
            and any(is_number(row[at]) for at in self._columns if at < len(row))
        ):
            # Total is also a company, or a category, whose row has other words too.
            words = [cell for cell in row if not is_missing(cell) and not is_number(cell)]
            is_alone = len(words) == 1 and re.fullmatch(TOTAL, words[0])
            self._is_sure |= bool(is_alone) or any(map(_SUBTOTAL.search, words))
            self._doubt = self._doubt or number

    def check(self, has_subtotals: bool) -> None:
        """Raises if a row that stayed is likely to be a total. With no subtotals, Total protein is not."""
        if self._doubt and (self._is_sure or has_subtotals):
            raise Unreadable(
                f"data row {self._doubt:,} is labelled as a total but is not the sum of the rows above it, "
                "so sums might count rows twice. Load it in Python, drop any totals, and query the frame"
            )

    def _adds_up(
        self, row: Sequence[str], cells: Sequence[str], count: int, before: Sequence[tuple[float, float]]
    ) -> bool:
        rows = self._count - count
        if rows == 1 and not _words(row) <= _words(self._last):  # Two rows of data can be equal.
            return False
        agree = {
            at: any(_is_close(*each, rows) for each in zip(_readings(cell), now, then, strict=True))
            for at, (cell, now, then) in enumerate(zip(cells, self._sums, before, strict=True))
            if is_number(cell)
        }
        # Other columns may hold means or shares. But one row agrees with the next in a year, and 0 with 0.
        some = rows > 1 and any(agree[at] and _readings(cells[at])[0] for at in agree)
        return rows > 0 and bool(agree) and (some or all(agree.values()))


def has_total_label(row: Sequence[str]) -> bool:
    """Such as Subtotal, Total North or North Total, in any cell."""
    return bool(_HINT.search("".join(row).lower())) and any(_LABEL.fullmatch(cell.strip()) for cell in row)


def _words(row: Sequence[str]) -> set[str]:
    text = " ".join(cell for cell in row if not is_missing(cell) and not is_number(cell))
    return set(re.findall(r"\w+", re.sub(rf"\b{_WORD}\b", "", text.lower())))


def _is_close(total: float, now: float, then: float, rows: int) -> bool:
    """Each row may have been rounded to as many places as the total has."""
    places = len(f"{total:.6f}".rstrip("0").partition(".")[2])
    rounding = min((rows + 1) / 2 / 10**places, abs(total) / 1000)
    return abs(now - then - total) <= rounding + 1e-12 * (abs(now) + abs(then))


def _sums(cells: Sequence[str]) -> tuple[float, float]:
    """Of their `_readings`, which plain numbers do not need."""
    with suppress(ValueError):
        point = sum(map(float, filter(None, cells)))
        comma = sum(map(float, " ".join(cells).replace(".", "").split()))
        if math.isfinite(point + comma):
            return point, comma
    readings = list(map(_readings, cells))
    return sum(each[0] for each in readings), sum(each[1] for each in readings)


def _readings(cell: str) -> tuple[float, float]:
    """Its value with a decimal point, and with a decimal comma. What is no number adds nothing."""
    if not is_number(cell):
        return 0.0, 0.0
    sign = -1 if "-" in cell or "(" in cell or "\u2212" in cell else 1
    digits, point, comma = _NOT_DIGITS.sub("", cell), 0.0, 0.0
    with suppress(ValueError):
        point = sign * float(digits.replace(",", ""))
        point = float(cell)  # It may have an exponent.
    with suppress(ValueError):
        comma = sign * float(digits.replace(".", "").replace(",", "."))
    return point, comma
