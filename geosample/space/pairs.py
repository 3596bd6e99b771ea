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
    neighbours: NeighbourIndex,
    summand: Callable[[Array, Array, Array], Array],
    limit: float = np.inf,
) -> Array:
    """The sum of ``summand(rows, columns, distances)`` over tiles that cover each pair once.

    In `distances`, self-pairs and pairs that were already counted are infinite. The summand may
    overwrite the array. Pairs that are more than `limit` apart may be left out.
    """
    order = neighbours.centres.tree.indices  # Each strip of rows then covers a small area.
    coords = neighbours.coords[order]

    def terms(strip: slice) -> Iterator[Array]:
        rows, own, later = order[strip], coords[strip], coords[strip.start :]
        gaps = later - later.clip(own.min(axis=0), own.max(axis=0))
        is_near = np.einsum("ij,ij->i", gaps, gaps) <= neighbours.metric.chord(limit * 1.001) ** 2
        columns = order[strip.start :][is_near]
        for tile in batches(len(columns), _TILE_COLUMNS):
            distances = neighbours.distances(rows, columns[tile])
            if tile.start == 0:
                distances[np.tril_indices(len(rows))] = np.inf
            yield summand(rows, columns[tile], distances)

    strips = list(batches(len(neighbours), _TILE_ROWS))
    n_threads = min(thread_count(), _MAX_THREADS)
    return reduce(np.add, in_threads(lambda rows: reduce(np.add, terms(rows)), strips, n_threads))
