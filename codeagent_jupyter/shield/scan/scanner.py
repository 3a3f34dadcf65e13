"""Filter a text: run every detector, and put a marker in place of what they find."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeAlias

from .encodings import Decoded, decoded_runs, unescaped_lines
from .index import FrameIndex
from .personal import KINDS, find_personal
from .rows import records
from .text import ReleasedFigures, ScannedText, Span, TextKind
from .values import Finder

# The user's own detector: it is given a text, and returns the start and end of each stretch to remove.
UserScanner: TypeAlias = Callable[[str], Iterable[tuple[int, int]]]

_MARKER = re.compile(r"\[withheld: ([^\[\]\n]{1,200})\]")
_BLANKED = re.compile(r"\0+")
_UNNAMED = "a protected table"
_OTHER_MARKERS = ("pattern", "scanner", "encoded", "text")
_ROUNDS = 5
_DEPTH = 3
# Between decoded pieces, so that no value or row is read across two of them.
_APART = "\n\n\u0001 qzx qzx\n\n"


@dataclass(frozen=True)
class Finding:
    """Something that was removed, and how often. It never holds a value.

    `kind` is `value`, `row`, `encoded`, `pattern` or `scanner` (the user's own), or a kind of personal data:
    `email`, `phone`, `card`, `iban`, `national id`, `secret`. `frame` and `column` may be empty.
    """

    kind: str
    frame: str = ""
    column: str = ""
    count: int = 1


@dataclass(frozen=True)
class Scan:
    """The filtered text. It is the text that was given if there are no findings."""

    text: str
    findings: tuple[Finding, ...] = ()


class Scanner:
    """Finds the contents of `indexes`, and unregistered personal data, in text.

    `patterns` are the user's regular expressions. Each of `scanners` is given a text and returns the
    `(start, end)` of each stretch to remove; what it raises is raised by `scan`, so the caller fails closed.
    """

    def __init__(
        self,
        indexes: Iterable[FrameIndex],
        patterns: Iterable[str | re.Pattern[str]] = (),
        scanners: Iterable[UserScanner] = (),
        released: ReleasedFigures | None = None,
    ) -> None:
        self._indexes = tuple(indexes)
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._scanners = tuple(scanners)
        self._released = released or ReleasedFigures()
        self._clean: set[tuple[str, int, int]] = set()
        self._names: dict[str, str] = {}
        self._markers = {*KINDS, *_OTHER_MARKERS, _UNNAMED, _label("row", _UNNAMED, "")}
        for index in self._indexes:
            columns = {"", *(column.name for column in index.columns), *(each.column for each in index.sets)}
            self._markers |= {_label(kind, index.name, name) for kind in ("value", "row") for name in columns}

    def scan(self, text: str, kind: TextKind = "result") -> Scan:
        """Filter a file or a tool's output (`result`), or a prompt, reply or code (`prose`).

        A result loses the whole record around a row's values, and encoded bytes that cannot be read. In prose
        a date may bound a period. Scanning the filtered text changes nothing.
        """
        counts: Counter[tuple[str, str, str]] = Counter()
        for _ in range(_ROUNDS):
            # The exit checks the whole conversation before each request, and nearly all of it is as it was.
            if (key := (kind, len(text), hash(text))) in self._clean:
                break
            if not (spans := self._find(text, kind, _DEPTH)):
                self._clean.add(key)
                break
            text = self._replace(text, spans, counts)
        else:
            text = "[withheld: text]"
        return Scan(text, tuple(Finding(*what, count) for what, count in counts.items()))

    def _find(self, text: str, kind: TextKind, depth: int) -> list[Span]:
        text = _MARKER.sub(self._blank, text)
        spans = [*self._protected(text, kind), *find_personal(text)]
        spans += [Span(*match.span(), "pattern") for each in self._patterns for match in each.finditer(text)]
        spans += [Span(start, end, "scanner") for scanner in self._scanners for start, end in scanner(text)]
        if depth:
            spans += self._under([*unescaped_lines(text), *decoded_runs(text)], kind, depth)
        return [span for span in spans if span.end > span.start and not _BLANKED.fullmatch(text, *span[:2])]

    def _protected(self, plain: str, kind: TextKind) -> Iterator[Span]:
        if not self._indexes:
            return
        text = ScannedText(plain)
        finder = Finder(text, kind, self._indexes, self._released)
        for index in self._indexes:
            yield from finder.find(index)
            found = records(text, finder.labels(index), self._released) if index.versions else []
            for record, cells in (match for version in index.versions for match in version.find(found)):
                if kind == "result":
                    end = record.start + len(plain[record.start : record.end].rstrip())
                    yield Span(record.start, end, "row", index.name)
                else:
                    yield from (Span(c.start, c.end, "value", index.name, c.column) for c in cells)

    def _blank(self, marker: re.Match[str]) -> str:
        # Only a marker that this scanner could have written: any other text in that shape is scanned.
        return "\0" * len(marker[0]) if marker[1] in self._markers else marker[0]

    def _under(self, pieces: list[Decoded], kind: TextKind, depth: int) -> list[Span]:
        """Scan what encoded pieces say, and trace what is found back to them."""
        spans = [Span(p.start, p.end, "encoded") for p in pieces if p.text is None and kind == "result"]
        readable = [piece for piece in pieces if piece.text]
        texts = [piece.text or "" for piece in readable]
        if not texts:
            return spans
        offsets = [0, *accumulate(len(text) + len(_APART) for text in texts)]
        for span in self._find(_APART.join(texts), kind, depth - 1):
            for at in range(bisect_right(offsets, span.start) - 1, bisect_left(offsets, span.end)):
                start, end = readable[at].source(max(span.start - offsets[at], 0), span.end - offsets[at])
                if start < end:
                    spans.append(span._replace(start=start, end=end))
        return spans

    def _replace(self, text: str, spans: list[Span], counts: Counter[tuple[str, str, str]]) -> str:
        parts: list[str] = []
        done = 0
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            if span.start >= done:
                frame, column = span.frame, self._safe_name(span.column)
                if self._safe_name(frame) != frame:
                    frame, column = _UNNAMED, ""
                counts[span.kind, frame, column] += 1
                parts += [text[done : span.start], f"[withheld: {_label(span.kind, frame, column)}]"]
            done = max(done, span.end)
        return "".join([*parts, text[done:]])

    def _safe_name(self, name: str) -> str:
        """A name can itself be a protected value: a column's after a pivot, or that of one person's file."""
        if name not in self._names:
            self._names[name] = "" if self._find(name, "prose", 0) else name
        return self._names[name]


def _label(kind: str, frame: str, column: str) -> str:
    label = f"rows of {frame}" if kind == "row" else f"{frame}.{column}" if column else frame or kind
    return re.sub(r"[\[\]\n]", " ", label)[:200]
