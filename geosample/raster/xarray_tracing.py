"""Matching the layers of an xarray array to the bands of the file that it was opened from.

Attributes survive selection and relabelling, so they may describe other bands than those in the
array. Comparing a few cells with the file shows which band each layer really is.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from geosample.core.arrays import Array
from geosample.raster.bands import Band
from geosample.raster.raster_files import path_bands
from geosample.raster.reading import stored_at
from geosample.raster.sources import small_gdal_cache
from geosample.raster.xarray_source import XarraySource

_PATCH_SIDE = 8


def bands_in_file(array: Any) -> list[Band]:
    """The bands of the file that rioxarray opened, if it can still be read."""
    address = array.encoding.get("source", "")
    is_local = Path(address).is_file() or address.lower().startswith("netcdf:")
    if "rasterio_dtype" in array.encoding and is_local:
        with suppress(OSError, ValueError):
            return path_bands(address)
    return []


class CellSample:
    """Three small patches of an array. `values` has one row per layer."""

    def __init__(self, source: XarraySource, n_layers: int) -> None:
        self._grid, layers, cells, values = source.grid, range(1, n_layers + 1), [], []
        for fraction in (0.25, 0.5, 0.75):
            rows, columns = (_patch(fraction, n) for n in source.grid.shape)
            cells.append(np.mgrid[rows, columns].reshape(2, -1))
            with small_gdal_cache():
                values.append(np.reshape(source.read(layers, (rows, columns)), (n_layers, -1)))
        self._cells, self.values = np.hstack(cells), np.hstack(values).astype(float)

    def match(self, originals: Sequence[Band], expected: Sequence[int]) -> list[int | None]:
        """For each layer, the position of the band with the same values, either stored or scaled.

        If several bands match, the `expected` position decides. Otherwise the result is None.
        """
        forms = self._values_in_file(originals)
        if forms is None:
            return [None] * len(expected)
        found = []
        for values, guess in zip(self.values, expected, strict=True):
            is_same = np.isclose(forms, values, atol=0) | np.isnan(values)
            equal = np.flatnonzero(is_same.all(axis=2).any(axis=1)).tolist()
            found.append(guess if guess in equal else equal[0] if len(equal) == 1 else None)
        return found

    def _values_in_file(self, originals: Sequence[Band]) -> Array | None:
        """With the axes band, form (stored or scaled) and cell. None if the file lacks a cell."""
        grid = originals[0].source.grid if originals else None
        if grid is None or (grid.crs and grid.crs != self._grid.crs):
            return None
        centres = self._grid.place(*self._cells + 0.5)
        inside, rows, columns = grid.cells_holding(grid.in_cells(centres))
        if not inside.all():
            return None
        stored = stored_at(originals, rows, columns)
        return np.array([[stored[b.number], b.numbers(stored[b.number])] for b in originals])


def _patch(fraction: float, size: int) -> slice:
    start = max(int(fraction * size) - _PATCH_SIDE // 2, 0)
    return slice(start, min(start + _PATCH_SIDE, size))
