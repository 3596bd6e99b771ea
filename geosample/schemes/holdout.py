"""One split of whole blocks."""

from typing import Literal

import geopandas as gpd
import numpy as np

from geosample.core.aliases import ColumnOrValues, Geometry
from geosample.core.arguments import Seed, inner_fraction
from geosample.folds.folds import Folds
from geosample.schemes.builder import FoldBuilder
from geosample.schemes.tiling import tile
from geosample.space.units import Distance


def spatial_holdout(
    data: gpd.GeoDataFrame,
    *,
    test_size: float = 0.2,
    cellsize: Distance | None = None,
    grid: tuple[int, int] | None = None,
    blocks: Geometry | None = None,
    shape: Literal["square", "hexagon"] = "square",
    origin: tuple[float, float] | None = None,
    radius: Distance | None = None,
    buffer: Distance | None = None,
    group: ColumnOrValues | None = None,
    stratify: ColumnOrValues | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """One train/test split, which tests random whole blocks with about `test_size` of the rows.

    Parameters
    ----------
    data : GeoDataFrame
        Points, lines or polygons in a projected CRS.
    test_size : float
        The share of the rows to test.
    cellsize, grid, blocks, shape, origin, radius, buffer, group, stratify, n_repeats, random_state
        As in `spatial_block_cv`.

    Returns
    -------
    Folds
        One fold in each repeat.

    See Also
    --------
    spatial_block_cv : Test every block once.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(500)
    >>> (split,) = gs.spatial_holdout(plots, test_size=0.2, random_state=0)
    >>> train, test = plots.iloc[split.train], plots.iloc[split.test]
    >>> len(train), len(test)
    (400, 100)
    """
    inner_fraction("test_size", test_size)
    builder = FoldBuilder(
        "Block hold-out",
        data,
        radius=radius,
        buffer=buffer,
        group=group,
        stratify=stratify,
        n_repeats=n_repeats,
        random_state=random_state,
    )
    tiles = tile(builder, cellsize, grid, blocks, shape, origin)
    builder.count_folds(2, len(tiles), "occupied blocks")
    builder.settings["test_size"] = f"{test_size:g}"
    shares = np.array([1 - test_size, test_size])
    labels = builder.repeat(lambda: builder.assign(tiles.of_row, shares, balanced=True) - 1)
    return builder.folds(labels, blocks=tiles)
