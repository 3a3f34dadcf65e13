"""Rewrites a reply: its markers become notes, and numbers that nothing supports are marked."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from ..core.notes import MARK, NOT_COMPUTED, UNKNOWN_SOURCE, mark, unmarked
from .claims import claims, may_use_decimal_commas
from .numbers import Evidence, values
from .spans import MarkdownSpan, spans

# As it is asked for, and as models bend it.
_MARKER = re.compile(r"\\?[\[(【]\^?cite ?:([\w ,;:-]{0,200})\\?[\])】]", re.IGNORECASE)
_FOOTNOTE = re.compile(r"(?:(?<![A-Za-z_\]])\[|\[\^|【)(\d{1,2})[\]】]")
_FLAGGED = re.compile(rf"\w{{0,3}} ⟦[^⟦⟧]*{NOT_COMPUTED}⟧")


def marked(text: str, number_of: Callable[[str], int | None], evidence: Evidence | None) -> str:
    """`number_of` gives the note for a source's id. Without `evidence`, numbers are not checked."""
    pieces = [piece for span in spans(unmarked(text)) for piece in _resolved(span, number_of)]
    flags: defaultdict[int, defaultdict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    if evidence:
        commas = may_use_decimal_commas(text)
        for claim in claims(pieces):
            if not claim.holds(evidence, comma_decimals=commas):
                flags[claim.index][claim.end].append(claim.number[0])
    return "".join(_flagged(piece, flags[index]) for index, piece in enumerate(pieces))


def supported_values(text: str) -> Iterator[float]:
    """The numbers in a marked text that were checked, and held."""
    pieces = list(spans(MARK.sub(lambda found: re.sub(r"\d", "", found[0]), text)))
    for claim in claims(pieces):
        here, *following = (piece.text for piece in pieces[claim.index : claim.index + 2])
        if not _FLAGGED.match(here[claim.end : claim.end + 300] or "".join(following)):
            yield from values([claim.number])


def _resolved(span: MarkdownSpan, number_of: Callable[[str], int | None]) -> Iterator[MarkdownSpan]:
    if span.kind != "prose":
        yield span
        return
    for position, part in enumerate(_MARKER.split(span.text)):
        if position % 2 == 0:
            # A footnote of the model's own making must not look like one that was checked.
            yield MarkdownSpan("prose", _FOOTNOTE.sub(r"(\1)", part))
        else:
            ids = re.findall(r"[\w-]+", re.sub(r"cite ?:", " ", part.lower())) or [""]
            numbers = dict.fromkeys(map(number_of, ids))
            yield MarkdownSpan("other", "".join(mark(number or UNKNOWN_SOURCE) for number in numbers))


def _flagged(span: MarkdownSpan, flags: dict[int, list[str]]) -> str:
    drawn, done = [], 0
    for end, numbers in flags.items():
        # After a formula, the mark has to say which of its numbers is meant.
        which = re.sub(r"[\\{}*\s]", "", ",".join(numbers))[:100] + " " if span.kind == "math" else ""
        drawn += [span.text[done:end], " ", mark(which + NOT_COMPUTED)]
        done = end
    return "".join([*drawn, span.text[done:]])
