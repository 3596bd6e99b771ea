"""Which rows lie within a distance of a set of rows."""

from functools import cached_property

import numpy as np
from scipy.ndimage import distance_transform_edt

from geosample.arrays import Array, complement
from geosample.space.cloud import Cloud

_FEW_SEEDS = 16
_ROWS_PER_CELL = 6
_MIN_ROWS_FOR_GRID = 2_000


class Buffers:
    """Answers `within` for one cloud, many times over.

    A coarse grid settles the rows that are surely inside or surely outside, so that only the rim
    between them is measured. The answer is exact either way.
    """

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud

    def within(self, seeds: Array, distance: float) -> Array:
        """Sorted positions of the rows at most `distance` from a seed row, seeds included."""
        cloud = self._cloud
        limit = distance + cloud.rounding
        if len(seeds) <= _FEW_SEEDS:
            return cloud.around(cloud[seeds], limit)
        if len(cloud) < _MIN_ROWS_FOR_GRID:
            inside, rim = np.zeros(len(cloud), dtype=bool), complement(len(cloud), seeds)
        else:
            inside, rim = self._settle(seeds, cloud.ruler.chord(limit))
        inside[seeds] = True
        inside[rim[cloud[seeds].nearest(cloud[rim], limit)[0] <= limit]] = True
        return inside.nonzero()[0]

    def _settle(self, seeds: Array, chord: float) -> tuple[Array, Array]:
        """A mask of the rows surely within `chord` of a seed, and the positions still in doubt."""
        cell_of, shape, size = self._grid
        empty = np.ones(shape, dtype=bool)
        empty.ravel()[cell_of[seeds]] = False
        between_centres = size * distance_transform_edt(empty).ravel()
        # Two rows are at most half a diagonal each from their cells' centres.
        slack = size * np.sqrt(len(shape)) * (1 + 1e-6) + 2 * self._cloud.reach
        verdicts = (between_centres <= chord + slack).astype(np.int8)
        verdicts[between_centres <= chord - slack] = 2
        state = verdicts.take(cell_of)
        state[seeds] = 2
        return state == 2, (state == 1).nonzero()[0]

    @cached_property
    def _grid(self) -> tuple[Array, tuple[int, ...], float]:
        coords = self._cloud.coords
        low = coords.min(axis=0)
        spans = coords.max(axis=0) - low
        size = max(float(spans.max()), self._cloud.rounding)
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
