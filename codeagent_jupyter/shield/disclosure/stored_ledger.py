"""The ledger as every kernel of a project shares it: a folder with one file for each addition.

A file is gzipped JSON, with a line for each call of `add` or `combine`. It is written whole, once.
"""

from __future__ import annotations

import gzip
import json
import os
import secrets
import time
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

from ...core.errors import ToolError
from ...system.files import write_atomically
from .edits import Values
from .ledger import BUCKETS, Ledger, PersonSet, Population, Topic

if TYPE_CHECKING:
    from ..store import Store

VERSION = 1
_LOCK_SECONDS = 30


@dataclass
class Loaded:
    """This kernel's copy of the ledger, the files that are in it, and the hashes of their lines."""

    ledger: Ledger = field(default_factory=Ledger)
    files: set[Path] = field(default_factory=set)
    lines: set[int] = field(default_factory=set)


class StoredLedger(Ledger):
    """One query's use of it. Unless it `saves`, what it adds is known to this kernel alone."""

    def __init__(self, loaded: Loaded, store: Store, *, saves: bool) -> None:
        vars(self).update(vars(loaded.ledger))
        self._loaded, self._store, self._saves = loaded, store, saves
        self._new: dict[int, bytes] = {}
        self._is_held = False

    def add(self, topic: Topic, new: PersonSet, *, is_released: bool = True) -> None:
        super().add(topic, new, is_released=is_released)
        self._note("released" if is_released else "implied", topic, new)

    def combine(self, topic: Topic, new: PersonSet) -> None:
        super().combine(topic, new)
        self._note("combined", topic, new)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Raises ToolError unless all that was released is read first, and all that is added is saved."""
        if self._is_held:
            yield
            return
        folder = self._store.ledger
        with super().held(), ExitStack() as stack:
            if self._saves:
                with _saving(folder):
                    for each in (folder.parent.parent, folder.parent, folder):
                        each.mkdir(mode=0o700, parents=True, exist_ok=True)
                    stack.enter_context(FileLock(f"{folder}.lock", timeout=_LOCK_SECONDS))
            self._read()
            self._is_held = True
            try:
                yield
            finally:
                self._is_held = False
            if self._new:
                path = folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.gz"
                with _saving(folder):
                    write_atomically(path, gzip.compress(b"\n".join(self._new.values()), 1), private=True)
                self._loaded.files.add(path)
                self._loaded.lines.update(self._new)
                self._new.clear()

    def _note(self, action: str, topic: Topic, new: PersonSet) -> None:
        if (
            self._saves
            and new.row_count
            and (digest := _digest(action, topic, new)) not in self._loaded.lines
        ):
            self._new[digest] = _line(action, topic, new)

    def _read(self) -> None:
        loaded, paths = self._loaded, set[Path]()
        for folder in self._store.ledgers():
            with _reading(folder):
                names = os.listdir(folder) if os.path.lexists(folder) else ()
            paths.update(folder / name for name in names if name.endswith(".gz"))
        if not loaded.files <= paths:
            # Files were deleted, or this is another project, so a line may have to be saved again.
            loaded.files.clear()
            loaded.lines.clear()
        for path in sorted(paths - loaded.files, key=lambda path: path.name):
            with _reading(path):
                for line in gzip.decompress(path.read_bytes()).split(b"\n"):
                    action, topic, new = _parse(line)
                    if action == "combined":
                        loaded.ledger.combine(topic, new)
                    else:
                        loaded.ledger.add(topic, new, is_released=action == "released")
                    loaded.lines.add(_digest(action, topic, new))
            loaded.files.add(path)


def _digest(action: str, topic: Topic, new: PersonSet) -> int:
    """An engine adds up in any order, so the last 20 bits of a sum do not count."""
    values = ((new.values.sums.view(np.int64) + 2**19) >> 20, new.values.histogram) if new.values else ()
    return hash(
        (action, topic, new.population, *(each.tobytes() for each in (new.people, new.rows, *values)))
    )


def _line(action: str, topic: Topic, new: PersonSet) -> bytes:
    population = vars(new.population) | {"origins": sorted(new.population.origins)}
    values = (new.values.sums.view(np.int64), new.values.histogram) if new.values else ()
    numbers = b64encode(np.vstack([new.people, new.rows, *values]).astype("<i8").tobytes()).decode()
    return json.dumps([VERSION, action, topic, population, numbers]).encode()


def _parse(line: bytes) -> tuple[str, Topic, PersonSet]:
    version, action, (name, part), fields, numbers = json.loads(line)
    if version != VERSION:
        raise ValueError
    table = np.frombuffer(b64decode(numbers), "<i8").astype(np.int64).reshape(-1, BUCKETS)
    population = Population(**fields | {"origins": frozenset(fields["origins"])})
    values = Values(table[6].view(np.float64), table[7]) if len(table) > 6 else None
    return action, (name, part), PersonSet(population, table[:3], table[3:6], values)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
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
