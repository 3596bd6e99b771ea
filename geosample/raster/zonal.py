"""Band values under lines and polygons: as zonal statistics, or cell by cell."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pyproj import CRS

from geosample.core.arrays import Array
from geosample.raster.bands import Band
from geosample.raster.coverage import Footprints
from geosample.raster.reading import by_grid, read_cells
from geosample.raster.windows import windows


def values_under(bands: Sequence[Band], shapes: Array, crs: CRS) -> tuple[Array, Array, Array]:
    """The mean or majority class of each shape's valid cells, with one row per band.

    Also returns whether each band overlaps any shape, and the fraction of each shape that is on
    valid cells, in the band where that fraction is lowest.
    """
    numbers = np.full((len(bands), len(shapes)), np.nan)
    overlaps, coverage = np.zeros(len(bands), dtype=bool), np.ones(len(shapes))
    for grid, positions in by_grid(bands).items():
        used = [bands[at] for at in positions]
        footprints = Footprints(shapes, crs, grid)
        statistics = [(_Mean if b.classes is None else _Majority)(b, len(shapes)) for b in used]
        on_grid, on_gaps = np.zeros(len(shapes)), np.zeros((len(used), len(shapes)))
        for parts, rows, columns, shares in footprints.covered(windows(used)):
            overlaps[positions] = True
            areas = grid.areas(rows, columns)
            weights = shares if areas is None else shares * areas
            owners, found = footprints.owners[parts], read_cells(used, rows, columns)
            np.add.at(on_grid, owners, shares.astype(float))
            for statistic, lost, values in zip(statistics, on_gaps, found, strict=True):
                gaps = np.isnan(values)
                kept = ~gaps if gaps.any() else slice(None)
                statistic.add(owners[kept], values[kept], weights[kept])
                np.add.at(lost, owners[gaps], shares[gaps].astype(float))
        numbers[positions] = [statistic.result() for statistic in statistics]
        coverage = np.minimum(coverage, (on_grid - on_gaps.max(axis=0)) / footprints.sizes)
    # exactextract's shares are in single precision.
    return numbers, overlaps, coverage.clip(0).round(6)


class _Mean:
    def __init__(self, band: Band, n_shapes: int) -> None:
        self._origins, self._totals, self._weights = np.zeros((3, n_shapes))

    def add(self, owners: Array, values: Array, weights: Array) -> None:
        # Summing differences from one of its cells gives a shape on constant cells an exact mean.
        is_new = self._weights[owners] == 0
        self._origins[owners[is_new]] = values[is_new]
        np.add.at(self._totals, owners, weights * (values - self._origins[owners]))
        np.add.at(self._weights, owners, weights)

    def result(self) -> Array:
        return self._origins + self._totals / np.where(self._weights > 0, self._weights, np.nan)


class _Majority:
    """Codes with the same name count as one class. In a tie, the lowest code wins."""

    def __init__(self, band: Band, n_shapes: int) -> None:
        names = dict(sorted((band.classes or {}).items()))
        lowest = {name: code for code, name in reversed(names.items())}
        self._merged = {code: lowest[name] for code, name in names.items() if lowest[name] != code}
        self._n_shapes = n_shapes
        self._sums: list[pd.Series] = []

    def add(self, owners: Array, values: Array, weights: Array) -> None:
        codes = pd.Series(values).replace(self._merged).to_numpy()
        self._sums.append(pd.Series(weights).groupby([owners, codes]).sum())

    def result(self) -> Array:
        codes = np.full(self._n_shapes, np.nan)
        if self._sums:
            sums = pd.concat(self._sums).groupby(level=[0, 1]).sum()
            leading = sums[sums >= (1 - 1e-6) * sums.groupby(level=0).transform("max")].index
            owners, firsts = np.unique(leading.get_level_values(0), return_index=True)
            codes[owners] = leading.get_level_values(1)[firsts]
        return codes


def cells_under(band: Band, shapes: Array, crs: CRS) -> tuple[Array, Array, Array]:
    """The shape, row and column of each cell that belongs to a shape, sorted in that order.

    A polygon gets the cells whose centres it contains, or else the one cell that it covers most.
    """
    grid = band.source.grid
    footprints = Footprints(shapes, crs, grid)
    taken = [np.empty((2, 0), dtype=np.int64)]
    best_cells, best_shares = np.full(len(shapes), -1), np.zeros(len(shapes))
    for covered in footprints.covered(windows([band])):
        owners = footprints.owners[covered.parts]
        cells = covered.rows * grid.shape[1] + covered.columns
        taken.append(np.stack([owners, cells])[:, footprints.takes_whole(covered)])
        np.maximum.at(best_shares, owners, covered.shares)
        is_best = covered.shares == best_shares[owners]
        best_cells[owners[is_best]] = cells[is_best]
    owners, cells = np.hstack(taken)
    best_cells[owners] = -1
    small = np.flatnonzero(best_cells >= 0)
    owners, cells = np.append(owners, small), np.append(cells, best_cells[small])
    order = np.lexsort([cells, owners])
    order = order[(np.diff(owners[order], prepend=-1) | np.diff(cells[order], prepend=-1)) != 0]
    return owners[order], *np.divmod(cells[order], grid.shape[1])
