"""The ledger as every kernel of a project shares it: a folder with files for each addition.

A file is one zstd frame: a line of JSON that lists its entries, and then their sketches. It is written whole,
once. Its name says which column it is about and how many sets it adds, so that a kernel reads only those that
a query needs.
"""

from __future__ import annotations

import io
import json
import math
import os
import re
import secrets
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from ...core.errors import ToolError
from ...system.files import write_atomically
from .edits import Values
from .ledger import ANY_COLUMN, Entry, Ledger, Role, Topic
from .person_sets import MOST_COMBINATIONS, PersonSet, Population

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

if TYPE_CHECKING:
    from ..store import Store

VERSION = 2
MOST_SETS = 250_000
_LOCK_SECONDS = 30
_MADE = "made"
_NAME = re.compile(r"\.(\w+)\.(\d+)\.zst$")
_OPTIONS = zstd.CompressionParameter
_PACKING: dict[int, int] = {_OPTIONS.compression_level: -1, _OPTIONS.checksum_flag: 1}
_FULL = (
    "The Shield's record of this project's figures is full, so it gives only those that it gave before. "
    "Ask the user to delete {}, restart the kernels and start a new conversation."
)


@dataclass
class Loaded:
    """This kernel's copy of the ledger."""

    ledger: Ledger = field(default_factory=Ledger)
    sets: int = 0
    files: set[str] = field(default_factory=set)
    """Those that are in it."""
    saved: set[Entry] = field(default_factory=set)
    """The entries that are in one of those."""


class StoredLedger(Ledger):
    """One query's use of it. Unless it `saves`, what it adds is known to this kernel alone."""

    def __init__(self, loaded: Loaded, store: Store, *, saves: bool) -> None:
        vars(self).update(vars(loaded.ledger))
        self._loaded, self._store, self._saves = loaded, store, saves
        self._new: dict[str, dict[Entry, None]] = defaultdict(dict)
        self._is_held = self._is_full = False

    def _enter(self, topic: Topic, new: PersonSet, role: Role) -> Entry:
        if self._is_full:
            raise ToolError(_FULL.format(self._store.ledger))
        self._loaded.sets += _size(role)
        return super()._enter(topic, new, role)

    def add(self, topic: Topic, new: PersonSet, role: Role = "released") -> Entry | None:
        if (entry := super().add(topic, new, role)) and self._saves and entry not in self._loaded.saved:
            self._new[_tag(topic[0])][entry] = None
        return entry

    @contextmanager
    def held(self, names: Collection[str] = ()) -> Iterator[None]:
        """Raises ToolError unless what was released is read first, and all that is added is saved."""
        if self._is_held:
            self._read(names)
            yield
            return
        folder = self._store.ledger
        with super().held(), ExitStack() as stack:
            if self._saves:
                with _saving(folder):
                    for each in (folder.parent.parent, folder.parent, folder):
                        each.mkdir(mode=0o700, parents=True, exist_ok=True)
                    stack.enter_context(FileLock(f"{folder}.lock", timeout=_LOCK_SECONDS))
            self._read(names)
            self._is_held = True
            try:
                yield
            finally:
                self._is_held = False
            while self._new:
                self._write(folder, *self._new.popitem())

    def _write(self, folder: Path, tag: str, entries: Collection[Entry]) -> None:
        size = sum(_size(entry.role) for entry in entries)
        path = folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.{tag}.{size}.zst"
        with _saving(folder):
            write_atomically(path, _packed(entries), private=True)
        self._loaded.files.add(str(path))
        self._loaded.saved.update(entries)

    def _read(self, names: Collection[str]) -> None:
        loaded, paths = self._loaded, set[str]()
        for folder in map(str, self._store.ledgers()):
            with _reading(folder):
                listed = os.listdir(folder) if os.path.lexists(folder) else ()
            paths.update(f"{folder}{os.sep}{name}" for name in listed if name.endswith(".zst"))
        if not loaded.files <= paths:
            # Files were deleted, or this is another project, so an entry may have to be saved again.
            loaded.files.clear()
            loaded.saved.clear()
        tags, unread, self._is_full = set(map(_tag, names)), 0, False
        for path in sorted(paths - loaded.files, key=os.path.basename):
            # A column that code made is compared with all others. A name with no tag may be of any.
            named = _NAME.search(path)
            if named and named[1] not in tags and _MADE not in (named[1], *tags):
                unread += int(named[2])
                continue
            with _reading(path):
                entries = list(_unpacked(Path(path).read_bytes()))
            loaded.saved.update(self._find(*each) or self._enter(*each) for each in entries)
            loaded.files.add(path)
        self._is_full = unread + loaded.sets >= MOST_SETS


def _tag(name: str) -> str:
    return _MADE if name.startswith(ANY_COLUMN) else f"{zlib.crc32(name.encode()):08x}"


def _size(role: Role) -> int:
    return MOST_COMBINATIONS if role == "combined" else 1


def _packed(entries: Collection[Entry]) -> bytes:
    """Most entries share their population and sketches with others, so they list them by number."""
    populations: dict[Population, int] = {}
    arrays: dict[int, tuple[int, Any]] = {}
    listed = []
    for entry in entries:
        each, values = entry.people, entry.people.values
        parts = [each.people, each.rows, *((values.sums, values.histogram) if values else ())]
        places = [arrays.setdefault(id(part), (len(arrays), part))[0] for part in parts]
        population = populations.setdefault(each.population, len(populations))
        listed.append([*entry.topic, entry.role, population, each.labels, values and values.size, *places])
    forms = [(part.dtype.str, part.shape) for _, part in arrays.values()]
    header = json.dumps([VERSION, list(map(vars, populations)), forms, listed], default=sorted).encode()
    return zstd.compress(b"".join([header, b"\n", *(part for _, part in arrays.values())]), options=_PACKING)


def _unpacked(data: bytes) -> Iterator[tuple[Topic, PersonSet, Role]]:
    file = io.BytesIO(zstd.decompress(data))
    version, fields, forms, listed = json.loads(file.readline())
    if version != VERSION:
        raise ValueError
    populations = [Population(**each | {"columns": frozenset(each["columns"])}) for each in fields]
    arrays = [np.frombuffer(file.read(8 * math.prod(shape)), kind).reshape(shape) for kind, shape in forms]
    for name, part, role, at, labels, size, *places in listed:
        people, rows, *values = (arrays[place] for place in places)
        own = Values(values[0], values[1], size) if values else None
        yield (name, part), PersonSet(populations[at], people, rows, own, labels), role


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, zstd.ZstdError, ValueError, LookupError, TypeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or from another version"
        raise ToolError(
            f"The Shield gives no figures, because {path}, which records earlier ones, cannot be read: "
            f"{cause}. Ask the user to restore it, or else to delete it and start a new conversation."
        ) from None


@contextmanager
def _saving(folder: Path) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise ToolError("Another kernel is checking this project's figures. Ask again shortly.") from None
    except OSError as error:
        raise ToolError(
            f"The Shield gives no figures, because it cannot record them in {folder}: {error.strerror}. Ask "
            'the user to make that folder writable, or to set `"sessionStorage": "none"`.'
        ) from None
