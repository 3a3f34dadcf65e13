"""Gives columns of text their types. A column gets a type only if every one of its cells reads as that."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SAMPLE_CELLS = 100_000
_MOST_EXPRESSIONS = 40
_MOST_CODES = 20
_SPACES = " \t\u00a0\u202f\u3000\0"
_NOT_AVAILABLE = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "\\N"})
_MISSING = _NOT_AVAILABLE | {"", "na", "None", ".", "-", "–", "—", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"}  # noqa: RUF001


def quoted(text: str) -> str:
    """A string literal."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Reading:
    """One way to read a cell. `pattern` suits both Python and RE2, and `sql` has `{}` for the cell."""

    type: str
    pattern: str
    sql: str = "{}"
    note: str = ""

    def fits(self, cell: str) -> bool:
        return self._compiled.fullmatch(cell) is not None

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.ASCII)

    def misfit(self, cell: str) -> str:
        """The cell if it is neither read nor missing, and otherwise NULL."""
        fits = f"regexp_full_match({cell}, {quoted(self.pattern)}) AND {self.value(cell)} IS NOT NULL"
        return f"CASE WHEN {fits} THEN NULL WHEN {cell} NOT IN ({_MISSING_SQL}) THEN {cell} END"

    def value(self, cell: str) -> str:
        return f"TRY_CAST({self.sql.replace('{}', cell)} AS {self.type})"


def _dressed(kind: str, digits: str, drop: str = "", note: str = "") -> Reading:
    """Numbers as a spreadsheet shows them: grouped, with a currency sign, or negative in brackets."""
    sign = "(?:[$€£¥][ \u00a0]?|[ \u00a0]?[$€£¥%])?"
    amount = f"{sign}(?:{digits}){sign}"
    bare = f"replace(regexp_replace({{}}, '[^0-9.,]{drop}', '', 'g'), ',', '.')"
    signed = f"CASE WHEN regexp_matches({{}}, '[-\u2212(]') THEN '-' ELSE '' END || {bare}"
    return Reading(kind, f"[-+\u2212]?{amount}|{amount}-|[(]{amount}[)]|[$€£¥]-(?:{digits})", signed, note)


def _dated(pattern: str, forms: Sequence[str], note: str = "") -> list[Reading]:
    def parse(times: Sequence[str]) -> str:
        formats = ", ".join(quoted(form + time) for form in forms for time in times)
        is_unsure = f"regexp_full_match({{}}, {quoted(_UNSURE_YEAR.pattern)})"
        return f"CASE WHEN NOT {is_unsure} THEN try_strptime({{}}, [{formats}]) END"

    times = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    return [
        Reading("DATE", pattern, parse([""]), note),
        Reading("TIMESTAMP", rf"(?:{pattern})(?: \d\d?:\d\d(?::\d\d)?(?: [AP]M)?)?", parse(times), note),
    ]


def _slashed(first: str, second: str) -> list[str]:
    # Two-digit years come first, since %Y reads 24 as the year 24.
    return [mark.join((first, second, year)) for year in ("%y", "%Y") for mark in "/.-"]


# A leading zero marks a code, and so do more digits than a number can hold exactly.
_WHOLE = r"(?:0|[1-9]\d{0,14})"
_GROUPED = r"[1-9]\d{0,2}(?:[%s]\d{3})+"
_BLANK_GROUPS = _GROUPED % " \u00a0\u202f'\u2019"
_EXPONENT = r"[eE][-+]?\d{1,3}"
_DAY, _MONTH, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:\d\d){1,2}"
_ISO, _CLOCK = r"\d{4}[-/]\d\d?[-/]\d\d?", r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_MISSING_SQL = ", ".join(map(quoted, sorted(_MISSING)))
# Excel takes the years 30 to 68 for 1930 to 1968, and strptime for 2030 to 2068.
_UNSURE_YEAR = re.compile(r"\d\d?[-/. ](?:\d\d?|[A-Za-z]+)[-/. ](?:[345]\d|6[0-8])(?: .*)?")
_COMMAS = "numbers with decimal commas"

