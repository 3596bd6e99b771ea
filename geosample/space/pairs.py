"""Sums over all pairs of rows, in tiles, so that no n by n array is built."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from geosample.core.arrays import Array, batches
from geosample.core.parallel import in_threads, thread_count
from geosample.space.neighbours import NeighbourIndex

# A tile of distances and its temporaries should fit in the processor's cache.
_TILE_ROWS = 128
_TILE_COLUMNS = 768
_MAX_THREADS = 4


def sum_over_pairs(
    neighbours: NeighbourIndex, summand: Callable[[slice, slice, Array], Array]
) -> Array:
    """The sum of ``summand(rows, columns, distances)`` over tiles that cover each pair once.

    In `distances`, self-pairs and pairs that were already counted are infinite. The summand may
    overwrite the array.
    """

    def terms(rows: slice) -> Iterator[Array]:
        for start in range(rows.start, len(neighbours), _TILE_COLUMNS):
            columns = slice(start, start + _TILE_COLUMNS)
            distances = neighbours.distances(rows, columns)
            if start == rows.start:
                distances[np.tril_indices(len(distances))] = np.inf
            yield summand(rows, columns, distances)

    strips = list(batches(len(neighbours), _TILE_ROWS))
    n_threads = min(thread_count(), _MAX_THREADS)
    return reduce(np.add, in_threads(lambda rows: reduce(np.add, terms(rows)), strips, n_threads))
