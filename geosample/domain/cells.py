"""A domain of raster cells."""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from math import prod
from pathlib import Path

import numpy as np
from pyproj import CRS

from geosample.core.arrays import Array, batches
from geosample.core.errors import argument
from geosample.domain.base import Chunk, Domain, MissingData
from geosample.domain.drawing import draw_cells
from geosample.raster.bands import Band, any_of, by_source, table_of
from geosample.raster.gaps import fills_met
from geosample.raster.grids import Window, crs_of_data, window_shape
from geosample.raster.rasters import Rasters, bands_of, files_of, may_resample
from geosample.raster.reading import read_cells, read_window, values_at
from geosample.raster.windows import tile_side, windows


class RasterDomain(Domain):
    """The cells where every band in use has data. Coordinates are returned in `crs`."""

    noun = "cell"
    _n_layers = 0

    def __init__(
        self,
        rasters: Rasters,
        crs: CRS | None,
        features: Sequence[Hashable] = (),
        name: str = "domain",
        *,
        resample: bool = False,
    ) -> None:
        self.rasters, self.crs, self.name = rasters, crs_of_data(crs), name
        self.bands = bands_of(rasters, list(features) or None, name)
        first = next(band for band in bands_of(rasters) if band in self.bands)
        self.grid = first.source.grid
        is_aligned = {source: self.grid.matches(source.grid) for source in by_source(self.bands)}
        self._aligned = [band for band in self.bands if is_aligned[band.source]]
        self._rows = [row for row, band in enumerate(self.bands) if is_aligned[band.source]]
        self._resampled = [band for band in self.bands if not is_aligned[band.source]]
        if self._resampled and not (resample or may_resample(rasters)):
            other = self._resampled[0]
            option = argument("resample", True, python="gs.Rasters(..., resample=True)")
            raise ValueError(
                f"The bands of {name} are on different grids: {first.name!r} has {self.grid}, and "
                f"{other.name!r} has {other.source.grid}. To read all bands on the grid of the "
                f"first, use {option}."
            )

    @cached_property
    def paths(self) -> list[Path]:
        return files_of(self.rasters)

    def parts(self) -> list[Window]:
        return windows(self._aligned, self._n_layers)

    def with_room_for(self, n_layers: int) -> "RasterDomain":
        """A copy whose parts are small enough to keep `n_layers` result layers in memory too."""
        other = copy(self)
        other._n_layers = n_layers
        return other

    @property
    def tile_side(self) -> int:
        """Each of the `parts` starts on a multiple of this."""
        return tile_side(self._aligned, self._n_layers)

    def written(self, parts: list[Window]) -> list[Window]:
        """The parts that may contain data. Those that a sparse file omits are dropped."""
        for source, positions in by_source(self._aligned).items():
            parts = source.written([self._aligned[at].number for at in positions], parts)
        return parts

    def read(self, part: Window) -> Chunk:
        return next(self.pieces(part, prod(window_shape(part))))

    def pieces(self, part: Window, size: int) -> Iterator[Chunk]:
        return (self._chunk(part, *piece) for piece in self.numbers_in(part, size))

    def _chunk(
        self, part: Window, positions: Array, numbers: Array, left_out: MissingData
    ) -> Chunk:
        areas = self.grid.areas(*self.cells(part, positions)) if self.grid.is_uneven else None
        return Chunk(
            table_of(self.bands, numbers),
            positions,
            lambda: self.grid.centres(*self.cells(part, positions), self.crs),
            areas,
            replace(left_out, fills=fills_met(self.bands)),
        )

    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        chunk = self.chunk_at(*draw_cells(self, n, rng))
        if not len(chunk):
            raise ValueError(f"{self.name} is empty: no cell has data in every band that is used.")
        return chunk

    def chunk_at(self, cells: Array, numbers: Array) -> Chunk:
        """A chunk of sampled cells, given by flat index. It needs no area weights."""
        rows, columns = np.divmod(cells, self.grid.shape[1])
        table = table_of(self.bands, numbers)
        return Chunk(table, cells, lambda: self.grid.centres(rows, columns, self.crs))

    @staticmethod
    def cells(window: Window, positions: Array) -> tuple[Array, Array]:
        """The row and column in the grid of flat positions in a window."""
        rows, columns = np.divmod(positions, window_shape(window)[1])
        return rows + window[0].start, columns + window[1].start

    def numbers_in(self, window: Window, size: int) -> Iterator[tuple[Array, Array, MissingData]]:
        """Yield the flat positions of a window's valid cells, their values, and what is missing.

        The values have one row per band. They come in batches of `size` cells, since float64 takes
        up to eight times the memory of the stored values.
        """
        layers = read_window(self._aligned, window)
        masks = [gaps for _, gaps in layers]
        gaps = any_of(masks)
        left_out = _missing_data(self._aligned, masks, gaps)
        valid = np.arange(len(layers[0][0])) if gaps is None else np.flatnonzero(~gaps)
        n_pieces = max(-(-len(valid) // size), 1)
        for run in list(batches(len(valid), -(-len(valid) // n_pieces))) or [slice(0, 0)]:
            positions = valid[run]
            numbers = np.empty((len(self.bands), len(positions)))
            for row, band, (stored, _) in zip(self._rows, self._aligned, layers, strict=True):
                band.numbers(
                    stored[run] if gaps is None else stored.take(positions), out=numbers[row]
                )
            if self._resampled:
                self._resample(numbers, *self.cells(window, positions))
                missing = list(np.isnan(numbers))
                kept = np.flatnonzero(~(in_any := reduce(np.logical_or, missing)))
                left_out += _missing_data(self.bands, missing, in_any)
                positions, numbers = positions[kept], numbers.take(kept, axis=1)
            yield positions, numbers, left_out
            left_out = MissingData()

    def numbers_at(self, rows: Array, columns: Array) -> Array:
        """The values at the given cells, with one row per band and NaN for nodata."""
        numbers = np.empty((len(self.bands), len(rows)))
        numbers[self._rows] = read_cells(self._aligned, rows, columns)
        if self._resampled:
            self._resample(numbers, rows, columns)
        return numbers

    def _resample(self, numbers: Array, rows: Array, columns: Array) -> None:
        centres = self.grid.centres(rows, columns, self.grid.crs)
        found = values_at(self._resampled, centres, self.grid.crs)[0]
        numbers[list(map(self.bands.index, self._resampled))] = found


def _missing_data(
    bands: Sequence[Band], masks: Sequence[Array | None], union: Array | None
) -> MissingData:
    """Count the partly missing cells, from each band's nodata mask and the masks' `union`."""
    if union is None:
        return MissingData()
    known = {band.name: mask for band, mask in zip(bands, masks, strict=True) if mask is not None}
    in_all = np.count_nonzero(reduce(np.logical_and, known.values())) * (len(known) == len(bands))
    incomplete = (name for name, mask in known.items() if np.count_nonzero(mask) > in_all)
    return MissingData(int(np.count_nonzero(union) - in_all), frozenset(incomplete))
