"""What the scan knows of one protected table or file: sorted keys of its values, and whose its rows are."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from .classes import (
    ColumnClass,
    holds_dates,
    holds_names,
    is_free_text,
    is_lifelong,
    may_be_person,
    person_among,
)
from .columns import FrameColumn, read_columns
from .rows import TableVersion
from .text import DATE, readings
from .words import Array, CellWords, among, distinct, keys_of

# The parts of a column's values are indexed for this many characters of it. Whole values always are.
PARTS = 2_000_000
_BLOCK = 1 << 18
# The province, city and district that a Chinese address opens with.
_REGION = re.compile(r"^(?:[一-鿿]{2,7}?(?:省|自治区|市|县|(?<![小社园])区)){1,3}")


class Role(Enum):
    """What a set of keys holds."""

    IDENTIFIER = auto()
    PART = auto()  # Of an identifier: a surname, or the number in MRN-0012345.
    TEXT = auto()  # Free text, and the names in it.
    PHRASE = auto()  # From inside a long value.
    RARE = auto()
    SHARED = auto()  # A label of k people, which is no secret.
    INTEGER = auto()  # An identifier, as the number itself.
    DAY = auto()  # Since 1970.
    SHARED_DAY = auto()
    TIMED_DAY = auto()  # A day on which the column has times.


class KeySet(NamedTuple):
    column: str
    role: Role
    keys: Array


@dataclass(frozen=True)
class IndexedColumn:
    """`distinct` and `present` count an identifier's values. Ids that count up are kept as a `serial`."""

    name: str
    cls: ColumnClass
    is_raw: bool = False
    distinct: int = 0
    present: int = 0
    serial: range = range(0)


@dataclass(frozen=True, eq=False, repr=False)
class FrameIndex:
    """The values of a table and of its earlier versions, at up to 8 bytes for each distinct one.

    `person` is the column that says whose a row is. `people` counts its values if they repeat, or is 0.
    `versions` are the tables that whole rows are matched against, and `sources` the columns of the latest.
    """

    name: str
    rows: int
    columns: tuple[IndexedColumn, ...]
    sets: tuple[KeySet, ...]
    k: int = 0
    person: str | None = None
    people: int = 0
    versions: tuple[TableVersion, ...] = ()
    sources: tuple[FrameColumn, ...] = ()

    @cached_property
    def names(self) -> dict[int, str]:
        """The columns' names, by their keys."""
        found = [column.name for column in self.columns]
        return dict(zip(keys_of(found).tolist(), found, strict=True))

    def is_shared(self, label: str) -> bool:
        """Whether k people have this label."""
        secret = {column.name for column in self.columns if column.cls == "quasi-identifier"}
        sets = (each.keys for each in self.sets if each.role is Role.SHARED and each.column in secret)
        return any(among(keys_of([label]), keys)[0] for keys in sets)

    def is_edited(self, frame: Any) -> bool:
        """Whether an identifier column of the frame differs from the one that was indexed."""
        known = {s.name: s for s, c in zip(self.sources, self.columns, strict=False) if c.cls == "identifier"}
        return any(not each.equals(known[each.name]) for each in read_columns(frame) if each.name in known)

    @classmethod
    def build(
        cls,
        name: str,
        frame: Any,
        classes: Mapping[str, ColumnClass],
        k: int,
        raw: Set[str] = frozenset(),
        *,
        person: str | None = None,
        earlier: FrameIndex | None = None,
    ) -> FrameIndex:
        """Of a frame that nothing will change. The columns in `raw` are left out.

        `person` names the key, or is empty if each row is a person. By default it is looked for.
        The values of the `earlier` index stay, and a column that has not changed since is not indexed again.
        """
        sources, earlier = read_columns(frame), earlier or cls(name, 0, (), (), k)
        columns = [IndexedColumn(s.name, classes[s.name], s.name in raw) for s in sources]
        was = {s.name: (s, c) for s, c in zip(earlier.sources, earlier.columns, strict=False)}
        same = {s: was[s.name][1] for s in sources if s.name in was and s.equals(was[s.name][0])}
        # The same values in another class: the user has corrected it.
        stale = {*raw, *(c.name for c in same.values() if c.cls != classes[c.name])}
        stale |= {old.name for old in earlier.columns if old.is_raw}
        sets, labelled = [each for each in earlier.sets if each.column not in stale], []
        for at, (source, column) in enumerate(zip(sources, columns, strict=True)):
            known = None if column.name in stale else same.get(source)
            if column.cls == "identifier" and not column.is_raw:
                columns[at] = known or _identifiers(source, column, sets)
            elif not column.is_raw and (column.cls == "quasi-identifier" or source.kind == "text"):
                labelled.append((source, known, column.cls == "quasi-identifier"))

        rows = sources[0].rows if sources else 0
        person, whose, people = _find_people(list(zip(sources, columns, strict=True)), rows, person)

        # Rows that have lost their key are no more people than they were.
        lost = earlier.people and all(c.name != earlier.person for c in columns)
        recount = earlier.k != k or (earlier.person != person and not lost)
        for source, known, is_secret in labelled:
            if recount:
                drop = {Role.SHARED, Role.SHARED_DAY}
                sets = [each for each in sets if each.column != source.name or each.role not in drop]
            if recount or not known:
                for role, keys in _labels(source, whose, k if is_secret else 1):
                    _add(sets, KeySet(source.name, role, keys))

        # The last version is worth keeping only if it has rows that this one lacks.
        older = earlier.versions[:-1] if len(same) == len(earlier.sources) else earlier.versions
        kept = [each.without(raw) for each in older if each.is_copy]
        versions = (*kept[:1], *kept[1:][-1:], TableVersion([s for s in sources if s.name not in raw]))
        # A column that has gone leaves its ids behind.
        serials = {range(0), *(c.serial for c in columns)}
        gone = [old for old in earlier.columns if old.serial not in serials and old.name not in stale]
        return cls(name, rows, (*columns, *gone), tuple(sets), k, person, people, versions, tuple(sources))


