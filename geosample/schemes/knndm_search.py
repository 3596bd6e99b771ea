"""The search behind kNNDM: clusters of many sizes, merged into folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from geosample.core.arrays import Array, dense_codes, members, subsample
from geosample.schemes import clusterers
from geosample.schemes.balance import assign_in_turn, balance
from geosample.schemes.groups import group_means
from geosample.space.neighbours import NeighbourIndex

_PROBES = 1_000
_FINEST = 192
_LEVELS = 12
_FIRST_TRIALS = 250
_FINAL_TRIALS = 1_500
_FINALISTS = 3
_K_MEANS_STARTS = 3
_RANDOM_CANDIDATES = 5
_ONE_SIDED, _NEARLY = 0.8, 0.9
# Above this many dimensions, matrix products are faster than a KD-tree.
_TREE_DIMENSIONS = 3
_MAX_CENTRES = 4_000


@dataclass
class FoldSearch:
    """Scores candidates on a sample of rows, by their distances to whole clusters.

    `shares` has the target share of the rows for each fold, and `bounds` the minimum and maximum
    fold size. Rows with the same code in `groups` stay together.
    """

    neighbours: NeighbourIndex
    domain_distances: Array
    groups: Array | None
    rng: np.random.Generator
    shares: Array
    bounds: tuple[float | Array, float | Array]

    def __post_init__(self) -> None:
        self.domain_distances = np.sort(self.domain_distances)
        self.n_folds = len(self.shares)
        self.used_random_folds: list[bool] = []  # For each repeat, whether the search was skipped.
        self.probes = subsample(len(self.neighbours), self._n_probes(), self.rng)
        self.final_probes = subsample(len(self.neighbours), 5 * self._n_probes(), self.rng)
        self.units = self.neighbours.centres
        if self.groups is not None:
            self.units = NeighbourIndex(group_means(self.units.coords, self.groups))
        self._quantiles = {
            n: np.quantile(self.domain_distances, (np.arange(n) + 0.5) / n, method="inverted_cdf")
            for n in (len(self.probes), len(self.final_probes))
        }

    def _n_probes(self) -> int:
        return _PROBES

    def best_labels(self, *, in_features: bool = False) -> Array:
        random = self._random()
        self.used_random_folds.append(len(random) > _PROBES and self._is_far_enough(random))
        if self.used_random_folds[-1]:
            return random
        # Uneven groups may leave no way to keep within the bounds.
        unavoidable = self.size_excess(np.bincount(random))
        finalists = [*self._merged_clusters(unavoidable), *self._small_cells(unavoidable)]
        if in_features:
            merges = sorted(self._k_means(unavoidable), key=lambda merge: merge.cost)
            finalists += [merge.fold_of[merge.cluster_of] for merge in merges[:1]]
            if len(random) <= _PROBES:  # On more rows, all random folds match equally well.
                finalists += [self._random() for _ in range(_RANDOM_CANDIDATES)]
        return min(
            (f for f in [random, *finalists] if self.size_excess(np.bincount(f)) <= unavoidable),
            key=lambda labels: self._measure(labels, self.final_probes),
        )

    def _is_far_enough(self, labels: Array) -> bool:
        """Whether the test distances are already too long. Clustering would only increase them."""
        distances = np.sort(_to_clusters(self.neighbours, labels, self.final_probes).min(axis=0))
        domain_distances = self._quantiles[len(distances)]
        excess = distances - domain_distances
        # Compare quantiles as well as sums, because a few remote rows can dominate a sum.
        is_seldom_short = (distances >= _NEARLY * domain_distances).mean() >= _NEARLY
        return bool(is_seldom_short and excess.sum() >= _ONE_SIDED * np.abs(excess).sum())

    def mismatch(self, to_fold: Array) -> float:
        """The Wasserstein distance to the domain's distances, given the probes' to each fold."""
        distances = np.sort(to_fold.min(axis=0))
        return float(np.abs(distances - self._quantiles[len(distances)]).sum())

    def size_excess(self, sizes: Array) -> float:
        """By how many rows the folds are too large or too small."""
        if len(sizes) < self.n_folds:
            sizes = np.pad(sizes, (0, self.n_folds - len(sizes)))
        too_few = np.maximum(self.bounds[0] - sizes, 0)
        too_many = np.maximum(sizes - self.bounds[1], 0)
        if self.groups is None:
            return float((too_few + too_many).sum())
        # Groups may force small folds, but empty and oversized folds are penalised heavily.
        return float((too_few + (too_many + (sizes == 0)) * len(self.neighbours)).sum())

    def _of_rows(self, of_units: Array) -> Array:
        return of_units if self.groups is None else of_units[self.groups]

    def _random(self) -> Array:
        if self.groups is None:
            return assign_in_turn(self.rng.permutation(len(self.units)), self.shares, self.rng)
        return balance(np.bincount(self.groups)[:, None], self.shares, self.rng)[self.groups]

    def _measure(self, labels: Array, rows: Array) -> float:
        return self.mismatch(_to_clusters(self.neighbours, labels, rows))

    def _merged_clusters(self, unavoidable: float) -> list[Array]:
        """The best merges of Ward clusters, at the most promising of many levels."""
        sample = self.units.coords[subsample(len(self.units), 2 * _PROBES, self.rng)]
        finest = min(max(_FINEST, 4 * self.n_folds), len(np.unique(sample, axis=0)))
        if finest < self.n_folds:
            return []
        merges = scipy.cluster.hierarchy.linkage(sample, "ward")
        fine_of_sample = clusterers.cut(merges, finest)
        in_sample = nearest(NeighbourIndex(sample), NeighbourIndex(self.units.coords))[1]
        fine = self._of_rows(fine_of_sample[in_sample])
        table = _to_clusters(self.neighbours.centres, fine, self.probes, finest)
        levels = []
        for count in np.unique(np.geomspace(self.n_folds, finest, _LEVELS).round().astype(int)):
            coarse = np.empty(finest, dtype=np.intp)
            coarse[fine_of_sample] = clusterers.cut(merges, count)
            merged = np.stack([table[group].min(axis=0) for group in members(coarse, count)])
            levels.append(_ClusterAssignment(self, coarse[fine], merged, unavoidable))
            levels[-1].improve(_FIRST_TRIALS)
        best = sorted(levels, key=lambda level: level.cost)[:_FINALISTS]
        for level in best:
            level.improve(_FINAL_TRIALS)
        return [level.fold_of[level.cluster_of] for level in best]

    def _k_means(self, unavoidable: float) -> Iterator["_ClusterAssignment"]:
        """Merges of k-means clusters, which often separate rows better in feature space."""
        for count in np.repeat(self.n_folds * np.array([1, 2, 4]), _K_MEANS_STARTS):
            if clusterers.distinct_rows(self.units.coords, count) >= count:
                found = clusterers.kmeans(self.units.coords, int(count), self.rng, n_starts=2)
                clusters = self._of_rows(found)
                table = _to_clusters(self.neighbours, clusters, self.probes, count)
                merge = _ClusterAssignment(self, clusters, table, unavoidable)
                merge.improve(_FIRST_TRIALS)
                yield merge

    def _small_cells(self, unavoidable: float) -> Iterator[Array]:
        """The best of the groupings between the finest clusters and single rows."""
        candidates, size, units = [], _FINEST * 2, self.units
        while size < len(units) / 1.5 and (size < _MAX_CENTRES or _is_low_dimensional(units)):
            centres = units[subsample(len(units), size, self.rng)]
            cells = dense_codes(nearest(centres, units)[1])[1]
            order = self.rng.permutation(cells.max() + 1)
            labels = self._of_rows(assign_in_turn(order, self.shares, self.rng)[cells])
            if self.size_excess(np.bincount(labels)) <= unavoidable:
                candidates.append((self._measure(labels, self.probes), size, labels))
            size *= 3
        if candidates:
            yield min(candidates)[2]


class SplitSearch(FoldSearch):
    """One split: fold 0 is trained on, and only fold 1 is tested."""

    def _n_probes(self) -> int:
        return int(_PROBES / max(self.shares[1], 0.2))

    def _is_far_enough(self, labels: Array) -> bool:
        return False  # A few test rows can be chosen to lie nearer than random ones.

    def mismatch(self, to_fold: Array) -> float:
        distances = np.sort(to_fold[0][np.isfinite(to_fold[0])])
        if not len(distances) or not np.isfinite(to_fold[1]).any():
            return np.inf
        ranks = (np.arange(len(distances)) + 0.5) * len(self.domain_distances) / len(distances)
        return float(np.abs(distances - self.domain_distances[ranks.astype(np.intp)]).mean())


class _ClusterAssignment:
    """One set of clusters merged into folds, improved by moving and swapping clusters."""

    def __init__(
        self, search: FoldSearch, cluster_of: Array, table: Array, unavoidable: float
    ) -> None:
        self.search, self.cluster_of, self.table = search, cluster_of, table.astype(np.float32)
        self.sizes, self.unavoidable = np.bincount(cluster_of, minlength=len(table)), unavoidable
        self.own = cluster_of[search.probes]
        self.fold_of = assign_in_turn(np.argsort(-self.sizes), search.shares, search.rng)
        self.to_fold = np.stack([self._to_fold(self.fold_of, f) for f in range(search.n_folds)])
        self.cost = (self._size_excess(self.fold_of), search.mismatch(self.to_fold))
        probes_of = members(self.own, len(table))
        between = [self.table[:, probes].min(axis=1, initial=np.inf) for probes in probes_of]
        self.adjacent = np.argsort(between)[:, :4]

    def improve(self, n_trials: int) -> None:
        rng, n_clusters = self.search.rng, len(self.sizes)
        kinds = rng.integers(3, size=n_trials)
        firsts, seconds = rng.integers(n_clusters, size=(2, n_trials))
        for kind, first, second in zip(kinds, firsts, seconds, strict=True):
            if kind == 0:  # Joining a neighbour's fold increases the distances.
                second = self.adjacent[first, second % self.adjacent.shape[1]]
            old, new = self.fold_of[first], self.fold_of[second]
            if old == new:
                continue
            fold_of = self.fold_of.copy()
            fold_of[first] = new
            if kind == 1:
                fold_of[second] = old
            if (size_excess := self._size_excess(fold_of)) > self.cost[0]:
                continue
            to_fold = self.to_fold.copy()
            to_fold[old], to_fold[new] = self._to_fold(fold_of, old), self._to_fold(fold_of, new)
            cost = (size_excess, self.search.mismatch(to_fold))
            if cost <= self.cost:
                self.fold_of, self.to_fold, self.cost = fold_of, to_fold, cost

    def _size_excess(self, fold_of: Array) -> float:
        return max(self.search.size_excess(np.bincount(fold_of, self.sizes)), self.unavoidable)

    def _to_fold(self, fold_of: Array, fold: int) -> Array:
        """Each probe's distance to a fold; infinite for those in it."""
        inside = fold_of == fold
        distances = self.table[inside].min(axis=0, initial=np.inf)
        distances[inside[self.own]] = np.inf
        return distances


def nearest(index: NeighbourIndex, queries: NeighbourIndex) -> tuple[Array, Array]:
    """`NeighbourIndex.nearest`, also for many features."""
    if _is_low_dimensional(index):
        return index.nearest(queries)
    from sklearn.metrics import pairwise_distances_argmin_min

    rows, distances = pairwise_distances_argmin_min(queries.coords, index.coords)
    return distances, rows


def _is_low_dimensional(index: NeighbourIndex) -> bool:
    return index.coords.shape[1] <= _TREE_DIMENSIONS


def _to_clusters(neighbours: NeighbourIndex, labels: Array, rows: Array, count: int = 0) -> Array:
    """The distance from each of `rows` to each cluster, by cluster; infinite to its own."""
    queries, clusters = neighbours[rows], members(labels, count or labels.max() + 1)
    table = np.full((len(clusters), len(rows)), np.inf)
    for distances, cluster in zip(table, clusters, strict=True):
        distances[:] = nearest(neighbours[cluster], queries)[0]
    table[labels[rows], np.arange(len(rows))] = np.inf
    return table
