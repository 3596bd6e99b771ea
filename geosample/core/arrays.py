"""Small array routines that several layers share."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def complement(n: int, *taken: Array) -> Array:
    """The sorted positions below `n` that are in none of `taken`."""
    free = np.ones(n, dtype=bool)
    for positions in taken:
        free[positions] = False
    return free.nonzero()[0]


def dense_codes(keys: Array) -> tuple[Array, Array]:
    """The sorted distinct non-negative integers in `keys`, and each key's index into them."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return present.nonzero()[0], (present.cumsum() - 1)[keys]


def members(codes: Array, n_groups: int) -> list[Array]:
    """The sorted positions that have each code from 0 to `n_groups` - 1."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(n_groups + 1)))[1:-1]


def subsample(n: int, limit: int, rng: np.random.Generator) -> Array:
    """All positions below `n`, or a sorted random `limit` of them."""
    return np.arange(n) if n <= limit else np.sort(rng.choice(n, limit, replace=False))


def batches(n: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def compact(labels: Array) -> Array:
    """Labels of -1 or more, in the smallest integer type that fits them."""
    return labels.astype(np.min_scalar_type(-int(labels.max()) - 2), copy=False)


def in_proportion(weights: Array, n: int) -> Array:
    """`n` positions, each repeated in proportion to its weight. The result is not random."""
    totals = weights.cumsum()
    return np.searchsorted(totals, (np.arange(n) + 0.5) / n * totals[-1])


def one_hot(codes: Array, n_codes: int) -> Array:
    """A column of 0s and 1s for each code; a row of 0s where the code is -1."""
    return (codes[:, None] == np.arange(n_codes)).astype(float)