def _find_people(
    pairs: Sequence[tuple[FrameColumn, IndexedColumn]], rows: int, person: str | None
) -> tuple[str | None, FrameColumn | None, int]:
    """The person key. If that repeats, also its column and how many people it names."""
    counts = {s.name: c.distinct for s, c in pairs if 2 * c.present > rows and may_be_person(s)}
    person = person_among(counts) if person is None else person or None
    for source, column in pairs:
        if source.name == person:
            counted = column if column.present else _identifiers(source, column, [])
            if counted.distinct < counted.present:
                return person, source, counted.distinct
    return person, None, 0


def index_text(name: str, text: str) -> FrameIndex:
    """Index a protected file that is not a table: its lines, its phrases, and its names and codes."""
    found: dict[Role, list[Array]] = {Role.TEXT: [], Role.PHRASE: []}
    for start in range(0, len(text), _BLOCK):
        piece = text[max(start - 200, 0) : start + _BLOCK]
        whole = CellWords([piece])
        found[Role.TEXT] += [keys_of(piece.splitlines()), _names_in(whole), _codes_in(whole)]
        found[Role.PHRASE].append(distinct(whole.phrase_keys()))
    sets = [KeySet("", role, distinct(np.concatenate(keys))) for role, keys in found.items() if keys]
    return FrameIndex(name, 0, (), tuple(sets))


def _add(sets: list[KeySet], new: KeySet) -> None:
    """Only what is not there yet, so that a filter or a sort adds nothing."""
    keys = new.keys
    for at, old in enumerate(sets):
        if old[:2] == new[:2] and len(keys):
            blocks = np.split(keys, range(_BLOCK, len(keys), _BLOCK))
            keys = np.concatenate([block[~among(block, old.keys)] for block in blocks])
            if len(keys) and len(old.keys) < _BLOCK:
                sets[at] = old._replace(keys=distinct(np.concatenate([old.keys, keys])))
                return
    if len(keys):
        sets.append(new._replace(keys=keys))


def _gathered(pieces: Iterable[Array], most: int, dtype: Any) -> tuple[Array, int]:
    """The distinct keys, and how many there were in all. Pages that are never filled take no memory."""
    keys, size = np.empty(most, dtype), 0
    for piece in pieces:
        if size + len(piece) > len(keys):
            keys = np.resize(keys, 2 * (size + len(piece)))
        keys[size : size + len(piece)] = piece
        size += len(piece)
    return distinct(keys[:size] if 2 * size > len(keys) else keys[:size].copy()), size


