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


class Pairs:
    """Sorts the rows so that nearby rows are adjacent, and distant tiles can be skipped."""

    def __init__(self, neighbours: NeighbourIndex) -> None:
        self.order = neighbours.centres.tree.indices
        self._neighbours = neighbours.centres[self.order]

    def total(
        self, summand: Callable[[Array, Array, Array], Array], limit: float = np.inf
    ) -> Array:
        """The sum of ``summand(rows, columns, distances)`` over tiles that cover each pair once.

        `rows` and `columns` are row positions. In `distances`, self-pairs and pairs that were
        already counted are infinite, and the summand may overwrite the array. Pairs farther apart
        than `limit` may be omitted.
        """

        def strip(rows: slice) -> Array:
            return reduce(np.add, (summand(*tile) for tile in self._tiles(rows, limit)))

        strips = list(batches(len(self.order), _TILE_ROWS))
        return reduce(np.add, in_threads(strip, strips, min(thread_count(), _MAX_THREADS)))

    def _tiles(self, rows: slice, limit: float) -> Iterator[tuple[Array, Array, Array]]:
        neighbours, size = self._neighbours, rows.stop - rows.start
        columns = np.arange(rows.start, len(neighbours))
        if limit < np.inf:
            own, ahead = neighbours.coords[rows], neighbours.coords[rows.start :]
            gaps = ahead - ahead.clip(own.min(axis=0), own.max(axis=0))
            columns = columns[
                np.einsum("ij,ij->i", gaps, gaps) <= neighbours.metric.chord(limit * 1.001) ** 2
            ]
        for batch in batches(len(columns), _TILE_COLUMNS):
            distances = neighbours.distances(rows, columns[batch])
            if batch.start == 0:
                distances[:, :size][np.tri(size, dtype=bool)] = np.inf
            yield self.order[rows], self.order[columns[batch]], distances
