"""Square, hexagonal and user-defined blocks. Only occupied blocks get polygons."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely

from geosample.core.arrays import Array, dense_codes
from geosample.core.errors import refuse_rows
from geosample.space.sites import Sites

MAX_CELLS_ACROSS = 10**9
_ROW_SPACING = np.sqrt(3) / 2
# Hexagon corners lie on an integer lattice, so that neighbours share exactly equal vertices.
_CORNER_STEP = np.array([0.5, 1 / np.sqrt(12)])
_CORNERS = np.array([(0, -2), (1, -1), (1, 1), (0, 2), (-1, 1), (-1, -1)])


@dataclass(frozen=True)
class Blocks:
    """The occupied blocks, numbered left to right from the bottom row up."""

    of_row: Array
    grid_column: Array
    grid_row: Array
    polygons: Callable[[], Array]
    names: Array | None = None

    def __len__(self) -> int:
        return len(self.grid_row)

    @classmethod
    def given(cls, of_row: Array, polygons: Array, names: Array | None) -> "Blocks":
        """Blocks from polygons that are already sorted. Their centroids define the grid rows."""
        rows = _centre_rows(polygons)
        return cls(of_row, np.arange(len(polygons)), rows, partial(np.copy, polygons), names)


def squares(
    xy: Array, origin: Array, size: Array, *, cover: tuple[int, int] | None = None
) -> Blocks:
    """Half-open rectangles. A grid of `cover` columns and rows also includes its far edges."""
    column, row = (np.floor(steps).astype(np.int64) for steps in _steps(xy, origin, size))
    if cover is not None:
        column, row = column.clip(0, cover[0] - 1), row.clip(0, cover[1] - 1)
    of_row, column, row = _occupied(column, row)
    return Blocks(of_row, column, row, partial(_boxes, column, row, origin, size))


def hexagons(xy: Array, origin: Array, size: float) -> Blocks:
    """Pointy-top hexagons with a corner at `origin`, and `size` between opposite edges."""
    first_centre = origin + size * _CORNER_STEP
    x, y = _steps(xy, first_centre, size * np.array([1, _ROW_SPACING]))
    # A point belongs to the nearer of the closest centres in the rows below and above it.
    below = np.floor(y)
    shift = (below.astype(np.int64) & 1) / 2
    column_below, column_above = np.floor(x - shift + 0.5), np.floor(x + shift)
    to_below = (x - shift - column_below) ** 2 + 0.75 * (y - below) ** 2
    to_above = (x + shift - 0.5 - column_above) ** 2 + 0.75 * (below + 1 - y) ** 2
    is_above = to_above <= to_below
    of_row, column, row = _occupied(
        np.where(is_above, column_above, column_below).astype(np.int64),
        (below + is_above).astype(np.int64),
    )
    return Blocks(of_row, column, row, partial(_hexagons, column, row, first_centre, size))


def own_blocks(sites: Sites, blocks: Any) -> Blocks:
    """The user's polygons as blocks. A row in several polygons belongs to the first one."""
    given = sites.beside(blocks, "blocks")
    polygons = given.shapes
    refuse_rows(shapely.get_dimensions(polygons) != 2, given.index, "blocks is not a polygon")
    owner = np.full(len(sites), len(polygons))
    rows = np.arange(len(sites))
    # A centroid can be outside every block although its shape is in one, as with a U shape.
    for shapes in [sites.shapes] if sites.all_points else [shapely.points(sites.xy), sites.shapes]:
        block, found = shapely.STRtree(shapes[rows]).query(polygons, "intersects")
        np.minimum.at(owner, rows[found], block)
        rows = (owner == len(polygons)).nonzero()[0]
    refuse_rows(
        owner == len(polygons),
        sites.index,
        "The data lies outside every polygon of blocks",
        "Extend the polygons, or drop those rows",
    )
    used, codes = dense_codes(owner)
    order = np.lexsort((given.xy[used, 0], _centre_rows(polygons[used])))
    return Blocks.given(
        np.argsort(order)[codes], polygons[used][order], given.index[used[order]].to_numpy()
    )


def _centre_rows(polygons: Array) -> Array:
    heights = shapely.get_y(shapely.centroid(polygons))
    order = np.argsort(heights)
    is_new_row = np.diff(heights[order], prepend=-np.inf) > 1e-6 * np.sqrt(
        shapely.area(polygons).max()
    )
    return is_new_row.cumsum()[np.argsort(order)]


def _steps(xy: Array, origin: Array, size: Array) -> list[Array]:
    with np.errstate(over="ignore"):
        steps = [(xy[:, axis] - origin[axis]) / size[axis] for axis in (0, 1)]
    across = max(max(axis.max(), -axis.min()) for axis in steps)
    if across >= MAX_CELLS_ACROSS:
        raise ValueError(
            f"The grid would be {across:.3g} cells across, past the limit of "
            f"{MAX_CELLS_ACROSS:,}. Use a larger cellsize, or an origin near the data."
        )
    return steps


def _occupied(column: Array, row: Array) -> tuple[Array, Array, Array]:
    left, bottom = column.min(), row.min()
    width = column.max() - left + 1
    keys, of_row = dense_codes((row - bottom) * width + (column - left))
    return of_row, keys % width + left, keys // width + bottom


def _boxes(column: Array, row: Array, origin: Array, size: Array) -> Array:
    cell = np.column_stack([column, row])
    return shapely.box(*(origin + cell * size).T, *(origin + (cell + 1) * size).T)


def _hexagons(column: Array, row: Array, first_centre: Array, size: float) -> Array:
    centres = np.column_stack([2 * column + (row & 1), 3 * row])
    return shapely.polygons(first_centre + (centres[:, None] + _CORNERS) * _CORNER_STEP * size)
