"""Reading windows and scattered cells so that each block of a file is decompressed once."""

from collections.abc import Sequence
from functools import partial
from math import prod
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from pyproj import CRS

from geosample.core.arrays import Array, batches
from geosample.core.parallel import in_threads, thread_count
from geosample.raster import staging
from geosample.raster.bands import Band, by_source, layers_of
from geosample.raster.gaps import find_gaps
from geosample.raster.grids import Grid, Window
from geosample.raster.sources import TILE, Source
from geosample.raster.windows import windows

# GDAL caches the blocks of a file until it is closed.
_VALUES_PER_OPENING = 2**23
MAX_SCANNED_CELLS = 10**9
_CODES: WeakKeyDictionary[Band, Array] = WeakKeyDictionary()


def read_window(bands: Sequence[Band], window: Window) -> list[tuple[Array, Array | None]]:
    """Each band's stored values and nodata mask in a window, as flat arrays."""
    found = {}
    for source, positions in by_source(bands).items():
        used = [bands[at] for at in positions]
        numbers = layers_of(used)
        with staging.reader(source, is_scan=True) as read:
            layers = dict(zip(numbers, map(np.ravel, read(numbers, window)), strict=True))
        for at, band, gaps in zip(positions, used, find_gaps(used, layers), strict=True):
            found[at] = layers[band.number], gaps
    return [found[at] for at in range(len(bands))]


def read_coarsely(band: Band, shape: tuple[int, int]) -> Array:
    """The whole band at a lower resolution, as a flat array.

    Categorical bands do not use overviews, which may have interpolated the class codes.
    """
    numbers = layers_of([band])
    if band.classes is None and (found := band.source.overview(numbers, shape)):
        layers = dict(zip(numbers, map(np.ravel, found), strict=True))
        return band.numbers(layers[band.number], *find_gaps([band], layers))
    rows, columns = (
        ((np.arange(n) + 0.5) * (size / n)).astype(int)
        for size, n in zip(band.source.grid.shape, shape, strict=True)
    )
    return read_cells([band], rows.repeat(len(columns)), np.tile(columns, len(rows)))[0]


def values_at(bands: Sequence[Band], xy: Array, crs: CRS) -> tuple[Array, Array]:
    """The values at points, with one row per band, and whether any point is on each band's grid."""
    numbers = np.full((len(bands), len(xy)), np.nan)
    overlaps = np.zeros(len(bands), dtype=bool)
    for grid, positions in by_grid(bands).items():
        inside, rows, columns = grid.cells_at(xy, crs)
        overlaps[positions] = len(rows) > 0
        found = read_cells([bands[at] for at in positions], rows, columns)
        for at, values in zip(positions, found, strict=True):
            numbers[at, inside] = values
    return numbers, overlaps


def user_column(band: Band, numbers: Array) -> Array | pd.Categorical:
    """Like `Band.column`, but a band with unnamed classes gets all its codes as categories.

    pandas would convert two columns with different categories to numbers when joining them.
    """
    if band.classes != {} or prod(band.source.grid.shape) > MAX_SCANNED_CELLS:
        return band.column(numbers)
    if band not in _CODES:
        parts = band.source.written([band.number], windows([band]))
        found = in_threads(partial(_codes_in, band), parts, scan_threads([band]))
        _CODES[band] = np.unique(np.concatenate([[], *found]))
    return band.column(np.append(numbers, _CODES[band]))[: len(numbers)]


def _codes_in(band: Band, window: Window) -> Array:
    ((stored, gaps),) = read_window([band], window)
    return band.numbers(pd.unique(stored if gaps is None else stored[~gaps]))


def by_grid(bands: Sequence[Band]) -> dict[Grid, list[int]]:
    groups: dict[Grid, list[int]] = {}
    for source, positions in by_source(bands).items():
        groups.setdefault(source.grid, []).extend(positions)
    return groups


def scan_threads(bands: Sequence[Band]) -> int | None:
    """Large blocks are read on one thread, since several would evict each other's cached data."""
    return 1 if any(band.source.has_large_blocks for band in bands) else None


def read_cells(bands: Sequence[Band], rows: Array, columns: Array) -> Array:
    """The values at cells of a shared grid, with one row per band and NaN for nodata."""
    numbers = np.full((len(bands), len(rows)), np.nan)
    if not len(rows):
        return numbers
    plans: dict[tuple[int, int], _BlockOrder] = {}
    jobs = []
    sources = by_source(bands)
    for source, positions in sources.items():
        if (block := _block_to_read(source)) not in plans:
            plans[block] = _BlockOrder(block, rows, columns)
        plan = plans[block]
        share = -(-len(plan.windows) * len(sources) // thread_count())
        size = min(_VALUES_PER_OPENING // (plan.cells_per_read * len(positions)), share)
        jobs += [(positions, plan, run) for run in batches(len(plan.windows), max(size, 4))]

    def fill(job: tuple[list[int], _BlockOrder, slice]) -> None:
        positions, plan, run = job
        used = [bands[at] for at in positions]
        layers = plan.read(used, run)
        into = plan.order[plan.starts[run.start] : plan.starts[run.stop]]
        for at, band, gaps in zip(positions, used, find_gaps(used, layers), strict=True):
            numbers[at, into] = band.numbers(layers[band.number], gaps)

    list(in_threads(fill, jobs, scan_threads(bands)))
    return numbers


def stored_at(bands: Sequence[Band], rows: Array, columns: Array) -> dict[int, Array]:
    """The stored values of one source's bands at a few cells, by layer."""
    plan = _BlockOrder(_block_to_read(bands[0].source), rows, columns)
    layers = plan.read(bands, slice(0, len(plan.windows)))
    return {layer: values[np.argsort(plan.order)] for layer, values in layers.items()}


def _block_to_read(source: Source) -> tuple[int, int]:
    return source.block if source.block and not source.has_large_blocks else (TILE, TILE)


class _BlockOrder:
    """Cells sorted by block, with the smallest window that contains the cells of each block."""

    def __init__(self, block: tuple[int, int], rows: Array, columns: Array) -> None:
        height, width = block
        across = int(columns.max()) // width + 1
        n_blocks = (np.ptp(rows) // height + 1) * (np.ptp(columns) // width + 1)
        if len(rows) > 3 * n_blocks:  # Nearly all blocks are needed, so read thin ones together.
            height *= max(1, TILE**2 // (height * width))
        self.cells_per_read = height * width
        keys = rows // height * across + columns // width
        self.order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
        keys, rows, columns = keys[self.order], rows[self.order], columns[self.order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        self.starts = [*starts.tolist(), len(keys)]
        top, left = (np.minimum.reduceat(axis, starts) for axis in (rows, columns))
        bottom, right = (np.maximum.reduceat(axis, starts) + 1 for axis in (rows, columns))
        edges = np.column_stack([top, bottom, left, right]).tolist()
        self.windows = [(slice(a, b), slice(c, d)) for a, b, c, d in edges]
        at = np.repeat(np.arange(len(starts)), np.diff(self.starts))
        self.offsets = (rows - top[at]) * (right - left)[at] + columns - left[at]

    def read(self, bands: Sequence[Band], run: slice) -> dict[int, Array]:
        """The layers of one source's bands, at the cells of a run of windows."""
        numbers, found = layers_of(bands), []
        with staging.reader(bands[0].source, is_scan=False) as read:
            for at in range(run.start, run.stop):
                cells = self.offsets[self.starts[at] : self.starts[at + 1]]
                found.append([layer.take(cells) for layer in read(numbers, self.windows[at])])
        return dict(zip(numbers, map(np.concatenate, zip(*found, strict=True)), strict=True))
