"""The texts that a namespace holds, each with its name, found without running any of the user's code."""

from __future__ import annotations

import re
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, islice
from operator import not_
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from .inspection import ancestors, attributes, first_labels, members

# How far a look goes: variables at each end, levels, a dict's entries, a list's items, and values in all.
_ENDS, _DEPTH, _ENTRIES, _ITEMS, _VALUES = 500, 5, 200, 10, 5_000
_LONGEST = 20_000
# Of a frame: its first columns, and the rows at each end, which are all that printing it shows.
_COLUMNS, _ROWS = 1_000, 30

# By id, since hashing a class calls its metaclass.
_NO_TEXT = frozenset(map(id, (int, float, bool, complex, type(None), FunctionType, set, range)))
_NO_SETTINGS = frozenset({"numpy", "pandas", "polars", "matplotlib", "torch", "IPython", "codeagent_jupyter"})
_FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}
_SERIES = ("pandas", "polars")
_NO_TEXT_KINDS = "biufcmM"
_KEY = re.compile(r"[\w.-]{1,64}")
_VALUE = re.compile(r"(?i)(?:\w+_)?(?:val|value)s?")
_IPYTHONS = re.compile(r"In|Out|_+|_[iod]h|_i+|_i?\d+|__\w+__")
_LIKE_A_SETTING = re.compile(r"pass|pw|secret|token|key|auth|cred|conf|cfg|env|url|uri|dsn|conn|密")


class NamespaceTexts:
    """For finding credentials. The work of a look is bounded, and any thread may take one."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._seen: set[int] = set()
        self._seen_columns: set[int] = set()
        self._cells = 0
        self._chosen: tuple[object, list[str]] = (None, [])

    def new_cells(self) -> list[str]:
        """The cells that have run since the last look, and then the words of the last error."""
        history = dict.get(self._namespace, "_ih")
        if type(history) is not list:
            return []
        # `%reset` empties the history.
        start, self._cells = self._cells if self._cells <= len(history) else 0, len(history)
        texts = history[start:]
        if texts and issubclass(type(error := vars(sys).get("last_value")), BaseException):
            texts += vars(BaseException)["args"].__get__(error)
        return [text for text in texts if type(text) is str]

    def new_values(self, names: Collection[str] = ()) -> Iterator[tuple[str, str]]:
        """Those that the last look did not see, and all with one of these `names`."""
        before, self._seen = self._seen, set()
        for pair in self._values(names):
            if (mark := hash(pair)) not in self._seen:
                self._seen.add(mark)
                if mark not in before or pair[0] in names:
                    yield pair

    def new_columns(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The texts at each end of a frame or Series under a `wanted` name, if the last look saw others."""
        before, self._seen_columns = self._seen_columns, set()
        # Not subclasses, whose methods may be the user's.
        libraries = {id(getattr(sys.modules.get(name), cls, None)): name for name, cls in _FRAMES.items()}
        libraries |= {id(getattr(sys.modules.get(name), "Series", None)): name for name in _SERIES}
        for frame in [value for _, value in self._variables(()) if id(type(value)) in libraries]:
            with suppress(Exception):  # Another thread may be changing it.
                for column in list(_columns(frame, libraries[id(type(frame))], wanted)):
                    self._seen_columns.add(mark := hash(column))
                    if mark not in before:
                        yield column

    def _values(self, names: Collection[str]) -> Iterator[tuple[str, str]]:
        """The shallowest first, so that a large collection cannot crowd them out."""
        waiting = deque((name, value, _DEPTH) for name, value in self._variables(names))
        room, opened = _VALUES, {id(self._namespace)}
        while waiting:
            name, value, depth = waiting.popleft()
            if type(value) is str or (type(value) is bytes and _LIKE_A_SETTING.search(name.lower())):
                if 0 < len(value) <= _LONGEST:
                    yield name, value if isinstance(value, str) else value.decode(errors="replace")
            elif depth and id(value) not in opened and (room > 0 or _is_named_setting(name, depth)):
                opened.add(id(value))
                with suppress(RuntimeError):  # Another thread has changed it.
                    inside = list(_contents(name, value))
                    room -= len(inside) + 1
                    waiting += (
                        (key if type(key) is str else "", item, depth - 1)
                        for key, item in inside
                        if id(type(item)) not in _NO_TEXT
                    )

    def _variables(self, also: Collection[str]) -> list[tuple[str, Any]]:
        """Newest first. Of very many: the first, the last, and those that are named like a setting."""
        namespace = self._namespace
        if len(namespace) <= 2 * _ENDS:
            names = list(namespace)
        else:
            last = list(islice(reversed(namespace), _ENDS))[::-1]
            if self._chosen[0] != (state := (len(namespace), id(last[-1]), self._cells)):
                self._chosen = (state, _worth_a_look(dict.copy(namespace)))
            names = [*self._chosen[1], *also, *last]
        pairs = ((name, dict.get(namespace, name)) for name in reversed(names) if type(name) is str)
        return [
            pair for pair in pairs if id(type(pair[1])) not in _NO_TEXT and not _IPYTHONS.fullmatch(pair[0])
        ]


def _is_named_setting(name: str, depth: int) -> bool:
    return depth == _DEPTH and _LIKE_A_SETTING.search(name.lower()) is not None


