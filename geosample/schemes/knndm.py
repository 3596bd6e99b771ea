"""K-fold nearest-neighbour distance matching."""

from collections.abc import Iterator
from typing import Any

import geopandas as gpd
import numpy as np

from geosample.core.arguments import Seed, fraction, whole_number
from geosample.core.arrays import Array, dense_codes, members, subsample
from geosample.core.errors import FoldError
from geosample.domain.opening import prediction_distances
from geosample.folds.cautions import domain_caution
from geosample.folds.folds import Folds
from geosample.schemes import clusterers
from geosample.schemes.balance import deal
from geosample.schemes.recipe import Recipe
from geosample.space.neighbours import NeighbourIndex

MAX_SPLITS = 100
MAX_REPEATS = 100
_PROBES = 1_000
_FINAL_PROBES = 5_000
_FINEST = 192
_LEVELS = 12
_FIRST_TRIALS = 250
_FINAL_TRIALS = 1_500
_FINALISTS = 3
# A fold smaller than this part of an even share would be a token, whose score means little.
_SMALLEST_FOLD = 0.4


def spatial_knndm_cv(
    data: gpd.GeoDataFrame,
    domain: Any,
    *,
    n_splits: int = 10,
    max_fold: float = 0.5,
    n_points: int | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """Folds in which test rows lie as far from the training rows as the map's will.

    Clusters of many sizes are merged into folds, and the merges searched, for the least
    Wasserstein distance between test-to-train and domain-to-data nearest distances (after
    Linnenbrink et al. 2024, doi:10.5194/gmd-17-5897-2024). Random folds are a candidate, and win
    on an even sample. No fold holds less than 0.4 of an even share of the rows.

    Parameters
    ----------
    domain : GeoDataFrame, GeoSeries or shapely geometry
        Where the model will predict: points, used as given, or polygons, sampled inside.
    max_fold : float
        The largest share of the rows that one fold may hold.
    n_points : int, optional
        How many points stand for a domain of polygons; 1,000 by default.
    n_splits, n_repeats, random_state
        As in `spatial_block_cv`.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(200, design="clustered")
    >>> folds = gs.spatial_knndm_cv(plots, land.area, n_splits=5, random_state=0)
    >>> random = gs.vfold_cv(plots, n_splits=5, random_state=0)
    >>> matched, plain = (gs.fold_distances(f, land.area).wasserstein for f in (folds, random))
    >>> matched < plain / 4
    True
    """
    recipe = Recipe("kNNDM folds", data, n_repeats=n_repeats, random_state=random_state)
    whole_number("n_repeats", n_repeats, 1, MAX_REPEATS)
    sites = recipe.sites
    sites.check_crs()
    n_folds = whole_number("n_splits", n_splits, 2, MAX_SPLITS)
    recipe.count_folds(n_folds, clusterers.distinct_rows(sites.xy, n_folds), "distinct sites")
    if fraction("max_fold", max_fold) * n_folds < 1 - 1e-9:
        raise FoldError(
            f"{n_folds} folds of at most max_fold={max_fold:g} can't hold all the rows. Use a "
            f"max_fold of at least {1 / n_folds:.3g}, or more folds."
        )
    recipe.settings["max_fold"] = f"{max_fold:g}"
    wanted = prediction_distances(sites, domain, n_points)
    recipe.cautions.append(domain_caution(sites, wanted))
    search = _Search(sites.neighbours, wanted, n_folds, max_fold, recipe.rng)
    return recipe.folds(recipe.repeat(search.best_labels))


class _Search:
    """Scores candidates on a sample of rows, by their distances to whole clusters."""

    def __init__(
        self,
        neighbours: NeighbourIndex,
        wanted: Array,
        n_folds: int,
        max_fold: float,
        rng: np.random.Generator,
    ) -> None:
        self.neighbours, self.n_folds, self.rng = neighbours, n_folds, rng
        n = len(neighbours)
        self.smallest = max(1, min(np.ceil(_SMALLEST_FOLD * n / n_folds), n // n_folds))
        self.largest = max(max_fold * n, np.ceil(n / n_folds))
        self.probes = subsample(n, _PROBES, rng)
        self.final_probes = subsample(n, _FINAL_PROBES, rng)
        self.quantiles = {
            size: np.quantile(wanted, (np.arange(size) + 0.5) / size, method="inverted_cdf")
            for size in (len(self.probes), len(self.final_probes))
        }

    def best_labels(self) -> Array:
        random = deal(self.rng.permutation(len(self.neighbours)), np.ones(self.n_folds), self.rng)
        finalists = [*self._merged_clusters(), *self._small_cells()]
        finalists = [labels for labels in finalists if not self.size_excess(np.bincount(labels))]
        return min(
            [random, *finalists], key=lambda labels: self._measure(labels, self.final_probes)
        )

    def mismatch(self, distances: Array) -> float:
        """The Wasserstein distance to the domain's distances, quantile by quantile."""
        return float(np.abs(np.sort(distances) - self.quantiles[len(distances)]).sum())

    def size_excess(self, sizes: Array) -> float:
        """By how many rows the folds are too large or too small."""
        sizes = np.append(sizes, np.zeros(self.n_folds - len(sizes)))
        return float(np.abs(sizes - sizes.clip(self.smallest, self.largest)).sum())

    def _measure(self, labels: Array, rows: Array) -> float:
        return self.mismatch(_to_groups(self.neighbours, labels, rows).min(axis=0))

    def _merged_clusters(self) -> list[Array]:
        """The best merges of Ward clusters, at the most promising of many levels."""
        from scipy.cluster.hierarchy import linkage

        centres = self.neighbours.centres
        sample = centres.coords[subsample(len(centres), 2 * _PROBES, self.rng)]
        finest = min(max(_FINEST, 4 * self.n_folds), len(np.unique(sample, axis=0)))
        if finest < self.n_folds:
            return []
        merges = linkage(sample, "ward")
        fine_of_sample = clusterers.cut(merges, finest)
        fine = fine_of_sample[NeighbourIndex(sample).nearest(NeighbourIndex(centres.coords))[1]]
        table = _to_groups(centres, fine, self.probes)
        levels = []
        for count in np.unique(np.geomspace(self.n_folds, finest, _LEVELS).round().astype(int)):
            coarse = np.empty(finest, dtype=np.intp)
            coarse[fine_of_sample] = clusterers.cut(merges, count)
            merged = np.stack([table[group].min(axis=0) for group in members(coarse, count)])
            levels.append(_Merge(self, coarse[fine], merged))
            levels[-1].improve(_FIRST_TRIALS)
        best = sorted(levels, key=lambda level: level.cost)[:_FINALISTS]
        for level in best:
            level.improve(_FINAL_TRIALS)
        return [level.fold_of[level.cluster_of] for level in best]

    def _small_cells(self) -> Iterator[Array]:
        """The best of the groupings between the finest clusters and single rows."""
        candidates, size = [], _FINEST * 2
        while size < len(self.neighbours) / 1.5:
            hubs = self.neighbours.centres[subsample(len(self.neighbours), size, self.rng)]
            cells = dense_codes(hubs.nearest(self.neighbours.centres)[1])[1]
            order = self.rng.permutation(cells.max() + 1)
            labels = deal(order, np.ones(self.n_folds), self.rng)[cells]
            if not self.size_excess(np.bincount(labels)):
                candidates.append((self._measure(labels, self.probes), size, labels))
            size *= 3
        if candidates:
            yield min(candidates)[2]


class _Merge:
    """One set of clusters merged into folds, improved by moving and swapping clusters."""

    def __init__(self, search: _Search, cluster_of: Array, table: Array) -> None:
        self.search, self.cluster_of, self.table = search, cluster_of, table.astype(np.float32)
        self.sizes = np.bincount(cluster_of)
        self.own = cluster_of[search.probes]
        self.fold_of = deal(np.argsort(-self.sizes), np.ones(search.n_folds), search.rng)
        self.to_fold = np.stack([self._to_fold(self.fold_of, f) for f in range(search.n_folds)])
        self.cost = (self._size_excess(self.fold_of), search.mismatch(self.to_fold.min(axis=0)))
        self.adjacent = np.argsort(
            [
                self.table[:, rows].min(axis=1, initial=np.inf)
                for rows in members(self.own, len(table))
            ]
        )[:, :4]

    def improve(self, n_trials: int) -> None:
        rng, n_clusters = self.search.rng, len(self.sizes)
        kinds = rng.integers(3, size=n_trials)
        firsts, seconds = rng.integers(n_clusters, size=(2, n_trials))
        for kind, first, second in zip(kinds, firsts, seconds, strict=True):
            if kind == 0:  # Joining a neighbour's fold is what lengthens distances.
                second = self.adjacent[first, second % self.adjacent.shape[1]]
            old, new = self.fold_of[first], self.fold_of[second]
            if old == new:
                continue
            fold_of = self.fold_of.copy()
            fold_of[first] = new
            if kind == 1:
                fold_of[second] = old
            size_excess = self._size_excess(fold_of)
            if size_excess > self.cost[0]:
                continue
            to_fold = self.to_fold.copy()
            to_fold[old], to_fold[new] = self._to_fold(fold_of, old), self._to_fold(fold_of, new)
            cost = (size_excess, self.search.mismatch(to_fold.min(axis=0)))
            if cost <= self.cost:
                self.fold_of, self.to_fold, self.cost = fold_of, to_fold, cost

    def _size_excess(self, fold_of: Array) -> float:
        return self.search.size_excess(np.bincount(fold_of, self.sizes))

    def _to_fold(self, fold_of: Array, fold: int) -> Array:
        """Each probe's distance to a fold; infinite for those in it."""
        inside = fold_of == fold
        distances = self.table[inside].min(axis=0, initial=np.inf)
        distances[inside[self.own]] = np.inf
        return distances


def _to_groups(neighbours: NeighbourIndex, labels: Array, rows: Array) -> Array:
    """The distance from each of `rows` to each group, by group; infinite to its own."""
    asked = neighbours[rows]
    table = np.stack(
        [neighbours[group].nearest(asked)[0] for group in members(labels, labels.max() + 1)]
    )
    table[labels[rows], np.arange(len(rows))] = np.inf
    return table
