"""The interface that all files and arrays of raster bands share."""

import re
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from geosample.core.arrays import Array, batches
from geosample.core.errors import needs_extra
from geosample.files.geotiff import GDAL_CACHE_BYTES
from geosample.raster.grids import Grid, Window, window_shape

# Takes layer numbers and a window, and returns each layer's stored values.
Reader: TypeAlias = Callable[[Sequence[int], Window], Sequence[Array]]
# Some decoded rows: the layer's number, the first row within the part, and the values.
Piece: TypeAlias = tuple[int, int, Array]

TILE = 256
LARGE_BLOCK_BYTES = 32 * 2**20


def load_rasterio() -> Any:
    with needs_extra("raster", "Reading rasters"):
        import rasterio
        import rasterio.shutil
    return rasterio


def small_gdal_cache() -> AbstractContextManager[Any]:
    """Limit GDAL's block cache, which by default grows to 5% of the machine's memory."""
    return load_rasterio().Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES)


@contextmanager
def open_dataset(address: str, **options: Any) -> Iterator[Any]:
    rasterio = load_rasterio()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(address, **options)
    except rasterio.RasterioIOError as error:
        if re.search("No such file|does not exist in the file system", str(error)):
            raise FileNotFoundError(f"There is no raster at {address}.") from None
        raise ValueError(
            f"{address} cannot be opened as a raster: {error} If it contains points or polygons, "
            "read it with gpd.read_file first."
        ) from None
    with dataset:
        yield dataset


class Source:
    """A set of layers on one grid. It can be pickled, and keeps no file open.

    Bands are the layers numbered from 1, and masks have numbers below 1. `block` is the shape that
    must be decoded in one piece, or None if cells can be read individually. A source that
    `is_sequential` can be read only from its start.
    """

    grid: Grid
    label: str
    stem: str | None = None  # The file name without its suffix.
    files: Sequence[Path] = ()
    block: tuple[int, int] | None = None
    value_bytes = 8
    cell_bytes = 8  # The decoded size of one cell of a block, over all its bands.
    is_sequential = False
    is_map = False  # Whether geosample wrote it.
    has_unknown_files = False  # Whether it may read from files that `paths` does not list.

    def paths(self) -> list[Path]:
        """Every known file that the source reads from."""
        return list(self.files)

    def version(self) -> Hashable:
        """A value that changes whenever the cell values may have changed."""
        return None

    def opened(self) -> AbstractContextManager[Reader]:
        raise NotImplementedError

    def written(self, layers: Sequence[int], windows: list[Window]) -> list[Window]:
        """The windows that may contain data, found without reading any cells."""
        return windows

    def overview(self, layers: Sequence[int], shape: tuple[int, int]) -> Sequence[Array] | None:
        """The whole layers at a smaller shape, if there are overviews to read them from."""
        return None

    @property
    def has_large_blocks(self) -> bool:
        """Whether even a single cell is slow to read."""
        size = 0 if self.block is None else self.block[0] * self.block[1] * self.cell_bytes
        return self.is_sequential or size > LARGE_BLOCK_BYTES

    def block_edges(self) -> tuple[Array, Array]:
        """The row and column edges that split the grid into parts made of whole blocks."""
        block = self.block if self.block and not self.is_sequential else self.grid.shape
        rows, columns = (
            np.append(np.arange(0, n, -(-TILE // size) * size), n)
            for n, size in zip(self.grid.shape, block, strict=True)
        )
        return rows, columns

    def decoded(self, layers: Sequence[int], part: Window) -> Iterator[Piece]:
        """Decode a part made of whole blocks, in pieces of bounded size."""
        height, width = window_shape(part)
        row_bytes = self.value_bytes * width
        # GDAL caches a large block while its rows are read, but only for a few bands at a time.
        is_cached = self.has_large_blocks and not self.is_sequential
        n_together = LARGE_BLOCK_BYTES // (row_bytes * height) if is_cached else len(layers)
        groups = [layers[run] for run in batches(len(layers), n_together)]
        with self.opened() as read:
            for group in groups:
                for rows in batches(height, LARGE_BLOCK_BYTES // (row_bytes * len(group))):
                    window = slice(part[0].start + rows.start, part[0].start + rows.stop), part[1]
                    for layer, values in zip(group, read(group, window), strict=True):
                        yield layer, rows.start, values
