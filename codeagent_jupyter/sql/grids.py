"""Finds the table in a grid of cells as people lay it out: under titles and units, and over totals."""

from __future__ import annotations

import math
import re
import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice, pairwise

from .cells import is_missing, is_number, is_value
from .totals import TOTAL, Totals

Row = Sequence[str]

HEAD_ROWS = 200
_TITLE_ROWS = 30
_FOOT_ROWS = 10
_EMAIL = re.compile(r"\S+@\S+\.\S+")
_YEAR = re.compile(r"(?:19|20)\d\d")
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_FOOTNOTE = re.compile(r"(?i)```|[*†#©].*|\(\d+ rows?.*\)|(?:sources?|notes?|quelle|注|备注)\s*[:：].*")  # noqa: RUF001


class Grid:
    """`names` and `left_out` grow as `rows` is read, which can be done once.

    `left_out` holds the rows that are not part of the table, and `notes` say so without quoting them.
    `above` has the places of the rows before the data, but for the heading. `below` counts those after it.
    `among` has the places of the subtotals between them.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        head = list(islice(rows, HEAD_ROWS))
        self.notes: list[str] = []
        self.left_out: list[Row] = []
        self.count = 0
        self._sum = 0.0
        self._has_total_label = False
        filled = [row for row in head if _filled(row)]
        self._usual = statistics.median_high(map(_filled, filled)) if filled else 0
        self._numeric = _numeric_columns([row for row in filled if 2 * _filled(row) >= self._usual])
        heading, self.start = self._top(head)
        self.header = [] if heading is None else head[heading]
        self.above = [at for at in range(self.start) if at != heading]
        self.below = 0
        self.among: list[int] = []
        self._summed = max(self._numeric, default=0)
        self._is_labelled = all(row[0].strip() for row in head[self.start : -1] if _filled(row) > 1)
        self._body = chain(head[self.start :], rows)
        self._used = {at for at, name in enumerate(self.header) if name.strip()}

    @property
    def names(self) -> dict[int, str]:
        """A distinct name for each column that has a heading or a value, by its position."""
        names: dict[int, str] = {}
        taken: set[str] = set()
        for at in sorted(self._used):
            heading = " ".join(self.header[at].replace("\0", "").split()) if at < len(self.header) else ""
            name = stem = heading or f"column{len(names) + 1}"
            copy = 1
            while name.lower() in taken:
                name = f"{stem}_{(copy := copy + 1)}"
            names[at] = name
            taken.add(name.lower())
        return names

    def rows(self) -> Iterator[Row]:
        foot: deque[tuple[Row, bool]] = deque()
        places = deque([0], _FOOT_ROWS + 1)
        totals, found = Totals(self._numeric), dict[int, Row]()
        after_gap, place = False, 0
        for place, row in enumerate(self._body, 1):
            if not "".join(row).strip():
                if found:  # pandas would keep a sheet's blank row after each subtotal.
                    found[place] = row
                after_gap = True
                continue
            if row == self.header and self._numeric:  # Where exports were joined end to end.
                continue
            if totals.is_total(row):
                found[place], after_gap = row, True
                continue
            foot.append((row, after_gap))
            places.append(place)
            after_gap = False
            if len(foot) > _FOOT_ROWS:
                yield self._taken(foot.popleft()[0], totals)
        self._leave(list(found.values()), "of totals")
        kept = self._above_foot(list(foot))
        last = places[len(kept) - len(foot) - 1]
        self.among = [self.start + at - 1 for at in found if at < last]
        if len(kept) < len(foot) or any(at > last and _filled(row) for at, row in found.items()):
            self.below = place - last
        for row in kept:
            yield self._taken(row, totals)
        totals.check(any(at < last and _filled(row) for at, row in found.items()))
        if self._has_total_label:
            self.notes.append("Rows labelled Total were kept, since they are not sums of the rows above.")

    def _taken(self, row: Row, totals: Totals) -> Row:
        self.count += 1
        totals.keep(row, self.count)
        self._has_total_label |= _says_total(row)
        self._sum += self._summand(row)
        if len(row) > len(self._used) or len(self._used) < len(self.header):
            self._used.update(at for at, cell in enumerate(row) if at not in self._used and cell.strip())
        return row

    def _summand(self, row: Row) -> float:
        try:
            return float(row[self._summed])
        except (ValueError, IndexError):
            return 0.0

    def may_be_total(self, row: Row) -> bool:
        """Whether the row has numbers, and either no label or one that starts as a total's does."""
        if not any(map(is_number, row)) or sum(not (is_missing(c) or is_number(c)) for c in row[1:]):
            return False
        label = row[0].split()
        return bool(re.fullmatch(TOTAL, label[0])) if label else self._is_labelled

    def _top(self, head: Sequence[Row]) -> tuple[int | None, int]:
        """Where the heading row is, if there is one, and where the data starts."""
        top = [at for at, row in enumerate(head[:_TITLE_ROWS]) if _filled(row)]
        # Comments, unless the last of them is the only heading, as numpy writes it.
        plain = list(dropwhile(lambda at: head[at][0].startswith("#"), top))
        top = plain if plain and self._numeric and not self._is_data(head[plain[0]]) else top
        if not top:
            return None, 0
        # A table's corner is often empty.
        width = {at: _filled(head[at]) + (not head[at][0].strip()) for at in top}
        wide = [at for at in top if 3 * width[at] >= 2 * self._usual] or top
        first = next((at for at in wide if self._is_data(head[at])), None)
        if first is None:
            at = next((at for at in wide if width[at] > 2 or width[at] >= self._usual), wide[0])
        elif above := [at for at in wide if at < first]:
            full = min(self._usual, max(width[at] for at in above))
            fullest = [at for at in above if width[at] >= full]
            at = next((at for at in fullest[1:] if not _filled(head[at - 1])), fullest[0])
        else:
            at = first
        self._leave(head[:at], "above the table")
        if not self._is_heading(head[at], head[at + 1 :]):
            self.notes.append("The first row is data, so the columns are named by their positions.")
            return None, at
        if at + 1 < len(head) and self._is_units(head[at + 1]):
            self._leave([head[at + 1]], "of units under the headings")
            return at, at + 2
        return at, at + 1

    def _is_data(self, row: Row) -> bool:
        numbers = sum(at < len(row) and is_number(row[at]) for at in self._numeric)
        return numbers > 0 and 2 * numbers >= len(self._numeric)

    def _is_heading(self, row: Row, below: Sequence[Row]) -> bool:
        """Not if it holds values, unless they are years or positions, as over a wide table."""
        values = {at: cell.strip() for at, cell in enumerate(row) if is_value(cell) or _EMAIL.fullmatch(cell)}
        if all(cell.isascii() and cell.isdigit() for cell in values.values()):
            steps = {int(b) - int(a) for a, b in pairwise(values.values())}
            if steps == {1} and len(values) > 2 and int(next(iter(values.values()))) <= 1:
                return True
            if all(map(_YEAR.fullmatch, values.values())):
                under = (each[at].strip() for each in below for at in values if at < len(each))
                return not values or not all(_YEAR.fullmatch(cell) for cell in under if cell)
        # Dates or amounts over columns of another kind, or beside a word that stands over numbers.
        return any(
            at < len(row) and not is_missing(row[at]) and not is_value(row[at]) for at in self._numeric
        ) or all(at in self._numeric and not is_number(cell) for at, cell in values.items())

    def _is_units(self, row: Row) -> bool:
        cells = {at: cell.strip() for at, cell in enumerate(row) if not is_missing(cell)}
        over_numbers = {cell for at, cell in cells.items() if at in self._numeric}
        if not over_numbers or any(map(is_value, cells.values())):
            return False
        others = [cell for at, cell in cells.items() if at not in self._numeric]
        return len(over_numbers) > 2 or all(map(_BRACKETED.fullmatch, others))

    def _above_foot(self, foot: list[tuple[Row, bool]]) -> list[Row]:
        rows = [row for row, _ in foot]
        end = len(rows)
        while end and self._is_remark(rows[end - 1]):
            end -= 1
        totals = [at for at, row in enumerate(rows[:end]) if _says_total(row)]
        # Where earlier rows say Total too, that is one of a column's labels.
        is_total = totals == [end - 1] and not self._has_total_label and self._is_total(rows[end - 1])
        if end and not totals and self.count + end > 2 and self.may_be_total(rows[end - 1]):
            *above, last = map(self._summand, rows[:end])
            is_total = last != 0 and math.isclose(self._sum + sum(above), last, rel_tol=1e-6)
            if not is_total:
                self.notes.append("The last row may be a total. It was kept.")
        if is_total and self.count + end > 1:
            self._leave([rows[end - 1]], "of totals")
            self._leave(rows[end:], "of remarks under the table")
            return rows[: end - 1]
        # A lone word can be a row with one value, unless it is set apart or reads as a footnote.
        while end < len(rows) and not (foot[end][1] or _FOOTNOTE.fullmatch("".join(rows[end]).strip())):
            end += 1
        self._leave(rows[end:], "of remarks under the table")
        return rows[:end]

    def _is_remark(self, row: Row) -> bool:
        return self._usual > 1 and _filled(row) == 1 and not is_value("".join(row))

    def _is_total(self, row: Row) -> bool:
        """Total is also a company, whose row has other words too."""
        return sum(not is_missing(cell) and not is_number(cell) for cell in row) == 1

    def _leave(self, rows: Sequence[Row], where: str) -> None:
        if rows := [row for row in rows if _filled(row)]:
            self.left_out += rows
            self.notes.append(f"Left out {len(rows)} row{'s' * (len(rows) > 1)} {where}.")


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _says_total(row: Row) -> bool:
    label = next((cell for cell in row if cell and not cell.isspace()), "")
    return re.fullmatch(TOTAL, label) is not None


def _numeric_columns(rows: Sequence[Row]) -> set[int]:
    """Judged by the lower rows, which are the likeliest to be data."""
    rows = rows[max(len(rows) // 3, len(rows) - 20, 1) :]
    columns = range(max(map(len, rows), default=0))
    cells = ([row[at] for row in rows if at < len(row) and not is_missing(row[at])] for at in columns)
    return {at for at, some in enumerate(cells) if some and 2 * sum(map(is_number, some)) >= len(some)}
