"""Reading windows and scattered cells so that each block of a file is decompressed once."""

from collections.abc import Sequence
from functools import partial
from math import lcm, prod
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from pyproj import CRS

from geosample.core.arrays import Array, batches
from geosample.core.parallel import in_threads, thread_count
from geosample.domain.bands import Band, any_of, by_source
from geosample.domain.grids import Grid, Window

_ALIGNMENT = 256
_WINDOW_CELLS = 512 * 512
_MAX_WINDOW_CELLS = 5 * _WINDOW_CELLS
_MAX_WINDOW_HEIGHT = 1024
_MANY_FILES = 4
_FEWEST_WINDOWS = 12  # To share a small raster among the cores.
# GDAL caches the blocks of a file until it is closed.
_VALUES_PER_OPENING = 2**23
MAX_SCANNED_CELLS = 10**9
_CODES: WeakKeyDictionary[Band, Array] = WeakKeyDictionary()


def windows(bands: Sequence[Band]) -> list[Window]:
    """Windows that cover a shared grid row by row, of whole blocks where memory allows."""
    grid, blocks = bands[0].source.grid, [band.source.block for band in bands]
    height, width = (_spanning({block[axis] for block in blocks}) for axis in (0, 1))
    height = min(height, _MAX_WINDOW_HEIGHT)
    width = min(width, _rounded_up(grid.shape[1]))
    if height * width > _MAX_WINDOW_CELLS:
        width = _rounded_up(-(-width // -(-height * width // _MAX_WINDOW_CELLS)))
    # Each window opens every file, which for a single band costs a quarter as much as reading it.
    cells = _WINDOW_CELLS * (4 if len(by_source(bands)) >= _MANY_FILES else 1)
    cells = min(cells, _VALUES_PER_OPENING // len(bands), prod(grid.shape) // _FEWEST_WINDOWS)
    width = min(width * max(1, cells // (height * width)), _rounded_up(grid.shape[1]))
    height *= max(1, cells // (height * width))
    return [(r, c) for r in batches(grid.shape[0], height) for c in batches(grid.shape[1], width)]


def _rounded_up(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _spanning(sizes: set[int]) -> int:
    """An aligned length that whole blocks fill, or else one that cuts few of them."""
    exact, least = lcm(_ALIGNMENT, *sizes), _rounded_up(max(sizes))
    return exact if exact <= 2 * least else least


def read_window(
    bands: Sequence[Band], window: Window, shape: tuple[int, int] | None = None
) -> list[tuple[Array, Array | None]] | None:
    """Each band's stored numbers and gaps, flat; None if some file has nothing in the window."""
    found = {}
    for source, positions in by_source(bands).items():
        with source.reader([bands[at] for at in positions]) as read:
            answer = read(window, shape)
        if answer is None:
            return None
        hidden = None if answer[1] is None else answer[1].ravel()
        for at, layer in zip(positions, answer[0], strict=True):
            stored = layer.ravel()
            found[at] = stored, any_of([bands[at].gaps(stored), hidden])
    return [found[at] for at in range(len(bands))]


def values_at(bands: Sequence[Band], xy: Array, crs: CRS) -> tuple[Array, Array]:
    """A row of numbers per band, each from its own grid; and whether each band met any point."""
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
    """As `Band.column`, but a band of bare codes gets all those in its raster as categories.

    pandas would join two columns whose categories differ as plain numbers.
    """
    if band.classes != {} or prod(band.source.grid.shape) > MAX_SCANNED_CELLS:
        return band.column(numbers)
    if band not in _CODES:
        found = list(in_threads(partial(_codes_in, band), windows([band])))
        _CODES[band] = np.unique(np.concatenate(found))
    return band.column(np.append(numbers, _CODES[band]))[: len(numbers)]


def _codes_in(band: Band, window: Window) -> Array:
    if (layers := read_window([band], window)) is None:
        return np.empty(0)
    stored, gaps = layers[0]
    return band.numbers(pd.unique(stored if gaps is None else stored[~gaps]))


def by_grid(bands: Sequence[Band]) -> dict[Grid, list[int]]:
    groups: dict[Grid, list[int]] = {}
    for source, positions in by_source(bands).items():
        groups.setdefault(source.grid, []).extend(positions)
    return groups


def read_cells(bands: Sequence[Band], rows: Array, columns: Array) -> Array:
    """A row of numbers per band, with NaN for gaps. The bands share a grid."""
    numbers = np.full((len(bands), len(rows)), np.nan)
    if not len(rows):
        return numbers
    plans: dict[tuple[int, int], _BlockOrder] = {}
    jobs = []
    sources = by_source(bands)
    for source, positions in sources.items():
        if source.block not in plans:
            plans[source.block] = _BlockOrder(source.block, rows, columns)
        plan = plans[source.block]
        share = -(-len(plan.windows) * len(sources) // thread_count())
        size = min(_VALUES_PER_OPENING // (plan.cells_per_read * len(positions)), share)
        jobs += [(positions, plan, run) for run in batches(len(plan.windows), max(size, 4))]

    def fill(job: tuple[list[int], _BlockOrder, slice]) -> None:
        positions, plan, run = job
        used = [bands[at] for at in positions]
        first, last = plan.starts[run.start], plan.starts[run.stop]
        stored = [np.zeros(last - first, band.dtype) for band in used]
        hidden = np.ones(last - first, dtype=bool)
        with used[0].source.reader(used) as read:
            for at in range(run.start, run.stop):
                if (answer := read(plan.windows[at])) is not None:
                    start, stop = plan.starts[at : at + 2]
                    cells, into = plan.offsets[start:stop], slice(start - first, stop - first)
                    for values, layer in zip(stored, answer[0], strict=True):
                        values[into] = layer.take(cells)
                    hidden[into] = False if answer[1] is None else answer[1].take(cells)
        for at, band, values in zip(positions, used, stored, strict=True):
            gaps = any_of([band.gaps(values), hidden])
            numbers[at, plan.order[first:last]] = band.numbers(values, gaps)

    list(in_threads(fill, jobs))
    return numbers


class _BlockOrder:
    """Cells sorted by block, with the least window that holds those of each block."""

    def __init__(self, block: tuple[int, int], rows: Array, columns: Array) -> None:
        height, width = block
        across = int(columns.max()) // width + 1
        n_blocks = (np.ptp(rows) // height + 1) * (np.ptp(columns) // width + 1)
        if len(rows) > 3 * n_blocks:  # Nearly all are needed: read thin blocks together.
            height *= max(1, _ALIGNMENT**2 // (height * width))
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