_INTEGER = Reading("BIGINT", r"[-+]?(?:0|[1-9]\d{0,17})")
_FLOAT = Reading(
    "DOUBLE", rf"[-+]?(?:(?:{_WHOLE}|(?:0|[1-9]\d*)\.\d*|\.\d+)(?:{_EXPONENT})?|[iI]nf(?:inity)?)"
)
_GROUPED_INTEGER = _dressed("BIGINT", f"{_WHOLE}|{_BLANK_GROUPS}")
_POINT = _dressed("DOUBLE", rf"(?:{_WHOLE}|{_BLANK_GROUPS}|{_GROUPED % ','})(?:\.\d+)?", "|,")
_COMMA = _dressed("DOUBLE", rf"(?:{_WHOLE}|{_BLANK_GROUPS}|{_GROUPED % '.'})(?:,\d+)?", "|[.]", _COMMAS)
_COMMA_EXPONENT = Reading("DOUBLE", rf"[-+]?{_WHOLE}(?:,\d+)?(?:{_EXPONENT})?", "replace({}, ',', '.')")
# Typed by several hands. Three digits after the mark could be thousands, so they do not fit.
_EITHER = _dressed("DOUBLE", rf"{_WHOLE}(?:[.,](?:\d\d?|\d{{4,}}))?|0[.,]\d+", note=_COMMAS)
_DAY_FIRST = _dated(f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}", _slashed("%d", "%m"), "dates with the day first")
_MONTH_FIRST = _dated(f"{_MONTH}[-/]{_DAY}[-/]{_YEAR}", _slashed("%m", "%d"), "dates with the month first")
_NUMBERS = (_INTEGER, _FLOAT, _GROUPED_INTEGER, _POINT, _COMMA, _COMMA_EXPONENT, _EITHER)
_READINGS = (
    *_NUMBERS,
    Reading("BOOLEAN", "true|false|True|False|TRUE|FALSE"),
    Reading("DATE", _ISO),
    Reading("TIMESTAMP", f"{_ISO}(?:[ T]{_CLOCK})?"),
    Reading(
        "TIMESTAMP",
        rf"{_ISO}[ T]{_CLOCK}(?:Z|[-+]\d\d(?::?\d\d)?)",
        "timezone('UTC', TRY_CAST({} AS TIMESTAMPTZ))",
        "times in UTC",
    ),
    Reading("TIME", _CLOCK),
    *_DAY_FIRST,
    *_MONTH_FIRST,
    *_dated(
        rf"\d\d?[- ][A-Za-z]{{3,9}}[- ]{_YEAR}|[A-Za-z]{{3,9}} \d\d?, \d{{4}}",
        ["%d-%b-%y", "%d-%b-%Y", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"],
    ),
)
# Days since 1899, from 1927 to 2064, are dates only under a heading that suggests it.
_SERIAL = re.compile(r"[1-5]\d{4}(?:[.,]\d+)?")
_LIKE_A_DATE = re.compile(
    r"date|datum|fecha|dob|birth|born|admit|discharge|hired|created|[_ ](?:at|on|dt)$|^day$|日期|时间",
    re.IGNORECASE,
)
_SERIALS = "numbers, though they may be Excel's dates (for those, use DATE '1899-12-30' + floor(x)::INTEGER)"
_DIGITS = re.compile(r"[-+]?[\d.,]+")
_PHONE = re.compile(r"\+[\d ]{10,}")
_SHORT_YEAR = re.compile(r"\d\d?[-/. ]\w+[-/. ]\d\d(?: .*)?")
_ANY_NUMBER = re.compile("|".join(reading.pattern for reading in _NUMBERS), re.ASCII)
_ANY_VALUE = re.compile("|".join(reading.pattern for reading in _READINGS), re.ASCII)


def is_missing(cell: str) -> bool:
    return cell.strip(_SPACES) in _MISSING


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell.strip(_SPACES)) is not None


def is_value(cell: str) -> bool:
    """A number, date, time or flag."""
    return _ANY_VALUE.fullmatch(cell.strip(_SPACES)) is not None


@dataclass(frozen=True)
class Typed:
    """`columns` has an expression for each name. `strays` has one for the cells that `lenient` let go."""

    columns: dict[str, str]
    strays: tuple[str, ...]
    notes: tuple[str, ...]
    options: dict[str, object]
    """The arguments with which pandas reads the same numbers, and takes no code or date for one."""


