"""A digest of all that a value holds, to tell later whether it has changed. It keeps nothing alive."""

from __future__ import annotations

import hashlib
import marshal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .batches import Batch, Batcher
from .containers import ATTRIBUTES, Kind
from .kinds import Natures, class_name, library

MOST_BYTES = 2_000_000_000
_OBJECT_BYTES = 16_000

_PLAIN = frozenset({str, bytes, int, float, complex, bool, type(None)})
_BY_VALUE = ("datetime", "decimal", "fractions", "numpy", "pandas")


@dataclass(frozen=True)
class Mark:
    """`digest` is None if the value is too large to read. It is not `whole` if part of it is opaque."""

    digest: bytes | None
    whole: bool


def mark(roots: Iterable[Any], ignored: set[int], saved: Mapping[int, Sequence[Any]]) -> Mark:
    """`saved` has the earlier states of some of the objects, by id."""
    natures, digest, left, whole = Natures(), hashlib.sha1(usedforsecurity=False), MOST_BYTES, True
    waiting, seen = list(roots), set(ignored)
    batcher = Batcher(ignored, [root for root in waiting if type(root) is Batch])
    try:
        digest.update(_listed(waiting, natures))
        while waiting:
            value = waiting.pop()
            if id(value) in seen or (nature := natures.of(value)) == "fixed":
                continue
            seen.add(id(value))
            if isinstance(nature, str):
                whole = False
                digest.update(marshal.dumps([list(map(id, part)) for part in ATTRIBUTES.parts(value)], 2))
                continue
            left -= _OBJECT_BYTES + sum(kind.weight(value) for kind in nature)
            if left < len(waiting) * _OBJECT_BYTES:
                return Mark(None, False)
            for part in _parts(value, nature, saved.get(id(value))):
                if class_name(part) == "ndarray" and part.dtype.kind == "O":
                    digest.update(str(part.shape).encode())
                    part = part.ravel().tolist()
                if type(part) is list:
                    digest.update(_listed(part, natures))
                    waiting += batcher.group(natures.changeable(part))
                else:
                    for piece in _buffers(part):
                        digest.update(piece)
    except Exception:
        return Mark(None, False)
    return Mark(digest.digest(), whole)


def _parts(value: Any, kinds: Sequence[Kind], states: Sequence[Any] | None) -> Iterator[Any]:
    for at, kind in enumerate(kinds):
        yield from kind.news(value, states[at]) if states else kind.parts(value)


def _listed(items: list[Any], natures: Natures) -> bytes:
    if not set(map(type, items)) <= _PLAIN:
        items = [item if type(item) in _PLAIN else _stamp(item, natures) for item in items]
    # Version 2 writes equal values alike, however they are shared or interned.
    return marshal.dumps(items, 2)


def _stamp(item: Any, natures: Natures) -> list[int]:
    """Python soon reuses the address of a number or a date."""
    cls = type(item)
    if cls is dict or cls is list or cls is tuple:
        return [id(item)]
    scalar = library(cls) in _BY_VALUE and natures.of(item) == "fixed" and cls.__hash__ is not None
    return [id(item), hash(item) if scalar else 0]


def _buffers(part: Any) -> Iterator[Any]:
    if library(type(part)) == "pyarrow":
        for chunk in part.chunks:
            yield f"{chunk.offset} {len(chunk)}".encode()
            yield from filter(None, chunk.buffers())
    else:
        from .arrays import chunks

        yield f"{part.dtype.str} {part.shape}".encode()
        yield from chunks(part)
