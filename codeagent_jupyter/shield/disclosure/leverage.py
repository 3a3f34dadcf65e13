"""Whether a fit rests on too few people: in all, or along some combination of its columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...sql.stats.designs import Array

LEAST_DF = 10
TOO_FEW = (
    f"It needs {LEAST_DF} more people, with a value in each column, than it has groups or coefficients. "
    "Widen the filter, or use fewer terms."
)
SINGLED_OUT = (
    "Nearly all that varies in {} is due to fewer than {} people. "
    "Merge rare labels, drop that term, or use logarithms, bands or a rank test."
)


def fewest(people: Sequence[Array], rows: Array) -> int:
    """How many people those rows are of. `people` says whose each row is, by each key."""
    return min(len(np.unique(owners[rows])) for owners in people)


def limits(k: int) -> dict[int, float]:
    """The share that so many people may not reach. All but one of k people who are alike stay under it."""
    return {k - 1: max(0.99, 1 - 0.5 / k)} | {
        size: share for size, share in ((2, 0.95), (1, 0.9)) if size < k
    }


def singles_out(columns: Sequence[Array], people: Sequence[Array], k: int) -> bool:
    """Whether a few people hold nearly all the sum of squares of some weighted sum of the columns.

    A dummy for one person is the plainest case, and so are two columns that differ in one row.
    """
    matrix = np.column_stack([np.ones(len(people[0])), *(each - each.mean() for each in columns)])
    norms = np.linalg.norm(matrix, axis=0)
    basis, sizes, _ = np.linalg.svd(matrix[:, norms > 0] / norms[norms > 0], full_matrices=False)
    basis, shares = basis[:, sizes > 1e-13 * sizes[0]], limits(k)
    for owners in people:
        leverage = np.bincount(owners, (basis**2).sum(axis=1))
        for person in np.flatnonzero(leverage >= min(share / size for size, share in shares.items())):
            direction = np.linalg.svd(basis[owners == person], full_matrices=False)[2][0]
            heaviest = np.argsort(-np.bincount(owners, (basis @ direction) ** 2))
            for size, share in shares.items():
                if np.linalg.norm(basis[np.isin(owners, heaviest[:size])], 2) ** 2 >= share:
                    return True
    return False