def _worth_a_look(namespace: dict[Any, Any]) -> list[str]:
    holding = map(not_, map(_NO_TEXT.__contains__, map(id, map(type, namespace.values()))))
    names = [name for name in compress(namespace, holding) if type(name) is str]
    named = compress(names, map(_LIKE_A_SETTING.search, map(str.lower, names)))
    return [*names[:_ENDS], *islice(named, _ENDS), *names[-_ENDS:]]


def _contents(name: str, value: Any) -> Iterable[tuple[Any, Any]]:
    """What a value holds, by name, read only through the built-in types' own methods."""
    cls = type(value)
    if issubclass(cls, dict):
        return islice(dict.items(value), _ENTRIES)
    if issubclass(cls, list):
        return ((name, item) for item in islice(list.__iter__(value), _ITEMS))
    if issubclass(cls, tuple):
        return _fields(name, value)
    if issubclass(cls, type):
        return islice(members(value).items(), _ENTRIES) if _package(value) == "__main__" else ()
    if cls is ModuleType:
        return _constants(vars(value))
    return () if _package(cls) in _NO_SETTINGS else _attributes(value)


def _columns(
    frame: Any, library: str, wanted: Callable[[str], bool]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    if type(frame).__name__ == "Series":
        if library == "pandas" and frame.dtype.kind in _NO_TEXT_KINDS:
            return
        frame = frame.to_frame()
    labels = frame.column_names if library == "pyarrow" else frame.columns
    labels = first_labels(labels, _COLUMNS) if library == "pandas" else labels[:_COLUMNS]
    for position, label in enumerate(labels):
        if type(label) is str and wanted(label):
            yield label, tuple(filter(None, _texts(frame, library, position)))
    first = -1 if library == "pandas" and type(frame.index).__name__ != "RangeIndex" else 0
    # An index may hold the keys, or only number the rows.
    for start in {first, 0}:
        names = [""] * -start + labels
        if (place := value_column(names)) is not None:
            keys = _texts(frame, library, start + place - 1)
            if any(keys) and (rows := setting_rows(names[place], keys, wanted)):
                values = _texts(frame, library, start + place)
                yield from ((keys[row], (values[row],)) for row in rows)


def value_column(names: Sequence[object]) -> int | None:
    """Where a table with these headings has its values, if it lists settings. Their keys stand before."""
    if len(names) == 2:
        return 1
    return next((at for at, name in enumerate(names) if at and _is_value(name)), None)


def setting_rows(heading: object, keys: Sequence[object], wanted: Callable[[str], bool]) -> list[int]:
    """The rows with a `wanted` key. One that repeats is a category, unless `heading` says otherwise."""
    found = {
        at: key for at, key in enumerate(keys) if type(key) is str and _KEY.fullmatch(key) and wanted(key)
    }
    counts = Counter(found.values())
    return [at for at, key in found.items() if counts[key] == 1 or _is_value(heading)]


def _is_value(heading: object) -> bool:
    return type(heading) is str and _VALUE.fullmatch(heading) is not None


def _texts(frame: Any, library: str, position: int) -> list[str]:
    """The cells at each end of a column, or at -1 of the index. Those that are not text are empty."""
    if library == "pandas":
        # Private, but `iloc` takes thirty times as long, for every frame before every request.
        quick = getattr(type(frame), "_get_column_array", lambda frame, at: frame.iloc[:, at].array)
        column = frame.index if position < 0 else quick(frame, position)
    else:
        column = frame.column(position) if library == "pyarrow" else frame.to_series(position)
    if library == "pandas" and column.dtype.kind in _NO_TEXT_KINDS:
        return [""] * min(len(column), 2 * _ROWS)
    ends = (column[:_ROWS], column[max(_ROWS, len(column) - _ROWS) :])
    cells = (cell for end in ends for cell in (end.to_pylist() if library == "pyarrow" else end))
    return [cell if type(cell) is str and len(cell) <= _LONGEST else "" for cell in cells]


def _fields(name: str, value: Any) -> Iterable[tuple[Any, Any]]:
    items = list(islice(tuple.__iter__(value), _ITEMS))
    for own in map(members, ancestors(type(value))):
        if type(fields := own.get("_fields")) is tuple:
            return zip(fields, items, strict=False)
    if len(items) == 2 and name.lower().endswith(("auth", "credentials", "creds")):
        return zip(("user", "password"), items, strict=True)
    return ((name, item) for item in items)


def _constants(module: dict[str, Any]) -> Iterable[tuple[Any, Any]]:
    """Those of a module of the user's own, such as `config.py`."""
    file, name = module.get("__file__"), module.get("__name__")
    if type(file) is not str or type(name) is not str:
        return ()
    if "-packages" in file or name.partition(".")[0] in sys.stdlib_module_names:
        return ()
    entries = islice(module.items(), _ENTRIES)
    return ((key, item) for key, item in entries if type(item) is not ModuleType and key[:2] != "__")


def _package(cls: type) -> str:
    module = members(cls).get("__module__")
    return module.partition(".")[0] if type(module) is str else ""


def _attributes(value: object) -> Iterator[tuple[Any, Any]]:
    yield from islice(attributes(value).items(), _ENTRIES)
    for own in map(members, ancestors(type(value))[:-1]):
        for name, slot in own.items() if "__slots__" in own else ():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError, TypeError):
                    yield name, slot.__get__(value)
