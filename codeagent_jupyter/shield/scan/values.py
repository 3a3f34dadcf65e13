"""Find the single values of protected tables in a text: identifiers, free text, rare labels and dates."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from .index import FrameIndex, KeySet, Role
from .rows import Label
from .text import Date, Number, ReleasedFigures, ScannedText, Span, TextKind
from .words import LONGEST, PHRASE, Array, among, keys_of

_WHOLE = (Role.IDENTIFIER, Role.PART, Role.TEXT, Role.RARE, Role.SHARED)
_BOOLEANS = keys_of(["true", "false"])
_WORD = re.compile(r"\d+\.\d+|[^\W_]+")
_BREAK = re.compile(r"[\0|\t。\uff0c\uff1b\uff01\uff1f]|\n\s*\n")
# What may stand between a column's name and its value, and between the values of a list.
_BESIDE = re.compile(
    r"""["'`*\]]{0,3}(?P<sign> ?(?:==?|!=|:|\uff1a|#|为|是| is | in | of |\.isin\(|\.eq\() {0,3}| ?)"""
    r"""[\[(]{0,2}(?:np\.\w{3,6}\()?(?P<quote>["']?)[`*#]{0,2}""",
    re.IGNORECASE,
)
_LISTED = re.compile(r"""["']?(?:, ?|[、\uff0c])["']?""")
_TITLE = re.compile(r"(?i:\b(?:mr|mrs|ms|dr|patient|keyerror))[.:]? '?$")
_CUT = re.compile(r"[^\s|,\"']{0,40}(?: \S{0,24})??(?:\.\.\.|…)")
_REST_OF_CELL = re.compile(r"[^\n\t\"|\0]*")
# Among many rows every day is someone's, yet "since 2023-07-01" names nobody.
_BOUND = re.compile(
    r"""(?:[<>]=?|\b(?:since|after|before|until|between)|\bbetween.{8,34} and)"""
    r"""\s*(?:date |timestamp |[\w.]+\()?['"`]?$""",
    re.IGNORECASE,
)
_BOUND_AFTER = re.compile("日?[之以][前后来]")
_PERIOD = re.compile(
    r"""(?:\b(?:from|to|through|and)\s+`?|['"])\d{4}-\d\d-(?:01|28|29|30|31)$""", re.IGNORECASE
)


class KeyMatch(NamedTuple):
    """Where a key stands in the text. `letters` is how many it covers."""

    start: int
    end: int
    column: str
    role: Role | None
    key: int = 0
    letters: int = 0


