"""Reads numbers as people and programs write them, and says whether one is a rounding of another."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..core.formulas import UNSPACED
from .units import Unit, unit_at

# In place of \b, which sees no end of a word where Chinese follows with no space.
START, END = rf"(?<!(?!{UNSPACED})\w)", rf"(?!(?!{UNSPACED})\w)"

_GROUPING = "'\u2019\u00a0\u2009\u202f _"
_SUPERSCRIPTS = str.maketrans("⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹\u2212", "-+0123456789-")
_SCALES = {
    name: places
    for places, names in {
        3: "k thousand 千",
        4: "万 萬",
        6: "m mn million 百万 百萬",
        7: "千万 千萬",
        8: "亿 億",
        9: "b bn billion 十亿 十億",
        10: "百亿 百億",
        11: "千亿 千億",
        12: "trillion 万亿 萬億",
    }.items()
    for name in names.split()
}

NUMBER = re.compile(
    rf"""(?x)
    (?P<minus>{START}(?<![)\]%.千万萬亿億元年月日-])[-\u2212][$€£]?)?
    (?<![A-Za-z\d])(?<![A-Za-z\d]_)(?<!\d[.,])
    (?P<digits>
        \d{{4}}-\d\d-\d\d | \d{{1,4}}(?:[:/]\d{{1,4}})+(?![.,]?\d)
        | \d{{1,3}}(?:[{_GROUPING}]\d{{3}})+(?:[.,]\d+)?(?!\d) | \d+(?:[.,]\d+)* | (?<![\w.)\]])\.\d+
    )
    (?: [eE](?P<exponent>[-+\u2212]?\d{{1,3}}){END}
      | \s?(?:[x\u00d7*·]|\\times|\\cdot)\s?10
        (?:\^[{{(]?(?P<power>[-+\u2212]?\d{{1,3}})[}})]? | (?P<raised>[⁻⁺]?[⁰¹²³⁴-⁹]{{1,3}}))
    )?
    (?: \s?(?P<percent>\\?[%\uff05]|(?:percentage\ points?|per\ ?cent|pp){END}|个百分点)
      | (?P<scale>(?:[kKmMB]|\ ?(?:mn|bn)|\ (?i:thousand|million|billion|trillion)){END}
        | \ ?(?:万亿|萬億|[十百千]?[亿億]|[百千]?[万萬]|千(?![克米瓦卡])))
    )?
    """
)
_FORMS = (
    (re.compile(r"\d*\.?\d+"), "", "."),
    (re.compile(r"(?!0)\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?"), ",", "."),
    (re.compile(r"\d+,\d+"), "", ","),
    (re.compile(r"(?!0)\d{1,3}(?:\.\d{3})+(?:,\d+)?"), ".", ","),
)
# In "10 to 20%", the first is a percentage too.
_TO_A_PERCENTAGE = re.compile(r"\s?(?:[-\u2013~至到]|to|and)\s?[\d.,]{1,12}\s?%")


@dataclass(frozen=True)
class Figure:
    """A number, and how far from it a value can be and still round to it."""

    value: float
    slack: float

    def shifted(self, places: int) -> Figure:
        factor = float(f"1e{places}")
        return Figure(self.value * factor, self.slack * factor)


def _figure(plain: str) -> Figure:
    whole, point, decimals = plain.partition(".")
    # The zeros of 4,200 may be rounding. Two digits always count, so that 100 does not stand for 140.
    zeros = 0 if point else min(len(whole) - len(whole.rstrip("0")), max(len(whole.lstrip("0")) - 2, 0))
    return Figure(float(plain), float(f"0.5e{zeros - len(decimals)}"))


def _readings(digits: str, *, comma_decimals: bool) -> list[Figure]:
    joined = re.sub(f"[{_GROUPING}]", "", digits)
    plain = [
        joined.replace(grouping, "").replace(point, ".")
        for form, grouping, point in _FORMS
        if form.fullmatch(joined)
    ]
    return [_figure(each) for each in (plain if comma_decimals else plain[:1])]


def figures(number: re.Match[str], *, comma_decimals: bool = False) -> list[Figure]:
    """Whatever this number can stand for, without its sign. A date, or a list such as 1,2,3, has none."""
    exponent = number["exponent"] or number["power"] or number["raised"] or "0"
    found = [
        figure.shifted(int(exponent.translate(_SUPERSCRIPTS)))
        for figure in _readings(number["digits"], comma_decimals=comma_decimals)
    ]
    if number["percent"] or _TO_A_PERCENTAGE.match(number.string, number.end()):
        return found + [figure.shifted(-2) for figure in found]
    if number["scale"]:
        return found + [figure.shifted(_SCALES[number["scale"].strip().lower()]) for figure in found]
    return found


def parts(number: re.Match[str]) -> list[Figure]:
    """The numbers that it is made of, if it is a date, a row of CSV or two numbers side by side."""
    return [_figure(part) for part in re.findall(r"\d*\.?\d+", number["digits"])]


def values(numbers: Iterable[re.Match[str]]) -> Iterator[float]:
    for number in numbers:
        sign = -1 if number["minus"] else 1
        if number[0] == number["digits"] and number[0].replace(".", "", 1).isdecimal():
            yield float(number[0])
            continue
        if " " not in number["digits"]:  # In a program's output, a space parts two numbers.
            yield from (sign * figure.value for figure in figures(number))
        first, *others = parts(number)
        if others:
            yield from (sign * first.value, *(figure.value for figure in others))


def values_in(text: str) -> Iterator[float]:
    yield from values(NUMBER.finditer(text))
    # Here a comma or a space parts two fields, and the T of a timestamp starts no name.
    yield from map(float, re.findall(r"(?:(?<=[,\d][, T])|(?<=\d,-))\d*\.?\d+(?:[eE][-+]?\d{1,3})?", text))


class Evidence:
    """The values that an answer may draw on, and the units that are named beside them."""

    def __init__(self, values: Iterable[float], units: Iterable[Unit] = ()) -> None:
        self._units = set(units)
        self._values = sorted(set(values))

    def between(self, low: float, high: float) -> bool:
        at = bisect.bisect_left(self._values, low)
        return at < len(self._values) and self._values[at] <= high

    def supports(self, number: re.Match[str], *, comma_decimals: bool) -> bool:
        """A number with no minus may be the size of a negative one, as in "fell by 3"."""
        signs = (-1,) if number["minus"] else (1, -1)
        stated = figures(number, comma_decimals=comma_decimals)
        if any(self._has(figure, signs) for figure in stated):
            return True
        if unit := unit_at(number.string, number.end()):
            others = [each for each in self._units if each.quantity == unit.quantity]
            for figure, sign, other in itertools.product(stated, signs, others):
                ends = (sign * figure.value - figure.slack, sign * figure.value + figure.slack)
                if self.between(*(unit.converted(end, other) for end in ends)):
                    return True
        # 1,234 is one number, however many ones and 234s there are.
        is_one = figures(number) and " " not in number["digits"] and not re.fullmatch(r"\d+,\d\d?", number[0])
        return not is_one and all(self._has(Figure(part.value, 0), (1, -1)) for part in parts(number))

    def _has(self, figure: Figure, signs: tuple[int, ...]) -> bool:
        slack = figure.slack + figure.value * 1e-14
        return any(self.between(sign * figure.value - slack, sign * figure.value + slack) for sign in signs)