def _identifiers(source: FrameColumn, column: IndexedColumn, sets: list[KeySet]) -> IndexedColumn:
    sample, role = source.sample(), Role.IDENTIFIER
    if source.kind == "date" or holds_dates(sample):
        role, pieces = Role.DAY, (days for days, _ in map(_day_reader(source), _chunks(source)))
        keys, present = _gathered((days[~np.isnan(days)] for days in pieces), source.rows, np.int32)
    elif source.kind == "number" and (dtype := _integer_type(source)):
        role, pieces = Role.INTEGER, (chunk.numbers() for chunk in _chunks(source))
        keys, present = _gathered((numbers[~np.isnan(numbers)] for numbers in pieces), source.rows, dtype)
    else:
        role = Role.TEXT if is_free_text(source.name, sample) else role
        pieces = (keys_of(chunk.texts()) for _, chunk in source.chunks(_rows_at_once(sample)))
        keys, present = _gathered((some[some != 0] for some in pieces), source.rows, np.int64)
        for part in _parts(source, sample, role):
            _add(sets, KeySet(source.name, *part))
    column = replace(column, distinct=len(keys), present=present)
    if role is Role.INTEGER and len(keys) and int(keys[-1]) - int(keys[0]) == len(keys) - 1:
        return replace(column, serial=range(int(keys[0]), int(keys[-1]) + 1))
    _add(sets, KeySet(source.name, role, keys))
    return column


