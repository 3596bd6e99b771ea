"""Nearest-neighbour distance matching leave-one-out."""

from bisect import bisect_left, bisect_right

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.aliases import ColumnOrValues
from geosample.core.arguments import fraction
from geosample.core.arrays import Array
from geosample.core.errors import FoldError, argument
from geosample.domain.opening import DomainLike, prediction_distances
from geosample.folds.fold_warnings import domain_warning
from geosample.folds.folds import Folds
from geosample.schemes.builder import FoldBuilder
from geosample.schemes.presences import Presences
from geosample.space.neighbours import NeighbourIndex
from geosample.space.units import Distance

MAX_EXCLUSIONS = 50_000_000
_PAIRS_AT_ONCE = 600_000
_PAIRS_PER_ROW = 50
_PROBES = 32


def spatial_nndm_cv(
    data: gpd.GeoDataFrame,
    domain: DomainLike,
    *,
    presence: ColumnOrValues | None = None,
    min_train: float = 0.5,
    max_distance: Distance | None = None,
    n_points: int | None = None,
) -> Folds:
    """Nearest-neighbour distance matching (NNDM) leave-one-out.

    Nearby training rows are excluded until the distances from test rows to their nearest training
    row have the same distribution as the distances from the domain to the data. This needs one
    model fit per row. The cells that `extract` returns for one polygon are left out together, and
    are matched as one row.

    Parameters
    ----------
    data : GeoDataFrame
        The rows to split.
    domain : GeoDataFrame, GeoSeries, shapely geometry or rasters
        Where the model will predict: points, used as given, or polygons or rasters, sampled inside.
    presence : column name or values, optional
        True or 1 for a presence, False or 0 for background. Only the presences are matched and
        counted in `min_train`. A fold tests one presence and the background that is nearer to it
        than to any other, and excludes both kinds of row within its matched distance. In a cluster
        of presences, many folds test no background, and so have no AUC of their own.
    min_train : float
        The minimum share of the rows that each fold keeps for training.
    max_distance : distance, optional
        Match distances only up to this value, such as the autocorrelation range.
    n_points : int, optional
        The number of points to sample from a domain of polygons or rasters; 1,000 by default.

    Returns
    -------
    Folds
        One fold per row, polygon or presence, in their order.

    See Also
    --------
    spatial_knndm_cv : The same matching, with a few fits.
    fold_distances : How well any folds match a domain.

    References
    ----------
    Milà et al. (2022), doi:10.1111/2041-210X.13851.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(200, design="clustered")
    >>> matched = gs.fold_distances(gs.spatial_nndm_cv(plots, land.area), land.area)
    >>> plain = gs.fold_distances(gs.vfold_cv(plots, n_splits=None), land.area)
    >>> matched.wasserstein < plain.wasserstein / 10
    True
    """
    builder = FoldBuilder("NNDM leave-one-out", data, group=None)
    builder.sites.check_crs(edge_to_edge=True)
    presences = Presences(builder, presence)
    centres = presences.mask if presences.has_background else None
    if builder.groups is not None:
        presences.keep_one_per_group(builder.groups)
    sites = presences.sites
    builder.count_folds(None, len(sites), "rows" if builder.groups is None else "polygons")
    builder.settings["min_train"] = f"{fraction('min_train', min_train):g}"
    domain_distances = np.sort(prediction_distances(sites, domain, n_points))
    builder.warnings.append(domain_warning(sites, domain_distances))
    # No row is excluded beyond the largest distance from the domain to the data.
    limit = domain_distances[-1]
    if max_distance is not None:
        limit = min(limit, sites.unit.parse("max_distance", max_distance))
        builder.settings["max_distance"] = sites.unit.show(max_distance)
    buffers = _Matcher(sites.neighbours, domain_distances, min_train).exclusion_distances(limit)
    if builder.groups is not None:
        nearest = sites.neighbours.nearest(builder.sites.neighbours)
        labels = presences.assigned_presences(*nearest, builder.groups)
        return builder.folds(labels[None], buffers=buffers, centres=centres)
    if not presences.has_background:
        return builder.folds(np.arange(len(sites))[None], buffers=buffers)
    labels, apart = _share_background(presences, builder.sites.neighbours)
    return builder.folds(labels[None], buffers=buffers, centres=centres, apart=apart)


def _share_background(
    presences: Presences, all_rows: NeighbourIndex
) -> tuple[Array, tuple[Array, ...]]:
    """Each row's fold, and any codes that keep a fold from training among its test rows.

    A fold's background rows fill a Voronoi cell, so no training background lies among them.
    Presences at the same site share one cell. Its rows are divided between them, and each of their
    folds excludes the rows of the others.
    """
    own, is_background = presences.sites.neighbours, ~presences.mask
    labels = presences.assigned_presences(*own.nearest(all_rows))
    _, site_of, visits = np.unique(own.xy, axis=0, return_inverse=True, return_counts=True)
    if visits.max() == 1:
        return labels, ()
    site_of = site_of.ravel()
    codes = site_of[labels]
    cell = codes[is_background]
    turn = pd.Series(cell).groupby(cell).cumcount().to_numpy() % visits[cell]
    labels[is_background] = np.argsort(site_of, kind="stable")[
        (visits.cumsum() - visits)[cell] + turn
    ]
    # The matched distance determines whether a fold trains on the site's other presences.
    codes[presences.rows] = len(visits) + np.arange(len(own))
    return labels, (codes,)


