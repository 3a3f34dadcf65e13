"""A value at one moment, down to its last byte: to tell whether it has changed, and to put it back."""

from __future__ import annotations

import marshal
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

import xxhash

from .data import DataAdapter, buffers, holds_objects
from .inspection import attributes, is_a, library, type_name
from .kinds import Container, Kind, kind_of
from .variables import ABSENT

TOO_LARGE = "too large"
# For values that are known to have changed, which are worth the wait.
MOST_BYTES = 8_000_000_000
MOST_ITEMS = 4_000_000

# An object takes about as long to visit as this many items, and a group or a frame as this many.
_OBJECT_ITEMS = 6
_GROUP_ITEMS = 100
_CHUNK_ITEMS = 1_000
PLAIN_TYPES = frozenset({str, bytes, int, float, complex, bool, type(None)})
_BY_REPR = ("datetime", "decimal", "fractions", "numpy", "pandas", "pathlib", "uuid")
_order = count()


class OverBudget(Exception):
    pass


@dataclass
class SnapshotBudget:
    """How many more `bytes` of arrays and frames, and `items` of Python's containers, may be read."""

    bytes: int
    items: int

    @classmethod
    def most(cls) -> SnapshotBudget:
        return cls(MOST_BYTES, MOST_ITEMS)

    def take(self, size: int, items: int) -> None:
        if size > self.bytes or items > self.items:
            raise OverBudget
        self.bytes -= size
        self.items -= items


@dataclass(eq=False)
class ContainerGroup:
    """Containers of one class, at one depth of a value, with all that they held, end to end."""

    kind: Container
    members: list[Any]
    lengths: list[int]
    items: list[Any]
    order: int = field(default_factory=_order.__next__)

    @classmethod
    def of(cls, kind: Container, members: list[Any]) -> ContainerGroup:
        rows = list(map(tuple, map(kind.read, members)))
        return cls(kind, members, list(map(len, rows)), list(chain.from_iterable(rows)))

    def rows(self) -> Iterator[tuple[Any, list[Any]]]:
        start = 0
        for member, length in zip(self.members, self.lengths, strict=True):
            yield member, self.items[start : start + length]
            start += length

    def changed(self) -> list[tuple[Any, list[Any]]]:
        """Each member that now holds other objects, with those that it held."""
        now = ContainerGroup.of(self.kind, self.members)
        if now.lengths == self.lengths and all(map(operator.is_, now.items, self.items)):
            return []
        return [
            then
            for then, (_, items) in zip(self.rows(), now.rows(), strict=True)
            if not _same(items, then[1])
        ]

    def restore(self) -> None:
        for member, items in self.rows() if self.kind.caches else self.changed():
            self.kind.write(member, items)


@dataclass(eq=False)
class DataBlock:
    """An array, a frame or the like. `inner` has the objects in it that can change by themselves.

    `digest` is None if it was not read. `saved` is what puts it back, and may be `shared` with its memory.
    """

    kind: DataAdapter
    value: Any
    size: int
    cells: int
    digest: bytes | None = None
    inner: list[Any] = field(default_factory=list)
    saved: Any = None
    shared: bool = False
    order: int = field(default_factory=_order.__next__)

    def restore(self) -> None:
        self.kind.restore(self.value, self.saved)