class _Column:
    """What has been seen of a column, and the readings that still fit all of that."""

    def __init__(self, name: str, cells: Iterable[str | None]) -> None:
        self.name = name
        self.cell = identifier(name)
        self.seen = [cell for cell in cells if cell is not None]
        self.values = [cell for cell in (each.strip(_SPACES) for each in self.seen) if cell not in _MISSING]
        distinct = set(self.values)
        self.readings = [reading for reading in _READINGS if all(map(reading.fits, distinct))]
        if any(map(_PHONE.fullmatch, distinct)):
            self.readings = []
        self.is_padded = False
        self.checked: set[Reading] = set()
        self.trim_if(self.seen)

    def trim_if(self, cells: Iterable[str]) -> bool:
        """Trimming is slow, so it waits for a cell that needs it."""
        if self.is_padded or all(cell == cell.strip(_SPACES) for cell in cells):
            return False
        self.is_padded, self.cell = True, f"trim({self.cell}, {quoted(_SPACES)})"
        return True

    def rivals(self) -> list[Reading]:
        """The first reading that fits, and the one that would give other values, if that fits too."""
        first = self.readings[:1]
        for one, other in ((_FLOAT, _COMMA), (_POINT, _COMMA), *zip(_DAY_FIRST, _MONTH_FIRST, strict=True)):
            if first == [one] and other in self.readings:
                return [one, other]
        return first

    def value(self, reading: Reading) -> str:
        value = reading.value(self.cell)
        if reading == _FLOAT:
            return f"nullif({value}, 'NaN')"
        if reading in (_GROUPED_INTEGER, _POINT, _COMMA, _EITHER):
            # Stripped of all but its digits, #DIV/0! would be 0.
            return f"CASE WHEN {self.cell} NOT IN ({_MISSING_SQL}) THEN {value} END"
        return value

    def refute(self, reading: Reading, cell: str) -> None:
        if not self.trim_if([cell]):
            self.values.append(cell)
            self.readings = [each for each in self.readings if each != reading and each.fits(cell)]

    def usual_number(self) -> list[Reading]:
        """The readings of a column of numbers with a few remarks among them."""
        numbers = [cell for cell in self.values if is_number(cell)]
        if 10 * len(numbers) < 8 * len(self.values) or any(
            _PHONE.fullmatch(cell) or (cell.isdigit() and cell.isascii() and not is_number(cell))
            for cell in self.values
        ):
            return []
        return [reading for reading in _NUMBERS if numbers and all(map(reading.fits, set(numbers)))]