class Finder:
    """Looks for the values of several tables in one text."""

    def __init__(
        self, text: ScannedText, kind: TextKind, indexes: Sequence[FrameIndex], released: ReleasedFigures
    ) -> None:
        self._text, self._kind, self._released = text, kind, released
        self._hits: dict[FrameIndex, list[KeyMatch]] = {index: [] for index in indexes}
        self._booleans: list[Label] = []
        # Inside a shared label, a column's name or a label that was released: where that ends.
        self._reach = np.zeros(len(text.text) + 1, np.int32)
        for first, stop in text.runs():
            keys = text.keys(first, stop)
            order = np.argsort(keys)
            self._look_up(keys[order], first[order], stop[order])
        self._phrases = text.phrases()

    def labels(self, index: FrameIndex) -> dict[str, list[Label]]:
        """What could be a row's text cells. A small letter on its own is a variable or a word."""
        found: dict[str, list[Label]] = defaultdict(list)
        for hit in self._hits[index]:
            if hit.role and (hit.letters > 1 or not self._text.text[hit.start].islower()):
                found[hit.column].append(Label(hit.start, hit.end, hit.key))
        for column in index.columns:
            if column.cls == "open":
                found[column.name] += self._booleans
        return {column: labels for column, labels in found.items() if labels}

    def find(self, index: FrameIndex) -> Iterator[Span]:
        text, hits = self._text.text, self._hits[index]
        shared = {hit[:2] for hit in hits if hit.role in (Role.SHARED, None)}
        strong, weak = [*self._long_values(index), *self._dates(index)], []
        for hit in [*(hit for hit in hits if hit.role not in (Role.SHARED, None)), *self._integers(index)]:
            is_id = hit.role in (Role.IDENTIFIER, Role.INTEGER)
            public = hit[:2] in shared or (not is_id and self._reach[hit.start] >= hit.end)
            if not public and self._is_telling(hit):
                rest = _REST_OF_CELL.match(text, hit.end) if hit.letters >= LONGEST else None
                strong.append(hit._replace(end=rest.end()) if rest else hit)
            elif hit.role is not Role.TEXT and (is_id or not public):
                weak.append(hit)
        for hit in [*strong, *self._beside(index, weak), *self._as_names(weak, strong)]:
            cut = _CUT.match(text, hit.end) if hit.role is Role.PHRASE else None
            yield Span(hit.start, cut.end() if cut else hit.end, "value", index.name, hit.column)
        if self._kind == "result":
            yield from self._named_rows(index, strong)

    def _named_rows(self, index: FrameIndex, strong: Sequence[KeyMatch]) -> Iterator[Span]:
        """A line with an identifier and labels of two other columns is a row, even with no number in it."""
        named = [hit.start for hit in strong if hit.role in (Role.IDENTIFIER, Role.INTEGER)]
        if not named:
            return
        ends = [-1, *(match.start() for match in re.finditer("$", self._text.text, re.MULTILINE))]
        columns = defaultdict(set)
        for hit in self._hits[index]:
            if hit.role in (Role.SHARED, Role.RARE):
                columns[bisect_right(ends, hit.start)].add(hit.column)
        for line in {bisect_right(ends, start) for start in named}:
            if len(columns[line]) > 1 and ends[line] - ends[line - 1] < 1_000:
                yield Span(ends[line - 1] + 1, ends[line], "row", index.name)

    def _look_up(self, keys: Array, first: Array, stop: Array) -> None:
        def hits(ordered: Array, column: str, role: Role | None) -> Iterator[KeyMatch]:
            for at in np.flatnonzero(among(keys, ordered)).tolist():
                start, end = self._text.span(first[at], stop[at])
                if not _BREAK.search(self._text.text, start, end):
                    yield KeyMatch(start, end, column, role, int(keys[at]), int(stop[at] - first[at]))

        public = list(hits(self._released.keys, "", None))
        self._booleans += [Label(hit.start, hit.end, hit.key) for hit in hits(np.sort(_BOOLEANS), "", None)]
        for index, found in self._hits.items():
            known = len(found)
            for each in index.sets:
                found += hits(each.keys, each.column, each.role) if each.role in _WHOLE else ()
            names = index.names
            found += (hit._replace(column=names[hit.key]) for hit in hits(np.sort(list(names)), "", None))
            public += (hit for hit in found[known:] if hit.role in (Role.SHARED, None))
        for hit in public:
            self._reach[hit.start : hit.end] = np.maximum(self._reach[hit.start : hit.end], hit.end)

    def _is_telling(self, hit: KeyMatch) -> bool:
        """Whether the value gives itself away. A short number or a common word turns up by chance."""
        said = self._text.text[hit.start : hit.end]
        words = _WORD.findall(said)
        if all(word.replace(".", "").isdecimal() for word in words):
            if len(words) > 1:
                # Numbers in a list or in neighbouring cells are not one value.
                return hit.letters >= 7 and not re.search(r"[,\n]|  ", said)
            if said.startswith("0") and "." not in said:
                return len(said) >= 5
            figure = said.count(".") < 2 and self._released.has(Number(0, 0, float(said), 0.0, 0))
            round_number = said.endswith("000") and len(said) < 10
            return len(said) >= 6 + 2 * ("." in said) and not (round_number or figure or hit.key == -1)
        unspaced = sum(char >= "\u3040" or "\u0e00" <= char < "\u1800" for char in said)
        if unspaced:
            return hit.letters >= (7 if hit.role is Role.TEXT else 2)
        if hit.letters >= PHRASE or any(map(_is_unusual, words)):
            return True
        if len(words) < 2 or hit.role is Role.TEXT:
            return False
        coded = any(char.isdigit() for char in said)
        return hit.letters >= 5 + coded and (coded or hit.role is not Role.RARE or len(words) > 2)

    def _integers(self, index: FrameIndex) -> Iterator[KeyMatch]:
        """Ids that count up from 1 hold any number, so their hits have the key -1, and never tell."""
        numbers = [n for n in self._text.numbers if not n.error and abs(n.value) < 2**53]
        values = np.array([abs(number.value) for number in numbers], np.int64)
        found: list[tuple[str, Array, bool]] = [
            (each.column, among(values, each.keys), int(each.keys[-1]) < 2 * len(each.keys))
            for each in _having(index, Role.INTEGER)
        ]
        for column in index.columns:
            if ids := column.serial:
                found.append((column.name, (values >= ids.start) & (values < ids.stop), ids.start < len(ids)))
        for name, held, counts_up in found:
            for number in (numbers[at] for at in np.flatnonzero(held)):
                yield KeyMatch(_unsigned(number, self._text.text), number.end, name, Role.INTEGER, -counts_up)

    def _long_values(self, index: FrameIndex) -> Iterator[KeyMatch]:
        """Overlapping phrases of one column, if enough of them is neither public nor everyday words."""
        first, stop = self._phrases
        for each in _having(index, Role.PHRASE):
            chains: list[list[int]] = []
            for at in np.flatnonzero(among(self._text.keys(first, stop), each.keys)).tolist():
                if chains and first[at] < chains[-1][1]:
                    chains[-1][1] = max(chains[-1][1], stop[at])
                else:
                    chains.append([first[at], stop[at]])
            for low, high in chains:
                start, end = self._text.span(low, high)
                own = self._reach[self._text.place[low:high]] == 0
                said = self._text.text[start:end]
                if self._text.unspaced[low]:
                    least = 6 if any(map(str.isdigit, said)) else 8
                else:
                    least = PHRASE if any(map(_is_unusual, _WORD.findall(said))) else 30
                if own.sum() >= least:
                    yield KeyMatch(start, end, each.column, Role.PHRASE)

    def _dates(self, index: FrameIndex) -> Iterator[KeyMatch]:
        dates = [date for date in self._text.dates if not self._is_bound(date)]
        days = np.array([day for date in dates for day in date.days], np.int64)
        if not len(days):
            return
        owners = [date for date in dates for _ in date.days]
        given = np.array([not self._released.days.isdisjoint(date.days) for date in owners])
        timed = np.array([date.timed for date in owners])
        for each in _having(index, Role.DAY, Role.TIMED_DAY):
            held = among(days, each.keys) & ~given & (timed | (each.role is Role.DAY))
            for others in (sets for other in self._hits for sets in _having(other, Role.SHARED_DAY)):
                if each.role is Role.DAY and others.column == each.column:
                    held &= ~among(days, others.keys)
            yield from (KeyMatch(*owners[at][:2], each.column, Role.DAY) for at in np.flatnonzero(held))

    def _is_bound(self, date: Date) -> bool:
        text, start = self._text.text, max(date.start - 60, 0)
        return self._kind == "prose" and bool(
            _BOUND.search(text, start, date.start)
            or _BOUND_AFTER.match(text, date.end)
            or _PERIOD.search(text, start, date.end)
        )

    def _beside(self, index: FrameIndex, weak: Sequence[KeyMatch]) -> Iterator[KeyMatch]:
        """`patient_id=17`, `"surname": "White"`, `patient_id in [17, 23]`."""
        text = self._text.text
        at = {(hit.start, hit.column): hit for hit in sorted(weak, key=lambda hit: hit.end)}
        counts = {
            c.name: (0, index.rows, c.distinct, c.present, index.rows - c.present) for c in index.columns
        }
        for name in (hit for hit in self._hits[index] if hit.role is None):
            gap = _BESIDE.match(text, name.end)
            if gap is None or (hit := at.get((gap.end(), name.column))) is None:
                continue
            said = text[hit.start : hit.end]
            # "patient_id: 500 distinct" counts them, and "the surname is long" says none.
            counted = said.isdecimal() and int(said) in counts[name.column] and "=" not in gap["sign"]
            while hit and not counted and (gap["quote"] or not said.islower()):
                yield hit
                comma = _LISTED.match(text, hit.end)
                hit = at.get((comma.end(), name.column)) if comma else None

    def _as_names(self, weak: Sequence[KeyMatch], strong: Sequence[KeyMatch]) -> Iterator[KeyMatch]:
        """A common word with a capital, after a title or next to another name: Mr White; White, Zebulon."""
        text = self._text.text
        edges = {(edge, hit.column) for hit in strong for edge in hit[:2]}
        for hit in weak:
            if hit.role is not Role.RARE and text[hit.start].isupper():
                near = (hit.start - 1, hit.start - 2, hit.end + 1, hit.end + 2)
                titled = _TITLE.search(text, max(hit.start - 12, 0), hit.start)
                if titled or any((edge, hit.column) in edges for edge in near):
                    yield hit


def _having(index: FrameIndex, *roles: Role) -> Iterator[KeySet]:
    return (each for each in index.sets if each.role in roles)


def _unsigned(number: Number, text: str) -> int:
    return number.start + (text[number.start] == "-")


def _is_unusual(word: str) -> bool:
    if word.replace(".", "").isdecimal():
        return len(word) >= 6
    return len(word) > 3 and word.lower() not in _common_words()


@cache
def _common_words() -> frozenset[str]:
    """The words of four letters or more that ordinary prose and code are made of."""
    return frozenset(files(__package__).joinpath("common_words.txt").read_text("utf-8").split())
