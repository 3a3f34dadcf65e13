"""The operations that keep each person's values to that person's rows. Nothing else is carried out.

Whatever is not listed gives UNKNOWN, or a frame as it was. So a plain number, text or list is always one that
the code spelt out, or a figure that would pass the checks, except while a function has one person's values.
"""

# ruff: noqa: SIM905
from __future__ import annotations

import operator
import pkgutil
import re
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from .disclosure.computed import bears, edits_few
from .frames import is_frame, kinds, shared

PUBLIC, LOOKUP, PERSONAL = range(3)

# As methods, and as functions of numpy, pandas and polars. Each must give as many rows as it got.
_BY_ROW = frozenset(
    """Categorical DataFrame Series abs add add_prefix add_suffix alias apply array asarray assign astype
    between cast ceil clip clone coalesce col collect combine_first concat_str convert_dtypes copy cut
    digitize div divide eq eval exclude exp fill_nan fill_null fillna floor floordiv from_pandas ge
    get_dummies gt infer_objects is_between is_in is_nan is_not_nan is_not_null is_null isclose isna isnull
    lazy le lit log log10 log1p lt map map_elements mask max_horizontal mean_horizontal min_horizontal mod
    mul multiply nan_to_num ne notna notnull otherwise over pow qcut radd rank rename rename_axis replace
    replace_strict reset_index round rsub select select_dtypes set_axis set_index sqrt sub subtract
    sum_horizontal then to_datetime to_dummies to_frame to_numeric to_numpy to_pandas to_timedelta transform
    truediv when where with_columns""".split()
)
# These choose, order or reshape whole rows.
_ROWS = frozenset(
    """concat drop drop_duplicates drop_nulls dropna duplicated explode filter head isin join melt merge
    nlargest nsmallest pivot pivot_table query sort sort_index sort_values tail unique unpivot
    unstack""".split()
)
# After `.str`, `.dt`, `.cat` or polars' `.name`.
_OF_VALUES = frozenset(
    """add_categories capitalize casefold cat codes contains count date day day_name day_of_week dayofweek
    day_of_year dayofyear days ends_with endswith extract findall floor fullmatch get hour isdigit isnumeric
    isocalendar len len_chars lower lstrip match minute month month_name normalize pad prefix quarter
    removeprefix removesuffix rename_categories replace replace_all rstrip seconds slice split starts_with
    startswith strftime strip strip_chars strptime suffix title to_date to_datetime to_lowercase to_period
    to_timestamp to_uppercase total_days total_seconds truncate tz_convert tz_localize upper weekday year
    zfill""".split()
)
_SUMS = frozenset("mean nanmean nanstd std sum var zscore fit fit_transform".split())
_QUANTILES = {"quantile": 1, "nanquantile": 1, "percentile": 100, "nanpercentile": 100}
_FIGURES = _SUMS | {*_QUANTILES, "median", "nanmedian", "mode", "count", "len"}
# Only along a row, within one person's rows, or of what is public.
_POOLING = _FIGURES | frozenset(
    """agg aggregate all any bfill cum_sum cumcount cummax cummin cumsum diff ewm expanding ffill first get
    idxmax idxmin item items last max min n_unique nth nunique pct_change prod rolling shift size to_dict
    to_list tolist""".split()
)
_KEYWORDS = frozenset(
    """aggfunc ascending as_index axis bins by categories columns case copy days dayfirst ddof decimals
    default deep descending downcast drop drop_first dtype duplicates errors exclude expand fill_value
    format how id_vars ignore_index include include_groups include_lowest index inplace inclusive keep
    labels left_on level lower lower_bound min_count min_periods n na na_action name nan numeric_only
    observed on ordered other pct prefix q regex return_dtype right right_on sep skipna sort strict subset
    suffix suffixes to_replace unit upper upper_bound utc validate value value_name value_vars values
    var_name variable_name window""".split()
)
_NAME_COLUMNS = ("agg", "assign", "select", "with_columns")
_TYPES = re.compile(
    r"builtins\.(?:bool|float|int|object|str)|numpy\.(?:number|(?:float|u?int)\d+)"
    r"|polars\.(?:Boolean|Categorical|Date|Datetime|String|Utf8|(?:Float|U?Int)\d+)"
)
_CONSTANTS = re.compile(r"(?:numpy|math)\.(?:e|inf|nan|pi)|pandas\.(?:NA|NaT)|re\.[A-Z]+")
_OF_PUBLIC_VALUES = re.compile(
    r"builtins\.(?:abs|all|any|dict|enumerate|isinstance|len|list|max|min|range|round|set|sorted|sum|tuple|zip)"
    r"|(?:math|re|builtins\.str)\.\w+|datetime\.(?:date|datetime|timedelta)(?:\.\w+)?|pathlib\.Path"
    r"|pandas\.(?:DateOffset|Timedelta|Timestamp)(?:\.(?:now|today))?|numpy\.(?:arange|linspace|timedelta64)"
    r"|polars\.date|sklearn\.preprocessing\.StandardScaler|pandas\.api\.types\.is_\w+"
)
_PLAIN = re.compile(
    r"(?:builtins\.(?:str|int|float|list|dict|set|tuple)|datetime\.\w+|re\.\w+|pandas\S*\.Time(?:stamp|delta))"
)
# A formula of pandas' with no call, attribute, subscript or variable.
_NO_FORMULA = re.compile(r"@|\.\s*[^\d\s]|(?<!\band)(?<!\bor)(?<!\bin)(?<!\bnot)(?<=[\w`)])\s*[(\[]")
_SCALARS = frozenset({str, int, float, bool, type(None), np.float64, np.int64, np.bool_})


