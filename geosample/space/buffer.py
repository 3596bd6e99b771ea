"""Finding the rows within a distance of a set of rows."""

from functools import cached_property

import numpy as np
import scipy
import shapely

from geosample.core.arrays import Array
from geosample.space.neighbours import NeighbourIndex

_FEW_SEEDS = 16
_ROWS_PER_CELL = 6


class Buffers:
    """Answers repeated buffer queries on one set of rows.

    A coarse grid identifies the rows that are certainly inside or certainly outside the buffer.
    Only the remaining rows are measured, and the result is exact.

    `format_1` reproduces the splits in files of that format: with only a few seed rows, they ignore
    lines and polygons of zero length.
    """

    def __init__(self, neighbours: NeighbourIndex, *, format_1: bool = False) -> None:
        # The CRS check rejects data across a map's seam. So these must be stored folds, which were
        # built with planar distances.
        self._neighbours = (
            NeighbourIndex(neighbours.xy, shapes=neighbours.shapes)
            if neighbours.metric.is_torn
            else neighbours
        )
        self._plain_tree = None
        if format_1 and neighbours.shapes is not None:
            self._plain_tree = shapely.STRtree(neighbours.shapes)

    def within(self, seeds: Array, distance: float) -> Array:
        """Sorted positions of the rows at most `distance` from a seed row, including the seeds."""
        neighbours = self._neighbours
        limit = distance + neighbours.rounding
        if len(seeds) <= _FEW_SEEDS and (tree := self._plain_tree) is not None:
            return np.unique(tree.query(tree.geometries[seeds], "dwithin", distance=limit)[1])
        if len(seeds) <= _FEW_SEEDS:
            return neighbours.around(neighbours[seeds], limit)
        inside, undecided = self._classify_by_grid(seeds, neighbours.metric.chord(limit))
        if neighbours.shapes is None:
            inside[undecided] = neighbours[seeds].nearest(neighbours[undecided], limit)[0] <= limit
        else:
            shapes = neighbours.shape_index
            inside[undecided] = shapes[seeds].is_within(shapes[undecided], limit)
        return inside.nonzero()[0]

    def _classify_by_grid(self, seeds: Array, chord: float) -> tuple[Array, Array]:
        """A mask of the rows certainly within `chord` of a seed, and the rows left to measure."""
        cell_of, shape, size = self._grid
        empty = np.ones(shape, dtype=bool)
        empty.ravel()[cell_of[seeds]] = False
        between_centres = size * scipy.ndimage.distance_transform_edt(empty).ravel()
        # Two rows are at most half a diagonal each from their cells' centres.
        slack = size * np.sqrt(len(shape)) * (1 + 1e-6) + 2 * self._neighbours.reach
        states = (between_centres <= chord + slack).astype(np.int8)
        states[between_centres <= chord - slack] = 2
        state = states.take(cell_of)
        state[seeds] = 2
        return state == 2, (state == 1).nonzero()[0]

    @cached_property
    def _grid(self) -> tuple[Array, tuple[int, ...], float]:
        coords = self._neighbours.coords
        low = coords.min(axis=0)
        spans = coords.max(axis=0) - low
        size = max(float(spans.max()), self._neighbours.rounding)
        for _ in range(60):
            if np.prod(spans // size + 1) * _ROWS_PER_CELL >= len(coords):
                break
            size /= 1.2
        cells = [
            ((axis - start) / size).astype(np.intp)
            for axis, start in zip(coords.T, low, strict=True)
        ]
        shape = tuple(int(axis.max()) + 1 for axis in cells)
        return np.ravel_multi_index(cells, shape), shape, size
