"""What a text says that could be a cell: its numbers and dates. And those that checked tools gave out."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .words import Words, among, distinct

TextKind: TypeAlias = Literal["result", "prose"]

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
DATE = re.compile(
    r"(?<![\d.])(?:(?P<day>\d{4}(?:[-/._]|年)\d\d?(?:[-/._]|月)\d\d?|\d{4}, \d\d?, \d\d?(?=[,)])"
    rf"|\d\d?(?P<gap>[-/])\d\d?(?P=gap)(?:\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d(?!\.\d)"
    rf"|\d\d?(?:st|nd|rd|th)?[-/ ]?{_MONTH}(?:,? \d{{4}}|[-/]?(?:\d\d){{1,2}})"
    rf"|\b{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}|(?:19|20)\d\d[01]\d[0-3]\d(?!\.\d))"
    r"(?P<time>(?:T|,? | at )\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?)?|(?P<stamp>-?\d{9,10}000(?!\.\d)))(?!\d)",
    re.IGNORECASE | re.ASCII,
)
_DATE_PART = re.compile(rf"\d+|{'|'.join(_MONTHS)}", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?<![A-Za-z\d.])-?(\d{1,20})(?:\.(\d{1,24}))?(?:[eE]([-+]?\d\d?))?(?!\d|\.\d)", re.ASCII
)


class Span(NamedTuple):
    """A stretch of text to remove."""

    start: int
    end: int
    kind: str
    frame: str = ""
    column: str = ""


class Number(NamedTuple):
    """It stands for anything within `error` of `value`. `digits` counts the significant ones."""

    start: int
    end: int
    value: float
    error: float
    digits: int


class Date(NamedTuple):
    """`days` since 1970, in each reading: 03/04/21 has several."""

    start: int
    end: int
    days: tuple[int, ...]
    timed: bool


class ScannedText(Words):
    """A text that is being scanned."""

    @cached_property
    def dates(self) -> list[Date]:
        found = []
        for match in DATE.finditer(self.text):
            if stamp := match["stamp"]:  # to_json writes milliseconds since 1970.
                found.append(Date(*match.span(), (int(stamp) // 86_400_000,), int(stamp) % 86_400_000 > 0))
            elif days := tuple(dict.fromkeys(readings(match["day"]).values())):
                found.append(Date(*match.span(), days, bool(re.search("[1-9]", match["time"] or ""))))
        return found

    @cached_property
    def numbers(self) -> list[Number]:
        """Those that are no part of a date, unless the date is written as one number."""
        dated = {at for d in self.dates if not self.text[d.start : d.end].isdigit() for at in range(*d[:2])}
        return [_number(match) for match in _NUMBER.finditer(self.text) if match.start(1) not in dated]


class ReleasedFigures:
    """The figures, dates and labels that checked tools gave the model, which it may quote.

    A k-th value or a median is one row's own, so no look at a text could tell it from that row.
    """

    def __init__(self) -> None:
        self.keys = np.zeros(0, np.int64)
        self.days: set[int] = set()
        self._numbers = np.zeros(0)
        self._seen: set[int] = set()

    def add(self, result: str) -> None:
        if hash(result) not in self._seen:
            text = ScannedText(result)
            for run in text.runs():
                keys = distinct(text.keys(*run))
                new = keys[~among(keys, self.keys)]
                self.keys = np.insert(self.keys, self.keys.searchsorted(new), new)
            self.days |= {day for date in text.dates for day in date.days}
            self._numbers = distinct(np.append(self._numbers, [abs(each.value) for each in text.numbers]))
            self._seen.add(hash(result))

    def has(self, number: Number) -> bool:
        """Also rounded, or cut short."""
        step = 2 * number.error or 1
        at = self._numbers.searchsorted(abs(number.value) - 0.501 * step)
        return bool(at < len(self._numbers) and self._numbers[at] < abs(number.value) + step)


def readings(date: str) -> dict[str, int]:
    """The day that a date means, for each order of its parts in which it is one."""
    parts = _DATE_PART.findall(date)
    if len(parts) == 1:
        parts = [date[:4], date[4:6], date[6:]]
    numbers = [int(part) if part.isdigit() else _MONTHS.index(part.lower()) + 1 for part in parts]
    found = {}
    for order, (year, month, day) in _orders(parts, numbers):
        with suppress(ValueError):
            found[order] = datetime.date(year, month, day).toordinal() - _EPOCH
    return found


def _orders(parts: list[str], numbers: list[int]) -> Iterator[tuple[str, tuple[int, int, int]]]:
    a, b, c = numbers
    if len(parts[0]) == 4:
        yield "ymd", (a, b, c)
        return
    for century in (0,) if c > 99 else (2000, 1900):
        if parts[0].isdigit():
            yield f"dmy{century}", (century + c, b, a)
        if parts[1].isdigit():
            yield f"mdy{century}", (century + c, a, b)


def _number(match: re.Match[str]) -> Number:
    whole, fraction, power = match[1], match[2] or "", int(match[3] or 0)
    # A whole number is taken at its word. One that is rounded to that would match too much.
    error = 0.5 * 10.0 ** (power - len(fraction)) if fraction or power < 0 else 0.0
    return Number(*match.span(), float(match[0]), error, len((whole + fraction).strip("0")))
