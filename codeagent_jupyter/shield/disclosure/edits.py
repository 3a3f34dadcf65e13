"""Whether two figures are of the same values but for a few people's, as when an outlier is capped.

It goes by the values themselves, so it does not matter what code or SQL made the change.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

# What single precision loses.
_NOISE = 1e-6
# An engine adds up in any order. This is far more than that can move a mean, as a share of the values' size.
_ROUNDING = 1e-10
_CLOSE = 0.1
_STANDS_OUT = 20


@dataclass(frozen=True)
class Values:
    """A sketch of the values behind a figure. Those of several groups add up."""

    sums: NDArray[np.float64]
    """By bucket of people."""
    histogram: NDArray[np.int64]
    """Rows by a hash of their value, for where people cannot be matched. It may be all zeros."""
    size: float
    """The sum of the absolute values. Where signs cancel, a sum does not show how far it may be rounded."""

    def __add__(self, other: Values) -> Values:
        return Values(self.sums + other.sums, self.histogram + other.histogram, self.size + other.size)

    @cached_property
    def has_histogram(self) -> bool:
        return bool(self.histogram.any())

    @cached_property
    def parity(self) -> int:
        """A bit for each count in the histogram. No more bits differ between two than values do."""
        return int.from_bytes(np.packbits(self.histogram & 1).tobytes())

    def repeats(self, earlier: Values, rows: NDArray[np.int64]) -> bool:
        """Whether it adds nothing to the earlier sketch of these same rows."""
        rounding = _ROUNDING * (self.size if np.isfinite(self.size) else 0) / rows.sum() * rows
        is_same = np.allclose(self.sums, earlier.sums, _ROUNDING, rounding, equal_nan=True)
        return is_same and (earlier.has_histogram or not self.has_histogram)


def differ_for_a_few(one: Values, other: Values, rows: NDArray[np.int64], k: int) -> bool:
    """In any units. Both have that many `rows` in each bucket."""
    counts = rows[rows > 0]
    x, y = one.sums[rows > 0] / counts, other.sums[rows > 0] / counts
    if not (np.isfinite(x).all() and np.isfinite(y).all()) or (abs(y - x) <= _NOISE * abs(x)).all():
        return False
    dx, dy = (_ROUNDING * each.size / counts.sum() for each in (one, other))
    # Means that differ only by rounding keep their order, and give no slope.
    order = np.argsort(np.round(x / (dx or 1)), kind="stable")
    # Under k people cannot spoil all of k lines through different buckets.
    ends = zip(order, order[::-1][: min(k, len(x) // 2)], strict=False)
    rises = ((a, x[b] - x[a], y[b] - y[a]) for a, b in ends)
    slopes = [(up / along, a) for a, along, up in rises if along > dx and abs(up) > dy]
    lines = [(1.0, 0.0, 1), *((slope, y[at] - slope * x[at], 3) for slope, at in slopes)]
    spread, found = np.median(abs(y - np.median(y)) * counts), False
    for slope, offset, spent in lines:
        gaps = abs(y - slope * x - offset) * counts
        noise = _NOISE * (abs(y) + abs(slope * x) + abs(offset)) * np.sqrt(counts)
        gaps[gaps <= noise + (dy + abs(slope) * dx) * counts] = 0
        if not gaps.any():
            return False
        gaps = np.sort(gaps)[::-1]
        rest = gaps[max(0, min(k - 1, (len(gaps) - spent) // 2))]
        found |= bool(rest <= _CLOSE * spread and gaps[0] > _STANDS_OUT * rest)
    return found


def share_all_but_a_few(one: Values, other: Values, k: int, rows_each: int) -> bool:
    """In the same units. Columns with few distinct values are alike by chance."""
    most = (k - 1) * rows_each
    if (one.parity ^ other.parity).bit_count() > 2 * most:
        return False
    shared = np.minimum(one.histogram, other.histogram)
    changed = max(one.histogram.sum(), other.histogram.sum()) - shared.sum()
    return bool(np.count_nonzero(shared) >= 2 * k and 0 < changed <= most)


def is_capped(one: Values, other: Values) -> bool:
    """Whether all the values that differ are the same one or two, on one side."""
    gains = one.histogram - other.histogram
    return bool(min(np.count_nonzero(gains > 0), np.count_nonzero(gains < 0)) <= 2)


def may_differ_for_a_few(known: Collection[Values], new: Values, k: int) -> bool:
    """By totals alone: whether this one is new, and k-1 people could account for its gap from a known one."""

    def most(each: Values) -> float:
        # What signs cancel within buckets may all be those people's.
        return float(each.size - np.sort(abs(each.sums))[: 1 - k or None].sum())

    gaps = [(abs(each.sums.sum() - new.sums.sum()), each) for each in known]
    is_new = all(gap > _ROUNDING * new.size for gap, _ in gaps)
    return is_new and any(gap <= most(each) + most(new) for gap, each in gaps)
