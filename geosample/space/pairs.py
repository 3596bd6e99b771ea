"""All pairs of rows, a tile at a time, so that no n by n array is ever built."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
from joblib import cpu_count

from geosample.arrays import Array, batches
from geosample.space.cloud import Cloud

# A tile of distances and its temporaries should fit in the processor's cache.
_TILE_ROWS = 128
_TILE_COLUMNS = 768
_MAX_THREADS = 4


class Pairs:
    """The rows sorted so that near ones are adjacent, which lets far tiles be skipped whole."""

    def __init__(self, cloud: Cloud) -> None:
        self.order = cloud.centres.tree.indices
        self._cloud = cloud.centres[self.order]

    def total(
        self, summand: Callable[[Array, Array, Array], Array], limit: float = np.inf
    ) -> Array:
        """The sum of ``summand(rows, columns, distances)`` over tiles that hold each pair once.

        `rows` and `columns` are positions in the cloud. The summand may overwrite `distances`, in
        which a row with itself and a pair already counted are infinite. Pairs farther apart than
        `limit` may be left out.
        """

        def strip(rows: slice) -> Array:
            return reduce(np.add, (summand(*tile) for tile in self._tiles(rows, limit)))

        with ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
            return reduce(np.add, pool.map(strip, batches(len(self.order), _TILE_ROWS)))

    def _tiles(self, rows: slice, limit: float) -> Iterator[tuple[Array, Array, Array]]:
        cloud, size = self._cloud, rows.stop - rows.start
        columns = np.arange(rows.start, len(cloud))
        if limit < np.inf:
            own, ahead = cloud.coords[rows], cloud.coords[rows.start :]
            gaps = ahead - ahead.clip(own.min(axis=0), own.max(axis=0))
            columns = columns[
                np.einsum("ij,ij->i", gaps, gaps) <= cloud.ruler.chord(limit * 1.001) ** 2
            ]
        for batch in batches(len(columns), _TILE_COLUMNS):
            distances = cloud.distances(rows, columns[batch])
            if batch.start == 0:
                distances[:, :size][np.tri(size, dtype=bool)] = np.inf
            yield self.order[rows], self.order[columns[batch]], distances
