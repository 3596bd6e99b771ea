"""K-fold nearest-neighbour distance matching."""

from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.aliases import ColumnOrValues, Columns
from geosample.core.arguments import Seed, fraction, inner_fraction, refuse_unused, whole_number
from geosample.core.arrays import Array, dense_codes
from geosample.core.errors import FoldError, listing
from geosample.domain.base import MAX_POINTS, Domain
from geosample.domain.opening import DomainLike, open_domain, prediction_distances
from geosample.domain.points import PointDomain
from geosample.folds.cautions import domain_caution
from geosample.folds.folds import Folds
from geosample.schemes import clusterers
from geosample.schemes.builder import DEFAULT_SPLITS, FoldBuilder
from geosample.schemes.knndm_search import FoldSearch, fold_search, nearest, split_search
from geosample.schemes.presences import Presences
from geosample.space.feature_index import FeatureIndex
from geosample.space.features import FeatureSpace
from geosample.space.neighbours import NeighbourIndex

AT_RANDOM = "at random"
MAX_SPLITS = 100
MAX_REPEATS = 100
_MAX_FOLD = 0.5
_SAME_PLACE = 1e-3  # Of the spacing of evenly spread rows.
_SAMPLED_CELLS = 1_000
_MOST_GIVEN_POINTS = 20_000
_FAR_FEATURES = (
    "The domain's features are nowhere near the data's. No folds can imitate predictions that far "
    "away, so the scores will be optimistic. Check that both are in the same units."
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
    """Folds in which test rows lie as far from the training rows as the map's will.

    Clusters of many sizes are merged into folds, and the merges searched, for the least
    Wasserstein distance between test-to-train and domain-to-data nearest distances. Random folds
    are a candidate, and win on an even sample; past 1,000 rows no search is then made. No fold
    holds less than 0.4 of an even share of the rows, unless uneven groups force it. Rows at one
    place, such as repeated visits, share a fold, unless most of the domain lies at the data's own
    places.

    Parameters
    ----------
    data : GeoDataFrame
        The rows to split.
    domain : GeoDataFrame, GeoSeries, shapely geometry or rasters
        Where the model will predict: points, used as given, or polygons or rasters, sampled inside.
    n_splits : int
        The number of folds, up to 100.
    max_fold : float
        The largest share of the rows that one fold may hold.
    test_size : float, optional
        Give one split instead of folds, which tests this share of the rows, give or take a tenth
        of its smaller side.
    presence : column name or values, optional
        True or 1 for a presence, False or 0 for background. Only the presences are matched, and
        only they count in `max_fold` and `test_size`. Background joins the fold of its nearest
        presence. Without this, even background swamps the presences and the folds come out random.
    group : column name or values, optional
        Rows with the same value, such as a polygon's pixels or a station's visits, share a fold.
        It takes the place of the rule for rows at one place. By default the cells that `extract`
        gives for a polygon do.
    features : list of column names, optional
        Measure all distances between these features instead of on the ground: numbers
        standardised, and a 0/1 axis for each level of a category. The domain is then rasters, or
        points with the features, of which up to 20,000 are used. Its places that lack a feature
        are left out. Any CRS will do.
    n_points : int, optional
        How many points stand for a domain of polygons or rasters; 1,000 by default.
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
        everyone, matched = sites.neighbours, presences.sites.neighbours
        wanted = prediction_distances(presences.sites, domain, n_points)
        builder.cautions.append(domain_caution(presences.sites, wanted))
    else:
        everyone, places = _in_feature_space(builder, domain, features, n_points)
        matched = everyone[presences.rows]
        wanted = FeatureIndex(matched.coords).distances(places)
        builder.cautions.append(_FAR_FEATURES if wanted.min() > matched.diagonal() else None)
    which = " with a presence" if presences.has_background else ""
    units = "distinct sites" if features is None else "distinct rows of features"
    builder.count_folds(n_folds, clusterers.distinct_rows(matched.xy, n_folds), units + which)
    matched_groups = None
    if (groups := builder.find_groups(group)) is not None:
        groups = pd.factorize(groups)[0]
        matched_groups = dense_codes(groups[presences.rows])[1]
        builder.count_folds(n_folds, int(matched_groups.max()) + 1, "groups" + which)
    elif (groups := _revisited(everyone, wanted)) is not None:
        matched_groups = dense_codes(groups[presences.rows])[1]
    if test_size is None:
        search = fold_search(matched, wanted, matched_groups, builder.rng, n_folds, max_fold)
    else:
        search = split_search(matched, wanted, matched_groups, builder.rng, test_size)
    draw = partial(search.best_labels, in_features=features is not None)
    labels = builder.repeat(draw if test_size is None else lambda: draw() - 1)
    if all(search.dealt_at_random) and groups is None and not presences.has_background:
        builder.settings["dealt"] = AT_RANDOM
    if test_size is not None:
        builder.cautions.append(_split_caution(labels, search, test_size))
    elif group is not None:
        _check_largest(labels, search.bounds[1])
    else:
        builder.cautions.append(_crowding_caution(labels, search.bounds[1]))
    if presences.has_background:
        labels = labels[:, presences.leaders(*nearest(matched, everyone), groups)]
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
            f"{n_folds} folds of at most max_fold={max_fold:g} can't hold all the rows. Use a "
            f"max_fold of at least {1 / n_folds:.3g}, or more folds."
        )
    builder.settings["max_fold"] = f"{max_fold:g}"
    return n_folds


def _in_feature_space(
    builder: FoldBuilder, domain: DomainLike | Domain, features: Columns, n_points: int | None
) -> tuple[NeighbourIndex, Array]:
    """The data's rows, and the coordinates of the places that stand for the domain."""
    if (table := builder.sites.table) is None:
        raise ValueError("features names columns, but data is bare geometry. Pass a GeoDataFrame.")
    space = FeatureSpace(table, features)
    builder.settings["matched on"] = listing(space.names, 30)
    if not isinstance(domain, Domain):
        domain = open_domain(domain, builder.sites, space.names)
    if isinstance(domain, PointDomain):
        refuse_unused("to a domain of points, which are used as given", n_points=n_points)
        n_points = _MOST_GIVEN_POINTS
    n = whole_number("n_points", _SAMPLED_CELLS if n_points is None else n_points, 1, MAX_POINTS)
    places = space.place(domain.sample(n, np.random.default_rng(0)).table, "domain")
    if not (is_complete := np.isfinite(places).all(axis=1)).any():
        raise ValueError(
            f"No place in the domain has all of {listing(space.names)}. Fill in its gaps, or "
            "leave out the features that it lacks."
        )
    return NeighbourIndex(space.place(table)), places[is_complete]


def _revisited(rows: NeighbourIndex, wanted: Array) -> Array | None:
    """Each row's place, if rows share places and the domain lies mostly at others.

    Beside its twin a row is at distance 0. That costs the match little, and flatters any model.
    """
    # A domain that came in another CRS misses the rows' places by a hair.
    is_at_rows = np.median(wanted) <= _SAME_PLACE * rows.diagonal() / len(rows) ** 0.5
    if is_at_rows or len(pd.unique(rows.coords[:, 0])) == len(rows):
        return None
    places = pd.DataFrame(rows.coords).groupby(list(range(rows.coords.shape[1])), sort=False)
    return places.ngroup().to_numpy() if places.ngroups < len(rows) else None


def _crowding_caution(labels: Array, allowed: float | Array) -> str | None:
    if (largest := max(np.bincount(repeat).max() for repeat in labels)) <= allowed:
        return None
    return (
        f"A fold holds {largest / labels.shape[1]:.0%} of the rows, more than max_fold, since "
        "polygons and rows at one place stay together."
    )


def _check_largest(labels: Array, allowed: float | Array) -> None:
    if (largest := max(np.bincount(repeat).max() for repeat in labels)) > allowed:
        share = np.ceil(100 * largest / labels.shape[1]) / 100
        raise FoldError(
            f"With the groups kept whole, a fold holds {share:.0%} of the rows, more than max_fold "
            f"allows. Use max_fold={share:g}, or smaller groups."
        )


def _split_caution(labels: Array, search: FoldSearch, test_size: float) -> str | None:
    worst = max(labels + 1, key=lambda repeat: search.size_excess(np.bincount(repeat)))
    if not search.size_excess(np.bincount(worst)):
        return None
    return (
        f"The split tests {worst.mean():.0%} of the rows, not {test_size:.0%}: there are too few "
        "rows or groups to come closer."
    )
