"""All pairs of rows, a tile at a time, so that no n by n array is ever built."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from geosample.core.arrays import Array, batches
from geosample.core.parallel import thread_count
from geosample.space.neighbours import NeighbourIndex

# A tile of distances and its temporaries should fit in the processor's cache.
_TILE_ROWS = 128
_TILE_COLUMNS = 768
_MAX_THREADS = 4


class Pairs:
    """The rows sorted so that near ones are adjacent, which lets far tiles be skipped whole."""

    def __init__(self, neighbours: NeighbourIndex) -> None:
        self.order = neighbours.centres.tree.indices
        self._neighbours = neighbours.centres[self.order]

    def total(
        self, summand: Callable[[Array, Array, Array], Array], limit: float = np.inf
    ) -> Array:
        """The sum of ``summand(rows, columns, distances)`` over tiles that hold each pair once.

        `rows` and `columns` are positions among the rows. The summand may overwrite `distances`, in
        which a row with itself and a pair already counted are infinite. Pairs farther apart than
        `limit` may be left out.
        """

        def strip(rows: slice) -> Array:
            return reduce(np.add, (summand(*tile) for tile in self._tiles(rows, limit)))

        with ThreadPoolExecutor(min(thread_count(), _MAX_THREADS)) as pool:
            return reduce(np.add, pool.map(strip, batches(len(self.order), _TILE_ROWS)))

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
