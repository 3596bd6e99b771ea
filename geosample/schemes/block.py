"""Folds of whole blocks."""

from typing import Literal

import geopandas as gpd
import numpy as np

from geosample.core.aliases import ColumnOrValues, Geometry
from geosample.core.arguments import Seed, one_of
from geosample.core.arrays import Array
from geosample.core.errors import FoldError, argument
from geosample.folds.folds import Folds
from geosample.schemes.builder import DEFAULT_SPLITS, FoldBuilder
from geosample.schemes.tiling import tile
from geosample.space.grid import Blocks
from geosample.space.units import Distance

METHODS = ("random", "balanced", "continuous", "snake", "checkerboard")


def spatial_block_cv(
    data: gpd.GeoDataFrame,
    *,
    cellsize: Distance | None = None,
    grid: tuple[int, int] | None = None,
    blocks: Geometry | None = None,
    shape: Literal["square", "hexagon"] = "square",
    origin: tuple[float, float] | None = None,
    method: Literal["random", "balanced", "continuous", "snake", "checkerboard"] = "random",
    n_splits: int | Literal["auto"] | None = "auto",
    radius: Distance | None = None,
    buffer: Distance | None = None,
    group: ColumnOrValues | None = None,
    stratify: ColumnOrValues | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """Tile the map with blocks and hold out whole ones. Rows are located by their centroids.

    Parameters
    ----------
    data : GeoDataFrame
        Points, lines or polygons in a projected CRS; see `project`.
    cellsize : distance, optional
        The side of a square, or the distance between a hexagon's opposite edges: a number in the
        CRS's unit, or text such as "50 km". Give one of `cellsize`, `grid` and `blocks`.
    grid : (int, int), optional
        Columns and rows over the data's extent; 10 by 10 by default. Hexagons stay regular and
        get the area of such a cell.
    blocks : GeoDataFrame or GeoSeries, optional
        Your own polygons, such as catchments. Every row must lie in one.
    shape : "square" or "hexagon"
    origin : (x, y), optional
        A corner of the grid; by default the lower left of the data.
    method : str
        How blocks are assigned to folds. "random" gives each fold the same number of random blocks,
        and "balanced" the same number of rows. "continuous" cycles through the folds from left to
        right, starting at the bottom row. "snake" does the same but reverses every second row.
        "checkerboard" gives two folds.
    n_splits : int, "auto" or None
        The number of folds; None for one per block. "auto" is 10, or 2 for a checkerboard.
    radius : distance, optional
        Rows within this distance of a held-out row are added to the test set.
    buffer : distance, optional
        Rows within this distance of a test row are excluded from training.
    group : column name or values, optional
        Keep the rows of a group together, such as a polygon's pixels or a station's visits. A
        group goes to the block that has most of its rows. No group is both trained on and
        tested: if `radius` covers part of one, the rest is excluded. By default, the cells that
        `extract` returns for one polygon are a group, and so are polygons that share cells.
    stratify : column name or values, optional
        Distribute these classes evenly over the folds. Numeric values are binned into quartiles; up
        to 20 distinct whole numbers count as classes.
    n_repeats : int
        The number of times to repeat the cross-validation, each time with different folds.
    random_state : int or NumPy generator, optional
        The seed. By default, a random seed is used and recorded as `Folds.seed`.

    Returns
    -------
    Folds
        With the `blocks` that they are made of.

    See Also
    --------
    spatial_clustering_cv : One compact region per fold.
    spatial_holdout : One split of blocks.

    Examples
    --------
    >>> x, y = np.meshgrid(range(500000, 506000, 1000), range(5000000, 5004000, 1000))
    >>> lattice = gs.from_xy({"x": x.ravel(), "y": y.ravel()}, crs=32633)
    >>> folds = gs.spatial_block_cv(lattice, cellsize="2 km", n_splits=4, method="snake")
    >>> folds.labels().to_numpy().reshape(4, 6)[::-1]
    array([[1, 1, 0, 0, 3, 3],
           [1, 1, 0, 0, 3, 3],
           [0, 0, 1, 1, 2, 2],
           [0, 0, 1, 1, 2, 2]])
    """
    one_of("method", method, METHODS)
    if n_splits == "auto":
        n_splits = 2 if method == "checkerboard" else DEFAULT_SPLITS
    builder = FoldBuilder(
        "Block folds",
        data,
        radius=radius,
        buffer=buffer,
        group=group,
        stratify=stratify,
        n_repeats=n_repeats,
        random_state=random_state,
    )
    tiles = tile(builder, cellsize, grid, blocks, shape, origin)
    if method != "random":
        builder.settings["method"] = method
    if method in ("random", "balanced"):
        if method == "balanced" and n_splits is None:
            raise ValueError(
                f"{argument('method', method)} cannot be used with one fold per block. Set "
                f"{argument('n_splits')}."
            )
        labels = builder.spread(
            tiles.of_row, n_splits, "occupied blocks", balanced=method == "balanced"
        )
        return builder.folds(labels, blocks=tiles)
    builder.require_no_random_options(f"with {argument('method', method)}")
    if method == "checkerboard":
        if shape != "square" or blocks is not None:
            raise ValueError(f"{argument('method', method)} needs a grid of squares.")
        fold_of = _checkerboard(tiles, n_splits)
    else:
        steps = _snake(tiles) if method == "snake" else np.arange(len(tiles))
        fold_of = steps % builder.count_folds(n_splits, len(tiles), "occupied blocks")
    return builder.folds(fold_of[tiles.of_row][None], blocks=tiles)


def _snake(tiles: Blocks) -> Array:
    """The position of each block on a path that reverses direction after every occupied row."""
    row = np.unique(tiles.grid_row, return_inverse=True)[1]
    return np.argsort(np.lexsort((np.where(row % 2, -1, 1) * tiles.grid_column, row)))


def _checkerboard(tiles: Blocks, n_splits: int | None) -> Array:
    if n_splits != 2:
        raise ValueError(f"A checkerboard gives 2 folds, not {argument('n_splits', n_splits)}.")
    colour = (tiles.grid_column + tiles.grid_row) % 2
    if colour.min() == colour.max():
        raise FoldError(
            "2 folds need rows on both colours of the checkerboard, but all lie on one. Use a "
            "smaller cellsize."
        )
    return colour
