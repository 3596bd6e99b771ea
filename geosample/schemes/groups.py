"""Groups of rows that stay whole, such as a polygon's pixels or a station's visits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from geosample.core.arrays import Array, dense_codes
from geosample.space.grid import Blocks


def group_means(coords: Array, groups: Array) -> Array:
    """One row of coordinates per group."""
    # Averaging offsets from one member gives exactly equal means to groups at one location.
    anchors = coords[_representatives(groups)]
    sums = np.column_stack([np.bincount(groups, axis) for axis in (coords - anchors[groups]).T])
    return anchors + sums / np.bincount(groups)[:, None]


def whole_in_blocks(tiles: Blocks, groups: Array | None) -> Blocks:
    """Move each group to the block that has most of its rows. Blocks left empty are dropped."""
    if groups is None or not is_parted(tiles.of_row[None], groups):
        return tiles
    pairs, codes = dense_codes(groups.astype(np.int64) * len(tiles) + tiles.of_row)
    group, block = np.divmod(pairs, len(tiles))
    order = np.lexsort((-np.bincount(codes), group))
    kept, block_of_group = dense_codes(block[order[np.diff(group, prepend=-1) > 0]])
    return Blocks(
        block_of_group[groups],
        tiles.grid_column[kept],
        tiles.grid_row[kept],
        partial(_take, tiles.polygons, kept),
        None if tiles.names is None else tiles.names[kept],
    )


def is_parted(labels: Array, groups: Array) -> bool:
    """Whether the rows of some group differ in some row of `labels`."""
    member = _representatives(groups)
    return any((each[member][groups] != each).any() for each in labels)


def _representatives(groups: Array) -> Array:
    """One row of each group."""
    member = np.zeros(groups.max() + 1, dtype=np.intp)
    member[groups] = np.arange(len(groups))
    return member


def _take(polygons: Callable[[], Array], kept: Array) -> Array:
    return polygons()[kept]
