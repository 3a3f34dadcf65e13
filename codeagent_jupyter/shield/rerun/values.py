"""What is known of each value in a rerun: whether it is about people, and whose its rows are."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..frames import is_frame, shared

PUBLIC, LOOKUP, PERSONAL = range(3)
SCALARS = frozenset({str, int, float, bool, type(None), np.float64, np.int64, np.bool_})


@dataclass(frozen=True)
class Terms:
    """What the Shield knows besides the code."""

    is_key: Callable[[str], bool]
    is_personal: Callable[[Collection[str]], bool]
    """Whether a table with these columns may be about the protected people."""
    is_written: Callable[[str], bool]
    """Whether code wrote this file, or this table of a database."""
    is_spelt: Callable[[str], bool]
    """Whether a column's name is known to be no value."""
    may_read: Callable[[str], bool]
    """Whether a file may be read without asking."""
    k: Callable[[], int]


class Unknown:
    """Stands for any value that was not computed. Called, it is taken to hand back the frame that it got."""

    def __call__(self, *arguments: Any, **_: Any) -> Any:
        """A guess, which is right for the columns that the call left alone."""
        return next((shared(each) for each in arguments if is_table(each)), self)

    def __bool__(self) -> bool:
        raise ValueError("A test of what was not computed")


UNKNOWN = Unknown()


@dataclass(frozen=True, eq=False)
class Member:
    """A module's member or a value's method, by `name`, or an accessor or a grouping, which is `real`."""

    call: Callable[[Member, tuple[Any, ...], dict[str, Any]], Any]
    name: str
    owner: Any = None
    real: Any = None
    is_pooled: bool = False
    """Whether a grouping has several people in a group."""

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self.call(self, arguments, keywords)
        except Exception:
            if self.name.endswith(".train_test_split"):
                return [UNKNOWN(each) for each in arguments for _ in range(2)]
            return UNKNOWN(*(arguments if self.owner is None else [self.owner]))


@dataclass(frozen=True, eq=False)
class Note:
    """What is known of a value."""

    level: int = PUBLIC
    """A LOOKUP is a table that was loaded, and is not about people."""
    home: Any = None
    """The frame that has the person key of its rows."""
    parts: frozenset[int] = frozenset()
    """The sizes of the parts of tables that it is a figure of. It may go into those parts alone."""
    needs: tuple[Callable[[Any], object], ...] = ()
    """Of a polars expression: the checks that the frame it is used on must pass."""
    numbering: object = None
    """Equal for values in which one label means one row. Resetting a sorted index starts another."""
    index: Any = None
    """The labels of its rows, or of the pandas rows that it came from."""


class Notes:
    """The note of each value, for as long as the value lives."""

    def __init__(self, is_key: Callable[[str], bool]) -> None:
        self._is_key = is_key
        self._notes: dict[int, tuple[object, Note]] = {}

    def is_plain(self, value: Any) -> bool:
        return type(value) in SCALARS and id(value) not in self._notes

    def of(self, *values: Any) -> Note:
        """Of all of them together, with the rows of the first that has people's."""
        notes = [self._of_one(each) for each in leaves(values)]
        first = next((each for each in notes if each.numbering is not None), Note())
        return Note(
            max((each.level for each in notes), default=PUBLIC),
            next((each.home for each in notes if each.home is not None), None),
            frozenset().union(*(each.parts for each in notes)),
            tuple(need for each in notes for need in each.needs),
            first.numbering,
            first.index,
        )

    def put(self, value: Any, note: Note) -> Any:
        """Returns the value, or one like it that can bear a note."""
        if type(value) in (list, tuple):
            return type(value)(self.put(each, note) for each in value) if note.parts else value
        if is_expression(value):
            note = replace(note, level=PERSONAL, numbering=None)
        elif not has_rows(value):
            # Python shares its small numbers.
            value = np.int64(value) if note.parts and type(value) is int else value
            if note.parts and value is not None and not isinstance(value, bool | np.bool_):
                self._notes[id(value)] = value, note
            return value
        elif note.level == PERSONAL and note.numbering is None:
            note = replace(note, numbering=object(), index=None)
        notes, key = self._notes, id(value)
        note = replace(note, home=None) if note.home is value else note
        notes[key] = weakref.ref(value, lambda _: notes.pop(key, None)), note
        return value

    def copy(self, frame: Any) -> Any:
        note = self.of(frame)
        return self.put(shared(frame), replace(note, home=None) if note.home is frame else note)

    def _of_one(self, value: Any) -> Note:
        require(value is not UNKNOWN, "It was not computed")
        if isinstance(value, Member) and value.owner is not None:
            return self._of_one(value.owner)
        if id(value) not in self._notes:
            if not (has_rows(value) or is_expression(value)):
                return Note()
            self.put(value, Note(PERSONAL))
        if not (note := self._notes[id(value)][1]).level:
            return note
        home = value if self.key_of(value) else note.home
        return replace(note, home=home, index=value.index if is_pandas(value) else note.index)

    def key_of(self, frame: Any) -> str:
        if not (is_frame(frame) or is_lazy(frame)):
            return ""
        index = frame.index.names if is_pandas(frame) else ()
        names = frame.collect_schema() if is_lazy(frame) else getattr(frame, "columns", ())
        return next((each for each in (*index, *names) if self.is_key(each)), "")

    def is_key(self, value: Any) -> bool:
        """Of a column or its name."""
        name = value if isinstance(value, str) or is_table(value) else getattr(value, "name", None)
        return isinstance(name, str) and self._is_key(name)

    def lengths(self, *values: Any) -> set[int]:
        """Of those that have rows and are not public."""
        columns = (each.owner if isinstance(each, Member) else each for each in leaves(values))
        return {length(each) for each in columns if has_rows(each) and self.of(each).level}

    def line_up(self, values: Any, *, by_label: bool) -> bool:
        """Whether pairing their rows, by pandas' labels or by position, pairs each row with itself."""
        first, *others = [n for n in map(self.of, leaves(values)) if n.numbering is not None] or [Note()]
        names = [] if first.index is None else list(first.index.names)
        return all(
            (each.numbering == first.numbering or any(map(self.is_key, names)))
            and (each.index.names == names if by_label else is_same_index(each.index, first.index))
            for each in others
        )


def require(holds: object, or_else: str) -> None:
    """An operation that raises is passed over."""
    if not holds:
        raise ValueError(or_else)


def leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, set, dict):
        for each in (*value, *value.values()) if type(value) is dict else value:
            yield from leaves(each)
    else:
        yield value


def class_of(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def has_rows(value: Any) -> bool:
    if type(value) in SCALARS:
        return False
    is_array = class_of(value).startswith(("numpy", "pandas")) and np.ndim(value) > 0
    return is_array or is_frame(value) or is_lazy(value)


def is_table(value: object) -> bool:
    return is_lazy(value) or (type(value).__name__ == "DataFrame" and is_frame(value))


def is_lazy(value: object) -> bool:
    return type(value).__name__ == "LazyFrame"


def is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc")


def is_expression(value: object) -> bool:
    return type(value).__module__.startswith(("polars.expr", "polars.selectors"))


def is_mask(value: Any) -> bool:
    return has_rows(value) and str(getattr(value, "dtype", "")).lower().startswith("bool")


def is_same_index(one: Any, other: Any) -> bool:
    return one is other or (one is not None and other is not None and one.equals(other))


def length(value: Any) -> int:
    return len(value.collect() if is_lazy(value) else value)
