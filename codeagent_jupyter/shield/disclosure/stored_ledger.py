"""The ledger as every kernel of a project shares it: a folder with files for each addition.

A file is gzipped JSON, with a line for each call of `add`. It is written whole, once. Its name says which
column it is about and how many sets it adds, so that a kernel reads only those that a query needs.
"""

from __future__ import annotations

import gzip
import json
import os
import re
import secrets
import time
import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

from ...core.errors import ToolError
from ...system.files import write_atomically
from .edits import Values
from .ledger import ANY_COLUMN, BUCKETS, MOST_COMBINATIONS, Ledger, PersonSet, Population, Role, Topic

if TYPE_CHECKING:
    from ..store import Store

VERSION = 1
MOST_SETS = 250_000
_LOCK_SECONDS = 30
_MADE = "made"
_NAME = re.compile(r"\.(\w+)\.(\d+)\.gz$")
_FULL = (
    "The Shield's record of this project's figures is full, so it gives only those that it gave before. "
    "Ask the user to delete {}, restart the kernels and start a new conversation."
)


@dataclass
class Loaded:
    """This kernel's copy of the ledger."""

    ledger: Ledger = field(default_factory=Ledger)
    files: dict[str, int] = field(default_factory=dict)
    """Those that are in it, with their numbers of sets."""
    lines: set[int] = field(default_factory=set)
    """The hashes of their lines."""
    unsaved: dict[int, int] = field(default_factory=dict)
    """The hashes of the lines that are in no file, with their numbers of sets."""


class StoredLedger(Ledger):
    """One query's use of it. Unless it `saves`, what it adds is known to this kernel alone."""

    def __init__(self, loaded: Loaded, store: Store, *, saves: bool) -> None:
        vars(self).update(vars(loaded.ledger))
        self._loaded, self._store, self._saves = loaded, store, saves
        self._new: dict[str, dict[int, bytes]] = defaultdict(dict)
        self._is_held = self._is_full = False

    def add(self, topic: Topic, new: PersonSet, role: Role = "released") -> None:
        loaded, digest = self._loaded, _digest(role, topic, new)
        if not new.row_count or digest in loaded.lines:
            return
        if self._is_full and digest not in loaded.unsaved:
            raise ToolError(_FULL.format(self._store.ledger))
        super().add(topic, new, role)
        loaded.unsaved[digest] = _size(role)
        if self._saves:
            self._new[_tag(topic[0])][digest] = _line(role, topic, new)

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

    def _write(self, folder: Path, tag: str, lines: dict[int, bytes]) -> None:
        loaded = self._loaded
        size = sum(loaded.unsaved.get(digest, 0) for digest in lines)
        path = folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.{tag}.{size}.gz"
        with _saving(folder):
            write_atomically(path, gzip.compress(b"\n".join(lines.values()), 1), private=True)
        loaded.files[str(path)] = size
        loaded.lines.update(lines)
        for digest in lines:
            loaded.unsaved.pop(digest, None)

    def _read(self, names: Collection[str]) -> None:
        loaded, paths = self._loaded, set[str]()
        for folder in map(str, self._store.ledgers()):
            with _reading(folder):
                listed = os.listdir(folder) if os.path.lexists(folder) else ()
            paths.update(f"{folder}{os.sep}{name}" for name in listed if name.endswith(".gz"))
        if not loaded.files.keys() <= paths:
            # Files were deleted, or this is another project, so a line may have to be saved again.
            loaded.files.clear()
            loaded.lines.clear()
        tags, unread = set(map(_tag, names)), 0
        for path in sorted(paths - loaded.files.keys(), key=os.path.basename):
            # A column that code made is compared with all others. A name with no tag may be of any.
            named = _NAME.search(path)
            if named and named[1] not in tags and _MADE not in (named[1], *tags):
                unread += int(named[2])
                continue
            with _reading(path):
                entries = list(map(_parse, gzip.decompress(Path(path).read_bytes()).split(b"\n")))
            for role, topic, new in entries:
                loaded.ledger.add(topic, new, role)
                loaded.lines.add(_digest(role, topic, new))
            loaded.files[path] = sum(_size(role) for role, _, _ in entries)
        self._is_full = unread + sum(loaded.files.values()) + sum(loaded.unsaved.values()) >= MOST_SETS


def _tag(name: str) -> str:
    return _MADE if name.startswith(ANY_COLUMN) else f"{zlib.crc32(name.encode()):08x}"


def _size(role: Role) -> int:
    return MOST_COMBINATIONS if role == "combined" else 1


def _digest(role: Role, topic: Topic, new: PersonSet) -> int:
    """An engine adds up in any order, so the last 20 bits of a sum do not count."""
    values = ((new.values.sums.view(np.int64) + 2**19) >> 20, new.values.histogram) if new.values else ()
    return hash((role, topic, new.population, new.identity, *(each.tobytes() for each in values)))


def _line(role: Role, topic: Topic, new: PersonSet) -> bytes:
    population = vars(new.population) | {"origins": sorted(new.population.origins)}
    values = (new.values.sums.view(np.int64), new.values.histogram) if new.values else ()
    numbers = b64encode(np.vstack([new.people, new.rows, *values]).astype("<i8").tobytes()).decode()
    return json.dumps([VERSION, role, topic, population, numbers]).encode()


def _parse(line: bytes) -> tuple[Role, Topic, PersonSet]:
    version, role, (name, part), fields, numbers = json.loads(line)
    if version != VERSION:
        raise ValueError
    table = np.frombuffer(b64decode(numbers), "<i8").astype(np.int64).reshape(-1, BUCKETS)
    population = Population(**fields | {"origins": frozenset(fields["origins"])})
    values = Values(table[6].view(np.float64).copy(), table[7].copy()) if len(table) > 6 else None
    return role, (name, part), PersonSet(population, table[:3], table[3:6], values)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or from a later version"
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
