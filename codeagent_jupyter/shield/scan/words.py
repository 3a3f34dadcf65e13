"""Cut text into words, and give a run of them a 64-bit key that ignores case, accents and punctuation."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A value is known by this many leading letters, and a long one also by a phrase that starts at each word.
LONGEST = 40
PHRASE = 20
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no space need follow a word, so each character is one.
_UNSPACED = ((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x9FFF), (0xAC00, 0xFAFF))
_UNSPACED_PHRASE = 6
_BASE = 0x9E3779B97F4A7C15
_BLOCK = 1 << 16


class Words:
    """A text's letters and digits, in words. A decimal number is one word.

    `place` has each letter's position in the text, and `first` and `stop` each word's range of letters.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        narrow = text.isascii()
        if narrow:
            self.codes = np.frombuffer(text.encode("ascii"), np.uint8)
        else:
            wide = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
            # Rare Han characters borrow the surrogates' places; emoji separate words.
            self.codes = np.where(wide >= 0x20000, 0xD800 + wide % 0x800, np.minimum(wide, 0xFFFD))
        folded = _folding(128 if narrow else 0x10000).take(self.codes)
        if "." in text:
            digit = (folded - np.uint16(48)) < 10
            folded[1:-1][digit[:-2] & digit[2:] & (self.codes[1:-1] == 46)] = 46
        inside = folded != 0
        self.place = np.flatnonzero(inside)
        inside[1:] &= ~inside[:-1]
        self.letters, opens = folded.take(self.place), inside.take(self.place)
        self.unspaced = np.zeros(len(opens), bool) if narrow else _unspaced().take(self.letters)
        if not narrow:
            opens |= self.unspaced
            opens[1:] |= self.unspaced[:-1]
        self.first = np.flatnonzero(opens)
        self.stop = np.append(self.first[1:], len(opens))[: len(self.first)]
        # A polynomial hash, so that the key of any range is a difference of two sums.
        self._sums = np.zeros(len(opens) + 1, np.int64)
        terms = self._sums[1:]
        terms[:] = self.letters
        terms[self.first] += 1 << 16
        for start in range(0, len(terms), _BLOCK):
            block = terms[start : start + _BLOCK]
            block *= _powers(1)[: len(block)]
            block *= _power(start)
        np.cumsum(terms, out=terms)

    def keys(self, first: Array, stop: Array) -> Array:
        """Of ranges of letters. An empty one has the key 0."""
        shifts = np.array([_power(-start) for start in range(0, len(self._sums), _BLOCK)], np.int64)
        keys: Array = self._sums.take(stop) - self._sums.take(first)
        keys *= _powers(-1).take(first & (_BLOCK - 1))
        keys *= shifts.take(first >> 16)
        return keys

    def runs(self) -> Iterator[tuple[Array, Array]]:
        """Every range of letters that could be a value, in batches."""
        last = self.stop.searchsorted(self.first + LONGEST).clip(max=len(self.stop) - 1)
        for start in range(0, len(last), _BLOCK // 4):
            words = np.arange(start, min(start + _BLOCK // 4, len(last)))
            counts = last[words] - words + 1
            ends = np.arange(counts.sum()) + np.repeat(words - (counts.cumsum() - counts), counts)
            first = np.repeat(self.first[words], counts)
            yield first, np.minimum(self.stop[ends], first + LONGEST)

    def phrases(self) -> tuple[Array, Array]:
        """The phrase that starts at each word, where the text is long enough for it."""
        stop = self.first + np.where(self.unspaced[self.first], _UNSPACED_PHRASE, PHRASE)
        return self.first[stop <= len(self.place)], stop[stop <= len(self.place)]

    def span(self, first: int, stop: int) -> tuple[int, int]:
        """Where a range of letters stands in the text, up to the end of its last word."""
        return int(self.place[first]), int(self.place[self.stop[self.stop.searchsorted(stop)] - 1]) + 1


class CellWords(Words):
    """Many values at once. Each one's letters run from its entry in `bounds` to the next."""

    def __init__(self, texts: Sequence[str]) -> None:
        joined = "\0".join(texts)
        if joined.count("\0") >= len(texts):
            joined = "\0".join(text.replace("\0", " ") for text in texts)
        super().__init__(joined if joined.isascii() else unicodedata.normalize("NFC", joined))
        ends = np.flatnonzero(self.codes == 0)
        # Where nothing but the ends separates words, counting them is enough.
        plain = len(self.place) + len(ends) == len(self.codes)
        inner = ends - np.arange(len(ends)) if plain else self.place.searchsorted(ends)
        self.bounds = np.concatenate([[0], inner, [len(self.place)]])[: len(texts) + 1]

    def value_keys(self) -> Array:
        return self.keys(self.bounds[:-1], np.minimum(self.bounds[1:], self.bounds[:-1] + LONGEST))

    def phrase_keys(self) -> Array:
        first, stop = self.phrases()
        inside = stop <= self.bounds[self.bounds.searchsorted(first, "right")]
        return self.keys(first[inside], stop[inside])


def keys_of(texts: Sequence[str]) -> Array:
    return CellWords(texts).value_keys()


def distinct(values: Array) -> Array:
    """Sort an array and drop its repeats in place, since it may be the largest thing that we hold."""
    values.sort()
    size = min(len(values), 1)
    for start in range(1, len(values), _BLOCK):
        block = values[start - 1 : start + _BLOCK]
        new = block[1:][block[1:] != block[:-1]]
        values[size : size + len(new)] = new
        size += len(new)
    return values[:size] if 4 * size > 3 * len(values) else values[:size].copy()


def among(keys: Array, ordered: Array) -> Array:
    if not len(ordered):
        return np.zeros(len(keys), bool)
    # Searching for a wider type would copy the whole of `ordered`.
    places = ordered.searchsorted(keys.astype(ordered.dtype, copy=False))
    found: Array = ordered.take(places, mode="clip") == keys
    return found


def _power(exponent: int) -> int:
    return (pow(_BASE, exponent, 1 << 64) + (1 << 63)) % (1 << 64) - (1 << 63)


@cache
def _powers(step: int) -> Array:
    return np.cumprod(np.append(1, np.full(_BLOCK - 1, _power(step), np.int64)))


@cache
def _folding(size: int) -> Array:
    """Each character without case, accent or width; 0 for those that separate words."""
    table = np.zeros(size, np.uint16)
    for code in range(size):
        char = chr(code)
        if 0x4E00 <= code < 0xA000 or 0xAC00 <= code < 0xE000:
            table[code] = code
        elif char.isalnum() or unicodedata.category(char)[0] == "M":
            base = unicodedata.normalize("NFKD", char)[0].upper()[0].lower()[0]
            table[code] = ord(base) if base.isalnum() and ord(base) < 0x10000 else code
    return table


@cache
def _unspaced() -> Array:
    table = np.zeros(0x10000, bool)
    for low, high in _UNSPACED:
        table[low : high + 1] = True
    return table
