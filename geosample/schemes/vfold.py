"""Folds of single rows: the random baseline, and the same with a buffer."""

import geopandas as gpd
import numpy as np

from geosample.core.aliases import ColumnOrValues
from geosample.core.arguments import Seed
from geosample.core.arrays import Array, dense_codes
from geosample.core.columns import flags
from geosample.folds.folds import Folds
from geosample.folds.rule import NEVER_TESTED
from geosample.schemes.builder import FoldBuilder
from geosample.space.units import Distance

RANDOM = "Random folds"


def vfold_cv(
    data: gpd.GeoDataFrame,
    *,
    n_splits: int | None = 10,
    group: ColumnOrValues | None = None,
    stratify: ColumnOrValues | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """Random folds, the baseline that ignores geography. Accepts any CRS.

    Parameters
    ----------
    data : GeoDataFrame
        The data to split.
    n_splits : int or None
        The number of folds; None leaves out one row, or one group, at a time.
    group : column name or values, optional
        Assign whole groups to folds instead of rows. By default, the cells that `extract` returns
        for one polygon are a group.
    stratify, n_repeats, random_state
        As in `spatial_block_cv`.

    Returns
    -------
    Folds
        Each has the same number of rows, or of groups.

    See Also
    --------
    spatial_buffer_vfold_cv : The same with a buffer.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(100)
    >>> [len(fold.test) for fold in gs.vfold_cv(plots, n_splits=4, stratify="forest")]
    [25, 25, 25, 25]
    """
    builder = FoldBuilder(
        RANDOM,
        data,
        group=group,
        stratify=stratify,
        n_repeats=n_repeats,
        random_state=random_state,
    )
    return _random_folds(builder, np.arange(len(builder.sites)), n_splits, "rows")


def spatial_buffer_vfold_cv(
    data: gpd.GeoDataFrame,
    *,
    buffer: Distance | None,
    where: ColumnOrValues | None = None,
    n_splits: int | None = 10,
    radius: Distance | None = None,
    group: ColumnOrValues | None = None,
    stratify: ColumnOrValues | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """Random folds whose training rows keep a distance from the test rows.

    `n_splits=None` is buffered leave-one-out; with `radius` too, it is leave-disc-out.

    Parameters
    ----------
    data : GeoDataFrame
        Points, lines or polygons in a projected CRS.
    buffer : distance
        Rows within this distance of a test row are excluded from training.
    where : column name or values, optional
        True/False or 1/0 for each row. Only these rows are held out, as with presences among
        background points; `radius` brings the background around them into the test set. Other
        presences within it are neither tested nor trained on.
    group : column name or values, optional
        Assign whole groups to folds instead of rows. If `radius` or `where` tests part of a group,
        the rest is excluded. By default, the cells that `extract` returns for one polygon are a
        group.
    n_splits, radius, stratify, n_repeats, random_state
        As in `spatial_block_cv`.

    Returns
    -------
    Folds
        With the rows in the buffer as `excluded`.

    See Also
    --------
    spatial_nndm_cv : A buffer for each row, fitted to where the model will predict.

    Examples
    --------
    >>> line = gs.from_xy({"x": range(500000, 506000, 1000), "y": 5e6}, crs=32633)
    >>> gs.spatial_buffer_vfold_cv(line, buffer="1 km", n_splits=None)[2].train
    array([0, 4, 5])
    """
    builder = FoldBuilder(
        "Buffered leave-one-out" if n_splits is None else "Buffered random folds",
        data,
        radius=radius,
        buffer=buffer,
        group=group,
        stratify=stratify,
        n_repeats=n_repeats,
        random_state=random_state,
    )
    builder.sites.check_crs()
    if where is None:
        return _random_folds(builder, np.arange(len(builder.sites)), n_splits, "rows")
    chosen = flags(builder.design_values(where, "where"), "where").nonzero()[0]
    return _random_folds(builder, chosen, n_splits, "rows chosen by where")


def _random_folds(builder: FoldBuilder, rows: Array, n_splits: int | None, units: str) -> Folds:
    if builder.groups is not None and len(rows):
        group_of = np.full(len(builder.sites), NEVER_TESTED)
        group_of[rows] = dense_codes(builder.groups[rows])[1]
        labels = builder.spread(group_of, n_splits, units.replace("rows", "groups"))
        return builder.folds(labels, background_only=units != "rows")
    n_folds = builder.count_folds(n_splits, len(rows), units)
    if n_folds == len(rows):
        builder.require_no_random_options("with leave-one-out")

    def draw() -> Array:
        order = rows if n_folds == len(rows) else builder.rng.permutation(rows)
        if builder.classes is not None:
            order = order[np.argsort(builder.classes[order], kind="stable")]
        labels = np.full(len(builder.sites), NEVER_TESTED, dtype=np.int32)
        labels[order] = np.arange(len(order), dtype=np.int32) % n_folds
        return labels

    return builder.folds(builder.repeat(draw), background_only=units != "rows")
