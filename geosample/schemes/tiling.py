"""Builds blocks from the options `cellsize`, `grid`, `blocks`, `shape` and `origin`."""

from typing import Any

import numpy as np

from geosample.core.arguments import one_of, refuse_unused, whole_number
from geosample.core.arrays import Array
from geosample.core.errors import warn
from geosample.schemes.builder import FoldBuilder
from geosample.schemes.groups import whole_in_blocks
from geosample.space.grid import MAX_CELLS_ACROSS, Blocks, hexagons, own_blocks, squares
from geosample.space.units import Distance

DEFAULT_GRID = (10, 10)
_NEARLY_ALL = 0.9
_ENOUGH_ROWS_TO_TELL = 20


def tile(
    builder: FoldBuilder,
    cellsize: Distance | None,
    grid: tuple[int, int] | None,
    blocks: Any,
    shape: str,
    origin: tuple[float, float] | None,
) -> Blocks:
    """The occupied blocks. Their size is recorded in the builder's settings."""
    sites = builder.sites
    sites.check_crs()
    one_of("shape", shape, ["square", "hexagon"])
    if blocks is not None:
        hexagon = None if shape == "square" else shape
        refuse_unused("with blocks", cellsize=cellsize, grid=grid, origin=origin, shape=hexagon)
        tiles = own_blocks(sites, blocks)
        builder.settings["blocks"] = f"{len(tiles):,} given polygons"
        return whole_in_blocks(tiles, builder.groups)
    corner = sites.bounds[:2] if origin is None else _origin(origin)
    if cellsize is not None:
        refuse_unused("with cellsize", grid=grid)
        size, cover = np.full(2, sites.unit.parse("cellsize", cellsize, positive=True)), None
        shown = sites.unit.show(cellsize)
    else:
        cover = _grid(DEFAULT_GRID if grid is None else grid)
        # The grid spans from the origin to the far corner, or shifts to one that lies inside.
        start = np.minimum(corner, sites.bounds[:2])
        size = _cell_size(sites.bounds[2:] - start, cover, regular=shape == "hexagon")
        cover = cover if (start == corner).all() else None
        shown = " by ".join(dict.fromkeys(map(sites.unit.show, size)))
    if shape == "hexagon":
        tiles = hexagons(sites.xy, corner, size[0])
    else:
        tiles = squares(sites.xy, corner, size, cover=cover)
    builder.settings["hexagons of" if shape == "hexagon" else "cells of"] = shown
    if origin is not None:
        builder.settings["origin"] = "({:.12g}, {:.12g})".format(*corner)
    chosen = cellsize is not None or grid is not None
    if chosen and len(tiles) >= _NEARLY_ALL * len(sites) >= _ENOUGH_ROWS_TO_TELL:
        warn(
            f"Cells of {shown} put {len(sites):,} rows in {len(tiles):,} blocks, which amounts to "
            f"random folds. The data spans {sites.extent()}; a cellsize without a unit is in "
            f"{sites.unit.name}, not degrees."
        )
    return whole_in_blocks(tiles, builder.groups)


def _grid(grid: Any) -> tuple[int, int]:
    if np.shape(grid) != (2,):
        raise ValueError(f"grid must be (columns, rows), such as (10, 10); got {grid!r}.")
    columns, rows = (whole_number("grid", cells, 1, MAX_CELLS_ACROSS - 1) for cells in grid)
    return columns, rows


def _origin(origin: Any) -> Array:
    corner = np.asarray(origin)
    if corner.shape != (2,) or corner.dtype.kind not in "iuf" or not np.isfinite(corner).all():
        raise ValueError(f"origin must be (x, y), two numbers in the data's CRS; got {origin!r}.")
    return corner.astype(float)


def _cell_size(extent: Array, grid: tuple[int, int], *, regular: bool) -> Array:
    size = extent / grid
    # Rows on one line have no height to divide, apart from rounding errors.
    flat = size <= size.max() * 1e-9
    if flat.any():
        return np.full(2, size.max() or 1.0)
    # A regular hexagon gets the area of one cell, so that there are about as many.
    return np.full(2, np.sqrt(size.prod() * 2 / np.sqrt(3))) if regular else size