class Unknown:
    """Stands for any value that was not computed. Called, it is taken to hand back the frame that it got."""

    def __call__(self, *arguments: Any, **_: Any) -> Any:
        return _as_it_was(*arguments)

    def __bool__(self) -> bool:
        raise ValueError


UNKNOWN = Unknown()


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
    k: Callable[[], int]


@dataclass(frozen=True, eq=False)
class Note:
    """What is known of a value."""

    level: int = PUBLIC
    """A LOOKUP is a table that was loaded, and is not about people."""
    home: Any = None
    """The frame that says whose its rows are."""
    parts: frozenset[int] = frozenset()
    """The sizes of the parts of tables that it is a figure of. It may go into those parts alone."""
    needs: tuple[Callable[[Any], object], ...] = ()
    """Of a polars expression: the checks that the frame it is used on must pass."""


@dataclass(frozen=True, eq=False)
class Member:
    """A module's member or a value's method, by `name`, or an accessor or a grouping, which is `real`."""

    rules: RowWise
    name: str
    owner: Any = None
    real: Any = None

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):
            return self.rules.call(self, arguments, keywords)
        if self.name.endswith(".train_test_split"):
            return [_as_it_was(each) for each in arguments for _ in range(2)]
        return _as_it_was(*(arguments if self.owner is None else [self.owner]))