class ValueReader:
    """Reads values at one moment, each array and frame once. It keeps alive all that it has read."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        # What a variable may refer to without owning it: the namespace, IPython's history, the global seeds.
        shared = [namespace.get(name) for name in ("_ih", "_oh", "_dh")]
        shared += [
            attributes(sys.modules.get("numpy.random.mtrand")).get("_rand"),
            attributes(sys.modules.get("random")).get("_inst"),
        ]
        self.ignored = {id(namespace), *map(id, filter(lambda each: each is not None, shared))}
        # Digests hold their addresses, which must not go to other objects.
        self.pinned: dict[int, Any] = {}
        self._kinds: dict[int, tuple[type, Kind]] = {}
        self._blocks: dict[int, DataBlock] = {}

    def kind(self, cls: type) -> Kind:
        if id(cls) not in self._kinds:
            self._kinds[id(cls)] = cls, kind_of(cls)
        return self._kinds[id(cls)][1]

    def block(self, kind: DataAdapter, value: Any, budget: SnapshotBudget | None = None) -> DataBlock:
        """Read if the budget has room, or if there is no budget."""
        if (block := self._blocks.get(id(value))) is None:
            size, cells = kind.size(value) if budget else (0, 0)  # Only a budget needs it.
            block = self._blocks[id(value)] = DataBlock(kind, value, size, cells)
        self.read(block, budget)
        return block

    def read(self, block: DataBlock, budget: SnapshotBudget | None) -> None:
        with suppress(OverBudget):
            if block.digest is None:
                if budget:
                    budget.take(block.size, block.cells + _GROUP_ITEMS)
                source = block.saved if block.shared else block.value
                block.digest, block.inner = self.contents(block.kind, source)

    def contents(self, kind: DataAdapter, value: Any) -> tuple[bytes, list[Any]]:
        digest, objects = xxhash.xxh3_128(), list[Any]()
        for part in kind.parts(value):
            if holds_objects(part):
                objects += part if type(part) is list else part.ravel().tolist()
            else:
                for piece in buffers(part):
                    digest.update(piece)
        self.encode(objects, digest)
        return digest.digest(), self.changeable(objects)

    def matches(self, block: DataBlock, source: Any = None) -> bool:
        """Whether a block that was read is the same now, or else whether `source` is the same as it was."""
        try:
            if source is None:
                now = self.block(block.kind, block.value)
                return now.digest == block.digest and _same(now.inner, block.inner)
            digest, inner = self.contents(block.kind, source)
            return digest == block.digest and _same(inner, block.inner)
        except Exception:
            return False

    def changeable(self, items: list[Any]) -> list[Any]:
        classes = {cls for cls in set(map(type, items)) - PLAIN_TYPES if self.kind(cls) != "fixed"}
        return [item for item in items if type(item) in classes] if classes else []

    def encode(self, items: list[Any], digest: Any) -> None:
        """What cannot change goes by value. Anything else only has its place marked."""
        for start in range(0, len(items), _CHUNK_ITEMS):
            chunk = items[start : start + _CHUNK_ITEMS]
            if others := set(map(type, chunk)) - PLAIN_TYPES:
                fixed = {cls for cls in others if self.kind(cls) == "fixed"}
                chunk = [
                    item if (cls := type(item)) not in others else self._token(item) if cls in fixed else ()
                    for item in chunk
                ]
            # Version 2 writes equal values alike, however they are shared or interned.
            digest.update(marshal.dumps(chunk, 2))

    def _token(self, item: Any) -> object:
        if is_a(item, "numpy", "number", "bool_") and library(item) == "numpy":
            return type_name(item), item.tobytes()
        if type(item) is range or library(item) in _BY_REPR:
            return (repr(item),)
        self.pinned[id(item)] = item
        return (id(item),)


class Snapshot:
    """`roots` and all that they hold. Raises OverBudget if that is too many objects.

    `opaque` has the objects that cannot be looked into.
    """

    def __init__(self, roots: Sequence[Any], reader: ValueReader, budget: SnapshotBudget) -> None:
        self.roots = list(roots)
        self.groups: list[ContainerGroup] = []
        self.blocks: list[DataBlock] = []
        self.opaque: list[Any] = []
        self.seen = set(reader.ignored)
        waiting = reader.changeable(self.roots)
        while waiting:
            new = dict(zip(map(id, waiting), waiting, strict=True))
            for key in self.seen.intersection(new):
                del new[key]
            budget.take(0, len(new) * _OBJECT_ITEMS)
            self.seen.update(new)
            by_class: dict[type, list[Any]] = {}
            for value in new.values():
                by_class.setdefault(type(value), []).append(value)
            waiting = [each for members in by_class.values() for each in self._open(members, reader, budget)]

    @property
    def is_read(self) -> bool:
        return all(block.digest is not None for block in self.blocks)

    @property
    def doubt(self) -> str:
        """Why a change inside might not be seen, if it might not."""
        return TOO_LARGE if not self.is_read else type_name(self.opaque[0]) if self.opaque else ""

    def digest(self, reader: ValueReader) -> bytes | None:
        """Equal for equal contents, wherever they are in memory. None if some were not read."""
        try:
            return self._digest(reader) if self.is_read else None
        except Exception:
            return None

    def _digest(self, reader: ValueReader) -> bytes:
        digest, held = xxhash.xxh3_128(), reader.changeable(self.roots)
        reader.encode(self.roots, digest)
        for group in self.groups:
            identities = list(map(id, group.members)) if group.kind.by_identity else []
            digest.update(marshal.dumps([type_name(group.members[0]), group.lengths, identities], 2))
            reader.encode(group.items, digest)
            held += reader.changeable(group.items)
        for block in self.blocks:
            digest.update(type_name(block.value).encode() + (block.digest or b""))
            held += block.inner
        # Which object is where, each numbered by the order in which it was first met.
        addresses = list(map(id, held))
        numbers = dict(zip(dict.fromkeys(addresses), count()))
        digest.update(marshal.dumps([list(map(numbers.get, addresses)), list(map(id, self.opaque))], 2))
        return digest.digest()

    def _open(self, members: list[Any], reader: ValueReader, budget: SnapshotBudget) -> list[Any]:
        """Note what these objects of one class hold, and return what of it can change."""
        kinds, inner = reader.kind(type(members[0])), []
        if isinstance(kinds, str):
            self.opaque += members
            return []
        for kind in kinds:
            if isinstance(kind, Container):
                expected = sum(map(kind.length, members))
                budget.take(0, expected + _GROUP_ITEMS)
                self.groups.append(group := ContainerGroup.of(kind, members))
                budget.items -= max(0, len(group.items) - expected)
                inner += reader.changeable(group.items)
                continue
            for value in members:
                try:
                    self.blocks.append(block := reader.block(kind, value, budget))
                    inner += block.inner
                except Exception:
                    self.opaque.append(value)
        return inner


def take(roots: Sequence[Any], reader: ValueReader, budget: SnapshotBudget) -> Snapshot | None:
    """None if it is too large, or cannot be read, as while another thread changes it."""
    try:
        return Snapshot(roots, reader, budget)
    except Exception:
        return None


def digest_of(namespace: Mapping[str, Any], name: str) -> bytes | None:
    if name not in namespace:
        return ABSENT
    reader = ValueReader(namespace)
    snapshot = take([namespace[name]], reader, SnapshotBudget.most())
    return snapshot.digest(reader) if snapshot else None


def _same(now: Sequence[Any], then: Sequence[Any]) -> bool:
    return len(now) == len(then) and all(map(operator.is_, now, then))