def _chunks(source: FrameColumn) -> Iterator[FrameColumn]:
    return (chunk for _, chunk in source.chunks(_BLOCK // 4))


def _rows_at_once(sample: Sequence[str]) -> int:
    """As many as keep the work within the processor's cache."""
    return max(1, _BLOCK * max(len(sample), 1) // (sum(map(len, sample)) + 8 * len(sample) + 8))


def _integer_type(source: FrameColumn) -> Any:
    """The smallest that holds every value, or None if they are not whole or too long for a float."""
    most = 0.0
    for chunk in _chunks(source):
        numbers = chunk.numbers()
        if (np.floor(numbers) < numbers).any():
            return None
        most = max(most, np.fmax.reduce(np.abs(numbers), initial=0))
    return np.int32 if most < 2**31 else np.int64 if most < 2**53 else None


def _parts(source: FrameColumn, sample: list[str], role: Role) -> Iterator[tuple[Role, Array]]:
    is_name = role is not Role.TEXT and holds_names(source.name, sample)
    parts, phrases, left = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], PARTS
    for _, chunk in source.chunks(_rows_at_once(sample)):
        texts = list(dict.fromkeys(chunk.texts()))
        if role is not Role.TEXT and not "".join(texts).isascii():
            texts = [_REGION.sub("", text) for text in texts]
        values = CellWords(texts)
        phrases.append(values.phrase_keys())
        parts.append(_codes_in(values))
        if role is Role.TEXT:
            parts.append(_names_in(values))
        elif "@" in values.text:
            parts.append(keys_of([text.partition("@")[0] for text in texts]))
        elif is_name:
            words = values.stop - values.first > 1
            parts.append(values.keys(values.first[words], values.stop[words]))
        # Repeats cost less, so that a long table of few people is read further.
        if (left := left - len(values.text) - chunk.rows) <= 0:
            break
    yield Role.TEXT if role is Role.TEXT else Role.PART, distinct(np.concatenate(parts))
    yield Role.PHRASE, distinct(np.concatenate(phrases))


def _codes_in(values: CellWords) -> Array:
    """Words of six characters or more with a digit in them."""
    digits = np.append(0, np.cumsum((values.letters - np.uint16(48)) < 10))
    codes = (values.stop - values.first >= 6) & (digits[values.stop] > digits[values.first])
    return values.keys(values.first[codes], values.stop[codes])


def _names_in(values: CellWords) -> Array:
    """A word with a capital, after another word of its sentence, may be a name."""
    first, stop = values.first[1:], values.stop[1:]
    lead, before = values.codes[values.place[first]], values.codes[values.place[first - 1] + 1]
    named = (lead >= 65) & (lead <= 90) & ~np.isin(before, list(b"\0\n!.?"))
    return values.keys(first[named], stop[named])


def _day_reader(source: FrameColumn) -> Callable[[FrameColumn], tuple[Array, bool]]:
    """For a chunk, each row's day, and whether any has a time."""

    def of_dates(chunk: FrameColumn) -> tuple[Array, bool]:
        moments = chunk.numbers()
        return (days := np.floor(moments)), bool((days < moments).any())

    if source.kind == "date":
        return of_dates
    meanings = cache(
        lambda day: readings(match["day"]) if (match := DATE.match(day)) and match["day"] else {}
    )
    sample = source.sample()
    orders = [order for text in sample for order in meanings(_day_part(text))]
    ranked = sorted(dict.fromkeys(orders), key=orders.count, reverse=True)
    day_of = cache(lambda day: next((meanings(day)[o] for o in ranked if o in meanings(day)), np.nan))

    timed = any(":" in text and "00:00" not in text for text in sample)
    is_iso = all(re.match(r"\d{4}-\d\d-\d\d", text) for text in sample)

    def of_texts(chunk: FrameColumn) -> tuple[Array, bool]:
        texts, codes = (chunk.leading(10) if is_iso else chunk).factorized()
        return np.array([day_of(_day_part(text)) for text in texts], float)[codes], timed

    return of_texts


def _day_part(text: str) -> str:
    return text if (colon := text.find(":")) < 0 else text[: colon - 2]


def _labels(source: FrameColumn, whose: FrameColumn | None, k: int) -> Iterator[tuple[Role, Array]]:
    sample = source.sample()
    if source.kind == "date" or holds_dates(sample):
        read, timed = _day_reader(source), []

        def days(chunk: FrameColumn) -> tuple[Array, Array]:
            found, has_times = read(chunk)
            timed.append(has_times)
            low, high = (int(end.reduce(found, initial=0)) for end in (np.fmin, np.fmax))
            return np.arange(low, high + 1), np.nan_to_num(found - low, nan=-1).astype(np.intp)

        rare, shared = _by_people(source, days, whose, k)
        every = distinct(np.concatenate([rare, shared]))
        if is_lifelong(source.name) and k > 1:
            rare, shared = every, every[:0]
        yield from ((Role.DAY, rare), (Role.SHARED_DAY, shared))
        yield Role.TIMED_DAY, every if any(timed) and k > 1 else every[:0]
    # A rare age is a number like any other, but a rare postcode is a label.
    elif source.kind == "text" or (
        source.kind == "number" and all(re.fullmatch(r"\d{4,9}", t) for t in sample)
    ):

        def labels(chunk: FrameColumn) -> tuple[Array, Array]:
            texts, codes = chunk.factorized()
            blocks = range(0, len(texts), _BLOCK // 16)
            return np.concatenate([keys_of(texts[at : at + blocks.step]) for at in blocks]), codes

        yield from zip((Role.RARE, Role.SHARED), _by_people(source, labels, whose, k), strict=True)


def _by_people(
    source: FrameColumn, read: Callable[[FrameColumn], tuple[Array, Array]], whose: FrameColumn | None, k: int
) -> tuple[Array, Array]:
    """The keys that fewer than k people have, and the others. `read` gives keys, and a code for each row.

    Only rows whose key is still in doubt are kept, which after the first chunk are few.
    """
    shared = np.zeros(0, np.int64)
    pending, size, settled = [np.zeros((1 if whose is None else 2, 0), np.int64)], 0, 0
    # Thousands of labels are read in long chunks, so that each is keyed only a few times.
    is_varied = source.kind != "date" and len(set(source.sample())) > 500
    for start, chunk in source.chunks(2 * _BLOCK if is_varied else _BLOCK // 4):
        keys, codes = read(chunk)
        doubtful, order = np.zeros(len(keys) + 1, bool), np.argsort(keys)
        doubtful[order] = ~among(keys[order], shared)
        if len(rows := np.flatnonzero(doubtful[codes])):
            people = [] if whose is None else [_person_keys(whose, start, chunk.rows, rows)]
            pending.append(np.stack([keys[codes[rows]], *people]))
        size += len(rows)
        if size > 2 * settled or start + chunk.rows == source.rows:
            pairs, pending = np.concatenate(pending, axis=1), []
            if whose is not None:
                mixed = pairs[0] * 0x2545F4914F6CDD1D + pairs[1]
                order = np.argsort(mixed)
                pairs = pairs[:, order[np.diff(mixed[order], prepend=~mixed[order[:1]]) != 0]]
            # Sorted, a key that k people have is still there k - 1 places on.
            ordered = np.sort(pairs[0])
            later = ordered[k - 1 :]
            shared = distinct(np.concatenate([shared, later[later == ordered[: len(later)]]]))
            kept = ordered[None] if whose is None else pairs
            pending = [kept[:, ~among(kept[0], shared)]]
            size = settled = pending[0].shape[1]
    return distinct(pending[0][0].copy()), shared


def _person_keys(whose: FrameColumn, start: int, size: int, rows: Array) -> Array:
    """Rows that name nobody count as one person, since they may be."""
    some = whose.take(slice(start, start + size)).take(rows)
    return np.nan_to_num(some.numbers()).view(np.int64) if some.kind == "number" else keys_of(some.texts())