class RowWise:
    """`load` carries out a function that reads a file or runs a query, and raises for any other."""

    def __init__(self, terms: Terms, load: Callable[[Member, Any, Any], Any]) -> None:
        self._terms, self._load, self.is_key = terms, load, terms.is_key
        self._wholes: dict[tuple[str, ...], Any] = {}
        self._notes: dict[int, tuple[object, Note]] = {}
        self._depth = 0

    def add_whole(self, frame: Any) -> None:
        if is_frame(frame):
            self._wholes[tuple(kinds(frame))] = shared(frame)

    def note(self, *values: Any) -> Note:
        notes = [self._own_note(each) for each in _leaves(values)]
        return Note(
            max((each.level for each in notes), default=PUBLIC),
            next((each.home for each in notes if each.home is not None), None),
            frozenset().union(*(each.parts for each in notes)),
            tuple(need for each in notes for need in each.needs),
        )

    def noted(self, value: Any, note: Note) -> Any:
        key = id(value)
        if _is_expression(value):
            note = replace(note, level=PERSONAL)
        elif type(value) in (list, tuple):
            return type(value)(self.noted(each, note) for each in value) if note.parts else value
        elif not _is_column(value):
            # Python shares its small numbers.
            value = np.int64(value) if note.parts and type(value) is int else value
            if note.parts and value is not None and not isinstance(value, bool | np.bool_):
                self._notes[id(value)] = value, note
            return value
        notes = self._notes
        notes[key] = weakref.ref(value, lambda _: notes.pop(key, None)), note
        return value

    def _own_note(self, value: Any) -> Note:
        _require(value is not UNKNOWN)
        if isinstance(value, Member) and value.owner is not None:
            return self._own_note(value.owner)
        if known := self._notes.get(id(value)):
            note = known[1]
        else:
            note = Note(PERSONAL if _is_column(value) or _is_expression(value) else PUBLIC)
        return replace(note, home=value) if note.level and self.key_of(value) else note

    def key_of(self, frame: Any) -> str:
        if not (is_frame(frame) or _is_lazy(frame)):
            return ""
        index = frame.index.names if _is_pandas(frame) else ()
        names = frame.collect_schema() if _is_lazy(frame) else getattr(frame, "columns", ())
        return next((each for each in (*index, *names) if isinstance(each, str) and self.is_key(each)), "")

    # What the code's own syntax is turned into.

    def name(self, name: str) -> Any:
        return pkgutil.resolve_name(name) if _CONSTANTS.fullmatch(name) else Member(self, name)

    def operate(self, name: str, *operands: Any) -> Any:
        if name == "contains" and _is_table(operands[0]):
            operands = (self.each(operands[0]), operands[1])
        function = {"format": format, "join": lambda *texts: "".join(texts)}.get(name) or getattr(
            operator, name
        )
        if all(type(each) in _SCALARS and id(each) not in self._notes for each in operands):
            return function(*operands)
        return self._by_row(function, None, operands, {}, aligns=True)

    def each(self, value: Any) -> Any:
        """What a loop or an unpacking may take apart."""
        if type(value) in (list, tuple, dict):
            return value
        value = self.attribute(value, "columns") if _is_table(value) else value
        _require(not (note := self.note(value)).level)
        return self.noted(list(value), note)

    def pairs(self, value: Any) -> list[Any]:
        return [self.each(each) for each in self.each(value)]

    def mapping(self, value: Any) -> Any:
        _require(type(value) is dict)
        return value

    def across(self, function: Callable[..., Any], items: Any, unpacks: bool) -> Any:
        """A list that is made of each item in turn. Made of each person's values, it is a column."""
        is_zipped = isinstance(items, Member) and items.name == "zip"
        if not is_zipped and (_is_table(items) or not (_is_column(items) and self.note(items).level)):
            return [function(*self.each(each)) if unpacks else function(each) for each in self.each(items)]

        def column(one: Callable[..., Any], *columns: Any) -> Any:
            return np.array([one(*each) for each in zip(*columns, strict=True)], object)

        _require(is_zipped == unpacks)
        found = self._by_row(column, None, (function, *(items.real if is_zipped else [items])), {})
        with suppress(TypeError, ValueError):
            found = found if isinstance(found[0], str) else self.noted(found.astype(float), self.note(found))
        return found

    def attribute(self, owner: Any, name: str) -> Any:
        _require(owner is not UNKNOWN and name[0] != "_")
        if isinstance(owner, Member):
            if owner.owner is None:
                return self.name(f"{owner.name}.{name}")
            if owner.name == "groupby" and name in getattr(owner.owner, "columns", ()):
                return self.item(owner, name)
            if name in _OF_VALUES and owner.name != "groupby":
                _require(owner.real is not None)
                if not callable(found := getattr(owner.real, name)):
                    return self.noted(found, self.note(owner))
        elif _PLAIN.fullmatch(_class(owner)):
            found = getattr(owner, name)
            if not callable(found):
                return self.noted(found, self.note(owner))
        elif name in ("str", "dt", "cat", "loc", "iloc") or (name == "name" and _is_expression(owner)):
            return Member(self, name, owner, getattr(owner, name))
        elif name == "columns":
            # `get_dummies` and `pivot` name columns after numbers that people have.
            _require(all(self._terms.is_spelt(e) or not re.search(r"\d", e) for e in owner.columns))
            return self.noted(owner.columns.copy(), Note())
        elif name == "dtype":
            return owner.dtype.name
        elif name in ("values", "index"):
            return self.noted(getattr(owner, name)[:], self.note(owner))
        elif name == "shape":
            return (Member(self, "builtins.len")(owner), *owner.shape[1:])
        elif _is_pandas(owner) and not hasattr(type(owner), name) and name in owner:
            return self.item(owner, name)
        return Member(self, name, owner)

    def item(self, owner: Any, index: Any) -> Any:
        if type(owner) in (list, tuple, dict):
            _require(not self.note(index).level)
            return owner[index]
        how, real = (owner.name, owner.real) if isinstance(owner, Member) else ("", owner)
        if how == "groupby":
            _require(not self.note(index).level)
            return replace(owner, real=real[index])
        note = self.note(owner)
        if how == "str" or not (note.level or _is_mask(index)):
            return self._by_row(lambda at: real[at], owner if note.level or note.parts else None, [index], {})
        rows, *columns = index if type(index) is tuple else [index]
        is_column = not (how or columns) and _is_table(owner) and not self.note(rows).level
        is_column = is_column and (_is_pandas(owner) or all(isinstance(each, str) for each in _leaves(rows)))
        _require(is_column or isinstance(rows, slice) or _is_mask(rows))
        _require(not self.note(columns).level and _is_column(found := real[index]))
        return self.noted(found, replace(note, level=max(note.level, self.note(index).level)))

    def store(self, owner: Any, index: Any, value: Any) -> None:
        _require(not self._depth)
        if type(owner) in (list, dict):
            _require(not self.note(index).level)
            owner[index] = value
            return
        frame, real = (owner.owner, owner.real) if isinstance(owner, Member) else (owner, owner)
        _require(_is_pandas(frame))
        note, given = self.note(frame, index, value), self._lengths(value)
        _require(not given or _is_pandas(value) or (_is_column(value) and given == {len(frame)}))
        _require(not note.needs and (not note.level or note.parts <= {len(frame)}))
        real[index] = value
        self.noted(frame, replace(note, home=None if note.home is frame else note.home))

    def store_attribute(self, owner: Any, name: str, value: Any) -> None:
        if name == "columns":
            _require(not self._depth and _is_table(owner))
            owner.columns = self.each(value)
        else:
            _require(name in owner.columns)
            self.store(owner, name, value)

    # Calls.

    def call(self, member: Member, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        owner, (module, _, name) = member.owner, member.name.rpartition(".")
        _require(member.real is None)
        if name in ("df", "fetchdf", "to_df") and _is_table(owner):
            return owner
        if name == "pipe" and is_frame(owner):
            return arguments[0](owner, *arguments[1:], **keywords)
        if type(owner) is list and name == "append":
            _require(not self._depth)
            return owner.append(*arguments)
        if owner is None and module == "builtins" and self.note(arguments).level:
            if name == "zip":
                return Member(self, name, arguments[0], arguments)
            if name == "list" and _is_table(arguments[0]):
                return self.each(*arguments)
            if name == "len":
                return self._figure(len, name, arguments[0], arguments, {})
            return self._by_row({"abs": abs, "round": round}[name], None, arguments, {})
        if owner is None and (_OF_PUBLIC_VALUES.fullmatch(member.name) or _TYPES.fullmatch(member.name)):
            return self._of_public(pkgutil.resolve_name(member.name), None, arguments, keywords)
        if owner is not None and _PLAIN.fullmatch(_class(owner)):
            _require(not (self._depth and type(owner) in (list, dict, set)) or name in ("get", "items"))
            return self._of_public(getattr(owner, name), owner, arguments, keywords)
        if owner is not None:
            function = getattr(owner.real if isinstance(owner, Member) else owner, name)
        elif module in ("numpy", "pandas", "polars", "scipy.stats") and not name.startswith(("read", "scan")):
            function = pkgutil.resolve_name(member.name)
        else:
            return self._load(member, arguments, keywords)
        _require(name in _NAME_COLUMNS or keywords.keys() <= _KEYWORDS)
        _require(not (keywords.get("inplace") and self._depth))
        return self._method(function, name, owner, arguments, keywords)

    def _method(
        self, function: Any, name: str, owner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        how = owner.name if isinstance(owner, Member) else ""
        if name == "assign":
            made = self.noted(shared(owner), self.note(owner))
            for column, value in keywords.items():
                with suppress(Exception):
                    self.store(made, column, value(made) if isinstance(value, FunctionType) else value)
            return made
        if name in _NAME_COLUMNS and (how or _is_table(owner)):
            works = partial(self._works, None if how else owner)
            arguments = tuple(
                filter(works, arguments if _is_pandas(owner.owner if how else owner) else _leaves(arguments))
            )
            keywords = {column: value for column, value in keywords.items() if works(value)}
        subject, *rest = [*([] if owner is None else [owner]), *arguments, *keywords.values()] or [None]
        run, note = partial(self._by_row, function, owner, arguments, keywords), self.note(subject)
        is_listed = name in _BY_ROW or name in _ROWS or name in _POOLING
        if how == "groupby":
            _require(is_listed and name != "filter")
            _require(not any(map(self._lengths, rest)))
            found = function(*self.given(arguments, name, own=True), **self.given(keywords, name, own=True))
            if name in ("rolling", "expanding", "ewm"):
                return replace(owner, real=found)
            _require(_is_column(found) and not self.note(rest).parts)
            return self.noted(found, note)
        if how:
            _require(name in _OF_VALUES and how in ("str", "dt", "cat", "name"))
            return run(name=name)
        if name in ("groupby", "group_by"):
            by = [getattr(each, "name", each) for each in _leaves(arguments or keywords["by"])]
            others = [each for each in getattr(owner, "columns", ()) if self._names_key(each)]
            _require(any(map(self._names_key, by)) and all(each in by for each in others))
            return Member(self, "groupby", owner, function(*arguments, **keywords))
        if name == "value_counts" and not rest and self._names_key(owner):
            return self.noted(function(), Note(PERSONAL))
        if _class(owner).endswith(".StandardScaler"):
            # It is fitted afresh each time, so that it never holds one table's figures for another.
            _require(name in ("fit", "fit_transform", "transform"))
            self._figure(len, "std", arguments[0], arguments, {})
            scale = type(owner)().fit_transform
            return owner if name == "fit" else self._by_row(scale, None, arguments, {})
        _require(is_listed or (isinstance(function, np.ufunc) and not function.signature))
        if is_listed and not self.note(subject, rest).level and (subject is not None or name in _BY_ROW):
            return run(name=name)
        is_across = keywords.get("axis") in (1, "columns")
        if _is_expression(subject) and name not in _BY_ROW and not isinstance(function, np.ufunc):

            def need(frame: Any) -> None:
                self._figure(len, name, frame.lazy().select(subject).collect(), arguments, {}, frame)

            return self.noted(run(), replace(note, needs=(*self.note(subject, rest).needs, need)))
        if name in _POOLING and not is_across:
            return self._figure(function, name, subject, arguments, keywords)
        if name == "over":
            _require(any(map(self._names_key, _leaves(arguments))))
            return self.noted(run(), replace(note, needs=()))
        _require(self._allows(name, subject, rest, keywords))
        if name in ("cut", "qcut") and keywords.get("labels") is None:
            edges = keywords.get("bins", rest[0])
            if name == "qcut" or np.ndim(edges) != 1:
                # Bands of equal width or size are named after the extremes, so only their numbers are kept.
                bands = self._by_row(function, owner, arguments, keywords | {"labels": False})
                return self.noted(bands.astype("category"), self.note(bands))
        return run(name=name, aligns=owner is not None, own=is_across, reshapes=name in _ROWS)

    def _allows(self, name: str, subject: Any, rest: list[Any], keywords: dict[str, Any]) -> bool:
        """For the listed calls that keep to each row only with some arguments."""
        match name:
            case "apply" | "transform":
                return isinstance(rest[0], FunctionType | Member)
            case "map" if _is_column(rest[0]) and self.note(rest[0]).level == PERSONAL:
                return self._names_key(subject) and self._names_key(rest[0].index)
            case "cut" | "qcut" | "digitize":
                return not self.note(rest).level
            case "replace" | "replace_strict" | "rename" | "map" | "fill_null":
                return self.note(rest).level < PERSONAL or all(map(_is_expression, rest))
            case "eval" | "query":
                return not _NO_FORMULA.search(rest[0])
            case "set_index":
                return self.note(subject).level < PERSONAL or any(map(self._names_key, _leaves(rest[0])))
            case "pivot" | "pivot_table":
                return any(map(self._names_key, _leaves(keywords["index"])))
            case "unstack":
                return not rest and any(map(self._names_key, subject.index.names[:-1]))
            case "melt" | "unpivot":
                # The names become labels, and `get_dummies` may have made them of anyone's values.
                return all(map(self._terms.is_spelt, self.each(subject)))
            case "merge" | "join" if min(self.note(subject).level, self.note(rest[0]).level) == PERSONAL:
                left = keywords.get("left_on", keywords.get("on"))
                if left is None and len(rest) - len(keywords) == 1 and keywords.get("how") != "cross":
                    common = [each for each in self.each(subject) if each in self.each(rest[0])]
                    return name == "join" or any(map(self.is_key, common))
                pairs = zip(_leaves(left), _leaves(keywords.get("right_on", left)), strict=True)
                return any(all(map(self._names_key, pair)) for pair in pairs)
            case "DataFrame" | "Series" | "set_axis" | "Categorical":
                return len(self._lengths(subject, rest)) <= 1
        return True

    def _names_key(self, value: Any) -> bool:
        name = value if isinstance(value, str) or _is_table(value) else getattr(value, "name", None)
        return isinstance(name, str) and self.is_key(name)

    def _works(self, frame: Any, value: Any) -> bool:
        """Whether one of the columns that a call makes can be computed. The others need not fail with it."""
        with suppress(Exception):
            for need in self.note(value).needs:
                _require(frame is None or need(frame) is None)
            if frame is not None:
                frame.lazy().select(value).collect_schema()
            return True
        return False

    def _lengths(self, *values: Any) -> set[int]:
        columns = (each.owner if isinstance(each, Member) else each for each in _leaves(values))
        return {_length(each) for each in columns if _is_column(each) and self.note(each).level}

    def _by_row(
        self,
        function: Any,
        owner: Any,
        arguments: Any,
        keywords: dict[str, Any],
        *,
        name: str = "",
        aligns: bool = False,
        own: bool = False,
        reshapes: bool = False,
    ) -> Any:
        """Unless it `reshapes`, no row may stretch over others, and each must give one."""
        operands, returned = [owner, *arguments, *keywords.values()], list[Note]()
        note, lengths = self.note(operands), self._lengths(operands)
        columns = [each for each in _leaves(operands) if _is_column(each)]
        is_aligned = aligns and all(map(_is_pandas, columns))
        is_aligned = is_aligned and (name == "map" or len({tuple(e.index.names) for e in columns}) == 1)
        _require(len(lengths) <= 1 or reshapes or is_aligned)
        for need in note.needs if _is_table(owner) and name != "filter" else ():
            need(owner)
        given = partial(self.given, name=name, own=own, returned=returned)
        found = function(*given(arguments), **given(keywords))
        found = owner if keywords.get("inplace") else found
        parts = note.parts.union(*(each.parts for each in returned))
        note = replace(note, level=max(each.level for each in (note, *returned)), parts=parts)
        if _is_expression(found):
            _require(not lengths)
        elif note.level:
            _require(_is_column(found) and (reshapes or parts <= lengths))
            _require(reshapes or len(lengths) != 1 or lengths == {_length(found)})
            _require(lengths)
            # numpy pairs every row with every other, given a column and a table.
            _require(not isinstance(found, np.ndarray) or found.size <= sum(map(np.size, columns)))
            note = Note(note.level, None if note.home is found else note.home)
        return self.noted(found, note)

    def _of_public(self, function: Any, owner: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        note = self.note(None if type(owner) in (list, dict, tuple) else owner, arguments, keywords)
        _require(not note.level)
        found = function(*self.given(arguments), **self.given(keywords))
        if type(owner) in (list, dict, tuple):
            return list(found) if "dict_" in type(found).__name__ else found
        return self.noted(list(found) if isinstance(found, Iterator) else found, note)

    def given(self, value: Any, name: str = "", own: bool = False, returned: list[Note] | None = None) -> Any:
        """As a library gets it. With `own`, it will call a function with one person's rows at a time."""
        if type(value) in (list, tuple):
            return type(value)(self.given(each, name, own, returned) for each in value)
        if type(value) is dict:
            return {key: self.given(each, name, own, returned) for key, each in value.items()}
        if not isinstance(value, FunctionType | Member):
            return value
        if isinstance(value, Member) and name not in ("apply", "transform") and _TYPES.fullmatch(value.name):
            return pkgutil.resolve_name(value.name)

        def call(*arguments: Any) -> Any:
            for each in arguments if own else ():
                self.noted(each, Note())
            self._depth += 1
            try:
                found = value(*arguments)
            finally:
                self._depth -= 1
            if type(found) not in _SCALARS or id(found) in self._notes:
                note = self.note(found)
                _require(returned is not None or not (note.level or note.parts))
                _require(not note.level or self.note(arguments).level)
                if returned is not None and (note.level or note.parts):
                    returned.append(note)
            return found

        return call

    def _figure(
        self, function: Any, name: str, subject: Any, arguments: Any, keywords: Any, frame: Any = None
    ) -> Any:
        """A mean, spread or quantile, if the checks would release it."""
        rest = [each for each in (*arguments, *keywords.values()) if each is not subject]
        _require(name in _FIGURES and not self.note(rest).level and _is_column(subject))
        note, tail = self.note(subject if frame is None else frame), 0.5
        if name in _QUANTILES:
            shares = np.ravel(keywords.get("q", rest[0] if rest else 0.5)) / _QUANTILES[name]
            tail = float(np.minimum(shares, 1 - shares).min())
        people: Any = None
        home: Any = note.home.collect() if _is_lazy(note.home) else note.home
        if key := self.key_of(home):
            is_level = _is_pandas(home) and key in home.index.names
            people = home.index.to_frame()[key] if is_level else home[key]
            if _is_pandas(subject) and _is_pandas(home) and not subject.index.equals(home.index):
                people = people.loc[subject.index]
            _require(len(people) == len(subject))
        k, is_sum = self._terms.k(), name in _SUMS

        def passes(values: Any) -> bool:
            if not bears(values, people=people, k=k, tail=tail, is_sum=is_sum, is_mode=name == "mode"):
                return False
            wholes = self._wholes.values() if is_sum else ()
            return not any(edits_few(values, each, self.key_of(each), k) for each in wholes)

        if name == "len":
            _require(passes(np.zeros(len(subject))))
        elif _is_table(subject) and _is_pandas(subject) and getattr(function, "__self__", None) is subject:
            table: Any = subject
            function = getattr(table.loc[:, [passes(each) for _, each in table.items()]], name)
        else:
            _require(passes(subject))
        if function is len:
            found = len(subject)
        elif name == "zscore":
            return self._by_row(function, None, arguments, keywords)
        else:
            found = function(*arguments, **keywords)
        parts = self.note(rest).parts | ({len(subject)} - set(map(len, self._wholes.values())))
        return self.noted(np.int64(found) if type(found) is int else found, Note(parts=parts))


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _as_it_was(*values: Any) -> Any:
    """A guess at what a call gave, which is right for the columns that it left alone."""
    return next((shared(each) for each in values if _is_table(each)), UNKNOWN)


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, set, dict):
        for each in (*value, *value.values()) if type(value) is dict else value:
            yield from _leaves(each)
    else:
        yield value


def _class(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _is_column(value: object) -> bool:
    """Or several. It has rows."""
    if type(value) in _SCALARS:
        return False
    is_array = _class(value).startswith(("numpy", "pandas")) and np.ndim(value) > 0  # type: ignore[arg-type]
    return is_array or is_frame(value) or _is_lazy(value)


def _is_table(value: object) -> bool:
    return _is_lazy(value) or (type(value).__name__ == "DataFrame" and is_frame(value))


def _is_lazy(value: object) -> bool:
    return type(value).__name__ == "LazyFrame"


def _is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc")


def _is_expression(value: object) -> bool:
    return type(value).__module__.startswith(("polars.expr", "polars.selectors"))


def _is_mask(value: Any) -> bool:
    return _is_column(value) and str(getattr(value, "dtype", "")).lower().startswith("bool")


def _length(value: Any) -> int:
    return len(value.collect() if _is_lazy(value) else value)
