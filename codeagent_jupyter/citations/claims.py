"""Which numbers in an answer claim something. Numbering, labels and the digits in names do not."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .numbers import END, NUMBER, START, Evidence
from .spans import MarkdownSpan

_LOOK_BACK = 40
_LABEL_BEFORE = re.compile(
    rf"""(?x) (?: [A-Za-z]-|[#^@]|\[\w*\^?(?<=\^)|[A-Za-z_]\[|\w[/\\](?<!\d/)|\]\([^\s)]*
    | (?:第|步骤|(?:(?<!\w)|[见如和与及在由从附])[表图])\s?
    | {START}(?i:step|table|figure|fig\.|section|chapter|part|option|phase|lines?|cell|subagent
      |python|version)
      \s(?:\d+\s?(?:[-\u2013]|to|and)\s?)?
    )\Z"""
)
_NAME_AFTER = re.compile(rf"[A-Za-z]|_[A-Za-z\d]|\.[a-z]{{2,8}}{END}")
_UNIT_AFTER = re.compile(
    rf"(?:[kmµn]?[gmsl]|cm|h|hrs?|min|d|yrs?|x|lbs?|oz|ft|mi|[KMGT]i?B|[kMG]?(?:Hz|Wh?)){END}"
)
_LEVEL_AFTER = re.compile(r"[*_]*(?: (?:CI|confidence|credible|prediction interval)| ?的?置信)")
# A test's usual threshold is chosen, and not computed.
_THRESHOLD = re.compile(r"0?\.(?:05|01|001|10?)|(?:1|5|10) ?%")
_THRESHOLD_BEFORE = re.compile(r"(?:\u03b1|alpha|significance level)[*_]?\s?(?:=|of)\s?\Z")
_THRESHOLD_AFTER = re.compile(r"[*_]* (?:significance )?level\b")
_DECADE = re.compile(rf"(?:19|20)\d0s{END}")
_YEAR_TO = re.compile(rf"{START}(19|20)\d\d[-\u2013]\Z")
_LINE_START = re.compile(r"[\s>#*_+-]*(?:\d+[.)]\s[\s>#*_+-]*)*")
_NUMBERING = re.compile(r"\d{1,3}(?:\.\d{1,2})*[.)][*_]*[ \t]+(?!\s)|\d{1,2}、(?!\d)")
_HEADING_NUMBER = re.compile(r"#+ \d{1,2}(?:\.\d{1,2})* [A-Z]")
_P_BOUND = re.compile(
    rf"{START}[pP][*_]?(?:[- ]?values?)?\s?(?:(?P<below><|≤|&lt;|\\leq?|\\lt)|>|≥|&gt;|\\geq?|\\gt)\s?\Z"
)
_STATED = re.compile(r"(?:\A[$\\(\[\s]+|(?:[=<>≈]|\\(?:approx|pm|leq?|geq?|lt|gt|sim))\s*)\Z")
_TERM_AFTER = re.compile(r"\s*(?:[-+*/^(A-Za-z]|\\(?:times|cdot|frac|sum|pi))")
# Decimal commas, or points between thousands: 3,5 or 1.234,5.
_CONTINENTAL = re.compile(r"(?<![\d,])\d+,(?:\d{1,2}|\d{4,})(?![\d,])|\d\.\d{3}[.,]\d|\b0,\d")
_ENGLISH = re.compile(r"(?i)\b(?:the|is|are|and|of|with|has|have)\b")


@dataclass(frozen=True)
class Claim:
    """A number in the span at `index`. A mark for it goes at `end`."""

    index: int
    number: re.Match[str]
    end: int

    def holds(self, evidence: Evidence, *, comma_decimals: bool) -> bool:
        number = self.number
        if re.fullmatch(r"0?\.\d+", number[0]) and (bound := _P_BOUND.search(_before(number))):
            low, high = (0, float(number[0])) if bound["below"] else (float(number[0]), 1)
            if evidence.between(low, high):
                return True
        if re.fullmatch(r"\d\d", number[0]) and (since := _YEAR_TO.search(_before(number))):
            year = int(since[1] + number[0])
            if evidence.between(year, year):
                return True
        return evidence.supports(number, comma_decimals=comma_decimals)


def may_use_decimal_commas(text: str) -> bool:
    """In English, 4.207 is never four thousand."""
    return bool(_CONTINENTAL.search(text) or not _ENGLISH.search(text))


def claims(spans: Sequence[MarkdownSpan]) -> list[Claim]:
    found: list[Claim] = []
    starts_line = True
    for index, span in enumerate(spans):
        found += _in_span(index, span, starts_line=starts_line)
        starts_line = span.text.endswith("\n") if span.text else starts_line
    counting = {*_counting(found, r"[(\uff08]", r"[)\uff09]"), *_counting(found, r"(?:\A|\n)\|\s*", r"\s*\|")}
    return [claim for claim in found if claim not in counting and not _is_threshold(claim.number)]


def _in_span(index: int, span: MarkdownSpan, *, starts_line: bool) -> Iterator[Claim]:
    text = span.text
    if span.kind == "code" and (number := NUMBER.fullmatch(text.strip("` "))):
        yield Claim(index, number, len(text))
    elif span.kind == "math":
        for number in NUMBER.finditer(tex := text.replace("{,}", ",").replace("\\,", " ")):
            if _STATED.search(_before(number)) and not _TERM_AFTER.match(tex, number.end()):
                yield Claim(index, number, len(text))
    elif span.kind == "prose":
        for number in NUMBER.finditer(text):
            unit = _UNIT_AFTER.match(text, number.end())
            if not (_is_numbering(number, starts_line) or _is_name(number, has_unit=bool(unit))):
                yield Claim(index, number, (unit or number).end())


def _before(number: re.Match[str]) -> str:
    return number.string[max(number.start() - _LOOK_BACK, 0) : number.start()]


def _is_name(number: re.Match[str], *, has_unit: bool) -> bool:
    text, end = number.string, number.end()
    is_version = re.fullmatch(r"\d+\.\d{1,2}\.\d+", number["digits"])
    is_level = number["percent"] and _LEVEL_AFTER.match(text, end)
    in_a_word = not has_unit and "." not in number["digits"] and _NAME_AFTER.match(text, end)
    is_decade = _DECADE.match(text, number.start())
    return bool(is_version or is_level or in_a_word or is_decade or _LABEL_BEFORE.search(_before(number)))


def _is_threshold(number: re.Match[str]) -> bool:
    return bool(
        _THRESHOLD.fullmatch(number[0])
        and (_THRESHOLD_BEFORE.search(_before(number)) or _THRESHOLD_AFTER.match(number.string, number.end()))
    )


def _is_numbering(number: re.Match[str], starts_line: bool) -> bool:
    text, start = number.string, number.start()
    _, newline, lead = _before(number).rpartition("\n")
    if not (newline or (starts_line and start == len(lead))) or not _LINE_START.fullmatch(lead):
        return False
    return bool(_NUMBERING.match(text, start) or _HEADING_NUMBER.match(text, start - len(lead)))


def _counting(found: list[Claim], before: str, after: str) -> list[Claim]:
    """Those that count 1, 2, 3 in this setting: in brackets, or down a table's first column."""
    runs: list[list[Claim]] = [[]]
    for claim in found:
        number = claim.number
        if re.search(rf"{before}\Z", _before(number)) and re.compile(after).match(number.string, claim.end):
            if number[0] == "1":
                runs.append([claim])
            elif number[0] == str(len(runs[-1]) + 1):
                runs[-1].append(claim)
    return [claim for run in runs if len(run) > 1 for claim in run]
