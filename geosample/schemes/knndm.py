"""K-fold nearest-neighbour distance matching."""

from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.aliases import ColumnOrValues, Columns
from geosample.core.arguments import Seed, fraction, inner_fraction, refuse_unused, whole_number
from geosample.core.arrays import Array, dense_codes
from geosample.core.errors import FoldError, argument, listing
from geosample.domain.base import MAX_POINTS, Domain
from geosample.domain.opening import DomainLike, open_domain, prediction_distances
from geosample.domain.points import PointDomain
from geosample.folds.fold_warnings import domain_warning
from geosample.folds.folds import Folds
from geosample.schemes import clusterers
from geosample.schemes.builder import DEFAULT_SPLITS, FoldBuilder
from geosample.schemes.knndm_search import FoldSearch, SplitSearch, nearest
from geosample.schemes.presences import Presences
from geosample.space.feature_index import FeatureIndex
from geosample.space.features import FeatureSpace
from geosample.space.neighbours import NeighbourIndex

AT_RANDOM = "at random"
MAX_SPLITS = 100
MAX_REPEATS = 100
_MAX_FOLD = 0.5
_SAME_PLACE = 1e-3  # As a fraction of the spacing of evenly spread rows.
_SMALLEST_FOLD = 0.4  # Relative to the mean fold size. A smaller fold's score would mean little.
_TEST_SIZE_TOLERANCE = 0.1
_SAMPLED_CELLS = 1_000
_MAX_GIVEN_POINTS = 20_000
_FAR_FEATURES = (
    "The domain's features are very far from those of the data. No folds can imitate predictions "
    "that far away, so the scores will be optimistic. Check that both are in the same units."
)


