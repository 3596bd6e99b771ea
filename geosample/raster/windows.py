"""Splitting a grid into windows that follow the files' blocks and fit in memory."""

from collections.abc import Sequence
from math import lcm, prod

from geosample.core.arrays import batches
from geosample.raster.bands import Band, by_source
from geosample.raster.grids import Window
from geosample.raster.sources import TILE

_WINDOW_CELLS = 512 * 512
_MAX_WINDOW_CELLS = 5 * _WINDOW_CELLS
_MAX_WINDOW_HEIGHT = 1024
_MAX_WINDOW_BYTES = 64 * 2**20
_SMALLEST_TILE = 16  # In a GeoTIFF.
_MANY_FILES = 4
_MIN_WINDOWS = 12  # So that a small raster can use several cores too.


def windows(bands: Sequence[Band], n_layers: int = 0) -> list[Window]:
    """Windows that cover a shared grid row by row, made of whole blocks if memory allows.

    Each window leaves memory for `n_layers` result layers, and starts on a multiple of `tile_side`.
    """
    shape, sources = bands[0].source.grid.shape, by_source(bands)
    side, limit = tile_side(bands, n_layers), min(_max_cells(bands, n_layers), _MAX_WINDOW_CELLS)

    def rounded_up(size: int) -> int:
        return -(-size // side) * side

    def spanning(sizes: set[int]) -> int:
        """A multiple of `side` that fits whole blocks if possible, or else splits few blocks."""
        exact, least = lcm(side, *sizes), rounded_up(max(sizes, default=1))
        return exact if exact <= 2 * least else least

    blocks = [source.block for source in sources if source.block and not source.has_large_blocks]
    height, width = (spanning({block[axis] for block in blocks}) for axis in (0, 1))
    height = min(height, _MAX_WINDOW_HEIGHT, limit // side**2 * side)
    width = min(width, rounded_up(shape[1]))
    n_across = -(-width // (limit // (height * side) * side))
    width = rounded_up(-(-width // n_across))
    # Each window opens every file. For a single band, that adds a quarter to the reading time.
    cells = _WINDOW_CELLS * (4 if len(sources) >= _MANY_FILES else 1)
    cells = min(cells, limit, prod(shape) // _MIN_WINDOWS)
    width = min(width * max(1, cells // (height * width)), rounded_up(shape[1]))
    height *= max(1, cells // (height * width))
    return [(r, c) for r in batches(shape[0], height) for c in batches(shape[1], width)]


def tile_side(bands: Sequence[Band], n_layers: int) -> int:
    """The side of an output tile: `TILE`, or less if there are hundreds of bands or layers."""
    side = TILE
    while side > _SMALLEST_TILE and side**2 > _max_cells(bands, n_layers):
        side //= 2
    return side


def spread(parts: list[Window], n_cells: int) -> list[Window]:
    """Windows from all over the grid, in order, that contain about `n_cells` together."""
    total = sum((r.stop - r.start) * (c.stop - c.start) for r, c in parts)
    if total <= n_cells:
        return parts
    # Golden-ratio steps avoid regular patterns, whatever the number of windows per row.
    steps = range(1, max(len(parts) * n_cells // total, 8) + 1)
    return [parts[at] for at in sorted({int(step * 0.618034 % 1 * len(parts)) for step in steps})]


def _max_cells(bands: Sequence[Band], n_layers: int) -> int:
    # Each band also has a nodata mask, and each result layer is copied when it is written.
    cell_bytes = sum(band.dtype.itemsize + 1 for band in bands) + 8 * n_layers
    return max(_MAX_WINDOW_BYTES // cell_bytes, _SMALLEST_TILE**2)
