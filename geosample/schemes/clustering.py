"""Folds of whole clusters, on the map or in feature space."""

from typing import Any, Literal

import geopandas as gpd
import numpy as np

from geosample.core.aliases import ColumnOrValues, Columns, Estimator
from geosample.core.arguments import Seed, fraction, one_of, refuse_unused, whole_number
from geosample.core.arrays import Array
from geosample.core.errors import FoldError, argument
from geosample.folds.folds import Folds
from geosample.schemes import clusterers
from geosample.schemes.builder import DEFAULT_SPLITS, FoldBuilder
from geosample.schemes.groups import group_means
from geosample.space.features import FeatureSpace
from geosample.space.units import Distance

MAX_CLUSTERS = 500
_CLUSTERS_PER_STRATIFIED_FOLD = 5
_STARTS = 5
_MANY_CLUSTERS = 50


def spatial_clustering_cv(
    data: gpd.GeoDataFrame,
    *,
    method: Literal["kmeans", "ward"] | Estimator = "kmeans",
    features: Columns | None = None,
    spatial_weight: float | None = None,
    n_clusters: int | None = None,
    n_splits: int | Literal["auto"] | None = "auto",
    radius: Distance | None = None,
    buffer: Distance | None = None,
    group: ColumnOrValues | None = None,
    stratify: ColumnOrValues | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """Cluster the rows and hold out whole clusters, so that each fold is one compact region.

    Parameters
    ----------
    data : GeoDataFrame
        Points, lines or polygons in a projected CRS; any CRS if only `features` are used.
    method : "kmeans", "ward" or a scikit-learn clusterer
        A custom clusterer determines the number of clusters, and each is a fold unless you set
        `n_splits`. Rows that it labels as noise join the nearest cluster. Ward's and other methods
        that compare all pairs are fitted on a fixed sample of 5,000 rows, and the other rows join
        the nearest cluster.
    features : list of column names, optional
        Cluster on these covariates, standardised, instead of on location.
    spatial_weight : float, optional
        With `features`, blend in location, so that it has this share of the variance: 0 is the
        features alone, and 1 is location alone.
    n_clusters : int, optional
        Make more clusters than folds, and assign them to folds so that the row counts are even. The
        default is one cluster per fold, or five per fold with `stratify`.
    group : column name or values, optional
        Cluster the means of these groups, so that each stays whole. By default, the cells that
        `extract` returns for one polygon are a group.
    n_splits, radius, buffer, stratify, n_repeats, random_state
        As in `spatial_block_cv`.

    Returns
    -------
    Folds
        Numbered from west to east, where each cluster is a fold.

    See Also
    --------
    spatial_block_cv : Folds of many small blocks.
    spatial_knndm_cv : Clusters fitted to where the model will predict.

    Examples
    --------
    >>> towns = gs.from_xy({"x": [500000, 500100, 560000, 560100, 560200], "y": 5e6}, crs=32633)
    >>> gs.spatial_clustering_cv(towns, n_splits=2).labels().tolist()
    [0, 0, 1, 1, 1]
    """
    builder = FoldBuilder(
        "Cluster folds",
        data,
        radius=radius,
        buffer=buffer,
        group=group,
        stratify=stratify,
        n_repeats=n_repeats,
        random_state=random_state,
    )
    is_custom = hasattr(method, "fit_predict")
    if n_splits == "auto":
        n_splits = None if is_custom else DEFAULT_SPLITS
    builder.settings["method"] = type(method).__name__ if is_custom else str(method)
    coords, units = _coordinates(builder, data, features, spatial_weight)
    if builder.groups is not None:
        coords, units = group_means(coords, builder.groups), "groups with distinct means"
    if is_custom:
        refuse_unused("with a custom clusterer", n_clusters=n_clusters)
        is_random = getattr(method, "random_state", 0) is None
    else:
        one_of("method", method, ["kmeans", "ward"])
        n_clusters = _count_clusters(builder, coords, units, n_splits, n_clusters)
        is_random = method == "kmeans"

    def draw() -> Array:
        if n_clusters is None:
            found = clusterers.own_clusters(method, coords, builder.rng)
        elif method == "ward":
            found = clusterers.ward(coords, n_clusters)
        else:
            # The best of several starts would be the same in every repeat, and gains little
            # where clusters are many.
            n_starts = _STARTS if builder.n_repeats == 1 and n_clusters <= _MANY_CLUSTERS else 1
            found = clusterers.kmeans(coords, n_clusters, builder.rng, n_starts=n_starts)
        found = found if builder.groups is None else found[builder.groups]
        clusters = _west_to_east(found.astype(np.intp), builder.sites.xy)
        n_folds = builder.count_folds(n_splits, clusters.max() + 1, "clusters")
        if n_folds <= clusters.max():
            return builder.assign(clusters, np.ones(n_folds), balanced=True)
        refuse_unused("with as many folds as clusters", stratify=stratify)
        if not is_random:
            builder.require_single_repeat(f"with {argument('method', method)}")
        return clusters

    labels = builder.repeat(draw)
    if np.ptp(labels.max(axis=1)):
        raise FoldError(
            f"The number of clusters differs between the repeats. Set {argument('n_splits')}."
        )
    return builder.folds(labels)


def _coordinates(
    builder: FoldBuilder, data: Any, features: Any, spatial_weight: float | None
) -> tuple[Array, str]:
    """The coordinates to cluster, and the name of their distinct rows in messages."""
    if features is None:
        refuse_unused("without features", spatial_weight=spatial_weight)
        builder.sites.check_crs()
        return builder.sites.neighbours.coords, "distinct sites"
    space = FeatureSpace(data, features)
    coords = space.place(data)
    builder.settings["on"] = " + ".join(map(str, space.names))
    if spatial_weight is not None and (share := fraction("spatial_weight", spatial_weight)):
        builder.settings["spatial_weight"] = f"{share:g}"
        builder.sites.check_crs()
        places = builder.sites.neighbours.coords - builder.sites.neighbours.coords[0]
        # One scale for all axes of location, so that the map keeps its shape.
        ratio = (coords.var(axis=0).sum() or 1.0) / (places.var(axis=0).sum() or 1.0)
        coords = np.hstack([np.sqrt(1 - share) * coords, np.sqrt(share * ratio) * places])
    return coords, "distinct sets of feature values"


def _count_clusters(
    builder: FoldBuilder, coords: Array, units: str, n_splits: int | None, n_clusters: int | None
) -> int:
    if n_splits is None and n_clusters is None:
        one_each = argument("n_splits", None)
        raise ValueError(f"{one_each} means one fold per cluster, so set {argument('n_clusters')}.")
    n_folds = 2 if n_splits is None else whole_number("n_splits", n_splits, 2)
    if n_clusters is None:
        n_wanted = n_folds * (1 if builder.classes is None else _CLUSTERS_PER_STRATIFIED_FOLD)
    else:
        n_wanted = whole_number("n_clusters", n_clusters, n_folds)
    distinct = clusterers.distinct_rows(coords, n_wanted)
    builder.count_folds(n_folds, distinct, units)
    if n_clusters is not None and distinct < n_wanted:
        raise FoldError(
            f"{argument('n_clusters', n_wanted)} needs as many {units}; the data has {distinct:,}."
        )
    if (n_wanted := min(n_wanted, distinct)) > MAX_CLUSTERS:
        raise ValueError(f"{n_wanted:,} clusters exceed the limit of {MAX_CLUSTERS}. Use blocks.")
    if n_wanted != n_splits:
        builder.settings["clusters"] = str(n_wanted)
    return n_wanted


def _west_to_east(clusters: Array, xy: Array) -> Array:
    """The clusters numbered from 0 without gaps, from west to east."""
    sizes = np.bincount(clusters)
    eastings = np.where(sizes, np.bincount(clusters, xy[:, 0]) / sizes.clip(min=1), np.inf)
    return np.argsort(np.argsort(eastings, kind="stable")).take(clusters)
