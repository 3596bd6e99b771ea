"""A domain of raster cells."""

from collections.abc import Hashable, Sequence
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
from pyproj import CRS

from geosample.core.arrays import Array
from geosample.core.errors import CRSError
from geosample.domain.bands import Band, any_of, by_source, table_of, window_shape
from geosample.domain.base import Chunk, Domain, Holes
from geosample.domain.drawing import draw_cells
from geosample.domain.grids import Window
from geosample.domain.rasters import Rasters, bands_of, may_resample
from geosample.domain.reading import read_cells, read_window, values_at, windows


class RasterDomain(Domain):
    """The cells where every used band has data. Coordinates come in `crs`."""

    noun = "cell"

    def __init__(
        self,
        rasters: Rasters,
        crs: CRS | None,
        features: Sequence[Hashable] = (),
        name: str = "domain",
        *,
        resample: bool = False,
    ) -> None:
        if crs is None:
            raise CRSError(
                f"The data has no CRS, so it can't be placed on the rasters of {name}. Fix: "
                "data = data.set_crs(..., allow_override=True) with the CRS it is in."
            )
        self.rasters, self.crs, self.name = rasters, crs, name
        self.bands = bands_of(rasters, list(features) or None, name)
        first = next(band for band in bands_of(rasters) if band in self.bands)
        self.grid = first.source.grid
        fits = {source: self.grid.matches(source.grid) for source in by_source(self.bands)}
        self._aligned = [band for band in self.bands if fits[band.source]]
        self._resampled = [band for band in self.bands if not fits[band.source]]
        if self._resampled and not (resample or may_resample(rasters)):
            other = self._resampled[0]
            raise ValueError(
                f"The bands of {name} are on different grids: {first.name!r} has {self.grid}, and "
                f"{other.name!r} has {other.source.grid}. To read all on the grid of the first, "
                "use gs.Rasters(..., resample=True)."
            )

    @cached_property
    def paths(self) -> list[Path]:
        """Every file of the rasters, used or not: none may be written over."""
        sources = by_source(bands_of(self.rasters))
        return list(dict.fromkeys(path for source in sources for path in source.paths()))

    def parts(self) -> list[Window]:
        return windows(self._aligned)

    def written(self, parts: list[Window]) -> list[Window]:
        """The parts, without those that a sparse file leaves out."""
        for source, positions in by_source(self._aligned).items():
            parts = source.written([self._aligned[at] for at in positions], parts)
        return parts

    def read(self, part: Window) -> Chunk:
        positions, numbers, holes = self.numbers_in(part)
        areas = self.grid.areas(*self.cells(part, positions)) if self.grid.is_uneven else None
        return Chunk(
            table_of(self.bands, numbers),
            positions,
            lambda: self.grid.centres(*self.cells(part, positions), self.crs),
            areas,
            holes,
        )

    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        chunk = self.chunk_at(*draw_cells(self, n, rng))
        if not len(chunk):
            raise ValueError(f"{self.name} is empty: no cell has data in every band that is used.")
        return chunk

    def chunk_at(self, cells: Array, numbers: Array) -> Chunk:
        """Cells by their flat number in the grid. Drawn by area, they all count the same."""
        rows, columns = np.divmod(cells, self.grid.shape[1])
        table = table_of(self.bands, numbers)
        return Chunk(table, cells, lambda: self.grid.centres(rows, columns, self.crs))

    @staticmethod
    def cells(window: Window, positions: Array) -> tuple[Array, Array]:
        """The row and column in the grid of flat positions in a window."""
        rows, columns = np.divmod(positions, window_shape(window)[1])
        return rows + window[0].start, columns + window[1].start

    def numbers_in(self, window: Window) -> tuple[Array, Array, Holes]:
        """The flat positions of a window's cells that have data, and a row of numbers per band."""
        layers = read_window(self._aligned, window)
        if layers is None:
            return np.empty(0, dtype=np.intp), np.empty((len(self.bands), 0)), Holes()
        masks = [gaps for _, gaps in layers]
        has_data = None if (gaps := any_of(masks)) is None else ~gaps
        holes = _holes(self._aligned, masks, gaps)
        positions = np.arange(len(layers[0][0])) if has_data is None else has_data.nonzero()[0]
        numbers = np.empty((len(self.bands), len(positions)))
        for band, (stored, _) in zip(self._aligned, layers, strict=True):
            kept = stored if has_data is None else stored.take(positions)
            band.numbers(kept, out=numbers[self.bands.index(band)])
        if not self._resampled:
            return positions, numbers, holes
        self._resample(numbers, *self.cells(window, positions))
        missing = list(np.isnan(numbers))
        kept = np.flatnonzero(~(in_any := reduce(np.logical_or, missing)))
        holes += _holes(self.bands, missing, in_any)
        return positions[kept], numbers.take(kept, axis=1), holes

    def numbers_at(self, rows: Array, columns: Array) -> Array:
        """A row of numbers per band, with NaN for gaps."""
        numbers = np.empty((len(self.bands), len(rows)))
        numbers[list(map(self.bands.index, self._aligned))] = read_cells(
            self._aligned, rows, columns
        )
        if self._resampled:
            self._resample(numbers, rows, columns)
        return numbers

    def _resample(self, numbers: Array, rows: Array, columns: Array) -> None:
        centres = self.grid.centres(rows, columns, self.grid.crs)
        found = values_at(self._resampled, centres, self.grid.crs)[0]
        numbers[list(map(self.bands.index, self._resampled))] = found


def _holes(bands: Sequence[Band], masks: Sequence[Array | None], union: Array | None) -> Holes:
    """From each band's gaps, and the `union` of them."""
    if union is None:
        return Holes()
    known = {band.name: mask for band, mask in zip(bands, masks, strict=True) if mask is not None}
    in_all = np.count_nonzero(reduce(np.logical_and, known.values())) * (len(known) == len(bands))
    lacking = (name for name, mask in known.items() if np.count_nonzero(mask) > in_all)
    return Holes(int(np.count_nonzero(union) - in_all), frozenset(lacking))
