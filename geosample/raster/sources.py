"""What every file or array of raster bands can do."""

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

# Takes layers and a window. Gives each layer's stored numbers.
Reader: TypeAlias = Callable[[Sequence[int], Window], Sequence[Array]]

TILE = 256
LARGE_BLOCK_BYTES = 32 * 2**20


def load_rasterio() -> Any:
    with needs_extra("raster", "Reading rasters"):
        import rasterio
        import rasterio.shutil
    return rasterio


def small_gdal_cache() -> AbstractContextManager[Any]:
    """GDAL would keep every block that it passes, up to a twentieth of the machine's memory."""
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
            f"{address} can't be opened as a raster: {error} If it holds points or polygons, read "
            "it first, with gpd.read_file."
        ) from None
    with dataset:
        yield dataset


class Source:
    """Some layers on one grid. It pickles, and holds no input open.

    Bands are the layers numbered from 1. Masks that are no bands have numbers below 1.
    `block` is the shape that has to be decoded in one piece, or None if any cell is as easy to
    read as any other. A source that `is_sequential` can be read only from its start.
    """

    grid: Grid
    label: str
    stem: str | None = None  # Of its file's name.
    block: tuple[int, int] | None = None
    value_bytes = 8
    cell_bytes = 8  # What one cell of a block takes once it is decoded, in all its bands.
    is_sequential = False
    is_map = False  # Whether geosample wrote it.
    has_unknown_files = False  # Whether it may come from other files than its `paths`.

    def paths(self) -> list[Path]:
        return []

    def version(self) -> Hashable:
        """Changes when the values may have changed."""
        return None

    def opened(self) -> AbstractContextManager[Reader]:
        raise NotImplementedError

    def written(self, layers: Sequence[int], windows: list[Window]) -> list[Window]:
        """The windows that may hold data, found without reading any."""
        return windows

    def overview(self, layers: Sequence[int], shape: tuple[int, int]) -> Sequence[Array] | None:
        """The whole layers at a smaller shape, if there are overviews to read them from."""
        return None

    @property
    def has_large_blocks(self) -> bool:
        """Whether even a single cell is costly to read."""
        size = 0 if self.block is None else self.block[0] * self.block[1] * self.cell_bytes
        return self.is_sequential or size > LARGE_BLOCK_BYTES

    def block_edges(self) -> tuple[Array, Array]:
        """The rows and columns that cut the grid into parts of whole blocks, none of them thin."""
        block = self.block if self.block and not self.is_sequential else self.grid.shape
        rows, columns = (
            np.append(np.arange(0, n, -(-TILE // size) * size), n)
            for n, size in zip(self.grid.shape, block, strict=True)
        )
        return rows, columns

    def decoded(self, layers: Sequence[int], part: Window) -> Iterator[tuple[int, int, Array]]:
        """A part of whole blocks in pieces of bounded size: a layer, a first row, and values."""
        height, width = window_shape(part)
        row_bytes = self.value_bytes * width
        # GDAL holds a large block while its rows are read, but only for a few bands at a time.
        is_held = self.has_large_blocks and not self.is_sequential
        n_together = LARGE_BLOCK_BYTES // (row_bytes * height) if is_held else len(layers)
        groups = [layers[run] for run in batches(len(layers), n_together)]
        with self.opened() as read:
            for group in groups:
                for rows in batches(height, LARGE_BLOCK_BYTES // (row_bytes * len(group))):
                    window = slice(part[0].start + rows.start, part[0].start + rows.stop), part[1]
                    for layer, values in zip(group, read(group, window), strict=True):
                        yield layer, rows.start, values