def typed(
    connection: DuckDBPyConnection,
    source: str,
    names: Sequence[str],
    *,
    decimal_comma: bool | None = None,
    lenient: bool = False,
) -> Typed:
    """Types for the text columns `names` of the query `source`, at the cost of about one scan of it.

    The first rows suggest a reading for each column, and DuckDB looks through the rest for a cell that
    refutes it. `decimal_comma` is what the file's format suggests, for where its numbers do not tell.
    """
    if not names:
        return Typed({}, (), (), {})
    most = max(_SAMPLE_CELLS // len(names), 10)
    listed = ", ".join(map(identifier, names))
    rows = connection.execute(f"SELECT {listed} FROM ({source}) LIMIT {most}").fetchall()
    columns = [_Column(name, (row[at] for row in rows)) for at, name in enumerate(names)]
    if len(rows) < most:
        # All of it has been seen, and a number that fits its pattern always converts.
        for column in columns:
            column.checked |= set(_NUMBERS if column.values else _READINGS)
    while checks := [(c, reading) for c in columns for reading in c.rivals() if reading not in c.checked]:
        misfits = _misfits(connection, source, checks)
        trimmed = {column: column.is_padded for column in columns}
        for (column, reading), misfit in zip(checks, misfits, strict=True):
            if misfit is None:
                column.checked.add(reading)
            elif trimmed[column] == column.is_padded:
                column.refute(reading, misfit)
    return _decided(columns, decimal_comma, lenient)


def _misfits(
    connection: DuckDBPyConnection, source: str, checks: Sequence[tuple[_Column, Reading]]
) -> Sequence[str | None]:
    """For each check, a cell that refutes it, if there is one."""
    if len(checks) <= _MOST_EXPRESSIONS:
        searches = ", ".join(f"max({reading.misfit(column.cell)})" for column, reading in checks)
        return connection.execute(f"SELECT {searches} FROM ({source})").fetchall()[0]
    # DuckDB is slow to plan thousands of patterns, so a wide table's columns are stacked.
    found: dict[int, str | None] = {}
    for reading in {reading for _, reading in checks}:
        places = [at for at, (_, each) in enumerate(checks) if each == reading]
        cells = ", ".join(checks[at][0].cell for at in places)
        stacked = f"SELECT unnest({places}) AS place, unnest([{cells}]) AS cell FROM ({source})"
        search = f"SELECT place, max({reading.misfit('cell')}) FROM ({stacked}) GROUP BY place"
        found |= dict(connection.execute(search).fetchall())
    return [found.get(at) for at in range(len(checks))]


def _decided(columns: Sequence[_Column], decimal_comma: bool | None, lenient: bool) -> Typed:
    sure = {rivals[0] for column in columns if column.values and len(rivals := column.rivals()) == 1}
    commas, points = bool(sure & {_COMMA, _COMMA_EXPONENT, _EITHER}), bool(sure & {_FLOAT, _POINT})
    decimal_comma = commas if commas != points else decimal_comma
    # NA is also Namibia, so among words it is missing only in a file that writes missing numbers so.
    marks = {cell for c in columns if c.readings and c.values for cell in c.seen if cell in _NOT_AVAILABLE}
    expressions: dict[str, str] = {}
    strays: list[str] = []
    notes: dict[str, list[str]] = {}
    readings: dict[_Column, Reading | None] = {}
    for column in columns:
        usual = [] if column.readings else column.usual_number()
        if usual and lenient:
            column.readings = usual
        reading, note = _settled(column, decimal_comma, sure)
        if not column.values:
            # With no type, it joins a column of any type in another file.
            expressions[column.name] = _text(column, marks) if "".join(column.seen).strip() else "NULL"
        elif reading is None:
            expressions[column.name] = _text(column, marks)
            note = note or "text, since not all of their cells are numbers (use TRY_CAST)" * bool(usual)
        elif usual:
            strays.append(misfit := reading.misfit(column.cell))
            expressions[column.name] = f"CASE WHEN {misfit} IS NULL THEN {column.value(reading)} END"
        else:
            expressions[column.name] = column.value(reading)
        readings[column] = reading
        if reading in _NUMBERS and any("%" in cell for cell in column.values):
            notes.setdefault("percentages, from 0 to 100", []).append(column.name)
        if (
            reading
            and reading.type in ("DATE", "TIMESTAMP")
            and any(map(_SHORT_YEAR.fullmatch, column.values))
        ):
            notes.setdefault("years from 1969 to 2029, since they have two digits", []).append(column.name)
        is_dated = reading in _NUMBERS and column.values and _LIKE_A_DATE.search(column.name)
        if is_dated and all(map(_SERIAL.fullmatch, column.values)):
            notes.setdefault(_SERIALS, []).append(column.name)
        if note:
            notes.setdefault(note, []).append(column.name)
    return Typed(expressions, tuple(strays), tuple(_said(notes)), _for_pandas(readings))


def _for_pandas(readings: Mapping[_Column, Reading | None]) -> dict[str, object]:
    """pandas has one decimal mark for a file. A column that it would misread is kept as text."""
    found = {reading for column, reading in readings.items() if column.values}
    is_comma = bool(found & {_COMMA, _COMMA_EXPONENT}) and not found & {_FLOAT, _POINT}
    grouped, mark = (_COMMA, ".") if is_comma else (_POINT, ",")
    right = (_INTEGER, _GROUPED_INTEGER, grouped, _COMMA_EXPONENT if is_comma else _FLOAT)
    options: dict[str, object] = {"decimal": ","} if is_comma else {}
    if any(reading == grouped and mark in "".join(column.values) for column, reading in readings.items()):
        options["thousands"] = mark
    texts = [
        column.name
        for column, reading in readings.items()
        if reading not in right and column.values and all(map(_DIGITS.fullmatch, column.values))
    ]
    if texts:
        options["dtype"] = dict.fromkeys(texts, "str") if len(texts) <= _MOST_CODES else "str"
    return options


def _settled(
    column: _Column, decimal_comma: bool | None, sure: Collection[Reading]
) -> tuple[Reading | None, str]:
    """Where two readings fit, the file's other columns decide. Failing that, the column stays text."""
    rivals = column.rivals()
    if rivals and rivals[0] in _NUMBERS and len(set(re.findall("[$€£¥]", "".join(column.values)))) > 1:
        return None, "text, since they mix currencies"
    if not rivals and any(map(_UNSURE_YEAR.fullmatch, column.values)):
        return (
            None,
            "text, since a year such as 55 may be 1955 or 2055 (add the century, then strptime)",
        )
    if len(rivals) < 2:
        return (rivals[0], rivals[0].note) if rivals else (None, "")
    if rivals[1] == _COMMA:
        if decimal_comma:
            return _COMMA, _COMMAS
        if decimal_comma is None and rivals[0] == _POINT:
            return None, "text, since 1,234 may be a thousand and more, or one and a fraction"
        return rivals[0], "decimals, though 1.234 may also be a thousand and more" * (decimal_comma is None)
    day_first, month_first = (any(each in sure for each in order) for order in (_DAY_FIRST, _MONTH_FIRST))
    if day_first == month_first:
        return None, "text, since their dates may have the day or the month first (use strptime)"
    return rivals[month_first], rivals[month_first].note


def _text(column: _Column, marks: Collection[str]) -> str:
    """Labels that look the same are the same. Few cells need that work, and one pattern finds them."""
    cell = identifier(column.name)
    clean = f"nfc_normalize(trim(replace({cell}, '\u00a0', ' '), {quoted(_SPACES)}))"
    cell = f"CASE WHEN regexp_full_match({cell}, '[!-~](?:[ -~]*[!-~])?') THEN {cell} ELSE {clean} END"
    return f"CASE WHEN {cell} NOT IN ({', '.join(map(quoted, ['', *sorted(marks)]))}) THEN {cell} END"


def _said(notes: Mapping[str, Sequence[str]]) -> Iterable[str]:
    for note, names in notes.items():
        more = f" and {len(names) - 8:,} more" * (len(names) > 8)
        yield f"Read as {note}: {', '.join(names[:8])}{more}."
