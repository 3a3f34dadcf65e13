"""Carries out the operations that keep each person's values to that person's rows, and raises for any other.

So a plain number, text or list in a rerun is always one that the code spelt out, or a figure that would pass
the checks, except while a function has one person's values.
"""

from __future__ import annotations

import operator
import pkgutil
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from ..disclosure.computed import is_unchanged
from ..frames import is_frame
from . import listed
from .figures import edits_few, is_releasable
from .values import (
    PERSONAL,
    UNKNOWN,
    Member,
    Note,
    Notes,
    Terms,
    class_of,
    has_rows,
    is_expression,
    is_lazy,
    is_mask,
    is_pandas,
    is_same_index,
    is_table,
    leaves,
    length,
    require,
)

Keywords = dict[str, Any]

_OWN_OPERATORS = {"format": format, "join": lambda *texts: "".join(texts)}
_LONGEST_RANGE = 1_000_000


class Operations:
    """`load` carries out a function that reads a file or runs a query, and raises for any other.
    `next_row` is called each time that a library calls a function of the code's."""

    def __init__(
        self, terms: Terms, load: Callable[[str, Any, Keywords], Any], next_row: Callable[[], None]
    ) -> None:
        self.notes = Notes(terms.is_key)
        self.wholes: dict[tuple[str, ...], Any] = {}
        """The tables of people as they were loaded, by their columns."""
        self._terms, self._load, self._next_row = terms, load, next_row
        self._callbacks = 0  # How many are running. They may store nothing, as it could reach another row.
        self._summed: Any = None  # While a function has a group of people: all that it may add up.

    # What the code's own syntax is turned into.

    def name(self, name: str) -> Any:
        return pkgutil.resolve_name(name) if listed.CONSTANTS.fullmatch(name) else Member(self._call, name)

    def operate(self, name: str, *operands: Any) -> Any:
        if name == "contains" and is_table(operands[0]):
            operands = (self.each(operands[0]), operands[1])
        function = _OWN_OPERATORS.get(name) or getattr(operator, name)
        if all(map(self.notes.is_plain, operands)):
            return function(*operands)
        return self._by_row(function, None, operands, {}, aligns=True)

    def each(self, value: Any) -> Any:
        """What a loop or an unpacking may take apart."""
        if type(value) in (list, tuple, dict):
            return list(value)
        value = self.attribute(value, "columns") if is_table(value) else value
        require(not (note := self.notes.of(value)).level, "A loop over people's rows")
        return self.notes.put(list(value), note)

    def pairs(self, value: Any) -> list[Any]:
        return [self.each(each) for each in self.each(value)]

    def mapping(self, value: Any) -> Any:
        require(type(value) is dict, "** would take rows apart")
        return value

    def across(self, function: Callable[..., Any], items: Any, unpacks: bool) -> Any:
        """A list comprehension. Over people's values, it makes a column."""
        notes, is_zipped = self.notes, isinstance(items, Member) and items.name == "zip"
        if not is_zipped and (is_table(items) or not (has_rows(items) and notes.of(items).level)):
            return [function(*self.each(each)) if unpacks else function(each) for each in self.each(items)]

        def column(one: Callable[..., Any], *columns: Any) -> Any:
            return np.array([one(*each) for each in zip(*columns, strict=True)], object)

        require(is_zipped == unpacks, "Only zipped columns may be unpacked")
        found = self._by_row(column, None, (function, *(items.real if is_zipped else [items])), {})
        with suppress(TypeError, ValueError):
            found = found if isinstance(found[0], str) else notes.put(found.astype(float), notes.of(found))
        return found

    def attribute(self, owner: Any, name: str) -> Any:
        require(owner is not UNKNOWN and name[0] != "_", "It is unknown or private")
        notes = self.notes
        if isinstance(owner, Member):
            if owner.owner is None:
                return self.name(f"{owner.name}.{name}")
            if owner.name == "groupby" and name in getattr(owner.owner, "columns", ()):
                return self.item(owner, name)
            if name in listed.OF_VALUES and owner.name != "groupby":  # noqa: SIM102
                if not callable(found := getattr(owner.real, name)):
                    return notes.put(found, notes.of(owner))
        elif listed.PLAIN.fullmatch(class_of(owner)):
            if not callable(found := getattr(owner, name)):
                return notes.put(found, notes.of(owner))
        elif name in ("str", "dt", "cat", "loc", "iloc") or (name == "name" and is_expression(owner)):
            return Member(self._call, name, owner, getattr(owner, name))
        elif name == "columns":
            is_safe = all(self._terms.is_spelt(e) or not re.search(r"\d", e) for e in owner.columns)
            require(is_safe, "get_dummies and pivot name columns after numbers that people have")
            return notes.put(owner.columns.copy(), Note())
        elif name == "dtype":
            return owner.dtype.name
        elif name in ("values", "index"):
            return notes.put(getattr(owner, name)[:], notes.of(owner))
        elif name == "shape":
            return (self.name("builtins.len")(owner), *owner.shape[1:])
        elif is_pandas(owner) and not hasattr(type(owner), name) and name in owner:
            return self.item(owner, name)
        return Member(self._call, name, owner)

    def item(self, owner: Any, index: Any) -> Any:
        notes = self.notes
        accessor, real = (owner.name, owner.real) if isinstance(owner, Member) else ("", owner)
        if type(owner) in (list, tuple, dict) or accessor == "groupby":
            require(not notes.of(index).level, "A column as an index")
            return replace(owner, real=real[index]) if accessor else owner[index]
        note = notes.of(owner)
        if accessor == "str" or not (note.level or is_mask(index)):
            return self._by_row(lambda at: real[at], owner if note.level or note.parts else None, [index], {})
        rows, *columns = index if type(index) is tuple else [index]
        names_columns = is_table(owner) and not (accessor or columns or notes.of(rows).level)
        names_columns &= is_pandas(owner) or all(isinstance(each, str) for each in leaves(rows))
        require(names_columns or isinstance(rows, slice) or is_mask(rows), "Rows by number or label")
        require(not notes.of(columns).level and has_rows(found := real[index]), "One value")
        if not (is_pandas(found) or names_columns or (isinstance(rows, slice) and rows == slice(None))):
            note = replace(note, numbering=None)
        return notes.put(found, replace(note, level=max(note.level, notes.of(index).level)))

    def store(self, owner: Any, index: Any, value: Any) -> None:
        require(not self._callbacks, "A store from a callback")
        if type(owner) in (list, dict):
            require(not self.notes.of(index).level, "A column as an index")
            owner[index] = value
            return
        frame, real = (owner.owner, owner.real) if isinstance(owner, Member) else (owner, owner)
        require(is_pandas(frame), "Only pandas copies on write")
        note, given = self.notes.of(frame, value, index), self.notes.lengths(value)
        require(not given or is_pandas(value) or (has_rows(value) and given == {len(frame)}), "Rows stretch")
        require(self.notes.line_up([frame, value], by_label=is_pandas(value)), "Other people's rows")
        require(not note.needs and (not note.level or note.parts <= {len(frame)}), "Another part's figure")
        real[index] = value
        is_numbered = is_pandas(value) or is_same_index(note.index, frame.index)
        self.notes.put(frame, note if is_numbered else replace(note, numbering=None))

    def store_attribute(self, owner: Any, name: str, value: Any) -> None:
        if name == "columns":
            require(not self._callbacks and is_table(owner), "A store from a callback")
            owner.columns = self.each(value)
        elif name in owner.columns:
            self.store(owner, name, value)

    # Calls.

    def _call(self, member: Member, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
        owner, (module, _, name) = member.owner, member.name.rpartition(".")
        require(member.real is None, "An accessor is no function")
        if owner is not None:
            if name in ("df", "fetchdf", "to_df") and is_table(owner):
                return owner
            if name == "insert" and is_table(owner):
                return self.store(owner, *arguments[1:])
            if name == "pipe" and is_frame(owner):
                return arguments[0](owner, *arguments[1:], **keywords)
            if listed.PLAIN.fullmatch(class_of(owner)):
                may_change = type(owner) in (list, dict, set) and name not in ("get", "items")
                require(not (may_change and self._callbacks), "A store from a callback")
                if name == "append":
                    return owner.append(*arguments)
                return self._of_public(getattr(owner, name), owner, arguments, keywords)
            # A path has `rename` and `replace` too.
            require(not class_of(owner).startswith("pathlib"), "It may change a file")
            function = getattr(owner.real if isinstance(owner, Member) else owner, name)
        elif module == "builtins" and self.notes.of(arguments).level:
            return self._builtin_of_rows(name, arguments)
        elif listed.OF_PUBLIC_VALUES.fullmatch(member.name) or listed.TYPES.fullmatch(member.name):
            return self._of_public(pkgutil.resolve_name(member.name), None, arguments, keywords)
        elif module in ("numpy", "pandas", "polars", "scipy.stats") and not name.startswith(("read", "scan")):
            function = pkgutil.resolve_name(member.name)
        else:
            require(not ((note := self.notes.of(arguments, keywords)).level or note.parts), "Not a load")
            return self._load(member.name, self._given(arguments), self._given(keywords))
        require(name in listed.NAME_COLUMNS or keywords.keys() <= listed.KEYWORDS, "An unlisted keyword")
        require(not (keywords.get("inplace") and self._callbacks), "A store from a callback")
        if name in ("agg", "aggregate", "apply", "transform", "pivot_table"):
            texts = (each for each in leaves([arguments, [*keywords.values()]]) if isinstance(each, str))
            require(not any(map(listed.ACTING.fullmatch, texts)), "It may write or draw")
        if name in ("eval", "query"):
            require(not listed.BEYOND_FORMULA.search(arguments[0]), "A formula can call anything")
        if name == "assign":
            return self._assign(owner, keywords)
        if name in listed.NAME_COLUMNS and (isinstance(owner, Member) or is_table(owner)):
            frame = owner.owner if isinstance(owner, Member) else owner
            works = partial(self._works, frame if frame is owner else None)
            arguments = tuple(filter(works, arguments if is_pandas(frame) else leaves(arguments)))
            keywords = {column: value for column, value in keywords.items() if works(value)}
        if not isinstance(owner, Member):
            return self._method(function, name, owner, arguments, keywords)
        if owner.is_pooled:
            require(name == "transform" and not keywords, "It is not listed")
            return self._by_group(owner, *arguments)
        if owner.name == "groupby":
            return self._by_person(function, name, owner, arguments, keywords)
        require(name in listed.OF_VALUES and owner.name in ("str", "dt", "cat", "name"), "It is not listed")
        return self._by_row(function, owner, arguments, keywords, name=name)

    def _builtin_of_rows(self, name: str, arguments: tuple[Any, ...]) -> Any:
        if name == "zip":
            return Member(self._call, name, arguments[0], arguments)
        if name in ("list", "set"):
            return self.each(*arguments) if is_table(arguments[0]) else arguments[0]
        if name == "len":
            return self._figure(len, name, arguments[0], arguments, {})
        return self._by_row({"abs": abs, "round": round}[name], None, arguments, {})

    def _of_public(self, function: Any, owner: Any, arguments: Any, keywords: Keywords) -> Any:
        is_holder = type(owner) in (list, dict, tuple)
        note = self.notes.of(None if is_holder else owner, arguments, keywords)
        require(not note.level, "It would take rows apart")
        found = function(*self._given(arguments), **self._given(keywords))
        require(type(found) is not range or len(found) <= _LONGEST_RANGE, "It would take too long")
        if is_holder:
            return list(found) if "dict_" in type(found).__name__ else found
        return self.notes.put(list(found) if isinstance(found, Iterator) else found, note)

    def _assign(self, frame: Any, columns: Keywords) -> Any:
        made = self.notes.copy(frame)
        for column, value in columns.items():
            with suppress(Exception):
                self.store(made, column, value(made) if isinstance(value, FunctionType) else value)
        return made

    def _works(self, frame: Any, value: Any) -> bool:
        """Whether one of the columns that a call makes can be computed. The others need not fail with it."""
        with suppress(Exception):
            needs = self.notes.of(value).needs
            if frame is not None:
                for need in needs:
                    need(frame)
                frame.lazy().select(value).collect_schema()
            return True
        return False

    def _by_person(self, function: Any, name: str, groups: Member, arguments: Any, keywords: Keywords) -> Any:
        """A method of rows that are grouped by the person key."""
        notes, rest = self.notes, [arguments, keywords]
        require(name in listed.ALL and name != "filter" and not notes.lengths(rest), "It is not listed")
        found = function(*self._given(arguments, name, own=True), **self._given(keywords, name, own=True))
        if name in ("rolling", "expanding", "ewm"):
            return replace(groups, real=found)
        require(has_rows(found) and not notes.of(rest).parts, "Another part's figure")
        note, is_renumbered = notes.of(groups), any(map(notes.is_key, getattr(found, "columns", ())))
        return notes.put(found, replace(note, numbering=None) if is_renumbered else note)

    def _by_group(self, groups: Member, how: Any) -> Any:
        """`transform` of one column, if every group's figures pass. A mean needs the whole column as it was
        loaded: beside the table's own group means, it would otherwise give what code changed or left out."""
        notes, note, column = self.notes, self.notes.of(groups), groups.real.transform(lambda same: same)
        require(column.ndim == 1 and note.level == PERSONAL, "It is not listed")
        is_loaded = any(is_unchanged(column, column.name, "", whole) for whole in self.wholes.values())
        returned: list[Note] = []
        figure = (lambda part: self.attribute(part, how)()) if isinstance(how, str) else how
        function = self._given(figure, returned=returned)

        def of_group(part: Any) -> Any:
            outer, self._summed = self._summed, part if is_loaded else UNKNOWN
            try:
                found = function(notes.put(part, note))
            finally:
                self._summed = outer
            require(not returned or returned.pop().parts <= {len(part)}, "Another part's figure")
            return found

        return notes.put(groups.real.transform(of_group), note)

    def _method(self, function: Any, name: str, owner: Any, arguments: Any, keywords: Keywords) -> Any:
        """Of a frame, a column or a polars expression, or a library's function."""
        notes, is_ufunc = self.notes, isinstance(function, np.ufunc)
        subject, *rest = [*([] if owner is None else [owner]), *arguments, *keywords.values()] or [None]
        run, note = partial(self._by_row, function, owner, arguments, keywords), notes.of(subject)
        if name in ("groupby", "group_by"):
            by = [getattr(each, "name", each) for each in leaves(arguments or keywords["by"])]
            keys = filter(notes.is_key, getattr(owner, "columns", ()))
            is_pooled = not (any(map(notes.is_key, by)) and all(key in by for key in keys))
            require(not any(map(callable, leaves([arguments, keywords]))), "It would get each row's label")
            return Member(self._call, "groupby", owner, function(*arguments, **keywords), is_pooled)
        if name in ("tolist", "to_list") and note.level and not is_table(owner):
            return owner
        if name == "value_counts" and not rest and notes.is_key(owner):
            return notes.put(function(), Note(PERSONAL))
        if class_of(owner).endswith(".StandardScaler") and name in ("fit", "fit_transform", "transform"):
            # It is fitted afresh each time, so that it never holds one table's figures for another.
            self._figure(len, "std", arguments[0], arguments, {})
            return owner if name == "fit" else self._by_row(type(owner)().fit_transform, None, arguments, {})
        require(name in listed.ALL or (is_ufunc and not function.signature), "It is not listed")
        is_public = not notes.of(subject, rest).level and (subject is not None or name in listed.BY_ROW)
        if is_public and name in listed.ALL:
            return run(name=name)
        if is_expression(subject) and name not in listed.BY_ROW and not is_ufunc:

            def need(frame: Any) -> None:
                self._figure(len, name, frame.lazy().select(subject).collect(), arguments, {}, frame)

            return notes.put(run(), replace(note, needs=(*notes.of(subject, rest).needs, need)))
        is_across = keywords.get("axis") in (1, "columns")
        if name in listed.POOLING and not is_across:
            return self._figure(function, name, subject, arguments, keywords)
        if name == "over":
            require(any(map(notes.is_key, leaves(arguments))), "A window of several people")
            return notes.put(run(), replace(note, needs=()))
        require(self._allows(name, subject, rest, keywords), "With these arguments it mixes people")
        if name in ("cut", "qcut") and keywords.get("labels") is None:  # noqa: SIM102
            if name == "qcut" or np.ndim(keywords.get("bins", rest[0])) != 1:
                # Bands of equal width or size are named after the extremes, so only their numbers are kept.
                bands = self._by_row(function, owner, arguments, keywords | {"labels": False})
                return notes.put(bands.astype("category"), notes.of(bands))
        return run(name=name, aligns=owner is not None or name == "concat", own=is_across)

    def _allows(self, name: str, subject: Any, rest: list[Any], keywords: Keywords) -> bool:
        """For the listed calls that keep to each row only with some arguments."""
        note, is_key = self.notes.of, self.notes.is_key
        match name:
            case "apply" | "transform":
                return isinstance(rest[0], FunctionType | Member)
            case "map" if has_rows(rest[0]) and note(rest[0]).level == PERSONAL:
                return is_key(subject) and is_key(rest[0].index)
            case "cut" | "qcut" | "digitize":
                return not note(rest).level
            case "replace" | "replace_strict" | "rename" | "map" | "fill_null":
                return note(rest).level < PERSONAL or all(map(is_expression, rest))
            case "set_index":
                return note(subject).level < PERSONAL or any(map(is_key, leaves(rest[0])))
            case "pivot" | "pivot_table":
                return any(map(is_key, leaves(keywords["index"])))
            case "unstack":
                return not rest and any(map(is_key, subject.index.names[:-1]))
            case "melt" | "unpivot":
                # The names become labels, and `get_dummies` may have made them of anyone's values.
                return all(map(self._terms.is_spelt, self.each(subject)))
            case "concat" if keywords.get("axis") in (1, "columns") or keywords.get("how") == "horizontal":
                return self.notes.line_up(subject, by_label=is_pandas(subject[0]))
            case "merge" | "join" if min(note(subject).level, note(rest[0]).level) == PERSONAL:
                left = keywords.get("left_on", keywords.get("on"))
                if left is None and len(rest) - len(keywords) == 1 and keywords.get("how") != "cross":
                    if name == "join":
                        return self.notes.line_up([subject, rest[0]], by_label=True)
                    return any(is_key(each) for each in self.each(subject) if each in self.each(rest[0]))
                pairs = zip(leaves(left), leaves(keywords.get("right_on", left)), strict=True)
                return any(all(map(is_key, pair)) for pair in pairs)
        return True

    def _by_row(
        self,
        function: Any,
        owner: Any,
        arguments: Any,
        keywords: Keywords,
        *,
        name: str = "",
        aligns: bool = False,
        own: bool = False,
    ) -> Any:
        """Unless it is listed as reshaping, no row may stretch over others, and each must give one."""
        notes, operands, returned = self.notes, [owner, *arguments, *keywords.values()], list[Note]()
        note, lengths, reshapes = notes.of(operands), notes.lengths(operands), name in listed.RESHAPING
        columns = [each for each in leaves(operands) if has_rows(each)]
        by_label = aligns and all(map(is_pandas, columns))
        if not (reshapes or (name == "map" and by_label)):
            is_aligned = by_label and len({tuple(each.index.names) for each in columns}) == 1
            require(len(lengths) <= 1 or is_aligned, "Rows stretch")
            require(notes.line_up(operands, by_label=by_label), "Other people's rows")
        for need in note.needs if is_table(owner) and name != "filter" else ():
            need(owner)
        given = partial(self._given, name=name, own=own, returned=returned)
        found = function(*given(arguments), **given(keywords))
        found = owner if keywords.get("inplace") else found
        parts = note.parts.union(*(each.parts for each in returned))
        note = replace(note, level=max(each.level for each in (note, *returned)), parts=parts)
        if is_expression(found):
            require(not lengths, "A column inside an expression")
        elif note.level:
            require(lengths and has_rows(found), "One value")
            require(reshapes or parts <= lengths, "Another part's figure")
            require(reshapes or len(lengths) > 1 or lengths == {length(found)}, "Rows were lost")
            is_outer = isinstance(found, np.ndarray) and found.size > sum(map(np.size, columns))
            require(not is_outer, "numpy paired every row with every other")
            numbering = note.numbering if _keeps_labels(name, keywords, found, note) else None
            note = Note(note.level, note.home, numbering=numbering, index=note.index)
        return notes.put(found, note)

    def _given(self, value: Any, name: str = "", own: bool = False, returned: Any = None) -> Any:
        """As a library gets it. With `own`, it will call a function with one person's rows at a time.
        The notes of what a function gives are added to `returned`, without which it must be public."""
        if type(value) in (list, tuple):
            return type(value)(self._given(each, name, own, returned) for each in value)
        if type(value) is dict:
            return {key: self._given(each, name, own, returned) for key, each in value.items()}
        if not isinstance(value, FunctionType | Member):
            return value
        is_type = isinstance(value, Member) and listed.TYPES.fullmatch(value.name)
        if is_type and name not in ("apply", "transform"):
            return pkgutil.resolve_name(is_type[0])
        notes = self.notes

        def callback(*arguments: Any) -> Any:
            if not self._callbacks:
                self._next_row()
            for each in arguments if own else ():
                notes.put(each, Note())
            self._callbacks += 1
            try:
                found = value(*arguments)
            finally:
                self._callbacks -= 1
            if not notes.is_plain(found) and ((note := notes.of(found)).level or note.parts):
                is_own = notes.of(arguments).level and notes.line_up([arguments, found], by_label=False)
                require(returned is not None and (is_own or not note.level), "Other people's rows")
                returned.append(note)
            return found

        return callback

    def _figure(
        self, function: Any, name: str, subject: Any, arguments: Any, keywords: Keywords, frame: Any = None
    ) -> Any:
        """A mean, spread or quantile, if the checks would release it."""
        notes, rest = self.notes, [each for each in (*arguments, *keywords.values()) if each is not subject]
        require(name in listed.FIGURES and not notes.of(rest).level and has_rows(subject), "It is not listed")
        require(name not in listed.SUMS or self._summed is None or subject is self._summed, "It was edited")
        tail, k = 0.5, self._terms.k()
        if name in listed.QUANTILES:
            shares = np.ravel(keywords.get("q", rest[0] if rest else 0.5)) / listed.QUANTILES[name]
            tail = float(np.minimum(shares, 1 - shares).min())
        people = self._people(subject, notes.of(subject if frame is None else frame).home)
        wholes = () if subject is self._summed else self.wholes.values()

        def passes(values: Any) -> bool:
            edits = (edits_few(values, each, notes.key_of(each), k) for each in wholes)
            return is_releasable(values, name, people, k, tail) and not (name in listed.SUMS and any(edits))

        if is_table(subject) and is_pandas(subject) and id(getattr(function, "__self__", 0)) == id(subject):
            function = getattr(subject.loc[:, [passes(each) for _, each in subject.items()]], name)
        else:
            require(passes(np.zeros(len(subject)) if name == "len" else subject), "It would be held back")
        if name == "zscore":
            return self._by_row(function, None, arguments, keywords)
        found = len(subject) if function is len else function(*arguments, **keywords)
        parts = notes.of(rest).parts | ({len(subject)} - set(map(len, self.wholes.values())))
        return notes.put(np.int64(found) if type(found) is int else found, Note(parts=parts))

    def _people(self, subject: Any, home: Any) -> Any:
        """The person key of each row, if there is one."""
        home = home.collect() if is_lazy(home) else home
        if not (key := self.notes.key_of(home)):
            return None
        people = home.index.to_frame()[key] if is_pandas(home) and key in home.index.names else home[key]
        if is_pandas(subject) and is_pandas(home) and not subject.index.equals(home.index):
            people = people.loc[subject.index]
        require(len(people) == len(subject), "Its people are not known")
        return people


def _keeps_labels(name: str, keywords: Keywords, found: Any, first: Note) -> bool:
    """Whether each label of the result means the row that it did in the first operand."""
    if name in listed.RESHAPING:
        keeps = name in listed.KEEPING_LABELS or keywords.get("axis") in (1, "columns")
        return keeps and is_pandas(found) and not keywords.get("ignore_index")
    # An operator, which has no name, joins its operands' labels.
    return not is_pandas(found) or not name or "level" in keywords or is_same_index(found.index, first.index)