def spatial_knndm_cv(
    data: gpd.GeoDataFrame,
    domain: DomainLike,
    *,
    n_splits: int = DEFAULT_SPLITS,
    max_fold: float = _MAX_FOLD,
    test_size: float | None = None,
    presence: ColumnOrValues | None = None,
    group: ColumnOrValues | None = None,
    features: Columns | None = None,
    n_points: int | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """K-fold nearest-neighbour distance matching (kNNDM).

    Builds folds in which test rows are as far from the training rows as the domain is from the
    data. Clusters of many sizes are merged into folds, to minimise the Wasserstein distance between
    the two distributions of nearest-neighbour distances. Random folds are also a candidate, and are
    chosen for an evenly spread sample. With more than 1,000 such rows, the search is skipped.

    Each fold has at least 0.4 times the mean fold size, unless uneven groups prevent this. Rows at
    the same location, such as repeated visits, share a fold, unless most of the domain is at the
    locations of the data.

    Parameters
    ----------
    data : GeoDataFrame
        The rows to split.
    domain : GeoDataFrame, GeoSeries, shapely geometry or rasters
        Where the model will predict: points, used as given, or polygons or rasters, sampled inside.
    n_splits : int
        The number of folds, up to 100.
    max_fold : float
        The largest share of the rows that one fold may contain.
    test_size : float, optional
        Return one split instead of folds, with this share of the rows in the test set. The
        tolerance is a tenth of the smaller of the two sets.
    presence : column name or values, optional
        True or 1 for a presence, False or 0 for background. Only the presences are matched, and
        only they count in `max_fold` and `test_size`. Background joins the fold of its nearest
        presence. Without this option, evenly spread background dominates the match and the folds
        are random.
    group : column name or values, optional
        Rows with the same value, such as a polygon's pixels or a station's visits, share a fold.
        This replaces the rule for rows at the same location. By default, the cells that `extract`
        returns for one polygon are a group.
    features : list of column names, optional
        Measure distances in the space of these features instead of on the ground. Numbers are
        standardised, and categories are one-hot encoded. The domain must then be rasters, or points
        with the features, of which up to 20,000 are used. Domain locations with a missing feature
        are left out. Any CRS is accepted.
    n_points : int, optional
        The number of points to sample from a domain of polygons or rasters; 1,000 by default.
    n_repeats, random_state
        As in `spatial_block_cv`.

    Returns
    -------
    Folds

    See Also
    --------
    spatial_nndm_cv : The same matching, with one fit per row.
    fold_distances : How well any folds match a domain.

    References
    ----------
    Linnenbrink et al. (2024), doi:10.5194/gmd-17-5897-2024.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(200, design="clustered")
    >>> folds = gs.spatial_knndm_cv(plots, land.area, n_splits=5, random_state=0)
    >>> random = gs.vfold_cv(plots, n_splits=5, random_state=0)
    >>> matched, plain = (gs.fold_distances(f, land.area).wasserstein for f in (folds, random))
    >>> matched < plain / 4
    True
    >>> (split,) = gs.spatial_knndm_cv(plots, land.area, test_size=0.25, random_state=0)
    >>> 45 <= len(split.test) <= 55
    True
    """
    scheme = "kNNDM folds" if test_size is None else "kNNDM hold-out"
    builder = FoldBuilder(scheme, data, n_repeats=n_repeats, random_state=random_state)
    whole_number("n_repeats", n_repeats, 1, MAX_REPEATS)
    sites = builder.sites
    n_folds = _count_folds(builder, n_splits, max_fold, test_size)
    presences = Presences(builder, presence)
    if features is None:
        sites.check_crs()
        all_rows, matched = sites.neighbours, presences.sites.neighbours
        domain_distances = prediction_distances(presences.sites, domain, n_points)
        builder.warnings.append(domain_warning(presences.sites, domain_distances))
    else:
        all_rows, places = _in_feature_space(builder, domain, features, n_points)
        matched = all_rows[presences.rows]
        domain_distances = FeatureIndex(matched.coords).distances(places)
        builder.warnings.append(
            _FAR_FEATURES if domain_distances.min() > matched.diagonal() else None
        )
    which = " with a presence" if presences.has_background else ""
    units = "distinct sites" if features is None else "distinct rows of features"
    builder.count_folds(n_folds, clusterers.distinct_rows(matched.xy, n_folds), units + which)
    matched_groups = None
    if (groups := builder.find_groups(group)) is not None:
        groups = pd.factorize(groups)[0]
        matched_groups = dense_codes(groups[presences.rows])[1]
        builder.count_folds(n_folds, int(matched_groups.max()) + 1, "groups" + which)
    elif (groups := _repeated_locations(all_rows, domain_distances)) is not None:
        matched_groups = dense_codes(groups[presences.rows])[1]
    kind = FoldSearch if test_size is None else SplitSearch
    shares, bounds = _fold_sizes(len(matched), n_folds, max_fold, test_size)
    search = kind(matched, domain_distances, matched_groups, builder.rng, shares, bounds)
    draw = partial(search.best_labels, in_features=features is not None)
    labels = builder.repeat(draw if test_size is None else lambda: draw() - 1)
    if all(search.used_random_folds) and groups is None and not presences.has_background:
        builder.settings["dealt"] = AT_RANDOM
    if test_size is not None:
        builder.warnings.append(_test_size_warning(labels, search, test_size))
    elif (largest := max(np.bincount(repeat).max() for repeat in labels)) > search.bounds[1]:
        builder.warnings.append(_large_fold_warning(largest / labels.shape[1], group))
    if presences.has_background:
        labels = labels[:, presences.assigned_presences(*nearest(matched, all_rows), groups)]
    return builder.folds(labels)


def _count_folds(
    builder: FoldBuilder, n_splits: int, max_fold: float, test_size: float | None
) -> int:
    if test_size is not None:
        inner_fraction("test_size", test_size)
        refuse_unused(
            "with test_size, which gives one split",
            n_splits=None if n_splits in (1, DEFAULT_SPLITS) else n_splits,
            max_fold=None if max_fold == _MAX_FOLD else max_fold,
        )
        builder.settings["test_size"] = f"{test_size:g}"
        return 2
    n_folds = whole_number("n_splits", n_splits, 2, MAX_SPLITS)
    if fraction("max_fold", max_fold) * n_folds < 1 - 1e-9:
        raise FoldError(
            f"{n_folds} folds of at most {argument('max_fold', max_fold)} cannot contain all the "
            f"rows. Use a {argument('max_fold')} of at least {1 / n_folds:.3g}, or more folds."
        )
    builder.settings["max_fold"] = f"{max_fold:g}"
    return n_folds


def _fold_sizes(
    n_rows: int, n_folds: int, max_fold: float, test_size: float | None
) -> tuple[Array, tuple[float | Array, float | Array]]:
    """The target share of the rows for each fold, and the minimum and maximum fold size."""
    if test_size is None:
        smallest = max(1, min(np.ceil(_SMALLEST_FOLD * n_rows / n_folds), n_rows // n_folds))
        return np.ones(n_folds), (smallest, max(max_fold * n_rows, np.ceil(n_rows / n_folds)))
    shares = np.array([1 - test_size, test_size])
    sizes = shares * n_rows
    tolerance = max(_TEST_SIZE_TOLERANCE * sizes.min(), 0.5)
    return shares, (sizes - tolerance, sizes + tolerance)


def _in_feature_space(
    builder: FoldBuilder, domain: DomainLike | Domain, features: Columns, n_points: int | None
) -> tuple[NeighbourIndex, Array]:
    """The rows of the data, and a sample of the domain, in feature space."""
    if (table := builder.sites.table) is None:
        raise ValueError("features names columns, but data has only geometry. Pass a GeoDataFrame.")
    space = FeatureSpace(table, features)
    builder.settings["matched on"] = listing(space.names, 30)
    if not isinstance(domain, Domain):
        domain = open_domain(domain, builder.sites, space.names)
    if isinstance(domain, PointDomain):
        refuse_unused("to a domain of points, which are used as given", n_points=n_points)
        n_points = _MAX_GIVEN_POINTS
    n = whole_number("n_points", _SAMPLED_CELLS if n_points is None else n_points, 1, MAX_POINTS)
    places = space.place(domain.sample(n, np.random.default_rng(0)).table, "domain")
    if not (is_complete := np.isfinite(places).all(axis=1)).any():
        raise ValueError(
            f"No place in the domain has all of {listing(space.names)}. Fill in its missing "
            f"values, or leave out the features that it lacks."
        )
    return NeighbourIndex(space.place(table)), places[is_complete]


def _repeated_locations(rows: NeighbourIndex, domain_distances: Array) -> Array | None:
    """The location of each row, if rows share locations and most of the domain is elsewhere.

    Splitting such rows barely affects the match, but it makes every score optimistic.
    """
    # A domain that was converted from another CRS differs from the rows by rounding errors.
    is_at_rows = np.median(domain_distances) <= _SAME_PLACE * rows.diagonal() / len(rows) ** 0.5
    if is_at_rows or len(pd.unique(rows.coords[:, 0])) == len(rows):
        return None
    places = pd.DataFrame(rows.coords).groupby(list(range(rows.coords.shape[1])), sort=False)
    return places.ngroup().to_numpy() if places.ngroups < len(rows) else None


def _large_fold_warning(share: float, group: ColumnOrValues | None) -> str:
    """The warning for a fold above `max_fold`. It is an error if the user chose the groups."""
    if group is None:
        return (
            f"A fold contains {share:.0%} of the rows, more than {argument('max_fold')}, because "
            f"polygons and rows at the same location stay together."
        )
    share = float(np.ceil(100 * share) / 100)
    raise FoldError(
        f"With the groups kept whole, a fold contains {share:.0%} of the rows, more than "
        f"{argument('max_fold')} allows. Use {argument('max_fold', share)}, or smaller groups."
    )


def _test_size_warning(labels: Array, search: FoldSearch, test_size: float) -> str | None:
    worst = max(labels + 1, key=lambda repeat: search.size_excess(np.bincount(repeat)))
    if not search.size_excess(np.bincount(worst)):
        return None
    return (
        f"The split tests {worst.mean():.0%} of the rows, not {test_size:.0%}: there are too few "
        "rows or groups to come closer."
    )
