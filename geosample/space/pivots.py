"""A short cut to the nearest neighbour, for features as correlated as those of real rasters."""

import numpy as np
import scipy

from geosample.core.arrays import Array, batches, members
from geosample.space.products import CACHED_SCORES, ProductSearch, squares_of

_POINTS = range(800, 50_000)
_MOST_FEATURES = 32
_QUERIES_PER_PIVOT = 150
_OVERLAP = 16


class PivotSearch:
    """A query meets only the points around its nearest pivot.

    By the triangle inequality, the answer is settled if it and the query's distance to the pivot
    add up to no more than the reach of those points.
    """

    def __init__(self, points: Array) -> None:
        n_pivots, points = _count_pivots(len(points)), np.unique(points, axis=0)
        tree = scipy.spatial.KDTree(points)
        parts = np.array_split(tree.indices, min(n_pivots, len(points)))
        self._pivots = np.array([points[part].mean(axis=0) for part in parts])
        n_around = min(max(_OVERLAP * len(points) // len(parts), 2), len(points))
        distances, around = tree.query(self._pivots, list(range(1, n_around + 1)))
        self._reach = distances[:, -1] * (1 - 1e-9)
        self._searches = [ProductSearch(points[rows]) for rows in around]
        self._centre = points.mean(axis=0)
        centred = self._pivots - self._centre
        self._weights = np.vstack([-2 * centred.T, squares_of(centred)]).astype(
            np.float32, order="C"
        )

    @staticmethod
    def suits(points: Array, n_queries: int) -> bool:
        n_points, n_features = points.shape
        return (
            n_points in _POINTS
            and n_features <= _MOST_FEATURES
            and n_queries >= _QUERIES_PER_PIVOT * _count_pivots(n_points)
        )

    def settled_share(self, queries: Array, answers: Array) -> float:
        """Of queries whose answers are known, the share that this search would settle."""
        return float(self._is_settled(queries, self._pivot_of(queries), answers).mean())

    def distances(self, queries: Array) -> Array:
        """Each query's distance to its nearest point, or NaN if that is not settled."""
        found = np.empty(len(queries))
        for pivot, rows in enumerate(members(self._pivot_of(queries), len(self._pivots))):
            if len(rows):
                own = queries.take(rows, axis=0)
                answers = self._searches[pivot].distances(own)
                found[rows] = np.where(self._is_settled(own, pivot, answers), answers, np.nan)
        return found

    def _is_settled(self, queries: Array, pivot: Array | int, answers: Array) -> Array:
        return answers + np.sqrt(squares_of(queries - self._pivots[pivot])) <= self._reach[pivot]

    def _pivot_of(self, queries: Array) -> Array:
        """Any pivot gives a right answer or none, so rounding and overflow do no harm here."""
        nearest = np.empty(len(queries), dtype=np.int16)
        size = CACHED_SCORES // len(self._pivots)
        terms = np.ones((size, len(self._weights)), dtype=np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in batches(len(queries), size):
                asked = terms[: rows.stop - rows.start]
                asked[:, :-1] = queries[rows] - self._centre
                nearest[rows] = (asked @ self._weights).argmin(axis=1)
        return nearest


def _count_pivots(n_points: int) -> int:
    """A power of two, so that each stands for one branch of a KD-tree."""
    return 2 ** round(np.log2(8 * n_points) / 2)