class _Matcher:
    """Processes all pairs of rows in order of distance, one range of distances at a time.

    A row is open while its fold still excludes neighbours, and closed afterwards. An open row has
    excluded every neighbour nearer than the current distance r. The rows whose nearest training
    distance is at most r are therefore the closed rows and those with a neighbour at exactly r.
    """

    def __init__(
        self, neighbours: NeighbourIndex, domain_distances: Array, min_train: float
    ) -> None:
        self.neighbours = neighbours
        self.domain_distances = domain_distances.tolist()
        n = len(neighbours)
        self.max_excluded = n - 1 - max(int(min_train * n + 1e-9), 1)
        self.is_open = np.ones(n, dtype=bool)
        self.n_closed = 0
        self.n_excluded = np.zeros(n, dtype=np.intp)
        self.exclusion = np.full(n, np.nan)

    def exclusion_distances(self, limit: float) -> Array:
        """For each row, the distance of its farthest excluded neighbour, or NaN if it has none."""
        self._check_size(limit)
        reached = -1.0
        while reached < limit and self.is_open.any():
            rows = self.is_open.nonzero()[0]
            ahead = self._probe(rows).ravel()
            ahead = ahead[ahead > max(reached, 0) * (1 + 1e-6)]
            max_pairs = max(_PAIRS_AT_ONCE, _PAIRS_PER_ROW * len(self.neighbours))
            room = max_pairs * min(_PROBES, len(rows)) // len(rows)
            edge = np.partition(ahead, room)[room] * (1 + 1e-7) if room < len(ahead) else np.inf
            edge = min(edge, limit + self.neighbours.rounding)
            rows, _, distances = self.neighbours.pairs(rows, edge, beyond=reached)
            if len(rows):
                self._sweep(rows, distances)
            reached = edge
        return self.exclusion

    def _probe(self, rows: Array) -> Array:
        """Distances from a few of `rows` to all rows, to estimate the number of pairs."""
        few = rows[np.linspace(0, len(rows) - 1, min(_PROBES, len(rows))).astype(int)]
        return self.neighbours.distances(few)

    def _check_size(self, limit: float) -> None:
        distances = self._probe(np.arange(len(self.neighbours)))
        still_open = 1 - np.searchsorted(self.domain_distances, distances) / len(
            self.domain_distances
        )
        lost = (still_open * (distances <= limit)).sum(axis=1).clip(max=self.max_excluded).mean()
        if lost * len(self.neighbours) > MAX_EXCLUSIONS:
            raise FoldError(
                f"NNDM would remove about {lost:,.0f} rows from each of {len(self.neighbours):,} "
                f"folds, more than the limit of {MAX_EXCLUSIONS:,} in total. Use spatial_knndm_cv, "
                f"or set {argument('max_distance')}."
            )

    def _sweep(self, rows: Array, distances: Array) -> None:
        order = np.argsort(distances)
        rows, distances = rows[order], distances[order]
        is_first = np.diff(distances, prepend=-np.inf) > self.neighbours.rounding
        starts = np.append(is_first.nonzero()[0], len(rows))
        stops = np.full(len(self.neighbours), len(rows))
        limits = self._limits(rows)
        limit_list = np.sort(limits[limits < len(rows)]).tolist()
        n, m = len(self.neighbours), len(self.domain_distances)
        at = 0
        while self.n_closed < n:
            # While enough rows are closed to match the domain, every neighbour is excluded. Skip
            # to where that ends, or to where a fold would have too few training rows.
            skip = distances.searchsorted(
                self.domain_distances[self.n_closed * m // n] - self.neighbours.rounding
            )
            next_limit = bisect_left(limit_list, at)
            at = max(at, min([skip, *limit_list[next_limit : next_limit + 1]]))
            while at < len(rows) and not self.is_open[rows[at]]:
                ahead = self.is_open[rows[at : at + 256]]
                at += int(ahead.argmax()) if ahead.any() else len(ahead)
            if at >= len(rows):
                break
            tie = starts.searchsorted(at, "right")
            start, at = starts[tie - 1], starts[tie]
            tied = sorted({row for row in rows[start:at].tolist() if self.is_open[row]})
            within = bisect_right(
                self.domain_distances, distances[start] + self.neighbours.rounding
            )
            for place, row in enumerate(tied):
                if (self.n_closed + len(tied) - place - 1) * m < within * n or limits[row] < at:
                    self.is_open[tied[place:]], stops[tied[place:]] = False, start
                    self.n_closed += len(tied) - place
                    break
        is_excluded = np.arange(len(rows)) < stops[rows]
        self.n_excluded += np.bincount(rows[is_excluded], minlength=n)
        self.exclusion[rows[is_excluded]] = -1
        np.maximum.at(self.exclusion, rows[is_excluded], distances[is_excluded])

    def _limits(self, rows: Array) -> Array:
        """For each row, the place among the sorted pairs of the first neighbour it must keep."""
        allowed = np.maximum(self.max_excluded - self.n_excluded, 0)
        counts = np.bincount(rows, minlength=len(self.neighbours))
        limits = np.full(len(self.neighbours), len(rows))
        if (over := counts > allowed).any():
            firsts = counts.cumsum() - counts
            limits[over] = np.argsort(rows, kind="stable")[(firsts + allowed)[over]]
        return limits
